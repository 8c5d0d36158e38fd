"""A service whose store is migrated and then upgraded twice, with SIGKILLs in the middle of each.

Set STREAMTABLE_KILLS to kill it more often than every run of the tests does.
"""

import json
import os
import random
import signal
import subprocess
import sys
import threading
from collections import Counter, defaultdict

import pytest

import streamtable as st
from streamtable.state.store import Store
from tests.stores import archives
from tests.stores.deploy_cases import ROWS, Release
from tests.support import ROOT
from tests.tables.helpers import Folded

KILLS = int(os.environ.get("STREAMTABLE_KILLS", "6"))
RELEASES = Release(1, 4000), Release(2, 6000), Release(3, len(ROWS))
# Each release's first write is its migration or its upgrade, and any later one a plain checkpoint.
MIGRATING = [("write", 1), ("write", 2)]
UPGRADING = [("keep_copy", 1), *MIGRATING]
STEPS = {"write": 24, "keep_copy": 60}  # a few more than the calls into C that each makes


def die_inside(method, which_call, steps):
    """Kill this process so many calls into C after that call begins, or as it ends."""
    code, calls = getattr(Store, method).__code__, 0

    def watch(frame, event, _):
        nonlocal calls, steps
        calls += event == "call" and frame.f_code is code
        if calls == which_call and threading.current_thread().name.startswith("streamtable"):
            steps -= event == "c_return"
            if steps < 0 or (event == "return" and frame.f_code is code):
                os.kill(os.getpid(), signal.SIGKILL)

    threading.setprofile(watch)


def exit_code(folder, release, *death):
    command = [sys.executable, "-m", __name__, json.dumps([release.number, *death])]
    return subprocess.call(command, cwd=folder, env={**os.environ, "PYTHONPATH": str(ROOT)})


def written(folder, name):
    return [json.loads(line) for line in (folder / f"{name}.jsonl").read_text().splitlines()]


def folded(folder, name, key):
    table = Folded([key])
    for change in written(folder, name):
        table(change)
    return table.rows


def expected_totals():
    totals, counts = Counter(), Counter()
    for row in ROWS:
        totals[row["k"]] += row["v"]
        counts[row["k"]] += (counted := row["ts"] >= RELEASES[0].stop_at)
        yield {"ts": row["ts"], "total": totals[row["k"]]} | (
            {"n": counts[row["k"]]} if counted else {}
        )


def expected_windows():
    groups = defaultdict(list)
    for row in ROWS:
        groups[row["k"], row["ts"] // 700].append(row)
    return [(k, rows[0]["ts"], sum(row["v"] for row in rows)) for (k, _), rows in groups.items()]


@pytest.mark.parametrize("seed", range(0, KILLS, len(MIGRATING) + 2 * len(UPGRADING)))
def test_kill_9_in_a_migration_an_upgrade_or_a_checkpoint_leaves_exactly_the_right_rows(
    seed, tmp_path
):
    chance = random.Random(seed)
    archives.unpack(1, "deploys", "first-release", tmp_path)
    for release, deaths in zip(RELEASES, [MIGRATING, UPGRADING, UPGRADING], strict=True):
        for method, call in deaths:
            steps = chance.randrange(STEPS[method])
            assert exit_code(tmp_path, release, method, call, steps) == -signal.SIGKILL
        assert exit_code(tmp_path, release) == 0

    assert written(tmp_path, "totals") == list(expected_totals())
    windows = [tuple(row.values()) for row in written(tmp_path, "windows")]
    assert sorted(windows) == sorted(expected_windows())
    latest = {row["k"]: row for row in ROWS[RELEASES[0].stop_at :]}.values()
    assert folded(tmp_path, "latest", "k") == Counter(tuple(row.values()) for row in latest)
    assert folded(tmp_path, "keys", "v") == Counter(Counter(row["v"] for row in latest).items())
    kept = {path.name for path in tmp_path.glob("state.db?*")}
    assert kept == {"state.db.before-upgrade-1", "state.db.before-upgrade-2"}


if __name__ == "__main__":
    number, *death = json.loads(sys.argv[1])
    if death:
        die_inside(*death)
    st.run_sync(RELEASES[number - 1].run(upgrade=True, checkpoint_every="1ms", batch_size=50))
