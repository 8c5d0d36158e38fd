import contextlib
from datetime import timedelta

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

import streamtable as st
from streamtable.types.durations import LONGEST, format_duration, parse_duration

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@pytest.mark.parametrize(
    ("value", "nanoseconds"),
    [
        ("250ms", 250 * 10**6),
        ("1.5s", 15 * 10**8),
        ("5m", 300 * 10**9),
        ("1h30m", 5400 * 10**9),
        ("-1h 30m", -5400 * 10**9),
        ("1d", 86400 * 10**9),
        ("1w", 604800 * 10**9),
        ("0.000000001s", 1),
        ("3us2ns", 3002),
        (timedelta(microseconds=-1), -1000),
        (pd.Timedelta(1001, "ns"), 1001),
    ],
)
def test_a_duration_is_exact(value, nanoseconds):
    assert parse_duration(value, "size", "any") == nanoseconds


@pytest.mark.parametrize(
    ("value", "sign", "message"),
    [
        (5, "any", 'size needs a unit: write "5s"'),
        pytest.param(10**5000, "any", "needs a unit", id="huge"),
        *[(value, "any", 'such as "250ms"') for value in ("5", "", "5 minutes", "1s-", None, True)],
        ("0s", "positive", "longer than zero"),
        ("-1s", "not negative", "cannot be negative"),
        (timedelta.max, "any", "200 years"),
    ],
)
def test_what_is_no_duration_is_refused(value, sign, message):
    with pytest.raises(st.PlanError, match=message):
        parse_duration(value, "size", sign)


@seeded
@given(some.integers(-LONGEST, LONGEST))
def test_a_written_duration_reads_back(nanoseconds):
    assert parse_duration(format_duration(nanoseconds), "size", "any") == nanoseconds


@seeded
@given(some.text("0123456789.-+ smhdwun") | some.text() | some.floats() | some.timedeltas())
def test_any_value_is_a_duration_or_a_plan_error(value):
    with contextlib.suppress(st.PlanError):
        assert 0 < parse_duration(value, "size") <= LONGEST
