"""Keeps values that cannot be added or compared with each other out of one piece of state."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, TypeAlias

from streamtable.expr.compiler import Value
from streamtable.operators.base import Operator
from streamtable.types.errors import UnfitValueError, brief

Operation: TypeAlias = Callable[[Any, Any], Any]


class Peers(dict[type, Any]):
    """A value of each class that an input has had, where its type leaves room for doubt.

    Refusing one that does not go with the others as it arrives means that states can always
    be merged and sorted later, when no single row could be blamed.

    Attributes:
        settled: The classes whose values need no further check.
        naive: Whether the datetimes so far have had no zone; None before the first.
    """

    def __init__(self, operation: Operation, purpose: str) -> None:
        self._operation, self._purpose = operation, purpose
        self.settled: set[type] = set()
        self.naive: bool | None = None

    def check(self, value: Any) -> Any:
        """Return `value` if it goes with those so far, or raise."""
        for peer in [*self.values(), value]:
            try:
                self._operation(peer, value)
            except TypeError:
                raise UnfitValueError(
                    f"{self._purpose} cannot combine {brief(value)} with values such as "
                    f"{brief(peer)}; convert them to one type with .cast(...)"
                ) from None
        return value

    def admit(self, value: Any) -> None:
        """Remember a value that has been checked."""
        self[type(value)] = value
        if isinstance(value, datetime):
            self.naive = value.tzinfo is None
        elif not isinstance(value, tuple):  # whether those compare depends on what is in them
            self.settled.add(type(value))


@contextmanager
def checking_peers(
    operator: Operator[Any], inputs: Iterable[tuple[Value, Operation, str]]
) -> Iterator[None]:
    """Write the tests that inputs go with earlier ones. Only a row that passes the block counts."""
    code = operator.code
    doubtful = [entry for entry in inputs if entry[0].type in (object, datetime)]
    unseen = code.assign("()", "unseen") if doubtful else ""
    for value, operation, purpose in doubtful:
        peers = code.bind(operator.peers.setdefault(purpose, Peers(operation, purpose)), "peers")
        differs = (
            f"({value.code}.tzinfo is None) is not {peers}.naive"
            if value.type is datetime
            else f"type({value.code}) not in {peers}.settled"
        )
        test = " and ".join([*value.present, differs])
        code.add(f"if {test}: {unseen} += (({peers}, {peers}.check({value.code})),)")
    yield
    if doubtful:
        with code.block(f"if {unseen}"):
            code.add(f"for peers, peer in {unseen}: peers.admit(peer)")


def write_peer_check(
    operator: Operator[Any], value: Value, operation: Operation, purpose: str
) -> None:
    """Write the test that one input goes with those before it."""
    with checking_peers(operator, [(value, operation, purpose)]):
        pass
