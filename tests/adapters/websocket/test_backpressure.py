"""A job that is behind its feed."""

import asyncio
import contextlib
from itertools import pairwise

import pytest

import streamtable as st
from streamtable.adapters import websocket
from streamtable.adapters.websocket.backlog import MOST_BYTES, Arrival, Backlog
from tests.adapters.websocket.peers import (
    counter,
    numbered,
    raw,
    reset,
    server,
    stalls,
    stay,
    text_frames,
)
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("no_leaks")


@contextlib.asynccontextmanager
async def blocked(table):
    """Give a job, its rows, and the event until which its sink takes none."""
    rows, released = [], asyncio.Event()

    async def sink(row):
        await released.wait()
        rows.append(row)

    async with st.start(table.into(sink), batch_size=10, queue_size=1) as job:
        try:
            yield job, rows, released
        finally:
            released.set()


async def test_a_slow_reader_stops_the_server_which_is_not_stale_and_still_gets_heartbeats():
    sent, heard, enough = [], [], asyncio.Event()

    async def flood(client):
        while not enough.is_set() and len(sent) < 20_000:
            await client.send(f'{{"n": {len(sent)}, "padding": "{"x" * 10_000}"}}')
            sent.append(None)
            await asyncio.sleep(0)

    async def script(client):
        flooding = asyncio.create_task(flood(client))
        while not flooding.done():
            heard.append(await client.recv())

    async with server(script) as peer:
        table = websocket.read(
            peer.url,
            schema={"n": int},
            heartbeat=("10ms", {"op": "ping"}),
            stale_after="500ms",
            buffer_size=10,
            reconnect=False,
        )
        async with blocked(table) as (job, rows, released):
            assert await stalls(lambda: len(sent)) < 20_000
            heard.clear()
            await eventually(lambda: len(heard) > 60)
            enough.set()
            released.set()
            await job
    assert set(heard) == {'{"op":"ping"}'}
    assert rows == numbered(*range(len(sent)))


@pytest.mark.parametrize("secure", [False, True])
async def test_messages_unread_in_a_socket_that_is_reset_survive_the_heartbeats(
    secure, certificate
):
    behind = asyncio.Event()
    script = [
        raw(text_frames(numbered(*range(600)))),
        lambda client: behind.wait(),
        raw(text_frames(numbered(*range(600, 1000)))),
        reset,
    ]
    async with server(script, **({"ssl": certificate.server} if secure else {})) as peer:
        table = websocket.read(
            peer.url,
            heartbeat=("5ms", "hi"),
            buffer_size=10,
            reconnect=False,
            ssl=certificate.client,
        )
        async with blocked(table) as (job, rows, released):
            await eventually(lambda: job.stats().rows_in)
            behind.set()
            await peer.connections[0].wait_closed()
            await asyncio.sleep(0.05)  # several heartbeats
            released.set()
            with pytest.raises(st.Error, match="lost without a close"):
                await job
    assert rows == numbered(*range(1000))


@pytest.mark.parametrize(
    ("overflow", "kept"), [("drop_oldest", range(1900, 2000)), ("drop_newest", range(100))]
)
async def test_dropping_reads_on_and_replies_and_counts_each_drop(overflow, kept, caplog):
    answered = asyncio.Event()

    async def hear(client):
        await client.recv()
        answered.set()

    async with server([raw(text_frames(numbered(*range(2000)))), hear]) as peer:
        table = websocket.read(
            peer.url,
            overflow=overflow,
            buffer_size=100,
            reply=lambda frame: "done" if "1999" in frame else None,
            reconnect=False,
        )
        async with blocked(table) as (job, rows, released):
            await answered.wait()
            released.set()
            await job
    numbers = [row["n"] for row in rows]
    assert numbers == sorted(numbers)
    assert set(kept) <= set(numbers)
    assert counter(job, "dropped") == 2000 - len(rows) > 1000
    assert "has dropped messages" in caplog.text


async def test_a_burst_is_read_ahead_and_answered_while_the_job_is_held_up():
    count, answered = 9_000, asyncio.Event()  # several reads of the socket, but within the buffer

    async def hear(client):
        await client.recv()
        answered.set()

    messages = [{"n": n, "padding": "x" * 80} for n in range(count)]
    async with server([raw(text_frames(messages)), hear]) as peer:
        table = websocket.read(
            peer.url,
            reply=lambda frame: "done" if str(count - 1) in frame else None,
            reconnect=False,
        )
        async with blocked(table) as (job, rows, released):
            await answered.wait()
            released.set()
            await job
    assert rows == messages


async def test_a_flood_is_taken_a_little_at_each_turn_of_the_loop():
    received = []
    async with server([raw(text_frames([{"n": 1234567}]) * 200_000), stay]) as peer:
        table = websocket.read(peer.url, reply=received.append, buffer_size=1000)
        async with st.start(table.into(lambda row: None)):
            counts = [len(received)]  # entering the job has taken several turns
            while counts[-1] < 100_000:
                await asyncio.sleep(0)
                counts.append(len(received))
    most_in_a_read = 128 * 1024 // 16
    assert max(after - before for before, after in pairwise(counts)) <= 1000 + most_in_a_read


@pytest.mark.parametrize(("overflow", "first"), [("drop_oldest", "b"), ("drop_newest", "a")])
def test_the_backlog_is_bounded_in_bytes_too(overflow, first):
    frames = [letter * (MOST_BYTES // 2) for letter in "abc"]
    dropping, blocking = Backlog(100, overflow), Backlog(100, "block")
    assert dropping.add(Arrival(frames, 0)) == 1
    assert dropping.take().frames[0][0] == first
    assert (blocking.add(Arrival(frames, 0)), blocking.blocks) == (0, True)
