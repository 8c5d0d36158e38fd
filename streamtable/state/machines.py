"""Instances of a user's class, one for each key, which are stored by their attributes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streamtable.state.codec import Entries
from streamtable.state.containers import KeyedTable
from streamtable.state.contents import ROW


@dataclass(slots=True)
class Machine:
    """One key's instance.

    Attributes:
        timer: The time that it has asked for, if any.
        wake: The scheduler's timer for it. That is not moved to a later time until it fires.
        overtime: How often it has fired after the input's last row.
    """

    instance: Any
    timer: int | None = None
    wake: int | None = None
    overtime: int = 0


class Machines(KeyedTable[Machine]):
    """A machine for each key, around what `cls()` gives."""

    def __init__(self, cls: Callable[[], Any]) -> None:
        super().__init__(ROW)
        self._cls = cls

    def dump(self) -> Entries:
        return Entries(
            (key, (machine.instance.__getstate__(), machine.timer, machine.wake, machine.overtime))
            for key, machine in self.data.items()
        )

    def load(self, stored: dict[Any, tuple[Any, ...]]) -> None:
        for key, (attributes, *times) in stored.items():
            self.data[key] = Machine(self._instance(attributes), *times)

    def _instance(self, state: Any) -> Any:
        instance = self._cls()
        if hasattr(instance, "__setstate__"):
            instance.__setstate__(state)
        else:  # a dict of attributes, or with slots a pair of them
            for attributes in state if isinstance(state, tuple) else [state]:
                for name, value in (attributes or {}).items():
                    object.__setattr__(instance, name, value)
        return instance
