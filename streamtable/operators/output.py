"""The last operator of a flow."""

from streamtable.codegen.kernel import write_out
from streamtable.codegen.scope import Scope
from streamtable.expr import tree
from streamtable.operators.base import Operator
from streamtable.plan import flow
from streamtable.plan.steps import Project, Step
from streamtable.state.pauses import Work
from streamtable.types.batch import Batch


class Output(Operator[flow.Output]):
    """Gives rows in the form that a sink takes."""

    def setup(self) -> None:
        layout, steps = self.ports[0].layout, self.ports[0].steps
        self._as_they_are = layout.as_dicts or (
            self.node.tuples
            and all(map(_only_picks_columns, steps))
            and not (layout.timed or layout.from_source)
            and list(layout.columns or ()) == list(self.output.columns or ())
        )

    def write_row(self, side: int, row: Scope) -> None:
        if self.node.tuples:
            self.write_result(row)
        else:
            write_out(self.code, row.as_dict(self.output.columns))

    def take(self, side: int, batch: Batch) -> Work:
        if not self._as_they_are:
            return super().take(side, batch)
        self.out += batch.rows
        return iter(())


def _only_picks_columns(step: Step) -> bool:
    return isinstance(step, Project) and all(
        term == tree.Column(name) for name, term in step.outputs.items()
    )
