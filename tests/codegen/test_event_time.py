"""A window reads the time of only the first of a run of rows in one pane. That must not show."""

import random
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

import streamtable as st
from streamtable import col
from streamtable.testing import ManualClock
from tests.operators.harness import plain
from tests.support import at

NOW = 1_700_000_000_000


def outcome(times, window, row_by_row, batch_size=1024, kind=object, **time_options):
    """Return the results, and which rows were late and which bad."""
    late, bad = [], []
    rows = [{"v": n, "ts": time} for n, time in enumerate(times)]
    table = st.from_rows(rows, {"v": int, "ts": kind}).event_time("ts", **time_options)
    if row_by_row:  # any step after event_time has every row's time read
        table = table.where(col("v") >= 0)
    v = col("v")
    totals = table.time_window(*window, on_late=late.append).select(
        st.window_start(), v.collect(), v.first(), v.last(), st.row_time().max()
    )
    run = totals.collect(
        "tuples", batch_size=batch_size, on_error=bad.append, clock=ManualClock(at(NOW))
    )
    return st.run_sync(run), [row["v"] for row in late], [error.row["v"] for error in bad]


def moment(time, zone=UTC):
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=time)).astimezone(zone)


EAST = timezone(timedelta(hours=2))
SPELLINGS = {
    "integer": lambda time: time,
    "float": lambda time: time + 0.25 * (time % 4),
    "digits": str,
    "datetime": moment,
    "zoned datetime": lambda time: moment(time, ZoneInfo("Asia/Tokyo")),
    "naive datetime": lambda time: moment(time, EAST).replace(tzinfo=None),
    "text": lambda time: moment(time).isoformat().replace("+00:00", "Z"),
    "text with an offset": lambda time: moment(time, EAST).isoformat(" "),
    "a space before the offset": lambda time: f"{moment(time, EAST):%F %T.%f %z}",
    "that with three digits or none": lambda time: (
        f"{moment(time, EAST):%F %T}{'.000' * (time % 5 == 0)} +0200"
    ),
    "naive text": lambda time: f"{moment(time, EAST):%F %T.%f}",
    "nanoseconds": lambda time: f"{moment(time // 2 * 2):%FT%T.%f}{time % 7}00Z",
}


def ragged_times(chance, spell):
    """Return times that rise in disorder through `NOW`, with an odd one now and then."""
    times = []
    for step in range(-60, 60):
        time = NOW + step // 2 + chance.randint(-4, 4)
        odd = [time * 1000, spell(time - 20), None, True, 0, 10**30, "\u0663" * 13, "12:", [time]]
        odd += [other(time) for other in SPELLINGS.values()]
        times.append(chance.choice(odd) if chance.random() < 0.1 else spell(time))
    return times


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    "window",
    [("10ms",), ("20ms", "10ms"), ("15ms", "10ms"), ("7ms", "10ms"), ("1mo",), ("2000300ns",)],
    ids=str,
)
def test_runs_give_what_reading_every_time_gives(window, spelling):
    chance = random.Random(f"{window}{spelling}")
    for _ in range(3):
        times, batch_size = ragged_times(chance, SPELLINGS[spelling]), chance.choice([2, 7, 1024])
        options = {
            "unit": chance.choice([None, "ms"]),
            "delay": chance.choice(["0s", "3ms", "20ms"]),
            "max_ahead": chance.choice([None, "15ms"]),
            "tz": chance.choice([EAST, "Europe/Athens"]),
        }
        in_runs = outcome(times, window, False, batch_size, **options)
        assert in_runs[0]
        assert in_runs == outcome(times, window, True, **options)


def test_times_that_differ_only_in_nanoseconds_each_move_the_watermark():
    # The third is 1.0000005 s past the first window's end, which closes that. The second is not.
    seconds = ["09.0", "11.000000100", "11.000000900", "09.5"]
    times = [f"2024-03-01T00:00:{second}Z" for second in seconds]
    assert outcome(times, ["10s"], False, kind=str, delay="1000000500ns")[1] == [3]


