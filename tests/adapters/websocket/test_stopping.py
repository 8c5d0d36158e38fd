"""Every way of stopping leaves no task or socket, and shows the caller the original exception."""

import asyncio
import signal
import sys

import pytest

import streamtable as st
from streamtable.adapters import websocket
from tests.adapters.websocket.peers import numbered, server, stay, tcp_server
from tests.support import eventually, open_descriptors, other_tasks_end

pytestmark = pytest.mark.usefixtures("no_leaks")


class MineError(Exception):
    pass


def fail(_):
    raise MineError


async def by_break(table):
    async for _ in table:
        break


async def by_exception_in_the_loop(table):
    async def loop():
        async for row in table:
            fail(row)

    with pytest.raises(MineError):
        await loop()


async def by_exception_in_the_sink(table):
    with pytest.raises(MineError):
        await table.into(fail)


async def by_exception_in_a_function(table):
    with pytest.raises(MineError):
        await table.select(x=st.udf(fail)(st.col("n"))).collect(on_error="raise")


async def by_timeout(table):
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as timeout:
            await table.into(lambda row: timeout.reschedule(0))


async def by_limit(table):
    assert await table.limit(1) == numbered(1)


WAYS = [
    by_break,
    by_exception_in_the_loop,
    by_exception_in_the_sink,
    by_exception_in_a_function,
    by_timeout,
    by_limit,
]


@pytest.mark.parametrize("stop", WAYS)
async def test_stopping_closes_the_connection_normally(stop):
    async with server([{"n": 1}, stay]) as peer:
        await stop(websocket.read(peer.url, heartbeat=("1s", "hi")))
        await eventually(lambda: peer.connections[0].close_code)
    await other_tasks_end()
    assert peer.connections[0].close_code == 1000


@pytest.mark.parametrize("stop", WAYS)
async def test_stopping_ends_a_replay_in_the_middle_of_a_long_pause(stop, tmp_path):
    (tmp_path / "log").write_text('0.0: {"n": 1}\n3600.0: {"n": 2}\n')
    await stop(websocket.read(websocket.replay(tmp_path / "log")))
    await other_tasks_end()


async def test_stopping_does_not_wait_for_a_server_that_ignores_the_close():
    async def play_dead(client):
        client.transport.pause_reading()
        await client.send('{"n": 1}')
        await client.wait_closed()

    async with server(play_dead) as peer:
        await by_limit(websocket.read(peer.url))


@pytest.mark.parametrize("scheme", ["ws", "wss"])
async def test_stopping_in_the_middle_of_a_handshake_closes_the_socket(scheme, certificate):
    asked = asyncio.Event()

    async def never_answer(reader, writer):
        await reader.read(1)
        asked.set()
        await reader.read()

    async with tcp_server(never_answer) as url:
        table = websocket.read(url.replace("ws", scheme), ssl=certificate.client)
        async with st.start(table.into(print)):
            await asked.wait()


async def cancel_at_each_turn(table):
    before = open_descriptors()
    for turns in range(60):
        task = asyncio.ensure_future(table.collect())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() or task.result() == numbered(1)
        await other_tasks_end()
    await eventually(lambda: not open_descriptors() - before)


async def test_cancelling_a_replay_at_any_turn_of_the_loop_leaves_nothing(tmp_path):
    (tmp_path / "log").write_text('0.0: {"n": 1}\n')
    await cancel_at_each_turn(websocket.read(websocket.replay(tmp_path / "log")))


async def test_cancelling_over_tls_at_any_turn_of_the_loop_leaves_nothing(certificate):
    async with server(ssl=certificate.server) as peer:
        await cancel_at_each_turn(websocket.read(peer.url, ssl=certificate.client))


SCRIPT = """
import asyncio, sys
import streamtable as st
from streamtable.adapters import websocket

async def main():
    async for row in websocket.read(sys.argv[1]):
        print(row, flush=True)

try:
    {run}(main())
except KeyboardInterrupt:
    print("interrupted")
"""


async def test_ctrl_c_closes_the_connection_and_warns_of_nothing_left_open():
    run = (
        "asyncio.run"
        if isinstance(asyncio.get_running_loop(), asyncio.BaseEventLoop)
        else "st.run_sync"
    )
    async with server([{"n": 1}, stay]) as peer:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-W", "error", "-c", SCRIPT.format(run=run), peer.url),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        assert await process.stdout.readline() == b"{'n': 1}\n"
        process.send_signal(signal.SIGINT)
        assert await process.communicate() == (b"interrupted\n", b"")
        await peer.connections[0].wait_closed()
    assert peer.connections[0].close_code == 1000
