"""Each key's last row."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from streamtable.codegen.ordering import write_order
from streamtable.codegen.progress import Port
from streamtable.codegen.scope import Scope
from streamtable.expr.code import tuple_of
from streamtable.operators.tables.base import RowKeeper, TableOperator, now_of
from streamtable.plan import tables
from streamtable.state.contents import UNCOUNTED
from streamtable.state.pauses import Work, in_parts, pause_after, used_up
from streamtable.state.revised import Index, Revised


class Latest(RowKeeper[tables.Latest]):
    """Lets each row take its key's place. A row's id is its key."""

    KEEPS = "the last row of each key"
    ADVICE = "Each key is kept until it is deleted: pass delete= or ttl= to latest."

    @property
    def takes_early_results(self) -> bool:
        return True

    def setup(self) -> None:
        row = self.holding("output", self.node, self.output)
        self.rows = self.state.declare("rows", Revised[Any](row))

    def write_row(self, side: int, row: Scope) -> None:
        key, kept = self.write_kept(row)
        self.code.add(f"{self.code.hoist('self.rows.pending', 'rows')}[{key}] = {kept}")

    def write_kept(self, row: Scope) -> tuple[str, str]:
        """Write the computation of the row's key. Return that, and code for its row or None."""
        key = row.key(self.node.keys.values()).code
        kept = self.output.pack(replace(row, id=key))
        if self.node.delete is None:
            return key, kept
        return key, f"(None if {row.compiler.test(self.node.delete)} else {kept})"

    def current_rows(self) -> tuple[int, Iterable[Any]]:
        return len(self.rows.data), self.rows.data.values()

    def finish(self) -> Work:
        return self.give(self.rows)


class JudgedLatest(Latest):
    """With `by`, `reset` or `ttl`, looks at all of a step's rows before any takes its place.

    Attributes:
        marks: Each key's `by` and `reset_per` values. With `by`, they outlive a delete.
        scopes: With `reset`, the keys for each value of `reset_per`.
    """

    @classmethod
    def suits(cls, node: tables.Latest, ports: Sequence[Port]) -> bool:
        return (node.by, node.reset, node.ttl) != (None, None, None)

    @property
    def keeps(self) -> str:
        remembers_deleted = self.node.by is not None and self.node.delete is not None
        return self.KEEPS + ", and the by= of each deleted key" * remembers_deleted

    def setup(self) -> None:
        super().setup()
        self.marks = self.state.declare("marks", Revised[tuple[Any, Any]](UNCOUNTED))
        self.scopes = self.state.declare("scopes", Index(UNCOUNTED))
        self.expiry = self.declare_expiry(self.node.ttl, self._forget)
        self.arrivals: list[Any] = []
        self.resets: dict[Any, None] = {}
        self._last_mark: tuple[Any, Any] = None, None

    def start_lives(self, now: int) -> None:
        if self.expiry is not None:
            self.expiry.start_lives(chain(self.rows.data, self.marks.data), now)

    def state_size(self) -> int:
        return max(super().state_size(), len(self.marks.data))

    def write_row(self, side: int, row: Scope) -> None:
        node, code = self.node, self.code
        key, kept = self.write_kept(row)
        order = "None" if node.by is None else write_order(row, [node.by], True, self.types)
        scope = row.key(node.reset_per).code
        now = "0" if node.ttl is None else now_of(row)
        arrival = code.assign(tuple_of([key, kept, order, scope, now]), "arrival")
        code.add(f"hash(({key}, {scope}))")
        if node.reset is not None:
            code.add(f"if {row.compiler.test(node.reset)}: self.resets[{scope}] = None")
        code.add(f"self.arrivals.append({arrival})")

    def finish(self) -> Work:
        arrivals, resets = self.arrivals, self.resets
        self.arrivals, self.resets = [], {}
        for scope in resets:
            for keys in in_parts(self.scopes.data.get(scope, ())):
                self._forget(keys)
                yield from pause_after(keys)
        for part in in_parts(used_up(arrivals)):
            for arrival in part:
                self._judge(*arrival)
            yield from pause_after(part)
        if self.node.reset is not None:
            yield from self._update_scopes()
        yield from self.give(self.rows)
        yield from TableOperator.finish(self)

    def abandon(self) -> None:
        super().abandon()
        self.arrivals, self.resets = [], {}

    def _judge(self, key: Any, row: Any, order: Any, scope: Any, now: int) -> None:
        if self.expiry is not None:
            if self.expiry.is_over(key, now):
                self._forget([key])
            self.expiry.renew(key, now)
        if order is not None and (before := self.marks.get(key)) and order < before[0]:
            return
        self.rows.pending[key] = row
        if (order, scope) != self._last_mark:  # a snapshot's many rows share one
            self._last_mark = order, scope
        self.marks.pending[key] = None if row is None and order is None else self._last_mark

    def _forget(self, keys: list[Any]) -> None:
        nothing = dict.fromkeys(keys)
        self.rows.pending.update(nothing)
        self.marks.pending.update(nothing)

    def _update_scopes(self) -> Work:
        log = self.scopes.log(self.journal)
        for part in in_parts(self.marks.pending.items()):
            for key, mark in part:
                before = self.marks.data.get(key)
                if before and mark and before[1] == mark[1]:
                    continue
                if before:
                    self.scopes.set(before[1], key, None, log)
                if mark:
                    self.scopes.set(mark[1], key, True, log)
            yield from pause_after(part)
