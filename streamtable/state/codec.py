"""State as MessagePack, keeping each value's type and never running stored code.

This is a storage format: whatever has been written must always be read the same.

- None, bools, 64-bit integers, floats, text and bytes stand for themselves. An array is a tuple,
  and a MessagePack timestamp is a datetime in `datetime.UTC`.
- Anything else, and a long tuple, is `{tag: [run, ...]}`. The runs together hold the items that
  the value is made of. Tags and items are given in `kinds`, `library_kinds` and `user_types`.
- A run is an array of items. Unless it is short and the only one, it is wrapped in extension 0,
  which is decoded only when reached, so that no call into msgspec keeps other threads waiting.
- Tagged values are numbered from 0 in the order in which they end. `{"ref": number}` is that same
  object again. It has no number of its own.
"""

import math
import re
import struct
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import reduce
from itertools import chain, islice
from operator import iadd, length_hint
from types import GenericAlias, NoneType
from typing import Any

import msgspec

from streamtable.state.kinds import (
    KINDS,
    Kind,
    UnreadableError,
    UnstorableError,
    unstorable,
)
from streamtable.state.library_kinds import LIBRARY_KINDS, library_kind
from streamtable.state.pauses import in_parts
from streamtable.state.user_types import unknown_class
from streamtable.types.errors import brief

__all__ = ["Codec", "Kind", "UnreadableError", "UnstorableError"]

# Only writing goes by these limits, so they may change.
_INLINE_BYTES = 1024
_RUN_ITEMS = 1024
_RUN_BYTES = 32_768
_PLAIN_ITEMS = 32_768
_PLAIN_BYTES = 1_000_000
_PLAIN_DEPTH = 8
_SAMPLE_STEP = 37
_DEEPEST = 250  # so that reading, which takes more of the stack, does not run out of it

_SIMPLE = frozenset({NoneType, bool, int, float, str, bytes})
_PLAIN = _SIMPLE | {tuple, datetime}
_READY = _PLAIN - {tuple}
_ENDLESS = "a value that contains itself, or is nested too deeply"
_MAYBE_NAN = re.compile(rb"\xcb[\x7f\xff](?!\xf0\0{6})[\xf0-\xff]")

_FEW = 16  # an array of fewer items has a head of one byte
_SHORT_ARRAYS = [bytes([0x90 + length]) for length in range(_FEW)]
_long_array = struct.Struct(">BI").pack
_extension = struct.Struct(">BIB").pack


def _tuples_of_simple(depth: int) -> Any:
    simple: Any = int | float | str | bool | None  # msgspec allows no bytes or times beside text
    return GenericAlias(tuple, (simple | _tuples_of_simple(depth - 1) if depth else simple, ...))


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(ext_hook=lambda _, run: run).decode  # uncopied
_decode_simple = msgspec.msgpack.Decoder(_tuples_of_simple(3)).decode


class Codec:
    """Writes and reads values of the common classes, and of `more`. Threads may share one."""

    def __init__(self, more: Mapping[type, Kind] | None = None) -> None:
        self._kinds = {**KINDS, **(more or {})}
        self._by_tag = {
            tag: kind
            for kind in chain(LIBRARY_KINDS.values(), self._kinds.values())
            for tag in (kind.tag, *kind.aliases)
        }

    def dumps(self, value: Any) -> bytes:
        """Return the bytes for a value, or raise `UnstorableError`.

        An object that is in it twice comes back as one.
        """
        try:
            return _Writer(self._kinds).write(value)
        except RecursionError:
            raise UnstorableError(_ENDLESS) from None

    def loads(self, data: bytes | memoryview) -> Any:
        """Return the value for what `dumps` gave, or raise `UnreadableError`."""
        return self.read(_decode(data))

    def read(self, decoded: Any) -> Any:
        """Do as `loads` does for decoded MessagePack, in which any run may still be bytes."""
        return _Reader(self._by_tag).read(decoded)


