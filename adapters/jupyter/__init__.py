"""Live tables and charts for Jupyter, which update while other cells run."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Literal, Unpack

import streamtable as st
from streamtable.adapters.jupyter.charts import KINDS, ChartPainter
from streamtable.adapters.jupyter.current import CurrentRows, is_ordered
from streamtable.adapters.jupyter.faults import Needs, not_numbers
from streamtable.adapters.jupyter.history import History
from streamtable.adapters.jupyter.tables import TablePainter
from streamtable.adapters.jupyter.view import View
from streamtable.connect import RunOptions, brief, no_such_column, one_of, whole_number

__all__ = ["View", "plot", "show"]

_MOST_TABLE_ROWS, _MOST_CHART_ROWS, _TALLEST = 1_000, 5_000, 2_000
_CANDLE_COLUMNS = ("open", "high", "low", "close")


def show(
    table: st.Table,
    *,
    by: str | Sequence[str] | None = None,
    keep: int | None = None,
    title: str | None = None,
    **options: Unpack[RunOptions],
) -> View:
    """Run a table in the background, and show its rows under the cell.

    Of an updating table these are the current rows, in the order of its last `sort` or `top`, or
    else of its key. Of a stream they are the latest, and a window's new result, as from
    `emit_every`, takes the place of its earlier one. Running the cell again stops the job.

    Args:
        by: Of a stream, shows one row for each value of these columns: the latest.
        keep: The most rows shown, up to 1,000. The default is 100, or 10 of a stream with no `by`.
        options: Those of `st.start`.
    """
    _check_run("show", table, options)
    keys = _columns(table, by, "by")
    if keys and table.updating:
        raise st.PlanError(
            "by= picks each key's latest row of a stream, and an updating table has only its "
            "current rows. Leave it out, and order them with .sort(...) if you like."
        )
    usual = 100 if keys or table.updating else 10
    keep = _at_most(_MOST_TABLE_ROWS, "keep", usual if keep is None else keep)
    contents = CurrentRows(table, keep) if table.updating else History(table, keep, keys)
    return View(contents, TablePainter(table.columns, title), Needs(keys), options)


def plot(
    table: st.Table,
    x: str,
    y: str | Sequence[str] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    kind: Literal["line", "bar", "scatter", "candlestick"] = "line",
    keep: int | None = None,
    title: str | None = None,
    height: int = 260,
    **options: Unpack[RunOptions],
) -> View:
    """Run a table in the background, and chart its rows under the cell.

    Of an updating table these are the current rows, with categories in the order of its last
    `sort` or `top`. Of a stream they are the latest, and a row takes the place of an earlier one
    with the same `x` and `by`; in a scatter chart, only of an earlier result for the same window.
    Running the cell again stops the job.

    Args:
        x: A column of times, numbers or categories.
        y: A column of numbers, or several. A candlestick chart takes four, which are by default
            "open", "high", "low" and "close". A scatter chart also takes times and categories.
        by: Draws a series for each value of these columns; of candlesticks, a panel.
        keep: The most rows drawn, over all series, up to 5,000. The default is 1,000 for lines
            and scatter charts, and 120 for bars and candlesticks.
        height: That of the plotting area, in pixels.
        options: Those of `st.start`.
    """
    _check_run("plot", table, options)
    one_of(kind, "kind", KINDS)
    if not isinstance(x, str):
        raise st.PlanError(f"x takes the name of one column, not {brief(x)}.")
    _columns(table, x, "x")
    ys, keys = _y_columns(table, y, kind), _columns(table, by, "by")
    usual = 1_000 if kind in ("line", "scatter") else 120
    keep = _at_most(_MOST_CHART_ROWS, "keep", usual if keep is None else keep)
    height = _at_most(_TALLEST, "height", height)
    painter = ChartPainter(kind, x, ys, keys, title, height, is_ordered(table))
    needs = Needs(keys, (x,), ys, numeric=kind != "scatter")
    key = () if kind == "scatter" else (x, *keys)
    contents = CurrentRows(table, keep, x) if table.updating else History(table, keep, key)
    return View(contents, painter, needs, options)


def _check_run(function: str, table: object, options: RunOptions) -> None:
    if not isinstance(table, st.Table):
        raise st.PlanError(
            f"{function} takes a table, not {brief(table)}. Make one with st.from_rows, or "
            "finish a window with select."
        )
    st.from_rows([]).stream(**options)  # checks them, and starts nothing


def _columns(table: st.Table, names: object, what: str) -> tuple[str, ...]:
    listed = [] if names is None else [names] if isinstance(names, str) else names
    if not isinstance(listed, Sequence) or not all(isinstance(name, str) for name in listed):
        raise st.PlanError(
            f"{what} takes the name of a column, or a list of names, not {brief(names)}. "
            "Compute an expression first, with with_columns."
        )
    for name in listed:
        if table.columns is not None and name not in table.columns:
            raise no_such_column(name, table.columns)
    return tuple(listed)


def _y_columns(table: st.Table, y: object, kind: str) -> tuple[str, ...]:
    candles = kind == "candlestick"
    names = _columns(table, _CANDLE_COLUMNS if candles and y is None else y, "y")
    if candles and len(names) != len(_CANDLE_COLUMNS):
        raise st.PlanError(
            f"A candlestick chart takes four columns, as in y={_CANDLE_COLUMNS}, not {brief(y)}."
        )
    if not names:
        raise st.PlanError(f'A {kind} chart needs a column to draw, as in y="price".')
    types: Mapping[str, type] = table.__plan__.shape.columns or {}
    for name in names:
        found = types.get(name, object)
        if kind != "scatter" and found not in (int, float, Decimal, object):
            raise st.PlanError(not_numbers(name, f"is {found.__name__}"))
    return names


def _at_most(most: int, what: str, value: int) -> int:
    if whole_number(value, what) > most:
        raise st.PlanError(f"{what} can be at most {most:,}, not {brief(value)}.")
    return value
