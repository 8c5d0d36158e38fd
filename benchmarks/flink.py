"""The six workloads on our engine and on a local Flink cluster, from JSON Lines to JSON Lines.

Run it in the environment that `make test-flink` installs:

    .venv-flink/bin/python -m benchmarks.flink
"""

import argparse
import logging
import sys
import tempfile
import time
from pathlib import Path

import streamtable as st
from benchmarks import data, workloads
from benchmarks.common import WORKLOADS, Result
from streamtable.adapters import files, flink
from tests.cluster.cluster import Cluster, isolated, run_isolated

WARM_UP_ROWS = 200_000


def query(name: str, folder: Path) -> st.Table:
    trades, quotes = (files.read(folder / f"{table}.jsonl") for table in ("trades", "quotes"))
    return workloads.query(name, trades, quotes)


def on_flink(cluster: Cluster, *flows: st.Flow) -> flink.Progress:
    return st.run_sync(flink.run(*flows, cluster=cluster.url, parallelism=2))


def tally(path: Path) -> Result:
    return st.run_sync(workloads.tally(files.read(path)))


def compare(name: str, folder: Path, cluster: Cluster, scratch: Path) -> str:
    table, ours, theirs = query(name, folder), scratch / "ours.jsonl", scratch / "flink.jsonl"
    start = time.perf_counter()
    st.run_sync(table.into(files.write(ours)))
    middle = time.perf_counter()
    job = on_flink(cluster, table.into(files.write(theirs)))
    end = time.perf_counter()
    result = tally(ours)
    if tally(theirs) != result:
        raise SystemExit(f"{name}: Flink gave {tally(theirs)}, and our engine {result}.")
    seconds = (f"{span:.1f}" for span in (middle - start, job.seconds, end - middle))
    return f"| `{name}` | {result.rows_out:,} | {' | '.join(seconds)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000, help="the number of trades")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    options = parser.parse_args()
    if not isolated():
        run_isolated([sys.executable, "-m", "benchmarks.flink", *sys.argv[1:]])
    logging.getLogger("streamtable").setLevel(logging.ERROR)
    folder, small = data.ensure(options.rows), data.ensure(WARM_UP_ROWS)
    with tempfile.TemporaryDirectory() as scratch, Cluster(scratch) as cluster:
        # A cluster in use has long since compiled its own code.
        on_flink(cluster, *(query(name, small).into(lambda row: None) for name in options.only))
        print(f"Seconds for {options.rows:,} trades; Flink on two TaskManagers of one slot each.\n")
        print("| Workload | Rows out | streamtable | Flink's job | All of `flink.run` |")
        print("| --- | ---: | ---: | ---: | ---: |")
        for name in options.only:
            print(compare(name, folder, cluster, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
