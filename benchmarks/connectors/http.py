"""Trades that a web server hands out in pages, polled into a keyed tumbling window."""

import itertools
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import msgspec

import streamtable as st
from benchmarks import data, workloads
from benchmarks.common import Result
from benchmarks.connectors.by_hand import Tumble, compare, main
from benchmarks.records import Trade
from streamtable.adapters import http

PAGE_ROWS = 1_000


def with_streamtable(url: str, rows: int) -> Result:
    trades = http.poll(url, "1us", schema=Trade).limit(rows)
    return st.run_sync(workloads.tally(workloads.query("tumble", trades)))


def with_loop(url: str, rows: int) -> Result:
    async def poll() -> None:
        async with httpx.AsyncClient() as client:
            for _ in range(0, rows, PAGE_ROWS):
                window.add(decode((await client.get(url)).raise_for_status().content))

    decode, window = msgspec.json.Decoder(list[Trade]).decode, Tumble()
    st.run_sync(poll())
    return window.result()


def server_of(trades: Path) -> ThreadingHTTPServer:
    """Make a server that gives each connection the next page, and then empty ones."""
    lines = trades.read_bytes().splitlines()
    starts = range(0, len(lines), PAGE_ROWS)
    pages = [b"[%b]" % b",".join(lines[start : start + PAGE_ROWS]) for start in starts]

    class Pages(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def handle(self) -> None:
            self.pages = itertools.chain(pages, itertools.repeat(b"[]"))
            with suppress(ConnectionError):
                super().handle()

        def do_GET(self) -> None:
            page = next(self.pages)
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(page), page))

    return ThreadingHTTPServer(("127.0.0.1", 0), Pages)


def measure(rows: int) -> dict[str, float]:
    """Return each engine's mean CPU seconds."""
    with server_of(data.ensure(rows) / "trades.jsonl") as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/"
            return compare(__spec__.name, rows, url, prepare=lambda: None)
        finally:
            server.shutdown()


if __name__ == "__main__":
    main(measure, {"streamtable": with_streamtable, "loop": with_loop})
