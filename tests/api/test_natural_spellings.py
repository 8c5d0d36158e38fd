"""What the contract leaves unsaid works as a Polars or asyncio user would expect."""

import asyncio
import json
import socket
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import msgspec
import pydantic
import pytest
import websockets

import streamtable as st
from streamtable import col
from streamtable.adapters import files, websocket
from tests.support import at, eventually

p, t = col("p"), col("t")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (p == 1.1, True),
        (p.between(1.1, 1.1), True),
        (p.is_in([1.1, 2.5]), True),
        (p * 1.5, Decimal("1.65")),
        (p.sum() >= 1.1, True),
        (st.when(p < 0).then(p).otherwise(0.1), Decimal("0.1")),
    ],
)
async def test_a_float_constant_beside_a_decimal_is_the_decimal_that_it_spells(
    expression, expected
):
    assert await st.from_rows([{"p": Decimal("1.1")}]).select(x=expression) == [{"x": expected}]


NOON = datetime(2024, 1, 1, 12)
NOON_IN_PARIS = datetime(2024, 1, 1, 13, tzinfo=timezone(timedelta(hours=1)))


@pytest.mark.parametrize("value", [NOON, NOON_IN_PARIS])
@pytest.mark.parametrize(
    "condition",
    [
        *(
            t == constant
            for constant in (NOON, NOON_IN_PARIS, "2024-01-01 12:00", "2024-01-01T12:00Z")
        ),
        t.between(date(2024, 1, 1), "2024-01-02"),
        t - NOON.replace(tzinfo=UTC) == timedelta(0),
    ],
)
async def test_a_datetime_compares_with_any_constant_time_and_no_zone_is_utc(value, condition):
    assert await st.from_rows([{"t": value}]).where(condition) == [{"t": value}]


async def test_columns_with_and_without_a_zone_name_the_cast():
    with pytest.raises(st.RowError, match=r"cast\(datetime\)"):
        await st.from_rows([{"t": NOON, "u": NOON_IN_PARIS}]).where(t < col("u"))


@pytest.mark.parametrize("value", [1704067200, 1704067200000, "1704067200000", 1704067200 * 10**9])
async def test_a_datetime_of_a_schema_reads_unix_times_in_any_unit(value, tmp_path):
    (tmp_path / "feed.jsonl").write_text(json.dumps({"t": value}) + "\n")
    feed = websocket.read(websocket.replay(tmp_path / "feed.jsonl"), schema={"t": datetime})
    for table in feed, st.from_rows([{"t": value}], {"t": datetime}):
        assert await table == [{"t": datetime(2024, 1, 1, tzinfo=UTC)}]


async def test_event_time_takes_an_expression_and_adds_no_column():
    timed = st.from_rows([{"d": {"T": 5}}]).event_time(col("d")["T"], unit="ms")
    assert await timed.select("*", st.row_time()) == [{"d": {"T": 5}, "row_time": at(5)}]


async def test_sort_takes_a_direction_for_each_column():
    table = st.from_rows([{"k": k, "v": v} for k, v in [("a", 2), ("b", 2), ("a", 1), ("b", 1)]])
    ordered = await table.sort(["k", "v"], descending=[True, False]).collect("tuples")
    assert ordered == [("b", 1), ("b", 2), ("a", 1), ("a", 2)]


async def test_union_and_run_take_lists():
    one, rows = st.from_rows([{"n": 1}]), []
    await st.run([one.union([one, one]).into(rows.append), one.into(rows.append)])
    assert rows == [{"n": 1}] * 4


async def test_flat_map_may_change_a_row_and_yield_it_again():
    def count_up(row):
        for _ in range(2):
            row["n"] += 1
            yield row

    assert await st.from_rows([{"n": 1}]).flat_map(count_up) == [{"n": 2}, {"n": 3}]


def test_a_flow_is_a_coroutine_that_can_run_again():
    rows = []
    flow = st.from_rows([{"n": 1}]).into(rows.append)
    assert [asyncio.run(flow).rows_out for _ in range(2)] == [1, 1]
    assert rows == [{"n": 1}] * 2


@pytest.mark.usefixtures("no_leaks")
async def test_cancelling_a_flows_task_ends_its_job():
    inbox, rows = st.inbox(), []
    task = asyncio.create_task(inbox.table.into(rows.append))
    await inbox.send({"n": 1})
    await eventually(lambda: rows)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_a_join_with_no_bound_says_so_when_awaited():
    table = st.from_rows([{"k": 1}])
    with pytest.raises(st.PlanError, match="time_window"):
        await table.join(table, on="k")


async def test_a_flush_from_the_jobs_own_sink_is_refused_rather_than_waiting_for_ever():
    job = st.start(st.from_rows([{"n": 1}]).into(lambda row: job.flush()))
    with pytest.raises(st.Error, match="cannot flush"):
        await job


async def test_a_listener_listens_once_its_job_has_been_entered():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    rows = []
    async with (
        st.start(websocket.listen(port).into(rows.append)),
        websockets.connect(f"ws://127.0.0.1:{port}", proxy=None) as client,
    ):
        await client.send('{"n": 1}')
        await eventually(lambda: rows == [{"n": 1}])


class ByModel(pydantic.BaseModel):
    price: float = pydantic.Field(alias="p", gt=0)
    qty: int = 1


class ByStruct(msgspec.Struct, rename={"price": "p"}):
    price: float
    qty: int = 1


@pytest.mark.parametrize("schema", [ByModel, ByStruct])
async def test_a_schema_class_reads_its_aliases_and_its_names(schema, tmp_path):
    (tmp_path / "trades.jsonl").write_text('{"p": "1.5"}\n{"price": 2}\n')
    rows = await files.read(tmp_path / "trades.jsonl", schema=schema)
    assert rows == [{"price": 1.5, "qty": 1}, {"price": 2.0, "qty": 1}]


@pytest.mark.parametrize(
    ("schema", "row", "message"),
    [
        (ByModel, {"p": -1}, "greater than 0"),
        (ByStruct, {"qty": 2}, "lacks 'price'"),
        ({"price": float}, {"prize": 2}, "none of the schema's columns"),
    ],
)
async def test_an_inbox_refuses_a_row_that_its_schema_would(schema, row, message):
    with pytest.raises(st.RowError, match=message):
        await st.inbox(schema).send(row)


async def test_an_aggregate_may_give_its_state_as_its_result():
    class Seen(st.Aggregate):
        def create(self):
            return []

        def add(self, state, value):
            state.append(value)

        def result(self, state):
            return state

    table = st.from_rows([{"p": 1}, {"p": 2}]).select(Seen()(p))
    assert await table.collect("tuples") == [([1],), ([1, 2],)]


async def test_the_bounds_of_a_local_day_are_its_true_length_apart():
    timed = st.from_rows([{"t": "2023-11-05 12:00:00 UTC"}]).event_time("t")
    days = timed.time_window("1d", tz="America/New_York")
    [row] = await days.select(st.window_start(), length=st.window_end() - st.window_start())
    assert row["window_start"].isoformat() == "2023-11-05T00:00:00-04:00"
    assert row["length"] == timedelta(hours=25)


async def test_a_function_for_the_url_keeps_its_own_default(tmp_path):
    (tmp_path / "feed.jsonl").write_text('{"n": 1}\n')
    async with websocket.replay(tmp_path / "feed.jsonl") as url:
        table = websocket.read(lambda url=url: url, headers=[("A", "b")], reconnect=False)
        assert await table == [{"n": 1}]
