"""Live sources that can resume: followed files, and servers on loopback."""

import asyncio
import json
import os
from collections.abc import Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from websockets.asyncio.server import serve

import streamtable as st
from streamtable.adapters import files, sse, websocket
from tests.stores.archives import STORE
from tests.stores.source_cases import totals

_SCHEMA = {"n": int, "k": str}
_BEFORE, _ALL = 5, 9


@dataclass(frozen=True)
class Live:
    """One case. `offer(count)` gives a table whose source has had that many rows by now."""

    offer: Callable

    async def record(self, folder):
        return await self.run(_BEFORE, checkpoint=folder / STORE)

    async def run(self, count=_ALL, **options):
        results, last = [], asyncio.Event()

        def note(row):
            results.append(repr(row))
            if row["n_last"] == count:
                last.set()

        async with self.offer(count) as table, st.start(totals(table).into(note), **options):
            await asyncio.wait_for(last.wait(), 10)
        return results


def _message(n):
    return json.dumps({"n": n, "k": "aé"[n % 2], "cursor": f"c{n}"}, ensure_ascii=False)


def _csv_line(n):
    return f"{n},{'aé'[n % 2]}"


def _text(line, first, last):
    return "".join(f"{line(n)}\n" for n in range(first, last + 1))


def _followed(name, line, header="", encoding="utf-8"):
    @asynccontextmanager
    async def offer(count):
        # It ends in a half-written line.
        text = header + _text(line, 1, count) + line(count + 1)[:2]
        Path(name).write_bytes(text.encode(encoding))
        yield files.read(name, follow=True, schema=_SCHEMA)

    return Live(offer)


@asynccontextmanager
async def _rotated(count):
    if count == _BEFORE:
        Path("app.log").write_bytes(_text(_message, 1, count).encode())
    else:
        Path("app.log.1").write_bytes(_text(_message, 1, _BEFORE + 2).encode())
        os.utime("app.log.1", (1000, 1000))
        Path("app.log").write_bytes(_text(_message, _BEFORE + 3, count).encode())
    yield files.read("app.log", follow=True, schema=_SCHEMA)


@asynccontextmanager
async def _joined_by_a_file(count):
    name, first = ("a.log", 1) if count == _BEFORE else ("b.log", _BEFORE + 1)
    Path(name).write_bytes(_text(_message, first, count).encode())
    yield files.read("*.log", follow=True, schema=_SCHEMA)


def _websocket(schema):
    def subscribe(last):
        # The query does not read `cursor`, but the stored row must have it.
        return {"after": int(last["cursor"][1:]) if last else 0}

    @asynccontextmanager
    async def offer(count):
        async def answer(connection):
            for n in range(json.loads(await connection.recv())["after"], count):
                await connection.send(_message(n + 1))
            await connection.wait_closed()

        async with serve(answer, "127.0.0.1", 0) as server:
            url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            yield websocket.read(url, subscribe=subscribe, schema=schema)

    return Live(offer)


@asynccontextmanager
async def _events(count):
    hung_up = asyncio.Event()

    async def answer(reader, writer):
        request = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
        after = int((request.partition("last-event-id: c")[2] or "0").split()[0])
        events = (f"id: c{n}\ndata: {_message(n)}\n\n" for n in range(after + 1, count + 1))
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        writer.write("".join(events).encode())
        await reader.read()
        writer.close()
        await writer.wait_closed()
        hung_up.set()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        yield sse.read(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        await hung_up.wait()


CASES = {
    "followed-jsonl": _followed("app.jsonl", _message),
    "followed-csv": _followed("app.csv", _csv_line, "n,k\n"),
    "followed-utf-16": _followed("app.csv", _csv_line, "\ufeffn,k\n", "utf-16-le"),
    "followed-windows-1252": _followed("app.csv", _csv_line, "n,k\n", "cp1252"),
    "websocket": _websocket({**_SCHEMA, "cursor": str}),
    "websocket-open": _websocket(None),
    "sse": Live(_events),
}
ROTATED = Live(_rotated)
# Their positions also say which files on disk have been read.
KNOWN_FILES = {"path": CASES["followed-jsonl"], "rotated": ROTATED, "glob": Live(_joined_by_a_file)}
