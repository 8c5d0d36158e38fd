"""Records the cases that have no archive yet: `python -m tests.format_1.record`.

Run it with the released code, as a store that later code wrote proves nothing.
"""

import tempfile
from contextlib import chdir
from pathlib import Path

import streamtable as st
from tests.format_1 import (
    archives,
    deploy_cases,
    finished_cases,
    live_cases,
    operator_cases,
    over_cases,
    sink_cases,
    source_cases,
    sql_cases,
)

KINDS = {
    "operators": operator_cases.CASES,
    "early": {"unchanged-group": operator_cases.UNCHANGED_GROUP},
    "sql": sql_cases.CASES,
    "over": over_cases.CASES,
    "sources": source_cases.CASES,
    "live": live_cases.CASES,
    "rotated": {"log": live_cases.ROTATED},
    "sinks": sink_cases.CASES,
    "finished": finished_cases.CASES,
    "deploys": deploy_cases.CASES,
}


def record_missing():
    for kind, cases in KINDS.items():
        for name, case in cases.items():
            if not archives.path_of(kind, name).exists():
                # From inside the folder, so that a store names no path of this machine.
                with tempfile.TemporaryDirectory() as folder, chdir(folder):
                    results = st.run_sync(case.record(Path()))
                    archives.pack(kind, name, Path(), results)
                print(f"Recorded {kind}/{name}")


if __name__ == "__main__":
    record_missing()
