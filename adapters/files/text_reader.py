"""Sends the rows of text files to a job, each run of them with the position just after it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from streamtable import Feed
from streamtable.adapters.files.blocks import Blocks
from streamtable.adapters.files.disk import Mark, Worker
from streamtable.adapters.files.heads import Head
from streamtable.adapters.files.inputs import Input
from streamtable.adapters.files.options import ReadOptions
from streamtable.adapters.files.pieces import SLICE_BYTES, Cutter, Parser, Piece
from streamtable.adapters.files.positions import Position
from streamtable.adapters.files.survey import parser_for
from streamtable.adapters.files.tails import Tail
from streamtable.connect import Schema, brief
from streamtable.connect.tasks import Turn

_MOST_ROWS_AT_ONCE, _MOST_PIECES_AT_ONCE = 1024, 256


@dataclass
class Reading:
    """A file that has been begun.

    Attributes:
        first: The text of its head, until that has been given to the cutter.
        to_skip: How much of the text to come had been sent before.
        counted: How many of its bytes the job's counter includes.
        blocks: None unless the job and the file can go by columns.
    """

    source: Input
    head: Head
    cutter: Cutter
    first: bytes
    to_skip: int
    from_folders: dict[str, Any]
    counted: int = 0
    blocks: Blocks | None = None

    @property
    def is_unended(self) -> bool:
        """What has been fetched ends in part of a row."""
        return bool(self.cutter.rest.strip(b" \t\r\n]"))


class TextReader:
    """Reads one file after another for one job.

    Args:
        surveyed: The parser that has studied the first file, which may spare doing that again.
    """

    def __init__(
        self,
        feed: Feed,
        worker: Worker,
        position: Position,
        options: ReadOptions,
        schema: Schema | None,
        *,
        resumable: bool,
        partition: str | None = None,
        surveyed: Parser | None = None,
    ) -> None:
        self._partition, self._surveyed = partition, surveyed
        self._feed, self._worker, self._position = feed, worker, position
        self._options, self._schema, self._resumable = options, schema, resumable
        self._parser: Parser | None = None
        self._turn = Turn()

    async def read(self, source: Input) -> None:
        """Send a file's rows from the position on."""
        try:
            parser = await self._worker.call(self._parse, source)
            reading = self._reading(source, parser)
            if self._feed.takes_columns and self._partition is None:
                reading.blocks = await self._worker.call(Blocks.of, parser)
            await self.go_on(reading)
        finally:
            self._worker.call(source.close)

    async def begin(self, source: Input, tail: Tail, continues: bool) -> Reading | None:
        """Start on a followed file, unless too little has been written to show its form.

        Args:
            continues: It may go on from the file before it, with no header.
        """

        def parse() -> Parser | None:
            head = Head(source, self._options)
            return self._parser_for(head, continues) if head.is_enough() else None

        if (parser := await self._worker.call(parse)) is None:
            return None
        reading = self._reading(source, parser)
        if not source.compressed and source.charset.uncounted is not None:
            # The position is a place in the file itself, so what comes before need not be read.
            ahead = self._position.offset + source.charset.uncounted - tail.at
            if ahead > 0 and tail.can_seek:
                tail.at += ahead
                reading.to_skip -= ahead
        return reading

    async def go_on(self, reading: Reading, tail: Tail | None = None) -> None:
        """Send a file's rows up to its end, or until its `tail` pauses."""
        position, counters = self._position, self._feed.counters
        source, cutter, head = reading.source, reading.cutter, reading.head
        mark, counted = source.mark, counters["bytes"] - reading.counted
        block: bytes | None = reading.first
        reading.first, fetched = b"", False
        while block is not None:
            position.mark = max(position.mark, mark)
            counters["bytes"], reading.counted = counted + mark[0], mark[0]
            if len(block) > reading.to_skip or not block:
                await self._send_text(block[reading.to_skip :], reading)
            to_skip = reading.to_skip = max(0, reading.to_skip - len(block))
            if fetched and tail is not None and tail.paused and not block:
                return
            # Skipping never yields to the loop, and a long row is copied again for each block.
            is_quick = not (to_skip or reading.blocks) and len(cutter.rest) < SLICE_BYTES
            if is_quick and source.is_at_hand(cutter.width):
                block, mark = _fetch(source)
            else:  # not fetched ahead: a thread that wants the GIL slows every turn of a busy loop
                block, mark = await self._worker.call(_fetch, source)
            block, fetched = block and head.with_line_feeds(block), True
        position.mark = mark
        await self._send_pieces(cutter.pieces(b"", final=True), reading)

    def abandon(self, reading: Reading, line: int) -> None:
        """Warn if a followed file that is gone had half a row."""
        if reading.is_unended:
            self._feed.warn(
                "truncated",
                f"{reading.source.name} was truncated in the middle of line {line}, "
                f"so {brief(reading.cutter.rest)} was dropped.",
            )

    async def send(self, records: list[Any]) -> None:
        """Send records that end at the current position. The list, a parser's own, is emptied."""
        position = self._position.plain() if self._resumable else None
        await self._feed.send_records(_taken(records), position, partition=self._partition)
        await self._turn.yield_if_over()

    def _parse(self, source: Input) -> Parser:
        return self._parser_for(Head(source, self._options, self._worker.stopping), True)

    def _parser_for(self, head: Head, continues: bool) -> Parser:
        surveyed, self._surveyed = self._surveyed, None
        parser = (surveyed and surveyed.again(head)) or parser_for(
            head, self._options, self._parser if continues else None
        )
        parser.prepare(self._feed.decoder, self._schema)
        if head.data:
            self._parser = parser
        return parser

    def _reading(self, source: Input, parser: Parser) -> Reading:
        position, head = self._position, parser.head
        for remark in parser.remarks:
            self._feed.warn(remark, remark)
        if position.offset < source.hole + parser.start:
            position.offset = source.hole + parser.start
            position.line = head.data.count(b"\n", 0, parser.start) + 1
        to_skip = position.offset - source.hole
        return Reading(source, head, Cutter(parser), head.data, to_skip, parser.from_folders)

    async def _send_text(self, text: bytes, reading: Reading) -> None:
        """Send the next text: its whole lines as columns if that works, and else all by rows."""
        cutter, blocks, position = reading.cutter, reading.blocks, self._position
        if blocks is not None:
            start = 0 if cutter.is_between_rows else text.find(b"\n") + 1
            await self._send_pieces(cutter.pieces(text[:start]) if start else (), reading)
            end = text.rfind(b"\n") + 1
            is_wanted = cutter.is_between_rows and blocks.is_worth_trying(end - start)
            lines = memoryview(text)[start:end]
            if is_wanted and (block := await self._worker.call(blocks.read, lines)):
                position.offset += end - start
                position.line += len(block.batch)
                await self._feed.send_columns(block.batch, block.records, position.plain())
                await self._feed.caught_up()
                start = end
            reading.source.block_bytes, text = blocks.size, text[start:]
        await self._send_pieces(cutter.pieces(text), reading)

    async def _send_pieces(self, pieces: Iterable[Piece], reading: Reading) -> None:
        position, name, charset = self._position, reading.source.name, reading.source.charset
        records: list[Any] = []
        most, is_sent = min(self._feed.batch_size, _MOST_ROWS_AT_ONCE), False
        for count, piece in enumerate(pieces, 1):
            if charset.remark is not None:
                self._feed.warn("stray bytes", charset.remark)
                charset.remark = None
            if piece.remark is not None:
                self._feed.warn(said := f"{name}, line {position.line}, {piece.remark}", said)
            for column, value in reading.from_folders.items():
                self._feed.decoder.fill(piece.records, column, value)
            if piece.fault is not None:
                await self.send(records)
                await self._feed.reject(*piece.fault, f"{name}, line {position.line}")
            position.offset += piece.size
            position.line += piece.lines
            records = records + piece.records if records else piece.records
            is_full = len(records) + len(piece.records) > most  # with one more like it
            if is_sent := bool(piece.fault or is_full or count % _MOST_PIECES_AT_ONCE == 0):
                await self.send(records)
        if not is_sent:
            await self.send(records)


def _taken(records: list[Any]) -> list[Any]:
    taken = records.copy()
    records.clear()
    return taken


def _fetch(source: Input) -> tuple[bytes | None, Mark]:
    return source.read(), source.mark
