import pytest

import streamtable as st
from streamtable import col
from streamtable.testing import ManualClock
from tests.support import events, ms
from tests.tables.helpers import changes_of, table_of

v = col("v")
LATEST = table_of("k v", ("a", 1), ("a", 2)).latest("k")
CHANGES = [{"k": "a", "v": 1, "change": "insert"}, {"k": "a", "v": 2, "change": "update"}]


async def test_await_gives_the_last_rows_and_all_else_the_changes():
    assert await LATEST == await LATEST.final() == [{"k": "a", "v": 2}]
    assert [row async for row in LATEST] == CHANGES
    assert [row async for batch in LATEST.batches() for row in batch] == CHANGES
    await LATEST.into((rows := []).append)
    assert rows == CHANGES
    assert (await LATEST.changes("op"))[0] == {"k": "a", "v": 1, "op": "insert"}


async def test_with_no_key_an_update_is_a_delete_and_an_insert():
    assert LATEST.select("v").key is None
    assert await changes_of(LATEST.select("v")) == [("insert", 1), ("delete", 1), ("insert", 2)]


async def test_what_no_reader_could_tell_apart_is_no_change():
    assert await changes_of(LATEST.select("k")) == [("insert", "a")]
    swapped = table_of("pair", ([["a", 1], ["b", 2]],), ([["a", 2], ["b", 1]],)).explode("pair")
    values = swapped.select(k=col("pair")[0], v=col("pair")[1]).latest("k").select("v")
    assert await changes_of(values) == [("insert", 1), ("insert", 2)]


async def test_a_sink_is_told_the_key():
    class Keyed:
        def open(self, context):
            raise LookupError(context.key)

    with pytest.raises(LookupError, match=r"\('k',\)"):
        await LATEST.into(Keyed())


@pytest.mark.parametrize("batch_size", [1, 1024])
async def test_changes_have_their_causes_times_and_only_a_late_rows_are_late(batch_size):
    rows, late = events(("a", 1, 1), ("a", 2, 25), ("b", 4, 24), ("b", 8, 19)), []
    windows = rows.recent("10ms").changes().time_window("10ms", on_late=late.append)
    table = windows.select(st.window_start(), col("change").collect())
    found = await table.collect("tuples", batch_size=batch_size)
    assert [(ms(start), kinds) for start, kinds in found] == [
        (0, ["insert"]),
        (10, ["delete"]),
        (20, ["insert", "insert"]),
    ]
    assert [row["v"] for row in late] == [8]


async def test_every_merges_changes_by_the_clock():
    clock, inbox, seen = ManualClock("2024-01-01"), st.inbox({"k": str, "v": int}), []
    changes = inbox.table.latest("k", delete=v < 0).changes(every="1s")
    async with st.start(
        changes.into(lambda row: seen.append((*row.values(),))), clock=clock
    ) as job:
        for k, value in [("a", 1), ("b", 1), ("a", 2), ("b", -1)]:
            await inbox.send({"k": k, "v": value})
            await clock.advance("200ms")
        assert seen == []
        await clock.advance("200ms")
        assert seen == [("a", 2, "insert")]
        await inbox.send({"k": "a", "v": 3})
        await job.drain()
    assert seen[1:] == [("a", 3, "update")]


async def test_a_limit_on_changes_ends_the_job_and_its_source():
    async def endless():
        while True:
            yield {"v": 1}

    sums = st.from_rows(endless()).agg(v.sum()).changes().limit(3)
    assert [row["v_sum"] for row in await sums] == [1, 2, 3]


async def test_an_open_tables_own_column_is_never_overwritten():
    table = st.from_rows(iter([{"k": 1, "change": 0.5}])).latest("k")
    with pytest.raises(st.RowError, match=r'changes\(column="op"\)'):
        await table.changes()


async def test_stopping_gives_the_changes_that_wait_for_the_clock():
    inbox, seen = st.inbox({"k": str}), []
    async with st.start(inbox.table.latest("k").changes(every="1h").into(seen.append)):
        await inbox.send({"k": "a"})
    assert seen == [{"k": "a", "change": "insert"}]


async def test_silence_before_a_row_does_not_count_after_it():
    clock, inbox, view = ManualClock("2024-01-01"), st.inbox({"ts": int}), st.view()
    table = inbox.table.event_time("ts", unit="ms", idle="1s").recent("500ms")
    async with st.start(table.into(view), clock=clock):
        for ts in range(4):
            await inbox.send({"ts": ts})
            await clock.advance("900ms")
        assert len(view) == 4


async def test_a_silent_feed_is_warned_of_when_a_window_waits_behind_a_table(caplog):
    clock, inbox = ManualClock("2024-01-01"), st.inbox({"ts": int})
    changes = inbox.table.event_time("ts", unit="s").latest("ts").changes()
    async with st.start(changes.time_window("1s").select(st.count()).into(print), clock=clock):
        await inbox.send({"ts": 0})
        for _ in range(3):
            await clock.advance("30s")
    assert 'pass idle="5s"' in caplog.text


@pytest.mark.parametrize("batch_size", [1, 7, 1024])
async def test_a_windows_correction_comes_after_what_its_watermark_has_expired(batch_size):
    rows = events(("a", 1, 1), ("b", 2, 2), ("c", 4, 15), ("a", 8, 3), ("c", 1, 25))
    sums = rows.group_by("k").time_window("10ms", allowed_lateness="10ms").select("k", v.sum())
    # The first window's results have the time 9.999, so they expire at 14. Row 15 passes that.
    found = await changes_of(sums.latest("k", ttl="4ms"), batch_size=batch_size)
    assert found[:5] == [
        ("insert", "a", 1),
        ("insert", "b", 2),
        ("delete", "a", 1),
        ("delete", "b", 2),
        ("insert", "a", 9),
    ]
