"""Sharing the event loop, calling users' functions, and waking and ending a connector's tasks."""

import inspect
from collections.abc import Callable
from typing import Any

from streamtable.runtime.tasks import Bell, Turn, cancel_and_wait, wait_out

__all__ = ["Bell", "Turn", "call", "cancel_and_wait", "wait_out"]


async def call(function: Callable[..., Any], *arguments: object) -> Any:
    """Return the result of a function that may be plain or async."""
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result
