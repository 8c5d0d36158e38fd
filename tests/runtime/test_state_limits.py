import pytest

import streamtable as st
from streamtable import col
from streamtable.runtime import census
from streamtable.testing import ManualClock
from tests.support import KVT, at, events

v = col("v")
MANY_KEYS = [(f"key {n}", n, n) for n in range(500)]


@pytest.mark.parametrize("batch_size", [1, None])
async def test_a_running_total_starts_afresh_after_its_ttl(batch_size):
    table = events(
        ("a", 1, 0), ("a", 2, 10), ("b", 4, 15), ("a", 8, 20), ("a", 16, 31), ("b", 32, 31)
    )
    totals = table.group_by("k", ttl="10ms").select(v.sum())
    assert await totals.collect("tuples", batch_size=batch_size) == [
        (1,),
        (3,),
        (4,),
        (11,),
        (16,),
        (32,),
    ]


@pytest.mark.parametrize(("size", "expected"), [(2, [3, 24]), (4, [3, 24]), (20, [3, 24])])
async def test_a_count_window_forgets_a_quiet_groups_rows(size, expected):
    table = events(("a", 1, 0), ("a", 2, 1), ("a", 4, 2), ("a", 8, 100), ("a", 16, 101))
    windows = table.group_by("k").count_window(size, 2, ttl="10ms")
    assert [row["v_sum"] for row in await windows.select(v.sum())] == expected


@pytest.mark.parametrize(
    "window", [lambda groups: groups, lambda groups: groups.count_window(9, 1)]
)
@pytest.mark.parametrize("by_clock", [False, True])
async def test_ttl_frees_the_state_as_time_passes(window, by_clock):
    inbox, clock = st.inbox(KVT), ManualClock(at(0))
    table = inbox.table if by_clock else inbox.table.event_time("ts", unit="ms")
    flow = window(table.group_by("k", ttl="1s")).select(v.sum()).into(lambda row: None)
    async with st.start(flow, clock=clock) as job:
        await inbox.send({"k": "a", "v": 1, "ts": 0})
        await job.flush()
        assert job.stats().stages[1].state_size > 0
        await inbox.advance(at(2000))
        await clock.advance("2s")
        assert (job.stats().stages[1].state_size, job.stats().stages[1].timers) == (0, 0)


def test_ttl_needs_a_time_and_no_window_of_time():
    with pytest.raises(st.PlanError, match="event_time"):
        st.from_rows([{"k": 1}]).group_by("k", ttl="1s")
    with pytest.raises(st.PlanError, match="Leave ttl= out"):
        events().group_by("k", ttl="1s").time_window("1s")


@pytest.mark.parametrize(
    ("query", "stage", "fix"),
    [
        (lambda t: t.group_by("k").select(v.sum()), r"group_by\(k\)", "ttl="),
        (lambda t: t.time_window("1h").select(v.collect()), "time_window", "shorter span"),
        (lambda t: t.interval_join(t, on="k").between("-1h", "1h"), "interval_join", "idle="),
        (lambda t: t.sort("v"), "sort", "filter or aggregate"),
    ],
)
async def test_too_much_state_ends_the_job_naming_the_stage_and_the_fix(query, stage, fix):
    table = query(events(*MANY_KEYS))
    with pytest.raises(st.Error, match=f"{stage}.* max_state_rows is 100.*{fix}"):
        await table.collect(max_state_rows=100, batch_size=10)
    assert await table.collect(max_state_rows=None)


async def test_state_that_is_freed_in_time_is_within_the_limit():
    totals = events(*MANY_KEYS).group_by("k", ttl="20ms").select(v.sum())
    assert len(await totals.collect(max_state_rows=100, batch_size=10)) == len(MANY_KEYS)


def test_too_many_windows_for_each_row_are_refused_at_the_call():
    with pytest.raises(st.PlanError, match="86,400,000 windows"):
        events().time_window("1d", "1ms")


async def test_state_that_is_slow_to_count_is_counted_anew_once_a_sixteenth_has_changed(
    monkeypatch,
):
    monkeypatch.setattr(census, "_ALWAYS_COUNTED", 100)
    monkeypatch.setattr(census, "TURN_SECONDS", -1)
    inbox, sizes = st.inbox(KVT), []
    sessions = inbox.table.event_time("ts", unit="ms").group_by("k").session_window("1s")
    async with st.start(sessions.select(st.count()).into(lambda row: None)) as job:
        for keys in range(320), range(320, 330), range(330, 350):
            for key in keys:
                await inbox.send({"k": str(key), "ts": 0})
            await job.flush()
            sizes.append(job.stats().stages[1].state_size)
        await inbox.advance(at(5000))
        await job.flush()
        assert [*sizes, job.stats().stages[1].state_size] == [320, 320, 350, 0]
