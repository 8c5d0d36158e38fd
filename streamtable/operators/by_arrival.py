"""Aggregates that go by the order of arrival: running values and count windows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from streamtable.expr.code import Code, tuple_of
from streamtable.operators.accumulators import State
from streamtable.operators.expiry import Expiring
from streamtable.operators.scope import Scope
from streamtable.operators.slider import Slider
from streamtable.plan import groups

_FEW_PANES = 3
_FEW_GROUPS = 20_000


def _write_store(code: Code, key: str, values: list[str]) -> None:
    """Write the storing of a group's values, in place of those in `stored`.

    Changing a list saves looking the key up again. But the garbage collector must visit every
    list, so only the first groups get one, and the others have tuples.
    """
    with code.block("if type(stored) is list"):
        code.add("; ".join(f"stored[{at}] = {value}" for at, value in enumerate(values)))
    code.add(f"elif len(groups) < {_FEW_GROUPS}: groups[{key}] = [{', '.join(values)}]")
    code.add(f"else: groups[{key}] = {tuple_of(values)}")


class Running(Expiring[groups.Running]):
    """One result for each row."""

    STATE = ("groups",)

    def setup(self) -> None:
        super().setup()
        self.ttl = self.node.ttl
        self.groups: dict[Any, Sequence[Any]] = {}

    def write(self, side: int, row: Scope) -> None:
        code = self.code
        code.prologue("groups = self.groups")
        key = self.write_key(row)
        self.write_expire(key, row)
        state = f"stored = groups.get({key}, {code.bind(self.empty, 'empty')})"
        with self.adding(row, state, by_time=False):
            result = self.write_outputs(self.with_keys(row))
        _write_store(code, key, self.variables)
        self.write_renew(key, row)
        self.write_result(row.with_values(result.columns) if self.node.keep else result)

    def forget(self, key: Any) -> None:
        self.groups.pop(key, None)

    def state_size(self) -> int:
        return self.weigh(self.groups.values())


class CountWindow(Expiring[groups.CountWindow]):
    """Cuts a group's rows into panes wherever a window starts or ends.

    Attributes:
        groups: For each key, the slots of its open pane, and then its number of rows so far.
        recent: Its last closed panes, if so few make a window that all are merged anew.
        sliders: Its closed panes otherwise, labelled by their last rows' numbers.
    """

    STATE = ("groups", "recent", "sliders")

    def setup(self) -> None:
        super().setup()
        self.ttl = self.node.ttl
        self.groups: dict[Any, Sequence[Any]] = {}
        self.recent: dict[Any, tuple[State, ...]] = {}
        self.sliders: dict[Any, Slider] = {}
        whole, rest = divmod(self.node.size, self.node.slide)
        self._panes = 2 * whole + 1 if rest else whole
        self._slides = self._panes > _FEW_PANES or bool(self.new_bags())

    def write(self, side: int, row: Scope) -> None:
        code, node = self.code, self.node
        size, slide = code.bind(node.size, "size"), code.bind(node.slide, "slide")
        code.prologue("groups, recent = self.groups, self.recent")
        key = self.write_key(row)
        self.write_expire(key, row)
        counted, unseen = [*self.variables, "seen"], code.bind((*self.empty, 0), "unseen")
        self.write_add(row, f"stored = groups.get({key}, {unseen})", False, tuple_of(counted))
        self.write_renew(key, row)
        code.add("seen += 1")
        # Small integers cost Python nothing to make, and only a slider needs the whole count.
        uneven = bool(node.size % node.slide)
        if uneven or self._slides:
            goes_on = f"seen % {slide}" + f" and (seen + {size}) % {slide}" * uneven
            count = "seen" if self._slides else f"seen % {slide}"
        else:
            goes_on, count = f"seen < {slide}", "0"
        with code.block(f"if {goes_on}"):
            _write_store(code, key, counted)
            code.add("continue")
        if node.merges or uneven:
            _write_store(code, key, [*map(code.bind, self.empty), count])
        if node.merges:
            self._write_close_pane(key)
        else:
            code.add(f"if not seen % {slide}: groups.pop({key}, None)")
        if uneven:
            code.add(f"if seen % {slide}: continue")
        if node.merges:
            self._write_total()
        self.write_result(self.write_outputs(replace(self.with_keys(row), windows=None)))

    def _write_close_pane(self, key: str) -> None:
        """Write the keeping of the pane in `slots`."""
        if self._slides:
            self.code.add(f"slider = self.close_pane({key}, seen, {self.slots})")
            return
        still_needed = f"earlier[{2 - self._panes}:] + " if self._panes > 2 else ""
        self.code.add(f"earlier = recent.get({key}, ())")
        self.code.add(f"recent[{key}] = {still_needed}({self.slots},)")

    def _write_total(self) -> None:
        """Write the merging of the window's earlier panes into `slots`."""
        if self._slides:
            self.code.add(f"{self.slots} = slider.total(self)")
            return
        for back in range(1, self._panes):
            with self.code.block(f"if len(earlier) >= {back}"):
                self.write_merge(f"earlier[{-back}]", self.slots)

    def close_pane(self, key: Any, seen: int, state: State) -> Slider:
        """Move a pane to its group's slider, and drop the panes that it pushes out."""
        slider = self.sliders.get(key)
        if slider is None:
            slider = self.sliders[key] = Slider.of(self)
        slider.evict(self, seen - self.node.size)
        slider.push(self, seen, state)
        return slider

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
