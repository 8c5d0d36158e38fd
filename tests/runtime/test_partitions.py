"""Each partition of a feed has its own watermark, and the input's is their least."""

import asyncio
import random
from collections import Counter
from functools import partial

import pytest

import streamtable as st
from streamtable import col
from streamtable.codegen.progress import EventProgress
from streamtable.connect.arrow import records
from streamtable.runtime.operator_stage import OperatorStage
from tests.runtime.live import FreeClock, Remote, Running, after, row, totals, turns
from tests.support import KVT

pytestmark = pytest.mark.usefixtures("no_leaks")

BATCH_SIZES = (1, 3, 1024)


def timed(table, **options):
    return table.event_time("ts", max_ahead=None, **options)


class Partitioned(Running):
    """A job that by default sums 10 s windows of a feed with the partitions "a" and "b"."""

    def __init__(self, query=None, declared="ab", idle=None, **options):
        self._remote, self._declared = Remote(), declared
        table = self._remote.table
        super().__init__(query(table) if query else totals(timed(table, idle=idle)), **options)

    async def __aenter__(self):
        self.feed = await self._remote.feed()
        if self._declared:
            self.feed.partitions = list(self._declared)
        return self

    async def send(self, partition, *seconds):
        await self.feed.send([row(second) for second in seconds], partition=partition)

    def problems(self):
        stages = (stage for stage in self.job._stages if isinstance(stage, OperatorStage))
        return [problem for stage in stages for problem in stage._timekeeper.problems()]


@st.udf
async def same_later(value):
    await asyncio.sleep(0)
    return value


def both_of(table):
    """Give a table two readers, and each of its rows once."""
    return table.where(col("v") % 2 == 0).union(table.where(col("v") % 2 == 1))


def loaded():
    return st.from_rows([{"k": "a", "name": "A"}])


def counted(table):
    return table.with_columns(n=st.count())


# Each gives the rows as they were, with event time.
PLACES = {
    "chained": timed,
    "before a filter": lambda t: timed(t).where(col("v") >= 0),
    "shared": lambda t: both_of(timed(t)),
    "after a function": lambda t: timed(t.with_columns(v=st.udf(int)(col("v")))),
    "after a call": lambda t: timed(t.with_columns(v=same_later(col("v")))),
    "after a lookup": lambda t: timed(t.lookup(loaded(), on="k")),
    "after a limit": lambda t: timed(t.limit(1000)),
    "after a running aggregate": lambda t: timed(counted(t)),
    "after a lookup in a table": lambda t: timed(t.lookup(loaded().latest("k"), on="k")),
    "twice": lambda t: timed(counted(timed(t))),
}


@pytest.mark.parametrize("batch_size", BATCH_SIZES)
@pytest.mark.parametrize("place", PLACES)
async def test_a_partition_that_lags_makes_no_row_late(place, batch_size):
    async with Partitioned(lambda t: totals(PLACES[place](t)), batch_size=batch_size) as job:
        await job.results()
        await job.send("a", 1, 2, 11, 21, 31)
        await job.send("b", 3)
        assert await job.results() == []
        await job.send("b", 12, 25)
        assert await job.results() == [(0, 3), (10, 2)]
        await job.send("b", 50)
        assert await job.results() == [(20, 2)]
        assert job.job.stats().late_rows == 0


async def test_both_sides_of_a_join_wait_for_a_partition_that_lags():
    def query(table):
        left = timed(table.where(col("k") == "left").select("v", "ts"))
        right = timed(table.where(col("k") == "right").select("v", at="ts", ts="ts"))
        return left.join(right, on="v").time_window("10s").select("v")

    def pair(seconds):
        return [row(seconds, seconds, "left"), row(seconds, seconds, "right")]

    async with Partitioned(query) as job:
        await job.feed.send(pair(1) + pair(30), partition="a")
        await job.feed.send(pair(2) + pair(10), partition="b")
        assert await job.results() == [(1,), (2,)]


