"""Running aggregates."""

from streamtable.codegen.scope import Scope
from streamtable.operators.by_arrival import ByArrival
from streamtable.plan import groups


class Running(ByArrival[groups.Running]):
    """One result for each row."""

    def write_row(self, side: int, row: Scope) -> None:
        (table, key), totals = self.write_find(row), self.totals
        stored = f"{table}.get({key}, {self.code.bind(totals.empty, 'empty')})"
        with totals.adding(row, stored, by_time=False):
            result = totals.write_outputs(row.select(self.node.keys, keep=True))
        self.code.add(f"{table}[{key}] = {totals.slots}")
        self.write_renew(key, row)
        self.write_result(row.with_values(result.columns) if self.node.keep else result)
