from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

import streamtable as st
from streamtable.types.errors import UnfitValueError
from streamtable.types.timestamps import (
    EARLIEST,
    LATEST,
    UNITS,
    TimeReader,
    parse_zone,
    to_datetime,
)
from tests.expr.evaluation import open_, run

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=400)
NEW_YEAR = 1_704_067_200 * 10**9  # 2024, in UTC
NEW_YORK = {"zone": parse_zone("America/New_York")}
HOUR = 3600 * 10**9


@pytest.mark.parametrize(
    ("value", "options", "instant"),
    [
        (datetime(2024, 1, 1), {}, NEW_YEAR),
        (datetime(2024, 1, 1), NEW_YORK, NEW_YEAR + 5 * HOUR),
        (datetime(2024, 1, 1, tzinfo=UTC), NEW_YORK, NEW_YEAR),
        (date(2024, 1, 1), NEW_YORK, NEW_YEAR + 5 * HOUR),
        (pd.Timestamp(NEW_YEAR + 1), {}, NEW_YEAR + 1),
        ("2024-01-01", {}, NEW_YEAR),
        (" 2024-01-01 00:00 ", NEW_YORK, NEW_YEAR + 5 * HOUR),
        ("2024-01-01T01:00:00+01:00", NEW_YORK, NEW_YEAR),
        ("2024-01-01t00:00:00z", {}, NEW_YEAR),
        ("2024-01-01T00:00:00.123456789Z", {}, NEW_YEAR + 123_456_789),
        ("1969-12-31T23:59:59.9999999Z", {}, -100),
        ("01/01/2024 01", {"format": "%d/%m/%Y %H"}, NEW_YEAR + HOUR),
        (20240101, {"format": "%Y%m%d"}, NEW_YEAR),
        (1_704_067_200.1, {}, NEW_YEAR + 10**8),
        ("1704067200.000000001", {}, NEW_YEAR + 1),
        (Decimal("1.7040672e12"), {}, NEW_YEAR),
        (np.int64(NEW_YEAR + 1), {}, NEW_YEAR + 1),
        *[(10**power, {}, 10**17) for power in (8, 11, 14, 17)],
        *[(-5, {"unit": unit}, -5 * scale) for unit, scale in UNITS.items()],
    ],
)
def test_a_time_is_exact_to_the_nanosecond(value, options, instant):
    assert TimeReader(**options).read(value) == instant


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (None, {}, "its time is null"),
        (pd.NaT, {}, "its time is null"),
        (True, {}, "is not a time"),
        (float("nan"), {}, "neither ISO 8601 nor a number"),
        ("1/2/2024", {}, "is ambiguous: .* such as format="),
        ("May 1st", {}, "say how to read it, such as format="),
        ("2024", {"format": "%d/%m/%Y"}, "does not fit format='%d/%m/%Y'"),
        (10**8 - 1, {}, 'pass unit="s"'),
        (1_704_067_200_000, {"unit": "s"}, 'looks like unit="ms"'),
        (5 * 10**10, {}, 'by its size it was read in unit="s"'),
        ("0001-01-01", {}, "not between the years"),
        pytest.param(10**5000, {}, "not between the years", id="huge"),
    ],
)
def test_a_null_unreadable_or_absurd_time_is_a_bad_row(value, options, message):
    with pytest.raises(st.RowError, match=message):
        run(open_([{"t": value}]).event_time("t", **options))


@pytest.mark.parametrize("batch_size", [1, 100])
def test_each_numbers_own_size_decides_its_unit(batch_size):
    times = [NEW_YEAR // UNITS[unit] for unit in ("s", "ms", "s", "ns", "us", "us", "s")]
    table = open_({"t": time} for time in times).event_time("t").select("t", st.row_time())
    expected = [(time, datetime(2024, 1, 1, tzinfo=UTC)) for time in times]
    assert run(table, form="tuples", batch_size=batch_size) == expected


@seeded
@given(some.datetimes(datetime(1679, 1, 1), datetime(2261, 1, 1), timezones=some.just(UTC)))
def test_a_datetime_and_its_text_read_back(moment):
    assert to_datetime(TimeReader().read(moment)) == moment
    assert to_datetime(TimeReader().read(moment.isoformat())) == moment


@seeded
@given(
    some.one_of(
        some.text(),
        some.text("0123456789-+:.,TZWe "),
        some.tuples(some.datetimes().map(str), some.text("0123456789-+:.Z", max_size=9)).map(
            "".join
        ),
        some.integers(),
        some.floats(),
        some.decimals(),
        some.dates(),
        some.datetimes(timezones=some.none() | some.timezones()),
    ),
    some.sampled_from([None, *UNITS]),
    some.sampled_from([None, None, "%Y%m%d", "%Y-%m-%d %H:%M:%S%z"]),
    some.sampled_from([UTC, *NEW_YORK.values()]),
)
def test_any_value_is_a_time_or_our_own_error(value, unit, form, zone):
    try:
        instant = TimeReader(unit, zone, form).read(value)
    except UnfitValueError:
        return
    assert type(instant) is int
    assert EARLIEST <= instant < LATEST
