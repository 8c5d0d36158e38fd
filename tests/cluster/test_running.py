"""Submitting, failing, cancelling and recovering, on a real cluster."""

import asyncio
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import files, flink
from tests import docs
from tests.cluster.queries import START, write_lines
from tests.support import eventually

PATIENCE = 600


@pytest.fixture
def numbers(tmp_path):
    return files.read(write_lines(tmp_path / "numbers.jsonl", [{"n": n} for n in (1, 2**40, 3)]))


@st.udf
def picky(n) -> int:
    if n == 3:
        raise ValueError("three is too many")
    return n


def test_an_overflow_fails_the_job_at_once_instead_of_wrapping_around(cluster, numbers, tmp_path):
    flow = numbers.select(col("n") * col("n")).into(print)
    with pytest.raises(st.Error, match=r"^The Flink job failed: over 64 bits: 1.2\d*E24$"):
        st.run_sync(flink.run(flow, cluster=cluster.url, checkpoint=tmp_path / "checkpoints"))


@pytest.mark.parametrize(
    ("time", "cause"),
    [
        (1.5, "1.5 is in a column of integers"),
        (None, "RowTime field should not be null"),
        (1001, "00:00:00.001001 is finer than a millisecond"),
    ],
)
def test_a_time_that_flink_would_misread_fails_the_job(cluster, tmp_path, time, cause):
    table = files.read(write_lines(tmp_path / "times.jsonl", [{"ts": time}]), schema={"ts": int})
    counts = table.event_time("ts", unit="us").session_window("1s").select(st.count())
    with pytest.raises(st.Error, match=cause):
        st.run_sync(flink.run(counts.into(print), cluster=cluster.url))


def test_a_functions_exception_is_the_root_cause(cluster, numbers):
    with pytest.raises(st.Error, match=r"^The Flink job failed: ValueError: three is too many$"):
        st.run_sync(flink.run(numbers.select(picky(col("n"))).into(print), cluster=cluster.url))


def test_a_missing_connector_is_named(cluster):
    kafka = flink.connector({"n": int}, connector="kafka", topic="numbers")
    with pytest.raises(st.Error, match="Could not find any factory for identifier 'kafka'"):
        st.run_sync(flink.run(kafka.into(print), cluster=cluster.url))


def test_a_live_job_gives_rows_and_progress_until_it_is_cancelled(cluster):
    options = {"fields.n.kind": "sequence", "fields.n.start": 0, "fields.n.end": 9_999}
    source = flink.connector({"n": int}, connector="datagen", **options, **{"rows-per-second": 10})
    timed = source.with_columns(ts=col("n") + START).event_time("ts", unit="ms")
    windows = timed.time_window("10ms").select(col("n").sum())
    rows, reports = [], []

    async def watch():
        flow = windows.into(rows.append)
        job = asyncio.create_task(
            flink.run(flow, cluster=cluster.url, parallelism=1, progress=reports.append)
        )
        await eventually(lambda: job.done() or (rows[1:] and reports[-1].rows_in), PATIENCE)
        job.cancel()
        with pytest.raises(asyncio.CancelledError):
            await job
        status = f"/jobs/{reports[-1].id}/status"
        await eventually(lambda: cluster.get(status)["status"] == "CANCELED", PATIENCE)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    st.run_sync(watch())
    assert rows[:2] == [{"n_sum": sum(range(10))}, {"n_sum": sum(range(10, 20))}]
    assert [reports[0].state, reports[-1].state] == ["SUBMITTING", "RUNNING"]


