"""Times, nulls and long numbers in JSON, at any depth."""

import json
from datetime import date, datetime
from decimal import Decimal
from typing import TypedDict

import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import files

MARCH_4, MARCH_14 = date(2024, 3, 4), date(2024, 3, 14)
# Each puts two values where a file might have them.
SHAPES = {
    "a document": lambda a, b: [{"data": [{"v": a}, {"v": b}]}],
    "a deeper list": lambda a, b: [{"result": {"pages": [{"rows": [{"v": a}, {"v": b}]}]}}],
    "an object in each row": lambda a, b: [{"data": {"v": a}}, {"data": {"v": b}}],
    "a list of values": lambda a, b: [{"data": [a, b]}],
    "a list of arrays": lambda a, b: [{"data": [["x", True, a], ["y", False, b]]}],
    "an array in each row": lambda a, b: [{"data": ["x", True, a]}, {"data": ["y", False, b]}],
}
LONG = "0.1000000000000000000001"


class Reading(TypedDict):
    at: datetime
    v: float


class Trade(TypedDict):
    p: Decimal


def run(table):
    return st.run_sync(table.collect(on_error="raise"))


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("written", "read"),
    [
        (("04/03/2024", "14/03/2024"), (MARCH_4, MARCH_14)),
        (("3/4/2024", "3/14/2024"), (MARCH_4, MARCH_14)),
        (("4 Mar 2024 9:30 PM", "n/a"), (datetime(2024, 3, 4, 21, 30), None)),
        ((1.5, "n/a"), (1.5, None)),
        (("NULL", 2**60 + 1), (None, 2**60 + 1)),
    ],
    ids=["day first", "month first", "month's name", "n/a", "NULL"],
)
def test_nested_times_and_nulls_are_read_as_those_of_a_column(shape, written, read, save):
    assert run(files.read(save("a.json", lines(SHAPES[shape](*written))))) == SHAPES[shape](*read)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "written",
    [
        ("2024-03-04", "2024-03-14"),
        ("04/03/2024", "05/03/2024"),
        ("14/03/2024", "03/14/2024"),
        ("14/03/2024", "soon"),
        ("NA", "EU"),
        ("1.50", "007"),
    ],
    ids=["ISO", "ambiguous", "both orders", "not all times", "no numbers", "numbers in quotes"],
)
def test_other_nested_text_stays_text(shape, written, save):
    rows = SHAPES[shape](*written)
    assert run(files.read(save("a.json", lines(rows)))) == rows


@pytest.mark.parametrize("padding", [0, 2**20], ids=["short", "longer than the sample"])
@pytest.mark.parametrize("schema", [None, {"data": list[Reading]}])
def test_a_documents_records_can_be_windowed(padding, schema, save, caplog):
    data = [
        {"at": "04/03/2024 09:30", "v": 1.5},
        {"at": "04/03/2024 10:30", "v": "n/a"},
        {"at": "14/03/2024 09:30", "v": 2},
    ]
    path = save("a.json", json.dumps({"note": "x" * padding, "data": data}, indent=1))
    records = files.read(path, schema=schema).explode("data").event_time(col("data")["at"])
    days = records.time_window("1d").select(day=st.window_start(), v=col("data")["v"].sum())
    assert [(row["day"].date(), row["v"]) for row in run(days)] == [(MARCH_4, 1.5), (MARCH_14, 2)]
    assert 'has text such as "n/a" among numbers' in caplog.text


def test_the_options_apply_at_any_depth(save):
    path = save("a.json", lines([{"data": [{"d": "03/04/2024", "v": 1}, {"v": "-"}]}]))
    [row] = run(files.read(path, day_first=False, null_values=["-"]))
    assert row == {"data": [{"d": MARCH_4, "v": 1}, {"v": None}]}


def test_a_schema_with_no_nested_types_leaves_values_as_they_are(save):
    rows = [{"data": [{"d": "14/03/2024", "v": 1}, {"v": "n/a"}]}]
    assert run(files.read(save("a.json", lines(rows)), schema={"data": list})) == rows


def test_one_file_of_a_glob_shows_the_order_for_another(save, tmp_path):
    save("1.json", lines([{"data": [{"d": "04/03/2024"}]}]))
    save("2.json", lines([{"data": [{"d": "14/03/2024"}]}]))
    rows = run(files.read(tmp_path / "*.json"))
    assert rows == [{"data": [{"d": MARCH_4}]}, {"data": [{"d": MARCH_14}]}]


def test_nested_text_that_is_no_time_after_the_sample_costs_no_row(save):
    rows = [{"data": {"d": "14/03/2024"}}] * 10_000 + [{"data": {"d": "soon"}}, {"data": None}]
    found = run(files.read(save("a.jsonl", lines(rows))))
    assert found[-3:] == [{"data": {"d": MARCH_14}}, *rows[-2:]]


