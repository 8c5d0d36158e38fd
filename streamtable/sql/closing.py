"""Gives the open tables of a join the columns that the query reads of them."""

from dataclasses import replace

from sqlglot import exp

from streamtable.expr import tree
from streamtable.expr.expression import lit
from streamtable.sql.refusals import RefusalError
from streamtable.sql.relations import Relation, matching, path_of, subqueries_in, within


def closed(select: exp.Select, nodes: list[exp.Expr], relations: list[Relation]) -> list[Relation]:
    """Return the tables of a FROM, each with a name of its own and with known columns."""
    named: dict[str, Relation] = {}
    for position, (node, relation) in enumerate(zip(nodes, relations, strict=True)):
        name = relation.sources[0].name or f"<table {position}>"
        if name in named:
            raise RefusalError(
                node, f"Two tables are called {name}. Give one another name with AS."
            )
        named[name] = relation.named(name)
    used: dict[str, list[str]] = {n: [] for n, each in named.items() if each.sources[0].open}
    if used:
        _find_columns(select, named, used)
    return [
        _with_columns(each, used[name]) if name in used else each for name, each in named.items()
    ]


def _find_columns(
    select: exp.Select, named: dict[str, Relation], used: dict[str, list[str]]
) -> None:
    for star in select.expressions:
        if isinstance(star, exp.Star) or (
            isinstance(star, exp.Column) and star.is_star and matching(star.parts[0], named) in used
        ):
            raise RefusalError(
                star,
                "A join needs to know its columns, and * includes those of an open table. "
                "Name the ones that you need.",
            )
    keys = [key for join in select.args["joins"] for key in join.args.get("using") or ()]
    for key in keys:
        for names in used.values():
            names.append(key.name)
    made = {key.name for key in keys}
    for alias in within(select, exp.TableAlias):  # of UNNEST
        made |= {part.name for part in alias.find_all(exp.Identifier)}
    versions = [join.this.args.get("version") for join in select.args["joins"]]
    columns = (
        column
        for node in (select, *filter(None, versions))
        for column in within(node, exp.Column)
        if isinstance(column, exp.Column) and not column.is_star
    )
    for query in subqueries_in(select):
        for column in query.find_all(exp.Column):
            first, *rest = path_of(column)
            if rest and (owner := matching(first, used)) is not None:
                used[owner].append(rest[0].name)
    for column in columns:
        first, *rest = path_of(column)
        if rest and (owner := matching(first, named)) is not None:
            if owner in used and rest[0].name != "row_time":
                used[owner].append(rest[0].name)
        elif not (
            first.name in made
            or any(relation.lists(first) for relation in named.values())
            or _means_output(column, first.name, select)
        ):
            if len(used) > 1:
                choices = " or ".join(f"{name}.{first.name}" for name in used)
                raise RefusalError(
                    first, f"Any of the open tables could have this column. Write {choices}."
                )
            next(iter(used.values())).append(first.name)


def _means_output(column: exp.Expr, name: str, select: exp.Select) -> bool:
    """Tell whether a name stands where it can mean an output of the SELECT, and does."""
    clause = column.find_ancestor(exp.Group, exp.Having, exp.Qualify, exp.Order, exp.Where)
    if clause is None or clause.parent is not select:
        return False
    return any(isinstance(item, exp.Alias) and item.alias == name for item in select.expressions)


def _with_columns(relation: Relation, used: list[str]) -> Relation:
    [source] = relation.sources
    own = {name: tree.Column(name) for name in used if name not in source.columns}
    kept = [name for name, term in {**own, **source.columns}.items() if term == tree.Column(name)]
    table = relation.table.select(kept or lit(True).alias("<row>"))
    source = replace(source, columns={**own, **source.columns}, open=False)
    return replace(relation, table=table, sources=(source,))
