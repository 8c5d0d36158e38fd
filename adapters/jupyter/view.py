"""`View`: a background job, and the output that follows it."""

import asyncio
import contextlib
import contextvars
import time
from collections.abc import Generator
from typing import Any

import streamtable as st
from streamtable.adapters.jupyter import status
from streamtable.adapters.jupyter.history import WINDOW
from streamtable.adapters.jupyter.picture import Contents, Frame, Painter, Picture
from streamtable.adapters.jupyter.text import written
from streamtable.connect import Row, RunOptions, hide_secrets, require

_FIRST_FRAME_SECONDS, _FRAME_SECONDS = 0.01, 0.2
_REST_PER_DRAWING = 10  # so that drawing takes at most a tenth of the kernel's time
_STILL_WIDTH = 860
_NARROWEST, _WIDEST = 280, 1100
_LONGEST_ERROR = 1000


class View:
    """A live table or chart, as `show` and `plot` return it.

    `await view` waits for the job's end and returns its `Stats`, or raises what it failed with.
    Interrupting that wait stops the job.
    """

    def __init__(self, contents: Contents, painter: Painter, options: RunOptions) -> None:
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
        self._paused = False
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
        self._output.keep({"text/plain": "A live view. Its picture is saved when its job ends."})
        self._output.display()
        cells = kernel_cells()
        earlier = set(cells.ending) if cells else set()
        self._task = loop.create_task(self._run(options, earlier), name="streamtable view")
        if cells:
            cells.adopt(self._discard)

    def __repr__(self) -> str:
        return f"<View {': '.join(self._status(rate=None))}>"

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
        """Let the picture follow the job again."""
        self._paused = False
        self._refresh()

    def stop(self) -> "asyncio.Future[None]":
        """Stop the job, as `Job.stop` does. Await the result to wait until it has ended."""
        self._waiter = contextvars.copy_context()
        self._stopping.set()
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
            async with st.start(*self._contents.flows, **options) as self._job:
                await self._follow(self._job)
                outcome = "Finished" if self._job.done else "Stopped"
            self.resume()
        except Exception as error:
            outcome, self._error = "Failed", error
        finally:
            self._outcome, self._paused = outcome, False
            self._refresh()
            self._waiter.run(self._keep_still)

    async def _follow(self, job: st.Job) -> None:
        """Redraw until the job ends or is to stop: often at first, for a quick first picture."""
        period, cost = _FIRST_FRAME_SECONDS, 0.0
        while not job.done and not self._stopping.is_set():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(max(period, cost * _REST_PER_DRAWING)):
                    await self._stopping.wait()
            started = time.thread_time()
            self._refresh()
            period, cost = min(2 * period, _FRAME_SECONDS), time.thread_time() - started

    def _refresh(self) -> None:
        if not self._paused and (frame := self._contents.new_frame()):
            self._frame = frame
            self._paint()
        self._report()

    def _paint(self) -> None:
        self._picture = self._painter.paint(self._frame.rows, self._width)
        self._output.draw(self._picture)

    def _report(self) -> None:
        rate = None if self._outcome else self._speedometer.read(self.stats().rows_in)
        self._output.say(*self._status(rate))

    def _status(self, rate: float | None) -> tuple[str, str]:
        if self._error is not None:
            kind = "" if isinstance(self._error, st.Error) else f"{type(self._error).__name__}: "
            return "Failed", written(hide_secrets(f"{kind}{self._error}"), _LONGEST_ERROR)
        stats = self.stats()
        running = "Connecting" if self._job is None or status.is_connecting(stats) else "Live"
        parts = [*status.facts(stats, rate), self._frame.note, self._picture.note]
        text = " · ".join(filter(None, parts))
        return self._outcome or ("Paused" if self._paused else running), text

    def _keep_still(self) -> None:
        still = {"text/plain": ": ".join(self._status(rate=None))}
        if self._error is None:
            picture = self._painter.paint(self._frame.rows, _STILL_WIDTH)
            still[self._painter.mime_type] = picture.markup
        self._output.keep(still)

    def _on_message(self, message: dict[str, Any]) -> None:
        match message:
            case {"press": "pause"}:
                self.pause()
            case {"press": "resume"}:
                self.resume()
            case {"press": "stop"}:
                self._stopping.set()
            case {"width": int(width)}:
                self._width = min(max(width, _NARROWEST), _WIDEST)
                self._paint()

    def _discard(self) -> "asyncio.Future[None]":
        self._stopping.set()
        self._task.add_done_callback(lambda _: self._output.close())
        return self._task
