"""Metrics, as Prometheus gets them: over HTTP on loopback."""

import asyncio
import re
import socket
import subprocess
import sys
from datetime import timedelta

import httpx
import prometheus_client
import pytest
import uvicorn
from prometheus_client.parser import text_string_to_metric_families

import streamtable as st
from streamtable import col
from streamtable.adapters import prometheus
from streamtable.testing import ManualClock
from tests.support import EPOCH, ROOT, eventually


class Exporter:
    """A registry, served from a thread."""

    def __init__(self):
        self.registry = prometheus_client.CollectorRegistry()
        self.server, _ = prometheus_client.start_http_server(0, "127.0.0.1", self.registry)

    def register(self, job, name="a"):
        return prometheus.register(job, name=name, registry=self.registry)

    def text(self):
        url = f"http://127.0.0.1:{self.server.server_port}/metrics"
        return httpx.get(url, trust_env=False, verify=False, timeout=20).raise_for_status().text

    async def scrape(self):
        return parsed(await asyncio.to_thread(self.text))


@pytest.fixture(scope="module")
def served():
    exporter = Exporter()
    yield exporter
    exporter.server.shutdown()
    exporter.server.server_close()


@pytest.fixture
def exporter(served, monkeypatch):
    """Share one server, which takes half a second to stop, and remove each test's jobs."""
    removals, register = [], served.register

    def noting(*arguments):
        removals.append(register(*arguments))
        return removals[-1]

    monkeypatch.setattr(served, "register", noting)
    yield served
    for remove in removals:
        remove()


def parsed(text):
    """Return each value by its metric, job, stage and counter. Nothing may come twice."""
    families = list(text_string_to_metric_families(text))
    assert len({family.name for family in families}) == len(families)
    samples = [sample for family in families for sample in family.samples]
    order = ("job_name", "stage", "counter")
    assert {label for sample in samples for label in sample.labels} <= set(order)
    values = {
        (s.name.removeprefix("streamtable_"), *filter(None, map(s.labels.get, order))): s.value
        for s in samples
    }
    assert len(values) == len(samples)
    return values


async def job_with(rows):
    inbox = st.inbox({"v": int})
    job = st.start(inbox.table.into([].append))
    for _ in range(rows):
        await inbox.send({"v": 1})
    await job.flush()
    return job


class Flaky:
    async def run(self, feed):
        feed.counters["reconnects"] += 2
        feed.connected = False
        await asyncio.Event().wait()


async def test_a_scrape_has_the_jobs_stats_and_just_the_metrics_of_the_manual(exporter, tmp_path):
    clock, inbox = ManualClock(EPOCH + timedelta(seconds=100)), st.inbox({"v": str, "ts": int})
    timed = inbox.table.event_time("ts", unit="s").with_columns(v=col("v").cast(int))
    sums = timed.time_window("10s").select(col("v").sum()).named("sums")
    flows = sums.into([].append), st.from_source(Flaky(), {"v": int}).named("feed").into(print)
    async with st.start(*flows, clock=clock, checkpoint=tmp_path / "state.db") as job:
        exporter.register(job)
        assert ("checkpoint_age_seconds", "a") not in await exporter.scrape()
        for v, ts in [("1", 1), ("x", 2), ("y", 2), ("1", 30), ("1", 3), ("1", 4), ("1", 5)]:
            await inbox.send({"v": v, "ts": ts})
        await job.checkpoint()
        await clock.advance("3s")
        values = await exporter.scrape()
    expected = {
        ("running", "a"): 1,
        ("responding", "a"): 1,
        ("problems", "a"): 1,
        ("rows_in_total", "a"): 7,
        ("rows_out_total", "a"): 1,
        ("late_rows_total", "a"): 3,
        ("bad_rows_total", "a"): 2,
        ("checkpoint_age_seconds", "a"): 3,
        ("stage_rows_in_total", "a", "sums"): 7,
        ("stage_rows_out_total", "a", "sums"): 1,
        ("stage_late_rows_total", "a", "sums"): 3,
        ("stage_watermark_lag_seconds", "a", "sums"): 73,
        ("stage_queue_depth_batches", "a", "sums"): 0,
        ("stage_state_size_rows", "a", "sums"): 1,
        ("connector_events_total", "a", "feed", "reconnects"): 2,
    }
    assert {key: values.get(key) for key in expected} == expected
    listed = re.findall(r"^\| `streamtable_(\w+)`", (ROOT / "docs/service.md").read_text(), re.M)
    assert {key[0] for key in values} == set(listed)


async def test_jobs_share_a_registry_until_each_is_removed(exporter):
    async with await job_with(1) as one, await job_with(2) as two:
        remove, _ = exporter.register(one, "a"), exporter.register(two, "b")
        values = await exporter.scrape()
        assert (values["rows_in_total", "a"], values["rows_in_total", "b"]) == (1, 2)
        remove()
        assert {key[1] for key in await exporter.scrape()} == {"b"}


