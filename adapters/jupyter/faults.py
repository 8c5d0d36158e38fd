"""Finds out why a view has nothing to show, where no schema could tell before its job began.

A feed may open with messages that are not data, so a fault counts only once it has lasted.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import streamtable as st
from streamtable.adapters.jupyter.history import WINDOW
from streamtable.adapters.jupyter.picture import Contents
from streamtable.adapters.jupyter.text import column, is_number
from streamtable.connect import Row, brief, no_such_column

_LOOKS_OF_PATIENCE = 15  # about three seconds, not counting those in which the kernel is busy
_ROWS_OF_PROOF = 10
_NULLS_OF_PROOF = 1000  # a column that exists may well begin with nulls, as after lag
_SHARE_OF_BAD_ROWS = 0.1  # with fewer, a filter may be why no row has come through


@dataclass(frozen=True)
class Needs:
    """The columns that a view names. Those of a chart's axes need values too.

    Attributes:
        numeric: The values of `y` must be numbers.
    """

    by: Sequence[str]
    x: Sequence[str] = ()
    y: Sequence[str] = ()
    numeric: bool = False


@dataclass(frozen=True)
class Fault:
    """What is wrong with a view.

    Attributes:
        blank: It leaves nothing to show.
        fatal: It is no use waiting for more rows.
    """

    message: str
    blank: bool = False
    fatal: bool = False


def not_numbers(name: str, found: str) -> str:
    """Say that a column cannot be drawn, and what to do."""
    return f"This chart needs numbers for y, but {name!r} {found}. Convert it with .cast(float)."


class Inspector:
    """Compares a view's rows and its job's counts with what the view needs.

    Args:
        expects_bad_rows: The user has given `on_error`.

    Attributes:
        fault: One that has lasted, as of the last look.
    """

    def __init__(self, contents: Contents, needs: Needs, expects_bad_rows: bool) -> None:
        self.fault: Fault | None = None
        self._contents, self._expects_bad_rows = contents, expects_bad_rows
        self._needs = needs
        # The columns that no row has yet had, had a value in, and had a number in.
        self._absent = [*needs.x, *needs.y, *needs.by]
        self._null = [*needs.x, *needs.y]
        self._unfit = [*needs.y] if needs.numeric else []
        self._rows: list[Row] = []
        self._looks = 0

    def look(self, stats: st.Stats, ended: bool) -> None:
        """Bring `fault` up to date. Once the job has `ended` there is nothing to wait for."""
        if not self._rows or self._absent or self._null or self._unfit:
            self._tick_off(self._contents.rows() or self._rows)
        found = self._in_columns(stats, ended) if self._rows else self._in_job(stats, ended)
        self._looks = self._looks + 1 if found else 0
        if found is None and (said := _doubts(stats)):
            # The first message of a feed lacks its columns for a moment.
            settled = ended or stats.bad_rows or stats.rows_in >= _ROWS_OF_PROOF
            self.fault = Fault(said) if settled else None
        else:
            self.fault = found if ended or self._looks >= _LOOKS_OF_PATIENCE else None

    def _tick_off(self, rows: list[Row]) -> None:
        self._rows = rows
        self._absent = [name for name in self._absent if not any(name in row for row in rows)]
        self._null = [name for name in self._null if _first_value(rows, name) is None]
        self._unfit = [name for name in self._unfit if not any(map(is_number, column(rows, name)))]

    def _in_columns(self, stats: st.Stats, ended: bool) -> Fault | None:
        proven = ended or stats.rows_out >= _ROWS_OF_PROOF
        for name in self._absent:
            known = dict.fromkeys(str(other) for row in self._rows for other in row)
            known.pop(WINDOW, None)
            return Fault(str(no_such_column(name, known)), blank=True, fatal=proven)
        for name in self._unfit:
            if (value := _first_value(self._rows, name)) is not None:
                found = f"has {type(value).__name__} values such as {brief(value)}"
                return Fault(not_numbers(name, found), blank=True, fatal=True)
        for name in self._null:
            why = _doubts(stats) or "Check its expression: a misspelt field is null."
            blank = name in self._needs.x or set(self._needs.y) <= set(self._null)
            certain = proven if stats.absent_columns else stats.rows_out >= _NULLS_OF_PROOF
            return Fault(f"{name!r} is null in every row. {why}", blank, fatal=blank and certain)
        return None

    def _in_job(self, stats: st.Stats, ended: bool) -> Fault | None:
        """Explain why no row has come, unless a window or the like may be about to give one."""
        if not (said := _doubts(stats)):
            return None
        if stats.bad_rows != stats.rows_in and _holds_rows_back(stats):
            return None
        least = max(_SHARE_OF_BAD_ROWS * stats.rows_in, 1 if ended else _ROWS_OF_PROOF)
        if self._expects_bad_rows or stats.bad_rows < least:
            return Fault(said, blank=True)
        advice = 'Mend the query, or pass on_error="skip" to wait for good rows.'
        return Fault(f"No row has come through. {said} {advice}", blank=True, fatal=True)


def _doubts(stats: st.Stats) -> str:
    bad = [f"{stats.first_bad_row}."] if stats.first_bad_row else []
    return " ".join([*stats.absent_columns, *bad])


def _holds_rows_back(stats: st.Stats) -> bool:
    return any(stage.state_size and not stage.rows_out for stage in stats.stages)


def _first_value(rows: list[Row], name: str) -> object:
    return next((value for value in column(rows, name) if value is not None), None)
