"""A loopback server that plays timed frames to each client."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable

from websockets.asyncio.server import ServerConnection

from streamtable import Error
from streamtable.adapters.websocket.hosting import Host, send_while_connected
from streamtable.adapters.websocket.recording import Timed
from streamtable.connect.tasks import Turn


@contextlib.asynccontextmanager
async def serve_frames(
    frames: Iterable[Timed] | Callable[[], AsyncGenerator[Timed, None]],
    speed: float | None = 1.0,
    port: int = 0,
) -> AsyncIterator[str]:
    """Give the URL of a server that sends each client all the frames, and then a normal close.

    If getting the frames fails, the client's close has code 1011, and leaving raises the error.

    Args:
        frames: A list of (seconds, frame), or a function that yields them anew for each client.
        speed: Recorded seconds to a real second; None for as fast as the client reads.
    """

    async def handle(client: ServerConnection) -> None:
        await send_while_connected(client, play(client))

    async def play(client: ServerConnection) -> None:
        async with contextlib.aclosing(frames() if callable(frames) else _each(frames)) as timed:
            await _play(client, timed, speed)
        await client.close()

    async with Host(port).serving(handle) as server:
        try:
            yield server.url
        except Error:  # such as a reader's complaint of that close
            if not server.failure.done():
                raise
        if server.failure.done():
            raise server.failure.result()


async def _each(frames: Iterable[Timed]) -> AsyncGenerator[Timed, None]:
    for timed in frames:
        yield timed


async def _play(
    client: ServerConnection, frames: AsyncIterator[Timed], speed: float | None
) -> None:
    origin = None  # the real time that stands for second 0
    turn = Turn()
    async for seconds, frame in frames:
        if speed is not None and seconds is not None:
            now = time.monotonic()
            origin = now - seconds / speed if origin is None else origin
            if (wait := origin + seconds / speed - now) > 0:
                await asyncio.sleep(wait)
                turn = Turn()
        await turn.yield_if_over()
        await client.send(frame)
