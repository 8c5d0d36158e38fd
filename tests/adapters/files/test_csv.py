"""CSV as people save it."""

import csv
import gzip
import io
import logging
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

import streamtable as st
from streamtable import col
from streamtable.adapters import files
from tests.support import at

CLEAN = (
    "ts,city,zip,price,qty\n"
    "2024-03-04 09:30:00,Zürich,01234,1234.5,3\n"
    "2024-03-14 21:00:00,São Paulo,20002,-2.25,1200\n"
    "2024-03-14 23:15:00,Zürich,01234,,5\n"
)
ROWS = [
    dict(zip(("ts", "city", "zip", "price", "qty"), row, strict=True))
    for row in [
        (datetime(2024, 3, 4, 9, 30), "Zürich", "01234", 1234.5, 3),
        (datetime(2024, 3, 14, 21), "São Paulo", "20002", -2.25, 1200),
        (datetime(2024, 3, 14, 23, 15), "Zürich", "01234", None, 5),
    ]
]
SEMICOLONS = CLEAN.replace(",", ";")
COMMAS = SEMICOLONS.replace(".", ",")


def dated(format):
    text = CLEAN
    for row in ROWS:
        text = text.replace(str(row["ts"]), f'"{row["ts"]:{format}}"')
    return text


def quoted(separator):
    lines = (separator.join(f'"{c}"' for c in line.split(",")) for line in CLEAN.splitlines())
    return "\n".join(lines)


def xyz(*values):
    return [{"k": k, "v": v} for k, v in zip("xyz", values, strict=True)]


def rows_of(path, **options):
    return st.run_sync(files.read(path, **options))


SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": COMMAS,
    "thousands points": COMMAS.replace("1234,", "1.234,").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "thousands spaces": COMMAS.replace("1234,", "1\u00a0234,"),
    "typographic minus": CLEAN.replace("-2.25", "\u22122.25"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces round everything": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "all quoted": quoted(","),
    "all quoted, with spaces": quoted(" , "),
    "title": "Sales, by city\n\n" + CLEAN,
    "padded title": "Sales,,,,\n,,,,\n" + CLEAN,
    "export details": "Exported by,Ann\nOn,2024-04-01\n" + CLEAN,
    "comments": "# one, two, three, four, five\n" + CLEAN,
    "group names": "when,where,,what,how many\n" + CLEAN,
    "Excel's sep line": "sep=;\n" + SEMICOLONS,
    "blank rows": CLEAN.replace("\n", "\n\n   \n,,,,\n"),
    "an empty last column": CLEAN.replace("\n", ",\n"),
    "an empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "a separator after rows only": CLEAN.replace("\n", ",\n").replace("qty,", "qty"),
    "the header again": CLEAN.replace("1200\n", "1200\nts,city,zip,price,qty\n"),
    **{null: CLEAN.replace(",,", f",{null},") for null in ("NA", "N/A", "NULL", "\\N", "#N/A")},
    **{
        format: dated(format)
        for format in (
            "%Y-%m-%dT%H:%M", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%m/%d/%y %H:%M",
            "%d.%m.%Y %H:%M", "%Y/%m/%d %H:%M:%S", "%d %b %Y %H:%M", "%B %d, %Y, %I:%M %p",
            "%d-%b-%y %H:%M", "%a, %d %b %Y %H:%M:%S", "%d/%b/%Y:%H:%M:%S",
        )
    },
}  # fmt: skip


@pytest.mark.parametrize("form", SAVED)
def test_each_way_of_saving_gives_the_rows_of_the_clean_file(save, form, caplog):
    assert rows_of(save("sales.csv", SAVED[form])) == ROWS
    assert not caplog.records


