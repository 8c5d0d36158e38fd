"""Compares results in any order, allowing for the rounding of floats."""

import math
from itertools import zip_longest


def differences(actual, expected):
    """Return, for each row that differs, its first cells and the two values of those that do."""
    inexact = {name for row in expected for name, value in row.items() if isinstance(value, float)}

    def order(row):
        exact = [str(value) for name, value in row.items() if name not in inexact]
        return exact, [(row.get(name) is None, row.get(name) or 0) for name in sorted(inexact)]

    found = []
    for ours, theirs in zip_longest(sorted(actual, key=order), sorted(expected, key=order)):
        if ours is None or theirs is None or list(ours) != list(theirs):
            found.append((ours, theirs))
        elif unlike := {n: (ours[n], theirs[n]) for n in ours if not _same(ours[n], theirs[n])}:
            found.append((list(theirs.values())[:2], unlike))
    return found


def _same(actual, expected):
    if isinstance(actual, float) and isinstance(expected, int | float):
        return math.isclose(actual, expected, rel_tol=1e-12, abs_tol=1e-6 * min(abs(expected), 1))
    return type(actual) is type(expected) and actual == expected
