"""A group's sliding total, at a cost for each pane that does not grow with their number."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeAlias

import msgspec

from streamtable.expr.bags import Bag
from streamtable.state.contents import Content, Convert, Refits
from streamtable.state.pauses import spliced

# A group's aggregates so far: the slots of each, with those that hold bags last.
Accumulator: TypeAlias = tuple[Any, ...]


class Merger(Protocol):
    """What a slider needs to know of its accumulators: see `codegen.accumulators`."""

    fixed: int
    stride: int
    content: Content
    merge: Callable[[Accumulator, Accumulator], Accumulator]
    suffixes: Callable[[Sequence[Any]], tuple[Any, ...]]

    def new_bags(self) -> tuple[Bag, ...]: ...


class Slider(msgspec.Struct, gc=False):
    """A queue of panes' states, each with a label, from which the lowest labels leave first.

    It is a queue made of two stacks. The older panes each have the total of themselves and the
    older panes after them; the newer panes share one running total. When the older run out,
    all become older. So each pane is merged twice, and `min` needs no way to be undone.
    Bags are too large to keep that many of, and do have one, so there is one for all panes.

    There may be millions, which the garbage collector would stall the host to visit. So it is
    hidden from the collector, and a pane has no tuple of its own: its label and slots take
    `stride` places in one sequence. `operators/sliding.py` writes the usual cases into kernels.

    Attributes:
        panes: That sequence, as `spliced` keeps it.
        first: The panes before this place have left.
        older: In the same places, the totals of the older panes.
        newer: The total of the others.
    """

    bags: tuple[Bag, ...]
    panes: Any = ()
    first: int = 0
    older: tuple[Any, ...] = ()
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
                slider.older = tuple([x for state in older[::-1] for x in (None, *refit(state))])
                slider.newer = None if newer is None else refit(newer)
                return slider

            return join

        def size(sliders: Iterable[Slider]) -> int:
            return sum(
                (len(one.panes) - one.first) // owner.stride + sum(map(len, one.bags))
                for one in sliders
            )

        return Content(size, lambda slider: slider._split(owner), load, hidden=True)

    def held(self, owner: Merger) -> list[tuple[int, Accumulator]]:
        """Return a copy of the labels and states that it holds."""
        return _apart(self.panes[self.first :], owner.stride)

    def push(self, owner: Merger, label: int, state: Accumulator) -> None:
        """Add a pane."""
        panes, stride = self.panes, owner.stride
        at = len(panes)
        while at > self.first and label < panes[at - stride]:
            at -= stride
        is_last = at == len(panes)
        self.panes = spliced(panes, at, at, label, *state, stride=stride)
        if at < len(self.older) or (self.bags and not is_last):
            fresh = self.of(owner, self.held(owner))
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
        panes, first = self.panes, self.first
        while first < len(panes) and panes[first] <= up_to:
            first += owner.stride
            if self.bags:
                for bag, part in zip(self.bags, panes[first - len(self.bags) : first], strict=True):
                    if part:
                        bag.release(part)
        self.first = first
        if first > len(self.older):
            self.make_older(owner)
        return self.first < len(self.panes)

    def total(self, owner: Merger) -> Accumulator:
        """Return the state of all panes together. Its bags are lent, not given."""
        total = self.newer
        if self.first < len(self.older):
            older = self.older[self.first + 1 : self.first + owner.stride]
            total = older if total is None else owner.merge(older, total)
        assert total is not None
        return self._with_bags(total, self.bags) if self.bags else total

    def make_older(self, owner: Merger, stop: int | None = None) -> tuple[Any, ...]:
        """Drop the panes that have left, make the others older up to `stop`, and return `older`."""
        self.panes = spliced(self.panes, 0, self.first, stride=owner.stride)
        self.first, self.older, self.newer = 0, owner.suffixes(self.panes[:stop]), None
        return self.older

    def _split(self, owner: Merger) -> tuple[Any, ...]:
        """Return its panes, and its partial totals too, so that floats round as they would have."""
        no_bags, totals = (None,) * len(self.bags), _apart(self.older[self.first :], owner.stride)
        older = [self._with_bags(total, no_bags) for _, total in reversed(totals)]
        newer = self.newer and self._with_bags(self.newer, no_bags)
        return tuple(self.held(owner)), tuple(older), newer

    @staticmethod
    def _with_bags(state: Accumulator, bags: tuple[Any, ...]) -> Accumulator:
        return state[: len(state) - len(bags)] + bags


def _apart(panes: Sequence[Any], stride: int) -> list[tuple[int, Accumulator]]:
    flat = tuple(panes)
    return [(flat[at], flat[at + 1 : at + stride]) for at in range(0, len(flat), stride)]