async def test_a_row_is_late_only_by_the_inputs_watermark_not_its_partitions():
    async with Partitioned() as job:
        await job.send("b", 12)
        await job.send("a", 40, 15, 5)
        await job.send("b", 20)
        assert await job.results() == [(10, 2)]
        assert job.job.stats().late_rows == 1


async def test_the_unit_of_times_is_found_while_there_is_no_watermark_yet():
    async with Partitioned(lambda t: totals(timed(t).where(col("v") > 0))) as job:
        await job.send("a", 5, 1)
        await job.feed.send([{"k": "a", "v": 1, "ts": row(2)["ts"] // 1000}], partition="a")
        await job.send("a", 10)
        await job.send("b", 10)
        assert await job.results() == [(0, 3)]


async def test_sending_to_an_unknown_partition_adds_it_and_never_moves_the_watermark_back():
    async with Partitioned(declared=()) as job:
        assert job.feed.partitions == set()
        await job.send(0, 1, 10)
        await job.send(("topic", 1), 2, 11)
        await job.send(0, 30)
        assert job.feed.partitions == {0, ("topic", 1)}
        assert await job.results() == [(0, 1)]
        assert job.job.stats().late_rows == 1


async def test_assigning_partitions_takes_effect_at_once():
    async with Partitioned() as job:
        await job.send("a", 1, 10)
        assert await job.results() == []
        job.feed.partitions = (name for name in ["a"])
        assert await job.results() == [(0, 1)]


async def test_changing_partitions_in_place_takes_effect_at_the_next_send():
    async with Partitioned() as job:
        await job.send("a", 1, 10)
        job.feed.partitions.remove("b")
        assert await job.results() == []
        await job.feed.send([])
        assert await job.results() == [(0, 1)]


async def test_a_partition_that_comes_back_starts_afresh():
    async with Partitioned() as job:
        await job.send("b", 50)
        job.feed.partitions = ["a"]
        job.feed.partitions = ["a", "b"]
        await job.send("a", 1, 10)
        assert await job.results() == []


@pytest.mark.parametrize("wrong", [3, None, "ab", [[0]], [None]])
async def test_what_is_no_collection_of_partitions_is_refused(wrong):
    async with Partitioned() as job:
        with pytest.raises(st.Error, match=r"collection of partitions|hashable value"):
            job.feed.partitions = wrong
        assert job.feed.partitions == {"a", "b"}


async def test_rows_for_an_unhashable_partition_are_refused():
    async with Partitioned(lambda table: table) as job:
        with pytest.raises(st.Error, match="hashable value"):
            await job.feed.send([row(1)], 7, partition=["topic", 0])
        assert (await job.results(), job.feed.position) == ([], None)


async def test_rows_with_no_partition_move_the_watermark_only_while_no_partition_holds_it():
    async with Partitioned(declared="a") as job:
        await job.send("a", 1)
        await job.send(None, 2, 25)
        assert (await job.results(), job.feed.partitions) == ([], {"a"})
        await job.send("a", 10)
        assert await job.results() == [(0, 2)]
        job.feed.partitions = []
        await job.send(None, 20)
        assert await job.results() == [(10, 1)]


async def test_advance_speaks_for_all_partitions():
    async with Partitioned() as job:
        await job.send("a", 1)
        await job.feed.advance(after(10))
        await job.send("a", 2, 30, 3)
        assert await job.results() == [(0, 1)]
        assert job.job.stats().late_rows == 2


async def test_rows_keep_their_partition_while_another_task_sends_during_a_bad_row():
    async def meanwhile(error):
        await job.send("b", 2)

    async with Partitioned(on_error=meanwhile) as job:
        await job.feed.send([row(1), {"ts": "no"}, row(30)], partition="a")
        assert await job.results() == []
        await job.send("b", 10)
        assert await job.results() == [(0, 2)]


async def test_arrow_batches_wait_for_a_partition_that_lags():
    arrow = pytest.importorskip("pyarrow")

    class Columns:
        async def run(self, feed):
            assert feed.takes_columns
            feed.partitions = [0, 1]
            for partition, seconds in [(0, [1, 30]), (1, [2, 10]), (1, [3])]:
                batch = arrow.RecordBatch.from_pylist([row(second) for second in seconds])
                make = partial(records, decoder=feed.decoder)
                await feed.send_columns(batch, make, partition=partition)

    table = timed(st.from_source(Columns(), KVT, kind="finite", columnar=True))
    counts = await table.time_window("10s").select(n=st.count())
    assert counts == [{"n": 2}, {"n": 1}, {"n": 1}]


@pytest.mark.parametrize("place", ["chained", "shared", "after a call", "twice"])
async def test_an_idle_partition_is_left_out_until_it_speaks(place):
    def query(table):
        before = {"after a call": table.with_columns(v=same_later(col("v")))}.get(place, table)
        rows = timed(counted(timed(before)) if place == "twice" else before, idle="5s")
        return totals(both_of(rows) if place == "shared" else rows)

    async with Partitioned(query) as job:
        await job.send("a", 1)
        assert await job.results("4s") == []
        await job.send("a", 10)
        assert await job.results("999ms") == []
        assert await job.results("1ms") == [(0, 1)]
        await job.send("b", 11)
        await job.send("a", 30)
        assert await job.results() == []
        await job.send("b", 20)
        assert await job.results() == [(10, 2)]


async def test_when_all_partitions_are_idle_the_watermark_goes_on_with_the_clock():
    async with Partitioned(idle="5s") as job:
        await job.send("a", 22)
        await job.send("b", 1)
        assert await job.results("5s") == [(0, 1)]
        assert await job.results("2999ms") == []
        assert await job.results("1ms") == [(20, 1)]


async def test_a_new_partition_has_its_own_time_to_speak():
    async with Partitioned(declared="a", idle="5s") as job:
        await job.send("a", 1)
        await job.results("6s")
        job.feed.partitions |= {"b"}
        assert await job.results("4s") == []
        assert await job.results("1s") == [(0, 1)]


async def test_no_partition_falls_idle_while_the_feed_is_disconnected():
    async with Partitioned(idle="5s") as job:
        await job.send("a", 1, 10)
        job.feed.connected = False
        assert await job.results("1m") == []


async def test_a_job_wakes_by_itself_when_a_partition_falls_idle():
    clock = FreeClock()
    async with Partitioned(idle="10s", clock=clock) as job:
        await job.send("a", 1)
        await clock.run_on(6)
        await job.send("a", 10)
        await clock.run_on(3)
        assert job._rows == []
        await clock.run_on(1)
        assert job._rows == [{"start": 0, "total": 1}]


TABLE_PLACES = {
    "in the stage": timed,
    "before the stage": lambda t: counted(timed(t)),
    "after a call": lambda t: timed(t).with_columns(v=same_later(col("v"))),
    "between steps": lambda t: counted(timed(t).lookup(loaded().latest("k"), on="k")),
    "after changes": lambda t: counted(timed(t).latest("v").changes("how")),
}


@pytest.mark.parametrize("batch_size", BATCH_SIZES)
@pytest.mark.parametrize("place", TABLE_PLACES)
async def test_a_table_expires_rows_by_the_partition_that_lags(place, batch_size):
    def query(table):
        return TABLE_PLACES[place](table).recent("10s").agg(total=col("v").sum()).changes()

    async with Partitioned(query, batch_size=batch_size) as job:
        await job.results()
        await job.feed.send([row(1, 1), row(30, 2), row(31, 4)], partition="a")
        await job.feed.send([row(2, 8), row(10, 16)], partition="b")
        assert (await job.results())[-1][0] == 1 + 2 + 4 + 8 + 16
        await job.feed.send([row(11, 32)], partition="b")
        assert (await job.results())[-1][0] == 2 + 4 + 8 + 16 + 32
        assert job.job.stats().late_rows == 0


@pytest.mark.parametrize("batch_size", BATCH_SIZES)
async def test_a_windows_results_and_rows_reach_a_table_in_one_order_at_any_batch_size(batch_size):
    def query(table):
        rows = counted(timed(table))
        windows = rows.time_window("10s").select(v=col("v").sum()).latest("v")
        return windows.union(rows.select("v").latest("v")).changes().select("v")

    async with Partitioned(query, batch_size=batch_size) as job:
        await job.feed.send([row(30, 1)], partition="a")
        await job.feed.send([row(1, 2), row(2, 4), row(10, 8), row(11, 16)], partition="b")
        assert await job.results() == [(1,), (2,), (4,), (8,), (6,), (16,)]


@pytest.mark.parametrize("batch_size", BATCH_SIZES)
async def test_a_step_that_is_undone_leaves_its_partitions_time_as_it_was(batch_size):
    def query(table):
        rows = timed(table).recent("10s").select(v=st.udf(lambda v: 1 // v)(col("v")))
        return rows.agg(n=col("v").sum()).changes()

    async with Partitioned(query, batch_size=batch_size, on_error="skip") as job:
        await job.feed.send([row(1), row(50, 0)], partition="a")
        await job.send("b", 50)
        assert (await job.results())[-1][0] == 2


async def test_rows_that_waited_for_a_table_to_load_are_not_late():
    class Slow:
        async def run(self, feed):
            feed.loading = True
            await ready.wait()
            await feed.send([{"k": "a"}])
            feed.loading = False
            await asyncio.Event().wait()

    def query(table):
        return totals(timed(table.lookup(st.from_source(Slow(), {"k": str}).latest("k"), on="k")))

    ready = asyncio.Event()
    async with Partitioned(query) as job:
        await job.send("b", 1)
        await job.send("a", 30)
        await job.send("b", 2)
        await job.results()
        ready.set()
        await job.results()
        await job.send("a", 31)
        await job.send("b", 3, 10)
        assert await job.results() == [(0, 3)]


async def test_a_restarted_job_knows_how_far_each_partition_had_come(tmp_path):
    names = [("topic", 0), ("topic", 1), ("topic", 2)]
    start = partial(Partitioned, declared=names, checkpoint=tmp_path / "state.db")
    async with start() as job:
        await job.send(names[0], 1, 25)
        await job.send(names[1], 2, 15)
        assert await job.results() == []
    async with start() as job:
        await job.send(names[2], 3, 40)
        assert await job.results() == [(0, 3)]
        await job.send(names[1], 40)
        assert await job.results() == [(10, 1)]


async def test_a_store_from_before_a_source_had_partitions_opens(tmp_path):
    async with Partitioned(declared=(), checkpoint=tmp_path / "state.db") as job:
        await job.send(None, 1)
        await job.results()
        ports = [port for stage in job.job._stages[1:] for port in stage.operator.ports]
        kept = [each for port in ports for each in port.progress.values()]
        assert [len(each.dump()) for each in kept if isinstance(each, EventProgress)] == [2]
    async with Partitioned(checkpoint=tmp_path / "state.db") as job:
        await job.send("a", 30)
        await job.send("b", 2, 10)
        assert await job.results() == [(0, 2)]


@pytest.mark.parametrize("place", ["chained", "shared"])
async def test_a_silent_input_is_a_problem_each_time_but_is_logged_once(place, caplog):
    async with Partitioned(lambda t: totals(PLACES[place](t)), declared=()) as job:
        await job.results("5m")
        assert job.problems() == []
        for seconds in (1, 2):
            await job.send(None, seconds)
            await job.results("29s")
            assert job.problems() == []
            for more in ("1s", "2m"):
                await job.results(more)
                [problem] = job.problems()
                assert "has had no row in that time" in problem
        assert caplog.messages == [problem]
        await job.job.drain()
        assert job.problems() == []


async def test_a_silent_partition_is_named_while_the_others_flow(caplog):
    async with Partitioned(declared="abc") as job:
        await job.results("5m")
        await job.send("c", 100)
        for seconds in (1, 2, 3):
            assert job.problems() == []
            await job.send("a", seconds)
            await job.results("10s")
        [problem] = job.problems()
        assert "no row from partition 'b' in that time" in problem
        assert caplog.messages == [problem]
        assert "partition 'b' silent for 5m" in str(job.job.stats())
        await job.send("b", 1)
        await job.results()
        assert job.problems() == []


async def test_a_problem_lasts_until_the_watermark_moves_whatever_rows_come():
    async with Partitioned() as job:
        await job.send("a", 9)
        await job.send("b", 2)
        await job.results("30s")
        await job.send("b", 1)
        await job.results()
        [problem] = job.problems()
        assert "no row from partition 'b' has had a time late enough" in problem


async def test_a_wait_for_idle_to_pass_is_no_problem():
    async with Partitioned(idle="5m") as job:
        await job.send("a", 1)
        await job.results("4m")
        assert job.problems() == []


async def test_a_job_wakes_by_itself_to_find_a_second_silence():
    clock = FreeClock()
    async with Partitioned(declared="a", clock=clock) as job:
        for seconds in (1, 2):
            await job.send("a", seconds)
            await turns()
            assert job.problems() == []
            await clock.run_on(31)
            assert len(job.problems()) == 1


def random_script(rng):
    """Return sends, as a partition and its rows' seconds, and sets of partitions to assign."""
    script, times = [{0, 1, 2}], Counter()
    for _ in range(40):
        if rng.random() < 0.1:
            script.append(set(rng.sample(range(4), rng.randrange(4))))
            continue
        partition, seconds = rng.choice([0, 0, 1, 1, 2, 2, 3, None]), []
        for _ in range(rng.randrange(6)):
            times[partition] += rng.randrange(6)
            seconds.append(times[partition] - rng.randrange(8))
        script.append((partition, seconds))
    return script


def modelled(script, delay):
    """Return the count of each 10 s window that has closed, and the number of late rows."""
    never = float("-inf")
    largest, watermark, counts, late = {}, never, Counter(), 0
    for step in script:
        if isinstance(step, set):
            largest = {name: largest.get(name, never) for name in step}
            watermark = max(watermark, min(largest.values(), default=never) - delay)
            continue
        partition, seconds = step
        if partition is not None:
            largest.setdefault(partition, never)
        for second in seconds:
            start = second // 10 * 10
            if start + 10 <= watermark:
                late += 1
            else:
                counts[start] += 1
            if partition is not None:
                largest[partition] = max(largest[partition], second)
            watermark = max(watermark, min(largest.values(), default=second) - delay)
    return sorted(item for item in counts.items() if item[0] + 10 <= watermark), late


def through_a_table(table):
    """Put the window among updating tables, by giving its input a second way to one."""
    windows = totals(table).latest("start")
    nothing = table.where(col("v") < 0).select(start=0.0, total=0).latest("start")
    return windows.union(nothing).changes().select("start", "total")


@pytest.mark.parametrize("seed", range(6))
async def test_random_sends_give_what_a_plain_model_does_at_any_batch_size(seed):
    rng = random.Random(seed)
    script, delay = random_script(rng), rng.choice([0, 3])
    stamp = partial(timed, delay=f"{delay}s")
    queries = [
        lambda t: totals(stamp(t)),
        lambda t: totals(counted(stamp(t.with_columns(v=same_later(col("v")))))),
        lambda t: through_a_table(stamp(t)),
        lambda t: through_a_table(counted(stamp(t))),
    ]
    for query in queries:
        for batch_size in BATCH_SIZES:
            async with Partitioned(query, declared=(), batch_size=batch_size) as job:
                for step in script:
                    if isinstance(step, set):
                        job.feed.partitions = step
                    else:
                        await job.send(step[0], *step[1])
                assert (await job.results(), job.job.stats().late_rows) == modelled(script, delay)
