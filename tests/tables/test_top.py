import math
from datetime import UTC, datetime
from decimal import Decimal
from random import Random

import pytest

import streamtable as st
from streamtable import col
from tests.support import events
from tests.tables.helpers import changes_of, table_of


async def test_when_one_leaves_the_next_takes_its_place():
    scores = table_of("k v", ("a", 3), ("b", 2), ("c", 1), ("a", 0)).latest("k")
    changes = await changes_of(scores.top(2, by="v", rank="place"))
    assert sorted(changes[2:]) == [
        ("delete", "a", 3, 1),
        ("insert", "c", 1, 2),
        ("update", "b", 2, 1),
    ]


@pytest.mark.parametrize(("descending", "order"), [(True, "cabnz"), (False, "abcnz")])
async def test_ties_go_by_key_and_nulls_and_nans_come_last(descending, order):
    rows = table_of("k v", ("z", None), ("b", 1.0), ("n", math.nan), ("c", 2.0), ("a", 1.0))
    table = rows.latest("k").top(9, by="v", descending=descending)
    assert "".join(row["k"] for row in await table) == order


async def test_any_type_can_be_sorted_descending_without_being_rounded():
    big = Decimal("1" + "0" * 40)
    rows = table_of("k s d", (1, "a", big), (2, "b", Decimal(f"{big}.1")), (3, "b", big)).latest(
        "k"
    )
    assert [row["k"] for row in await rows.sort("s", "d", descending=[True, False])] == [3, 2, 1]
    assert [row["k"] for row in await rows.sort("d", descending=True).limit(1)] == [2]


@pytest.mark.parametrize(
    "keys",
    [
        [datetime(2024, 1, 2, tzinfo=UTC), datetime(2024, 1, 1)],
        [Decimal(1), Decimal(2), Decimal("Infinity")],
        [(1, 2), (1, "a"), (1, None)],
        [2, "1", None],
    ],
)
async def test_ties_have_an_order_whatever_the_keys_are(keys):
    table = table_of("k v", *[(key, 0) for key in reversed(keys)]).latest("k").top(5, by="v")
    assert [row["k"] for row in await table] == keys


async def test_tuples_with_nulls_can_be_ranked():
    table = table_of("k v", (1, (1, None)), (2, (1, 2)), (3, (0, "a"))).latest("k")
    assert [row["k"] for row in await table.sort("v")] == [3, 2, 1]


async def test_the_order_outlives_the_column_that_gave_it():
    table = table_of("k v", ("a", 2), ("b", 3), ("c", 1)).latest("k").sort("v").select("k")
    view = st.view()
    await table.into(view)
    assert list(view) == [row["k"] for row in await table] == ["c", "a", "b"]
    assert view.rows(2) == await table.limit(2) == [{"k": "c"}, {"k": "a"}]


@pytest.mark.parametrize("batch_size", [1, 100])
async def test_the_best_stay_right_while_the_leaders_keep_leaving(batch_size):
    scores = Random(1).sample(range(3000), 3000)
    rows = [(n, False) for n in scores] + [(n, True) for n in range(2999, 9, -1)]
    inbox, view = st.inbox({"v": int, "gone": bool}), st.view()
    table = inbox.table.latest("v", delete="gone").top(3, by="v")
    async with st.start(table.into(view), batch_size=batch_size) as job:
        for sent, (value, gone) in enumerate(rows):
            await inbox.send({"v": value, "gone": gone})
            if gone and sent % 97 == 0:
                await job.flush()
                assert list(view) == [value - 1, value - 2, value - 3]
    assert list(view) == [9, 8, 7]


async def test_a_windows_results_can_be_ranked_from_the_smallest():
    rows = events(("a", 2, 0), ("b", 1, 1), ("c", None, 2))
    sums = rows.group_by("k").time_window("1s").select("k", v=col("v").sum())
    assert [row["k"] for row in await sums.top(3, "v", descending=False)] == ["b", "a", "c"]
