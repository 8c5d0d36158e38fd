"""The workloads' parameters, and the command line of each engine's script."""

import json
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

WORKLOADS = ("filter", "tumble", "slide", "running", "count", "interval")
UPDATING_WORKLOADS = ("board", "status", "exposure")

SYMBOLS = [f"S{i}" for i in range(1000)]
START_MS = 1_700_000_000_000
DELAY_MS = 1_000  # watermark delay
STEP_MS = 5_000  # tumbling window length, sliding window step
SLIDE_MS = 60_000  # sliding window length
JOIN_MS = 10  # interval join bound, on either side
STATUS_ORDERS, EXPOSURE_ORDERS = 100_000, 1_000  # how many orders the trades replace

# What an engine's script prints for `turns.py`.
READY, REPORT = "ready", "result:"


class Job(NamedTuple):
    workload: str
    trades: Path
    quotes: Path

    @classmethod
    def over(cls, workload: str, folder: Path, suffix: str = "jsonl") -> "Job":
        return cls(workload, folder / f"trades.{suffix}", folder / f"quotes.{suffix}")

    @property
    def numbered_trades(self) -> Path:
        return self.trades.with_stem("numbered-trades")


class Result(NamedTuple):
    rows_out: int
    checksum: int
    seconds: float | None = None


def timed(run: Callable[[], Result]) -> Result:
    """Add the CPU time of all threads, unless the engine reports a time of its own."""
    start = time.process_time()
    result = run()
    return result._replace(seconds=result.seconds or time.process_time() - start)


def main(
    run: Callable[[Job], Result],
    unsupported: Mapping[str, str] | None = None,
    warms_up: bool = True,
) -> None:
    """Get ready for `WORKLOAD FOLDER`, and once standard input ends, run it until killed.

    Args:
        unsupported: The workloads that the engine cannot express, and why.
        warms_up: Run it once beforehand, uncounted. A slow peer's one run may take minutes.
    """
    workload, folder = sys.argv[1:]
    if workload in (unsupported or {}):
        print(unsupported[workload])
        return
    job = Job.over(workload, Path(folder).resolve())
    if warms_up:
        run(job)
    print(READY, flush=True)
    sys.stdin.read()
    while True:
        print(REPORT, json.dumps(timed(partial(run, job))), flush=True)
