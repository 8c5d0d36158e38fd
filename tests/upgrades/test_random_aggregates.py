"""A window whose aggregates change at random, twice, gives each one's true value or else null."""

import os
from itertools import pairwise
from random import Random

import pytest

import streamtable as st
from tests.tables.random_queries import Squares
from tests.upgrades.deploys import k, run, v, w

RUNS = int(os.environ.get("STREAMTABLE_UPGRADE_RUNS", "10"))


class MergedSquares(Squares):
    def merge(self, state, newer):
        state += newer


# Each with what it is of a window's (v, w) pairs. None of them is ever null by itself.
AGGREGATES = [
    (st.count(), len),
    (v.sum(), lambda rows: sum(v for v, _ in rows)),
    (w.sum(), lambda rows: sum(w for _, w in rows)),
    (w.min(), lambda rows: min(w for _, w in rows)),
    (v.last(), lambda rows: rows[-1][0]),
    (v.count_distinct(), lambda rows: len({v for v, _ in rows})),
    (w.collect()[0], lambda rows: rows[0][1]),
    (MergedSquares()(v), lambda rows: sum(v * v for v, _ in rows)),
]
WINDOWS = [
    lambda groups: groups.time_window("6s"),
    lambda groups: groups.time_window("6s", "2s"),
    lambda groups: groups.time_window("5s", "2s", allowed_lateness="2s"),
    lambda groups: groups.session_window("2s"),
    lambda groups: groups.rolling("5s"),
    lambda groups: groups.count_window(3),
    lambda groups: groups.count_window(3, 1),
    lambda groups: groups.count_window(5, 2),
    lambda groups: groups.count_window(2, 3),
    lambda groups: groups.count_window(6, 1),
]
STOPS = [0, 11, 14, 40]


@pytest.mark.parametrize("seed", range(RUNS))
def test_an_aggregate_is_right_unless_its_window_has_a_row_from_before_it(seed, tmp_path):
    random, window = Random(seed), WINDOWS[seed % len(WINDOWS)]
    rows = [("t", random.choice("ab"), random.randrange(4), 2**at, at) for at in range(STOPS[-1])]
    since, checked = {}, 0
    for first, last in pairwise(STOPS):
        chosen = random.sample(range(len(AGGREGATES)), 3)
        since = {at: since.get(at, first) for at in chosen}

        def query(s, chosen=chosen):
            # As w is a bit for each row, twice its sum says which rows a window has.
            outputs = {f"x{place}": AGGREGATES[at][0] for place, at in enumerate(chosen)}
            bags = (w * 2).collect()[0]  # so that a count window is kept in one way throughout
            return window(s.t.group_by(k)).select(rows=(w * 2).sum(), **outputs, bags=bags)

        for result in filter(
            None, run(query, rows[first:last], tmp_path / "s", upgrade=True).split(", ")
        ):
            bits, *values, _ = result.split()
            inside = [at for at in range(last) if int(bits) >> at + 1 & 1]
            for at, value in zip(chosen, values, strict=True):
                true = AGGREGATES[at][1]([rows[row][2:4] for row in inside])
                assert value == ("-" if inside[0] < since[at] else str(true))
                checked += 1
    assert checked
