"""The as-of join."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import Any

from streamtable.codegen.chain import PAUSE
from streamtable.codegen.scope import Scope
from streamtable.operators.base import Work
from streamtable.operators.pairs import Joiner
from streamtable.plan import joins
from streamtable.plan.joins import LEFT, RIGHT


class AsofJoin(Joiner[joins.AsofJoin]):
    """Holds each left row until the right watermark shows that its partner is known.

    Attributes:
        waiting: Those rows with their keys, by time.
        history: Each key's right rows in time order, as times and rows. All but the last that
            both watermarks have passed are dropped, and that one too beyond the tolerance.
    """

    namespaces = 2
    STATE = ("waiting", "history")

    def setup(self) -> None:
        super().setup()
        self._wait = self.tie_wait if self.node.exact else 0
        self.waiting: dict[int, list[tuple[Any, Any]]] = {}
        self.history: dict[Any, tuple[list[int], list[Any]]] = {}

    def write(self, side: int, row: Scope) -> None:
        self.write_skip_if_behind(side, row)
        key = self.code.assign(self.write_key(side, row).or_none, "key")
        hold = "self.hold_left" if side == LEFT else f"if {key} is not None: self.hold_right"
        self.code.add(f"hash({key})\n{hold}({key}, {row.time}, {self.held[side].pack(row)})")

    def write_helpers(self) -> None:
        code = self.code
        with self.kernel("emit", "rows, time"), code.block("for key, row in rows"):
            left = self.held[LEFT].unpack(code, "row")
            with code.block("if (other := self.partner(key, time)) is not None"):
                self.write_pair(left, self.held[RIGHT].unpack(code, "other"), "time")
            if self.pairing.pads(LEFT):
                with code.block("else"):
                    self.write_pair(left, None, "time")
            code.add(PAUSE)

    def hold_left(self, key: Any, time: int, row: Any) -> None:
        """Keep a left row until no better partner can come."""
        self.waiting.setdefault(time, []).append((key, row))
        self.timers.set(time + self._wait, None, LEFT)

    def hold_right(self, key: Any, time: int, row: Any) -> None:
        """Add a right row to its key's history."""
        times, rows = self.history.setdefault(key, ([], []))
        at = bisect_right(times, time)
        times.insert(at, time)
        rows.insert(at, row)
        if (len(times) == 1 and self.node.tolerance is not None) or len(times) == 2:
            self.timers.set(times[-1] + 1, key, RIGHT)

    def partner(self, key: Any, time: int) -> Any:
        """Return the right row for a left one, or None."""
        times, rows = self.history.get(key, ((), ()))
        at = bisect_right(times, time if self.node.exact else time - 1) - 1
        tolerance = self.node.tolerance
        return (
            None if at < 0 or (tolerance is not None and time - times[at] > tolerance) else rows[at]
        )

    def on_timer(self, namespace: int, time: int, keys: Iterable[Any]) -> Work:
        if namespace == LEFT:
            time -= self._wait
            yield from self.functions["emit"](self, self.waiting.pop(time), time)
            return
        tolerance = self.node.tolerance
        for key in keys:
            if key not in self.history:
                continue
            times, rows = self.history[key]
            superseded = max(bisect_right(times, time - 1) - 1, 0)
            del times[:superseded], rows[:superseded]
            if len(times) > 1:
                self.timers.set(times[-1] + 1, key, RIGHT)
            elif tolerance is not None and time > times[0] + tolerance:
                del self.history[key]
            elif tolerance is not None:
                self.timers.set(times[0] + tolerance + 1, key, RIGHT)

    def timer_watermarks(self) -> Sequence[int]:
        return self.ports[RIGHT].watermark, self.watermark

    def state_size(self) -> int:
        history = sum(len(times) for times, _ in self.history.values())
        return history + sum(map(len, self.waiting.values()))
