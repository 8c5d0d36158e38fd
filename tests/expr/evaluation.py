"""Runs an expression on rows, with and without knowing the columns' types."""

import streamtable as st


def closed(rows):
    return st.from_rows(list(rows))


def open_(rows):
    return st.from_rows(iter(rows))


def run(table, **options):
    return st.run_sync(table.collect(**options))


def values(table, expression):
    return [row["result"] for row in run(table.select(result=expression))]


def assert_gives(build, arguments, expected):
    """Check `build(*arguments)` on constants, on typed columns and on an open table's."""
    row = {f"c{n}": value for n, value in enumerate(arguments)} | {"unused": 0}
    of_columns = build(*(st.col(f"c{n}") for n in range(len(arguments))))
    of_constants = build(*map(st.lit, arguments))
    for table in (closed([row]), open_([row])):
        [result] = run(table.select(columns=of_columns, constants=of_constants))
        # By spelling, as 1, 1.0 and True are equal, and NaN is not.
        assert list(map(repr, result.values())) == [repr(expected)] * 2
