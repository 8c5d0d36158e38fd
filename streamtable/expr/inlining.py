"""Python's own operators are fastest, but round a Decimal, and go by a datetime's wall clock."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from streamtable.expr.code import Code
from streamtable.expr.tree import Function
from streamtable.types.zones import unambiguous

# The types of column that a value of each such class can be computed with.
_MEETS: dict[type, set[type]] = {
    Decimal: {Decimal, int, bool, object},
    datetime: {datetime, timedelta, object},
}


def template_for(function: Function, kinds: Sequence[type], code: Code) -> str:
    """Return the code of a call with arguments of these types: inline wherever that is right."""
    places = [f"{{{position}}}" for position in range(len(kinds))]
    called = f"{{call}}({', '.join(places)})"
    possible = frozenset(cls for cls in function.not_inline if _MEETS[cls].issuperset(kinds))
    if function.inline is None or (Decimal in possible and Decimal in kinds):
        return called
    tests = [
        f"type({place}) in {code.bind(possible, 'types')}"
        if kind is object
        else f"{place}.tzinfo not in {code.bind((UTC, None), 'plain')}"
        for place, kind in zip(places, kinds, strict=True)
        if possible and kind in (object, datetime)
    ]
    return (
        f"({called} if {' or '.join(tests)} else {function.inline})" if tests else function.inline
    )


def write_unambiguous(code: Code, name: str) -> None:
    """Write the mending of a variable whose value no source has checked."""
    mend = f"{name} = {code.bind(unambiguous, 'unambiguous')}({name})"
    code.add(f"if type({name}) is {code.bind(datetime, 'datetime')}: {mend}")
