"""`streamtable sql`: runs a query over sources."""

import logging
import sys
from argparse import Namespace
from typing import Any

import streamtable as st
from streamtable.adapters import files
from streamtable.adapters.cli import display, sources
from streamtable.adapters.cli.redrawing import RedrawnTable
from streamtable.adapters.cli.text import printable
from streamtable.connect import brief

OnScreen = display.LiveTable | RedrawnTable

_TIME_FLAGS = ("unit", "delay", "idle", "tz", "time_format")


async def run(options: Namespace) -> None:
    """Run the command."""
    if options.upgrade and options.flink is not None:
        raise st.PlanError("--upgrade has no meaning on Flink. Leave it out.")
    if options.upgrade and options.checkpoint is None:
        raise st.PlanError("--upgrade needs --checkpoint PATH.")
    arguments: dict[str, Any] = {"params": None, "functions": None}
    if options.updating:  # without the flag, a table may have that name
        arguments["updating"] = True
    arguments |= _tables(options, taken=list(arguments))
    result = st.sql(options.query, **arguments)
    if options.flink is not None:
        from streamtable.adapters import flink  # large, and seldom needed
    if options.explain:
        plan = result.explain() if options.flink is None else flink.to_sql(result)
        print("\n".join(map(printable, plan.split("\n"))))
        return
    table: OnScreen | None = None
    if options.output in (None, "-") and sys.stdout.isatty():
        if options.output_format:
            raise st.PlanError("--output-format is for a file or a pipe. Add --output PATH.")
        table = (RedrawnTable if result.updating else display.LiveTable)(result.columns)
    flow = result.into(table or _file_sink(options))
    if options.flink is None:
        await _run_here(flow, table, options)
    elif options.on_error:
        raise st.PlanError("--on-error has no meaning on Flink. Leave it out.")
    else:
        await flink.run(flow, cluster=options.flink, checkpoint=options.checkpoint)


async def _run_here(flow: st.Flow, table: OnScreen | None, options: Namespace) -> None:
    if options.upgrade:  # to say what is dropped, and where the copy of the store is
        logging.getLogger("streamtable").setLevel(logging.INFO)
    job = st.start(
        flow, on_error=options.on_error, checkpoint=options.checkpoint, upgrade=options.upgrade
    )
    # The next program in a pipe may be printing on the same terminal, and never end.
    endless = options.follow or any("://" in spec for spec in options.table)
    try:
        if table is not None:
            await display.watch(job, table.console, table.view)
        else:
            console = None if endless and not options.output else display.status_terminal()
            await display.watch(job, console, display.Status())
    finally:
        if isinstance(table, RedrawnTable):
            await table.print_last()
        display.sum_up(job.stats())


def _file_sink(options: Namespace) -> st.Sink:
    path = options.output or "-"
    return files.write(path, format=options.output_format or ("jsonl" if path == "-" else None))


def _tables(options: Namespace, taken: list[str]) -> dict[str, st.Table]:
    named: dict[str, str] = {}
    for spec in options.table:
        name, _, source = spec.partition("=")
        if not (name.isidentifier() and source):
            raise st.PlanError(f"--table takes NAME=SOURCE, as in t=trades.csv, not {spec!r}.")
        if name in (*named, *taken):
            raise st.PlanError(f"The name {name!r} is taken. Give the table another.")
        named[name] = source
    tables = dict(zip(named, sources.read(list(named.values()), options), strict=True))
    for name, column in _time_columns(options, list(tables)).items():
        tables[name] = _with_time(tables[name], column, options)
    return tables


def _time_columns(options: Namespace, names: list[str]) -> dict[str, str]:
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


def _with_time(table: st.Table, column: str, options: Namespace) -> st.Table:
    """Give a table its event time. A nested field, such as data.T, also becomes a column: T."""
    outer, *inner = column.split(".")
    if inner and column not in (table.columns or ()):
        value, column = st.col(outer), inner[-1]
        if column in (table.columns or [outer]):
            raise st.PlanError(f"The time would replace the column {column!r}. Choose another.")
        for key in inner:
            value = value[key]
        table = table.with_columns(value.alias(column))
    return table.event_time(
        column,
        unit=options.unit,
        delay=options.delay or "0s",
        idle=options.idle,
        tz=options.tz or "UTC",
        format=options.time_format,
    )
