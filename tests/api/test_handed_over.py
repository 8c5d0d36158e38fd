"""What users' code hands over is taken as it is then, and is no awaitable."""

import asyncio
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from dataclasses import dataclass, field
from datetime import datetime
from types import MappingProxyType

import msgspec
import numpy as np
import pytest
from sortedcontainers import SortedDict

import streamtable as st
from streamtable import col
from streamtable.types.snapshots import LONGEST_AT_ONCE, snapshot

v = col("v")
Pair = namedtuple("Pair", "name values")


@dataclass(frozen=True)
class Frozen:
    values: list = field(default_factory=list)


@dataclass(slots=True)
class Slotted:
    values: list


@dataclass(slots=True)
class Heir(Slotted):
    more: int = 0


class Packed(msgspec.Struct, frozen=True):
    values: list


class PackedHeir(Packed, frozen=True):
    more: int = 0


def numbers():
    return st.from_rows([{"k": 1, "v": n} for n in range(3)]).event_time("v", unit="s")


@pytest.mark.parametrize(
    "around",
    [
        lambda inner: inner,
        lambda inner: {"a": {"b": [inner]}},
        lambda inner: (1, inner),
        lambda inner: Pair("a", inner),
        lambda inner: deque([inner]),
        lambda inner: defaultdict(list, a=inner),
        lambda inner: SortedDict(a=inner),
        lambda inner: {"a": inner}.items(),
        Frozen,
        lambda inner: MappingProxyType({"a": inner}),
        Slotted,
        Heir,
        Packed,
        PackedHeir,
    ],
)
def test_a_snapshot_keeps_its_class_and_misses_later_changes(around):
    inner = [1]
    taken = snapshot(around(inner))
    inner.append(2)
    assert type(taken) is type(around([1]))
    assert taken == around([1])


def test_a_snapshot_of_a_set_a_counter_or_an_array_misses_later_changes():
    originals = {1}, Counter([1]), np.array([1]), bytearray([1])
    taken = snapshot(originals)
    originals[0].add(2)
    originals[1][2] = originals[2][0] = originals[3][0] = 2
    assert [list(each) for each in taken] == [[1]] * 4


@pytest.mark.parametrize("kind", [dict, OrderedDict, SortedDict])
def test_a_snapshot_of_a_mappings_keys_or_values_misses_later_changes(kind):
    book = kind({100: 1})
    taken = snapshot([book.keys(), book.values(), book.items()])
    book[101] = 2
    assert [list(view) for view in taken] == [[100], [1], [(100, 1)]]


def test_a_snapshot_shares_what_equals_only_itself_or_contains_itself():
    queue, circle = asyncio.Queue(), []
    circle.append(circle)
    assert snapshot({"client": Slotted([queue])})["client"].values[0] is queue
    assert snapshot(circle) is circle


def by_process(seen, schema):
    class Growing:
        def on_row(self, row, context):
            seen.append(row["v"])
            yield {"seen": {"all": seen}}

    return numbers().group_by("k").process(Growing, schema=schema)


def by_flat_map(seen, schema):
    return numbers().flat_map(lambda row: seen.append(row["v"]) or {"seen": {"all": seen}}, schema)


def by_udf(seen, schema):
    return numbers().select(seen=st.udf(lambda n: seen.append(n) or {"all": seen})(v))


def by_async_udf(seen, schema):
    async def grow(n):
        seen.append(n)
        return {"all": seen}

    return numbers().select(seen=st.udf(grow, concurrency=1)(v))


def growing(seen):
    row = {"seen": {"all": seen}}
    for n in range(3):
        seen.append(n)
        yield row


def by_generator(seen, schema):
    return st.from_rows(growing(seen), schema)


def by_async_generator(seen, schema):
    async def rows():
        for row in growing(seen):
            yield row

    return st.from_rows(rows(), schema)


def by_source(seen, schema):
    class Source:
        async def run(self, feed):
            for row in growing(seen):
                await feed.send([row])

    return st.from_source(Source(), schema, kind="finite")


GROWTH = [{"seen": {"all": [0]}}, {"seen": {"all": [0, 1]}}, {"seen": {"all": [0, 1, 2]}}]
schemas = pytest.mark.parametrize("schema", [None, {"seen": dict}, {"seen": object}])


@schemas
@pytest.mark.parametrize(
    "made",
    [by_process, by_flat_map, by_udf, by_async_udf, by_generator, by_async_generator, by_source],
)
async def test_a_value_does_not_change_after_it_was_handed_over(made, schema):
    assert await made([], schema).select("seen") == GROWTH


@schemas
async def test_a_row_does_not_change_after_it_was_sent_to_an_inbox(schema):
    inbox = st.inbox(schema)
    for row in growing([]):
        await inbox.send(row)
    inbox.close()
    assert await inbox.table == GROWTH


async def test_a_generator_may_yield_the_same_object_again():
    def rows():
        row = Slotted(0)
        for row.values in range(3):
            yield row

    assert await st.from_rows(rows(), {"values": int}).collect("tuples") == [(0,), (1,), (2,)]


@pytest.mark.parametrize("schema", [None, {"n": int, "seen": list}])
async def test_an_async_generator_that_never_waits_may_yield_the_same_dict_again(schema):
    async def rows():
        row, seen = {}, []
        for row["n"] in range(3000):
            seen[:] = [row["n"]]
            row["seen"] = None if row["n"] % 3 else seen
            yield row

    expected = [{"n": n, "seen": None if n % 3 else [n]} for n in range(3000)]
    assert await st.from_rows(rows(), schema) == expected


