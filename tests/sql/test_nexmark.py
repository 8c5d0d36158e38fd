import subprocess
import sys

import pytest

from benchmarks.nexmark.answers import Site, stream_answer
from benchmarks.nexmark.generator import generate
from benchmarks.nexmark.queries import QUERIES
from tests.support import ROOT


@pytest.fixture(scope="module")
def site():
    return Site(generate(4000))


@pytest.mark.parametrize("name", QUERIES)
def test_a_nexmark_query_gives_duckdbs_batch_answer(name, site):
    query = QUERIES[name]
    results, expected = site.results(query), site.batch_answer(query)
    assert len(expected) > 1
    assert stream_answer(query, results) == expected
    assert site.stream(query).updating == query.updating


def test_every_query_is_there():
    assert list(QUERIES) == [f"q{number}" for number in range(23)]


def test_the_benchmark_prints_a_table():
    command = [sys.executable, "-m", "benchmarks.nexmark", "q8", "--events", "500", "--runs", "1"]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    cells = printed.splitlines()[2].strip("| ").split(" | ")
    assert (cells[0], cells[1], cells[-1]) == ("q8 Monitor new users", "40", "yes")
