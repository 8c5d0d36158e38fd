"""The shape of the steps that go through rows by time, and the plainest of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from streamtable.codegen.kernel import kernel
from streamtable.codegen.scope import Scope
from streamtable.expr.code import tuple_of
from streamtable.operators.base import Operator
from streamtable.plan import reactive
from streamtable.state.backlog import Backlog, Entry
from streamtable.state.pauses import Work, parts_of
from streamtable.types.batch import Batch
from streamtable.types.timestamps import START

NodeT = TypeVar("NodeT", bound=reactive.InTimeOrder | reactive.CombineLatest)


class InOrder(Operator[NodeT]):
    """Holds rows until the watermark reaches them. A subclass says what is then done with each."""

    def setup(self) -> None:
        self.fresh: list[Entry] = []
        self.is_sorted = True  # `fresh`, as far as the kernel has seen
        self.rows = [self.holding_input(side) for side in range(len(self.ports))]
        # With several inputs, an instant's rows go by input, and so must all be in.
        wait = int(len(self.ports) > 1)
        self.widths = [port.held.width for port in self.ports]
        width, keyed = max(self.widths), bool(self.node.keys)
        self.backlog = Backlog(self.state, self._react, self.horizon, wait, self.rows, width, keyed)

    def horizon(self) -> int:
        """Return the watermark that rows wait for."""
        return self.watermark

    def write_reaction(self, key: str, row: str, time: str) -> None:
        """Write what is done with a row of the only input in its turn."""
        raise NotImplementedError

    def write_held(self, row: str, time: str) -> None:
        """Write the emission of a held row."""
        self.write_result(replace(self.ports[0].held.unpack(self.code, row), time=time))

    def write_row(self, side: int, row: Scope) -> None:
        code, port = self.code, self.ports[side]
        if port.shape.timed:
            self.write_skip_if_behind(side, row)
        time = row.time if port.shape.timed else row.mark_or_start
        key = [row.key(self.node.keys.values()).code] if self.node.keys else []
        if key:
            code.add(f"hash({key[0]})")
        if not port.shape.delay:  # then rows are most often in order, and need no sorting
            previous = code.hoist(code.bind(START, "start"), "previous")
            with code.block(f"if {time} is not {previous}"):
                code.add(f"if {time} < {previous}: self.is_sorted = False\n{previous} = {time}")
        fresh = code.hoist("self.fresh", "fresh")
        values = port.held.values_of(row)
        padding = ["None"] * (max(self.widths) - len(values))
        code.add(f"{fresh}.append({tuple_of([time, str(side), *key, *values, *padding])})")

    def write_helpers(self) -> None:
        values = [self.code.variable("value") for _ in range(max(self.widths))]
        key = ["key"] if self.node.keys else []
        loop = f"for {', '.join(['time', 'side', *key, *values])} in entries"
        with kernel(self.code, "react", "entries"):
            self.code.add("" if key else "key = ()")
            self.write_reactions(loop, [tuple_of(values[:width]) for width in self.widths])

    def write_reactions(self, loop: str, rows: Sequence[str]) -> None:
        """Write the loop over entries, given its header and code for its row as each input's."""
        with self.code.block(loop):
            self.write_reaction("key", rows[0], "time")

    def take(self, side: int, batch: Batch) -> Work:
        self.is_sorted = not self.ports[side].shape.delay
        for _ in super().take(side, batch):
            self.backlog.add(self.fresh.copy(), self.is_sorted)
            self.fresh.clear()  # in place, as the paused kernel holds it
            yield
        fresh, self.fresh = self.fresh, []
        self.backlog.add(fresh, self.is_sorted)

    def _react(self, entries: list[Entry]) -> Work:
        for count, part in enumerate(parts_of(entries)):
            if count:
                yield
            yield from self.functions["react"](self, part) or ()


class InTimeOrder(InOrder[reactive.InTimeOrder]):
    """Gives every row."""

    @classmethod
    def suits(cls, node: reactive.InTimeOrder, ports: object) -> bool:
        return not isinstance(node, reactive.Paced)

    def write_reaction(self, key: str, row: str, time: str) -> None:
        self.write_held(row, time)
