from datetime import UTC, datetime
from decimal import Decimal
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import pytest

from streamtable.adapters.jupyter.tables import TablePainter

MARKUP = '<img src=x onerror="alert(1)">'
NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)


class Unprintable:
    def __str__(self):
        raise RuntimeError


def draw(rows, title=None):
    return ElementTree.fromstring(TablePainter(None, title).paint(rows, 800).markup)


def texts(table, tag):
    return ["".join(cell.itertext()) for cell in table.iter(tag)]


@pytest.mark.parametrize(
    ("values", "heading", "cells", "side"),
    [
        ([1, 2024, None], "v", ["1", "2024", "null"], "right"),
        ([1.5, 1234.25, 0.1 + 0.2], "v", ["1.50", "1,234.25", "0.30"], "right"),
        ([1 / 3, 2.5e-9, float("inf")], "v", ["0.33333", "2.5e-09", "inf"], "right"),
        ([Decimal("1.10")], "v", ["1.10"], "right"),
        ([True, False], "v", ["True", "False"], "left"),
        ([NOON, None], "v UTC", ["2024-03-01 12:00:00", "null"], "left"),
        ([NOON.replace(microsecond=5000)], "v UTC", ["2024-03-01 12:00:00.005"], "left"),
        (
            [NOON, NOON.astimezone(ZoneInfo("Asia/Tokyo"))],
            "v",
            ["2024-03-01 12:00:00 UTC", "2024-03-01 21:00:00 JST"],
            "left",
        ),
        (["a\0\n\ud800", "x" * 999], "v", [r"a\x00\n\ud800", "x" * 199 + "…"], "left"),
        ([{"a": [1]}, Unprintable()], "v", ["{'a': [1]}", "<Unprintable>"], "left"),
    ],
)
def test_a_column_is_written_to_line_up(values, heading, cells, side):
    table = draw([{"v": value} for value in values])
    assert (texts(table, "th"), texts(table, "td")) == ([heading], cells)
    assert {cell.get("style") for cell in table.iter("td")} == {f"text-align:{side}"}


def test_a_null_does_not_look_like_the_word():
    null, word = draw([{"v": None}, {"v": "null"}]).iter("td")
    assert (null.findtext("i"), word.findtext("i")) == ("null", None)


def test_values_and_names_stay_text():
    table = draw([{MARKUP: MARKUP}], title=MARKUP)
    assert texts(table, "caption") == texts(table, "th") == texts(table, "td") == [MARKUP]


def test_an_open_table_has_the_columns_of_all_its_rows():
    table = draw([{"a": 1}, {"b": 2}])
    assert (texts(table, "th"), texts(table, "td")) == (["a", "b"], ["1", "null", "null", "2"])


def test_columns_past_the_limit_are_counted():
    picture = TablePainter(None, None).paint([{f"c{n}": n for n in range(60)}], 800)
    assert (picture.markup.count("<td"), picture.note) == (50, "10 more columns")