async def test_a_generator_may_fill_the_same_buffer_again():
    def rows():
        buffer = bytearray(1)
        for buffer[0] in range(2):
            yield {"data": buffer}

    assert await st.from_rows(rows(), {"data": bytes}).collect("tuples") == [(b"\0",), (b"\1",)]


async def test_a_field_that_the_schema_drops_is_not_copied():
    class Large(list):
        def __copy__(self):
            copies.append(self)
            return Large()

    copies, rows = [], iter([{"kept": [1], "dropped": Large()}])
    assert await st.from_rows(rows, {"kept": list}) == [{"kept": [1]}]
    assert not copies


async def test_an_aggregate_may_give_its_state_inside_a_tuple():
    class Seen(st.Aggregate):
        create, add = staticmethod(list), staticmethod(list.append)

        def result(self, state):
            return "seen", state

    results = await numbers().select(x=Seen()(v))
    assert [row["x"][1] for row in results] == [[0], [0, 1], [0, 1, 2]]


async def fetch(n):
    return n + 1


async def pages(row):
    yield row


class Fetching:
    def on_row(self, row, context):
        return fetch(row["v"])


class FetchingTotal(st.Aggregate):
    create, result = staticmethod(int), staticmethod(int)

    def add(self, state, value):
        return fetch(value)


@pytest.mark.parametrize(
    "query",
    [
        lambda rows: rows.select(x=st.udf(lambda n: fetch(n))(v)),
        lambda rows: rows.where(st.udf(lambda n: fetch(n))(v)),
        lambda rows: rows.latest("v").select(x=st.udf(lambda n: fetch(n))(v)),
        lambda rows: rows.select(x=st.udf(lambda n: asyncio.get_running_loop().create_future())(v)),
        lambda rows: rows.flat_map(lambda row: fetch(row["v"])),
        lambda rows: rows.flat_map(lambda row: pages(row)),
        lambda rows: rows.group_by("k").process(Fetching),
        lambda rows: rows.select(x=FetchingTotal()(v)),
    ],
)
async def test_an_awaitable_from_a_plain_function_is_a_bad_row_that_names_async_def(query):
    with pytest.raises(st.RowError, match="async def"):
        await query(numbers())


async def test_an_awaitable_from_an_async_function_is_awaited_too():
    async def forgetful(n):
        return fetch(n)

    assert await numbers().select(st.udf(forgetful)(v)).collect("tuples") == [(1,), (2,), (3,)]


def test_an_aggregate_with_an_async_method_is_refused():
    class Awaiting(FetchingTotal):
        async def add(self, state, value):
            return state

    with pytest.raises(st.PlanError, match=r"Awaiting\.add cannot await"):
        Awaiting()(v)


def book(kind):
    levels = [{"size": [n]} for n in range(LONGEST_AT_ONCE + 1)]
    return {"seen": {"levels": levels if kind is list else dict(enumerate(levels))}}


@pytest.fixture
def _short_turns(monkeypatch):
    monkeypatch.setattr("streamtable.runtime.tasks.TURN_SECONDS", 0)


@schemas
@pytest.mark.parametrize("kind", [list, dict])
@pytest.mark.usefixtures("_short_turns")
async def test_a_very_large_row_is_copied_with_pauses_before_its_send_returns(kind, schema):
    inbox, sent, pauses = st.inbox(schema), book(kind), 0
    sending = asyncio.create_task(inbox.send(sent))
    while not sending.done():
        await asyncio.sleep(0)
        pauses += 1
    for at in (0, LONGEST_AT_ONCE):
        sent["seen"]["levels"][at]["size"].clear()
    inbox.close()
    assert pauses > 10
    assert await inbox.table == [book(kind)]


@pytest.mark.usefixtures("_short_turns")
async def test_what_is_sent_while_a_very_large_row_is_copied_stays_behind_it():
    inbox, small = st.inbox(), [{"n": n} for n in range(100)]
    sending = [asyncio.create_task(inbox.send(book(list)))]
    for row in small:  # some come as the copy ends
        sending.append(asyncio.create_task(inbox.send(row)))
        await asyncio.sleep(0)
    await asyncio.gather(*sending)
    inbox.close()
    assert await inbox.table == [book(list), *small]


@pytest.mark.usefixtures("_short_turns")
async def test_a_watermark_does_not_pass_a_very_large_row_that_is_being_copied():
    inbox = st.inbox()
    row, later = {**book(list), "ts": datetime(2024, 1, 1)}, datetime(2024, 1, 2)
    await asyncio.gather(inbox.send(row), inbox.advance(later))
    inbox.close()
    assert await inbox.table.event_time("ts").time_window("1h").select(n=st.count()) == [{"n": 1}]


@pytest.mark.usefixtures("_short_turns")
async def test_a_very_large_row_whose_send_is_cancelled_is_not_added_and_holds_up_no_other():
    inbox = st.inbox()
    large, small = (asyncio.create_task(inbox.send(row)) for row in (book(list), {"n": 1}))
    await asyncio.sleep(0)
    large.cancel()
    await small
    inbox.close()
    assert await inbox.table == [{"n": 1}]
