"""The rows of the last so long."""

from collections.abc import Collection, Iterable
from typing import Any

from streamtable.codegen.scope import Scope
from streamtable.operators.tables.base import RowKeeper
from streamtable.plan import tables
from streamtable.state.pauses import Work
from streamtable.state.revised import Revised
from streamtable.types.schema import Row


class Recent(RowKeeper[tables.Recent]):
    """Holds each row until its timer. One whose time is up when it comes is late."""

    KEEPS = "each row until its time is up"

    def setup(self) -> None:
        row = self.holding("output", self.node, self.output)
        self.rows = self.state.declare("rows", Revised[Any](row))
        self.ending = self.state.timers("ending", self._end, lambda: self.horizon)

    def write_row(self, side: int, row: Scope) -> None:
        code = self.code
        end = code.assign(f"{row.time} + {code.bind(self.node.period, 'period')}", "end")
        over = f"{end} <= {code.hoist('self.horizon', 'horizon')} or {end} <= {row.mark_or_start}"
        code.add(f"if {over}: {self.write_late(side, row)}; continue")
        row = self.with_id(row)
        code.add(f"{code.hoist('self.rows.pending', 'rows')}[{row.id}] = {self.output.pack(row)}")
        code.add(f"{code.hoist('self.ending.set', 'set_timer')}({end}, {row.id})")

    def set_late(self, side: int, behind: int, row: Row | None) -> None:
        self.journal.append((setattr, self, "late_rows", self.late_rows))
        super().set_late(side, behind - self.node.period + 1, row)

    def current_rows(self) -> tuple[int, Iterable[Any]]:
        return len(self.rows.data), self.rows.data.values()

    def finish(self) -> Work:
        return self.give(self.rows)

    def _end(self, time: int, ids: Collection[int]) -> None:
        self.rows.pending.update(dict.fromkeys(ids))
