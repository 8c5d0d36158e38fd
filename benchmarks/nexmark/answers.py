"""Puts a query to streamtable and to DuckDB, and makes their answers comparable."""

from collections import Counter
from collections.abc import AsyncIterator
from decimal import Decimal

import duckdb
import pyarrow

import streamtable as st
from benchmarks.nexmark.generator import MOST_DISORDER
from benchmarks.nexmark.queries import Query


def count_letter(text: str, letter: str) -> int:
    return text.count(letter)


class Live:
    """Rows that come as from a feed, and so have a time of arrival."""

    def __init__(self, rows: list[dict]) -> None:
        self._rows = rows

    async def __aiter__(self) -> AsyncIterator[dict]:
        for row in self._rows:
            yield row


class Site:
    """The generated rows, as the tables of both engines."""

    def __init__(self, rows: dict[str, list[dict]]) -> None:
        self._database = duckdb.connect()
        self._database.execute("SET TimeZone = 'UTC'")
        self._tables = {}
        for name, its_rows in rows.items():
            self._database.register(name, pyarrow.Table.from_pylist(its_rows))
            table = st.from_rows(its_rows)
            timed = "ts" in table.columns
            self._tables[name] = table.event_time("ts", delay=2 * MOST_DISORDER) if timed else table
        live = st.from_rows(Live(rows["bid"]))
        self._tables["live_bid"] = live.select("bidder", arrived=st.row_time())

    def stream(self, query: Query) -> st.Table:
        functions = {"count_letter": count_letter}
        return st.sql(query.stream, functions=functions, updating=query.updating, **self._tables)

    def results(self, query: Query) -> list[tuple]:
        """Run a query: for an updating table, return its last rows."""
        table = self.stream(query)
        if "live_bid" not in query.stream:
            return st.run_sync(table.collect("tuples"))
        # No two runs have the same times of arrival, so DuckDB is given those of this one.
        results, arrivals = [], []
        st.run_sync(
            st.run(table.into(results.append), self._tables["live_bid"].into(arrivals.append))
        )
        self._database.register("live_bid", pyarrow.Table.from_pylist(arrivals))
        return [tuple(row.values()) for row in results]

    def batch_answer(self, query: Query) -> Counter:
        """Return DuckDB's answer, after `results`."""
        return _comparable(self._database.execute(query.batch or query.stream).fetchall())


def stream_answer(query: Query, rows: list[tuple]) -> Counter:
    if query.running_keys:
        rows = list({row[: query.running_keys]: row for row in rows}.values())
    return _comparable(rows)


def _comparable(rows: list[tuple]) -> Counter:
    # DuckDB reads 0.908 as a decimal. Three places are all that its products have.
    def plain(value: object) -> object:
        return round(float(value), 3) if isinstance(value, float | Decimal) else value

    return Counter(tuple(map(plain, row)) for row in rows)
