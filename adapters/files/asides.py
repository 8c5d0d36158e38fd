"""Rows of a sheet that are about its data: the units below the header, and the totals."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from streamtable.adapters.files import dates, numerals
from streamtable.adapters.files.options import NULL_VALUES

Cells: TypeAlias = Sequence[str]

_WORDS = (
    *("total", "totals", "grand total", "subtotal", "sum"),
    *("summe", "gesamt", "totaal", "totale", "somme", "suma", "итого", "合計", "合计"),
)
LABELS = frozenset(
    case(word) + end
    for word in _WORDS
    for case in (str.lower, str.upper, str.title, str.capitalize)
    for end in ("", ":")
)
_BRACKETED = r"[(\[].{1,20}[)\]]|[-\u2013]"
_UNIT = re.compile(rf"{_BRACKETED}|(?:[^\d#?]|(?<=[ms^])-?[123]\b){{1,20}}")
_ROWS_TO_JUDGE_BY = 200


def are_units(row: Cells, columns: Sequence[Cells]) -> bool:
    """Tell whether a row has only short words above numbers and times, and nothing above text."""
    if len(columns[0]) < 2 or any(map(_is_value, row)):
        return False
    typed = [_holds_values(cells[:_ROWS_TO_JUDGE_BY]) for cells in columns]
    said = [(cell, is_typed) for cell, is_typed in zip(row, typed, strict=True) if _is_filled(cell)]
    return (
        sum(typed) > 1
        and any(is_typed and cell not in ("-", "\u2013") for cell, is_typed in said)
        and all(re.fullmatch(_UNIT if is_typed else _BRACKETED, cell) for cell, is_typed in said)
    )


def may_have_totals(columns: Iterable[Cells]) -> bool:
    """Tell quickly whether any row starts as one of totals does."""
    for cells in columns:
        if not LABELS.isdisjoint(cells):
            return True
        if all(cells):
            break
    return False


def first_like_totals(columns: Sequence[Cells]) -> int | None:
    """Return the place of the first row that `looks_like_totals`."""
    rows = zip(*columns, strict=True) if may_have_totals(columns) else ()
    return next((at for at, row in enumerate(rows) if looks_like_totals(row)), None)


def looks_like_totals(row: Cells) -> bool:
    """Tell whether a row is a word such as "Total", and then only numbers."""
    if next(filter(None, row), "") not in LABELS:
        return False
    numbers = [cell for cell in row if cell not in ("", "-")][1:]
    return bool(numbers) and all(map(numerals.is_number, numbers))


def are_totals(row: Cells, columns: Sequence[Cells]) -> bool:
    """Tell a row of totals from that of a company called Total, given the first cells above it."""
    if not (looks_like_totals(row) and columns[0]):
        return False
    label = next(at for at, cell in enumerate(row) if cell)
    if _holds_values(columns[label][:_ROWS_TO_JUDGE_BY]):
        return True
    return len(columns[0]) > 1 and any(
        _adds_up(column, cell) if cell else all(map(dates.is_time, column[:_ROWS_TO_JUDGE_BY]))
        for cell, column in zip(row, columns, strict=True)
    )


def _adds_up(cells: Cells, total: str) -> bool:
    cells = [total, *filter(_is_filled, cells)]
    for mark in numerals.marks_that_fit(cells):
        whole, *parts = (float(numerals.plain_number(cell, mark)) for cell in cells)
        if sum(map(bool, parts)) > 1 and math.isclose(whole, sum(parts)):
            return True
    return False


def _holds_values(cells: Cells) -> bool:
    filled = list(filter(_is_filled, cells))
    return bool(filled) and all(map(_is_value, filled))


def _is_filled(cell: str) -> bool:
    return bool(cell) and cell not in NULL_VALUES


def _is_value(cell: str) -> bool:
    return numerals.is_number(cell) or dates.is_time(cell)
