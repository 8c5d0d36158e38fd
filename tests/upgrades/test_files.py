"""A query's input files move, are replaced by others, and change their inferred columns."""

import json
from contextlib import chdir
from pathlib import Path

import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import files


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path):
    with chdir(tmp_path):
        yield


def write(path, *rows):
    Path(path).write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def totals(path):
    return files.read(path).group_by("k").agg(total=col("v").sum())


def running(path):
    return files.read(path).group_by("k").select("k", total=col("v").sum())


@pytest.mark.parametrize("query", [totals, running])
async def test_another_input_file_needs_an_upgrade_and_is_read_from_its_start(query):
    write("monday.jsonl", {"k": "a", "v": 1})
    write("tuesday.jsonl", {"k": "a", "v": 2})
    await query("monday.jsonl").collect(checkpoint="state.db")
    plan = await st.plan_upgrade("state.db", query("tuesday.jsonl").into(print))
    assert (plan.started, plan.dropped) == ([], ["the position of files.read('monday.jsonl')"])
    with pytest.raises(st.PlanError, match="upgrade=True"):
        await query("tuesday.jsonl").collect(checkpoint="state.db")
    rows = await query("tuesday.jsonl").collect(checkpoint="state.db", upgrade=True)
    assert rows == [{"k": "a", "total": 3}]


async def test_windows_go_on_over_another_input_file_and_those_that_closed_stay_closed():
    def windows(path):
        table = files.read(path).event_time("ts", unit="s")
        return table.time_window("10s").select(total=col("v").sum())

    write("monday.jsonl", {"ts": 1, "v": 1}, {"ts": 11, "v": 2})
    write("tuesday.jsonl", {"ts": 2, "v": 4}, {"ts": 21, "v": 8}, {"ts": 31, "v": 16})
    await windows("monday.jsonl").collect(checkpoint="state.db")
    rows = await windows("tuesday.jsonl").collect("tuples", checkpoint="state.db", upgrade=True)
    assert rows == [(8,), (16,)]


async def test_an_input_file_that_has_only_moved_goes_on_from_its_position():
    write("here.jsonl", {"k": "a", "v": 1})
    await running("here.jsonl").collect(checkpoint="state.db")
    Path("here.jsonl").rename("there.jsonl")
    assert await running("there.jsonl").collect(checkpoint="state.db") == []


async def test_a_refusal_says_which_inferred_columns_have_changed():
    def start():
        table = files.read("log.jsonl", follow=True).latest("k")
        return st.start(table.into(view), checkpoint="state.db")

    view = st.view()
    write("log.jsonl", {"k": "a"})
    async with start(), view.subscribe() as changes:
        await anext(aiter(changes))
    write("log.jsonl", {"k": "a"}, {"k": "b", "v": 1})
    with pytest.raises(st.PlanError, match=r"'v' was absent and is int\. Inferred .* schema"):
        await start()
