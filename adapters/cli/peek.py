"""`streamtable peek`: describes a source, and ends with a query to start from."""

import asyncio
import re
import shlex
from argparse import Namespace
from urllib.parse import urlsplit

from rich.console import Console
from rich.segment import Segments
from rich.text import Text

import streamtable as st
from streamtable.adapters.cli import display, sources, survey
from streamtable.adapters.cli.grid import Grid
from streamtable.adapters.cli.survey import Column, Path, Time
from streamtable.adapters.cli.text import counted, printable, show
from streamtable.connect import Row, hide_secrets, whole_number
from streamtable.connect.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND, format_duration

_ROWS_SHOWN, _COLUMNS_SHOWN = 5, 100
_PIPE_WIDTH = 200
_FEWEST_WINDOWS = 5
_WINDOWS = (
    (DAY, "'1' DAY"),
    (HOUR, "'1' HOUR"),
    (MINUTE, "'1' MINUTE"),
    (5 * SECOND, "'5' SECOND"),
    (0, "'1' SECOND"),
)
_STREAM_NAMES = re.compile(r"(\?streams=|/)[a-z0-9_]+@[\w@/]+$")  # as Binance's: no secret
_SECRET_WORD = re.compile(r"key|token|secret|sign|pass|auth|jwt", re.IGNORECASE)


async def run(options: Namespace) -> None:
    """Run the command."""
    seconds, most = display.seconds_of(options.duration), whole_number(options.rows, "--rows")
    [table] = sources.read([options.source], options)
    rows: list[Row] = []
    job = st.start(table.limit(most).into(rows.append), on_error="skip")
    waiting = display.status_terminal()
    try:
        await display.watch(job, waiting, display.Status(), seconds=seconds)
    except asyncio.CancelledError:  # Ctrl-C: that is enough rows
        if not rows:
            raise
    if not rows:
        advice = " The server may need --subscribe, or a longer --duration."
        raise st.Error(f"{options.source} gave no rows.{advice * ('://' in options.source)}")
    _report(rows, options)


def _report(rows: list[Row], options: Namespace) -> None:
    console = display.terminal()
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    columns = survey.columns_of(rows)
    times = survey.times_of(rows, columns)
    title = f"{printable(hide_secrets(options.source))}: read {counted(len(rows), 'row')}"
    console.print(Text(title, "bold"), soft_wrap=True)
    _print_rows(console, rows[:_ROWS_SHOWN])
    _section(console, "Columns")
    _print_rows(console, [_description(column) for column in columns[:_COLUMNS_SHOWN]])
    if len(columns) > _COLUMNS_SHOWN:
        console.print(f"...and {len(columns) - _COLUMNS_SHOWN:,} more.")
    _section(console, "Time")
    for line in _about_time(times, len(rows)):
        console.print(printable(line))
    command, variables = _command(options, times[0] if times else None, survey.key_of(columns))
    _section(console, "Try" + f", with your own {' and '.join(variables)}" * bool(variables))
    print(printable(command))


def _section(console: Console, title: str) -> None:
    console.print(Text(f"\n{title}", "bold"))


def _print_rows(console: Console, rows: list[Row]) -> None:
    grid = Grid()
    console.print(Segments(grid.lines(rows, console.width)), crop=False)
    if left_out := grid.left_out():
        console.print(Text(left_out, "dim"), no_wrap=True, overflow="ellipsis")


def _description(column: Column) -> Row:
    return {
        "name": column.name,
        "type": " or ".join(column.types) or "null",
        "filled": _percentage(column.share).rjust(4),
        "example": show(column.values[0]) if column.values else None,
    }


def _percentage(share: float) -> str:
    if 0 < share < 0.01:
        return "<1%"
    return f"{share if share == 1 else min(share, 0.99):.0%}"


