"""`OVER`: running values, frames of rows or of time, and ranks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from streamtable.api.arguments import named_terms
from streamtable.api.table import Table
from streamtable.expr import tree
from streamtable.expr.expression import Expr, count
from streamtable.plan.base import Time
from streamtable.plan.grid import Grid
from streamtable.plan.groups import of_last_row
from streamtable.plan.over import Over
from streamtable.plan.prepare import Prepared, with_time
from streamtable.sql.calls import RANKS
from streamtable.sql.intervals import nanoseconds
from streamtable.sql.lineage import Timing, bound_of, timing
from streamtable.sql.ordering import SortKey, largest_first, sort, sort_keys
from streamtable.sql.ranks import EVERY_RANK, ranked, ranked_with_ties
from streamtable.sql.refusals import RefusalError, accept, at
from streamtable.sql.relations import expressions, matching
from streamtable.sql.scalars import Scalars
from streamtable.sql.windows import time_term
from streamtable.types.durations import format_duration
from streamtable.types.errors import whole_number

_FRAME_EXAMPLE = "ROWS BETWEEN 9 PRECEDING AND CURRENT ROW"


@dataclass(frozen=True)
class Frame:
    """The rows that an OVER reads.

    Attributes:
        unit: ROWS or RANGE; or the function, if that is one of `RANKS`.
        back: How many rows or nanoseconds it reaches back, or None for all.
    """

    partition: tuple[tree.Term, ...]
    order: tuple[SortKey, ...]
    unit: str
    back: int | None
    node: exp.Expr = field(compare=False)

    @property
    def has_ties(self) -> bool:
        """Whether rows that are equal in its order have one rank."""
        return self.unit in ("rank", "dense_rank")

    @property
    def terms(self) -> tuple[tree.Term, ...]:
        """Its keys of partition and of order."""
        return *self.partition, *(key.term for key in self.order)


class Overs:
    """The OVERs of one SELECT, each of which becomes a column of its rows."""

    def __init__(self, select: exp.Expr, scalars: Scalars) -> None:
        self._scalars = scalars
        self._named: dict[str, exp.Expr] = {}
        for window in select.args.get("windows") or ():
            if self._named.setdefault(window.name, window) is not window:
                raise RefusalError(window, "WINDOW has this name twice. Rename one.")
        self._unused = set(self._named)
        self._calls: dict[str, tuple[Frame, tree.Aggregation]] = {}

    @property
    def names(self) -> list[str]:
        """The columns that will hold the results."""
        return list(self._calls)

    @property
    def inputs(self) -> list[tree.Term]:
        """The terms that are read of each row."""
        return [term for frame, call in self._calls.values() for term in (*frame.terms, *call.args)]

    def add(self, node: exp.Window) -> str:
        """Take note of an OVER, and return the name of its column."""
        scalars, function = self._scalars, node.this
        scalars.over = None
        called = function.name.lower()
        ranks = isinstance(function, exp.Anonymous) and called in RANKS
        if ranks and function.expressions:
            raise RefusalError(function, f"{called.upper()}() takes no arguments.")
        with at(function):
            call = (count() if ranks else scalars.unchecked(function))._term
        if not isinstance(call, tree.Aggregation) or str(node.args.get("over")).upper() != "OVER":
            raise RefusalError(function, "OVER follows an aggregate, LAG or a rank.")
        frame = self._frame(node, called if ranks else "ROWS" if call.fold.running else None)
        scalars.over = self.add
        if frame.has_ties and not frame.order:
            raise RefusalError(node, f"{called.upper()} needs an ORDER BY to rank by.")
        if tree.columns_in(*frame.terms, call) & self._calls.keys():
            raise RefusalError(node, "One OVER cannot read another. Compute that in a subquery.")
        for name, known in self._calls.items():
            if known == (frame, call):
                return name
        self._calls[name := f"<over {len(self._calls)}>"] = frame, call
        return name

    def rewrite(self, change: Callable[[tree.Term], tree.Term]) -> None:
        """Change each of `inputs`."""
        for name, (frame, call) in self._calls.items():
            order = tuple(replace(key, term=change(key.term)) for key in frame.order)
            frame = replace(frame, partition=tuple(map(change, frame.partition)), order=order)
            self._calls[name] = frame, replace(call, args=tuple(map(change, call.args)))

    def updates(self, table: Table) -> bool:
        """Tell whether a rank would make this table an updating one."""
        return any(self._may_change(table, frame) for frame, _ in self._calls.values())

    def apply(self, table: Table, later: list[tree.Term], keeps_rest: bool) -> Table:
        """Add the columns. Of the others, only those that `later` reads are sure to stay."""
        for name in self._unused:
            raise RefusalError(self._named[name], "No OVER uses this window. Leave it out.")
        frames: dict[Frame, dict[str, tree.Term]] = {}
        for name, (frame, call) in self._calls.items():
            frames.setdefault(frame, {})[name] = call
        if frames and not keeps_rest:
            used = tree.columns_in(*later, *self.inputs) - self._calls.keys()
            if used and used != set(table.columns or ()):
                table = table.select(
                    *(name for name in table.columns or sorted(used) if name in used)
                )
        changing = {f: frames.pop(f) for f in list(frames) if self._may_change(table, f)}
        # Ranks within windows come first, as the other steps forget which window a row is in.
        for frame in [frame for frame in frames if _ranks_in_windows(table, frame)]:
            with at(frame.node):
                table = _ranked(table, frame, *frames.pop(frame))
        in_order: tuple[SortKey, ...] = ()
        for frame in sorted(frames, key=lambda frame: bool(frame.order)):
            with at(frame.node):
                table = _framed(table, frame, frames[frame], frame.order == in_order)
            in_order = frame.order
        # These come last, as the other steps need a stream.
        for frame, [name] in changing.items():
            with at(frame.node):
                table = _ranked_so_far(table, frame, name)
        return table

    def _may_change(self, table: Table, frame: Frame) -> bool:
        """Tell whether a frame's ranks are given before it is known that they are final."""
        if frame.unit not in RANKS or not frame.order or _ranks_in_windows(table, frame):
            return False
        at_once = table.updating or table._node.shape.live or self._scalars.environment.updating
        return frame.has_ties or (at_once and _by_time(table, frame) is None)

    def _frame(self, node: exp.Expr, unit: str | None) -> Frame:
        parts = {key: node.args.get(key) for key in ("partition_by", "order", "spec")}
        if alias := node.args.get("alias"):
            name = matching(alias, self._named)
            if name is None:
                raise RefusalError(alias, f"Define this with WINDOW {alias.name} AS (...).")
            accept(self._named[name], "this", *parts)
            self._unused.discard(name)
            for key, value in self._named[name].args.items():
                if value and key in parts:
                    if parts[key]:
                        raise RefusalError(node, f"This repeats a clause of the window {name}.")
                    parts[key] = value
        partition = tuple(map(self._scalars.term, parts["partition_by"] or ()))
        order = tuple(sort_keys(parts["order"], lambda key: time_term(key, self._scalars)))
        spec = parts["spec"]
        if unit is not None:
            if spec and not alias:
                raise RefusalError(spec, "Ranks and LAG take no frame. Leave it out.")
            return Frame(partition, order, unit, None, node)
        unit = "RANGE" if spec is None else str(spec.args.get("kind")).upper()
        if unit != "ROWS" and not order:
            raise RefusalError(
                node,
                "Without ORDER BY this would read rows that have not come yet. For totals that "
                "change as they do, join the table with its GROUP BY. For a stream's totals so "
                "far, write ORDER BY ts, or for the order of arrival ROWS UNBOUNDED PRECEDING.",
            )
        return Frame(partition, order, unit, spec and self._reach(spec, unit), node)

    def _reach(self, spec: exp.Expr, unit: str) -> int | None:
        accept(spec, "kind", "start", "start_side", "end", "end_side")
        start, side = spec.args.get("start"), str(spec.args.get("start_side")).upper()
        ends_here = spec.args.get("end") in (None, "CURRENT ROW")
        starts_before = start == "CURRENT ROW" or (start and side == "PRECEDING")
        if unit not in ("ROWS", "RANGE") or not (ends_here and starts_before):
            raise RefusalError(spec, f"A frame ends at the current row, as in {_FRAME_EXAMPLE}.")
        if not isinstance(start, exp.Expr):
            return None if start == "UNBOUNDED" else 0
        with at(start):
            if unit == "ROWS":
                return whole_number(self._scalars.constant(start, "ROWS"), "ROWS", least=0)
            span = nanoseconds(self._scalars.duration(start))
        if span < 0:
            raise RefusalError(start, "A frame cannot reach back by a negative interval.")
        return span


