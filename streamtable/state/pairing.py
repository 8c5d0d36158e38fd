"""Finds which part of a stored job each part of a new one is, and never guesses between two."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

T = TypeVar("T")
Likeness: TypeAlias = Callable[[T, T], object]


@dataclass
class Pairs:
    """The outcome, by places in the two lists.

    Attributes:
        olds: For each new part that has one, its old self.
        contested: The pairs of an old and a new part that were alike, but not only to each other.
    """

    olds: dict[int, int]
    contested: list[tuple[int, int]]


def pair_up(
    olds: Sequence[T],
    news: Sequence[T],
    twins: Sequence[Likeness[T]],
    relatives: Sequence[Likeness[T]],
) -> Pairs:
    """Pair old and new parts by each test in turn, which gets the old one first.

    Args:
        twins: Tests so strict that as many old as new parts that pass one may go by their order.
        relatives: Those that pair two parts only if neither passes it with a third.
    """
    pairs: dict[int, int] = {}
    contested: list[tuple[int, int]] = []
    for rank, alike in enumerate([*twins, *relatives]):
        free = [at for at in range(len(olds)) if at not in pairs.values()]
        likes = {
            at: [was for was in free if alike(olds[was], new)]
            for at, new in enumerate(news)
            if at not in pairs
        }
        for at, candidates in likes.items():
            rivals = [other for other, theirs in likes.items() if set(theirs) & set(candidates)]
            even = len(rivals) == len(candidates) and all(likes[r] == candidates for r in rivals)
            if even and (len(rivals) == 1 or (rivals and rank < len(twins))):
                pairs[at] = candidates[rivals.index(at)]
            else:
                contested += [(was, at) for was in candidates]
    left = {(was, at) for was, at in contested if at not in pairs and was not in pairs.values()}
    return Pairs(pairs, sorted(left))
