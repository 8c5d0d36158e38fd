"""Measures what a live job is judged by: messages a second, latency, and stalls of the host."""

import asyncio
import json
import multiprocessing
import socket
import statistics
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import msgspec
import websockets
from websockets.server import ServerProtocol

import streamtable as st
from benchmarks import workloads
from benchmarks.common import Result, main
from benchmarks.records import Trade
from streamtable import col
from streamtable.adapters import websocket

MESSAGES = 500_000


def _serve(listener: socket.socket, frames: bytes) -> None:
    """Write ready-made frames to each client, so that the server is never the limit."""
    while True:
        connection, _ = listener.accept()
        with connection:
            protocol = ServerProtocol()
            while not (requests := protocol.events_received()):
                protocol.receive_data(connection.recv(4096))
            protocol.send_response(protocol.accept(requests[0]))
            connection.sendall(b"".join(protocol.data_to_send()))
            connection.sendall(frames)
            connection.sendall(b"\x88\x02\x03\xe8")  # close, code 1000
            connection.recv(4096)


@contextmanager
def serving(messages: list[bytes]) -> Iterator[str]:
    def frame(text: bytes) -> bytes:
        size = bytes([len(text)]) if len(text) < 126 else b"\x7e" + len(text).to_bytes(2)
        return b"\x81" + size + text

    with socket.create_server(("127.0.0.1", 0)) as listener:
        frames = b"".join(map(frame, messages))
        server = multiprocessing.get_context("spawn").Process(
            target=_serve, args=(listener, frames)
        )
        server.start()
        try:
            yield f"ws://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.terminate()
            server.join()


def flat_messages(folder: Path) -> list[bytes]:
    return (folder / "trades.jsonl").read_bytes().splitlines()[:MESSAGES]


def nested_messages(folder: Path) -> list[bytes]:
    """Return the same trades as Binance would send them."""
    messages = []
    for number, trade in enumerate(map(json.loads, flat_messages(folder))):
        data = {"e": "aggTrade", "E": trade["ts"] + 5, "a": number, "s": trade["symbol"]}
        data |= {"p": str(trade["price"]), "q": str(trade["qty"]), "f": number, "l": number}
        data |= {"T": trade["ts"], "m": True}
        messages.append(
            msgspec.json.encode({"stream": f"{trade['symbol']}@aggTrade", "data": data})
        )
    return messages


async def bare_loop(url: str) -> Result:
    """Only receive and decode the flat messages."""
    decode, messages, checksum = msgspec.json.Decoder(Trade).decode, 0, 0
    options = {"compression": None, "ping_interval": None, "proxy": None, "max_queue": 1024}
    async with websockets.connect(url, **options) as connection:
        async for message in connection:
            messages += 1
            checksum += decode(message).qty
    return Result(messages, checksum)


async def with_schema(url: str) -> Result:
    return await workloads.tally(
        workloads.query("tumble", websocket.read(url, schema=Trade, reconnect=False))
    )


class AggTrade(msgspec.Struct):
    s: str
    p: float
    q: float
    T: int


async def readme_example(url: str, **options) -> Result:
    data = col("data")
    trades = (
        websocket.read(url, reconnect=False, **options)
        .select(
            symbol=data["s"], price=data["p"].cast(float), qty=data["q"].cast(float), ts=data["T"]
        )
        .event_time("ts", unit="ms", delay="1s")
    )
    candles = trades.group_by("symbol").time_window("5s")
    candles = candles.select(
        "symbol", st.window_start(), volume=col("qty").sum(), high=col("price").max()
    )
    messages = checksum = 0
    async for row in candles:
        messages += 1
        checksum += row["volume"]
    return Result(messages, round(checksum))


# Each client, and the messages that it reads.
CLIENTS = {
    "bare": (bare_loop, flat_messages),
    "typed": (with_schema, flat_messages),
    "untyped": (readme_example, nested_messages),
    "declared": (partial(readme_example, schema={"data": AggTrade}), nested_messages),
}


async def _round_trips(
    send: Callable[[dict], Awaitable[None]], receive: Callable[[], Awaitable[object]]
) -> tuple[float, float]:
    """Return the median and 99th percentile, in microseconds, of one event at a time."""
    spans = []
    for number in range(22_000):
        start = time.perf_counter()
        await send({"symbol": "S1", "qty": number + 1})
        await receive()
        spans.append((time.perf_counter() - start) * 1e6)
    cuts = statistics.quantiles(spans[2_000:], n=100)
    return cuts[49], cuts[98]


async def queue_latency() -> tuple[float, float]:
    first, second, third = (asyncio.Queue(4) for _ in range(3))

    async def pass_on(before: asyncio.Queue, after: asyncio.Queue) -> None:
        while True:
            await after.put(await before.get())

    hops = asyncio.gather(pass_on(first, second), pass_on(second, third))
    try:
        return await _round_trips(first.put, third.get)
    finally:
        hops.cancel()
        await asyncio.gather(hops, return_exceptions=True)


async def inbox_latency() -> tuple[float, float]:
    inbox = st.inbox({"symbol": str, "qty": int})
    totals = inbox.table.where(col("qty") > 0).group_by("symbol").select("symbol", col("qty").sum())
    async with totals.stream() as rows:
        return await _round_trips(inbox.send, rows.__anext__)


WINDOWS = {
    "tumbling": lambda groups: groups.time_window("5s"),
    "sliding": lambda groups: groups.time_window("10s", "5s"),
    "session": lambda groups: groups.session_window("5s"),
}


async def longest_turn(is_done: Callable[[], bool]) -> float:
    """Return the longest turn of the event loop until something is done, in milliseconds."""
    longest = 0.0
    while not is_done():
        before = time.perf_counter()
        await asyncio.sleep(0)
        longest = max(longest, time.perf_counter() - before)
    return longest * 1000


async def longest_stall(kind: str, windows: int = 500_000) -> float:
    """Return the longest wait of another task, in milliseconds, while many windows fire at once."""
    inbox = st.inbox({"key": str, "qty": int, "ts": int})
    groups = WINDOWS[kind](inbox.table.event_time("ts", unit="ms").group_by("key"))
    fired = 0

    def count(row: dict) -> None:
        nonlocal fired
        fired += 1

    job = st.start(
        groups.select("key", st.window_start(), col("qty").sum(), st.count()).into(count)
    )
    for number in range(windows):
        await inbox.send({"key": f"key {number}", "qty": 1, "ts": 0})
    await job.flush()
    inbox.close()
    longest = await longest_turn(lambda: job.done)
    await job
    assert fired >= windows
    return longest


if __name__ == "__main__":  # as `CLIENT FOLDER`
    client, messages_in = CLIENTS[sys.argv[1]]
    with serving(messages_in(Path(sys.argv[2]))) as address:
        main(lambda _: st.run_sync(client(address))._replace(rows_out=0))
