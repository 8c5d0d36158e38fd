"""The start of an input, and what it shows: the format and the line ends."""

import re
import threading
import time
from functools import cached_property

from streamtable import PlanError
from streamtable.adapters.files.inputs import Input
from streamtable.adapters.files.options import Format, ReadOptions, format_by_name

SAMPLE_BYTES = 2**20
_SAMPLE_SECONDS = 0.25  # for a pipe that trickles

_OTHER_FILES = {
    b"PK\x03\x04": "a ZIP archive or an Excel workbook. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save it as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it, or use gzip",
    b"\xfd7zXZ\0": "compressed with xz. Unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
    b"SQLite format 3\0": "an SQLite database. Export a table as CSV",
    b"ARROW1\0": "an Arrow file. Open it with pyarrow, and use frames.read",
    b"PAR1\x15": "Parquet, which cannot be piped, followed or gzipped. Read the file itself",
}
# What JSON that was typed or pasted may have between its values: comments, and a code fence.
JSON_NOTE = rb"(?://|\#|```)[^\n]*+|/\*(?s:.*?)\*/"
_LEADING_NOTES = re.compile(rb"(?:\s*+(?:%b))*+" % JSON_NOTE)
_JSON_ARRAY = re.compile(rb"\s*\[\s*([{\]]|\Z)")
_JSON_LINE = re.compile(rb"\s*\{[^\n]*\}[ \t\r]*(\n|\Z)")
_JSON_OBJECT = re.compile(rb'\s*\{\s*["}]')
_ARRAY_OF_ARRAYS = re.compile(
    rb'\s*\[\s*\[\s*("|-?[\d.]+(?:[eE][-+]?\d+)?\s*[,\]]|null|true|false)'
)
_ARRAY_LINE = re.compile(rb'\s*\[ *("[^"\n]*"|-?[\d.]+(?:[eE][-+]?\d+)?) *,[^\n]*\][ \t\r]*(\n|\Z)')
# A time with words beside it, before any delimiter. In CSV a time has its cell to itself.
_LOG_LINE = re.compile(
    rb"""[^,;|\t"]{0,100}? \d\d:\d\d:\d\d (?:[.,]\d+)?+ (?:\ ?(?:Z|UTC|GMT|[AP]M|[-+][\d:]+))*+
    (?: \] | :?\ +[^\s,;|]+\ +[^\s,;|] | \ +(?:INFO|WARN|ERROR|DEBUG|[a-z]{3}) )
    | \[\ *\d+\.\d+\]\ """,
    re.VERBOSE,
)
_TITLE = re.compile(rb"-- .*|[^,;|\t]* [^,;|\t]*")
_LINES_TO_JUDGE_BY = 20
_LINE = re.compile(rb"\s*+\S[^\r\n]*+[\r\n]")


class Head:
    """The first megabyte or so of an input, or as much as has been written.

    Attributes:
        data: Its text, with a line feed at the end of each line.
        complete: There is no more after it.
        text: Decodes any part of the input.
    """

    def __init__(
        self, source: Input, options: ReadOptions, patience: threading.Event | None = None
    ) -> None:
        """Read it. With `patience`, wait for a first row until that is set."""
        self.name, self.path, self.complete = source.name, source.path, False
        self._named = options.format or format_by_name(source.path)
        if self._named == "lines" and options.schema and "line" not in options.schema:
            self._named = "jsonl"
        self._options = options
        self.data = data = self._gather(source, patience)
        for magic, what in _OTHER_FILES.items():
            if data.startswith(magic):
                raise PlanError(f"{self.name} is {what}.")
        self._ends_with_cr = b"\r" in data and data.count(b"\r") > 2 * data.count(b"\n")
        self.data = self.with_line_feeds(data)
        self.format = self._format_of(self.data)
        source.charset.check(self.data)
        self.text = source.charset.decode

    @cached_property
    def past_notes(self) -> bytes:
        """`data`, from after any comments or code fence that it starts with."""
        return _past_notes(self.data)

    @property
    def is_array_of_arrays(self) -> bool:
        """It is a JSON array whose rows are arrays too."""
        return self.format == "json" and _ARRAY_OF_ARRAYS.match(self.past_notes) is not None

    def is_enough(self) -> bool:
        """Tell whether it shows the input's form, or as much as it ever will."""
        too_long = len(self.data) > self._options.max_line_bytes
        return self.complete or too_long or self._has_a_row(self.data)

    def with_line_feeds(self, block: bytes) -> bytes:
        """Return a block of this input with its line ends as in `data`."""
        return block.replace(b"\r", b"\n") if self._ends_with_cr else block

    def _gather(self, source: Input, patience: threading.Event | None) -> bytes:
        data, deadline = b"", 0.0
        while len(data) < SAMPLE_BYTES or not self._has_a_row(data):
            block = source.read()
            if block is None:
                self.complete = True
                break
            if not data:
                deadline = time.monotonic() + _SAMPLE_SECONDS
            data += block
            slow = not block or (source.piped and time.monotonic() > deadline)
            paused = slow and (patience is None or self._has_a_row(data))
            too_long = len(data) > max(SAMPLE_BYTES, self._options.max_line_bytes)
            if paused or too_long or (patience is not None and patience.is_set()):
                break
        return data

    def _has_a_row(self, data: bytes) -> bool:
        format = self._format_of(data[:1000])
        if format == "json":
            return b"}" in data or (b"]" in data and bool(_ARRAY_OF_ARRAYS.match(data)))
        first = _LINE.match(data)
        if first is None or format not in ("csv", "tsv") or self._options.header == 0:
            return first is not None
        return _LINE.match(data, first.end()) is not None

    def _format_of(self, data: bytes) -> Format:
        if self._options.format not in (None, "json", "jsonl"):
            return self._options.format
        if self._options.format is None and self._options.delimiter is not None:
            return "tsv" if self._options.delimiter == "\t" else "csv"
        if self._named in ("csv", "tsv"):
            return self._named
        if self._named in ("json", "jsonl"):
            data = _past_notes(data)
        if _JSON_ARRAY.match(data):
            return "json"
        if self._named == "jsonl" or _JSON_LINE.match(data):
            return "jsonl"
        if self._named != "lines" and _ARRAY_OF_ARRAYS.match(data):
            return "json"
        if self._named != "lines" and _ARRAY_LINE.match(data):
            return "jsonl"
        if _JSON_OBJECT.match(data):
            return "jsonl" if self._named == "lines" else "json"
        as_csv = self._options.schema or self._options.header is not None
        if self._named is None and not as_csv and _is_log(data):
            return "lines"
        return "csv" if self._named in (None, "parquet") else self._named


def _past_notes(data: bytes) -> bytes:
    return data[found.end() :] if (found := _LEADING_NOTES.match(data)) else data


def _is_log(data: bytes) -> bool:
    """Tell whether text starts as a log does, perhaps below a title or with a traceback."""
    lines = [line for line in data[:10_000].splitlines() if line[:1].strip()][:_LINES_TO_JUDGE_BY]
    entries = [bool(_LOG_LINE.match(line)) for line in lines]
    if not any(entries) or (not entries[0] and not _TITLE.fullmatch(lines[0])):
        return False
    return sum(entries) > len(lines) / 2 or sum(entries) >= max(3, len(lines) / 4)
