"""Decodes a Parquet file into Arrow batches of bounded size. All of this blocks."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from streamtable import Error
from streamtable.adapters.files.disk import explained
from streamtable.connect import require

BATCH_BYTES = 32 * 2**20
ROW_BYTES = 256 * 2**20
_BUFFER_BYTES = 2**20
_VALUE_BYTES = 8
_CODE_BYTES = 4
_ROWS_PROBED = 16


@contextmanager
def opened(path: Path, **options: Any) -> Iterator[Any]:
    """Give a `ParquetFile`, and name it in the errors of the block."""
    arrow, parquet = require("pyarrow", "arrow"), require("pyarrow.parquet", "arrow")
    try:
        with (
            explained("read", path),
            parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False, **options) as f,
        ):
            yield f
    except arrow.ArrowException as error:
        raise Error(f"{path} cannot be read as Parquet: {error}") from error


def batches(
    path: Path,
    columns: list[str],
    skip: int,
    most_rows: int,
    longest_row: int,
    *,
    with_codes: bool = False,
) -> Generator[Any, None, None]:
    """Yield a file's record batches, from `skip` rows in.

    Args:
        with_codes: Leave texts that are stored in a dictionary in it.
    """
    with opened(path) as file:
        metadata, stored = file.metadata, {name: _leaves(file.schema, name) for name in columns}
        # Such columns show their size as they are read, which is quicker than a probe.
        texts = {f.name for f in file.schema_arrow if str(f.type) in ("string", "large_string")}
        coded = [n for n in columns if n in texts and _is_coded(metadata, *stored[n])]
    with opened(path, metadata=metadata, read_dictionary=coded) as file:
        leaves = {at: leaf for n in columns if n not in coded for at, leaf in stored[n].items()}
        in_96_bits = [
            name
            for name, each in stored.items()
            if any(leaf.physical_type == "INT96" for leaf in each.values())
        ]
        for group in range(file.num_row_groups):
            if skip >= (rows := file.metadata.row_group(group).num_rows):
                skip -= rows
                continue
            row_bytes = _row_bytes(path, file.metadata, group, leaves, max(longest_row, ROW_BYTES))
            size = max(1, min(most_rows, int(BATCH_BYTES / max(1, row_bytes))))
            decoded = file.iter_batches(size, [group], columns, use_threads=False)
            if in_96_bits:
                decoded = _with_far_times(decoded, path, size, group, in_96_bits)
            for batch in decoded:
                if skip < batch.num_rows:
                    parts = _fitting_with_texts(batch.slice(skip), coded)
                    yield from parts if with_codes else (_with_texts(p, coded) for p in parts)
                skip = max(0, skip - batch.num_rows)


def _leaves(schema: Any, name: str) -> dict[int, Any]:
    """Return the stored columns that make up a column, by number."""
    return {at: leaf for at, leaf in enumerate(schema) if f"{leaf.path}.".startswith(f"{name}.")}


def _is_coded(metadata: Any, *leaves: int) -> bool:
    """Tell whether nearly all of a column is stored as numbers in a dictionary."""
    chunks = (metadata.row_group(at).column(leaves[0]) for at in range(metadata.num_row_groups))
    return len(leaves) == 1 and all(
        chunk.total_uncompressed_size < _CODE_BYTES * chunk.num_values
        and chunk.has_dictionary_page
        and not any("DELTA" in encoding for encoding in chunk.encodings)
        for chunk in chunks
    )


def _fitting_with_texts(batch: Any, coded: list[str]) -> Iterator[Any]:
    """Yield as many rows at a time as memory allows, once texts have replaced their numbers."""
    compute = require("pyarrow.compute", "arrow")
    lengths = (compute.binary_length(batch[name].dictionary) for name in coded)
    longest = sum(compute.max(each).as_py() or 0 for each in lengths)
    size = max(1, BATCH_BYTES // max(1, longest))
    return (batch.slice(start, size) for start in range(0, batch.num_rows, size))


def _with_texts(batch: Any, coded: list[str]) -> Any:
    for name in coded:
        at = batch.schema.get_field_index(name)
        batch = batch.set_column(at, name, batch[name].dictionary_decode())
    return batch


def _row_bytes(path: Path, metadata: Any, group: int, leaves: dict[int, Any], limit: int) -> float:
    """Estimate the size of a decoded row, which dictionaries and runs hide from the file's size."""
    chunks = metadata.row_group(group)
    largest = usual = 0.0
    for at, leaf in leaves.items():
        chunk = chunks.column(at)
        values = chunk.num_values / chunks.num_rows
        fixed = values * max(_VALUE_BYTES, leaf.length or 0)
        own = max(fixed, chunk.total_uncompressed_size / chunks.num_rows)
        longest = mean = 0.0
        may_be_large = chunk.total_uncompressed_size * chunk.num_values > BATCH_BYTES / len(leaves)
        if leaf.physical_type == "BYTE_ARRAY" and may_be_large and own <= limit:
            rows = max(1, min(_ROWS_PROBED, int(BATCH_BYTES / own)))
            longest, mean = _repeated_lengths(path, metadata, group, at, rows)
        largest += max(own, values * longest)
        usual += max(own, values * mean)
    if usual > limit:
        raise Error(
            f"The rows of {path} would take about {usual / 2**20:,.0f} MiB each in memory. Read "
            "fewer columns or, if you trust the file, pass a larger max_line_bytes=."
        )
    return largest