def test_a_script_runs_as_it_is_printed(cluster, numbers, tmp_path):
    options = {"connector": "filesystem", "path": str(tmp_path / "thirds"), "format": "json"}
    sink = flink.connector({"third": float}, **options)
    script = flink.to_sql(
        numbers.where(col("n") < 9).select(third=col("n") / 3).into(sink),
        numbers.into(files.write(tmp_path / "copy.csv")),
    )
    # PyFlink comes without the SQL client, which would do the same with these statements.
    client = f"""
import re, sys
from pyflink.table import EnvironmentSettings, TableEnvironment
flink = TableEnvironment.create(EnvironmentSettings.in_streaming_mode())
flink.get_config().set("execution.target", "remote").set("rest.address", "127.0.0.1")
settings, *statements = sys.stdin.read().split(";\\n\\n")
for setting in re.findall({r"SET '(.*)' = '(.*)'"!r}, settings):
    flink.get_config().set(*setting)
[flink.execute_sql(statement) for statement in statements][-1].wait()
"""
    subprocess.run([sys.executable, "-c", client], input=script, text=True, check=True)

    def lines(folder):
        return sorted(re.findall(".+", "".join(p.read_text() for p in folder.glob("part-*"))))

    assert list(map(json.loads, lines(tmp_path / "thirds"))) == [{"third": 1 / 3}, {"third": 1.0}]
    assert lines(tmp_path / "copy.csv") == ["1", str(2**40), "3"]


def test_the_command_line_runs_a_query_on_the_cluster(cluster, numbers, tmp_path):
    command = [Path(sys.executable).with_name("streamtable"), "sql", "--flink", cluster.url]
    command += ["SELECT n / 2 AS half FROM t WHERE n < 9", "--table", f"t={tmp_path}/numbers.jsonl"]
    before = len(cluster.get("/jobs")["jobs"])
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert list(map(json.loads, printed.splitlines())) == [{"half": 0.5}, {"half": 1.5}]
    assert len(cluster.get("/jobs")["jobs"]) == before + 1


def test_the_manuals_example_runs_on_the_embedded_cluster(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace, before = {}, cluster.get("/jobs")
    for containing in ("candles = ", "await flink.run(candles"):
        st.run_sync(docs.execute(docs.block("docs/flink.md", containing), namespace))
    written = st.run_sync(files.read("candles.jsonl").select("symbol", "high", "volume"))
    expected = [("BTC", 101.0, 1), ("BTC", 102.0, 5), ("ETH", 7.5, 4)]
    assert sorted(tuple(row.values()) for row in written) == expected
    assert len(cluster.get("/jobs")["jobs"]) == len(before["jobs"])


def test_a_task_manager_killed_in_mid_job_leaves_the_output_exact(cluster, tmp_path):
    rows = ({"k": n % 101, "v": n % 7, "ts": START + n} for n in range(600_000))
    table = files.read(write_lines(tmp_path / "many.jsonl", rows)).event_time("ts", unit="ms")
    by_key = table.group_by("k")
    queries = [
        by_key.select("k", col("v").sum(), st.count()),
        by_key.time_window("10s").select("k", st.window_start(), col("v").sum()),
    ]
    counts, reports = [Counter(), Counter()], []
    flows = [
        query.into(lambda row, seen=seen: seen.update([tuple(row.values())]))
        for query, seen in zip(queries, counts, strict=True)
    ]

    def checkpoints():
        return cluster.get(f"/jobs/{reports[-1].id}/checkpoints")["counts"]

    async def disturb():
        job = asyncio.create_task(
            flink.run(
                *flows,
                cluster=cluster.url,
                parallelism=2,
                checkpoint=tmp_path / "checkpoints",
                progress=reports.append,
                settings={"execution.checkpointing.interval": "200 ms"},
            )
        )
        await eventually(lambda: job.done() or len(reports) > 1, PATIENCE)
        # Only a checkpoint that holds rows shows that state is restored.
        while not job.done() and not _has_state(cluster, reports[-1].id):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        cluster.kill_task_manager()
        cluster.add_task_manager()
        return await job

    assert st.run_sync(disturb()).restarts >= 1
    assert checkpoints()["restored"] >= 1
    assert counts == [Counter(st.run_sync(query.collect("tuples"))) for query in queries]


def _has_state(cluster, job):
    latest = cluster.get(f"/jobs/{job}/checkpoints")["latest"]["completed"]
    return latest is not None and latest["state_size"] > 20_000
