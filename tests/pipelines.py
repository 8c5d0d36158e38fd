"""Random pipelines, each with the batch SQL that gives its results and its late rows.

Draw one from `pipelines()`. A step whose answer depends on how inputs interleave is only drawn
where they do not.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

import duckdb
from hypothesis import strategies as some

import streamtable as st
from tests import twin_steps as twins
from tests.support import EPOCH, KVT

MOST_JOINS = 2  # more can multiply a few dozen rows into millions


@dataclass
class Input:
    """Rows as (k, v, ts) in the order of arrival, with `ts` and `delay` in milliseconds."""

    rows: list[tuple]
    delay: int

    @property
    def dicts(self):
        return [dict(zip(KVT, row, strict=True)) for row in self.rows]


class Pipeline:
    """Inputs and steps. The first steps read the inputs, and the last gives the result."""

    def __init__(self, inputs):
        self.inputs = inputs
        self.steps = list(map(twins.source, inputs))

    def __repr__(self):
        names = self._names()
        steps = [
            f"{names[step]} = {step.name} of {[names[before] for before in step.inputs]}"
            for step in self._used()
        ]
        return "\n".join([*map(repr, self.inputs), *steps])

    def table(self, read=lambda number, rows: st.from_rows(rows, KVT), on_late=None, **timing):
        """Return the query, whose columns are k, v and the event time t.

        Args:
            read: Makes a table with the schema `KVT` of an input's number and its dicts.
            timing: More arguments for each `event_time`.
        """
        tables = {}
        for number, (step, given) in enumerate(zip(self.steps, self.inputs, strict=False)):
            timed = read(number, given.dicts).event_time(
                "ts", unit="ms", delay=f"{given.delay}ms", **timing
            )
            tables[step] = timed.select("k", "v")
        for step in self._used():
            if step.inputs:
                tables[step] = step.build(on_late, *(tables[before] for before in step.inputs))
        return tables[self.steps[-1]].select("k", "v", t=st.row_time())

    def expected(self):
        """Return DuckDB's results, as a Counter of (k, v, t), and its late rows, of (k, v)."""
        names, used = self._names(), self._used()

        def filled(sql, step):
            return sql.format(*(names[before] for before in step.inputs))

        views = ", ".join(f"{names[s]} AS MATERIALIZED ({filled(s.sql, s)})" for s in used)
        parts = [f"SELECT k, v, t FROM {names[self.steps[-1]]}"]
        parts += [f"SELECT k, v, NULL FROM ({filled(s.late, s)})" for s in used if s.late]
        rows = _duckdb().execute(f"WITH {views} {' UNION ALL '.join(parts)}").fetchall()
        results = [
            (k, v, EPOCH + timedelta(microseconds=t // 1000)) for k, v, t in rows if t is not None
        ]
        return Counter(results), Counter((k, v) for k, v, t in rows if t is None)

    def _names(self):
        return {step: f"s{number}" for number, step in enumerate(self.steps)}

    def _used(self):
        used = {self.steps[-1]}
        for step in reversed(self.steps):
            if step in used:
                used.update(step.inputs)
        return [step for step in self.steps if step in used]


@cache
def _duckdb():
    return duckdb.connect(config={"threads": 1})


@some.composite
def inputs(draw, most_rows, punctual=False):
    """Draw rows that drift forwards in time. If `punctual`, all are ahead of the watermark."""
    keys, values = some.sampled_from(["a", "a", "b", "b", "c", None]), [*range(10), None]
    row = some.tuples(keys, some.sampled_from(values), some.integers(0, 4), some.integers(0, 7))
    count = draw(some.integers(0, most_rows))
    rows, front = [], draw(some.integers(-10, 10))
    for k, v, advance, lag in draw(some.lists(row, min_size=count, max_size=count)):
        front += advance
        rows.append((k, v, front - lag))
    return Input(rows, 8 if punctual else draw(some.integers(0, 7)))


@some.composite
def pipelines(draw, most_rows=24, most_steps=5):
    """Draw a `Pipeline`. A step may feed several others, which makes self-joins and diamonds."""
    punctual = draw(some.booleans())
    pipeline = Pipeline(draw(some.lists(inputs(most_rows, punctual), min_size=1, max_size=3)))
    steps = pipeline.steps
    joins = 0
    for _ in range(draw(some.integers(1, most_steps))):
        latest, other = steps[-1], draw(some.sampled_from(steps))
        unary = [
            twins.time_window,
            twins.time_window,
            twins.where,
            twins.rolling,
            twins.process,
            twins.async_call,
            twins.lookup,
        ]
        unary += [twins.running, twins.count_window, twins.distinct] * latest.ordered
        unary += [twins.session] * (punctual or not latest.marked)
        sides = (latest, other) if draw(some.booleans()) else (other, latest)
        binary = [twins.interval_join, twins.interval_join, twins.window_join] * (
            joins < MOST_JOINS
        )
        binary += [twins.union, twins.union] + [twins.asof_join] * sides[1].ordered
        make = draw(some.sampled_from(binary + unary))
        joins += make in (twins.interval_join, twins.window_join)
        steps.append(make(draw, *sides) if make in binary else make(draw, latest))
    return pipeline
