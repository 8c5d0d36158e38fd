"""`IN`, `EXISTS` and scalar subqueries, each answered by a join with one row for each key."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import count as numbers

from sqlglot import exp

from streamtable.api.table import Table
from streamtable.expr import tree
from streamtable.expr.expression import Expr, col, count, lit, when
from streamtable.sql.correlation import decorrelated
from streamtable.sql.limits import Limits
from streamtable.sql.refusals import RefusalError, at
from streamtable.sql.relations import Relation, conjuncts, within
from streamtable.sql.scalars import Scalars

_NULL_FOR_NO_ROWS = ("sum", "min", "max", "avg")


@dataclass(frozen=True)
class _Answers:
    """A table to be joined to each row, where its `keys` equal these terms over the row."""

    table: Table
    keys: tree.Named
    node: exp.Expr


class Subqueries:
    """The subqueries in the expressions of one SELECT, which become columns of its rows.

    Args:
        plan: Plans a query, with a GROUP BY in it as an updating table.
    """

    def __init__(self, scalars: Scalars, plan: Callable[[exp.Expr], Relation]) -> None:
        self._scalars, self._plan = scalars, plan
        self._waiting: list[_Answers] = []
        self._names = (f"<subquery {number}>" for number in numbers())

    @property
    def names(self) -> set[str]:
        """The columns that are still to be joined."""
        return {name for answers in self._waiting for name in answers.table.columns or ()}

    @property
    def inputs(self) -> list[tree.Term]:
        """The terms that are still to be read of each row."""
        return [term for answers in self._waiting for term in answers.keys.values()]

    def add(self, node: exp.Expr) -> Expr:
        """Take note of an IN, an EXISTS or a query, and return its value for a row."""
        query = node.args["query"] if isinstance(node, exp.In) else node
        query = query.this if isinstance(node, exp.Exists) else query
        while isinstance(query, exp.Subquery) and len(list(query.iter_expressions())) == 1:
            query = query.this
        query, pairs = decorrelated(query, self._scalars.relation, self._plan)
        keys = {next(self._names): pair for pair in pairs}
        outer = {name: self._scalars.term(value) for name, (_, value) in keys.items()}
        inner = {name: value for name, (value, _) in keys.items()}
        if isinstance(node, exp.Exists):
            if query.expressions == [exp.Star()]:
                query.set("expressions", [exp.Literal.number(1)])
            if self._limit_of(query) and not query.args.get("offset"):
                query.set("limit", None)
                query.set("order", None)
            return self._found(self._rows(query, inner, node), outer, node).fill_null(False)
        if isinstance(node, exp.In):
            return self._is_in(node, self._rows(query, inner, node), outer)
        return self._value(node, query, inner, outer)

    def rewrite(self, change: Callable[[tree.Term], tree.Term]) -> None:
        """Change each of `inputs`."""
        self._waiting = [
            replace(answers, keys={name: change(term) for name, term in answers.keys.items()})
            for answers in self._waiting
        ]

    def apply(self, table: Table, terms: Iterable[tree.Term]) -> Table:
        """Add the columns that the terms read."""
        read, due = tree.columns_in(*terms), list[_Answers]()
        for answers in reversed(self._waiting):
            if not read.isdisjoint(answers.table.columns or ()):
                read |= tree.columns_in(*answers.keys.values())
                due.insert(0, answers)
        for answers in due:
            self._waiting = [other for other in self._waiting if other is not answers]
            with at(answers.node):
                join = table.join(answers.table, how="left")
                tests = [Expr(term) == col(name) for name, term in answers.keys.items()]
                table = (join.where(*tests) if tests else join).unbounded()
        return table

    def _is_in(self, node: exp.In, rows: Table, outer: tree.Named) -> Expr:
        sought = node.this.expressions if isinstance(node.this, exp.Tuple) else [node.this]
        values = [self._scalars.expr(each) for each in sought]
        columns = _columns(rows, outer, len(values), node.args["query"])
        names = {next(self._names): column for column in columns}
        keys = {name: value._term for name, value in zip(names, values, strict=True)}
        found = self._found(rows.with_columns(**names), {**outer, **keys}, node)
        if _only_truth_counts(node):
            return found
        if len(values) > 1:
            raise RefusalError(
                node.this,
                "Several values can be IN a subquery only as a condition of WHERE or HAVING. "
                "Write EXISTS or NOT EXISTS, with an equality for each.",
            )
        some, nulls = self._ask(rows, outer, node, count() > 0, count() > columns[0].count())
        unknown = some & (nulls | values[0].is_null())
        return when(found).then(True).when(unknown).then(None).otherwise(False)

    def _value(
        self, node: exp.Expr, query: exp.Expr, inner: dict[str, exp.Expr], outer: tree.Named
    ) -> Expr:
        aggregates = bool(inner) and self._is_one_group(query)
        alone = query.copy()
        if aggregates and not query.args.get("having"):
            query.set("group", exp.Group(all=True))
            rows = self._plan(_with_keys(query, inner)).table
        else:
            rows = self._rows(query, inner, node)
        [column] = _columns(rows, outer, 1, node)
        if rows.key is not None and set(rows.key) <= outer.keys():
            marked = rows.select(*outer, **self._named(lit(True), column))
            found, value = self._join(marked, outer, node)
        elif not inner and self._limit_of(query) == 1:
            return self._ask(rows, outer, node, column.first(by=lit(0)))[0]
        else:
            raise RefusalError(
                node,
                "A subquery that stands for a value must be sure to have at most one row. "
                "Aggregate it without GROUP BY, as with MAX, or use IN.",
            )
        if not aggregates or self._is_null_for_no_rows(query):
            return value
        # An aggregate of no rows has a value, such as a count of 0, but no group to hold it.
        never = exp.and_(*conjuncts(alone.args.get("where")), exp.false())
        alone.set("where", exp.Where(this=never))
        of_no_rows = self._plan(alone).table
        usual = of_no_rows.select(**self._named(*_columns(of_no_rows, {}, 1, node)))
        return when(found).then(value).otherwise(*self._join(usual, {}, node))

    def _rows(self, query: exp.Expr, inner: dict[str, exp.Expr], node: exp.Expr) -> Table:
        """Return what a subquery gives for all the outer rows, with columns to tell for which."""
        if inner and self._is_one_group(query):
            raise RefusalError(
                node,
                "This subquery aggregates even where no row matches. Give it a GROUP BY, or "
                "compare its value, as in (SELECT COUNT(*) ...) > 1.",
            )
        return self._plan(_with_keys(query, inner)).table

    def _found(self, rows: Table, keys: tree.Named, node: exp.Expr) -> Expr:
        return self._ask(rows, keys, node, count() > 0)[0]

    def _ask(self, rows: Table, keys: tree.Named, node: exp.Expr, *aggregates: Expr) -> list[Expr]:
        """Return aggregates of the rows with an outer row's keys; null if there are none."""
        return self._join(rows.group_by(*keys).agg(**self._named(*aggregates)), keys, node)

    def _join(self, table: Table, keys: tree.Named, node: exp.Expr) -> list[Expr]:
        renamed = {name: next(self._names) for name in keys}  # as one subquery may join twice
        table = table.rename(renamed) if keys else table
        self._waiting.append(_Answers(table, {renamed[n]: term for n, term in keys.items()}, node))
        columns = list((table._node.shape.columns or {}).items())[len(keys) :]
        return [self._scalars.added_column(name, kind) for name, kind in columns]

    def _named(self, *values: Expr) -> dict[str, Expr]:
        return {next(self._names): value for value in values}

    def _is_one_group(self, query: exp.Expr) -> bool:
        """Tell whether a SELECT aggregates all its rows together."""
        is_aggregate, group = self._scalars.environment.is_aggregate, query.args.get("group")
        each = [any(map(is_aggregate, within(one, exp.Anonymous))) for one in query.expressions]
        if group is None:
            return any(each) or bool(query.args.get("having"))
        return bool(group.args.get("all")) and all(each)

    def _limit_of(self, query: exp.Expr) -> int | None:
        return Limits(query, self._scalars).rows

    def _is_null_for_no_rows(self, query: exp.Expr) -> bool:
        call = query.expressions[0].unalias()
        name = call.name.lower() if isinstance(call, exp.Anonymous) else None
        return name in _NULL_FOR_NO_ROWS and name not in self._scalars.environment.functions


