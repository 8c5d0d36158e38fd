"""Writes a kernel's additions to a `Timeline`.

An instant's only row is kept in tuples. A list for each would bring on the garbage collector's
full passes, which cost more than all the rest.
"""

from collections.abc import Callable
from heapq import heappush
from typing import Any

from streamtable.codegen.scope import Scope
from streamtable.expr.code import Code
from streamtable.operators.base import Operator
from streamtable.state.timeline import Timeline


class Instant:
    """The instant of the row that an operator is writing the code for.

    Attributes:
        waiting: The variable with what waits at it, or None.
    """

    def __init__(self, operator: Operator[Any], timeline: Timeline[Any], time: str) -> None:
        self._code = code = operator.code
        self._timeline = code.bind(timeline, "timeline")
        self._time = time if time.isidentifier() else code.assign(time, "time")
        self._data = code.hoist(f"{self._timeline}.data", "instants")
        self.waiting = code.assign(f"{self._data}.get({self._time})", "waiting")
        operator.write_touch(timeline, self._time)

    def write_append(self, item: str) -> None:
        """Write the adding of an item, where what waits is a sequence of them."""
        code, item = self._code, self._code.assign(item, "item")
        with code.block(f"if {self.waiting} is None"):
            self._write_replace(f"({item},)")
            heap = code.hoist(f"{self._timeline}.heap", "heap")
            _write_push(code, self._timeline, heap, self._time)
        code.add(f"elif type({self.waiting}) is list: {self.waiting}.append({item})")
        with code.block("else"):
            self._write_replace(f"[*{self.waiting}, {item}]")

    def _write_replace(self, waiting: str) -> None:
        self._code.add(f"{self._data}[{self._time}] = {self.waiting} = {waiting}")


class CurrentInstant:
    """Keeps the last row's instant in the variables `time` and `waiting`.

    While rows are in order, each new instant moves the watermark past the one before, which then
    need never be in the timeline. This is not for one with `rivals`.
    """

    def __init__(self, operator: Operator[Any], timeline: Timeline[Any], row: Scope) -> None:
        self._operator, self._timeline, self._row = operator, timeline, row
        self._code = code = operator.code
        self._name = name = code.bind(timeline, "timeline")
        code.prologue(f"(time, waiting), is_new = {name}.take_only(), True")
        code.prologue(f"instants, heap = {name}.data, {name}.heap")

    def write_move(self, write_ready: Callable[[], None] | None) -> None:
        """Write the change to the row's instant. `write_ready` writes the use of the one before."""
        code, row = self._code, self._row
        now = row.time if row.time.isidentifier() else code.assign(row.time, "time")
        with code.block(f"if {now} != time"):
            if not (write_ready and row.reached) or self._operator.ports[0].shape.delay:
                self.write_put_away()
            else:
                with code.block(f"if not heap and waiting is not None and time < {row.reached}"):
                    write_ready()
                with code.block("else"):
                    self.write_put_away()
            code.add(f"time = {now}\nwaiting = instants.get(time) if heap else None")
            code.add("is_new = waiting is None")

    def write_put_away(self) -> None:
        """Write the storing of the instant in the timeline."""
        code = self._code
        with code.block("if waiting is not None"):
            code.add("instants[time] = waiting")
            self._operator.write_touch(self._timeline, "time")
            with code.block("if is_new"):
                _write_push(code, self._name, "heap", "time")


def _write_push(code: Code, timeline: str, heap: str, time: str) -> None:
    """Write the adding of a new instant's time to the heap."""
    code.add(f"{code.bind(heappush, 'push')}({heap}, {time})")
    code.add(f"if {heap}[0] is {time}: {timeline}.await_first()")
