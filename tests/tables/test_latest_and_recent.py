import gzip
import json
import re
from decimal import Decimal

import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import websocket
from streamtable.testing import ManualClock
from tests.support import at, events, ms, real_data
from tests.tables.helpers import changes_of, table_of

v = col("v")


async def test_the_last_row_wins_with_its_nulls():
    table = table_of("k v", ("a", 1), (None, 2), ("a", None), ("a", None)).latest("k")
    assert await changes_of(table) == [
        ("insert", "a", 1),
        ("insert", None, 2),
        ("update", "a", None),
    ]


async def test_by_keeps_the_greatest_and_of_equals_the_last():
    rows = table_of("k n v", ("a", 2, "x"), ("a", 1, "old"), ("a", 2, "y"), ("a", None, "none"))
    assert await changes_of(rows.latest("k", by="n").select("k", "v")) == [
        ("insert", "a", "x"),
        ("update", "a", "y"),
    ]


async def test_an_older_row_does_not_bring_a_deleted_key_back():
    rows = table_of("k n gone", ("a", 1, False), ("a", 3, True), ("a", 2, False), ("a", 4, False))
    assert await changes_of(rows.latest("k", by="n", delete="gone").select("k", "n")) == [
        ("insert", "a", 1),
        ("delete", "a", 1),
        ("insert", "a", 4),
    ]


async def test_a_snapshot_changes_only_what_differs_and_only_in_its_own_book():
    rows = table_of(
        "book whole level",
        ("x", True, [1, 2]),
        ("y", True, [1]),
        ("x", False, [3]),
        ("x", True, [3, 4, 2]),
    )
    books = rows.explode("level").latest("book", "level", reset="whole", reset_per="book")
    changes = await changes_of(books.drop("whole"))
    assert sorted(changes[4:]) == [("delete", "x", 1), ("insert", "x", 4)]


async def test_latest_of_an_open_table_keeps_whole_rows():
    rows = st.from_rows(iter([{"k": 1, "a": [1]}, {"k": 1, "b": {"c": 2}}]))
    assert await rows.latest("k") == [{"k": 1, "b": {"c": 2}}]


async def test_latest_takes_a_windows_corrections_as_updates():
    rows = events(("a", 1, 0), ("a", 2, 10), ("a", 4, 1))
    sums = rows.time_window("10ms", allowed_lateness="1s").select(st.window_start(), v.sum())
    assert await sums.latest("window_start").collect("tuples") == [(at(0), 5), (at(10), 2)]


async def test_ttl_removes_a_quiet_key_but_the_end_of_the_input_does_not():
    table = events(("a", 1, 0), ("b", 2, 10), ("b", 3, 11)).latest("k", ttl="10ms").select("k", v)
    assert await changes_of(table) == [
        *[("insert", "a", 1), ("insert", "b", 2)],
        *[("delete", "a", 1), ("update", "b", 3)],
    ]


@pytest.mark.parametrize("batch_size", [1, 1024])
async def test_a_row_goes_before_the_row_that_moves_the_watermark_to_its_end_comes(batch_size):
    rows = events(("a", 1, 0), ("a", 2, 0), ("a", 4, 9), ("a", 8, 10), ("a", 16, 50))
    changes = rows.recent("10ms").agg(v.sum()).changes().select("v_sum", st.row_time())
    found = await changes.collect("tuples", batch_size=batch_size)
    assert [(total, ms(time)) for total, time in found] == [
        *[(1, 0), (3, 0), (7, 9), (4, 10), (12, 10)],
        *[(8, 19), (None, 20), (16, 50)],
    ]


async def test_a_row_that_is_too_old_for_recent_is_late(caplog):
    view, rows = st.view(), events(("a", 1, 20), ("a", 2, 10), ("a", 4, 11))
    stats = await rows.recent("10ms").agg(v.sum()).into(view)
    assert (view.rows(), stats.late_rows) == ([{"v_sum": 5}], 1)
    assert 'With delay="1ms" in event_time none would have been late.' in caplog.text


async def test_on_a_live_source_rows_expire_by_the_clock():
    clock, inbox, recent, seen = (
        ManualClock("2024-01-01"),
        st.inbox({"k": str}),
        st.view(),
        st.view(),
    )
    flows = inbox.table.recent("1m").into(recent), inbox.table.latest("k", ttl="2m").into(seen)
    async with st.start(*flows, clock=clock):
        await inbox.send({"k": "a"})
        await clock.advance("59s")
        assert (len(recent), list(seen)) == (1, ["a"])
        await clock.advance("1s")
        assert (len(recent), list(seen)) == (0, ["a"])
        await clock.advance("61s")
        assert not seen


