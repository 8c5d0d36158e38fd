"""Operators that put rows in order: `sort` and `top`."""

import heapq
import operator
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from streamtable.codegen.chain import PAUSE
from streamtable.codegen.scope import Scope
from streamtable.expr import tree
from streamtable.expr.code import tuple_of
from streamtable.expr.compiler import Value
from streamtable.expr.signatures import ORDERED
from streamtable.operators.base import Operator, Work
from streamtable.operators.peers import write_peer_check
from streamtable.plan import flow, groups
from streamtable.state.pauses import PAUSE_ROWS
from streamtable.types.timestamps import END, START

_RUN_ROWS = 8192
_by_order = operator.itemgetter(0)


def any_order(values: Any) -> list[tuple[bool, str, Any]]:
    """Order any value or tuple of them: NaN after numbers, nulls last, and unlike types apart."""
    return [
        (False, "" if value == value else " NaN", value if value == value else 0)
        if isinstance(value, int | float)
        else (
            value is None,
            type(value).__name__,
            value if isinstance(value, ORDERED.classes) else repr(value),
        )
        for value in (values if isinstance(values, tuple) else (values,))
    ]


def _write_order(
    owner: Operator[Any], row: Scope, terms: tuple[tree.Term, ...], descending: bool
) -> str:
    """Return code for a value to sort by, with nulls and NaNs last in either direction."""
    parts = []
    for term in terms:
        value = row.compiler.store(row.compiler.checked(term, ORDERED, "ordering"))
        write_peer_check(owner, value, operator.lt, f"ordering by {term}")
        real = " and ".join([*value.present, f"{value.code} == {value.code}"])
        present = row.code.assign(real)
        parts += [present if descending else f"not {present}", f"{value.code} if {present} else 0"]
    return tuple_of(parts)


class Sort(Operator[flow.Sort]):
    """Sorts runs of rows as they fill and merges them at the end, so no one step is long."""

    STATE = ("runs",)
    ADVICE = "sort keeps every row until the end: filter or aggregate first."

    def setup(self) -> None:
        self.runs: list[list[tuple[Any, Any]]] = []

    def write(self, side: int, row: Scope) -> None:
        order = _write_order(self, row, self.node.keys, self.node.descending)
        self.code.add(f"self.hold({order}, {self.output.pack(replace(row, mark=None))})")

    def hold(self, order: Any, row: Any) -> None:
        """Keep a row until the end."""
        if not self.runs or len(self.runs[-1]) == _RUN_ROWS:
            self._sort_last_run()
            self.runs.append([])
            self.timers.set(END)
        self.runs[-1].append((order, row))

    def on_timer(self, namespace: int, time: int, keys: Iterable[Any]) -> Work:
        self._sort_last_run()
        runs, self.runs = self.runs, []
        for _, row in heapq.merge(*runs, key=_by_order, reverse=self.node.descending):
            self.out.append(row)
            if len(self.out) >= PAUSE_ROWS:
                yield

    def output_watermark(self) -> int:
        return START

    def state_size(self) -> int:
        return sum(map(len, self.runs))

    def _sort_last_run(self) -> None:
        if self.runs:
            self.runs[-1].sort(key=_by_order, reverse=self.node.descending)


class Top(Operator[groups.Top]):
    """Keeps the best rows so far of each window. Sorting is stable, so ties keep their order.

    Attributes:
        leaders: By the windows' last instants, then by key.
    """

    STATE = ("leaders",)

    def setup(self) -> None:
        self.leaders: dict[int, dict[Any, list[tuple[Any, Any]]]] = {}

    def write(self, side: int, row: Scope) -> None:
        order = _write_order(self, row, (self.node.by,), True)
        key = row.key(self.node.keys.values()).code
        self.code.add(f"self.hold({row.time}, {key}, {order}, {self.ports[0].held.pack(row)})")

    def write_helpers(self) -> None:
        code = self.code
        with (
            self.kernel("emit", "rows, time"),
            code.block("for rank, (_, row) in enumerate(rows, 1)"),
        ):
            row = replace(self.ports[0].held.unpack(code, "row"), time="time")
            if self.node.rank is not None:
                row = row.with_values({self.node.rank: Value("rank", int)})
            self.write_result(row)
            code.add(PAUSE)

    def hold(self, time: int, key: Any, order: Any, row: Any) -> None:
        """Let a row compete."""
        if time not in self.leaders:
            self.leaders[time] = {}
            self.timers.set(time + 1)
        rows = self.leaders[time].setdefault(key, [])
        rows.append((order, row))
        if len(rows) > 2 * self.node.rows + 16:
            rows[:] = self._best(rows)

    def on_timer(self, namespace: int, time: int, keys: Iterable[Any]) -> Work:
        for rows in self.leaders.pop(time - 1).values():
            yield from self.functions["emit"](self, self._best(rows), time - 1)

    def state_size(self) -> int:
        return sum(len(rows) for by_key in self.leaders.values() for rows in by_key.values())

    def _best(self, rows: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        if self.ports[0].shape.merged:  # then the order of arrival is a matter of chance
            rows = sorted(rows, key=lambda item: any_order(item[1]))
        return sorted(rows, key=_by_order, reverse=True)[: self.node.rows]
