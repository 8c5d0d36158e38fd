"""One SELECT, from its WHERE on."""

from dataclasses import replace

from sqlglot import exp

from streamtable.api.table import Table
from streamtable.expr import operations, tree
from streamtable.expr.expression import Expr, col, count
from streamtable.expr.user import Aggregate
from streamtable.sql.calls import AGGREGATES
from streamtable.sql.environment import Environment
from streamtable.sql.grouping import aggregate, check_grouped, group_keys
from streamtable.sql.lineage import with_rank_limit
from streamtable.sql.ordering import SortKey, sort, sort_keys
from streamtable.sql.outputs import Outputs
from streamtable.sql.over import Overs
from streamtable.sql.refusals import RefusalError, accept, at
from streamtable.sql.relations import (
    WINDOW_COLUMNS,
    Relation,
    Source,
    conjuncts,
    expressions,
    unused_name,
)
from streamtable.sql.scalars import Scalars
from streamtable.sql.windows import as_result, reads_window
from streamtable.types.errors import whole_number

_REPEATS = "<repeats>"


class Select:
    """The clauses of a SELECT, translated over the relation of its FROM."""

    def __init__(
        self, node: exp.Select, relation: Relation, where: list[exp.Expr], environment: Environment
    ) -> None:
        self.node, self.relation = node, relation
        self.scalars = scalars = Scalars(relation, environment)
        self.overs = Overs(node, scalars)
        scalars.over = self.overs.add
        self.outputs = Outputs.of(node, scalars)

        scalars.over, scalars.alias = None, self._alias_in_where
        self.where = [scalars.condition(part, "WHERE") for part in where]
        scalars.alias = self._alias_in_group
        self.keys = group_keys(node.args.get("group"), self.outputs, scalars)
        scalars.alias = self._alias_of_result
        self.having = self._conditions("having")
        scalars.over = self.overs.add
        self.qualify = self._conditions("qualify")
        self.order = sort_keys(node.args.get("order"), self._sort_term)

        self.results = [*self.outputs.terms.values(), *self.having, *self.qualify]
        self.results += [*(key.term for key in self.order), *self.overs.inputs]
        self.grouped = bool(node.args.get("group") or self.having) or bool(
            tree.aggregations_in(*self.results)
        )

    @property
    def counts_rows(self) -> bool:
        """Whether a row that replaces an earlier one would make the result wrong."""
        return self.grouped or self._uses_all_results

    @property
    def _uses_all_results(self) -> bool:
        return bool(self.overs.names or self.order or self.node.args.get("distinct"))

    @property
    def needs_windows_assigned(self) -> bool:
        """Whether each row must come with its window, rather than be aggregated or passed on."""
        window = self.relation.window
        if window is None:
            return False
        bounds = WINDOW_COLUMNS.values()
        if self.grouped:
            keys = [term for term in self.keys.values() if term not in bounds]
            return reads_window(*self.where, *keys, *tree.aggregations_in(*self.results))
        computed = [term for term in self.results if term not in bounds]
        return (
            window.grid is None
            or self.counts_rows
            or reads_window(*self.where, *computed)
            or any(map(self.node.args.get, ("limit", "qualify", "windows")))
            or not (computed or self.outputs.keeps_rest)
            or (
                self.outputs.keeps_rest and any(self.outputs.terms.get(b.name) != b for b in bounds)
            )
        )

    def build(self, final: bool) -> Relation:
        """Return the result. With `final`, a running GROUP BY gives only its last rows."""
        node = self.node
        with at(node.args.get("where") or node):
            relation = replace(self.relation, table=_filtered(self.relation.table, self.where))
        if self.grouped:
            relation = self._aggregate(relation, final or self._uses_all_results)
        elif relation.window is not None:
            return self._passed_on(relation)
        if self._uses_all_results:
            place = node.args.get("order") or node.args.get("distinct") or node
            self.scalars.environment.running.refuse(relation, place)
        later = [*self.outputs.terms.values(), *self.qualify, *(key.term for key in self.order)]
        table = self.overs.apply(relation.table, later, self.outputs.keeps_rest)
        with at(node.args.get("qualify") or node):
            table = _filtered(table, self.qualify)
        with at(node):
            table = self._finish(table)
        return Relation.of(limited(table, node, self.scalars))

    def _aggregate(self, relation: Relation, final: bool) -> Relation:
        """Aggregate, apply HAVING, and make the later clauses read the result's columns."""
        node, outputs, pending = self.node, self.outputs, set(self.overs.names)
        if outputs.keeps_rest:
            raise RefusalError(
                node.expressions[0], "* cannot be grouped. Name keys and aggregates."
            )
        if pending & tree.columns_in(
            *self.keys.values(), *self.having, *tree.aggregations_in(*self.results)
        ):
            raise RefusalError(
                node.find(exp.Window) or node,
                "GROUP BY, HAVING and aggregates come before OVER. Compute it in a subquery first.",
            )
        for name, term in outputs.terms.items():
            check_grouped(term, self.keys, outputs.nodes[name], pending)
        made = {n: term for n, term in outputs.terms.items() if not tree.columns_in(term) & pending}

        def as_column(part: tree.Term) -> tree.Term | None:
            if isinstance(part, tree.Literal):
                return part
            if part not in made.values():
                leaf = (
                    isinstance(part, tree.Aggregation | tree.Context) or part in self.keys.values()
                )
                if not leaf:
                    return None
                made[unused_name("value", made)] = part
            return tree.Column(next(name for name, term in made.items() if term == part))

        def lifted(term: tree.Term, clause: str = "") -> tree.Term:
            check_grouped(term, self.keys, node.args.get(clause) or node, pending)
            return term.rewrite(as_column)

        having = [lifted(term, "having") for term in self.having]
        self.qualify = [lifted(term, "qualify") for term in self.qualify]
        self.order = [replace(key, term=lifted(key.term, "order")) for key in self.order]
        self.overs.rewrite(lifted)
        outputs.terms = {
            name: tree.Column(name) if name in made else lifted(term)
            for name, term in outputs.terms.items()
        }
        place = node.args.get("group") or node.expressions[0]
        with at(place):
            result = aggregate(relation, self.keys, made or {"<rows>": count()._term}, final, place)
            return replace(result, table=_filtered(result.table, having))

    def _passed_on(self, relation: Relation) -> Relation:
        """Select from a window function's rows, leaving its windows to the query outside."""
        terms = self.outputs.terms
        own = {name: term for name, term in terms.items() if not reads_window(term)}
        with at(self.node):
            table = self._project(relation.table, own)
        columns = {name: tree.Column(name) if name in own else term for name, term in terms.items()}
        source = Source(None, columns, self.outputs.keeps_rest)
        return Relation(table, (source,), relation.window)

    def _finish(self, table: Table) -> Table:
        terms = {name: as_result(term) for name, term in self.outputs.terms.items()}
        # Sorting comes last unless it reads what is not selected.
        selected = {term: tree.Column(name) for name, term in terms.items()}
        order = [
            replace(key, term=selected[key.term]) for key in self.order if key.term in selected
        ]
        distinct = self.node.args.get("distinct")
        if len(order) < len(self.order):
            if distinct:
                raise RefusalError(self.node.args["order"], "With DISTINCT, order by its columns.")
            table, order = sorted_by(table, self.order, self.node), []
        table = self._project(table, terms)
        if distinct:
            accept(distinct)
            if table.columns is None:
                raise RefusalError(
                    distinct, "DISTINCT needs known columns. Name them instead of *."
                )
            numbered = table.group_by(*table.columns).with_columns(count().alias(_REPEATS))
            table = numbered.where(col(_REPEATS) == 1).drop(_REPEATS)
        return sorted_by(table, order, self.node)

    def _project(self, table: Table, terms: tree.Named) -> Table:
        changed = {name: term for name, term in terms.items() if term != tree.Column(name)}
        if self.outputs.keeps_rest:
            table = table.with_columns(*expressions(changed)) if changed else table
            dropped = [n for n in (*self.outputs.dropped, *self.overs.names) if n not in terms]
            return table.drop(*dropped) if dropped else table
        if not changed and table.columns == list(terms):
            return table
        return table.select(*expressions(terms))

    def _conditions(self, clause: str) -> list[tree.Term]:
        parts = conjuncts(self.node.args.get(clause))
        return [self.scalars.condition(part, clause.upper()) for part in parts]

    def _sort_term(self, node: exp.Expr) -> tree.Term:
        exactly = isinstance(node, exp.Column) and self._may_be_column(node.this)
        return self.outputs.chosen(node, exactly) or self.scalars.term(node)

    def _may_be_column(self, name: exp.Expr) -> bool:
        """Tell whether a column may match a name exactly, and so beat an output in another case."""
        return any(each.open or name.name in each.columns for each in self.relation.sources)

    def _alias_in_group(self, name: exp.Expr) -> tree.Term | None:
        """Take a name for an output's, unless a column is known to have it."""
        if self.relation.lists(name):
            return None
        is_open = self.relation.shape.columns is None
        term = self.outputs.named(name, exactly=is_open)
        # In `SELECT f(a) AS a ... GROUP BY f(a)`, an open table evidently has a column a.
        return None if term is None or (is_open and name.name in tree.columns_in(term)) else term

    def _alias_in_where(self, name: exp.Expr) -> tree.Term | None:
        term = self._alias_in_group(name)
        if term is None or self.relation.source(name):
            return None
        if tree.columns_in(term) & set(self.overs.names):
            raise RefusalError(name, "WHERE comes before OVER. Test this in QUALIFY instead.")
        if self.relation.shape.columns is None:
            table = self.relation.sources[0].name or "TABLE"
            raise RefusalError(
                name,
                f"{name.name} is an output of SELECT, but this open table may also have such a "
                f"column. Repeat the output's expression here, or write {table}.{name.name}.",
            )
        return term

    def _alias_of_result(self, name: exp.Expr) -> tree.Term | None:
        """Prefer an output to a column that is no key, except in the argument of an aggregate."""
        term = self.outputs.named(name, exactly=self._may_be_column(name))
        if term is None or tree.Column(name.name) in self.keys.values():
            return None
        if not self._is_in_aggregate(name):
            aggregated = bool(self.keys or tree.aggregations_in(term))
            return term if aggregated else self._alias_in_group(name)
        return None if tree.aggregations_in(term) else self._alias_in_group(name)

    def _is_in_aggregate(self, node: exp.Expr) -> bool:
        functions = self.scalars.environment.functions
        while (outer := node.find_ancestor(exp.Anonymous, exp.Filter)) is not None:
            name, node = outer.name.lower(), outer
            own = isinstance(functions.get(name), Aggregate)
            if own or isinstance(outer, exp.Filter) or name in AGGREGATES.keys() - functions:
                return True
        return False


