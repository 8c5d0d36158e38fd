"""Memory stays bounded: slow readers stop sources, and finite inputs are read in step."""

import asyncio
import random

import pytest

import streamtable as st
from streamtable import col
from tests.runtime.live import Endless, Running, row, totals, turns
from tests.support import KVT, eventually

pytestmark = pytest.mark.usefixtures("no_leaks")

SMALL = {"batch_size": 8, "queue_size": 2}


@st.udf
async def echo(value):
    return value


@pytest.mark.parametrize(
    "query",
    [
        lambda t: t,
        lambda t: totals(t.event_time("ts"), "1s"),
        lambda t: t.union(t),
        lambda t: t.select(echo(col("v"))),
    ],
    ids=["plain", "window", "union", "async call"],
)
async def test_a_slow_reader_stops_the_source(query):
    source = Endless()
    async with query(source.table).stream(**SMALL) as rows:
        await anext(rows)
        await turns(500)
        stopped_at = source.sent
        await turns(500)
        assert source.sent == stopped_at < 200
        for _ in range(500):
            await anext(rows)
        assert source.sent > stopped_at


async def test_a_lone_row_does_not_wait_for_its_batch_to_fill():
    inbox = st.inbox(KVT)
    async with inbox.table.select("v").batches("tuples") as batches:
        await inbox.send(row(0, 7))
        assert await anext(batches) == [(7,)]


async def test_no_batch_is_larger_than_batch_size():
    table = st.from_rows([{"v": list(range(50))}]).explode("v")
    batches = [batch async for batch in table.batches("tuples", batch_size=8)]
    assert max(map(len, batches)) == 8
    assert [v for batch in batches for (v,) in batch] == list(range(50))


class Reading:
    """Two finite inputs over the same 4,000 s, and how far apart in time they have been read."""

    def __init__(self, steps):
        self.reached, self.widest = [0, 0], 0
        self.tables = [
            st.from_rows(self._rows(side, step), KVT).event_time("ts")
            for side, step in enumerate(steps)
        ]

    def _rows(self, side, step):
        for seconds in range(0, 4000, step):
            self.reached[side] = seconds
            self.widest = max(self.widest, abs(self.reached[0] - self.reached[1]))
            yield row(seconds)


@pytest.mark.parametrize("steps", [(1, 10), (10, 1)])
@pytest.mark.parametrize(
    ("query", "count"),
    [
        (lambda a, b: a.union(b), 4400),
        (lambda a, b: a.interval_join(b, on="k").between("0s", "0s"), 400),
        (lambda a, b: a.interval_join(b, on="k", how="full").between("0s", "0s"), 4000),
        (lambda a, b: a.join(b, on="k").time_window("10s"), 4000),
        (lambda a, b: a.asof_join(b, on="k", tolerance="0s", how="inner"), 400),
    ],
    ids=["union", "inner", "full", "window join", "as-of"],
)
async def test_finite_inputs_are_read_in_step_by_event_time(query, count, steps):
    reading = Reading(steps)
    assert len(await query(*reading.tables).collect(**SMALL)) == count
    assert reading.widest < 800  # read at the same rate, they would end 3,600 s apart


async def test_a_live_input_that_is_ahead_is_never_paused():
    ahead, behind = st.inbox(KVT), st.inbox(KVT)
    pairs = ahead.table.event_time("ts").interval_join(behind.table.event_time("ts"), on="k")
    rows = []
    async with st.start(pairs.between("-1h", "0s").into(rows.append), **SMALL):
        await behind.send(row(0))
        for seconds in range(100):
            await ahead.send(row(seconds))
        await eventually(lambda: len(rows) == 100)


async def test_a_list_is_not_paused_for_a_quiet_live_input():
    history = st.from_rows([row(seconds) for seconds in range(100)]).event_time("ts")
    both = history.union(st.inbox(KVT).table.event_time("ts"))
    assert len(await both.limit(100).collect(**SMALL)) == 100


@pytest.mark.parametrize("options", [{"batch_size": 1, "queue_size": 1}, {}])
async def test_one_source_may_feed_both_sides_of_a_join(options):
    # All left rows come first, so a join that paused its left input would wait for ever.
    rows = (row(n, n, k) for k in ("order", "payment") for n in range(300))
    table = st.from_rows(rows, KVT)
    orders, payments = (table.where(col("k") == k).event_time("ts") for k in ("order", "payment"))
    pairs = orders.interval_join(payments, on="v", how="full").between("0s", "0s")
    found = await pairs.select("v", "k", "k_right").collect("tuples", **options)
    assert found == [(n, "order", "payment") for n in range(300)]


async def test_a_table_may_be_joined_to_its_own_windows():
    table = st.from_rows([row(n, n) for n in range(100)]).event_time("ts")
    bars = table.group_by("k").time_window("50s").select("k", top=col("v").max())
    joined = table.interval_join(bars, on="k").between("0s", "50s").select("v", "top")
    found = await joined.collect("tuples", batch_size=1, queue_size=1)
    assert sorted(found) == [(n, 49 if n < 50 else 99) for n in range(100)]


async def test_other_tasks_run_while_many_windows_fire_at_once():
    rows = [row(0, k=str(n)) for n in range(100)]
    windows = st.from_rows(rows).event_time("ts").group_by("k").time_window("500s", "1s")
    seen = set()
    async with Running(windows.select("k", st.count()), queue_size=1000) as run:
        while not run.job.done:
            seen.add(run.job.stats().stages[1].rows_out)
            await asyncio.sleep(0)
    assert len(seen - {0, 50_000}) >= 2


