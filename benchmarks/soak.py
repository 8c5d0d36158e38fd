"""A websocket that keeps dropping, into a join, a window and a slow reader, for a long time.

Usage: python -m benchmarks.soak [MINUTES]. It fails if memory, tasks or descriptors grow.
"""

import asyncio
import json
import logging
import multiprocessing
import os
import random
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

import websockets

import streamtable as st
from streamtable import col
from streamtable.adapters import websocket

SAMPLES = 10


def serve(listener: socket.socket) -> None:
    async def trade_then_drop(connection: websockets.ServerConnection) -> None:
        with suppress(TimeoutError, websockets.ConnectionClosed):
            async with asyncio.timeout(random.uniform(2, 5)):
                while True:
                    for _ in range(20):
                        trade = {"symbol": f"S{random.randrange(50)}", "qty": random.randrange(9)}
                        await connection.send(json.dumps(trade | {"ts": time.time_ns()}))
                    await asyncio.sleep(0.01)
        connection.transport.abort()

    async def main() -> None:
        async with websockets.serve(trade_then_drop, sock=listener) as server:
            await server.serve_forever()

    asyncio.run(main())


def sample() -> tuple[float, int, int]:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    mebibytes = pages * os.sysconf("SC_PAGE_SIZE") / 2**20
    return round(mebibytes, 1), len(asyncio.all_tasks()), len(os.listdir("/proc/self/fd"))


async def soak(url: str, seconds: float) -> list[tuple[float, int, int]]:
    trades = websocket.read(url, schema={"symbol": str, "qty": int, "ts": int})
    trades = trades.event_time("ts", delay="100ms")
    pairs = trades.interval_join(trades.where(col("qty") > 6), on="symbol", how="left")
    totals = pairs.between("-50ms", "50ms").group_by("symbol").time_window("1s", "100ms")

    async def slow_reader(row: dict) -> None:
        await asyncio.sleep(0.005)  # slower than the results come

    samples = []
    async with st.start(totals.select("symbol", col("qty").sum()).into(slow_reader)) as job:
        for _ in range(SAMPLES):
            await asyncio.sleep(seconds / SAMPLES)
            samples.append(sample())
            print(
                *samples[-1], job.stats().rows_in, dict(job.stats().stages[0].counters), flush=True
            )
        await job.stop("1m")
    return samples


def main() -> None:
    logging.getLogger("streamtable").setLevel(logging.ERROR)  # every drop would be warned of
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = multiprocessing.get_context("spawn").Process(target=serve, args=(listener,))
        server.start()
        try:
            print("MiB, tasks, descriptors, rows in, counters")
            minutes = float(sys.argv[1]) if sys.argv[1:] else 10
            samples = st.run_sync(soak(f"ws://127.0.0.1:{listener.getsockname()[1]}", minutes * 60))
        finally:
            server.terminate()
            server.join()
    # The first fifth fills the queues. A connection more or less is not growth.
    early, late = (list(map(max, zip(*part, strict=True))) for part in (samples[2:6], samples[6:]))
    if late[0] > early[0] * 1.05 or late[1] > early[1] + 3 or late[2] > early[2] + 1:
        sys.exit(f"It grew: from {early} to {late}.")


if __name__ == "__main__":
    main()
