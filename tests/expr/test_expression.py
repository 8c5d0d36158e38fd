import math
import operator as op
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest

import streamtable as st
from streamtable import col
from tests.expr.evaluation import assert_gives, closed, open_, run, values
from tests.support import at, events

a, b = col("a"), col("b")
NOON = datetime(2024, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("operation", "left", "right", "expected"),
    [
        (op.add, 2**63, 2**63, 2**64),
        (op.add, "a", "b", "ab"),
        (op.sub, NOON, timedelta(hours=1), NOON.replace(hour=11)),
        (op.sub, 1, 2.5, -1.5),
        (op.mul, Decimal("0.1"), 3, Decimal("0.3")),
        (op.truediv, 7, 2, 3.5),
        (op.floordiv, -7, 2, -4),
        (op.mod, -7, 2, 1),
        (op.pow, -2, 2, 4),
        (op.pow, 2, -1, 0.5),
        (op.pow, 0, -1, None),
        (op.pow, -8, 0.5, None),
        *[
            (division, 1, zero, None)
            for division in (op.truediv, op.floordiv, op.mod)
            for zero in (0, 0.0, Decimal(0))
        ],
        (op.eq, "a", "a ", False),
        (op.ne, 1, 1.0, False),
        (op.lt, "\uff5e", "\U0001f600", True),
        (op.le, 1, 1, True),
        (op.gt, 1, 1, False),
        (op.ge, 2, 1, True),
    ],
)
def test_operators_are_pythons_and_null_spreads(operation, left, right, expected):
    assert_gives(operation, [left, right], expected)
    for pair in ([None, right], [left, None], [None, None]):
        assert_gives(operation, pair, None)
    assert values(closed([{"b": right}]), operation(left, b)) == [expected]
    assert values(closed([{"a": left}]), operation(a, right)) == [expected]


@pytest.mark.parametrize(
    ("left", "right", "both", "either"),
    [
        (True, True, True, True),
        (True, False, False, True),
        (False, False, False, False),
        (True, None, None, True),
        (False, None, False, None),
        (None, None, None, None),
    ],
)
def test_logic_has_three_values_in_either_order(left, right, both, either):
    for pair in ([left, right], [right, left]):
        assert_gives(op.and_, pair, both)
        assert_gives(op.or_, pair, either)
        assert_gives(lambda x, y: ~(x & y), pair, None if both is None else not both)
        assert_gives(lambda x, y: st.when(x | y).then(1).otherwise(0), pair, int(either is True))
        assert len(run(open_([dict(zip("ab", pair, strict=True))]).where(a & b))) == (both is True)


@pytest.mark.parametrize(
    ("build", "arguments", "expected"),
    [
        (op.neg, [-1], 1),
        (abs, [-1.5], 1.5),
        (round, [2.5], 3.0),
        (lambda x, y: (x > 0) | y, [np.float64(1), None], True),
        (lambda x, y: (x < 0) & y, [np.float64(1), None], False),
        (lambda x: x.is_in([1, None]), [1], True),
        (lambda x: x.is_in([1, None]), [2], None),
        (lambda x: ~x.is_in([1, None]), [2], None),
        (lambda x: x.is_in([1, 5]), [None], None),
        (lambda x: x.is_in(range(3)), [3], False),
        (lambda x: x.is_in([]), [3], False),
        (lambda x, y: x.is_in([0, y]), [3, 3], True),
        (st.Expr.between, [1, 2, None], False),
        (st.Expr.between, [2, 1, None], None),
        (st.Expr.between, [2, 2, 2], True),
        (st.Expr.is_null, [None], True),
        (st.Expr.is_null, [math.nan], False),
        (st.Expr.is_not_null, [0], True),
        (lambda x, y: (x + y).is_not_null(), [1, None], False),
        (lambda x, y: (x / y).is_null(), [1, 0], True),
        (st.Expr.fill_null, [None, "x"], "x"),
        (st.Expr.fill_null, [0, 1], 0),
        (op.getitem, [{"k": 1}, "k"], 1),
        (op.getitem, [{"k": 1}, "other"], None),
        (op.getitem, [[1, 2], -1], 2),
        (op.getitem, [[1, 2], 2], None),
        (lambda x: x["p"]["q"][0], [{"p": 5}], None),
        (lambda x: st.when(x).then("x"), [False], None),
        (lambda x: st.when(x).then(1).when(~x).then(2).otherwise(3), [None], 3),
    ],
)
def test_methods_follow_sql(build, arguments, expected):
    assert_gives(build, arguments, expected)


@pytest.mark.parametrize(
    ("value", "to", "expected"),
    [
        (-1.9, int, -1),
        ("-1.9", int, -1),
        ("9007199254740993", int, 9007199254740993),
        ("1.5", float, 1.5),
        (1.5, str, "1.5"),
        (True, str, "true"),
        (NOON, str, "2024-01-01T12:00:00+00:00"),
        ("False", bool, False),
        (2, bool, True),
        (0.1, Decimal, Decimal("0.1")),
        (np.float64(0.1), Decimal, Decimal("0.1")),
        ("2024-01-01T13:00+01:00", datetime, NOON),
        (1704110400000, datetime, NOON),
        (None, int, None),
    ],
)
def test_cast(value, to, expected):
    assert_gives(lambda x: x.cast(to), [value], expected)


@pytest.mark.parametrize("to", [int, float, bool, Decimal, datetime])
def test_text_that_cannot_be_cast_is_a_bad_row(to):
    with pytest.raises(st.RowError, match="'soon'"):
        values(closed([{"a": "soon"}]), a.cast(to))


def test_a_numpy_number_may_stand_on_the_left():
    assert values(closed([{"a": 2}]), np.float64(1.5) * a) == [3.0]


def test_row_time_survives_a_select_that_drops_its_column():
    assert run(events(("a", 1, 5)).select("k").select(st.row_time())) == [{"row_time": at(5)}]


@pytest.mark.parametrize(
    ("expression", "name"),
    [
        (col("k"), "k"),
        (col("v").sum(), "v_sum"),
        ((2 * col("v") + col("ts")).max(), "v_max"),
        (col("v").sum() / col("ts").count(), "v_sum"),
        (col("v").count_distinct(where=col("ts") > 0), "v_count_distinct"),
        (col("v").median(), "v_median"),
        (col("v").sum().alias("total"), "total"),
        (st.count(where=col("v") > 0), "count"),
        (st.window_start(), "window_start"),
        (st.window_end(), "window_end"),
        (st.row_time(), "row_time"),
        (st.lit(1), "literal"),
    ],
)
def test_an_output_is_named_for_its_alias_or_leftmost_column(expression, name):
    windows = events().group_by("k").time_window("1s")
    assert windows.select(expression).columns == [name]
    assert windows.select(keyword=expression).columns == ["keyword"]
