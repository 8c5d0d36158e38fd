"""What a step has stored beside its totals follows a change too: rows, times and readers."""

import errno
import shutil
from decimal import Decimal
from pathlib import Path

import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import files
from tests.upgrades.changes import running, totals, tumbling, windows
from tests.upgrades.deploys import AFTER, BEFORE, LATER, Deploy, k, plan, run, v, w


@pytest.fixture
def store(tmp_path):
    return tmp_path / "s.db"


def unchanged(table):
    return table


@pytest.mark.parametrize(
    ("old", "new", "row", "missing"),
    [
        (unchanged, lambda t: t.drop("w"), {"v": 2}, []),
        (unchanged, lambda t: t.rename({"w": "x"}), {"v": 2, "x": 20}, []),
        (unchanged, lambda t: t.rename({"w": "v", "v": "w"}), {"v": 20, "w": 2}, []),
        (unchanged, lambda t: t.with_columns(w=w + 1), {"v": 2, "w": None}, ["w"]),
        (lambda t: t.drop("w"), unchanged, {"v": 2}, ["w"]),
        (lambda t: t.with_columns(w=w + 1), unchanged, {"v": 2}, ["w"]),
        (
            lambda t: t.with_columns(w=w + 1),
            lambda t: t.with_columns(w=w),
            {"v": 2, "w": None},
            ["w"],
        ),
        (lambda t: t.rename({"w": "x"}), unchanged, {"v": 2, "w": 20}, ["x"]),
    ],
)
def test_held_rows_with_no_schema_have_only_what_the_new_query_would_give(
    old, new, row, missing, store
):
    run(lambda s: old(s.plain("t", None)).latest("k"), BEFORE, store)
    query = lambda s: new(s.plain("t", None)).latest("k")  # noqa: E731
    started = [f"column {name!r} in the held rows of latest(k)" for name in missing]
    assert plan(query, store).started == started
    deploy = Deploy(query)
    st.run_sync(deploy.run([], checkpoint=store, upgrade=bool(missing)))
    assert deploy.readers[0]["b"] == {"k": "b", "ts": 2, **row}


def test_held_integers_are_not_taken_for_decimals(store):
    def query(kind):
        return lambda s: s.plain("t", {"k": str, "v": kind}).latest("k").agg(s=v.sum())

    run(query(int), BEFORE, store)
    assert "column 'v' in the held rows of latest(k)" in plan(query(Decimal), store).started
    assert run(query(Decimal), AFTER[:1], store, upgrade=True) == "4"


def test_the_watermark_of_one_time_is_not_that_of_another(store):
    def query(column):
        return lambda s: tumbling(
            s.plain("t").event_time(column, unit="s").with_columns(n=st.count())
        )

    run(query("w"), BEFORE, store)  # that has come to 30 s
    assert run(query("ts"), AFTER, store, upgrade=True) == "a 4"


def test_shared_steps_with_different_times_each_get_their_own_watermark(store):
    def query(s):
        source = s.plain("t")
        ahead, behind = (source.event_time(column, unit="s") for column in ("w", "ts"))
        return {
            "a": ahead.select(v),
            "b": ahead.select(w),
            "c": behind.select(v),
            "d": tumbling(behind),
        }

    run(query, BEFORE, store)
    assert run(query, AFTER, store) == "4, 5 | 40, 50 | 4, 5 | a 8, b 2"


def test_a_window_that_no_longer_gives_early_results_gives_none(store):
    run(lambda s: windows(s.t, emit_every="1s").select(k, s=v.sum()), BEFORE, store)
    assert run(lambda s: tumbling(s.t), ["5s", *AFTER], store) == "a 8, b 2"


@pytest.mark.parametrize(
    "query",
    [
        lambda t, ttl: t.group_by("k", ttl=ttl).agg(s=v.sum()),
        lambda t, ttl: t.recent("99d").group_by("k", ttl=ttl).agg(s=v.sum()),
    ],
    ids=["kept", "refilled"],
)
def test_a_changed_ttl_by_the_clock_counts_from_the_new_start(query, store):
    run(lambda s: query(s.plain("t"), "1h"), BEFORE, store, now="2030-01-01")
    deploy = Deploy(lambda s: query(s.plain("t"), "2h"))
    views = deploy.run(["119m"], ["2m"], now="2030-02-01", checkpoint=store, upgrade=True)
    assert st.run_sync(views) == ["a 4, b 2", ""]


