import asyncio
import re
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import jupyter
from streamtable.testing import ManualClock
from tests.adapters.jupyter.widgets import cells, status, values
from tests.support import KVT, at, events, eventually, other_tasks_end

pytestmark = pytest.mark.usefixtures("no_leaks")


async def test_a_table_shows_its_latest_rows_and_says_that_there_were_more():
    view = jupyter.show(st.from_rows([{"v": n} for n in range(5000)]), keep=3)
    assert not view.done
    stats = await view
    assert (stats.rows_out, cells(view)) == (5000, ["4997", "4998", "4999"])
    assert status(view) == {
        "state": "Finished",
        "text": "5,000 in · 0 late · 0 bad · showing the latest 3",
    }


@pytest.mark.parametrize(
    ("keys", "keep", "latest"),
    [
        (["b", "a", None, "b"], 9, [1, 3, 2]),
        ([10, 9, 10], 9, [1, 2]),
        (["a", "b", "a", "c"], 2, [2, 3]),
        ([[1], {"a": 1}, [1]], 9, [2, 1]),
        ([float("nan"), float("nan")], 9, [1]),
        (
            [datetime(2023, 11, 5, 1, fold=f, tzinfo=ZoneInfo("America/New_York")) for f in (0, 1)],
            9,
            [0, 1],
        ),
    ],
)
async def test_by_keeps_the_latest_row_of_the_keys_that_were_last_seen(keys, keep, latest):
    rows = ({"k": key, "v": n} for n, key in enumerate(keys))
    view = jupyter.show(st.from_rows(rows), by="k", keep=keep)
    await view
    assert values(view) == latest


@pytest.mark.parametrize(
    "start",
    [
        lambda t, **o: jupyter.show(t, **o),
        lambda t, **o: jupyter.show(t.rename({"k": "key"}).where(col("v") > 0).drop("t"), **o),
        lambda t, **o: jupyter.show(t.select("v", key=col("k")), **o),
        lambda t, **o: jupyter.plot(t, x="t", y="v", by="k", **o),
        lambda t, **o: jupyter.plot(t, x="t", y="v", by="k", kind="bar", **o),
        lambda t, **o: jupyter.plot(t, x="t", y=["v"] * 4, by="k", kind="candlestick", **o),
        lambda t, **o: jupyter.plot(t, x="v", y="v", kind="scatter", **o),
    ],
)
async def test_an_open_window_is_updated_in_place(start):
    inbox, clock = st.inbox(KVT), ManualClock(at(0))
    window = (
        inbox.table.event_time("ts", unit="ms").group_by("k").time_window("5s", emit_every="1s")
    )
    view = start(window.select("k", t=st.window_start(), v=col("v").sum()), clock=clock)
    for key, value, ts, expected in [
        ("a", 1, 0, [1]),
        ("b", 10, 1, [1, 10]),
        ("a", 2, 2, [3, 10]),
        ("a", 100, 5000, [3, 10, 100]),
    ]:
        await inbox.send({"k": key, "v": value, "ts": ts})
        await eventually(lambda: view.stats().stages)
        await clock.advance("1s")
        assert values(view) == expected
    inbox.close()
    assert (await view).rows_out == 7
    assert values(view) == [3, 10, 100]
    assert all(len(row) <= 3 for row in view.rows)


async def test_a_correction_of_an_old_window_does_not_displace_a_newer_one():
    rows = events(("a", 1, 0), ("a", 20, 1000), ("a", 300, 2000), ("a", 4, 0))
    sums = rows.group_by("k").time_window("1s", allowed_lateness="1m").select("k", v=col("v").sum())
    every = jupyter.show(sums.limit(3))
    latest = jupyter.show(sums.limit(3), by="k")
    await asyncio.gather(every, latest)
    assert (values(every), values(latest)) == ([5, 20], [20])


async def test_results_whose_key_is_not_selected_are_never_taken_for_each_other():
    rows = events(("a", 1, 0), ("b", 2, 0))
    view = jupyter.show(
        rows.group_by("k").time_window("1s", allowed_lateness="1s").select(v=col("v").sum())
    )
    await view
    assert sorted(values(view)) == [1, 2]


async def test_the_status_line_has_the_rate_the_watermark_and_late_and_bad_rows():
    inbox = st.inbox()
    sums = inbox.table.event_time("ts", unit="ms").time_window("1s").select(st.count())
    view = jupyter.show(sums)
    for ts in (61_500, 0, 0, "never"):
        await inbox.send({"ts": ts})
    line = r"[\d,.]+ rows/s · 4 in · watermark 1970-01-01 00:01:01 UTC · 2 late · 1 bad"
    await eventually(lambda: re.fullmatch(line, status(view)["text"]))
    assert status(view)["state"] == "Live"
    await view.stop()


