import functools
import operator
import re

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

import streamtable as st
from streamtable import col, lit
from streamtable import functions as f
from streamtable.expr.tree import MOST_DEPTH, MOST_NESTED_CHOICES
from tests.expr.evaluation import closed, open_, run, values

a, b, price, qty = col("a"), col("b"), col("price"), col("qty")
TRADES = closed([{"price": 2.0, "qty": 3.0}, {"price": None, "qty": 1.0}])


def code_of(table):
    """Return the generated functions, without the description and the legend."""
    lines = table.explain(code=True).splitlines()
    return "\n".join(line.strip() for line in lines if re.match(r" {9}", line))


@pytest.mark.parametrize(
    ("expression", "written"),
    [
        (lit(2) * 3 + qty, "6 + row.c1"),
        (f.length(f.upper(lit("abc"))) * qty, "3 * row.c1"),
        (qty / (lit(1) + 1), "(row.c1 / 2)"),
        (st.when(lit(1) > 2).then(price).otherwise(qty), '{"x": row.c1}'),
        (f.coalesce(lit(None), 7, qty), '{"x": 7}'),
        ((qty > 0) | (lit(1) == 1), '{"x": True}'),
        (qty * None, '{"x": None}'),
    ],
)
def test_constant_parts_are_computed_before_the_loop(expression, written):
    assert written in code_of(TRADES.select(x=expression))


def test_a_constant_that_fails_harms_only_the_rows_that_reach_it():
    expression = st.when(a > 1).then(lit("x").cast(int)).otherwise(0)
    assert run(closed([{"a": 1}, {"a": 2}]).select(x=expression), on_error="skip") == [{"x": 0}]


def test_rows_do_not_share_a_computed_list():
    first, second = values(TRADES, f.split(lit("a,b"), ","))
    assert first == second
    assert first is not second


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (TRADES.select(x=(price * qty).sum(), y=(price * qty).max()), [(6, 6), (6, 6)]),
        (TRADES.select(x=(price * qty + 1).sum(), y=(price * qty).max()), [(7, 6), (7, 6)]),
        (TRADES.select(x=price * qty + 1, y=price * qty + 2), [(7, 8), (None, None)]),
        (TRADES.where(price * qty > 1).select(x=price * qty), [(6,)]),
        (TRADES.select(x=(price * qty) + (price * qty)), [(12,), (None,)]),
    ],
)
def test_a_repeated_part_is_computed_once(table, expected):
    assert code_of(table).count("row.c0 * row.c1") == 1
    assert run(table, form="tuples") == expected


def test_a_part_computed_in_one_branch_is_computed_again_outside_it():
    table = closed([{"a": 2, "b": False}]).select(x=st.when(b).then(a * a), y=a * a)
    assert run(table) == [{"x": None, "y": 4}]


def test_a_value_that_passed_a_filter_is_not_tested_for_null_again():
    assert code_of(TRADES.where(qty > 0).select(qty * 2)).count("None") == 1


@pytest.mark.parametrize(
    "guarded",
    [
        st.when(a != "x").then(a.cast(int)).otherwise(1) == 1,
        (a == "x") | (a.cast(int) == 1),
        ~((a != "x") & (a.cast(int) != 1)),
        f.coalesce(a == a, a.cast(int) == 1),
    ],
    ids=repr,
)
def test_only_what_is_needed_is_computed(guarded):
    table = closed([{"a": "x"}, {"a": "1"}])
    assert values(table, guarded) == [True, True]
    assert len(run(table.where(guarded))) == 2


@pytest.mark.parametrize("use", [a * 2, a + 1, f.sqrt(a), a.sum()], ids=repr)
def test_a_type_that_the_plan_could_not_know_is_still_checked(use):
    with pytest.raises(st.RowError):
        values(open_([{}]).with_columns(a=lit("text")), use)


def test_an_item_of_a_constant_number_is_null():
    assert values(open_([{}]).with_columns(a=5), a["k"]) == [None]


AWKWARD = [
    "it's",
    'say "hi"',
    "{0} {x} {",
    "a\nb",
    "a\\",
    "\x00\u2028",
    "\ud800",
    "",
    "row",
    "中 文",
    "%s)",
]


@pytest.mark.parametrize("text", AWKWARD, ids=ascii)
@pytest.mark.parametrize(
    "make", [closed, open_, lambda rows: st.from_rows(rows, dict.fromkeys(rows[0], object))]
)
def test_any_text_works_as_a_name_and_as_a_literal(text, make):
    column = col(text)
    table = (
        make([{text: text, "t": 0}, {text: "other", "t": 1}])
        .event_time("t", unit="s")
        .where(column == text)
        .with_columns((column + text).alias(text + "2"))
        .group_by(text)
        .time_window("1s")
        .select(text, col(text + "2").max(where=column.is_in([text])))
    )
    assert run(table) == [{text: text, text + "2_max": text * 2}]
    assert all(line.isprintable() for line in table.explain(code=True).split("\n"))


