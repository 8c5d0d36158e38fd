"""Rows from Parquet files, one record batch at a time."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from streamtable import Error, Feed
from streamtable.adapters.files.columns import check_declared, differences
from streamtable.adapters.files.disk import Worker, explained, mark_of
from streamtable.adapters.files.positions import Position
from streamtable.connect import Decoder, Field, Schema, UnfitValueError, arrow, require

_FEWEST_ROWS_TO_FETCH = 16_384
_BUFFER_BYTES = 2**20


def parquet_schema(path: Path, declared: Schema | None) -> Schema:
    """Return a file's columns, or `declared` if it has those."""
    found, _ = _describe(path)
    check_declared(str(path), found, declared or {})
    return declared or found


async def read_parquet(
    path: Path, feed: Feed, worker: Worker, position: Position, inferred: Schema | None
) -> None:
    """Send a file's rows from the position on. `inferred` is the table's schema, unless given."""
    found, rows = await worker.call(_describe, path)
    wanted, counted = feed.decoder.schema or {}, feed.counters["bytes"]
    for remark in differences(str(path), found, wanted, inferred):
        feed.warn(remark, remark)
    as_they_are = all(name in found and _fits(found[name], f) for name, f in wanted.items())
    columns = {name: found[name] for name in wanted if name in found}
    step = arrow.batch_rows(feed) if as_they_are else feed.batch_size
    batches = _batches(path, list(columns), position.offset, max(step, _FEWEST_ROWS_TO_FETCH))
    try:
        with _explained(path):
            size = (await worker.call(path.stat)).st_size
            if feed.checkpointed:
                mark = await worker.call(mark_of, path)
                position.mark = mark or position.mark
        while (batch := await worker.call(next, batches, None)) is not None:
            for start in range(0, batch.num_rows, step):
                part = batch.slice(start, step)
                if as_they_are:
                    position.offset += part.num_rows
                    await arrow.send(feed, part, position.plain())
                else:
                    await _send_converted(part, columns, path, feed, position)
            feed.counters["bytes"] = counted + size * position.offset // rows
        feed.counters["bytes"] = counted + size
    finally:
        worker.call(batches.close)


async def _send_converted(
    batch: Any, columns: Schema, path: Path, feed: Feed, position: Position
) -> None:
    """Send a batch whose types are not the table's."""
    as_stored = Decoder(columns)
    records: list[Any] = []
    for row in map(as_stored.as_dict, arrow.records(batch, as_stored)):
        try:
            records.append(feed.decoder.convert(row))
        except UnfitValueError as error:
            await feed.send_records(records, position.plain())
            records = []
            await feed.reject(row, error, f"{path}, row {position.offset + 1}")
        position.offset += 1
    await feed.send_records(records, position.plain())


def _fits(stored: Field, wanted: Field) -> bool:
    unchecked = wanted.annotation in (Any, stored.type | None)
    return unchecked and wanted.type in (object, stored.type)


def _describe(path: Path) -> tuple[Schema, int]:
    with _explained(path), _open(path) as file:
        return arrow.schema_of(file.schema_arrow), file.metadata.num_rows


def _batches(path: Path, columns: list[str], skip: int, size: int) -> Generator[Any, None, None]:
    """Yield a file's record batches, from `skip` rows in."""
    with _explained(path), _open(path) as file:
        for group in range(file.num_row_groups):
            if skip >= (rows := file.metadata.row_group(group).num_rows):
                skip -= rows
                continue
            for batch in file.iter_batches(size, [group], columns, use_threads=False):
                if skip < batch.num_rows:
                    yield batch.slice(skip)
                skip = max(0, skip - batch.num_rows)


def _open(path: Path) -> Any:
    parquet = require("pyarrow.parquet", "arrow")
    return parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    pyarrow = require("pyarrow", "arrow")
    try:
        with explained("read", path):
            yield
    except pyarrow.ArrowException as error:
        raise Error(f"{path} cannot be read as Parquet: {error}") from error
