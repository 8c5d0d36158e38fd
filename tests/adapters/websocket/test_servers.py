"""`listen` and `serve`."""

import asyncio
import json
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from urllib.parse import urlsplit

import pytest
import websockets.asyncio.client
from websockets.exceptions import ConnectionClosed, InvalidStatus

import streamtable as st
from streamtable.adapters import websocket
from streamtable.adapters.websocket import serving
from tests.adapters.websocket.peers import QUIET, counter, listening, numbered, stalls
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("no_leaks")

connect = partial(websockets.asyncio.client.connect, proxy=None, logger=QUIET)


def listen_into(sink, **options):
    return lambda on_listen: websocket.listen(0, on_listen=on_listen, **options).into(sink)


def serve_from(inbox, **options):
    return lambda on_listen: inbox.table.into(websocket.serve(0, on_listen=on_listen, **options))


@pytest.fixture(params=["listen", "serve"])
def either(request):
    if request.param == "listen":
        return lambda **options: listening(listen_into(print, **options))
    return lambda **options: listening(serve_from(st.inbox(), **options))


async def status_of(url, **options):
    try:
        async with connect(url, **options):
            return 101
    except InvalidStatus as refused:
        return refused.response.status_code


@pytest.mark.parametrize(
    ("origins", "allowed"),
    [
        (None, [None, "http://localhost:8888"]),
        (["https://Example.com/"], [None, "https://example.com"]),
        ("*", [None, "http://localhost:8888", "https://example.com", "http://localhost.example"]),
    ],
)
async def test_only_pages_from_allowed_origins_may_connect(either, origins, allowed, caplog):
    async with either(origins=origins) as (_, url):
        assert urlsplit(url).hostname == "127.0.0.1"
        for origin in [
            None,
            "http://localhost:8888",
            "https://example.com",
            "http://localhost.example",
        ]:
            assert await status_of(url, origin=origin) == (101 if origin in allowed else 403)
    assert ("origins= can allow it" in caplog.text) == (origins != "*")


async def test_authorize_decides_and_one_that_raises_refuses_without_showing_a_token(
    either, caplog
):
    async def authorize(request):
        assert (request.path, request.host) == ("/feed", "127.0.0.1")
        return {"good": True, "bad": False}[request.query.get("key") or request.headers["x-key"]]

    caplog.set_level(1)
    async with either(authorize=authorize) as (_, url):
        assert await status_of(f"{url}/feed?key=S3cret") == 401
        assert await status_of(f"{url}/feed?key=bad") == 401
        assert await status_of(f"{url}/feed?key=good") == 101
        assert await status_of(f"{url}/feed", additional_headers={"X-Key": "good"}) == 101
    assert "raised KeyError" in caplog.text
    assert "S3cret" not in caplog.text


async def test_clients_beyond_the_limit_are_refused(either):
    async with either(max_clients=1) as (_, url), connect(url):
        assert await status_of(url) == 503


async def test_a_server_can_use_tls(either, certificate):
    async with either(ssl=certificate.server) as (_, url):
        assert await status_of(url, ssl=certificate.client) == 101


async def test_the_end_waits_for_neither_an_unfinished_handshake_nor_authorize(either):
    asked = asyncio.Event()

    async def never_decide(request):
        asked.set()
        await asyncio.Future()

    async with either(authorize=never_decide) as (_, url):
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        undecided = asyncio.create_task(status_of(url))
        await asked.wait()
    assert await reader.read() == b""
    writer.close()
    await writer.wait_closed()
    await asyncio.gather(undecided, return_exceptions=True)


async def test_listen_takes_the_rows_of_many_clients_each_in_order():
    async def send(url, name):
        async with connect(url) as client:
            for n in range(50):
                await client.send(json.dumps({"name": name, "n": str(n)}))
            if name % 2:
                await (await client.ping())
                client.transport.abort()

    rows = []
    async with listening(listen_into(rows.append, schema={"name": int, "n": int})) as (job, url):
        await asyncio.gather(*(send(url, name) for name in range(10)))
        await eventually(lambda: len(rows) == 500)
        assert counter(job, "connections") == 10
    for name in range(10):
        assert [row["n"] for row in rows if row["name"] == name] == list(range(50))


