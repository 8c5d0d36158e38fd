"""Numbers as people write them: with either decimal mark, and with thousands set apart."""

import re
from collections.abc import Collection

from streamtable.connect import UnfitValueError, brief

_SPACERS = " \u00a0\u202f\u2009'\u2019"
_MINUS = "\u2212"


def _pattern(mark: str, spacer: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{spacer}{_SPACERS}][0-9]{{3}})+"
    return re.compile(
        rf"[-+{_MINUS}]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]{{1,3}})?"
        r"|[-+]?(?i:nan|inf|infinity)"
    )


_WITH_MARK = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans(_MINUS, "-", "," + _SPACERS),
    ",": str.maketrans(_MINUS + ",", "-.", "." + _SPACERS),
}
# Leading zeros, a telephone number, more digits than Python will convert, or a hash such as 12e456.
_CODE = re.compile(r"-?0[0-9]|\+[0-9]{7,}$|.{4000}|[0-9]+[eE](?:309|3[1-9][0-9]|[4-9][0-9]{2})$")
_LONG_WHOLE = re.compile(r"([-+]?[0-9]{16,300})(?:\.0*)?")
_WITH_FRACTION = re.compile(r"[^eE]*[.,]0*[1-9][0-9]*")
_DIGITS_OF_A_FLOAT = 17
_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789.", b"0" * 10)
_TEXT_OR_LONG_NUMBER = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"|(-?[0-9.]{17,}+)([eE][-+]?[0-9]+)?')
# From here on, a float stands for more than one integer.
EXACT_BELOW = 2**53
# East Asian keyboards type each ASCII character in a second, wide form.
NARROW = {wide: wide - ord("\uff01") + ord("!") for wide in range(ord("\uff01"), ord("\uff5f"))}
_WITH_UNIT = re.compile(r"[-+]?[$€£¥₹] ?[-+]?[\d.,]+|[-+]?[\d.,]+ ?[^\d.,]{1,5}")


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number with either mark, and is not a code such as 01234."""
    return not is_code(cell) and any(pattern.fullmatch(cell) for pattern in _WITH_MARK.values())


def is_finer_than_a_float(cell: str) -> bool:
    """Tell whether a number has a fraction, and more digits than any float is written with."""
    if len(cell) <= _DIGITS_OF_A_FLOAT or not _WITH_FRACTION.fullmatch(cell):
        return False
    return len("".join(filter(str.isdigit, cell)).strip("0")) > _DIGITS_OF_A_FLOAT


def first_rounded(cells: Collection[str]) -> str | None:
    """Return the first cell that `is_finer_than_a_float`."""
    long = (cell for cell in cells if len(cell) > _DIGITS_OF_A_FLOAT)
    return next(filter(is_finer_than_a_float, long), None)


def first_rounded_in_json(data: bytes) -> str | None:
    """Return the first number in JSON that is read as a float, and has too many digits for one."""
    if b"0" * (_DIGITS_OF_A_FLOAT + 1) not in data.translate(_DIGITS_TO_ZEROS):
        return None  # far quicker to tell than by passing over each text
    for found in _TEXT_OR_LONG_NUMBER.finditer(data):
        digits = (found[1] or b"").decode()
        whole = long_integer(digits) if "." in digits else None
        if is_finer_than_a_float(digits) or (whole is not None and whole != float(whole)):
            return found[0].decode()
    return None


def has_unit(cell: str) -> bool:
    """Tell whether a cell is a number with a unit beside it, such as $12 or 5 kg."""
    return _WITH_UNIT.fullmatch(cell) is not None


def is_code(cell: str) -> bool:
    """Tell whether reading a cell as a number would lose some of it."""
    return _CODE.match(cell) is not None


def has_code(cells: Collection[str]) -> bool:
    """Tell whether `is_code` holds for any of the cells."""
    return any(map(_CODE.match, cells))


def marks_that_fit(cells: Collection[str]) -> list[str]:
    """Return the decimal marks with which all of `cells` are numbers."""
    return [mark for mark, pattern in _WITH_MARK.items() if all(map(pattern.fullmatch, cells))]


def plain_number(cell: str, mark: str | None) -> str:
    """Return a number as Python spells it. With no `mark`, the cell itself must show which."""
    readings = {
        cell.translate(_TO_PLAIN[each])
        for each in (mark or _WITH_MARK)
        if _WITH_MARK[each].fullmatch(cell)
    }
    if len(readings) > 1:
        raise UnfitValueError(
            f"{brief(cell)} is ambiguous: it may be {' or '.join(sorted(readings))}; "
            'say which mark is the decimal one with decimal="." or decimal=","'
        )
    if not readings:
        other_mark = f" with decimal={mark!r}" if marks_that_fit([cell]) else ""
        raise UnfitValueError(f"{brief(cell)} is not a number{other_mark}")
    return readings.pop()


def to_number(plain: str) -> int | float:
    """Return the integer, or else the float, that `plain_number` spelled."""
    return int(plain) if plain.lstrip("+-").isdigit() else long_integer(plain) or float(plain)


def long_integer(plain: str) -> int | None:
    """Return a whole number that is spelled in full, if a float might round it."""
    whole = _LONG_WHOLE.fullmatch(plain)
    return int(whole[1]) if whole and abs(int(whole[1])) >= EXACT_BELOW else None
