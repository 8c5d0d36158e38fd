"""Finds where a subquery reads the row of the query around it, and takes that out."""

from collections.abc import Callable, Iterator

from sqlglot import exp

from streamtable.sql.refusals import RefusalError
from streamtable.sql.relations import Relation, conjuncts, matching, path_of
from streamtable.sql.window_calls import WindowCall


def decorrelated(
    query: exp.Expr, outer: Relation, plan: Callable[[exp.Expr], Relation]
) -> tuple[exp.Expr, list[tuple[exp.Expr, exp.Expr]]]:
    """Return a subquery that stands alone, and the inner and outer values that it equated."""
    query, inner = query.copy(), list(_tables_read(query, plan))

    def is_outer(column: exp.Column) -> bool:
        first, *fields = path_of(column)
        selects = list(_selects_around(column))
        if fields and matching(first, (n for each in selects for n in _table_names(each))):
            return False
        if any(relation.lists(first) for relation in inner):
            return False
        if fields and outer.source(first):
            return True
        if len(selects) != 1 or selects[0] is not query or matching(first, _aliases(query)):
            return False
        is_open = [relation.shape.columns is None for relation in (*inner, outer)]
        return not any(is_open[:-1]) and (is_open[-1] or outer.lists(first))

    def reads(node: exp.Expr) -> set[bool]:
        return {is_outer(column) for column in node.find_all(exp.Column)}

    pairs, own = [], []
    for test in conjuncts(query.args.get("where")):
        sides = [test.this, test.expression] if isinstance(test, exp.EQ) else []
        sides.sort(key=lambda side: True in reads(side))
        if sides and True not in reads(sides[0]) and reads(sides[1]) == {True}:
            pairs.append((sides[0], sides[1]))
        else:
            own.append(test)
    if pairs:
        query.set("where", exp.Where(this=exp.and_(*own, copy=False)) if own else None)
    for column in filter(is_outer, query.find_all(exp.Column)):
        raise RefusalError(
            column,
            "A subquery can read the query around it only in equalities that AND joins in its own "
            "WHERE, as in u.k = t.k. For other conditions, write a JOIN.",
        )
    return query, pairs


def _tables_read(query: exp.Expr, plan: Callable[[exp.Expr], Relation]) -> Iterator[Relation]:
    """Plan each table of FROM by itself, to learn its columns."""
    for table in _from(query):
        if not isinstance(table, exp.Unnest):
            alone = exp.Select(expressions=[exp.Star()], from_=exp.From(this=table.copy()))
            alone.args["from_"].this.set("version", None)
            alone.set("with_", query.args["with_"].copy() if query.args.get("with_") else None)
            yield plan(alone)


def _from(query: exp.Expr) -> list[exp.Expr]:
    clauses = query.args.get("from_"), *(query.args.get("joins") or ())
    return [clause.this for clause in clauses if clause]


def _table_names(select: exp.Expr) -> Iterator[str]:
    for table in _from(select):
        calls = table.find_all(exp.Anonymous) if isinstance(table, exp.Table) else ()
        window = next(filter(None, map(WindowCall.of, calls)), None)
        yield table.alias or (window.table if window else table).name


def _aliases(select: exp.Expr) -> Iterator[str]:
    """Yield the names that a SELECT gives itself: to outputs, and to the elements of UNNEST."""
    yield from (output.alias for output in select.expressions if isinstance(output, exp.Alias))
    for table in _from(select):
        if isinstance(table, exp.Unnest):
            yield from table.alias_column_names or [table.alias]


def _selects_around(node: exp.Expr) -> Iterator[exp.Expr]:
    while (select := node.find_ancestor(exp.Select)) is not None:
        yield (node := select)
