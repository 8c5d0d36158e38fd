"""Aggregates that go by the order of arrival: running values and count windows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from streamtable.codegen.scope import Scope
from streamtable.expr.code import Code, tuple_of
from streamtable.operators.accumulators import State
from streamtable.operators.expiry import Expiring
from streamtable.operators.slider import Slider
from streamtable.plan import groups

_FEW_GROUPS = 20_000


def _stored(code: Code, key: str, unseen: State) -> str:
    """Return code for a group's values, which also keeps them in `stored` for `_write_store`."""
    code.prologue("groups = self.groups")
    return f"stored = groups.get({key}, {code.bind(unseen, 'empty')})"


def _write_store(code: Code, key: str, values: list[str]) -> None:
    """Write the storing of a group's new values.

    Changing a list saves looking the key up again. But the garbage collector must visit every
    list, so only the first groups get one, and the others have tuples.
    """
    with code.block("if type(stored) is list"):
        code.add("; ".join(f"stored[{at}] = {value}" for at, value in enumerate(values)))
    code.add(f"elif len(groups) < {_FEW_GROUPS}: groups[{key}] = [{', '.join(values)}]")
    code.add(f"else: groups[{key}] = {tuple_of(values)}")


def _freeze(groups: dict[Any, Sequence[Any]]) -> None:
    """Turn the lists into tuples, which is how a checkpoint stores a state."""
    for key, values in groups.items():
        if type(values) is list:
            groups[key] = tuple(values)


class Running(Expiring[groups.Running]):
    """One result for each row."""

    STATE = ("groups",)

    def setup(self) -> None:
        super().setup()
        self.ttl = self.node.ttl
        self.groups: dict[Any, Sequence[Any]] = {}

    def write(self, side: int, row: Scope) -> None:
        key = self.write_key(row)
        self.write_expire(key, row)
        with self.adding(row, _stored(self.code, key, self.empty), by_time=False):
            result = self.write_outputs(self.with_keys(row))
        _write_store(self.code, key, self.variables)
        self.write_renew(key, row)
        self.write_result(row.with_values(result.columns) if self.node.keep else result)

    def snapshot(self) -> dict[str, Any]:
        _freeze(self.groups)
        return super().snapshot()

    def forget(self, key: Any) -> None:
        self.groups.pop(key, None)

    def state_size(self) -> int:
        return self.weigh(self.groups.values())


class CountWindow(Expiring[groups.CountWindow]):
    """Cuts a group's rows into panes wherever a window starts or ends.

    Attributes:
        groups: For each key, the slots of its open pane, and then its number of rows so far.
        recent: Its last closed panes, if two or three make a window: those are merged anew.
        sliders: Its closed panes otherwise, labelled by their last rows' numbers.
    """

    STATE = ("groups", "recent", "sliders")
    HIDDEN = ("sliders",)

    def setup(self) -> None:
        super().setup()
        self.ttl = self.node.ttl
        self.groups: dict[Any, Sequence[Any]] = {}
        self.recent: dict[Any, tuple[State, ...]] = {}
        self.sliders: dict[Any, Slider] = {}
        whole, rest = divmod(self.node.size, self.node.slide)
        self._panes = 2 * whole + 1 if rest else whole
        self._slides = self._panes > 3 or bool(self.new_bags())

    def write(self, side: int, row: Scope) -> None:
        code, counted = self.code, [*self.variables, "seen"]
        key = self.write_key(row)
        self.write_expire(key, row)
        self.write_add(row, _stored(code, key, (*self.empty, 0)), False, tuple_of(counted))
        self.write_renew(key, row)
        code.add("seen += 1")
        size, slide = code.bind(self.node.size, "size"), code.bind(self.node.slide, "slide")
        # Panes end where windows do, and also where they start if that is elsewhere.
        uneven = self.node.size % self.node.slide
        in_window = f"seen % {slide}"
        with code.block(f"if {in_window}" + (f" and (seen + {size}) % {slide}" if uneven else "")):
            _write_store(code, key, counted)
            code.add("continue")
        # Only a slider needs the whole count, and small integers cost Python nothing to make.
        count = "seen" if self._slides else in_window if uneven else "0"
        _write_store(code, key, [*map(code.bind, self.empty), count])
        if self.node.merges:
            self._write_close_pane(key)
        if uneven:
            code.add(f"if {in_window}: continue")
        if self.node.merges:
            self._write_total()
        else:
            code.add(f"del groups[{key}]")
        self.write_result(self.write_outputs(replace(self.with_keys(row), windows=None)))

    def _write_close_pane(self, key: str) -> None:
        """Write the keeping of the pane in `slots`."""
        if self._slides:
            self.code.add(f"slider = self.close_pane({key}, seen, {self.slots})")
            return
        self.code.prologue("recent = self.recent")
        self.code.add(f"earlier = recent.get({key}, ())")
        still_needed = "earlier[-1:] + " if self._panes == 3 else ""
        self.code.add(f"recent[{key}] = {still_needed}({self.slots},)")

    def _write_total(self) -> None:
        """Write the merging of the window's earlier panes into `slots`."""
        if self._slides:
            self.code.add(f"{self.slots} = slider.total(self)")
            return
        both = "merge(*earlier[-2:]) if len(earlier) > 1 else " if self._panes == 3 else ""
        with self.code.block("if earlier"):
            self.write_merge(f"{both}earlier[-1]", self.slots)

    def close_pane(self, key: Any, seen: int, state: State) -> Slider:
        """Move a pane to its group's slider, and drop the panes that it pushes out."""
        slider = self.sliders.get(key)
        if slider is None:
            slider = self.sliders[key] = Slider.of(self)
        slider.evict(self, seen - self.node.size)
        slider.push(self, seen, state)
        return slider

    def snapshot(self) -> dict[str, Any]:
        _freeze(self.groups)
        return super().snapshot()

    def forget(self, key: Any) -> None:
        self.groups.pop(key, None)
        self.recent.pop(key, None)
        self.sliders.pop(key, None)

    def state_size(self) -> int:
        open_panes = self.weigh([counted[:-1] for counted in self.groups.values()])
        return (
            open_panes
            + sum(map(len, self.recent.values()))
            + sum(map(Slider.size, self.sliders.values()))
        )
