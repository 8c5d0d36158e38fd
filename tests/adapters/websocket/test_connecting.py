"""Connecting, subscribing, and coming back after a server misbehaves."""

import asyncio
import base64
import contextlib
import re
import socket
import time
from datetime import datetime
from decimal import Decimal

import pytest
from websockets.server import ServerProtocol

import streamtable as st
from streamtable.adapters import websocket
from streamtable.adapters.websocket import client as client_module
from streamtable.adapters.websocket import dialing
from tests.adapters.websocket.peers import (
    QUICK,
    abort,
    close,
    counter,
    numbered,
    raw,
    read_once,
    refusing,
    reset,
    server,
    stay,
    tcp_server,
    text_frames,
)
from tests.docs import block, execute
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("no_leaks")

ENDINGS = {
    "abort": ([abort], "lost without a close"),
    "reset": ([reset], "lost without a close"),
    "going away": ([close(1001)], "code 1001"),
    "a code of its own": ([close(4008, "too\nslow")], r"code 4008: too\\nslow"),
    "half a frame": ([raw(b'\x81\x20{"n"'), abort], "lost without a close"),
    "half a message": ([raw(b'\x01\x04{"n"'), abort], "lost without a close"),
    "unknown opcode": ([raw(b"\x83\x00"), stay], "broke the websocket protocol"),
    "stray fragment": ([raw(b"\x80\x01x"), stay], "broke the websocket protocol"),
}


def hearing(heard, count=1):
    async def hear(client):
        heard.extend([await client.recv() for _ in range(count)])

    return hear


@pytest.mark.parametrize("ending", [*ENDINGS, "normal"])
async def test_any_end_reconnects_and_subscribes_again_and_costs_no_row(ending):
    heard, rows = [], []
    steps = ENDINGS.get(ending, [[]])[0]
    first = [hearing(heard, 3), *numbered(1, 2), *steps]
    async with server(first, [hearing(heard, 3), {"n": 3}, stay]) as peer:
        table = websocket.read(peer.url, subscribe=[{"op": "a"}, "b", b"c"], backoff=QUICK)
        async with st.start(table.into(rows.append)) as job:
            await eventually(lambda: len(rows) == 3)
            assert (counter(job, "reconnects"), job.stats().bad_rows) == (1, 0)
    assert rows == numbered(1, 2, 3)
    assert heard == ['{"op":"a"}', "b", b"c"] * 2


@pytest.mark.parametrize("ending", ENDINGS)
async def test_without_reconnect_an_abnormal_end_raises_after_its_rows(ending):
    steps, complaint = ENDINGS[ending]
    rows = []
    async with server([{"n": 1}, *steps]) as peer:
        with pytest.raises(st.Error, match=complaint):
            await websocket.read(peer.url, reconnect=False).into(rows.append)
    assert rows == numbered(1)


async def test_a_close_with_no_code_is_normal():
    assert await read_once([{"n": 1}, raw(b"\x88\x00"), stay]) == numbered(1)


async def test_distinct_removes_what_a_server_repeats_after_a_reconnect():
    async with server([*numbered(1, 2, 3), abort], [*numbered(2, 3, 4), stay]) as peer:
        table = websocket.read(peer.url, backoff=QUICK).distinct("n", within="1m")
        assert await table.limit(4) == numbered(1, 2, 3, 4)


async def test_stale_after_leaves_a_server_that_only_pings(caplog):
    async with server([{"n": 1}, stay], [{"n": 2}, stay], ping_interval=0.01) as peer:
        table = websocket.read(peer.url, stale_after="200ms", backoff=QUICK)
        assert await table.limit(2) == numbered(1, 2)
    assert "has sent nothing for 200ms" in caplog.text


async def test_a_quiet_server_is_pinged_and_left_only_once_it_stops_answering(monkeypatch):
    monkeypatch.setattr(client_module, "PING_SECONDS", 0.1)

    async def quiet(client):
        await asyncio.sleep(0.35)

    async def play_dead(client):
        client.transport.pause_reading()
        await client.wait_closed()

    rows = []
    async with server([quiet, {"n": 1}, play_dead]) as peer:
        with pytest.raises(st.Error, match="has not answered a ping"):
            await websocket.read(peer.url, reconnect=False).into(rows.append)
    assert rows == numbered(1)


async def test_the_servers_pings_are_answered():
    async def ping(client):
        await (await client.ping(b"there?"))

    assert await read_once([ping, {"n": 1}]) == numbered(1)


