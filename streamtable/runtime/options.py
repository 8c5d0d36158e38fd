"""The options of a run."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Literal, TypeAlias, TypedDict

from streamtable.errors import PlanError, RowError, brief, one_of, whole_number
from streamtable.runtime.clock import Clock

OnError: TypeAlias = Literal["raise", "skip"] | Callable[[RowError], object]


class RunOptions(TypedDict, total=False):
    """The keyword arguments of everything that runs a job.

    Attributes:
        batch_size: The most rows in a batch. Nothing waits to fill one.
        queue_size: The most batches in a queue between two stages.
        on_error: What to do with a bad row: "raise", "skip", or call a plain or async function
            with its `RowError`. The default is "skip" in a job with a network source or an
            inbox, and "raise" otherwise.
        clock: A `streamtable.testing.ManualClock`, in place of the system's clock.
    """

    batch_size: int
    queue_size: int
    on_error: OnError | None
    clock: Clock | None


@dataclass(frozen=True)
class Options:
    """`RunOptions`, checked and with defaults."""

    batch_size: int = 1024
    queue_size: int = 4
    on_error: OnError | None = None
    clock: Clock = field(default_factory=Clock)

    def __post_init__(self) -> None:
        whole_number(self.batch_size, "batch_size")
        whole_number(self.queue_size, "queue_size")
        if self.on_error is not None and not callable(self.on_error):
            one_of(self.on_error, "on_error, unless it is a function,", ("raise", "skip"))
        if not isinstance(self.clock, Clock):
            raise PlanError(f"clock must be a testing.ManualClock, not {brief(self.clock)}.")

    @classmethod
    def parse(cls, given: RunOptions) -> "Options":
        """Return the options for a call's keyword arguments."""
        for name in given:
            one_of(name, "An option of a run", (option.name for option in fields(cls)))
        chosen = {name: value for name, value in given.items() if value is not None}
        return cls(**chosen)  # type: ignore[arg-type]