async def test_a_client_that_sends_garbage_or_too_much_harms_no_other():
    rows, bad_rows = [], []
    flow = listen_into(rows.append, max_size=100)
    async with (
        listening(flow, on_error=bad_rows.append) as (_, url),
        connect(url) as good,
        connect(url) as bad,
    ):
        await bad.send("{")
        await bad.send("x" * 101)
        await bad.wait_closed()
        await good.send('{"n": 1}')
        await eventually(lambda: rows and len(bad_rows) == 2)
    assert (rows, bad.close_code) == (numbered(1), 1009)
    assert "limit of 100 bytes" in str(bad_rows[1])


async def test_a_bad_row_ends_a_listening_job_that_is_told_to_raise():
    async with (
        listening(listen_into(print), on_error="raise") as (job, url),
        connect(url) as client,
    ):
        await client.send("{")
        with pytest.raises(st.RowError, match=r"websocket.listen\(0\)"):
            await job


async def test_a_job_that_is_behind_makes_its_clients_wait():
    sent, released = [], asyncio.Event()

    async def flood(client):
        while len(sent) < 5_000 and not released.is_set():
            await client.send(json.dumps({"padding": "x" * 50_000}))
            sent.append(None)
            await asyncio.sleep(0)

    flow = listen_into(lambda row: released.wait())
    async with listening(flow, batch_size=2, queue_size=1) as (job, url), connect(url) as client:
        flooding = asyncio.create_task(flood(client))
        assert await stalls(lambda: len(sent)) < 5_000
        released.set()
        await flooding
        await eventually(lambda: job.stats().rows_out == len(sent))


async def test_serve_sends_each_row_to_every_client_and_then_closes_normally():
    inbox = st.inbox()
    async with listening(serve_from(inbox)) as (job, url), connect(url) as one, connect(url) as two:
        for _ in range(100):
            await one.send("chatter")
        await inbox.send({"at": datetime(2024, 1, 2, tzinfo=UTC), "price": Decimal("1.10")})
        await inbox.send({"n": 2})
        inbox.close()
        await job
        for client in (one, two):
            texts = [text async for text in client]
            assert texts == ['{"at":"2024-01-02T00:00:00Z","price":"1.10"}', '{"n":2}']
            assert client.close_code == 1000


async def test_a_slow_or_dead_client_holds_up_neither_the_job_nor_the_others(monkeypatch, caplog):
    monkeypatch.setattr(serving, "FAREWELL_SECONDS", 0.3)
    inbox = st.inbox()
    async with (
        listening(serve_from(inbox, buffer_size=10)) as (job, url),
        connect(url) as good,
        connect(url) as slow,
        connect(url) as dead,
    ):
        slow.transport.pause_reading()
        dead.transport.abort()
        for n in range(200):
            await inbox.send({"n": n, "padding": "x" * 100_000})
            assert json.loads(await good.recv())["n"] == n
        inbox.close()
        await job
        slow.transport.abort()
    assert counter(job, "dropped") > 0
    assert counter(job, "cut_off") >= 1
    assert "A slow client of websocket.serve(0) has missed rows" in caplog.text


async def test_a_failed_job_does_not_look_like_a_normal_end_to_its_clients():
    inbox = st.inbox()

    def flow(on_listen):
        broken = inbox.table.select(n=st.col("n").cast(int))
        return broken.into(websocket.serve(0, on_listen=on_listen))

    async with listening(flow, on_error="raise") as (job, url), connect(url) as client:
        await inbox.send({"n": "x"})
        with pytest.raises(st.RowError):
            await job
        with pytest.raises(ConnectionClosed):
            await client.recv()
    assert client.close_code != 1000
