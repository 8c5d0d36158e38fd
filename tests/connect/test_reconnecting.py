"""The rules of reconnection, which other protocols share."""

import email.utils
import time
from collections import Counter

import pytest

import streamtable as st
from streamtable.connect import reconnecting
from streamtable.connect.reconnecting import Backoff, keep_connected, parse_retry_after


@pytest.mark.parametrize(("failures", "most"), [(0, 0.1), (3, 0.8), (9, 30), (10**6, 30)])
def test_waits_double_up_to_a_cap_with_jitter(failures, most):
    waits = {Backoff.parse().wait(failures) for _ in range(50)}
    assert len(waits) > 40
    assert most / 2 <= min(waits) <= max(waits) <= most


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("120", 120),
        ("259200", 259_200),
        ("1e99", 259_200),
        *(
            (header, 0)
            for header in (None, "", "-5", "nan", "soon", "Fri, 31 Dec 1999 23:59:59 GMT")
        ),
    ],
)
def test_retry_after_is_a_bounded_wait(header, seconds):
    assert parse_retry_after(header) == seconds


@pytest.mark.parametrize("status", [403, 418, 429])
def test_a_ban_of_days_is_waited_out(status):
    error = reconnecting.http_error("feed", status, "172800")
    assert error.retry_after == 172_800
    assert "a wait of 172,800 s" in str(error)


def test_retry_after_may_be_a_date():
    assert 60 < parse_retry_after(email.utils.formatdate(time.time() + 120, usegmt=True)) <= 120


async def test_the_wait_starts_again_only_after_a_healthy_connection(monkeypatch):
    asked, counters = [], Counter()
    healthy = iter([False, False, False, True, False])

    class Noted(Backoff):
        def wait(self, failures):
            asked.append(failures)
            return 0

    async def session(opened):
        if (lasts := next(healthy, None)) is None:
            raise st.Error("final")
        monkeypatch.setattr(reconnecting, "HEALTHY_SECONDS", 0 if lasts else 3600)
        opened()

    with pytest.raises(st.Error, match="final"):
        await keep_connected(session, "feed", Noted(1, 2), counters, lambda topic, message: None)
    assert (asked, counters["reconnects"]) == ([0, 1, 2, 0, 1], 4)
