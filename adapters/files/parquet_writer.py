"""Writes Parquet. All of this blocks.

A Parquet file cannot be appended to, and needs its types before its first row. So rows are rolled
into parts, in a hidden folder, and the parts become one file at the end.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta
from operator import itemgetter
from pathlib import Path
from typing import Any

from streamtable import Error, SinkContext
from streamtable.adapters.files.outputs import (
    changed_output,
    hidden_beside,
    inherit_mode,
    partial_of,
    sync_folder,
)
from streamtable.adapters.files.parquet_types import widened, wider
from streamtable.connect import Row, UnfitValueError, arrow, require

PART_ROWS = 65_536
_NOT_IN_PARQUET = ("struct<>", "month_day_nano_interval")
_EXAMPLES = {
    bool: True, int: 0, float: 0.0, str: "", bytes: b"",
    datetime: datetime.min, date: date.min, timedelta: timedelta(),
}  # fmt: skip


class ParquetWriter:
    """Writes one file. A part is named for its first row, and a position is a number of rows.

    Rows before the first part are in the file itself, which an earlier run has finished.

    Attributes:
        remarks: Warnings that have yet to be given.
    """

    def __init__(self, path: Path, context: SinkContext, live: bool) -> None:
        self._arrow = require("pyarrow", "arrow")
        self._parquet = require("pyarrow.parquet", "arrow")
        self._path, self._columns = path, context.columns or {}
        self._checkpointed, self._live = context.checkpointed, live
        # Only a job that can simply be run again is stopped by a column that has no one type.
        self._strict = not (live or context.checkpointed or context.skips_bad_rows)
        self._as_text: set[str] = set()
        self.remarks: list[str] = []
        self._folder = hidden_beside(path, "parts")
        self._waiting: list[Row] = []
        self._rows = 0
        self._up_to_date = False

    def open(self, position: int | None) -> None:
        """Start the file, or go on from what `save` returned."""
        self._rows = position or 0
        parts = self._parts()
        kept = [part for part in parts if int(part.stem) < self._rows]
        finished = self._rows - sum(map(self._rows_in, kept))
        in_file = self._rows_in(self._path) if finished else 0
        if in_file < finished or (kept and int(kept[0].stem) != finished):
            raise changed_output(self._path)
        self._up_to_date = 0 < self._rows == finished == in_file
        self._folder.mkdir(mode=0o700, exist_ok=True)
        for part in parts[len(kept) :]:
            part.unlink()

    def write(self, rows: list[Row]) -> None:
        """Add rows."""
        self._waiting += rows
        self._up_to_date = False
        if len(self._waiting) >= PART_ROWS:
            self._roll()

    def save(self) -> int:
        """Make the rows durable, and return the position after them."""
        self._roll()
        sync_folder(self._folder)
        return self._rows

    def commit(self) -> None:
        """Join the parts into the file."""
        self._roll()
        parts = self._parts()
        if not self._up_to_date:
            finished = int(parts[0].stem) if parts else self._rows
            draft = self._folder / "whole.tmp"
            self._join([self._path] * bool(finished) + parts, finished, draft)
            inherit_mode(draft, self._path)
            _sync(draft)
            draft.replace(self._path)
            sync_folder(self._path.parent)
        for part in parts:  # first to last, so that what is left always follows on from the file
            part.unlink()
        shutil.rmtree(self._folder)

    def abandon(self) -> Path | None:
        """Leave the parts to a resumed job, or set aside a live job's rows and say where."""
        if self._checkpointed or not self._folder.exists():
            return None
        kept = None
        if self._live:  # its rows will not come again, so if this fails the parts stay
            with suppress(Error):
                self._roll()
            if parts := self._parts():
                self._join(parts, 0, draft := self._folder / "whole.tmp")
                inherit_mode(draft, self._path)
                kept = draft.replace(partial_of(self._path))
        shutil.rmtree(self._folder, ignore_errors=True)
        return kept

    def _roll(self) -> None:
        rows, self._waiting = self._waiting, []
        if not rows:
            return
        names = self._columns or dict.fromkeys(name for row in rows for name in row)
        part = self._folder / f"{self._rows:020}.part"
        table = self._arrow.table({n: self._array(n, _column(rows, n)) for n in names})
        self._parquet.write_table(table, part, compression="none", write_statistics=False)
        if self._checkpointed:
            _sync(part)
        self._rows += len(rows)

    def _array(self, name: str, values: list[Any]) -> Any:
        try:
            array = arrow.exact_array(values)
            if any(kind in str(array.type) for kind in _NOT_IN_PARQUET):
                raise UnfitValueError(f"Parquet has no {array.type}")
        except UnfitValueError as error:
            self._make_text(name, error)
            return arrow.text_array(values)
        return array

    def _make_text(self, name: str, reason: UnfitValueError) -> None:
        problem = f"each Parquet column needs one type, and {name!r} has none ({reason})"
        if self._strict:
            raise Error(f"Cannot write {self._path}: {problem}. Use cast, or write JSON Lines.")
        if name not in self._as_text:
            self._as_text.add(name)
            self.remarks.append(
                f"In {self._path}, {problem}. It is written as text; to keep a type, use cast."
            )

    def _join(self, files: list[Path], from_finished: int, draft: Path) -> None:
        while not self._joined(files, from_finished, draft):
            pass  # one more column has become text

    def _joined(self, files: list[Path], from_finished: int, draft: Path) -> bool:
        """Write the files' rows as one, unless some value turns out not to fit its column."""
        schema = self._common_schema(files)
        with self._parquet.ParquetWriter(draft, schema) as writer:
            group: list[Any] = []
            for table in self._tables(files, from_finished):
                columns = []
                for field in schema:
                    try:
                        columns.append(self._conformed(table, field))
                    except UnfitValueError as error:
                        if field.name in self._as_text:
                            raise
                        self._make_text(field.name, error)
                        return False
                group.append(self._arrow.table(columns, schema=schema))
                if sum(map(len, group)) >= PART_ROWS:
                    writer.write_table(self._arrow.concat_tables(group))
                    group = []
            if group:
                writer.write_table(self._arrow.concat_tables(group))
        return True

    def _tables(self, files: list[Path], from_finished: int) -> Iterator[Any]:
        for path in files:
            with self._parquet.ParquetFile(path, pre_buffer=False) as file:
                wanted = from_finished if path == self._path else file.metadata.num_rows
                for group in range(file.num_row_groups):
                    table = file.read_row_group(group, use_threads=False).slice(0, wanted)
                    wanted -= len(table)
                    yield table

    def _common_schema(self, files: list[Path]) -> Any:
        """Return types that hold every file's values; a column of nulls has its declared type."""
        null = self._arrow.null()
        types = dict.fromkeys(self._columns, null)
        for field in (field for path in files for field in self._parquet.read_schema(path)):
            try:
                types[field.name] = wider(types.setdefault(field.name, null), field.type)
            except UnfitValueError as error:
                self._make_text(field.name, error)
        for name, kind in types.items():
            if name in self._as_text:
                types[name] = self._arrow.string()
            elif kind == null:
                example = _EXAMPLES.get(self._columns.get(name, object))
                types[name] = self._arrow.scalar(example).type
        return self._arrow.schema(types)

    def _conformed(self, table: Any, field: Any) -> Any:
        if field.name not in table.schema.names:
            return self._arrow.nulls(len(table), field.type)
        column = table[field.name]
        if field.name in self._as_text and column.type != field.type:
            return arrow.text_array(column.to_pylist())
        return widened(column, field.type)

    def _parts(self) -> list[Path]:
        return sorted(self._folder.glob("*.part"))

    def _rows_in(self, path: Path) -> int:
        try:
            return int(self._parquet.read_metadata(path).num_rows)
        except (FileNotFoundError, self._arrow.ArrowException):
            raise changed_output(self._path) from None


def _column(rows: list[Row], name: str) -> list[Any]:
    try:
        return list(map(itemgetter(name), rows))
    except KeyError:
        return [row.get(name) for row in rows]


def _sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
