"""What the operators of updating tables share.

Each row of an updating table has a hidden id. In a step, an input first gives the rows that have
gone, as they were, and then those that have come: each id at most once in either. So an update is
one of each. An operator gives its own rows in the same way.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from streamtable.codegen.chain import Chain
from streamtable.codegen.kernel import kernel
from streamtable.codegen.progress import Port
from streamtable.codegen.scope import Layout, Scope
from streamtable.expr.journal import Journal
from streamtable.operators.base import NodeT, Operator
from streamtable.state.pauses import PAUSE_ROWS, Work, in_parts
from streamtable.state.revised import Expiry, Revised
from streamtable.types.batch import Batch
from streamtable.types.timestamps import END, START


class TableOperator(Operator[NodeT]):
    """An operator that reads or gives an updating table. A `Stepper` drives it.

    In each step it gets any timers that are due, the rows that have gone (`write_gone`), those
    that have come (`write_row`), and then `finish`. All that it changes must be undone by
    `journal`: the containers of `state.revised` see to that.

    Attributes:
        gone: Rows that have gone from its own table, as `out` has those that have come.
        time: That of the row or timer that caused the step.
        mark: That row's watermark.
        now: The wall clock.
        KEEPS: What its state is, for `explain`.
    """

    KEEPS: ClassVar[str] = ""

    def __init__(
        self, node: NodeT, ports: Sequence[Port], output: Layout, checkpointed: bool
    ) -> None:
        self.gone: list[Any] = []
        self.journal: Journal = []
        self.time = self.mark = self.now = START
        super().__init__(node, ports, output, checkpointed)
        containers = self.state.containers.values()
        self._revised = [each for each in containers if isinstance(each, Revised)]
        self._drop = [self.functions.get(f"drop_{side}") for side in range(len(ports))]

    @property
    def keeps(self) -> str:
        """What its state is, in words."""
        return self.KEEPS

    @property
    def takes_early_results(self) -> bool:
        """Whether it takes the early results of a window, which it cannot take back."""
        return False

    @property
    def horizon(self) -> int:
        """The watermark that its timers go by. The end of an input expires nothing."""
        going = [port.watermark for port in self.ports if not port.ended]
        return min(going) if going else max(port.reached for port in self.ports)

    @property
    def ended(self) -> bool:
        return self.watermark == END and self.next_due() == END

    def write_gone(self, side: int, row: Scope) -> None:
        """Write what is done with a row that has gone from an updating input."""
        self.write_row(side, row)

    def write_helpers(self) -> None:
        for side, port in enumerate(self.ports):
            if port.layout.identified:
                with (
                    kernel(self.code, f"drop_{side}", "batch", out="self.gone"),
                    Chain(self.code, port, "batch", self.types).loop() as row,
                ):
                    self.write_gone(side, row)

    def open(self) -> bool:
        """Before any step, make the rows that its table has with no input. Tell whether it did."""
        return False

    def drop(self, side: int, batch: Batch) -> Work:
        """Put rows that have gone through the input's kernel."""
        work: Work = self._drop[side](self, batch)  # type: ignore[misc]
        return work

    def finish(self) -> Work:
        """Give what the step has changed, if the kernels have not."""
        for table in self._revised:
            if table.pending:
                yield from table.save(self.journal)

    def abandon(self) -> None:
        """Forget the step that was under way. The journal undoes the rest."""
        for table in self._revised:
            table.pending = {}

    def given_rows(self) -> Iterator[list[Any]] | None:
        """Return the rows of its table in parts, unless it needs its input's to tell them."""
        return None

    def keep_streams_only(self) -> None:
        """Drop whatever it has restored of its updating inputs, as their rows will come again."""

    def next_due(self) -> int:
        """Return the earliest time whose timers are due, or `END`."""
        time = min([heap[0] for heap in self.timers.heaps if heap], default=END)
        return time if time < END and time <= self.horizon else END

    def fire(self, until: int) -> Work:
        """Fire the timers up to a time."""
        limits, fired = [min(until, self.horizon)] * len(self.timers.heaps), 0
        while due := self.timers.pop_due(limits):
            timers, time, keys = due
            self.journal.append((timers.set_all, time, keys))
            self.time, self.mark = time, START
            yield from timers.fire(time, keys) or ()
            if (fired := fired + len(keys)) >= PAUSE_ROWS:
                fired = 0
                yield

    def output_watermark(self) -> int:
        return min(self.watermark, self.next_due()) if self.timers.heaps else self.watermark

    def with_id(self, row: Scope) -> Scope:
        """Return a row with its id. That of a stream's row is a new number."""
        if row.id is not None:
            return row
        if "serial" not in self.state.containers:
            self.serial = self.state.cell("serial", 0)
        serial = self.code.hoist("self.serial", "serial")
        return replace(row, id=self.code.assign(f"{serial}.data = {serial}.data + 1", "id"))

    def declare_expiry(
        self, ttl: int | None, on_expired: Callable[[list[Any]], Work | None]
    ) -> Expiry | None:
        """Declare when keys are forgotten, if there is a `ttl`."""
        if ttl is None:
            return None
        expiry = self.state.declare("expires", Expiry(ttl, lambda: self.horizon, on_expired))
        self.state.declare("expires timers", expiry.timers)
        return expiry

    def give(self, rows: Revised[Any]) -> Work:
        """Apply the changes to a table of its own rows, and give them."""
        for before, after in rows.apply(self.journal):
            self.gone += filter(None, before)
            self.out += filter(None, after)
            if len(before) == PAUSE_ROWS:
                yield


class RowKeeper(TableOperator[NodeT]):
    """An operator that has all the rows of its own table at hand."""

    def current_rows(self) -> tuple[int, Iterable[Any]]:
        """Return about how many rows it has given and not taken back, and them."""
        raise NotImplementedError

    def given_rows(self) -> Iterator[list[Any]]:
        return in_parts(self.current_rows()[1])


def now_of(row: Scope) -> str:
    """Return code for the time by which a row's key lives or has expired."""
    return f"max({row.time}, {row.mark_or_start})"
