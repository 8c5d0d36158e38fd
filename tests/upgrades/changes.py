"""Changes to a query, with what each keeps and gives. The results are worked out from the rows.

        t: k v  w ts      r: k   p   q ts      u: k v  w ts
BEFORE     a 1 10  1         a 100 101  3
           b 2 20  2
           a 3 30  4
AFTER      a 4 40  6         b 200 201 13         b 9 90 11
           b 5 50 12
LATER      a 6 60 14         a 300 301 41         a 8 80 42
           a 7 70 40
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import streamtable as st
from streamtable import col
from tests.upgrades.deploys import k, p, q, v, w


@dataclass
class Change:
    """The old query has BEFORE. The new one `gives` something for AFTER, and `then` for LATER."""

    old: Callable
    new: Callable
    gives: str
    then: str
    kept: Sequence[str] = ()
    started: Sequence[str] = ()
    dropped: Sequence[str] = ()
    changed: Sequence[str] = ()


class Total:
    total = 0

    def on_row(self, row, context):
        self.total += row["v"]
        yield {"k": row["k"], "total": self.total}


def running(t):
    return t.group_by("k").select(k, s=v.sum())


def windows(t, size="10s", *slide, **options):
    return t.group_by("k").time_window(size, *slide, **options)


def tumbling(t):
    return windows(t).select(k, s=v.sum())


def totals(t):
    return t.group_by("k").agg(s=v.sum())


def near(s):
    return s.t.interval_join(s.r, "k").between("-5s", "5s")


def sql(text, **options):
    return lambda s: st.sql(text, t=s.t, **options)


def added_max(window, label, gives, then):
    """A window that sums, and then also takes a maximum."""
    step = f"group_by(k).{label}.select(k, m=max(w), s=sum(v))"
    return Change(
        lambda s: window(s.t.group_by("k")).select(k, s=v.sum()),
        lambda s: window(s.t.group_by("k")).select(k, m=w.max(), s=v.sum()),
        gives,
        then,
        kept=[step],
        started=[f"max(w) in {step}"],
    )


def removed_max(window, label, gives, then):
    step = f"group_by(k).{label}.select(k, s=sum(v))"
    return Change(
        lambda s: window(s.t.group_by("k")).select(k, m=w.max(), s=v.sum()),
        lambda s: window(s.t.group_by("k")).select(k, s=v.sum()),
        gives,
        then,
        kept=[step],
        dropped=[f"max(w) in {step}"],
    )


def reordered(window, label, gives, then):
    return Change(
        lambda s: window(s.t.group_by("k")).select(k, s=v.sum(), m=w.max()),
        lambda s: window(s.t.group_by("k")).select(k, m=w.max(), s=v.sum()),
        gives,
        then,
        kept=[f"group_by(k).{label}.select(k, m=max(w), s=sum(v))"],
    )


RUNNING = "group_by(k).select(k, s=sum(v))"
TUMBLING = "group_by(k).time_window(10s).select(k, s=sum(v))"
TOTALS = "group_by(k).agg(s=sum(v))"
NEAR = "interval_join(inner, on=(k)).between(-5s, 5s)"
JOIN = "join(left, on=(k)).unbounded()"
TUMBLE = "FROM TUMBLE(TABLE t, INTERVAL '10s') GROUP BY k, window_start, window_end"

TUMBLES = lambda g: g.time_window("10s"), "time_window(10s)"
SLIDES = lambda g: g.time_window("10s", "5s"), "time_window(10s, 5s)"
SESSIONS = lambda g: g.session_window("5s"), "session_window(5s)"
PAIRS = lambda g: g.count_window(2), "count_window(2)"
LAST_THREE = lambda g: g.count_window(3, 1), "count_window(3, 1)"
LAST_FOUR = lambda g: g.count_window(4, 1), "count_window(4, 1)"
OVER = [
    "over(by time)",
    "group_by(k).with_columns('<over 0>'=sum(v))",
    "group_by(k).over(by time, peers share '<over 0>')",
]

STREAMS = {
    "renamed output": Change(
        lambda s: s.t.group_by("k").select(k, total=v.sum()),
        lambda s: running(s.t),
        "a 8, b 7", "a 14, a 21", kept=[RUNNING],
    ),
    "column renamed before": Change(
        lambda s: s.t.rename({"v": "x"}).group_by("k").select(k, s=col("x").sum()),
        lambda s: running(s.t),
        "a 8, b 7", "a 14, a 21", kept=[RUNNING],
    ),
    "added sink": Change(
        lambda s: tumbling(s.t),
        lambda s: {"out": tumbling(s.t), "raw": s.t.select(v)},
        "a 8, b 2 | 4, 5", "a 6, b 5 | 6, 7", kept=[TUMBLING],
    ),
    "removed sink": Change(
        lambda s: {"raw": s.t.select(v), "out": tumbling(s.t)},
        lambda s: tumbling(s.t),
        "a 8, b 2", "a 6, b 5", kept=[TUMBLING],
    ),
    "row-wise steps after": Change(
        lambda s: tumbling(s.t),
        lambda s: tumbling(s.t).where(col("s") > 2).select(k, d=col("s") * 2),
        "a 16", "a 12, b 10", kept=[TUMBLING],
    ),
    "filter before": Change(
        lambda s: tumbling(s.t),
        lambda s: tumbling(s.t.where(v % 2 == 1)),
        "a 4, b 2", "b 5", kept=[TUMBLING], changed=[TUMBLING],
    ),
    "longer delay": Change(
        lambda s: tumbling(s.t),
        lambda s: tumbling(s.timed("t", delay="3s")),
        "", "a 6, a 8, b 2, b 5", kept=[TUMBLING], changed=[TUMBLING],
    ),
    "tumbling gains": added_max(*TUMBLES, "a - 8, b - 2", "a 60 6, b 50 5"),
    "tumbling loses": removed_max(*TUMBLES, "a 8, b 2", "a 6, b 5"),
    "tumbling reordered": reordered(*TUMBLES, "a 40 8, b 20 2", "a 60 6, b 50 5"),
    "sliding gains": added_max(
        *SLIDES, "a - 4, a - 8, b - 2, b - 2", "a 60 10, a 60 6, b 50 5, b 50 5"
    ),
    "sliding loses": removed_max(*SLIDES, "a 4, a 8, b 2, b 2", "a 10, a 6, b 5, b 5"),
    "sliding reordered": reordered(
        *SLIDES, "a 30 4, a 40 8, b 20 2, b 20 2", "a 60 10, a 60 6, b 50 5, b 50 5"
    ),
    "session gains": added_max(*SESSIONS, "a - 8, b - 2", "a 60 6, b 50 5"),
    "session loses": removed_max(*SESSIONS, "a 8, b 2", "a 6, b 5"),
    "session reordered": reordered(*SESSIONS, "a 40 8, b 20 2", "a 60 6, b 50 5"),
    "count window gains": added_max(*PAIRS, "b - 7", "a 60 10"),
    "count window loses": removed_max(*PAIRS, "b 7", "a 10"),
    "count window reordered": reordered(*PAIRS, "b 50 7", "a 60 10"),
    "few panes gain": added_max(*LAST_THREE, "a - 8, b - 7", "a - 13, a 70 17"),
    "many panes gain": added_max(*LAST_FOUR, "a - 8, b - 7", "a - 14, a - 20"),
    "many panes reordered": reordered(*LAST_FOUR, "a 40 8, b 50 7", "a 60 14, a 70 20"),
    "rolling gains": Change(
        lambda s: s.t.group_by("k").rolling("9s").select(k, s=v.sum()),
        lambda s: s.t.group_by("k").rolling("9s").select(k, m=v.max(), s=v.sum()),
        "a - 4, a - 8", "a 6 10, b 5 5",
        kept=[step := "group_by(k).rolling(9s).select(k, m=max(v), s=sum(v))"],
        started=[f"max(v) in {step}"],
    ),
    "running group gains": Change(
        lambda s: running(s.t),
        lambda s: s.t.group_by("k").select(k, n=st.count(), s=v.sum()),
        "a 1 8, b 1 7", "a 2 14, a 3 21",
        kept=[step := "group_by(k).select(k, n=count(), s=sum(v))"],
        started=[f"count() in {step}"],
    ),
    "running group loses": Change(
        lambda s: s.t.group_by("k").select(k, m=w.median(), s=v.sum()),
        lambda s: running(s.t),
        "a 8, b 7", "a 14, a 21", kept=[RUNNING], dropped=[f"median(w) in {RUNNING}"],
    ),
    "other column under the same name": Change(
        lambda s: running(s.t),
        lambda s: running(s.t.rename({"v": "w", "w": "v"})),
        "a 40, b 50", "a 100, a 170",
        kept=[RUNNING], started=[f"sum(v) in {RUNNING}"], dropped=[f"sum(v) in {RUNNING}"],
    ),
    "other window size": Change(
        lambda s: tumbling(s.t),
        lambda s: windows(s.t, "20s").select(k, s=v.sum()),
        "", "a 10, b 5", started=[TUMBLING.replace("10s", "20s")], dropped=[TUMBLING],
    ),
    "other allowed lateness": Change(
        lambda s: tumbling(s.t),
        lambda s: windows(s.t, allowed_lateness="1s").select(k, s=v.sum()),
        "a 4", "a 6, b 5", started=[TUMBLING], dropped=[TUMBLING],
    ),
    "sliding count window gains a bag": Change(
        lambda s: s.t.count_window(2, 1).select(s=v.sum()),
        lambda s: s.t.count_window(2, 1).select(s=v.sum(), m=v.median()),
        "4 4.0, 9 4.5", "11 5.5, 13 6.5",
        started=["count_window(2, 1).select(s=sum(v), m=median(v))"],
        dropped=["count_window(2, 1).select(s=sum(v))"],
    ),
    "other keys": Change(
        lambda s: running(s.t),
        lambda s: s.t.select(s=v.sum()),
        "4, 9", "15, 22", started=["select(s=sum(v))"], dropped=[RUNNING],
    ),
    "reordered keys": Change(
        lambda s: s.t.group_by("k", odd=v % 2).select(s=v.sum()),
        lambda s: s.t.with_columns(odd=v % 2).group_by("odd", "k").select(s=v.sum()),
        "4, 5", "10, 7",
        started=["group_by(odd, k).select(s=sum(v))"],
        dropped=["group_by(k, odd=(v % 2)).select(s=sum(v))"],
    ),
    "new step": Change(
        lambda s: tumbling(s.t),
        lambda s: {"out": tumbling(s.t), "more": running(s.t)},
        "a 8, b 2 | a 4, b 5", "a 6, b 5 | a 10, a 17", kept=[TUMBLING], started=[RUNNING],
    ),
    "removed step": Change(
        lambda s: {"out": tumbling(s.t), "more": running(s.t)},
        lambda s: tumbling(s.t),
        "a 8, b 2", "a 6, b 5", kept=[TUMBLING], dropped=[RUNNING],
    ),
    "distinct before": Change(
        lambda s: running(s.t),
        lambda s: running(s.t.distinct("k", within="10s")),
        "a 8, b 7", "a 15", kept=[RUNNING], started=["distinct(k)"], changed=[RUNNING],
    ),
    "distinct passes on another column": Change(
        lambda s: s.t.distinct("k", within="9s").select(v),
        lambda s: s.t.distinct("k", within="9s").select(w),
        "50", "60, 70", kept=["distinct(k)"],
    ),
    "added source": Change(
        lambda s: tumbling(s.t.named("t")),
        lambda s: tumbling(s.u.named("u").union(s.t.named("t"))),
        "a 8, b 2", "a 6, b 14", kept=["t", TUMBLING], changed=[TUMBLING],
    ),
    "removed source": Change(
        lambda s: running(s.t.named("t").union(s.u.named("u"))),
        lambda s: running(s.t.named("t")),
        "a 8, b 7", "a 14, a 21", kept=["t", RUNNING], changed=[RUNNING],
    ),
    "swapped sources": Change(
        lambda s: {"out": running(s.t.named("t")), "more": s.u.named("u").select(m=v.max())},
        lambda s: {"out": running(s.u.named("u")), "more": s.t.named("t").select(m=v.max())},
        "b 9 | 4, 5", "a 8 | 6, 7",
        kept=["u", "t"],
        started=[RUNNING, "select(m=max(v))"],
        dropped=[RUNNING, "select(m=max(v))"],
    ),
    "flows in another order": Change(
        lambda s: {"t": s.t.select(s=v.sum()), "u": s.u.select(s=v.sum())},
        lambda s: {"u": s.u.select(s=v.sum()), "t": s.t.select(s=v.sum())},
        "9 | 10, 15", "17 | 21, 28", kept=["select(s=sum(v))"] * 2,
    ),
    "a step gets a name": Change(
        lambda s: running(s.t),
        lambda s: running(s.t).named("sums"),
        "a 8, b 7", "a 14, a 21", kept=["sums"],
    ),
    "named steps with new filters": Change(
        lambda s: {
            "odd": running(s.t.where(v % 2 == 1)).named("odd"),
            "even": running(s.t.where(v % 2 == 0)).named("even"),
        },
        lambda s: {
            "even": running(s.t.where(v % 2 != 1)).named("even"),
            "odd": running(s.t.where(v % 2 != 0)).named("odd"),
        },
        "a 4 | b 5", "a 10 | a 11", kept=["even", "odd"], changed=["even", "odd"],
    ),
    "one of two like steps has a new filter": Change(
        lambda s: {"x": running(s.t.where(v % 2 == 1)), "y": running(s.t.where(v < 3))},
        lambda s: {"y": running(s.t.where(v < 7)), "x": running(s.t.where(v % 2 == 1))},
        "a 5, b 7 | b 5", "a 11 | a 11", kept=[RUNNING] * 2, changed=[RUNNING],
    ),
    "schema gains a column": Change(
        lambda s: tumbling(s.timed("t", {"k": str, "v": int, "ts": int})),
        lambda s: tumbling(s.t),
        "a 8, b 2", "a 6, b 5", kept=[TUMBLING],
    ),
    "integers become floats": Change(
        lambda s: running(s.t),
        lambda s: running(s.timed("t", {"k": str, "v": float, "ts": int})),
        "a 8.0, b 7.0", "a 14.0, a 21.0", kept=[RUNNING],
    ),
    "integers become text": Change(
        lambda s: s.t.select(m=v.max(), s=w.sum()),
        lambda s: s.timed("t", {"v": str, "w": int, "ts": int}).select(m=v.max(), s=w.sum()),
        "4 100, 5 150", "6 210, 7 280",
        kept=[step := "select(m=max(v), s=sum(w))"],
        started=[f"max(v) in {step}"],
        dropped=[f"max(v) in {step}"],
    ),
    "interval join reads a new column": Change(
        lambda s: near(s).select(v, p),
        lambda s: near(s).select(v, p, q),
        "4 100 -, 5 200 201", "7 300 301",
        kept=[NEAR], started=[f"column 'q' in the held rows of {NEAR}"],
    ),
    "interval join reads fewer": Change(
        lambda s: near(s).select(v, p, q),
        lambda s: near(s).select(v, q),
        "4 101, 5 201", "7 301", kept=[NEAR],
    ),
    "swapped sides": Change(
        lambda s: near(s).select(v, p),
        lambda s: s.r.interval_join(s.t, "k").between("-5s", "5s").select(v, p),
        "5 200", "7 300", started=[NEAR], dropped=[NEAR],
    ),
    "as-of join reads a new column": Change(
        lambda s: s.t.asof_join(s.r, "k").select(v, p),
        lambda s: s.t.asof_join(s.r, "k").select(v, w, p),
        "3 - 100, 4 40 100, 5 50 -", "6 60 100, 7 70 100",
        kept=[step := "asof_join(left, on=(k))"],
        started=[f"column 'w' in the held rows of {step}"],
    ),
    "window join reads a new column": Change(
        lambda s: s.t.join(s.r, "k").time_window("10s").select(v, p),
        lambda s: s.t.join(s.r, "k").time_window("10s").select(w, p),
        "- 100, - 100, 40 100", "50 200",
        kept=[step := "join(inner, on=(k)).time_window(10s)"],
        started=[f"column 'w' in the held rows of {step}"],
    ),
    "top of each window added": Change(
        lambda s: tumbling(s.t),
        lambda s: tumbling(s.t).top(1, "s"),
        "a 8", "a 6", kept=[TUMBLING], started=["top(1, by=s)"],
    ),
    "ttl added to a running group": Change(
        lambda s: running(s.t),
        lambda s: s.t.group_by("k", ttl="9s").select(k, s=v.sum()),
        "a 8, b 7", "a 14, a 7", kept=[RUNNING], changed=[RUNNING],
    ),
    "ttl removed from a running group": Change(
        lambda s: s.t.group_by("k", ttl="5s").select(k, s=v.sum()),
        lambda s: running(s.t),
        "a 8, b 7", "a 14, a 21", kept=[RUNNING], changed=[RUNNING],
    ),
    "step after process": Change(
        lambda s: s.t.group_by("k").process(Total),
        lambda s: s.t.group_by("k").process(Total).select("total"),
        "4, 8", "14, 7", kept=["group_by(k).process(Total)"],
    ),
    "ttl added to process": Change(
        lambda s: s.t.group_by("k").process(Total),
        lambda s: s.t.group_by("k").process(Total, ttl="7s"),
        "a 4, a 8", "a 6, b 5", kept=[step := "group_by(k).process(Total)"], changed=[step],
    ),
}  # fmt: skip

TABLES = {
    "updating group renamed": Change(
        lambda s: s.t.group_by("k").agg(total=v.sum()),
        lambda s: totals(s.t),
        "a 8, b 7", "a 21, b 7", kept=[TOTALS],
    ),
    "updating group gains": Change(
        lambda s: totals(s.t),
        lambda s: s.t.group_by("k").agg(m=w.median(), s=v.sum()),
        "a 40.0 8, b 50.0 7", "a 60.0 21, b 50.0 7",
        kept=[step := "group_by(k).agg(m=median(w), s=sum(v))"], started=[f"median(w) in {step}"],
    ),
    "updating group loses": Change(
        lambda s: s.t.group_by("k").agg(m=w.median(), s=v.sum()),
        lambda s: totals(s.t),
        "a 8, b 7", "a 21, b 7", kept=[TOTALS], dropped=[f"median(w) in {TOTALS}"],
    ),
    "updating group reordered": Change(
        lambda s: s.t.group_by("k").agg(s=v.sum(), m=w.min()),
        lambda s: s.t.group_by("k").agg(m=w.min(), s=v.sum()),
        "a 10 8, b 20 7", "a 10 21, b 20 7", kept=["group_by(k).agg(m=min(w), s=sum(v))"],
    ),
    "aggregate of a table gains, for all its rows": Change(
        lambda s: s.t.recent("20s").agg(s=v.sum()),
        lambda s: s.t.recent("20s").agg(s=v.sum(), m=v.min()),
        "15 1", "7 7",
        kept=["recent(20s)", step := "agg(s=sum(v), m=min(v))"], started=[f"min(v) in {step}"],
    ),
    "filter between two tables": Change(
        lambda s: totals(s.t.recent("20s")),
        lambda s: totals(s.t.recent("20s").where(v > 2)),
        "a 7, b 5", "a 7", kept=["recent(20s)", TOTALS], changed=[TOTALS],
    ),
    "filter before a view": Change(
        lambda s: s.t.recent("20s").select(v),
        lambda s: s.t.recent("20s").where(v > 2).select(v),
        "3, 4, 5", "7", kept=["recent(20s)"],
    ),
    "new view": Change(
        lambda s: s.t.recent("20s").select(v),
        lambda s: {"old": (t := s.t.recent("20s")).select(v), "new": t.select(d=v * 2)},
        "1, 2, 3, 4, 5 | 10, 2, 4, 6, 8", "7 | 14", kept=["recent(20s)"],
    ),
    "new reader of changes": Change(
        lambda s: {"old": totals(s.t).changes()},
        lambda s: {"new": (t := totals(s.t)).changes(), "old": t.changes()},
        "a 4 insert, a 8 update, b 2 insert, b 7 update | a 8 update, b 7 update",
        "a 14 update, a 21 update | a 14 update, a 21 update",
        kept=[TOTALS],
    ),
    "a reader of changes is not told of differences": Change(
        lambda s: totals(s.t).changes(),
        lambda s: totals(s.t).with_columns(s=col("s") * 10).changes(),
        "a 80 update, b 70 update", "a 140 update, a 210 update", kept=[TOTALS],
    ),
    "top added": Change(
        lambda s: s.t.recent("20s").select(v),
        lambda s: s.t.recent("20s").select(v).top(2, "v", descending=False),
        "1, 2", "7", kept=["recent(20s)"], started=["top(2, by=v)"],
    ),
    "top gets longer": Change(
        lambda s: totals(s.t).top(1, "s"),
        lambda s: totals(s.t).top(2, "s"),
        "a 8, b 7", "a 21, b 7",
        kept=[TOTALS], started=["top(2, by=s descending)"], dropped=["top(1, by=s descending)"],
    ),
    "latest reads a new column": Change(
        lambda s: s.t.latest("v").select(v),
        lambda s: s.t.latest("v").select(v, w),
        "1 -, 2 -, 3 -, 4 40, 5 50", "1 -, 2 -, 3 -, 4 40, 5 50, 6 60, 7 70",
        kept=["latest(v)"], started=["column 'w' in the held rows of latest(v)"],
    ),
    "latest gains a delete": Change(
        lambda s: s.t.latest("k").select(k, v),
        lambda s: s.t.latest("k", delete=v == 4).select(k, v),
        "b 5", "a 7, b 5", kept=[step := "latest(k, delete=(v == 4))"], changed=[step],
    ),
    "latest gains a ttl, which counts from now": Change(
        lambda s: s.t.latest("v").select(v),
        lambda s: s.t.latest("v", ttl="9s").select(v),
        "1, 2, 3, 4, 5", "7", kept=[step := "latest(v), ttl 9s"], changed=[step],
    ),
    "a refill restarts a ttl": Change(
        lambda s: s.t.latest("v").group_by("v", ttl="9s").agg(n=st.count()).select(v),
        lambda s: s.t.latest("v").where(v > 1).group_by("v", ttl="9s").agg(n=st.count()).select(v),
        "2, 3, 4, 5", "7",
        kept=["latest(v)", step := "group_by(v).agg(n=count()), ttl 9s"], changed=[step],
    ),
    "distinct added": Change(
        lambda s: s.t.recent("20s").select(v),
        lambda s: s.t.recent("20s").select(low=v < 3).distinct(),
        "False, True", "False", kept=["recent(20s)"], started=["distinct(low)"],
    ),
    "other period": Change(
        lambda s: totals(s.t.recent("20s")),
        lambda s: totals(s.t.recent("30s")),
        "a 4, b 5", "a 13, b 5",
        started=["recent(30s)", TOTALS], dropped=["recent(20s)", TOTALS],
    ),
    "join of tables reads a column that they hold": Change(
        lambda s: {
            "out": s.t.latest("k").join(r := s.r.latest("k"), "k", "left").select(v, p),
            "r": r.select(q),
        },
        lambda s: s.t.latest("k").join(s.r.latest("k"), "k", "left").select(v, q),
        "4 101, 5 201", "5 201, 7 301", kept=["latest(k)", "latest(k)", JOIN],
    ),
    "join of streams reads a new column": Change(
        lambda s: s.t.join(s.r, "k", "left").unbounded().where(k == "b").select(v, p),
        lambda s: s.t.join(s.r, "k", "left").unbounded().where(k == "b").select(v, w, p),
        "2 - 200, 5 50 200", "2 - 200, 5 50 200",
        kept=[JOIN], started=[f"column 'w' in the held rows of {JOIN}"],
    ),
    "join of a stream and a table that gains a filter": Change(
        lambda s: s.t.join(s.r.latest("k"), "k", "left").select(v, p),
        lambda s: s.t.join(s.r.latest("k").where(p > 100), "k", "left").select(v, p),
        "1 -, 2 200, 3 -, 4 -, 5 200", "1 300, 2 200, 3 300, 4 300, 5 200, 6 300, 7 300",
        kept=["latest(k)", JOIN], changed=[JOIN],
    ),
    "lookup added": Change(
        lambda s: s.r.latest("k").select(k, p),
        lambda s: s.t.lookup(s.r.latest("k"), "k").select(v, p),
        "4 100, 5 -", "6 100, 7 100", kept=["latest(k)"], started=["lookup(left, on=(k))"],
    ),
    "a union's stream cannot come again": Change(
        lambda s: s.r.latest("k").select(v=p).union(s.t.select(v)),
        lambda s: s.r.latest("k").select(v=p).union(s.t.select(v)).select(d=v * 2),
        "10, 200, 400, 8", "10, 12, 14, 400, 600, 8",
        kept=["latest(k)"], dropped=["the rows so far of a union's stream, in view"],
    ),
}  # fmt: skip

SQL = {
    "methods become SQL": Change(
        lambda s: windows(s.t.where(v > 1)).select(k, s=v.sum(), n=st.count()),
        sql(f"SELECT k, COUNT(*) AS n, SUM(v) AS s {TUMBLE.replace('GROUP', 'WHERE v > 1 GROUP')}"),
        "a 2 7, b 1 2", "a 1 6, b 1 5",
        kept=["group_by(k).time_window(10s).select(k, n=count(), s=sum(v))"],
    ),
    "SQL becomes methods": Change(
        sql("SELECT k, SUM(v) AS total FROM t GROUP BY k", updating=True),
        lambda s: totals(s.t),
        "a 8, b 7", "a 21, b 7", kept=[TOTALS],
    ),
    "SQL gains HAVING": Change(
        sql(f"SELECT k, SUM(v) AS s {TUMBLE}"),
        sql(f"SELECT k, SUM(v) AS s {TUMBLE} HAVING SUM(v) > 5"),
        "a 8", "a 6", kept=[TUMBLING],
    ),
    "SQL gains an aggregate": Change(
        sql(f"SELECT k, SUM(v) AS s {TUMBLE}"),
        sql(f"SELECT k, SUM(v) AS s, COUNT(*) AS n {TUMBLE}"),
        "a 8 -, b 2 -", "a 6 1, b 5 1",
        kept=[step := "group_by(k).time_window(10s).select(k, s=sum(v), n=count())"],
        started=[f"count() in {step}"],
    ),
    "SQL gains ORDER BY and LIMIT": Change(
        sql("SELECT k, SUM(v) AS s FROM t GROUP BY k", updating=True),
        sql("SELECT k, SUM(v) AS s FROM t GROUP BY k ORDER BY s LIMIT 1", updating=True),
        "b 7", "b 7", kept=[TOTALS], started=["top(1, by=s)"],
    ),
    "OVER renamed": Change(
        sql("SELECT SUM(v) OVER (PARTITION BY k ORDER BY ts) AS a FROM t"),
        sql("SELECT SUM(v) OVER (PARTITION BY k ORDER BY ts) * 10 AS b FROM t"),
        "40, 80", "140, 70", kept=OVER,
    ),
    "OVER reads a new column": Change(
        sql("SELECT SUM(v) OVER (PARTITION BY k ORDER BY ts) AS a FROM t"),
        sql("SELECT w, SUM(v) OVER (PARTITION BY k ORDER BY ts) AS a FROM t"),
        "- 4, 40 8", "50 7, 60 14",
        kept=OVER, started=[f"column 'w' in the held rows of {step}" for step in OVER[::2]],
    ),
}  # fmt: skip

CHANGES = STREAMS | TABLES | SQL
