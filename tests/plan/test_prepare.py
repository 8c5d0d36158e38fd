"""Async functions run in stages of their own, and must still act like any other function."""

import pytest

import streamtable as st
from streamtable import col
from streamtable.functions import coalesce
from tests.expr.evaluation import closed, open_, run

v = col("v")


@pytest.mark.parametrize("make", [closed, open_])
@pytest.mark.parametrize(
    "query",
    [
        lambda t, f: t.with_columns(x=f(f(v)) + 1),
        lambda t, f: t.where(f(v) > 2),
        lambda t, f: t.select(x=st.when(v > 1).then(f(v)).when(v == 1).then(0).otherwise(f(-v))),
        lambda t, f: t.select(x=coalesce(v, f(v))),
        lambda t, f: t.select(x=(v > 1) | (f(v) > 0), y=(v > 1) & (f(-v) > 0)),
        lambda t, f: t.select(x=f(v).sum(where=v > 1)),
        lambda t, f: t.select(x=f(v.sum()) + st.count()),
        lambda t, f: t.group_by(k=f(v) % 4).select("k", st.count()),
        lambda t, f: t.group_by("v").with_columns(x=f(st.count())),
        lambda t, f: t.sort(-f(v)),
    ],
)
def test_an_async_function_gets_the_calls_and_gives_the_rows_of_a_plain_one(make, query):
    calls = []

    def double(value):
        calls.append(value)
        return (value or 0) * 2

    async def double_later(value):
        return double(value)

    outcomes = []
    for function in (double, double_later):
        calls.clear()
        rows = run(query(make([{"v": n} for n in (1, None, 2, 3)]), st.udf(function)))
        outcomes.append((rows, set(calls)))
    assert outcomes[0] == outcomes[1]
    assert calls
