"""`write`."""

import asyncio
import json

import pytest

import streamtable as st
from streamtable.adapters import websocket
from streamtable.adapters.websocket import writing
from tests.adapters.websocket.peers import (
    QUICK,
    abort,
    counter,
    listening,
    numbered,
    refusing,
    server,
    stalls,
)
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("no_leaks")

ROWS = numbered(*range(1000))


def collecting(messages):
    async def collect(client):
        async for text in client:
            messages.append(json.loads(text))

    return collect


def not_reading(client, request):
    client.transport.pause_reading()


async def test_every_row_is_a_message_after_the_login_and_then_comes_a_normal_close():
    got = []
    async with server(collecting(got)) as peer:
        sink = websocket.write(peer.url, headers={"X-Key": "k"}, subscribe={"op": "login"})
        await st.from_rows(ROWS).into(sink)
        await eventually(lambda: len(got) == 1001)
        await peer.connections[0].wait_closed()
    [client] = peer.connections
    assert got == [{"op": "login"}, *ROWS]
    assert (client.request.headers["X-Key"], client.close_code) == ("k", 1000)


async def test_one_job_can_write_to_another_that_listens():
    rows = []
    async with listening(
        lambda on_listen: websocket.listen(0, on_listen=on_listen).into(rows.append)
    ) as (_, url):
        await st.from_rows(ROWS).into(websocket.write(url))
        await eventually(lambda: len(rows) == len(ROWS))
    assert rows == ROWS


async def test_only_the_rows_that_a_lost_server_had_not_confirmed_are_sent_again():
    got, inbox = [], st.inbox()
    async with server(collecting(got), collecting(got)) as peer:
        flow = inbox.table.into(websocket.write(peer.url, backoff=QUICK))
        job = st.start(flow)
        await inbox.send({"n": 1})
        await eventually(lambda: got)
        [first] = peer.connections
        for _ in range(2):  # after which our ping has been read, and its pong has come
            await (await first.ping())
        first.transport.pause_reading()
        await inbox.send({"n": 2})
        await job.flush()
        await abort(first)
        await inbox.send({"n": 3})
        inbox.close()
        await job
        await eventually(lambda: len(got) >= 3)
    assert (got, counter(job, "reconnects")) == (numbered(1, 2, 3), 1)


async def test_a_server_that_does_not_read_holds_up_the_job():
    pulled = []

    def rows():
        while len(pulled) < 30_000:
            pulled.append(None)
            yield {"n": 1}

    got = []
    async with server(collecting(got), process_request=not_reading) as peer:
        job = st.start(st.from_rows(rows()).into(websocket.write(peer.url)), batch_size=100)
        assert await stalls(lambda: len(pulled)) < 15_000
        peer.connections[0].transport.resume_reading()
        await job
        await eventually(lambda: len(got) == 30_000)


async def test_rows_that_are_never_confirmed_fail_the_job(monkeypatch):
    monkeypatch.setattr(writing, "CONFIRM_SECONDS", 0.05)
    async with server(process_request=not_reading) as peer:
        with pytest.raises(st.Error, match="Rows that it may not have: 1,000"):
            await st.from_rows(ROWS).into(websocket.write(peer.url))


async def test_a_failed_first_connection_raises():
    async with server(process_request=refusing((503, {}))) as peer:
        with pytest.raises(st.Error, match="HTTP 503"):
            await st.from_rows(ROWS).into(websocket.write(peer.url))


@pytest.mark.parametrize(("script", "complaint"), [([], "before the job"), ([abort], "was lost")])
async def test_without_reconnect_any_close_fails_the_job(script, complaint):
    async def endless():
        while True:
            yield {"n": 1}
            await asyncio.sleep(0.001)

    async with server(script) as peer:
        with pytest.raises(st.Error, match=complaint):
            await st.from_rows(endless()).into(websocket.write(peer.url, reconnect=False))
