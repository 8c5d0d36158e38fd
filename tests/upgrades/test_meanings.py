"""State never goes to a step with another meaning, and always to one with the same."""

import re
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from uuid import UUID

import pytest

import streamtable as st
from streamtable import col
from streamtable.functions import coalesce
from streamtable.plan.spelling import spelled
from tests.upgrades.changes import Total, near, running, totals
from tests.upgrades.deploys import AFTER, BEFORE, k, p, plan, q, run, v, w

x, y = col("x"), col("y")


def times(factor):
    """Return one of several functions that share a name."""

    def scale(value):
        return value * factor

    return st.udf(scale)


def copy(row):
    return row


class Count(Total):
    def on_row(self, row, context):
        self.total += 1


def summed(table, term=x):
    return table.select(s=term.sum())


def latest_pairs(s, how):
    return s.t.with_columns(x=coalesce(v, 0)).join(s.r, "k", how).unbounded()


def joined_twice(s):
    t = s.t.named("t")
    return t.select(k).asof_join(t.select(k, x=v), "k").asof_join(s.u.select(k, y=v), "k")


def summed_twice(s):
    return s.t.with_columns(x=v.sum()).where(v > 1).with_columns(y=v.sum())


def mirrored(s):
    return s.t.select(x=v, y=w, z=v).union(s.t.select(x=w, y=v, z=v * 2))


