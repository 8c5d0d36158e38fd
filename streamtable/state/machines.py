"""Instances of a user's class, one for each key, which are stored by their attributes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streamtable.state.contents import Content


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


def machines_of(cls: Callable[[], Any]) -> Content:
    """Describe machines around what `cls()` gives."""

    def load(stored: tuple[Any, ...]) -> Machine:
        return Machine(_with_state(cls(), stored[0]), *stored[1:])

    return Content(len, _dump, lambda _: load)


def _dump(machine: Machine) -> tuple[Any, ...]:
    return machine.instance.__getstate__(), machine.timer, machine.wake, machine.overtime


def _with_state(instance: Any, state: Any) -> Any:
    if hasattr(instance, "__setstate__"):
        instance.__setstate__(state)
    else:  # a dict of attributes, or with slots a pair of them
        for attributes in state if isinstance(state, tuple) else [state]:
            for name, value in (attributes or {}).items():
                object.__setattr__(instance, name, value)
    return instance
