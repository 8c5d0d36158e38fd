"""What all operators share: kernels for their inputs, watermarks, timers, and side outputs."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, ClassVar, Generic, TypeVar, get_args

from streamtable.codegen.chain import Chain
from streamtable.codegen.event_time import Locate
from streamtable.codegen.kernel import kernel, write_out
from streamtable.codegen.progress import Port
from streamtable.codegen.scope import Layout, Scope
from streamtable.codegen.type_checks import TypeChecks
from streamtable.expr.code import Code
from streamtable.operators.partitions import passed_on
from streamtable.plan.base import Node, Time
from streamtable.plan.flow import AsyncCall
from streamtable.plan.steps import ArrivalTime, Step
from streamtable.state.containers import Cell, KeyedTable
from streamtable.state.contents import Content, formed
from streamtable.state.declared import State
from streamtable.state.pauses import PAUSE_ROWS, Work
from streamtable.types.batch import Batch, Partitions
from streamtable.types.errors import RowError
from streamtable.types.schema import Row
from streamtable.types.timestamps import END, START

NodeT = TypeVar("NodeT", bound=Node)

_TIMERS_PER_PAUSE = 256
WATERMARK_OF = attrgetter("watermark")

# Each class of operator after the class of node that it runs, the last to be defined first.
_OPERATORS: list[tuple[type, "type[Operator[Any]]"]] = []


class Operator(Generic[NodeT]):
    """A state machine that a stage, or a test, drives with `process`.

    A subclass of `Operator[SomeNode]` runs that node. It declares its containers and timers in
    `setup`, and writes its part of the loop in `write_row`.

    Attributes:
        out: Results, in `output`'s layout, that the driver has not taken yet.
        bad: Bad rows, likewise.
        late: Late rows for `on_late`, likewise.
        notices: Things to warn of, likewise.
        late_rows: How many rows have been late.
        needed_delay: The `delay` with which none would have been.
        provisional: The rows in `out` are early results.
        idle: No input has ever had a row, and none is to hold anything up.
        loaded: All its sources have sent their initial contents.
        after_end: The rows in `out` come only because the input has ended.
        partitions: Those of the rows in `out`, if they are still of a source's.
        quiet: Listening time that the driver has not passed on yet.
        absence: How long it has listened since its only going inputs became idle.
        alarm: A time on the wall clock at which it wants a batch, if only an empty one.
        finished: It wants no more input.
        forms: The layouts in which its state has rows, each with the table that they are of.
        types: What its untyped inputs are checked against.
        kernels: For each input, the loop over a batch's rows.
        ADVICE: What to do when the state grows too large.
    """

    ADVICE: ClassVar[str] = (
        "State goes when the watermark passes it: see in job.stats() whether that is stuck, or "
        "use a shorter span, a shorter delay or fewer keys."
    )

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        [runs] = get_args(cls.__orig_bases__[0])  # type: ignore[attr-defined]
        if isinstance(runs, type):
            _OPERATORS.insert(0, (runs, cls))

    def __init__(
        self, node: NodeT, ports: Sequence[Port], output: Layout, checkpointed: bool
    ) -> None:
        self.node, self.ports, self.output = node, ports, output
        self.on_late: Any = getattr(node, "on_late", None)
        self.out: list[Any] = []
        self.bad: list[RowError] = []
        self.late: list[Row] = []
        self.late_rows = self.needed_delay = self.quiet = self.absence = 0
        self.provisional = self.idle = self.loaded = self.after_end = False
        self.partitions: Partitions | None = None
        self.code = code = Code()
        code.place, self.notices = node.place, code.notices
        self.state = state = State(lambda: self.watermark, checkpointed)
        self.forms: dict[str, tuple[Node, Layout]] = {}
        self.timers = state.scheduler
        self.finished = state.cell("finished", False)
        self.alarm: Cell[int | None] = state.cell("alarm", None)
        self.types = state.declare("types", TypeChecks(code))
        self.build()

    def build(self) -> None:
        """Declare its state, and write its kernels."""
        code, state, ports = self.code, self.state, self.ports
        self.setup()
        for side, port in enumerate(ports):
            port.report_to(self.notices.append)
            chain = Chain(code, state.declare(f"input {side}", port), "batch", self.types)
            with kernel(code, f"take_{side}", "batch"):
                with chain.loop(self.locator(side)) as row:
                    self.write_row(side, row)
                self.write_after_rows(side)
        self.write_helpers()
        self.functions = code.run()
        self.kernels: list[Callable[[Any, Batch], Work]] = [
            self.functions[f"take_{side}"] for side in range(len(ports))
        ]

    @classmethod
    def suits(cls, node: NodeT, ports: Sequence[Port]) -> bool:
        """Tell whether it can run this node. If so, it goes before the class that it extends."""
        return True

    def setup(self) -> None:
        """Declare its containers and timers in `state`."""

    def holding(self, name: str, table: Node, layout: Layout) -> Content:
        """Describe rows of a table that it keeps, so that they can follow a change of columns."""
        self.forms[name] = table, layout
        return formed(name)

    def holding_input(self, side: int = 0, layout: Layout | None = None) -> Content:
        """Describe rows of an input, by default in the port's `held` layout."""
        table = self.node.inputs[side]
        return self.holding(f"input {side}", table, layout or self.ports[side].held)

    def restored(self) -> None:
        """Drop what a checkpoint has given it for an option that it no longer has."""

    def refitted(self) -> None:
        """Mend what follows from its state, which a changed query has had converted."""

    def start_lives(self, now: int) -> None:
        """Count its `ttl`, which is new or has changed, from now for all that it holds."""

    def drop_shortcuts(self) -> None:
        """Let go of what it has at hand from its containers, which now hold another lane."""

    def waiting_for(self) -> str | None:
        """Say what it waits for, where its timers and watermarks do not tell."""
        return None

    def last_words(self) -> str | None:
        """Return a warning, if there is one to give as the job ends."""
        return None

    def locator(self, side: int) -> Locate | None:
        """If rows go to panes, return what writes the finding of one before `write_row`."""
        return None

    def write_row(self, side: int, row: Scope) -> None:
        """Write what is done with one row of an input."""
        self.write_result(row)

    def write_after_rows(self, side: int) -> None:
        """Write what is done once a batch's rows have been taken."""

    def write_helpers(self) -> None:
        """Write any further generated functions; they end up in `functions`."""

    def output_watermark(self) -> int:
        """Return a time that no later result is before."""
        return self.watermark

    def watermark_before_end(self) -> int | None:
        """If several inputs have all ended, return how far time came, whichever ended last.

        Drivers pass this on before the end, so that what expires is no matter of chance.
        """
        if len(self.ports) == 1 or self.watermark < END or not self.node.shape.timed:
            return None
        reached = []
        for port in self.ports:
            port.watermark = port.reached
            reached.append(self.output_watermark())
            port.watermark = END
        return max([time for time in reached if time < END], default=None)

    def position(self, side: int) -> int:
        """Return how far an input has been read. Of finite inputs, the lowest is read next."""
        return self.ports[side].watermark

    def state_size(self) -> int:
        """Return the number of rows and accumulators that it holds."""
        return self.state.size()

    @property
    def watermark(self) -> int:
        """The smallest of its inputs' watermarks."""
        ports = self.ports
        return ports[0].watermark if len(ports) == 1 else min(map(WATERMARK_OF, ports))

    @property
    def tie_wait(self) -> int:
        """How far past an instant the watermark must be for all of its rows to be in.

        Arrival time need not wait: a row that shares the instant did come later.
        """
        return 0 if self.ports[0].shape.time is Time.ARRIVAL else 1

    @property
    def ended(self) -> bool:
        """Whether it has given its last result."""
        return self.finished.data or self.watermark == END

    def process(self, side: int, batch: Batch) -> Work:
        """Take a batch of one input: first its rows, then the time that has passed."""
        self.provisional = batch.provisional and not self.node.counts_rows
        self.after_end = batch.after_end
        if batch.rows and batch.provisional == self.provisional:
            yield from self.take(side, batch)
        self.observe(side, batch)
        if any(self.timers.heaps):
            # The results of the end may come in several batches, and only the last has the end.
            self.after_end = self.watermark == END or (self.after_end and len(self.ports) == 1)
            yield from self._fire()

    def observe(self, side: int, batch: Batch) -> None:
        """Note how far an input has come, after its rows have been taken."""
        port = self.ports[side]
        port.observe(batch)
        if batch.partitions is not None:
            self.partitions = passed_on(self.node, side, batch.partitions) or self.partitions
        if port.idle or self.idle or len(self.ports) > 1:
            self._share_time()
        elif batch.quiet and batch.watermark != END:
            self.quiet, port.quiet = self.quiet + port.quiet, 0
        if batch.loaded or batch.watermark == END:
            port.loaded = True
            self.loaded = all(each.loaded or each.ended for each in self.ports)

    def take(self, side: int, batch: Batch) -> Work:
        """Put a batch's rows through the input's kernel."""
        if batch.partitions is not None:
            self.partitions = passed_on(self.node, side, batch.partitions) or self.partitions
        return self.kernels[side](self, batch)

    def catch_up(self, mark: int) -> Work:
        """Fire the timers that a batch ending before the current row would have fired."""
        if mark > self.ports[0].watermark:
            self.ports[0].watermark = mark
            yield from self._fire()

    def take_out(self) -> list[Any]:
        """Remove its results. No kernel may be under way, as that would hold the list."""
        rows, self.out = self.out, []
        return rows

    def reject(self, row: object, error: Exception) -> None:
        """Set a bad row aside. The caller pauses next, as the driver may end the job for it."""
        trace = error.__traceback__
        generated = trace is not None and trace.tb_frame.f_globals is self.functions
        place = self.code.place_of(trace.tb_lineno) if trace and generated else self.node.place
        self.bad.append(RowError(row, error, place))

    def set_late(self, side: int, behind: int, row: Row | None) -> None:
        """Set aside a late row, which is so far behind the watermark."""
        self.late_rows += 1
        self.needed_delay = max(self.needed_delay, self.ports[side].shape.delay + behind)
        if row is not None:
            self.late.append(row)

    def write_result(self, row: Scope) -> None:
        """Write the emission of a row."""
        write_out(self.code, self.output.pack(row))

    def write_touch(self, table: KeyedTable[Any], key: str) -> None:
        """Write the marking of a key that the kernel changes, if the job takes checkpoints."""
        if table.marks is not None:
            code = self.code
            marking = code.hoist(f"{code.bind(table, 'table')}.needs_marks()", "marking")
            code.add(f"if {marking}: {code.bind(table.marks.keys, 'marked')}[{key}] = None")

    def users_dict(self, side: int, row: Scope) -> str:
        """Return code for a dict of `users_row`."""
        return self.users_row(side, row).as_dict()

    def users_row(self, side: int, row: Scope) -> Scope:
        """Return an input's row, without the results of this step's own async calls."""
        node, added = self.node.inputs[side], []
        while isinstance(node, AsyncCall | ArrivalTime):
            added += [node.column] if isinstance(node, AsyncCall) else []
            node = node.input
        return row.drop(added)

    def write_late(self, side: int, row: Scope) -> str:
        """Return the statement that sets the row aside as late."""
        kept = "None" if self.on_late is None else self.users_dict(side, row)
        behind = f"max({row.mark_or_start}, self.ports[{side}].watermark) - {row.time}"
        return f"self.set_late({side}, {behind}, {kept})"

    def write_skip_if_behind(self, side: int, row: Scope) -> None:
        """Write the rule that a row behind its input's watermark is late."""
        floor = self.code.hoist(f"self.ports[{side}].floor", "floor")
        behind = " or ".join(
            filter(None, [row.is_behind, f"{floor} is not None and {row.time} < {floor}"])
        )
        self.code.add(f"if {behind}: {self.write_late(side, row)}; continue")

    def _fire(self) -> Work:
        watermarks = self.timers.watermarks()
        fired = 0
        while due := self.timers.pop_due(watermarks):
            if fired and (fired >= _TIMERS_PER_PAUSE or len(self.out) >= PAUSE_ROWS):
                fired = 0
                yield
            timers, time, keys = due
            yield from timers.fire(time, keys) or ()
            fired += len(keys)

    def _share_time(self) -> None:
        """Pass on listening time, and lend a watermark to inputs that have never spoken."""
        going = [port for port in self.ports if not port.ended]
        quiet = min([port.quiet for port in going], default=0)
        if quiet:
            self.quiet += quiet
            for port in going:
                port.quiet = 0
        self.idle = False
        absent = [port for port in going if port.idle]
        if not absent:
            return
        lent = min([port.watermark for port in going if not port.idle], default=None)
        if lent is None:
            # An ended input cannot lend its end: every row still to come would be late.
            reached = max(port.reached for port in self.ports)
            self.absence += quiet
            self.idle = reached == START
            lent = START if self.idle else reached + self.absence
        for port in absent:
            port.watermark = max(port.watermark, lent)


class SharedSteps(Operator[Step]):
    """Runs row-wise steps whose rows several stages read, and so has no work of its own."""


def operator_for(
    node: Node, ports: Sequence[Port], output: Layout, checkpointed: bool
) -> Operator[Any]:
    """Return a new operator that runs `node`."""
    for runs, cls in _OPERATORS:
        if isinstance(node, runs) and cls.suits(node, ports):
            return cls(node, ports, output, checkpointed)
    raise TypeError(f"No operator runs {type(node).__name__}.")
