"""What is no character is read as U+FFFD, with a warning, and costs no row."""

import json

import pytest

import streamtable as st
from streamtable.adapters import files

FORMS = {
    "a.log": b"%b\n%b\nend\n",
    "a.csv": b'line,n\n%b,1\n"%b",2\nend,3\n',
    "a.jsonl": b'{"line": "%b"}\n{"line": "%b"}\n{"line": "end"}\n',
    "a.json": b'[{"line": "%b"}, {"line": "%b"}, {"line": "end"}]',
}


def texts(path, **options):
    return [row["line"] for row in st.run_sync(files.read(path, **options))]


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize(
    ("first", "stray", "read"),
    [
        ("née", b"a \x81 b", "a \ufffd b"),
        ("née", b"n\xc3\xa9e \xff", "née \ufffd"),
        ("plain", b"n\xc3\xa9e \xff", "née \ufffd"),
        ("plain", b"a \x81 b", "a \ufffd b"),
        ("plain", b"cut \xf0\x9f\x98", "cut \ufffd"),
        ("plain", b"n\xe9e", "née"),
    ],
)
def test_a_stray_byte_costs_no_row_and_is_warned_of(save, caplog, name, first, stray, read):
    path = save(name, FORMS[name] % (first.encode(), stray))
    assert texts(path) == [first, read, "end"]
    assert f"{name} has bytes that are not" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_half_a_character_costs_no_row_in_any_form_of_unicode(save, caplog, encoding):
    path = save("a.log", "one\ncut \ud83d\nend\n".encode(encoding, "surrogatepass"))
    assert texts(path) == ["one", "cut \ufffd", "end"]
    assert "U+FFFD" in caplog.text


@pytest.mark.parametrize("schema", [None, {"line": str}])
@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_half_an_escaped_emoji_is_replaced_and_whole_ones_are_kept(save, caplog, name, schema):
    halves = "😀 \\ud83d \ud83d", "\ude00 NaN"
    path = save(name, FORMS[name] % tuple(json.dumps(text)[1:-1].encode() for text in halves))
    assert texts(path, schema=schema) == ["😀 \\ud83d \ufffd", "\ufffd NaN", "end"]
    assert "half of a character" in caplog.text


def test_ordinary_windows_1252_is_not_warned_of(save, caplog):
    assert texts(save("a.log", "née\n£1\n".encode("cp1252"))) == ["née", "£1"]
    assert not caplog.text
