"""Gives a command's tables the event times that its flags name."""

import re
from argparse import Namespace

import streamtable as st
from streamtable.adapters.cli import paths, sources
from streamtable.connect import brief
from streamtable.functions import regexp_extract

_TIME_FLAGS = ("unit", "delay", "idle", "tz", "time_format", "year", "time_pattern")
_FOUND = "<time>"


def time_columns(options: Namespace, names: list[str]) -> dict[str, str]:
    """Return what `--event-time` says, by the name of the table."""
    columns: dict[str, str] = {}
    for spec in options.event_time or ():
        name, _, column = spec.partition(".")
        if name not in names and not column and len(names) == 1:
            name, column = names[0], spec
        if not (name in names and column):
            raise st.PlanError(
                f"--event-time takes NAME.COLUMN, as in {names[0]}.ts, not {brief(spec)}. "
                f"The tables are {', '.join(names)}."
            )
        if name in columns:
            raise st.PlanError(f"--event-time is given twice for {name!r}. A table has one time.")
        columns[name] = column
    for flag in _TIME_FLAGS:
        if getattr(options, flag) is not None and not columns:
            raise st.PlanError(f"{sources.flag(flag)} needs --event-time NAME.COLUMN.")
    return columns


def with_time(table: st.Table, column: str, options: Namespace) -> st.Table:
    """Give a table its event time. A field behind dots alone, as data.T, also becomes a column."""
    whole = (column,) if column in (table.columns or ()) else paths.parse(column)
    lists, path = paths.split(whole)
    for each in lists:
        name = paths.element_column(each)
        table = table.with_columns(_expression(each).alias(name)).explode(name)
    time = _expression(path)
    if options.time_pattern is not None:
        # `last` skips nulls, so the lines of a traceback keep the time of their entry.
        table = table.with_columns(_extracted(time, options.time_pattern).last().alias(_FOUND))
        return _timed(table, st.col(_FOUND), options).drop(_FOUND)
    if len(path) > 1 and column.split(".") == list(whole):
        name = paths.element_column(path)
        if name in (table.columns or path[:1]):
            raise st.PlanError(
                f"The time would replace the column {name!r}. To keep that, end --event-time "
                f"with {paths.spell(path, quote_last=True)}, and write row_time in the query."
            )
        table, time = table.with_columns(time.alias(name)), st.col(name)
    return _timed(table, time, options)


def _expression(path: paths.Path) -> st.Expr:
    value = st.col(str(path[0]))
    for step in path[1:]:
        assert step is not None
        value = value[step]
    return value


def _extracted(text: st.Expr, pattern: str) -> st.Expr:
    try:
        groups = re.compile(pattern).groups
    except (re.error, OverflowError, RecursionError) as error:
        raise st.PlanError(f"--time-pattern is not a regular expression: {error}.") from None
    return regexp_extract(text, pattern, min(groups, 1))


def _timed(table: st.Table, time: st.Expr, options: Namespace) -> st.Table:
    return table.event_time(
        time,
        unit=options.unit,
        delay=options.delay or "0s",
        idle=options.idle,
        tz=options.tz or "UTC",
        format=options.time_format,
        year=options.year,
    )
