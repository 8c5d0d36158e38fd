"""Writes rows as text, gzipped or not. All of this blocks, apart from `gather`."""

import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from streamtable.adapters.files.outputs import Output, Replacement
from streamtable.connect import Row
from streamtable.connect.formats import Encoder

_GATHERED_BYTES = 2**19


class TextWriter:
    """Writes one file. Each checkpoint ends a gzip member, so the file can be cut there."""

    def __init__(self, output: Output, encoder: Encoder, *, compressed: bool, live: bool) -> None:
        self._output, self._encoder = output, encoder
        self._compressed, self._live = compressed, live
        self._member: Any = None

    def open(self, position: Any) -> None:
        """Start the file, or go on from what `save` returned."""
        if position is None:
            self._output.open(None)
            self._output.write(self._compress(self._encoder.opening()))
        else:
            mark, state = position
            self._encoder.resume(state)
            self._output.open(mark and tuple(mark))

    def write(self, rows: list[Row]) -> list[tuple[Row, Exception]]:
        """Add rows, and return those that cannot be written, with their causes."""
        text, faults = self._encoder.encode_or_skip(rows)
        data = self._compress(text)
        if self._live and self._compressed:
            data += self._member.flush(zlib.Z_SYNC_FLUSH)
        self._output.write(data)
        return faults

    def save(self) -> Any:
        """Make the rows durable, and return the position after them."""
        if self._member is not None:
            self._output.write(self._end_member())
        return self._output.save(), self._encoder.state

    def commit(self) -> None:
        """End the file."""
        closing = self._encoder.closing()
        self._output.commit((closing and self._compress(closing)) + self._end_member())

    def abandon(self) -> Path | None:
        """Close after a failure, and return where the rows are if they had to be set aside."""
        if self._member is not None:
            with suppress(OSError, ValueError):  # the failure may be this file's own
                self._output.write(self._end_member())
        return self._output.abandon()

    def _compress(self, data: bytes) -> bytes:
        if not self._compressed:
            return data
        self._member = self._member or zlib.compressobj(wbits=16 + zlib.MAX_WBITS)
        return bytes(self._member.compress(data))

    def _end_member(self) -> bytes:
        member, self._member = self._member, None
        return b"" if member is None else bytes(member.flush())


class GatheringWriter(TextWriter):
    """Writes JSON in large parts, to a file that no one sees before its end.

    Waking a thread for each batch costs more than encoding it, which holds the GIL either way.
    """

    def __init__(self, output: Replacement, encoder: Encoder, *, compressed: bool) -> None:
        super().__init__(output, encoder, compressed=compressed, live=False)
        self._gathered = bytearray()

    @property
    def is_full(self) -> bool:
        """Whether it is time to `flush`."""
        return len(self._gathered) >= _GATHERED_BYTES

    def gather(self, rows: list[Row]) -> list[tuple[Row, Exception]]:
        """Do as `write` does, but only into memory."""
        text, faults = self._encoder.encode_or_skip(rows)
        self._gathered += text
        return faults

    def flush(self) -> None:
        """Write what has been gathered."""
        data, self._gathered = self._gathered, bytearray()
        self._output.write(self._compress(bytes(data)))

    def commit(self) -> None:
        """End the file."""
        self.flush()
        super().commit()
