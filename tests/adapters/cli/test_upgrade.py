"""`sql --upgrade`, and what a refused checkpoint tells someone who has only flags and SQL."""

import enum
import json
import re
from pathlib import Path

import pytest

import streamtable as st
from streamtable.adapters import files
from streamtable.adapters.cli import main
from tests.adapters.cli.commands import started

SUMS = "SELECT k, SUM(v) AS total FROM t GROUP BY k"
WITH_COUNT = "SELECT k, SUM(v) AS total, COUNT(*) AS n FROM t GROUP BY k"
STORED = ("--table", "t=t.jsonl", "--checkpoint", "state.db")
PYTHON = re.compile(r"\b(upgrade|checkpoint|types)=|\.named|\.py:")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.jsonl").write_text('{"k": "a", "v": 1}\n')


def first_row_and_messages(query, *flags):
    with started("sql", query, *STORED, "--follow", *flags) as process:
        line = process.stdout.readline()
        process.terminate()
        said = process.communicate()[1]
    assert line, said
    return json.loads(line), said


def test_a_changed_query_is_refused_until_upgrade_accepts_it(capfd):
    assert first_row_and_messages(SUMS) == ({"k": "a", "total": 1}, "")
    with open("t.jsonl", "a") as file:
        file.write('{"k": "a", "v": 2}\n')
    before = Path("state.db").read_bytes()
    assert main(["sql", WITH_COUNT, *STORED, "--follow"]) == 2
    said = capfd.readouterr().err
    assert "To accept that, add --upgrade," in said
    assert not PYTHON.search(said)

    row, said = first_row_and_messages(WITH_COUNT, "--upgrade")
    assert row == {"k": "a", "total": 3, "n": 1}
    assert re.search(r"(?s)started: count\(\).*kept in \S*state\.db\.before-upgrade-1", said)
    assert Path("state.db.before-upgrade-1").read_bytes() == before


def test_steps_that_cannot_be_told_apart_get_no_advice_to_name_them(capfd):
    def both(one, other):
        part = "SELECT k, SUM(v) AS total FROM t WHERE v > {} GROUP BY k"
        return f"{part.format(one)} UNION ALL {part.format(other)}"

    assert main(["sql", both(1, 2), *STORED]) == 0
    assert main(["sql", both(3, 4), *STORED, "--upgrade"]) == 2
    said = capfd.readouterr().err
    assert re.search(r"(?s)which step is which.*Change the query back", said)
    assert not PYTHON.search(said)


def test_a_store_with_a_programs_classes_gets_no_advice_to_list_them(capfd):
    Side = enum.Enum("Side", "BUY")

    @st.udf
    def side(v):
        return Side.BUY

    table = files.read("t.jsonl").with_columns(side=side(st.col("v")))
    flow = table.group_by("k").select("k", st.col("v").sum(), st.col("side").last())
    st.run_sync(st.run(flow.into([].append), checkpoint="state.db", types=[Side]))
    assert main(["sql", SUMS, *STORED, "--upgrade"]) == 2
    said = capfd.readouterr().err
    assert "Only the program that has that class" in said
    assert not PYTHON.search(said)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "--upgrade needs --checkpoint"),
        (("--checkpoint", "state", "--flink", "URL"), "--upgrade has no meaning on Flink"),
    ],
)
def test_upgrade_is_refused_where_it_means_nothing(flags, message, capfd):
    assert main(["sql", SUMS, "--table", "t=t.jsonl", "--upgrade", *flags]) == 2
    assert message in capfd.readouterr().err
