from collections import Counter, deque
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from streamtable.state.codec import Codec, Entries


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, 1, 1.0, "é", b"\xff", 2**64, -(2**70), "\ud800", (), (1, (2.5, None))),
        *([1, (2,), [3]], {(1, "a"): {2}}, frozenset([1]), deque([1], 3), Counter("aab")),
        *(
            Decimal("1.10"),
            date(2024, 2, 29),
            timedelta(-1, 2, 3),
            datetime(2024, 1, 1, 0, 0, 0, 1),
        ),
        datetime(2024, 1, 1, tzinfo=UTC),
        datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=-3))),
        datetime(2013, 11, 3, 1, 30, fold=1, tzinfo=ZoneInfo("America/New_York")),
        {n: (n, 2**70 * (n == 5000)) for n in range(10_000)},
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_come_back_with_their_types(value):
    assert repr(Codec().loads(Codec().dumps([value]))) == repr([value])


def test_entries_that_are_made_as_they_are_stored_come_back_as_a_dict():
    stored = Codec().dumps(Entries((n, [n]) for n in range(5000)))
    assert Codec().loads(stored) == {n: [n] for n in range(5000)}
