import json

import pytest

import streamtable as st
from streamtable import col


class Json:
    """Sends 3,000 rows as JSON, and keeps the last as it was decoded."""

    async def run(self, feed):
        for start in range(0, 3000, 500):
            rows = [{"n": n, "a b": 2, "unused": [n]} for n in range(start, start + 500)]
            records = feed.decoder.json(json.dumps(rows))
            self.last = feed.decoder.as_dict(records[-1])
            await feed.send_records(records)


@pytest.mark.parametrize("schema", [None, {"n": int, "a b": int, "unused": list}])
async def test_a_source_decodes_only_the_columns_that_the_query_reads(schema):
    source = Json()
    table = st.from_source(source, schema).rename({"n": "m"}).select(col("m") * col("a b"))
    assert await table.collect("tuples", batch_size=500) == [(2 * n,) for n in range(3000)]
    assert source.last == {"n": 2999, "a b": 2}
    assert "reads only" in table.explain()


@pytest.mark.parametrize("schema", [None, {"n": int, "a b": int, "unused": list}])
async def test_an_on_error_function_sees_whole_rows(schema):
    bad = []
    last_fails = st.when(col("n") == 2999).then("x").otherwise("1").cast(int)
    await st.from_source(Json(), schema).select(last_fails).collect(on_error=bad.append)
    assert [error.row for error in bad] == [{"n": 2999, "a b": 2, "unused": [2999]}]


def test_explain_names_the_constants_that_are_folded_and_the_parts_that_are_shared():
    table, amount = st.from_rows([], {"a": float, "b": int}), col("a") * col("b")
    totals = table.select(x=(amount * (st.lit(60) * 60)).sum(), y=amount.max(), z=col("a").min())
    said = [line.strip() for line in totals.explain().splitlines()]
    assert [line for line in said if line.startswith(("folds", "computes"))] == [
        "folds (60 * 60) to 3600",
        "computes once: (a * b)",
    ]
    assert not {"folds", "computes"} & set(table.select(amount / 2, "b").explain().split())
