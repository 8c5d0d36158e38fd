"""Servers for the client to talk to, written with the websockets library or by hand."""

import asyncio
import contextlib
import json
import logging
import shutil
import socket
import ssl
import struct
import subprocess
from types import SimpleNamespace

import pytest
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

import streamtable as st
from streamtable.adapters import websocket
from tests.support import eventually

QUICK = ("1ms", "5ms")
QUIET = logging.Logger("peer", logging.CRITICAL + 1)


@contextlib.asynccontextmanager
async def server(*scripts, **options):
    """Run the nth script on the nth connection, and keep any later connection open in silence.

    A script is an async function of the connection, or a list of messages and such functions.
    After it comes a normal close. The result has `url` and `connections`.
    """
    peer = SimpleNamespace(connections=[])
    failures = []

    async def handle(client):
        number = len(peer.connections)
        peer.connections.append(client)
        script = scripts[number] if number < len(scripts) else stay
        try:
            for step in script if isinstance(script, list) else [script]:
                if callable(step):
                    await step(client)
                else:
                    await client.send(step if isinstance(step, str | bytes) else json.dumps(step))
        except ConnectionClosed:
            pass
        except Exception as error:
            failures.append(error)

    options = {"logger": QUIET, "compression": None, "ping_interval": None, **options}
    async with serve(handle, "127.0.0.1", 0, **options) as listener:
        scheme = "wss" if "ssl" in options else "ws"
        peer.url = f"{scheme}://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        try:
            yield peer
        finally:
            for client in peer.connections:
                client.transport.abort()
    assert not failures


@contextlib.asynccontextmanager
async def tcp_server(handle):
    """Give the ws:// URL of a server that is no websocket server."""
    handlers = []

    async def run(reader, writer):
        handlers.append(asyncio.current_task())
        try:
            await handle(reader, writer)
        finally:
            writer.close()

    async with await asyncio.start_server(run, "127.0.0.1", 0) as listener:
        yield f"ws://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        await asyncio.gather(*handlers)


async def stay(client):
    await client.wait_closed()


async def abort(client):
    client.transport.abort()
    await client.wait_closed()


async def reset(client):
    linger = struct.pack("ii", 1, 0)
    client.transport.get_extra_info("socket").setsockopt(
        socket.SOL_SOCKET, socket.SO_LINGER, linger
    )
    await abort(client)


def close(code, reason=""):
    return lambda client: client.close(code, reason)


def raw(data):
    async def write(client):
        client.transport.write(data)

    return write


def text_frames(messages):
    """Return short messages as the bytes of their frames."""
    payloads = (json.dumps(message).encode() for message in messages)
    return b"".join(bytes((0x81, len(payload))) + payload for payload in payloads)


def refusing(*answers):
    """Return a `process_request` that gives these answers in turn: (status, headers) or None."""
    remaining = iter(answers)

    def process(client, request):
        if (answer := next(remaining, None)) is None:
            return None
        response = client.respond(answer[0], f"no: {request.path} {request.headers}")
        response.headers.update(answer[1])
        return response

    return process


def numbered(*numbers):
    return [{"n": number} for number in numbers]


async def read_once(script, on_error="raise", **options):
    """Return the rows of one connection."""
    async with server(script) as peer:
        table = websocket.read(peer.url, reconnect=False, **options)
        return await table.collect(on_error=on_error)


def counter(job, name):
    return sum(stage.counters.get(name, 0) for stage in job.stats().stages)


@contextlib.asynccontextmanager
async def listening(make_flow, **options):
    """Start `make_flow(on_listen)`, and give its job and URL."""
    urls = []
    async with st.start(make_flow(urls.append), **options) as job:
        await eventually(lambda: urls)
        yield job, urls[0]


async def stalls(measure):
    """Wait until a growing number has stopped growing."""
    before = None
    async with asyncio.timeout(30):
        while before != (before := measure()) or not before:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    return before


def make_certificate(folder):
    """Return a `server` context for 127.0.0.1, and a `client` context that trusts it."""
    if shutil.which("openssl") is None:
        pytest.skip("openssl is needed to make a certificate")
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    command = ["openssl", *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(certificate, key)
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.load_verify_locations(certificate)
    return SimpleNamespace(server=serving, client=trusting)
