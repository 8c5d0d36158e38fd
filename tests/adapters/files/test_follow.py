"""Files that are still being written."""

import gzip
import os

import pytest

import streamtable as st
from streamtable.adapters import files
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("no_leaks")


def append(path, content):
    with path.open("ab") as file:
        file.write(content.encode() if isinstance(content, str) else content)


def lines(*numbers):
    return "".join(f'{{"n": {n}}}\n' for n in numbers)


def gzipped(number):
    return gzip.compress(lines(number).encode(), mtime=0)


class Seen(list):
    def add(self, row):
        self.append(row["n"])

    async def becomes(self, *numbers):
        await eventually(lambda: len(self) >= len(numbers))
        assert self == list(numbers)


def follow(path, checkpoint=None, **options):
    seen = Seen()
    table = files.read(path, follow=True, **options)
    return st.start(table.into(seen.add), checkpoint=checkpoint), seen


@pytest.mark.parametrize(
    ("name", "start", "rest"),
    [
        ("a.jsonl", lines(1) + '{"n": 2', "0}\n"),
        ("a.csv", "k,n\nx,1\nx,2", "0\n"),
        ("a.csv", 'k,n\nx,1\n"x\n', 'y",20\n'),
        ("long.jsonl", lines(1) + '{"n": 20, "x": "' + "x" * 99_000, '"}\n'),
        ("a.json", '[{"n": 1},\n{"n": 2', "0}]"),
        ("a.jsonl.gz", gzipped(1)[:-4], gzipped(1)[-4:] + gzipped(20)),
    ],
    ids=["jsonl", "csv", "quoted csv", "long", "json", "gzip"],
)  # fmt: skip
async def test_a_half_written_row_waits_for_its_end(save, name, start, rest):
    job, seen = follow(path := save(name, start))
    async with job:
        await seen.becomes(1)
        append(path, rest)
        await seen.becomes(1, 20)


@pytest.mark.parametrize(("name", "text"), [("a.log", lines(1)), ("a.csv", "k;n\nx;1\n")])
async def test_a_file_that_is_not_there_yet_is_waited_for(tmp_path, name, text):
    job, seen = follow(tmp_path / name)
    async with job:
        await job.flush()
        append(tmp_path / name, text)
        await seen.becomes(1)


async def test_rotation_loses_nothing_that_is_still_written_to_the_old_file(save):
    job, seen = follow(path := save("a.log", lines(1)))
    async with job:
        await seen.becomes(1)
        old = path.rename(f"{path}.1")
        path.touch()
        append(old, lines(2))
        await seen.becomes(1, 2)
        append(old, lines(3).rstrip())
        append(path, lines(4))
        await seen.becomes(1, 2, 3, 4)


@pytest.mark.parametrize("after", [[7], [7, 8], [7, 8, 9]])
async def test_truncation_is_noticed_whatever_the_new_length(save, after):
    job, seen = follow(path := save("a.jsonl", lines(1, 2)))
    async with job:
        await seen.becomes(1, 2)
        path.write_text(lines(*after))
        await seen.becomes(1, 2, *after)


@pytest.mark.parametrize("after", ["n,k\n2,y\n3,z\n", "y,2\nz,3\n"])
async def test_a_truncated_csv_may_or_may_not_repeat_its_header(save, after, caplog):
    job, seen = follow(path := save("a.csv", "k,n\nx,1\nhalf,9"))
    async with job:
        await seen.becomes(1)
        path.write_text(after)
        await seen.becomes(1, 2, 3)
    assert "truncated in the middle of line 3" in caplog.text


async def test_a_followed_files_windows_close_by_the_clock(save):
    counts = files.read(save("a.log", "up\n"), follow=True).time_window("20ms").select(st.count())
    assert await counts.limit(1) == [{"count": 1}]


async def test_a_restart_goes_on_from_the_checkpoint_through_rotations_made_meanwhile(
    save, tmp_path
):
    path, store = save("a.log", lines(1) + '{"n"'), tmp_path / "state.db"
    job, seen = follow(path, store)
    async with job:
        await seen.becomes(1)
    append(path, ": 2}\n")
    os.utime(path.rename(f"{path}.2"), (1000, 1000))
    os.utime(save("a.log.1", lines(3)), (2000, 2000))
    save("a.log", lines(4))
    job, seen = follow(path, store)
    async with job:
        await seen.becomes(2, 3, 4)
    append(path, lines(5))
    job, seen = follow(path, store)
    async with job:
        await seen.becomes(5)
    save("a.log", lines(6, 7, 8))
    with pytest.raises(st.Error, match="replaced since the checkpoint"):
        await follow(path, store)[0]
