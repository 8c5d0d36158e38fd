"""Keeps each read of a socket short. picows would take megabytes at once, and stall the loop."""

import asyncio
from typing import Any

READ_BYTES = 64 * 1024
# Room for all that one read of a TLS socket, at most 256 KiB, decrypts to.
TLS_BUFFER_BYTES = 512 * 1024


def shorten_reads(transport: asyncio.Transport) -> None:
    """Give a transport's buffered protocol no more than one short read at a time."""
    if hasattr(transport, "set_read_buffer_limits"):
        # The TLS layer would read ahead while we are paused, and discard that on a reset.
        transport.set_read_buffer_limits(high=1, low=0)
    else:
        transport.set_protocol(_ShortReads(transport.get_protocol()))


class _ShortReads(asyncio.BufferedProtocol):
    def __init__(self, protocol: Any) -> None:
        self._protocol = protocol

    def get_buffer(self, sizehint: int) -> memoryview:
        return memoryview(self._protocol.get_buffer(sizehint))[:READ_BYTES]

    def buffer_updated(self, nbytes: int) -> None:
        self._protocol.buffer_updated(nbytes)

    def connection_lost(self, exc: Exception | None) -> None:
        self._protocol.connection_lost(exc)
