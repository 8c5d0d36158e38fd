"""Sends the rows of text files to a job, each run of them with the position just after it."""

from collections.abc import Iterable
from typing import Any

from streamtable import Feed
from streamtable.adapters.files.disk import Mark, Worker
from streamtable.adapters.files.heads import Head
from streamtable.adapters.files.inputs import Input
from streamtable.adapters.files.options import ReadOptions
from streamtable.adapters.files.pieces import SLICE_BYTES, Cutter, Parser, Piece
from streamtable.adapters.files.positions import Position
from streamtable.adapters.files.survey import parser_for
from streamtable.connect import Schema, brief
from streamtable.connect.tasks import Turn

_ROWS_WORTH_SENDING = 256


class TextReader:
    """Reads one file after another for one job."""

    def __init__(
        self,
        feed: Feed,
        worker: Worker,
        position: Position,
        options: ReadOptions,
        schema: Schema | None,
        *,
        resumable: bool,
    ) -> None:
        self._feed, self._worker, self._position = feed, worker, position
        self._options, self._schema, self._resumable = options, schema, resumable
        self._parser: Parser | None = None
        self._turn = Turn()

    async def read(self, source: Input) -> None:
        """Send a file's rows from the position on."""
        try:
            await self._read(source)
        finally:
            self._worker.call(source.close)

    async def send(self, records: list[Any]) -> None:
        """Send records that end at the current position."""
        await self._feed.send_records(records, self._position.plain() if self._resumable else None)
        await self._turn.yield_if_over()

    async def _read(self, source: Input) -> None:
        position, counters = self._position, self._feed.counters
        parser, mark = await self._worker.call(self._begin, source)
        head, cutter = parser.head, Cutter(parser)
        for remark in parser.remarks:
            self._feed.warn(remark, remark)
        if position.offset < parser.start:
            position.offset, position.line = (
                parser.start,
                head.data.count(b"\n", 0, parser.start) + 1,
            )
        to_skip, counted = position.offset, counters["bytes"]
        block: bytes | None = head.data
        while block is not None:
            position.mark = max(position.mark, mark)
            counters["bytes"] = counted + mark[0]
            if len(block) > to_skip or not block:
                await self._send_pieces(cutter.pieces(block[to_skip:]), source.name)
            to_skip = max(0, to_skip - len(block))
            # Skipping never yields to the loop, and a long row is copied again for each block.
            if not to_skip and len(cutter.rest) < SLICE_BYTES and source.is_at_hand():
                block, mark = _fetch(source)
            else:  # not fetched ahead: a thread that wants the GIL slows every turn of a busy loop
                block, mark = await self._worker.call(_fetch, source)
            block = block and head.with_line_feeds(block)
        position.mark = mark
        if not source.truncated:
            await self._send_pieces(cutter.pieces(b"", final=True), source.name)
        elif cutter.rest.strip():
            self._feed.warn(
                "truncated",
                f"{source.name} was truncated in the middle of line {position.line}, "
                f"so {brief(cutter.rest)} was dropped.",
            )

    def _begin(self, source: Input) -> tuple[Parser, Mark]:
        head = Head(source, self._options, self._worker.stopping)
        parser = parser_for(head, self._options, self._parser)
        parser.prepare(self._feed.decoder, self._schema)
        if head.data:
            self._parser = parser
        return parser, source.mark

    async def _send_pieces(self, pieces: Iterable[Piece], name: str) -> None:
        position = self._position
        records: list[Any] = []
        for count, piece in enumerate(pieces, 1):
            if piece.remark is not None:
                self._feed.warn("new column", f"{name}, line {position.line}, {piece.remark}")
            if piece.fault is not None:
                await self.send(records)
                records = []
                await self._feed.reject(*piece.fault, f"{name}, line {position.line}")
            position.offset += piece.size
            position.line += piece.lines
            records = records + piece.records if records else piece.records
            if (
                piece.fault
                or len(records) >= _ROWS_WORTH_SENDING
                or count % _ROWS_WORTH_SENDING == 0
            ):
                await self.send(records)
                records = []
        await self.send(records)


def _fetch(source: Input) -> tuple[bytes | None, Mark]:
    return source.read(), source.mark
