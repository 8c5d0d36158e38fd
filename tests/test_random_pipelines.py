"""Random pipelines give DuckDB's answer, however their rows are batched and paced."""

import asyncio
import os
from collections import Counter

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as some

import streamtable as st
from tests.conftest import LOOPS
from tests.pipelines import pipelines
from tests.support import KVT

EXAMPLES = int(os.environ.get("RANDOM_PIPELINES", "150"))

runs = some.fixed_dictionaries(
    {
        "loop": some.sampled_from(list(LOOPS)),
        "batch_size": some.sampled_from([1, 2, 3, 7, 1024]),
        "queue_size": some.sampled_from([1, 2, 4]),
        "kind": some.sampled_from(["finite", "live"]),
        "turns": some.lists(some.sampled_from([0, 1, 5, 40]), min_size=3, max_size=3),
    }
)


class Paced:
    """Lets the event loop go round a number of times before each row."""

    def __init__(self, rows, turns):
        self.rows, self.turns = rows, turns

    async def run(self, feed):
        for row in self.rows:
            for _ in range(self.turns):
                await asyncio.sleep(0)
            await feed.send([row])


async def answer(pipeline, kind, turns, **options):
    def read(number, rows):
        return st.from_source(Paced(rows, turns[number]), KVT, kind=kind)

    late = []
    async with asyncio.timeout(30):
        rows = await pipeline.table(read, late.append).collect("tuples", **options)
    assert asyncio.all_tasks() == {asyncio.current_task()}
    return Counter(rows), Counter((row["k"], row["v"]) for row in late)


@settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(pipelines(), some.lists(runs, min_size=3, max_size=3))
def test_results_and_late_rows_equal_duckdbs_at_any_batch_size_and_speed(pipeline, runs):
    expected = pipeline.expected()
    for run in runs:
        options = {name: value for name, value in run.items() if name != "loop"}
        with asyncio.Runner(loop_factory=LOOPS[run["loop"]]) as runner:
            assert runner.run(answer(pipeline, **options)) == expected
