"""Counts an operator's state for `stats()`, which a health check may call every second."""

import time
from typing import Any

from streamtable.operators.base import Operator
from streamtable.runtime.tasks import TURN_SECONDS

_ALWAYS_COUNTED = 50_000


class Census:
    """Counts that took long are used again, until a sixteenth of the state may have changed."""

    def __init__(self, operator: Operator[Any]) -> None:
        self._operator = operator
        self._counts, self._slow = (0, 0), False
        self._rows = self._entries = 0

    def counts(self, rows: int) -> tuple[int, int]:
        """Return the size of the state and the number of timers, given the rows in and out."""
        operator, size = self._operator, self._counts[0]
        entries = sum(len(table.data) for table in operator.state.tables.values())
        moved = 16 * (rows - self._rows) > size or 16 * abs(entries - self._entries) > entries
        if moved or not self._slow:
            began = time.perf_counter()
            self._counts = size, _ = operator.state_size(), len(operator.timers)
            self._slow = size > _ALWAYS_COUNTED and time.perf_counter() - began > TURN_SECONDS
            self._rows, self._entries = rows, entries
        return self._counts
