"""Waits until the event loop has nothing ready to run."""

import asyncio
import gc
import time
from collections import deque
from collections.abc import Callable
from weakref import WeakValueDictionary

from streamtable.runtime.tasks import TURN_SECONDS

_PATIENCE_SECONDS = 0.05
_LEAST_TURN_SECONDS = 0.001


class _Watch(asyncio.Lock):
    """Held by the one task that watches a loop, as two would keep each other waiting."""

    seconds = 0.0


_watches: WeakValueDictionary[asyncio.AbstractEventLoop, _Watch] = WeakValueDictionary()


async def until_idle(enough: Callable[[], bool] = lambda: False) -> None:
    """Wait until every task waits for a timer, a thread or a peer, or until there is `enough`.

    Nothing less shows that a source has no row in hand: one may be on its way in another task.
    A loop that is never idle is given up on.
    """
    loop = asyncio.get_running_loop()
    watch = _watches.setdefault(loop, _Watch())
    deadline, was_idle = watch.seconds + _PATIENCE_SECONDS, False
    async with watch:
        ready = _ready_queue(loop)
        while watch.seconds < deadline and not enough():
            began = time.perf_counter()
            await asyncio.sleep(0)
            # A stall must not use up the patience, nor quick turns draw it out.
            took = max(time.perf_counter() - began, _LEAST_TURN_SECONDS)
            watch.seconds += min(took, TURN_SECONDS)
            if was_idle and not ready:  # and sockets have been polled in between
                return
            was_idle = ready is not None and not ready


def _ready_queue(loop: asyncio.AbstractEventLoop) -> deque[object] | None:
    """Find the loop's queue of ready callbacks. asyncio's is private, and uvloop's has no name."""
    marker = loop.call_soon(lambda: None)
    held = [getattr(loop, "_ready", None), *gc.get_referents(loop)]
    queues = (queue for queue in held if isinstance(queue, deque))
    return next((q for q in queues if marker in q.copy()), None)  # other threads add to it
