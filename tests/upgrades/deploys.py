"""Runs one query after another on a store, over a few rows that can be followed by eye."""

from functools import cached_property

import streamtable as st
from streamtable import col
from streamtable.testing import ManualClock

k, v, w, p, q = map(col, "kvwpq")

SCHEMAS = {
    "t": {"k": str, "v": int, "w": int, "ts": int},
    "r": {"k": str, "p": int, "q": int, "ts": int},
    "u": {"k": str, "v": int, "w": int, "ts": int},
}
# Each row's source, and then its values. `ts` is in seconds.
BEFORE = [("t", "a", 1, 10, 1), ("t", "b", 2, 20, 2), ("r", "a", 100, 101, 3), ("t", "a", 3, 30, 4)]
AFTER = [
    ("t", "a", 4, 40, 6),
    ("u", "b", 9, 90, 11),
    ("t", "b", 5, 50, 12),
    ("r", "b", 200, 201, 13),
]
LATER = [
    ("t", "a", 6, 60, 14),
    ("t", "a", 7, 70, 40),
    ("r", "a", 300, 301, 41),
    ("u", "a", 8, 80, 42),
]


class Sources:
    """The inboxes of one run. `t`, `r` and `u` are their tables, with event time."""

    def __init__(self):
        self.inboxes, self._converters = {}, {}

    def plain(self, name, schema=...):
        """Return a table with no event time. Without some columns, or open, if `schema` says so."""
        schema = SCHEMAS[name] if schema is ... else schema
        self.inboxes[name] = st.inbox(schema)
        self._converters[name] = schema or SCHEMAS[name]
        return self.inboxes[name].table

    def timed(self, name, schema=..., delay="0s"):
        return self.plain(name, schema).event_time("ts", unit="s", delay=delay)

    t = cached_property(lambda self: self.timed("t"))
    r = cached_property(lambda self: self.timed("r"))
    u = cached_property(lambda self: self.timed("u"))

    async def send(self, name, *values):
        row = dict(zip(SCHEMAS[name], values, strict=True))
        await self.inboxes[name].send({n: to(row[n]) for n, to in self._converters[name].items()})


class Deploy:
    """One run of a query, which makes a table of `Sources`, or a dict of tables by their sinks."""

    def __init__(self, query):
        self.sources, self.flows, self.readers = Sources(), [], []
        tables = query(self.sources)
        for name, table in (tables if isinstance(tables, dict) else {"out": tables}).items():
            self.readers.append(reader := st.view() if table.updating else _Recorder(name))
            self.flows.append(table.into(reader))

    async def run(self, *parts, now="2030-01-01", **options):
        """Send rows, or move the clock on by a duration. Return the results after each part."""
        results, clock = [], ManualClock(now)
        async with st.start(*self.flows, clock=clock, **options) as job:
            for part in parts:
                for row in part:
                    if isinstance(row, str):
                        await clock.advance(row)
                    elif row[0] in self.sources.inboxes:
                        await self.sources.send(*row)
                        await job.flush()
                await job.flush()
                results.append(" | ".join(_shown(reader.rows()) for reader in self.readers))
        return results


def run(query, rows, store, **options):
    """Return a view's rows at the end, or all that a stream gave, as in "a 1, b - | 7"."""
    [results] = st.run_sync(Deploy(query).run(rows, checkpoint=store, **options))
    return results


def plan(query, store):
    return st.run_sync(st.plan_upgrade(store, *Deploy(query).flows))


class _Recorder:
    def __init__(self, name):
        self.__name__, self._rows = name, []

    def __call__(self, row):
        self._rows.append(row)

    def rows(self):
        rows, self._rows = self._rows, []
        return rows


def _shown(rows):
    lines = (" ".join("-" if x is None else str(x) for x in row.values()) for row in rows)
    return ", ".join(sorted(lines))
