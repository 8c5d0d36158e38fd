"""Adds a large Arrow batch to a time window's panes with vector kernels, instead of row by row.

The outcome is the row path's, apart from how sums of floats round. A batch for which that is
in doubt (a bad or late row, a NaN, an overflow, an unusual type) is left to the row path.
"""

from collections.abc import Sequence
from datetime import UTC
from typing import Any, TypeAlias

from streamtable.codegen.progress import EventProgress, Port
from streamtable.expr import folds, tree
from streamtable.operators.time_window import TimeWindow
from streamtable.operators.vectors import NotExactError, Vectors, has_kernels
from streamtable.plan import flow, groups, steps
from streamtable.plan.grid import Grid
from streamtable.state.pauses import PAUSE_ROWS, Work
from streamtable.state.slider import Accumulator
from streamtable.types.batch import Batch, Columnar
from streamtable.types.errors import UnfitValueError, require
from streamtable.types.timestamps import EARLIEST, LATEST, UNITS

Total: TypeAlias = tuple[tuple[int, int], Any, Accumulator]  # a pane's windows, a key and its state

# The Arrow aggregate that gives each slot of a fold's state, and what it is applied to.
_SLOTS = {
    folds.COUNT: [("count", "value")],
    folds.SUM: [("sum", "value")],
    folds.MEAN: [("sum", "value"), ("count", "value")],
    folds.MIN: [("min", "value")],
    folds.MAX: [("max", "value")],
    folds.FIRST: [("min", "time"), ("first", "value")],
    folds.LAST: [("max", "time"), ("last", "value")],
}
_TIME, _ARRIVAL = "\0time", "\0arrival"  # beside the user's columns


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
            and all(term.fold in _SLOTS for term in node.aggregations)
            and all(map(has_kernels, terms))
            and not any(map(tree.calls_user_code, node.outputs.values()))
        )

    def take(self, side: int, batch: Batch) -> Work:
        if not isinstance(batch.rows, Columnar):
            yield from super().take(side, batch)
            return
        totals = self._summarise(batch.rows.table)
        if totals is None:
            for start in range(0, len(batch.rows), PAUSE_ROWS):
                records = batch.rows.records(batch.rows.table.slice(start, PAUSE_ROWS))
                yield from super().take(
                    side, Batch(records, now=batch.now, partitions=batch.partitions)
                )
                yield
            return
        merge, located, pane = self.totals.merge, None, None
        complete = (0,) * (self.totals.lacks_at is not None)
        for count, (span, key, state) in enumerate(totals, 1):
            if span != located:
                located, pane = span, self.pane(*span)
                touch = self.toucher(*span)
            if pane is not None:
                if touch is not None:
                    touch(key)
                state += complete
                pane[key] = merge(pane[key], state) if key in pane else state
            if count % (4 * PAUSE_ROWS) == 0:
                yield

    @property
    def _arrow(self) -> Any:
        return require("pyarrow", "arrow")

    @property
    def _compute(self) -> Any:
        return require("pyarrow.compute", "arrow")

    def _summarise(self, table: Any) -> list[Total] | None:
        """Return a batch's totals and move the watermark; or change nothing and return None."""
        [progress] = self.ports[0].progress.values()
        assert isinstance(progress, EventProgress)
        if progress.partitions is not None:  # only the kernel keeps their times
            return None
        try:
            rows, largest = self._apply_steps(table, progress)
            totals = self._totals(rows) if rows.length else []
        except (NotExactError, UnfitValueError, OverflowError, self._arrow.ArrowException):
            return None
        progress.largest = largest
        progress.watermark = max(progress.watermark, largest - progress.step.delay)
        return totals

    def _apply_steps(self, table: Any, progress: EventProgress) -> tuple[Vectors, int]:
        """Return the rows after the chained steps, and the largest time so far."""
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
        if column.null_count:
            raise NotExactError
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

    def _totals(self, rows: Vectors) -> list[Total]:
        """Return the totals by pane, and within one in the order of the groups' first rows."""
        arrow, compute, times = self._arrow, self._compute, rows.columns[_TIME]
        keys = {f"key {at}": rows.array(term) for at, term in enumerate(self.node.keys.values())}
        if any(arrow.types.is_floating(key.type) for key in keys.values()):
            raise NotExactError
        columns = {**self._pane_numbers(times), **keys}
        grouping = list(columns)
        columns |= {_TIME: times, _ARRIVAL: arrow.repeat(1, rows.length)}
        columns[_ARRIVAL] = compute.cumulative_sum(columns[_ARRIVAL])
        wanted = [(_ARRIVAL, "min"), (_TIME, "min")]
        for at, term in enumerate(self.totals.terms):
            value = self._input(rows, term)
            for function, applied_to in _SLOTS[term.fold]:
                name = f"{applied_to} {at}"
                columns[name] = (
                    value
                    if applied_to == "value"
                    else compute.if_else(value.is_valid(), times, None)
                )
                wanted.append((name, function))
        table = arrow.table(columns)
        if any(function in ("first", "last") for _, function in wanted):
            table = table.sort_by(_TIME)  # stable, so ties stay in the order of arrival
        result = table.group_by(grouping, use_threads=False).aggregate(wanted)
        result = result.sort_by(
            [(name, "ascending") for name in [*grouping[: -len(keys) or None], f"{_ARRIVAL}_min"]]
        )

        def tuples(names: list[str]) -> Any:
            return (
                zip(*(result[name].to_pylist() for name in names), strict=True)
                if names
                else [()] * len(result)
            )

        group_keys = result["key 0"].to_pylist() if len(keys) == 1 else tuples(list(keys))
        states = tuples([f"{name}_{function}" for name, function in wanted[2:]])
        panes = list(tuples(grouping[: -len(keys) or None]))
        a_time_in = dict(zip(panes, result[f"{_TIME}_min"].to_pylist(), strict=True))
        spans = {pane: self.grid.span(time) for pane, time in a_time_in.items()}
        return list(zip(map(spans.__getitem__, panes), group_keys, states, strict=True))

    def _pane_numbers(self, times: Any) -> dict[str, Any]:
        """Count the starts of windows before each time and, if they are elsewhere, the ends."""
        compute, grid = self._compute, self.grid
        first, last = grid.span(compute.min(times).as_py())
        origins = {"starts": grid.start(last)}
        if grid.size % grid.slide:
            origins["ends"] = grid.end(first - 1)
        return {
            name: compute.divide(compute.subtract_checked(times, at), grid.slide)
            for name, at in origins.items()
        }

    def _input(self, rows: Vectors, term: tree.Aggregation) -> Any:
        """Return what an aggregate adds for each row: null where it adds nothing."""
        compute, types = self._compute, self._arrow.types
        value = term.inputs[0] if term.inputs else tree.TRUE
        array = rows.array(
            value if term.where == tree.TRUE else tree.Case(args=(term.where, value, tree.NULL))
        )
        if term.fold in (folds.MIN, folds.MAX):
            rows.refuse_numerals(array)
            if types.is_floating(array.type) and compute.any(compute.is_nan(array)).as_py():
                raise NotExactError
        elif term.fold in (folds.SUM, folds.MEAN) and types.is_integer(array.type):
            extremes = compute.min_max(array).as_py().values()
            if max(abs(extreme or 0) for extreme in extremes) * len(array) >= 2**63:
                raise NotExactError
        return array
