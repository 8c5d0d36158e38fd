"""Turns the messages of pgoutput, version 1, into steps of edits. It does no I/O."""

import struct
from collections.abc import Callable, Iterator
from typing import Any

from streamtable.adapters.postgres.tables import Fault, Followed, OutdatedError
from streamtable.adapters.postgres.values import UNFIT, Parse
from streamtable.connect.edits import Clear, Delete, Update

_KEEPALIVE, _BEGIN, _COMMIT, _RELATION, _INSERT, _UPDATE, _DELETE, _TRUNCATE = b"kBCRIUDT"
_NEW, _TEXT, _NULL = b"Ntn"
# Offsets in a message, which has 25 bytes of the replication protocol's before pgoutput's.
_KIND, _OID, _FIRST_TUPLE, _END_LSN, _KEEPALIVE_LSN, _REPLY_WANTED = 25, 26, 30, 35, 1, 17
_TUPLE_HEAD = 3  # its kind, and its number of columns
# What a value of under 256 bytes starts with, before its length. No text has a zero byte in it.
_SHORT_TEXT = b"t\0\0\0"

_int16, _int32, _int64 = (struct.Struct(form).unpack_from for form in (">H", ">I", ">Q"))


class Transactions:
    """Gathers the changes of one connection.

    Attributes:
        steps: The finished transactions, for the caller to take.
        faults: The values that were unfit, for the caller to take.
        reply_wanted: The server has asked for a sign of life.
        described: It has described a table, as it does before the first change after ALTER TABLE.
    """

    def __init__(self, tables: list[Followed], step: Callable[..., Any], lsn: int) -> None:
        self.steps: list[Any] = []
        self.faults: list[Fault] = []
        self.reply_wanted = self.described = False
        self._tables, self._step = tables, step
        self._places = {oid: at for at, table in enumerate(tables) for oid in table.found.oids}
        self._relations: dict[int, _Relation | None] = {}
        self._edits: list[list[Any]] = [[] for _ in tables]
        self._begun = False
        self._lsn, self._last_commit = lsn, b""

    @property
    def lsn(self) -> int:
        """Where to resume after the finished transactions."""
        return max(self._lsn, _int64(self._last_commit, _END_LSN)[0] if self._last_commit else 0)

    def read(self, messages: Iterator[bytes]) -> bool:
        """Take messages until they end or there are `faults`, and tell whether any are left."""
        relations, edits, step, steps = self._relations, self._edits, self._step, self.steps
        for data in messages:
            kind = _KEEPALIVE if data[0] == _KEEPALIVE else data[_KIND]
            if kind == _INSERT or kind == _UPDATE or kind == _DELETE:  # noqa: SIM109 - it is faster
                relation = relations[_int32(data, _OID)[0]]
                if relation is None:
                    continue
                if data[_FIRST_TUPLE] == _NEW:
                    try:
                        edits[relation.place].append(relation.whole_row(data))
                        continue
                    except UNFIT:
                        pass
                edits[relation.place] += relation.edits(data, self.faults)
                if self.faults:
                    return True
            elif kind == _BEGIN:
                self._begun = True
            elif kind == _COMMIT:
                self._begun, self._last_commit = False, data
                if any(edits):
                    steps.append(step(*edits))
                    edits = self._edits = [[]] if len(edits) == 1 else [[] for _ in edits]
            elif kind == _KEEPALIVE:
                self.reply_wanted |= bool(data[_REPLY_WANTED])
                if not self._begun:  # so the position moves on while only other tables change
                    self._lsn = max(self._lsn, _int64(data, _KEEPALIVE_LSN)[0])
            elif kind == _RELATION:
                self._learn(data)
            elif kind == _TRUNCATE:
                self._truncate(data)
        return False

    def _learn(self, data: bytes) -> None:
        [oid] = _int32(data, _OID)
        place = self._places.get(oid)
        self._relations[oid] = None if place is None else _Relation(self._tables, place, data)
        self.described = True  # also of a table that is unknown: it may be a new partition

    def _truncate(self, data: bytes) -> None:
        [count] = _int32(data, _KIND + 1)
        oids = set(struct.unpack_from(f">{count}I", data, _KIND + 6))
        for table, edits in zip(self._tables, self._edits, strict=True):
            if table.found.oids[0] in oids or (oids >= table.found.leaves and table.found.leaves):
                edits[:] = [Clear()]
            elif not oids.isdisjoint(table.found.oids):
                raise OutdatedError(f"a partition of {table.found.name} has been truncated")


