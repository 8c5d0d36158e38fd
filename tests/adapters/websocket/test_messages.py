"""How messages become rows."""

import gzip
import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import websocket
from streamtable.functions import starts_with
from tests.adapters.websocket.peers import QUICK, numbered, raw, read_once, server, stay

pytestmark = pytest.mark.usefixtures("no_leaks")


def in_fragments(*parts):
    return lambda client: client.send(parts)


async def test_a_message_is_an_object_or_an_array_as_text_or_binary_whole_or_in_fragments():
    script = [
        {"n": 1},
        numbered(2, 3),
        "[]",
        b'{"n": 4}',
        in_fragments('{"n"', ": ", "5}"),
        in_fragments(b'{"n"', b": 6}"),
        '{\n  "n": 7\n}',
        # A character split between fragments, with a ping in the middle.
        raw(b'\x01\x08{"n": "\xc3' + b"\x89\x00" + b'\x80\x03\xa9"}'),
    ]
    assert await read_once(script) == numbered(1, 2, 3, 4, 5, 6, 7, "é")


async def test_a_schema_reads_numeric_text_and_exact_decimals():
    message = '{"price": "7.6110", "size": 0.10000000000000000001, "id": "12", "other": []}'
    schema = {"price": float, "size": Decimal, "id": int, "absent": str}
    assert await read_once([message], schema=schema) == [
        {"price": 7.611, "size": Decimal("0.10000000000000000001"), "id": 12, "absent": None}
    ]


@pytest.mark.parametrize("schema", [None, {"n": int}])
async def test_garbage_is_a_bad_row_that_neither_joins_nor_harms_its_neighbours(schema):
    garbage = ['{"n":', "9}", '{"n": 8}, "m": 9}', "", "42", "null", "[1]", b"\xff\x00", "<html>"]
    script = [step for n, bad in enumerate(garbage) for step in ({"n": n}, bad)]
    bad_rows = []
    rows = await read_once([*script, raw(b"\x81\x01\xfe")], bad_rows.append, schema=schema)
    assert rows == numbered(*range(len(garbage)))
    assert [error.row for error in bad_rows] == [*garbage, b"\xfe"]
    assert bad_rows[0].place.startswith("ws://127.0.0.1:")


async def test_bad_messages_are_skipped_with_a_warning_by_default(caplog):
    async with server([{"n": "x"}, {"n": 2}]) as peer:
        assert await websocket.read(peer.url, schema={"n": int}, reconnect=False) == numbered(2)
    assert "Bad row in ws://127.0.0.1" in caplog.text


@pytest.mark.parametrize("decode", [None, json.loads])
async def test_a_bare_ping_or_pong_is_not_a_bad_row(decode):
    script = ["pong", {"n": 1}, "PING", b"pong", "pong\n"]
    assert await read_once(script, decode=decode) == numbered(1)


@pytest.mark.parametrize("schema", [None, {"n": int}])
async def test_a_message_nested_too_deeply_is_a_bad_row(schema):
    bad_rows = []
    script = ['{"x":' + "[" * 200_000, {"n": 1}]
    assert await read_once(script, bad_rows.append, schema=schema) == numbered(1)
    assert "nested deeper" in str(*bad_rows)


async def test_a_six_megabyte_message_is_read_with_or_without_tls(certificate):
    messages = numbered(1, "x" * 6_000_000, 2)
    assert await read_once(messages) == messages
    async with server(messages, ssl=certificate.server) as peer:
        assert await websocket.read(peer.url, ssl=certificate.client, reconnect=False) == messages


async def test_a_frame_past_the_default_limit_is_refused_by_its_header_alone():
    header = b"\x81\x7f" + (16 * 2**20 + 1).to_bytes(8)
    with pytest.raises(st.Error, match="limit of 16,777,216 bytes; max_size="):
        await read_once([raw(header), stay])


@pytest.mark.parametrize("large", [{"n": "x" * 200}, in_fragments(*["x" * 60] * 3)])
async def test_a_message_past_the_limit_is_a_bad_row_and_costs_the_connection(large):
    bad_rows = []
    async with server([{"n": 1}, large, stay], [{"n": 2}, stay]) as peer:
        table = websocket.read(peer.url, max_size=100, backoff=QUICK).limit(2)
        assert await table.collect(on_error=bad_rows.append) == numbered(1, 2)
    assert "limit of 100 bytes" in str(*bad_rows)
    assert peer.connections[0].close_code == 1009


async def test_decode_gives_a_row_or_rows_or_json_text_or_nothing():
    def decode(frame):
        if isinstance(frame, bytes):
            return gzip.decompress(frame)
        numbers = frame.split()
        return None if not numbers else {"n": frame} if len(numbers) == 1 else numbered(*numbers)

    script = ["1", "", "2 3", gzip.compress(b'{"n": 4}'), b"not gzip", "5"]
    bad_rows = []
    rows = await read_once(script, bad_rows.append, decode=decode, schema={"n": int})
    assert rows == numbered(1, 2, 3, 4, 5)
    assert [type(error.cause) for error in bad_rows] == [gzip.BadGzipFile]


async def test_reply_answers_a_frame_which_is_then_a_row_only_if_it_can_be():
    answers = []

    async def hear(client):
        answers.append(await client.recv())

    def reply(frame):
        return "PONG 7" if frame == "PING 7" else {"ack": 1} if frame == '{"n": 1}' else None

    rows = await read_once(["PING 7", hear, {"n": 1}, hear, {"n": 2}], reply=reply)
    assert (rows, answers) == (numbered(1, 2), ["PONG 7", '{"ack":1}'])


async def test_a_reply_that_raises_is_warned_of_and_costs_no_row(caplog):
    assert await read_once([{"n": 1}], reply=lambda frame: json.loads(frame)["ping"]) == numbered(1)
    assert "reply= failed" in caplog.text
    assert "KeyError" in caplog.text


@pytest.mark.parametrize(
    "options",
    [{}, {"schema": {"n": int}}, {"decode": lambda frame: json.loads(frame).get("n") and frame}],
)
async def test_fail_on_ends_the_job_and_quotes_the_server_after_the_rows_before(options):
    error = {"type": "error", "n": None if "decode" in options else "no such product"}
    rows = []
    async with server([{"n": 1}, error, {"n": 2}, stay]) as peer:
        table = websocket.read(peer.url, fail_on=col("type") == "error", **options)
        with pytest.raises(st.Error) as raised:
            await table.select("n").into(rows.append)
    assert json.dumps(error) in str(raised.value)
    assert (rows, len(peer.connections)) == (numbered(1), 1)


async def test_fail_on_sees_what_decode_makes_of_a_frame_that_is_not_json():
    with pytest.raises(st.Error, match="ERR denied"):
        await read_once(
            ["OK", "ERR denied"],
            decode=lambda frame: {"text": frame},
            fail_on=starts_with(col("text"), "ERR"),
        )


@pytest.mark.parametrize("schema", [None, {"n": int}])
async def test_received_at_adds_the_time_of_arrival(schema):
    before = datetime.now(UTC)
    async with server([numbered(1, 2)], [{"n": 3}], [{"n": 4}]) as peer:
        table = websocket.read(peer.url, schema=schema, received_at="at", reconnect=False)
        rows = [*await table, *await table.select("at")]
        assert await table.select("n") == numbered(4)
    assert [list(row) for row in rows] == [["n", "at"], ["n", "at"], ["at"]]
    assert before <= rows[0]["at"] == rows[1]["at"] <= rows[2]["at"] <= datetime.now(UTC)
