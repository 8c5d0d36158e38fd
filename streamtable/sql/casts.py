"""`CAST`, and the constants that take on the type of what they meet."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any

from sqlglot import exp

from streamtable import functions
from streamtable.expr import sql_library, tree
from streamtable.expr.expression import Expr, call, lit
from streamtable.expr.operations import CASTS
from streamtable.sql.refusals import RefusalError, accept
from streamtable.types.errors import PlanError

_TYPES: dict[str, type] = {
    **dict.fromkeys(("TINYINT", "SMALLINT", "INT", "BIGINT"), int),
    **dict.fromkeys(("FLOAT", "DOUBLE"), float),
    **dict.fromkeys(("TEXT", "VARCHAR"), str),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMPLTZ", "DATETIME"), datetime),
    "BOOLEAN": bool,
    "DECIMAL": Decimal,
    "DATE": date,
}


def cast(value: Expr, to: exp.Expr, or_null: bool) -> Expr:
    """Convert to a SQL type; with `or_null`, a value that does not fit gives null."""
    kind = _TYPES.get(to.this.name) if isinstance(to.this, exp.DType) else None
    if kind is None:
        raise RefusalError(
            to, "CAST converts to BIGINT, DOUBLE, DECIMAL, STRING, BOOLEAN, TIMESTAMP or DATE."
        )
    accept(to, "this", "expressions")
    for size in to.expressions:
        accept(size, "this")
    sizes = [int(size.name) for size in to.expressions if size.name.isdecimal()]
    if len(sizes) < len(to.expressions) or len(sizes) > {Decimal: 2, datetime: 1}.get(kind, 0):
        raise RefusalError(to, "This type cannot have that size. Leave out the parentheses.")
    converted = _convert(value, kind, or_null)
    if kind is Decimal and sizes:
        return functions.round(converted, sizes[1] if len(sizes) == 2 else 0)
    if sizes and sizes[0] < 6:
        return call(sql_library.TRUNCATE_TIME, converted, sizes[0])
    return converted


def unwrapped(value: Expr) -> Any:
    """Return a constant as its plain value, and any other expression as it is."""
    return value._term.value if isinstance(value._term, tree.Literal) else value


def as_written(node: exp.Expr, value: Expr) -> Expr:
    """For use as a decimal, give a number back the digits that a float has no room for."""
    rounded, literal = unwrapped(value), node.find(exp.Literal)
    if type(rounded) is not float or literal is None or not node.unnest().is_number:
        return value
    exact = Decimal(literal.name).copy_sign(short := Decimal(str(rounded)))
    return value if exact == short else lit(exact)


def adapted(value: Expr, kind: type) -> Expr:
    """Read a constant as the type that it meets: 0.5 as a decimal, or text as a time."""
    constant = unwrapped(value)
    if (kind is Decimal and type(constant) is float) or (
        kind in (datetime, date) and isinstance(constant, str)
    ):
        return _convert(value, kind, or_null=False)
    return value


def _convert(value: Expr, kind: type, or_null: bool) -> Expr:
    if kind is date:
        time = unwrapped(_convert(value, datetime, or_null))
        return call(sql_library.DATE, time) if isinstance(time, Expr) else lit(time and time.date())
    function, constant = (sql_library.TRY_CASTS if or_null else CASTS)[kind], unwrapped(value)
    if not isinstance(constant, str | float):
        return call(function, value)
    try:
        return lit(function.call(constant))
    except (ValueError, ArithmeticError) as error:
        raise PlanError(f"This constant cannot be converted: {error}.") from None
