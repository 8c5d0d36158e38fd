"""Keeps values that cannot be added or compared with each other out of one piece of state."""

from collections.abc import Callable
from typing import Any

from streamtable.errors import UnfitValueError, brief
from streamtable.expr.compiler import Value
from streamtable.operators.base import Operator


class Peers(dict[type, Any]):
    """A value of each class that an untyped input has had.

    Refusing one that does not go with the others as it arrives means that states can always
    be merged and sorted later, when no single row could be blamed.
    """

    def __init__(self, operation: Callable[[Any, Any], Any], purpose: str) -> None:
        self._operation, self._purpose = operation, purpose

    def admit(self, value: Any) -> None:
        """Remember the class of `value`, or raise."""
        for peer in [*self.values(), value]:
            try:
                self._operation(peer, value)
            except TypeError:
                raise UnfitValueError(
                    f"{self._purpose} cannot combine {brief(value)} with values such as "
                    f"{brief(peer)}; convert them to one type with .cast(...)"
                ) from None
        self[type(value)] = value


def write_peer_check(
    operator: Operator[Any], value: Value, operation: Callable[[Any, Any], Any], purpose: str
) -> None:
    """Write the test that an input goes with those before it, if its type is unknown."""
    if value.type is object:
        peers = operator.peers.setdefault(purpose, Peers(operation, purpose))
        name = operator.code.bind(peers, "peers")
        new = " and ".join([*value.present, f"type({value.code}) not in {name}"])
        operator.code.add(f"if {new}: {name}.admit({value.code})")
