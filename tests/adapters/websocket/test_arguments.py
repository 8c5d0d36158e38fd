"""Wrong arguments are refused at the call, and secrets are never shown."""

import asyncio
import ipaddress
import logging
import traceback

import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import websocket
from tests.adapters.websocket.peers import QUICK, close, read_once, refusing, server

URL = "ws://127.0.0.1:1"
SECRETS = ["Passw0rd-1", "Path-S3cret", "Query-S3cret", "Header-S3cret"]
HEADERS = {"Authorization": f"Bearer {SECRETS[3]}"}


def with_secrets(url):
    return url.replace("//", f"//me:{SECRETS[0]}@") + f"/ws/{SECRETS[1]}?token={SECRETS[2]}"


async def later(frame):
    pass


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: websocket.read("http://127.0.0.1"), "ws:// or wss://"),
        (lambda: websocket.read("trades.log"), r"websocket.replay\(path\)"),
        (lambda: websocket.read("ws://"), "no valid host"),
        (lambda: websocket.read("ws://127.0.0.1:port"), "no valid host"),
        (lambda: websocket.read(f"{URL}/?key={SECRETS[2]}\n"), "line break"),
        (lambda: websocket.read(lambda a, b: URL), "no argument, or one"),
        (lambda: websocket.read(URL, headers={"Key": f"{SECRETS[3]}\r\nA: b"}), "line break"),
        (lambda: websocket.read(URL, headers={f"Key: {SECRETS[3]}": ""}), "one word"),
        (lambda: websocket.read(URL, headers=SECRETS[3]), "must be a dict"),
        (lambda: websocket.read(URL, heartbeat="20s"), "a period and a message"),
        (lambda: websocket.read(URL, heartbeat=(20, "ping")), "needs a unit"),
        (lambda: websocket.read(URL, subscribe=asyncio.Queue()), "a Queue is not data"),
        (lambda: websocket.read(URL, subscribe=iter(SECRETS)), "subscribe.*not data"),
        (lambda: websocket.read(URL, subscribe=["a", later]), "a function is not data"),
        (lambda: websocket.read(URL, subscribe={"args": {SECRETS[0]: 1}.keys()}), "dict_keys"),
        (lambda: websocket.read(URL, subscribe={(1, 2): SECRETS[0]}), "cannot be encoded"),
        (lambda: websocket.write(URL, subscribe=SECRETS[0] + "\ud83d"), "half a character"),
        (lambda: websocket.write(URL, heartbeat=("1s", object())), "heartbeat.*not data"),
        (lambda: websocket.read(URL, reconnect_on="error"), "reconnect_on takes an expression"),
        (lambda: websocket.read(URL, stale_after=30), "needs a unit"),
        (lambda: websocket.read(URL, backoff="1s"), "first and the longest"),
        (lambda: websocket.read(URL, overflow="drop"), "drop_oldest"),
        (lambda: websocket.read(URL, max_size=0), "max_size"),
        (lambda: websocket.read(URL, ssl=False), "SSLContext"),
        (lambda: websocket.read(URL, decode=later), "plain function"),
        (lambda: websocket.read(URL, reply="pong"), "plain function"),
        (lambda: websocket.read(URL, fail_on=lambda row: True), "takes an expression"),
        (lambda: websocket.read(URL, fail_on=col("n").sum() > 1), "sum"),
        (lambda: websocket.read(URL, schema={"n": int}, fail_on=col("n")), "fail_on"),
        (lambda: websocket.read(URL, schema={"n": int}, received_at="n"), "another name"),
        (lambda: websocket.write("tcp://127.0.0.1:1"), "ws:// or wss://"),
        (lambda: websocket.replay("absent.log"), "no recording at absent.log"),
        (lambda: websocket.replay(__file__, speed=0), "above zero"),
        (lambda: websocket.listen("8000"), "port"),
        (lambda: websocket.listen(70_000), "65535"),
        (lambda: websocket.listen(0, host=""), "host"),
        (lambda: websocket.serve(0, origins=["example.com"]), "https://example.com"),
        (lambda: websocket.serve(0, authorize=SECRETS[3]), "takes a function"),
        (lambda: websocket.serve(0, overflow="block"), "drop_oldest"),
    ],
)
def test_a_wrong_argument_is_refused_at_the_call(call, complaint):
    with pytest.raises(st.PlanError, match=complaint) as raised:
        call()
    assert not any(secret in str(raised.value) for secret in SECRETS)


async def test_what_a_function_gives_as_a_subscription_is_checked_before_connecting():
    async with server([]) as peer:
        with pytest.raises(st.PlanError, match="a generator is not data"):
            await websocket.read(peer.url, subscribe=lambda: (word for word in "ab"))
    assert peer.connections == []


async def test_a_field_of_a_subscription_may_be_a_value_with_a_text_form():
    async def echo(client):
        await client.send(await client.recv())

    subscribe = {"ip": ipaddress.ip_address("::1")}
    assert await read_once([echo], subscribe=subscribe) == [{"ip": "::1"}]


ECHO = "bad key " + " ".join(SECRETS)


@pytest.mark.usefixtures("no_leaks")
@pytest.mark.parametrize(
    ("script", "answers"),
    [
        ([], [(401, {})]),
        ([], [(302, {"Location": f"ws://127.0.0.1:1/other?token={SECRETS[2]}"})]),
        ([close(4001, ECHO)], [None, (500, {}), (403, {})]),
        ([ECHO], [None, (403, {})]),
        ([ECHO.encode()], [None, (403, {})]),
        ([{"error": ECHO}], []),
    ],
)
async def test_a_token_is_in_no_log_error_or_repr_even_if_the_server_repeats_it(
    script, answers, caplog
):
    caplog.set_level(logging.NOTSET + 1)
    async with server(script, process_request=refusing(*answers)) as peer:
        url = with_secrets(peer.url)
        table = websocket.read(
            url, headers=HEADERS, backoff=QUICK, fail_on=col("error").is_not_null()
        )
        flow = table.into(print)
        job = st.start(flow)
        with pytest.raises(st.Error) as raised:
            await job
    sink = websocket.write(url, headers=HEADERS)
    things = [table, flow, job, job.stats(), sink, raised.value, raised.value.__context__]
    shown = " ".join(
        [
            caplog.text,
            repr(table.into(sink)),
            table.explain(code=True),
            *traceback.format_exception(raised.value),
            *map(repr, things),
            *map(str, things),
        ]
    )
    assert peer.url in str(raised.value)
    assert [secret for secret in SECRETS if secret in shown] == []
