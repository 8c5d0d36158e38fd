"""`streamtable record`: saves a websocket's messages in the format that `replay` serves."""

import asyncio
import contextlib
import os
import zlib
from argparse import Namespace
from collections.abc import AsyncIterator

import streamtable as st
from streamtable.adapters import websocket
from streamtable.adapters.cli import display, sources
from streamtable.adapters.cli.text import counted, say
from streamtable.adapters.websocket.recording import format_line
from streamtable.connect import Row, Write

_GZIP = 16 + zlib.MAX_WBITS


async def run(options: Namespace) -> None:
    """Run the command."""
    seconds = display.seconds_of(options.duration)
    frames = websocket.read(
        options.url,
        subscribe=options.subscribe,
        decode=lambda frame: {"frame": frame},
        received_at="at",
        **sources.connection(options),
    )
    job = st.start(frames.into(_Recording(options.path)))
    console = display.status_terminal()
    try:
        await display.watch(job, console, lambda stats: _count(stats, options), seconds=seconds)
    finally:
        if job.stats().rows_out:
            say(_count(job.stats(), options))


def _count(stats: st.Stats, options: Namespace) -> str:
    return f"Recorded {counted(stats.rows_out, 'message')} in {options.path}."


class _Recording:
    """A sink that flushes each batch, so that a recorder that is killed leaves all it had."""

    def __init__(self, path: str) -> None:
        if os.path.isfile(path) and os.path.getsize(path):
            raise st.PlanError(f"{path} exists. Remove it, or record to another path.")
        self._path = path

    @contextlib.asynccontextmanager
    async def open(self, context: st.SinkContext) -> AsyncIterator[Write]:
        packer = zlib.compressobj(wbits=_GZIP) if self._path.endswith(".gz") else None

        def append(rows: list[Row]) -> None:
            data = b"".join(format_line(row["at"].timestamp(), row["frame"]) for row in rows)
            file.write(packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH) if packer else data)
            file.flush()

        with await asyncio.to_thread(open, self._path, "wb") as file:
            try:
                yield lambda rows: asyncio.to_thread(append, rows)
            finally:
                if packer and file.tell():
                    file.write(packer.flush())
