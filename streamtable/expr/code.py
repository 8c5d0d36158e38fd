"""A builder of Python source. Users' values are bound to names, unless they are plain to see."""

import functools
import hashlib
import linecache
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from streamtable.expr import tree
from streamtable.expr.text_numbers import Meeting, Use
from streamtable.types.errors import brief

# Text with nothing in it that could mean something to Python, or to a template.
_PLAIN_TEXT = re.compile(r"[A-Za-z0-9_]{0,40}")


class Code:
    """The source of a module under construction.

    Attributes:
        place: The step of the query that the next lines belong to.
        calls_user_code: It calls a user's function, whose cost nobody knows.
        compiled: The expressions that it computes, as they were written.
        shared: Their parts that it computes once and uses again.
        notices: What it finds to warn of as it runs, until that is taken out.
    """

    def __init__(self) -> None:
        self.place = ""
        self.calls_user_code = False
        self.compiled: list[tree.Term] = []
        self.shared: list[tree.Term] = []
        self.notices: list[str] = []
        self._meetings: dict[str, Meeting] = {}
        self._lines: list[tuple[str, str]] = []
        self._constants: dict[str, Any] = {}
        self._names_by_id: dict[int, str] = {}
        self._counts: Counter[str] = Counter()
        self._depth = 0
        self._prologue_end = 0
        self._fork: tuple[str, int, object] = "", 0, None  # its test, length and last line

    def add(self, lines: str) -> None:
        """Append lines at the current depth."""
        self._lines += [("    " * self._depth + line, self.place) for line in lines.splitlines()]

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        """Indent what is added under `header`."""
        self.add(f"{header}:")
        with self._indented():
            yield

    @contextmanager
    def _indented(self) -> Iterator[None]:
        start = len(self._lines)
        self._depth += 1
        yield
        if len(self._lines) == start:
            self.add("pass")
        self._depth -= 1

    @contextmanager
    def fork(self, test: str, statement: str) -> Iterator[None]:
        """Write a statement for when `test` holds, and what is added for when it does not.

        Straight after a fork on the same test, which must not have changed, they join that one.
        """
        header = f"{'    ' * self._depth}if {test}: "
        before, length, last = self._fork
        if before == header and self._lines and self._lines[-1] is last:
            line, place = self._lines[start := len(self._lines) - length]
            self._lines[start] = f"{line}; {statement}", place
        else:
            start = len(self._lines)
            self.add(f"if {test}: {statement}\nelse:")
        with self._indented():
            yield
        self._fork = header, len(self._lines) - start, self._lines[-1]

    @contextmanager
    def aside(self) -> Iterator[list[str]]:
        """Collect what is added in a list instead, for the caller to place."""
        collected: list[str] = []
        before = self._lines, self._depth
        self._lines, self._depth = [], 0
        yield collected
        collected += [line for line, _ in self._lines]
        self._lines, self._depth = before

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

    def hoist(self, expression: str, hint: str) -> str:
        """Compute `expression` once, at the start of the current function, and return its name."""
        name = self.variable(hint)
        self.prologue(f"{name} = {expression}")
        return name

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
        """Return code for `value`: a name, or a literal for a plain number or word."""
        if value is None or isinstance(value, bool):
            return repr(value)
        if type(value) in (int, float) and 0 <= value < 10**15 and repr(value) != "-0.0":
            return repr(value)
        if type(value) is str and _PLAIN_TEXT.fullmatch(value):
            return f'"{value}"'
        if id(value) not in self._names_by_id:
            name = self._names_by_id[id(value)] = self.variable(hint.upper())
            self._constants[name] = value
        return self._names_by_id[id(value)]

    def meeting(self, use: Use, what: str) -> Meeting:
        """Return the one `Meeting` of an operation, however many kernels have a part in it."""
        return self._meetings.setdefault(what, Meeting(use, what, self.notices))

    def place_of(self, line_number: int) -> str:
        """Return the step that a line belongs to."""
        return self._lines[line_number - 1][1]

    @property
    def source(self) -> str:
        """The module's text."""
        return "".join(f"{line}\n" for line, _ in self._lines)

    def listing(self) -> str:
        """Return the source for reading, after a legend of its constants."""
        legend = (f"# {name} = {_described(value)}\n" for name, value in self._constants.items())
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


def _described(value: Any) -> str:
    """Show a constant briefly, and without its address, which differs from run to run."""
    if isinstance(value, functools.partial):
        return _described(value.func)
    if isinstance(value, tuple) and value and all(isinstance(item, type) for item in value):
        return " | ".join(item.__name__ for item in value)
    if isinstance(name := getattr(value, "__qualname__", None), str):
        return brief(name)[1:-1]
    shown = brief(value)
    return f"<{type(value).__name__}>" if " object at 0x" in shown else shown


def tuple_of(parts: list[str]) -> str:
    """Write a tuple, to build or to unpack."""
    return f"({parts[0]},)" if len(parts) == 1 else f"({', '.join(parts)})"