def _filtered(table: Table, conditions: list[tree.Term]) -> Table:
    tests = []
    for condition in conditions:
        if (ranked := _ranks_limited(table, condition)) is None:
            tests.append(Expr(as_result(condition)))
        else:
            table = ranked
    return table.where(*tests) if tests else table


def _ranks_limited(table: Table, condition: tree.Term) -> Table | None:
    """Return the table whose `top` keeps only what `rank <= n` would, if that is the condition."""
    match condition:
        case tree.Call(args=(tree.Column(name=name), tree.Literal(value=int(n)))):
            rows = {
                operations.LESS_OR_EQUAL: n,
                operations.LESS: n - 1,
                operations.EQUAL: 1 if n == 1 else 0,
            }.get(condition.function, 0)
            node = with_rank_limit(table._node, name, rows) if rows > 0 else None
            return None if node is None else Table(node)
    return None


def sorted_by(table: Table, keys: list[SortKey], query: exp.Expr) -> Table:
    """Apply a query's ORDER BY."""
    if not keys:
        return table
    if table._node.shape.live:
        raise RefusalError(
            query.args["order"],
            "ORDER BY waits for the last row, and this table has no end. Rank the rows of each "
            "window with ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY ...), "
            "or sort a subquery that has a LIMIT.",
        )
    with at(query.args["order"]):
        return sort(table, keys)


def limited(table: Table, query: exp.Expr, scalars: Scalars) -> Table:
    """Apply a query's LIMIT or FETCH FIRST."""
    clause = query.args.get("limit")
    if clause is None:
        return table
    accept(clause, "expression", "direction", "count", "limit_options")
    if options := clause.args.get("limit_options"):
        accept(options, "rows")
    amount = clause.args.get("expression") or clause.args.get("count")
    with at(clause):
        rows = 1 if amount is None else scalars.constant(amount, "LIMIT")
        return table.limit(whole_number(rows, "LIMIT", least=0))
