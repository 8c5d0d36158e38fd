"""A group's sliding total, at a cost for each pane that does not grow with their number."""

from bisect import bisect_right
from collections.abc import Callable
from operator import itemgetter
from typing import Any

from streamtable.operators.accumulators import Aggregator, State


class Slider:
    """A queue of panes' states, each with a label, from which the lowest labels leave first.

    It is a queue made of two stacks. The older panes each have the total of themselves and the
    older panes after them; the newer panes share one running total. When the older run out,
    all become older. So each pane is merged twice, and `min` needs no way to be undone.
    Bags are too large to keep that many of, and do have one, so there is one for all panes.
    """

    __slots__ = ("_bags", "_first", "_merge", "_newer", "_older", "_owner", "_panes")

    def __init__(
        self, owner: Aggregator[Any], panes: list[tuple[int, State]] | None = None
    ) -> None:
        self._owner = owner
        self._merge: Callable[[State, State], State] = owner.functions["merge"]
        self._refill(panes or [])

    def _refill(self, panes: list[tuple[int, State]]) -> None:
        self._panes: list[tuple[int, State]] = []
        self._first = 0  # panes before this one have left
        self._older: list[State] = []
        self._newer: State | None = None
        self._bags: tuple[Any, ...] = self._owner.new_bags()
        for label, state in panes:
            self.push(label, state)

    @classmethod
    def restored(
        cls,
        owner: Aggregator[Any],
        panes: list[tuple[int, State]],
        older: list[State],
        newer: State | None,
    ) -> "Slider":
        """Return the slider that a `snapshot` was taken of."""
        slider = cls(owner, panes)
        slider._older, slider._newer = older, newer
        return slider

    def snapshot(self) -> tuple[Any, ...]:
        """Return its panes, and its partial totals too, so that floats round as they would have."""
        fixed, no_bags = self._owner.fixed, (None,) * len(self._bags)
        older = [total[:fixed] + no_bags for total in self._older]
        return self.panes, older, self._newer and self._newer[:fixed] + no_bags

    def size(self) -> int:
        """Return the number of its panes and of the values in its bags."""
        return len(self._panes) - self._first + sum(map(len, self._bags))

    @property
    def panes(self) -> list[tuple[int, State]]:
        """A copy of the labels and states that it holds."""
        return self._panes[self._first :]

    @property
    def last_label(self) -> int:
        """The highest label."""
        return self._panes[-1][0]

    def push(self, label: int, state: State) -> None:
        """Add a pane."""
        panes = self._panes
        if panes and label < panes[-1][0]:
            at = bisect_right(panes, label, self._first, key=itemgetter(0))
            panes.insert(at, (label, state))
            if self._bags or at < self._first + len(self._older):
                self._refill(self.panes)
                return
        else:
            panes.append((label, state))
        self._newer = state if self._newer is None else self._merge(self._newer, state)
        if self._bags:
            for bag, part in zip(self._bags, state[self._owner.fixed :], strict=True):
                if part:
                    bag.absorb(part)

    def evict(self, up_to: int) -> bool:
        """Remove the panes with labels up to and including this one. Tell whether any are left."""
        panes, older = self._panes, self._older
        while self._first < len(panes):
            label, state = panes[self._first]
            if label > up_to:
                return True
            self._first += 1
            if self._bags:
                for bag, part in zip(self._bags, state[self._owner.fixed :], strict=True):
                    if part:
                        bag.release(part)
            if older:
                older.pop()
                continue
            del panes[: self._first]
            self._first, self._newer, total = 0, None, None
            for _, state in reversed(panes):
                total = state if total is None else self._merge(state, total)
                older.append(total)
        return False

    def total(self) -> State:
        """Return the state of all panes together. Its bags are lent, not given."""
        total = self._newer
        if self._older:
            total = self._older[-1] if total is None else self._merge(self._older[-1], total)
        assert total is not None
        return total[: self._owner.fixed] + self._bags if self._bags else total
