"""The best results of each window."""

from dataclasses import replace
from operator import itemgetter
from typing import Any

from streamtable.codegen.kernel import PAUSE, kernel
from streamtable.codegen.ordering import write_order
from streamtable.codegen.scope import Scope
from streamtable.expr.ordering import any_order
from streamtable.expr.values import Value
from streamtable.operators.base import Operator
from streamtable.plan import groups
from streamtable.state.contents import UNCOUNTED, by_key, many, parts
from streamtable.state.pauses import Work


class Top(Operator[groups.Top]):
    """Keeps the best rows so far of each window. Sorting is stable, so ties keep their order.

    Attributes:
        leaders: By the windows' last instants, then by key.
    """

    def setup(self) -> None:
        rows = many(parts(UNCOUNTED, self.holding_input()))
        self.leaders = self.state.ordered("leaders", self._emit, 1, by_key(rows), dict)

    def write_row(self, side: int, row: Scope) -> None:
        order = write_order(row, [self.node.by], self.node.descending, self.types)
        key = row.key(self.node.keys.values()).code
        self.code.add(f"self.hold({row.time}, {key}, {order}, {self.ports[0].held.pack(row)})")

    def write_helpers(self) -> None:
        code = self.code
        with (
            kernel(code, "emit", "rows, time"),
            code.block("for rank, (_, row) in enumerate(rows, 1)"),
        ):
            row = replace(self.ports[0].held.unpack(code, "row"), time="time")
            if self.node.rank is not None:
                row = row.with_values({self.node.rank: Value("rank", int)})
            self.write_result(row)
            code.add(PAUSE)

    def hold(self, time: int, key: Any, order: Any, row: Any) -> None:
        """Let a row compete."""
        rows = self.leaders.at(time).setdefault(key, [])
        rows.append((order, row))
        if len(rows) > 2 * self.node.rows + 16:
            rows[:] = self._best(rows)

    def _emit(self, time: int, leaders: dict[Any, list[Any]]) -> Work:
        for rows in leaders.values():
            yield from self.functions["emit"](self, self._best(rows), time)

    def _best(self, rows: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        if self.ports[0].shape.merged:  # then the order of arrival is a matter of chance
            rows = sorted(rows, key=lambda item: any_order(item[1]))
        return sorted(rows, key=itemgetter(0), reverse=self.node.descending)[: self.node.rows]
