"""Measures memory and time on ten times the input."""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import streamtable as st
from benchmarks import workloads
from benchmarks.common import Job, Result, timed
from benchmarks.turns import script
from streamtable import col
from streamtable.adapters import files


def peak_mebibytes() -> float:
    # Not getrusage, whose figure a new process inherits from its parent.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def run_alone(workload: str, folder: Path, module: str = "endurance") -> tuple[float, float]:
    """Return the CPU seconds and the peak memory of a workload in a process of its own."""
    command = script(module, workload, folder)
    return tuple(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))


def main_alone(run: Callable[[Job], Result]) -> None:
    """Be the process of `run_alone`."""
    result = timed(lambda: run(Job.over(sys.argv[1], Path(sys.argv[2]))))
    print(json.dumps([result.seconds, peak_mebibytes()]))


def run(job: Job) -> Result:
    if job.workload != "session":
        return workloads.run(job)
    sessions = workloads.with_time(files.read(job.trades)).group_by("symbol").session_window("1s")
    return st.run_sync(
        workloads.tally(sessions.select("symbol", st.window_start(), col("qty").sum()))
    )


if __name__ == "__main__":
    main_alone(run)
