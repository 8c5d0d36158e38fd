import asyncio
import contextlib
import socket
import struct
import sys
import tempfile
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import streamtable as st
from streamtable.adapters import sockets
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("no_leaks")

ROWS = [{"n": n, "text": f"é {n}"} for n in range(3)]
LINES = "".join(f"{st.to_json(row)}\n" for row in ROWS).encode()


@pytest.fixture
def socket_path():
    with tempfile.TemporaryDirectory() as folder:  # tmp_path can be too long for a socket
        yield Path(folder, "s")


@pytest.fixture(params=["tcp", "unix", "udp"])
def address(request, socket_path):
    return f"unix://{socket_path}" if request.param == "unix" else f"{request.param}://:0"


@contextlib.asynccontextmanager
async def server(handle, path=None):
    handlers = []

    async def serve(reader, writer):
        handlers.append(asyncio.current_task())
        with contextlib.suppress(ConnectionError):
            try:
                await handle(reader, writer)
            finally:
                writer.close()
            await writer.wait_closed()

    listener = await (
        asyncio.start_unix_server(serve, path) if path else asyncio.start_server(serve, "127.0.0.1")
    )
    async with listener:
        yield (
            f"unix://{path}" if path else f"tcp://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        )
    await asyncio.gather(*handlers)


def sending(*packets):
    async def handle(reader, writer):
        for packet in packets:
            writer.write(packet)
            await writer.drain()
            await asyncio.sleep(0.001)

    return handle


def reset(writer):
    linger = struct.pack("ii", 1, 0)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    writer.transport.abort()


@contextlib.asynccontextmanager
async def listening(address, sink=None, **options):
    """Give a job that listens, its real address, and the rows that it has read."""
    rows, told = [], asyncio.Future()
    table = sockets.listen(address, on_listen=told.set_result, **options)
    async with st.start(table.into(sink or rows.append)) as job:
        yield job, await told, rows


def connect(address, kind=socket.SOCK_STREAM):
    client = socket.socket(type=kind)
    client.connect(("127.0.0.1", urlsplit(address).port))
    return client


@pytest.mark.parametrize("size", [1, 7, len(LINES)])
@pytest.mark.parametrize("unix", [False, True])
async def test_rows_are_the_same_however_packets_are_split_or_merged(size, unix, socket_path):
    packets = [LINES[at : at + size] for at in range(0, len(LINES), size)]
    async with server(sending(*packets), socket_path if unix else None) as address:
        assert await sockets.read(address) == ROWS


@pytest.mark.parametrize(
    ("options", "sent", "rows"),
    [
        ({}, b'\xef\xbb\xbf{"a":1}\r\n\r\n[{"a":2},{"a":3}]', [{"a": 1}, {"a": 2}, {"a": 3}]),
        ({"schema": {"a": Decimal}}, b'{"a":"0.10","b":1}\n', [{"a": Decimal("0.10")}]),
        (
            {"format": "lines"},
            b"a b\r\n\n\xff",
            [{"line": "a b"}, {"line": ""}, {"line": "\ufffd"}],
        ),
        (
            {"format": "csv"},
            b'k, v\r\n"a,b", 1.5\r\n007,NA\r\n',
            [{"k": "a,b", "v": 1.5}, {"k": "007", "v": None}],
        ),
        ({"format": "csv", "schema": {"k": str, "v": int}}, b"NA,1\n", [{"k": "NA", "v": 1}]),
        ({"format": "csv", "schema": {"k": str, "v": int}}, b"v,k\n1,2\n", [{"k": "2", "v": 1}]),
    ],
)
async def test_formats(options, sent, rows):
    async with server(sending(sent)) as address:
        assert await sockets.read(address, **options) == rows


@pytest.mark.parametrize(
    ("format", "sent"),
    [
        ("jsonl", b'{"a":1}\n{"a":\n{"a":2}\n'),
        ("jsonl", b'{"a":1}\n{"a":\xff}\n{"a":2}\n'),
        ("jsonl", b'{"a":1}\n{"a":' + b"[" * 100_000 + b'\n{"a":2}\n'),
        ("csv", b"a\n1\n1,2\n2\n"),
        ("csv", b'a\n1\n"open\n2\n'),
    ],
    ids=["cut", "not UTF-8", "too deep", "cells", "quote"],
)
async def test_a_bad_line_harms_no_other(format, sent):
    errors = []
    async with server(sending(sent)) as address:
        rows = await sockets.read(address, format=format).collect(on_error=errors.append)
    assert rows == [{"a": 1}, {"a": 2}]
    assert [error.place for error in errors] == [address]


async def test_a_long_line_is_refused_before_its_end_and_the_next_is_read():
    errors = []

    async def handle(reader, writer):
        writer.write(b"x" * 101)
        await eventually(lambda: errors)
        writer.write(b"x" * 500_000 + b"\n" + b"y" * 100 + b"\n")

    async with server(handle) as address:
        table = sockets.read(address, format="lines", max_line=100)
        assert await table.collect(on_error=errors.append) == [{"line": "y" * 100}]
    assert ["max_line=100" in str(error) for error in errors] == [True]


async def test_a_broken_connection_raises_and_its_half_line_is_no_row():
    rows, errors = [], []

    async def handle(reader, writer):
        writer.write(b"whole\nhal")
        await eventually(lambda: rows)
        reset(writer)

    async with server(handle) as address:
        flow = sockets.read(address, format="lines").into(rows.append)
        with pytest.raises(st.Error, match="broke off"):
            await st.run(flow, on_error=errors.append)
    assert (rows, [error.row for error in errors]) == ([{"line": "whole"}], [b"hal"])


async def test_reconnecting_reads_each_connections_own_header():
    async with server(sending(b"a\n1\n")) as address:
        table = sockets.read(address, format="csv", reconnect=True).limit(3)
        stats = await table.into(lambda row: row == {"a": 1} or pytest.fail(str(row)))
    assert (stats.rows_out, stats.stages[0].counters["reconnects"]) == (3, 2)


async def test_a_failed_first_connection_raises(socket_path):
    address = f"unix://{socket_path}"
    for run in (
        sockets.read(address, reconnect=True),
        st.from_rows(ROWS).into(sockets.write(address)),
    ):
        with pytest.raises(st.Error, match=f"Cannot connect to {address} .no such file"):
            await run


@pytest.mark.parametrize("format", ["jsonl", "csv"])
async def test_what_is_written_is_read_by_a_listener(address, format):
    schema = {"n": int, "text": str}
    async with listening(address, format=format, schema=schema) as (_, real, rows):
        await st.from_rows(ROWS).into(sockets.write(real, format=format))
        await eventually(lambda: len(rows) == len(ROWS))
    assert rows == ROWS
    assert real.startswith((address, "tcp://127.0.0.1:", "udp://127.0.0.1:"))


@pytest.mark.parametrize(
    ("format", "sent"),
    [("jsonl", b'{"a":"=1"}\n'), ("csv", b"a\n'=1\n"), ("lines", b"=1\n")],
)
async def test_written_formats(format, sent):
    received = []

    async def handle(reader, writer):
        received.append(await reader.read())

    async with server(handle) as address:
        await st.from_rows([{"a": "=1"}]).into(sockets.write(address, format=format))
        await eventually(lambda: received)
    assert received == [sent]


async def test_a_peer_that_answers_every_line_does_not_stall_the_writer(socket_path):
    counts = []

    async def echo(reader, writer):
        while packet := await reader.read(65536):
            counts.append(packet.count(b"\n"))
            writer.write(packet)
            await writer.drain()

    async with server(echo, socket_path) as address:
        await st.from_rows([{"text": "x" * 1000}] * 3000).into(sockets.write(address))
    assert sum(counts) == 3000


async def test_a_writer_whose_peer_has_gone_ends_the_job():
    async def hang_up(reader, writer):
        await reader.read(1)
        reset(writer)

    async with server(hang_up) as address:
        with pytest.raises(st.Error, match="Cannot write to"):
            await st.from_rows(iter(lambda: {"a": 1}, None)).into(sockets.write(address))


async def test_many_clients_half_lines_do_not_mix_and_those_over_the_limit_wait():
    async with listening("tcp://:0", max_clients=20) as (job, address, rows):
        clients = [connect(address) for _ in range(50)]
        for client in clients:
            client.sendall(b'{"n":')
        await eventually(lambda: job.stats().stages[0].counters.get("clients") == 20)
        for n, client in enumerate(clients):
            client.sendall(b"%d}\n" % n)
        await eventually(lambda: len(rows) >= 20)
        assert len(rows) == 20
        for client in clients:
            client.close()
        await eventually(lambda: len(rows) == 50)
    assert sorted(row["n"] for row in rows) == list(range(50))


async def test_a_slow_job_stops_reading_and_stopping_it_cuts_off_its_clients():
    release = asyncio.Event()
    async with listening("tcp://:0", lambda row: release.wait(), format="lines") as (job, to, _):
        with connect(to) as client:
            client.setblocking(False)
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(0.3):
                    await asyncio.get_running_loop().sock_sendall(
                        client, (b"x" * 99 + b"\n") * 10**6
                    )
            assert job.stats().rows_in < 20_000
            release.set()
            await job.stop()
            with pytest.raises(ConnectionError):
                client.sendall(b"more\n")


async def test_each_datagram_ends_a_line():
    async with listening("udp://:0") as (_, address, rows):
        with connect(address, socket.SOCK_DGRAM) as client:
            for datagram in (b'{"a":1}', b"", b'{"a":2}\n{"a":3}\n'):
                client.send(datagram)
        await eventually(lambda: len(rows) == 3)
    assert rows == [{"a": 1}, {"a": 2}, {"a": 3}]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
async def test_datagrams_that_overflow_the_buffer_are_counted(caplog):
    async with listening("udp://:0", format="lines") as (job, address, rows):
        with connect(address, socket.SOCK_DGRAM) as client:
            for _ in range(400):
                client.send(b"x" * 50_000)
        await eventually(
            lambda: len(rows) + job.stats().stages[0].counters.get("dropped", 0) == 400
        )
    assert "datagrams were lost" in caplog.text


async def test_an_address_in_use_is_refused_and_left_alone(address):
    async with listening(address) as (_, real, rows):
        with pytest.raises(st.Error, match="already in use"):
            await sockets.listen(real)
        await st.from_rows(ROWS).into(sockets.write(real))
        await eventually(lambda: rows == ROWS)


async def test_a_stale_unix_socket_is_replaced_but_a_file_is_not(socket_path):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(socket_path))
    async with listening(f"unix://{socket_path}"):
        pass
    assert not socket_path.exists()
    socket_path.write_text("mine")
    with pytest.raises(st.Error, match="Cannot listen"):
        await sockets.listen(f"unix://{socket_path}")
    assert socket_path.read_text() == "mine"


@pytest.mark.parametrize(
    ("address", "options", "message"),
    [
        ("localhost:9000", {}, "tcp://HOST:PORT"),
        ("tcp://localhost", {}, "tcp://HOST:PORT"),
        ("tcp://localhost:99999", {}, "tcp://HOST:PORT"),
        (9000, {}, "tcp://HOST:PORT"),
        ("tcp://:0", {"format": "xml"}, "'jsonl', 'csv', 'lines'"),
        ("tcp://:0", {"format": "lines", "schema": {"a": str}}, "one column"),
        ("tcp://:0", {"max_line": 0}, "max_line"),
        ("udp://:0", {"format": "csv"}, "schema="),
    ],
)
async def test_wrong_arguments_are_refused_at_the_call(address, options, message):
    with pytest.raises(st.PlanError, match=message):
        sockets.read(address, **options)
