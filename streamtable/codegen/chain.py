"""Writes the loop over a batch, with the row-wise steps inlined before an operator's own code."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from streamtable.codegen.event_time import Locate, TimeStep
from streamtable.codegen.kernel import guarded, write_pause_every
from streamtable.codegen.ordering import write_place
from streamtable.codegen.progress import EventProgress, Port
from streamtable.codegen.scope import Layout, Scope
from streamtable.codegen.type_checks import TypeChecks
from streamtable.expr import tree
from streamtable.expr.code import Code
from streamtable.expr.inlining import write_unambiguous
from streamtable.expr.values import Value
from streamtable.plan import steps, tables
from streamtable.plan.grid import Grid
from streamtable.state.pauses import PAUSE_ROWS
from streamtable.types.records import Decoder
from streamtable.types.schema import types_of


def _within(scope: Scope, windows: Grid | None) -> Scope:
    # The same scope where possible, as its compiler knows what has been computed and tested.
    return scope if scope.windows is windows else replace(scope, windows=windows)


def _terms_over_one_row(following: Sequence[steps.Step]) -> Iterator[tree.Term]:
    """Yield what the steps compute, up to the first that changes the row."""
    for step in following:
        if isinstance(step, steps.Project):
            yield from step.outputs.values()
        if not isinstance(step, steps.Filter):
            return
        yield step.condition


class Chain:
    """The steps before one input of an operator, whose batch is in the variable `batch`."""

    def __init__(self, code: Code, port: Port, batch: str, types: TypeChecks) -> None:
        self._code, self._port, self._batch, self._types = code, port, batch, types
        self._loops = ExitStack()
        self._epilogue: list[str] = []
        self._bad_row = f"{code.bind(port.layout.as_dict, 'as_dict')}(row)"

    @contextmanager
    def loop(self, locate: Locate | None = None) -> Iterator[Scope]:
        """Open the loop, and give the row as it is after the last step.

        Args:
            locate: Writes the finding of the row's pane, which `event_time` can often skip.
        """
        code, operator = self._code, self._code.place
        with self._loops:
            self._repeat(f"for row in {self._batch}.rows")
            scope = self._port.layout.unpack(code, "row")
            for position, step in enumerate(self._port.steps):
                code.place = step.place
                scope = _within(scope, step.input.shape.windows)
                if not position or not isinstance(self._port.steps[position - 1], steps.Filter):
                    scope.compiler.share(*_terms_over_one_row(self._port.steps[position:]))
                if step is self._port.steps[-1] and isinstance(step, steps.EventTime):
                    scope, locate = self._event_time(step, scope, locate), None
                else:
                    scope = self._write(step, scope)
            code.place = operator
            if locate is not None:
                locate(scope)
            yield _within(scope, self._port.shape.windows)
        code.add("\n".join(self._epilogue))

    def _repeat(self, header: str, pausing: bool = False) -> None:
        self._loops.enter_context(self._code.block(header))
        if pausing:
            write_pause_every(self._code, PAUSE_ROWS)
        self._loops.enter_context(guarded(self._code, self._bad_row))

    def _write(self, step: steps.Step, scope: Scope) -> Scope:
        match step:
            case steps.Project():
                return scope.select(step.outputs, step.keep)
            case steps.Filter():
                for condition in tree.operands("&", step.condition):
                    scope.compiler.require(condition)
                return scope
            case steps.Drop():
                return scope.drop(step.names)
            case steps.Rename():
                return self._rename(step, scope)
            case steps.Explode():
                return self._explode(step, scope)
            case steps.FlatMap():
                return self._flat_map(step, scope)
            case steps.EventTime():
                return self._event_time(step, scope, None)
            case steps.ArrivalTime():
                return self._arrival_time(step, scope)
            case tables.Order():
                place = write_place(scope, step.input, step.ordering, self._types)
                return replace(scope, id=self._code.assign(place, "id"))
        raise TypeError(step)

    def _split(self, scope: Scope, item: str, items: str) -> str | None:
        """Open a loop that makes several rows of one. In an updating table, return their ids."""
        if scope.id is None:
            self._repeat(f"for {item} in {items}", pausing=True)
            return None
        number = self._code.variable("number")
        self._repeat(f"for {number}, {item} in enumerate({items})", pausing=True)
        return self._code.assign(f"({scope.id}, {number})", "id")

    def _rename(self, step: steps.Rename, scope: Scope) -> Scope:
        moved = {new: scope.column(old) for old, new in step.names.items()}
        renamed = scope.drop(step.names).with_values(moved)
        order = [step.names.get(name, name) for name in scope.columns]
        return replace(renamed, columns={n: renamed.columns[n] for n in [*order, *moved]})

    def _explode(self, step: steps.Explode, scope: Scope) -> Scope:
        values = scope.compiler.checked(tree.Column(step.column), steps.LIST, "explode")
        item = self._code.variable("item")
        id = self._split(scope, item, f"{values.or_none} or ()")
        write_unambiguous(self._code, item)
        return replace(scope.with_values({step.column: Value.nullable(item)}), id=id)

    def _flat_map(self, step: steps.FlatMap, scope: Scope) -> Scope:
        code = self._code
        code.calls_user_code = True
        records = code.bind(Decoder(step.schema).produced, "records")
        call = f"{code.bind(step.function, 'call')}({scope.as_dict()})"
        item = code.variable("item")
        id = self._split(scope, item, f"{records}({call})")
        made = Layout(types_of(step.schema), from_source=True).unpack(code, item)
        return replace(made, time=scope.time, mark=scope.mark, behind=scope.behind, id=id)

    def _arrival_time(self, step: steps.ArrivalTime, scope: Scope) -> Scope:
        progress = self._code.bind(self._port.progress[step], "progress")
        time = self._code.hoist(f"max({progress}.watermark, {self._batch}.now)", "time")
        return replace(scope, time=time, mark=None, behind=None, reached=None)

    def _event_time(self, step: steps.EventTime, scope: Scope, locate: Locate | None) -> Scope:
        if step.per:  # its operator does it all
            return scope
        progress = self._port.progress[step]
        assert isinstance(progress, EventProgress)
        writer = TimeStep(progress, scope, self._batch)
        timed = writer.write() if locate is None else writer.write_in_runs(locate)
        self._epilogue += writer.epilogue
        return timed
