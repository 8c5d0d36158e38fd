"""Cuts text into slices for a format's parser, which answers with rows and faults."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from streamtable.adapters.files.heads import Head
from streamtable.adapters.files.options import ReadOptions
from streamtable.adapters.files.partitions import Partitions
from streamtable.connect import Decoder, Field, Schema, UnfitValueError, in_other_case

SLICE_BYTES = 128 * 1024  # at most: decoding is fastest while it stays in the processor's cache
_LEAST_SLICE_BYTES = 16 * 1024
_SLICE_ROWS = 1000  # so that nearly every slice fits one batch of the default size
_SHOWN_BYTES = 1000


@dataclass(slots=True)
class Piece:
    """The next `size` bytes of an input, which hold `lines` line ends.

    Attributes:
        fault: The piece is a bad row: its text, and what is wrong.
        remark: A warning about its first line.
    """

    size: int
    lines: int
    records: list[Any] = field(default_factory=list)
    fault: tuple[object, Exception] | None = None
    remark: str | None = None

    @classmethod
    def of(cls, data: bytes, read: Callable[[bytes], list[Any]]) -> "Piece":
        """Return the piece for one row's text, with what `read` gives or raises."""
        try:
            return cls(len(data), data.count(b"\n"), read(data))
        except ValueError as error:
            return cls.bad(data, error)

    @classmethod
    def bad(cls, data: bytes, error: Exception) -> "Piece":
        """Return the piece for a bad row's text."""
        text = data.decode(errors="replace").rstrip("\r\n")
        return cls(len(data), data.count(b"\n"), fault=(text, error))


class Parser:
    """Reads one file's rows in one format.

    Attributes:
        start: How many bytes come before the first row.
        remarks: Warnings about the file as a whole.
        hints: For columns of text, what keeps them from being numbers. `infer` finds these.
        decoder: Makes the records.
        from_folders: The values of the columns that only the names of its folders have.
    """

    def __init__(self, head: Head, options: ReadOptions) -> None:
        self.head, self.options = head, options
        self.start = 0
        self.remarks: list[str] = []
        self.hints: dict[str, str] = {}
        self.from_folders: dict[str, Any] = {}
        self.decoder = Decoder(None)
        self.decoder.warn = lambda message: None  # it only samples; the job's own will warn

    def infer(self) -> Schema | None:
        """Return the columns that the head shows, if it shows any."""
        raise NotImplementedError

    def columns(self) -> Collection[str]:
        """Return the names of the columns that the head shows."""
        raise NotImplementedError

    def names_in(self, table: Collection[str]) -> dict[str, str]:
        """Return the name in a table of each column that this file has in another letter case."""
        return in_other_case(self.columns(), table)

    def in_folders(self) -> dict[str, Any]:
        """Return the values of the table's columns that it lacks, from folders like day=1."""
        path, declared = self.head.path, self.options.schema or self.options.in_folders
        if path is None or not declared:
            return {}
        folders = Partitions([path], self.options)
        named = {name: declared[name] for name in folders.names if name in declared}
        own = {*self.columns(), *self.names_in(declared).values()} if named else ()
        return folders.values(path, {name: f for name, f in named.items() if name not in own})

    def is_plain(self) -> bool:
        """Tell whether its first rows are all data, with the declared columns under their names."""
        return not (self.in_folders() or self.names_in(self.options.schema or ()))

    def again(self, head: Head) -> "Parser | None":
        """Return a parser for a new reading, if that starts the same and this has studied it."""
        return None

    def prepare(self, decoder: Decoder, schema: Schema | None) -> None:
        """Get ready to make `decoder`'s records, for a table that has all of `schema`."""
        self.decoder, self.from_folders = decoder, self.in_folders()

    def pieces(self, data: bytes, final: bool) -> Iterator[Piece]:
        """Yield pieces for the whole rows that `data` starts with; if `final`, for all of it."""
        raise NotImplementedError

    def too_long(self) -> Exception:
        """Return the fault of a row past the limit, whose first line will be passed over."""
        return UnfitValueError(
            f"it is longer than the limit of {self.options.max_line_bytes:,} bytes; "
            "pass a larger max_line_bytes= if that is as it should be"
        )