def test_dates_after_iso_ones_take_their_order_from_the_whole_sample(save):
    rows = [{"a": "2024-03-01", "b": None}, {"a": "04/03/2024", "b": None}]
    rows += [{"a": "2024-03-01", "b": "2024-03-01"}] * 2_000
    rows += [{"a": "2024-03-01", "b": "2024-03-01", "other": "14/03/2024"}]
    found = run(files.read(save("a.jsonl", lines(rows)), schema={"a": date, "b": date}))
    assert found[1] == {"a": MARCH_4, "b": None}


def test_a_declared_nested_time_that_is_ambiguous_names_the_option(save):
    path = save("a.json", lines([{"data": {"d": "04/03/2024"}}]))
    with pytest.raises(st.RowError, match="day_first="):
        run(files.read(path, schema={"data": {"d": date}}))


def test_declared_nested_numbers_may_be_quoted_or_null_and_stay_exact(save):
    path = save("a.json", f'{{"data": [{{"p": {LONG}}}, {{"p": "1.50"}}, {{"p": "n/a"}}]}}')
    [row] = run(files.read(path, schema={"data": list[Trade]}))
    assert [each["p"] for each in row["data"]] == [Decimal(LONG), Decimal("1.50"), None]


@pytest.mark.parametrize("number", [LONG, f"-{LONG}e5", "9007199254740993.0"])
@pytest.mark.parametrize(
    "text",
    ['{"v": N}', '{"data": [{"v": N}]}', "[[1, N]]", '{"v": N, "s": "' + "x" * 2**21 + '"}'],
    ids=["column", "nested", "array", "long document"],
)
def test_a_number_that_a_float_rounds_is_warned_of_once(number, text, save, caplog):
    run(files.read(save("a.json", text.replace("N", number))))
    [message] = caplog.messages
    assert f"round '{number}'" in message


@pytest.mark.parametrize(
    "value", [f'"{LONG}"', "0.00012345678901234567", "1.50000000000000000000", str(10**30 + 1)]
)
def test_a_long_value_that_is_read_exactly_is_not_warned_of(value, save, caplog):
    assert run(files.read(save("a.json", f'{{"v": {value}}}'))) == [{"v": json.loads(value)}]
    assert not caplog.records


def test_a_long_integer_among_the_floats_of_arrays_stays_exact(save):
    rows = run(files.read(save("a.json", f"[[1.5, 0], [{2**53 + 1}, 0]]")))
    assert [row["column_1"] for row in rows] == [1.5, 2**53 + 1]


def test_an_array_of_arrays_may_start_with_an_exponent(save):
    rows = run(files.read(save("a.json", "[[1e5, 1], [2.5E-1, 2]]")))
    assert [row["column_1"] for row in rows] == [1e5, 0.25]


USUAL = {"n": 1, "x": 0.5, "s": "text", "gap": None, "data": {"v": 2, "d": None}}


@pytest.mark.parametrize("end", ["\n", ""])
@pytest.mark.parametrize(
    ("late", "read"),
    [
        ({"new": 1}, {"new": 1}),
        ({"n": 1.5}, {"n": 1.5}),
        ({"s": 3}, {"s": 3}),
        ({"x": 2**53 + 1}, {"x": 2**53 + 1}),
        ({"gap": "4 Mar 2024"}, {"gap": MARCH_4}),
        ({"data": {"v": "n/a"}}, {"data": {"v": None}}),
        ({"data": {"d": "4 Mar 2024"}}, {"data": {"d": MARCH_4}}),
        ({"data": {"new": ["4 Mar 2024"]}}, {"data": {"new": [MARCH_4]}}),
    ],
    ids=str,
)
def test_the_samples_last_row_counts_though_thousands_before_it_are_alike(late, read, end, save):
    text = lines([USUAL] * 3000) + json.dumps(USUAL | late) + end
    assert run(files.read(save("a.jsonl", text)))[-1] == USUAL | read


def test_dates_in_rows_that_are_all_alike_take_their_order_from_the_whole_sample(save):
    rows = [{"data": {"d": day}} for day in ["04/03/2024"] * 3000 + ["14/03/2024"]]
    assert run(files.read(save("a.jsonl", lines(rows))))[0] == {"data": {"d": MARCH_4}}


def test_keys_that_json_escapes_are_columns_of_rows_that_are_all_alike(save):
    rows = [{'a "b"': 1, "c\\d": {"\n": 2.5}}] * 3000
    assert run(files.read(save("a.jsonl", lines(rows)))) == rows
