"""Splits delimited text into cells. Padding is dropped, unless it is inside quotes."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from streamtable.types.errors import UnfitValueError

_PADDING = " \t\u00a0"
_PADDED_QUOTE = re.compile('"(?:[ \u00a0]|(?<=[ \u00a0]"))')
_BLANK_LINES = re.compile(rb"[\r\n]+")


class Line(NamedTuple):
    """One row's text, which may span lines, and its cells or what is wrong with it."""

    data: bytes
    cells: list[str]
    fault: ValueError | None = None


class Splitter:
    """Splits text at one delimiter."""

    def __init__(self, delimiter: str, decode: Callable[[bytes], str]) -> None:
        self.delimiter, self._decode = delimiter, decode
        mark = re.escape(delimiter)
        padding = "[" + " \t".replace(delimiter, "") + "]*+"
        self._blank_row = re.compile(rf'\n[{_PADDING}\r"{mark}]*+\n')
        self._quoted = re.compile(rf'{padding}"((?:[^"]++|"")*+)("{padding})?'.encode())
        self._unquoted = re.compile(rf"[^\n{mark}]*+".encode())
        self._end_of_cell = re.compile(rf"({mark})|\r*\n|\r*\Z".encode())

    def columns(self, data: bytes, width: int) -> list[Sequence[str]] | None:
        """Split whole lines quickly into `width` columns, if nothing in them is odd."""
        try:
            text = self._decode(data).replace("\r\n", "\n").removesuffix("\n")
            if self._blank_row.search(f"\n{text}\n") or "\r" in text:
                return None
            columns = self._quoted_columns(text) if '"' in text else self._columns(text, width)
        except (csv.Error, ValueError):
            return None
        return columns if columns and len(columns) == width else None

    def _columns(self, text: str, width: int) -> list[Sequence[str]]:
        # With each line end as a cell of its own, one split does for all the rows.
        cells = text.replace("\n", f"{self.delimiter}\n{self.delimiter}").split(self.delimiter)
        ends = text.count("\n")
        if len(cells) != ends * (width + 1) + width or cells[width :: width + 1] != ["\n"] * ends:
            return []
        return [cells[at :: width + 1] for at in range(width)]

    def _quoted_columns(self, text: str) -> list[Sequence[str]]:
        if _PADDED_QUOTE.search(text) or (self.delimiter != "\t" and "\t" in text):
            return []  # the csv module does not tell whether padding was inside the quotes
        lines = text.split("\n")
        rows = list(csv.reader(lines, delimiter=self.delimiter, strict=True))
        return list(zip(*rows, strict=True)) if len(rows) == len(lines) else []

    def lines(self, data: bytes, final: bool) -> Iterator[Line]:
        """Yield the whole rows that `data` starts with; if `final`, all of it."""
        at = 0
        while at < len(data):
            if blank := _BLANK_LINES.match(data, at):
                yield Line(blank[0], [])
                at = blank.end()
                continue
            end = data.find(b"\n", at) + 1 or len(data)
            try:
                if data.find(b'"', at, end) < 0:
                    cells = unpadded(
                        self._decode(data[at:end]).rstrip("\r\n").split(self.delimiter)
                    )
                    line = Line(data[at:end], cells if any(cells) else [])
                elif (quoted := self._quoted_line(data, at, final)) is not None:
                    line = quoted
                else:
                    return
            except ValueError as error:
                line = Line(data[at:end], [], error)
            yield line
            at += len(line.data)

    def _quoted_line(self, data: bytes, start: int, final: bool) -> Line | None:
        cells, at = [], start
        while True:
            quoted = self._quoted.match(data, at)
            end = self._end_of_cell.match(data, quoted.end()) if quoted and quoted[2] else None
            if quoted and end:
                cells.append(self._decode(quoted[1]).replace('""', '"'))
            elif quoted and not quoted[2] and not final:
                return None
            elif quoted and (not quoted[2] or b"\n" in quoted[1]):
                raise UnfitValueError("a cell's opening quote has no closing one")
            else:  # a quote that is not round the whole cell is part of its text
                cell = self._unquoted.match(data, at)
                assert cell is not None
                cells.append(self._decode(cell[0]).strip(_PADDING + "\r"))
                end = self._end_of_cell.match(data, cell.end())
            assert end is not None
            at = end.end()
            if not end[1]:
                # A lone "" is how a row of one null is written.
                return Line(data[start:at], cells if any(cells) or len(cells) == 1 else [])


def unpadded(cells: Sequence[str]) -> list[str]:
    """Return cells without the spaces round them."""
    letters = "".join(cells)
    if " " in letters or "\t" in letters or "\u00a0" in letters:
        return [cell.strip(_PADDING) for cell in cells]
    return list(cells)
