"""An HTTP server on loopback that follows a script, byte for byte."""

import asyncio
import contextlib
from types import SimpleNamespace

STREAM = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream; charset=utf-8\r\n"
    b"Connection: close\r\n\r\n"
)


def status(code):
    return b"HTTP/1.1 %d Status\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" % code


DONE = status(204)
HOLD = object()  # a step that waits until the client hangs up


@contextlib.asynccontextmanager
async def event_server(*answers):
    """Give each connection the next list of packets, and note its request's headers."""
    requests, handlers = [], []

    async def serve(reader, writer):
        handlers.append(asyncio.current_task())
        with contextlib.suppress(ConnectionError):
            try:
                _, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                fields = (line.split(": ", 1) for line in lines)
                requests.append({name.lower(): value for name, value in fields})
                for packet in answers[len(requests) - 1]:
                    if packet is HOLD:
                        await reader.read()
                    else:
                        writer.write(packet)
                        await writer.drain()
                        await asyncio.sleep(0.0005)
            finally:
                writer.close()
            await writer.wait_closed()

    async with await asyncio.start_server(serve, "127.0.0.1") as listener:
        url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        yield SimpleNamespace(url=url, requests=requests)
    await asyncio.gather(*handlers)
