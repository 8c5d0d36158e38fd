"""JSON Lines and JSON arrays."""

import json
import math
from datetime import date, datetime
from decimal import Decimal

import pytest

import streamtable as st
from streamtable.adapters import files

ROWS = [
    {"k": "Zürich", "v": 1, "at": "2024-03-04T09:30:00Z", "tags": [{"a": '}]"\\'}]},
    {"k": "b", "v": None, "at": "2024-03-14T09:30:00Z", "tags": []},
]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
SAVED = {
    "lines": LINES,
    "no last line end": LINES.rstrip(),
    "blank lines": "\n" + LINES.replace("\n", "\n \n"),
    "CRLF": LINES.replace("\n", "\r\n"),
    "CR": LINES.replace("\n", "\r"),
    "a byte-order mark on each line": "".join(f"\ufeff{line}\n" for line in LINES.splitlines()),
    "UTF-16": LINES.encode("utf-16"),
    "Windows-1252": LINES.encode("cp1252"),
    "an array": json.dumps(ROWS),
    "an indented array": json.dumps(ROWS, indent=2),
    "a comma after the last item": json.dumps(ROWS)[:-1] + ",]",
}


def read_all(path, **options):
    """Return the good rows and the errors."""
    errors = []
    return st.run_sync(files.read(path, **options).collect(on_error=errors.append)), errors


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a"])
@pytest.mark.parametrize("form", SAVED)
def test_each_way_of_saving_gives_the_same_rows_under_any_name(save, form, name):
    assert read_all(save(name, SAVED[form])) == (ROWS, [])


def test_indented_objects_may_follow_one_another(save):
    assert read_all(save("a.json", "\n".join(json.dumps(r, indent=1) for r in ROWS))) == (ROWS, [])


@pytest.mark.parametrize("text", ["", "\n", "[]", "[\n]\n"])
def test_a_file_may_have_no_rows(save, text):
    assert read_all(save("a.json", text)) == ([], [])


@pytest.mark.parametrize(
    "broken",
    [
        b'{"n": ',
        b'{"n": "x"}',
        b"[1]",
        b"7",
        b"oops",
        b"\xff\xfe",
        b'{"n": 1, "x": ' + b"[" * 100_000,
    ],
    ids=lambda broken: repr(broken[:16]),
)
def test_a_broken_line_names_its_number_and_spares_its_neighbours(save, broken):
    good = [b'{"n": %d}' % n for n in range(20_000)]
    path = save("a.jsonl", b"\n".join([b"", *good[:15_000], broken, *good[15_000:]]))
    rows, errors = read_all(path, schema={"n": int})
    assert rows == [{"n": n} for n in range(20_000)]
    assert [error.place for error in errors] == [f"{path}, line 15002"]


def test_broken_lines_cannot_swallow_a_good_one_between_them(save):
    rows, errors = read_all(save("a.jsonl", '{"n": 0, "x":\n{"n": 1}\n}\n'), schema={"n": int})
    assert (rows, [error.place[-6:] for error in errors]) == ([{"n": 1}], ["line 1", "line 3"])


async def test_rows_before_a_broken_line_arrive_and_then_it_raises(save, no_leaks):
    seen = []
    with pytest.raises(st.RowError, match=r"a\.jsonl, line 2: it is not valid JSON"):
        await files.read(save("a.jsonl", '{"n": 1}\n{"n"\n{"n": 3}\n')).into(seen.append)
    assert seen == [{"n": 1}]


@pytest.mark.parametrize("broken", ['{"n": oops}', "7", '{"n": "open\n}'])
def test_a_broken_item_of_a_long_array_names_its_line(save, broken):
    good = [f'{{"n": {n}}}' for n in range(8000)]
    path = save("a.json", "[\n" + ",\n".join([*good[:7000], broken, *good[7000:]]) + "\n]")
    rows, errors = read_all(path)
    assert rows == [{"n": n} for n in range(8000)]
    assert [error.place for error in errors] == [f"{path}, line 7002"]


@pytest.mark.parametrize("end", ["", ",", ', {"n"', ', {"n": [1]'])
def test_an_array_that_is_cut_short_is_not_taken_for_whole(save, end):
    rows, errors = read_all(save("a.json", '[{"n": 1}' + end))
    assert rows == [{"n": 1}]
    assert errors


def test_a_column_that_first_comes_after_the_sample_is_warned_of(save, caplog):
    path = save("a.jsonl", '{"n": 1}\n' * 20_000 + '{"n": 2.5, "late": true}\n')
    rows, errors = read_all(path)
    assert (len(rows), rows[-1], errors) == (20_001, {"n": 2.5}, [])
    [message] = caplog.messages
    assert "line 20001" in message
    assert "'late'" in message


def test_a_schema_picks_columns_without_a_warning(save, caplog):
    path = save("a.jsonl", '{"p": 0.1000000000000000000001, "t": "4 Mar 2024 09:30", "x": 1}\n')
    row = {"p": Decimal("0.1000000000000000000001"), "t": datetime(2024, 3, 4, 9, 30), "q": None}
    [found], _ = read_all(path, schema={"p": Decimal, "t": datetime, "q": int})
    assert found == row
    assert not caplog.records


def test_dates_that_event_time_could_not_read_are_worked_out(save):
    rows, _ = read_all(save("a.jsonl", '{"day": "04/03/2024"}\n{"day": "14/03/2024"}\n'))
    assert rows == [{"day": date(2024, 3, 4)}, {"day": date(2024, 3, 14)}]


def test_the_floats_that_python_writes_are_read(save):
    (one, other), _ = read_all(save("a.jsonl", '{"v": NaN}\n{"v": -Infinity}\n'))
    assert math.isnan(one["v"])
    assert other["v"] == -math.inf


def test_names_may_need_escapes(save):
    row = {'a"b': 1, "c\nd": "x"}
    assert read_all(save("a.jsonl", json.dumps(row))) == ([row], [])


@pytest.mark.parametrize(
    "line", ['{"a": 1}\n', '{"a": 1}\n\n', '{"a": 1} {"a": 1}\n'], ids=["plain", "blank", "two"]
)
def test_lines_are_counted_however_many_objects_they_hold(save, line):
    path = save("a.jsonl", line * 20_000 + "{broken\n")
    with pytest.raises(st.RowError, match=f"line {line.count(chr(10)) * 20_000 + 1}\\b"):
        st.run_sync(files.read(path).collect())
