"""Rolling windows: one result for each row, over the period that ends with it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from streamtable.codegen.chain import PAUSE, guarded
from streamtable.codegen.scope import Scope
from streamtable.operators.accumulators import Aggregator, State
from streamtable.operators.base import Work
from streamtable.operators.slider import Slider
from streamtable.plan import groups

_ROWS, _FORGET = 0, 1


class Rolling(Aggregator[groups.Rolling]):
    """Holds the rows of each instant until the watermark passes it; they are then one pane.

    Attributes:
        waiting: For each such instant, its keys' states, and its rows with their keys.
    """

    namespaces = 2
    STATE = ("waiting", "sliders")
    HIDDEN = ("sliders",)

    def setup(self) -> None:
        super().setup()
        self.waiting: dict[int, tuple[dict[Any, State], list[tuple[Any, Any]]]] = {}
        self.sliders: dict[Any, Slider] = {}

    def write(self, side: int, row: Scope) -> None:
        self.write_skip_if_behind(side, row)
        key = self.write_key(row)
        self.code.add(f"groups, rows = self.instant({row.time})")
        self.write_add_to("groups", key, row, by_time=True)
        self.code.add(f"rows.append(({key}, {self.ports[0].held.pack(row)}))")

    def write_helpers(self) -> None:
        super().write_helpers()
        code, held = self.code, self.ports[0].held
        target, keys = self.key_variables()
        with self.kernel("emit", "rows, totals, time"), code.block("for key, row in rows"):
            with guarded(code, f"{code.bind(held.as_dict, 'as_dict')}(row)"):
                row = held.unpack(code, "row").with_values(keys)
                code.add(f"{target}, {self.slots} = key, totals[key]")
                row = replace(row, time="time", windows=self.ports[0].shape.windows)
                self.write_result(self.write_outputs(row))
            code.add(PAUSE)

    def instant(self, time: int) -> tuple[dict[Any, State], list[tuple[Any, Any]]]:
        """Return the states and rows that wait at a time."""
        if time not in self.waiting:
            self.waiting[time] = {}, []
            self.timers.set(time + self.tie_wait, None, _ROWS)
        return self.waiting[time]

    def on_timer(self, namespace: int, time: int, keys: Iterable[Any]) -> Work:
        if namespace == _ROWS:
            yield from self._release(time - self.tie_wait)
            return
        for key in keys:
            if self.sliders[key].evict(self, time - self.node.period):
                self.timers.set(self.sliders[key].labels[-1] + self.node.period, key, _FORGET)
            else:
                del self.sliders[key]

    def state_size(self) -> int:
        waiting = sum(len(rows) for _, rows in self.waiting.values())
        return waiting + sum(map(Slider.size, self.sliders.values()))

    def _release(self, time: int) -> Work:
        states, rows = self.waiting.pop(time)
        for key, state in states.items():
            slider = self.sliders.get(key)
            if slider is None:
                slider = self.sliders[key] = Slider.of(self)
                self.timers.set(time + self.node.period, key, _FORGET)
            slider.evict(self, time - self.node.period)
            slider.push(self, time, state)
            states[key] = slider.total(self)
        yield from self.functions["emit"](self, rows, states, time)