def levels(message):
    if message["type"] == "snapshot":
        changes = [("buy", *level) for level in message["bids"]]
        changes += [("sell", *level) for level in message["asks"]]
    else:
        changes = message.get("changes", ())
    for side, price, size in changes:
        yield {**message, "side": side, "price": price, "size": size}


@pytest.mark.parametrize("plays", [1, 2])
async def test_the_books_of_a_coinbase_recording_equal_a_replay_into_dicts(plays, tmp_path):
    log = gzip.decompress(real_data("coinbase-ws-2021-04-17.log.gz").read_bytes()).decode()
    frames = re.findall(r"^\d+\.\d+: (.*)$", log, re.MULTILINE)
    frames += frames[:3000] * (plays - 1)  # as after a reconnect, with new snapshots
    books = {}
    for message in map(json.loads, frames):
        if message["type"] == "snapshot":
            sides = {"buy": message["bids"], "sell": message["asks"]}
            books[message["product_id"]] = {
                (side, Decimal(price)): Decimal(size)
                for side in sides
                for price, size in sides[side]
            }
        for side, price, size in message.get("changes", ()):
            books[message["product_id"]][side, Decimal(price)] = Decimal(size)
    expected = {(name, *at): size for name in books for at, size in books[name].items() if size}

    schema = {"type": str, "product_id": str, "side": str, "price": Decimal, "size": Decimal}
    (tmp_path / "frames.jsonl").write_text("\n".join(frames))
    every_level, best_bids = st.view(), st.view()
    async with websocket.replay(tmp_path / "frames.jsonl", speed=None) as url:
        table = (
            websocket.read(url)
            .limit(len(frames))
            .flat_map(levels, schema)
            .latest(
                *("product_id", "side", "price"),
                delete=col("size") == 0,
                reset=col("type") == "snapshot",
                reset_per="product_id",
            )
        )
        bids = table.where(col("side") == "buy").top(1, by="price", per="product_id")
        await st.run(table.into(every_level), bids.into(best_bids), on_error="raise")
    assert len(books) == 10
    assert {key: row["size"] for key, row in every_level.items()} == expected
    assert list(best_bids) == [
        max(k for k in expected if k[:2] == (name, "buy")) for name in sorted(books)
    ]


@pytest.mark.parametrize("batch_size", [1, 1024])
@pytest.mark.parametrize("order", [1, -1])
async def test_what_has_expired_does_not_depend_on_which_input_ends_last(order, batch_size):
    first, second = [events(("a", 1, 0), ("a", 2, 95)), events(("b", 4, 100))][::order]
    table = first.union(second).recent("10ms").agg(v.sum())
    assert await table.collect("tuples", batch_size=batch_size) == [(6,)]


async def test_windows_that_only_the_end_closes_expire_nothing():
    windows = events(("a", 1, 0)).time_window("60ms", "10ms").select(v.sum())
    assert len(await windows.recent("20ms")) == 6


async def test_finite_inputs_are_read_level_in_time_so_that_ttl_bounds_the_state():
    left, right = (events(*[("a", n, n) for n in range(2000)]) for _ in range(2))
    pairs = left.join(right, "v").unbounded(ttl="5ms").agg(st.count())
    assert await pairs.collect("tuples", batch_size=10, max_state_rows=200) == [(6,)]


@pytest.mark.parametrize("batch_size", [1, 1024])
async def test_windows_that_the_end_closes_expire_nothing_after_a_step_with_timers(batch_size):
    rows = st.from_rows([{"k": k, "t": t} for k, t in [("a", 1), ("b", 11), ("c", 11)]])
    windows = rows.event_time("t", unit="s").group_by("k").time_window("10s").select("k")
    recent = windows.distinct("k", within="1m").recent("5s")  # a's is due at 15 s
    assert sorted(await recent.collect("tuples", batch_size=batch_size)) == [("a",), ("b",), ("c",)]


@pytest.mark.parametrize("batch_size", [1, 1024])
async def test_what_has_expired_after_a_join_does_not_depend_on_which_input_ends_last(batch_size):
    left, right = (
        st.from_rows([{"k": 1, "t": t} for t in range(last + 1)]).event_time("t", unit="s")
        for last in (10, 11)
    )
    recent = left.interval_join(right, on="k").between("0s", "0s").select("t").recent("3s")
    assert sorted(await recent.collect("tuples", batch_size=batch_size)) == [(9,), (10,)]
