"""The lookup of a stream's rows in an updating table."""

from dataclasses import replace
from typing import Any

from streamtable.codegen.kernel import PAUSE, guarded, kernel
from streamtable.codegen.scope import Scope
from streamtable.operators.pairs import pair, write_join_key
from streamtable.operators.tables.base import TableOperator
from streamtable.plan import table_joins
from streamtable.plan.joins import LEFT, RIGHT
from streamtable.state.contents import many
from streamtable.state.pauses import Work
from streamtable.state.revised import Index
from streamtable.types.batch import Batch
from streamtable.types.timestamps import START


class TableLookup(TableOperator[table_joins.TableLookup]):
    """Keeps the table by key. A step's rows meet it at the end of that step, once it is loaded."""

    KEEPS = "every row of the table, and the stream's while that is loading"
    ADVICE = "lookup keeps its whole table: bound that with delete= or ttl=."

    @property
    def takes_early_results(self) -> bool:
        return self.ready

    @property
    def ready(self) -> bool:
        """Whether the table has its initial contents."""
        table = self.ports[RIGHT]
        return table.ended or (table.loaded and not self.node.loads_first)

    @property
    def ended(self) -> bool:
        return self.ports[LEFT].ended and not self.waiting.data

    def setup(self) -> None:
        self._held = replace(self.ports[LEFT].held, timed=self.output.timed)
        self._held_over = True  # rows of earlier steps may be waiting, as after a restore
        self.table = self.state.declare("table", Index(self.holding_input(RIGHT)))
        rows = many(self.holding_input(LEFT, self._held))
        self.waiting = self.state.cell("waiting", list[Any](), rows)

    def keep_streams_only(self) -> None:
        self.table.data.clear()

    def take(self, side: int, batch: Batch) -> Work:
        waiting = self.waiting.data
        self.journal.append((waiting.__delitem__, slice(len(waiting), None)))
        return super().take(side, batch)

    def write_row(self, side: int, row: Scope) -> None:
        if side == LEFT:
            self.code.add(f"self.waiting.data.append({self._held.pack(row)})")
        else:
            self._write_setting(row, self.ports[RIGHT].held.pack(row))

    def write_gone(self, side: int, row: Scope) -> None:
        self._write_setting(row, "None")

    def write_helpers(self) -> None:
        super().write_helpers()
        code, pairing = self.code, self.node.pairing
        with kernel(code, "meet", "rows"), code.block("for held in rows"):
            row = self._held.unpack(code, "held")
            with guarded(code, row.as_dict()):
                key = write_join_key(pairing, LEFT, row)
                found = replace(
                    key, code=f"{code.hoist('self.table.data', 'table')}.get({key.code})"
                )
                with (
                    code.block(f"if found := {found.or_none}"),
                    code.block("for other in found.values()"),
                ):
                    self._write_pair(row, self.ports[RIGHT].held.unpack(code, "other"))
                if pairing.pads(LEFT):
                    with code.block("else"):
                        self._write_pair(row, None)

    def finish(self) -> Work:
        held_over, self._held_over = self._held_over, bool(self.waiting.data) and not self.ready
        if self.waiting.data and self.ready:
            if held_over and self.partitions is not None:  # they may be of any
                self.journal.append((setattr, self, "_held_over", True))
                self.partitions = self.partitions._replace(current=None)
            rows, self.waiting.data = self.waiting.data, []
            self.journal.append((self.waiting.load, rows))
            yield from self.functions["meet"](self, rows)

    def output_watermark(self) -> int:
        return START if self.waiting.data else self.ports[LEFT].watermark

    def _write_setting(self, row: Scope, held: str) -> None:
        key = write_join_key(self.node.pairing, RIGHT, row).code
        log = self.code.hoist("self.table.log(self.journal)", "log")
        self.code.add(f"self.table.set({key}, {row.id}, {held}, {log})")

    def _write_pair(self, row: Scope, other: Scope | None) -> None:
        both = pair(self.code, self.node.pairing, row, other, row.time)
        self.write_result(replace(both, mark=row.mark))
        self.code.add(PAUSE)
