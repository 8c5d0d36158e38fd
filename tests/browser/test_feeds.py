"""Views that share a feed, and what they say as it, their cells and the kernel come and go."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.views import IMPORTS, changes, press, settled, state
from tests.docs import examples

pytestmark = pytest.mark.timeout(300)

SHARED_FEED = f"""{IMPORTS}
from streamtable.adapters import websocket
from websockets.asyncio.server import broadcast, serve

async def open_feed(port=0):
    return await serve(lambda client: client.wait_closed(), "127.0.0.1", port)

async def send(*numbers, clients):
    while len(server.connections) != clients:
        await asyncio.sleep(0.01)
    for n in numbers:
        broadcast(server.connections, '{{"n": %d}}' % n)

server = await open_feed()
port = server.sockets[0].getsockname()[1]
feed = websocket.read(f"ws://127.0.0.1:{{port}}", backoff=("10ms", "100ms"))
"""


def facts(output):
    return expect(output.locator(".st-facts"))


def test_views_go_on_when_the_cell_that_opened_their_feed_is_run_again(lab):
    *cells, stopping = [example.source for example in examples("docs/jupyter.md")]
    lab.open_cells(*cells, "import gc; gc.collect();", stopping)
    views = [lab.run(index) for index in range(len(cells))]
    for again in (None, 0, 2, 0):
        if again is not None:
            lab.run(again)
            lab.run(len(cells))
        for view in views:
            for _ in range(2):
                changes(view.locator(".st-canvas"))
            state(view).to_have_text("Live")
            facts(view).not_to_contain_text("reconnects")
    lab.run(len(cells) + 1)
    for view in views:
        state(view).to_have_text("Stopped")


def test_each_view_of_a_feed_tells_its_own_state_as_the_feed_goes_and_comes_back(lab):
    lab.open_cells(
        SHARED_FEED,
        "jupyter.show(feed)",
        "jupyter.show(feed.agg(total=col('n').sum()))",
        "jupyter.plot(feed, x='n', y='n', kind='bar')",
        "await send(1, 2, 3, clients=3)",
        "await send(4, clients=2)",
        "server.close(); await server.wait_closed()",
        "server = await open_feed(port); await send(5, clients=2)",
    )
    lab.run(0)
    live, paused, stopped = views = [lab.run(index) for index in (1, 2, 3)]
    lab.run(4)
    expect(paused.locator("td")).to_have_text("6")
    for view in views:
        facts(view).to_contain_text(" 3 in")
    press(paused, "Pause")
    press(stopped, "Stop")
    state(paused).to_have_text("Paused")
    lab.run(5)
    lab.run(6)
    for view, name in [(live, "Connecting"), (paused, "Paused")]:
        expect(view.locator(".st-problem")).to_contain_text("is not connected")
        state(view).to_have_text(name)
        facts(view).to_have_text(re.compile("^0 rows/s · 4 in"))
    expect(paused.locator("td")).to_have_text("6")
    press(paused, "Resume")
    state(paused).to_have_text("Connecting")
    expect(paused.locator("td")).to_have_text("10")

    lab.run(7)
    for view in (live, paused):
        state(view).to_have_text("Live")
        facts(view).to_have_text(re.compile(" 5 in .* 1 reconnects"))
        expect(view.locator(".st-problem")).to_be_empty()
    expect(paused.locator("td")).to_have_text("15")
    state(stopped).to_have_text("Stopped")
    facts(stopped).to_have_text("3 in · 0 late · 0 bad")


def test_a_view_is_live_only_while_its_kernel_answers(lab):
    lab.open_cells(
        f"{IMPORTS}\njupyter.show(st.inbox().table)",
        "jupyter.show(st.from_rows(ticks()))",
        "import threading; threading.Event().wait()",
    )
    quiet, busy = views = lab.run(0), lab.run(1)
    lab.start(2)
    for view in views:
        state(view).to_have_text("No answer")
    lab.tell_kernel("interrupt")
    for view in views:
        state(view).to_have_text("Live")

    lab.saved()
    lab.load()
    changes(busy.locator("tbody"))
    state(quiet).to_have_text("Live")
    lab.tell_kernel("restart")
    for view in views:
        state(view).to_have_text("No answer")
        facts(view).not_to_contain_text("rows/s")


def test_ended_views_keep_their_pictures_when_the_notebook_is_opened_with_a_new_kernel(lab):
    lab.open_cells(
        f"{IMPORTS}\ntable = st.from_rows([{{'k': 'fig', 'v': 3}}])",
        "await jupyter.plot(table, x='k', y='v', kind='bar');",
        "jupyter.show(table)",
        "jupyter.show(table.select(col('k').cast(int)))",
    )
    lab.run(0)
    chart, table, failed = [settled(lab.run(index)) for index in (1, 2, 3)]
    lab.saved()
    lab.load()
    settled(chart).locator(".st-stage").hover()
    expect(chart.locator(".st-value")).to_have_text("3")

    lab.tell_kernel("restart")
    lab.saved()
    lab.load()
    expect(chart.locator("img")).to_have_attribute("src", re.compile("fig"))
    assert chart.locator("img").evaluate("img => img.decode().then(() => img.naturalWidth)") > 0
    expect(table.locator("td")).to_have_text(["fig", "3"])
    expect(failed).to_contain_text("Failed: Bad row")
