"""The as-of join."""

from bisect import bisect_right
from collections.abc import Collection
from typing import Any

from streamtable.codegen.kernel import PAUSE, kernel
from streamtable.codegen.scope import Scope
from streamtable.operators.pairs import Joiner
from streamtable.plan import joins
from streamtable.plan.joins import LEFT, RIGHT
from streamtable.state.contents import UNCOUNTED, many, parts
from streamtable.state.pauses import Work


class AsofJoin(Joiner[joins.AsofJoin]):
    """Holds each left row until the right watermark shows that its partner is known.

    Attributes:
        waiting: Those rows with their keys, by time.
        history: Each key's right rows in time order, as times and rows. All but the last that
            both watermarks have passed are dropped, and that one too beyond the tolerance.
    """

    def setup(self) -> None:
        super().setup()
        wait, right = self.tie_wait if self.node.exact else 0, self.ports[RIGHT]
        ours, theirs = (self.holding_input(side, self.held[side]) for side in (LEFT, RIGHT))
        rows = many(parts(UNCOUNTED, ours))
        self.waiting = self.state.ordered(
            "waiting", self._emit, wait, rows, watermark=lambda: right.watermark
        )
        self.history = self.state.table("history", parts(UNCOUNTED, many(theirs)))
        self.expiring = self.state.timers("expiring", self._expire, tidying=True)

    def write_row(self, side: int, row: Scope) -> None:
        self.write_skip_if_behind(side, row)
        key = self.code.assign(self.write_key(side, row).or_none, "key")
        held = self.held[side].pack(row)
        if side == LEFT:
            self.code.add(f"hash({key})\nself.waiting.at({row.time}).append(({key}, {held}))")
        else:
            self.code.add(f"if {key} is not None: self.hold_right({key}, {row.time}, {held})")

    def write_helpers(self) -> None:
        code = self.code
        with kernel(code, "emit", "rows, time"), code.block("for key, row in rows"):
            left = self.held[LEFT].unpack(code, "row")
            with code.block("if (other := self.partner(key, time)) is not None"):
                self.write_pair(left, self.held[RIGHT].unpack(code, "other"), "time")
            if self.pairing.pads(LEFT):
                with code.block("else"):
                    self.write_pair(left, None, "time")
            code.add(PAUSE)

    def hold_right(self, key: Any, time: int, row: Any) -> None:
        """Add a right row to its key's history."""
        times, rows = self.history.data.setdefault(key, ([], []))
        self.history.touch(key)
        at = bisect_right(times, time)
        times.insert(at, time)
        rows.insert(at, row)
        if (len(times) == 1 and self.node.tolerance is not None) or len(times) == 2:
            self.expiring.set(times[-1] + 1, key)

    def partner(self, key: Any, time: int) -> Any:
        """Return the right row for a left one, or None."""
        times, rows = self.history.data.get(key, ((), ()))
        at = bisect_right(times, time if self.node.exact else time - 1) - 1
        tolerance = self.node.tolerance
        return (
            None if at < 0 or (tolerance is not None and time - times[at] > tolerance) else rows[at]
        )

    def _emit(self, time: int, rows: list[Any]) -> Work:
        yield from self.functions["emit"](self, rows, time)

    def _expire(self, time: int, keys: Collection[Any]) -> None:
        history, tolerance = self.history.data, self.node.tolerance
        for key in keys:
            if key not in history:
                continue
            times, rows = history[key]
            self.history.touch(key)
            superseded = max(bisect_right(times, time - 1) - 1, 0)
            del times[:superseded], rows[:superseded]
            if len(times) > 1:
                self.expiring.set(times[-1] + 1, key)
            elif tolerance is not None and time > times[0] + tolerance:
                del history[key]
            elif tolerance is not None:
                self.expiring.set(times[0] + tolerance + 1, key)
