"""The as-of join, driven by hand."""

import pytest

from tests.operators.harness import LEFT, RIGHT, Driven, stream

QUOTES = ("a", 1, 5), ("a", 3, 10), ("a", 4, 10), ("a", 2, 7), ("a", 5, 11), (None, 6, 10)


def join(**options):
    pairs = stream().asof_join(stream(), on="k", on_late=print, **options)
    return Driven(pairs.select("v", "v_right"))


@pytest.mark.parametrize("first", [LEFT, RIGHT])
@pytest.mark.parametrize(
    ("options", "key", "time", "expected"),
    [
        ({}, "a", 10, [(0, 4)]),
        ({}, "a", 9, [(0, 2)]),
        ({}, "a", 4, [(0, None)]),
        ({}, "b", 10, [(0, None)]),
        ({}, None, 10, [(0, None)]),
        ({"how": "inner"}, "a", 4, []),
        ({"allow_exact_matches": False}, "a", 10, [(0, 2)]),
        ({"tolerance": "3ms"}, "a", 14, [(0, 5)]),
        ({"tolerance": "3ms"}, "a", 15, [(0, None)]),
    ],
)
def test_a_row_gets_the_latest_partner_at_or_before_it(options, key, time, expected, first):
    driven, results, rows = join(**options), [], ([(key, 0, time)], QUOTES)
    for side in (first, 1 - first):
        results += driven.rows(*rows[side], side=side) + driven.watermark(100, side)
    assert results == expected
    assert driven.times == [time] * len(expected)


@pytest.mark.parametrize(("exact", "known_at"), [(True, 10 + 1e-6), (False, 10)])
def test_a_row_waits_only_until_no_better_partner_can_come(exact, known_at):
    driven = join(allow_exact_matches=exact)
    driven.rows(("a", 1, 5), side=RIGHT)
    assert driven.rows(("a", 0, 10)) + driven.watermark(known_at - 1e-6, RIGHT) == []
    assert driven.watermark(known_at, RIGHT) == [(0, 1)]


def test_only_the_latest_row_of_each_key_outlives_the_watermarks():
    driven = join()
    driven.rows(*[("ab"[time % 2], time, time) for time in range(100)], side=RIGHT)
    driven.watermark(1000)
    assert (driven.operator.state_size(), len(driven.operator.timers)) == (2, 0)
    assert driven.rows(("a", 0, 1000)) + driven.end() == [(0, 98)]


@pytest.mark.parametrize("side", [LEFT, RIGHT])
def test_a_row_behind_its_inputs_watermark_is_late(side):
    driven = join()
    driven.watermark(10, side)
    driven.rows(("a", 1, 9), ("a", 2, 10), side=side)
    assert driven.late == [("a", 1, 9)]
