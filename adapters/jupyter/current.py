"""The rows that a view shows of an updating table."""

import operator
from datetime import date, datetime
from decimal import Decimal
from itertools import chain

import streamtable as st
from streamtable.adapters.jupyter.axes import Axis, TimeAxis
from streamtable.adapters.jupyter.picture import Frame
from streamtable.connect import Row

_NUMBERS, _TIMES = Axis([]), TimeAxis([date.min])


class CurrentRows:
    """An updating table's first rows, and how many it has in all.

    The job itself ranks and counts them, so a frame costs the same however large the table is.
    Both are views of one job, which always show the same whole number of steps.
    """

    def __init__(self, table: st.Table, keep: int, x: str | None = None) -> None:
        self._first, self._count = st.view(), st.view()
        self._taken = Frame([])
        self.flows = [
            _first_rows(table, keep, x).into(self._first),
            table.agg(rows=st.count()).into(self._count),
        ]

    def rows(self) -> list[Row]:
        """Return the first rows, in order."""
        return self._first.rows()

    def new_frame(self) -> Frame | None:
        """Return what to draw, unless it is as it was the last time."""
        rows, count = self.rows(), self._count[()]["rows"] if self._count else 0
        note = f"{count:,} {'row' if count == 1 else 'rows'}"
        if len(rows) < count:
            note = f"showing {len(rows):,} of {note}"
        if note == self._taken.note and _are_the_same(rows, self._taken.rows):
            return None
        self._taken = Frame(rows, note)
        return self._taken


def is_ordered(table: st.Table) -> bool:
    """Tell whether a table is updating, and has the order of a `sort` or `top`."""
    return table.updating and table.__plan__.shape.ordered


def _first_rows(table: st.Table, keep: int, x: str | None) -> st.Table:
    """Go by the table's own order, or else keep the end of a chart's x axis, or else by key."""
    if is_ordered(table):
        return table.limit(keep)
    place = st.lit(0)  # all are tied, and ties go by key or by every column
    if x is not None:
        found = (table.__plan__.shape.columns or {}).get(x, object)
        if found in (int, float, Decimal, date, datetime):
            place = st.col(x)
        elif found is object:  # ranking the values themselves would make bad rows of unlike ones
            place = _place_on_an_axis(st.col(x))
    return table.top(keep, by=place).sort(place)


@st.udf
def _place_on_an_axis(value: object) -> float | None:
    return (_TIMES if isinstance(value, date) else _NUMBERS).place(value)


def _are_the_same(rows: list[Row], others: list[Row]) -> bool:
    """Compare values by identity, since not all have a plain equality."""
    ours, theirs = (chain.from_iterable(map(dict.values, some)) for some in (rows, others))
    same_columns = list(map(list, rows)) == list(map(list, others))
    return same_columns and all(map(operator.is_, ours, theirs))
