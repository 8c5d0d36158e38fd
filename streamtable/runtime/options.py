"""The options of a run."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Literal, TypeAlias, TypedDict

from streamtable.runtime.clock import Clock
from streamtable.types.durations import Duration, parse_duration
from streamtable.types.errors import PlanError, RowError, brief, one_of, whole_number

OnError: TypeAlias = Literal["raise", "skip"] | Callable[[RowError], object]


class RunOptions(TypedDict, total=False):
    """The keyword arguments of everything that runs a job.

    Attributes:
        batch_size: The most rows in a batch. Nothing waits to fill one.
        queue_size: The most batches in a queue between two stages.
        on_error: What to do with a bad row: "raise", "skip", or call a plain or async function
            with its `RowError`. The default is "skip" in a job with a network source or an
            inbox, and "raise" otherwise.
        checkpoint: A file in which the job keeps its state, to continue from when it is run again.
        checkpoint_every: The time between checkpoints. One is also taken on `stop` and at the end.
        max_state_rows: The most rows and accumulators that any one stage may hold, or None.
        clock: A `streamtable.testing.ManualClock`, in place of the system's clock.
    """

    batch_size: int
    queue_size: int
    on_error: OnError | None
    checkpoint: str | os.PathLike[str] | None
    checkpoint_every: Duration | None
    max_state_rows: int | None
    clock: Clock | None


@dataclass(frozen=True)
class Options:
    """`RunOptions`, checked and with defaults."""

    batch_size: int = 1024
    queue_size: int = 4
    on_error: OnError | None = None
    checkpoint: str | os.PathLike[str] | None = None
    checkpoint_every: Duration = "10s"
    max_state_rows: int | None = 10_000_000
    clock: Clock = field(default_factory=Clock)

    def __post_init__(self) -> None:
        whole_number(self.batch_size, "batch_size")
        whole_number(self.queue_size, "queue_size")
        if self.on_error is not None and not callable(self.on_error):
            one_of(self.on_error, "on_error, unless it is a function,", ("raise", "skip"))
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise PlanError(
                f'checkpoint is a path, such as "state.db", not {brief(self.checkpoint)}.'
            )
        parse_duration(self.checkpoint_every, "checkpoint_every")
        if self.max_state_rows is not None:
            whole_number(self.max_state_rows, "max_state_rows")
        if not isinstance(self.clock, Clock):
            raise PlanError(f"clock must be a testing.ManualClock, not {brief(self.clock)}.")

    @classmethod
    def parse(cls, given: RunOptions) -> "Options":
        """Return the options for a call's keyword arguments."""
        for name in given:
            one_of(name, "An option of a run", (option.name for option in fields(cls)))
        chosen = {
            name: value
            for name, value in given.items()
            if value is not None or name == "max_state_rows"
        }
        return cls(**chosen)  # type: ignore[arg-type]
