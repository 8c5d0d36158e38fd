"""Encodings, wherever an input is cut into blocks."""

import pytest

import streamtable as st
from streamtable.adapters import files
from streamtable.adapters.files.charsets import Charset

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]


def lines(path, **options):
    return [row["line"] for row in st.run_sync(files.read(path, format="lines", **options))]


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("text", ["k", "k,v😀\n€,é\n"])
def test_unicode_is_read_wherever_its_first_block_ends(encoding, text):
    data = text.encode(encoding)
    for cut in range(len(data)):
        blocks = Charset(None, "a").transcoded(iter([data[:cut], b"", data[cut:]]))
        assert b"".join(blocks).decode() == text


@pytest.mark.parametrize(
    "text", ["é", "£1\n£2", "AÇÃO\nJOÃO", "pää\njää", "x\n" * 2**19 + "€"], ids=len
)
def test_windows_1252_is_read_however_short_the_file_or_late_its_first_accent(save, text):
    assert lines(save("a", text.encode("cp1252")))[-1] == text.split()[-1]


def test_a_stray_byte_does_not_garble_a_file_of_utf_8(save):
    path, errors = save("a.csv", "k\né\nü\n".encode() + b"\xe9\n"), []
    assert st.run_sync(files.read(path).collect("tuples", on_error=errors.append)) == [
        ("é",),
        ("ü",),
        ("\ufffd",),
    ]
    assert not errors


@pytest.mark.parametrize("zeros", [193, 195, 400])
def test_a_log_that_starts_with_a_hole_is_not_taken_for_utf_32(save, zeros):
    assert lines(save("a.log", b"\0" * zeros + b"\nstarted\n"))[-1] == "started"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_with_no_mark_need_not_start_with_a_latin_letter(save, encoding):
    assert lines(save("a", "№ of the order\n1\n".encode(encoding))) == ["№ of the order", "1"]


@pytest.mark.parametrize("first", ["a\0b", "\0ab"])
def test_one_zero_byte_does_not_make_a_file_utf_16(save, first):
    assert lines(save("a.log", f"{first}\nstarted again\n".encode())) == [first, "started again"]
