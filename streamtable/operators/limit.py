"""The first so many rows."""

from streamtable.codegen.scope import Scope
from streamtable.operators.base import Operator
from streamtable.plan import flow
from streamtable.state.pauses import NO_WORK, Work
from streamtable.types.batch import Batch


class Limit(Operator[flow.Limit]):
    """Finishes with its last row, which lets everything before it stop."""

    def setup(self) -> None:
        self.remaining = self.state.cell("remaining", self.node.rows)
        self.finished.data = not self.node.rows

    def take(self, side: int, batch: Batch) -> Work:
        if self.output is not self.ports[0].layout:
            return super().take(side, batch)
        rows = batch.rows[: self.remaining.data]
        self.out += rows
        self.remaining.data -= len(rows)
        self.finished.data = not self.remaining.data
        return NO_WORK

    def write_row(self, side: int, row: Scope) -> None:
        self.write_result(row)
        remaining = self.code.hoist("self.remaining", "remaining")
        self.code.add(f"{remaining}.data -= 1")
        self.code.add(f"if not {remaining}.data: self.finished.data = True; return")
