"""The interval join: inner, left, right and full."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

from streamtable.codegen.kernel import PAUSE, kernel
from streamtable.codegen.scope import Scope
from streamtable.expr.values import Value
from streamtable.operators.pairs import Joiner, in_order
from streamtable.plan import joins
from streamtable.plan.joins import LEFT, RIGHT
from streamtable.state.buckets import buckets_of
from streamtable.state.pauses import Work

_MOST_BATCHES_AHEAD = 32


class IntervalJoin(Joiner[joins.IntervalJoin]):
    """Buffers each side's rows for as long as a partner can still come.

    A row probes the other side's bucket for its key by binary search, and both rows of a pair
    are flagged as joined. A side's timers wait for the other side's watermark. When one fires,
    only its bucket is touched: expired rows leave it, and those never joined are emitted, padded.
    A bucket's rows share their timers.

    Attributes:
        reach: For each side, where a row's partners lie, counted from its own time.
    """

    def setup(self) -> None:
        super().setup()
        lower, upper = self.node.lower, self.node.upper
        self.reach = ((lower, upper), (-upper, -lower))
        self._pads = [self.pairing.pads(side) for side in (LEFT, RIGHT)]
        self.held = [replace(held, bare=len(held.columns or ()) == 1) for held in self.held]
        self.buffers = [
            self.state.table(name, buckets_of(self.holding_input(side, held), held.bare))
            for side, (name, held) in enumerate(zip(joins.SIDES, self.held, strict=True))
        ]
        self.expiring = [
            self.state.timers(
                f"{name} timers",
                partial(self._expire, side),
                partial(getattr, self.ports[1 - side], "watermark"),
                tidying=not self._pads[side],
            )
            for side, name in enumerate(joins.SIDES)
        ]

    def write_row(self, side: int, row: Scope) -> None:
        code, other = self.code, 1 - side
        first, last = (code.bind(bound, "reach") for bound in self.reach[side])
        code.prologue(f"theirs = self.buffers[{other}].data")
        code.prologue(f"passed = self.ports[{other}].watermark - {last}")
        self.write_skip_if_behind(side, row)
        key = self.write_key(side, row)
        if self._pads[side]:
            code.add("joined = False")
        with row.compiler.branch(f"if (bucket := theirs.get({key.code})) is not None"):
            code.add(f"(times, rows, flags), last = bucket, {row.time} + {last}")
            code.add(f"at = {code.bind(bisect_left, 'bisect')}(times, {row.time} + {first})")
            if self._pads[other]:  # for its flags
                self.write_touch(self.buffers[other], key.code)
            self._write_pairs(side, row)
        # A row whose whole range the other side has passed is done with, and never buffered.
        with row.compiler.branch(f"if {' and '.join([f'{row.time} >= passed', *key.present])}"):
            self._write_hold(side, key.code, row)
        if self._pads[side]:
            with code.block("elif not joined"):
                self.write_pair(*in_order(side, row, None), row.time)

    def _write_hold(self, side: int, key: str, row: Scope) -> None:
        code, time = self.code, row.time
        code.prologue(f"ours = self.buffers[{side}].data")
        code.add(f"times, rows, flags = ours.get({key}) or ours.setdefault({key}, ([], [], []))")
        self.write_touch(self.buffers[side], key)
        items = {"times": time, "rows": self.held[side].pack(row)}
        if self._pads[side]:
            items["flags"] = "joined"
        with code.block(f"if rows and {time} >= times[-1]"):
            for name, item in items.items():
                code.add(f"{name}.append({item})")
        with code.block("else"):
            code.add(f"at = {code.bind(bisect_right, 'bisect')}(times, {time})")
            # A padded side's timer is for its oldest row. Any one will do for the other's.
            untimed = "not at" if self._pads[side] else "not rows"
            code.add(f"if {untimed}: self.expire_at({side}, {key}, {time})")
            for name, item in items.items():
                code.add(f"{name}.insert(at, {item})")

    def _write_pairs(self, side: int, row: Scope) -> None:
        code, other = self.code, 1 - side
        with code.block("while at < len(rows) and (met := times[at]) <= last"):
            code.add(PAUSE)
            partner = replace(self.held[other].unpack(code, "rows[at]"), time="met")
            code.add("at += 1")
            left, right = (row, partner) if side == LEFT else (partner, row)
            with self.matching(left, right):
                code.add("joined = flags[at - 1] = True" if self._pads[other] else "joined = True")
                both = f"{self.node.timestamp}({left.time}, {right.time})"
                time = {"left": left.time, "right": right.time}.get(self.node.timestamp, both)
                self.write_pair(left, right, time)

    def write_pair(self, left: Scope | None, right: Scope | None, time: str) -> None:
        if not self.node.as_pairs:
            super().write_pair(left, right, time)
            return
        dicts = [row.as_dict() if row else "None" for row in (left, right)]
        times = [row.time if row else "None" for row in (left, right)]
        values = map(Value, [*dicts, *times, time])
        self.write_result(
            Scope(self.code, dict(zip(joins.PAIR_COLUMNS, values, strict=True)), time=time)
        )

    def write_helpers(self) -> None:
        for side in self.padded_sides():
            with (
                kernel(self.code, f"pad_{side}", "expired"),
                self.code.block("for time, row, joined in expired"),
                self.code.block("if not joined"),
            ):
                row = replace(self.held[side].unpack(self.code, "row"), time="time")
                self.write_pair(*in_order(side, row, None), "time")
                self.code.add(PAUSE)

    def expire_at(self, side: int, key: Any, time: int) -> None:
        """Have a bucket cleaned up once no partner can come for a row at `time`."""
        first, last = self.reach[side]
        due = time + last + 1
        if not self._pads[side]:  # no result waits for it, so many buckets can share one time
            due += -due % max(last - first, 1)
        self.expiring[side].set(due, key)

    def _expire(self, side: int, time: int, keys: Collection[Any]) -> Work:
        buffer, touch = self.buffers[side].data, self.buffers[side].touch
        horizon = self.ports[1 - side].watermark - self.reach[side][1]
        for key in keys:
            if key not in buffer:
                continue
            times, rows, flags = buffer[key]
            touch(key)
            expired = bisect_left(times, horizon)
            if not all(leaving := flags[:expired]):
                yield from self.functions[f"pad_{side}"](
                    self, zip(times, rows, leaving, strict=False)
                )
            del times[:expired], rows[:expired], flags[:expired]
            if not times:
                del buffer[key]
            else:
                # A padded row is due on the dot. Others can wait to leave with the newest.
                self.expire_at(side, key, times[0 if flags else -1])

    def output_watermark(self) -> int:
        # No later result has a row of that side from before these times.
        earliest = [
            min(self.ports[side].watermark, self.ports[1 - side].watermark - self.reach[side][1])
            for side in (LEFT, RIGHT)
        ]
        if self.node.timestamp == "max":
            return min([self.watermark, *(earliest[side] for side in self.padded_sides())])
        if self.node.timestamp == "min":
            return min(earliest)
        return earliest[joins.SIDES.index(self.node.timestamp)]

    def position(self, side: int) -> int:
        # Keep the other side ahead of this one's next batch, whose rows then need no buffering.
        port, other = self.ports[side], self.ports[1 - side]
        if side != (RIGHT if self.pairing.how == "right" else LEFT):
            return port.watermark
        lead = min(port.shape.delay + 2 * port.stride, _MOST_BATCHES_AHEAD * other.stride)
        return port.watermark + self.reach[side][1] + lead
