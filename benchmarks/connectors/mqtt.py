"""Trades that Mosquitto has kept for a session, at QoS 1, into a keyed tumbling window."""

import tempfile
from urllib.parse import urlsplit

import msgspec
from paho.mqtt.client import CallbackAPIVersion, Client

import streamtable as st
from benchmarks import data, workloads
from benchmarks.common import Result
from benchmarks.connectors.by_hand import Tumble, compare, main
from benchmarks.records import Trade
from streamtable.adapters import mqtt
from tests.services.mqtt.server import Mosquitto

SESSION = "benchmark"
CHUNK_ROWS = 1_000


def with_streamtable(url: str, rows: int) -> Result:
    trades = mqtt.read(url, "trades", client_id=SESSION, schema=Trade).limit(rows)
    return st.run_sync(workloads.tally(workloads.query("tumble", trades)))


def with_loop(url: str, rows: int) -> Result:
    window, trades, decode = Tumble(), [], msgspec.json.Decoder(Trade).decode

    def on_message(client, _, message):
        nonlocal rows
        trades.append(decode(message.payload))
        rows -= 1
        if len(trades) == CHUNK_ROWS or not rows:
            window.add(trades)
            trades.clear()
            if not rows:
                client.disconnect()

    # MQTT 3.1.1 is paho's default, and its faster protocol.
    client = Client(CallbackAPIVersion.VERSION2, SESSION, clean_session=False)
    client.on_message = on_message
    client.connect("127.0.0.1", urlsplit(url).port)
    client.loop_forever()
    return window.result()


def measure(rows: int) -> dict[str, float]:
    """Return each engine's mean CPU seconds."""
    lines = (data.ensure(rows) / "trades.jsonl").read_bytes().splitlines()
    settings = "persistence false", f"max_queued_messages {rows + 1000}"
    with tempfile.TemporaryDirectory() as folder, Mosquitto(folder, *settings) as server:

        def fill_a_new_session() -> None:
            server.restart()
            with server.subscribed("trades", session=SESSION, qos=1):
                pass
            server.publish("trades", lines)

        return compare(__spec__.name, rows, server.url, prepare=fill_a_new_session)


if __name__ == "__main__":
    main(measure, {"streamtable": with_streamtable, "loop": with_loop})