def test_a_number_that_python_takes_for_a_day_is_a_number_even_in_that_days_pane():
    times = ["2024-03-01T00:00:00", "20240301", "2024-03-01T00:00:01"]
    assert outcome(times, ["1d"], False, kind=str)[2] == [1]


@pytest.mark.parametrize("batch_size", [1, 3, 1024])
def test_the_largest_time_of_a_run_closes_the_window_before_it(batch_size):
    # 15 is inside the run that 10 began, and with the delay it closes the window from 0 to 10.
    times = [1, 10, 15, 11, 9]
    results, late, _ = outcome(times, ["10ms"], False, batch_size, unit="ms", delay="5ms")
    assert [plain(row[:2]) for row in results] == [(0, [0]), (10, [1, 3, 2])]
    assert late == [4]


def test_a_time_too_far_ahead_is_bad_even_in_the_pane_of_the_row_before():
    _, _, bad = outcome([NOW, NOW + 15, NOW + 16, NOW + 1], ["1s"], False, max_ahead="15ms")
    assert bad == [2]


def test_a_time_past_the_last_year_is_bad_even_in_the_pane_of_the_row_before():
    end = int(datetime(2262, 1, 1, tzinfo=UTC).timestamp())
    _, _, bad = outcome([end - 2, end - 1, end], ["13s"], False, unit="s")
    assert end % 13 > 1  # so all three are in one window
    assert bad == [2]


@pytest.mark.parametrize("batch_size", [1, 3, 1024])
def test_rows_that_share_a_time_are_each_judged_as_the_first_is(batch_size):
    refused = 10**30
    times = [NOW, NOW, refused, refused, NOW, None, NOW + 2, NOW + 2, NOW + 1, NOW + 1, NOW + 2]
    late, bad = [], []
    rows = [{"v": n, "ts": time} for n, time in enumerate(times)]
    table = st.from_rows(rows, {"v": int, "ts": int}).event_time("ts", unit="ms")
    ordered = table.in_time_order(on_late=late.append).select("v", st.row_time())
    given = st.run_sync(ordered.collect("tuples", batch_size=batch_size, on_error=bad.append))
    assert given == [(v, at(times[v])) for v in (0, 1, 4, 6, 7, 10)]
    assert ([row["v"] for row in late], [error.row["v"] for error in bad]) == ([8, 9], [2, 3, 5])


@pytest.mark.parametrize("kind", [datetime, object])
@pytest.mark.parametrize(
    ("time", "instant"),
    [
        (datetime(1969, 12, 31, 23, 59, 59, 999_999, UTC), "1969-12-31T23:59:59.999999Z"),
        (datetime(2024, 3, 1, 1, 0, 0, 5), "2024-02-29T23:00:00.000005Z"),
        (datetime(2024, 10, 27, 3, 30, fold=1, tzinfo=ZoneInfo("Europe/Athens")), "20241027T0130Z"),
        (datetime(1678, 1, 1, 2), "1678-01-01T00:00Z"),
        (datetime(1678, 1, 1, 1, 59), None),
        (datetime(2262, 1, 1, 1, 59, 59, 999_999), "2261-12-31T23:59:59.999999Z"),
        (datetime(2262, 1, 1, tzinfo=UTC), None),
        (None, None),
    ],
    ids=str,
)
def test_a_datetime_is_its_instant_up_to_the_first_and_the_last_year(time, instant, kind):
    bad, table = [], st.from_rows([{"ts": time}], {"ts": kind}).event_time("ts", tz=EAST)
    given = st.run_sync(table.select(st.row_time()).collect("tuples", on_error=bad.append))
    assert (given, len(bad)) == (([(datetime.fromisoformat(instant),)], 0) if instant else ([], 1))