class _Writer:
    """One call of `dumps`. It joins the pieces itself, as a large `join` releases the GIL."""

    def __init__(self, kinds: Mapping[type, Kind]) -> None:
        self._kinds = kinds
        self._heads: dict[type, tuple[bytes, Kind]] = {}
        self._numbers: dict[int, int | None] = {}  # by id; None until the value has ended
        self._ended: list[Any] = []  # kept alive, so that no other object gets the same id

    def write(self, value: Any) -> bytes:
        cls = type(value)
        if cls in _SIMPLE or (cls is datetime and value.tzinfo is UTC and not value.fold):
            try:
                return _encode(value)
            except (OverflowError, UnicodeError):
                pass
        key = id(value)
        if key in self._numbers:
            if (number := self._numbers[key]) is None:
                raise UnstorableError(_ENDLESS)
            return _encode({"ref": number})
        head, kind = self._heads.get(cls) or self._learn(value)
        if cls is not tuple:
            self._numbers[key] = None
            if len(self._numbers) - len(self._ended) > _DEEPEST:
                raise UnstorableError(_ENDLESS)
        runs = self._runs(value if cls is tuple or cls is list else kind.split(value))
        if len(runs) > 1 or len(runs[0]) > _INLINE_BYTES:
            pieces = [head, _array_head(len(runs))]
            for run in runs:
                pieces += _extension(0xC9, len(run), 0), run
            written = b"".join(pieces)
        elif cls is tuple:
            return runs[0]
        else:
            written = head + b"\x91" + runs[0]
        self._numbers[key] = len(self._ended)
        self._ended.append(value)
        return written

    def _learn(self, value: Any) -> tuple[bytes, Kind]:
        cls = type(value)
        kind = self._kinds.get(cls) or library_kind(cls)
        if kind is None:
            raise unstorable(value)
        self._heads[cls] = b"\x81" + _encode(kind.tag), kind
        return self._heads[cls]

    def _runs(self, items: Any) -> list[bytes]:
        """Return the runs that hold some items. There is at least one."""
        if type(items) is not tuple and type(items) is not list:
            items = iter(items)
            first = list(islice(items, _FEW))
            if len(first) == _FEW:
                return self._long_runs(chain(first, items))
            items = first
        if len(items) >= _FEW:
            return self._part(items) if len(items) <= _RUN_ITEMS else self._long_runs(items)
        for item in items:
            if type(item) not in _SIMPLE:
                break
        else:
            try:
                return [_encode(items)]
            except (OverflowError, UnicodeError):
                pass
        pieces = [_SHORT_ARRAYS[len(items)]]
        for item in items:
            pieces.append(self.write(item))
        return [b"".join(pieces)]

    def _long_runs(self, items: Iterable[Any]) -> list[bytes]:
        return [run for part in in_parts(items, _RUN_ITEMS) for run in self._part(part)]

    def _part(self, items: Sequence[Any]) -> list[bytes]:
        plain = _is_plain(items)
        if plain:
            with suppress(OverflowError, UnicodeError):
                if len(run := _encode(items)) <= _PLAIN_BYTES:
                    return [run]
                plain = None
        if plain is None and (half := len(items) // 2):
            return self._part(items[:half]) + self._part(items[half:])
        runs: list[list[bytes]] = [[]]
        size = 0
        for item in items:
            if size > _RUN_BYTES:
                runs.append([])
                size = 0
            runs[-1].append(piece := self.write(item))
            size += len(piece)
        return [b"".join([_array_head(len(pieces)), *pieces]) for pieces in runs]


def _array_head(length: int) -> bytes:
    return _SHORT_ARRAYS[length] if length < _FEW else _long_array(0xDD, length)


def _is_plain(items: Sequence[Any]) -> bool | None:
    """Tell whether msgspec can write these as they are. None means too much for one call."""
    room = _PLAIN_ITEMS
    for _ in range(_PLAIN_DEPTH):
        classes = set(map(type, items))
        if not classes <= _PLAIN:
            return False
        if datetime in classes and any(
            item.tzinfo is not UTC or item.fold for item in items if type(item) is datetime
        ):
            return False
        if tuple not in classes:
            text = sum(map(length_hint, items[::_SAMPLE_STEP])) * _SAMPLE_STEP  # a guess will do
            return True if text <= _PLAIN_BYTES else None
        if len(classes) > 1:
            items = [item for item in items if type(item) is tuple]
        room -= sum(map(len, items))
        if room < 0:
            return None
        items = reduce(iadd, items, [])
    return False


class _Reader:
    """One call of `loads`."""

    def __init__(self, by_tag: Mapping[str, Kind]) -> None:
        self._by_tag = by_tag
        self._ended: list[Any] = []

    def read(self, stored: Any) -> Any:
        cls = type(stored)
        if cls is list:
            return tuple(self._items(stored))
        if cls is not dict:
            return stored if stored == stored else math.nan  # as a key, only this NaN is found
        [(tag, runs)] = stored.items()
        if tag == "ref":
            return self._ended[runs]
        if (kind := self._by_tag.get(tag)) is None:
            raise unknown_class(tag, self._by_tag) or UnreadableError(
                f"values stored as {brief(tag)}, which this version of streamtable does not know. "
                "Use the version that wrote it"
            )
        items: list[Any] = []
        for run in runs:
            if type(run) is list:
                items += self._items(run)
            else:
                items += _simple_items(run) or self._items(_decode(run))
        self._ended.append(value := kind.join(items))
        return value

    def _items(self, run: Iterable[Any]) -> list[Any]:
        items = []
        for item in run:
            items.append(item if type(item) in _READY and item == item else self.read(item))
        return items


def _simple_items(run: memoryview) -> tuple[Any, ...] | None:
    """Return a run's items, if msgspec can make them just as they were."""
    try:
        items: tuple[Any, ...] = _decode_simple(run)
    except msgspec.ValidationError:
        return None
    return None if _MAYBE_NAN.search(run) else items