def _repeated_lengths(
    path: Path, metadata: Any, group: int, at: int, rows: int
) -> tuple[float, float]:
    """Return the longest and the mean length of texts that are stored once for many rows."""
    arrow, compute = require("pyarrow", "arrow"), require("pyarrow.compute", "arrow")
    chunk = metadata.row_group(group).column(at)
    if not any("DICTIONARY" in name or name == "DELTA_BYTE_ARRAY" for name in chunk.encodings):
        return 0, 0
    # The first rows bring the whole dictionary. Of shared prefixes they are only a sample.
    as_dictionary = None if any("DELTA" in name for name in chunk.encodings) else [at]
    with opened(path, metadata=metadata, read_dictionary=as_dictionary) as file:
        # Unlike the file's own method, this can name any one leaf.
        for batch in file.reader.iter_batches(rows, [group], [at], use_threads=False):
            texts = batch.column(0)
            while arrow.types.is_nested(texts.type):
                texts = texts.field(0) if arrow.types.is_struct(texts.type) else texts.values
            texts = getattr(texts, "dictionary", getattr(texts, "storage", texts))
            if len(texts) > texts.null_count:
                if not str(texts.type).endswith(("string", "binary")):
                    return (texts.nbytes / len(texts),) * 2
                lengths = compute.binary_length(texts)
                return compute.max(lengths).as_py(), compute.mean(lengths).as_py()
    return 0, 0


def _with_far_times(
    decoded: Iterator[Any], path: Path, size: int, group: int, names: list[str]
) -> Iterator[Any]:
    """Put right the 96-bit times outside 1677 to 2262, which wrap round as nanoseconds."""
    with opened(path, coerce_int96_timestamp_unit="us") as file:
        again = file.iter_batches(size, [group], names, use_threads=False)
        for batch, coarse in zip(decoded, again, strict=True):
            yield from _unwrapped(batch, coarse)


def _unwrapped(batch: Any, coarse: Any) -> Iterator[Any]:
    """Take microseconds where times have wrapped, and split a batch that also has finer ones."""
    arrow, compute = require("pyarrow", "arrow"), require("pyarrow.compute", "arrow")
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    for name in coarse.schema.names:
        far = fine = False
        for nanos, micros in zip(_ticks(batch[name]), _ticks(coarse[name]), strict=True):
            if not nanos.equals(micros):
                gaps = compute.abs(compute.subtract(compute.divide(nanos, 1000), micros))
                far = far or compute.max(gaps).as_py() > 1
                fine = fine or not compute.multiply(micros, 1000).equals(nanos)
        if far and fine and len(batch) > 1:
            half = len(batch) // 2
            yield from _unwrapped(batch[:half], coarse[:half])
            yield from _unwrapped(batch[half:], coarse[half:])
            return
        if far:
            columns[name] = coarse[name]
    yield arrow.record_batch(columns)


def _ticks(array: Any) -> Iterator[Any]:
    """Yield the timestamps in an array, however nested, as integers."""
    types = require("pyarrow", "arrow").types
    if types.is_timestamp(array.type):
        yield array.cast("int64")
    elif types.is_struct(array.type):
        for field in array.flatten():
            yield from _ticks(field)
    elif types.is_nested(array.type):
        yield from _ticks(array.values if types.is_map(array.type) else array.flatten())
