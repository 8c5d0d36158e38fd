"""After a union, sessions are the same however the inputs interleave."""

import random
from collections import Counter

import pytest

import streamtable as st
from streamtable import col
from tests.operators.harness import plain
from tests.support import KVT, events


def sessions(left, right, late):
    windows = left.union(right).group_by("k").session_window("3ms", on_late=late.append)
    return windows.select("k", st.window_start(), st.window_end(), col("v").sum())


async def outcome(left, right, delay="0s", **options):
    late = []
    query = sessions(events(*left, delay=delay), events(*right, delay=delay), late)
    results = Counter(map(plain, await query.collect("tuples", **options)))
    return results, sorted(row["v"] for row in late)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("disorder", "delay"), [(1, "0s"), (4, "4ms"), (12, "2ms")])
async def test_sessions_and_late_rows_do_not_depend_on_batches_or_sides(seed, disorder, delay):
    dice = random.Random(seed)
    left, right = (
        [(dice.choice("abcdef"), side + n, n // 2 - dice.randrange(disorder)) for n in range(150)]
        for side in (0, 1000)
    )
    results, late = await outcome(left, right, delay)
    assert (results, late) == await outcome(left, right, delay, batch_size=1)
    assert (results, late) == await outcome(right, left, delay, batch_size=7)
    in_sessions = sum(total * times for (*_, total), times in results.items())
    assert in_sessions + sum(late) == sum(value for _, value, _ in left + right)
    assert bool(late) == (disorder == 12)


@pytest.mark.parametrize("size", [1, 1024])
async def test_rows_exactly_a_gap_apart_share_a_session(size):
    left = [("a", 1, 0), ("b", 2, 3), ("a", 4, 3)]
    results, _ = await outcome(left, [("c", 8, 9)], batch_size=size)
    assert set(results) == {("a", 0, 6, 5), ("b", 3, 6, 2), ("c", 9, 12, 8)}


STRAGGLERS = [("a", 1, 0), ("b", 2, 20), ("a", 4, 1), ("a", 8, 13), ("a", 16, 16)]
PARTNERS = [("a", 32, 18), ("c", 64, 30)]
PLACED = {("a", 0, 3, 1), ("b", 20, 23, 2), ("a", 13, 21, 56), ("c", 30, 33, 64)}


@pytest.mark.parametrize("size", [1, 1024])
async def test_a_straggler_joins_what_is_open_once_all_inputs_reach_its_watermark(size):
    results, late = await outcome(STRAGGLERS, PARTNERS, batch_size=size)
    assert (set(results), late) == (PLACED, [4])


async def test_stragglers_wait_through_a_restart(tmp_path):
    results, late = [], []
    for side, rows in enumerate([STRAGGLERS, PARTNERS]):
        inboxes = st.inbox(KVT), st.inbox(KVT)
        left, right = (
            inbox.table.named(name).event_time("ts", unit="ms")
            for inbox, name in zip(inboxes, ["left", "right"], strict=True)
        )
        flow = sessions(left, right, late).into(lambda row: results.append(plain(row.values())))
        async with st.start(flow, checkpoint=tmp_path / "state.db") as job:
            for row in rows:
                await inboxes[side].send(dict(zip(KVT, row, strict=True)))
            if side:
                await job.drain()
    assert (set(results), late) == (PLACED, [{"k": "a", "v": 4, "ts": 1}])
