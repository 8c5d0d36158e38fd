"""A builder of Python source, in which users' names and values appear only as bound constants."""

import hashlib
import linecache
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from streamtable.errors import brief


class Code:
    """The source of a module under construction.

    Attributes:
        place: The step of the query that the next lines belong to.
        calls_user_code: It calls a user's function, whose cost nobody knows.
    """

    def __init__(self) -> None:
        self.place = ""
        self.calls_user_code = False
        self._lines: list[tuple[str, str]] = []
        self._constants: dict[str, Any] = {}
        self._names_by_id: dict[int, str] = {}
        self._counts: Counter[str] = Counter()
        self._depth = 0
        self._prologue_end = 0

    def add(self, lines: str) -> None:
        """Append lines at the current depth."""
        self._lines += [("    " * self._depth + line, self.place) for line in lines.splitlines()]

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        """Indent what is added under `header`."""
        self.add(f"{header}:")
        start = len(self._lines)
        self._depth += 1
        yield
        if len(self._lines) == start:
            self.add("pass")
        self._depth -= 1

    @contextmanager
    def function(self, signature: str) -> Iterator[None]:
        """Define a function, to whose top `prologue` can add lines."""
        with self.block(f"def {signature}"):
            self._prologue_end = len(self._lines)
            yield
        self._lines.append(("", ""))

    def prologue(self, line: str) -> None:
        """Add a line that runs once, at the start of the current function."""
        self._lines.insert(self._prologue_end, (f"    {line}", self.place))
        self._prologue_end += 1

    def variable(self, hint: str = "v") -> str:
        """Return an unused name. `hint` is the engine's own word, never the user's."""
        self._counts[hint] += 1
        return f"{hint}{self._counts[hint]}"

    def assign(self, expression: str, hint: str = "v") -> str:
        """Compute `expression` into a new variable, and return its name."""
        name = self.variable(hint)
        self.add(f"{name} = {expression}")
        return name

    def bind(self, value: Any, hint: str = "const") -> str:
        """Return a name by which the code can reach `value`."""
        if value is None or isinstance(value, bool):
            return repr(value)
        if id(value) not in self._names_by_id:
            name = self._names_by_id[id(value)] = self.variable(hint.upper())
            self._constants[name] = value
        return self._names_by_id[id(value)]

    def place_of(self, line_number: int) -> str:
        """Return the step that a line belongs to."""
        return self._lines[line_number - 1][1]

    @property
    def source(self) -> str:
        """The module's text."""
        return "".join(f"{line}\n" for line, _ in self._lines)

    def listing(self) -> str:
        """Return the source for reading, after a legend of its constants."""
        legend = (
            f"# {name} = {brief(getattr(value, '__qualname__', value))}\n"
            for name, value in self._constants.items()
        )
        return "".join(legend) + self.source.rstrip()

    def run(self) -> dict[str, Any]:
        """Execute the module and return its names."""
        source = self.source
        # Named by content, so that running a query again adds nothing to the line cache.
        filename = f"<streamtable kernel {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
        namespace = dict(self._constants)
        exec(compile(source, filename, "exec"), namespace)
        return namespace


def tuple_of(parts: list[str]) -> str:
    """Write a tuple, to build or to unpack."""
    return f"({parts[0]},)" if len(parts) == 1 else f"({', '.join(parts)})"
