"""Redirects are followed, and take no secret to another server."""

import pytest

import streamtable as st
from streamtable.adapters import sse, websocket
from streamtable.adapters._redirects import Route
from tests.adapters.event_server import STREAM, event_server, status
from tests.adapters.websocket.peers import make_certificate, numbered, refusing, server, stay

pytestmark = pytest.mark.usefixtures("no_leaks")

HEADERS = {"X-Api-Key": "SECRET-1", "Cookie": "a=SECRET-2", "User-Agent": "ours"}
EVENT = [STREAM + b'data: {"n":1}\n\n']


def with_login(url):
    return url.replace("//", "//me:SECRET-3@") + "/old?token=SECRET-4&topic=trades"


def moved(location):
    return refusing((307, {"Location": location}))


def redirect(location, more=""):
    return [f"HTTP/1.0 302 Found\r\nLocation: {location}\r\n{more}\r\n".encode()]


@pytest.mark.parametrize("form", ["/new?a=1", "ws://{}/new?a=1", "http://{}/new?a=1"])
async def test_a_websocket_keeps_everything_on_its_own_server(form):
    def process(client, request):
        if request.path.startswith("/old"):
            return moved(form.format(request.headers["Host"]))(client, request)
        return None

    async def echo(client):
        await client.send(await client.recv())

    async with server([echo], process_request=process) as peer:
        options = {"headers": HEADERS, "subscribe": {"n": 1}, "reconnect": False}
        assert await websocket.read(with_login(peer.url), **options) == numbered(1)
    request = peer.connections[0].request
    assert (request.path, request.headers["X-Api-Key"]) == ("/new?a=1", "SECRET-1")
    assert "Authorization" in request.headers


async def test_a_websocket_reaches_another_server_without_secrets():
    async with (
        server([{"n": 1}]) as other,
        server(process_request=moved(f"{other.url}/?topic=trades")) as peer,
    ):
        table = websocket.read(with_login(peer.url), headers=HEADERS, reconnect=False)
        assert await table == numbered(1)
    headers = other.connections[0].request.headers
    assert not {"x-api-key", "cookie", "authorization"} & set(headers)
    assert headers["User-Agent"] == "ours"


@pytest.mark.parametrize(
    "flow",
    [
        lambda url: websocket.read(url, subscribe="SECRET"),
        lambda url: websocket.read(url, subscribe=lambda: "SECRET"),
        lambda url: websocket.read(url, heartbeat=("1s", "SECRET")),
        lambda url: websocket.read(url, reply=lambda frame: "SECRET"),
        lambda url: st.from_rows(numbered(1)).into(websocket.write(url)),
    ],
)
async def test_messages_never_go_to_another_server(flow):
    async with server(stay) as other, server(process_request=moved(other.url)) as peer:
        with pytest.raises(st.Error, match=f"{other.url} which is another server"):
            await flow(peer.url)
    assert other.connections == []


async def test_a_redirect_may_not_give_up_tls(tmp_path):
    tls = make_certificate(tmp_path)
    async with server() as other, server(process_request=moved(other.url), ssl=tls.server) as peer:
        with pytest.raises(st.Error, match="has no TLS"):
            await websocket.read(peer.url, ssl=tls.client)
        with pytest.raises(st.Error, match="has no TLS"):
            Route.start("https://127.0.0.1/", {}).follow("http://127.0.0.1/")
    assert other.connections == []


def test_moving_to_tls_on_the_same_host_keeps_the_headers():
    route = Route.start("ws://localhost/", HEADERS).follow("https://localhost/")
    assert (route.url, route.headers) == ("wss://localhost/", HEADERS)


async def test_events_keep_their_headers_and_login_on_their_own_server():
    async with event_server(redirect("/new"), EVENT) as peer:
        assert await sse.read(with_login(peer.url), headers=HEADERS, reconnect=False) == numbered(1)
    assert peer.requests[0] == peer.requests[1]
    assert {"authorization", "x-api-key", "cookie"} <= set(peer.requests[1])


async def test_events_reach_another_server_without_secrets():
    async with (
        event_server(redirect("/again"), EVENT) as other,
        event_server(redirect(other.url, "Set-Cookie: s=SECRET-5\r\n")) as peer,
    ):
        assert await sse.read(with_login(peer.url), headers=HEADERS, reconnect=False) == numbered(1)
    assert "SECRET" not in str(other.requests)
    assert "authorization" not in str(other.requests)


async def test_a_refusal_by_another_server_says_that_it_got_no_headers():
    async with event_server([status(401)]) as other, event_server(redirect(other.url)) as peer:
        with pytest.raises(st.Error, match=r"without your headers.*HTTP 401"):
            await sse.read(peer.url, headers=HEADERS)


@pytest.mark.parametrize("secret", ["SECRET-1", "SECRET-3", "SECRET%2D4"])
async def test_a_secret_that_a_server_puts_in_the_location_goes_no_further(secret):
    async with event_server() as other, event_server(redirect(f"{other.url}/?t={secret}")) as peer:
        with pytest.raises(st.Error, match="your key in its URL") as raised:
            await sse.read(with_login(peer.url), headers=HEADERS)
    assert "SECRET" not in str(raised.value)
    assert other.requests == []


@pytest.mark.parametrize("scheme", ["http", "ws"])
@pytest.mark.parametrize(
    ("location", "complaint"),
    [("/", "more than 20 times"), ("ftp://127.0.0.1/", "no valid URL"), ("//:x", "URL")],
)
async def test_a_redirect_that_leads_nowhere_says_so(scheme, location, complaint):
    read = {"http": sse.read, "ws": websocket.read}[scheme]
    async with event_server(*[redirect(location)] * 21) as peer:
        with pytest.raises(st.Error, match=complaint):
            await read(peer.url.replace("http", scheme))
