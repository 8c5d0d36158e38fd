"""Writes the code that folds rows into a group's state, and holds that state's arithmetic.

A state is worked on in variables and stored afterwards, so a row that fails half way leaves no
trace. Only bags are changed in place: they come last, after everything that can fail.
"""

import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import reduce
from typing import Any, TypeAlias

from streamtable.codegen.scope import Scope
from streamtable.codegen.type_checks import TypeChecks
from streamtable.expr import tree
from streamtable.expr.bags import Bag
from streamtable.expr.code import Code, tuple_of
from streamtable.expr.folds import Fold, for_input
from streamtable.expr.journal import new_log
from streamtable.expr.multisets import undo
from streamtable.expr.signatures import ORDERED
from streamtable.expr.text_numbers import Use
from streamtable.expr.values import Value
from streamtable.expr.watching import write_watch
from streamtable.plan.groups import Aggregating
from streamtable.state.contents import formed
from streamtable.state.slider import Accumulator

TOTALS = "totals"  # the name of the accumulators' form

_Inputs: TypeAlias = tuple[list[str], list[Value]]


class Accumulators:
    """The aggregates of one node.

    Attributes:
        folds: What computes each aggregation: by default its own fold.
        lacks_at: With `may_lack`, the slot that has a bit for each aggregation that was added to
            the query after some of the state's rows. Its result is null.
        terms: Its aggregations, in the order of their slots.
        empty: The state of a group with no rows.
        variables: Those that hold a state while a kernel works on it.
        slots: Code for the tuple of them.
        fixed: The number of slots before the bags.
        stride: The places that a pane takes in a slider: its label, and its slots.
        content: A state counts as one, and one more for each value in its bags.
        merge_function: The name of the generated function that gives one state for an older and
            a newer, apart from their bags.
        merge: That function, once the owner of the code has run it.
        suffixes: Likewise, what gives for each of a slider's panes the total of it and the newer.
    """

    merge: Callable[[Accumulator, Accumulator], Accumulator]
    suffixes: Callable[[Sequence[Any]], tuple[Any, ...]]

    def __init__(
        self,
        node: Aggregating,
        code: Code,
        types: TypeChecks,
        folds: Mapping[tree.Aggregation, Fold] | None = None,
        may_lack: bool = False,
    ) -> None:
        self.node, self.code, self._types = node, code, types
        self.folds = folds or {
            t: for_input(t.fold, node.first_input_type(t)) for t in node.aggregations
        }
        self.terms = sorted(node.aggregations, key=lambda term: self.folds[term].bag is not None)
        self._names = {
            term: {slot: code.variable(slot) for slot in self.folds[term].start}
            for term in self.terms
        }
        self._bags = [bag for term in self.terms if (bag := self.folds[term].bag) is not None]
        self.variables = [name for names in self._names.values() for name in names.values()]
        start = [value for term in self.terms for value in self.folds[term].start.values()]
        self.lacks_at = len(start) - len(self._bags) if may_lack else None
        if self.lacks_at is not None:
            self.variables.insert(self.lacks_at, code.variable("lacks"))
            start.insert(self.lacks_at, 0)
        self.empty: Accumulator = tuple(start)
        self.fixed = len(self.empty) - len(self._bags)
        self.stride = 1 + len(self.empty)
        self.slots = tuple_of(self.variables)
        self.content = replace(formed(TOTALS), size=self._weigh if self._bags else len)
        self.merge_function = code.variable("merge")
        if folds is None:
            with code.function(f"{self.merge_function}(older, newer)"):
                self.write_merge("older", "newer")
                code.add(f"return {self.slots}")

    def new_bags(self) -> tuple[Bag, ...]:
        """Return an empty bag for each slot that holds one."""
        return tuple([make() for make in self._bags]) if self._bags else ()

    def combine(self, *states: Accumulator) -> Accumulator:
        """Return one state for all of `states`, oldest first. It may take over the first's bags."""
        if not self._bags:
            return reduce(self.merge, states)
        total = states[0]
        bags = [bag or make() for bag, make in zip(total[self.fixed :], self._bags, strict=True)]
        for state in states[1:]:
            total = self.merge(total, state)
            for bag, newer in zip(bags, state[self.fixed :], strict=True):
                if newer:
                    bag.absorb(newer)
        return (*total[: self.fixed], *bags)

    def write_merge(self, older: str, newer: str | None = None) -> None:
        """Write the merging of two states, apart from their bags, into `slots`.

        Args:
            newer: By default, the state that is in `slots`.
        """
        if newer is None:
            self.code.add("\n".join(f"newer_{name} = {name}" for name in self.variables))
        else:
            self.code.add(f"{tuple_of([f'newer_{name}' for name in self.variables])} = {newer}")
        self.code.add(f"{self.slots} = {older}")
        for term, names in self._names.items():
            others = {f"newer_{slot}": f"newer_{name}" for slot, name in names.items()}
            self.code.add(self._fill(term, self.folds[term].merge or "", **others))
        if self.lacks_at is not None:
            self.code.add("if newer_{0}: {0} |= newer_{0}".format(self.variables[self.lacks_at]))

    def write_suffixes(self) -> None:
        """Write the function `suffixes`, which sliders need."""
        code, stride, pane = self.code, self.stride, self.pane_in("totals", "at")
        with code.function("suffixes(panes)"):
            code.add(f"if not panes: return ()\ntotals, at = list(panes), len(panes) - {stride}")
            code.add(f"{self.slots} = {pane}")
            with code.block(f"for at in range(at - {stride}, -1, -{stride})"):
                self.write_merge(pane)
                code.add(f"{pane} = {self.slots}")
            code.add("return tuple(totals)")

    def pane_in(self, panes: str, at: str) -> str:
        """Return code for the slots of the pane whose label is `at` that place in a slider."""
        return tuple_of([f"{panes}[{at} + {slot}]" for slot in range(1, self.stride)])

    def write_add(self, row: Scope, state: str, by_time: bool, target: str | None = None) -> None:
        """Write the adding of the row to `state`. The outcome is in `slots`, not yet stored.

        Args:
            target: What to unpack `state` into, if it holds more than the slots.
        """
        with self._adding(row, f"{target or self.slots} = {state}", by_time, undo_bags=False):
            pass

    def write_change(self, row: Scope, state: str, target: str, removing: bool) -> None:
        """As `write_add`, for a row that has come to an updating table or gone from it."""
        names = {"id": f"{row.id}"}
        if self._bags:
            new, undoing = self.code.bind(new_log, "new_log"), self.code.bind(undo, "undo")
            names["log"] = self.code.hoist(f"{new}(self.journal, {undoing})", "log")
        with self._adding(row, f"{target} = {state}", False, False, removing, **names):
            pass

    def adding(self, row: Scope, state: str, by_time: bool) -> AbstractContextManager[None]:
        """As `write_add`, around a block whose failure also leaves no trace of the row."""
        return self._adding(row, f"{self.slots} = {state}", by_time, undo_bags=True)

    @contextmanager
    def _adding(
        self,
        row: Scope,
        load: str,
        by_time: bool,
        undo_bags: bool,
        removing: bool = False,
        **names: str,
    ) -> Iterator[None]:
        code = self.code
        row.compiler.share(*self.terms)
        inputs = {term: self._write_inputs(row, term) for term in self.terms}
        mixed = [
            (values[-1], mixes, str(term))
            for term, (_, values) in inputs.items()
            if (mixes := self.folds[term].mixes) is not None
        ]
        with self._types.checking(mixed):
            code.add(load)
            bags = self.variables[self.fixed :] if undo_bags else []
            sizes = {bag: code.assign(f"len({bag} or ())", "size") for bag in bags}
            self._write_folds(row, inputs, by_time, removing, names)
            with code.block("try") if sizes else nullcontext():
                yield
            if sizes:
                with code.block("except Exception"):
                    for bag, size in sizes.items():
                        code.add(f"if {bag}: {bag}.truncate({size})")
                    code.add("raise")

    def _write_folds(
        self,
        row: Scope,
        inputs: Mapping[tree.Aggregation, _Inputs],
        by_time: bool,
        removing: bool,
        names: Mapping[str, str],
    ) -> None:
        reads_time = by_time and any("{time}" in self.folds[term].add for term in inputs)
        time = row.compiler.store(Value(row.time)).code if reads_time else "0"
        for term, (conditions, values) in inputs.items():
            fold, given = self.folds[term], [value.code for value in values]
            by = given.pop() if fold.by else ""
            template = (fold.remove or "") if removing else fold.add
            lines = self._fill(term, template, x=", ".join(given), by=by, time=time, **names)
            if fold.bag is not None:
                [bag] = self._names[term].values()
                new = self.code.bind(fold.bag, "bag")
                lines = f"if {bag} is None: {bag} = {new}()\n{lines}"
            if conditions:
                with self.code.block(f"if {' and '.join(conditions)}"):
                    self.code.add(lines)
            else:
                self.code.add(lines)

    def write_add_to(self, groups: str, key: str, row: Scope, by_time: bool) -> None:
        """Write the adding of the row to its state in the dict `groups`."""
        self.write_add(row, f"{groups}.get({key}, {self.code.bind(self.empty, 'empty')})", by_time)
        self.code.add(f"{groups}[{key}] = {self.slots}")

    def write_outputs(self, row: Scope) -> Scope:
        """Write the computation of the result's columns from the state in `slots`."""
        known = dict(row.known)
        for at, term in enumerate(self.terms):
            result = self._fill(term, self.folds[term].result)
            if self.lacks_at is not None:
                lacks = self.variables[self.lacks_at]
                result = f"None if {lacks} and {lacks} >> {at} & 1 else ({result})"
            name = result if result.isidentifier() else self.code.assign(result)
            known[term] = Value.nullable(name, self.node.checker.type_of(term))
        return replace(row, known=known).select(self.node.results)

    def _write_inputs(self, row: Scope, term: tree.Aggregation) -> _Inputs:
        """Return the conditions on which the row counts, and the values to add."""
        fold, inputs = self.folds[term], term.inputs
        if term.where != tree.TRUE:  # a row that does not count gives null, whatever it holds
            inputs = tuple(
                tree.Case(args=(term.where, x, tree.NULL)) for x in inputs or [tree.TRUE]
            )
        values = []
        for at, value in enumerate(inputs):
            checked = row.compiler.checked(
                value, ORDERED if fold.by and at else fold.takes, fold.name
            )
            values.append(row.compiler.store(checked))
        if fold.mixes is operator.lt:
            write_watch(row.code, Use.ORDER, str(term), values[-1:])
        present = [] if fold.sees_nulls else [test for value in values for test in value.present]
        if fold.check is not None:
            self.code.add(self._fill(term, fold.check, x=values[0].code))
        return present, values[: len(term.inputs)]

    def _weigh(self, states: Collection[Sequence[Any]]) -> int:
        bags = slice(self.fixed, len(self.empty))
        return sum(1 + sum(len(bag or ()) for bag in state[bags]) for state in states)

    def _fill(self, term: tree.Aggregation, template: str, **names: str) -> str:
        helpers = {
            name: self.code.bind(value, name) for name, value in self.folds[term].helpers.items()
        }
        return template.format(**self._names[term], **helpers, **names)
