"""The workloads' parameters, and the command line of each engine's script."""

import json
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

WORKLOADS = ("filter", "tumble", "slide", "running", "count", "interval")

SYMBOLS = [f"S{i}" for i in range(1000)]
START_MS = 1_700_000_000_000
DELAY_MS = 1_000  # watermark delay
STEP_MS = 5_000  # tumbling window length, sliding window step
SLIDE_MS = 60_000  # sliding window length
JOIN_MS = 10  # interval join bound, on either side


class Job(NamedTuple):
    workload: str
    trades: Path
    quotes: Path

    @classmethod
    def over(cls, workload: str, folder: Path, suffix: str = "jsonl") -> "Job":
        return cls(workload, folder / f"trades.{suffix}", folder / f"quotes.{suffix}")


class Result(NamedTuple):
    rows_out: int
    checksum: int
    seconds: float | None = None


def timed(run: Callable[[], Result]) -> Result:
    """Add the CPU time of all threads, unless the engine reports a time of its own."""
    start = time.process_time()
    result = run()
    return result._replace(seconds=result.seconds or time.process_time() - start)


def main(run: Callable[[Job], Result], unsupported: Mapping[str, str] | None = None) -> None:
    """Run `WORKLOAD FOLDER`, and print its `Result` as JSON, or why the engine cannot."""
    workload, folder = sys.argv[1:]
    reason = (unsupported or {}).get(workload)
    print(json.dumps(reason or timed(lambda: run(Job.over(workload, Path(folder).resolve())))))
