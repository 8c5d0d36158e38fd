import sys

import pytest

from benchmarks import data, handloop, workloads
from benchmarks.common import WORKLOADS, Job
from benchmarks.peers import on_duckdb
from benchmarks.turns import script, side_by_side


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(data, "FOLDER", tmp_path_factory.mktemp("data"))
        return data.ensure(20_000)


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize("workload", WORKLOADS)
def test_each_workload_has_duckdbs_checksum_on_our_engine_and_in_the_loop(workload, suffix, folder):
    job = Job.over(workload, folder, suffix)
    assert workloads.run(job) == handloop.run(job) == on_duckdb.run(job)


@pytest.mark.skipif(sys.platform == "win32", reason="taking turns needs signals")
def test_engines_that_take_turns_each_report_the_right_answer_and_a_time(folder):
    commands = {name: script(name, "tumble", folder) for name in ("handloop", "workloads")}
    results = side_by_side(commands, enough=0.2)
    expected = on_duckdb.run(Job.over("tumble", folder))
    assert [result._replace(seconds=None) for result in results.values()] == [expected] * 2
    assert all(result.seconds > 0 for result in results.values())
