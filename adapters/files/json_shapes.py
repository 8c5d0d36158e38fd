"""Tells quickly whether the first rows of JSON Lines stand for all of a sample."""

from types import NoneType
from typing import Annotated, Any

import msgspec

from streamtable.adapters.files.json_values import is_spelled_time
from streamtable.adapters.files.numerals import EXACT_BELOW
from streamtable.adapters.files.options import ReadOptions
from streamtable.connect import Row

_SLICE_BYTES = 64 * 1024
_MOST_KEYS = 100
_EXACT_FLOAT = Annotated[float, msgspec.Meta(gt=-EXACT_BELOW, lt=EXACT_BELOW)]


def stand_for_all(rows: list[Row], data: bytes, options: ReadOptions) -> bool:
    """Tell whether the lines that start with these rows have no other key, and no other type.

    That takes a fifth of the time of studying them, which blocks the event loop.
    """
    if len(data) <= _SLICE_BYTES or data.count(b"\n", 0, _SLICE_BYTES) < len(rows):
        return False
    try:
        decode, start = msgspec.json.Decoder(_shape(rows, options)).decode_lines, 0
        while end := data.rfind(b"\n", start, start + _SLICE_BYTES) + 1:
            decode(data[start:end])
            start = end
    except (ValueError, RecursionError):
        return False
    return b"\n" not in data[start:]


def _shape(values: list[Any], options: ReadOptions) -> Any:
    """Return the annotation of values like these. Where they need study, none but null fits it."""
    kinds = set(map(type, values)) - {NoneType}
    if kinds == {dict}:
        objects = [value for value in values if value is not None]
        keys = dict.fromkeys(key for each in objects for key in each)
        if len(keys) > _MOST_KEYS:
            return None
        names = {f"f{at}": key for at, key in enumerate(keys)}
        fields = [
            (name, _shape([each.get(key) for each in objects], options), None)
            for name, key in names.items()
        ]
        shape = msgspec.defstruct("Row", fields, rename=names, forbid_unknown_fields=True, gc=False)
        return shape | None
    if kinds == {str}:
        first = next(filter(None, values), None)
        return None if first is None or is_spelled_time(first, options) else str | None
    if kinds in ({float}, {int, float}):
        return _EXACT_FLOAT | None
    return kinds.pop() | None if kinds in ({int}, {bool}) else None
