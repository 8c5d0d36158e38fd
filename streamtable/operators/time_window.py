"""Tumbling and sliding time windows, with early results and repeat firings."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import Any, TypeAlias

from streamtable.codegen.scope import Scope
from streamtable.operators.aggregator import Aggregator
from streamtable.operators.key_order import sorted_by_key
from streamtable.operators.panes import Groups, Pane, Paned
from streamtable.plan import groups
from streamtable.state.containers import Cache
from streamtable.state.contents import UNCOUNTED, by_key
from streamtable.state.pauses import Work, in_parts, pause_after
from streamtable.state.slider import Accumulator, Slider
from streamtable.types.batch import Batch
from streamtable.types.timestamps import START

Group: TypeAlias = tuple[Any, Accumulator]
# Groups that take a row, what marks a key in them, and their window if that has closed.
Target: TypeAlias = tuple[Groups, Callable[[Any], object] | None, int | None]


class TimeWindow(Paned[groups.TimeWindow], Aggregator[groups.TimeWindow]):
    """Aggregates each pane, and where windows overlap slides each key's total along them.

    Attributes:
        sliders: For each key, the panes that have had their first window but not their last.
        fired: With allowed lateness, the states of closed windows that still take rows.
        shown: With `emit_every`, each open pane's states when changes were last looked for.
            It is not stored, so after a restore they all count as changed.
        changed: With `emit_every`, the keys of each open window that have a new result.
        in_key_order: A window's results are sorted, for `top` to break ties by.
    """

    in_key_order = False

    def setup(self) -> None:
        super().setup()
        self.grid, self.lateness = self.node.grid, self.node.lateness
        self.declare_panes(self.totals.content)
        self.sliders = self.state.table("sliders", self.use_sliders())
        self.fired = self.state.table("fired", by_key(self.totals.content))
        self.expiring = self.state.timers("expiring", self._expire, tidying=True)
        self.changed = self.state.table("changed", by_key(UNCOUNTED))
        self.shown = self.state.declare("shown", Cache[dict[tuple[int, int], Groups]]({}))

    def restored(self) -> None:
        if self.node.emit_every is None:
            self.alarm.data = None
            for window in self.changed.data:
                self.changed.touch(window)
            self.changed.data.clear()

    def write_row(self, side: int, row: Scope) -> None:
        if not self.lateness:
            key = self.write_key(row)
            self.write_touch_in_pane(key)  # first, as a user's `add` may change state and raise
            self.totals.write_add_to(self.located, key, row, by_time=True)
            return
        code = self.code
        if row.mark and not self.ports[side].shape.merged:
            code.add(f"if {row.is_behind}: yield from self.catch_up({row.mark})")
        code.add(f"targets = self.targets({row.time}, {row.mark_or_start})")
        with code.block("if not targets"):
            self.write_missed(side, row)
        key = self.write_key(row)
        with row.compiler.branch(f"for groups, {self.touch}, closed in targets"):
            self.write_touch_in_pane(key)
            self.totals.write_add_to("groups", key, row, by_time=True)
            group = f"({key}, {self.totals.slots})"
            with code.block("if closed is not None"):
                code.add(f"yield from self.emit(closed, [{group}], self.watermark)")

    def write_helpers(self) -> None:
        self.write_emit_window()

    def process(self, side: int, batch: Batch) -> Work:
        yield from super().process(side, batch)
        every, alarm = self.node.emit_every, self.alarm
        if every is not None and alarm.data is None and batch.rows:
            alarm.data = (batch.now // every + 1) * every
        elif alarm.data is not None and batch.now >= alarm.data:
            alarm.data = None
            yield from self._emit_early()

    def close(self, window: int, fresh: list[Pane]) -> Work:
        if self.node.emit_every is not None:
            for last, pane in fresh:
                if last > window:
                    yield from self._note_changes(window, last, pane)
                self.shown.data.pop((window, last), None)
            self.changed.data.pop(window, None)
            self.changed.touch(window)
        states: Iterable[Group]
        spent: list[Any] = []
        if self.grid.overlaps:
            self.sliders.touch_all()
            yield from self._push(self.sliders.data, fresh)
            states = self._slide_past(window, spent)
        else:
            states = fresh[0][1].items()
        if self.lateness:
            kept = self._fired_groups(window)
            self.fired.touch(window)
            for part in in_parts(states):
                kept.update(part)
                yield from pause_after(part)
            states = kept.items()
        yield from self.emit_final(window, states)
        for keys in in_parts(spent):
            for key in keys:
                del self.sliders.data[key]
            yield from pause_after(keys)
        if self.sliders.data:
            self.await_window(window + 1)

    def emit_final(self, window: int, states: Iterable[Group]) -> Work:
        """Give the results of a window that has just closed."""
        if self.in_key_order:
            states = yield from sorted_by_key(states)
        yield from self.emit(window, states)

    def emit(self, window: int, states: Iterable[Group], mark: int = START) -> Work:
        """Give the results of some of a window's groups."""
        time = self.grid.end(window) - 1
        labels = self.node.labels
        start, end = labels.bounds_of(window) if labels is self.grid else labels.bounds(time)
        work: Work = self.functions["emit"](self, states, time, start, end, mark)
        return work

    def targets(self, time: int, mark: int) -> list[Target]:
        """With allowed lateness: return the closed windows that take a row, then its pane."""
        grid, watermark = self.grid, self.watermark
        first, last = grid.span(time)
        horizon = max(mark, watermark) - self.lateness
        if horizon >= grid.end(first):
            first = grid.span(horizon)[0]
        unfired = first if watermark == START else max(first, grid.span(watermark)[0])
        closed: list[Target] = [
            (self._fired_groups(window), partial(self.fired.touch_inside, window), window)
            for window in range(first, min(unfired, last + 1))
        ]
        pane = self.pane(unfired, last)
        return closed if pane is None else [*closed, (pane, self.toucher(unfired, last), None)]

    def _expire(self, time: int, windows: Collection[int]) -> None:
        for window in windows:
            del self.fired.data[window]
            self.fired.touch(window)

    def _fired_groups(self, window: int) -> Groups:
        self.expiring.set(self.grid.end(window) + self.lateness, window)
        if window not in self.fired.data:
            self.fired.touch(window)
        fired: Groups = self.fired.data.setdefault(window, {})
        return fired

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
                        slider = sliders[key] = Slider.of(self.totals)
                    slider.push(self.totals, last, state)
                yield from pause_after(part)

    def _slide_past(self, window: int, spent: list[Any]) -> Iterator[Group]:
        """Give each key's total, then drop its panes that end here, and note if none is left."""
        keeps = self.lateness or self.in_key_order  # a slider only lends its total
        for key, slider in self.sliders.data.items():
            total = slider.total(self.totals)
            yield key, self.totals.combine(self.totals.empty, total) if keeps else total
            if not slider.evict(self.totals, window):
                spent.append(key)

    def _note_changes(self, first: int, last: int, pane: Groups) -> Work:
        shown = self.shown.data.setdefault((first, last), {})
        for part in in_parts(pane.items()):
            if changes := {key: state for key, state in part if shown.get(key) is not state}:
                shown.update(changes)
                keys = dict.fromkeys(changes)
                for window in range(first, last + 1):
                    self.changed.data.setdefault(window, {}).update(keys)
                    self.changed.touch(window)
            yield from pause_after(part)

    def _emit_early(self) -> Work:
        for first, by_last in self.panes.data.items():
            for last, pane in by_last.items():
                yield from self._note_changes(first, last, pane)
        changed, self.changed.data = self.changed.data, {}
        yield  # the final results so far go in a batch of their own
        self.provisional = True
        if self.grid.overlaps:
            yield from self._emit_early_sliding(changed)
        else:
            for window, keys in sorted(changed.items()):
                pane = self.panes.data[window][window]
                yield from self.emit(window, [(key, pane[key]) for key in keys])
        yield
        self.provisional = False

    def _emit_early_sliding(self, changed: dict[int, dict[Any, None]]) -> Work:
        """Play the coming windows through on copies of the sliders."""
        totals, sliders, panes = self.totals, self.sliders.data, self.panes.data
        keys = {key for window_keys in changed.values() for key in window_keys}
        trial = {key: Slider.of(totals, sliders[key].held(totals)) for key in keys & sliders.keys()}
        for window in sorted({*changed, *panes}):
            yield from self._push(trial, sorted(panes.get(window, {}).items()), keys)
            shown = [key for key in changed.get(window, ()) if trial[key].evict(totals, window - 1)]
            yield from self.emit(window, ((key, trial[key].total(totals)) for key in shown))
