import json

import pytest

import streamtable as st
from streamtable.adapters import sockets, websocket
from tests.support import eventually

CASES = [({"a": int}, {"a": "x"}), ({"a": int}, None), (None, 5)]


def message(bad):
    return json.dumps([{"a": 1}, bad, {"a": 3}, bad]) + "\n"


@pytest.mark.parametrize(("schema", "bad"), CASES)
async def test_a_bad_row_in_a_websocket_message_leaves_its_neighbours(schema, bad, tmp_path):
    (tmp_path / "feed.jsonl").write_text(message(bad))
    errors = []
    table = websocket.read(
        websocket.replay(tmp_path / "feed.jsonl"), schema=schema, received_at="at"
    )
    rows = await table.collect(on_error=errors.append)
    assert [(row["a"], row["at"] is None) for row in rows] == [(1, False), (3, False)]
    assert [json.loads(error.row) for error in errors] == [bad, bad]


@pytest.mark.parametrize(("schema", "bad"), CASES)
async def test_a_bad_row_in_a_line_on_a_socket_leaves_its_neighbours(schema, bad):
    addresses, rows, errors = [], [], []
    table = sockets.listen("tcp://:0", schema=schema, on_listen=addresses.append)
    async with st.start(table.into(rows.append), on_error=errors.append):
        await eventually(lambda: addresses)
        line = st.from_rows([{"line": message(bad).strip()}])
        await line.into(sockets.write(addresses[0], format="lines"))
        await eventually(lambda: len(rows) == len(errors) == 2)
    assert rows == [{"a": 1}, {"a": 3}]
    assert [error.row for error in errors] == [bad, bad]


@pytest.mark.parametrize("asked", [True, False])
async def test_arrays_of_plain_values_are_rows_only_for_a_source_that_asks(asked, tmp_path):
    (path := tmp_path / "feed.jsonl").write_text(text := '[7, "a"]\n')
    addresses, rows, errors = [], [], []
    tables = (
        websocket.read(websocket.replay(path), arrays_as_rows=asked),
        sockets.listen("tcp://:0", on_listen=addresses.append, arrays_as_rows=asked),
    )
    async with st.start([table.into(rows.append) for table in tables], on_error=errors.append):
        await eventually(lambda: addresses)
        await st.from_rows([{"line": text.strip()}]).into(
            sockets.write(addresses[0], format="lines")
        )
        await eventually(lambda: len(rows if asked else errors) == 2)
    assert rows == [{"column_1": 7, "column_2": "a"}] * 2 * asked
