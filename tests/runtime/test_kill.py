"""A join-then-window job from files to a file, killed with SIGKILL again and again.

Set STREAMTABLE_KILLS to kill it more often than every run of the tests does.
"""

import asyncio
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import duckdb
import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import files
from tests.support import ROOT

KILLS = int(os.environ.get("STREAMTABLE_KILLS", "6"))
ROWS = 30_000


async def job(folder, output):
    left, right = (
        files.read(folder / name).event_time("ts", unit="ms", delay="50ms")
        for name in ("left.jsonl", "right.csv")
    )
    pairs = left.interval_join(right, on="k", how="left").between("-20ms", "20ms", timestamp="left")
    windows = pairs.group_by("k").time_window("200ms", "100ms")
    start = st.window_start().alias("start")
    totals = windows.select(
        "k", start, n=st.count(), ours=col("v").sum(), theirs=col("v_right").sum()
    )
    flow = totals.into(files.write(folder / output))
    print("starting", flush=True)
    # With so short an interval, much of the job's time is spent checkpointing.
    await st.run(flow, checkpoint=folder / f"{output}.db", checkpoint_every="5ms", batch_size=64)


def expected(folder):
    return duckdb.execute(
        """
        SELECT l.k, (l.ts // 100 - back) * 100, count(*), sum(l.v), sum(r.v)
        FROM read_json(?) l
        LEFT JOIN read_csv(?) r ON l.k = r.k AND r.ts BETWEEN l.ts - 20 AND l.ts + 20
        CROSS JOIN range(2) AS windows(back) GROUP BY ALL
        """,
        [str(folder / "left.jsonl"), str(folder / "right.csv")],
    ).fetchall()


def write_inputs(folder, chance):
    def rows():
        for n in range(ROWS):
            yield (
                f"key{chance.randrange(40)}",
                chance.randrange(100),
                1000 + n - chance.randrange(50),
            )

    lines = (json.dumps({"k": k, "v": v, "ts": ts}) + "\n" for k, v, ts in rows())
    (folder / "left.jsonl").write_text("".join(lines))
    (folder / "right.csv").write_text(
        "k,v,ts\n" + "".join(f"{k},{v},{ts}\n" for k, v, ts in rows())
    )


@pytest.mark.timeout(120 + 5 * KILLS)
@pytest.mark.parametrize("suffix", ["jsonl", "csv.gz"])
def test_kill_9_at_random_moments_leaves_exactly_the_right_rows(suffix, tmp_path):
    chance = random.Random(suffix)
    write_inputs(tmp_path, chance)
    right, kills = Counter(expected(tmp_path)), 0
    while kills < KILLS:
        output, code = f"after {kills}.{suffix}", None
        while code != 0:
            command = [sys.executable, "-m", "tests.runtime.test_kill", tmp_path, output]
            with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as process:
                process.stdout.readline()
                if kills < KILLS:
                    time.sleep(chance.uniform(0, 0.25))  # the random moment
                    process.kill()
                code = process.wait()
            assert code in (0, -signal.SIGKILL)
            kills += code != 0
        written = "read_json(?)" if suffix == "jsonl" else "read_csv(?)"
        query = f"SELECT k, epoch_ms(start::TIMESTAMPTZ), n, ours, theirs FROM {written}"
        assert Counter(duckdb.execute(query, [str(tmp_path / output)]).fetchall()) == right


if __name__ == "__main__":
    asyncio.run(job(Path(sys.argv[1]), sys.argv[2]))
