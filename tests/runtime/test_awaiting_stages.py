"""Async user functions, and reference data for `lookup`."""

import asyncio

import pytest

import streamtable as st
from streamtable import col
from tests.runtime.live import Running, row, totals, turns
from tests.support import KVT, events

pytestmark = pytest.mark.usefixtures("no_leaks")


def numbers(count):
    return st.from_rows([{"v": v} for v in range(count)])


@pytest.mark.parametrize("batch_size", [1, 1024])
async def test_calls_overlap_up_to_their_limit_and_rows_keep_their_order(batch_size):
    running, most = set(), 0

    @st.udf(concurrency=4)
    async def double(value):
        nonlocal most
        running.add(value)
        most = max(most, len(running))
        await turns(200 - value * 7 % 150)
        running.remove(value)
        return 2 * value

    rows = await numbers(30).select(double(col("v"))).collect("tuples", batch_size=batch_size)
    assert rows == [(2 * v,) for v in range(30)]
    assert most == 4


async def test_a_call_that_times_out_is_cancelled_and_is_a_bad_row():
    @st.udf(timeout="20ms")
    async def hang_on_one(value):
        if value == 1:
            await asyncio.Event().wait()
        return value

    bad = []
    rows = await numbers(3).select(hang_on_one(col("v"))).collect("tuples", on_error=bad.append)
    assert rows == [(0,), (2,)]
    assert [(error.row, type(error.cause)) for error in bad] == [({"v": 1}, TimeoutError)]
    assert "20ms" in str(bad[0])


async def test_a_watermark_never_overtakes_a_call_in_flight():
    answered = asyncio.Event()

    @st.udf
    async def slow_for_one(value):
        if value == 1:
            await answered.wait()
        return value

    inbox = st.inbox(KVT)
    table = inbox.table.event_time("ts").with_columns(v=slow_for_one(col("v")))
    async with Running(totals(table), batch_size=1) as run:
        await inbox.send(row(1, 1))
        await inbox.send(row(2, 2))
        await inbox.send(row(11, 4))
        flushing = asyncio.ensure_future(run.results())
        await turns()
        assert not flushing.done()
        assert run.job.stats().stages[1].waiting_for.endswith("of slow_for_one")
        assert run.job.stats().rows_out == 0
        answered.set()
        assert await flushing == [(0, 3)]


async def test_stop_waits_for_the_calls_in_flight():
    @st.udf
    async def slowly(value):
        await turns()
        return value

    inbox, rows = st.inbox(KVT), []
    async with st.start(inbox.table.select(slowly(col("v"))).into(rows.append)):
        await inbox.send(row(0, 7))
    assert rows == [{"v": 7}]


async def test_an_async_function_may_filter_and_may_take_a_windows_result():
    @st.udf
    async def half(value):
        return value / 2

    table = events(("a", 2, 1), ("a", 4, 2), ("a", 6, 3)).where(half(col("v")) > 1)
    assert await table.time_window("1s").select(x=half(col("v").sum())) == [{"x": 5}]


async def test_a_mapping_is_read_live():
    inbox, names = st.inbox(KVT), {"a": {"name": "old"}}
    async with Running(inbox.table.lookup(names, on="k").select("k", "name")) as run:
        await inbox.send(row(0, k="a"))
        await inbox.send(row(0, k="b"))
        assert await run.results() == [("a", "old"), ("b", None)]
        names.update(a={"name": "new"}, b={"name": "added"})
        await inbox.send(row(0, k="a"))
        await inbox.send(row(0, k="b"))
        assert await run.results() == [("a", "new"), ("b", "added")]


@pytest.mark.parametrize(
    ("how", "unmatched"), [("inner", []), ("left", [("b", 2, None), (None, 3, None)])]
)
async def test_a_table_is_loaded_first_and_its_last_duplicate_wins(how, unmatched):
    reference = st.from_rows([{"k": "a", "v": 7}, {"k": None, "v": 8}, {"k": "a", "v": 9}])
    table = st.from_rows([{"k": "a", "v": 1}, {"k": "b", "v": 2}, {"k": None, "v": 3}])
    joined = table.lookup(reference, on="k", how=how)
    assert joined.columns == ["k", "v", "v_right"]
    assert await joined.collect("tuples") == [("a", 1, 9), *unmatched]


class Prices:
    """A finite source that gives its current price, or half loads and then fails."""

    price = 1
    failing = False

    async def run(self, feed):
        await feed.send([{"k": "a", "price": self.price}])
        if self.failing:
            raise OSError("the disk is gone")

    @property
    def table(self):
        return st.from_source(self, {"k": str, "price": int}, kind="finite")


async def test_refresh_reloads_on_time_and_a_failed_reload_keeps_the_old_data(caplog):
    inbox, prices = st.inbox(KVT), Prices()

    async def price_after(span):
        await run.clock.advance(span)
        await inbox.send(row(0))
        [(price,)] = await run.results()
        return price

    async with Running(inbox.table.lookup(prices.table, "k", refresh="1m").select("price")) as run:
        assert await price_after("0s") == 1
        prices.price = 2
        assert await price_after("59s") == 1
        assert await price_after("1s") == 2
        prices.price, prices.failing = 3, True
        assert await price_after("1m") == 2
        assert "the disk is gone" in caplog.text
        prices.failing = False
        assert await price_after("1m") == 3


async def test_a_failed_first_load_ends_the_job():
    prices = Prices()
    prices.failing = True
    with pytest.raises(OSError, match="the disk is gone"):
        await events(("a", 1, 0)).lookup(prices.table, on="k")


async def test_the_bad_rows_of_a_reference_table_are_counted():
    reference = st.from_rows([{"k": "a", "w": 1}, {"k": "b", "w": "x"}], {"k": str, "w": int})
    flow = events(("a", 1, 0)).lookup(reference, on="k").into(lambda row: None)
    assert (await st.run(flow, on_error="skip")).bad_rows == 1


def test_reference_data_must_have_an_end():
    with pytest.raises(st.PlanError, match="asof_join"):
        events().lookup(st.inbox(KVT).table, on="k")
