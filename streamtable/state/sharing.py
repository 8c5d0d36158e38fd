"""Keeps the thread that writes and reads checkpoints from starving the event loop."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_WORK_SECONDS, _REST_SECONDS = 0.004, 0.0002


def sharing_the_gil(items: Iterable[T]) -> Iterator[T]:
    """Yield the items, and now and then sleep long enough for another thread to take over.

    A waiting thread asks for the GIL only after 5 ms in which that was never released. Checksums
    and SQLite release it more often, but too briefly for a thread on a busy machine to wake.
    And one turn of the loop needs it several times, so it could wait out several long calls.
    """
    rest_at = time.perf_counter() + _WORK_SECONDS
    for item in items:
        yield item
        if time.perf_counter() > rest_at:
            time.sleep(_REST_SECONDS)
            rest_at = time.perf_counter() + _WORK_SECONDS
