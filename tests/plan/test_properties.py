"""A node says what its key is, how its rows replace others, and where its columns come from."""

from dataclasses import dataclass

import pytest

import streamtable as st
from streamtable import col
from streamtable.expr.tree import ROW_TIME, Column
from streamtable.plan.base import Unary
from streamtable.plan.properties import Replacement
from tests.support import events

K, V, TS = map(Column, ("k", "v", "ts"))
NONE, RUNNING = Replacement.NONE, Replacement.RUNNING
EARLY, CORRECTED = Replacement.EARLY, Replacement.CORRECTED

ROWS = events(("a", 1, 0))
COUNTS = ROWS.group_by("k").select("k", v=st.count())
NAMES = {"a": {"name": "Ann"}}


def windows(**options):
    return ROWS.group_by("k").time_window("1s", **options).select("k", v=st.count())


def terms(table, name):
    return [lineage.term_of(name) for lineage in table._node.lineage()]


def times(table):
    return [lineage.keeps_time for lineage in table._node.lineage()]


@pytest.mark.parametrize(
    ("table", "key"),
    [
        (ROWS, None),
        (COUNTS, (K,)),
        (ROWS.select(st.count()), ()),
        (ROWS.group_by(odd=col("v") % 2).select(parity=col("v") % 2), (Column("parity"),)),
        (ROWS.group_by("k", "v").select("k", st.count()), None),
        (windows(), (ROW_TIME, K)),
        (ROWS.session_window("1s").select(st.count()), (ROW_TIME,)),
        (ROWS.group_by("k").with_columns(n=st.count()), None),
        (ROWS.group_by("k").count_window(2).select("k", st.count()), None),
    ],
)
def test_the_key_of_a_result_is_its_window_and_group_if_all_of_that_is_selected(table, key):
    assert table._node.key == key


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (lambda t: t.where(col("v") > 1).limit(3).lookup(NAMES, "k"), "k"),
        (lambda t: t.rename({"k": "v", "v": "k"}), "v"),
        (lambda t: t.select(who=col("k")), "who"),
        (lambda t: t.with_columns(copy=col("k")), "k"),
        (lambda t: t.with_columns(copy=col("k"), k=st.lit("")), "copy"),
    ],
)
def test_a_key_follows_its_columns(step, name):
    assert step(windows())._node.key == (ROW_TIME, Column(name))


@pytest.mark.parametrize(
    "step",
    [
        lambda t: t.drop("k"),
        lambda t: t.with_columns(k=col("k") + "s"),
        lambda t: t.with_columns(each=st.lit([1, 2])).explode("each"),
        lambda t: t.flat_map(dict),
        lambda t: t.union(t),
        lambda t: t.sort("v"),
    ],
)
def test_a_key_is_lost_with_its_column_or_when_other_rows_could_share_it(step):
    assert step(COUNTS)._node.key is None


def test_a_new_time_loses_only_a_key_that_has_the_old_one():
    assert windows().event_time("v")._node.key is None
    assert COUNTS.event_time("v")._node.key == (K,)


@pytest.mark.parametrize(
    ("table", "ways"),
    [
        (ROWS, NONE),
        (windows(), NONE),
        (ROWS.group_by("k").with_columns(n=st.count()), NONE),
        (COUNTS, RUNNING),
        (windows(emit_every="1s"), EARLY),
        (windows(allowed_lateness="1s"), CORRECTED),
        (windows(emit_every="1s", allowed_lateness="1s"), EARLY | CORRECTED),
        (COUNTS.union(windows(emit_every="1s")), RUNNING | EARLY),
    ],
)
def test_rows_replace_others_in_the_same_ways_after_steps_that_remember_nothing(table, ways):
    assert table._node.replaces == ways
    assert table.lookup(NAMES, "k").event_time("v").flat_map(dict).limit(1)._node.replaces == ways


@pytest.mark.parametrize("table", [COUNTS, windows(emit_every="1s")])
def test_what_counts_rows_gives_results_that_stand(table):
    assert table.sort("v")._node.replaces == NONE
    assert table.time_window("1m").select(st.count())._node.replaces == NONE


def test_what_counts_rows_refuses_corrected_ones():
    with pytest.raises(st.PlanError, match="count rows twice"):
        windows(allowed_lateness="1s").drop("k").union(windows().drop("k")).sort("v")


def test_an_asof_join_passes_on_only_the_running_results_of_its_left_side():
    assert COUNTS.asof_join(ROWS, "k")._node.replaces == RUNNING
    assert ROWS.asof_join(COUNTS, "k")._node.replaces == NONE
    assert windows(emit_every="1s").asof_join(ROWS, "k")._node.replaces == NONE


@pytest.mark.parametrize(
    ("table", "k", "v"),
    [
        (ROWS.where(col("v") > 1), K, V),
        (ROWS.select(k=col("v") + 1), (col("v") + 1)._term, None),
        (ROWS.with_columns(v=col("ts")), K, TS),
        (ROWS.drop("v"), K, None),
        (ROWS.rename({"k": "who", "v": "k"}), V, None),
        (ROWS.with_columns(v=st.lit([1])).explode("v"), K, None),
        (ROWS.flat_map(dict), None, None),
        (windows(), K, st.count()._term),
        (windows().drop("v").top(1, "k", rank="v"), K, None),
        (ROWS.drop("v").lookup({"a": {"v": 1}}, "k"), K, None),
    ],
)
def test_a_column_is_a_term_over_the_input_or_else_unknown(table, k, v):
    assert (terms(table, "k"), terms(table, "v")) == ([k], [v])


def test_a_column_of_a_join_comes_from_its_side_and_a_shared_one_from_both():
    pairs = ROWS.join(ROWS, "k").time_window("1s")
    assert terms(pairs, "v") == [V, None]
    assert terms(pairs, "v_right") == [None, V]
    assert terms(pairs, "k") == terms(ROWS.union(ROWS), "k") == [K, K]


def test_lineage_says_whose_time_a_row_has():
    near = ROWS.interval_join(ROWS, "k")
    assert times(COUNTS) == [True]
    assert times(windows()) == times(ROWS.event_time("v")) == [False]
    assert times(ROWS.asof_join(ROWS, "k")) == [True, False]
    assert times(near.between("0s", "1s", timestamp="right")) == [False, True]
    assert times(near.between("0s", "1s")) == [False, False]


def test_a_node_that_declares_nothing_passes_everything_on():
    @dataclass(frozen=True, eq=False)
    class Passes(Unary):
        pass

    node = Passes(windows(emit_every="1s")._node)
    assert (node.key, node.replaces) == ((ROW_TIME, K), EARLY)
    st.sql(
        "SELECT * FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1s')",
        t=st.Table(Passes(ROWS._node)),
    )


def test_a_long_plan_has_its_properties():
    table = COUNTS
    for _ in range(2000):
        table = table.limit(1)
    assert (table._node.key, table._node.replaces) == ((K,), RUNNING)