class _Relation:
    """Reads the changes of a table or partition, whose columns a Relation message has listed.

    Attributes:
        place: That of its table among the job's.
        whole_row: Returns the row of a message that has only a new one, with all its values.
    """

    def __init__(self, tables: list[Followed], place: int, data: bytes) -> None:
        self.place, self._table = place, tables[place]
        at = data.index(0, data.index(0, _OID + 4) + 1) + 2  # after two names and the identity
        [count], at = _int16(data, at), at + 2
        self._names: list[str] = []
        identity = set()
        for _ in range(count):
            end = data.index(0, at + 1)
            self._names.append(data[at + 1 : end].decode())
            if data[at] & 1:
                identity.add(self._names[-1])
            at = end + 9  # after its type and modifier
        parsers = self._table.parsers
        if not (identity >= set(self._table.key) and parsers.keys() <= set(self._names)):
            raise OutdatedError(f"{self._table.found.name} has been altered")
        self.whole_row = _row_reader(self._names, parsers)

    def edits(self, data: bytes, faults: list[Fault]) -> list[Any]:
        """Return the edits for any insert, update or delete."""
        table = self._table
        first, at = self._texts(data, _FIRST_TUPLE)
        if data[_KIND] == _INSERT and len(first) < len(table.parsers):
            raise OutdatedError(f"a row has come into the filter of {table.found.name} in part")
        key = tuple(table.values({name: first[name] for name in table.key}, faults).values())
        if data[_KIND] == _DELETE:
            return [Delete(key)]
        new = first if data[_FIRST_TUPLE] == _NEW else self._texts(data, at)[0]
        values = table.values(new, faults)
        if len(values) < len(table.parsers):
            return [Update(key, values)]
        return [Delete(key), tuple(map(values.get, table.parsers))]

    def _texts(self, data: bytes, at: int) -> tuple[dict[str, bytes | None], int]:
        """Return a tuple's columns that are read, and its end. Large, unchanged ones are absent."""
        texts: dict[str, bytes | None] = {}
        wanted, at = self._table.parsers, at + _TUPLE_HEAD
        for name in self._names:
            kind, at = data[at], at + 1
            if kind == _TEXT:
                start, at = at + 4, at + 4 + _int32(data, at)[0]
                if name in wanted:
                    texts[name] = data[start:at]
            elif kind == _NULL and name in wanted:
                texts[name] = None
        return texts, at


def _row_reader(names: list[str], parsers: dict[str, Parse]) -> Callable[[bytes], tuple[Any, ...]]:
    """Write the loop over a tuple's columns out flat. Only numbers go into the code."""
    scope: dict[str, Any] = {"int32": _int32, "short": _SHORT_TEXT}
    start, read = _FIRST_TUPLE + _TUPLE_HEAD, list(map(names.index, parsers))
    lines = [
        "def whole_row(data):",
        f" if len(cells := data[{start}:].split(short)) == {len(names) + 1}:",
        "  return " + "".join(f"parse{n}(cells[{n + 1}][1:]), " for n in read),
        f" at = {start}",
    ]
    for n, name in enumerate(names):
        if name in parsers:
            scope[f"parse{n}"] = parsers[name]
            lines += [
                f" if data[at] == {_TEXT}:",
                "  start = at + 5; at = start + int32(data, at + 1)[0]",
                f"  value{n} = parse{n}(data[start:at])",
                f" elif data[at] == {_NULL}: value{n} = None; at += 1",
                " else: raise ValueError('a value is left out')",
            ]
        else:
            lines.append(f" at += 5 + int32(data, at + 1)[0] if data[at] == {_TEXT} else 1")
    lines.append(" return " + "".join(f"value{n}, " for n in read))
    exec("\n".join(lines), scope)
    reader: Callable[[bytes], tuple[Any, ...]] = scope["whole_row"]
    return reader
