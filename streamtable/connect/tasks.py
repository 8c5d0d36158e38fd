"""Sharing the event loop, calling users' functions, and ending a connector's own tasks."""

import asyncio
import inspect
import time
from collections.abc import Callable
from typing import Any

from streamtable.runtime.tasks import TURN_SECONDS, cancel_and_wait, wait_out

__all__ = ["Turn", "call", "cancel_and_wait", "wait_out"]


class Turn:
    """A task's few milliseconds on the event loop, for work whose awaits may never really wait."""

    def __init__(self) -> None:
        self._ends = time.perf_counter() + TURN_SECONDS

    async def yield_if_over(self) -> None:
        """Let other tasks run if the time is up, and then start another turn."""
        if time.perf_counter() > self._ends:
            await asyncio.sleep(0)
            self._ends = time.perf_counter() + TURN_SECONDS


async def call(function: Callable[..., Any], *arguments: object) -> Any:
    """Return the result of a function that may be plain or async."""
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result
