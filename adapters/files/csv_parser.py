"""Rows from CSV and TSV. Only the columns that the job reads are converted."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from streamtable.adapters.files.columns import ReadColumn, Sample, differences, inferred_field
from streamtable.adapters.files.csv_layout import Layout, find_layout
from streamtable.adapters.files.heads import Head
from streamtable.adapters.files.options import ReadOptions
from streamtable.adapters.files.pieces import Parser, Piece, end_of_lines
from streamtable.connect import Decoder, Field, Schema, UnfitValueError, brief, numbered
from streamtable.connect.formats import CsvReader, CsvRow

_SAMPLE_CELLS = 50_000


class CsvParser(Parser):
    """Reads a delimited file.

    Attributes:
        layout: Its delimiter and header.
        places: Where each column is in a row, by its name in the table.
        sample: Its first cells, which show how it spells numbers and dates.
    """

    def __init__(self, head: Head, options: ReadOptions, earlier: Parser | None) -> None:
        super().__init__(head, options)
        before = earlier if isinstance(earlier, CsvParser) and earlier.layout.names else None
        continues = before.layout if before and options.follow else None
        self.layout: Layout = find_layout(head, options, continues)
        self.start = self.layout.start
        self._csv = CsvReader(self.layout.delimiter, names=self.layout.names, decode=head.text)
        self._sampled_lines, columns = self._first_cells()
        self.places = self._name_columns(columns)
        self._padding = [at for at in range(len(columns)) if at not in self.places.values()]
        self.sample: Sample = Sample(
            {name: columns[at] for name, at in self.places.items()},
            options,
            semicolons=self.layout.delimiter == ";",
            earlier=before.sample if before else None,
        )
        self._readers: list[tuple[str, Field, ReadColumn]] = []

    def infer(self) -> Schema | None:
        """Return the columns, and remark on any that one odd cell has made text."""
        kinds = {name: self.sample.kind(name) for name in self.places}
        for name in (name for name, kind in kinds.items() if kind is str):
            if odd := self.sample.odd_one_out(name):
                self.remarks.append(
                    f"Column {name!r} of {self.head.name} is read as text, because line "
                    f"{self._sampled_lines[odd[0]]} has {odd[1]}. To treat that as null, list it "
                    "in null_values=; to settle the type, pass schema=."
                )
        return {name: inferred_field(kind) for name, kind in kinds.items()} or None

    def prepare(self, decoder: Decoder, schema: Schema | None) -> None:
        """Make a reader for each column that the job needs."""
        self.decoder = decoder
        fields = (self.infer() or {}) if decoder.schema is None else decoder.schema
        self._readers = [(name, f, self.sample.reader(name, f)) for name, f in fields.items()]
        if self.places:
            inferred = None if self.options.schema else schema
            self.remarks += differences(self.head.name, self.places, fields, inferred)

    def pieces(self, data: bytes, final: bool) -> Iterator[Piece]:
        """Yield one piece for a plain slice, and else look at it row by row."""
        data = data[: end_of_lines(data, final)]
        if (columns := self._csv.columns(data)) is not None:
            piece = Piece.of(data, lambda _: self._records(columns, padded=True))
            if piece.fault is None:
                yield piece
                return
        for sound, lines in groupby(self._csv.rows(data, final), lambda line: line.fault is None):
            if sound:
                yield from self._convert(list(lines))
            else:
                yield from (Piece.bad(line.data, line.fault) for line in lines if line.fault)

    def _convert(self, lines: list[CsvRow]) -> Iterator[Piece]:
        """Convert rows together, halving the run to find any that fail."""
        columns = list(zip(*(line.cells for line in lines if line.cells), strict=True))
        data = b"".join(line.data for line in lines)
        piece = Piece.of(data, lambda _: self._records(columns) if columns else [])
        if piece.fault is None or len(lines) == 1:
            yield piece
        else:
            yield from self._convert(lines[: len(lines) // 2])
            yield from self._convert(lines[len(lines) // 2 :])

    def _records(self, columns: Sequence[Sequence[str]], padded: bool = False) -> list[Any]:
        if any(any(columns[at]) for at in self._padding):
            raise UnfitValueError("it has a value in a column that the header does not name")
        if padded and self.layout.names[0] in columns[0]:
            raise UnfitValueError("it may repeat the header")
        values: list[Any] = []
        for name, field, read in self._readers:
            if name not in self.places:
                values.append(
                    [field.factory() if field.factory else field.default for _ in columns[0]]
                )
                continue
            cells = columns[self.places[name]]
            try:
                values.append(read(self._csv.unpadded(cells) if padded else cells))
            except ValueError as error:
                raise self._unfit(name, field, cells[0], error) from None
        if self.decoder.schema is None:
            return [dict(zip(self.places, row, strict=True)) for row in zip(*values, strict=True)]
        record = self.decoder.record
        return list(map(record, *values)) if values else [record() for _ in columns[0]]

    def _unfit(self, name: str, field: Field, cell: str, error: ValueError) -> UnfitValueError:
        ours = isinstance(error, UnfitValueError)
        reason = (
            str(error) if ours else f"{brief(cell)} does not fit the type {field.type.__name__}"
        )
        if self.options.schema is None and "ambiguous" not in reason:
            reason += "; the type was inferred from the first rows, and schema= can set another"
        return UnfitValueError(f"in column {name!r}, {reason}")

    def _first_cells(self) -> tuple[list[int], list[Sequence[str]]]:
        """Return the line numbers of the sampled rows, and their cells by column."""
        head, width = self.head, len(self.layout.names)
        data = head.data[self.start :]
        numbers, rows = [], []
        number = head.data.count(b"\n", 0, self.start) + 1
        for line in self._csv.rows(data[: end_of_lines(data, head.complete)], head.complete):
            if line.cells:
                numbers.append(number)
                rows.append(line.cells)
                if len(rows) * width >= _SAMPLE_CELLS:
                    break
            number += line.data.count(b"\n")
        return numbers, list(zip(*rows, strict=True)) or [()] * width

    def _name_columns(self, columns: list[Sequence[str]]) -> dict[str, int]:
        """Return each column's place by its name. One with no name and no value is padding."""
        given = self.layout.names
        declared = {n.casefold(): n for n in self.options.schema or () if n not in given}
        places: dict[str, int] = {}
        for at, (by_number, name) in enumerate(numbered(given).items()):
            if not name and not any(columns[at]):
                continue
            if name not in (self.options.schema or ()):
                name = declared.get(name.casefold(), name)
            name = base = name or by_number
            copy = 1
            while name in places or (copy > 1 and name in given):
                copy += 1
                name = f"{base}_{copy}"
            places[name] = at
        return places
