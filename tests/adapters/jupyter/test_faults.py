import asyncio

import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import jupyter
from streamtable.adapters.jupyter import view as view_module
from tests.adapters.jupyter.widgets import cells, status
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("no_leaks")

ROWS = [{"n": n, "name": "fig", "price": 1.5, "text": "1.5"} for n in range(20)]
FAILS = col("name").cast(float)


@pytest.fixture(autouse=True)
def quick_frames(monkeypatch):
    monkeypatch.setattr(view_module, "_FRAME_SECONDS", 0.005)


async def send(inbox, rows):
    for row in rows:
        await inbox.send(row)


async def outlast_patience(view):
    """Wait until the view has reported more often than a fault may last."""
    reports, say = [], view._output.say
    view._output.say = lambda said: (reports.append(said), say(said))
    await eventually(lambda: len(reports) > 30 or view.done)


@pytest.mark.parametrize("feed", ["goes on", "ends"])
@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (lambda t: jupyter.plot(t, x="n", y="prise"), "'prise'. Did you mean 'price'"),
        (lambda t: jupyter.plot(t, x="m", y="price"), "no column 'm'"),
        (lambda t: jupyter.plot(t, x="n", y="price", by="nam"), "Did you mean 'name'"),
        (lambda t: jupyter.plot(t.latest("n"), x="m", y="price"), "no column 'm'"),
        (lambda t: jupyter.show(t, by="nam"), "Did you mean 'name'"),
        (lambda t: jupyter.plot(t.select("n", y=col("prise")), x="n", y="y"), "no column 'prise'"),
        (lambda t: jupyter.plot(t, x="n", y=["price", "text"]), "'text' has str values"),
        (lambda t: jupyter.plot(t, x="n", y=["text"] * 4, kind="candlestick"), "such as '1.5'"),
        (lambda t: jupyter.show(t.select(FAILS)), "come through.*'fig'"),
        (lambda t: jupyter.show(t.where(col("n") < 12).select(FAILS)), "come through.*'fig'"),
        (lambda t: jupyter.show(t.latest("n").select(FAILS)), "come through.*'fig'"),
        (lambda t: jupyter.show(t.group_by("name").agg(v=col("text").sum())), "come through.*1.5"),
        (
            lambda t: jupyter.show(
                t.where(col("n") < 12).group_by("name").agg(v=col("text").sum())
            ),
            "come through.*1.5",
        ),
        (
            lambda t: jupyter.show(
                t.where(col("n") < 12)
                .event_time("n", unit="s")
                .time_window("1h")
                .select(v=col("text").sum())
            ),
            "come through.*1.5",
        ),
    ],
)
async def test_a_mistake_that_only_the_rows_reveal_fails_the_view(start, cause, feed):
    inbox = st.inbox()
    view = start(inbox.table)
    await send(inbox, ROWS)
    if feed == "ends":
        inbox.close()
    with pytest.raises(st.PlanError, match=cause) as raised:
        await asyncio.wait_for(view, 10)
    assert status(view) == {"state": "Failed", "text": str(raised.value)}


@pytest.mark.parametrize(
    ("start", "first", "cause"),
    [
        (lambda t: jupyter.plot(t, x="n", y="price"), [{"subscribed": True}], "no column 'n'"),
        (lambda t: jupyter.plot(t, x="n", y="price"), [{"n": 0, "price": None}] * 20, "is null"),
        (lambda t: jupyter.show(t.where(col("price") > 1)), [{"n": 0}] * 20, "no column 'price'"),
        (lambda t: jupyter.show(t.select(col("text").cast(float))), [{"text": "?"}], "Bad row"),
        (
            lambda t: jupyter.show(t.select(col("text").cast(float)), on_error="skip"),
            [{"text": "?"}] * 20,
            "Bad row",
        ),
    ],
)
async def test_a_view_that_may_yet_get_good_rows_says_what_it_lacks_and_waits(start, first, cause):
    inbox = st.inbox()
    view = start(inbox.table)
    await send(inbox, first)
    await eventually(lambda: status(view)["state"] == "Nothing to show")
    await outlast_patience(view)
    assert cause in status(view)["problem"]
    await send(inbox, ROWS)
    await eventually(lambda: status(view)["state"] == "Live")
    await view.stop()
    assert status(view)["state"] == "Stopped"


async def test_bad_rows_beside_a_window_that_is_filling_are_named_and_end_nothing():
    inbox = st.inbox()
    hourly = inbox.table.event_time("n", unit="s").time_window("1h")
    view = jupyter.show(hourly.select(v=col("text").cast(float).sum()))
    await send(inbox, [*ROWS, *[{"n": 30, "text": "n/a"}] * 20, {"n": 31, "text": "0"}])
    await outlast_patience(view)
    assert status(view)["state"] == "Live"
    assert "'n/a'" in status(view)["problem"]
    inbox.close()
    await view
    assert cells(view) == ["30.0"]


async def test_a_chart_of_a_misspelt_field_fails_once_a_thousand_rows_are_null():
    inbox = st.inbox()
    view = jupyter.plot(inbox.table.select("n", y=col("data")["prise"]), x="n", y="y")
    await send(inbox, ({"n": n, "data": {"price": 1}} for n in range(1000)))
    with pytest.raises(st.PlanError, match="'y' is null in every row"):
        await asyncio.wait_for(view, 10)


async def test_a_table_names_a_column_that_is_null_because_no_row_has_it():
    inbox = st.inbox()
    view = jupyter.show(inbox.table.select("n", "prise"))
    await send(inbox, ROWS)
    await eventually(lambda: "Did you mean 'price'?" in status(view).get("problem", ""))
    await view.stop()


async def test_a_view_whose_drawing_fails_says_so(monkeypatch):
    view = jupyter.show(st.from_rows(ROWS))
    monkeypatch.setattr(view._painter, "paint", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await view
    assert status(view)["state"] == "Failed"


async def test_a_view_is_not_live_while_it_finishes_its_rows():
    entered, released = asyncio.Event(), asyncio.Event()

    @st.udf
    async def slow(n):
        entered.set()
        return await released.wait()

    inbox = st.inbox()
    view = jupyter.show(inbox.table.select(v=slow(col("n"))))
    await inbox.send({"n": 1})
    await entered.wait()
    stopped = view.stop()
    await eventually(lambda: status(view)["state"] == "Stopping")
    released.set()
    await stopped
    assert (status(view)["state"], cells(view)) == ("Stopped", ["True"])


async def test_a_second_view_of_a_feed_that_serves_one_job_fails_and_leaves_the_first_whole():
    async def rows():
        for row in ROWS:
            yield row
            await asyncio.sleep(0)

    table = st.from_rows(rows())
    first, second = jupyter.show(table), jupyter.show(table)
    results = await asyncio.gather(first, second, return_exceptions=True)
    assert (results[0].rows_in, status(second)["state"]) == (20, "Failed")
