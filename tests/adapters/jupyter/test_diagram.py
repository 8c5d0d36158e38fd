from xml.etree import ElementTree

import streamtable as st
from streamtable import col
from tests.support import events

MARKUP = "<img src=x onerror=alert(1)>"


def texts(shown):
    return list(ElementTree.fromstring(shown._repr_html_()).itertext())


def test_a_table_shows_its_columns_and_stages_without_running():
    rows = iter([{"a": 1}])
    shown = texts(st.from_rows(rows, {"a": int}).select(b=col("a")).limit(1))
    assert [text for text in shown if text != "▼"] == [
        *("column", "type", "b", "int"),
        *("1. from_rows", "select(b=a)", "2. limit(1)", "3. results"),
    ]
    assert list(rows) == [{"a": 1}]


def test_an_open_table_says_so():
    assert "Open columns: any may be named." in texts(st.inbox().table)


def test_a_stage_that_feeds_two_is_drawn_once():
    rows = events(("a", 1, 0))
    shown = texts(rows.union(rows))
    assert [shown.count(text) for text in ("1. from_rows", "from 2", "3. union")] == [1, 1, 1]


async def test_stats_show_as_a_table():
    stats = await events(("a", 1, 0), ("a", 2, 1)).where(col("v") > 1).into(lambda row: None)
    page = ElementTree.fromstring(stats._repr_html_())
    assert page.findtext("p") == "2 rows in, 1 out, 0 late, 0 bad"
    assert [[cell.text for cell in row][:3] for row in page.iter("tr")] == [
        ["stage", "in", "out"],
        ["1. from_rows", "2", "2"],
        ["2. into <lambda>", "2", "1"],
    ]


def test_names_and_literals_stay_text():
    shown = texts(st.from_rows([{MARKUP: "a"}]).where(col(MARKUP) == MARKUP))
    assert MARKUP in shown
    assert any(text.startswith("where") and text.count(MARKUP) == 2 for text in shown)
