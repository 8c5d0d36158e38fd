import inspect
from datetime import UTC, datetime
from decimal import Decimal

import pytest

import streamtable as st
from streamtable import col
from tests.expr.evaluation import closed, open_, run

v, w = col("v"), col("w")
TEXTS = [{"v": "1"}, {"v": "x"}, {"v": "3"}]
GOOD = [{"v": 1}, {"v": 3}]


async def test_by_default_a_bad_row_ends_a_finite_job_after_the_rows_before_it():
    seen = []
    with pytest.raises(st.RowError) as caught:
        await closed(TEXTS).select(v.cast(int)).into(seen.append)
    assert seen == GOOD[:1]
    assert caught.value.row == {"v": "x"}
    assert isinstance(caught.value.cause, ValueError)


async def test_skip_counts_and_warns(caplog):
    seen = []
    stats = await st.run(closed(TEXTS).select(v.cast(int)).into(seen.append), on_error="skip")
    assert (seen, stats.bad_rows) == (GOOD, 1)
    [warning] = caplog.records
    assert warning.name == "streamtable"
    assert "'x' is not a number" in warning.message


async def test_a_job_with_an_inbox_skips_unless_told_to_raise():
    async def table():
        inbox = st.inbox()
        for row in TEXTS:
            await inbox.send(row)
        inbox.close()
        return inbox.table.select(v.cast(int))

    assert await (await table()) == GOOD
    with pytest.raises(st.RowError):
        await (await table()).collect(on_error="raise")


@pytest.mark.parametrize("awaited", [False, True])
async def test_a_function_gets_each_error_with_the_step_and_the_users_line(awaited):
    errors = []

    async def keep(error):
        errors.append(error)

    table = closed(TEXTS).where(v != "")
    table, line = table.select(v.cast(int)), inspect.currentframe().f_lineno
    assert await table.where(v > 0).collect(on_error=keep if awaited else errors.append) == GOOD
    [error] = errors
    assert error.place == f"select(v=cast_int(v)) at test_bad_rows.py:{line}"


async def test_the_exception_of_a_sink_or_of_on_error_ends_the_job_as_itself():
    def fail(_):
        raise LookupError("mine")

    for job in (
        lambda: st.run(closed(GOOD).into(fail), on_error="skip"),
        lambda: closed(TEXTS).select(v.cast(int)).collect(on_error=fail),
    ):
        with pytest.raises(LookupError) as caught:
            await job()
        assert type(caught.value) is LookupError


@pytest.mark.parametrize("kind", [ZeroDivisionError, StopIteration, StopAsyncIteration])
def test_whatever_a_udf_raises_is_a_bad_row(kind):
    @st.udf
    def picky(value):
        if value == "x":
            raise kind
        return int(value)

    assert run(closed(TEXTS).select(picky(v)), on_error="skip") == GOOD
    with pytest.raises(st.RowError):
        run(closed(TEXTS).select(picky(v)))


@pytest.mark.parametrize("schema", [None, {"v": int}])
def test_what_is_no_row_is_skipped_alone(schema):
    assert run(st.from_rows([GOOD[0], None, 5, GOOD[1]], schema), on_error="skip") == GOOD


def test_a_bad_element_of_an_exploded_list_spares_the_others():
    table = closed([{"v": ["1", "x", "3"]}]).explode("v").select(v.cast(int))
    assert run(table, on_error="skip") == GOOD


WINDOWS = {
    "running": lambda groups: groups,
    "count": lambda groups: groups.count_window(2),
    "sliding count": lambda groups: groups.count_window(3, 1),
    "tumbling": lambda groups: groups.time_window("4s"),
    "sliding": lambda groups: groups.time_window("3s", "1s"),
    "session": lambda groups: groups.session_window("2s"),
    "rolling": lambda groups: groups.rolling("3s"),
}
EVERY = [
    st.count(),
    *(v.sum(), v.min(), v.max(), v.mean(), v.count(), v.count_distinct(), v.first(), v.last()),
    *(v.std(), v.var(), v.median(), v.quantile(0.25), v.collect()),
]
AWARE = datetime(2024, 1, 1, tzinfo=UTC)
# The good rows' w; the bad row's changes; and the aggregate that the bad row fails in.
SPOILERS = {
    "text in a sum": (1, {"w": "1"}, w.sum()),
    "text among numbers": (1, {"w": "1"}, w.max()),
    "a list in a median": (1, {"w": [1]}, w.median()),
    "Decimal among floats": (0.5, {"w": Decimal(1)}, w.mean()),
    "Decimal NaN in a max": (Decimal(1), {"w": Decimal("NaN")}, w.max()),
    "Decimal NaN in a median": (Decimal(1), {"w": Decimal("NaN")}, w.median()),
    "a huge integer among floats": (0.5, {"w": 10**400}, w.sum()),
    "a huge integer in a mean": (1, {"w": 10**400}, w.mean()),
    "a huge integer in a median": (1, {"w": 10**5000}, w.median()),
    "a huge integer in a variance": (1, {"w": 10**400}, w.var()),
    "an unhashable value": (1, {"w": {}}, w.count_distinct()),
    "an unhashable key": (1, {"k": []}, w.sum()),
    "a failed cast": (1.0, {"w": float("nan")}, w.cast(int).sum()),
    "a failed where": (1, {"w": "1"}, w.count(where=w > 0)),
    "a naive datetime": (AWARE, {"w": AWARE.replace(tzinfo=None)}, w.min()),
    "tuples that do not compare": ((1,), {"w": ("a",)}, w.max()),
    "no time": (1, {"t": None}, w.sum()),
}


@pytest.mark.parametrize("make", [closed, open_])
@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("spoiler", SPOILERS)
def test_a_skipped_row_leaves_no_trace_and_harms_no_neighbour(spoiler, window, make):
    usual, changes, aggregate = SPOILERS[spoiler]
    good = [{"k": "a", "v": t % 3, "w": usual, "t": t} for t in (0, 1, 3, 6, 7)]
    bad = {"k": "a", "v": 100, "w": usual, "t": 4} | changes

    def results(rows, errors):
        groups = make(rows).event_time("t", unit="s", delay="9s").group_by("k")
        return run(WINDOWS[window](groups).select(*EVERY, aggregate), on_error=errors.append)

    errors = []
    assert results([*good[:3], bad, *good[3:]], errors) == results(good, errors) != []
    assert [error.row["v"] for error in errors] == [100]


def test_a_skipped_row_does_not_decide_the_type_of_later_ones():
    rows = [{"w": 1}, {"v": "a", "w": "b"}, {"v": 1, "w": 2}]
    table = open_(rows).select(v.max(), w.max())
    assert run(table, form="tuples", on_error="skip") == [(None, 1), (1, 2)]


def test_a_row_whose_running_result_fails_is_forgotten_by_every_aggregate():
    checked = v.last().cast(int)
    table = closed(TEXTS).select(st.count(), v.collect(), v.count_distinct(), checked)
    assert run(table, form="tuples", on_error="skip") == [(1, ["1"], 1, 1), (2, ["1", "3"], 2, 3)]
