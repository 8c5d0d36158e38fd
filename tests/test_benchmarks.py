import pytest

from benchmarks import data, handloop, workloads
from benchmarks.common import WORKLOADS, Job
from benchmarks.peers import on_duckdb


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
