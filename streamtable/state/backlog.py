"""Rows that wait for the watermark in sorted runs, so that a row costs no timer of its own."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from heapq import heappop
from operator import itemgetter
from typing import Any, TypeAlias

from streamtable.state.contents import Content, Convert, Refits
from streamtable.state.declared import State
from streamtable.state.pauses import SORTED_AT_ONCE, Work, parts_of
from streamtable.state.timers import Watermark

# A row's time, its input, its key if any, and its values, padded with None to the widest input's.
Entry: TypeAlias = tuple[Any, ...]

_TIME = itemgetter(0)


class Backlog:
    """Gives entries to `on_ready` by time, those of one instant by input and then by arrival.

    Args:
        wait: How far past an instant the watermark must be.
        rows: What the rows of each input are.
        width: The number of values in an entry.
        keyed: Entries have a key. Others are stored with the key `()`.
    """

    def __init__(
        self,
        state: State,
        on_ready: Callable[[list[Entry]], Work],
        watermark: Watermark,
        wait: int,
        rows: Sequence[Content],
        width: int,
        keyed: bool,
    ) -> None:
        self._on_ready, self._wait = on_ready, wait
        self._count = state.cell("runs so far", 0)
        self._runs = state.table("runs", _runs_of(rows, width, keyed))
        self._timers = state.timers("runs timers", self._release, watermark, all_keys=True)

    def add(self, entries: list[Entry], is_sorted: bool) -> None:
        """Take over a list of one input's entries."""
        for run in parts_of(entries):
            if not is_sorted:
                run.sort(key=_TIME)
            self._count.data += 1
            self._keep((run[0][1], self._count.data), run)

    def _keep(self, name: tuple[int, int], run: list[Entry]) -> None:
        self._runs.touch(name)
        if run:
            self._runs.data[name] = run
            self._timers.set(run[0][0] + self._wait, name)
        else:
            del self._runs.data[name]

    def _release(self, due: int, first: Collection[tuple[int, int]]) -> Work:
        """Merge the starts of the earliest runs, as far as the first run that is left out."""
        runs, timers, names = self._runs.data, self._timers, list(first)
        mark, size = timers.watermark(), sum(len(runs[name]) for name in names)
        crowded = size > 2 * SORTED_AT_ONCE  # then one instant is enough, and needs no sorting
        while timers.heap and timers.heap[0] <= mark and size < SORTED_AT_ONCE:
            more = timers.data[timers.heap[0]]
            if (size := size + sum(len(runs[name]) for name in more)) > 2 * SORTED_AT_ONCE:
                break
            names += more
            timers.touch(time := heappop(timers.heap))
            del timers.data[time]
        last = due if crowded else min(mark, timers.heap[0] - 1) if timers.heap else mark
        ready: list[Entry] = []
        for name in sorted(names):
            run = runs[name]
            cut = bisect_right(run, last - self._wait, key=_TIME)
            ready += run if cut == len(run) else run[:cut]
            del run[:cut]
            self._keep(name, run)
            if crowded:
                yield from self._on_ready(ready)
                yield
                ready = []
        if len(names) > 1:
            ready.sort(key=_TIME)
        yield from self._on_ready(ready)
        if len(names) > 1 and timers.heap and timers.heap[0] <= mark:
            yield


def _runs_of(rows: Sequence[Content], width: int, keyed: bool) -> Content:
    def load(refits: Refits) -> Convert | None:
        converts = [content.load(refits) or (lambda row: row) for content in rows]

        def refit(entry: Entry) -> Entry:
            values = (*converts[entry[1]](entry[3:]), *[None] * width)
            return (*entry[: 2 + keyed], *values[:width])

        return lambda run: list(map(refit, run))

    def dump(run: list[Entry]) -> list[Entry]:
        return [(*entry[:2], (), *entry[2:]) for entry in run]

    return Content(lambda runs: sum(map(len, runs)), None if keyed else dump, load)
