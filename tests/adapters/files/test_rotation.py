"""Followed logs that are rotated, and followed globs."""

import asyncio
import bz2
import gzip
import logging.handlers
import lzma
import os
import shutil
from pathlib import Path

import pytest

import streamtable as st
from streamtable.adapters import files
from streamtable.adapters.files import following
from streamtable.adapters.files.rotations import Logs
from streamtable.adapters.files.tracking import Tracker
from tests.adapters.files.test_follow import append, follow, lines
from tests.support import eventually, open_descriptors

pytestmark = pytest.mark.usefixtures("no_leaks")

LOG, STORE, SCHEMA = Path("app.log"), "state.db", {"n": int}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def numbered(retire, ending="", name="app.log.{}"):
    def rotate(turn):
        for number in range(turn, 0, -1):
            os.rename(name.format(number) + ending, name.format(number + 1) + ending)
        retire(Path(name.format(1) + ending))

    return rotate


def packed(compress):
    def retire(target):
        target.write_bytes(compress(LOG.read_bytes()))
        LOG.unlink()

    return retire


def copied(target):
    shutil.copy(LOG, target)
    os.truncate(LOG, 0)


def delayed(turn):
    for number in range(turn, 1, -1):
        os.rename(f"app.log.{number}.gz", f"app.log.{number + 1}.gz")
    if turn:
        Path("app.log.2.gz").write_bytes(gzip.compress(Path("app.log.1").read_bytes()))
    LOG.replace("app.log.1")


STYLES = {
    "numbered": numbered(LOG.rename),
    "numbered before the ending": numbered(LOG.rename, name="app.{}.log"),
    "dated": lambda turn: LOG.rename(f"app.log-2024013{turn}"),
    "dated before the ending": lambda n: packed(gzip.compress)(Path(f"app-2024-01-0{n}.log.gz")),
    "gzip": numbered(packed(gzip.compress), ".gz"),
    "bzip2": numbered(packed(bz2.compress), ".bz2"),
    "xz": numbered(packed(lzma.compress), ".xz"),
    "compressed a turn later": delayed,
    "copied and truncated": numbered(copied),
}  # fmt: skip
each_style = pytest.mark.parametrize("rotate", STYLES.values(), ids=STYLES)


async def run(path, *numbers):
    job, seen = follow(path, STORE, schema=SCHEMA)
    async with job:
        await seen.becomes(*numbers)


@each_style
@pytest.mark.parametrize("path", ["app.log", "*.log", "app*"])
async def test_each_row_comes_once_through_rotations_up_and_down(rotate, path, caplog):
    append(LOG, lines(1))
    job, seen = follow(path, STORE, schema=SCHEMA)
    async with job:
        await seen.becomes(1)
        append(LOG, lines(2))
        rotate(0)
        append(LOG, lines(3))
        await seen.becomes(1, 2, 3)
    for turn in 1, 2, 3:
        append(LOG, lines(turn + 3))
        rotate(turn)
    append(LOG, lines(7))
    await run(path, 4, 5, 6, 7)
    append(LOG, lines(8))
    await run(path, 8)
    assert not caplog.text


@pytest.mark.parametrize("style", ["numbered", "dated", "gzip", "compressed a turn later"])
async def test_a_log_that_was_empty_at_the_stop_is_read_but_not_its_past(style):
    append(LOG, lines(0))
    STYLES[style](0)
    LOG.touch()
    await run(LOG)
    for turn in 1, 2:
        append(LOG, lines(turn))
        STYLES[style](turn)
    append(LOG, lines(3))
    await run(LOG, 1, 2, 3)


async def test_rotation_may_be_faster_than_the_looks():
    handler = logging.handlers.RotatingFileHandler(LOG, maxBytes=200, backupCount=100)

    def write():
        for n in range(1000):
            handler.emit(logging.makeLogRecord({"msg": lines(n).strip()}))
        handler.close()

    job, seen = follow(LOG, schema=SCHEMA)
    async with job:
        await asyncio.to_thread(write)
        await seen.becomes(*range(1000))


