"""Rows from CSV and TSV. Only the columns that the job reads are converted."""

import copy
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from streamtable.adapters.files import asides
from streamtable.adapters.files.columns import ReadColumn, Sample, differences, inferred_field
from streamtable.adapters.files.csv_layout import Layout, find_layout, is_fence, layout_as_written
from streamtable.adapters.files.heads import Head
from streamtable.adapters.files.options import ReadOptions
from streamtable.adapters.files.pieces import Parser, Piece, end_of_lines
from streamtable.connect import (
    Decoder,
    Field,
    Schema,
    UnfitValueError,
    brief,
    in_other_case,
    numbered,
)
from streamtable.connect.formats import CsvReader, CsvRow

_SAMPLE_CELLS = 50_000


class CsvParser(Parser):
    """Reads a delimited file.

    Attributes:
        layout: Its delimiter and header.
        places: Where each column is in a row, by its name in the table.
        sample: Its first cells, which show how it spells numbers and dates.
        sampled_columns: Those cells, by their place.
        fields_read: The columns that the job reads, each with its name in `places`.
    """

    def __init__(self, head: Head, options: ReadOptions, earlier: Parser | None) -> None:
        super().__init__(head, options)
        before = earlier if isinstance(earlier, CsvParser) and earlier.layout.names else None
        continues = before.layout if before and options.follow else None
        as_written = layout_as_written(head, options)
        self.layout: Layout = as_written or find_layout(head, options, continues)
        self.start = self.layout.start
        # Each of our own lines is a row, even one that is all null or reads like the header.
        names = ["\ud800"] * len(as_written.names) if as_written else self.layout.names
        self._csv = CsvReader(self.layout.delimiter, names=names, decode=head.text)
        self._nulls = as_written and f"{as_written.delimiter.join([''] * len(names))}\n".encode()
        # With header=, the user has said where the rows are.
        self._seeks_totals = self._seeks_units = options.header is None and not as_written
        self._has_asides = self._has_doubted = False
        self._of_units: list[str] = []
        self._known = options.written.known if options.written else {}
        is_typed = as_written and not options.schema and self._known.keys() >= {*self.layout.names}
        self._sampled_lines, columns = self._first_cells(1 if is_typed else _SAMPLE_CELLS)
        self.sampled_columns = columns
        self.places = self._name_columns(columns)
        self._padding = [at for at in range(len(columns)) if at not in self.places.values()]
        self.sample: Sample = Sample(
            {name: columns[at] for name, at in self.places.items()},
            replace(options, decimal=options.decimal or ".") if as_written else options,
            semicolons=self.layout.delimiter == ";",
            earlier=before.sample if before else None,
        )
        self.fields_read: dict[str, tuple[str, Field]] = {}
        self._readers: list[tuple[str, Field, ReadColumn]] = []

    def again(self, head: Head) -> Parser | None:
        """Keep the layout and the sample."""
        own = self.head
        if (head.path, head.complete, head.data) != (own.path, own.complete, own.data):
            return None
        twin = copy.copy(self)
        twin.head, twin.remarks = head, []
        twin._csv = CsvReader(self.layout.delimiter, names=self._csv.names, decode=head.text)  # noqa: SLF001
        return twin

    def columns(self) -> Collection[str]:
        """Return the names of `places`."""
        return self.places.keys()

    def is_plain(self) -> bool:
        """It must have no units or totals either."""
        return super().is_plain() and not self._has_asides

    def infer(self) -> Schema | None:
        """Return the columns, and remark on any that one odd cell has made text."""
        known = self._known
        kinds = {name: known.get(name) or self.sample.kind(name) for name in self.places}
        for name in (name for name, kind in kinds.items() if kind is str and name not in known):
            if odd := self.sample.odd_one_out(name):
                self.remarks.append(
                    f"Column {name!r} of {self.head.name} is read as text, because line "
                    f"{self._sampled_lines[odd[0]]} has {odd[1]}. To treat that as null, list it "
                    "in null_values=; to settle the type, pass schema=."
                )
            elif example := self.sample.with_unit(name):
                self.hints[name] = (
                    f"Column {name!r} of {self.head.name} is text, because its numbers have units, "
                    f"as in {brief(example)}. Take those off with regexp_extract before the cast."
                )
        return {name: inferred_field(kind) for name, kind in kinds.items()} or None

    def prepare(self, decoder: Decoder, schema: Schema | None) -> None:
        """Make a reader for each column that the job needs."""
        super().prepare(decoder, schema)
        fields = (self.infer() or {}) if decoder.schema is None else decoder.schema
        meant = self.names_in(schema or ())
        own = {name: its_own for its_own, name in meant.items()}
        self.fields_read = {name: (own.get(name, name), field) for name, field in fields.items()}
        self._readers = [(n, f, self.sample.reader(n, f)) for n, f in self.fields_read.values()]
        self.remarks += self._of_units + [
            f"Column {name!r} of {self.head.name} is read as a spreadsheet's day numbers, which "
            "count from 1900. If that sheet counts from 1904, save the column as dates."
            for name in fields
            if self.sample.has_serials(name)
        ]
        self.remarks += [
            f"Column {name!r} of {self.head.name} is read as floats, which round {brief(cell)}. "
            "To keep all digits, make it a Decimal in schema=."
            for name, field, _ in self._readers
            if field.type is float
            and not self.options.schema
            and (cell := self.sample.rounded(name))
        ]
        if self.places:
            inferred = None if self.options.schema else schema
            names = [meant.get(name, name) for name in (*self.places, *self.from_folders)]
            self.remarks += differences(self.head.name, names, fields, inferred)

    def pieces(self, data: bytes, final: bool) -> Iterator[Piece]:
        """Yield one piece for a plain slice, and else look at it row by row."""
        data = data[: end_of_lines(data, final)]
        columns = self._plain_columns(data)
        if columns is not None and not (
            self._seeks_totals and asides.may_have_totals(map(self._csv.unpadded, columns))
        ):
            piece = Piece.of(data, lambda _: self._records(columns, padded=True))
            if piece.fault is None:
                yield piece
                return
        run: list[CsvRow] = []
        for line in self._csv.rows(data, final):
            if line.data == self._nulls and len(self.layout.names) > 1:
                line = CsvRow(line.data, [""] * len(self.layout.names))
            if (other := self._no_row(line)) is None:
                run.append(line)
            else:
                yield from self._convert(run)
                yield other
                run = []
        yield from self._convert(run)

    def _no_row(self, line: CsvRow) -> Piece | None:
        """Return the piece for a line that is bad, or may not be data."""
        if is_fence(line.data, self.head):
            return Piece(len(line.data), line.data.count(b"\n"))
        if line.fault is not None:
            return Piece.bad(line.data, line.fault)
        if not (self._seeks_totals and asides.looks_like_totals(line.cells)):
            return None
        if asides.are_totals(line.cells, self.sampled_columns):
            remark = self._passing_over("totals", line)
            return Piece(len(line.data), line.data.count(b"\n"), remark=remark)
        [piece] = self._convert([line])
        if not self._has_doubted:
            self._has_doubted = True
            piece.remark = (
                f"is read as a row: {brief(line.cells)}. If those are totals, filter it out."
            )
        return piece

    def _passing_over(self, what: str, line: CsvRow) -> str:
        return (
            f"holds {what}, and is not read as a row: {brief(line.cells)}. To read every line "
            f"below the header, pass header={self.layout.header}."
        )

    def _convert(self, lines: list[CsvRow]) -> Iterator[Piece]:
        """Convert rows together, halving the run to find any that fail."""
        if not lines:
            return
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

    def _first_cells(self, most: int) -> tuple[list[int], list[Sequence[str]]]:
        """Return the line numbers of the sampled rows and their cells by column, less asides."""
        width = len(self.layout.names)
        data = self.head.data[self.start :]
        data = data[: end_of_lines(data, self.head.complete)]
        numbers, columns = self._first_columns(data, -(-most // max(width, 1)))
        start, stop, rows = 0, len(numbers), len(numbers)
        totals = asides.first_like_totals(columns)
        if totals is not None and totals < rows - 1:
            self._seeks_totals = False  # among the rows, "Total" is a category like any other
        elif totals is not None and self._seeks_totals:
            stop = totals
        at_top = self._seeks_units and stop and numbers[0] == self.layout.header + 1
        if at_top and asides.are_units([c[0] for c in columns], [c[1:stop] for c in columns]):
            first = next(self._csv.rows(data))
            units = self._passing_over("units", first)
            self._of_units.append(f"{self.head.name}, line {numbers.pop(0)}, {units}")
            self.start, start = self.start + len(first.data), 1
        body = [cells[start:stop] for cells in columns]
        if stop < rows and not asides.are_totals([cells[-1] for cells in columns], body):
            body, stop = [cells[start:] for cells in columns], rows
        self._has_asides = stop - start < rows
        return numbers, body or [()] * width

    def _first_columns(self, data: bytes, most: int) -> tuple[list[int], list[Sequence[str]]]:
        """Return the line numbers of the first rows in `data`, and their cells by column."""
        number = self.head.data.count(b"\n", 0, self.start) + 1
        *lines, rest = data.split(b"\n", most)
        columns = self._plain_columns(data[: len(data) - len(rest)] if len(lines) == most else data)
        if columns and self.layout.names[0] not in (first := self._csv.unpadded(columns[0])):
            plain: list[Sequence[str]] = [first, *map(self._csv.unpadded, columns[1:])]
            return list(range(number, number + len(first))), plain
        numbers: list[int] = []
        rows: list[Sequence[str]] = []
        for line in self._csv.rows(data, self.head.complete):
            if line.cells and not is_fence(line.data, self.head):
                numbers.append(number)
                rows.append(line.cells)
                if len(rows) >= most:
                    break
            number += line.data.count(b"\n")
        return numbers, list(zip(*rows, strict=True))

    def _plain_columns(self, data: bytes) -> list[Sequence[str]] | None:
        has_fence = self.head.data.startswith(b"```") and b"```" in data
        return None if has_fence else self._csv.columns(data)

    def _name_columns(self, columns: list[Sequence[str]]) -> dict[str, int]:
        """Return each column's place by its name. One with no name and no value is padding."""
        given = self.layout.names
        declared = in_other_case(given, self.options.schema or ())
        places: dict[str, int] = {}
        for at, (by_number, name) in enumerate(numbered(given).items()):
            if not name and not any(columns[at]):
                continue
            name = base = declared.get(name, name) or by_number
            copy = 1
            while name in places or (copy > 1 and name in given):
                copy += 1
                name = f"{base}_{copy}"
            places[name] = at
        return places
