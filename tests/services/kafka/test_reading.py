import asyncio
import logging
import threading
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest

import streamtable as st
from streamtable.adapters import kafka
from tests.services.kafka.clients import (
    add_partitions,
    delete_topic,
    messages,
    new_name,
    numbered,
    send,
    topic_names,
    transaction,
)
from tests.services.kills import wait_until
from tests.support import at, eventually


def finite(broker, topics, **options):
    return kafka.read(broker.servers, topics, end="latest", **options)


def read_all(broker, topics, **options):
    return st.run_sync(finite(broker, topics, **options).collect())


async def test_all_partitions_of_all_topics_are_read_each_in_order(broker, no_leaks):
    first, second = broker.create_topic(partitions=3), broker.create_topic()
    expected = {(first, 0): range(5000), (first, 2): range(7), (second, 0): range(3)}
    for (topic, partition), numbers in expected.items():
        send(broker, topic, numbered(*numbers), partition)
    rows = await finite(broker, [first, second], metadata=["topic", "partition"])
    found = {}
    for row in rows:
        found.setdefault((row["topic"], row["partition"]), []).append(row["n"])
    assert found == {where: list(numbers) for where, numbers in expected.items()}


async def test_a_callback_in_config_never_runs_on_the_event_loop(broker, topic):
    send(broker, topic, numbered(*range(20_000)))
    threads = []
    config = {
        "statistics.interval.ms": 1,
        "stats_cb": lambda _: threads.append(threading.current_thread()),
    }
    async for _ in finite(broker, topic, config=config).batches(batch_size=50):
        pass
    assert threads
    assert threading.current_thread() not in threads


def test_an_empty_topic_ends_at_once(broker, topic):
    assert read_all(broker, topic) == []


def test_metadata_become_columns(broker, topic):
    headers = [("trace", b"old"), ("trace", "é".encode()), ("empty", None)]
    send(broker, topic, numbered(1), key="a", timestamp=1500, headers=headers)
    send(broker, topic, numbered(2), timestamp=2500)
    same = {"topic": topic, "partition": 0, "tombstone": False}
    assert read_all(broker, topic, schema={"n": int}, metadata=True) == [
        {"n": 1, "offset": 0, "key": "a", "timestamp": at(1500), **same}
        | {"headers": {"trace": "é", "empty": None}},
        {"n": 2, "offset": 1, "key": None, "timestamp": at(2500), "headers": {}, **same},
    ]


def test_metadata_that_no_column_can_hold_is_warned_of(broker, caplog):
    topic = broker.create_topic(config={"message.timestamp.after.max.ms": str(2**63 - 1)})
    send(broker, topic, numbered(1), key=b"a\xff", timestamp=1_700_000_000 * 10**9)
    rows = read_all(broker, topic, metadata=["key", "timestamp"])
    assert rows == [{"n": 1, "key": r"a\xff", "timestamp": None}]
    assert "not UTF-8" in caplog.text
    assert "past the year 9999" in caplog.text


def test_values_may_be_csv_or_decoded_by_a_function(broker, topic):
    send(broker, topic, [b"7,a", b"8,b"])
    rows = read_all(broker, topic, schema={"n": int, "s": str}, format="csv")
    assert rows == [{"n": 7, "s": "a"}, {"n": 8, "s": "b"}]
    assert read_all(broker, topic, decode=lambda value: {"n": value[0]}) == numbered(55, 56)


def test_a_bad_message_follows_on_error_with_its_place(broker, topic):
    send(broker, topic, [*numbered(1), b"{oops", *numbered(3)])
    with pytest.raises(st.RowError, match=f"{topic}, partition 0, offset 1"):
        read_all(broker, topic)
    assert st.run_sync(finite(broker, topic).collect(on_error="skip")) == numbered(1, 3)


def test_a_tombstone_is_a_bad_row_unless_its_key_is_read(broker, topic):
    send(broker, topic, [*numbered(1), None, *numbered(3)], key="a")
    with pytest.raises(st.RowError, match=r"offset 1.*tombstone"):
        read_all(broker, topic)
    assert st.run_sync(finite(broker, topic).collect(on_error="skip")) == numbered(1, 3)


@dataclass
class Stock:
    n: int
    unit: str = "kg"


@pytest.mark.parametrize("options", [{}, {"schema": Stock}, {"decode": bytes.strip}])
def test_tombstones_delete_keys_from_latest(broker, topic, options):
    for key, value in [("a", {"n": 1}), ("b", {"n": 2}), ("a", None), ("c", None)]:
        send(broker, topic, [value], key=key)
    changes = finite(broker, topic, metadata=["key", "tombstone"], **options)
    assert st.run_sync(changes.select("n").collect()) == numbered(1, 2, None, None)
    current = changes.latest("key", delete="tombstone").select("key", "n")
    assert st.run_sync(current.collect()) == [{"key": "b", "n": 2}]


