"""`emit_every`: open windows are shown by the clock, and never counted twice."""

import random
from collections import Counter

import pytest

import streamtable as st
from streamtable import col
from tests.runtime.live import NOON, Running, after, row
from tests.support import KVT


@pytest.fixture
def inbox():
    return st.inbox(KVT)


def bars(inbox, *sizes, delay="0s"):
    groups = inbox.table.event_time("ts", delay=delay, max_ahead=None).group_by("k")
    windows = groups.time_window(*sizes, emit_every="1s")
    return windows.select("k", st.window_start(), v=col("v").sum(), final=st.is_final())


async def test_only_the_groups_that_changed_are_shown_and_each_has_one_final_row(inbox):
    async with Running(bars(inbox, "10s")) as run:
        await inbox.send(row(1, 1, "a"))
        await inbox.send(row(1, 2, "b"))
        assert await run.results("999ms") == []
        assert await run.results("1ms") == [("a", NOON, 1, False), ("b", NOON, 2, False)]
        assert await run.results("5s") == []
        await inbox.send(row(2, 4, "b"))
        assert await run.results("1s") == [("b", NOON, 6, False)]
        await inbox.send(row(3, 8, "b"))
        await inbox.send(row(10, 16, "a"))
        assert await run.results() == [("a", NOON, 1, True), ("b", NOON, 14, True)]
        assert await run.results("1s") == [("a", after(10), 16, False)]


@pytest.mark.parametrize(("size", "slide"), [(10, 10), (10, 2), (9, 4), (3, 5)])
async def test_each_tick_shows_exactly_the_open_windows_that_took_a_row(inbox, size, slide):
    chance, sums, watermark = random.Random(size * slide), Counter(), -1000
    origin = round(NOON.timestamp())
    async with Running(bars(inbox, f"{size}s", f"{slide}s", delay="3s")) as run:
        for front in range(0, 90, 3):
            changed, open_before = set(), watermark
            for _ in range(chance.randint(0, 4)):
                k, time = chance.choice("abc"), front - chance.randint(0, 8)
                await inbox.send(row(time, 1, k))
                starts = range(time - (origin + time) % slide, max(time, watermark) - size, -slide)
                changed.update((k, start) for start in starts)
                sums.update((k, start) for start in starts)
                watermark = max(watermark, time - 3)
            expected = [
                (k, after(start), total, start + size <= watermark)
                for (k, start), total in sums.items()
                if open_before < start + size <= watermark or (k, start) in changed
            ]
            assert Counter(await run.results("1s")) == Counter(expected)


@pytest.mark.parametrize(
    ("follow", "expected"),
    [
        (lambda t: t.select(col("v").sum()), [(3,)]),
        (lambda t: t.union(t).time_window("1m").select(col("v").sum()), [(6,)]),
        (lambda t: t.top(5, by="v").select("v"), [(3,)]),
        (lambda t: t.interval_join(t, on="k").between("0s", "0s").select("v"), [(3,)]),
        (lambda t: t.flat_map(dict).count_window(1).select(col("v").sum()), [(3,)]),
        (lambda t: t.where(col("v") > 0).select("v", "final"), [(1, False), (3, False), (3, True)]),
    ],
    ids=["running", "window", "top", "join", "count", "row-wise steps see all"],
)
async def test_what_counts_rows_sees_only_final_ones(inbox, follow, expected):
    async with Running(follow(bars(inbox, "10s"))) as run:
        for v in (1, 2):
            await inbox.send(row(1, v))
            await run.clock.advance("1s")
        await run.job.drain()
        assert await run.results() == expected


async def test_early_results_do_not_move_a_later_watermark(inbox):
    retimed = bars(inbox, "10s", "2s").event_time("window_start", max_ahead=None)
    late = []
    async with Running(
        retimed.union(retimed).rolling("1s", on_late=late.append).select("v")
    ) as run:
        await inbox.send(row(1))
        await run.clock.advance("1s")
        await run.job.drain()
        assert (len(await run.results()), late) == (10, [])
