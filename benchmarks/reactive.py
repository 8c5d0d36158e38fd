"""The reactive steps beside ReactiveX, from files in time order, as it cannot reorder rows."""

import sys
from collections.abc import Iterator
from functools import partial
from heapq import merge
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

import pyarrow.parquet
import reactivex
from reactivex import Observable, Subject
from reactivex import operators as ops
from reactivex.scheduler import VirtualTimeScheduler

import streamtable as st
from benchmarks import data, workloads
from benchmarks.common import START_MS, Job, Result, main
from benchmarks.records import Quote, Trade, chunks
from benchmarks.targets import Row, at_least
from benchmarks.turns import script, seconds_of
from streamtable import col
from streamtable.adapters import files

STEPS = ("debounce", "throttle", "changed", "combine_latest")
ROWS = 1_000_000
PERIOD_MS = 200.5  # no two rows are just so far apart, where the libraries' rules differ


def in_time_order(step: str, folder: Path) -> Job:
    """Return the job of a step, and write its files if need be."""
    job = Job(step, folder / "ordered-trades.jsonl", folder / "ordered-quotes.jsonl")
    for name, path in ("trades", job.trades), ("quotes", job.quotes):
        if not path.exists():
            rows = pyarrow.parquet.read_table(folder / f"{name}.parquet")
            data.write(rows.sort_by("ts"), path)
    return job


def ours(job: Job) -> Result:
    trades, quotes = files.read(job.trades, schema=Trade), files.read(job.quotes, schema=Quote)
    if job.workload == "changed":
        table = trades.group_by("symbol").changed(col("qty") > 50)
    elif job.workload == "combine_latest":
        quotes, trades = (table.event_time("ts", unit="ms") for table in (quotes, trades))
        table = st.combine_latest(quotes.select("bid"), trades.select("price", "qty"))
    else:
        by_symbol = trades.event_time("ts", unit="ms").group_by("symbol")
        table = getattr(by_symbol, job.workload)(f"{PERIOD_MS}ms")
    return st.run_sync(workloads.tally(table))


def theirs(job: Job) -> Result:
    rows = checksum = 0

    def tally(qty: int) -> None:
        nonlocal rows, checksum
        rows += 1
        checksum += qty

    trades, quotes, clock = Subject[Trade](), Subject[Quote](), VirtualTimeScheduler(0.0)
    if job.workload == "combine_latest":
        reactivex.combine_latest(trades, quotes).subscribe(lambda pair: tally(pair[0].qty))
        for row in _merged(job):
            (trades if type(row) is Trade else quotes).on_next(row)
        return Result(rows, checksum)
    by_symbol = ops.group_by(attrgetter("symbol"))
    stepped = trades.pipe(by_symbol, ops.flat_map(partial(_step, job.workload, clock)))
    stepped.subscribe(lambda trade: tally(trade.qty))
    now, timed = START_MS, job.workload != "changed"
    for trade in chain.from_iterable(chunks(job.trades, Trade)):
        if timed and trade.ts > now:
            now = trade.ts
            clock.advance_to((now - START_MS) / 1000)
        trades.on_next(trade)
    trades.on_completed()
    return Result(rows, checksum)


def combined_by_hand(job: Job) -> Result:
    rows = checksum = 0
    trade = quote = None
    for row in _merged(job):
        if type(row) is Trade:
            trade = row
        else:
            quote = row
        if trade and quote:
            rows += 1
            checksum += trade.qty
    return Result(rows, checksum)


def _merged(job: Job) -> Iterator[Any]:
    sides = chunks(job.quotes, Quote), chunks(job.trades, Trade)
    return merge(*map(chain.from_iterable, sides), key=attrgetter("ts"))


def _step(name: str, clock: VirtualTimeScheduler, trades: Observable[Trade]) -> Observable[Any]:
    if name == "changed":
        return trades.pipe(ops.distinct_until_changed(lambda trade: trade.qty > 50))
    paced = ops.debounce if name == "debounce" else ops.throttle_first
    return trades.pipe(paced(PERIOD_MS / 1000, clock))


ENGINES = {"ours": ours, "theirs": theirs, "loop": combined_by_hand}


def targets() -> Iterator[Row]:
    for step in STEPS:
        combines = step == "combine_latest"
        names = list(ENGINES)[: 2 + combines]
        commands = {name: script("reactive", name, step, data.ensure(ROWS)) for name in names}
        own, peer, *loops = seconds_of(commands)
        notes = [f"{own / ROWS / (1.5 if combines else 1) * 1e6:.2f} us a row"]
        notes += [f"a hand-written loop's is {peer / loop:.1f}x" for loop in loops]
        yield at_least(f"`{step}`: speed against ReactiveX ({'; '.join(notes)})", peer / own, 3)


if __name__ == "__main__":
    engine = ENGINES[sys.argv.pop(1)]
    main(lambda job: engine(in_time_order(job.workload, job.trades.parent)))
