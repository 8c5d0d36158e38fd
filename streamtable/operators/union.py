"""The union."""

from streamtable.operators.base import Operator
from streamtable.plan import flow
from streamtable.types.timestamps import START


class Union(Operator[flow.Union]):
    """Brings its inputs' rows into one layout."""

    def output_watermark(self) -> int:
        mixed = len({port.shape.time for port in self.ports}) > 1
        return START if mixed else self.watermark
