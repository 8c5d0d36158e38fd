"""Every network source reads several documents in a message, and damaged characters."""

import asyncio
import math
from decimal import Decimal

import pytest
from websockets.asyncio.client import connect

import streamtable as st
from streamtable.adapters import sockets, sse, websocket
from tests.adapters.event_server import STREAM, event_server
from tests.adapters.websocket.peers import QUICK, listening, numbered, read_once, server, stay
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("no_leaks")


async def by_websocket(message, on_error, **options):
    return await read_once([lambda client: client.send(message, text=True)], on_error, **options)


async def by_listener(message, on_error, **options):
    rows = []

    def flow(on_listen):
        return websocket.listen(0, on_listen=on_listen, **options).into(rows.append)

    async with listening(flow, on_error=on_error) as (_, url), connect(url, proxy=None) as client:
        await client.send(message, text=True)
        await client.send('{"n": -1}')
        await eventually(lambda: rows and rows[-1]["n"] == -1)
    return rows[:-1]


async def by_events(message, on_error, **options):
    event = b"data: " + message.replace(b"\n", b"\ndata: ") + b"\n\n"
    async with event_server([STREAM + event]) as peer:
        return await sse.read(peer.url, reconnect=False, **options).collect(on_error=on_error)


async def by_socket(message, on_error, **options):
    def send(reader, writer):
        writer.write(message)
        writer.close()

    async with await asyncio.start_server(send, "127.0.0.1", 0) as peer:
        address = f"tcp://:{peer.sockets[0].getsockname()[1]}"
        return await sockets.read(address, **options).collect(on_error=on_error)


every_source = pytest.mark.parametrize("read", [by_websocket, by_listener, by_events, by_socket])


@every_source
@pytest.mark.parametrize("gap", [b"", b" ", b"\n", b"\x1e", b"\0"])
async def test_a_message_may_hold_several_documents(read, gap):
    message = gap.join([b'{"n":1}', b'[{"n":2},{"n":3}]', b'{"n":"}{"}', b""])
    assert await read(message, "raise") == numbered(1, 2, 3, "}{")


@every_source
async def test_several_objects_keep_nan_and_exact_decimals(read):
    message = b'{"n":NaN} {"n":-Infinity,"d":0.10000000000000000001}'
    first, second = await read(message, "raise", schema={"n": float, "d": Decimal})
    assert math.isnan(first["n"])
    assert second == {"n": -math.inf, "d": Decimal("0.10000000000000000001")}


@every_source
@pytest.mark.parametrize("bad", [b'{"n":', b'{"n":"x"}', b"<html>", b'{"n":"cut'])
async def test_a_bad_part_of_a_message_costs_only_itself(read, bad):
    errors = []
    rows = await read(b'{"n":1}\n%b\n{"n":2}' % bad, errors.append, schema={"n": int})
    assert rows == numbered(1, 2)
    assert [error.row in (bad, bad.decode()) for error in errors] == [True]


async def test_the_inside_of_a_broken_document_is_no_row():
    errors = []
    assert await by_websocket(b'{\n "data":\n  {"n": 1}\n', errors.append) == []
    assert len(errors) == 1


@every_source
@pytest.mark.parametrize("damage", [b"\x81", b"\xf0\x9f", rb"\ud83d", rb"\uDE00"])
async def test_a_damaged_character_is_replaced_with_a_warning(read, damage, caplog):
    rows = await read(rb'{"n":"\ud83d\ude00 \\ud83d %b"}' % damage, "raise")
    assert rows == numbered("\U0001f600 \\ud83d \ufffd")
    assert "U+FFFD" in caplog.text


@pytest.mark.parametrize("format", ["csv", "lines"])
async def test_a_stray_byte_in_other_formats_is_replaced_with_a_warning(format, caplog):
    rows = await by_socket(b"line\na\x81\n", "raise", format=format)
    assert rows[-1] == {"line": "a\ufffd"}
    assert "U+FFFD" in caplog.text


async def test_fail_on_sees_every_object_of_a_message():
    with pytest.raises(st.Error, match="sent an error message"):
        await read_once(['{"n":1}\noops\n{"ok":false}'], fail_on=~st.col("ok"))


@pytest.mark.parametrize("tail", ["", "\noops"])
async def test_a_reader_resumes_from_the_last_object_of_a_message(tail):
    seen = []
    async with server(['{"n":1}\n{"n":2}' + tail], [{"n": 3}, stay]) as peer:
        await websocket.read(peer.url, subscribe=seen.append, backoff=QUICK).limit(3)
    assert seen == [None, {"n": 2}]
