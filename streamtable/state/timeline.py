"""Instants that wait for the watermark behind one timer, for where each row may have its own."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from heapq import heappop
from typing import Any, TypeAlias, TypeVar

from streamtable.state.containers import KeyedTable
from streamtable.state.contents import Content
from streamtable.state.pauses import PAUSE_ROWS, SORTED_AT_ONCE, Work
from streamtable.state.timers import Timers, Watermark

T = TypeVar("T")

Instants: TypeAlias = Iterable[tuple[int, T]]  # times, each with what has waited at it


class Timeline(KeyedTable[T]):
    """Holds each instant's rows, and gives `on_ready` many instants at once, in time order.

    The operator's other timers may fire after later instants, unless they are `rivals`. Kernels add
    to it: see `operators/instants.py`.

    Args:
        wait: How far past an instant the watermark must be.

    Attributes:
        heap: The instants' times.
        rivals: Timers on the same watermark that must fire in their turn among the instants.
    """

    def __init__(
        self,
        on_ready: Callable[[Instants[T]], Work],
        watermark: Watermark,
        wait: int,
        content: Content,
    ) -> None:
        super().__init__(content)
        self.heap: list[int] = []
        self.timers = Timers(self._on_due, watermark, tidying=False, all_keys=False)
        self.rivals: Sequence[Timers] = ()
        self._on_ready, self._wait = on_ready, wait

    def await_first(self) -> None:
        """Set the timer for the earliest instant."""
        self.timers.set(self.heap[0] + self._wait)

    def take_only(self) -> tuple[int, T] | tuple[None, None]:
        """Remove its instant and what waits at it, if it has just one."""
        if len(self.heap) != 1:
            return None, None
        self.touch(time := self.heap.pop())
        return time, self.data.pop(time)

    def load(self, held: Any) -> None:
        self.data, self.heap = held, sorted(held)

    def _on_due(self, due: int, _: object) -> Work:
        heap, last = self.heap, self.timers.watermark() - self._wait
        before = len(heap)
        many_are_due = 0 < before <= SORTED_AT_ONCE and heap[before // 8] <= last
        take = self._cut if many_are_due and not self.rivals else self._pop
        yield from self._on_ready(take(last))
        if heap:
            self.await_first()
        if before - len(heap) == PAUSE_ROWS:
            yield

    def _cut(self, last: int) -> Instants[T]:
        self.heap.sort()  # which leaves it a heap
        times = self.heap[: min(bisect_right(self.heap, last), PAUSE_ROWS)]
        del self.heap[: len(times)]
        self.touch_each(times)
        return zip(times, map(self.data.pop, times), strict=True)

    def _pop(self, last: int) -> Instants[T]:
        heap = self.heap
        for _ in range(min(len(heap), PAUSE_ROWS)):
            if heap[0] > last:
                return
            for rival in self.rivals:
                if rival.heap and rival.heap[0] < heap[0] + self._wait:
                    return
            self.touch(time := heappop(heap))
            yield time, self.data.pop(time)
