from datetime import UTC, datetime
from decimal import Decimal

import pytest

from streamtable.adapters.cli.grid import Grid
from streamtable.adapters.cli.text import show


def printed(grid, rows, width=80):
    text = "".join(segment.text for segment in grid.lines(rows, width))
    return [line.rstrip() for line in text.splitlines()]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.1 + 0.2, "0.3"),
        (0.00001305, "0.00001305"),
        (1626992741.06217, "1626992741.06217"),
        (1e300, "1e+300"),
        (float("nan"), "nan"),
        (Decimal("1.10"), "1.10"),
        (datetime(2024, 1, 2, 3, 4, 5, 6000, UTC), "2024-01-02 03:04:05.006"),
        ("é\x1b[2J\x9b\u202e\n", r"é\x1b[2J\x9b\u202e\n"),
        ({"a": ["\x9b"]}, r'{"a":["\x9b"]}'),
    ],
)
def test_values_are_short_and_hold_no_control_characters(value, text):
    assert show(value) == text


def test_the_heading_is_repeated_only_when_the_layout_changes():
    grid = Grid()
    assert printed(grid, [{"name": "日本", "n": 10}]) == ["name   n", "────  ──", "日本  10"]
    assert printed(grid, [{"n": 7}]) == ["null   7"]
    assert printed(grid, [{"n": 100}]) == ["", "name      n", "────  ─────", "null    100"]


def test_text_is_cut_to_fit_and_columns_with_no_room_are_named():
    grid = Grid()
    row = {"text": "x" * 100, "n": 10**24, "more": 1, "again": 2}
    assert printed(grid, [row], width=50)[-1] == f"{'x' * 22}…  {10**24}"
    assert grid.left_out() == "No room for 2 columns: more, again."
