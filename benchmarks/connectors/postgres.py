"""Trades inserted into PostgreSQL, read from its log into a keyed tumbling window.

Each run finds them all waiting in the log. The loop keeps the table's rows by key, as any
reader must that is to give a deleted row. The bare loop keeps none, as rows only come.
"""

import asyncio
import json
import struct
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import psycopg

import streamtable as st
from benchmarks import data, workloads
from benchmarks.common import DELAY_MS, STEP_MS, Result
from benchmarks.connectors.by_hand import in_turns
from benchmarks.records import Trade, chunks
from streamtable.adapters import postgres
from tests.services.postgres.server import Database, started

TRANSACTION_ROWS = 100
TABLES = """
CREATE TABLE trades (id int PRIMARY KEY, symbol text, price float8, qty int, ts bigint);
CREATE UNLOGGED TABLE prepared (LIKE trades INCLUDING ALL);
CREATE PUBLICATION trades FOR TABLE trades
"""
INSERT = """
DO $$ BEGIN FOR low IN 0..{rows} - 1 BY {size} LOOP
    INSERT INTO trades SELECT * FROM prepared WHERE id >= low AND id < low + {size} ORDER BY id;
    COMMIT;
END LOOP; END $$
"""


def wait_for_trades() -> float:
    """Stand still while the trades are inserted, and return the CPU time so far."""
    print("ready", flush=True)
    sys.stdin.read()
    return time.process_time()


async def with_streamtable(dsn: str, rows: int) -> Result:
    trades = postgres.read(dsn, "trades", publication="trades").changes().limit(rows)
    reading = asyncio.ensure_future(workloads.tally(workloads.query("tumble", trades)))
    with psycopg.connect(dsn, autocommit=True) as watcher:
        while not watcher.execute("SELECT max(reply_time) FROM pg_stat_replication").fetchone()[0]:
            await asyncio.wait([reading], timeout=0.05)
    start = wait_for_trades()
    return (await reading)._replace(seconds=time.process_time() - start)


def with_loop(dsn: str, rows: int, table: dict[int, tuple] | None = None) -> Result:
    windows: defaultdict[int, dict[str, list[Any]]] = defaultdict(dict)
    closed = latest = rows_out = checksum = 0
    int32, (insert, commit, text) = struct.Struct(">I").unpack_from, b"ICt"
    with psycopg.connect(dsn, autocommit=True, replication="database") as connection:
        connection.execute("CREATE_REPLICATION_SLOT loop TEMPORARY LOGICAL pgoutput")
        options = b"proto_version '1', publication_names 'trades'"
        connection.pgconn.exec_(b"START_REPLICATION SLOT loop LOGICAL 0/0 (%b)" % options)
        receive, start = connection.pgconn.get_copy_data, wait_for_trades()
        while rows or windows:
            message = bytes(receive(0)[1])
            if len(message) < 26:
                continue  # a keepalive
            if message[25] == insert:
                cells, at = [], 33
                for _ in range(5):
                    if message[at] == text:
                        first = at + 5
                        at = first + int32(message, at + 1)[0]
                        cells.append(message[first:at])
                    else:
                        cells.append(None)
                        at += 1
                key, symbol, price, qty, ts = cells
                symbol, price, qty, ts = symbol.decode(), float(price), int(qty), int(ts)
                if table is not None:
                    key = int(key)
                    table[key] = key, symbol, price, qty, ts
                rows -= 1
                if ts > latest:
                    latest = ts
                if (index := ts // STEP_MS) < closed:
                    continue  # late
                if (totals := windows[index].get(symbol)) is None:
                    windows[index][symbol] = [qty, price, 1]
                else:
                    totals[0] += qty
                    if price < totals[1]:
                        totals[1] = price
                    totals[2] += 1
            elif message[25] == commit and ((latest - DELAY_MS) // STEP_MS > closed or not rows):
                closed = (latest - DELAY_MS) // STEP_MS
                for index in sorted(i for i in windows if i < closed or not rows):
                    out = [(key, index * STEP_MS, *v) for key, v in windows.pop(index).items()]
                    rows_out += len(out)
                    checksum += sum(row[2] for row in out)
        seconds = time.process_time() - start
        connection.close()
    return Result(rows_out, checksum, seconds)


ENGINES = {
    "streamtable": lambda *given: st.run_sync(with_streamtable(*given)),
    "loop": lambda *given: with_loop(*given, table={}),
    "bare loop": with_loop,
}


def prepare(database: Database, trades: Path) -> None:
    database.run(TABLES)
    each = (trade for chunk in chunks(trades, Trade) for trade in chunk)
    with (
        database.connect() as connection,
        connection.cursor().copy("COPY prepared FROM STDIN") as copy,
    ):
        for number, t in enumerate(each):
            copy.write_row((number, t.symbol, t.price, t.qty, t.ts))
    database.run("ANALYZE prepared")


def run(database: Database, engine: str, rows: int, transaction_rows: int) -> Result:
    database.run("TRUNCATE trades")
    command = [sys.executable, "-m", __spec__.name, str(rows), engine, database.dsn]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline(), f"{engine} failed"
            database.run(INSERT.format(rows=rows, size=transaction_rows))
            return Result(*json.loads(process.communicate()[0]))
        finally:
            process.kill()


def measure(rows: int, transaction_rows: int = TRANSACTION_ROWS) -> dict[str, float]:
    """Return each engine's mean CPU seconds."""
    with started(wal_sender_timeout=0, autovacuum="off") as server, server.database() as database:
        prepare(database, data.ensure(rows) / "trades.jsonl")
        return in_turns(ENGINES, lambda engine: run(database, engine, rows, transaction_rows))


if __name__ == "__main__":
    count, *one_run = sys.argv[1:]
    if one_run:
        name, address = one_run
        print(json.dumps(ENGINES[name](address, int(count))))
    else:
        for size in (TRANSACTION_ROWS, 1):
            print(f"transactions of {size}:", measure(int(count), size))
