"""The union."""

from collections.abc import Sequence

from streamtable.codegen.progress import Port
from streamtable.operators.base import Operator
from streamtable.plan import flow
from streamtable.types.timestamps import START


class Union(Operator[flow.Union]):
    """Brings its inputs' rows into one layout."""

    @classmethod
    def suits(cls, node: flow.Union, ports: Sequence[Port]) -> bool:
        return not node.shape.updating

    def output_watermark(self) -> int:
        mixed = len({port.shape.time for port in self.ports}) > 1
        return START if mixed else self.watermark
