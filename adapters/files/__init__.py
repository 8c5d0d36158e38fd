"""Tables from files, and files as sinks."""

import asyncio
import csv
import gzip
import io
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

import streamtable as st
from streamtable.schema import Field, Row, SchemaLike, infer_schema

__all__ = ["read", "write"]

_NULLS = ("", "NA", "N/A", "NULL", "\\N")


def _open(path: Path, mode: str) -> Any:
    return gzip.open(path, mode) if path.suffix == ".gz" else path.open(mode)


def _cell(text: str) -> Any:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return None if text in _NULLS else text


class FileSource:
    """Reads one file."""

    def __init__(self, path: Path, format: str) -> None:
        self.paths, self.format = [path], format

    async def run(self, feed: st.Feed) -> None:
        """Send the file's rows."""
        with _open(self.paths[0], "rb") as file:
            rows = self._rows(file)
            while batch := await asyncio.to_thread(list, islice(rows, 1024)):
                await feed.send(batch)

    def _rows(self, file: Any) -> Any:
        if self.format == "jsonl":
            return (msgspec.json.decode(line) for line in file if line.strip())
        rows = csv.DictReader(line.decode() for line in file)
        return ({name: _cell(text) for name, text in row.items()} for row in rows)


class FileSink:
    """Writes one file."""

    def __init__(self, path: Path, format: str) -> None:
        self.path, self.format = path, format

    @asynccontextmanager
    async def open(self, context: st.SinkContext) -> AsyncIterator[Any]:
        """Give the function that writes rows."""
        with _open(self.path, "wb") as file:
            names = list(context.columns or ())

            def put(rows: list[Row]) -> None:
                text = io.StringIO()
                if self.format == "jsonl":
                    text.writelines(st.to_json(row) + "\n" for row in rows)
                else:
                    csv.DictWriter(text, names, lineterminator="\n").writerows(rows)
                file.write(text.getvalue().encode())
                file.flush()

            if self.format != "jsonl":
                put([{name: name for name in names}])
            yield lambda rows: asyncio.to_thread(put, rows)


def read(
    path: str | os.PathLike[str], *, format: str | None = None, schema: SchemaLike | None = None
) -> st.Table:
    """Make a table of a JSON Lines or CSV file."""
    path = Path(path)
    source = FileSource(path, format or ("csv" if ".csv" in path.suffixes else "jsonl"))
    if schema is None:
        with _open(path, "rb") as file:
            fields = infer_schema(list(islice(source._rows(file), 1000)))
        schema = fields and {name: Field(field.type) for name, field in fields.items()}
    return st.from_source(source, schema, kind="finite", name=str(path))


def write(path: str | os.PathLike[str], *, format: str | None = None) -> FileSink:
    """Make a sink that writes a JSON Lines or CSV file."""
    path = Path(path)
    return FileSink(path, format or ("csv" if ".csv" in path.suffixes else "jsonl"))
