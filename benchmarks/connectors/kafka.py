"""Trades in a Kafka topic, by symbol in four partitions, read into a keyed tumbling window.

The broker and the engines share a network that has only loopback, as some peers report telemetry.
"""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from math import inf
from pathlib import Path
from typing import Any

import msgspec
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

import streamtable as st
from benchmarks import data, workloads
from benchmarks.common import DELAY_MS, STEP_MS, SYMBOLS, Result, timed
from benchmarks.connectors.by_hand import in_turns, result_of
from benchmarks.connectors.kafka_topic import FETCHING, PARTITIONS, TOPIC
from benchmarks.peers import environments
from benchmarks.records import Trade
from streamtable.adapters import kafka
from tests.services.kafka.server import Kafka, jars

PEERS = {
    "Quix Streams": ("Quix Streams", "benchmarks.peers.on_quix_kafka"),
    "Bytewax": ("Bytewax on Kafka", "benchmarks.peers.on_bytewax_kafka"),
}


def with_streamtable(servers: str) -> Result:
    trades = kafka.read(servers, TOPIC, end="latest", schema=Trade)
    return st.run_sync(workloads.tally(workloads.query("tumble", trades)))


def with_loop(servers: str) -> Result:
    """Close a window once every partition has passed it."""
    config = {"bootstrap.servers": servers, "group.id": "loop", "enable.auto.commit": False}
    consumer = Consumer({**config, **FETCHING, "enable.partition.eof": True})
    consumer.assign([TopicPartition(TOPIC, number, 0) for number in range(PARTITIONS)])
    decode = msgspec.json.Decoder(Trade).decode
    windows: defaultdict[int, dict[str, list[Any]]] = defaultdict(dict)
    latest: list[float] = [0] * PARTITIONS
    closed = rows_out = checksum = 0
    while closed < inf:
        for message in consumer.consume(500, 0.1):
            if (error := message.error()) is not None:
                if error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                latest[message.partition()] = inf
                continue
            t = decode(message.value())
            if t.ts > latest[partition := message.partition()]:
                latest[partition] = t.ts
            if (index := t.ts // STEP_MS) < closed:
                continue  # late
            if (totals := windows[index].get(t.symbol)) is None:
                windows[index][t.symbol] = [t.qty, t.price, 1]
            else:
                totals[0] += t.qty
                if t.price < totals[1]:
                    totals[1] = t.price
                totals[2] += 1
        closed = inf if min(latest) == inf else (min(latest) - DELAY_MS) // STEP_MS
        for index in sorted(i for i in windows if i < closed):
            out = [(symbol, index * STEP_MS, *v) for symbol, v in windows.pop(index).items()]
            rows_out += len(out)
            checksum += sum(row[2] for row in out)
    consumer.close()
    return Result(rows_out, checksum)


ENGINES = {"streamtable": with_streamtable, "loop": with_loop}


def fill(broker: Kafka, trades: Path) -> int:
    """Write the trades, and return the number of messages.

    Quix Streams closes a key's window only for a later row, so each symbol ends with an empty one.
    """
    broker.create_topic(TOPIC, PARTITIONS)
    producer = Producer({"bootstrap.servers": broker.servers, "enable.idempotence": True})
    lines, decode = trades.read_bytes().splitlines(), msgspec.json.Decoder(Trade).decode
    later = decode(lines[-1]).ts + 3 * STEP_MS
    lines += [msgspec.json.encode(Trade(symbol, 1.0, 0, later)) for symbol in SYMBOLS]
    for number, line in enumerate(lines):
        producer.produce(TOPIC, line, decode(line).symbol)
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()
    return len(lines)


def compare(rows: int) -> dict[str, float]:
    """Do as `measure` does, once offline."""
    commands = {name: [sys.executable, "-m", __spec__.name, name] for name in ENGINES}
    for name, (environment, module) in PEERS.items():
        commands[name] = [environments.python_for(environment), "-m", module]
    with tempfile.TemporaryDirectory() as folder, Kafka(folder) as broker:
        given = broker.servers, str(fill(broker, data.ensure(rows) / "trades.jsonl"))
        return in_turns(commands, lambda name: result_of([*commands[name], *given]), PEERS)


def measure(rows: int) -> dict[str, float]:
    """Return each engine's mean CPU seconds."""
    jars()
    for environment, _ in PEERS.values():
        environments.python_for(environment)
    command = environments.offline([sys.executable, "-m", __spec__.name, "compare", str(rows)])
    return json.loads(subprocess.check_output(command))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["compare", count]:
            print(json.dumps(compare(int(count))))
        case [engine, address, _]:
            print(json.dumps(timed(lambda: ENGINES[engine](address))))
        case [count]:
            print(measure(int(count)))