class LinesParser(Parser):
    """Gives each line that is not blank as the column "line"."""

    def infer(self) -> Schema | None:
        """Return the one column, unless this is an empty log that may yet prove to be JSON."""
        known = self.options.format is not None or self.head.data.strip()
        return {"line": Field(str, str | None)} if known else None

    def columns(self) -> Collection[str]:
        """Return the one name."""
        return ["line"]

    def pieces(self, data: bytes, final: bool) -> Iterator[Piece]:
        """Yield a piece for each line."""
        for line in lines_of(data[: end_of_lines(data, final)]):
            yield Piece.of(line, self._read)

    def _read(self, line: bytes) -> list[Any]:
        text = self.head.text(line).rstrip("\r\n")
        return [self.decoder.convert({"line": text})] if text.strip() else []


class Cutter:
    """Keeps the text that has not been parsed yet, which is at most a block and a line.

    Attributes:
        width: The usual size of a slice, which follows the length of the rows.
    """

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self._limit = parser.options.max_line_bytes
        self.width = self._allowed(0)
        self._text, self._at = b"", 0
        self._tried = 0  # how much of `rest` has been found to hold no whole row
        self._passed_over: int | None = None  # how much so far, of a line that is too long

    @property
    def rest(self) -> bytes:
        """The start of a row whose end has not come."""
        return self._text[self._at :]

    @property
    def is_between_rows(self) -> bool:
        """Whether the next block starts with a row."""
        return self._at == len(self._text) and self._passed_over is None

    def pieces(self, block: bytes | memoryview, final: bool = False) -> Iterator[Piece]:
        """Add a block, or nothing at a pause, and yield the pieces that are now complete."""
        self._text, self._at = self.rest, 0  # first, so that the last block's memory is reused
        self._text += block
        # A long row is not scanned again for every block, but when it has doubled or paused.
        growing = block and SLICE_BYTES < len(self._text) < min(2 * self._tried, self._limit)
        if not final and (growing or len(self._text) == self._tried):
            return
        width, self._tried = min(max(self.width, 2 * self._tried), self._limit + 1), 0
        while self._at < len(self._text):
            if self._passed_over is not None:
                yield from self._pass_over_line(self._passed_over)
                continue
            start, rows = self._at, 0
            data = self._text[start : start + width]
            is_all = start + width >= len(self._text)
            for piece in self._parser.pieces(data, final and is_all):
                self._at += piece.size
                rows += len(piece.records)
                yield piece
            if self._at > start:
                width = self.width = self._allowed((self._at - start) * _SLICE_ROWS // (rows or 1))
            elif len(data) > self._limit:
                shown = data[:_SHOWN_BYTES].decode(errors="replace")
                yield Piece(0, 0, fault=(shown, self._parser.too_long()))
                self._passed_over, width = 0, self.width
            elif is_all:
                self._tried = len(data)
                return
            else:
                width = min(width * 4, self._limit + 1)

    def _allowed(self, width: int) -> int:
        return min(max(width, _LEAST_SLICE_BYTES), SLICE_BYTES, self._limit + 1)

    def _pass_over_line(self, so_far: int) -> Iterator[Piece]:
        end = self._text.find(b"\n", self._at) + 1
        size = so_far + (end or len(self._text)) - self._at
        self._at, self._passed_over = (end, None) if end else (len(self._text), size)
        if end:
            yield Piece(size, 1)


def end_of_lines(data: bytes, final: bool) -> int:
    """Return where the whole lines in `data` end."""
    return len(data) if final else data.rfind(b"\n") + 1


def lines_of(data: bytes) -> Iterator[bytes]:
    """Yield each line with its end, and a run of blank lines as one."""
    if data.isspace():
        yield data
        return
    *lines, last = data.split(b"\n")
    yield from (line + b"\n" for line in lines)
    if last:
        yield last
