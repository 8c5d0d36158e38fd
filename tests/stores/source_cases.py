"""Finite sources, each stopped in its middle. They are run in the folder of their files."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pyarrow as pa

import streamtable as st
from streamtable import col
from streamtable.adapters import files, frames
from streamtable.functions import length, substring
from tests.stores import input_files as made
from tests.stores.archives import STORE


def totals(table):
    return table.group_by("k").select("k", col("n").last(), col("n").sum())


@dataclass(frozen=True)
class Reading:
    """One case. It is stopped after `stop_at` results, and finishes the rows that it had taken."""

    table: Callable
    files: Callable = dict
    stop_at: int = 100

    async def record(self, folder):
        made.save(self.files())
        results = []

        async def note(row):
            results.append(repr(row))
            if len(results) == self.stop_at:
                await job.stop()

        options = {"checkpoint": folder / STORE, "batch_size": 8, "queue_size": 1}
        job = st.start(self.table().into(note), **options)
        await job
        return results

    async def run(self, **options):
        return list(map(repr, await self.table().collect(**options)))


def _file(name, content, query=totals, stop_at=100, **options):
    return Reading(lambda: query(files.read(name, **options)), lambda: {name: content()}, stop_at)


def _encoded(encoding, mark=b"", name="in.csv", text=made.csv, **options):
    return _file(name, lambda: mark + text().encode(encoding), **options)


def _starts(table):
    return table.select(substring(col("line"), 1, 12), size=length(col("line")))


def _in_windows(table):
    return (
        table.event_time("n", unit="s").group_by("k").time_window("50s").select("k", col("n").sum())
    )


def _mixed_glob():
    parts = [made.csv(numbers) for numbers in (range(20), range(20, 740), range(740, 760))]
    encoded = map(str.encode, parts, ("cp1252", "utf-16", "utf-8-sig"))
    return dict(zip(("in-1.csv", "in-2.csv", "in-10.csv"), encoded, strict=True))


def _in_folders(folder, added):
    """Three Parquet files. The later ones have the `added` columns too."""
    numbers = [range(240 * n, 240 * n + 240) for n in range(3)]
    return lambda: {
        f"{folder}{n}/in.parquet": made.parquet(each, **(added if n else {}))
        for n, each in enumerate(numbers)
    }


def _timed(table):
    return table.event_time("n", unit="s", delay="20s")


def _frame():
    return pa.table({"n": range(made.COUNT), "k": list("abc") * (made.COUNT // 3)})


def _list():
    others = {
        "x": 0.5,
        "price": Decimal("1.10"),
        "day": date(2024, 2, 29),
        "tags": ["a"],
        "no": None,
    }
    return [{"n": n, "k": "aéü"[n % 3], **others} for n in range(made.COUNT)]


class Pages:
    async def run(self, feed):
        for page in range((feed.position or {"next": 0})["next"], 60):
            rows = [{"n": n, "k": "abc"[n % 3]} for n in range(4 * page, 4 * page + 4)]
            await feed.send(rows, {"next": page + 1})


CASES = {
    "csv": _file("in.csv", made.csv),
    "csv-schema": _file("in.csv", made.csv, schema={"k": str, "n": float}),
    "csv-report": _file("in.csv", made.report, lambda t: t.drop("pad")),
    "csv-carriage-returns": _file("in.csv", lambda: made.csv(end="\r")),
    "csv-no-header": _file(
        "in.csv",
        lambda: made.csv().partition("\n")[2],
        header=False,
        schema={"n": int, "k": str, "pad": str},
    ),
    "tsv": _file("in.tsv", lambda: made.csv(delimiter="\t")),
    "jsonl": _file("in.jsonl", made.jsonl),
    "jsonl-past-the-sample": _file("in.jsonl", made.long_jsonl, stop_at=800),
    "json-array": _file("in.json", made.json_array),
    "lines": _file("in.log", made.lines, _starts),
    "gzip-csv": _file("in.csv.gz", lambda: made.gzipped(made.csv().encode())),
    "gzip-members": _file(
        "in.jsonl.gz",
        lambda: made.gzipped(*(made.jsonl(range(n, n + 150)).encode() for n in range(0, 750, 150))),
    ),
    "gzip-utf-16": _file("in.csv.gz", lambda: made.gzipped(made.csv().encode("utf-16"))),
    "utf-8-bom": _encoded("utf-8", codecs.BOM_UTF8),
    "utf-8-bom-jsonl": _encoded("utf-8", codecs.BOM_UTF8, "in.jsonl", made.jsonl),
    "utf-16-le": _encoded("utf-16-le", codecs.BOM_UTF16_LE),
    "utf-16-be": _encoded("utf-16-be", codecs.BOM_UTF16_BE),
    "utf-16-no-bom": _encoded("utf-16-le"),
    "utf-16-json-array": _encoded("utf-16-le", codecs.BOM_UTF16_LE, "in.json", made.json_array),
    "utf-32": _encoded("utf-32-le", codecs.BOM_UTF32_LE),
    # The offset counts the file's own bytes if this encoding is found, but UTF-8's if it is named.
    "windows-1252": _encoded("cp1252"),
    "windows-1252-named": _file("in.csv", lambda: made.csv().encode("cp1252"), encoding="cp1252"),
    "windows-1252-jsonl": _encoded("cp1252", name="in.jsonl", text=made.jsonl),
    "windows-1252-lines": _encoded("cp1252", name="in.log", text=made.lines, query=_starts),
    "windows-1252-past-the-sample": _file("in.csv", made.late_windows_1252, stop_at=1250),
    "parquet": _file("in.parquet", made.parquet),
    "parquet-schema": _file("in.parquet", made.parquet, schema={"k": str, "n": float}),
    "glob": Reading(lambda: totals(files.read("in-*.csv")), _mixed_glob),
    # A time window takes these as columns, a row group at a time.
    "glob-parquet-in-windows": Reading(
        lambda: _in_windows(files.read("in-*.parquet")),
        lambda: {f"in-{n}.parquet": made.parquet(range(240 * n, 240 * n + 240)) for n in range(4)},
        stop_at=16,
    ),
    "frame": Reading(lambda: totals(frames.read(_frame()))),
    "list": Reading(lambda: totals(st.from_rows(_list()))),
    "iterator": Reading(lambda: totals(st.from_rows(iter(_list())))),
    "own-source": Reading(
        lambda: totals(st.from_source(Pages(), {"n": int, "k": str}, kind="finite"))
    ),
}

_FRAMED = (
    "SELECT n, k, SUM(n) OVER (PARTITION BY k ORDER BY n "
    "ROWS BETWEEN 2 PRECEDING AND CURRENT ROW) AS s FROM t"
)
_READERS = {
    "totals": totals,
    "whole-rows": lambda t: t.group_by("k").with_columns(s=col("n").sum()).drop("pad"),
    "held-rows": lambda t: _timed(t.drop("pad")).pipe(
        lambda t: t.interval_join(t, on="k").between("-3s", "-1s")
    ),
    "over": lambda t: st.sql(_FRAMED, t=_timed(t)),
}
# The release that wrote these saw only the columns of the first file.
WIDENED = {
    f"{kind}-{name}": Reading(lambda query=query: query(files.read("*/in.parquet")), contents, 300)
    for kind, contents in (
        ("added", _in_folders("part", {"fee": 7})),
        ("folders", _in_folders("site=", {})),
    )
    for name, query in _READERS.items()
}
