"""Finds the type of an expression, and refuses one that cannot work."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from streamtable.expr import signatures, tree
from streamtable.expr.operations import IS_IN
from streamtable.expr.signatures import CONDITION, Takes
from streamtable.types.errors import PlanError, no_such_column
from streamtable.types.schema import column_type, common_type

# Each column's type, or None for an open table.
Columns: TypeAlias = Mapping[str, type] | None

_ONLY_IN_WINDOWS = "is known only after time_window or session_window"
_WHERE_KNOWN = {
    tree.ROW_TIME: (
        "needs a time: call event_time first. The rows of an updating table have none: compute "
        "it before the step that makes the table, or after .changes()"
    ),
    tree.WINDOW_START: _ONLY_IN_WINDOWS,
    tree.WINDOW_END: _ONLY_IN_WINDOWS,
    tree.IS_FINAL: _ONLY_IN_WINDOWS,
}


@dataclass(frozen=True)
class Checker:
    """What an expression may refer to at one place in a query.

    Attributes:
        rows: The checker for the inputs of aggregates, where those are allowed.
    """

    columns: Columns
    context: Collection[tree.Context] = ()
    rows: "Checker | None" = None

    def types(self, named: tree.Named) -> dict[str, type]:
        """Return the types of the columns that these terms make."""
        return {name: common_type([self.type_of(term)]) for name, term in named.items()}

    def expect(self, takes: Takes, function: str, term: tree.Term) -> type:
        """Return the type of an argument of `function`, if it fits."""
        kind = self.type_of(term)
        if not takes.allows(kind):
            raise PlanError(takes.complaint(function, str(term), kind.__name__) + ".")
        return kind

    def type_of(self, term: tree.Term) -> type:
        """Return the type of `term`: `object` if only the running job can tell."""
        match term:
            case tree.Column(name=name):
                return self._column(name)
            case tree.Literal(value=value):
                return column_type(type(value))
            case tree.Call():
                return self._call(term)
            case tree.Logic(symbol=symbol):
                for arg in term.args:
                    self.expect(CONDITION, symbol, arg)
                return bool
            case tree.Case(branches=branches):
                for test, _ in branches:
                    self.expect(CONDITION, "when", test)
                return common_type(map(self.type_of, [*term.args[1::2], term.args[-1]]))
            case tree.Coalesce():
                return common_type(map(self.type_of, term.args))
            case tree.Context():
                if term not in self.context:
                    raise PlanError(f"st.{term} {_WHERE_KNOWN[term]}.")
                return term.type
            case tree.Aggregation():
                return self._aggregation(term)
        raise TypeError(term)

    def _column(self, name: str) -> type:
        if self.columns is None:
            return object
        if name in self.columns:
            return self.columns[name]
        if self.rows is None:
            raise no_such_column(name, self.columns)
        self.rows._column(name)
        raise PlanError(
            f"Column {name!r} is neither a key nor aggregated. Add it to group_by, or "
            f"aggregate it, as in col({name!r}).last()."
        )

    def _call(self, call: tree.Call) -> type:
        function = call.function
        kinds = [
            self.expect(function.argument(position), function.name, arg)
            for position, arg in enumerate(call.args)
        ]
        try:
            if function is IS_IN and isinstance(call.args[1], tree.Literal):
                choices = {column_type(type(choice)) for choice in call.args[1].value}
                if len(choices) == 1:
                    kinds = [kinds[0], *choices]
                    signatures.check_comparable(kinds)
            return signatures.result_type(function.returns, kinds)
        except TypeError as error:
            raise _mismatch(call, kinds, error) from None

    def _aggregation(self, term: tree.Aggregation) -> type:
        if self.rows is None:
            raise PlanError(
                f"The aggregate {term} cannot be used here. Compute it in a select first, "
                "or in with_columns, then use that column."
            )
        rows, fold = replace(self.rows, rows=None), term.fold
        rows.expect(CONDITION, "where", term.where)
        kinds = [rows.expect(fold.takes, fold.name, value) for value in term.inputs]
        if fold.by:
            rows.expect(signatures.ORDERED, "by=", term.inputs[-1])
        return signatures.result_type(fold.returns, kinds)


def _mismatch(call: tree.Call, kinds: Sequence[type], error: TypeError) -> PlanError:
    names = " and ".join(kind.__name__ for kind in kinds)
    fix = error if call.function.name == "item" else "convert one of them with .cast(...)"
    return PlanError(f"{call} cannot be computed from {names}: {fix}.")