async def test_a_finite_source_is_not_read_further_ahead_than_its_readers():
    class Blocks:
        sent = 0

        async def run(self, feed):
            for _ in range(20):
                self.sent += 1
                await feed.send([row(0, self.sent)] * feed.batch_size)

    source, leads, going = Blocks(), [], asyncio.Event()

    async def slow(result):
        await going.wait()
        leads.append(source.sent - result["v"])

    job = st.start(st.from_source(source, KVT, kind="finite").into(slow), batch_size=8)
    await turns(100)
    going.set()
    await job
    assert len(leads) == 20 * 8
    assert max(leads) == 1


async def test_one_reader_of_a_finite_source_may_get_a_queue_ahead_of_another():
    table, arrived = st.from_rows([{"v": n} for n in range(4 * 8)]), asyncio.Event()

    async def wait_for_the_other(result):
        await arrived.wait()

    flows = (
        table.into(wait_for_the_other),
        table.where(col("v") == 31).into(lambda _: arrived.set()),
    )
    async with asyncio.timeout(10):
        assert (await st.run(*flows, batch_size=8, queue_size=4)).rows_out == 32 + 1


def ignore(_):
    pass


def near(left, right, lower="0s", upper="0s"):
    return left.interval_join(right, on="k").between(lower, upper)


def windows(table):
    return table.time_window("10s").select(st.count())


@pytest.mark.parametrize("steps", [(1, 10), (10, 1)])
@pytest.mark.parametrize(
    "queries",
    [
        lambda a, b: [near(a, b), windows(a)],
        lambda a, b: [near(a, b), windows(a), windows(b), b],
        lambda a, b: [near(a, b), near(b, a)],
        lambda a, b: [windows(a.union(b)), a.latest("k"), b.latest("k")],
        lambda a, b: [a.asof_join(b, on="k"), a.with_columns(w=echo(col("v")))],
    ],
)
async def test_finite_inputs_are_read_in_step_whatever_else_reads_them(queries, steps):
    reading = Reading(steps)
    await st.run(*(query.into(ignore) for query in queries(*reading.tables)), **SMALL)
    assert reading.widest < 1200


@pytest.mark.parametrize("options", [{"batch_size": 1, "queue_size": 1}, SMALL])
async def test_two_joins_that_each_want_another_input_ahead_both_finish(options):
    a, b = (st.from_rows([row(n) for n in range(300)]).event_time("ts") for _ in range(2))
    later, earlier = [], []
    await st.run(
        near(a, b, "100s", "100s").into(later.append),
        near(b, a, "200s", "200s").into(earlier.append),
        **options,
    )
    assert (len(later), len(earlier)) == (200, 100)


@pytest.mark.parametrize("seed", range(25))
async def test_no_web_of_finite_inputs_deadlocks_or_loses_a_row(seed):
    dice = random.Random(seed)
    tables = [
        st.from_rows([row(start + step * n) for n in range(40)], KVT).event_time("ts")
        for start, step in [(0, 1), (dice.randrange(60), 3), (dice.randrange(200), 2)]
    ]
    sizes = [40] * 3
    for _ in range(5):
        a, b = dice.randrange(len(tables)), dice.randrange(len(tables))
        left, right = tables[a], tables[b].select("k")
        made, size = dice.choice(
            [
                (left.union(tables[b]), sizes[a] + sizes[b]),
                (left.asof_join(right, on="k", how="left"), sizes[a]),
                (left.with_columns(v=echo(col("v"))), sizes[a]),
            ]
        )
        tables.append(made)
        sizes.append(size)
    rows, count = [[] for _ in tables], st.view()
    flows = [table.into(kept.append) for table, kept in zip(tables, rows, strict=True)]
    everything = tables[-1].union(tables[-2]).agg(n=st.count()).into(count)
    async with asyncio.timeout(20):
        await st.run(*flows, everything, batch_size=dice.choice([1, 3]), queue_size=1)
    assert list(map(len, rows)) == sizes
    assert count.rows() == [{"n": sizes[-1] + sizes[-2]}]


async def test_a_stream_with_a_second_reader_waits_for_the_file_of_its_lookup():
    reading = Reading((1, 1))
    stream, reference = reading.tables
    ahead = []

    def note(_):
        if reading.reached[1] < 3999:
            ahead.append(reading.reached[0])

    found = stream.lookup(reference.latest("k").select("k", w=col("v")), on="k")
    stats = await st.run(found.into(ignore), stream.into(note), **SMALL)
    assert stats.rows_out == 8000
    assert max(ahead) < 400


async def test_an_input_of_updating_tables_no_longer_counts_as_paused_once_the_other_has_ended():
    early, late = (
        st.from_rows([row(start + n) for n in range(60)], KVT).event_time("ts")
        for start in (0, 1000)
    )
    last = late.with_columns(v=echo(col("v"))).latest("k").final().event_time("ts")
    rows = []
    flows = last.union(late).into(rows.append), early.latest("k").into(st.view())
    async with asyncio.timeout(10):
        await st.run(*flows, batch_size=1, queue_size=1)
    assert len(rows) == 61


@pytest.mark.parametrize("form", ["dicts", "tuples"])
async def test_a_reader_that_keeps_up_only_at_times_gets_each_row_once_and_in_order(form):
    chance, totals_so_far = random.Random(1), []
    counted = st.from_rows([{"v": 1}] * 3000).group_by().select(n=col("v").sum())
    async with counted.batches(form, **SMALL) as results:
        async for batch in results:
            totals_so_far += [each["n" if form == "dicts" else 0] for each in batch]
            for _ in range(chance.choice([0, 0, 0, 50])):
                await asyncio.sleep(0)
        last = results.stats().stages[-1]
    assert totals_so_far == list(range(1, 3001))
    assert (last.rows_in, last.rows_out) == (3000, 3000)
