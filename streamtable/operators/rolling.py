"""Rolling windows: one result for each row, over the period that ends with it."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, TypeAlias

from streamtable.codegen.kernel import PAUSE, guarded, kernel, write_pause_every
from streamtable.codegen.scope import Scope, key_variables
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
_Lone: TypeAlias = tuple[Any, Any, Accumulator]  # its only row, between its key and accumulator


class Rolling(Aggregator[groups.Rolling]):
    """Holds the rows of each instant until the watermark passes it; they are then one pane.

    Attributes:
        waiting: For each such instant, a `_Lone` row or a `_Crowd`.
    """

    def setup(self) -> None:
        super().setup()
        rows = many(parts(UNCOUNTED, self.holding_input()))
        stored = parts(by_key(self.totals.content), rows)
        instant = Content(_count_rows, _as_crowd, stored.load)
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
            code.add(f"if len(waiting) == 3: waiting = {code.bind(_as_crowd, 'as_crowd')}(waiting)")
            code.add(f"panes, rows = waiting\nstate = panes.get({key}, {empty})")
        totals.write_add(row, "state", by_time=True)
        held = self.ports[0].held.pack(row)
        code.add(f"if waiting is None: waiting = ({key}, {held}, {totals.slots})")
        code.add(f"else: panes[{key}] = {totals.slots}; rows.append(({key}, {held}))")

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
        with code.block("if len(waiting) == 3"):
            code.add("key, held, pane = waiting")
            self._write_slide()
            self._write_window()
        with code.block("else"):
            code.add("panes, rows = waiting")
            with code.block("for key, pane in panes.items()"):
                self._write_slide()
                code.add(f"panes[key] = {slots}")
                write_pause_every(code, PAUSE_ROWS)
            with code.block("for key, held in rows"):
                code.add(f"{slots} = panes[key]")
                self._write_window()

    def _write_slide(self) -> None:
        """Write the adding of `pane` to the key's window, whose total is then in the slots."""
        sliders = self.code.hoist("self.sliders.data", "sliders")
        self.code.add(f"if (slider := {sliders}.get(key)) is None: slider = self.begin(key, time)")
        self.write_touch(self.sliders, "key")
        write_slide(self.totals, "time", self.node.period)

    def _write_window(self) -> None:
        """Write the giving of the result for the row `held`, from the slots."""
        code, held = self.code, self.ports[0].held
        target, keys = key_variables(code, self.node.key_types)
        with guarded(code, f"{code.bind(held.as_dict, 'as_dict')}(held)"):
            row = held.unpack(code, "held")
            code.add(f"{target} = key")
            row = replace(row, time="time", windows=self.ports[0].shape.windows)
            result = self.totals.write_outputs(row.with_values(keys))
            self.write_result(row.with_values(result.columns) if self.node.keep else result)
        code.add(PAUSE)

    def begin(self, key: Any, time: int) -> Slider:
        """Give a key an empty slider."""
        slider = self.sliders.data[key] = Slider.of(self.totals)
        self.expiring.set(time + self.node.period, key)
        return slider

    def _emit(self, instants: Instants[_Lone | _Crowd]) -> Work:
        yield from self.functions["emit"](self, instants)

    def _expire(self, time: int, keys: Collection[Any]) -> None:
        sliders = self.sliders.data
        for key in keys:
            self.sliders.touch(key)
            if sliders[key].evict(self.totals, time - self.node.period):
                self.expiring.set(sliders[key].labels[-1] + self.node.period, key)
            else:
                del sliders[key]


def _as_crowd(instant: _Lone | _Crowd) -> _Crowd:
    if len(instant) == 2:
        return instant
    key, row, pane = instant
    return {key: pane}, [(key, row)]


def _count_rows(instants: Collection[_Lone | _Crowd]) -> int:
    return sum([len(instant[1]) if len(instant) == 2 else 1 for instant in instants])
