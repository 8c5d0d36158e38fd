"""The same rows in streamtable and in DuckDB."""

from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import pyarrow

import streamtable as st


class Live:
    """Rows that SQL cannot know to have an end."""

    def __init__(self, rows):
        self.rows = rows

    async def __aiter__(self):
        for row in self.rows:
            yield row


def answer(query, /, **arguments):
    return [tuple(row.values()) for row in st.run_sync(st.sql(query, **arguments))]


def database(**tables):
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("SET TimeZone = 'UTC'")
    for name, rows in tables.items():
        connection.from_arrow(pyarrow.Table.from_pylist(rows)).create(name)
    return connection


def plain(value):
    """Leave out what two engines need not share: a number's type, and a float's last digits."""
    if isinstance(value, float | Decimal | int) and not isinstance(value, bool):
        return float(f"{value:.10g}") + 0
    if isinstance(value, datetime):
        return value if value.tzinfo else value.replace(tzinfo=UTC)
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    return str(value) if isinstance(value, bool) else value
