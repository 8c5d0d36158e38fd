"""Datetimes with a zone are their instants, though Python goes by their clocks."""

from datetime import UTC, date, datetime, timedelta
from operator import itemgetter
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
import pytz
from dateutil import tz as dateutil_tz

import streamtable as st
from streamtable import col, functions
from streamtable.adapters import frames

BERLIN, HALF_HOUR = ZoneInfo("Europe/Berlin"), timedelta(minutes=30)
# From 01:30 to 03:00, by way of 02:00 and 02:30 twice.
INSTANTS = [datetime(2024, 10, 26, 23, 30, tzinfo=UTC) + HALF_HOUR * n for n in range(6)]
TIMES = [instant.astimezone(BERLIN) for instant in INSTANTS]
t, n = col("t"), col("n")


def rows(zone=BERLIN):
    return [{"n": n, "t": instant.astimezone(zone)} for n, instant in enumerate(INSTANTS)]


def numbers():
    return st.from_rows([{"n": n} for n in range(6)])


async def fetch(n):
    return TIMES[n]


SOURCES = {
    "list": lambda: st.from_rows(rows()),
    "schema": lambda: st.from_rows(rows(), {"n": int, "t": datetime}),
    "open": lambda: st.from_rows(iter(rows())),
    "dateutil": lambda: st.from_rows(rows(dateutil_tz.gettz("Europe/Berlin"))),
    "pytz": lambda: st.from_rows(rows(pytz.timezone("Europe/Berlin"))),
    "frame": lambda: frames.read(pa.table({"n": range(6), "t": TIMES})),
    "function": lambda: numbers().with_columns(t=st.udf(lambda n: TIMES[n])(n)),
    "async function": lambda: numbers().with_columns(t=st.udf(fetch)(n)),
    "flat_map": lambda: numbers().flat_map(lambda row: rows()[row["n"]]),
    "lookup": lambda: numbers().lookup({n: {"t": time} for n, time in enumerate(TIMES)}, on="n"),
    "field": lambda: st.from_rows([{"r": row} for row in rows()]).select(
        n=col("r")["n"], t=col("r")["t"]
    ),
    "explode": lambda: st.from_rows([{**row, "t": [row["t"]]} for row in rows()]).explode("t"),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
async def test_times_group_and_sort_as_instants_wherever_they_come_from(source):
    assert await source().group_by("t").agg(n.sum()).select("n_sum").collect("tuples") == [
        (n,) for n in range(6)
    ]
    assert [row["n"] for row in await source().sort("t")] == list(range(6))
    assert (await source().select(t.count_distinct()).collect("tuples"))[-1] == (6,)
    [(least, most)] = await source().where(n.between(2, 3)).agg(t.min(), t.max()).collect("tuples")
    assert [least.astimezone(UTC), most.astimezone(UTC)] == INSTANTS[2:4]


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
async def test_times_compare_add_and_subtract_as_instants(source):
    results = source().select(
        since=t - TIMES[0],
        later=t + 2 * HALF_HOUR - TIMES[0],
        earlier=TIMES[0] - (t - HALF_HOUR),
        same=t == TIMES[3],
        before=t < TIMES[3],
        listed=t.is_in(TIMES[1:4:2]),
    )
    assert await results.collect("tuples") == [
        (HALF_HOUR * n, HALF_HOUR * (n + 2), HALF_HOUR * (1 - n), n == 3, n < 3, n in (1, 3))
        for n in range(6)
    ]


@pytest.mark.parametrize("given", [list, iter])
@pytest.mark.parametrize("other", [None, INSTANTS[0]])
async def test_one_such_time_is_found_in_a_large_batch(other, given):
    table = st.from_rows(given([{"t": other}] * 50 + rows()))
    assert (await table.select(t.count_distinct()).collect("tuples"))[-1] == (6,)


async def test_two_columns_in_one_zone_are_as_far_apart_as_their_instants():
    pair = [{"a": TIMES[0], "b": TIMES[5], "d": 5 * HALF_HOUR}]
    for table in (st.from_rows(pair), st.from_rows(iter(pair))):
        results = table.select(
            apart=col("b") - col("a"), end=col("d") + col("a"), fixed=st.lit(TIMES[5]) - TIMES[0]
        )
        [row] = await results
        assert row == {"apart": 5 * HALF_HOUR, "end": TIMES[5], "fixed": 5 * HALF_HOUR}
        assert row["end"].tzinfo is BERLIN


async def test_sql_and_joins_tell_the_passes_apart():
    utc = st.from_rows(rows(UTC))
    query = "SELECT a.n, b.n AS m FROM a JOIN b ON a.t + INTERVAL '1' HOUR = b.t ORDER BY a.t"
    joined = st.sql(query, a=st.from_rows(rows()), b=utc)
    assert await joined.collect("tuples") == [(n, n + 2) for n in range(4)]


async def test_an_inbox_tells_the_passes_apart_and_leaves_the_senders_rows_alone():
    inbox, sent, kept = st.inbox(), rows(), []
    firsts = inbox.table.event_time("t").distinct("t", within="1d")
    async with st.start(firsts.into(kept.append)):
        for row in sent * 2:
            await inbox.send(row)
    assert [row["n"] for row in kept] == list(range(6))
    assert {row["t"].tzinfo for row in sent} == {BERLIN}


async def test_a_date_has_its_own_days_offset_in_a_zone_of_pytz():
    offset = functions.format_time(t, "%d %H:%M%z", pytz.timezone("Europe/Berlin"))
    table = st.from_rows([{"t": date(2024, 7, 1)}])
    assert await table.select(text=offset) == [{"text": "01 00:00+0200"}]


@pytest.mark.parametrize("on", [["t"], ["t", "n"]], ids=str)
async def test_a_mapping_may_have_keys_in_the_repeated_hour(on):
    prices = {itemgetter(*on)(row): {"price": row["n"]} for row in rows()[:3]}
    found = st.from_rows(rows()[:3]).lookup(prices, on=on)
    assert [row["price"] for row in await found] == [0, 1, 2]


async def test_times_that_are_only_passed_on_keep_their_zone():
    assert await st.from_rows(rows()).where(n >= 0) == rows()


async def test_a_move_to_the_second_pass_is_a_change():
    table = st.from_rows([{"k": 1, "t": time} for time in TIMES[1:4:2]])
    changes = await table.latest("k").changes().collect(batch_size=1)
    assert [row["change"] for row in changes] == ["insert", "update"]