def _about_time(times: list[Time], rows: int) -> list[str]:
    if not times:
        return [
            "No column looks like a time. Name one with --event-time, and --unit or --time-format."
        ]
    time, *others = times
    kind = f"Unix time in {time.unit}" if time.unit else "dates and times"
    lines = [f"{time.column.name} holds {kind}, over {_roughly(time.span)}."]
    if time.behind:
        lines += [
            f"{time.behind:,} of {counted(rows, 'row')} came out of order, the worst by "
            f"{_rounded_up(time.worst, MILLISECOND)}."
        ]
    else:
        lines += ["No row came out of order."]
    if time.missing:
        lines += [f"It is missing from {counted(time.missing, 'row')}, which would be skipped."]
    if others:
        lines += [f"Other times: {', '.join(other.column.name for other in others[:10])}."]
    return lines


def _roughly(duration: int) -> str:
    """Write a duration rounded up to a whole number of its largest unit."""
    unit = next((unit for unit in (DAY, HOUR, MINUTE, SECOND) if duration >= 2 * unit), MILLISECOND)
    return _rounded_up(duration, unit)


def _rounded_up(duration: int, unit: int) -> str:
    return format_duration(-(-duration // unit) * unit)


def _command(options: Namespace, time: Time | None, key: Column | None) -> tuple[str, list[str]]:
    """Return a command for this source, and the shell variables that stand for its secrets."""
    variables: list[str] = []

    def withheld(prefix: str, variable: str) -> str:
        variables.append(f"${variable}")
        return f'"{prefix}${variable}"'

    source = options.source
    words = ["streamtable sql", _double_quoted(_query(time, key)), "--table"]
    words += [withheld("t=", "URL") if has_secrets(source) else shlex.quote(f"t={source}")]
    if time is not None:
        words += ["--event-time", shlex.quote(f"t.{time.column.name}")]
        words += [f"--unit {time.unit}"] * bool(time.unit)
        words += [f"--delay {_roughly(time.worst)}"] * bool(time.worst)
        words += ["--on-error skip"] * bool(time.missing)
    for number, message in enumerate(options.subscribe or (), 1):
        secret = _SECRET_WORD.search(message)
        words += [
            "--subscribe",
            withheld("", f"MESSAGE{number}") if secret else shlex.quote(message),
        ]
    for number, _ in enumerate(options.header or (), 1):
        words += ["--header", withheld("", f"HEADER{number}")]
    for option in ("format", *sources.CSV_OPTIONS):
        if value := getattr(options, option):
            words += [sources.flag(option), shlex.quote(value)]
    words += [sources.flag(o) for o in ("follow", "listen", "no_reconnect") if getattr(options, o)]
    return " ".join(words), variables


def has_secrets(source: str) -> bool:
    """Tell whether a source is a URL that must not be shown."""
    if "://" not in source:
        return False
    origin = len(source.partition("://")[0]) + len("://") + len(urlsplit(source).netloc)
    plain = source[:origin] + _STREAM_NAMES.sub("", source[origin:])
    return hide_secrets(plain) != plain


def _query(time: Time | None, key: Column | None) -> str:
    if time is None:
        return "SELECT * FROM t LIMIT 10"
    size = next(text for length, text in _WINDOWS if time.span >= _FEWEST_WINDOWS * length)
    group = "" if key is None else f"{_reference(key.path)}, "
    return (
        f"SELECT window_start, {group}COUNT(*) AS n "
        f"FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR({_reference(time.column.path[-1:])}), "
        f"INTERVAL {size})) GROUP BY {group}window_start, window_end"
    )


def _reference(path: Path) -> str:
    """Write a column or a field in SQL, in quotes only if it needs them."""
    plain = ".".join(path)
    if all(part.isidentifier() for part in path):
        probe = st.from_rows([], {path[0]: object})
        try:
            if st.sql(f"SELECT {plain} FROM t", t=probe).columns == [path[-1]]:
                return plain
        except st.PlanError:
            pass
    return ".".join(f"`{part.replace('`', '``')}`" for part in path)


def _double_quoted(text: str) -> str:
    """Quote for a shell, in the way that keeps SQL's single quotes readable where it can."""
    return shlex.quote(text) if "!" in text else '"' + re.sub(r'(["$`\\])', r"\\\1", text) + '"'
