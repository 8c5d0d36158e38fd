"""Every form of SQL's OVER. By event time, each has rows that wait, some of them tied."""

from tests.stores.inputs import AMOUNTS, MIXED_TYPES, MONEY
from tests.stores.queries import as_it_is
from tests.stores.sql_cases import HOP, SESSION, WINDOW, by_arrival, millis, of_two, sql, tumble

_ROWS = "ROWS BETWEEN 4 PRECEDING AND CURRENT ROW"
_ALL_ROWS = "ROWS UNBOUNDED PRECEDING"
_RANGE = f"RANGE BETWEEN {millis(10)} PRECEDING AND CURRENT ROW"
# Frames of 2, of 3 and of more rows are each stored in their own way.
_ROW_FRAMES = {
    "rows-1": "ROWS 1 PRECEDING",
    "rows-2": "ROWS 2 PRECEDING",
    "rows-4": _ROWS,
    "rows-unbounded": _ALL_ROWS,
}
_RANGE_FRAMES = {
    "range-current": "RANGE CURRENT ROW",
    "range": _RANGE,
    "range-unbounded": "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW",
    "no-frame": "",
}
_FRAMES = _ROW_FRAMES | _RANGE_FRAMES
_MAIN = {name: _FRAMES[name] for name in ("rows-4", "rows-unbounded", "range", "no-frame")}

_BY_TIME = "PARTITION BY k ORDER BY ts"
_PLAIN = "SUM(v) OVER w AS total, COUNT(*) OVER w AS n, SUM(x) OVER w AS xs"
_EVERY = ", ".join(
    f"{call} OVER w AS a{number}"
    for number, call in enumerate(
        (
            *("COUNT(v)", "COUNT(DISTINCT v)", "MIN(v)", "MAX(v)", "AVG(x)", "FIRST_VALUE(v)"),
            *("LAST_VALUE(v)", "STDDEV_SAMP(v)", "VAR_SAMP(x)", "MEDIAN(v)", "PERCENTILE(v, 0.9)"),
            *("ARRAY_AGG(g)", "SUM(v) FILTER (WHERE g = 1)", "span(v)"),
        )
    )
)
_LAGS = "LAG(v) OVER w AS before, LAG(id, 3) OVER w AS earlier"
_NUMBER = "ROW_NUMBER() OVER w AS place"


def _over(window, calls=_PLAIN, columns="id, k", source="t"):
    return f"SELECT {columns}, {calls} FROM {source} WINDOW w AS ({window})"


def _each(prefix, frames, make):
    return {f"{prefix}-{name}": make(frame) for name, frame in frames.items()}


def _of_windows(order, frame, source=None):
    return sql(
        f"SELECT k, window_end, SUM(SUM(v)) OVER (PARTITION BY k ORDER BY {order} {frame}) AS s "
        f"FROM {source or tumble(size=5)} GROUP BY k, {WINDOW}, window_time"
    )


def _then(frame, outer):
    return sql(f"WITH o AS ({_over(f'{_BY_TIME} {frame}', columns='id, k, ts')}) {outer}")


_NEAR = f"t.k = u.k AND u.ts BETWEEN t.ts - {millis(14)} AND t.ts"
_PAIRS = f"(SELECT t.k, t.ts, u.v FROM t JOIN u ON {_NEAR})"
_BOTH = "(SELECT k, v, ts FROM t UNION ALL SELECT k, v, ts FROM u)"
_SUM = "SUM(v) OVER w AS total"

