"""Keeps values that cannot be added or compared with each other out of one piece of state."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, TypeAlias

from streamtable.expr.code import Code
from streamtable.expr.journal import Journal
from streamtable.expr.values import Value
from streamtable.state.containers import Container
from streamtable.types.errors import UnfitValueError, brief

Operation: TypeAlias = Callable[[Any, Any], Any]


class SeenTypes(dict[type, Any]):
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
        for seen in [*self.values(), value]:
            try:
                self._operation(seen, value)
            except TypeError:
                raise UnfitValueError(
                    f"{self._purpose} cannot combine {brief(value)} with values such as "
                    f"{brief(seen)}; convert them to one type with .cast(...)"
                ) from None
        return value

    def admit(self, value: Any, journal: Journal | None) -> None:
        """Remember a value that has been checked."""
        if journal is not None:
            journal.append((self._go_back, dict(self), set(self.settled), self.naive))
        self[type(value)] = value
        if isinstance(value, datetime):
            self.naive = value.tzinfo is None
        elif not isinstance(value, tuple):  # whether those compare depends on what is in them
            self.settled.add(type(value))

    def _go_back(self, values: dict[type, Any], settled: set[type], naive: bool | None) -> None:
        self.clear()
        self.update(values)
        self.settled, self.naive = settled, naive


class TypeChecks(Container):
    """The `SeenTypes` of an operator's inputs, by purpose, and the writing of tests by them.

    Attributes:
        journal: Where steps can be undone, the notes for that.
    """

    def __init__(self, code: Code) -> None:
        self._code = code
        self._seen: dict[str, SeenTypes] = {}
        self.journal: Journal | None = None

    def dump(self) -> dict[str, list[Any]]:
        return {purpose: list(seen.values()) for purpose, seen in self._seen.items()}

    def load(self, held: dict[str, list[Any]]) -> None:
        # An input's type may have been inferred otherwise this time, and need no test.
        for purpose in held.keys() & self._seen.keys():
            self._seen[purpose].update((type(value), value) for value in held[purpose])

    @contextmanager
    def checking(self, inputs: Iterable[tuple[Value, Operation, str]]) -> Iterator[None]:
        """Write the tests that inputs go with earlier ones. A row counts if it passes the block."""
        code = self._code
        doubtful = [entry for entry in inputs if entry[0].type in (object, datetime)]
        unseen = code.assign("()", "unseen") if doubtful else ""
        for value, operation, purpose in doubtful:
            seen = code.bind(self._seen.setdefault(purpose, SeenTypes(operation, purpose)), "seen")
            differs = (
                f"({value.code}.tzinfo is None) is not {seen}.naive"
                if value.type is datetime
                else f"type({value.code}) not in {seen}.settled"
            )
            test = " and ".join([*value.present, differs])
            code.add(f"if {test}: {unseen} += (({seen}, {seen}.check({value.code})),)")
        yield
        if doubtful:
            journal = f"{code.bind(self, 'checks')}.journal"
            with code.block(f"if {unseen}"):
                code.add(f"for types, checked in {unseen}: types.admit(checked, {journal})")
