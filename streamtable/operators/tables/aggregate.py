"""One row for each group."""

from collections.abc import Iterable
from dataclasses import replace
from operator import itemgetter
from typing import Any

from streamtable.codegen.accumulators import Accumulators
from streamtable.codegen.kernel import guarded, kernel
from streamtable.codegen.scope import Scope, key_variables
from streamtable.expr.code import tuple_of
from streamtable.expr.retracting import fold_for_table
from streamtable.operators.tables.base import TableOperator, now_of
from streamtable.plan import tables
from streamtable.state.contents import ROW, UNCOUNTED
from streamtable.state.pauses import PAUSE_ROWS, Work
from streamtable.state.revised import Revised


class Aggregate(TableOperator[tables.Aggregate]):
    """Folds a step's rows into their groups, and then gives the groups whose results differ.

    A group's state is its slots; if rows can go, their number; and last the row that it has
    given. A row's id is its key.

    Attributes:
        counted: Where a group can expire before its rows go, which life of it each row is in.
    """

    ADVICE = (
        "A group is kept while it has rows, and those of a stream never go: pass ttl= to "
        "group_by, or put recent(...) before it."
    )

    @property
    def keeps(self) -> str:
        bags = [str(term) for term in self.totals.terms if self.totals.folds[term].bag]
        return "each group's totals" + f", and its values for {', '.join(bags)}" * bool(bags)

    def setup(self) -> None:
        node, checker = self.node, self.node.input.shape.checker
        self._rows_go = node.input.shape.updating
        folds = {
            term: fold_for_table(term.fold, checker.type_of(term.args[0]), self._rows_go)
            for term in node.aggregations
        }
        self.totals = Accumulators(node, self.code, self.types, folds)
        self.state.samples += [fold.user_state for fold in folds.values() if fold.user_state]
        self.groups = self.state.declare("groups", Revised[Any](self.totals.content))
        self.expiry = self.declare_expiry(node.ttl, self._forget)
        self._has_lives = self._rows_go and self.expiry is not None
        if self._has_lives:
            self.counted = self.state.declare("counted", Revised[Any](ROW))
            self.lives = self.state.declare("lives", Revised[Any](UNCOUNTED))
            self.serial = self.state.cell("serial", 0)
        # The state of a stream's group says 1 while it has rows.
        self._state = [*self.totals.variables, "size", "shown"]
        self._empty = (*self.totals.empty, 0, None)

    def write_row(self, side: int, row: Scope) -> None:
        key = row.key(self.node.keys.values()).code
        if self.expiry is not None:
            self.code.add(f"self.renew({key}, {now_of(row)}, {row.id})")
        self._write_change(row, key, removing=False)

    def write_gone(self, side: int, row: Scope) -> None:
        key = row.key(self.node.keys.values()).code
        if self._has_lives:
            self.code.add(f"if not self.discount({key}, {row.id}): continue")
        self._write_change(row, key, removing=True)

    def write_helpers(self) -> None:
        super().write_helpers()
        code, (target, keys) = self.code, key_variables(self.code, self.node.key_types)
        group, state = Scope(code, keys), tuple_of(self._state)
        with kernel(code, "emit", "touched"):
            code.prologue("gone, left = self.gone, " + code.bind(PAUSE_ROWS))
            with code.block(f"for key, {state} in touched.items()"):
                code.add(f"{target} = key\nrow = None")
                with code.block("if size" if keys else "if True"), guarded(code, group.as_dict()):
                    result = replace(self.totals.write_outputs(group), id="key")
                    code.add(f"row = {self.output.pack(result)}")
                with code.block(f"if {self._differs('row', 'shown')}"):
                    code.add("if shown is not None: gone.append(shown)")
                    code.add("if row is not None: out.append(row)")
                    code.add(f"touched[key] = {tuple_of([*self._state[:-1], 'row'])}")
                if keys:
                    code.add("if not size: touched[key] = None")
                code.add("if not (left := left - 1):")
                code.add(f"    left = {code.bind(PAUSE_ROWS)}\n    yield")

    def open(self) -> bool:
        if self.node.keys or self.groups.data:
            return False
        self.groups.pending[()] = self._empty
        return True

    def finish(self) -> Work:
        yield from self.functions["emit"](self, self.groups.pending)
        yield from super().finish()

    def current_rows(self) -> tuple[int, Iterable[Any]]:
        return len(self.groups.data), filter(None, map(itemgetter(-1), self.groups.data.values()))

    def renew(self, key: Any, now: int, id: Any) -> None:
        """Before a row is added, start its group afresh if that has expired, and let it live."""
        assert self.expiry is not None
        if self.expiry.is_over(key, now):
            self._forget([key])
        self.expiry.renew(key, now)
        if self._has_lives:
            if self.lives.get(key) is None:
                self.serial.data += 1
                self.lives.pending[key] = self.serial.data
            self.counted.pending[id] = self.lives.get(key)

    def discount(self, key: Any, id: Any) -> bool:
        """Tell whether a row that has gone is in its group, which may have expired since."""
        life, self.counted.pending[id] = self.counted.get(id), None
        return life is not None and life == self.lives.get(key)

    def _forget(self, keys: list[Any]) -> None:
        for key in keys:
            if (state := self.groups.get(key)) is not None:
                self.groups.pending[key] = (*self._empty[:-1], state[-1])
            if self._has_lives:
                self.lives.pending[key] = None

    def _write_change(self, row: Scope, key: str, removing: bool) -> None:
        code, state = self.code, tuple_of(self._state)
        touched = code.hoist("self.groups.pending", "touched")
        groups, empty = code.hoist("self.groups.data", "groups"), code.bind(self._empty, "empty")
        stored = f"{touched}.get({key}) or {groups}.get({key}, {empty})"
        self.totals.write_change(row, stored, state, removing)
        size = "size - 1" if removing else "size + 1" if self._rows_go else "1"
        code.add(f"{touched}[{key}] = {tuple_of([*self.totals.variables, size, 'shown'])}")

    def _differs(self, row: str, shown: str) -> str:
        # A user's function may give what cannot be compared, such as an array.
        return "True" if self.code.calls_user_code else f"{row} != {shown}"