def test_what_was_found_is_kept_on_the_source(save):
    path = save("a.csv", ("Sales\n" + SAVED["decimal commas"]).encode("cp1252"))
    source = files.read(path)._node.source
    found = source.paths, source.format, source.delimiter, source.header, source.decimal
    assert found == ([path], "csv", ";", 2, ",")
    assert (source.encoding, source.names) == ("cp1252", list(ROWS[0]))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1 -2 NA", [1, -2, None]),
        ("1 2.5 1e3", [1.0, 2.5, 1000.0]),
        ("1.234 2.345", [1.234, 2.345]),
        ("1 inf", [1.0, float("inf")]),
        ("123456789012345678901234567 1", [123456789012345678901234567, 1]),
        ("TRUE false NA", [True, False, None]),
        ("NA US NULL", ["NA", "US", "NULL"]),
        ("Nan Inf", ["Nan", "Inf"]),
        ("10001 01234", ["10001", "01234"]),
        ("+441234567890", ["+441234567890"]),
        ("1_000 0x1F", ["1_000", "0x1F"]),
        ("192.168.100.200", ["192.168.100.200"]),
        ("1.2.10 1.13.10", ["1.2.10", "1.13.10"]),
        ("2024-03-04 NA", [date(2024, 3, 4), None]),
        ("03.04.2024", [date(2024, 4, 3)]),
        ("2024-03-04 2024-03-04T01:00", [datetime(2024, 3, 4), datetime(2024, 3, 4, 1)]),
        ("2024-03-04T01:00Z", [datetime(2024, 3, 4, 1, tzinfo=UTC)]),
        ("2024-03-04T01:00+02:00", [datetime(2024, 3, 4, 1, tzinfo=timezone(timedelta(hours=2)))]),
        ("2024-03-04T01:00:00.123456789Z", ["2024-03-04T01:00:00.123456789Z"]),
        ("13/01/2024 01/13/2024", ["13/01/2024", "01/13/2024"]),
    ],
)
def test_a_column_gets_the_type_that_loses_nothing(save, cells, values):
    path = save("a.csv", "k,v\n" + "".join(f"k{n},{c}\n" for n, c in enumerate(cells.split())))
    found = [row["v"] for row in rows_of(path)]
    assert (found, list(map(type, found))) == (values, list(map(type, values)))


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("", []),
        ("a,b\n", []),
        ("name\nAnn Lee\nBo\n", [{"name": "Ann Lee"}, {"name": "Bo"}]),
        ("a,a,\nx,y,1\n", [{"a": "x", "a_2": "y", "column_3": 1}]),
        ("By,Ann,\nk,v,w\n" + "x,1,\n" * 3, [{"k": "x", "v": 1, "w": None}] * 3),
        (",v\n0,x\n", [{"column_1": 0, "v": "x"}]),
        ("k,2023,2024\nx,1,2\n", [{"k": "x", "2023": 1, "2024": 2}]),
        ("By,Ann\n\nk,v\nx,1\n", [{"k": "x", "v": 1}]),
        ("k,v\nx,1\n\ny,NA\nz,2\n", xyz(1, None, 2)),
        ("k,v\nx,a\n\ny,NA\nz,2\n", xyz("a", "NA", "2")),
        ("k,v\nx,a;b;c\ny,d;e;f\n", [{"k": "x", "v": "a;b;c"}, {"k": "y", "v": "d;e;f"}]),
        ('k,v\n" x ","a\r\n""b"""\n', [{"k": " x ", "v": 'a\r\n"b"'}]),
        ('k,v\n5" nail,"a" and b\n', [{"k": '5" nail', "v": '"a" and b'}]),
        ('"a\n{b}",\'\n1,2\n', [{"a\n{b}": 1, "'": 2}]),
    ],
)  # fmt: skip
def test_odd_shapes_keep_every_cell(save, text, rows):
    assert rows_of(save("a.csv", text)) == rows


@pytest.mark.parametrize(
    ("text", "options", "row"),
    [
        ("x,1\n", {"header": False}, {"column_1": "x", "column_2": 1}),
        ("x,1\n", {"header": False, "schema": {"k": str, "v": float}}, {"k": "x", "v": 1.0}),
        ("p,q\nk,v\nx,y\n", {"header": 2}, {"k": "x", "v": "y"}),
        ("k:v\nx,y:1\n", {"delimiter": ":"}, {"k": "x,y", "v": 1}),
        ("k;v\nx;1.234\n", {"decimal": ","}, {"k": "x", "v": 1234}),
        ("k;v\nx;1.234\n", {"decimal": "."}, {"k": "x", "v": 1.234}),
        ("v\n03/04/2024\n", {"day_first": True}, {"v": date(2024, 4, 3)}),
        ("v\n03/04/2024\n", {"day_first": False}, {"v": date(2024, 3, 4)}),
        ("a,b\n03/04/2024,13/04/2024\n", {}, {"a": date(2024, 4, 3), "b": date(2024, 4, 13)}),
        ("k,v\n-,-999\n", {"null_values": ["-", "-999"]}, {"k": None, "v": None}),
        ("город\nПышкин\n".encode("cp1251"), {"encoding": "cp1251"}, {"город": "Пышкин"}),
        ("k,zip\nx,007\n", {"schema": {"zip": int}}, {"zip": 7}),
        ("K,Price\nx,0.10\n", {"schema": {"price": Decimal}}, {"price": Decimal("0.10")}),
        ('k,v\n1,"[1, 2]"\n', {"schema": {"k": str, "v": list[int]}}, {"k": "1", "v": [1, 2]}),
        ("a,b\nyes,0\n", {"schema": {"a": bool, "b": bool}}, {"a": True, "b": False}),
        ("t\n1700000000000\n", {"schema": {"t": datetime}}, {"t": at(1_700_000_000_000)}),
        ("t\n20240304\n", {"schema": {"t": date}}, {"t": date(2024, 3, 4)}),
    ],
)  # fmt: skip
def test_options_settle_what_a_file_does_not_show(save, text, options, row):
    assert rows_of(save("a.csv", text), **options) == [row]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("k;v\nx;1.234\n", {}, r"line 2.*'1.234' is ambiguous.*decimal="),
        ('k,v\nx,"1,234"\n', {}, r"line 2.*'1,234' is ambiguous.*decimal="),
        ("v\n03/04/2024\n", {"schema": {"v": date}}, r"line 2.*ambiguous.*day_first="),
        ("x,1.5\ny,2.5\n", {}, r"no header.*header=False"),
        ("k,v\nx,1,2\n", {}, r"line 2.*2 cells, but has 3"),
        ("город\nПышкин\n".encode("cp1251"), {}, "encoding="),
        ("k,price\nx,1\n", {"schema": {"prize": int}}, "Did you mean 'price'"),
        (b"PK\x03\x04\x14\0", {}, "Excel workbook"),
    ],
)
def test_what_cannot_be_told_is_refused_with_the_option_to_pass(save, text, options, message):
    with pytest.raises(st.Error, match=message):
        rows_of(save("a.csv", text), **options)


