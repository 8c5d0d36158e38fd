import math
import struct
import subprocess
import sys
from collections import Counter, OrderedDict, deque
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as some

from streamtable.state.codec import Codec, Kind, UnreadableError, UnstorableError

PARIS = ZoneInfo("Europe/Paris")


def again(value):
    return Codec().loads(Codec().dumps(value))


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, 1, 1.0, "é", b"\xff", 2**64, -(2**70), "\ud800", (), (1, (2.5, None))),
        *([1, (2,), [3]], {(1, "a"): {2}}, frozenset([1]), deque([1], 3), Counter("aab")),
        *(
            Decimal("1.10"),
            date(2024, 2, 29),
            timedelta(-1, 2, 3),
            datetime(2024, 1, 1, 0, 0, 0, 1),
        ),
        datetime(2024, 1, 1, tzinfo=UTC),
        datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=-3))),
        datetime(2013, 11, 3, 1, 30, fold=1, tzinfo=ZoneInfo("America/New_York")),
        *(datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)),
        datetime(1969, 12, 31, 23, 59, 59, 999_999, tzinfo=UTC),
        datetime(2024, 1, 1, fold=1, tzinfo=UTC),
        datetime(2024, 1, 1, tzinfo=ZoneInfo("UTC")),
        *(time(1, 2, 3, 4), time(1, fold=1), time(1, tzinfo=UTC), time(1, tzinfo=PARIS)),
        time(1, tzinfo=timezone(timedelta(hours=1))),
        *(bytearray(b"a"), msgspec.UNSET, OrderedDict(b=1, a=2), math.inf, -0.0, [], {}),
        tuple(range(5000)),
        {n: (n, 2**70 * (n == 5000)) for n in range(10_000)},
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_come_back_with_their_types(value):
    for whole in value, [value], [(0, value)] * (1 if len(repr(value)) > 1000 else 1100):
        assert repr(again(whole)) == repr(whole)


SCALARS = (
    some.none()
    | some.booleans()
    | some.integers()
    | some.floats()
    | some.text()
    | some.binary()
    | some.datetimes(timezones=some.sampled_from([None, UTC, PARIS]))
)


def collections_of(items):
    lists = some.builds(list.__mul__, some.lists(items, max_size=3), some.sampled_from([1, 8]))
    return lists | lists.map(tuple) | some.dictionaries(some.text(), items, max_size=3)


@given(some.recursive(SCALARS, collections_of, max_leaves=8), some.sampled_from([1, 15, 16, 200]))
def test_any_nesting_comes_back(value, times):
    assert repr(again([value] * times)) == repr([value] * times)


def test_a_memoryview_can_be_read():
    value = {n: [b"x" * n] for n in range(100)}
    assert Codec().loads(memoryview(b"head" + Codec().dumps(value))[4:]) == value


@pytest.mark.parametrize("length", [1, 3000])
@pytest.mark.parametrize("bits", ["7ff8000000000000", "fff8000000000000", "7ff0000000000001"])
def test_every_nan_comes_back_as_the_one_that_is_found_as_a_key(bits, length):
    [nan] = struct.unpack(">d", bytes.fromhex(bits))
    bare, nested = again(([1.5] * length + [nan], [(1, (nan,))] * length))
    assert bare[-1] is nested[-1][1][0] is math.nan


def test_the_format_is_as_described():
    def wrapped(run):
        return msgspec.msgpack.Ext(0, msgspec.msgpack.encode(run))

    moment = datetime(2024, 1, 1, tzinfo=UTC)
    inner = {"set": [[1]]}  # ends first, so it is number 0
    stored = [
        {"list": [[inner], wrapped([2, [3]])]},
        {"ref": 0},
        {"ref": 1},
        {"tuple": [wrapped([moment])]},
        {"time": [["01:00:00+00:00"]]},
        {"dict": []},
    ]
    value = Codec().loads(msgspec.msgpack.encode(stored))
    assert value == ([{1}, 2, (3,)], {1}, [{1}, 2, (3,)], (moment,), time(1, tzinfo=UTC), {})
    assert value[1] is value[0][0]
    assert value[2] is value[0]


def test_a_tag_from_another_version_is_unreadable():
    with pytest.raises(UnreadableError, match="'novelty', which this version"):
        Codec().loads(msgspec.msgpack.encode({"novelty": []}))


@pytest.mark.parametrize("count", [1, 3000])
def test_an_object_that_is_held_twice_comes_back_as_one(count):
    orders = [{"qty": n, "at": Decimal(n), "fills": []} for n in range(count)]
    by_id, queue = again((dict(enumerate(orders)), deque(reversed(orders))))
    assert list(by_id.values()) == orders
    assert all(by_id[n] is order for n, order in enumerate(reversed(queue)))


def test_equal_objects_stay_apart():
    assert len(set(map(id, again([[], [], {}, {}, set(), set()])))) == 6