def counted_changes(table):
    return table.changes().select(n=st.count())


def test_a_step_that_counts_changes_gets_none_twice_when_a_like_reader_is_added(store):
    counts = []
    for rows, more in (BEFORE, False), (AFTER, True):
        deploy = Deploy(lambda s: {})
        table = totals(deploy.sources.t)
        deploy.flows += [table.into([].append)] * more
        deploy.flows.append(counted_changes(table).into(counts.append))
        st.run_sync(deploy.run(rows, checkpoint=store))
    assert [row["n"] for row in counts] == [1, 2, 3, 4, 5]


def test_a_file_in_the_place_of_another_sink_gets_the_rows_so_far(store, tmp_path):
    run(lambda s: totals(s.t).changes(), BEFORE, store)
    deploy = Deploy(lambda s: {})
    deploy.flows.append(totals(deploy.sources.t).into(files.write(tmp_path / "out.csv")))
    st.run_sync(deploy.run([], checkpoint=store))
    assert (tmp_path / "out.csv").read_text().split() == ["k,s,change", "a,4,insert", "b,2,insert"]


def test_a_renamed_function_that_reads_changes_goes_on(store):
    run(lambda s: {"old": totals(s.t).changes()}, BEFORE, store)
    assert run(lambda s: {"new": totals(s.t).changes()}, AFTER, store) == "a 8 update, b 7 update"


def test_an_aggregate_is_not_held_to_the_types_of_one_that_was_spelled_alike(store):
    def query(first, second):
        return lambda s: (
            s.plain("t", None)
            .rename({"k": first, "v": second})
            .select(k=col(first).max(), v=col(second).max())
        )

    run(query("x", "y"), BEFORE, store)
    assert run(query("y", "x"), AFTER, store) == "b 4, b 5"


def test_each_upgrade_keeps_a_copy_of_its_own(store):
    queries = [lambda s, n=n: running(s.t.where(v > n)) for n in range(3)]
    for query, rows in zip(queries, (BEFORE, AFTER, LATER), strict=True):
        run(query, rows, store, upgrade=True)
    assert run(queries[0], LATER[:1], f"{store}.before-upgrade-1") == "a 10"
    assert run(queries[1], LATER[:1], f"{store}.before-upgrade-2") == "a 14"


def test_an_upgrade_with_no_room_for_its_copy_leaves_the_store_and_nothing_else(store, monkeypatch):
    def copy_half(_, to):
        Path(to).write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    run(lambda s: running(s.t), BEFORE, store)
    saved = store.read_bytes()
    monkeypatch.setattr(shutil, "copy", copy_half)
    with pytest.raises(st.Error, match="No space left"):
        run(lambda s: running(s.t.where(v > 1)), [], store, upgrade=True)
    assert (list(store.parent.iterdir()), store.read_bytes()) == ([store], saved)


async def test_a_kill_right_after_an_upgrade_finds_new_steps_filled(store, tmp_path):
    await Deploy(lambda s: s.t.recent("20s")).run(BEFORE, checkpoint=store)
    query = lambda s: totals(s.t.recent("20s"))  # noqa: E731
    async with st.start(*Deploy(query).flows, checkpoint=store, upgrade=True) as job:
        await job.flush()
        left_behind = shutil.copy(store, tmp_path / "killed.db")
    assert await Deploy(query).run(AFTER, checkpoint=left_behind) == ["a 8, b 7"]


@pytest.mark.parametrize(
    ("change", "warned"),
    [
        (unchanged, False),
        (lambda table: table.rename({"v": "value"}), False),
        (lambda table: table.where(v > 2), True),
        (lambda table: table.with_columns(v=v * 2), True),
    ],
)
def test_a_reader_whose_rows_so_far_may_be_outdated_is_warned_of(change, warned, store, caplog):
    run(lambda s: s.t.latest("k").changes(), BEFORE, store)
    run(lambda s: change(s.t.latest("k")).changes(), [], store)
    assert ("out may have rows that its table no longer has" in caplog.text) is warned


def test_a_reader_is_not_warned_of_aggregates_that_have_only_changed_places(store, caplog):
    run(lambda s: s.t.group_by("k").agg(v.sum(), w.max()).changes(), BEFORE, store)
    rows = run(lambda s: s.t.group_by("k").agg(w.max(), v.sum()).changes(), AFTER[:1], store)
    assert (rows, caplog.text) == ("a 40 8 update", "")
