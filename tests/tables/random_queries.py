"""Random updating queries, each with SQL that gives its batch answer after every number of rows.

Every table has the columns k, g and v, so that any operator can follow any other. Their values
are few and may be null, to make ties and matches. In SQL a column `step` says how many rows of the
input an answer is for.
"""

import itertools
from dataclasses import dataclass

import streamtable as st
from streamtable import col
from streamtable.functions import coalesce

SCHEMA = {"n": int, "k": int, "g": int, "v": int, "gone": bool, "fresh": bool, "ts": int, "x": str}
DELAY, PERIOD = 2, 7

k, g, v = col("k"), col("g"), col("v")


def random_rows(random, count):
    """Return input rows. Those whose x is not a number are bad, and so is their time."""

    def small(most):
        return None if random.random() < 0.12 else random.randint(0, most)

    rows, time = [], 100
    for n in range(1, count + 1):
        time += random.choice([0, 1, 1, 2, 9])
        bad = random.random() < 0.1
        values = small(5), small(2), small(4), random.random() < 0.2, random.random() < 0.1
        ts = time + 50 * bad - random.choice([0, 0, 1, 3, 12])
        rows.append(dict(zip(SCHEMA, (n, *values, ts, "bad" if bad else "1"), strict=True)))
    return rows


class Squares(st.Aggregate):
    """Changes its state in place, and cannot take a value back."""

    def create(self):
        return []

    def add(self, state, value):
        state.append(value)

    def result(self, state):
        return sum(value * value for value in state)


class SquaresWithRemove(Squares):
    def remove(self, state, value):
        state.remove(value)


@st.udf
def halve(value):
    return None if value is None else value // 2


@st.udf
async def halve_later(value):
    return None if value is None else value // 2


def repeated(row):
    return [{**row, "g": copy} for copy in range(abs(row["v"] or 0) % 3)]


