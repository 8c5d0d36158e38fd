"""Rows from Parquet files, one record batch at a time."""

from collections.abc import Collection
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from streamtable import Error, Feed
from streamtable.adapters.files.columns import check_declared, differences
from streamtable.adapters.files.disk import Worker, explained, mark_of
from streamtable.adapters.files.options import ReadOptions
from streamtable.adapters.files.parquet_batches import batches, opened
from streamtable.adapters.files.partitions import Partitions
from streamtable.adapters.files.positions import Position
from streamtable.connect import (
    Decoder,
    Field,
    Schema,
    UnfitValueError,
    arrow,
    in_other_case,
    require,
)

_FEWEST_ROWS_TO_FETCH = 16_384
_MOST_FOOTERS = 1000
_WIDER = {(int, float): float, (int, Decimal): Decimal, (date, datetime): datetime}


class ParquetReader:
    """Reads the files of one table. Making it blocks, to read their footers.

    Attributes:
        schema: The columns of all the files and of their folders, unless others were declared.
        later_columns: Those of them that the first file lacks.
    """

    def __init__(self, paths: list[Path], options: ReadOptions) -> None:
        self._options, self._partitions = options, Partitions(paths, options)
        first = _describe(paths[0], options.schema or ())[0]
        kinds = {name: {field.type} for name, field in first.items()}
        for path in reversed(paths[: 0 : -(len(paths) // _MOST_FOOTERS + 1)]):
            if options.schema and options.schema.keys() <= kinds.keys():
                break
            with suppress(Error):  # it is raised when the job gets to that file
                for name, field in _describe(path, options.schema or kinds)[0].items():
                    kinds.setdefault(name, set()).add(field.type)
        in_folders = options.in_folders
        for name, kind in self._partitions.kinds().items():
            if options.schema or in_folders is None or name in in_folders:
                kinds.setdefault(name, {kind})
        check_declared(str(paths[0]), kinds, options.schema or {})
        self.schema: Schema = options.schema or {n: Field(_common(k)) for n, k in kinds.items()}
        self.later_columns = [] if options.schema else [n for n in kinds if n not in first]

    async def read(
        self, path: Path, feed: Feed, worker: Worker, position: Position, partition: str | None
    ) -> None:
        """Send a file's rows from the position on."""
        found, own_names, rows = await worker.call(_describe, path, self.schema)
        wanted, counted = feed.decoder.schema or {}, feed.counters["bytes"]
        stored = {name: found[name] for name in wanted if name in found}
        others = {name: field for name, field in wanted.items() if name not in found}
        constants = await worker.call(self._partitions.values, path, others)
        inferred = None if self._options.schema else self.schema
        for remark in differences(str(path), [*found, *constants], wanted, inferred):
            feed.warn(remark, remark)
        constants = {
            n: None for n, f in others.items() if f.default is f.factory is None
        } | constants
        # The others have defaults, which only the decoder can give.
        columns = stored | {name: wanted[name] for name in constants}
        as_they_are = all(n in columns and _fits(columns[n], f) for n, f in wanted.items())
        widened = {n: wanted[n].type for n, f in stored.items() if _widens(f, wanted[n])}
        step = arrow.batch_rows(feed) if as_they_are else feed.batch_size
        most_rows = max(step, _FEWEST_ROWS_TO_FETCH)
        own = [own_names[name] for name in stored]
        longest, by_columns = self._options.max_line_bytes, as_they_are and feed.takes_columns
        each = batches(path, own, position.offset, most_rows, longest, with_codes=by_columns)
        renamed = (
            each if own == [*stored] else (b.select(own).rename_columns([*stored]) for b in each)
        )
        completed = (_completed(batch, widened, constants) for batch in renamed)
        try:
            with explained("read", path):
                size = (await worker.call(path.stat)).st_size
                if feed.checkpointed:
                    mark = await worker.call(mark_of, path)
                    position.mark = mark or position.mark
            while (batch := await worker.call(next, completed, None)) is not None:
                for start in range(0, batch.num_rows, step):
                    part = batch.slice(start, step)
                    if as_they_are:
                        position.offset += part.num_rows
                        await arrow.send(
                            feed, part, position.plain(), place=str(path), partition=partition
                        )
                    else:
                        await _send_converted(part, columns, path, feed, position, partition)
                feed.counters["bytes"] = counted + size * position.offset // rows
            feed.counters["bytes"] = counted + size
        finally:
            worker.call(each.close)


def _common(kinds: set[type]) -> type:
    kinds = kinds - {object} or kinds  # that file has only nulls in the column
    if len(kinds) == 1:
        return next(iter(kinds))
    return next((wide for pair, wide in _WIDER.items() if kinds == set(pair)), object)


def _widens(stored: Field, wanted: Field) -> bool:
    """Tell whether the table has a wider type for a column, because another file has."""
    return wanted.annotation is Any and (stored.type, wanted.type) in _WIDER


def _fits(stored: Field, wanted: Field) -> bool:
    unchecked = wanted.annotation in (Any, stored.type | None)
    same = wanted.type in (object, stored.type)
    return stored is wanted or _widens(stored, wanted) or (unchecked and same)


def _completed(batch: Any, widened: dict[str, type], constants: dict[str, Any]) -> Any:
    """Return a batch with the types and columns that the table has from elsewhere."""
    if not (widened or constants):
        return batch
    pyarrow = require("pyarrow", "arrow")
    types = {float: "float64", Decimal: pyarrow.decimal128(38), datetime: "timestamp[us]"}
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    for name, kind in widened.items():
        with suppress(pyarrow.ArrowInvalid):  # integers that a float would round stay as they are
            columns[name] = columns[name].cast(types[kind])
    for name, value in constants.items():
        columns[name] = pyarrow.repeat(arrow.exact_array([value])[0], batch.num_rows)
    return pyarrow.record_batch(columns)


async def _send_converted(
    batch: Any, columns: Schema, path: Path, feed: Feed, position: Position, partition: str | None
) -> None:
    """Send a batch whose types are not the table's."""
    as_stored, wanted = Decoder(columns), feed.decoder.schema or {}
    # The decoder would cut these to microseconds.
    times = [
        name
        for name, field in columns.items()
        if field.type in (datetime, timedelta) and _fits(field, wanted[name])
    ]
    arrow.warn_of_cut_times(feed, batch)
    records: list[Any] = []
    for row, fault in arrow.checked_rows(batch, as_stored):
        try:
            if fault is not None:
                raise fault
            record = feed.decoder.convert(row | dict.fromkeys(times) if times else row)
            for name in times:
                feed.decoder.fill([record], name, row[name])
            records.append(record)
        except UnfitValueError as error:
            await feed.send_records(records, position.plain(), partition=partition)
            records = []
            await feed.reject(row, error, f"{path}, row {position.offset + 1}")
        position.offset += 1
    await feed.send_records(records, position.plain(), partition=partition)


def _describe(path: Path, table: Collection[str]) -> tuple[dict[str, Field], dict[str, str], int]:
    """Return a file's columns in a table's letter case, its own name for each, and its rows."""
    with opened(path) as file:
        fields = arrow.schema_of(file.schema_arrow)
        meant = in_other_case(fields, table)
        own = {meant.get(name, name): name for name in fields}
        return {name: fields[own[name]] for name in own}, own, file.metadata.num_rows