def test_only_committed_messages_are_read_and_markers_do_not_hide_the_end(broker, topic):
    transaction(broker, topic, numbered(1, 2)).commit_transaction(60)
    transaction(broker, topic, numbered(3)).abort_transaction(60)
    still_open = transaction(broker, topic, numbered(4))
    assert read_all(broker, topic) == numbered(1, 2)
    everything = read_all(broker, topic, config={"isolation.level": "read_uncommitted"})
    assert everything == numbered(1, 2, 3, 4)
    still_open.abort_transaction(60)
    assert read_all(broker, topic) == numbered(1, 2)


def test_the_gaps_of_compaction_are_no_loss(broker):
    config = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    topic = broker.create_topic(config=config)
    for n, key in enumerate("aabbc"):
        send(broker, topic, numbered(n), key=key)
    wait_until(lambda: len(messages(broker, topic)) == 3)
    assert read_all(broker, topic) == numbered(1, 3, 4)


def test_a_time_starts_each_partition_at_its_first_message_that_late(broker):
    topic = broker.create_topic(partitions=2)
    for n in (1000, 2000, 3000):
        send(broker, topic, numbered(n), timestamp=n)
    send(broker, topic, numbered(1500), partition=1, timestamp=1500)
    assert read_all(broker, topic, start=at(2000)) == numbered(2000, 3000)
    assert read_all(broker, topic, start=at(2000.5)) == numbered(3000)
    assert len(read_all(broker, topic, start=datetime(1900, 1, 1, tzinfo=UTC))) == 4


async def test_latest_reads_what_comes_once_the_job_has_started(broker, topic, no_leaks):
    send(broker, topic, numbered(1))
    rows = []
    async with st.start(kafka.read(broker.servers, topic, start="latest").into(rows.append)):
        send(broker, topic, numbered(2))
        await eventually(lambda: rows, 60)
    assert rows == numbered(2)


def test_a_partition_that_lags_makes_no_row_late(broker):
    topic = broker.create_topic(partitions=2)
    send(broker, topic, [{"ts": ts} for ts in range(0, 5000, 10)])
    times = kafka.read(broker.servers, topic, schema={"ts": int}).event_time("ts", unit="ms")
    rows = []

    async def main():
        async with st.start(times.time_window("1s").select(st.count()).into(rows.append)) as job:
            await eventually(lambda: job.stats().stages[0].rows_in == 500, 60)
            await job.flush()
            assert rows == []
            send(broker, topic, [{"ts": 5}, {"ts": 2000}], partition=1)
            await eventually(lambda: len(rows) == 2, 60)

    st.run_sync(main())
    assert rows == [{"count": 101}, {"count": 100}]


async def test_a_new_partition_is_read_from_its_start(broker, topic, often):
    rows = []
    async with st.start(kafka.read(broker.servers, topic, start="latest").into(rows.append)):
        send(broker, topic, numbered(1))
        await eventually(lambda: rows, 60)
        add_partitions(broker, topic, 2)
        send(broker, topic, numbered(2, 3), partition=1)
        await eventually(lambda: len(rows) >= 3, 60)
        send(broker, topic, numbered(4))
        await eventually(lambda: len(rows) >= 4, 60)
    assert rows == numbered(1, 2, 3, 4)


async def test_a_missing_topic_fails_and_is_not_created(broker, topic, no_leaks):
    name = new_name()
    with pytest.raises(st.Error, match=f"has no topic '{name}'"):
        await kafka.read(broker.servers, [topic, name]).limit(1)
    assert name not in topic_names(broker)


def test_a_topic_that_is_deleted_fails_the_job(broker, topic, often):
    async def main():
        async with st.start(kafka.read(broker.servers, topic).into(print)) as job:
            delete_topic(broker, topic)
            await job

    with pytest.raises(st.Error, match="has no topic"):
        st.run_sync(main())


def test_a_slow_job_slows_the_reading(broker, topic):
    send(broker, topic, [{"text": "x" * 50_000}] * 200)
    decoded = []

    def decode(value):
        decoded.append(len(value))
        return value

    async def main():
        table = kafka.read(broker.servers, topic, decode=decode)
        async with table.batches(batch_size=5, queue_size=1) as batches:
            await anext(aiter(batches))
            await asyncio.sleep(2)

    st.run_sync(main())
    assert 0 < len(decoded) < 100


def test_librdkafka_logs_through_logging(broker, topic, caplog, capfd):
    caplog.set_level(logging.DEBUG, "streamtable.kafka")
    send(broker, topic, numbered(1))
    read_all(broker, topic, config={"debug": "fetch"})
    assert any("FETCH" in r.message for r in caplog.records if r.name == "streamtable.kafka")
    assert capfd.readouterr().err == ""
