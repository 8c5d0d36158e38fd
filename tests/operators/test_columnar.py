"""The columnar path must give the row path's answer, whether or not it takes a batch."""

import random
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from pyarrow import parquet

import streamtable as st
from streamtable import col
from streamtable.adapters import files, frames
from streamtable.connect import arrow
from streamtable.operators.time_window import TimeWindow

v, x = col("v"), col("x")
STEPS = [
    lambda t: t,
    lambda t: t.where((v > 1) | x.is_null()),
    lambda t: t.where(~(col("k") == "a")).with_columns(v=v * 3 - 1),
    lambda t: t.with_columns(x=x / st.when(v != 2).then(4), v=abs(-v).fill_null(7)),
    lambda t: t.rename({"k": "j"}).select("v", "x", "ts", k=col("j")),
]
AGGREGATES = [
    *(st.count(), v.count(), v.sum(), v.mean(), v.min(), x.max(), x.sum(), x.first(), v.last()),
    *(
        col("k").max(),
        (v * v).sum(where=x > 0).alias("squares"),
        st.count(where=v < x).alias("below"),
    ),
]


@some.composite
def frames_of_rows(draw):
    # Most frames are tame, so that the columns take them. Floats are quarters, which add exactly.
    wild = draw(some.sampled_from([None, None, None, "v", "x", "ts"]))
    values = some.sampled_from([None, -3, 1, 2, 5, *([2**62, 2**53 + 1] if wild == "v" else [])])
    floats = some.sampled_from([None, -1.25, 0.0, 2.5, *([float("nan")] if wild == "x" else [])])
    behind = some.sampled_from([0, 1, 4, *([9, 30, None] if wild == "ts" else [])])
    rows = draw(
        some.lists(
            some.tuples(some.sampled_from(["a", "b", None]), values, floats, behind),
            min_size=4,
            max_size=40,
        )
    )
    start = draw(some.sampled_from([-40, 1_700_000_000_000]))
    times = [None if row[3] is None else start + 2 * at - row[3] for at, row in enumerate(rows)]
    keys, vs, xs, _ = zip(*rows, strict=True)
    key_type = draw(
        some.sampled_from([pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())])
    )
    time_type = draw(
        some.sampled_from([pa.int64(), pa.timestamp("ms"), pa.timestamp("ms", "Asia/Tokyo")])
    )
    arrays = (
        pa.array(keys, key_type),
        pa.array(vs, pa.int64()),
        pa.array(xs, pa.float32()),
        pa.array(times, time_type),
    )
    return pa.table(arrays, names=["k", "v", "x", "ts"])


async def answer(table, before, after, keys, window, aggregates):
    late, bad = [], []
    timed = after(before(table).event_time("ts", unit="ms", delay="4ms"))
    windows = timed.group_by(*keys).time_window(*window[:2], offset=window[2], on_late=late.append)
    rows = await windows.select(*keys, st.window_start(), *aggregates).collect(on_error=bad.append)
    return repr((rows, late, [str(error.cause) for error in bad]))


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    frames_of_rows(),
    some.integers(3, 40),
    some.sampled_from(STEPS),
    some.sampled_from(STEPS),
    some.sampled_from([(), ("k",), ("k", (v > 1).alias("large"))]),
    some.sampled_from(
        [("10ms", None, "0s"), ("20ms", "5ms", "3ms"), ("7ms", "3ms", "0s"), ("4ms", "9ms", "-1ms")]
    ),
    some.lists(some.sampled_from(range(len(AGGREGATES))), unique=True, max_size=5),
)
def test_columns_give_the_same_rows_in_the_same_order(
    frame, batch_rows, before, after, keys, window, chosen
):
    query = before, after, keys, window, [AGGREGATES[at] for at in chosen]
    by_rows = st.run_sync(answer(frames.read(frame), *query))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrow, "_FEWEST_COLUMNAR_ROWS", 1)
        patch.setattr(arrow, "_COLUMNAR_BATCH_ROWS", batch_rows)
        assert st.run_sync(answer(frames.read(frame), *query)) == by_rows


