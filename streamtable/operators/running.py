"""Running aggregates."""

from streamtable.codegen.scope import Scope
from streamtable.operators.by_arrival import ByArrival
from streamtable.plan import groups


class Running(ByArrival[groups.Running]):
    """One result for each row."""

    def write_row(self, side: int, row: Scope) -> None:
        entry, stored = self.write_find(row, self.totals.empty)
        with self.totals.adding(row, stored, by_time=False):
            result = self.totals.write_outputs(row.select(self.node.keys, keep=True))
        self.write_store(entry, self.totals.variables)
        self.write_renew(entry, row)
        self.write_result(row.with_values(result.columns) if self.node.keep else result)
