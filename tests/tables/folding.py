"""Plays changes back into the rows that they stand for."""

from collections import Counter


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
