"""Times whose format leaves out the year, or more."""

import warnings
from datetime import UTC, datetime, timedelta

import pytest

import streamtable as st
from streamtable.testing import ManualClock
from streamtable.types import time_formats
from tests.support import instants_read, instants_read_with_restarts

SYSLOG = "%b %d %H:%M:%S"


def utc(*texts):
    return [datetime.fromisoformat(text).replace(tzinfo=UTC) for text in texts]


def read_back(instants, format=SYSLOG, **options):
    return instants_read([f"{instant:{format}}" for instant in instants], format=format, **options)


@pytest.mark.parametrize("batch_size", [1, 1024])
@pytest.mark.parametrize("format", [SYSLOG, "%j %H", "%a %d %B %H:%M%z", "%d %H:%M", "%H:%M"])
def test_times_go_on_past_the_end_of_what_they_do_not_name(format, batch_size, caplog):
    instants = [datetime(1900, 1, 1, tzinfo=UTC) + timedelta(hours=17 * n) for n in range(620)]
    assert read_back(instants, format, batch_size=batch_size) == instants
    assert not caplog.text


@pytest.mark.parametrize(
    "times",
    [
        ("1900-12-31 23:59:58", "1901-01-01 00:00:01", "1900-12-31 23:59:59", "1901-01-01 00:01"),
        ("1900-01-01 00:00:01", "1899-12-31 23:59:59", "1900-01-01 00:00:02"),
        ("1900-01-05", "1900-11-01", "1901-06-01", "1901-05-01"),
        ("1900-02-28 23:59", "1900-03-01 00:01"),
        ("1904-02-29 23:59", "1904-03-01 00:01"),
    ],
    ids=["stragglers", "starting with one", "sparse", "no leap day", "starting on a leap day"],
)
def test_a_time_is_in_the_year_that_keeps_it_near_those_before(times, caplog):
    assert read_back(utc(*times)) == utc(*times)
    assert not caplog.text


def test_a_time_of_day_may_be_a_straggler_or_the_next_mornings():
    times = utc("1900-01-01 23:59", "1900-01-02 00:01", "1900-01-01 23:58")
    times += utc("1900-01-02 16:00", "1900-01-03 09:30")
    assert read_back(times, "%H:%M") == times


def test_times_within_the_delay_stay_in_their_year():
    times = utc("1900-03-01", "1900-12-01", "1900-01-01", "1900-12-31")
    assert read_back(times, delay="365d") == times


@pytest.mark.parametrize("year", [2022, 2023])
def test_with_its_year_a_log_has_the_right_days_in_february(year, caplog):
    instants = [datetime(year, 12, 30, tzinfo=UTC) + timedelta(n) for n in range(70)]
    assert read_back(instants, year=year) == instants
    assert not caplog.text


def test_a_leap_day_that_the_year_lacks_keeps_its_date_and_names_the_fix(caplog):
    read = read_back(utc("2024-02-28", "2024-02-29", "2024-03-01"))
    assert read == utc("1900-02-28", "1904-02-29", "1904-03-01")
    assert caplog.text.count("year=") == 1


@pytest.mark.parametrize(
    ("format", "now", "times"),
    [
        (SYSLOG, "2028-02-29 00:00", ("2028-02-28 23:59", "2028-02-29 00:01")),
        (SYSLOG, "2025-01-01 00:01", ("2024-12-31 23:59", "2025-01-01 00:01")),
        (SYSLOG, "2024-12-31 23:59", ("2025-01-01 00:01",)),
        (SYSLOG, "2025-02-01 00:00", ("2025-01-31 23:59", "2024-12-01")),
        (SYSLOG, "2027-06-01 00:00", ("2024-02-29",)),
        ("%H:%M", "2025-06-02 00:01", ("2025-06-01 23:59", "2025-06-02 00:01")),
    ],
)
def test_a_live_input_starts_at_the_latest_time_that_is_not_ahead(format, now, times):
    assert read_back(utc(*times), format, now=now, max_ahead="5m") == utc(*times)


def test_a_first_live_time_that_is_hours_ahead_asks_for_the_zone(caplog):
    read = read_back(utc("2025-06-01 14:00"), now="2025-06-01 12:00", max_ahead="5m")
    assert read == utc("2024-06-01 14:00")
    assert "tz=" in caplog.text


def test_a_log_with_its_year_goes_through_the_repeated_hour(caplog):
    texts = ["Oct 27 02:50:00", "Oct 27 02:10:00"]
    read = instants_read(texts, format=SYSLOG, tz="Europe/Berlin", year=2024)
    assert (read, caplog.text) == (utc("2024-10-27 00:50", "2024-10-27 01:10"), "")
    instants_read(texts, format=SYSLOG, tz="Europe/Berlin")
    assert "year=" in caplog.text


def test_local_times_of_day_go_over_their_own_midnight():
    read = instants_read(["08:00", "23:59", "00:01"], format="%H:%M", tz="Asia/Tokyo")
    assert read == utc("1899-12-31 23:00", "1900-01-01 14:59", "1900-01-01 15:01")


async def test_a_restart_goes_on_in_the_stored_year_whatever_the_clock_says(tmp_path):
    clock = ManualClock("2025-06-01")
    options = {"format": SYSLOG, "folder": tmp_path, "clock": clock}
    await instants_read_with_restarts(["Dec 31 23:58:00"], year=1900, **options)
    read = await instants_read_with_restarts(["Dec 31 23:59:00", "Jan  1 00:00:05"], **options)
    assert read == utc("1900-12-31 23:59", "1901-01-01 00:00:05")


async def test_a_new_partition_starts_in_the_year_of_the_others():
    class Topic:
        async def run(self, feed):
            feed.partitions = [0, 1]
            await feed.send([{"t": "Jan 20"}], partition=0)
            await feed.send([{"t": "Dec 30"}], partition=1)

    table = st.from_source(Topic(), kind="finite").event_time("t", format="%b %d", year=2025)
    assert [row["at"] for row in await table.select(at=st.row_time())] == utc(
        "2025-01-20", "2024-12-30"
    )


def test_strptime_is_never_given_a_day_with_no_year(monkeypatch):
    class Strict(datetime):
        @classmethod
        def strptime(cls, text, format):
            if "%d" in format and "%Y" not in format:  # as from Python 3.13
                warnings.warn("a day with no year", DeprecationWarning, stacklevel=2)
            return datetime.strptime(text, format)

    monkeypatch.setattr(time_formats, "datetime", Strict)
    assert read_back(utc("1900-05-06")) == utc("1900-05-06")


@pytest.mark.parametrize("text", ["Feb 30 00:00:00", "2024|Feb 01 00:00:00", ""])
def test_a_day_that_no_year_has_is_a_bad_row(text):
    with pytest.raises(st.RowError, match="does not fit format='%b"):
        instants_read(["Feb 01 00:00:00", text], format=SYSLOG)


@pytest.mark.parametrize(
    ("format", "year"), [(SYSLOG, "2024"), (SYSLOG, 24), (None, 2024), ("%Y %b", 2024)]
)
def test_a_year_that_cannot_be_used_is_refused(format, year):
    with pytest.raises(st.PlanError, match="year"):
        instants_read(["x"], format=format, year=year)
