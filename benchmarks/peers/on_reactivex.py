"""ReactiveX for Python, pushed synchronously through a Subject."""

from math import inf
from typing import Any

from reactivex import GroupedObservable, Observable, Subject
from reactivex import operators as ops

from benchmarks.common import Job, Result, main
from benchmarks.records import Trade, chunks

UNSUPPORTED = dict.fromkeys(
    ("tumble", "slide", "interval"), "no event time or watermarks, only a scheduler's clock"
)


def running(group: GroupedObservable[str, Trade]) -> Observable[Any]:
    return group.pipe(
        ops.scan(lambda acc, t: (acc[0] + t.qty, min(acc[1], t.price), t.symbol), (0, inf, ""))
    )


def counted(group: GroupedObservable[str, Trade]) -> Observable[Any]:
    # buffer_with_count(10, 5) would first fire after ten rows, so pair up groups of five.
    return group.pipe(
        ops.buffer_with_count(5),
        ops.filter(lambda rows: len(rows) == 5),
        ops.map(lambda rows: (sum([t.qty for t in rows]), min([t.price for t in rows]))),
        ops.start_with((0, inf)),
        ops.pairwise(),
        ops.starmap(lambda a, b: (a[0] + b[0], min(a[1], b[1]), group.key)),
    )


def query(workload: str, trades: Observable[Trade]) -> Observable[Any]:
    if workload == "filter":
        return trades.pipe(
            ops.filter(lambda t: t.qty > 50),
            ops.map(lambda t: (t.qty, t.symbol, t.price * t.qty, t.ts)),
        )
    return trades.pipe(
        ops.group_by(lambda t: t.symbol),
        ops.flat_map(running if workload == "running" else counted),
    )


def run(job: Job) -> Result:
    rows = checksum = 0

    def tally(row: tuple[Any, ...]) -> None:
        nonlocal rows, checksum
        rows += 1
        checksum += row[0]

    trades = Subject[Trade]()
    query(job.workload, trades).subscribe(tally)
    for chunk in chunks(job.trades, Trade):
        for trade in chunk:
            trades.on_next(trade)
    trades.on_completed()
    return Result(rows, checksum)


if __name__ == "__main__":
    main(run, UNSUPPORTED, warms_up=False)