def test_ambiguous_dates_stay_text_for_event_time_to_be_told_of(save):
    table = files.read(save("a.csv", "day,v\n03/04/2024,1\n"))
    with pytest.raises(st.Error, match=r"03/04/2024.*format="):
        st.run_sync(table.event_time("day").select(st.row_time()))
    timed = table.event_time("day", format="%d/%m/%Y").select(st.row_time())
    assert st.run_sync(timed) == [{"row_time": datetime(2024, 4, 3, tzinfo=UTC)}]


def test_a_cell_that_makes_a_column_text_is_named(save, caplog):
    with caplog.at_level(logging.WARNING):
        files.read(save("a.csv", "k,v\na,1\nb,#DIV/0!\nc,3\n"))
    assert "line 3 has '#DIV/0!'" in caplog.text


def test_a_missing_column_takes_its_declared_default(save):
    @dataclass
    class Sale:
        k: str
        currency: str = "EUR"

    assert rows_of(save("a.csv", "k,v\nx,1\n"), schema=Sale) == [{"k": "x", "currency": "EUR"}]


def test_rows_after_the_sample_keep_to_its_types_as_far_as_nothing_is_lost(save):
    text = "n,empty,name,pad\n" + f"1,,a,{'x' * 1000}\n" * 1200 + "2.5,7,é,x\n01234,,a,x\n"
    errors = []
    table = files.read(save("a.csv", text.encode("cp1252")))
    rows = st.run_sync(table.collect(on_error=errors.append))
    assert rows[-1] == {"n": 2.5, "empty": 7, "name": "é", "pad": "x"}
    [error] = errors
    assert error.place.endswith("line 1203")
    assert "schema=" in str(error)


def test_columns_that_the_job_does_not_read_are_not_converted(save):
    table = files.read(save("a.csv", "k,v\n1,oops\n"), schema={"k": int, "v": int})
    assert st.run_sync(table.select("k")) == [{"k": 1}]
    assert st.run_sync(table.select(st.count())) == [{"count": 1}]


@pytest.mark.parametrize("broken", [b"x", b"x,1,2", b"x,oops", b'"x,1', b"x,\xff\xfe\x81"])
def test_a_broken_row_names_its_line_and_spares_its_neighbours(save, broken):
    good = [f'"é{n}\nmore",{n}'.encode() for n in range(6000)]
    path = save("a.csv", b"\n".join([b"Title", b"", b"k,v", *good[:5000], broken, *good[5000:]]))
    errors = []
    table = files.read(path, schema={"k": str, "v": int})
    rows = st.run_sync(table.select(col("v")).collect(on_error=errors.append))
    assert [row["v"] for row in rows] == list(range(6000))
    assert [error.place for error in errors] == [f"{path}, line 10004"]


def test_a_cell_may_be_longer_than_the_csv_module_allows(save):
    assert rows_of(save("a.csv", f'k,v\nx,"{"y" * 300_000}"\n')) == [{"k": "x", "v": "y" * 300_000}]


CELLS = some.text('ab ,;"\n\té', max_size=6).map(lambda text: f"x{text}y")


@given(some.lists(some.tuples(CELLS, CELLS), max_size=8), some.sampled_from(",;\t"))
@settings(max_examples=100, deadline=None, derandomize=True)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("k", "v"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    assert [tuple(row.values()) for row in rows_of(path)] == rows


SCRAPS = [
    *(bytes([c]) for c in b',;\t"\n\r {}[]:.-#0 1a\0\xe9\xff'),
    b"NA",
    b"1/2/2024",
    b"\xff\xfe",
]


@given(
    some.lists(some.sampled_from(SCRAPS), max_size=30), some.sampled_from(["csv", "json", "txt"])
)
@settings(max_examples=200, deadline=None, derandomize=True)
def test_any_bytes_give_rows_or_one_of_our_errors(tmp_path_factory, scraps, suffix):
    path = tmp_path_factory.getbasetemp() / f"fuzzed.{suffix}"
    path.write_bytes(data := b"".join(scraps))
    try:
        rows = st.run_sync(files.read(path).collect(on_error=lambda error: None))
    except st.Error as error:
        assert path.name in str(error)  # noqa: PT017
    else:
        assert len(rows) <= len(data)
