"""A group's sliding total, at a cost for each pane that does not grow with their number."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeAlias

import msgspec

from streamtable.expr.bags import Bag
from streamtable.state.contents import Content, Convert, Refits
from streamtable.state.pauses import LONGEST_TUPLE, spliced

# A group's aggregates so far: the slots of each, with those that hold bags last.
Accumulator: TypeAlias = tuple[Any, ...]


class Merger(Protocol):
    """What a slider needs to know of its accumulators: see `codegen.accumulators`."""

    fixed: int
    content: Content
    merge: Callable[[Accumulator, Accumulator], Accumulator]
    suffixes: Callable[[Sequence[Accumulator]], tuple[Accumulator, ...]]

    def new_bags(self) -> tuple[Bag, ...]: ...


class Slider(msgspec.Struct, gc=False):
    """A queue of panes' states, each with a label, from which the lowest labels leave first.

    It is a queue made of two stacks. The older panes each have the total of themselves and the
    older panes after them; the newer panes share one running total. When the older run out,
    all become older. So each pane is merged twice, and `min` needs no way to be undone.
    Bags are too large to keep that many of, and do have one, so there is one for all panes.

    There may be millions, which the garbage collector would stall the host to visit. So it is
    hidden from the collector. `operators/sliding.py` writes the usual cases into kernels.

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
    older: tuple[Accumulator, ...] = ()
    newer: Accumulator | None = None

    @classmethod
    def of(cls, owner: Merger, panes: Iterable[tuple[int, Accumulator]] = ()) -> "Slider":
        """Return a slider that holds these labels and states."""
        slider = cls(owner.new_bags())
        for label, state in panes:
            slider.push(owner, label, state)
        return slider

    @classmethod
    def content(cls, owner: Merger) -> Content:
        """Describe sliders to their container."""

        def load(refits: Refits) -> Convert:
            refit = owner.content.load(refits) or (lambda state: state)

            def join(stored: tuple[Any, ...]) -> Slider:
                panes, older, newer = stored
                slider = cls.of(owner, [(label, refit(state)) for label, state in panes])
                slider.older = tuple(map(refit, reversed(older)))
                slider.newer = None if newer is None else refit(newer)
                return slider

            return join

        return Content(lambda some: sum(map(cls._size, some)), cls._split, load, hidden=True)

    @property
    def panes(self) -> list[tuple[int, Accumulator]]:
        """A copy of the labels and states that it holds."""
        return list(zip(self.labels[self.first :], self.states[self.first :], strict=True))

    def push(self, owner: Merger, label: int, state: Accumulator) -> None:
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

    def evict(self, owner: Merger, up_to: int) -> bool:
        """Remove the panes with labels up to and including this one. Tell whether any are left."""
        first = bisect_right(self.labels, up_to, self.first)
        for state in self.states[self.first : first] if self.bags else ():
            for bag, part in zip(self.bags, state[owner.fixed :], strict=True):
                if part:
                    bag.release(part)
        self.first = first
        if first > len(self.older):
            self._make_all_older(owner)
        return self.first < len(self.labels)

    def total(self, owner: Merger) -> Accumulator:
        """Return the state of all panes together. Its bags are lent, not given."""
        total = self.newer
        if self.first < len(self.older):
            older = self.older[self.first]
            total = older if total is None else owner.merge(older, total)
        assert total is not None
        return self._with_bags(total, self.bags) if self.bags else total

    def _split(self) -> tuple[Any, ...]:
        """Return its panes, and its partial totals too, so that floats round as they would have."""
        no_bags = (None,) * len(self.bags)
        older = [self._with_bags(total, no_bags) for total in reversed(self.older[self.first :])]
        return tuple(self.panes), tuple(older), self.newer and self._with_bags(self.newer, no_bags)

    def _size(self) -> int:
        return len(self.labels) - self.first + sum(map(len, self.bags))

    def _make_all_older(self, owner: Merger) -> None:
        self.labels, self.states = self.labels[self.first :], self.states[self.first :]
        self.first, self.older, self.newer = 0, owner.suffixes(self.states), None

    @staticmethod
    def _with_bags(state: Accumulator, bags: tuple[Any, ...]) -> Accumulator:
        return state[: len(state) - len(bags)] + bags
