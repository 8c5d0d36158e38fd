"""Aggregates Arrow columns by pane and key, into the states that a time window's kernel keeps."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import chain, islice, repeat
from typing import Any, TypeAlias

from streamtable.expr import folds, tree
from streamtable.operators.vectors import NotExactError, Vectors
from streamtable.plan.grid import Grid
from streamtable.state.pauses import PAUSE_ROWS
from streamtable.state.slider import Accumulator
from streamtable.types.errors import require

Span: TypeAlias = tuple[int, int]  # a pane's first and last window

# The Arrow aggregate that gives each slot of a fold's state, and what it is applied to.
SLOTS = {
    folds.COUNT: [("count", "value")],
    folds.SUM: [("sum", "value")],
    folds.MEAN: [("sum", "value"), ("count", "value")],
    folds.MIN: [("min", "value")],
    folds.MAX: [("max", "value")],
    folds.FIRST: [("min", "time"), ("first", "value")],
    folds.LAST: [("max", "time"), ("last", "value")],
}
_GROUPS_AT_ONCE = 4 * PAUSE_ROWS


class VectorTotals:
    """The totals of some rows: by pane, and within one in the order of the groups' first rows.

    Attributes:
        float_sums: The slots that are sums of floats.
    """

    def __init__(
        self,
        rows: Vectors,
        times: Any,
        grid: Grid,
        keys: Sequence[tree.Term],
        terms: Sequence[tree.Aggregation],
    ) -> None:
        self._arrow = arrow = require("pyarrow", "arrow")
        self._compute = compute = require("pyarrow.compute", "arrow")
        self.grid = grid
        self._keys = {f"key {at}": rows.key(term) for at, term in enumerate(keys)}
        if any(arrow.types.is_floating(key.type) for key in self._keys.values()):
            raise NotExactError
        self._grouping = {"pane": self._pane_numbers(times), **self._keys}
        self._runs: list[tuple[Span, list[Any]]] = []  # a pane, and some of its keys
        self._slots: list[tuple[Any, str]] = []
        for term in terms:
            value = self._input(rows, term)
            self._slots += [
                (value if of == "value" else compute.if_else(value.is_valid(), times, None), name)
                for name, of in SLOTS[term.fold]
            ]
        self._sums = [at for at, (_, name) in enumerate(self._slots) if name == "sum"]
        self.float_sums = [at for at in self._sums if self._slots[at][0].type == arrow.float64()]
        columns = {"time": (times, "min"), **{str(at): s for at, s in enumerate(self._slots)}}
        by_time = any(name in ("first", "last") for _, name in self._slots)
        self._result = self._grouped(self._grouping, columns, by_time)
        self._must_add_again = by_time

    def go_on_from(self, pane_of: Callable[[Span], Mapping[Any, Accumulator]]) -> Iterator[None]:
        """Make the `float_sums` include those of the panes so far, rounded as row by row.

        It comes before `runs`, pauses now and then, and may raise `NotExactError`.
        """
        earlier: dict[int, list[Any]] = {at: [] for at in self._sums}
        for count, part in enumerate(self._parts()):
            if count:
                yield
            for span, keys in self._keys_by_pane(part):
                self._runs.append((span, keys))
                states = list(map(pane_of(span).get, keys)) if earlier else []
                for at, sums in earlier.items():
                    sums += [state and state[at] for state in states]
        for at, sums in earlier.items():
            kinds = set(map(type, sums)) - {type(None)}
            if kinds - {float if at in self.float_sums else int}:
                raise NotExactError
            self._must_add_again |= float in kinds
        if self.float_sums and self._must_add_again:
            self._add_again({at: earlier[at] for at in self.float_sums})

    def runs(self) -> Iterator[tuple[Span, list[Any], list[Accumulator]]]:
        """Yield a pane, and some of its keys with their states."""
        slots = list(map(str, range(len(self._slots))))
        states = chain.from_iterable(_tuples(part, slots) for part in self._parts())
        for span, keys in self._runs:
            yield span, keys, list(islice(states, len(keys)))

    def _parts(self) -> Iterator[Any]:
        starts = range(0, len(self._result), _GROUPS_AT_ONCE)
        return (self._result.slice(start, _GROUPS_AT_ONCE) for start in starts)

    def _keys_by_pane(self, part: Any) -> Iterator[tuple[Span, list[Any]]]:
        keys = _values(part["key 0"]) if len(self._keys) == 1 else list(_tuples(part, self._keys))
        panes, times, at = part["pane"].to_pylist(), part["time"].to_pylist(), 0
        while at < len(panes):
            end = bisect_right(panes, panes[at], at)
            yield self.grid.span(times[at]), keys[at:end]
            at = end

    def _add_again(self, earlier: Mapping[int, list[float | None]]) -> None:
        """Sum floats in their order of arrival, after a row for each group with its earlier sum."""
        arrow = self._arrow

        def after(first: Any, rest: Any) -> Any:
            return arrow.chunked_array([*first.chunks, rest])

        grouping = {name: after(self._result[name], own) for name, own in self._grouping.items()}
        columns = {
            str(at): (after(arrow.chunked_array([sums], "float64"), self._slots[at][0]), "sum")
            for at, sums in earlier.items()
        }
        again = self._grouped(grouping, columns, by_time=False)
        for name in columns:
            self._result = self._result.drop_columns(name).append_column(name, again[name])

    def _grouped(
        self, grouping: Mapping[str, Any], columns: Mapping[str, tuple[Any, str]], by_time: bool
    ) -> Any:
        """Apply an aggregate to each column, for each group."""
        arrival = self._compute.cumulative_sum(self._arrow.repeat(1, len(grouping["pane"])))
        columns = {"arrival": (arrival, "min"), **columns}
        table = self._arrow.table({**grouping, **{n: c for n, (c, _) in columns.items()}})
        if by_time:
            table = table.sort_by("time")  # stable, so ties stay in the order of arrival
        wanted = [(name, function) for name, (_, function) in columns.items()]
        result = table.group_by(list(grouping), use_threads=False).aggregate(wanted)
        result = result.rename_columns([name.partition("_")[0] for name in result.column_names])
        return result.sort_by([("pane", "ascending"), ("arrival", "ascending")])

    def _pane_numbers(self, times: Any) -> Any:
        """Count the starts of windows before each time and, if they are elsewhere, the ends."""
        compute, grid = self._compute, self.grid
        first, last = grid.span(compute.min(times).as_py())

        def count_from(origin: int) -> Any:
            return compute.divide(compute.subtract_checked(times, origin), grid.slide)

        starts = count_from(grid.start(last))
        if not grid.size % grid.slide:
            return starts
        return compute.add_checked(starts, count_from(grid.end(first - 1)))

    def _input(self, rows: Vectors, term: tree.Aggregation) -> Any:
        """Return what an aggregate adds for each row: null where it adds nothing."""
        compute, types = self._compute, self._arrow.types
        value = term.inputs[0] if term.inputs else tree.TRUE
        array = rows.array(
            value if term.where == tree.TRUE else tree.Case(args=(term.where, value, tree.NULL))
        )
        if types.is_floating(array.type) and self._has_negative_zero(array):
            raise NotExactError  # Arrow's sums start from 0.0, and its extremes take either zero
        if term.fold in (folds.MIN, folds.MAX):
            rows.refuse_numerals(array)
            if types.is_floating(array.type) and compute.any(compute.is_nan(array)).as_py():
                raise NotExactError
        elif term.fold in (folds.SUM, folds.MEAN) and types.is_integer(array.type):
            extremes = compute.min_max(array).as_py().values()
            if max(abs(extreme or 0) for extreme in extremes) * len(array) >= 2**63:
                raise NotExactError
        return array

    def _has_negative_zero(self, floats: Any) -> bool:
        compute = self._compute
        if not compute.any(is_zero := compute.equal(floats, 0.0)).as_py():
            return False
        return bool(compute.min(compute.atan2(floats.filter(is_zero), -1.0)).as_py() < 0)


def _values(column: Any) -> list[Any]:
    values: list[Any] = column.cast(getattr(column.type, "value_type", column.type)).to_pylist()
    return values


def _tuples(table: Any, names: Collection[str]) -> Iterator[tuple[Any, ...]]:
    columns = [_values(table[name]) for name in names]
    return zip(*columns, strict=True) if names else repeat((), len(table))
