"""A row keeps its time when its time column changes, which a timed step must point out."""

from datetime import datetime

import pytest

import streamtable as st
from streamtable import col, functions
from tests.support import events

ts = col("ts")


def table():
    return events(("a", 1, 0), ("a", 2, 900))


def shifted():
    return table().with_columns(ts=ts + 1000)


def counted(rows):
    return rows.time_window("1s").select(st.count())


MISLEADING = {
    "window": lambda: counted(shifted()),
    "session": lambda: shifted().session_window("1s").select(st.count()),
    "left of a join": lambda: shifted().asof_join(table(), on="k"),
    "right of a join": lambda: table().interval_join(shifted(), on="k").between("0s", "1s"),
    "recent": lambda: shifted().recent("1s"),
    "union": lambda: counted(table().union(shifted())),
    "select": lambda: counted(table().select("k", ts=col("v")).where(ts > 0)),
    "renamed before": lambda: counted(table().rename({"ts": "at"}).with_columns(at=col("at") - 5)),
    "renamed after": lambda: counted(shifted().rename({"ts": "at"})),
    "swapped in": lambda: counted(table().drop("ts").rename({"v": "ts"})),
    "running": lambda: counted(table().with_columns(ts=ts.first())),
    "read through a cast": lambda: counted(
        table().event_time(ts.cast(float), unit="ms").with_columns(ts=ts + 1)
    ),
    "sql": lambda: counted(st.sql("SELECT ts + 1000 AS ts FROM t", t=table())),
}
HARMLESS = {
    "no timed step": lambda: shifted().group_by("k").select(st.count()),
    "after the last timed step": lambda: table().asof_join(table(), on="k").with_columns(ts=ts + 1),
    "event_time again": lambda: counted(shifted().event_time("ts", unit="ms")),
    "renamed": lambda: counted(table().rename({"ts": "at"})),
    "names exchanged": lambda: counted(table().rename({"ts": "v", "v": "ts"})),
    "dropped": lambda: counted(table().select("k")),
    "another column": lambda: counted(table().with_columns(due=ts + 1000, v=ts)),
    "a copy": lambda: counted(table().with_columns(due=ts).with_columns(due=col("due") + 1)),
    "put back": lambda: counted(table().with_columns(was=ts, ts=ts + 1).select(ts=col("was"))),
    "cast": lambda: counted(table().with_columns(ts=ts.cast(str))),
    "another unit": lambda: counted(table().with_columns(ts=ts / 1000)),
    "formatted": lambda: counted(
        table().with_columns(ts=functions.format_time(st.row_time().cast(datetime), "%H"))
    ),
    "through a function": lambda: counted(table().flat_map(dict).with_columns(ts=ts.cast(str))),
    "an updating table": lambda: counted(table().group_by("k").agg(ts=ts.min()).changes()),
    "a window's result": lambda: counted(table().time_window("1s").select(ts=ts.min())),
}


@pytest.mark.parametrize("query", MISLEADING.values(), ids=MISLEADING)
async def test_a_timed_step_after_a_change_of_the_time_column_warns(query, caplog):
    await query()
    assert caplog.text.count("call event_time(") == 1


@pytest.mark.parametrize("query", HARMLESS.values(), ids=HARMLESS)
async def test_a_harmless_change_gives_no_warning(query, caplog):
    await query()
    assert "event_time" not in caplog.text
