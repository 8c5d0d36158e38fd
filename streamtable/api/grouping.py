"""Groups and windows: the steps between a table and an aggregating `select`."""

from collections.abc import Callable
from datetime import tzinfo
from functools import partial
from typing import Any, Generic, TypeVar

from streamtable.api import arguments
from streamtable.api.arguments import ColumnsLike
from streamtable.expr import tree
from streamtable.plan import groups, prepare, tables
from streamtable.plan.base import Node, refuse_tables
from streamtable.plan.grid import INSTANTS, make_grid
from streamtable.runtime.sinks import SinkLike
from streamtable.types.durations import Duration, optional_duration, parse_duration
from streamtable.types.errors import PlanError, brief, whole_number
from streamtable.types.schema import SchemaLike

# `Table`, which is made of these builders and so cannot be imported here.
TableT = TypeVar("TableT")


class Windowed(Generic[TableT]):
    """Rows in windows, waiting for `select` to say what to compute."""

    def __init__(
        self, derive: Callable[[Node], TableT], table: Node, keys: tree.Named, make: prepare.Make
    ) -> None:
        self._derive, self._table, self._keys, self._make = derive, table, keys, make

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"A window has no {name!r}: follow it with .select(...) first.")

    def select(self, /, *exprs: ColumnsLike, **named: Any) -> TableT:
        """Compute a result from keys, aggregates and the window's bounds."""
        outputs = arguments.selection("select", exprs, named)
        return self._derive(prepare.aggregate(self._table, self._keys, outputs, self._make))


class Windowable(Generic[TableT]):
    """The windows that a `Table` and a `Grouped` both have."""

    _node: Node
    _keys: tree.Named
    _derive: Callable[[Node], TableT]
    _ttl: Duration | None = None

    def time_window(
        self,
        size: Duration,
        slide: Duration | None = None,
        *,
        offset: Duration = "0s",
        allowed_lateness: Duration = "0s",
        on_late: SinkLike | None = None,
        tz: str | tzinfo | None = None,
        emit_every: Duration | None = None,
    ) -> Windowed[TableT]:
        """Put rows in windows of time, each of which closes when the watermark reaches its end.

        Args:
            size: A window's length. "1w" starts on Mondays, and "1mo" is a calendar month.
            slide: The time from one window's start to the next's; by default `size`.
            offset: Moves all windows, which otherwise count from 1970 or from midnight.
            allowed_lateness: How long a closed window still takes rows. Each fires it again.
            on_late: A function or sink for the rows that no window takes.
            tz: Makes days, weeks and months those of this zone's calendar.
            emit_every: Also gives the open windows that have changed, this often by the clock.
                `is_final()` tells those early results from the last.
        """
        grid = make_grid(size, slide, offset, tz)
        make = partial(
            groups.TimeWindow,
            on_late=arguments.late_sink(on_late),
            grid=grid,
            labels=grid,
            lateness=parse_duration(allowed_lateness, "allowed_lateness", "not negative"),
            emit_every=optional_duration(emit_every, "emit_every"),
        )
        return self._by_time("time_window", make)

    def count_window(
        self, size: int, slide: int | None = None, *, ttl: Duration | None = None
    ) -> Windowed[TableT]:
        """Give a result on every `slide`-th row to arrive, over the last `size` rows or fewer.

        By default `slide` is `size`. Rows left over at the end give no result, and nor do those
        of a group that is forgotten for having had no row for `ttl`.
        """
        refuse_tables("count_window", self._node)
        size = whole_number(size, "The size of count_window")
        slide = size if slide is None else whole_number(slide, "The slide of count_window")
        table, span = self._expiring(ttl)
        make = partial(groups.CountWindow, size=size, slide=slide, ttl=span)
        return Windowed(self._derive, table, self._keys, make)

    def session_window(self, gap: Duration, *, on_late: SinkLike | None = None) -> Windowed[TableT]:
        """Put rows at most `gap` apart in one window, which ends `gap` after its last row."""
        late, span = arguments.late_sink(on_late), parse_duration(gap, "gap")
        return self._by_time(
            "session_window", partial(groups.SessionWindow, on_late=late, gap=span)
        )

    def rolling(self, period: Duration, *, on_late: SinkLike | None = None) -> Windowed[TableT]:
        """Give a result for each row, in time order, over the rows in `(time - period, time]`.

        The `select` that follows may also read any column of the row itself.
        """
        late, span = arguments.late_sink(on_late), parse_duration(period, "period")
        return self._by_time("rolling", partial(groups.Rolling, on_late=late, period=span))

    def _expiring(self, ttl: Duration | None = None) -> tuple[Node, int | None]:
        """Return the table, with a time if a `ttl` needs one, and that in nanoseconds."""
        ttl = self._ttl if ttl is None else ttl
        if ttl is None:
            return self._node, None
        return prepare.with_clock(self._node, "ttl="), parse_duration(ttl, "ttl")

    def _by_time(self, operation: str, make: prepare.Make) -> Windowed[TableT]:
        if self._ttl is not None:
            raise PlanError(f"{operation} frees its state as time passes. Leave ttl= out.")
        return Windowed(self._derive, prepare.with_time(self._node, operation), self._keys, make)


