"""The latest rows of several tables, side by side."""

from collections.abc import Sequence
from typing import Any

from streamtable.codegen.scope import Scope
from streamtable.expr.code import tuple_of
from streamtable.operators.base import WATERMARK_OF
from streamtable.operators.in_order import InOrder
from streamtable.operators.lifetimes import write_forget_if_expired, write_renew
from streamtable.plan import reactive
from streamtable.plan.base import Time
from streamtable.types.schema import Row
from streamtable.types.timestamps import END


class CombineLatest(InOrder[reactive.CombineLatest]):
    """Keeps each input's latest row for each key. Rows with no time come before all others."""

    ADVICE = (
        "Rows wait for the slowest table's watermark, and each key is kept for ever: see in "
        "job.stats() whether a watermark is stuck, or pass ttl= to group_by."
    )

    def setup(self) -> None:
        super().setup()
        self._waited_for = [port for port in self.ports if port.shape.time is not Time.ARRIVAL]
        self.ttl = self.state.ttl(self.node.ttl)
        self.latest = [
            self.state.table(f"latest {side}", content, self.ttl)
            for side, content in enumerate(self.rows)
        ]

    def horizon(self) -> int:
        """Rows of arrival time are in order as they come."""
        return min(map(WATERMARK_OF, self._waited_for), default=END)

    def start_lives(self, now: int) -> None:
        for table in self.latest if self.ttl.span is not None else ():
            for key in table.data:
                self.ttl.keep_until(key, now + (self.ttl.span or 0))

    def write_reactions(self, loop: str, rows: Sequence[str]) -> None:
        code = self.code
        tables = [code.hoist(f"self.latest[{n}].data", "latest") for n in range(len(rows))]
        if self.node.keys or self.ttl.span is not None:
            with code.block(loop):
                self._write_by_key(tables, rows)
        else:
            self._write_in_variables(loop, tables, rows)

    def _write_by_key(self, tables: Sequence[str], rows: Sequence[str]) -> None:
        code = self.code
        write_forget_if_expired(code, self.ttl, "key", "time")
        write_renew(code, self.ttl, "key", "time")
        for own, table in enumerate(tables):
            with code.block(f"{'elif' if own else 'if'} side == {own}"):
                code.add(f"{table}[key] = {rows[own]}")
                self.write_touch(self.latest[own], "key")
                latest = [rows[own] if other is table else code.variable("row") for other in tables]
                for name, other in zip(latest, tables, strict=True):
                    if other is not table:
                        code.add(f"if ({name} := {other}.get(key)) is None: continue")
                pairs = zip(self.ports, latest, strict=True)
                self.write_result(self._combined([port.held.unpack(code, r) for port, r in pairs]))

    def _write_in_variables(self, loop: str, tables: Sequence[str], rows: Sequence[str]) -> None:
        """With only one key, its rows are stored after the loop."""
        code = self.code
        code.add("unheard = set()")
        variables = [[code.variable("c") for _ in range(width)] for width in self.widths]
        latest = list(map(tuple_of, variables))
        for side, table in enumerate(tables):
            code.add(f"if () in {table}: {latest[side]} = {table}[()]\nelse: unheard.add({side})")
        code.add("waiting = bool(unheard)")
        with code.block(loop):
            for side, row in enumerate(rows[:-1]):
                code.add(f"{'elif' if side else 'if'} side == {side}: {latest[side]} = {row}")
            code.add(f"else: {latest[-1]} = {rows[-1]}")
            with code.block("if waiting"):
                code.add("unheard.discard(side)\nif waiting := bool(unheard): continue")
            pairs = zip(self.ports, variables, strict=True)
            self.write_result(
                self._combined([port.held.in_variables(code, v) for port, v in pairs])
            )
        for side, table in enumerate(tables):
            with code.block(f"if {side} not in unheard"):
                code.add(f"{table}[()] = {latest[side]}")
                self.write_touch(self.latest[side], "()")

    def _combined(self, scopes: Sequence[Scope]) -> Scope:
        code, origins = self.code, self.node.origins
        if origins is None:
            dicts = ", ".join(scope.as_dict() for scope in scopes)
            return Scope(code, {}, rest=code.assign(f"self.merged({dicts})", "row"), time="time")
        read = {name: origins[name] for name in self.output.columns or ()}
        return Scope(
            code, {new: scopes[at].column(old) for new, (at, old) in read.items()}, time="time"
        )

    def merged(self, *rows: Row) -> dict[str, Any]:
        """Put the rows of open tables side by side."""
        origins = reactive.side_by_side(rows, self.node.on)
        return {name: rows[side][own] for name, (side, own) in origins.items()}
