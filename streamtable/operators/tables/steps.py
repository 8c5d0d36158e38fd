"""Row-wise steps and the union, which treat a row that goes as they did when it came."""

from collections.abc import Sequence
from dataclasses import replace

from streamtable.codegen.progress import Port
from streamtable.codegen.scope import Scope
from streamtable.operators.tables.base import TableOperator
from streamtable.plan import flow
from streamtable.plan.regions import is_remembered
from streamtable.plan.steps import Step
from streamtable.types.timestamps import START


class TableSteps(TableOperator[Step]):
    """Runs row-wise steps that are not chained into another operator."""

    @classmethod
    def suits(cls, node: Step, ports: Sequence[Port]) -> bool:
        return node.shape.updating and not is_remembered(node)


class TableUnion(TableOperator[flow.Union]):
    """Keeps the ids of its inputs apart."""

    @classmethod
    def suits(cls, node: flow.Union, ports: Sequence[Port]) -> bool:
        return node.shape.updating

    def write_row(self, side: int, row: Scope) -> None:
        self.write_result(replace(row, id=f"({side}, {self.with_id(row).id})"))

    def output_watermark(self) -> int:
        return self.watermark if self.node.shape.timed else START
