"""Whole queries: WITH, UNION ALL, and the tables of FROM."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sqlglot import exp

from streamtable.api.sources import from_rows
from streamtable.api.table import Table
from streamtable.expr.expression import col
from streamtable.sql.dialect import WINDOW_EXAMPLE, WindowCall, parse
from streamtable.sql.environment import Environment
from streamtable.sql.joins import join_all
from streamtable.sql.ordering import sort_keys
from streamtable.sql.outputs import Outputs
from streamtable.sql.refusals import RefusalError, accept, at, unsupported
from streamtable.sql.relations import Relation, Source, conjuncts, in_columns, matching
from streamtable.sql.rules import RULES
from streamtable.sql.running import RunningResults
from streamtable.sql.scalars import Scalars
from streamtable.sql.selects import Select, limited, sorted_by
from streamtable.sql.windows import assigned, windowed
from streamtable.types.errors import PlanError, brief

_SELECT_CLAUSES = (
    "expressions", "distinct", "from_", "joins", "where", "group", "having", "qualify", "windows",
)  # fmt: skip
_ANY_QUERYS_CLAUSES = ("with_", "order", "limit")


def translate(query: str, params: object, functions: object, tables: Mapping[str, object]) -> Table:
    """Return the table for the arguments of `sql`."""
    if not isinstance(query, str):
        raise PlanError(f"sql takes the text of a query first, not {brief(query)}.")
    relations: dict[str, Relation] = {}
    for name, table in tables.items():
        if not isinstance(table, Table):
            raise PlanError(
                f"{name}= must be a table, not {brief(table)}. Make one with st.from_rows, and "
                "pass values by params=."
            )
        relations[name] = Relation.of(table)
    try:
        tree = parse(query)
        running = RunningResults(relations.values())
        scope = _Scope(Environment(tree, params, functions, running, RULES), relations)
        with at(tree):
            return assigned(scope.query(tree, final=False)).table
    except RefusalError as refusal:
        raise refusal.shown_in(query) from None
    except RecursionError:
        raise PlanError("The query is nested too deeply. Split it up with WITH.") from None


@dataclass
class _Definition:
    """A query of WITH. It is planned once, so that it runs once however often it is used."""

    node: exp.Expr
    scope: "_Scope"
    planned: dict[bool, Relation] = field(default_factory=dict)

    def relation(self, final: bool) -> Relation:
        final = final and self.relation(final=False) in self.scope.environment.running
        if final not in self.planned:
            relation = self.scope.query(self.node.this, final)
            self.planned[final] = _aliased(relation, self.node.args["alias"])
        return self.planned[final]


@dataclass(frozen=True)
class _Scope:
    """Plans queries over the tables that can be named at one place.

    Where a method takes `final`, it asks that a running GROUP BY over a finite table give only
    each group's last result, because a later step would otherwise use them all.
    """

    environment: Environment
    tables: Mapping[str, Relation | _Definition]

    def query(self, node: exp.Expr, final: bool) -> Relation:
        scope = self._with(node.args.get("with_"))
        if isinstance(node, exp.Select):
            return scope._select(node, final)
        final = final or bool(node.args.get("order"))
        if isinstance(node, exp.Subquery):
            accept(node, "this", "alias", *_ANY_QUERYS_CLAUSES)
            relation = scope.query(node.this, final)
        elif isinstance(node, exp.Union):
            relation = scope._union(node, final)
        elif isinstance(node, exp.SetOperation):
            raise unsupported(node, "Use an outer join within a window or an interval of time.")
        else:
            raise unsupported(node, "Write a SELECT, or pass a table by keyword.")
        return self._ordered(relation, node)

    def _with(self, clause: exp.Expr | None) -> "_Scope":
        scope, names = self, set()
        if clause is not None:
            accept(clause, "expressions")
            for node in clause.expressions:
                accept(node, "this", "alias")
                if node.alias in names:
                    raise RefusalError(node.args["alias"], "WITH has this name twice. Rename one.")
                names.add(node.alias)
                definition = _Definition(node, scope)
                definition.relation(final=False)
                scope = replace(scope, tables={**scope.tables, node.alias: definition})
        return scope

    def _ordered(self, relation: Relation, node: exp.Expr) -> Relation:
        order = node.args.get("order")
        if not (order or node.args.get("limit")):
            return relation
        if order:
            self.environment.running.refuse(relation, order)
        relation = assigned(relation)
        scalars, outputs = Scalars(relation, self.environment), relation.sources[0]
        columns = Outputs(dict(outputs.columns), keeps_rest=outputs.open)
        keys = sort_keys(order, lambda key: columns.chosen(key) or scalars.term(key))
        return replace(
            relation, table=limited(sorted_by(relation.table, keys, node), node, scalars)
        )

    def _union(self, node: exp.Expr, final: bool) -> Relation:
        branches: list[exp.Expr] = []
        first = node
        while isinstance(first, exp.Union) and (first is node or not first.args.get("with_")):
            if first.args.get("distinct"):
                raise RefusalError(
                    first.expression,
                    "UNION would have to remember every row. Write UNION ALL before this query.",
                )
            accept(first, "this", "expression", *(_ANY_QUERYS_CLAUSES if first is node else ()))
            branches.insert(0, first.expression)
            first = first.this
        branches.insert(0, first)
        relations = [assigned(self.query(branch, final)) for branch in branches]
        names, tables = relations[0].table.columns, []
        for branch, relation in zip(branches, relations, strict=True):
            own = relation.table.columns
            if (own is None) != (names is None) or len(own or ()) != len(names or ()):
                raise RefusalError(
                    branch,
                    "UNION ALL pairs columns by position, so each query must name as many as the "
                    "first. A * over an open table goes only with another.",
                )
            renamed = (col(old).alias(new) for old, new in zip(own or (), names or (), strict=True))
            tables.append(relation.table if own == names else relation.table.select(*renamed))
        with at(branches[-1]):
            return Relation.of(tables[0].union(*tables[1:]))

    def _select(self, node: exp.Select, final: bool) -> Relation:
        accept(node, *_SELECT_CLAUSES, *_ANY_QUERYS_CLAUSES)
        relation, where = self._from(node, final)
        select = Select(node, relation, where, self.environment)
        if select.counts_rows and relation in self.environment.running:
            relation, where = self._from(node, final=True)
            self.environment.running.refuse(relation, node.args["from_"])
            select = Select(node, relation, where, self.environment)
        if select.needs_windows_assigned:
            with at(node.args["from_"]):
                select = Select(node, assigned(relation), where, self.environment)
        elif select.overs.names and len(relation.sources) > 1:
            select = Select(node, in_columns(relation), where, self.environment)
        return select.build(final)

    def _from(self, node: exp.Select, final: bool) -> tuple[Relation, list[exp.Expr]]:
        """Return the joined tables, and the conditions of WHERE that no join has taken."""
        if clause := node.args.get("from_"):
            accept(clause, "this")
            return join_all(node, self._table(clause.this, final), self._table, self.environment)
        if node.args.get("joins"):
            raise RefusalError(node.args["joins"][0], "JOIN needs a FROM before it.")
        one_row = Relation(from_rows([{"<row>": 1}]), (Source(None, {}),))
        return one_row, conjuncts(node.args.get("where"))

    def _table(self, node: exp.Expr, final: bool) -> Relation:
        if isinstance(node, exp.Subquery):
            return _aliased(self.query(node, final).named(None), node.args.get("alias"))
        if not isinstance(node, exp.Table):
            raise unsupported(node, "FROM takes a table, a subquery, or TUMBLE, HOP or SESSION.")
        accept(node, "this", "alias", *(["version"] if isinstance(node.parent, exp.Join) else []))
        inner = node.this
        if isinstance(inner, exp.Anonymous) and inner.name.upper() == "TABLE":
            inner = inner.expressions[0] if len(inner.expressions) == 1 else inner
        if isinstance(inner, WindowCall):
            rows = assigned(self._table(inner.this, final=False))
            self.environment.running.refuse(rows, inner)
            relation = windowed(inner, Scalars(rows, self.environment))
        elif isinstance(inner, exp.Identifier):
            relation = self._named(inner, final)
        else:
            raise RefusalError(node, f"Name a table, or write a window as {WINDOW_EXAMPLE}.")
        return _aliased(relation, node.args.get("alias"))

    def _named(self, identifier: exp.Expr, final: bool) -> Relation:
        name = matching(identifier, self.tables)
        if name is None:
            nearest = difflib.get_close_matches(identifier.name, self.tables, n=1)
            hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
            known = ", ".join(map(repr, self.tables))
            fix = f"The tables are {known}." if known else "Pass it, as in st.sql(query, t=table)."
            raise RefusalError(identifier, f"There is no table {identifier.name!r}.{hint} {fix}")
        found = self.tables[name]
        return (found if isinstance(found, Relation) else found.relation(final)).named(name)


def _aliased(relation: Relation, alias: exp.Expr | None) -> Relation:
    if alias is None:
        return relation
    accept(alias, "this", "columns")
    if columns := alias.args.get("columns"):
        relation = assigned(relation)
        own = relation.table.columns
        if own is None or len(own) != len(columns):
            raise RefusalError(alias, "This list must have one name for each known column.")
        for column in columns:
            accept(column, "this", "quoted")
        with at(alias):
            table = relation.table.rename(dict(zip(own, (c.name for c in columns), strict=True)))
        relation = Relation.of(table)
    return relation.named(alias.name)
