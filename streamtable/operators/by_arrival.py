"""Aggregates that go by the order of arrival: running values and count windows."""

from dataclasses import replace
from typing import Any

from streamtable.operators.accumulators import State
from streamtable.operators.expiry import Expiring
from streamtable.operators.scope import Scope
from streamtable.operators.slider import Slider
from streamtable.plan import groups


class Running(Expiring[groups.Running]):
    """One result for each row."""

    STATE = ("groups",)

    def setup(self) -> None:
        super().setup()
        self.ttl = self.node.ttl
        self.groups: dict[Any, State] = {}

    def write(self, side: int, row: Scope) -> None:
        code = self.code
        code.prologue("groups = self.groups")
        key = self.write_key(row)
        self.write_expire(key, row)
        state = f"groups.get({key}, {code.bind(self.empty, 'empty')})"
        with self.adding(row, state, by_time=False):
            result = self.write_outputs(self.with_keys(row))
        code.add(f"groups[{key}] = {self.slots}")
        self.write_renew(key, row)
        self.write_result(row.with_values(result.columns) if self.node.keep else result)

    def forget(self, key: Any) -> None:
        self.groups.pop(key, None)

    def state_size(self) -> int:
        return self.weigh(self.groups.values())


class CountWindow(Expiring[groups.CountWindow]):
    """Cuts a group's rows into panes wherever a window starts or ends.

    Attributes:
        groups: For each key, its number of rows so far and the state of its open pane.
        sliders: Its closed panes, labelled by their last rows' numbers, if windows overlap.
    """

    STATE = ("groups", "sliders")

    def setup(self) -> None:
        super().setup()
        self.ttl = self.node.ttl
        self.groups: dict[Any, tuple[int, State]] = {}
        self.sliders: dict[Any, Slider] = {}

    def write(self, side: int, row: Scope) -> None:
        code, node = self.code, self.node
        size, slide = code.bind(node.size, "size"), code.bind(node.slide, "slide")
        empty = code.bind(self.empty, "empty")
        code.prologue("groups = self.groups")
        key = self.write_key(row)
        self.write_expire(key, row)
        code.add(f"seen, state = groups.get({key}, {code.bind((0, self.empty), 'unseen')})")
        self.write_add(row, "state", by_time=False)
        self.write_renew(key, row)
        code.add("seen += 1")
        starts = f" and (seen + {size}) % {slide}" if node.size % node.slide else ""
        code.add(f"if seen % {slide}{starts}: groups[{key}] = seen, {self.slots}; continue")
        if node.merges:
            code.add(f"groups[{key}] = seen, {empty}")
            code.add(f"slider = self.close_pane({key}, seen, {self.slots})")
        else:
            code.add(f"groups.pop({key}, None)")
        if starts:
            code.add(f"if seen % {slide}: groups[{key}] = seen, {empty}; continue")
        if node.merges:
            code.add(f"{self.slots} = slider.total()")
        self.write_result(self.write_outputs(replace(self.with_keys(row), windows=None)))

    def close_pane(self, key: Any, seen: int, state: State) -> Slider:
        """Move a pane to its group's slider, and drop the panes that it pushes out."""
        slider = self.sliders.get(key)
        if slider is None:
            slider = self.sliders[key] = Slider(self)
        slider.evict(seen - self.node.size)
        slider.push(seen, state)
        return slider

    def forget(self, key: Any) -> None:
        self.groups.pop(key, None)
        self.sliders.pop(key, None)

    def state_size(self) -> int:
        open_panes = self.weigh([state for _, state in self.groups.values()])
        return open_panes + sum(map(Slider.size, self.sliders.values()))