async def test_subscriptions_can_be_paced_while_rows_arrive():
    heard = []
    began = time.monotonic()
    script = [hearing(heard), {"n": 1}, hearing(heard, 2)]
    assert await read_once(script, subscribe=["a", "b", "c"], subscribe_every="50ms") == numbered(1)
    assert heard == ["a", "b", "c"]
    assert time.monotonic() - began >= 0.095


async def test_a_failed_first_connection_raises():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        with pytest.raises(st.Error, match=r"Cannot connect to ws://127.*connection refused"):
            await websocket.read(f"ws://127.0.0.1:{bound.getsockname()[1]}")


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (b"", "hung up without answering"),
        (b"HTTP/1.1 200 OK\r\n\r\n", "did not answer as a websocket server"),
        (b"SSH-2.0\r\n\r\n", "did not answer as a websocket server"),
        (b"HTTP/1.0 404 Not Found\r\n\r\n", "HTTP 404 Not Found. Check the URL"),
        (b"HTTP/1.1 520 Unknown\r\n\r\n", "HTTP 520"),
        (b"HTTP/1.1 302 Found\r\n\r\n", "redirects to no valid URL"),
        (b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\n\r\n", "did not answer as a websocket"),
        (None, "no answer within"),
    ],
)
async def test_a_failed_handshake_says_why(answer, complaint, monkeypatch):
    async def handle(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        await reader.read() if answer is None else writer.write(answer)

    if answer is None:
        monkeypatch.setattr(dialing, "OPEN_SECONDS", 0.3)
    async with tcp_server(handle) as url:
        with pytest.raises(st.Error, match=complaint):
            await websocket.read(url)


@pytest.mark.parametrize("status", [401, 403, 404])
async def test_a_refusal_that_retrying_cannot_fix_raises_on_a_reconnect_too(status):
    async with server([{"n": 1}], process_request=refusing(None, (status, {}))) as peer:
        with pytest.raises(st.Error, match=f"HTTP {status}"):
            await websocket.read(peer.url, backoff=QUICK)


async def test_other_refusals_are_retried_no_sooner_than_retry_after():
    refuse = refusing(None, (503, {}), (429, {"Retry-After": "0.3"}))
    began = time.monotonic()
    async with server([{"n": 1}], [{"n": 2}, stay], process_request=refuse) as peer:
        assert await websocket.read(peer.url, backoff=QUICK).limit(2) == numbered(1, 2)
    assert time.monotonic() - began >= 0.3


async def test_a_403_that_says_when_to_come_back_is_not_final():
    refuse = refusing(None, (403, {"Retry-After": "0"}))
    async with server([{"n": 1}], [{"n": 2}, stay], process_request=refuse) as peer:
        assert await websocket.read(peer.url, backoff=QUICK).limit(2) == numbered(1, 2)


@pytest.mark.parametrize("values", [["keep-alive, Upgrade"], ["UPGRADE,x"], ["x", "Upgrade"]])
@pytest.mark.parametrize("secure", [False, True])
async def test_the_connection_header_may_list_more_than_upgrade(values, secure, certificate):
    def answer(client, request, response):
        del response.headers["Connection"]
        for value in values:
            response.headers["Connection"] = value

    tls = {"ssl": certificate.server} if secure else {}
    async with server([{"n": 1}], process_response=answer, **tls) as peer:
        table = websocket.read(peer.url, reconnect=False, ssl=certificate.client)
        assert await table == numbered(1)


async def test_messages_in_the_packet_of_the_handshake_are_read():
    async def handle(reader, writer):
        protocol = ServerProtocol()
        protocol.receive_data(await reader.readuntil(b"\r\n\r\n"))
        answer = protocol.accept(*protocol.events_received()).serialize()
        writer.write(answer + text_frames(numbered(*range(20_000))) + b"\x88\x00")
        with contextlib.suppress(ConnectionError):
            await reader.read()

    async with tcp_server(handle) as url:
        assert await websocket.read(url, reconnect=False) == numbered(*range(20_000))


@pytest.mark.parametrize("reason", ["slow", "refused"])
async def test_the_coinbase_recipe_reconnects_unless_its_subscription_failed(reason, caplog):
    words = {"slow": "ErrSlowConsume", "refused": "Failed to subscribe"}[reason]
    trades = [
        {"type": "match", "product_id": "A", "trade_id": n, "size": n, "time": 1_700_000_000 + n}
        for n in (1, 2, 600)
    ]
    first = [[trades[0], {"type": "error", "message": words}], stay]
    async with server(first, [*trades[1:], stay]) as peer:
        recipe = block("docs/adapters.md", "coinbase.com").partition("async for")[0]
        names = {}
        await execute(re.sub(r"wss://[^\"]+", peer.url, recipe), names)
        if reason == "refused":
            with pytest.raises(st.Error, match=words):
                await names["volumes"].limit(1)
        else:
            assert await names["volumes"].select("volume").limit(1) == [{"volume": 3}]
            assert words in caplog.text


async def test_without_reconnect_a_message_that_calls_for_one_raises():
    with pytest.raises(st.Error, match=r"sent an error message.*busy"):
        await read_once([{"busy": True}], reconnect_on=st.col("busy"))


async def test_wss_verifies_the_certificate_and_takes_a_context(certificate):
    async with server([{"n": 1}], ssl=certificate.server) as peer:
        with pytest.raises(st.Error, match=r"certificate is not trusted.*ssl="):
            await websocket.read(peer.url)
        table = websocket.read(peer.url, ssl=certificate.client, reconnect=False)
        assert await table == numbered(1)


async def test_a_tls_handshake_that_is_cut_off_raises_and_logs_nothing(certificate, caplog):
    async with tcp_server(lambda reader, writer: reader.read(10_000)) as url:
        with pytest.raises(st.Error, match="hung up during the TLS handshake"):
            await websocket.read(url.replace("ws", "wss"), ssl=certificate.client)
    assert caplog.records == []


async def test_a_login_in_the_url_becomes_basic_authorisation():
    async with server([]) as peer:
        await websocket.read(peer.url.replace("//", "//ann:p%40ss@"), reconnect=False)
    headers = peer.connections[0].request.headers
    assert headers["Authorization"] == "Basic " + base64.b64encode(b"ann:p@ss").decode()
    assert headers["Host"] == peer.url.removeprefix("ws://")


async def test_functions_are_called_before_each_connection_with_the_whole_last_row():
    heard, tokens = [], iter("AB")
    first = [hearing(heard), [{"n": 1, "id": "7"}, {"n": 2, "id": "8"}], "garbage", "[]", abort]

    async def subscribe(last):
        return {"after": last and last["id"]}

    async with server(first, [hearing(heard), {"n": 3}, stay]) as peer:
        table = websocket.read(
            lambda last: f"{peer.url}/{last['id'] if last else 'start'}",
            headers=lambda: {"X-Token": next(tokens)},
            subscribe=subscribe,
            schema={"n": int, "id": int},
            backoff=QUICK,
        )
        assert await table.select("n").limit(3) == numbered(1, 2, 3)
    requests = [client.request for client in peer.connections]
    assert [(r.path, r.headers["X-Token"]) for r in requests] == [("/start", "A"), ("/8", "B")]
    assert heard == ['{"after":null}', '{"after":8}']


async def test_a_functions_network_error_is_retried_and_its_other_errors_end_the_job():
    outcomes = iter([None, ConnectionError("down"), None, KeyError("bug")])

    def headers():
        if (error := next(outcomes)) is not None:
            raise error

    async with server([], []) as peer:
        with pytest.raises(KeyError, match="bug"):
            await websocket.read(peer.url, headers=headers, backoff=QUICK)
    assert len(peer.connections) == 2


async def test_a_restarted_job_gives_its_function_the_last_row_before_the_stop(tmp_path):
    seen, totals = [], []

    async def run(script, results):
        async with server([*script, stay]) as peer:
            table = websocket.read(
                peer.url, subscribe=seen.append, schema={"n": int, "p": Decimal}, received_at="at"
            )
            flow = table.select(total=st.col("n").sum()).into(totals.append)
            async with st.start(flow, checkpoint=tmp_path / "state.db"):
                await eventually(lambda: len(totals) == results)

    await run([{"n": 1, "p": "0.1"}, {"n": 2, "p": "0.20"}], 2)
    await run([{"n": 4}], 3)
    assert isinstance(seen[1].pop("at"), datetime)
    assert seen == [None, {"n": 2, "p": Decimal("0.20")}]
    assert totals[-1] == {"total": 7}


async def test_a_job_is_waiting_for_a_connection_until_it_has_one_again():
    allowed = asyncio.Event()

    async def url(last):
        if last:
            await allowed.wait()
        return peer.url

    async with server([{"n": 1}]) as peer:
        table = websocket.read(url, backoff=QUICK)
        async with st.start(table.into(lambda row: None)) as job:

            def waits_for(what):
                return job.stats().rows_in and job.stats().stages[0].waiting_for == what

            await eventually(lambda: waits_for("a connection"))
            allowed.set()
            await eventually(lambda: waits_for("rows"))
