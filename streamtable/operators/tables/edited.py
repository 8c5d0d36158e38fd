"""A table whose source says what is done to its rows, as a database's log does."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from streamtable.codegen.kernel import kernel
from streamtable.codegen.progress import Port
from streamtable.codegen.scope import Layout, Scope
from streamtable.operators.tables.base import RowKeeper
from streamtable.operators.tables.changes import Changes
from streamtable.plan import readers, tables
from streamtable.plan.regions import has_logged_changes
from streamtable.state.changes import Change, same_values
from streamtable.state.pauses import PAUSE_ROWS, Work, in_parts, pause_after
from streamtable.state.revised import Revised
from streamtable.types.batch import Batch
from streamtable.types.edits import Clear, Delete, Update
from streamtable.types.errors import UnfitValueError, brief


class Edited(RowKeeper[tables.Edited]):
    """Makes each edit in turn. A row's id is its key.

    Attributes:
        fresh: What the edits of one row of the input have come to so far.
        logs: One for each `LoggedChanges` that reads it.
    """

    KEEPS = "every row"
    ADVICE = "Every row of the table is kept: read fewer of its rows or columns."

    def setup(self) -> None:
        row = self.holding("output", self.node, self.output)
        self.rows = self.state.declare("rows", Revised[Any](row))
        self.fresh: dict[Any, Any] = {}
        self.logs: list[list[Change]] = []

    def write_row(self, side: int, row: Scope) -> None:
        code = self.code
        code.prologue("pending, data, logs = self.rows.pending, self.rows.data, self.logs")
        code.add(f"edits = {row.column(self.node.column).code} or ()")
        with code.block("if len(edits) != 1 or type(edit := edits[0]) is not tuple"):
            code.add("yield from self.edit(edits)\ncontinue")
        # Most transactions put one row, and so have nothing to gather or to pause for.
        self._write_new_row()
        with code.block("if logs"):
            self._write_logging()
        code.add("pending[id] = new")

    def write_helpers(self) -> None:
        node, code = self.node, self.code
        with kernel(code, "make", "edits"), code.block("for edit in edits"):
            with code.block("if type(edit) is not tuple"):
                code.add("edit = yield from self.as_row(edit)")
                code.add("if edit is None: continue")
            self._write_new_row()
            code.add(f"{code.hoist('self.fresh', 'fresh')}[id] = new")
        with code.function("log(fresh, pending, data, logs)"):
            with code.block("for id, new in fresh"):
                self._write_logging()
            code.add("pending.update(fresh)")
        with code.function("id_of(key)"):
            parts = Layout({name: node.columns[name] for name in node.key_columns})
            code.add(f"return {parts.unpack(code, 'key').key(node.key or ()).code}")

    def edit(self, edits: Sequence[Any]) -> Work:
        """Make one step's edits."""
        self.fresh = {} if self.logs else self.rows.pending
        if len(edits) < PAUSE_ROWS:
            yield from self.functions["make"](self, edits)
        else:
            for part in in_parts(edits):
                yield from self.functions["make"](self, part)
                yield
        if not self.logs:
            return
        log, *into = self.functions["log"], self.rows.pending, self.rows.data, self.logs
        if len(self.fresh) < PAUSE_ROWS:
            log(self.fresh.items(), *into)
        else:
            for part in in_parts(self.fresh.items()):
                log(part, *into)
                yield

    def as_row(self, edit: object) -> Any:
        """Remove what an edit removes, with pauses, and return the row that it puts, if any."""
        fresh = self.fresh
        if isinstance(edit, Clear):
            for keys in in_parts(chain([*fresh, *self.rows.pending], self.rows.data)):
                fresh.update(dict.fromkeys(keys))
                yield from pause_after(keys)
            return None
        if not isinstance(edit, Update | Delete):
            raise UnfitValueError(f"{brief(edit)} is not a tuple, Update, Delete or Clear")
        id = self.functions["id_of"](edit.key)
        before, fresh[id] = fresh[id] if id in fresh else self.rows.get(id), None
        if isinstance(edit, Delete):
            return None
        row = dict(zip(self.node.key_columns, edit.key, strict=True))
        row |= {**({} if before is None else self.output.as_dict(before)), **edit.values}
        if unknown := edit.values.keys() - self.node.columns.keys():
            raise UnfitValueError(f"it updates columns that the table lacks, {brief(unknown)}")
        if before is None and len(row) < len(self.node.columns):
            raise UnfitValueError(
                f"it updates a part of a row that is not there, {brief(edit.key)}"
            )
        return tuple(map(row.get, self.node.columns))

    def current_rows(self) -> tuple[int, Iterable[Any]]:
        return len(self.rows.data), self.rows.data.values()

    def finish(self) -> Work:
        self.fresh = {}
        return self.give(self.rows)

    def _write_new_row(self) -> None:
        """Write the making of `id` and `new` from a tuple in `edit`."""
        row = Layout(self.node.columns).unpack(self.code, "edit")
        self.code.add(f"id = {row.key(self.node.key or ()).code}")
        self.code.add(f"new = {self.output.pack(replace(row, id='id'))}")

    def _write_logging(self) -> None:
        """Write the logging of the change, if any, that `new` makes to the row with `id`."""
        same = self.code.bind(same_values, "same_values")
        self.code.add(
            "old = pending[id] if id in pending else data.get(id)\n"
            "if old is None: change = new and ('insert', new)\n"
            "elif new is None: change = 'delete', old\n"
            f"else: change = not {same}(old, new) and ('update', new)"
        )
        with self.code.block("if change"):
            self.code.add("for changes in logs: changes.append(change)")


class LoggedChanges(Changes):
    """Gives the changes that an `Edited` has logged, so that a whole batch can be taken at once."""

    @classmethod
    def suits(cls, node: readers.Changes, ports: Sequence[Port]) -> bool:
        return has_logged_changes(node)

    def setup(self) -> None:
        super().setup()
        self.log: list[Change] = []

    def take(self, side: int, batch: Batch) -> Work:
        return iter(()) if self.log else super().take(side, batch)  # as when it is refilled

    def drop(self, side: int, batch: Batch) -> Work:
        return iter(()) if self.log else super().drop(side, batch)

    def finish(self) -> Work:
        yield from super().finish()
        yield from self.functions["emit"](self, self.log, self.time, self.mark)
        self.log.clear()

    def abandon(self) -> None:
        super().abandon()
        self.log.clear()
