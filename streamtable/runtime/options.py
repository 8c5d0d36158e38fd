"""The options of a run."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, fields
from typing import Literal, TypeAlias, TypedDict

from streamtable.runtime.clock import Clock
from streamtable.runtime.sinks import Sink, is_sink
from streamtable.state.user_types import is_storable_class
from streamtable.types.durations import Duration, parse_duration
from streamtable.types.errors import PlanError, RowError, brief, one_of, whole_number

OnError: TypeAlias = Literal["raise", "skip"] | Callable[[RowError], object] | Sink


class RunOptions(TypedDict, total=False):
    """The keyword arguments of everything that runs a job.

    Attributes:
        batch_size: The most rows in a batch. Nothing waits to fill one.
        queue_size: The most batches in a queue between two stages.
        on_error: What to do with a bad row: "raise", "skip", call a plain or async function
            with its `RowError`, or write its `place`, `error` and `row` to a sink. The default is
            "skip" in a job with a network source or an inbox, and "raise" otherwise.
        checkpoint: A file in which the job keeps its state, to continue from when it is run again.
        checkpoint_every: The time between checkpoints. One is also taken on `stop` and at the end.
        upgrade: Go on from the checkpoint even if the query has changed so that some state is
            started, dropped or filled by other rules. A copy of the store is kept beside it.
        types: Enums, dataclasses, named tuples, structs and Pydantic models whose instances a
            checkpoint may hold, beside those in the query's schemas.
        max_state_rows: The most rows and accumulators that any one stage may hold, or None.
        clock: A `streamtable.testing.ManualClock`, in place of the system's clock.
    """

    batch_size: int
    queue_size: int
    on_error: OnError | None
    checkpoint: str | os.PathLike[str] | None
    checkpoint_every: Duration | None
    upgrade: bool | None
    types: Collection[type] | None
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
    upgrade: bool = False
    types: Collection[type] = ()

    def __post_init__(self) -> None:
        whole_number(self.batch_size, "batch_size")
        whole_number(self.queue_size, "queue_size")
        if self.on_error is not None and not self.shows_bad_rows:
            one_of(self.on_error, "on_error, unless it is a function or a sink,", ("raise", "skip"))
        if not isinstance(self.upgrade, bool):
            raise PlanError(f"upgrade is True or False, not {brief(self.upgrade)}.")
        listed = isinstance(self.types, Collection) and not isinstance(self.types, type | str)
        for cls in self.types if listed else [self.types]:
            if not (listed and is_storable_class(cls)):
                raise PlanError(
                    "types is a list of enums, dataclasses, named tuples, msgspec structs and "
                    f"Pydantic models, as in types=[Order], and cannot take {brief(cls)}."
                )
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise PlanError(
                f'checkpoint is a path, such as "state.db", not {brief(self.checkpoint)}.'
            )
        parse_duration(self.checkpoint_every, "checkpoint_every")
        if self.max_state_rows is not None:
            whole_number(self.max_state_rows, "max_state_rows")
        if not isinstance(self.clock, Clock):
            raise PlanError(f"clock must be a testing.ManualClock, not {brief(self.clock)}.")

    @property
    def error_sink(self) -> Sink | None:
        """`on_error`, if that is a sink."""
        return self.on_error if is_sink(self.on_error) and not callable(self.on_error) else None

    @property
    def shows_bad_rows(self) -> bool:
        """Whether `on_error` gets them, so that sources must read them whole."""
        return callable(self.on_error) or self.error_sink is not None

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
