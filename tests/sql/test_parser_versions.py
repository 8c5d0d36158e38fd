"""A query means the same with every version of sqlglot that we allow, compiled or not."""

import ast
import functools
import itertools

import duckdb
import pytest

import streamtable as st
from tests.support import ROOT

SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text()
    for folder in ("streamtable", "adapters")
    for path in (ROOT / folder).rglob("*.py")
}
USERS = [module for module, source in SOURCES.items() if "sqlglot" in source]


@functools.cache
def nodes_of(module):
    return list(ast.walk(ast.parse(SOURCES[module])))


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def imports_from_sqlglot(module):
    """Return the full name of each, by the name that it has in the module."""
    found = {}
    for node in nodes_of(module):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            found |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
    return {name: full for name, full in found.items() if full.startswith("sqlglot")}


def members_defined_by(nodes):
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node.name
        elif isinstance(node, ast.Attribute | ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.attr if isinstance(node, ast.Attribute) else node.id


def test_nothing_private_of_sqlglot_is_imported_or_used():
    ours = {"_node", "_term", "_definition"}  # of tables and expressions
    assert "streamtable/sql/dialect.py" in USERS
    for module in USERS:
        imported = ".".join(imports_from_sqlglot(module).values()).split(".")
        used = {node.attr for node in nodes_of(module) if isinstance(node, ast.Attribute)}
        foreign = used - ours - set(members_defined_by(nodes_of(module)))
        assert not list(filter(is_private, [*imported, *foreign])), module


def test_only_the_public_settings_of_a_dialect_and_a_tokenizer_are_overridden():
    """The compiled build lets no other class be extended."""
    extended = set()
    for module in USERS:
        for cls in (node for node in nodes_of(module) if isinstance(node, ast.ClassDef)):
            for base in map(ast.unparse, cls.bases):
                if base.partition(".")[0] in imports_from_sqlglot(module):
                    extended.add(base)
                    for statement in cls.body:
                        name = next(members_defined_by(ast.walk(statement)), "__doc__")
                        assert not is_private(name), module
    assert extended == {"Dialect", "tokens.Tokenizer"}


@pytest.mark.parametrize(
    "expression",
    [
        "i + j % k",
        "i % j + k",
        "i * j % k",
        "i % j * k",
        "i + k % j % k * j",
        "i + j % k = 2",
        "i > j IS NULL",
        "i = j IS NOT NULL",
        "i + j IS NULL",
        "p = q IS TRUE",
        "p = q IS NOT FALSE IS NULL",
        "p IS NULL = q",
        "p IS NULL > q",
        "NOT p IS NULL",
        "NOT i < j IS UNKNOWN",
        "p AND q IS NULL OR i > j ISNULL",
        "i > j NOTNULL",
        "i > j NOT NULL",
        "i BETWEEN j AND k IS NULL",
        "i IN (1, 2) IS NOT TRUE",
        "i > j IS DISTINCT FROM p",
        "p IS DISTINCT FROM i > j",
        "p IS DISTINCT FROM i = j",
        "p IS NOT DISTINCT FROM i <> j AND q",
        "p = q IS NOT DISTINCT FROM p",
        "p IS DISTINCT FROM q IS NULL",
        "i IS DISTINCT FROM j + k % 2",
    ],
)
def test_operators_bind_as_in_duckdb(expression):
    numbers, truths = [1, 2, 5, None], [True, False, None]
    values = list(itertools.product(numbers, numbers, numbers, truths, truths))
    table = st.from_rows([dict(zip("ijkpq", row, strict=True)) for row in values])
    listed = ", ".join(map(str, values)).replace("None", "NULL")
    with duckdb.connect() as database:
        expected = database.sql(f"SELECT {expression} FROM (VALUES {listed}) t (i, j, k, p, q)")
        rows = st.run_sync(st.sql(f"SELECT {expression} AS x FROM t", t=table))
        assert [(row["x"],) for row in rows] == expected.fetchall()


@pytest.mark.parametrize("name", ["null", "true", "case", "interval", "is", "current_date"])
async def test_a_field_may_be_named_as_a_keyword_is(name):
    table = st.from_rows([{"a": {name: 3}}])
    assert await st.sql(f"SELECT a.{name} - 1 AS x FROM t", t=table) == [{"x": 2}]


@pytest.mark.parametrize("name", ["decode", "max_by", "date_add", "`convert`"])
async def test_a_function_that_sqlglot_knows_gets_its_arguments_as_written(name):
    functions = {name.strip("`"): lambda *args: list(args)}
    query = f"SELECT {name}(1, 'b', 3, 4, 5) AS x"
    assert await st.sql(query, functions=functions) == [{"x": [1, "b", 3, 4, 5]}]


@pytest.mark.parametrize(
    "query", ["SELECT 1 INTERVAL '1s'", "SELECT 1 :a", "SELECT 1 IS NULL + 1", "SELECT % 2"]
)
def test_an_interval_a_parameter_or_an_operator_out_of_place_is_refused(query):
    with pytest.raises(st.PlanError, match="cannot be read"):
        st.sql(query, params={"a": 1})