async def test_a_job_takes_the_name_of_an_ended_one_but_not_of_a_running_one(exporter):
    async with await job_with(1) as old, await job_with(2) as new:
        remove_old = exporter.register(old)
        with pytest.raises(st.Error, match="running job is already registered as 'a'"):
            exporter.register(new)
        await old.stop()
        values = await exporter.scrape()
        assert (values["running", "a"], values["rows_in_total", "a"]) == (0, 1)
        exporter.register(new)
        remove_old()
        values = await exporter.scrape()
        assert (values["running", "a"], values["rows_in_total", "a"]) == (1, 2)


async def test_stages_get_labels_of_their_own_that_are_short_and_hold_no_secret(exporter):
    urls = [f"wss://ann:hunter2@feed.test/Key{n}?token=hunter2" for n in range(2)]
    names = ["x", "x #2", "x", "y" * 500, 'odd "\\\n\udc80']
    tables = [st.from_source(Flaky(), {"v": int}, name=name) for name in names]
    tables[:0] = [st.from_source(Flaky(), {"v": int}).named(url) for url in urls]
    async with st.start(*(table.into(print) for table in tables)) as job:
        exporter.register(job, urls[0])
        values = await exporter.scrape()
    assert not re.search("hunter2|Key", str(values))
    masked = "wss://feed.test/***?***"
    assert [key[2] for key in values if key[0] == "connector_events_total"] == [
        *(masked, f"{masked} #2", "x", "x #2", "x #3", "y" * 117 + "...", 'odd "\\\n\\udc80')
    ]


async def test_a_scrape_from_a_thread_reads_stats_on_the_jobs_loop(exporter, monkeypatch):
    async with await job_with(1) as job:
        loops, stats = [], job.stats
        exporter.register(job)
        with monkeypatch.context() as patch:
            patch.setattr(job, "stats", lambda: loops.append(asyncio.get_running_loop()) or stats())
            await exporter.scrape()
    assert loops == [asyncio.get_running_loop()]


async def test_a_scrape_does_not_wait_long_for_a_blocked_loop(exporter, monkeypatch):
    monkeypatch.setattr(prometheus, "_PATIENCE_SECONDS", 0.05)
    async with await job_with(1) as job:
        exporter.register(job)
        assert parsed(exporter.text()) == {("running", "a"): 1, ("responding", "a"): 0}
        monkeypatch.setattr(prometheus, "_PATIENCE_SECONDS", 10)
        assert (await exporter.scrape())["rows_in_total", "a"] == 1


def test_a_job_that_ended_with_its_loop_keeps_its_last_counts(exporter):
    async def main():
        exporter.register(await job_with(2))

    asyncio.run(main())
    values = parsed(exporter.text())
    assert (values["running", "a"], values["rows_in_total", "a"]) == (0, 2)


def test_a_job_whose_loop_was_closed_under_it_is_not_running_and_is_not_waited_for():
    program = """if True:
        import asyncio, os, prometheus_client, streamtable as st
        from streamtable.adapters import prometheus
        async def main():
            prometheus.register(st.start(st.inbox().table.into(print)))
        loop = asyncio.new_event_loop()
        loop.run_until_complete(main())
        loop.close()
        prometheus._PATIENCE_SECONDS = 1000
        print(prometheus_client.generate_latest().decode(), flush=True)
        os._exit(0)"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, cwd=ROOT)
    assert re.findall(r"^streamtable_.*", printed, re.M) == [
        'streamtable_running{job_name="default"} 0.0',
        'streamtable_responding{job_name="default"} 0.0',
    ]


async def test_a_scrape_may_come_from_the_jobs_own_loop(exporter):
    app = prometheus_client.make_asgi_app(exporter.registry)
    server = uvicorn.Server(uvicorn.Config(app, ws="none", lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        serving = asyncio.create_task(server.serve([listener]))
        await eventually(lambda: server.started)
        async with await job_with(3) as job, httpx.AsyncClient(trust_env=False) as client:
            exporter.register(job)
            text = (await client.get(url)).text
        server.should_exit = True
        await serving
    assert parsed(text)["rows_in_total", "a"] == 3


async def test_wrong_calls_are_explained(exporter):
    async with await job_with(0) as job:
        with pytest.raises(st.PlanError, match="takes a job"):
            exporter.register(job.stats())
        with pytest.raises(st.PlanError, match="name is some text"):
            exporter.register(job, "")
        with pytest.raises(st.Error, match="on the job's event loop"):
            await asyncio.to_thread(exporter.register, job)


def test_without_the_package_it_imports_and_names_the_extra():
    program = (
        "import sys; sys.modules['prometheus_client'] = None\n"
        "from streamtable.adapters import prometheus; prometheus.register(None)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT)
    assert done.stderr.endswith('pip install "streamtable[prometheus]"\n')
