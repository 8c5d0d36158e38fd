"""Tumbling and sliding time windows, with early results and repeat firings."""

import heapq
from collections.abc import Collection, Iterable, Iterator
from typing import Any, TypeAlias

from streamtable.codegen.scope import Scope
from streamtable.operators.accumulators import Aggregator, State
from streamtable.operators.base import Work
from streamtable.operators.panes import FIRE, Groups, Pane, Paned
from streamtable.operators.ranking import any_order
from streamtable.operators.slider import Slider
from streamtable.plan import groups
from streamtable.state.pauses import in_parts, pause_after
from streamtable.types.batch import Batch
from streamtable.types.timestamps import START

_FORGET = 1

Group: TypeAlias = tuple[Any, State]


class TimeWindow(Paned[groups.TimeWindow], Aggregator[groups.TimeWindow]):
    """Aggregates each pane, and where windows overlap slides each key's total along them.

    Attributes:
        sliders: For each key, the panes that have had their first window but not their last.
        fired: With allowed lateness, the states of closed windows that still take rows.
        shown: With `emit_every`, each open pane's states when changes were last looked for.
        changed: With `emit_every`, the keys of each open window that have a new result.
        in_key_order: A window's results are sorted, for `top` to break ties by.
    """

    namespaces = 2
    in_key_order = False
    STATE = ("sliders", "fired", "changed")
    HIDDEN = ("sliders",)

    def setup(self) -> None:
        super().setup()
        self.grid, self.lateness = self.node.grid, self.node.lateness
        self.sliders: dict[Any, Slider] = {}
        self.fired: dict[int, Groups] = {}
        self.shown: dict[tuple[int, int], Groups] = {}
        self.changed: dict[int, dict[Any, None]] = {}

    def write(self, side: int, row: Scope) -> None:
        if not self.lateness:
            self.write_add_to("groups", self.write_key(row), row, by_time=True)
            return
        code = self.code
        if row.mark and not self.ports[side].shape.merged:
            code.add(f"if {row.is_behind}: yield from self.catch_up({row.mark})")
        code.add(f"targets = self.targets({row.time}, {row.mark_or_start})")
        with code.block("if not targets"):
            self.write_missed(side, row)
        key = self.write_key(row)
        with row.compiler.branch("for groups, closed in targets"):
            self.write_add_to("groups", key, row, by_time=True)
            code.add(
                f"if closed is not None: yield from self.emit(closed, [({key}, {self.slots})])"
            )

    def write_helpers(self) -> None:
        super().write_helpers()
        self.write_emit_window()

    def process(self, side: int, batch: Batch) -> Work:
        yield from super().process(side, batch)
        every = self.node.emit_every
        if every is not None and self.alarm is None and batch.rows:
            self.alarm = (batch.now // every + 1) * every
        elif self.alarm is not None and batch.now >= self.alarm:
            self.alarm = None
            yield from self._emit_early()

    def on_timer(self, namespace: int, time: int, keys: Iterable[Any]) -> Work:
        if namespace == FIRE:
            yield from super().on_timer(namespace, time, keys)
        else:
            for window in keys:
                del self.fired[window]

    def close(self, window: int, fresh: list[Pane]) -> Work:
        if self.node.emit_every is not None:
            for last, pane in fresh:
                if last > window:
                    yield from self._note_changes(window, last, pane)
                self.shown.pop((window, last), None)
            self.changed.pop(window, None)
        states: Iterable[Group]
        spent: list[Any] = []
        if self.grid.overlaps:
            yield from self._push(self.sliders, fresh)
            states = self._slide_past(window, spent)
        else:
            states = fresh[0][1].items()
        if self.lateness:
            kept = self._fired_groups(window)
            for part in in_parts(states):
                kept.update(part)
                yield from pause_after(part)
            states = kept.items()
        if self.in_key_order:
            runs = []
            for part in in_parts(states):
                runs.append(sorted(part, key=_key_order))
                yield from pause_after(part)
            states = heapq.merge(*runs, key=_key_order)
        yield from self.emit(window, states)
        for keys in in_parts(spent):
            for key in keys:
                del self.sliders[key]
            yield from pause_after(keys)
        if self.sliders:
            self.await_window(window + 1)

    def emit(self, window: int, states: Iterable[Group]) -> Work:
        """Give the results of some of a window's groups."""
        time = self.grid.end(window) - 1
        work: Work = self.functions["emit"](self, states, time, *self.node.labels.bounds(time))
        return work

    def targets(self, time: int, mark: int) -> list[tuple[Groups, int | None]]:
        """With allowed lateness: return the closed windows that take a row, then its pane."""
        grid, watermark = self.grid, self.watermark
        first, last = grid.span(time)
        horizon = max(mark, watermark) - self.lateness
        if horizon >= grid.end(first):
            first = grid.span(horizon)[0]
        unfired = first if watermark == START else max(first, grid.span(watermark)[0])
        closed = [(self._fired_groups(n), n) for n in range(first, min(unfired, last + 1))]
        pane = self.pane(unfired, last)
        return [*closed] if pane is None else [*closed, (pane, None)]

    def state_size(self) -> int:
        held = [*self.open_groups(), *self.fired.values()]
        sliding = sum(map(Slider.size, self.sliders.values()))
        return sliding + sum(self.weigh(groups.values()) for groups in held)

    def _fired_groups(self, window: int) -> Groups:
        self.timers.set(self.grid.end(window) + self.lateness, window, _FORGET)
        return self.fired.setdefault(window, {})

    def _push(
        self, sliders: dict[Any, Slider], panes: list[Pane], only: Collection[Any] | None = None
    ) -> Work:
        for last, pane in panes:
            for part in in_parts(pane.items()):
                for key, state in part:
                    if only is not None and key not in only:
                        continue
                    slider = sliders.get(key)
                    if slider is None:
                        slider = sliders[key] = Slider.of(self)
                    slider.push(self, last, state)
                yield from pause_after(part)

    def _slide_past(self, window: int, spent: list[Any]) -> Iterator[Group]:
        """Give each key's total, then drop its panes that end here, and note if none is left."""
        keeps = self.lateness or self.in_key_order  # a slider only lends its total
        for key, slider in self.sliders.items():
            total = slider.total(self)
            yield key, self.combine(self.empty, total) if keeps else total
            if not slider.evict(self, window):
                spent.append(key)

    def _note_changes(self, first: int, last: int, pane: Groups) -> Work:
        shown = self.shown.setdefault((first, last), {})
        for part in in_parts(pane.items()):
            if changes := {key: state for key, state in part if shown.get(key) is not state}:
                shown.update(changes)
                keys = dict.fromkeys(changes)
                for window in range(first, last + 1):
                    self.changed.setdefault(window, {}).update(keys)
            yield from pause_after(part)

    def _emit_early(self) -> Work:
        for first, by_last in self.panes.items():
            for last, pane in by_last.items():
                yield from self._note_changes(first, last, pane)
        changed, self.changed = self.changed, {}
        yield  # the final results so far go in a batch of their own
        self.provisional = True
        if self.grid.overlaps:
            yield from self._emit_early_sliding(changed)
        else:
            for window, keys in sorted(changed.items()):
                pane = self.panes[window][window]
                yield from self.emit(window, [(key, pane[key]) for key in keys])
        yield
        self.provisional = False

    def _emit_early_sliding(self, changed: dict[int, dict[Any, None]]) -> Work:
        """Play the coming windows through on copies of the sliders."""
        keys = {key for window_keys in changed.values() for key in window_keys}
        trial = {
            key: Slider.of(self, self.sliders[key].panes) for key in keys & self.sliders.keys()
        }
        for window in sorted({*changed, *self.panes}):
            yield from self._push(trial, sorted(self.panes.get(window, {}).items()), keys)
            shown = [key for key in changed.get(window, ()) if trial[key].evict(self, window - 1)]
            yield from self.emit(window, ((key, trial[key].total(self)) for key in shown))


def _key_order(group: Group) -> Any:
    return any_order(group[0])
