"""Puts a query to streamtable and to DuckDB, and makes their answers comparable."""

from collections import Counter
from decimal import Decimal

import duckdb
import pyarrow

import streamtable as st
from benchmarks.nexmark.generator import MOST_DISORDER
from benchmarks.nexmark.queries import Query


def count_letter(text: str, letter: str) -> int:
    return text.count(letter)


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

    def stream(self, query: Query) -> st.Table:
        return st.sql(query.stream, functions={"count_letter": count_letter}, **self._tables)

    def batch_answer(self, query: Query) -> Counter:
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
