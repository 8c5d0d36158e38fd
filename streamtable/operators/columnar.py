"""Adds a large Arrow batch to a time window's panes with vector kernels, instead of row by row.

The outcome is the row path's. A batch for which that is in doubt (a bad or late row, a NaN, an
overflow, an unusual type) is left to the row path.
"""

from collections.abc import Generator, Sequence
from datetime import UTC, datetime
from typing import Any

from streamtable.codegen.progress import EventProgress, Port
from streamtable.expr import tree
from streamtable.operators.time_window import TimeWindow
from streamtable.operators.vector_totals import SLOTS, VectorTotals
from streamtable.operators.vectors import NotExactError, Vectors, has_kernels
from streamtable.plan import flow, groups, steps
from streamtable.plan.grid import Grid
from streamtable.state.pauses import PAUSE_ROWS, Work
from streamtable.types.batch import Batch, Columnar
from streamtable.types.errors import UnfitValueError, require
from streamtable.types.timestamps import EARLIEST, LATEST, UNITS

_TIME = "\0time"  # beside the user's columns


class ColumnarTimeWindow(TimeWindow):
    """A time window that reads a source of Arrow batches."""

    @classmethod
    def suits(cls, node: groups.TimeWindow, ports: Sequence[Port]) -> bool:
        [port] = ports
        source = port.steps[0].input if port.steps else node.input
        if not (isinstance(source, flow.Scan) and source.columnar):
            return False
        terms = [*node.keys.values(), *(arg for term in node.aggregations for arg in term.args)]
        for step in port.steps:
            if isinstance(step, steps.Project):
                terms += step.outputs.values()
            elif isinstance(step, steps.Filter):
                terms.append(step.condition)
            elif isinstance(step, steps.EventTime):
                if step.max_ahead is not None or step.format is not None:
                    return False
            elif not isinstance(step, steps.Drop | steps.Rename):
                return False
        return (
            type(node.grid) is Grid
            and not node.lateness
            and len(port.progress) == 1
            and all(term.fold in SLOTS for term in node.aggregations)
            and all(map(has_kernels, terms))
            and not any(map(tree.calls_user_code, node.outputs.values()))
        )

    def take(self, side: int, batch: Batch) -> Work:
        if not isinstance(batch.rows, Columnar):
            yield from super().take(side, batch)
            return
        [progress] = self.ports[0].progress.values()
        assert isinstance(progress, EventProgress)
        try:
            rows, largest = self._apply_steps(batch.rows.table, progress)
            totals = (yield from self._totals(rows)) if rows.length else None
        except (NotExactError, UnfitValueError, OverflowError, self._arrow.ArrowException):
            pass  # nothing has changed yet
        else:
            progress.largest = largest
            progress.watermark = max(progress.watermark, largest - progress.step.delay)
            yield from () if totals is None else self._add(totals)
            return
        for start in range(0, len(batch.rows), PAUSE_ROWS):
            records = batch.rows.records(batch.rows.table.slice(start, PAUSE_ROWS))
            yield from super().take(
                side, Batch(records, now=batch.now, partitions=batch.partitions)
            )
            yield

    def _totals(self, rows: Vectors) -> Generator[None, None, VectorTotals]:
        yield
        keys = list(self.node.keys.values())
        totals = VectorTotals(rows, rows.columns[_TIME], self.grid, keys, self.totals.terms)
        yield
        yield from totals.go_on_from(lambda span: self.panes.data.get(span[0], {}).get(span[1], {}))
        return totals

    def _add(self, totals: VectorTotals) -> Work:
        merge, complete = self.totals.merge, (0,) * (self.totals.lacks_at is not None)
        count = 0
        for span, keys, states in totals.runs():
            if (pane := self.pane(*span)) is None:
                continue
            touch = self.toucher(*span)
            for key, own in zip(keys, states, strict=True):
                if touch is not None:
                    touch(key)
                state = merge(pane[key], own + complete) if key in pane else own + complete
                for at in totals.float_sums:  # which have the pane's in them already
                    state = (*state[:at], own[at], *state[at + 1 :])
                pane[key] = state
            if (count := count + len(keys)) >= PAUSE_ROWS:
                count = 0
                yield

    @property
    def _arrow(self) -> Any:
        return require("pyarrow", "arrow")

    @property
    def _compute(self) -> Any:
        return require("pyarrow.compute", "arrow")

    def _apply_steps(self, table: Any, progress: EventProgress) -> tuple[Vectors, int]:
        """Return the rows after the chained steps, and the largest time so far."""
        if progress.partitions is not None:  # only the kernel keeps their times
            raise NotExactError
        port, largest = self.ports[0], progress.largest
        rows = Vectors({name: table.column(name) for name in port.layout.columns or ()}, len(table))
        for step in port.steps:
            columns, length = dict(rows.columns), rows.length
            match step:
                case steps.Project(outputs=outputs):
                    columns |= {
                        name: columns[term.name]
                        if isinstance(term, tree.Column)
                        else rows.array(term)
                        for name, term in outputs.items()
                    }
                case steps.Rename(names=names):
                    columns |= {new: columns[old] for old, new in names.items()}
                case steps.Filter(condition=condition):
                    kept = self._compute.indices_nonzero(rows.array(condition))
                    columns, length = {name: c.take(kept) for name, c in columns.items()}, len(kept)
                case steps.EventTime(column=name) if length:
                    columns[_TIME] = self._times(rows, name, progress)
                    largest = max(largest, self._compute.max(columns[_TIME]).as_py())
            rows = Vectors(columns, length)
        return rows, largest

    def _times(self, rows: Vectors, name: str, progress: EventProgress) -> Any:
        """Return the rows' times in nanoseconds, if all are readable and none is behind."""
        compute, column = self._compute, rows.columns[name]
        if self._arrow.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if column.null_count:
            raise NotExactError
        if self._arrow.types.is_string(column.type):
            column = self._parsed(column)
        if self._arrow.types.is_timestamp(column.type) and (
            column.type.tz or progress.step.zone is UTC
        ):
            times, scale = column.cast("int64"), UNITS[column.type.unit]
            if scale == 1:
                column.cast(self._arrow.timestamp("us", column.type.tz))  # rows may lose the rest
        elif self._arrow.types.is_integer(column.type):
            times = column.cast("int64")
            least, most = compute.min_max(times).as_py().values()
            progress.reader.read(most)
            scale, low, _ = progress.reader.shortcut
            if least <= low:
                raise NotExactError
        else:
            raise NotExactError
        times = compute.multiply_checked(times, scale)
        least, most = compute.min_max(times).as_py().values()
        disorder = compute.max(
            compute.subtract_checked(compute.cumulative_max(times), times)
        ).as_py()
        if (
            least < max(EARLIEST, progress.watermark)
            or most >= LATEST
            or disorder > progress.step.delay
        ):
            raise NotExactError
        return times

    def _parsed(self, texts: Any) -> Any:
        """Read ISO 8601. Arrow takes fewer of its forms than Python, and those in the same way."""
        try:
            zone = datetime.fromisoformat(texts[0].as_py()).tzinfo
        except ValueError:
            raise NotExactError from None
        return texts.cast(self._arrow.timestamp("us", zone and "UTC"))
