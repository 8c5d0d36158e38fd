"""What the operators that aggregate share."""

from collections.abc import Sequence
from datetime import datetime
from typing import TypeVar

from streamtable.codegen.accumulators import Accumulators
from streamtable.codegen.kernel import PAUSE, guarded, kernel
from streamtable.codegen.progress import Port
from streamtable.codegen.scope import Layout, Scope, key_variables
from streamtable.expr import tree
from streamtable.expr.values import Value
from streamtable.operators.base import Operator
from streamtable.plan.groups import Aggregating, Running
from streamtable.state.contents import Content
from streamtable.state.slider import Slider
from streamtable.types.timestamps import START

AggregatingT = TypeVar("AggregatingT", bound=Aggregating)


class Aggregator(Operator[AggregatingT]):
    """An operator with an accumulator for each group."""

    def __init__(
        self, node: AggregatingT, ports: Sequence[Port], output: Layout, checkpointed: bool
    ) -> None:
        super().__init__(node, ports, output, checkpointed)
        self.totals.merge = self.functions[self.totals.merge_function]
        if "suffixes" in self.functions:
            self.totals.suffixes = self.functions["suffixes"]

    def setup(self) -> None:
        may_lack = self.state.checkpointed and not isinstance(self.node, Running)
        self.totals = Accumulators(self.node, self.code, self.types, may_lack=may_lack)
        folds = (term.fold for term in self.totals.terms)
        self.state.samples += [fold.user_state for fold in folds if fold.user_state]

    def use_sliders(self) -> Content:
        """Write what sliders of its accumulators need, and describe those to their container."""
        self.totals.write_suffixes()
        return Slider.content(self.totals)

    def write_key(self, row: Scope) -> str:
        """Write the computation of the row's group, and return its variable."""
        return row.key(self.node.keys.values()).code

    def write_emit_window(self, bound: str = "{}") -> None:
        """Write `emit`, which gives the results of one window for keys and their accumulators.

        A correction is behind the watermark, and carries that as its `mark`.

        Args:
            bound: Code that makes a datetime of the `start` or `end` that `emit` is given.
        """
        code, (target, keys) = self.code, key_variables(self.code, self.node.key_types)
        known: dict[tree.Term, Value] = {
            tree.WINDOW_START: Value(bound.format("start"), datetime),
            tree.WINDOW_END: Value(bound.format("end"), datetime),
        }
        group = Scope(code, keys, time="time", mark="mark", known=known)
        with (
            kernel(code, "emit", f"groups, time, start, end, mark={START}"),
            code.block(f"for {target}, {self.totals.slots} in groups"),
        ):
            with guarded(code, group.as_dict()):
                self.write_result(self.totals.write_outputs(group))
            code.add(PAUSE)
