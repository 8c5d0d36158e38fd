"""Rolling windows: one result for each row, over the period that ends with it."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, TypeAlias

from streamtable.codegen.kernel import PAUSE, guarded, kernel, write_pause_every
from streamtable.codegen.scope import Scope, key_variables
from streamtable.expr.code import tuple_of
from streamtable.operators.aggregator import Aggregator
from streamtable.operators.instants import CurrentInstant
from streamtable.operators.sliding import write_slide
from streamtable.plan import groups
from streamtable.state.contents import UNCOUNTED, Content, by_key, many, parts
from streamtable.state.pauses import PAUSE_ROWS, Work
from streamtable.state.slider import Accumulator, Slider
from streamtable.state.timeline import Instants

# An instant's rows with their keys, after those keys' accumulators. This is the stored form.
_Crowd: TypeAlias = tuple[dict[Any, Accumulator], list[tuple[Any, Any]]]
_Lone: TypeAlias = tuple[Any, ...]  # its only row's key, which is no dict, its values and its slots

_IS_LONE = "type(waiting[0]) is not dict"
_SWEEPS = 4  # in a period, for keys that have had no row


class Rolling(Aggregator[groups.Rolling]):
    """Holds the rows of each instant until the watermark passes it; they are then one pane.

    Attributes:
        waiting: For each such instant, a `_Lone` row or a `_Crowd`.
    """

    def setup(self) -> None:
        super().setup()
        rows = many(parts(UNCOUNTED, self.holding_input()))
        stored = parts(by_key(self.totals.content), rows)
        instant = Content(_count_rows, self._as_crowd, stored.load)
        self._values = [self.code.variable("value") for _ in range(self.ports[0].held.width)]
        self.waiting = self.state.timeline("waiting", self._emit, self.tie_wait, instant)
        self.sliders = self.state.table("sliders", self.use_sliders())
        self.expiring = self.state.timers("expiring", self._expire, tidying=True)

    def write_row(self, side: int, row: Scope) -> None:
        self.write_skip_if_behind(side, row)
        code, totals, key = self.code, self.totals, self.write_key(row)
        empty = code.bind(totals.empty, "empty")
        self._instant = CurrentInstant(self, self.waiting, row)
        # If a user's `merge` failed there, this row would get the blame.
        may_fail = any(fold.user_state for fold in totals.folds.values())
        self._instant.write_move(None if may_fail else self._write_emit)
        with code.block("if waiting is None"):
            code.add(f"hash({key})\nstate = {empty}")
        with code.block("else"):
            code.add(f"if {_IS_LONE}: waiting = {code.bind(self._as_crowd, 'as_crowd')}(waiting)")
            code.add(f"panes, rows = waiting\nstate = panes.get({key}, {empty})")
        totals.write_add(row, "state", by_time=True)
        values = self.ports[0].held.values_of(row)
        code.add(f"if waiting is None: waiting = {tuple_of([key, *values, *totals.variables])}")
        code.add(f"else: panes[{key}] = {totals.slots}; rows.append(({key}, {tuple_of(values)}))")

    def write_after_rows(self, side: int) -> None:
        self._instant.write_put_away()

    def write_helpers(self) -> None:
        with (
            kernel(self.code, "emit", "instants"),
            self.code.block("for time, waiting in instants"),
        ):
            self._write_emit()

    def _write_emit(self) -> None:
        """Write the giving of the results for what is `waiting` at `time`."""
        code, slots = self.code, self.totals.slots
        with code.block(f"if {_IS_LONE}"):
            code.add(f"{tuple_of(['key', *self._values, *self.totals.variables])} = waiting")
            self._write_slide()
            self._write_window()
        with code.block("else"):
            code.add("panes, rows = waiting")
            with code.block(f"for key, {slots} in panes.items()"):
                self._write_slide()
                code.add(f"panes[key] = {slots}")
                write_pause_every(code, PAUSE_ROWS)
            with code.block(f"for key, {tuple_of(self._values)} in rows"):
                code.add(f"{slots} = panes[key]")
                self._write_window()

    def _write_slide(self) -> None:
        """Write the adding of the slots to the key's window, whose total is then in them."""
        sliders = self.code.hoist("self.sliders.data", "sliders")
        self.code.add(f"if (slider := {sliders}.get(key)) is None: slider = self.begin(key, time)")
        self.write_touch(self.sliders, "key")
        write_slide(self.totals, "time", self.node.period)

    def _write_window(self) -> None:
        """Write the giving of the result for the row in `_values`, from the slots."""
        code, held = self.code, self.ports[0].held
        target, keys = key_variables(code, self.node.key_types)
        with guarded(code, f"{code.bind(held.as_dict, 'as_dict')}({tuple_of(self._values)})"):
            row = held.in_variables(code, self._values)
            code.add(f"{target} = key")
            row = replace(row, time="time", windows=self.ports[0].shape.windows)
            result = self.totals.write_outputs(row.with_values(keys))
            self.write_result(row.with_values(result.columns) if self.node.keep else result)
        code.add(PAUSE)

    def begin(self, key: Any, time: int) -> Slider:
        """Give a key an empty slider."""
        slider = self.sliders.data[key] = Slider.of(self.totals)
        self._expire_after(time, key)
        return slider

    def _emit(self, instants: Instants[_Lone | _Crowd]) -> Work:
        yield from self.functions["emit"](self, instants)

    def _expire_after(self, time: int, key: Any) -> None:
        """Set the timer for a key's newest pane. It is rounded up, so that many keys share it."""
        due = time + self.node.period
        self.expiring.set(due + -due % (self.node.period // _SWEEPS or 1), key)

    def _expire(self, time: int, keys: Collection[Any]) -> None:
        sliders, stride = self.sliders.data, self.totals.stride
        for key in keys:
            self.sliders.touch(key)
            if (newest := sliders[key].panes[-stride]) + self.node.period > time:
                self._expire_after(newest, key)
            else:
                del sliders[key]

    def _as_crowd(self, instant: _Lone | _Crowd) -> _Crowd:
        if type(key := instant[0]) is dict:
            return instant
        slots_at = 1 + len(self._values)
        return {key: instant[slots_at:]}, [(key, instant[1:slots_at])]


def _count_rows(instants: Collection[_Lone | _Crowd]) -> int:
    return sum([len(instant[1]) if type(instant[0]) is dict else 1 for instant in instants])
