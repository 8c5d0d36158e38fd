"""Small tools for tasks: taking turns, waking, ending, and finding what they failed with."""

import asyncio
import time
from collections.abc import Collection
from typing import Any

# How long a stage may keep the event loop before it lets other tasks run.
TURN_SECONDS = 0.003

_CANCEL_AGAIN_SECONDS = 3.0


class Turn:
    """A task's time on the event loop. A loop over single rows reads `ends`, to save a call."""

    ends = 0.0

    def begin(self) -> None:
        """Start a turn, as the task has just waited."""
        self.ends = time.perf_counter() + TURN_SECONDS

    async def share(self, now: bool = False) -> None:
        """Let other tasks run if the turn is over, or else only if told to `now`."""
        if now or time.perf_counter() > self.ends:
            await asyncio.sleep(0)
            self.begin()


class Bell(asyncio.Event):
    """Wakes whoever is waiting, to look again at whatever they wait for."""

    async def rung(self) -> None:
        """Wait for the next `set`."""
        self.clear()
        await self.wait()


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
