"""Small tools for tasks: taking turns, waking, ending, and finding what they failed with."""

import asyncio
import contextlib
import inspect
import itertools
import time
from collections.abc import Callable, Collection
from typing import Any

# How long a stage may keep the event loop before it lets other tasks run.
TURN_SECONDS = 0.003

_CANCEL_AGAIN_SECONDS = 3.0

# Gives ever greater numbers, by which to tell which of two things came first.
next_ticket = itertools.count().__next__


class Turn:
    """A task's few milliseconds on the event loop, for work whose awaits may never really wait.

    Attributes:
        ends: By `time.perf_counter`. A loop over single rows may read it, to save a call.
    """

    def __init__(self) -> None:
        self.ends = time.perf_counter() + TURN_SECONDS

    async def yield_if_over(self) -> None:
        """Let other tasks run if the time is up, and then start another turn."""
        if time.perf_counter() > self.ends:
            await asyncio.sleep(0)
            self.ends = time.perf_counter() + TURN_SECONDS


class Bell(asyncio.Event):
    """Wakes whoever is waiting, to look again at whatever they wait for."""

    async def rung(self) -> None:
        """Wait for the next `set`."""
        self.clear()
        await self.wait()

    async def until(self, condition: Callable[[], bool], seconds: float | None = None) -> bool:
        """Wait for a condition, for at most `seconds`, and tell whether it holds."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await self.rung()
        return condition()


async def call(function: Callable[..., Any], *arguments: object) -> Any:
    """Return the result of a function that may be plain or async."""
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


async def cancel_and_wait(tasks: Collection[asyncio.Task[Any]]) -> None:
    """End tasks and wait until they have ended, even if the caller is cancelled meanwhile.

    The cancellation is asyncio's own rather than a cancel scope's, so that users' `finally`
    blocks can still await. A task that swallows it is cancelled again.
    """
    for task in tasks:
        if not task.cancelling():  # or its clean-up would be cut short
            task.cancel()
    await wait_out(tasks, _CANCEL_AGAIN_SECONDS)


async def wait_out(tasks: Collection[asyncio.Future[Any]], patience: float | None = None) -> None:
    """Wait until tasks have ended, putting off the caller's own cancellation until then.

    Args:
        patience: The seconds after which those still going are cancelled.
    """
    interrupted = None
    while going := [task for task in tasks if not task.done()]:
        try:
            _, stubborn = await asyncio.wait(going, timeout=patience)
        except asyncio.CancelledError as error:
            interrupted = error
        else:
            for task in stubborn:
                task.cancel()
    for task in tasks:
        if not task.cancelled():
            task.exception()  # seen, so that asyncio does not log it
    if interrupted is not None:
        raise interrupted


def sole_cause(error: BaseException) -> BaseException:
    """Return the first real exception inside the groups that task groups wrap it in."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
