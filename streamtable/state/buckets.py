"""Each key's rows in time order, in as few objects as can be: a join mostly waits for memory."""

from typing import Any, TypeAlias

from streamtable.state.contents import UNCOUNTED, Content, in_turn, many, parts

# The rows' times, the rows, and a flag for each. An owner with no use for flags keeps none.
Bucket: TypeAlias = tuple[list[int], list[Any], list[bool]]


def buckets_of(row: Content, bare: bool) -> Content:
    """Describe buckets. A `bare` row is the value of its only column, but is stored whole."""
    bucket = parts(UNCOUNTED, many(row), UNCOUNTED)
    return Content(
        lambda buckets: sum(len(times) for times, _, _ in buckets),
        _whole if bare else None,
        lambda refits: in_turn(bucket.load(refits), _bare if bare else None),
    )


def _whole(bucket: Bucket) -> Bucket:
    times, rows, flags = bucket
    return times, list(zip(rows)), flags


def _bare(bucket: Bucket) -> Bucket:
    times, rows, flags = bucket
    return times, [value for (value,) in rows], flags
