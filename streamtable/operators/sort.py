"""The sorting of a finite table."""

import heapq
from dataclasses import replace
from operator import itemgetter
from typing import Any

from streamtable.codegen.ordering import write_order
from streamtable.codegen.scope import Scope
from streamtable.operators.base import Operator
from streamtable.plan import flow
from streamtable.state.contents import UNCOUNTED, many, parts
from streamtable.state.pauses import PAUSE_ROWS, SORTED_AT_ONCE, Work
from streamtable.types.timestamps import END, START


class Sort(Operator[flow.Sort]):
    """Sorts runs of rows as they fill and merges them at the end, so no one step is long."""

    ADVICE = "sort keeps every row until the end: filter or aggregate first."

    def setup(self) -> None:
        row = self.holding("output", self.node, self.output)
        self.runs = self.state.table("runs", many(parts(UNCOUNTED, row)))
        self.ending = self.state.timers("ending", self._emit)

    def write_row(self, side: int, row: Scope) -> None:
        order = write_order(row, self.node.keys, self.node.descending, self.types)
        self.code.add(f"self.hold({order}, {self.output.pack(replace(row, mark=None))})")

    def hold(self, order: Any, row: Any) -> None:
        """Keep a row until the end."""
        runs = self.runs.data
        if not runs or len(runs[len(runs) - 1]) == SORTED_AT_ONCE:
            self._sort_last_run()
            runs[len(runs)] = []
            self.ending.set(END)
        runs[last := len(runs) - 1].append((order, row))
        self.runs.touch(last)

    def output_watermark(self) -> int:
        return START

    def _emit(self, time: int, _: object) -> Work:
        self._sort_last_run()
        runs, self.runs.data = self.runs.data.values(), {}
        for _, row in heapq.merge(*runs, key=itemgetter(0), reverse=self.node.descending):
            self.out.append(row)
            if len(self.out) >= PAUSE_ROWS:
                yield

    def _sort_last_run(self) -> None:
        if (last := len(self.runs.data) - 1) >= 0:
            self.runs.data[last].sort(key=itemgetter(0), reverse=self.node.descending)
            self.runs.touch(last)
