"""Writes the `event_time` step: the reading of each row's time, and the moving of the watermark."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime
from typing import TypeAlias

from streamtable.codegen.progress import EventProgress
from streamtable.codegen.scope import Scope
from streamtable.types.durations import DAY, MICROSECOND, SECOND
from streamtable.types.gauges import NO_GAUGE, gauge_like
from streamtable.types.timestamps import EARLIEST, LATEST, START, to_datetime

# Writes the finding of a row's pane, and returns the variables with the first time that it takes
# and the first that it does not.
Locate: TypeAlias = Callable[[Scope], tuple[str, str]]


class TimeStep:
    """One `event_time` call in a kernel, which keeps its progress in variables for a batch.

    A batch is of one partition. `largest` is that one's, and `cap` is where the others stop the
    watermark, or None.

    Attributes:
        epilogue: The lines that put those back, after the loop.
    """

    def __init__(self, progress: EventProgress, row: Scope, batch: str) -> None:
        self._step, self._row, self._batch = progress.step, row, batch
        self._reader = progress.reader
        self._code = code = row.code
        self._value = row.column(self._step.column)
        self._progress = kept = code.bind(progress, "progress")
        self._time, self._largest, self._watermark, self._horizon = map(
            code.variable, ("time", "largest", "watermark", "horizon")
        )
        self._scale, self._earliest, self._latest = map(
            code.variable, ("scale", "earliest", "latest")
        )
        self._cap, self._no_floor = map(code.variable, ("cap", "no_floor"))
        self._may_be_number = self._value.type not in (str, datetime, date)
        variables = f"{self._largest}, {self._watermark}"
        code.prologue(f"{self._time} = None")
        code.prologue(f"{variables}, {self._cap} = {kept}.begin({batch})")
        if self._may_be_number:
            code.prologue(f"{self._no_floor} = {self._cap} == {code.bind(START, 'start')}")
            shortcut = f"{self._scale}, {self._earliest}, {self._latest}"
            code.prologue(f"{shortcut} = {kept}.reader.shortcut")
        if self._step.max_ahead is not None:
            code.prologue(f"{self._horizon} = {batch}.now + {code.bind(self._step.max_ahead)}")
        self.epilogue = [f"{kept}.end({variables}, {self._time} is not None)"]

    def write(self) -> Scope:
        """Write the step, and return the row with its time."""
        code, value = self._code, self._value.code
        mark, behind = code.variable("mark"), code.variable("behind")
        if self._step.missing is None and self._value.type is int and not self._step.delay:
            self._write_unless_repeated(mark, behind)
        elif self._step.missing is None:
            self._write_reading(mark, behind)
        else:
            with code.block(f"if {value} is None or {value} != {value}"):  # or NaN, or NaT
                self._write_previous(mark, behind)
            with code.block("else"):
                self._write_reading(mark, behind)
        return replace(
            self._row, time=self._time, mark=mark, behind=behind, reached=self._watermark
        )

    def _write_unless_repeated(self, mark: str, behind: str) -> None:
        """Write the reading of a number. In time order, rows that share one come together."""
        code, value, known = self._code, self._value.code, self._code.variable("known")
        code.prologue(f"{known} = ...")
        code.add(f"if {value} == {known}: {mark} = {self._watermark}")
        with code.block("else"):
            code.add(f"{known} = ...")  # in case it is refused
            self._write_reading(mark, behind)
            code.add(f"{known} = {value}")

    def _write_previous(self, mark: str, behind: str) -> None:
        """Write the dating of a row with no time. Before the first time, it gets `START`."""
        code, time, start = self._code, self._time, self._code.bind(START, "start")
        code.add(f"{mark}, {behind} = {self._watermark}, False")
        code.add(
            f"{time} = {self._largest} if {self._largest} > {start} else {self._progress}.largest"
        )
        code.add(f"if {start} < {time} < {mark}: {time} = {mark}")

    def _write_reading(self, mark: str, behind: str) -> None:
        code, value, time, largest = self._code, self._value.code, self._time, self._largest
        reader = f"{self._progress}.reader"
        read = f"{reader}.read({value})"
        if self._reader.goes_by_order and self._value.type not in (int, float):
            read = f"{reader}.read_after({value}, {largest})"
        guess = self._of_datetime(read)
        if not self._may_be_number:
            code.add(f"{time} = {guess}\n{mark} = {self._watermark}")
            self._write_move(mark, behind)
            return
        code.add(f"{time} = {value} * {self._scale} if type({value}) is int else {guess}")
        code.add(f"{mark}, {behind} = {self._watermark}, False")
        # A time among those already seen is plausible, on time, and moves nothing. But while a
        # partition keeps the mark away, any wrong unit would pass for one.
        with code.block(f"if not {mark} <= {time} <= {largest} or {self._no_floor}"):
            likely = f"{self._earliest} < {value} < {self._latest}"
            code.add(f"if type({value}) is int and not {likely}: {time} = {read}")
            self._write_move(mark, behind)

    def _write_move(self, mark: str, behind: str) -> None:
        """Write the moving of the watermark by the time that has been read."""
        code, value, time = self._code, self._value.code, self._time
        moves = f"{time} > {self._largest} and not {self._batch}.provisional"
        if self._reader.local is not None and self._value.type not in (int, float):
            moves += f" and {time} != {self._progress}.reader.local.skipped"
        with code.block(f"if {moves}"):
            if self._step.max_ahead is not None:
                refuse = f"{self._progress}.refuse_ahead({value}, {time}, {self._batch}.now)"
                code.add(f"if {time} > {self._horizon}: {refuse}")
            code.add(self._advance())
        code.add(f"{behind} = {time} < {mark}")

    def _of_datetime(self, otherwise: str) -> str:
        """Return code for the time, which spares a plain datetime the call of the reader."""
        if self._value.type not in (datetime, object) or self._reader.goes_by_order:
            return otherwise
        bind, value = self._code.bind, self._value.code
        epoch = to_datetime(0, self._reader.zone)
        naive, aware = bind(epoch.replace(tzinfo=None), "epoch"), bind(to_datetime(0), "epoch")
        since = f"{value} - ({naive} if {value}.tzinfo is None else {aware})"
        in_range = f"{EARLIEST // DAY} <= (days := (since := {since}).days) < {LATEST // DAY}"
        seconds = f"(days * {DAY // SECOND} + since.seconds) * {SECOND}"
        return (
            f"{seconds} + since.microseconds * {MICROSECOND} "
            f"if type({value}) is {bind(datetime, 'datetime')} and {in_range} else {otherwise}"
        )

    def write_in_runs(self, locate: Locate) -> Scope:
        """Write the step and then `locate`, both only for the first of a run of rows in one pane.

        No row can close its own pane. So the others are only compared with the pane's bounds, by a
        `Gauge`, and the `newest` value, whose measure is `most`, moves the watermark afterwards.
        The row that is returned has no watermark, as only `locate` needs that.
        """
        kind = self._value.type
        if kind is date or self._step.format or (self._reader.local and kind in (str, datetime)):
            locate(row := self.write())
            return row
        code, time = self._code, self._time
        value, reader = self._value.code, f"{self._progress}.reader"
        gauge = "plain, measure, before, last, unit"
        no_run = f"({gauge}), most, newest = {code.bind(NO_GAUGE, 'no_gauge')}, 0, None"
        code.prologue(no_run)
        with code.aside() as end_run, code.block("if newest is not None"):
            with code.block(f"if ({time} := {reader}.read(newest)) > {self._largest}"):
                code.add(self._advance())
            code.add(no_run)
        self.epilogue[:0] = end_run

        measured = f"{value} if type({value}) is plain else measure({value})"
        with code.block("try"):  # the newest of the run, an older one, or a repeat of the newest
            code.add(f"at = {f'measure({value})' if kind is str else measured}")
            code.add(f"if most < at <= last: most, newest, in_run = at, {value}, True")
            code.add(f"else: in_run = before < at < most or at == most and {value} == newest")
        code.add("except (TypeError, ValueError): in_run = False")
        with code.block("if not in_run"):
            code.add("\n".join(end_run))
            low, high = locate(self.write())
            if self._step.max_ahead is not None:
                high = f"min({high}, {self._horizon} + 1)"
            like = code.bind(gauge_like, "gauge_like")
            code.add(f"{gauge} = {like}({value}, {reader}, {low}, {high})")
            code.add(f"if (most := {measured}) and before < most <= last: newest = {value}")
            code.add(f"else: {no_run}")
        exact = f"{value} * unit if unit else {time} if newest is None else {reader}.read({value})"
        return replace(self._row, time=f"({exact})")

    def _advance(self) -> str:
        """Return the lines for a time that is the largest so far."""
        time, watermark, delay = self._time, self._watermark, self._step.delay
        reached = f"{time} - {self._code.bind(delay, 'delay')}" if delay else time
        capped = f"reached if {self._cap} is None or reached < {self._cap} else {self._cap}"
        return (
            f"{self._largest} = {time}\n"
            f"if (reached := {reached}) > {watermark}: {watermark} = {capped}"
        )