def _columns(rows: Table, keys: tree.Named, wanted: int, node: exp.Expr) -> list[Expr]:
    own = [col(name) for name in rows.columns or () if name not in keys]
    if len(own) != wanted:
        plural = "s" * (wanted > 1)
        raise RefusalError(node, f"This subquery must name exactly {wanted} column{plural}.")
    return own


def _only_truth_counts(node: exp.Expr) -> bool:
    """Tell whether a test stands where null and false come to the same."""
    clause = node.find_ancestor(exp.Where, exp.Having, exp.Qualify)
    return any(test is node for test in conjuncts(clause))


def _with_keys(query: exp.Expr, keys: dict[str, exp.Expr]) -> exp.Expr:
    """Make a subquery give the values that it equated with the outer row's."""
    if not keys:
        return query
    across_keys = query.args.get("limit"), query.args.get("offset"), *within(query, exp.Window)
    for clause in filter(None, across_keys):
        raise RefusalError(
            clause,
            "A subquery that reads the query around it cannot have LIMIT, OFFSET or OVER. Rank the "
            "rows in a subquery of its FROM, with ROW_NUMBER() OVER (PARTITION BY ...).",
        )
    group = query.args.get("group")
    for name, value in keys.items():
        query.append("expressions", exp.Alias(this=value.copy(), alias=exp.to_identifier(name)))
        if group is not None and not group.args.get("all"):
            group.append("expressions", exp.Literal.number(len(query.expressions)))
    return query
