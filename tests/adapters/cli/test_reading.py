"""How `sql` reads its tables: recorded times, declared columns and the limit on state."""

import json
import re
from pathlib import Path

import pytest

from streamtable.adapters.cli import main
from tests.adapters.cli.commands import rows_of, shell, started

COUNTS = "SELECT COUNT(*) AS n FROM TUMBLE(TABLE t, INTERVAL '10s') GROUP BY window_start"


@pytest.fixture
def sql(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def sql(query, name, text, *flags, code=0):
        Path(name).write_text(text)
        ended = main(["sql", query, "--table", f"t={name}", *flags])
        printed, said = capfd.readouterr()
        assert ended == code, said
        return said if code else [json.loads(line) for line in printed.splitlines()]

    return sql


def test_a_recording_has_its_own_times_which_never_go_back(sql):
    text = "".join(f'{seconds}: {{"v": 1}}\n' for seconds in (0.5, 9.9, 10, 3, 19, 45))
    assert sql(COUNTS, "a.rec", text) == [{"n": 2}, {"n": 3}, {"n": 1}]


def test_the_recorded_time_is_no_column(sql):
    rows = sql("SELECT *, ROW_TIME() AS at FROM t", "a.rec", '60.25: {"v": 1}\n')
    assert [(row.pop("at")[:22], row) for row in rows] == [("1970-01-01T00:01:00.25", {"v": 1})]


def test_a_recording_joins_a_table_with_an_event_time(sql):
    Path("u.csv").write_text("ts,w\n5,7\n50,8\n")
    query = (
        "SELECT t.v, u.w FROM t JOIN u ON u.ts BETWEEN t.row_time - INTERVAL '2s' AND t.row_time"
    )
    flags = ("--table", "u=u.csv", "--event-time", "u.ts", "--unit", "s")
    assert sql(query, "a.rec", '6: {"v": 1}\n', *flags) == [{"v": 1, "w": 7}]


def test_arrays_are_rows_with_numbered_columns(sql):
    rows = sql("SELECT * FROM t", "a.rec", '1: [5, {"a": 1}]\n2: [[1], [2]]\n3: [{"a": 2}]\n')
    assert rows == [
        {"column_1": 5, "column_2": {"a": 1}},
        {"column_1": 1},
        {"column_1": 2},
        {"a": 2},
    ]


def test_a_long_array_of_arrays_is_read_to_its_end_and_must_have_one(sql):
    text = json.dumps([[n, "x]"] for n in range(12_000)])
    query = "SELECT SUM(column_1) AS s FROM t ORDER BY s"
    assert sql(query, "a.json", text) == [{"s": 11_999 * 6000}]
    assert "before its array is closed" in sql(query, "a.json", text[:-1], code=1)


def test_declared_columns_name_and_type_a_file_with_no_header(sql):
    flags = ("--no-header", "--schema", "t=`a, b` STRING, v double")
    assert sql("SELECT * FROM t", "a.csv", "1,2\n", *flags) == [{"a, b": "1", "v": 2.0}]


def test_declared_columns_let_a_restart_go_on_where_inferred_ones_have_changed(sql):
    query, first = "SELECT DISTINCT * FROM t LIMIT 1", '{"k": "a", "v": 1}\n'
    flags, grown = ("--follow", "--checkpoint", "state.db"), first + '{"k": "b", "w": 1}\n'
    assert sql(query, "a.jsonl", first, *flags) == [{"k": "a", "v": 1}]
    assert "declared by --schema" in sql(query, "a.jsonl", grown, *flags, code=2)
    assert sql(query, "a.jsonl", grown, *flags, "--schema", "t=k STRING, v BIGINT") == []


def test_arrays_from_a_live_feed_are_rows_too(tmp_path, capfd):
    path = tmp_path / "a.rec"
    path.write_text("".join(f'{n}: [7, [["1.5", {1_700_000_000 + n}]], "x"]\n' for n in range(6)))
    with started("replay", path, "--speed", "max") as server:
        url = re.findall(r"ws://\S+", server.stdout.readline())[0]
        assert main(["peek", url, "--no-reconnect"]) == 0
        results = rows_of(shell(capfd.readouterr().out.splitlines()[-1]))
    assert [row["n"] for row in results] == [1] * 6


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ((), 2, "Add --no-header, or --header-line 1 if"),
        (("--schema", "t=a"), 2, "NAME=COLUMNS"),
        (("--schema", "t=a BLOB"), 2, "no type BLOB"),
        (("--schema", "t=a INT, a INT"), 2, "twice"),
        (("--no-header", "--event-time", "column_1", "--time-pattern", "("), 2, "not a regular"),
        (
            ("--no-header", "--max-state-rows", "1"),
            1,
            "TUMBLE. If the memory is there, raise --max",
        ),
    ],
)
def test_advice_is_in_flags_and_sql(flags, code, message, sql):
    text = "".join(f"k{n},{n}.5\n" for n in range(5000))
    said = sql("SELECT COUNT(*) FROM t GROUP BY column_1", "a.csv", text, *flags, code=code)
    assert message in said
