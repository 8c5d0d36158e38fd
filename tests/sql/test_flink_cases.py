"""Flink's recorded cases in SQL, which can say all of them but those with allowed lateness."""

import pytest

import streamtable as st
from tests.flink_cases import CASES, comparable, side

TOTALS = "SUM(v)", "MIN(v)", "COUNT(*)"
EXPRESSIBLE = [case for case in CASES if not case["params"].get("allowed_lateness_ms")]


def interval(milliseconds):
    return f"INTERVAL '{milliseconds / 1000}' SECOND"


def windows(table, params):
    if "gap_ms" in params:
        keys = "PARTITION BY k" if params["keyed"] else ""
        return f"TABLE(SESSION(TABLE {table} {keys}, DESCRIPTOR(ts), {interval(params['gap_ms'])}))"
    spans = (params.get(name) for name in ("slide_ms", "size_ms", "offset_ms"))
    intervals = ", ".join(interval(span) for span in spans if span is not None)
    function = "HOP" if params.get("slide_ms") else "TUMBLE"
    return f"TABLE({function}(TABLE {table}, DESCRIPTOR(ts), {intervals}))"


def text_of(op, params):
    keyed = params.get("keyed", True)
    key = "k" if keyed else "NULL AS k"
    if op == "running":
        return f"SELECT k, {', '.join(TOTALS)} FROM l GROUP BY k"
    if op == "count":
        keys = "PARTITION BY k" if keyed else ""
        return f"""
            SELECT {key}, {", ".join(f"{total} OVER w" for total in TOTALS)} FROM l
            WINDOW w AS ({keys} ROWS {params["size"] - 1} PRECEDING)
            QUALIFY ROW_NUMBER() OVER ({keys}) % {params["slide"] or params["size"]} = 0"""
    if op == "window_join":
        return f"""
            SELECT a.k, a.v, b.v, a.window_start, a.window_end
            FROM (SELECT * FROM {windows("l", params)}) a
            JOIN (SELECT * FROM {windows("r", params)}) b
            ON a.k = b.k AND a.window_start = b.window_start AND a.window_end = b.window_end"""
    if op == "interval_join":
        lower, upper = (f"l.ts + {interval(params[name])}" for name in ("lower_ms", "upper_ms"))
        bounds = f"r.ts BETWEEN {lower} AND {upper}"
        if not (params["lower_inclusive"] and params["upper_inclusive"]):
            after, before = ("<" + "=" * params[f"{end}_inclusive"] for end in ("lower", "upper"))
            bounds = f"{lower} {after} r.ts AND r.ts {before} {upper}"
        return f"SELECT * FROM l {params['how']} JOIN r ON l.k = r.k AND {bounds}"
    return f"""
        SELECT {key}, window_start, window_end, {", ".join(TOTALS)} FROM {windows("l", params)}
        GROUP BY {"k, " * keyed} window_start, window_end"""


@pytest.mark.parametrize("case", EXPRESSIBLE, ids=lambda case: case["name"])
def test_results_and_the_number_of_late_rows_are_flinks(case):
    tables = {name[0]: side(case, name) for name in ("left", "right") if name in case}
    table, rows = st.sql(text_of(case["op"], case["params"]), **tables), []

    async def run():
        job = st.start(table.into(lambda row: rows.append(tuple(row.values()))))
        await job
        return job.stats().late_rows

    assert st.run_sync(run()) == len(case["late"])
    assert comparable(case, rows) == comparable(case, case["expect"])