def test_objects_made_while_storing_are_not_taken_for_one_another():
    codec = Codec({range: Kind("range", lambda r: ([n] for n in r), list)})
    assert codec.loads(codec.dumps([range(n, n + 1) for n in range(99)])) == [
        [[n]] for n in range(99)
    ]


def test_calls_share_nothing_even_from_several_threads():
    codec, shared = Codec(), [[n] for n in range(2000)]
    with ThreadPoolExecutor(2) as threads:
        results = list(threads.map(lambda n: codec.loads(codec.dumps((n, shared))), range(8)))
    assert results == [(n, shared) for n in range(8)]


def test_a_value_that_contains_itself_is_refused():
    loop = {}
    loop["again"] = ([loop],)
    with pytest.raises(UnstorableError, match="contains itself"):
        Codec().dumps(loop)


@pytest.mark.parametrize("wrap", [lambda v: [v], lambda v: {1: v}, lambda v: [(v,)]])
def test_what_is_not_too_deep_to_write_can_be_read(wrap):
    value = 0
    for depth in range(600):
        value = wrap(value)
        try:
            stored = Codec().dumps(value)
        except UnstorableError:
            assert depth > 150
            break
    Codec().loads(stored)


LARGE = {
    "list": lambda: list(range(300_000)),
    "tuple": lambda: tuple(range(300_000)),
    "dict": lambda: dict.fromkeys(range(150_000)),
    "lists": lambda: [[1] * 1000 for _ in range(300)],
    "tuples": lambda: [(1,) * 1000] * 300,
    "tuples in tuples": lambda: (((1,) * 70,) * 70,) * 70,
    "text": lambda: ["x" * 5000] * 1000,
    "uneven text": lambda: ["", *["x" * 100_000] * 30],
}


@pytest.mark.parametrize("make", LARGE.values(), ids=LARGE)
def test_a_large_value_is_stored_in_pieces_that_are_decoded_apart(make):
    def weigh(item):
        if isinstance(item, msgspec.msgpack.Ext):
            pieces.append(item.data)
        if isinstance(item, str):
            return len(item) / 25  # text is merely copied
        inner = item.values() if isinstance(item, dict) else item if type(item) is list else ()
        return 1 + sum(map(weigh, inner))

    pieces = [Codec().dumps(make())]
    assert Codec().loads(pieces[0]) == make()
    while pieces:
        assert weigh(msgspec.msgpack.decode(pieces.pop())) < 50_000


def from_arrow(value, kind):
    return pa.array([value], kind).to_pylist()[0]


@pytest.mark.parametrize(
    "value",
    [
        *(
            from_arrow(1_698_543_000_000_000_001, pa.timestamp("ns", zone))  # Paris repeats 02:30
            for zone in (None, "UTC", "+01:00", "Europe/Paris")
        ),
        from_arrow(-1, pa.duration("ns")),
        from_arrow((1, 2, 3), pa.month_day_nano_interval()),
        from_arrow([("a", 1)], pa.map_(pa.string(), pa.int8())),
        pd.Timestamp("2999-01-01").as_unit("s"),
        pd.Timedelta(days=1).as_unit("ms"),
        *(np.float64(1.5), np.float32(0.1), np.int8(-1), np.uint64(2**63), np.True_),
        *(np.str_(""), np.str_("é"), np.datetime64(1, "ns")),
        msgspec.json.decode('"YQ=="', type=memoryview),
        msgspec.Raw(b"1"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_sources_and_libraries_give_comes_back_equal(value):
    back = again(value)
    assert (type(back), back) == (type(value), value)
    if type(getattr(value, "tzinfo", None)).__module__.startswith("pytz"):
        # An old pyarrow gives pytz's zones, which come back as the standard library's.
        assert (back.unit, back.isoformat()) == (value.unit, value.isoformat())
        return
    for detail in "unit", "tzinfo", "fold":
        assert getattr(back, detail, None) == getattr(value, detail, None)


def test_the_nulls_of_pandas_come_back_as_themselves():
    no_time, nothing = again([pd.NaT, pd.NA])
    assert no_time is pd.NaT
    assert nothing is pd.NA


@pytest.mark.parametrize("array", [np.arange(6.0).reshape(2, 3).T, np.zeros((0, 2)), np.array(1)])
def test_a_numeric_array_comes_back_ready_to_be_changed(array):
    back = again(array)
    np.testing.assert_array_equal(back, array, strict=True)
    assert back.flags.writeable


@pytest.mark.parametrize(
    "value", [np.array([{}]), np.ma.array([1], mask=[1]), memoryview(b"abcd").cast("i"), object()]
)
def test_a_value_that_would_come_back_changed_is_refused(value):
    with pytest.raises(UnstorableError, match=f"the {type(value).__name__} "):
        Codec().dumps([value])


def test_writing_imports_no_library():
    program = """
import contextlib, sys
from streamtable.state import codec, hints
with contextlib.suppress(codec.UnstorableError):
    codec.Codec().dumps([object()])
assert not {"numpy", "pandas", "pyarrow", "pydantic"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
