"""Operators that pass rows on as they come: unions, limits, de-duplication and outputs."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Any

from streamtable.codegen.scope import Layout, Scope
from streamtable.expr import tree
from streamtable.expr.code import tuple_of
from streamtable.expr.compiler import Value
from streamtable.operators.base import Operator, Work
from streamtable.plan import flow
from streamtable.plan.steps import Project, Step
from streamtable.types.batch import Batch
from streamtable.types.timestamps import START


class Union(Operator[flow.Union]):
    """Brings its inputs' rows into one layout."""

    def output_watermark(self) -> int:
        mixed = len({port.shape.time for port in self.ports}) > 1
        return START if mixed else self.watermark


class Limit(Operator[flow.Limit]):
    """Finishes with its last row, which lets everything before it stop."""

    STATE = ("remaining",)

    def setup(self) -> None:
        self.remaining = self.node.rows
        self.finished = not self.remaining

    def write(self, side: int, row: Scope) -> None:
        self.write_result(row)
        self.code.add("self.remaining -= 1\nif not self.remaining: self.finished = True; return")


class Distinct(Operator[flow.Distinct]):
    """Remembers the times of the rows that it let through, until no row on time can repeat them."""

    STATE = ("kept",)

    def setup(self) -> None:
        self.kept: dict[Any, list[int]] = {}

    def write(self, side: int, row: Scope) -> None:
        key = row.key(map(tree.Column, self.node.columns)).code
        with self.code.block(f"if self.is_new({key}, {row.time}, {row.mark_or_start})"):
            self.write_result(row)

    def is_new(self, key: Any, time: int, mark: int) -> bool:
        """Tell whether a row is to be kept, and if so remember it."""
        within, times = self.node.within, self.kept.setdefault(key, [])
        # What the row's own watermark has expired counts as gone, so that batches do not show.
        at = bisect_left(times, max(time, mark) - within)
        if at < len(times) and times[at] <= time + within:
            return False
        times.insert(bisect_right(times, time), time)
        self.timers.set(time + within + 1, key)
        return True

    def on_timer(self, namespace: int, time: int, keys: Iterable[Any]) -> Work:
        for key in keys:
            times = self.kept[key]
            del times[: bisect_left(times, time - self.node.within)]
            if not times:
                del self.kept[key]
        yield from ()

    def holds_results(self) -> bool:
        return False

    def state_size(self) -> int:
        return sum(map(len, self.kept.values()))


class Calls(Operator[flow.AsyncCall]):
    """Gives each row with the arguments of its call, or None if it needs no call.

    Its stage makes the calls, and has `finish` put each result in its row.
    """

    def write(self, side: int, row: Scope) -> None:
        self.held = Layout.holding(row, self.output.timed)
        self.code.add("args = None")
        with row.compiler.branch(f"if {row.compiler.test(self.node.when)}"):
            args = [row.compiler.stored(arg).code for arg in self.node.call.args]
            self.code.add(f"args = {tuple_of(args)}")
        self.code.add(f"out.append(({self.held.pack(row)}, args))")

    def write_helpers(self) -> None:
        with self.code.function("finish(row, result)"):
            row = self.held.unpack(self.code, "row")
            row = row.with_values({self.node.column: Value.nullable("result")})
            self.code.add(f"return {self.output.pack(row)}")


class Output(Operator[flow.Output]):
    """Gives rows in the form that a sink takes."""

    def setup(self) -> None:
        layout, steps = self.ports[0].layout, self.ports[0].steps
        self._as_they_are = (
            self.node.tuples
            and not (layout.timed or layout.from_source)
            and list(layout.columns or ()) == list(self.output.columns or ())
            and all(map(_only_picks_columns, steps))
        )

    def write(self, side: int, row: Scope) -> None:
        if self.node.tuples:
            self.write_result(row)
        else:
            self.code.add(f"out.append({row.as_dict(self.output.columns)})")

    def take(self, side: int, batch: Batch) -> Work:
        if not self._as_they_are:
            return super().take(side, batch)
        self.out += batch.rows
        return iter(())


def _only_picks_columns(step: Step) -> bool:
    return isinstance(step, Project) and all(
        term == tree.Column(name) for name, term in step.outputs.items()
    )
