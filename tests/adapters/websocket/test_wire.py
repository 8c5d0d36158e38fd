"""Our frames are those of the `websockets` library, however the bytes are cut."""

import contextlib

import pytest
from websockets.frames import Frame, Opcode
from websockets.protocol import Protocol, Side
from websockets.server import ServerProtocol

import streamtable as st
from streamtable.adapters import websocket
from streamtable.adapters.websocket import wire
from streamtable.adapters.websocket.wire import Kind
from tests.adapters.websocket.peers import tcp_server

LENGTHS = [0, 1, 5, 125, 126, 127, 65_535, 65_536, 70_001]


def read(pieces, max_size=100_000):
    taken = []
    reader = wire.FrameReader(max_size, taken, lambda *frame: taken.append(frame))
    for piece in pieces:
        reader.feed(piece)
    return taken


@pytest.mark.parametrize("step", [1, 2, 3, 7, 127, 65_536, 10**6])
def test_frames_of_every_length_are_read_wherever_the_bytes_are_cut(step):
    frames, expected = [], []
    for length in LENGTHS:
        text, data = "é" * (length // 2) + "a" * (length % 2), b"\xff" * length
        frames += Frame(Opcode.TEXT, text.encode()), Frame(Opcode.BINARY, data, fin=False)
        frames += Frame(Opcode.PING, data[:125]), Frame(Opcode.CONT, data)
        expected += text, (Kind.BINARY, data, False)
        expected += (Kind.PING, data[:125], True), (Kind.CONTINUATION, data, True)
    sent = b"".join(frame.serialize(mask=False) for frame in frames)
    assert read(sent[at : at + step] for at in range(0, len(sent), step)) == expected


def test_a_server_reads_the_frames_that_we_write():
    payloads = [bytes(n % 251 for n in range(length)) for length in LENGTHS]
    server = Protocol(Side.SERVER)
    server.receive_data(wire.encode((Kind.BINARY, payload) for payload in payloads))
    assert [frame.data for frame in server.events_received()] == payloads


def test_no_two_frames_share_a_mask():
    sent = wire.encode([(Kind.TEXT, b"abcd")] * 3)
    assert len({sent[:10], sent[10:20], sent[20:]}) == 3


@pytest.mark.parametrize(
    "header",
    [b"\x81\x81", b"\xc1\x01", b"\x83\x01", b"\x8b\x01", b"\x09\x01", b"\x89\x7e\x00\x7e"],
    ids=["masked", "compressed", "opcode", "control opcode", "split ping", "long ping"],
)
def test_a_frame_that_a_server_may_not_send_is_refused_by_its_header(header):
    with pytest.raises(wire.BadFrameError):
        read([header])


@pytest.mark.parametrize("header", [b"\x81\x0b", b"\x82\x7e\x01\x00", b"\x81\x7f" + b"\xff" * 8])
def test_a_frame_past_the_limit_is_refused_before_its_payload_is_held(header):
    assert read([b"\x81\x0a0123456789"], max_size=10) == ["0123456789"]
    with pytest.raises(wire.LongFrameError):
        read([header], max_size=10)


@pytest.mark.parametrize("name", ["Sec-WebSocket-Accept", "Upgrade", "Connection"])
async def test_an_answer_with_one_wrong_header_opens_no_connection(name):
    async def handle(reader, writer):
        protocol = ServerProtocol()
        protocol.receive_data(await reader.readuntil(b"\r\n\r\n"))
        answer = protocol.accept(*protocol.events_received())
        del answer.headers[name]
        answer.headers[name] = "other"
        writer.write(answer.serialize() + b"\x81\x02{}\x88\x00")
        with contextlib.suppress(ConnectionError):
            await reader.read()

    async with tcp_server(handle) as url:
        with pytest.raises(st.Error, match="did not answer as a websocket server"):
            await websocket.read(url, reconnect=False)
