"""One row for each group."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from streamtable.codegen.accumulators import Accumulators
from streamtable.codegen.kernel import guarded, kernel
from streamtable.codegen.scope import Scope, key_variables
from streamtable.expr import tree
from streamtable.expr.code import tuple_of
from streamtable.expr.retracting import fold_for_table
from streamtable.operators.tables.base import RowKeeper, now_of
from streamtable.plan import tables
from streamtable.state.contents import ROW, UNCOUNTED
from streamtable.state.pauses import PAUSE_ROWS, Work
from streamtable.state.revised import Revised

SHOWN = "shown"  # the form of rows that can be computed again


class Aggregate(RowKeeper[tables.Aggregate]):
    """Folds a step's rows into their groups, and then gives the groups whose results differ.

    A group's state is its slots; the number of its rows, or 1 if none can go; and the row that it
    has given, unless that can be computed again from the slots. A row's id is its key.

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
        node = self.node
        self._rows_go = node.input.shape.updating
        folds = {
            term: fold_for_table(term.fold, node.first_input_type(term), self._rows_go)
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
        has_bags = any(fold.bag for fold in folds.values())
        keys_vary = not {int, str}.issuperset(node.key_types.values())  # as 1.0 and 1.00 do
        self._remembers = (
            has_bags or keys_vary or any(map(tree.calls_user_code, node.outputs.values()))
        )
        if self._remembers:
            self.holding(SHOWN, node, self.output)
        self._state = [*self.totals.variables, "size", *["shown"] * self._remembers]
        self._empty = (*self.totals.empty, 0, *[None] * self._remembers)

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
        code = self.code
        with kernel(code, "emit", "touched"):
            code.prologue(f"gone, groups, left = self.gone, self.groups.data, {PAUSE_ROWS}")
            with code.block("for key, state in touched.items()"):
                if not self._remembers:
                    code.add("shown = None")
                    with code.block("if (before := groups.get(key)) is not None"):
                        self._write_result("shown", "before", quietly=True)
                code.add("row = None")
                self._write_result("row", "state")
                with code.block(f"if {self._differs('row', 'shown')}"):
                    code.add("if shown is not None: gone.append(shown)")
                    code.add("if row is not None: out.append(row)")
                    if self._remembers:
                        code.add(f"touched[key] = {tuple_of([*self._state[:-1], 'row'])}")
                if self.node.keys:
                    code.add("if not size: touched[key] = None")
                code.add(f"if not (left := left - 1):\n    left = {PAUSE_ROWS}\n    yield")
        with code.function("given(groups)"), code.block("for key, state in groups"):
            code.add(f"shown = {'state[-1]' if self._remembers else None}")
            if not self._remembers:
                self._write_result("shown", "state", quietly=True)
            code.add("if shown is not None: yield shown")
        if self._remembers:
            with code.function("result(key, state)"):
                code.add("row = None")
                self._write_result("row", "state", quietly=True)
                code.add("return row")

    def refitted(self) -> None:
        groups, kept = self.groups.data, len(self.totals.empty) + 1
        for key, state in groups.items():
            groups[key] = state = state[:kept]
            if self._remembers:
                groups[key] = (*state, self.functions["result"](key, (*state, None)))

    def start_lives(self, now: int) -> None:
        if self.expiry is not None:
            self.expiry.start_lives(self.groups.data, now)

    def open(self) -> bool:
        if self.node.keys or self.groups.data:
            return False
        self.groups.pending[()] = self._empty
        return True

    def finish(self) -> Work:
        yield from self.functions["emit"](self, self.groups.pending)
        yield from super().finish()

    def current_rows(self) -> tuple[int, Iterable[Any]]:
        return len(self.groups.data), self.functions["given"](self.groups.data.items())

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
                self.groups.pending[key] = (
                    (*self._empty[:-1], state[-1]) if self._remembers else self._empty
                )
            if self._has_lives:
                self.lives.pending[key] = None

    def _write_change(self, row: Scope, key: str, removing: bool) -> None:
        code, state = self.code, tuple_of(self._state)
        touched = code.hoist("self.groups.pending", "touched")
        groups, empty = code.hoist("self.groups.data", "groups"), code.bind(self._empty, "empty")
        stored = f"{touched}.get({key}) or {groups}.get({key}, {empty})"
        self.totals.write_change(row, stored, state, removing)
        size = "size - 1" if removing else "size + 1" if self._rows_go else "1"
        changed = tuple_of([size if name == "size" else name for name in self._state])
        code.add(f"{touched}[{key}] = {changed}")

    def _write_result(self, row: str, state: str, quietly: bool = False) -> None:
        """Write the computation of the row of `key` from a state, if the group has one.

        Args:
            quietly: A failure was reported when this state was new.
        """
        code, (target, keys) = self.code, key_variables(self.code, self.node.key_types)
        group = Scope(code, keys)
        code.add(f"{target} = key\n{tuple_of(self._state)} = {state}")
        with code.block("if size") if keys else nullcontext():
            with code.block("try") if quietly else guarded(code, group.as_dict()):
                result = replace(self.totals.write_outputs(group), id="key")
                code.add(f"{row} = {self.output.pack(result)}")
            code.add("except Exception: pass" if quietly else "")

    def _differs(self, row: str, shown: str) -> str:
        # What goes must be what came, and not merely equal to it as 1.0 is to 1.
        kinds = enumerate((self.output.columns or {}).values())
        others = [
            f"{row}[{at}] is not {shown}[{at}]" for at, kind in kinds if kind not in (int, str)
        ]
        first = f"({row} and {shown} and ({' or '.join(others)})) or " if others else ""
        return f"{first}{row} != {shown}"
