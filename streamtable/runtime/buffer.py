"""The bounded buffer between a source and its stage."""

from collections import deque
from collections.abc import Callable
from typing import Any, TypeAlias

from streamtable.runtime.clock import Clock
from streamtable.runtime.tasks import Bell, Turn, next_ticket
from streamtable.types.batch import Columnar, Partitions
from streamtable.types.durations import MILLISECOND

# Rows, a watermark, or the partitions of the rows that follow.
Item: TypeAlias = list[Any] | Columnar | int | Partitions


class Buffer:
    """What a job has accepted from a source. Adding never waits: a writer waits for room itself.

    Attributes:
        bell: Wakes its reader.
        complete: The input has truly ended, even if the job is stopped before it finds that out.
        held: Writers wait as if it were full.
        echoes: How often the job's own sinks have written to it.
        initial: How much of what it holds is still the source's initial contents.
        ticket: The place in line of what was last taken.
        is_ahead: Tells whether a stage after the source's has yet to take something.
        in_step: The source is to wait for those after each batch.
        passes_on: Gives them a batch in place of `add`, or tells that it cannot.
        turn: The source's, for when it then has nothing to wait for.
        open_until: While `size` is less, `offer` would only append to `open_rows` and count that.
    """

    def __init__(self, batch_size: int, bell: Bell, clock: Clock | None = None) -> None:
        self.batch_size = self.capacity = batch_size
        self.bell, self.taken, self._room = bell, Bell(), Bell()
        self.items: deque[tuple[Item, int | None]] = deque()  # each with when it came, by `clock`
        self.size = self.initial = self.echoes = self.ticket = self._oldest = 0
        self.closed = self.complete = self.held = self.in_step = False
        self.is_ahead: Callable[[], bool] = lambda: False
        self.passes_on: Callable[[list[Any]], bool] = lambda rows: False
        self.turn = Turn()
        self.open_rows: list[Any] = []
        self.open_until = 0
        self._clock = clock

    def add(self, item: Item) -> None:
        """Accept an item. Rows join those before them, if nothing has come between."""
        last, stamp = self.items[-1] if self.items else (None, None)
        if not isinstance(item, list):
            self._append(item, _size(item))
        elif isinstance(last, list) and self._is_just_now(stamp):
            last += item
            self.size += len(item)
        elif item:
            self._append(item.copy(), len(item))

    def offer(self, record: Any) -> bool:
        """Accept one record, if it can join those before it and its writer need not wait."""
        if self.size >= self.open_until:
            if not self.items or self.size + 1 >= self.capacity or self.held or self.closed:
                return False
            last, stamp = self.items[-1]
            if type(last) is not list or not (stamp is None or self._is_just_now(stamp)):
                return False
            self.open_rows, self.open_until = last, self.capacity - 1 if stamp is None else 0
        self.open_rows.append(record)
        self.size += 1
        return True

    def take(self) -> tuple[Item, int | None]:
        """Remove the next batch of records or other item, and say when it came."""
        taken, stamp = self.items[0]
        self.open_rows, self.open_until = [], 0
        most = min(self.batch_size, self.initial) if self.initial else self.batch_size
        if isinstance(taken, list) and len(taken) > most:
            rest, taken = taken, taken[:most]
            del rest[:most]
        else:
            self.items.popleft()
        size = _size(taken)
        self.size -= size
        if self.initial:
            self.initial = max(0, self.initial - size)
        self.ticket = self._oldest
        if not isinstance(taken, Partitions):  # its rows must not lose their place to it
            self._oldest = next_ticket()
        self._room.set()
        return taken, stamp

    async def wait_for_room(self, despite_hold: bool = False) -> None:
        """Wait while it is full or held, unless it is closed."""
        while not self.closed and (self.size >= self.capacity or (self.held and not despite_hold)):
            await self._room.rung()

    def is_taken(self) -> bool:
        """Tell whether the stages after the source's have taken all of it."""
        return not (self.items or self.is_ahead())

    async def wait_until_taken(self) -> None:
        """Wait until it `is_taken`, or closed."""
        while not (self.closed or self.is_taken()):
            await self.taken.rung()

    def hold(self, held: bool) -> None:
        """Make writers wait as if it were full, or let them go on."""
        self.held, self.open_until = held, 0
        self._room.set()

    def close(self) -> None:
        """Let no writer wait any more."""
        self.closed, self.open_until = True, 0
        self._room.set()
        self.taken.set()

    def _is_just_now(self, stamp: int | None) -> bool:
        """Tell whether new rows may share the stamp of the last ones waiting."""
        return not self._clock or stamp is None or self._clock._instant() - stamp <= MILLISECOND

    def _append(self, item: Item, size: int) -> None:
        if not self.items:
            self._oldest = next_ticket()
        self.items.append((item, self._clock._instant() if self._clock else None))
        self.size, self.open_until = self.size + size, 0
        self.bell.set()


def _size(item: Item) -> int:
    return len(item) if isinstance(item, list | Columnar) else 1
