"""How far time has come: for one `event_time` call, and for one input of an operator."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from streamtable.codegen.scope import Layout
from streamtable.plan.base import Shape
from streamtable.plan.steps import ArrivalTime, EventTime, Step
from streamtable.state.containers import Container
from streamtable.types.batch import Batch
from streamtable.types.durations import format_duration
from streamtable.types.errors import UnfitValueError, brief
from streamtable.types.timestamps import END, START, TimeReader


class ArrivalProgress:
    """The watermark of arrival time, which is the clock's time."""

    def __init__(self) -> None:
        self.largest = self.watermark = START

    def observe(self, batch: Batch, watermark: int, idle: bool) -> tuple[int, bool]:
        """Take the watermark and idleness from before this step, and return those after it."""
        self.watermark = max(self.watermark, batch.now)
        return self.watermark, False


class EventProgress:
    """The watermark of one `event_time` call. Its kernel fragment keeps it up to date.

    Attributes:
        largest: The largest time so far.
        heard: A row of the current batch has reached it.
        silence: How long its sources have listened since a row last did.
    """

    def __init__(self, step: EventTime) -> None:
        self.step = step
        self.reader = TimeReader(step.unit, step.zone, step.format)
        self.largest = self.watermark = START
        self.heard = False
        self.silence = 0

    def observe(self, batch: Batch, watermark: int, idle: bool) -> tuple[int, bool]:
        """Take the watermark and idleness from before this step, and return those after it."""
        self.silence = 0 if self.heard else self.silence + batch.quiet
        self.heard = False
        if not self.step.input.shape.timed:  # then it can only be the source's own promise
            self.watermark = max(self.watermark, watermark)
        quiet = self.step.idle is not None and self.silence >= self.step.idle
        if quiet and self.largest > START:
            self.watermark = max(self.watermark, self.largest - self.step.delay + self.silence)
        return self.watermark, quiet and self.largest == START

    def refuse_ahead(self, value: object, time: int, now: int) -> None:
        """Raise for a time beyond `max_ahead`."""
        ahead = format_duration(round(time - now, -9))
        raise UnfitValueError(
            f"its time {brief(value)} is {ahead} ahead of the clock, and would close every open "
            f"window{self.reader.unit_hint(value)}. If such times are right, raise max_ahead= in "
            "event_time, or pass None"
        )


@dataclass
class Port(Container):
    """One input of an operator: the rows that arrive, and the steps chained before it.

    Attributes:
        shape: That of the rows after the steps.
        held: The layout for buffering them, with just the columns that are read.
        reached: The last watermark before the end.
        stride: How far a batch has lately moved the watermark, at most.
        quiet: Listening time that has not been passed on yet.
        loaded: Its sources have sent their initial contents.
    """

    layout: Layout
    steps: Sequence[Step]
    shape: Shape
    held: Layout
    watermark: int = START
    reached: int = START
    stride: int = 0
    quiet: int = 0
    idle: bool = False
    loaded: bool = False
    progress: dict[Step, EventProgress | ArrivalProgress] = field(init=False)

    def __post_init__(self) -> None:
        self.progress = {
            step: EventProgress(step) if isinstance(step, EventTime) else ArrivalProgress()
            for step in self.steps
            if isinstance(step, EventTime | ArrivalTime)
        }

    @property
    def ended(self) -> bool:
        """Whether the input has come to its true end."""
        return self.watermark == END

    @property
    def floor(self) -> int | None:
        """Its watermark, unless no row can be behind that without being behind its own.

        They differ only where an input that had never spoken was lent one.
        """
        return self.watermark if self.shape.live or self.watermark > self.reached else None

    def dump(self) -> list[tuple[int, int]]:
        """Return its times and those of its steps. Silence starts again after a restore."""
        steps = [(progress.watermark, progress.largest) for progress in self.progress.values()]
        return [(self.watermark, self.reached), *steps]

    def load(self, stored: list[tuple[int, int]]) -> None:
        self.watermark, self.reached = stored[0]
        for progress, pair in zip(self.progress.values(), stored[1:], strict=True):
            progress.watermark, progress.largest = pair

    def observe(self, batch: Batch) -> None:
        """Move time on, after the batch's rows have been taken."""
        watermark, idle = START if batch.watermark == END else batch.watermark, batch.idle
        for progress in self.progress.values():
            watermark, idle = progress.observe(batch, watermark, idle)
        if batch.rows and watermark > self.reached > START:
            self.stride = max(watermark - self.reached, self.stride * 7 // 8)
        self.reached = max(self.reached, watermark)
        self.watermark = END if batch.watermark == END else max(self.watermark, watermark)
        self.idle = idle
        self.quiet += batch.quiet
