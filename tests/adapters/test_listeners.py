"""What all sources that listen have in common."""

import asyncio

import pytest

import streamtable as st
from streamtable.adapters import sockets, websocket

pytestmark = pytest.mark.usefixtures("no_leaks")

LISTENERS = {
    "tcp": lambda told: sockets.listen("tcp://localhost:0", on_listen=told),
    "udp": lambda told: sockets.listen("udp://localhost:0", on_listen=told),
    "websocket": lambda told: websocket.listen(0, host="localhost", on_listen=told),
}


@pytest.mark.parametrize("kind", LISTENERS)
async def test_a_listener_listens_on_entry_however_long_its_name_takes_to_find(kind, monkeypatch):
    def slowed(method):
        async def call(*args, **options):
            await asyncio.sleep(0.05)
            return await method(*args, **options)

        return call

    loop, addresses = asyncio.get_running_loop(), []
    for name in ("getaddrinfo", "create_server"):
        monkeypatch.setattr(loop, name, slowed(getattr(loop, name)))
    async with st.start(LISTENERS[kind](addresses.append).into(print)):
        assert addresses


@pytest.mark.parametrize("kind", LISTENERS)
async def test_entry_does_not_wait_for_on_listen_to_return(kind):
    entered = asyncio.Event()
    async with asyncio.timeout(10), st.start(LISTENERS[kind](lambda _: entered.wait()).into(print)):
        entered.set()
