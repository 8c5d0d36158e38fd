"""Where generated code finds a row's values: in a queue's layout, and in a kernel's variables."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from streamtable.expr import tree
from streamtable.expr.checking import Columns
from streamtable.expr.code import Code, tuple_of
from streamtable.expr.compiler import Compiler
from streamtable.expr.values import NULL, Value
from streamtable.plan.grid import Grid
from streamtable.types.parts import Parts, Picks, shown
from streamtable.types.records import attribute
from streamtable.types.schema import Row
from streamtable.types.timestamps import START, to_datetime


@dataclass(frozen=True)
class Scope:
    """One row at one point of a kernel.

    Attributes:
        columns: The columns that have code of their own.
        rest: In an open table, the dict that holds all others, apart from those `dropped`.
        time: Code for the row's time.
        mark: The variable with its input's watermark as it arrived; None for a result.
        behind: A variable that says whether `time` is before `mark`, if there is one.
        reached: The variable with the watermark after it, if that moves in this kernel.
        known: The values of aggregations and context terms, where the operator has them.
        windows: The windows whose last instants are the rows' times.
        id: In an updating table, code for the row's id.
    """

    code: Code
    columns: Mapping[str, Value]
    rest: str | None = None
    dropped: frozenset[str] = frozenset()
    time: str = ""
    mark: str | None = None
    behind: str | None = None
    reached: str | None = None
    known: Mapping[tree.Term, Value] = field(default_factory=dict)
    windows: Grid | None = None
    id: str | None = None

    @functools.cached_property
    def compiler(self) -> Compiler:
        """The compiler for expressions over this row."""
        return Compiler(self.code, self._leaf)

    @property
    def mark_or_start(self) -> str:
        """Code for the row's watermark; a result is judged by the operator's alone."""
        return self.mark or self.code.bind(START, "start")

    @property
    def is_behind(self) -> str | None:
        """Code that tests whether the row is behind its watermark, unless it cannot be."""
        return self.mark and (self.behind or f"{self.time} < {self.mark}")

    def column(self, name: str) -> Value:
        """Return a column's value."""
        return self.compiler.stored(tree.Column(name))

    def select(self, outputs: tree.Named, keep: bool = False) -> "Scope":
        """Compute columns, in place of these or beside them."""
        self.compiler.share(*outputs.values())
        made = {name: self.compiler.stored(term) for name, term in outputs.items()}
        return self.with_values(made) if keep else replace(self, columns=made, rest=None)

    def with_values(self, values: Mapping[str, Value]) -> "Scope":
        """Add or replace columns."""
        dropped = self.dropped.difference(values)
        return replace(self, columns={**self.columns, **values}, dropped=dropped)

    def drop(self, names: Iterable[str]) -> "Scope":
        """Remove columns."""
        dropped = self.dropped.union(names)
        kept = {name: value for name, value in self.columns.items() if name not in dropped}
        return replace(self, columns=kept, dropped=dropped)

    def key(self, terms: Iterable[tree.Term]) -> Value:
        """Compute a dict key: the only term's value, or a tuple. It is null if any part is."""
        return self.key_of(map(self.compiler.stored, terms))

    def key_of(self, values: Iterable[Value]) -> Value:
        """As `key`, for values that are in variables already."""
        parts = list(map(self._one_nan, values))
        if len(parts) <= 1:
            return parts[0] if parts else Value("()", tuple)
        nulls = tuple(name for part in parts for name in part.nulls)
        return Value(self.code.assign(tuple_of([part.code for part in parts]), "key"), tuple, nulls)

    def as_dict(self, order: Iterable[str] | None = None) -> str:
        """Return code for a new dict of the row."""
        bind = self.code.bind
        names = self.columns if order is None else order
        items = [f"{bind(name, 'name')}: {self.columns[name].or_none}" for name in names]
        if self.rest is not None and self.dropped:
            items.insert(0, f"**{bind(_without, 'without')}({self.rest}, {bind(self.dropped)})")
        elif self.rest is not None:
            items.insert(0, f"**{self.rest}")
        return "{" + ", ".join(items) + "}"

    def _one_nan(self, value: Value) -> Value:
        """Make every NaN the same object, which a dict takes for the same key."""
        if value.type not in (float, object):
            return value
        nan = self.code.bind(math.nan, "nan")
        name = self.code.assign(f"{value.code} if {value.code} == {value.code} else {nan}", "key")
        return Value(name, value.type, (name,) if value.nulls else ())

    def _leaf(self, term: tree.Term) -> Value:
        bind = self.code.bind
        if term in self.known:
            return self.known[term]
        if isinstance(term, tree.Column):
            if term.name in self.columns:
                return self.columns[term.name]
            if term.name in self.dropped:
                return NULL
            return Value.nullable(self.code.assign(f"{self.rest}.get({bind(term.name, 'name')})"))
        if term == tree.IS_FINAL:
            return Value("(not self.provisional)", bool)
        if term == tree.ROW_NANOSECONDS:
            return Value(self.time, int)
        if term == tree.ROW_TIME:
            return Value(self.code.assign(f"{bind(to_datetime, 'call')}({self.time})"), datetime)
        assert self.windows is not None
        bounds = bind(functools.lru_cache(16)(self.windows.bounds), "bounds")
        side = int(term == tree.WINDOW_END)
        return Value(self.code.assign(f"{bounds}({self.time})[{side}]"), datetime)


