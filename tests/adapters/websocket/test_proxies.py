"""Clients obey the proxy variables. Every proxy and server here is on loopback."""

import asyncio
import base64
import contextlib
import os
from types import SimpleNamespace

import pytest

import streamtable as st
from streamtable.adapters import websocket
from streamtable.adapters.websocket import dialing
from streamtable.adapters.websocket.proxies import proxy_for
from streamtable.adapters.websocket.target import parse_target
from tests.adapters.websocket.peers import numbered, server
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("no_leaks")


@pytest.fixture(autouse=True)
def no_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@contextlib.asynccontextmanager
async def proxy(answer=b"HTTP/1.1 200 OK\r\n\r\n", socks=False, ssl=None):
    """Note each request, and pass the connection on to its port on loopback."""
    requests, handlers = [], []

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)

    async def handle(reader, writer):
        handlers.append(asyncio.current_task())
        if socks:
            await reader.read(100)
            writer.write(b"\5\0")
            requests.append(await reader.read(300))
            port = int.from_bytes(requests[-1][-2:])
            writer.write(b"\5\0\0\1" + bytes(6))
        else:
            requests.append(await reader.readuntil(b"\r\n\r\n"))
            port = int(requests[-1].split()[1].rpartition(b":")[2])
            writer.write(answer)
        if b"200" in answer:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
        else:
            await reader.read()
        writer.transport.abort()

    async with await asyncio.start_server(handle, "127.0.0.1", 0, ssl=ssl) as listener:
        address = f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        yield SimpleNamespace(address=address, requests=requests)
        await asyncio.gather(*handlers)


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
@pytest.mark.parametrize("secure", [False, True])
async def test_a_client_goes_through_the_proxy(scheme, secure, certificate, monkeypatch):
    monkeypatch.setattr(dialing, "_default_context", lambda: certificate.client)
    tls = {"ssl": certificate.server} if secure else {}
    proxy_tls = certificate.server if scheme == "https" else None
    messages = numbered(1, "x" * 1_000_000, 2)
    async with (
        server(messages, **tls) as peer,
        proxy(socks="socks" in scheme, ssl=proxy_tls) as way,
    ):
        monkeypatch.setenv("HTTPS_PROXY" if secure else "http_proxy", f"{scheme}://{way.address}")
        assert await websocket.read(peer.url, reconnect=False) == messages
    assert len(way.requests) == 1


async def test_the_proxy_and_the_server_each_get_only_their_own_login(monkeypatch):
    async with server(lambda client: client.wait_closed()) as peer, proxy() as way:
        monkeypatch.setenv("ALL_PROXY", f"me:p%40ss@{way.address}")
        await st.from_rows(numbered(1)).into(websocket.write(peer.url, headers={"Key": "SECRET"}))
    assert base64.b64encode(b"me:p@ss") in way.requests[0]
    assert b"SECRET" not in way.requests[0]
    assert "Proxy-Authorization" not in peer.connections[0].request.headers


async def test_no_proxy_and_a_replay_go_direct(monkeypatch, tmp_path):
    (tmp_path / "feed.jsonl").write_text('{"n": 1}\n')
    async with server(numbered(1)) as peer, proxy() as way:
        monkeypatch.setenv("HTTP_PROXY", way.address)
        assert await websocket.read(websocket.replay(tmp_path / "feed.jsonl")) == numbered(1)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert await websocket.read(peer.url, reconnect=False) == numbered(1)
    assert way.requests == []


@pytest.mark.parametrize(("status", "complaint"), [(407, "USER:PASSWORD"), (502, "HTTP 502")])
async def test_a_proxys_refusal_names_the_variable_but_not_its_login(
    status, complaint, monkeypatch
):
    async with server() as peer, proxy(b"HTTP/1.1 %d No\r\n\r\n" % status) as way:
        monkeypatch.setenv("HTTP_PROXY", f"http://me:SECRET@{way.address}")
        with pytest.raises(st.Error, match=f"in HTTP_PROXY.*{complaint}.*NO_PROXY") as raised:
            await websocket.read(peer.url)
    assert "SECRET" not in str(raised.value)


async def test_a_job_that_waits_for_a_proxy_can_be_stopped(monkeypatch):
    async with server() as peer, proxy(b"") as way:
        monkeypatch.setenv("HTTP_PROXY", way.address)
        async with st.start(websocket.read(peer.url).into(print)):
            await eventually(lambda: way.requests)


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("feed.test", "", False),
        ("feed.test", "other.test, *", True),
        ("a.feed.test", "FEED.test", True),
        ("a.feed.test", ".feed.test", True),
        ("myfeed.test", "feed.test", False),
        ("feed.test:81", "feed.test:81", True),
        ("feed.test:82", "feed.test:81", False),
        ("192.0.2.7", "192.0.2.0/24", True),
        ("[2001:db8::1]", "2001:db8::1", True),
        ("127.0.0.1", "", True),
        ("localhost", "", True),
    ],
)
def test_which_servers_are_exempt(host, no_proxy, direct, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.test")  # only chosen, never connected to
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (proxy_for(parse_target(f"ws://{host}")) is None) == direct


def test_a_variable_that_is_no_proxy_is_refused_unseen(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "ftp://me:SECRET@proxy.test")
    with pytest.raises(st.Error, match="HTTPS_PROXY is not") as raised:
        proxy_for(parse_target("wss://feed.test"))
    assert "SECRET" not in str(raised.value)