def chain_of_cases(count, test):
    choice = st.when(test(0)).then(0)
    for n in range(1, count):
        choice = choice.when(test(n)).then(-n)
    return choice


def nest(count, wrap, start=a):
    return functools.reduce(wrap, range(count), start)


@pytest.mark.parametrize("make", [closed, open_])
@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda: chain_of_cases(1000, lambda n: a == n), -300),
        (lambda: chain_of_cases(400, lambda n: f.abs(a + n) == 600), -300),
        (lambda: nest(400, lambda rest, n: st.when(a == n).then(-n).otherwise(rest)), -300),
        (lambda: functools.reduce(operator.or_, [a == n for n in range(900)]), True),
        (lambda: st.when(nest(900, lambda e, n: e | (a == n), a < 0)).then(1), 1),
        (lambda: nest(400, lambda e, n: e.fill_null(b), b).fill_null(a), 300),
        (lambda: a.is_in(range(100_000)), True),
        (lambda: nest(MOST_DEPTH - 1, lambda e, n: e + 1), 300 + MOST_DEPTH - 1),
        (lambda: nest(MOST_DEPTH - 2, lambda e, n: f.abs(e)).sum(), 300),
        (
            lambda: nest(
                MOST_NESTED_CHOICES,
                lambda e, n: st.when(a < n).then(0).when(f.abs(a + n) > 0).then(e),
            ),
            300,
        ),
    ],
)
def test_a_very_large_expression_works(make, build, expected):
    assert values(make([{"a": 300, "b": None}]), build()) == [expected]


@pytest.mark.parametrize(
    "wrap",
    [lambda e, n: e + 1, lambda e, n: e + e, lambda e, n: st.when(a > n).then(e)],
    ids=["deep", "wide", "nested"],
)
def test_an_expression_past_the_limits_is_refused_with_the_way_out(wrap):
    with pytest.raises(st.PlanError, match="with_columns"):
        nest(1000, wrap)


@pytest.mark.parametrize("make", [closed, open_])
def test_a_thousand_chained_steps_work(make):
    table = nest(500, lambda t, n: t.where(a >= n).with_columns(a=a + 1), make([{"a": 0}]))
    assert run(table) == [{"a": 500}]


def test_many_explodes_in_a_row_work():
    deep = nest(30, lambda value, n: [value], 1)
    assert run(nest(30, lambda t, n: t.explode("a"), closed([{"a": deep}]))) == [{"a": 1}]


# Random expressions, each as a pair of streamtable's spelling and SQL's.
def applied(build, sql, *arguments):
    return some.tuples(*arguments).map(
        lambda pairs: (build(*(e for e, _ in pairs)), sql.format(*(text for _, text in pairs)))
    )


@functools.cache
def numbers(depth):
    leaves = some.sampled_from(
        [
            (a, "a"),
            (b, "b"),
            (a * b, "(a * b)"),
            (lit(0), "0"),
            (lit(-1), "(-1)"),
            (lit(None), "NULL::INT"),
        ]
    )
    if not depth:
        return leaves
    number, condition = numbers(depth - 1), conditions(depth - 1)
    return some.one_of(
        applied(operator.sub, "({} - {})", number, number),
        applied(f.abs, "abs({})", number),
        applied(f.coalesce, "coalesce({}, {})", number, number),
        applied(
            lambda c, x, d, y: st.when(c).then(x).when(d).then(y),
            "(CASE WHEN {} THEN {} WHEN {} THEN {} END)",
            *[condition, number] * 2,
        ),
        leaves,
    )


@functools.cache
def conditions(depth):
    comparison = applied(operator.lt, "({} < {})", numbers(depth), numbers(depth))
    if not depth:
        return comparison
    condition = conditions(depth - 1)
    return some.one_of(
        applied(operator.and_, "({} AND {})", condition, condition),
        applied(operator.or_, "({} OR {})", condition, condition),
        applied(operator.invert, "(NOT {})", condition),
        applied(st.Expr.is_not_null, "({} IS NOT NULL)", numbers(depth)),
        comparison,
    )


def test_random_expressions_equal_duckdbs():
    rows = [{"a": x, "b": y} for x in (None, -1, 0, 2) for y in (None, -1, 0, 2)]

    @settings(derandomize=True, database=None, deadline=None, max_examples=120)
    @given(conditions(2), numbers(3), conditions(2))
    def check(kept, number, condition):
        query = f"SELECT {number[1]}, {condition[1]} FROM t WHERE {kept[1]} ORDER BY rowid"
        expected = database.execute(query).fetchall()
        for make in (closed, open_):
            table = make(rows).where(kept[0]).select(x=number[0], y=condition[0])
            assert run(table, form="tuples") == expected

    with duckdb.connect() as database:
        database.execute("CREATE TABLE t AS SELECT unnest(r) FROM (SELECT unnest(?) AS r)", [rows])
        check()
