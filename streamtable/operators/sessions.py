"""Session windows."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import msgspec

from streamtable.codegen.scope import Scope
from streamtable.operators.accumulators import Aggregator, State
from streamtable.operators.base import Work
from streamtable.plan import groups
from streamtable.state.pauses import in_parts, pause_after, spliced
from streamtable.types.timestamps import to_datetime


class Session(msgspec.Struct, gc=False):
    """An open session. `serial` orders those that end together, whatever the batches were."""

    start: int
    end: int
    state: State
    serial: int


_start, _end = attrgetter("start"), attrgetter("end")


class SessionWindow(Aggregator[groups.SessionWindow]):
    """Keeps each key's open sessions in order.

    A session's timer is not moved as rows extend it: it is set again when it fires too soon.
    """

    STATE = ("sessions", "begun")
    HIDDEN = ("sessions",)

    def setup(self) -> None:
        super().setup()
        self.sessions: dict[Any, Sequence[Session]] = {}
        self.begun = 0

    def write(self, side: int, row: Scope) -> None:
        code, time = self.code, row.time
        gap, empty = code.bind(self.node.gap, "gap"), code.bind(self.empty, "empty")
        code.prologue("sessions = self.sessions")
        if row.mark and not self.ports[side].shape.merged:
            code.add(f"if {time} <= {row.mark}: yield from self.catch_up({row.mark})")
        key = self.write_key(row)
        code.add(f"ours = sessions.get({key})")
        code.add(
            f"extends = ours is not None and (latest := ours[-1]).start <= {time} <= latest.end"
        )
        self.write_add(row, f"latest.state if extends else {empty}", by_time=True)
        with code.block("if extends"):
            code.add(f"latest.state = {self.slots}")
            code.add(f"if {time} + {gap} > latest.end: latest.end = {time} + {gap}")
        with code.block(f"elif not self.place({key}, {time}, {row.mark_or_start}, {self.slots})"):
            code.add(self.write_late(side, row))

    def write_helpers(self) -> None:
        super().write_helpers()
        self.write_emit_window()

    def place(self, key: Any, time: int, mark: int, state: State) -> bool:
        """Merge a one-row session with those that it touches. Return False if it is late."""
        ours, end = self.sessions.get(key, ()), time + self.node.gap
        low, high = bisect_left(ours, time, key=_end), bisect_right(ours, end, key=_start)
        if touched := ours[low:high]:
            state = self.combine(*[session.state for session in touched], state)
            start, end = min(time, touched[0].start), max(end, touched[-1].end)
            session = Session(start, end, state, touched[0].serial)
        elif end <= max(mark, self.output_watermark()):
            return False
        else:
            self.begun += 1
            session = Session(time, end, state, self.begun)
            self.timers.set(end, key)
        self.sessions[key] = spliced(ours, low, low + len(touched), session)
        return True

    def on_timer(self, namespace: int, time: int, keys: Iterable[Any]) -> Work:
        by_serial = {}
        for part in in_parts(keys):
            for key in part:
                if (ours := self.sessions.get(key)) and ours[0].end <= time:
                    by_serial[ours[0].serial] = key
                elif ours:
                    self.timers.set(ours[0].end, key)
            yield from pause_after(part)
        serials = sorted(by_serial, reverse=True)
        while serials:  # let go of one by one, as freeing all at once would stall the host
            key = by_serial.pop(serials.pop())
            session = self.sessions[key][0]
            if later := spliced(self.sessions.pop(key), 0, 1):
                self.sessions[key] = later
                self.timers.set(later[0].end, key)
            bounds = to_datetime(session.start), to_datetime(session.end)
            yield from self.functions["emit"](self, [(key, session.state)], time - 1, *bounds)

    on_many_timers = on_timer  # it has pauses of its own, and must sort them all

    def timer_watermarks(self) -> Sequence[int]:
        return (self.output_watermark(),)

    def output_watermark(self) -> int:
        # A row right at the watermark extends a session that ends there. Results of windows and
        # joins carry no watermark to settle which came first, so the session waits for them.
        return self.watermark - self.ports[0].shape.derived

    def state_size(self) -> int:
        return self.weigh([session.state for ours in self.sessions.values() for session in ours])
