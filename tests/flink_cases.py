"""Flink's recorded cases, and the query for each."""

import json
from collections import Counter
from datetime import datetime

import streamtable as st
from streamtable import col
from tests.support import ROOT, events, ms

CASES = list(map(json.loads, (ROOT / "tests/data/flink-cases.jsonl").read_text().splitlines()))


def span(milliseconds):
    return None if milliseconds is None else f"{milliseconds}ms"


def side(case, name):
    return events(*case[name], delay=span(case["delay_ms"]))


def query(case, on_late):
    op, params, left = case["op"], case["params"], side(case, "left")
    if op == "window_join":
        joined = left.join(side(case, "right"), on="k")
        windows = joined.time_window(
            span(params["size_ms"]), span(params["slide_ms"]), on_late=on_late
        )
        return windows.select("k", "v", "v_right", st.window_start(), st.window_end())
    if op == "interval_join":
        joined = left.interval_join(side(case, "right"), how=params["how"])
        return joined.where(col("k") == col("k_right")).between(
            span(params["lower_ms"]),
            span(params["upper_ms"]),
            lower_inclusive=params["lower_inclusive"],
            upper_inclusive=params["upper_inclusive"],
            on_late=on_late,
        )

    keyed = params.get("keyed", True)
    groups, key = (left.group_by("k"), "k") if keyed else (left, st.lit(None))
    totals = col("v").sum(), col("v").min(), st.count()
    if op == "running":
        return groups.select(key, *totals)
    if op == "count":
        return groups.count_window(params["size"], params["slide"]).select(key, *totals)
    if op == "session":
        windows = groups.session_window(span(params["gap_ms"]), on_late=on_late)
    else:
        windows = groups.time_window(
            span(params["size_ms"]),
            span(params.get("slide_ms")),
            offset=span(params["offset_ms"]),
            allowed_lateness=span(params.get("allowed_lateness_ms", 0)),
            on_late=on_late,
        )
    return windows.select(key, st.window_start(), st.window_end(), *totals)


def comparable(case, rows):
    plain = [tuple(ms(v) if isinstance(v, datetime) else v for v in row) for row in rows]
    return plain if case["op"] in ("running", "count") else Counter(plain)
