"""De-duplication within a span of time."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection
from typing import Any

from streamtable.codegen.scope import Scope
from streamtable.expr import tree
from streamtable.operators.base import Operator
from streamtable.plan import flow
from streamtable.state.contents import ROWS


class Distinct(Operator[flow.Distinct]):
    """Remembers the times of the rows that it let through, until no row on time can repeat them."""

    def setup(self) -> None:
        self.kept = self.state.table("kept", ROWS)
        self.expiring = self.state.timers("expiring", self._expire, tidying=True)

    def write_row(self, side: int, row: Scope) -> None:
        key = row.key(map(tree.Column, self.node.columns)).code
        with self.code.block(f"if self.is_new({key}, {row.time}, {row.mark_or_start})"):
            self.write_result(row)

    def is_new(self, key: Any, time: int, mark: int) -> bool:
        """Tell whether a row is to be kept, and if so remember it."""
        within, times = self.node.within, self.kept.data.setdefault(key, [])
        # What the row's own watermark has expired counts as gone, so that batches do not show.
        at = bisect_left(times, max(time, mark) - within)
        if at < len(times) and times[at] <= time + within:
            return False
        times.insert(bisect_right(times, time), time)
        self.kept.touch(key)
        self.expiring.set(time + within + 1, key)
        return True

    def _expire(self, time: int, keys: Collection[Any]) -> None:
        for key in keys:
            times = self.kept.data[key]
            self.kept.touch(key)
            del times[: bisect_left(times, time - self.node.within)]
            if not times:
                del self.kept.data[key]
