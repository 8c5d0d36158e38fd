"""Values go into and out of Parquet and frames as they are."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import files, frames
from streamtable.adapters.files import parquet_batches, parquet_writer

NOON = datetime(2024, 5, 6, 12)
FINE = pd.Timestamp("2024-05-06 12:00:00.000000007")
NEW_YORK = ZoneInfo("America/New_York")
# From 00:30 to 02:10 by the clocks there, which go back at 02:00.
AUTUMN = [datetime(2023, 11, 5, 4, 30, tzinfo=UTC) + timedelta(minutes=20 * n) for n in range(9)]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["parquet", "frame"])
def read(request):
    def read(**columns):
        if request.param == "frame":
            return frames.read(pa.table(columns))
        pq.write_table(pa.table(columns), "in.parquet")
        return files.read("in.parquet")

    return read


@pytest.fixture(params=["one part", "a part for each row"])
def written(request, monkeypatch):
    async def written(values, **options):
        if request.param != "one part":
            monkeypatch.setattr(parquet_writer, "PART_ROWS", 1)
        flow = st.from_rows(iter([{"v": v} for v in values])).into(files.write("out.parquet"))
        await st.run(flow, batch_size=1, **options)
        return pq.read_table("out.parquet")["v"].to_pylist()

    return written


@pytest.mark.parametrize(("unit", "nanoseconds"), [("ms", 0), ("ns", 0), ("ns", 5)])
@pytest.mark.parametrize("batch_size", [1, 1024])
async def test_times_of_a_repeated_hour_keep_their_order(read, unit, nanoseconds, batch_size):
    times = pa.array(AUTUMN, pa.timestamp(unit, NEW_YORK.key)).cast("int64").to_pylist()
    times = pa.array([t + nanoseconds for t in times], pa.timestamp(unit, NEW_YORK.key))
    table = read(t=times, inner=pa.StructArray.from_arrays([times], ["t"]))
    rows = await table.collect(batch_size=batch_size)
    for got in [row["t"] for row in rows], [row["inner"]["t"] for row in rows]:
        assert [t.hour for t in got] == [0, 0, 1, 1, 1, 1, 1, 1, 2]
        assert len(set(got)) == 9
        assert sorted(set(got)) == got
    assert (await table.collect("arrow"))["t"].type.tz == NEW_YORK.key


@pytest.mark.parametrize("count", [3, 5000])
async def test_a_date_beyond_pythons_is_a_bad_row(read, count):
    days = pa.array([0, 2**31 - 1] + [1] * (count - 2), "date32")
    table, errors = read(day=days, t=pa.array([0] * count, "timestamp[ms]")), []
    counts = table.event_time("t").time_window("1d").select(n=col("day").count())
    assert await counts.collect(on_error=errors.append) == [{"n": count - 1}]
    assert ["'day'" in error.reason for error in errors] == [True]


async def test_nanoseconds_that_python_cannot_hold_are_warned_of(read, caplog):
    await read(clock=pa.array([1], pa.time64("ns")))
    assert "'clock' is cut to microseconds" in caplog.text


async def test_96_bit_times_keep_both_far_dates_and_nanoseconds():
    far = [datetime(1, 1, 1), None, NOON, datetime(9999, 12, 31, 23, 59, 59, 999999)]
    fine = pa.array([FINE] * 4, "timestamp[ns]")
    table = pa.table({"far": far, "fine": fine, "both": [{"at": [t]} for t in far]})
    pq.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True)
    assert await files.read("a.parquet") == table.to_pylist()


async def test_a_declared_schema_keeps_nanoseconds():
    pq.write_table(pa.table({"t": pa.array([FINE], "timestamp[ns]"), "n": ["1"]}), "a.parquet")
    assert await files.read("a.parquet", schema={"t": datetime, "n": int}) == [{"t": FINE, "n": 1}]


async def test_folders_give_columns_as_they_do_in_duckdb():
    rows = "(1, 2024, 'a/b c', DATE '2024-01-02', '01'), (2, 2025, NULL, DATE '2024-01-03', '02')"
    duckdb.sql(
        f"COPY (FROM (VALUES {rows}) t(v, year, site, day, code)) TO 'data' "
        "(FORMAT parquet, PARTITION_BY (year, site, day, code))"
    )
    table = files.read(glob := "data/**/*.parquet")
    expected = duckdb.sql(f"SELECT v, year, site, day, code FROM '{glob}' ORDER BY v").fetchall()
    assert await table.collect("tuples") == expected
    assert await table.select("year") == [{"year": 2024}, {"year": 2025}]
    declared = files.read(glob, schema={"v": float, "year": str, "code": int})
    assert await declared.collect("tuples") == [(1.0, "2024", 1), (2.0, "2025", 2)]


async def test_folders_and_added_columns_reach_a_window_by_columns():
    for site, more in ("a", {}), ("b", {"fee": [2] * 5000}):
        Path(f"site={site}").mkdir()
        times = pa.array([0] * 5000, "timestamp[ms]")
        pq.write_table(pa.table({"t": times, **more}), f"site={site}/0.parquet")
    windows = files.read("*/*.parquet").event_time("t").group_by("site").time_window("1d")
    totals = windows.select("site", st.count(), col("fee").sum())
    assert await totals.collect("tuples") == [("a", 5000, None), ("b", 5000, 10_000)]


async def test_the_files_of_a_glob_share_their_columns_and_widest_types():
    pq.write_table(pa.table({"n": [1], "t": [NOON.date()], "late": [None]}), "1.parquet")
    pq.write_table(pa.table({"new": [True], "n": [0.5], "t": [NOON], "late": ["x"]}), "2.parquet")
    table = files.read("*.parquet")
    assert repr(table) == "<Table n: float, t: datetime, late: str, new: bool>"
    assert await table.collect("tuples") == [
        (1.0, datetime(2024, 5, 6), None, None),
        (0.5, NOON, "x", True),
    ]
    assert await files.read("*.parquet", schema={"new": bool}) == [{"new": None}, {"new": True}]


LONG = "x" * 20_000
DELTAS = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([LONG] * 500, {}),
        ([LONG[:2000], None] * 5000, {}),
        ([None] * 100 + ["a"] * 100 + [LONG] * 500, {}),
        ([LONG] * 500, {"use_dictionary": False}),
        ([LONG] * 500, DELTAS),
        ([[]] * 20 + [[LONG] * 2] * 300, {}),
        ([{"n": 1, "s": LONG}] * 500, {}),
        ([[0] * 2000] * 500, {}),
        (pa.array([LONG.encode()] * 500, pa.binary(len(LONG))), {}),
        (pa.array([[("k", LONG)]] * 500, pa.map_(pa.string(), pa.string())), {}),
    ],
    ids=[
        "dictionary",
        "many rows",
        "late",
        "plain",
        "deltas",
        "list",
        "struct",
        "runs",
        "fixed",
        "map",
    ],
)
def test_a_batch_is_bounded_in_bytes_however_small_the_file(monkeypatch, values, options):
    monkeypatch.setattr(parquet_batches, "BATCH_BYTES", 2**20)
    pq.write_table(pa.table({"v": values}), "a.parquet", compression="zstd", **options)
    batches = list(parquet_batches.batches(Path("a.parquet"), ["v"], 0, 16_384, 1))
    assert sum(map(len, batches)) == len(values)
    assert max(batch.nbytes for batch in batches) < 1.2 * 2**20


async def test_a_row_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(parquet_batches, "BATCH_BYTES", 2**18)
    monkeypatch.setattr(parquet_batches, "ROW_BYTES", 2**20)
    pq.write_table(pa.table({"v": [[LONG] * 100]}), "a.parquet")
    with pytest.raises(st.Error, match=r"2 MiB each.*max_line_bytes"):
        await files.read("a.parquet", max_line_bytes=1)
    assert len(await files.read("a.parquet")) == 1


async def test_rows_share_one_copy_of_a_long_value(read):
    first, second, third = await read(v=[LONG, LONG, None])
    assert (first["v"] is second["v"], first["v"], third["v"]) == (True, LONG, None)


@pytest.mark.parametrize(
    "values",
    [
        [NOON, FINE, None],
        [timedelta(1), pd.Timedelta(1)],
        [[NOON], None, [], [FINE]],
        [{"t": NOON}, None, {"t": FINE}],
        [NOON.replace(tzinfo=timezone(timedelta(seconds=s))) for s in (3600, 7200, 561, 0)],
        [1, 2**64, -(10**40)],
        [Decimal("0.001"), 2**62, Decimal("1e30")],
        [[("k", 1)], [], [("k", 2)]],
        [b"a", bytearray(b"b")],
        [time(1, 2, 3), None],
    ],
)
async def test_parquet_output_holds_each_value_exactly(written, values):
    assert await written(values) == values


async def test_a_date_among_times_is_its_midnight(written):
    day, midnight = date(2024, 5, 6), datetime(2024, 5, 6)
    assert await written([day, NOON, day]) == [midnight, NOON, midnight]
    assert await written([[day], [NOON]]) == [[midnight], [NOON]]


async def test_dicts_in_one_column_may_differ_in_their_keys(written):
    assert await written([{"a": 1}, {"b": "x"}]) == [{"a": 1, "b": None}, {"a": None, "b": "x"}]


async def test_a_repeated_hour_is_written_in_its_zone(written):
    times = pa.array(AUTUMN, pa.timestamp("us", NEW_YORK.key))
    await written([row["t"] for row in await frames.read(pa.table({"t": times}))])
    assert pq.read_table("out.parquet")["v"].combine_chunks() == times


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([1, "n/a", None], ["1", "n/a", None]),
        ([1.5, True], ["1.5", "true"]),
        ([NOON, 5], ["2024-05-06T12:00:00", "5"]),
        ([{"a": 1}, [2]], ['{"a":1}', "[2]"]),
        ([10**5000, 1], ["1" + "0" * 5000, "1"]),
        (["half \ud83d"], ["half \\ud83d"]),
        ([{}], ["{}"]),
    ],
    ids=lambda _: "",
)
async def test_a_column_with_no_one_type_is_refused_or_else_text(written, caplog, values, texts):
    with pytest.raises(st.Error, match="'v' has none"):
        await written(values)
    assert await written(values, on_error="skip") == texts
    assert "written as text" in caplog.text


async def test_a_long_integer_among_floats_is_not_rounded(written):
    values = await written([2**60 + 1, 0.5], on_error="skip")
    assert list(map(Decimal, values)) == [2**60 + 1, 0.5]


async def test_a_live_job_goes_on_past_an_odd_value():
    inbox = st.inbox()
    async with st.start(inbox.table.into(files.write("a.parquet")), on_error="raise"):
        for value in 1, "n/a":
            await inbox.send({"v": value})
    assert duckdb.sql("FROM 'a.parquet'").fetchall() == [("1",), ("n/a",)]


async def test_a_live_job_that_fails_keeps_its_rows_and_the_earlier_file(caplog):
    Path("a.parquet").write_text("old")
    inbox = st.inbox()
    job = st.start(
        inbox.table.select(v=col("v") + 1).into(files.write("a.parquet")), on_error="raise"
    )
    await inbox.send({"v": 0})
    await job.flush()
    await inbox.send({"v": "x"})
    with pytest.raises(st.RowError):
        await job
    assert Path("a.parquet").read_text() == "old"
    assert pq.read_table("a.parquet.partial").to_pylist() == [{"v": 1}]
    assert "a.parquet.partial" in caplog.text


@pytest.mark.parametrize(
    ("values", "held"),
    [
        ([2**60 + 1, 0.5], [2**60 + 1, 0.5]),
        ([[FINE]], [[FINE]]),
        ([pd.Timedelta(1)], [pd.Timedelta(1)]),
        ([[NOON.date(), NOON]], [[datetime(2024, 5, 6), NOON]]),
        ([[1.5, True]], ["[1.5,true]"]),
    ],
)
async def test_a_frame_holds_each_value_exactly(values, held):
    frame = await st.from_rows([{"v": v} for v in values]).collect("arrow")
    assert frame["v"].to_pylist() == held
