"""What queries are fed, as the steps before a checkpoint and the steps after it.

A step is a row, a `Right` row for a second input, a `timedelta` for the clock to move by, a
`datetime` for the watermarks to move to, `CHECKPOINT` to take one, or `CLOSE` to end the first
input.
"""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

KVT = {"k": str, "v": int, "ts": int}
WIDE = {**KVT, "id": int, "g": int, "x": float}
MONEY = {"k": str, "v": Decimal, "at": datetime, "ts": int}
CHECKPOINT, CLOSE = object(), object()


class Right(dict):
    pass


def ms(milliseconds):
    return timedelta(milliseconds=milliseconds)


def at(milliseconds):
    return datetime(1970, 1, 1, tzinfo=UTC) + ms(milliseconds)


def kvt(*rows):
    return [dict(zip(KVT, row, strict=True)) for row in rows]


def _row(n, k, ts):
    v = None if n % 11 == 5 else n * 37 % 23
    return {"k": k, "v": v, "ts": ts, "id": n, "g": n % 2, "x": n * 13 % 17 / 10}


def _disordered(numbers):
    """Three keys and null, often tied in time, and now and then more than 5 ms out of order."""
    keys = ("a", "b", "a", "c", None, "b", "a")
    return [_row(n, keys[n % 7], n // 3 * 4 + n // 20 * 14 - n * n % 5 * 2) for n in numbers]


def _rows(first, *keys_and_times):
    return [_row(n, k, ts) for n, (k, ts) in enumerate(keys_and_times, first)]


# The watermark is 108 at the checkpoint. Rows wait at it and after it, out of order and tied. The
# first rows after the checkpoint are late, or tie with those that wait, or come between them.
EVENTS = (
    _disordered(range(56))
    + _rows(56, ("a", 104), ("b", 106), ("a", 108), ("a", 113), ("b", 110), ("a", 110))
    + _rows(62, ("a", 110), (None, 108), ("c", 113), ("a", 108)),
    _rows(66, ("a", 107), ("c", 99), ("b", 60), ("a", 108), ("a", 110), ("b", 109), ("a", 113))
    + _rows(73, (None, 111), ("b", 110))
    + [{**row, "id": row["id"] + 12} for row in _disordered(range(63, 100))],
)


def _with_pauses(rows):
    """Let rows arrive in threes, 4 ms apart, and end at the instant of the last."""
    return [step for n, row in enumerate(rows) for step in ([row] if n % 3 else [ms(4), row])]


# The first row after the checkpoint arrives at the same instant as the last ones before it.
ARRIVALS = _with_pauses(EVENTS[0][-26:]), [EVENTS[1][0], *_with_pauses(EVENTS[1][1:24]), ms(50)]


def _with_second_input(rows):
    right = [Right(row, v=row["id"], ts=row["ts"] - 12) for row in rows]
    return [step for n, row in enumerate(rows) for step in ([row, right[n]] if n % 3 else [row])]


# The second input's watermark is 12 ms behind the first's.
TWO_INPUTS = tuple(map(_with_second_input, EVENTS))

AMOUNTS = tuple(
    [
        {"k": row["k"], "v": Decimal(row["id"]).scaleb(-2), "at": at(row["ts"]), "ts": row["ts"]}
        for row in rows
    ]
    for rows in EVENTS
)

# Text among numbers is a bad row even in a new group, so only the stored types can refuse it.
MIXED_TYPES = (
    kvt(("a", 1, 0), ("a", 2.5, 1), ("b", 3, 2)),
    kvt(("new", "text", 3), ("a", 4, 4), ("new", 5, 5), ("b", 6, 40)),
)

# With a ttl of 9 ms, only the stored times tell that a is forgotten by its next row, and b is not.
# The life of d, whose first row is late, counts from the stored watermark.
EXPIRING = (
    kvt(("a", 1, 0), ("a", 2, 1), ("b", 3, 2), ("b", 4, 8), ("c", 5, 9)),
    kvt(("d", 6, 0), ("a", 7, 12), ("d", 8, 12), ("b", 9, 13), ("c", 10, 30)),
)


def many_keys(count):
    before = [{"k": f"k{n}", "v": n % 5, "ts": n % 2} for n in range(count)]
    after = [{"k": f"k{n}", "v": 1, "ts": 12} for n in range(0, count, 97)]
    return [*before, *kvt(("k0", 7, 16))], after
