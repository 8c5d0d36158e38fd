"""What the tests of updating tables share."""

from collections import Counter

import streamtable as st


def values(row):
    return tuple(value for name, value in row.items() if name != "change")


def bag(rows):
    return Counter(map(values, rows))


class Folded:
    """The rows after some changes. It refuses a change that does not fit those before it."""

    def __init__(self, key):
        self.key, self.rows, self.by_key, self.changes = key, Counter(), {}, []

    def __call__(self, change):
        self.changes.append(change)
        kind, row = change["change"], values(change)
        if self.key is None:
            assert kind == "insert" or (kind == "delete" and self.rows[row] > 0)
            old, new = (None, row) if kind == "insert" else (row, None)
        else:
            key = tuple(change[name] for name in self.key)
            old, new = self.by_key.pop(key, None), None if kind == "delete" else row
            assert {"insert": old is None, "update": old not in (None, row), "delete": old == row}[
                kind
            ]
            if new is not None:
                self.by_key[key] = new
        self.rows.update({old: -1} if old is not None else {})
        self.rows.update({new: 1} if new is not None else {})
        self.rows = +self.rows


def table_of(names, *rows):
    """Make a finite stream of tuples, whose columns' names are separated by spaces."""
    return st.from_rows([dict(zip(names.split(), row, strict=True)) for row in rows])


async def changes_of(table, **options):
    """Return a table's changes as tuples, each with its kind first."""
    return [(row[-1], *row[:-1]) for row in await table.changes().collect("tuples", **options)]