def key_variables(code: Code, kinds: Mapping[str, type]) -> tuple[str, dict[str, Value]]:
    """Return the target to unpack a key into, and its parts as columns."""
    names = [code.variable("key") for _ in kinds]
    columns = dict(zip(kinds, map(Value.nullable, names, kinds.values()), strict=True))
    return names[0] if len(names) == 1 else tuple_of(names), columns


def _write_picked(code: Code, row: str, parts: type[Parts]) -> dict[str, Value]:
    """Write the reading of an open table's columns from a row that is `parts` or a dict."""
    columns = {name: Value.nullable(code.variable("c")) for name in parts.places}
    for name, (place, _) in parts.places.items():
        target = columns[name].code
        with code.fork(f"type({row}) is {code.bind(parts, 'parts')}", f"{target} = {row}.{place}"):
            code.add(f"{target} = {row}.get({code.bind(name, 'name')})")
    return columns


def _rows_in_runs(runs: list[Any]) -> int:
    return sum([len(run.rows) for _, run in runs])


def _without(row: Row, names: frozenset[str]) -> Row:
    return {name: value for name, value in row.items() if name not in names}


@dataclass(frozen=True)
class Layout:
    """How rows are kept in a queue or a buffer.

    A row is a tuple of its columns (an open table's are one dict), then, if `timed`, its time
    and its input's watermark as it arrived. A row `from_source` is a record or a dict, and a
    `bare` one is the value of its only column. A row of an updating table is `identified`: it
    ends with its id, and its time is that of its `Delta`. If it is `anonymous`, that id is None.
    A queue may have its rows `in_runs`: see `operators/runs.py`. A source's records may have
    `picks`. Rows that only a sink of dicts will read may be made `as_dicts` from the start.
    """

    columns: Columns
    timed: bool = False
    from_source: bool = False
    bare: bool = False
    identified: bool = False
    anonymous: bool = False
    in_runs: bool = False
    as_dicts: bool = False
    picks: Picks = field(default_factory=Picks, compare=False)

    @property
    def count(self) -> Callable[[Any], int]:
        """What gives the number of rows in a batch's `rows`."""
        return _rows_in_runs if self.in_runs else len

    @property
    def width(self) -> int:
        """The number of values that hold a row's columns."""
        return 1 if self.columns is None else len(self.columns)

    @classmethod
    def holding(cls, scope: Scope, timed: bool = False) -> "Layout":
        """Return the layout that keeps all of a scope's columns."""
        kinds = {name: value.type for name, value in scope.columns.items()}
        return cls(None if scope.rest else kinds, timed, identified=scope.id is not None)

    def unpack(self, code: Code, row: str) -> Scope:
        """Write the code that takes a row apart."""
        count, time, mark, id = self.width, "", None, None
        if self.from_source:
            names = (
                [row] if self.columns is None else [f"{row}.{attribute(n)}" for n in range(count)]
            )
        else:
            names = [code.variable("c") for _ in range(count)]
            if self.timed:
                time, mark = code.variable("time"), code.variable("mark")
            hidden = [time, mark] if mark else []
            if self.identified:
                time, mark, id = "batch.time", "batch.mark", code.variable("id")
                hidden = [id]
            code.add(f"{self._together([*names, *hidden])} = {row}")
        scope = replace(self.in_variables(code, names), time=time, mark=mark, id=id)
        if self.picks.row is not None:
            scope = Scope(code, _write_picked(code, row, self.picks.row), rest=row)
        nested = {n: replace(scope.column(n), parts=cls) for n, cls in self.picks.columns.items()}
        return scope.with_values(nested) if nested else scope

    def in_variables(self, code: Code, names: Sequence[str]) -> Scope:
        """Return the row whose columns, or whose one dict, these hold."""
        if self.columns is None:
            return Scope(code, {}, rest=names[0])
        values = map(Value.nullable, names, self.columns.values())
        return Scope(code, dict(zip(self.columns, values, strict=True)))

    def values_of(self, scope: Scope) -> list[str]:
        """Return code for the values that hold a row's columns."""
        if self.columns is None:
            return [scope.as_dict()]
        return [scope.column(name).code for name in self.columns]

    def pack(self, scope: Scope) -> str:
        """Return code for the row that `scope` holds."""
        if self.as_dicts:
            return scope.select({n: tree.Column(n) for n in self.columns or ()}).as_dict()
        parts = self.values_of(scope)
        if self.identified:
            return tuple_of([*parts, f"{None if self.anonymous else scope.id}"])
        return self._together([*parts, scope.time, scope.mark_or_start] if self.timed else parts)

    def as_dict(self, row: Any) -> Row:
        """Return a row as users see it."""
        if self.columns is None:
            return {n: shown(v) for n, v in (shown(row) if self.from_source else row[0]).items()}
        if self.from_source:
            return {name: shown(getattr(row, attribute(n))) for n, name in enumerate(self.columns)}
        return dict(zip(self.columns, row, strict=False))

    def _together(self, parts: list[str]) -> str:
        return parts[0] if self.bare else tuple_of(parts)
