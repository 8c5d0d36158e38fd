"""Watches one operator's inputs: asks for the ticks that it needs, and says what it waits for."""

from collections.abc import Callable, Sequence
from typing import Any

from streamtable.durations import SECOND, format_duration
from streamtable.operators.base import Operator
from streamtable.operators.progress import EventProgress, Port
from streamtable.runtime.stage import Shared
from streamtable.runtime.stats import real_time, show_time

_PATIENCE = 30 * SECOND


class Timekeeper:
    """The wall clock's part in one stage.

    Args:
        results_wait: Tells whether any results here or further on wait for the watermark.
    """

    def __init__(
        self, operator: Operator[Any], shared: Shared, results_wait: Callable[[], bool]
    ) -> None:
        self._operator, self._shared, self._results_wait = operator, shared, results_wait
        self._live = [
            (port, progress)
            for port in operator.ports
            for progress in port.progress.values()
            if isinstance(progress, EventProgress) and progress.step.shape.live
        ]
        # For each input not yet warned of, how much of its silence kept nothing waiting.
        self._harmless = {progress: 0 for _, progress in self._live}

    def after_batch(self, now: int) -> None:
        """Ask for a tick by the time that anything here can next happen without a row."""
        operator, pacer = self._operator, self._shared.pacer
        if operator.alarm is not None:
            pacer.request(operator.alarm - now)
        if self._shared.clocked and any(operator.timers.heaps):
            pacer.request(operator.timers.distance(operator.timer_watermarks()) or 0)
        for port, progress in self._live:
            idle = progress.step.idle
            if port.ended:
                continue
            if idle is None and progress in self._harmless:
                self._watch_silence(port, progress)
            elif idle is not None and progress.silence < idle:
                pacer.request(idle - progress.silence)
            elif idle is not None and port.idle:
                pacer.request(idle)

    def waiting_for(self, input_numbers: Sequence[int]) -> str:
        """Say what would let the operator give its next result."""
        operator = self._operator
        if not operator.holds_results():
            return "rows"
        marks, heaps = operator.timer_watermarks(), operator.timers.heaps
        gaps = [
            (heap[0] - mark, heap[0], mark) for heap, mark in zip(heaps, marks, strict=True) if heap
        ]
        if not gaps:
            return "rows"
        _, time, mark = min(gaps)
        side, port = min(enumerate(operator.ports), key=lambda item: abs(item[1].watermark - mark))
        source = f"stage {input_numbers[side]}"
        moment = real_time(time)
        if moment is None:
            return f"the end of {source}"
        wait = f"the watermark from {source} to reach {show_time(moment)}"
        for progress in (progress for owner, progress in self._live if owner is port):
            if progress.silence >= SECOND:
                wait += f" (silent for {format_duration(progress.silence // SECOND * SECOND)}"
                wait += "; idle= would move it on)" if progress.step.idle is None else ")"
        return wait

    def _watch_silence(self, port: Port, progress: EventProgress) -> None:
        harmless = min(self._harmless[progress], progress.silence)
        if progress.silence > harmless and not (
            port.watermark == self._operator.watermark and self._results_wait()
        ):
            harmless = progress.silence
        self._harmless[progress] = harmless
        waited = progress.silence - harmless
        if waited < _PATIENCE:
            self._shared.pacer.request(_PATIENCE - waited)
            return
        del self._harmless[progress]
        self._shared.reporter.warn(
            progress,
            f"Results have waited {format_duration(_PATIENCE)} for {progress.step.place}, which "
            "has had no row in that time. Only rows move a watermark: pass "
            'idle="5s" to event_time to let it follow the clock while the feed is quiet.',
        )
