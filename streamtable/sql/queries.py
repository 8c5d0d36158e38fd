"""Whole queries: WITH, UNION, and the tables of FROM."""

import difflib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from sqlglot import exp

from streamtable.api.sources import from_rows
from streamtable.api.table import Table
from streamtable.expr.expression import col
from streamtable.plan.advice import misread_running_results
from streamtable.plan.base import upstream_first
from streamtable.plan.remarks import remarking_on
from streamtable.sql.dialect import parse
from streamtable.sql.environment import Environment
from streamtable.sql.joins import join_all
from streamtable.sql.limits import Limits
from streamtable.sql.ordering import sort_keys
from streamtable.sql.outputs import Outputs
from streamtable.sql.refusals import RefusalError, accept, at, unsupported
from streamtable.sql.relations import (
    Relation,
    Source,
    conjuncts,
    in_columns,
    matching,
    subqueries_in,
)
from streamtable.sql.rules import RULES
from streamtable.sql.running import Definition, Form, RunningTable
from streamtable.sql.scalars import Scalars
from streamtable.sql.selects import Select, without_repeats
from streamtable.sql.window_calls import WINDOW_EXAMPLE, WindowCall
from streamtable.sql.windows import assigned, windowed
from streamtable.types.errors import PlanError, brief

_SELECT_CLAUSES = (
    "expressions", "distinct", "from_", "joins", "where", "group", "having", "qualify", "windows",
)  # fmt: skip
_ANY_QUERYS_CLAUSES = ("with_", "order", "limit", "offset")


def translate(
    query: str, params: object, functions: object, updating: object, tables: Mapping[str, object]
) -> Table:
    """Return the table for the arguments of `sql`."""
    if not isinstance(query, str):
        raise PlanError(f"sql takes the text of a query first, not {brief(query)}.")
    if isinstance(updating, Table):
        updating, tables = False, {**tables, "updating": updating}
    if not isinstance(updating, bool):
        raise PlanError(f"updating is True or False, not {brief(updating)}.")
    as_rows: dict[str, Relation] = {}
    for name, table in tables.items():
        if not isinstance(table, Table):
            raise PlanError(
                f"{name}= must be a table, not {brief(table)}. Make one with st.from_rows, and "
                "pass values by params=."
            )
        as_rows[name] = Relation.of(table)
    as_queries = {n: t._definition for n, t in tables.items() if isinstance(t, RunningTable)}
    with _shown_in(query):
        tree = parse(query)
        environment = Environment(tree, params, functions, updating, RULES)
    try:
        with remarking_on(table._node for table in tables.values() if isinstance(table, Table)):
            return _result(query, tree, _Scope(environment, {**as_rows, **as_queries}))
    except PlanError:
        # A step that needs a stream, such as a window, may be right to read every running result.
        if as_queries and not updating:
            with suppress(PlanError):
                table = _result(query, tree, _Scope(environment, as_rows))
                if not (table.updating or misread_running_results(upstream_first([table._node]))):
                    return table
        raise


def _result(query: str, tree: exp.Expr, scope: "_Scope") -> Table:
    def plan(form: Form) -> Relation:
        with _shown_in(query), at(tree):
            return scope.complete(tree, form)

    definition = Definition(plan)
    result = definition.relation(Form.RUNNING)
    return RunningTable(definition) if result.running else result.table


@contextmanager
def _shown_in(query: str) -> Iterator[None]:
    try:
        yield
    except RefusalError as refusal:
        raise refusal.shown_in(query) from None
    except RecursionError:
        reason = "The query is nested too deeply. Split it up with WITH to lessen its depth."
        raise PlanError(reason) from None


