"""Containers store, size, expire and release themselves."""

import msgspec
import pytest

import streamtable as st
from streamtable import col
from streamtable.state.containers import Cache
from streamtable.state.contents import ROW, ROWS, UNCOUNTED, by_key, many, parts, struct
from streamtable.state.declared import State, UnfitStateError
from tests.state.storing import as_stored


class Hidden(msgspec.Struct, gc=False):
    label: str
    rows: list


HIDDEN = struct(Hidden, "rows", ROWS)


class Timed:
    """A `State` with a watermark that the test moves."""

    def __init__(self):
        self.watermark = 0
        self.state = State(lambda: self.watermark)

    def advance(self, watermark):
        self.watermark, scheduler = watermark, self.state.scheduler
        while due := scheduler.pop_due(scheduler.watermarks()):
            timers, time, keys = due
            list(timers.fire(time, keys) or ())

    def continuing(self, other):
        self.state.restore(as_stored(other.state), {})


@pytest.mark.parametrize(
    ("content", "value", "size"),
    [
        (ROW, (1, 2), 1),
        (ROWS, [1, 2, 3], 3),
        (UNCOUNTED, [1, 2, 3], 0),
        (many(ROWS), [[1], [2, 3], []], 3),
        (by_key(ROWS), {"a": [1, 2], "b": [3]}, 3),
        (parts(UNCOUNTED, ROWS, ROW), ([1], [2, 3], 4), 3),
        (many(HIDDEN), (Hidden("x", [1, 2]), Hidden("y", [3])), 3),
    ],
)
def test_a_table_is_sized_and_stored_by_its_content(content, value, size):
    before, after = Timed(), Timed()
    before.state.table("held", content).data.update(a=value, b=value)
    restored = after.state.table("held", content)
    after.continuing(before)
    assert restored.data == {"a": value, "b": value}
    assert after.state.size() == 2 * size


def test_held_rows_come_out_by_time_then_arrival_once_the_watermark_is_past_also_after_a_restore():
    ready = []

    def on_ready(time, rows):
        ready.append((time, rows))
        yield

    before, after = Timed(), Timed()
    waiting = before.state.ordered("waiting", on_ready, wait=1)
    for time, row in (7, "c"), (5, "a"), (9, "d"), (5, "b"):
        waiting.at(time).append(row)
    before.advance(5)
    assert ready == []
    after.state.ordered("waiting", on_ready, wait=1)
    after.continuing(before)
    after.advance(9)
    assert ready == [(5, ["a", "b"]), (7, ["c"])]
    assert after.state.size() == 1


def test_a_key_leaves_every_table_of_its_ttl_after_its_latest_last_instant():
    timed = Timed()
    ttl = timed.state.ttl(10)
    tables = [timed.state.table(name, ttl=ttl) for name in ("one", "two")]
    for table in tables:
        table.data.update(quiet=1, busy=1)
    for key, last in ("quiet", 10), ("busy", 10), ("busy", 15), ("busy", 12):
        ttl.keep_until(key, last)
    for watermark, left in (10, ["quiet", "busy"]), (15, ["busy"]), (16, []):
        timed.advance(watermark)
        assert [list(table.data) for table in tables] == [left, left]
    assert len(timed.state.scheduler) == len(ttl.data) == 0


def test_timers_come_due_by_time_then_declaration_each_by_its_own_watermark():
    timed, fired = Timed(), []
    first = timed.state.timers("first", lambda time, keys: fired.append((time, *keys)))
    second = timed.state.timers("second", lambda time, keys: fired.append((time, *keys)))
    stuck = timed.state.timers("stuck", lambda *_: fired.append("stuck"), lambda: 0, tidying=True)
    for timers, time, key in (second, 2, "c"), (second, 1, "a"), (first, 2, "b"), (stuck, 1, "x"):
        timers.set(time, key)
        timers.set(time, key)
    assert timed.state.scheduler.holds_results()
    timed.advance(2)
    assert fired == [(1, "a"), (2, "b"), (2, "c")]
    assert not timed.state.scheduler.holds_results()


def test_release_empties_only_what_the_collector_cannot_see_and_the_size_stays():
    state = Timed().state
    plain, hidden = state.table("plain"), state.table("hidden", many(HIDDEN))
    plain.data["a"], hidden.data["a"] = 1, (Hidden("x", [1, 2]),)
    state.release()
    assert (plain.data, hidden.data, state.size()) == ({"a": 1}, {}, 3)


def test_a_cache_counts_but_is_not_stored():
    state = Timed().state
    state.declare("reference", Cache([1, 2], ROWS))
    assert (state.size(), as_stored(state)) == (2, {})


@pytest.mark.parametrize("names", [["groups", "more"], ["renamed"], []], ids=str)
def test_state_that_is_stored_otherwise_than_declared_is_refused(names):
    before, after = Timed(), Timed()
    before.state.table("groups")
    for name in names:
        after.state.table(name)
    with pytest.raises(UnfitStateError):
        after.continuing(before)


async def test_a_renamed_container_refuses_the_store_and_leaves_it_whole(tmp_path, monkeypatch):
    store, sums = tmp_path / "state.db", []

    async def add(amount):
        inbox = st.inbox({"amount": int})
        await inbox.send({"amount": amount})
        totals = inbox.table.select(total=col("amount").sum())
        async with st.start(totals.into(sums.append), checkpoint=store):
            pass

    await add(1)
    with monkeypatch.context() as patch:
        table = State.table
        patch.setattr(State, "table", lambda self, name, *more: table(self, f"new {name}", *more))
        with pytest.raises(st.Error, match=r"'groups', 'new groups'.*left as it is"):
            await add(10)
    await add(100)
    assert sums == [{"total": 1}, {"total": 101}]
