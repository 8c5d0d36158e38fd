"""A group's sliding total, at a cost for each pane that does not grow with their number."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

import msgspec

from streamtable.expr.folds import Bag
from streamtable.operators.accumulators import Aggregator, State
from streamtable.state.pauses import LONGEST_TUPLE, spliced


class Slider(msgspec.Struct, gc=False):
    """A queue of panes' states, each with a label, from which the lowest labels leave first.

    It is a queue made of two stacks. The older panes each have the total of themselves and the
    older panes after them; the newer panes share one running total. When the older run out,
    all become older. So each pane is merged twice, and `min` needs no way to be undone.
    Bags are too large to keep that many of, and do have one, so there is one for all panes.

    There may be millions, which the garbage collector would stall the host to visit. So it is
    hidden from the collector, and its operator must name it in `HIDDEN`.

    Attributes:
        labels: With `states`, its panes, as `spliced` keeps them.
        first: The panes before this one have left.
        older: The totals of the first so many panes, each with the older panes after it.
        newer: The total of the others.
    """

    bags: tuple[Bag, ...]
    labels: Any = ()
    states: Any = ()
    first: int = 0
    older: tuple[State, ...] = ()
    newer: State | None = None

    @classmethod
    def of(cls, owner: Aggregator[Any], panes: Iterable[tuple[int, State]] = ()) -> "Slider":
        """Return a slider that holds these labels and states."""
        slider = cls(owner.new_bags())
        for label, state in panes:
            slider.push(owner, label, state)
        return slider

    @classmethod
    def restored(
        cls,
        owner: Aggregator[Any],
        panes: list[tuple[int, State]],
        older: list[State],
        newer: State | None,
    ) -> "Slider":
        """Return the slider that a `snapshot` was taken of."""
        slider = cls.of(owner, panes)
        slider.older, slider.newer = tuple(reversed(older)), newer
        return slider

    def snapshot(self) -> tuple[Any, ...]:
        """Return its panes, and its partial totals too, so that floats round as they would have."""
        no_bags = (None,) * len(self.bags)
        older = [self._with_bags(total, no_bags) for total in reversed(self.older[self.first :])]
        return self.panes, older, self.newer and self._with_bags(self.newer, no_bags)

    def size(self) -> int:
        """Return the number of its panes and of the values in its bags."""
        return len(self.labels) - self.first + sum(map(len, self.bags))

    @property
    def panes(self) -> list[tuple[int, State]]:
        """A copy of the labels and states that it holds."""
        return list(zip(self.labels[self.first :], self.states[self.first :], strict=True))

    def push(self, owner: Aggregator[Any], label: int, state: State) -> None:
        """Add a pane."""
        # `+=` suits a tuple and a list alike, but only `spliced` turns the one into the other.
        if not self.labels or (label >= self.labels[-1] and len(self.labels) != LONGEST_TUPLE):
            self.labels += (label,)
            self.states += (state,)
        else:
            at = bisect_right(self.labels, label, self.first)
            self.labels = spliced(self.labels, at, at, label)
            self.states = spliced(self.states, at, at, state)
            if at < len(self.older) or (self.bags and at < len(self.labels) - 1):
                fresh = self.of(owner, self.panes)
                for field in self.__struct_fields__:
                    setattr(self, field, getattr(fresh, field))
                return
        self.newer = state if self.newer is None else owner.merge(self.newer, state)
        if self.bags:
            for bag, part in zip(self.bags, state[owner.fixed :], strict=True):
                if part:
                    bag.absorb(part)

    def evict(self, owner: Aggregator[Any], up_to: int) -> bool:
        """Remove the panes with labels up to and including this one. Tell whether any are left."""
        while self.first < len(self.labels):
            if self.labels[self.first] > up_to:
                return True
            if self.bags:
                for bag, part in zip(
                    self.bags, self.states[self.first][owner.fixed :], strict=True
                ):
                    if part:
                        bag.release(part)
            self.first += 1
            if self.first > len(self.older):
                self._make_all_older(owner)
        return False

    def total(self, owner: Aggregator[Any]) -> State:
        """Return the state of all panes together. Its bags are lent, not given."""
        total = self.newer
        if self.first < len(self.older):
            older = self.older[self.first]
            total = older if total is None else owner.merge(older, total)
        assert total is not None
        return self._with_bags(total, self.bags) if self.bags else total

    def _make_all_older(self, owner: Aggregator[Any]) -> None:
        self.labels, self.states = self.labels[self.first :], self.states[self.first :]
        totals: list[State] = []
        for state in reversed(self.states):
            totals.append(owner.merge(state, totals[-1]) if totals else state)
        self.first, self.older, self.newer = 0, tuple(reversed(totals)), None

    @staticmethod
    def _with_bags(state: State, bags: tuple[Any, ...]) -> State:
        return state[: len(state) - len(bags)] + bags