@dataclass(frozen=True)
class _Scope:
    """Plans queries over the tables that can be named at one place."""

    environment: Environment
    tables: Mapping[str, Relation | Definition]

    def complete(self, node: exp.Expr, form: Form) -> Relation:
        """Plan a query whose rows come with their windows, if they have any."""
        return assigned(self.query(node, form))

    def query(self, node: exp.Expr, form: Form) -> Relation:
        scope = self._with(node.args.get("with_"))
        if self.environment.updating:
            form = Form.UPDATING
        if isinstance(node, exp.Select):
            return scope._select(node, form)
        if form is Form.RUNNING and any(map(node.args.get, ("order", "offset", "distinct"))):
            form = Form.FINAL
        if isinstance(node, exp.Subquery):
            accept(node, "this", "alias", *_ANY_QUERYS_CLAUSES)
            relation = scope.query(node.this, form)
        elif isinstance(node, exp.Union):
            relation = scope._union(node, form)
        elif isinstance(node, exp.SetOperation):
            raise unsupported(node, "Use SELECT DISTINCT with EXISTS or NOT EXISTS.")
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
                definition = Definition(partial(scope._defined, node))
                scope = replace(scope, tables={**scope.tables, node.alias: definition})
        return scope

    def _defined(self, node: exp.Expr, form: Form) -> Relation:
        return _aliased(self.query(node.this, form), node.args["alias"])

    def _ordered(self, relation: Relation, node: exp.Expr) -> Relation:
        order = node.args.get("order")
        if not any(map(node.args.get, ("order", "limit", "offset"))):
            return relation
        relation = assigned(relation)
        scalars, outputs = Scalars(relation, self.environment), relation.sources[0]
        columns = Outputs(dict(outputs.columns), keeps_rest=outputs.open)
        keys = sort_keys(order, lambda key: columns.chosen(key) or scalars.term(key))
        limits = Limits(node, scalars)
        return replace(relation, table=limits.cut(limits.sorted(relation.table, keys)))

    def _union(self, node: exp.Expr, form: Form) -> Relation:
        accept(node, "this", "expression", "distinct", *_ANY_QUERYS_CLAUSES)
        first, branches = node.this, [node.expression]
        while isinstance(first, exp.Union) and not any(map(first.args.get, ("with_", "distinct"))):
            accept(first, "this", "expression")
            branches.insert(0, first.expression)
            first = first.this
        branches.insert(0, first)
        relations = [self.complete(branch, form) for branch in branches]
        running = any(relation.running for relation in relations)
        if running and any(relation.table.updating for relation in relations):
            return self._union(node, Form.UPDATING)
        names, tables = relations[0].table.columns, []
        for branch, relation in zip(branches, relations, strict=True):
            own = relation.table.columns
            if (own is None) != (names is None) or len(own or ()) != len(names or ()):
                raise RefusalError(
                    branch,
                    "UNION pairs columns by position, so each query must name as many as the "
                    "first. A * over an open table goes only with another.",
                )
            renamed = (col(old).alias(new) for old, new in zip(own or (), names or (), strict=True))
            tables.append(relation.table if own == names else relation.table.select(*renamed))
        with at(branches[-1]):
            table = tables[0].union(*tables[1:])
            distinct = node.args.get("distinct")
            return Relation.of(without_repeats(table, node) if distinct else table, running)

    def _select(self, node: exp.Select, form: Form) -> Relation:
        accept(node, *_SELECT_CLAUSES, *_ANY_QUERYS_CLAUSES)
        if joins_answers := bool(subqueries_in(node)):
            form = Form.UPDATING
        plan = partial(self.complete, form=Form.UPDATING)
        over = partial(Select, node, environment=self.environment, plan=plan)
        relation, where = self._from(node, form)
        select = over(relation, where)
        if select.counts_rows and relation.running:
            relation, where = self._from(node, Form.FINAL)
            select = over(relation, where)
        if select.needs_windows_assigned:
            with at(node.args["from_"]):
                select = over(assigned(relation), where)
        elif (select.overs.names or joins_answers) and len(relation.sources) > 1:
            select = over(in_columns(relation), where)
        return select.build(form)

    def _from(self, node: exp.Select, form: Form) -> tuple[Relation, list[exp.Expr]]:
        """Return the joined tables, and the conditions of WHERE that no join has taken."""
        if clause := node.args.get("from_"):
            accept(clause, "this")
            return join_all(node, self._table, form, self.environment)
        if node.args.get("joins"):
            raise RefusalError(node.args["joins"][0], "JOIN needs a FROM before it.")
        one_row = Relation(from_rows([{"<row>": 1}]), (Source(None, {}),))
        return one_row, conjuncts(node.args.get("where"))

    def _table(self, node: exp.Expr, form: Form) -> Relation:
        if isinstance(node, exp.Subquery):
            return _aliased(self.query(node, form).named(None), node.args.get("alias"))
        if not isinstance(node, exp.Table):
            raise unsupported(node, "FROM takes a table, a subquery, or TUMBLE, HOP or SESSION.")
        accept(node, "this", "alias", *(["version"] if isinstance(node.parent, exp.Join) else []))
        inner = node.this
        if isinstance(inner, exp.Anonymous) and inner.name.upper() == "TABLE":
            inner = inner.expressions[0] if len(inner.expressions) == 1 else inner
        if window := WindowCall.of(inner):
            rows = assigned(self._table(window.table, Form.RUNNING))
            relation = windowed(window, Scalars(rows, self.environment))
        elif isinstance(inner, exp.Identifier):
            relation = self._named(inner, form)
        else:
            raise RefusalError(node, f"Name a table, or write a window as {WINDOW_EXAMPLE}.")
        return _aliased(relation, node.args.get("alias"))

    def _named(self, identifier: exp.Expr, form: Form) -> Relation:
        name = matching(identifier, self.tables)
        if name is None:
            nearest = difflib.get_close_matches(identifier.name, self.tables, n=1)
            hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
            known = ", ".join(map(repr, self.tables))
            fix = f"The tables are {known}." if known else "Pass it, as in st.sql(query, t=table)."
            raise RefusalError(identifier, f"There is no table {identifier.name!r}.{hint} {fix}")
        found = self.tables[name]
        return (found if isinstance(found, Relation) else found.relation(form)).named(name)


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
        relation = Relation.of(table, relation.running)
    return relation.named(alias.name)
