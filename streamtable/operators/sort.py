"""The sorting of a finite table."""

import heapq
from dataclasses import replace
from operator import itemgetter
from typing import Any

from streamtable.codegen.ordering import write_order
from streamtable.codegen.scope import Scope
from streamtable.operators.base import Operator
from streamtable.plan import flow
from streamtable.state.contents import ROWS, many
from streamtable.state.pauses import PAUSE_ROWS, SORTED_AT_ONCE, Work
from streamtable.types.timestamps import END, START


class Sort(Operator[flow.Sort]):
    """Sorts runs of rows as they fill and merges them at the end, so no one step is long."""

    ADVICE = "sort keeps every row until the end: filter or aggregate first."

    def setup(self) -> None:
        self.runs = self.state.cell("runs", list[Any](), many(ROWS))
        self.ending = self.state.timers("ending", self._emit)

    def write_row(self, side: int, row: Scope) -> None:
        order = write_order(row, self.node.keys, self.node.descending, self.types)
        self.code.add(f"self.hold({order}, {self.output.pack(replace(row, mark=None))})")

    def hold(self, order: Any, row: Any) -> None:
        """Keep a row until the end."""
        runs = self.runs.data
        if not runs or len(runs[-1]) == SORTED_AT_ONCE:
            self._sort_last_run()
            runs.append([])
            self.ending.set(END)
        runs[-1].append((order, row))

    def output_watermark(self) -> int:
        return START

    def _emit(self, time: int, _: object) -> Work:
        self._sort_last_run()
        runs, self.runs.data = self.runs.data, []
        for _, row in heapq.merge(*runs, key=itemgetter(0), reverse=self.node.descending):
            self.out.append(row)
            if len(self.out) >= PAUSE_ROWS:
                yield

    def _sort_last_run(self) -> None:
        for run in self.runs.data[-1:]:
            run.sort(key=itemgetter(0), reverse=self.node.descending)