def look_after_a_rotation():
    append(LOG, lines(1))
    tracker = Tracker(Logs(LOG, is_glob=False), None)
    tracker.look()
    LOG.rename("app.log.2")
    append(Path("app.log.1"), lines(2))
    append(LOG, lines(3))
    seen = tracker.look()
    return [each.path for each in seen.files], [topic for topic, _ in seen.warnings]


@pytest.mark.parametrize("call", ["access", "open"])
def test_a_name_that_is_vacant_for_a_moment_is_not_an_unreadable_file(monkeypatch, call):
    real = getattr(os, call)

    def while_vacant(path, *args, **options):
        if path != "app.log.1":
            return real(path, *args, **options)
        os.rename(path, "away")
        try:
            return real(path, *args, **options)
        finally:
            os.rename("away", path)

    monkeypatch.setattr(os, call, while_vacant)
    assert look_after_a_rotation() == (["app.log.2", "app.log.1", "app.log"], [])


def test_a_rotated_file_that_may_not_be_opened_is_warned_of(monkeypatch):
    real = os.open

    def refusing(path, *args, **options):  # modes would not stop the root user
        if path == "app.log.1":
            raise PermissionError
        return real(path, *args, **options)

    monkeypatch.setattr(os, "open", refusing)
    assert look_after_a_rotation() == (["app.log.2", "app.log"], ["unreadable"])


async def test_files_with_the_same_rows_are_told_apart():
    append(LOG, lines(1))
    job, seen = follow(LOG)
    async with job:
        await seen.becomes(1)
        for turn in range(3):
            STYLES["numbered"](turn)
            append(LOG, lines(1))
        await seen.becomes(1, 1, 1, 1)


@pytest.mark.parametrize("missed", [[], [3]])
async def test_a_copy_is_not_read_again_however_late_the_truncation(missed):
    append(LOG, lines(1))
    job, seen = follow(LOG)
    async with job:
        await seen.becomes(1)
        append(LOG, lines(2))
        shutil.copy(LOG, "app.log.1")
        append(LOG, lines(*missed))
        await seen.becomes(1, 2, *missed)
        LOG.write_text(lines(4))
        await seen.becomes(1, 2, *missed, 4)


@pytest.mark.parametrize("padding", [0, 3 * 2**20])
async def test_a_writer_may_keep_its_offset_through_truncations(padding):
    with LOG.open("wb", buffering=0) as writer:  # noqa: ASYNC230
        writer.write(lines(1).encode())
        writer.seek(padding, os.SEEK_CUR)
        for n in 1, 3:
            job, seen = follow(LOG, STORE, schema=SCHEMA)
            async with job:
                await seen.becomes(n)
                os.truncate(LOG, 0)
                writer.write(lines(n + 1).encode())
                await seen.becomes(n, n + 1)
            writer.write(lines(n + 2).encode())


async def test_a_file_given_any_other_name_meanwhile_is_finished():
    append(LOG, lines(1))
    await run(LOG, 1)
    append(LOG.rename("yesterday"), lines(2))
    append(LOG, lines(3))
    await run(LOG, 2, 3)


async def test_another_writers_log_is_not_taken_for_a_rotated_one():
    append(LOG, lines(1))
    job, seen = follow(LOG)
    async with job:
        append(Path("app-2.log"), lines(9))
        LOG.rename("app.log.1")
        append(LOG, lines(2))
        await seen.becomes(1, 2)


async def test_rows_that_may_be_gone_are_warned_of(caplog):
    append(LOG, lines(1))
    job, seen = follow(LOG)
    async with job:
        await seen.becomes(1)
        LOG.write_text(lines(2))
        await seen.becomes(1, 2)
        assert "app.log was truncated or replaced" in caplog.text
        for turn, n in enumerate([3, 4, 5]):
            LOG.replace("app.log.1")
            append(LOG, lines(n))
            Path(f"app.log.{turn + 2}.zst").write_bytes(b"\x28\xb5\x2f\xfd")
        await seen.becomes(1, 2, 4, 5)
    assert "oldest files have been removed" in caplog.text
    assert "cannot be unpacked" in caplog.text


