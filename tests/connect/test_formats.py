"""The readers that files and connections share."""

import math
from decimal import Decimal

import pytest

import streamtable as st
from streamtable.connect import Decoder, parse_schema
from streamtable.connect.formats import (
    CsvReader,
    LineSplitter,
    TooLong,
    encoder_for,
    message_reader,
)


def rows(format, *messages, schema=None):
    decoder = Decoder(schema and parse_schema(schema))
    read = message_reader(format, decoder, list(schema or ()))
    return [decoder.as_dict(record) for message in messages for record in read(message)]


@pytest.mark.parametrize(
    ("line", "values"),
    [
        (b"1,2.5", [1, 2.5]),
        (b" a , 1 ", ["a ", "1 "]),
        (b'\tx, " y "\r', ["\tx", " y "]),
        (b",", [None, None]),
        (b'"",NA', [None, None]),
        (b"true,2024-03-04", ["true", "2024-03-04"]),
        (b"007,null", ["007", "null"]),
        (b'"a" ,"b" and c', ["a", '"b" and c']),
        (b"1,2,,", [1, 2]),
    ],
)
def test_a_message_of_csv_is_a_row_at_once_with_each_cell_typed_by_itself(line, values):
    assert rows("csv", b"k,v", line) == [dict(zip("kv", values, strict=True))]


def test_a_repeated_header_is_no_row():
    assert rows("csv", b"k", b"1", b"k", b" ", b"2") == [{"k": 1}, {"k": 2}]


def test_an_open_quote_waits_for_more_only_if_more_can_come():
    reader = CsvReader(names=["k", "v"])
    assert list(reader.rows(b'"a\n', final=False)) == []
    assert [row.cells for row in reader.rows(b'"a\nb", 1 \n', final=False)] == [["a\nb", "1"]]
    assert "no closing one" in str(next(reader.rows(b'"a\n')).fault)


def test_pythons_floats_let_nothing_else_through():
    message = b'{"x": NaN, "price": 1e9999999999999999999999}'
    with pytest.raises(ValueError, match="malformed"):
        rows("jsonl", message, schema={"x": float, "price": Decimal})


def test_a_number_outside_the_schema_need_not_fit_a_decimal():
    message = b'{"x": Infinity, "price": "1.5", "y": 1e9999999999999999999999}'
    assert rows("jsonl", message, schema={"x": float, "price": Decimal}) == [
        {"x": math.inf, "price": Decimal("1.5")}
    ]


@pytest.mark.parametrize("form", [b"%b", b"[%b]", b"\xef\xbb\xbf%b"])
def test_json_may_have_pythons_floats_and_keeps_its_decimals(form):
    message = form % b'{"x": -Infinity, "price": 0.12345678901234567890}'
    assert rows("jsonl", message, schema={"x": float, "price": Decimal}) == [
        {"x": -math.inf, "price": Decimal("0.12345678901234567890")}
    ]


def test_a_long_line_is_reported_once_and_before_its_end():
    lines = LineSplitter(limit=4)
    assert [type(line) for line in lines.split(b"ab\ncdefg")] == [bytes, TooLong]
    assert lines.split(b"hijklmn\nop\nq") == [b"op"]
    assert lines.unfinished() == b"q"


@pytest.mark.parametrize("format", ["jsonl", "csv", "lines"])
def test_what_is_encoded_is_read_back(format):
    written, encoder = [{"line": 'a, "b"'}, {"line": "é"}], encoder_for(format, ["line"])
    data = encoder.opening() + encoder.encode(written) + encoder.closing()
    assert rows(format, *data.splitlines()) == written


def test_an_unknown_format_is_refused():
    with pytest.raises(st.PlanError, match="format must be one of"):
        encoder_for("xml")
    with pytest.raises(st.PlanError, match="format must be one of"):
        rows("xml")
