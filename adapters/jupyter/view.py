"""`View`: a background job, and the output that follows it."""

import asyncio
import contextlib
import contextvars
import time
from collections.abc import Generator
from typing import Any

import streamtable as st
from streamtable.adapters.jupyter import status
from streamtable.adapters.jupyter.faults import Inspector, Needs
from streamtable.adapters.jupyter.history import WINDOW
from streamtable.adapters.jupyter.picture import Contents, Frame, Painter, Picture, Span
from streamtable.adapters.jupyter.text import written
from streamtable.connect import Row, RunOptions, hide_secrets, require

_FIRST_FRAME_SECONDS, _FRAME_SECONDS = 0.01, 0.2
_REST_PER_DRAWING = 10  # so that drawing takes at most a tenth of the kernel's time
_GESTURE_SECONDS = 0.02
_STILL_WIDTH = 860
_NARROWEST, _WIDEST = 280, 1100
_LONGEST_ERROR = 1000


class View:
    """A live table or chart, as `show` and `plot` return it.

    `await view` waits for the job's end and returns its `Stats`, or raises what it failed with.
    Interrupting that wait stops the job.
    """

    def __init__(
        self, contents: Contents, painter: Painter, needs: Needs, options: RunOptions
    ) -> None:
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            raise st.Error(
                "show and plot need a running event loop, as in a Jupyter notebook. "
                "In a plain script, use st.run_sync(table)."
            ) from None
        require("anywidget", "jupyter")
        from streamtable.adapters.jupyter.output import Output, kernel_cells

        self._contents, self._painter = contents, painter
        self._job: st.Job | None = None
        self._error: Exception | None = None
        self._stopping = asyncio.Event()
        self._outcome: str | None = None
        self._inspector = Inspector(contents, needs, options.get("on_error") is not None)
        self._paused = self._repaint_due = False
        self._span: Span | None = None
        self._rested_at = 0.0
        self._speedometer = status.Speedometer()
        self._width = _STILL_WIDTH
        self._frame = Frame([])
        self._picture = Picture("")
        # Output belongs to the cell in whose context it is made, and nbclient reads only the
        # running cell's. So the last picture is sent in the context of whoever waits for it.
        self._waiter = contextvars.copy_context()

        self._output = Output(self._on_message)
        self._paint()
        self._report()
        self._output.display()
        cells = kernel_cells()
        earlier = set(cells.ending) if cells else set()
        self._task = loop.create_task(self._run(options, earlier), name="streamtable view")
        if cells:
            cells.adopt(self._discard)

    def __repr__(self) -> str:
        return f"<View {self._status(rate=None)}>"

    def __await__(self) -> Generator[Any, None, st.Stats]:
        return self._result().__await__()

    @property
    def done(self) -> bool:
        """Whether the job has ended and released everything."""
        return self._task.done()

    @property
    def rows(self) -> list[Row]:
        """A copy of the rows that are kept now, even while the picture is paused."""
        return [{k: v for k, v in row.items() if k != WINDOW} for row in self._contents.rows()]

    def stats(self) -> st.Stats:
        """Return the job's counts so far, as `Job.stats` does."""
        return st.Stats(0, 0, 0, 0, ()) if self._job is None else self._job.stats()

    def pause(self) -> None:
        """Hold the picture still. The job goes on, so a feed is never held up."""
        self._paused = True
        self._report()

    def resume(self) -> None:
        """Let the picture follow the job again, with no zoom."""
        self._paused = False
        if self._span is not None:
            self._span = None
            self._paint()
        self._take_frame()
        self._report()

    def stop(self) -> "asyncio.Future[None]":
        """Stop the job, as `Job.stop` does. Await the result to wait until it has ended."""
        self._waiter = contextvars.copy_context()
        self._begin_to_stop()
        return asyncio.shield(self._task)

    def _ipython_display_(self) -> None:
        self._output.display()

    async def _result(self) -> st.Stats:
        self._waiter = contextvars.copy_context()
        try:
            await asyncio.shield(self._task)
        except asyncio.CancelledError:
            await self.stop()
            raise
        if self._error is not None:
            raise self._error
        return self.stats()

    async def _run(self, options: RunOptions, earlier: set["asyncio.Future[None]"]) -> None:
        outcome = "Stopped"
        try:
            if earlier:
                await asyncio.wait(earlier)
            self._job = st.start(*self._contents.flows, **options)
            async with self._job:
                await self._follow(self._job)
                outcome = "Finished" if self._job.done else "Stopped"
            self._inspect(ended=True, may_fail=outcome == "Finished")
        except Exception as error:
            outcome, self._error = "Failed", error
        finally:
            self._end(outcome)

    async def _follow(self, job: st.Job) -> None:
        """Report until the job ends or is to stop: often at first, for a quick first picture."""
        period = _FIRST_FRAME_SECONDS
        while not job.done and not self._stopping.is_set():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(period):
                    await self._stopping.wait()
            self._inspect(ended=False, may_fail=not self._stopping.is_set())
            if time.monotonic() >= self._rested_at:
                self._take_frame()
            self._report()
            period = min(2 * period, _FRAME_SECONDS)

    def _begin_to_stop(self) -> None:
        self._stopping.set()
        self._report()

    def _inspect(self, *, ended: bool, may_fail: bool) -> None:
        self._inspector.look(self.stats(), ended)
        if may_fail and (fault := self._inspector.fault) and fault.fatal:
            raise st.PlanError(fault.message)

    def _end(self, outcome: str) -> None:
        """Show and save the last rows. Whatever goes wrong in that, the view says it has ended."""
        self._outcome, self._paused = outcome, False
        try:
            self._take_frame()
            last = self._contents.rows()
            still = {self._painter.mime_type: self._painter.paint(last, _STILL_WIDTH).markup}
        except Exception as error:
            self._error = self._error or error
        self._report()
        text = {"text/plain": str(self._status(rate=None))}
        self._waiter.run(self._output.keep, text if self._error else {**text, **still})

    def _take_frame(self) -> None:
        """Draw the latest rows, unless the picture is held."""
        started = time.thread_time()
        if not self._is_held and (frame := self._contents.new_frame()):
            self._frame = frame
            self._paint()
        self._rested_at = time.monotonic() + (time.thread_time() - started) * _REST_PER_DRAWING

    @property
    def _is_held(self) -> bool:
        return self._paused or self._span is not None  # or the rows would slide out of the span

    def _paint(self) -> None:
        self._picture = self._painter.paint(self._frame.rows, self._width, self._span)
        self._output.draw(self._picture)

    def _repaint_soon(self) -> None:
        """Draw the same rows anew, but once for all the gestures that come in the meantime."""

        def repaint() -> None:
            self._repaint_due = False
            self._paint()
            self._take_frame()
            self._report()

        if not self._repaint_due:
            self._repaint_due = True
            asyncio.get_running_loop().call_later(_GESTURE_SECONDS, repaint)

    def _report(self) -> None:
        rate = None if self._outcome else self._speedometer.read(self.stats().rows_in)
        self._output.say(self._status(rate))

    def _status(self, rate: float | None) -> status.Status:
        if self._error is not None:
            kind = "" if isinstance(self._error, st.Error) else f"{type(self._error).__name__}: "
            return status.Status("Failed", _safe(f"{kind}{self._error}"))
        stats, fault = self.stats(), self._inspector.fault
        parts = [*status.facts(stats, rate), self._frame.note, self._picture.note]
        parts.append("zoomed in" if self._span else "")
        # No connection is no problem until there has been time to make one.
        problems = [*stats.problems] if stats.rows_in or self._paused else []
        problems.append(fault.message if fault else "")
        text = " · ".join(filter(None, parts))
        return status.Status(self._state(stats), text, _safe(" ".join(problems).strip()))

    def _state(self, stats: st.Stats) -> str:
        if self._outcome or self._stopping.is_set():
            return self._outcome or "Stopping"
        if self._is_held:
            return "Paused"
        if self._job is None or status.is_connecting(stats):
            return "Connecting"
        fault = self._inspector.fault
        return "Nothing to show" if fault and fault.blank else "Live"

    def _on_message(self, message: dict[str, Any]) -> None:
        match message:
            case {"press": "pause"}:
                self.pause()
            case {"press": "resume"}:
                self.resume()
            case {"press": "stop"}:
                self._begin_to_stop()
            case {"width": int(width)}:
                self._width = min(max(width, _NARROWEST), _WIDEST)
                self._repaint_soon()
            case {"span": [int() | float() as low, int() | float() as high]}:
                self._span = float(low), float(high)
                self._repaint_soon()
            case {"span": None}:
                self._span = None
                self._repaint_soon()

    def _discard(self) -> "asyncio.Future[None]":
        self._begin_to_stop()
        self._task.add_done_callback(lambda _: self._output.close())
        return self._task


def _safe(text: str) -> str:
    return written(hide_secrets(text), _LONGEST_ERROR)