# In each, a sum takes other values than before.
OTHER_VALUES = {
    "constant": (lambda s: summed(s.t, v * 2), lambda s: summed(s.t, v * 3)),
    "type of a constant": (lambda s: summed(s.t, v * 2), lambda s: summed(s.t, v * 2.0)),
    "order of operands": (lambda s: summed(s.t, v - w), lambda s: summed(s.t, w - v)),
    "condition": (
        lambda s: s.t.select(s=v.sum(where=w > 1)),
        lambda s: s.t.select(s=v.sum(where=w > 2)),
    ),
    "lambda": (
        lambda s: summed(s.t, st.udf(lambda v: v % 2)(v)),
        lambda s: summed(s.t, st.udf(lambda v: v // 2)(v)),
    ),
    "lambda of flat_map": (
        lambda s: summed(s.t.flat_map(lambda row: {"x": row["v"]})),
        lambda s: summed(s.t.flat_map(lambda row: {"x": row["w"]})),
    ),
    "lambda of a join's process": (
        lambda s: summed(near(s).process(lambda left, right, _: {"x": left["v"]})),
        lambda s: summed(near(s).process(lambda left, right, _: {"x": right["p"]})),
    ),
    "partial function": (
        lambda s: summed(s.t, st.udf(partial(max, 2))(v)),
        lambda s: summed(s.t, st.udf(partial(min, 2))(v)),
    ),
    "class behind a factory": (
        lambda s: summed(s.t.group_by("k").process(partial(Total)), col("total")),
        lambda s: summed(s.t.group_by("k").process(partial(Count)), col("total")),
    ),
    "columns swapped between a union's tables": (
        lambda s: summed(s.t.named("t").select(x=v).union(s.u.named("u").select(x=w))),
        lambda s: summed(s.t.named("t").select(x=w).union(s.u.named("u").select(x=v))),
    ),
    "other column of a mirrored union": (
        lambda s: mirrored(s).group_by("x").select(s=col("z").sum()),
        lambda s: mirrored(s).group_by("y").select(s=col("z").sum()),
    ),
    "like column of another join": (
        lambda s: summed(joined_twice(s), x),
        lambda s: summed(joined_twice(s), y),
    ),
    "like result of another step": (
        lambda s: summed_twice(s).count_window(9).select(s=x.sum()),
        lambda s: summed_twice(s).count_window(9).select(s=y.sum()),
    ),
    "computed before padding or after": (
        lambda s: latest_pairs(s, "full").agg(s=x.count()),
        lambda s: latest_pairs(s, "full").agg(s=coalesce(v, 0).count()),
    ),
    "other column of a reference table": (
        lambda s: summed(s.t.lookup(reference().select(k, x=p), "k")),
        lambda s: summed(s.t.lookup(reference().select(k, x=q), "k")),
    ),
}


def reference():
    return st.from_rows([{"k": "a", "p": 1, "q": 2}], {"k": str, "p": int, "q": int})


@pytest.fixture
def store(tmp_path):
    return tmp_path / "s.db"


@pytest.mark.parametrize(("old", "new"), OTHER_VALUES.values(), ids=OTHER_VALUES)
def test_totals_of_other_values_start_afresh(old, new, store):
    run(old, [], store)
    assert not plan(old, store).needs_upgrade
    upgrade = plan(new, store)
    assert upgrade.started
    assert upgrade.dropped


def test_a_lambda_that_has_only_moved_keeps_its_state(store):
    run(lambda s: summed(s.t, st.udf(lambda v: v * 2)(v)), BEFORE, store)
    other, same = st.udf(lambda v: v * 3), st.udf(lambda v: (v) * 2)  # fmt: skip
    assert run(lambda s: summed(s.t.with_columns(y=other(v)), same(v)), AFTER, store) == "20, 30"


def test_a_named_function_can_be_corrected(store):
    run(lambda s: summed(s.t, times(2)(v)), BEFORE, store)
    assert run(lambda s: summed(s.t, times(10)(v)), AFTER, store) == "102, 52"


@dataclass(frozen=True)
class Point:
    x: int


@pytest.mark.parametrize(
    "make", [lambda n: UUID(int=n), Point, complex, lambda n: re.compile("a" * 300 + str(n))]
)
def test_constants_of_any_class_go_by_their_values(make):
    assert spelled(make(1)) == spelled(make(1)) != spelled(make(2))


def test_other_rows_for_a_users_function_need_an_upgrade(store):
    run(lambda s: summed(s.t.select(x=v).flat_map(copy)), [], store)
    assert plan(lambda s: summed(s.t.select(x=w).flat_map(copy)), store).changed


def test_a_union_of_like_tables_may_change_its_order(store):
    run(lambda s: running(s.t.named("t").union(s.u.named("u"))), BEFORE, store)
    after = run(lambda s: running(s.u.named("u").union(s.t.named("t"))), AFTER, store)
    assert after == "a 8, b 11, b 16"


def test_tables_that_change_places_under_a_unions_columns_need_an_upgrade(store):
    def query(first, second):
        return summed(first.select(x=v).union(second.select(x=w)))

    run(lambda s: query(s.t.named("t"), s.u.named("u")), [], store)
    assert plan(lambda s: query(s.u.named("u"), s.t.named("t")), store).changed


@pytest.mark.parametrize("name", [None, "pairs"])
@pytest.mark.parametrize(
    "sides",
    [lambda s: (s.t.where(v < 3), s.t.where(v >= 3)), lambda s: (s.t.named("t"), s.u.named("u"))],
    ids=["filters", "sources"],
)
def test_held_rows_never_go_to_the_other_side_of_a_join(sides, name, store):
    def query(left, right):
        pairs = left.interval_join(right, "k").between("-9s", "9s")
        return (pairs.named(name) if name else pairs).select(v, "v_right")

    run(lambda s: query(*sides(s)), BEFORE, store)
    assert run(lambda s: query(*sides(s)[::-1]), AFTER[:1], store, upgrade=True) == ""


def test_a_join_with_another_source_of_the_same_columns_starts_afresh(store):
    def query(s, right):
        return s.t.named("t").interval_join(right, "k").between("-5s", "5s").select(v, p)

    run(lambda s: query(s, s.r.named("r")), BEFORE, store)
    assert run(lambda s: query(s, s.r.named("other")), AFTER, store, upgrade=True) == "5 200"


def test_views_of_functions_that_share_a_name_each_get_their_own_rows(store):
    def query(s):
        table = totals(s.t)
        return {n: table.select(k, x=times(n)(col("s"))) for n in (10, 100)}

    run(query, BEFORE, store)
    assert run(query, [], store) == "a 40, b 20 | a 400, b 200"


def test_a_held_column_is_not_lent_to_a_function_of_the_same_name(store):
    run(lambda s: s.t.select(k, x=times(10)(v)).latest("k"), BEFORE, store)
    new = lambda s: s.t.select(k, y=times(100)(v), x=times(10)(v)).latest("k")  # noqa: E731
    assert run(new, [], store, upgrade=True) == "a - 30, b - 20"


def test_a_renamed_column_of_a_function_keeps_its_values(store):
    run(lambda s: s.t.select(k, x=times(10)(v)).latest("k"), BEFORE, store)
    assert run(lambda s: s.t.select(k, y=times(10)(v)).latest("k"), [], store) == "a 30, b 20"


AMBIGUOUS = {
    "step": (
        lambda s: {"x": running(s.t.where(v > 1)), "y": running(s.t.where(v > 2))},
        lambda s: {"x": running(s.t.where(v > 3)), "y": running(s.t.where(v > 4))},
    ),
    "source": (lambda s: running(s.t), lambda s: running(s.t.union(s.u))),
}


@pytest.mark.parametrize("kind", AMBIGUOUS)
def test_state_that_two_could_claim_is_refused_even_with_upgrade(kind, store):
    old, new = AMBIGUOUS[kind]
    run(old, BEFORE, store)
    stored = store.read_bytes()
    for attempt in (lambda: plan(new, store)), (lambda: run(new, AFTER, store, upgrade=True)):
        with pytest.raises(st.PlanError, match=f"(?s)which {kind} is which.*named"):
            attempt()
    assert store.read_bytes() == stored


def test_a_store_that_does_not_say_what_its_state_means_takes_no_other_query(store):
    shutil.copy(Path(__file__).parents[1] / "data" / "checkpoint-format-1.db", store)
    stored = store.read_bytes()
    with pytest.raises(st.PlanError, match="Run the old query once"):
        run(lambda s: running(s.t), AFTER, store, upgrade=True)
    assert store.read_bytes() == stored
