"""Watches one operator's inputs: asks for the ticks that it needs, and says what it waits for."""

from collections.abc import Callable, Sequence
from typing import Any

from streamtable.codegen.progress import EventProgress, Port
from streamtable.operators.base import Operator
from streamtable.runtime.stage import Shared
from streamtable.runtime.stats import real_time, show_time
from streamtable.types.durations import SECOND, format_duration
from streamtable.types.timestamps import START

_PATIENCE = 30 * SECOND


class Timekeeper:
    """The wall clock's part in one stage.

    Args:
        holds_up: Tells whether any results here or further on wait for an input's watermark.
    """

    def __init__(
        self, operator: Operator[Any], shared: Shared, holds_up: Callable[[Port], bool]
    ) -> None:
        self._operator, self._shared, self._holds_up = operator, shared, holds_up
        self._live = [
            (port, progress)
            for port in operator.ports
            for progress in port.progress.values()
            if isinstance(progress, EventProgress) and progress.step.shape.live
        ]
        # For each input not yet warned of, how much of its silence kept nothing waiting.
        self._harmless = {progress: 0 for _, progress in self._live}
        self._watermarks = dict.fromkeys(self._harmless, START)

    def after_batch(self, now: int) -> None:
        """Ask for a tick by the time that anything here can next happen without a row."""
        operator, ticker = self._operator, self._shared.ticker
        if operator.alarm.data is not None:
            ticker.request(operator.alarm.data - now)
        if self._shared.clocked and (nearest := operator.timers.nearest()):
            ticker.request(nearest[0] - nearest[1] - ticker.since_tick)
        for port, progress in self._live:
            idle = progress.step.idle
            if port.ended:
                continue
            if idle is None and progress in self._harmless:
                self._watch_silence(port, progress)
            elif idle is not None and progress.silence < idle:
                ticker.request(idle - progress.silence)
            elif idle is not None and port.idle:
                ticker.request(idle)

    def waiting_for(self, input_numbers: Sequence[int]) -> str:
        """Say what would let the operator give its next result."""
        operator, nearest = self._operator, self._operator.timers.nearest()
        time: int | None
        if nearest and operator.timers.holds_results():
            time, mark = nearest
        elif (len(operator.ports) > 1 or self._live) and (
            nearest or any(map(self._holds_up, operator.ports))
        ):
            time, mark = None, operator.watermark  # state here, or results further on
        else:
            return "rows"
        side, port = min(enumerate(operator.ports), key=lambda item: abs(item[1].watermark - mark))
        wait = f"the watermark from stage {input_numbers[side]}"
        if time is not None:
            moment = real_time(time)
            wait += f" to reach {show_time(moment) if moment else 'the end'}"
        for progress in (progress for owner, progress in self._live if owner is port):
            if progress.silence >= SECOND:
                wait += f" (silent for {format_duration(progress.silence // SECOND * SECOND)}"
                wait += "; idle= would move it on)" if progress.step.idle is None else ")"
        return wait

    def _watch_silence(self, port: Port, progress: EventProgress) -> None:
        harmless = min(self._harmless[progress], progress.silence)
        moved, self._watermarks[progress] = (
            port.watermark > self._watermarks[progress],
            port.watermark,
        )
        if progress.silence > harmless and (moved or not self._holds_up(port)):
            harmless = progress.silence
        self._harmless[progress] = harmless
        waited = progress.silence - harmless
        if waited < _PATIENCE:
            self._shared.ticker.request(_PATIENCE - waited)
            return
        del self._harmless[progress]
        self._shared.reporter.warn(
            progress,
            f"Results have waited {format_duration(_PATIENCE)} for {progress.step.place}, which "
            "has had no row in that time. Only rows move a watermark: pass "
            'idle="5s" to event_time to let it follow the clock while the feed is quiet.',
        )
