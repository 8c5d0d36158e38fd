"""`View`: an updating table's current rows, for application code to read at any moment."""

from collections.abc import AsyncIterator, Callable, ItemsView, Iterator, Mapping, ValuesView
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from copy import deepcopy
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

from streamtable.api.subscriptions import Showing, ViewChanges
from streamtable.codegen.scope import Layout
from streamtable.operators.tables.publish import Publish
from streamtable.plan.base import Node
from streamtable.plan.readers import CHANGE, column_is_taken
from streamtable.runtime.sinks import SinkContext, Write, sink_name
from streamtable.runtime.stage import Stage
from streamtable.state.changes import Held
from streamtable.state.mirror import Mirror
from streamtable.types.errors import PlanError, whole_number
from streamtable.types.schema import Row


class View(Mapping[Any, Row]):
    """A read-only mapping from each key of an updating table to its row. Make one with `view`.

    A key of several columns is a tuple, and that of a table of one row is `()`. Between two
    awaits, all views of a job show the result of the same whole number of steps. Each read gives
    dicts of its own, and the rows stay when the job has ended.
    """

    def __init__(self) -> None:
        self._showing = Showing(Mirror(), dict)
        self._columns: Mapping[str, type] = {}
        self._readers: list[ViewChanges] = []
        self._filler: Viewing | None = None
        self._opened = False

    def __repr__(self) -> str:
        return f"<View of {len(self):,} {'row' if len(self) == 1 else 'rows'}>"

    def __getitem__(self, key: Any) -> Row:
        if (row := self._showing.mirror.get(key)) is None:
            raise KeyError(key)
        return self._showing.as_dict(row)

    def __len__(self) -> int:
        return len(self._showing.mirror)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._by_key())

    def items(self) -> ItemsView[Any, Row]:
        """Return the keys and rows as they are now, so that a loop over them may await."""
        as_dict = self._showing.as_dict
        return {key: as_dict(row) for key, row in self._by_key().items()}.items()

    def values(self) -> ValuesView[Row]:
        """Return the rows as they are now, so that a loop over them may await."""
        return dict(enumerate(self.rows())).values()

    def rows(self, limit: int | None = None) -> list[Row]:
        """Return the current rows, in the order of the table's last `sort` or `top`, if any.

        Args:
            limit: Only the first so many, which is much quicker for a large table.
        """
        limit = None if limit is None else whole_number(limit, "limit", least=0)
        return list(map(self._showing.as_dict, self._showing.in_order(limit)))

    def subscribe(self, column: str = CHANGE) -> ViewChanges:
        """Return the current rows as inserts and then the changes, until the job ends.

        Enter it with `async with`. A slow reader gets the changes merged: it never holds up the
        job, and never misses the last state.

        Args:
            column: Says what each change is, as in `Table.changes`.
        """
        if column in self._columns:
            raise PlanError(column_is_taken(column, "subscribe") + ".")
        return ViewChanges(self._readers, lambda: self._showing if self._opened else None, column)

    def _by_key(self) -> dict[Any, Any]:
        rows = dict(self._showing.mirror.items())
        if not self._showing.ordered:
            return rows
        return dict(sorted(rows.items(), key=lambda item: item[1][-1]))

    def _show(self, showing: Showing) -> None:
        """Go over to a job's rows, and start the readers that were waiting for one."""
        self._showing, self._opened = showing, True
        for reader in self._readers:
            if reader._showing is None:
                reader._begin(showing)


@runtime_checkable
class ViewSink(Protocol):
    """A sink that takes an updating table as a `View`, rather than as a stream of changes."""

    def open_view(self, view: View, context: SinkContext) -> AbstractAsyncContextManager[object]:
        """Return a context manager that lasts as long as the job, as that of `Sink.open` does."""


class Viewing:
    """The sink by which a job fills a view: the application's, or one made for a `ViewSink`."""

    def __init__(self, target: View | ViewSink, table: Node) -> None:
        self._target, self._table = target, table

    def __str__(self) -> str:
        return "view" if isinstance(self._target, View) else sink_name(self._target)

    @contextmanager
    def __streamtable_attach__(self, stage: Stage) -> Iterator[None]:
        self._view = view = self._target if isinstance(self._target, View) else View()
        if view._filler is not None:
            raise PlanError(
                "This view is being filled already. Make a view for each table, or put them "
                "together with union."
            )
        operator, table = stage.vertex.inputs[0].operator, self._table
        assert isinstance(operator, Publish)
        keyed, ordered = table.key is not None, table.shape.ordered
        self._showing = Showing(operator.mirror, _copying(operator.held), keyed, ordered)
        view._filler, view._opened, view._columns = self, False, table.shape.columns or {}
        try:
            yield
        finally:
            view._filler = None
            self._end()

    @asynccontextmanager
    async def open(self, context: SinkContext) -> AsyncIterator[Write]:
        """Show the job's rows, which by now have been restored from any checkpoint."""
        view, target = self._view, self._target
        view._show(self._showing)
        async with nullcontext() if isinstance(target, View) else target.open_view(view, context):
            try:
                yield _no_rows
            finally:
                self._end()

    def _end(self) -> None:
        self._showing.ended = True
        for _ in self._showing.mirror.settle():  # if the job was cancelled in the middle of that
            pass
        if not self._view._opened:  # the job was refused, so the view keeps what it had
            self._view._show(replace(self._view._showing, ended=True))
        for reader in self._view._readers:
            reader.settled()


def _copying(layout: Layout) -> Callable[[Held], Row]:
    """Return what makes a dict of a row, with lists and dicts that no table's state shares."""
    if layout.columns is not None and {object, list, dict}.isdisjoint(layout.columns.values()):
        return layout.as_dict
    return lambda row: {
        name: deepcopy(value) if isinstance(value, list | dict | set) else value
        for name, value in layout.as_dict(row).items()
    }


async def _no_rows(rows: list[Row]) -> None:
    raise AssertionError(rows)


def view() -> View:
    """Make a `View`, for `table.into(view)` to fill."""
    return View()
