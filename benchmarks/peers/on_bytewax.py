"""Bytewax on one worker, with recovery off."""

import os
from datetime import UTC, datetime, timedelta
from math import inf
from pathlib import Path
from typing import Any

import bytewax.operators as op
import bytewax.operators.windowing as win
from bytewax.dataflow import Dataflow, Stream
from bytewax.inputs import DynamicSource, StatelessSourcePartition
from bytewax.outputs import DynamicSink, StatelessSinkPartition
from bytewax.testing import run_main

from benchmarks.common import DELAY_MS, SLIDE_MS, STEP_MS, Job, Result, main
from benchmarks.records import Trade, chunks

UNSUPPORTED = {"count": "no sliding count window", "interval": "no interval join"}
BATCH_ROWS = 20_000
EPOCH = datetime.fromtimestamp(0, UTC)
STEP = timedelta(milliseconds=STEP_MS)

Totals = tuple[int, float, int]  # sum(qty), min(price), count


class Trades(DynamicSource[Trade], StatelessSourcePartition[Trade]):
    def __init__(self, path: Path) -> None:
        self.chunks = chunks(path, Trade, BATCH_ROWS)

    def build(self, step_id: str, worker_index: int, worker_count: int) -> "Trades":
        return self

    def next_batch(self) -> list[Trade]:
        return next(self.chunks)


class Tally(DynamicSink[Any], StatelessSinkPartition[Any]):
    """Consumes (symbol, (qty, ...)) rows, or (symbol, (window, (qty, ...))) rows."""

    def __init__(self, windowed: bool) -> None:
        self.windowed = windowed
        self.rows = self.checksum = 0

    def build(self, step_id: str, worker_index: int, worker_count: int) -> "Tally":
        return self

    def write_batch(self, items: list[Any]) -> None:
        self.rows += len(items)
        self.checksum += sum(value[1][0] if self.windowed else value[0] for _, value in items)


def add(acc: Totals, t: Trade) -> Totals:
    return acc[0] + t.qty, t.price if t.price < acc[1] else acc[1], acc[2] + 1


def merge(a: Totals, b: Totals) -> Totals:
    return a[0] + b[0], min(a[1], b[1]), a[2] + b[2]


def accumulate(
    acc: tuple[int, float] | None, t: Trade
) -> tuple[tuple[int, float], tuple[int, float]]:
    new = (t.qty, t.price) if acc is None else (acc[0] + t.qty, min(acc[1], t.price))
    return new, new


def query(workload: str, trades: Stream[Trade]) -> Stream[Any]:
    if workload == "filter":
        return op.flat_map_batch(
            "filter",
            trades,
            lambda ts: [(t.symbol, (t.qty, t.price * t.qty, t.ts)) for t in ts if t.qty > 50],
        )
    keyed = op.flat_map_batch("key", trades, lambda ts: [(t.symbol, t) for t in ts])
    if workload == "running":
        return op.stateful_map("running", keyed, accumulate)
    # The system clock is frozen: by default it also advances the watermark, so a pause drops rows.
    clock = win.EventClock[Trade](
        lambda t: datetime.fromtimestamp(t.ts / 1000, UTC),
        wait_for_system_duration=timedelta(milliseconds=DELAY_MS),
        now_getter=lambda: EPOCH,
        to_system_utc=lambda _: None,
    )
    windower = (
        win.TumblingWindower(STEP, EPOCH)
        if workload == "tumble"
        else win.SlidingWindower(timedelta(milliseconds=SLIDE_MS), STEP, EPOCH)
    )
    return win.fold_window(
        "window", keyed, clock, windower, lambda: (0, inf, 0), add, merge, ordered=False
    ).down


def run(job: Job) -> Result:
    flow = Dataflow("benchmark")
    tally = Tally(windowed=job.workload in ("tumble", "slide"))
    op.output("tally", query(job.workload, op.input("trades", flow, Trades(job.trades))), tally)
    run_main(flow)
    return Result(tally.rows, tally.checksum)


if __name__ == "__main__":
    os.environ.pop("BYTEWAX_DATAFLOW_API_ENABLED", None)
    main(run, UNSUPPORTED, warms_up=False)
