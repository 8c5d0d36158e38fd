"""An updating table's rows at the end of its input."""

import heapq
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from streamtable.codegen.kernel import PAUSE, kernel
from streamtable.codegen.scope import Scope
from streamtable.operators.tables.reader import Reader
from streamtable.plan import readers
from streamtable.state.pauses import SORTED_AT_ONCE, Work, in_parts
from streamtable.state.revised import Revised
from streamtable.types.timestamps import END, START


class Final(Reader[readers.Final]):
    """Keeps the rows by id, and gives them when there can be no more changes."""

    KEEPS = "every row"
    ADVICE = "Every row is kept until the end: filter or aggregate first."

    def setup(self) -> None:
        self.rows = self.state.declare("rows", Revised[Any](self.holding_input(0, self.held)))

    def write_row(self, side: int, row: Scope) -> None:
        self._write_setting(row, self.held.pack(row))

    def write_gone(self, side: int, row: Scope) -> None:
        self._write_setting(row, "None")

    def write_helpers(self) -> None:
        super().write_helpers()
        with kernel(self.code, "emit", "rows"), self.code.block("for held in rows"):
            self.write_result(self.held.unpack(self.code, "held"))
            self.code.add(PAUSE)

    def finish(self) -> Work:
        yield from super().finish()
        if self.watermark < END:
            return
        rows: Iterable[Any] = self.rows.data.values()
        if self.node.input.shape.ordered:
            runs = []
            for run in in_parts(rows, SORTED_AT_ONCE):
                runs.append(sorted(run, key=itemgetter(-1)))
                yield
            rows = heapq.merge(*runs, key=itemgetter(-1))
        yield from self.functions["emit"](self, rows)
        self.rows.data = {}

    def output_watermark(self) -> int:
        return START

    def _write_setting(self, row: Scope, held: str) -> None:
        self.code.add(f"{self.code.hoist('self.rows.pending', 'rows')}[{row.id}] = {held}")
