"""`streamtable peek`: describes a source, and ends with a query to start from."""

import asyncio
from argparse import Namespace
from dataclasses import dataclass, field

from rich.console import Console
from rich.segment import Segments
from rich.text import Text

import streamtable as st
from streamtable.adapters.cli import display, paths, sources, suggestion, survey, times
from streamtable.adapters.cli.events import Events, events_of
from streamtable.adapters.cli.grid import Grid
from streamtable.adapters.cli.survey import Column
from streamtable.adapters.cli.text import counted, printable, roughly, rounded_up, show
from streamtable.adapters.files.csv_layout import NoHeaderError
from streamtable.connect import Row, hide_secrets, whole_number
from streamtable.connect.times import MILLISECOND, to_nanoseconds

_ROWS_SHOWN, _COLUMNS_SHOWN, _TIMES_SHOWN = 5, 100, 10
_PIPE_WIDTH = 200
_ARRIVED = "<arrived>"


@dataclass
class _Sample:
    """The first rows.

    Attributes:
        arrivals: The span of their arrival, if they come from a feed or a recording.
        remarks: What had to be assumed to read them.
    """

    rows: list[Row] = field(default_factory=list)
    arrivals: int | None = None
    bad_rows: int = 0
    remarks: list[str] = field(default_factory=list)


async def run(options: Namespace) -> None:
    """Run the command."""
    try:
        sample = await _read(options)
    except NoHeaderError as error:
        if not sources.can_be_read_again(options.source):
            raise
        options.no_header = True
        sample = await _read(options)
        sample.remarks.append(
            f"Line {error.line} holds values, so it is read as a row. If those are the columns' "
            f"names, add --header-line {error.line}."
        )
    if not sample.rows:
        advice = " The server may need --subscribe, or a longer --duration."
        raise st.Error(f"{options.source} gave no rows.{advice * ('://' in options.source)}")
    _report(sample, options)


async def _read(options: Namespace) -> _Sample:
    seconds, most = display.seconds_of(options.duration), whole_number(options.rows, "--rows")
    [table] = sources.read([options.source], options)
    kind = sources.kind_of(options.source, options)
    if kind == "recording":
        table = sources.as_recorded(options.source)
    if kind != "file":
        table = table.with_columns(st.row_time().alias(_ARRIVED))
    sample = _Sample()
    job = st.start(table.limit(most).into(sample.rows.append), on_error="skip")
    waiting = display.status_terminal()
    try:
        await display.watch(job, waiting, display.Status(), seconds=seconds)
    except asyncio.CancelledError:  # Ctrl-C: that is enough rows
        if not sample.rows:
            raise
    sample.bad_rows = job.stats().bad_rows
    if kind != "file" and (arrived := [row.pop(_ARRIVED) for row in sample.rows]):
        sample.arrivals = to_nanoseconds(arrived[-1]) - to_nanoseconds(arrived[0])
    return sample


def _report(sample: _Sample, options: Namespace) -> None:
    console, rows = display.terminal(), sample.rows
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    columns = survey.columns_of(rows)
    events = events_of(rows, columns)
    title = f"{printable(hide_secrets(options.source))}: read {counted(len(rows), 'row')}"
    console.print(Text(title, "bold"), soft_wrap=True)
    for remark in sample.remarks:
        console.print(remark)
    _print_rows(console, rows[:_ROWS_SHOWN])
    _section(console, "Columns")
    described = [_description(column, column.path) for column in columns]
    if events.within:
        described += [_description(column, events.path_of(column)) for column in events.columns]
    _print_rows(console, described[:_COLUMNS_SHOWN])
    if len(described) > _COLUMNS_SHOWN:
        console.print(f"...and {len(described) - _COLUMNS_SHOWN:,} more.")
    _section(console, "Time")
    for line in _about_time(events) if events.times else _about_no_time(columns, sample):
        console.print(printable(line))
    if events.passed_over:
        spelled = ", ".join(map(paths.spell, events.passed_over))
        console.print(printable(f"For a row from each element of a list, the time is {spelled}."))
    command, variables = suggestion.command(options, events, sample.arrivals, bool(sample.bad_rows))
    _section(console, "Try" + f", with your own {' and '.join(variables)}" * bool(variables))
    print(printable(command))


def _section(console: Console, title: str) -> None:
    console.print(Text(f"\n{title}", "bold"))


def _print_rows(console: Console, rows: list[Row]) -> None:
    grid = Grid()
    console.print(Segments(grid.lines(rows, console.width)), crop=False)
    if left_out := grid.left_out():
        console.print(Text(left_out, "dim"), no_wrap=True, overflow="ellipsis")


def _description(column: Column, path: paths.Path) -> Row:
    return {
        "name": paths.spell(path),
        "type": " or ".join(column.types) or "null",
        "filled": _percentage(column.share).rjust(4),
        "example": show(column.values[0]) if column.values else None,
    }


def _percentage(share: float) -> str:
    if 0 < share < 0.01:
        return "<1%"
    return f"{share if share == 1 else min(share, 0.99):.0%}"


def _about_no_time(columns: list[Column], sample: _Sample) -> list[str]:
    rare = [
        f"{column.name} ({_percentage(column.share)})"
        for column in columns[:_COLUMNS_SHOWN]
        if times.spelling_of(column)
    ]
    lines = [
        f"Too few rows have a time in {', '.join(rare[:_TIMES_SHOWN])}."
        if rare
        else "No column looks like a time. Name one with --event-time, and --unit or --time-format."
    ]
    if sample.arrivals is not None:
        lines += [f"The query goes by when the rows arrived, over {roughly(sample.arrivals)}."]
    return lines


def _about_time(events: Events) -> list[str]:
    time, *others = events.times
    name, *other_names = (paths.spell(events.path_of(each.column)) for each in events.times)
    spelling, rows = time.spelling, counted(len(events.rows), "row")
    lines = []
    if events.within:
        lines += [f"Each element of {paths.spell(events.within[:-1])} is a row: {rows} in all."]
    if left_out := events.empty + events.unfit:
        lines += [f"{counted(left_out, 'row')} without such elements would be left out."]
    kind = f"Unix time in {spelling.unit}" if spelling.unit else "dates and times"
    lines += [f"{name} holds {kind}, over {roughly(time.span)}."]
    if spelling.rival:
        lines += [
            f"The dates are ambiguous: they are read as '{spelling.format}', but "
            f"'{spelling.rival}' fits too. Check --time-format."
        ]
    if time.year:
        lines += [f"The times have no year, and are taken to start in {time.year}. Check --year."]
    elif spelling.format and "%y" not in spelling.format.lower():
        lacking = "year" if "%d" in spelling.format else "date"
        lines += [f"The times have no {lacking}, so that of the windows may not be the true one."]
    if time.behind:
        worst = rounded_up(time.worst, MILLISECOND)
        lines += [f"{time.behind:,} of {rows} came out of order, the worst by {worst}."]
    else:
        lines += ["No row came out of order."]
    if time.carried:
        lines += [f"{counted(time.carried, 'line')} with no time would take that of the one above."]
    if time.missing:
        lines += [f"It is missing from {counted(time.missing, 'row')}, which would be skipped."]
    if others:
        lines += [f"Other times: {', '.join(other_names[:_TIMES_SHOWN])}."]
    return lines
