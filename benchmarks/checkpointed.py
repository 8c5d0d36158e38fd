"""The six workloads with a checkpoint every second: ten times as often as by default."""

import tempfile
from pathlib import Path

from benchmarks import workloads
from benchmarks.common import Job, Result, main


def run(job: Job) -> Result:
    with tempfile.TemporaryDirectory(dir=job.trades.parent) as folder:
        # It has every other turn, so two seconds of the clock are one of its own.
        return workloads.run(job, checkpoint=Path(folder, "state.db"), checkpoint_every="2s")


if __name__ == "__main__":
    main(run)
