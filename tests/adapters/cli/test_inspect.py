import asyncio
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import streamtable as st
from streamtable.adapters.cli import main
from tests.adapters.cli.commands import on_terminal, run

TOTALS = re.compile(r"^ *([\d,]+) +[\d,]+  totals: ", re.MULTILINE)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def totals(table):
    return table.group_by("k").select(st.count()).named("totals").into([].append)


def make_store():
    st.run_sync(st.run(totals(st.from_rows([{"k": 1}, {"k": 2}])), checkpoint="state.db"))


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def test_it_works_beside_a_job_that_takes_one_checkpoint_after_another():
    async def beside_a_job():
        inbox = st.inbox({"k": int})
        async with st.start(totals(inbox.table), checkpoint="state.db") as job:
            sent, inspecting = 0, None
            while inspecting is None or not inspecting.done():
                await inbox.send({"k": (sent := sent + 1)})
                await job.checkpoint()
                inspecting = inspecting or asyncio.create_task(
                    asyncio.to_thread(run, "inspect", "state.db")
                )
        return sent, inspecting.result()

    sent, result = st.run_sync(beside_a_job())
    assert (result.returncode, result.stderr) == (0, "")
    assert 1 <= int(TOTALS.search(result.stdout)[1].replace(",", "")) <= sent


def test_a_store_whose_writer_was_killed_shows_its_last_checkpoint_and_is_left_alone(capsys):
    make_store()
    killed_while_writing = """if True:
        import os, sqlite3
        database = sqlite3.connect("state.db")
        database.execute("PRAGMA cache_size = 1")
        database.execute("UPDATE checkpoint SET bytes = zeroblob(1000000)")
        os.kill(os.getpid(), 9)"""
    subprocess.run([sys.executable, "-c", killed_while_writing])
    before = files()
    assert "state.db-journal" in before
    assert main(["inspect", "state.db"]) == 0
    assert TOTALS.findall(capsys.readouterr().out) == ["2"]
    assert files() == before


def foreign():
    with closing(sqlite3.connect("state.db")) as database:
        database.execute("CREATE TABLE other (a)")


def cut_short():
    make_store()
    Path("state.db").write_bytes(Path("state.db").read_bytes()[:5000])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: None, "There is no checkpoint store at state.db"),
        (Path("state.db").touch, "state.db is empty"),
        (Path("state.db").mkdir, "state.db is not a file"),
        (lambda: Path("state.db").write_text("k,v\n" * 100), "not a checkpoint store"),
        (foreign, "another program's database"),
        (cut_short, "state.db is damaged"),
    ],
)
def test_what_is_no_store_is_an_error_and_is_left_alone(make, message, capsys):
    make()
    before = files()
    assert main(["inspect", "state.db"]) == 1
    printed, said = capsys.readouterr()
    assert (printed, files()) == ("", before)
    assert re.fullmatch(f"error: .*{message}.*\n", said)


def test_stored_text_stays_text_on_a_terminal():
    class Odd:
        async def run(self, feed):
            pass

    table = st.from_source(Odd(), {"k": int}, name="\x1b]0;title\x07\x9b2J\n[red]")
    st.run_sync(st.run(totals(table), checkpoint="state.db"))
    with on_terminal("inspect", "state.db") as terminal:
        assert terminal.exit_code() == 0
    assert r"\x1b]0;title\x07\x9b2J\n[red]" in terminal.raw
    assert not re.search("[\x1b\x07\x9b]", terminal.raw)
