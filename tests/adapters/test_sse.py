import logging
import time

import pytest

import streamtable as st
from streamtable.adapters import sse
from tests import docs
from tests.adapters.event_server import DONE, HOLD, STREAM, event_server, status
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("no_leaks")

QUICK = ("1ms", "2ms")
EVERYTHING = (
    "\ufeff: a comment\n"
    'data: {"n":1}\n\n'
    'event: other\ndata:{"n":\ndata: 2}\nunknown: field\n\n'
    "id: 5\n\n"
    'data: [{"n":3},{"n":4,"é":"é"}]\n\n'
    'data: {"n":"an event that never ends"}\n'
)


def event(n):
    return b'id: %d\ndata: {"n":%d}\n\n' % (n, n)


async def numbers(url, **options):
    return [row["n"] for row in await sse.read(url, backoff=QUICK, **options)]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("size", [1, 1000])
async def test_events_are_the_same_for_any_line_ending_and_packet_size(line_end, size):
    text = EVERYTHING.replace("\n", line_end).encode()
    async with event_server(
        [STREAM, *(text[at : at + size] for at in range(0, len(text), size))]
    ) as server:
        assert await numbers(server.url, reconnect=False) == [1, 2, 3, 4]


@pytest.mark.parametrize(("events", "expected"), [("other", [2]), (["message"], [1, 3, 4])])
async def test_events_can_be_chosen_by_type(events, expected):
    async with event_server([STREAM, EVERYTHING.encode()]) as server:
        assert await numbers(server.url, events=events, reconnect=False) == expected


async def test_each_connection_resumes_after_the_last_whole_event_until_a_204():
    cut_off = [STREAM, event(1), b'data: {"n":2}\n\n', b'id: 9\ndata: {"n"']
    answers = (cut_off, [status(503)], [STREAM, event(3)], [STREAM, b"id\n\n"], [DONE])
    async with event_server(*answers) as server:
        assert await numbers(server.url, headers={"X-Key": "k"}) == [1, 2, 3]
    assert [seen.get("last-event-id") for seen in server.requests] == [None, "1", "1", "3", None]
    assert {seen["x-key"] for seen in server.requests} == {"k"}


async def test_a_checkpoint_keeps_the_last_event_id(tmp_path):
    async with event_server([STREAM, event(7), HOLD], [STREAM, event(8)], [DONE]) as server:
        rows = []
        flow = sse.read(server.url, backoff=QUICK).into(rows.append)
        async with st.start(flow, checkpoint=tmp_path / "state.db"):
            await eventually(lambda: rows)
        await st.run(flow, checkpoint=tmp_path / "state.db")
    assert (rows, server.requests[1]["last-event-id"]) == ([{"n": 7}, {"n": 8}], "7")


async def test_the_servers_retry_sets_the_least_wait():
    async with event_server([STREAM, b"retry: 300\nretry: soon\n\n"], [DONE]) as server:
        began = time.monotonic()
        await numbers(server.url)
        assert time.monotonic() - began >= 0.29


async def test_a_silent_connection_is_replaced():
    silent = [STREAM, event(1), HOLD]
    async with event_server(silent, [STREAM, event(2)], [DONE]) as server:
        assert await numbers(server.url, stale_after="500ms") == [1, 2]


async def test_without_reconnecting_a_broken_stream_raises():
    chunked = STREAM.replace(b"Connection: close", b"Transfer-Encoding: chunked")
    async with event_server([chunked, b"ff\r\ndata"]) as server:
        with pytest.raises(st.Error, match="Lost http://127"):
            await numbers(server.url, reconnect=False)


@pytest.mark.parametrize(
    "bad",
    [b"data: not JSON\n", b"data: " + b"1" * 200 + b"\n", b"data: [0,0,0,0]\n" * 50],
    ids=["text", "long line", "many lines"],
)
async def test_a_bad_event_is_one_bad_row(bad):
    errors = []
    async with event_server([STREAM, event(1), bad + b"\n", event(2)]) as server:
        table = sse.read(server.url, max_size=100, reconnect=False)
        assert await table.collect(on_error=errors.append) == [{"n": 1}, {"n": 2}]
    [error] = errors
    assert ("max_size=100" in str(error)) == (len(bad) > 100)


async def test_an_endless_event_is_refused_before_its_end():
    async with event_server([STREAM, b"data: " + b"1" * 200, HOLD]) as server:
        with pytest.raises(st.RowError, match="max_size=100"):
            await sse.read(server.url, max_size=100).collect(on_error="raise")


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([[status(503)]], "HTTP 503"),
        ([[STREAM], [status(401)]], "HTTP 401"),
        ([[status(200)]], "not a stream of server-sent events"),
        ([[STREAM.replace(b"Connection: close", b"Content-Encoding: gzip")]], "compresses"),
        ([[]], "Cannot connect"),
    ],
)
async def test_a_refusal_raises_and_no_secret_shows(answers, message, caplog):
    caplog.set_level(logging.DEBUG)
    async with event_server(*answers) as server:
        url = f"{server.url.replace('//', '//me:SECRET@')}/SECRET0?key=SECRET"
        table = sse.read(url, headers={"X-Key": " SECRET "}, backoff=QUICK)
        with pytest.raises(st.Error, match=message) as caught:
            await table
    assert "SECRET" not in f"{caught.value!r} {caplog.text} {table.explain()}"


async def test_a_job_that_ends_early_closes_its_connection():
    async with event_server([STREAM, event(1), HOLD]) as server:
        assert await sse.read(server.url, schema={"n": float}).limit(1) == [{"n": 1.0}]


@pytest.mark.parametrize(
    "wrong",
    [
        {"url": "ws://127.0.0.1"},
        {"url": "http://127.0.0.1:port"},
        {"url": None},
        {"headers": {"X-Key": "a\nb"}},
        {"events": 3},
        {"stale_after": 30},
        {"ssl": False},
    ],
)
async def test_wrong_arguments_are_refused_at_the_call(wrong):
    with pytest.raises(st.PlanError):
        sse.read(**{"url": "http://127.0.0.1", **wrong})


async def test_the_wikimedia_recipe(capsys):
    def change(wiki, second, type="edit", domain="example.org"):
        row = {"meta": {"domain": domain}, "wiki": wiki, "type": type, "timestamp": second}
        position = b'[{"topic":"eqiad.mediawiki.recentchange","partition":0,"offset":%d}]' % second
        return b"event: message\nid: %b\ndata: %b\n\n" % (position, st.to_json(row).encode())

    edits = [change(wiki, 1_700_000_000 + n) for n, wiki in enumerate("abbcccdddd")]
    others = [change("a", 1_700_000_009, type="log"), change("a", 1_700_000_009, domain="canary")]
    async with event_server([STREAM, b":ok\n\n", *edits, *others * 5], [DONE]) as server:
        recipe = docs.block("docs/adapters.md", "stream.wikimedia.org")
        await docs.execute(recipe.replace("https://stream.wikimedia.org", server.url), {})
    assert capsys.readouterr().out.splitlines() == [
        str({"wiki": wiki, "edits": edits}) for wiki, edits in (("d", 4), ("c", 3), ("b", 2))
    ]