@pytest.mark.parametrize("step", STEPS)
async def test_a_large_tame_frame_never_goes_row_by_row(step, monkeypatch):
    count = 10_000
    frame = pa.table(
        {"k": ["a", "b"] * (count // 2), "v": [2] * count, "x": [0.5] * count, "ts": range(count)}
    )
    table = step(frames.read(frame)).event_time("ts", unit="ms").group_by("k").time_window("1h")
    expected = (
        await step(st.from_rows(frame.to_pylist()))
        .event_time("ts", unit="ms")
        .group_by("k")
        .time_window("1h")
        .select(st.window_start(), *AGGREGATES)
    )
    monkeypatch.setattr(TimeWindow, "locate", None)
    query = table.select(st.window_start(), *AGGREGATES)
    assert "Arrow columns" in query.explain()
    assert await query == expected
    assert expected[0]["window_start"] == datetime(1970, 1, 1, tzinfo=UTC)


async def test_a_zero_keeps_its_sign():
    frame = pa.table({"x": [-0.0] * 10_000, "ts": range(10_000)})
    windows = frames.read(frame).event_time("ts", unit="ms").time_window("1h")
    assert repr(await windows.select(x.sum(), x.max()).collect("tuples")) == "[(-0.0, -0.0)]"


@pytest.mark.parametrize("batch_rows", [700, 5_000])
async def test_sums_of_floats_round_as_they_do_when_added_one_by_one(batch_rows, monkeypatch):
    chance, expected = random.Random(2), {}
    keys = chance.choices("abc", k=5_000)
    values = [chance.uniform(-1, 1) * 10 ** chance.randrange(12) for _ in keys]
    for key, value in zip(keys, values, strict=True):
        expected[key] = expected.get(key, 0) + value
    monkeypatch.setattr(arrow, "_FEWEST_COLUMNAR_ROWS", 1)
    monkeypatch.setattr(arrow, "_COLUMNAR_BATCH_ROWS", batch_rows)
    monkeypatch.setattr(TimeWindow, "locate", None)
    table = frames.read(pa.table({"k": keys, "x": values, "ts": range(5_000)}))
    windows = table.event_time("ts", unit="ms").group_by("k").time_window("1h")
    assert dict(await windows.select("k", x.sum()).collect("tuples")) == expected


@pytest.mark.parametrize("texts", [["a", None, "b"], ["a", "b", "a"]], ids=["null", "repeated"])
async def test_keys_in_a_dictionary_are_grouped_by_their_texts(texts, monkeypatch):
    codes = [0, 1, 2, None] * 2_500
    keys = pa.DictionaryArray.from_arrays(codes, texts)
    values = [(1e16, 1.0, -1e16, 0.25)[at % 4] for at in range(10_000)]
    expected = {}
    for key, value in zip(keys.to_pylist(), values, strict=True):
        expected[key] = expected.get(key, 0) + value
    monkeypatch.setattr(arrow, "_COLUMNAR_BATCH_ROWS", 5_000)
    monkeypatch.setattr(TimeWindow, "locate", None)
    table = frames.read(pa.table({"k": keys, "x": values, "ts": range(10_000)}))
    windows = table.event_time("ts", unit="ms").group_by("k").time_window("1h")
    assert await windows.select("k", x.sum()).collect("tuples") == list(expected.items())


async def test_texts_that_parquet_keeps_in_a_dictionary_go_by_columns(tmp_path, monkeypatch):
    times = ["2024-03-01T00:00:00Z"] * 6_000 + ["2024-03-01T01:00:00Z"] * 4_000
    frame = pa.table({"k": ["a", None] * 5_000, "s": ["x", "y"] * 5_000, "ts": times})
    parquet.write_table(frame, tmp_path / "a.parquet")
    monkeypatch.setattr(TimeWindow, "locate", None)
    windows = files.read(tmp_path / "a.parquet").event_time("ts").group_by("k").time_window("1h")
    totals = await windows.select("k", col("s").max(), st.count()).collect("tuples")
    assert totals == [("a", "x", 3_000), (None, "y", 3_000), ("a", "x", 2_000), (None, "y", 2_000)]
