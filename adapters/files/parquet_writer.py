"""Writes Parquet. All of this blocks.

A Parquet file cannot be appended to, and needs its types before its first row. So rows are rolled
into parts, in a hidden folder, and the parts become one file at the end.
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

from streamtable import Error
from streamtable.adapters.files.outputs import (
    changed_output,
    hidden_beside,
    inherit_mode,
    sync_folder,
)
from streamtable.connect import Row, require

PART_ROWS = 65_536
_EXAMPLES = {
    bool: True, int: 0, float: 0.0, str: "", bytes: b"",
    datetime: datetime.min, date: date.min, timedelta: timedelta(),
}  # fmt: skip


class ParquetWriter:
    """Writes one file. A part is named for its first row, and a position is a number of rows.

    Rows before the first part are in the file itself, which an earlier run has finished.
    """

    def __init__(self, path: Path, columns: Mapping[str, type] | None, checkpointed: bool) -> None:
        self._arrow = require("pyarrow", "arrow")
        self._parquet = require("pyarrow.parquet", "arrow")
        self._path, self._columns, self._checkpointed = path, columns or {}, checkpointed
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
            with self._typed():
                self._join([self._path] * bool(finished) + parts, finished, draft)
            inherit_mode(draft, self._path)
            _sync(draft)
            draft.replace(self._path)
            sync_folder(self._path.parent)
        for part in parts:  # first to last, so that what is left always follows on from the file
            part.unlink()
        shutil.rmtree(self._folder)

    def abandon(self) -> None:
        """Drop the parts, unless a resumed job will need them."""
        if not self._checkpointed:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _roll(self) -> None:
        rows, self._waiting = self._waiting, []
        if not rows:
            return
        names = self._columns or dict.fromkeys(name for row in rows for name in row)
        part = self._folder / f"{self._rows:020}.part"
        with self._typed():
            table = self._arrow.table({name: [row.get(name) for row in rows] for name in names})
            self._parquet.write_table(table, part, compression="none", write_statistics=False)
        if self._checkpointed:
            _sync(part)
        self._rows += len(rows)

    def _join(self, files: list[Path], from_finished: int, draft: Path) -> None:
        schema = self._common_schema(files)
        with self._parquet.ParquetWriter(draft, schema) as writer:
            group: list[Any] = []
            for table in self._tables(files, from_finished):
                group.append(self._conformed(table, schema))
                if sum(map(len, group)) >= PART_ROWS:
                    writer.write_table(self._arrow.concat_tables(group))
                    group = []
            if group:
                writer.write_table(self._arrow.concat_tables(group))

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
        arrow = self._arrow
        schemas = [arrow.schema(dict.fromkeys(self._columns, arrow.null()))]
        schemas += map(self._parquet.read_schema, files)
        return arrow.schema(
            field.with_type(arrow.scalar(_EXAMPLES.get(self._columns.get(field.name, object))).type)
            if field.type == arrow.null()
            else field
            for field in arrow.unify_schemas(schemas, promote_options="permissive")
        )

    def _conformed(self, table: Any, schema: Any) -> Any:
        nulls = self._arrow.nulls(len(table))
        columns = [table[name] if name in table.schema.names else nulls for name in schema.names]
        return self._arrow.table(columns, names=schema.names).cast(schema)

    def _parts(self) -> list[Path]:
        return sorted(self._folder.glob("*.part"))

    def _rows_in(self, path: Path) -> int:
        try:
            return int(self._parquet.read_metadata(path).num_rows)
        except (FileNotFoundError, self._arrow.ArrowException):
            raise changed_output(self._path) from None

    @contextmanager
    def _typed(self) -> Iterator[None]:
        try:
            yield
        except (self._arrow.ArrowException, OverflowError) as error:
            raise Error(
                f"Cannot write {self._path}: each Parquet column needs one type ({error}). "
                "Use cast, or write JSON Lines."
            ) from error


def _sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
