"""The rows of a view."""

from typing import Any

from streamtable.codegen.scope import Scope
from streamtable.operators.tables.reader import Reader
from streamtable.plan import readers
from streamtable.state.mirror import Mirror


class Publish(Reader[readers.Publish]):
    """Gathers a step's rows, which no reader sees until the step can no longer be undone."""

    KEEPS = "every row"
    ADVICE = "A view holds every row of its table: filter, aggregate or take the top first."

    def setup(self) -> None:
        self.mirror = self.state.declare("rows", Mirror(self.holding_input(0, self.held)))
        self.abandon()

    def write_row(self, side: int, row: Scope) -> None:
        self._write_setting(row, self.held.pack(row))

    def write_gone(self, side: int, row: Scope) -> None:
        self._write_setting(row, "None")

    def abandon(self) -> None:
        self.pending: dict[Any, Any] = {}

    def publish(self) -> int:
        """Show what was gathered, and return for how many keys. The mirror must settle next."""
        rows, self.pending = self.pending, {}
        self.mirror.publish(rows)
        return len(rows)

    def _write_setting(self, row: Scope, held: str) -> None:
        self.code.add(f"{self.code.hoist('self.pending', 'rows')}[{self.write_key(row)}] = {held}")