async def test_a_glob_takes_new_files_while_earlier_ones_grow():
    job, seen = follow("logs/**/*.csv", STORE, schema=SCHEMA)
    async with job:
        Path("logs/deep").mkdir(parents=True)
        append(first := Path("logs/a.csv"), "k,n\nx,1\nx,3")
        await seen.becomes(1)
        append(second := Path("logs/deep/b.csv"), "n;k\n2;y\n")
        await seen.becomes(1, 2)
        append(first, "0\n")
        await seen.becomes(1, 2, 30)
    append(first, "x,4\n")
    append(Path("logs/c.csv"), "k,n\nx,5\n")
    append(second, "6;y\n")
    await run("logs/**/*.csv", 4, 5, 6)
    [source] = (await st.inspect_store(STORE)).sources
    assert source.position == "line 4 of logs/deep/b.csv, one of 3 files"


async def test_a_glob_goes_on_without_a_file_that_was_removed_meanwhile(caplog):
    append(Path("a.log"), lines(1))
    await run("*.log", 1)
    Path("a.log").unlink()
    append(Path("b.log"), lines(2))
    await run("*.log", 2)
    assert "a.log was removed" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
async def test_a_glob_keeps_only_so_many_files_open(monkeypatch, encoding):
    monkeypatch.setattr(following, "MOST_OPEN_FILES", 2)
    paths = [Path(f"{n}.log") for n in range(6)]
    for n, path in enumerate(paths):
        append(path, ("\ufeff" + (" " * 999 + "\n") * 1200 + lines(n)).encode(encoding))
    job, seen = follow("*.log", format="jsonl", schema=SCHEMA)
    async with job:
        await seen.becomes(*range(6))
        for n, path in enumerate(paths):
            append(path, lines(n + 6).encode(encoding))
        await seen.becomes(*range(12))
        ours = tuple(str(Path.cwd() / path) for path in paths)
        await eventually(lambda: 0 < sum(str(p).endswith(ours) for p in open_descriptors()) <= 2)


async def test_a_job_may_not_write_into_the_glob_that_it_follows():
    with pytest.raises(st.Error, match=r"out\.jsonl"):
        await files.read("*.jsonl", follow=True).into(files.write("out.jsonl"))


async def test_a_last_line_that_waits_long_for_its_end_in_a_glob_is_warned_of(monkeypatch, caplog):
    monkeypatch.setattr(following, "UNENDED_SECONDS", 0)
    append(Path("a.csv"), "n\n1\n2")
    async with follow("*.csv")[0]:
        await eventually(lambda: "Line 3 of a.csv has no line end" in caplog.text)


async def test_a_file_that_may_or_may_not_be_a_rotated_one_is_warned_of(caplog):
    await run(LOG)
    append(Path("app.1.log"), lines(1))
    append(LOG, lines(2))
    await run(LOG, 2)
    assert "app.1.log is new, and is not read" in caplog.text


@pytest.mark.parametrize("style", ["moved away", "rewritten"])
async def test_a_file_that_leaves_is_warned_of_only_if_rows_may_repeat(style, tmp_path, caplog):
    log, rows = tmp_path / "a.log", []
    log.write_text("one\n")
    (tmp_path / "old").mkdir()
    (tmp_path / "new").write_text("one\ntwo\n" if style == "rewritten" else "two\n")
    async with st.start(files.read(log, follow=True).into(rows.append)):
        await eventually(lambda: rows)
        if style == "moved away":
            log.rename(tmp_path / "old" / "a.log")
        (tmp_path / "new").replace(log)
        await eventually(lambda: {"line": "two"} in rows)
        with log.open("a") as file:
            file.write("three\n")
        await eventually(lambda: {"line": "three"} in rows)
    assert "are lost" not in caplog.text
    assert ("rows may repeat" in caplog.text) == (style == "rewritten")
