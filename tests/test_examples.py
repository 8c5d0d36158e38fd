"""The FastAPI services in examples/, served by uvicorn to real clients on loopback."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

import httpx
import pytest
import uvicorn
from websockets.asyncio.client import connect

from examples import leaderboard, unpaid_orders
from streamtable.testing import ManualClock
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("no_leaks")


class Service:
    def __init__(self, app, http, address):
        self.app, self.http, self._address = app, http, address


class Game(Service):
    create_app = staticmethod(leaderboard.create_app)

    async def score(self, player, points):
        answer = await self.http.post("/scores", json={"player": player, "points": points})
        assert answer.status_code == 202
        await self.app.state.job.flush()

    async def leaders(self):
        rows = (await self.http.get("/leaders")).json()
        return [(row["place"], row["player"], row["points"]) for row in rows]


class Shop(Service):
    create_app = staticmethod(unpaid_orders.create_app)

    def browser(self):
        return connect(f"ws://{self._address}/alerts", proxy=None)

    async def order(self, order_id):
        body = {"order_id": order_id, "customer": "c-17", "cents": 1250}
        assert (await self.http.post("/orders", json=body)).status_code == 202

    async def pay(self, order_id):
        assert (await self.http.post("/payments", json={"order_id": order_id})).status_code == 202

    @property
    def alerts_raised(self):
        return self.app.state.job.stats().rows_out


@asynccontextmanager
async def serve(clock, service=Shop, **options):
    app = service.create_app(clock=clock, **options)
    server = uvicorn.Server(uvicorn.Config(app, ws="websockets-sansio", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        serving = asyncio.create_task(server.serve([listener]))
        try:
            await eventually(lambda: server.started)
            async with httpx.AsyncClient(base_url=f"http://{address}", trust_env=False) as http:
                yield service(app, http, address)
        finally:
            server.should_exit = True
            await serving


@pytest.fixture
def clock(caplog):
    yield ManualClock("2024-05-01T12:00:00Z")
    assert [record.getMessage() for record in caplog.get_records("call")] == []


async def test_an_unpaid_order_alerts_every_browser_although_traffic_has_stopped(clock):
    async with serve(clock) as shop, shop.browser() as one, shop.browser() as other:
        await shop.pay("paid first")
        await clock.advance("1s")
        for order_id in ("paid first", "paid just in time", "unpaid"):
            await shop.order(order_id)
        await clock.advance("15m")
        await shop.pay("paid just in time")
        assert shop.alerts_raised == 0
        await clock.advance("1ms")
        assert shop.alerts_raised == 1
        for browser in (one, other):
            assert json.loads(await browser.recv()) == {
                "order_id": "unpaid",
                "customer": "c-17",
                "cents": 1250,
                "ordered_at": "2024-05-01T12:00:01Z",
            }
        assert "5 rows in, 1 out" in (await shop.http.get("/stats")).text
        assert "/alerts" in (await shop.http.get("/")).text


async def test_a_browser_that_leaves_harms_no_other(clock):
    async with serve(clock) as shop, shop.browser() as staying:
        leaving = await shop.browser()
        await shop.order("A1")
        leaving.transport.abort()
        await clock.advance("16m")
        assert json.loads(await staying.recv())["order_id"] == "A1"
        await leaving.wait_closed()


async def test_a_bad_post_gets_a_4xx_and_harms_nothing(clock):
    bodies = [
        b"not JSON",
        b"[]",
        b"\xff",
        b'{"order_id": "A0"}',
        b'{"order_id": "A0", "customer": "c", "cents": "many"}',
        b'{"order_id": "A0", "customer": "c", "cents": NaN}',
        b'{"order_id": "\\ud800", "customer": "c", "cents": 1}',
    ]
    async with serve(clock) as shop, shop.browser() as browser:
        for body in bodies:
            headers = {"content-type": "application/json"}
            answer = await shop.http.post("/orders", content=body, headers=headers)
            assert answer.is_client_error, body
        await shop.order("A1")
        await clock.advance("16m")
        assert json.loads(await browser.recv())["order_id"] == "A1"
        assert shop.alerts_raised == 1


async def test_shutdown_raises_no_false_alert(clock):
    async with serve(clock) as shop:
        browser = await shop.browser()
        await shop.order("A1")
        await clock.advance("14m")
    await browser.wait_closed()
    assert shop.app.state.job.done
    assert shop.alerts_raised == 0


async def test_with_a_checkpoint_open_orders_survive_a_restart(clock, tmp_path):
    async with serve(clock, checkpoint=tmp_path / "orders.db") as shop:
        await shop.order("paid after the restart")
        await shop.order("unpaid")
    async with serve(clock, checkpoint=tmp_path / "orders.db") as shop, shop.browser() as browser:
        await shop.pay("paid after the restart")
        await clock.advance("16m")
        assert json.loads(await browser.recv())["order_id"] == "unpaid"
        assert shop.alerts_raised == 1


async def test_the_leaders_follow_the_scores_and_the_clock(clock):
    async with serve(clock, Game) as game:
        assert await game.leaders() == []
        await game.score("early", 100)
        await clock.advance("30m")
        for n in range(1, 11):
            await game.score(f"p{n}", n)
        await game.score("p2", 20)
        others = [("p2", 22), *((f"p{n}", n) for n in range(10, 2, -1))]
        ranked = enumerate([("early", 100), *others], 1)
        assert await game.leaders() == [(place, *row) for place, row in ranked]
        assert (await game.http.get("/players/p1")).json() == {"player": "p1", "points": 1}
        await clock.advance("31m")
        ranked = enumerate([*others, ("p1", 1)], 1)
        assert await game.leaders() == [(place, *row) for place, row in ranked]
        assert (await game.http.get("/players/early")).status_code == 404


async def test_the_leaders_survive_a_bad_post_and_a_restart(clock, tmp_path):
    async with serve(clock, Game, checkpoint=tmp_path / "scores.db") as game:
        await game.score("a", 5)
        body, headers = b'{"player": "a", "points": NaN}', {"content-type": "application/json"}
        assert (await game.http.post("/scores", content=body, headers=headers)).status_code == 422
    async with serve(clock, Game, checkpoint=tmp_path / "scores.db") as game:
        assert await game.leaders() == [(1, "a", 5)]
        await game.score("a", 2)
        assert await game.leaders() == [(1, "a", 7)]