async def test_the_status_line_follows_the_connection():
    connected = asyncio.Event()

    class Redialling:
        async def run(self, feed):
            feed.connected = False
            feed.counters["reconnects"] += 2
            await connected.wait()
            feed.connected = True
            await asyncio.Future()

    view = jupyter.show(st.from_source(Redialling()))
    await eventually(lambda: status(view)["text"].endswith("2 reconnects"))
    assert status(view)["state"] == "Connecting"
    connected.set()
    await eventually(lambda: status(view)["state"] == "Live")
    await view.stop()


async def test_the_error_that_ends_a_job_is_shown_without_secrets_and_raised_by_await():
    async def rows():
        yield {"v": 1}
        raise OSError("no wss://feed.example/?key=hunter2")

    view = jupyter.show(st.from_rows(rows()))
    with pytest.raises(OSError, match="no wss"):
        await view
    assert status(view) == {"state": "Failed", "text": "OSError: no wss://feed.example/?***"}
    assert cells(view) == ["1"]
    await view.stop()


async def test_pause_holds_the_picture_but_not_the_job():
    inbox = st.inbox({"v": int})
    view = jupyter.show(inbox.table)
    await inbox.send({"v": 1})
    await eventually(lambda: cells(view) == ["1"])
    view.pause()
    await inbox.send({"v": 2})
    await eventually(lambda: values(view) == [1, 2] and " 2 in" in status(view)["text"])
    assert (status(view)["state"], cells(view)) == ("Paused", ["1"])
    view.resume()
    assert (status(view)["state"], cells(view)) == ("Live", ["1", "2"])
    await view.stop()


@pytest.mark.parametrize("how", ["at once", "awaited", "not awaited", "interrupted"])
async def test_each_way_of_stopping_ends_the_job(how):
    view = jupyter.show(st.inbox().table)
    waiting = asyncio.ensure_future(view)
    if how != "at once":
        await eventually(lambda: view.stats().stages)
    if how == "interrupted":
        waiting.cancel()
    elif how == "not awaited":
        view.stop()
    else:
        await view.stop()
        assert view.done
    await other_tasks_end()
    assert (view.done, status(view)["state"]) == (True, "Stopped")


async def test_a_flood_is_drawn_a_few_times_a_second_from_a_bounded_history():
    rows = st.from_rows({"x": n, "y": n % 7} for n in range(100_000))
    view, frames, started = jupyter.plot(rows, x="x", y="y", batch_size=100), [], time.monotonic()
    view._output.widget.observe(frames.append, "picture")
    await view
    assert values(view, "x") == list(range(99_000, 100_000))
    assert 1 <= len(frames) <= 7 + 5 * (time.monotonic() - started)


TABLE = st.from_rows([{"name": "a", "price": 1.5}])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jupyter.show([{"a": 1}]), "show takes a table"),
        (lambda: jupyter.show(TABLE, by="nam"), "Did you mean 'name'"),
        (lambda: jupyter.show(TABLE, by=col("name")), "by takes the name of a column"),
        (lambda: jupyter.show(TABLE.latest("name"), by="name"), r"Leave it out.*\.sort"),
        (lambda: jupyter.show(TABLE.latest("name"), kep=1), "'kep'"),
        (lambda: jupyter.show(TABLE, keep=0), "keep must be a whole number"),
        (lambda: jupyter.show(TABLE, keep=1001), "keep can be at most 1,000"),
        (lambda: jupyter.show(TABLE, kep=1), "'kep'"),
        (lambda: jupyter.plot(TABLE, x="name", y="prize"), "Did you mean 'price'"),
        (lambda: jupyter.plot(TABLE, x=["name"], y="price"), "x takes the name of one column"),
        (lambda: jupyter.plot(TABLE, x="name"), "needs a column to draw"),
        (lambda: jupyter.plot(TABLE, x="price", y="name"), "'name' is str"),
        (lambda: jupyter.plot(TABLE, x="name", y="price", kind="pie"), "kind must be one of"),
        (lambda: jupyter.plot(TABLE, x="name", kind="candlestick"), "no column 'open'"),
        (lambda: jupyter.plot(TABLE, "name", "price", kind="candlestick"), "takes four columns"),
        (lambda: jupyter.plot(TABLE, x="name", y="price", height="9"), "height must be"),
    ],
)
async def test_a_wrong_call_is_refused_before_anything_starts(call, message):
    with pytest.raises(st.PlanError, match=message):
        call()


async def test_a_view_needs_an_event_loop():
    with pytest.raises(st.Error, match="need a running event loop"):
        await asyncio.to_thread(jupyter.show, TABLE)
