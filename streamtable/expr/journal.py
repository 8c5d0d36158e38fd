"""The notes by which a step of updating tables is undone."""

from collections.abc import Callable
from typing import Any, TypeAlias

# Calls that undo what has been done, each as a function and its arguments, to be made last first.
Journal: TypeAlias = list[tuple[Any, ...]]

# The arguments of many calls of one function, three by three. A tuple for each call would
# outlive a large step's first collections, and then lengthen every pass of the collector.
Log: TypeAlias = list[Any]


def new_log(journal: Journal, undo: Callable[[Any, Any, Any], object]) -> Log:
    """Return an empty log, whose calls of `undo` the journal will make."""
    log: Log = []
    journal.append((_play_backwards, undo, log))
    return log


def _play_backwards(undo: Callable[[Any, Any, Any], object], log: Log) -> None:
    for at in reversed(range(0, len(log), 3)):
        undo(*log[at : at + 3])
