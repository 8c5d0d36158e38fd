"""Each shape beside its loop, and large files beside DuckDB too."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks import data
from benchmarks.ordinary import inputs
from benchmarks.ordinary.engines import BY_ROWS, DUCKDB, LOOP, OURS
from benchmarks.targets import Row, at_most
from benchmarks.turns import script, seconds_of, without_arrow

ROWS, LARGE_ROWS = 300_000, 1_000_000

# What each shape is, and how many times its loop it may take.
SHAPES = {
    "csv": ("CSV with ISO times", 1.5),
    "day-first": ("CSV with times like `13/03/2024 09:30:00.250`", 1.5),
    "iso": ("JSON Lines with ISO times", 1.5),
    "offset": ("JSON Lines with times like `2024-03-13 11:30:00.250000+02:00`", 1.5),
    "nested": ("An exchange's nested messages, with numbers as text", 1.5),
    "dicts": ("A list of dicts with datetimes", 2.5),
    "generator": ("An async generator of those", 2.5),
    "inbox": ("An inbox, with a `send` for each row", 1.5),
    "rolling": ("`rolling` over the list", 4),
    "async-for": ("`async for` over running totals of the list", 4),
    "to-jsonl": ("A filter from JSON Lines to JSON Lines", 1.3),
    "to-csv": ("A filter from JSON Lines to CSV", 1.3),
    "sql": ("`streamtable sql` on the CSV file, as a whole process", 3),
}


def seconds(shape: str, folder: Path, *engines: str) -> list[float]:
    commands = {name: script("ordinary.engines", name, shape, folder) for name in engines}
    if BY_ROWS in commands:
        commands[BY_ROWS] = without_arrow(commands[BY_ROWS])
    return seconds_of(commands)


def targets() -> Iterator[Row]:
    for shape, (what, most) in SHAPES.items():
        rows = LARGE_ROWS if shape == "sql" else ROWS
        loop, ours = seconds(shape, inputs.ensure(data.FOLDER, rows), LOOP, BY_ROWS)
        yield at_most(f"{what} ({ours / rows * 1e6:.2f} us a row)", ours / loop, most)


def large_file_targets() -> Iterator[Row]:
    folder = inputs.ensure(data.FOLDER, LARGE_ROWS)
    for shape, form, *most in ("csv", "CSV", 0.4, 1.5), ("iso", "JSON Lines", 1, 2):
        ours, *others = seconds(shape, folder, OURS, LOOP, DUCKDB)
        for name, theirs, limit in zip(("the loop", "DuckDB"), others, most, strict=True):
            yield at_most(f"A window from {form}: time against {name}", ours / theirs, limit)
        command = script("ordinary.stall", folder / ("iso.csv" if shape == "csv" else "iso.jsonl"))
        stall = min(float(subprocess.check_output(command)) for _ in range(3))
        yield at_most(f"A window from {form}: the host's longest stall", stall, 75, " ms")
