"""Every case that Apache Flink 2.3.0 answered: see data/README.md."""

import pytest

from tests.flink_cases import CASES, comparable, query


@pytest.mark.parametrize("batch_size", [1, 3, None])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
async def test_results_and_late_rows_are_flinks(case, batch_size):
    late = []
    rows = await query(case, late.append).collect("tuples", batch_size=batch_size)
    assert comparable(case, rows) == comparable(case, case["expect"])
    assert [list(row.values()) for row in late] == case["late"]