def _ranks_in_windows(table: Table, frame: Frame) -> bool:
    by_window = any(bound_of(table._node, term) for term in frame.partition)
    return frame.unit in RANKS and by_window and table._node.shape.windows is not None


def _ranked(table: Table, frame: Frame, name: str) -> Table:
    """Rank all the rows of each window. A later `rank <= n` sets the limit."""
    if frame.has_ties:
        raise RefusalError(
            frame.node.this,
            f"{frame.unit.upper()} is not supported within windows. Use ROW_NUMBER(), or join "
            "each window's rows with its MAX to keep ties.",
        )
    others = [term for term in frame.partition if not bound_of(table._node, term)]
    per = [Expr(term, term.name if isinstance(term, tree.Column) else str(term)) for term in others]
    by = largest_first(list(frame.order)) if frame.order else Expr(tree.TRUE)
    return table.top(EVERY_RANK, by, per, rank=name)


def _ranked_so_far(table: Table, frame: Frame, name: str) -> Table:
    if not frame.has_ties:
        return ranked(table, frame.order, frame.partition, name)
    _known_columns(table, frame)
    return ranked_with_ties(table, frame.order, frame.partition, name, frame.unit == "dense_rank")


def _framed(table: Table, frame: Frame, calls: tree.Named, in_order: bool) -> Table:
    if table.updating:
        raise RefusalError(
            frame.node,
            "The rows of an updating table have no order of arrival or of time, so OVER can only "
            "rank them, with an ORDER BY. For totals, join it with its GROUP BY.",
        )
    keys = [
        Expr(term, term.name if isinstance(term, tree.Column) else f"<key {place}>")
        for place, term in enumerate(dict.fromkeys(frame.partition))
    ]
    timed = _by_time(table, frame)
    table = table if timed is None else timed
    if frame.unit == "RANGE":
        if timed is None:
            raise _needs_time(table, frame)
        if frame.back is not None:
            # SQL's frame includes its first instant.
            rolling = table.group_by(*keys).rolling(format_duration(frame.back + 1))
            return rolling.select(*_known_columns(table, frame), *expressions(calls))
    if frame.order and not in_order:
        if timed is None and table._node.shape.live:
            raise _needs_time(table, frame)
        if timed is None:
            table = sort(table, list(frame.order))
        elif table._node.shape.time is Time.EVENT:
            table = _in_time_order(table, frame)
    if frame.back is not None:
        own = {name: of_last_row(name) for name in _known_columns(table, frame)}
        own |= {t.name: t for t in frame.partition if isinstance(t, tree.Column)}
        window = table.group_by(*keys).count_window(frame.back + 1, 1)
        return window.select(*expressions({**own, **calls}))
    table = table.group_by(*keys).with_columns(*expressions(calls))
    # In a RANGE, rows with the same time are in each other's frames.
    return _in_time_order(table, frame, keys, calls) if frame.unit == "RANGE" else table


