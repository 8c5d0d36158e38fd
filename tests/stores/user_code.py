"""Users' functions and classes. Stores know them by name, and hold their attributes."""

import threading
from collections import Counter, OrderedDict, deque
from datetime import timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from uuid import UUID
from zoneinfo import ZoneInfo

import streamtable as st
from tests.stores.inputs import ms


@st.udf
async def doubled(value):
    return None if value is None else 2 * value


def describe_pair(left, right, context):
    yield {"left": left, "right": right, "times": (context.left_time, context.right_time)}


class Bursts:
    """Each row moves its timer later."""

    def __init__(self):
        self.values = []

    def on_row(self, row, context):
        self.values.append(row["v"])
        context.set_timer(context.time + ms(12))

    def on_timer(self, context):
        yield {"k": context.key, "values": self.values, "at": context.time}
        self.values = []


class Reminder:
    """A row's value is how long its timer is to wait."""

    def __init__(self):
        self.rows = 0

    def on_row(self, row, context):
        self.rows += 1
        if row["v"]:
            context.set_timer(context.time + ms(row["v"]))
        yield {"k": context.key, "rows": self.rows}

    def on_timer(self, context):
        yield {"k": context.key, "rows": self.rows, "at": context.time}


class Slotted:
    __slots__ = ("total",)

    def __init__(self):
        self.total = 0

    def on_row(self, row, context):
        self.total += row["v"] or 0
        yield {"k": context.key, "total": self.total}


class Locked:
    """Leaves out of its state what cannot be stored."""

    def __init__(self):
        self.lock, self.total = threading.Lock(), 0

    def __getstate__(self):
        return {"total": self.total}

    def on_row(self, row, context):
        with self.lock:
            self.total += row["v"] or 0
        yield {"k": context.key, "total": self.total}


class Packed(Locked):
    def __getstate__(self):
        return [str(self.total)]

    def __setstate__(self, state):
        self.total = int(state[0])


class Hoard:
    """Keeps a value of each class that can be stored, and shows them at the end."""

    def __init__(self):
        self.values = None

    def on_row(self, row, context):
        now = context.time
        context.set_timer(now + timedelta(days=1))
        self.values = self.values or [
            *(None, True, row["id"], -0.0, float("inf"), float("nan"), 2**70, "é", "\ud800"),
            *(b"\xff", (1, (2.5, None)), [[1], ()], {1}, frozenset([2]), deque([1, 2], 3)),
            *({(1, "a"): 2}, Counter("aab"), OrderedDict(b=1, a=2), Decimal("1.10")),
            *(Fraction(1, 3), UUID(int=7), now.date(), now.time(), timedelta(-1, 2, 3)),
            *(now, now.replace(tzinfo=None), now.astimezone(timezone(timedelta(hours=-3)))),
            now.astimezone(ZoneInfo("Europe/Berlin")).replace(fold=1),
        ]

    def on_timer(self, context):
        yield {"k": context.key, "values": self.values}
