"""No cell is changed on its way in, and no odd value or failure costs other rows on the way out."""

import asyncio
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import files, sockets
from streamtable.adapters.files.outputs import InPlace

ID = 2**53 + 1


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def listing():
    return {path.name: path.read_text() for path in Path().iterdir()}


@pytest.mark.parametrize("first", ["1.5", "7", "1E+5", "NA"])
@pytest.mark.parametrize("before", [1, 30_000])
async def test_a_long_integer_is_exact_whatever_its_column_began_with(save, first, before):
    path = save("a.csv", "id,n\n" + f"{first},1\n" * before + f"{ID},1\n-{ID},1\n{ID}.0,1\n")
    assert [row["id"] for row in await files.read(path)][before:] == [ID, -ID, ID]


async def test_a_long_integer_is_exact_beside_the_floats_of_other_files_and_of_json(save):
    save("1.csv", f"id\n{ID}\n")
    save("2.csv", "id\n0.5\n")
    save("a.jsonl", f'{{"id": {ID}}}\n{{"id": 0.5}}\n')
    assert await files.read("*.csv") == await files.read("a.jsonl") == [{"id": ID}, {"id": 0.5}]


async def test_a_hash_that_looks_like_an_exponent_is_not_infinity(save):
    assert await files.read(save("a.csv", "k\n123456\n12e456\n")) == [
        {"k": "123456"},
        {"k": "12e456"},
    ]


async def test_nanoseconds_after_the_sample_are_not_cut(save):
    lines = "2024-01-01 00:00:00,1\n" * 30_000 + "2024-01-01 00:00:00.000000001,1\n"
    with pytest.raises(st.RowError, match="finer than"):
        await files.read(save("a.csv", "t,n\n" + lines))


@pytest.mark.parametrize(
    "query",
    [
        lambda t: t.select(col("v").mean()),
        lambda t: t.where(col("k") == "a").where(col("v") > 1),
        lambda t: t.group_by("k").agg(col("v").sum()),
        lambda t: t.with_columns(w=col("v") - 1),
        lambda t: st.sql("SELECT SUM(v) FROM t", t=t),
        lambda t: st.sql("SELECT k FROM t WHERE v > 1", t=t),
    ],
)
@pytest.mark.parametrize("cells", [["1", "2", "?!"], ["5"] * 9 + ["?!"], ["1", "2"] + ["?!"] * 9])
def test_a_step_that_needs_numbers_names_the_cell_that_made_them_text(save, query, cells):
    table = files.read(save("a.csv", "k,v\n" + "".join(f"a,{cell}\n" for cell in cells)))
    with pytest.raises(st.PlanError, match=r"line \d+ has '\?!'.*null_values"):
        query(table)


def test_the_file_that_makes_a_column_text_is_named(save, caplog):
    save("1.csv", "k,v\na,1\n")
    save("2.csv", "k,v\na,none\n")
    with pytest.raises(st.PlanError, match=r"str in 2\.csv"):
        files.read("*.csv").select(col("v").sum())
    assert "2.csv" in caplog.text


ODD = pytest.mark.parametrize("odd", [10**5000, "\ud83d", {(1, 2): 3}], ids=["int", "text", "key"])


@ODD
@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv", "a.csv.gz"])
@pytest.mark.parametrize("options", [{}, {"checkpoint": "s.db"}])
async def test_a_value_that_cannot_be_written_is_a_bad_row(odd, name, options):
    def flow():
        return st.from_rows(iter([{"v": v} for v in (odd, 1, odd, 2)])).into(files.write(name))

    with pytest.raises(st.RowError, match="cannot be written"):
        await flow()
    await st.run(flow(), on_error=files.write("bad.jsonl"), **options)
    assert duckdb.sql(f"FROM '{name}'").fetchall() == [(1,), (2,)]
    places = [json.loads(line)["place"] for line in Path("bad.jsonl").read_text().splitlines()]
    assert places == [f"files.write({name!r})"] * 2


@ODD
async def test_a_socket_gets_the_rows_that_can_be_written(odd):
    received = asyncio.Queue()

    async def take(reader, writer):
        with closing(writer):
            received.put_nowait(await reader.read())

    async with await asyncio.start_server(take, "127.0.0.1", 0) as server:
        sink = sockets.write(f"tcp://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        await st.run(st.from_rows([{"v": odd}, {"v": 1}]).into(sink), on_error="skip")
        assert await received.get() == b'{"v":1}\n'


@pytest.mark.parametrize(
    ("name", "options", "warned"),
    [
        ("a.sqlite", {}, True),
        ("a.ORC", {}, True),
        ("a.xlsx.gz", {}, True),
        ("a.db", {"format": "jsonl"}, False),
        ("a.txt", {}, False),
        ("a", {}, False),
    ],
)
async def test_a_name_that_promises_another_format_is_warned_of(caplog, name, options, warned):
    await st.from_rows([{"v": 1}]).into(files.write(name, **options))
    assert ("JSON Lines" in caplog.text) == warned


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect])
async def test_a_database_is_not_written_over(connect):
    with closing(connect("a.db")) as database:
        database.execute("CREATE TABLE t (v int)")
    with pytest.raises(st.PlanError, match="is a database"):
        await st.from_rows([{"v": 1}]).into(files.write("a.db"))


def run_until_killed(text):
    output = InPlace(Path("a"))
    output.open(None)
    output.write(text.encode())
    return output


def kill(output):
    output._file.close()


def test_a_failure_after_kills_keeps_the_earlier_file_and_the_killed_jobs(save):
    save("a", "old")
    kill(run_until_killed("killed"))
    kill(run_until_killed(""))
    run_until_killed("failed").abandon()
    assert listing() == {"a": "old", "a.killed": "killed", "a.partial": "failed"}


async def test_a_success_after_a_kill_leaves_only_its_own_file(save):
    save("a", "old")
    kill(run_until_killed("killed"))
    run_until_killed("new").commit(b"")
    assert listing() == {"a": "new"}
    kill(run_until_killed("killed"))
    await st.from_rows([{"v": 1}]).into(files.write("a"))
    assert listing() == {"a": '{"v":1}\n'}


@pytest.mark.parametrize(
    ("cell", "schema", "warns"),
    [
        ("12345678901234.123456789012345678", None, True),
        ("12345678901234.123456789012345678", {"v": float}, False),
        ("0.30000000000000004", None, False),
        ("1.500000000000000000000", None, False),
        ("1.100000000000000089e+00", None, False),
    ],
)
async def test_a_fraction_that_a_float_rounds_is_warned_of(cell, schema, warns, tmp_path, caplog):
    (path := tmp_path / "amounts.csv").write_text(f"k,v\na,1.5\nb,{cell}\n")
    assert [row["v"] for row in await files.read(path, schema=schema)] == [1.5, float(cell)]
    assert ("Decimal in schema=" in caplog.text) == warns