BOTH = "FILTER (v IS NOT NULL AND g IS NOT NULL)"
AGGREGATES = [
    (st.count(), "count(t.step)"),
    (v.count(), "count(v)"),
    (v.sum(), "sum(v)"),
    (v.sum(where=g == 1), "sum(v) FILTER (g = 1)"),
    ((v / 4).sum() * 4, "sum(v)"),
    ((v.mean() * 60 + 0.001) // 1, "floor(avg(v) * 60 + 0.001)"),
    (v.min(), "min(v)"),
    (v.max() - g.min(), "max(v) - min(g)"),
    (v.count_distinct(), "count(DISTINCT v)"),
    (v.median() * 2, "median(v) * 2"),
    ((v.var() * 7 + 0.001) // 1, "floor(var_samp(v) * 7 + 0.001)"),
    (v.first(by=g * 100_000 + v), f"first(v ORDER BY g, v) {BOTH}"),
    (v.last(by=g * 100_000 + v), f"last(v ORDER BY g, v) {BOTH}"),
    (v.collect(by=v)[1], "(list(v ORDER BY v) FILTER (v IS NOT NULL))[2]"),
    (Squares()(v), "coalesce(sum(v * v), 0)"),
    (SquaresWithRemove()(v), "coalesce(sum(v * v), 0)"),
    (halve(v).sum(), "sum(floor(v / 2))"),
]


@dataclass
class Query:
    table: st.Table
    name: str  # of its SQL


class Builder:
    """Makes queries over one input. Any that it has made may be read again, which makes forks."""

    def __init__(self, random, source):
        self.random, self.definitions, self.made = random, [], []
        self._numbers = itertools.count()
        self.timed = source.event_time("ts", unit="s", delay=f"{DELAY}s")

    def sql(self, query):
        return f"WITH {', '.join(self.definitions)} SELECT step, k, g, v FROM {query.name}"

    def table(self, depth):
        random = self.random
        if self.made and random.random() < 0.25:
            return random.choice(self.made)
        if depth <= 0:
            make = random.choice([self.latest, self.latest_by, self.book, self.recent, self.totals])
            query = make()
        else:
            operators = [self.row_wise, self.aggregate, self.top, self.join, self.join, self.other]
            query = random.choice(operators)(self.table(depth - 1), depth - 1)
        self.made.append(query)
        return query

    def define(self, table, sql):
        name = f"q{next(self._numbers)}"
        self.definitions.append(f"{name} AS MATERIALIZED ({sql})")
        return Query(table, name)

    def stream(self):
        plain = self.define(self.timed.select(k, g, v), "SELECT step, k, g, v FROM so_far")
        return self.random.choice([lambda: plain, lambda: self.other_rows(plain)])()

    def other_rows(self, query):
        mirrored = query.table.select(k=g, g=k, v=v)
        sql = f"FROM {query.name} UNION ALL SELECT step, g, k, v FROM {query.name}"
        return self.define(query.table.union(mirrored), sql)

    def _last(self, table, order, among="true"):
        last = f"row_number() OVER (PARTITION BY step, k ORDER BY {order}) = 1"
        sql = f"SELECT step, k, g, v FROM so_far s WHERE {among} QUALIFY {last} AND NOT gone"
        return self.define(table.select(k, g, v), sql)

    def latest(self):
        return self._last(self.timed.latest("k", delete="gone"), "n DESC")

    def latest_by(self):
        table = self.timed.latest("k", by="v", delete="gone")
        return self._last(table, "v DESC NULLS LAST, n DESC")

    def book(self):
        table = self.timed.latest("k", delete="gone", reset="fresh", reset_per=k % 2)
        later_reset = (
            "SELECT 1 FROM so_far r WHERE r.step = s.step AND r.fresh AND r.n > s.n "
            "AND r.k % 2 IS NOT DISTINCT FROM s.k % 2"
        )
        return self._last(table, "n DESC", f"NOT EXISTS ({later_reset})")

    def recent(self):
        live = f"ts + {PERIOD} > max(ts) OVER (PARTITION BY step) - {DELAY}"
        table = self.timed.recent(f"{PERIOD}s").select(k, g, v)
        return self.define(table, f"SELECT step, k, g, v FROM so_far QUALIFY {live}")

    def totals(self):
        return self.aggregate(self.stream(), 0)

    def row_wise(self, query, _):
        table, name = query.table, query.name
        copies = "SELECT step, k, unnest(range(abs(coalesce(v, 0)) % 3)) AS g, v"
        make, sql = self.random.choice(
            [
                (lambda: table.where(v != 2), f"FROM {name} WHERE v <> 2"),
                (lambda: table.where(halve(v) != 1), f"FROM {name} WHERE floor(v / 2) <> 1"),
                (
                    lambda: table.with_columns(v=abs(v) % 3),
                    f"SELECT step, k, g, abs(v) % 3 v FROM {name}",
                ),
                (
                    lambda: table.select(k=abs(k) % 2, g=g, v=v),
                    f"SELECT step, abs(k) % 2 k, g, v FROM {name}",
                ),
                (
                    lambda: table.rename({"k": "g", "g": "k"}).select(k, g, v),
                    f"SELECT step, g AS k, k AS g, v FROM {name}",
                ),
                (
                    lambda: table.with_columns(v=halve_later(v).cast(int)),
                    f"SELECT step, k, g, floor(v / 2)::INT v FROM {name}",
                ),
                (
                    lambda: table.flat_map(repeated, dict.fromkeys("kgv", int)),
                    f"{copies} FROM {name}",
                ),
                (
                    lambda: table.with_columns(g=[0, 1]).explode("g"),
                    f"SELECT step, k, unnest([0, 1]) g, v FROM {name}",
                ),
                (
                    lambda: table.lookup({1: {"w": 3}}, "g").select(k, g, v=coalesce(col("w"), v)),
                    f"SELECT step, k, g, if(g = 1, 3, v) v FROM {name}",
                ),
            ]
        )
        return self.define(make(), sql)

    def aggregate(self, query, _):
        keys = self.random.choice(["", "k", "g", "kg"])
        outputs = dict(zip("kgv", self.random.sample(AGGREGATES, 3), strict=True))
        own = {name: expr.cast(int) for name, (expr, _) in outputs.items() if name not in keys}
        table = query.table.group_by(*keys).agg(**own).select(k, g, v)
        columns = (n if n in keys else f"({sql})::BIGINT AS {n}" for n, (_, sql) in outputs.items())
        sql = (
            f"SELECT s.step, {', '.join(columns)} FROM steps s {'' if keys else 'LEFT'} JOIN "
            f"{query.name} t ON s.step = t.step GROUP BY {', '.join(['s.step', *keys])}"
        )
        return self.define(table, sql)

    def top(self, query, _):
        random, table = self.random, query.table
        n, descending, per = random.randint(1, 3), random.random() < 0.5, random.choice(["", "g"])
        ties = "kgv" if table.key is None else table.key
        order = ", ".join([f"v {'DESC' if descending else 'ASC'} NULLS LAST", *ties])
        place = f"row_number() OVER (PARTITION BY {', '.join(['step', *per])} ORDER BY {order})"
        if not per and random.random() < 0.5:
            table = table.sort("v", descending=descending)
            table = (table.select(k, g, v) if random.random() < 0.5 else table).limit(n)
        elif random.random() < 0.5:
            table = table.top(n, "v", per=list(per), descending=descending)
        else:
            table = table.top(n, "v", list(per), "place", descending).select(k, g, v=col("place"))
            sql = f"SELECT step, k, g, {place} AS place FROM {query.name} QUALIFY place <= {n}"
            return self.define(table, f"SELECT step, k, g, place AS v FROM ({sql})")
        return self.define(table, f"FROM {query.name} QUALIFY {place} <= {n}")

    def join(self, left, depth):
        random = self.random
        right = (
            self.stream() if random.random() < 0.15 else self.table(depth - random.randint(0, 1))
        )
        left, right = random.sample([left, right], 2)
        how, on = random.choice(["inner", "left", "right", "full"]), random.choice("kkg")
        join = left.table.join(right.table, on, how)
        condition, sql = random.choice(
            [
                (None, "true"),
                (None, "true"),
                (v <= col("v_right"), "l.v <= r.v"),
                (v == col("v_right"), "l.v = r.v"),
                (halve(v) == halve(col("v_right")), "floor(l.v / 2) = floor(r.v / 2)"),
                (halve(v + col("v_right")) != 2, "floor((l.v + r.v) / 2) <> 2"),
            ]
        )
        join = join if condition is None else join.where(condition)
        other = "g" if on == "k" else "k"
        table = join.unbounded().select(on, other, v=coalesce(v, 1) * 2 + col("v_right"))
        return self.define(
            table.select(k, g, v),
            f"SELECT step, k, g, v FROM (SELECT coalesce(l.step, r.step) step, "
            f"coalesce(l.{on}, r.{on}) {on}, l.{other}, coalesce(l.v, 1) * 2 + r.v v "
            f"FROM {left.name} l {how} JOIN {right.name} r "
            f"ON l.step = r.step AND l.{on} = r.{on} AND {sql})",
        )

    def other(self, query, depth):
        choice = self.random.random()
        if choice < 0.3:
            return self.define(query.table.distinct(), f"SELECT DISTINCT * FROM {query.name}")
        if choice < 0.5 and query.table.key is not None:  # out to a stream, and back again
            gone = col("change") == "delete"
            table = query.table.changes().latest(*query.table.key, delete=gone).drop("change")
            return self.define(table, f"FROM {query.name} SEMI JOIN so_far USING (step)")
        second = self.stream() if choice < 0.65 else self.table(depth)
        sql = f"FROM {query.name} UNION ALL FROM {second.name}"
        return self.define(query.table.union(second.table), sql)