CASES = {
    **_each("event", _FRAMES, lambda f: sql(_over(f"{_BY_TIME} {f}"))),
    "event-rows-current": sql(_over(f"{_BY_TIME} ROWS CURRENT ROW")),
    "event-rows-long": sql(_over("ORDER BY ts ROWS 39 PRECEDING")),
    "event-range-long": sql(_over(f"ORDER BY ts RANGE {millis(100)} PRECEDING")),
    "event-lag": sql(_over(_BY_TIME, _LAGS)),
    "event-row-number": sql(_over(_BY_TIME, _NUMBER)),
    "event-row-time": sql(_over(f"PARTITION BY k ORDER BY row_time {_ROWS}")),
    **_each(
        "arrival", _FRAMES, lambda f: by_arrival(_over(f"PARTITION BY k ORDER BY row_time {f}"))
    ),
    "arrival-lag": by_arrival(_over("PARTITION BY k ORDER BY row_time", _LAGS)),
    "arrival-row-number": by_arrival(_over("PARTITION BY k ORDER BY row_time", _NUMBER)),
    **_each("unordered", _ROW_FRAMES, lambda f: sql(_over(f"PARTITION BY k {f}"))),
    "unordered-lag": sql(_over("PARTITION BY k", _LAGS)),
    "unordered-row-number": sql("SELECT id, ROW_NUMBER() OVER () AS place FROM t"),
    "sorted-rows-4": sql(_over(f"PARTITION BY k ORDER BY v DESC, x {_ROWS}"), finite=True),
    "sorted-rows-unbounded": sql(_over(f"ORDER BY x {_ALL_ROWS}"), finite=True, timing=as_it_is),
    "sorted-lag": sql(_over("PARTITION BY k ORDER BY ts DESC", _LAGS), finite=True),
    "sorted-row-number": sql(_over("PARTITION BY k ORDER BY v NULLS FIRST", _NUMBER), finite=True),
    **_each("finite", _MAIN, lambda f: sql(_over(f"{_BY_TIME} {f}"), finite=True)),
    **_each("every-aggregate", _MAIN, lambda f: sql(_over(f"{_BY_TIME} {f}", _EVERY))),
    **_each("global", _MAIN, lambda f: sql(_over(f"ORDER BY ts {f}", _SUM, "id"))),
    **_each("computed-keys", _MAIN, lambda f: sql(_over(f"PARTITION BY k, v % 2 ORDER BY ts {f}"))),
    **_each("star", _MAIN, lambda f: sql(_over(f"{_BY_TIME} {f}", _SUM, "*"))),
    **_each(
        "decimal", _MAIN, lambda f: sql(_over(f"{_BY_TIME} {f}", _SUM, "*"), AMOUNTS, schema=MONEY)
    ),
    **_each(
        "untyped",
        _MAIN,
        lambda f: sql(
            _over(f"{_BY_TIME} {f}", "MAX(v) OVER w AS most", "k"), MIXED_TYPES, open=True
        ),
    ),
    "untyped-star": sql(_over("PARTITION BY k", _LAGS, "*"), open=True),
    **_each("after-where", _MAIN, lambda f: sql(_over(f"{_BY_TIME} {f}", source="t WHERE v > 3"))),
    **_each("after-window", _MAIN, lambda f: _of_windows("window_time", f)),
    "after-window-by-start": _of_windows("window_start", _RANGE),
    "after-hop-by-end": _of_windows("window_end", _ROWS, HOP),
    "after-session": _of_windows("window_end", _ALL_ROWS, SESSION),
    # Where inputs merge, only RANGE is sure to give tied rows the same results each time.
    **_each(
        "after-union",
        {"range": _RANGE, "no-frame": ""},
        lambda f: of_two(_over(f"{_BY_TIME} {f}", _SUM, "k, ts", _BOTH)),
    ),
    **_each(
        "after-join",
        {"range": _RANGE, "no-frame": ""},
        lambda f: of_two(_over(f"{_BY_TIME} {f}", _SUM, "k, ts", _PAIRS)),
    ),
    "after-group-by": sql(
        "SELECT SUM(v), ROW_NUMBER() OVER (ORDER BY SUM(v) DESC) AS place FROM t GROUP BY k",
        finite=True,
    ),
    **_each(
        "then-window",
        _MAIN,
        lambda f: _then(f, f"SELECT k, {WINDOW}, SUM(total) FROM {tumble('o')} GROUP BY 1, 2, 3"),
    ),
    **_each("then-group-by", _MAIN, lambda f: _then(f, "SELECT k, SUM(total) FROM o GROUP BY k")),
    "then-over": _then(_RANGE, _over(_BY_TIME, "LAG(total) OVER w AS before", source="o")),
    "then-join": of_two(
        f"WITH o AS ({_over(f'{_BY_TIME} {_ROWS}', _SUM, 'k, ts')}) SELECT t.total, u.v FROM o t "
        f"JOIN u ON {_NEAR}"
    ),
    "several-in-one-order": sql(
        f"SELECT id, SUM(v) OVER (w {_ROWS}) AS a, SUM(v) OVER (w {_RANGE}) AS b, "
        f"SUM(v) OVER (w {_ALL_ROWS}) AS c, SUM(v) OVER w AS d, {_LAGS}, {_NUMBER} "
        f"FROM t WINDOW w AS ({_BY_TIME})"
    ),
    "several-partitions": sql(
        f"SELECT id, SUM(v) OVER ({_BY_TIME}) AS a, "
        f"MAX(v) OVER (PARTITION BY g ORDER BY ts {_ROWS}) AS b, "
        f"COUNT(*) OVER (ORDER BY ts {_RANGE}) AS c FROM t"
    ),
    "several-ordered-and-not": sql(
        f"SELECT id, v - LAG(v) OVER ({_BY_TIME}) AS rise, ROW_NUMBER() OVER () AS arrived, "
        f"AVG(v) OVER (PARTITION BY g {_ROWS}) AS mean FROM t"
    ),
    "several-by-arrival": by_arrival(
        f"SELECT id, SUM(v) OVER (w {_ROWS}) AS a, SUM(v) OVER (w {_RANGE}) AS b, "
        f"SUM(v) OVER w AS c, {_LAGS} FROM t WINDOW w AS (PARTITION BY k ORDER BY row_time)"
    ),
    "several-with-window-rank": sql(
        f"SELECT k, ROW_NUMBER() OVER (PARTITION BY {WINDOW} ORDER BY SUM(v)) AS place, "
        "LAG(SUM(v)) OVER (PARTITION BY k ORDER BY window_end) AS before "
        f"FROM {tumble(size=5)} GROUP BY k, {WINDOW}"
    ),
    "qualify": sql(f"SELECT id FROM t QUALIFY v > AVG(v) OVER ({_BY_TIME} {_RANGE})"),
    "deduplication": sql(
        "SELECT id, k, v FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k, v ORDER BY ts) AS n "
        "FROM t) WHERE n = 1"
    ),
    "deduplication-by-arrival": by_arrival(
        "SELECT id FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY v ORDER BY row_time) = 1"
    ),
}
