"""A row that a network sink cannot encode is a bad row, which names the column."""

import asyncio

import pytest
from websockets.asyncio.client import connect

import streamtable as st
from streamtable.adapters import sockets, websocket
from tests.adapters.websocket.peers import counter, server, stay, tcp_server
from tests.support import eventually

CIRCLE = []
CIRCLE.append(CIRCLE)

pytestmark = [
    pytest.mark.usefixtures("no_leaks"),
    pytest.mark.parametrize(
        "value", ["cut \ud83d", 10**5000, CIRCLE], ids=["half", "huge", "circle"]
    ),
]


def rows(value):
    return st.from_rows([{"odd": value}], {"odd": object})


async def test_a_websocket_writer_names_the_column(value):
    async with server(stay) as peer:
        with pytest.raises(st.RowError, match="column 'odd' cannot be written"):
            await rows(value).into(websocket.write(peer.url))


@pytest.mark.parametrize("format", ["jsonl", "csv", "lines"])
async def test_a_socket_writer_names_the_column(value, format):
    async with tcp_server(lambda reader, writer: reader.read()) as url:
        with pytest.raises(st.RowError, match=r"tcp:.* column 'odd' cannot be written"):
            await rows(value).into(sockets.write(url.replace("ws", "tcp"), format=format))


async def test_a_websocket_server_names_the_column(value):
    inbox, url = st.inbox(), asyncio.Future()
    job = st.start(inbox.table.into(websocket.serve(0, on_listen=url.set_result)), on_error="raise")
    async with connect(await url, proxy=None):
        await eventually(lambda: counter(job, "connections"))
        await inbox.send({"odd": value})
        with pytest.raises(st.RowError, match=r"websocket.serve.* column 'odd' cannot be written"):
            await job