def _in_time_order(
    table: Table, frame: Frame, keys: Sequence[Expr] = (), shared: Iterable[str] = ()
) -> Table:
    prepared = Prepared(with_time(table._node, "OVER"))
    peers, columns = prepared.terms(named_terms(keys, {})), _known_columns(table, frame)
    return Table(Over(prepared.table, peers, tuple(columns), tuple(shared)))


def _by_time(table: Table, frame: Frame) -> Table | None:
    """Return the table with the frame's order as its time, if it can be."""
    if len(frame.order) != 1 or frame.order[0].descending or table._node.shape.time is Time.NONE:
        return None
    found = timing(table._node, frame.order[0].term)
    # Only windows of one length start in the order, and at the distances, that they end.
    if found is None or (found.role == tree.WINDOW_START and not _start_orders(found, frame)):
        return None
    return Table(found.node)


def _start_orders(start: Timing, frame: Frame) -> bool:
    measures = frame.unit == "RANGE" and frame.back
    return type(start.windows) is Grid or (isinstance(start.windows, Grid) and not measures)


def _needs_time(table: Table, frame: Frame) -> RefusalError:
    place = frame.node.args.get("order") or frame.node
    other = "" if table._node.shape.live else f" Any order works with {_FRAME_EXAMPLE}."
    return RefusalError(
        place,
        "This frame goes by time alone, ascending. Order it by the column that was given to "
        f"event_time, or by row_time.{other}",
    )


def _known_columns(table: Table, frame: Frame) -> list[str]:
    if table.columns is None:
        raise RefusalError(
            frame.node, "This OVER holds rows, so their columns must be known. Name them, not *."
        )
    return table.columns
