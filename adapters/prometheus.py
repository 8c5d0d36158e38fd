"""Prometheus metrics: a job's `stats()`, read at each scrape."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import streamtable as st
from streamtable.connect import brief, hide_secrets, require

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry, Metric

__all__ = ["register"]

_PATIENCE_SECONDS = 1.0  # of a scrape, for all the loops that it asks
_LONGEST_LABEL = 120

# Without `streamtable_`. As in Prometheus, a counter's name ends in `_total`.
_HELP = {
    "running": "1 until the job has ended.",
    "responding": "0 if the job's event loop did not answer, so that its counts are left out.",
    "problems": "The things that are wrong with the job now.",
    "rows_in_total": "Rows that the job's sources have given.",
    "rows_out_total": "Rows that have reached the job's sinks.",
    "late_rows_total": "Rows that came behind the watermark.",
    "bad_rows_total": "Rows that could not be read or computed.",
    "checkpoint_age_seconds": "The time since the last checkpoint.",
    "stage_rows_in_total": "Rows that a stage has taken.",
    "stage_rows_out_total": "Rows that a stage has given.",
    "stage_late_rows_total": "Rows that were late for a stage.",
    "stage_watermark_lag_seconds": "How far a stage's watermark is behind the clock.",
    "stage_queue_depth_batches": "Batches that wait for a stage.",
    "stage_state_size_rows": "Rows and accumulators that a stage holds.",
    "connector_events_total": "A source's or sink's own counts, such as reconnects.",
}

_collectors: "WeakKeyDictionary[CollectorRegistry, _Collector]" = WeakKeyDictionary()
_lock = threading.Lock()


def register(
    job: st.Job, *, name: str = "default", registry: "CollectorRegistry | None" = None
) -> Callable[[], None]:
    """Export a job's `stats()`. Call it on the job's event loop; scrapes may come from any thread.

    Args:
        name: The label `job_name`. The job takes the place of an ended one of that name.
        registry: The default is prometheus-client's own.

    Returns:
        A function that removes the job's metrics. Until then they stay, also after its end.
    """
    client = require("prometheus_client", "prometheus")
    if not isinstance(job, st.Job):
        raise st.PlanError(f"register takes a job, as st.start returns it, not {brief(job)}.")
    if not (isinstance(name, str) and name.strip()):
        raise st.PlanError(f'name is some text, such as "orders", not {brief(name)}.')
    if (loop := _running_loop()) is None:
        raise st.Error("Call register on the job's event loop, as in the code that starts it.")
    registry = client.REGISTRY if registry is None else registry
    exported, label = _ExportedJob(job, loop), hide_secrets(name)
    with _lock:
        # One for all jobs, as a registry may have each family of metrics only once.
        if (collector := _collectors.get(registry)) is None:
            registry.register(collector := _Collector())
            _collectors[registry] = collector
        jobs = collector.jobs
        if (other := jobs.get(label)) and other.job is not job and other.running:
            raise st.Error(
                f"A running job is already registered as {label!r}. Stop it first, or pass "
                "another name=."
            )
        jobs[label] = exported

    def unregister() -> None:
        with _lock:
            if jobs.get(label) is exported:
                del jobs[label]

    return unregister


class _ExportedJob:
    """A job that any thread may ask for its stats."""

    def __init__(self, job: st.Job, loop: asyncio.AbstractEventLoop) -> None:
        self.job, self._loop = job, loop
        self._request: concurrent.futures.Future[st.Stats] | None = None

    @property
    def running(self) -> bool:
        return not (self.job.done or self._loop.is_closed())

    def ask(self) -> concurrent.futures.Future[st.Stats]:
        """Return its stats to come. They never do if its loop is blocked or closed."""
        if self.job.done or _running_loop() is self._loop:  # so nothing changes meanwhile
            self._answer(answered := concurrent.futures.Future[st.Stats]())
            return answered
        with _lock:
            # Scrapes share a request, lest they pile up behind a blocked loop.
            if self._request is None or self._request.done():
                self._request = concurrent.futures.Future()
                with contextlib.suppress(RuntimeError):  # the loop is closed
                    self._loop.call_soon_threadsafe(self._answer, self._request)
            return self._request

    def _answer(self, request: concurrent.futures.Future[st.Stats]) -> None:
        try:
            request.set_result(self.job.stats())
        except Exception as error:
            request.set_exception(error)


class _Sample(NamedTuple):
    metric: str
    value: float | timedelta | None
    labels: dict[str, str] = {}  # noqa: RUF012


class _Collector:
    """The jobs of one registry, by name."""

    def __init__(self) -> None:
        self.jobs: dict[str, _ExportedJob] = {}

    def describe(self) -> list["Metric"]:
        return list(_families().values())

    def collect(self) -> list["Metric"]:
        with _lock:
            jobs = dict(self.jobs)
        requests = {name: job.ask() for name, job in jobs.items()}
        awaited = [requests[name] for name, job in jobs.items() if job.running]
        concurrent.futures.wait(awaited, _PATIENCE_SECONDS)
        families = _families()
        for name, request in requests.items():
            stats = request.result() if request.done() else None
            for metric, value, labels in _samples(jobs[name].running, stats):
                if value is not None:
                    number = value.total_seconds() if isinstance(value, timedelta) else float(value)
                    labels = {"job_name": name, **labels}
                    families[metric].add_sample(f"streamtable_{metric}", labels, number)
        return [family for family in families.values() if family.samples]


def _families() -> dict[str, "Metric"]:
    core = require("prometheus_client.core", "prometheus")
    return {
        name: (core.CounterMetricFamily if name.endswith("_total") else core.GaugeMetricFamily)(
            f"streamtable_{name}", text
        )
        for name, text in _HELP.items()
    }


def _samples(running: bool, stats: st.Stats | None) -> Iterator[_Sample]:
    yield _Sample("running", running)
    yield _Sample("responding", stats is not None)
    if stats is None:  # old counts would pass for those of a healthy job
        return
    yield _Sample("problems", len(stats.problems))
    yield _Sample("rows_in_total", stats.rows_in)
    yield _Sample("rows_out_total", stats.rows_out)
    yield _Sample("late_rows_total", stats.late_rows)
    yield _Sample("bad_rows_total", stats.bad_rows)
    yield _Sample("checkpoint_age_seconds", stats.checkpoint_age)
    for name, stage in zip(_labels([s.name for s in stats.stages]), stats.stages, strict=True):
        labels = {"stage": name}
        yield _Sample("stage_rows_in_total", stage.rows_in, labels)
        yield _Sample("stage_rows_out_total", stage.rows_out, labels)
        yield _Sample("stage_late_rows_total", stage.late_rows, labels)
        yield _Sample("stage_watermark_lag_seconds", stage.watermark_lag, labels)
        yield _Sample("stage_queue_depth_batches", stage.queue_depth, labels)
        yield _Sample("stage_state_size_rows", stage.state_size, labels)
        counters = stage.counters
        for counter, count in zip(_labels(list(counters)), counters.values(), strict=True):
            yield _Sample("connector_events_total", count, {**labels, "counter": counter})


def _labels(names: Sequence[str]) -> list[str]:
    """Return a short label with no secrets for each name. Repeats get "#2", "#3" and so on.

    A stage's own number would not do: it changes with the query, which would break its series.
    """
    labels: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for name in names:
        # A file's name may have surrogates, which cannot be sent.
        short = hide_secrets(name).encode(errors="backslashreplace").decode()
        if len(short) > _LONGEST_LABEL:
            short = f"{short[: _LONGEST_LABEL - 3]}..."
        label = short
        while label in labels:
            repeats[short] += 1
            label = f"{short} #{repeats[short] + 1}"
        labels[label] = None
    return list(labels)


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