class Grouped(Windowable[TableT]):
    """A table's rows by key, as `group_by` returns them. Null is a key like any other."""

    def __init__(
        self, derive: Callable[[Node], TableT], table: Node, keys: tree.Named, ttl: Duration | None
    ) -> None:
        prepared = prepare.Prepared(table)
        lifted = prepared.terms(keys)
        groups.check_keys(prepared.table.shape, lifted)
        self._derive, self._node, self._keys = derive, table, keys
        self._ttl = ttl
        self._expiring()

    def agg(self, /, *exprs: ColumnsLike, **named: Any) -> TableT:
        """Make an updating table with a row for each group: its keys, then these aggregates."""
        aggregates = arguments.named_terms(exprs, named)
        if clash := next((name for name in aggregates if name in self._keys), None):
            raise PlanError(
                f"agg gives the keys by itself, so {clash!r} would be there twice. Leave it out, "
                "or give the aggregate another name."
            )
        if not (self._keys or aggregates):
            raise PlanError('agg needs an aggregate, as in agg(total=col("qty").sum()).')
        return self._table_of({**{name: tree.Column(name) for name in self._keys}, **aggregates})

    def select(self, /, *exprs: ColumnsLike, **named: Any) -> TableT:
        """Give, for each incoming row, its group's keys and aggregates so far.

        Straight after a window join, give one result for each group and window instead. On an
        updating table, give one row for each group, as `agg` does.
        """
        return self._aggregate(arguments.selection("select", exprs, named), keep=False)

    def with_columns(self, /, *exprs: ColumnsLike, **named: Any) -> TableT:
        """Keep each row, and add running values of its group: aggregates, `shift`, `ewm_mean`."""
        return self._aggregate(arguments.selection("with_columns", exprs, named), keep=True)

    def process(
        self,
        cls: Callable[[], Any],
        schema: SchemaLike | None = None,
        *,
        ttl: Duration | None = None,
        on_late: SinkLike | None = None,
    ) -> TableT:
        """Run a state machine for each key: one `cls()`, fed in the order of event time.

        Its `on_row(row, context)` is called for each row, and `on_timer(context)` when the
        watermark passes the time given to `context.set_timer`. Each may yield rows, or return
        one. See `KeyContext`.

        Args:
            schema: That of the rows that it gives; without one the result is open.
            ttl: Forgets a key that has no timer and has had no row for this long in event time.
            on_late: A function or sink for rows behind the watermark.
        """
        if not callable(cls) or (isinstance(cls, type) and not hasattr(cls, "on_row")):
            raise PlanError(
                f"process takes a class with on_row(self, row, context), not {brief(cls)}. "
                "Pass the class itself, so that each key can have an instance."
            )
        for method in ("on_row", "on_timer"):
            if hasattr(cls, method):
                arguments.plain_function(getattr(cls, method), method)
        prepared = prepare.Prepared(prepare.with_time(self._node, "process"))
        keys = prepared.terms(self._keys)
        _, span = self._expiring(ttl)
        fields, late = arguments.optional_schema(schema), arguments.late_sink(on_late)
        return self._derive(groups.Process(prepared.table, keys, cls, fields, span, late))

    def _table_of(self, outputs: tree.Named) -> TableT:
        table, ttl = self._expiring()
        make = partial(tables.Aggregate, ttl=ttl)
        return self._derive(prepare.aggregate(table, self._keys, outputs, make))

    def _aggregate(self, outputs: tree.Named, keep: bool) -> TableT:
        if self._node.shape.updating and keep:
            raise PlanError(
                "with_columns adds running values by the order of arrival, which the rows of an "
                "updating table do not have. Join the table with its group_by(...).agg(...), or "
                "write .changes() first."
            )
        if self._node.shape.updating:
            return self._table_of(outputs)
        shape, (table, ttl) = self._node.shape, self._expiring()
        make: prepare.Make = partial(groups.Running, keep=keep, ttl=ttl)
        if shape.per_window and shape.windows is not None and not keep:
            make = partial(groups.TimeWindow, on_late=None, grid=INSTANTS, labels=shape.windows)
        return self._derive(prepare.aggregate(table, self._keys, outputs, make, keep))
