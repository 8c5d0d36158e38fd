"""Keyed state machines that users write."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from streamtable.codegen.chain import PAUSE
from streamtable.codegen.scope import Layout, Scope
from streamtable.operators.base import Operator, Work
from streamtable.plan import groups
from streamtable.types.durations import MICROSECOND
from streamtable.types.errors import UnfitValueError, brief
from streamtable.types.records import Decoder
from streamtable.types.schema import Row, types_of
from streamtable.types.timestamps import END, START, to_datetime, to_nanoseconds

MOST_TIMERS_AFTER_END = 100

_ROWS, _TIMER, _FORGET = 0, 1, 2


@dataclass(slots=True)
class Machine:
    """One key's instance.

    Attributes:
        timer: The time that it has asked for, if any.
        wake: The scheduler's timer for it. That is not moved to a later time until it fires.
        overtime: How often it has fired after the input's last row.
        overdue: Its `ttl` has run out, and only its timer keeps it.
    """

    instance: Any
    last_row: int
    timer: int | None = None
    wake: int | None = None
    overtime: int = 0
    overdue: bool = False

    @classmethod
    def restored(cls, instance: Any, state: Any, *times: Any) -> "Machine":
        """Return the machine that a `snapshot` was taken of, around a fresh instance."""
        if hasattr(instance, "__setstate__"):
            instance.__setstate__(state)
        else:  # a dict of attributes, or with slots a pair of them
            for attributes in state if isinstance(state, tuple) else [state]:
                for name, value in (attributes or {}).items():
                    object.__setattr__(instance, name, value)
        return cls(instance, *times)

    def snapshot(self) -> tuple[Any, ...]:
        """Return the instance's attributes, and the times."""
        return (
            self.instance.__getstate__(),
            self.last_row,
            self.timer,
            self.wake,
            self.overtime,
            self.overdue,
        )


class KeyContext:
    """What `on_row` and `on_timer` of `process` are told.

    Attributes:
        key: The group's key: a tuple unless there is exactly one key column.
    """

    __slots__ = ("_earliest", "_time", "_timer", "key")

    def __init__(self, key: Any, time: int, timer: int | None, in_timer: bool) -> None:
        self.key = key
        self._time, self._timer = time, timer
        self._earliest = time + 1 if in_timer else START

    @property
    def time(self) -> datetime:
        """The event time of the row or timer, which is also that of the rows that it yields."""
        return to_datetime(self._time)

    def set_timer(self, when: datetime | None) -> None:
        """Replace the key's one timer, or cancel it with None. A time with no zone is in UTC."""
        if when is not None and not isinstance(when, datetime):
            raise UnfitValueError(
                "set_timer takes a datetime, such as context.time + timedelta(minutes=5), "
                f"or None, not {brief(when)}"
            )
        time = None if when is None else to_nanoseconds(when)
        if time is not None and not time % MICROSECOND:
            time += self._time % MICROSECOND  # what a datetime made from `time` has lost
        if time is not None and time < self._earliest:
            raise UnfitValueError("a timer set in on_timer must be later than context.time")
        self._timer = None if time is None else max(time, self._time)


class Process(Operator[groups.Process]):
    """Holds rows until the watermark passes them, then plays rows and timers in time order."""

    namespaces = 3
    STATE = ("waiting", "machines")
    ADVICE = "Pass ttl= to process, so that keys that have gone quiet are forgotten."

    def setup(self) -> None:
        self.waiting: dict[int, list[tuple[Any, Row]]] = {}
        self.machines: dict[Any, Machine] = {}
        self._records = Decoder(self.node.schema).produced

    def write(self, side: int, row: Scope) -> None:
        self.write_skip_if_behind(side, row)
        key = row.key(self.node.keys.values()).code
        self.code.add(f"hash({key})\nself.hold({row.time}, {key}, {self.users_dict(side, row)})")

    def write_helpers(self) -> None:
        with self.kernel("emit", "records, time"), self.code.block("for record in records"):
            layout = Layout(types_of(self.node.schema), from_source=True)
            self.write_result(replace(layout.unpack(self.code, "record"), time="time"))
            self.code.add(PAUSE)

    def hold(self, time: int, key: Any, row: Row) -> None:
        """Keep a row until no earlier one can come."""
        self.waiting.setdefault(time, []).append((key, row))
        self.timers.set(time + self.tie_wait, None, _ROWS)

    def on_timer(self, namespace: int, time: int, keys: Iterable[Any]) -> Work:
        if namespace == _ROWS:
            for key, row in self.waiting.pop(time - self.tie_wait):
                yield from self._call(key, time - self.tie_wait, row)
        elif namespace == _TIMER:
            for key in keys:
                yield from self._wake(key, time)
        else:
            for key in keys:
                self._forget(key, time)

    def sample_states(self) -> list[Any]:
        return [Machine(self.node.cls(), START)]

    def holds_results(self) -> bool:
        return any(self.timers.heaps[:_FORGET])

    def state_size(self) -> int:
        return len(self.machines) + sum(map(len, self.waiting.values()))

    def _wake(self, key: Any, time: int) -> Work:
        machine = self.machines.get(key)
        if machine is None or machine.wake != time:
            return
        machine.wake = None
        if machine.timer != time - self.tie_wait:
            self._schedule(key, machine)
            return
        machine.timer = None
        machine.overtime += self.watermark == END and not self.waiting
        if machine.overtime <= MOST_TIMERS_AFTER_END:
            yield from self._call(key, time - self.tie_wait, None)
        else:
            self.notices.append(
                f"{self.node.place} kept setting timers after the end of its input, and was "
                f"stopped after {MOST_TIMERS_AFTER_END} for a key."
            )

    def _call(self, key: Any, time: int, row: Row | None) -> Work:
        """Call `on_row`, or with no row `on_timer`."""
        try:
            machine = self.machines.get(key) or self._begin(key, time)
            context = KeyContext(key, time, machine.timer, in_timer=row is None)
            if row is None:
                records = self._records(machine.instance.on_timer(context))
            else:
                machine.last_row = time
                records = self._records(machine.instance.on_row(row, context))
        except Exception as error:
            self.reject({"key": key} if row is None else row, error)
            yield
        else:
            machine.timer = context._timer
            self._schedule(key, machine)
            if records:
                yield from self.functions["emit"](self, records, time)
        if key in self.machines and self.machines[key].overdue:
            self.machines[key].overdue = False
            self.timers.set(time + 1, key, _FORGET)

    def _begin(self, key: Any, time: int) -> Machine:
        machine = self.machines[key] = Machine(self.node.cls(), time)
        if self.node.ttl is not None:
            self.timers.set(time + self.node.ttl + 1, key, _FORGET)
        return machine

    def _schedule(self, key: Any, machine: Machine) -> None:
        if machine.timer is not None and (
            machine.wake is None or machine.timer < machine.wake - self.tie_wait
        ):
            machine.wake = machine.timer + self.tie_wait
            self.timers.set(machine.wake, key, _TIMER)

    def _forget(self, key: Any, time: int) -> None:
        machine = self.machines[key]
        expires = machine.last_row + (self.node.ttl or 0) + 1
        if expires > time:
            self.timers.set(expires, key, _FORGET)
        elif machine.timer is None:
            del self.machines[key]
        else:
            machine.overdue = True
