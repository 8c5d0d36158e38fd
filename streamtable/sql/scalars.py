"""SQL's expressions as the Table API's."""

import functools
import operator
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, TypeAlias

from sqlglot import exp

from streamtable import functions
from streamtable.errors import PlanError
from streamtable.expr import folds, tree
from streamtable.expr.checking import Checker, Columns
from streamtable.expr.expression import Expr, call, count, lit, when
from streamtable.expr.signatures import CONDITION
from streamtable.sql import library
from streamtable.sql.calls import call_built_in, date_part
from streamtable.sql.casts import adapted, cast
from streamtable.sql.environment import Environment
from streamtable.sql.intervals import duration_text, nanoseconds
from streamtable.sql.refusals import RefusalError, accept, at, unsupported
from streamtable.sql.relations import WINDOW_COLUMNS, Relation, path_of

Rule: TypeAlias = Callable[["Scalars", Any], Expr]

_OPERATORS: dict[type, Callable[[Expr, Expr], Expr]] = {
    exp.Add: operator.add,
    exp.Sub: operator.sub,
    exp.Mul: operator.mul,
    exp.Div: operator.truediv,
    exp.Mod: operator.mod,
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
    exp.NullSafeEQ: lambda a, b: (a == b).fill_null(a.is_null() & b.is_null()),
    exp.NullSafeNEQ: lambda a, b: (a != b).fill_null(a.is_not_null() | b.is_not_null()),
}
_NO_SUBQUERY = (
    "A subquery can stand only in FROM or WITH. Join it, within a window or an interval of time."
)
_RULES: dict[type, tuple[Rule, tuple[str, ...]]] = {}


def _rule(*kinds: type, parts: str = "this expression") -> Callable[[Rule], Rule]:
    """Register the translation of some kinds of node, which understands only those parts."""

    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(kinds, (rule, tuple(parts.split()))))
        return rule

    return register


class Scalars:
    """Translates expressions over the rows of a relation.

    Args:
        columns: The types of the relation's columns, if its table has not been joined yet.

    Attributes:
        alias: Gives the term for a bare name that means an output of the SELECT, if it does.
        over: Gives the column that will hold the result of an OVER, where one may stand.
    """

    def __init__(
        self, relation: Relation, environment: Environment, columns: Columns = None
    ) -> None:
        self.relation, self.environment = relation, environment
        self.alias: Callable[[exp.Expr], tree.Term | None] = lambda name: None
        self.over: Callable[[exp.Window], str] | None = None
        columns = columns or relation.shape.columns
        self._columns = None if columns is None else dict(columns)
        rows = Checker(self._columns, [tree.ROW_TIME, *WINDOW_COLUMNS.values()])
        self._checker = replace(rows, rows=rows)

    def term(self, node: exp.Expr) -> tree.Term:
        """Return the tree of an expression."""
        return self.environment.canonical(self.expr(node)._term)

    def plain(self, node: exp.Expr, clause: str) -> tree.Term:
        """Return the tree of an expression in a clause that sees one row at a time."""
        term = self.term(node)
        if tree.aggregations_in(term):
            raise RefusalError(node, f"{clause} cannot use an aggregate. Test it in HAVING.")
        return term

    def condition(self, node: exp.Expr, clause: str) -> tree.Term:
        """Return the tree of an expression that must be true, false or null."""
        term = self.plain(node, clause) if clause in ("WHERE", "ON") else self.term(node)
        with at(node):
            self._checker.expect(CONDITION, clause, term)
        return term

    def expr(self, node: exp.Expr) -> Expr:
        """Translate an expression, and check its types where the place is still known."""
        with at(node):
            result = self.unchecked(node)
            self.type_of(result)
        return result

    def unchecked(self, node: exp.Expr) -> Expr:
        """Translate an expression, checking only the types within its arguments."""
        if isinstance(node, exp.Query | exp.Exists | exp.Any | exp.All):
            raise RefusalError(node, _NO_SUBQUERY)
        if type(node) not in _RULES:
            raise unsupported(node, "For what is not built in, pass a function by functions=.")
        rule, parts = _RULES[type(node)]
        accept(node, *parts)
        return rule(self, node)

    def type_of(self, value: Expr) -> type:
        """Return the type of a translated expression."""
        return self._checker.type_of(value._term)

    def constant(self, node: exp.Expr, what: str) -> Any:
        """Return the value of a literal or a parameter."""
        term = self.term(node)
        if not isinstance(term, tree.Literal):
            raise RefusalError(node, f"{what} must be a constant, or a value from params=.")
        return term.value

    def duration(self, node: exp.Expr) -> str:
        """Return an INTERVAL, or a parameter in its place, as the Table API writes it."""
        if isinstance(node, exp.Neg | exp.Paren):
            inner = self.duration(node.this)
            return inner if isinstance(node, exp.Paren) else _negated(inner)
        with at(node):
            if not isinstance(node, exp.Interval):
                return duration_text(self.constant(node, "A duration"), None)
            accept(node, "this", "unit")
            negative = isinstance(node.this, exp.Neg)
            amount = self.constant(node.this.this if negative else node.this, "An interval")
            text = duration_text(amount, node.text("unit") or None)
            return _negated(text) if negative else text

    def alike(self, *nodes: exp.Expr) -> list[Expr]:
        """Translate values that meet, with constants read as the type of the others."""
        values = list(map(self.expr, nodes))
        for kind in set(map(self.type_of, values)):
            values = [adapted(value, kind) for value in values]
        if set(map(self.type_of, values)) == {datetime} and any(map(_is_constant, values)):
            # A column's datetimes may have no zone, and then could not be compared.
            return [value.cast(datetime) if _may_be_naive(value) else value for value in values]
        return values

    @_rule(exp.Column, parts="this table db catalog")
    def _column(self, node: exp.Column) -> Expr:
        if node.is_star:
            return self._star(node)
        path = path_of(node)
        term, fields = self.alias(path[0]), path[1:]
        if term is None or (fields and self.relation.source(path[0])):
            _, term, fields = self.relation.resolve(path)
        return functools.reduce(operator.getitem, (field.name for field in fields), Expr(term))

    @_rule(exp.Star, parts="")
    def _star(self, node: exp.Expr) -> Expr:
        raise PlanError("* stands alone in SELECT, or in COUNT(*). Name a column.")

    @_rule(exp.Dot)
    def _field(self, node: exp.Dot) -> Expr:
        if not isinstance(node.expression, exp.Identifier):
            raise PlanError("A dot is followed by the name of a field. For a list, write a[0].")
        return self.expr(node.this)[node.expression.name]

    @_rule(exp.Bracket, parts="this expressions")
    def _item(self, node: exp.Bracket) -> Expr:
        if len(node.expressions) != 1:
            raise PlanError("Brackets take one name or position, as in a['b'] or a[0].")
        return self.expr(node.this)[self.expr(node.expressions[0])]

    @_rule(exp.Literal, parts="this is_string")
    def _literal(self, node: exp.Literal) -> Expr:
        if node.is_string:
            return lit(node.name)
        try:
            return lit(int(node.name) if node.name.isdecimal() else float(node.name))
        except ValueError:
            raise PlanError("This cannot be read as a number.") from None

    @_rule(exp.Boolean, exp.Null, parts="this")
    def _keyword(self, node: exp.Expr) -> Expr:
        return lit(node.this)

    @_rule(exp.Placeholder, parts="this")
    def _parameter(self, node: exp.Expr) -> Expr:
        return lit(self.environment.value(node))

    @_rule(exp.Interval, parts="this unit")
    def _interval(self, node: exp.Expr) -> Expr:
        microseconds, rest = divmod(nanoseconds(self.duration(node)), 1000)
        if rest:
            raise PlanError("An interval in an expression is a whole number of microseconds.")
        return lit(timedelta(microseconds=microseconds))

    @_rule(exp.Paren, parts="this")
    def _parentheses(self, node: exp.Expr) -> Expr:
        return self.expr(node.this)

    @_rule(exp.Neg, parts="this")
    def _negative(self, node: exp.Expr) -> Expr:
        value = self.expr(node.this)
        if isinstance(value._term, tree.Literal) and type(value._term.value) in (int, float):
            return lit(-value._term.value)
        return -value

    @_rule(exp.Not, parts="this")
    def _not(self, node: exp.Expr) -> Expr:
        return ~self.expr(node.this)

    @_rule(*_OPERATORS)
    def _binary(self, node: exp.Expr) -> Expr:
        return _OPERATORS[type(node)](*self.alike(node.this, node.expression))

    @_rule(exp.And, exp.Or)
    def _logic(self, node: exp.Connector) -> Expr:
        terms = (self.expr(part)._term for part in node.flatten(unnest=False))
        return Expr(tree.combine("&" if isinstance(node, exp.And) else "|", *terms))

    @_rule(exp.DPipe, parts="this expression safe")
    def _concatenation(self, node: exp.Expr) -> Expr:
        return call(library.CONCAT, self.expr(node.this), self.expr(node.expression))

    @_rule(exp.Is, parts="this expression negate")
    def _is(self, node: exp.Expr) -> Expr:
        value, what = self.expr(node.this), node.expression
        if isinstance(what, exp.Boolean):
            test = (~~value if what.this else ~value).fill_null(False)
        elif isinstance(what, exp.Null):
            test = value.is_null()
        else:
            raise PlanError("IS is followed by NULL, TRUE, FALSE or DISTINCT FROM.")
        return ~test if node.args.get("negate") else test

    @_rule(exp.Between, parts="this low high")
    def _between(self, node: exp.Expr) -> Expr:
        value, low, high = self.alike(node.this, node.args["low"], node.args["high"])
        return value.between(low, high)

    @_rule(exp.In, parts="this expressions field query")
    def _in(self, node: exp.Expr) -> Expr:
        if node.args.get("query"):
            raise RefusalError(node.args["query"], _NO_SUBQUERY)
        field = node.args.get("field")
        if not (node.expressions or isinstance(field, exp.Placeholder)):
            raise PlanError("IN takes values in parentheses, or a list from params=.")
        value, *listed = self.alike(node.this, *([field] if field else node.expressions))
        choices: list[Any] = []
        for choice in listed:
            each = choice._term.value if isinstance(choice._term, tree.Literal) else choice
            choices += each if isinstance(each, list | tuple | set | frozenset) else [each]
        return value.is_in(choices)

    @_rule(exp.Like, exp.ILike, parts="this expression negate")
    def _like(self, node: exp.Expr) -> Expr:
        escape = ""
        if isinstance(node.parent, exp.Escape):
            escape = self.constant(node.parent.expression, "ESCAPE")
            if not isinstance(escape, str) or len(escape) != 1:
                raise RefusalError(node.parent.expression, "ESCAPE takes one character.")
        text, pattern = self.expr(node.this), self.expr(node.expression)
        test = call(library.LIKE, text, pattern, escape, isinstance(node, exp.ILike))
        return ~test if node.args.get("negate") else test

    @_rule(exp.Escape)
    def _escape(self, node: exp.Expr) -> Expr:
        if not isinstance(node.this, exp.Like | exp.ILike):
            raise PlanError("ESCAPE belongs after the pattern of LIKE.")
        return self.expr(node.this)

    @_rule(exp.Case, parts="this ifs default")
    def _case(self, node: exp.Expr) -> Expr:
        args: list[tree.Term] = []
        for branch in node.args["ifs"]:
            accept(branch, "this", "true")
            if node.this:
                test = operator.eq(*self.alike(node.this, branch.this))._term
            else:
                test = self.condition(branch.this, "WHEN")
            args += test, self.expr(branch.args["true"])._term
        default = node.args.get("default")
        return Expr(tree.Case(args=(*args, self.expr(default)._term if default else tree.NULL)))

    @_rule(exp.If, parts="this true false")
    def _if(self, node: exp.Expr) -> Expr:
        choice = when(self.expr(node.this)).then(self.expr(node.args["true"]))
        return choice.otherwise(self.expr(node.args["false"])) if node.args.get("false") else choice

    @_rule(exp.Cast, exp.TryCast, parts="this to safe")
    def _cast(self, node: exp.Expr) -> Expr:
        return cast(self.expr(node.this), node.args["to"], isinstance(node, exp.TryCast))

    @_rule(exp.Extract)
    def _extract(self, node: exp.Expr) -> Expr:
        return date_part(node.this.name, self.expr(node.expression))

    @_rule(exp.Floor, exp.Ceil, parts="this to")
    def _whole(self, node: exp.Expr) -> Expr:
        if node.args.get("to"):
            raise PlanError("A time cannot be rounded. Put rows in windows with TUMBLE instead.")
        return self._call_named(node.key, [node.this])

    @_rule(exp.Substring, parts="this start length")
    def _substring(self, node: exp.Expr) -> Expr:
        args = node.this, node.args.get("start"), node.args.get("length")
        return self._call_named("substring", [arg for arg in args if arg])

    @_rule(exp.StrPosition, parts="this substr")
    def _position(self, node: exp.Expr) -> Expr:
        return call(library.POSITION, self.expr(node.args["substr"]), self.expr(node.this))

    @_rule(exp.Trim, parts="this expression position")
    def _trim(self, node: exp.Expr) -> Expr:
        args = [self.expr(arg) for arg in (node.this, node.expression) if arg]
        side = {"LEADING": library.LTRIM, "TRAILING": library.RTRIM}.get(
            str(node.args.get("position"))
        )
        return call(side, *args) if side else functions.trim(*args)

    @_rule(exp.Anonymous, parts="this expressions")
    def _call(self, node: exp.Anonymous) -> Expr:
        name, args = node.name.lower(), node.expressions
        if len(args) == 1 and isinstance(args[0], exp.Distinct):
            accept(args[0], "expressions")
            if name != "count":
                raise PlanError("Only COUNT takes DISTINCT.")
            name, args = "count_distinct", args[0].expressions
        if name == "count" and len(args) == 1 and isinstance(args[0], exp.Star):
            accept(args[0])
            return count()
        if name == "lag" and not isinstance(node.parent, exp.Window):
            raise PlanError("LAG needs an order, as in LAG(a) OVER (PARTITION BY k ORDER BY ts).")
        return self._call_named(name, args)

    def _call_named(self, name: str, args: list[exp.Expr]) -> Expr:
        values = list(map(self.expr, args))
        if name in self.environment.functions:
            return self.environment.call(name, values)
        return call_built_in(name, values, self.environment.functions)

    @_rule(exp.Filter)
    def _filter(self, node: exp.Expr) -> Expr:
        term = self.unchecked(node.this)._term
        if not isinstance(term, tree.Aggregation) or term.where != tree.TRUE:
            raise PlanError("FILTER follows an aggregate, as in COUNT(*) FILTER (WHERE a > 0).")
        accept(node.expression, "this")
        return Expr(
            replace(term, args=(*term.inputs, self.condition(node.expression.this, "FILTER")))
        )

    @_rule(exp.IgnoreNulls, parts="this")
    def _ignore_nulls(self, node: exp.Expr) -> Expr:
        value = self.unchecked(node.this)
        skipping = (folds.FIRST, folds.LAST, folds.COLLECT)
        if not (isinstance(value._term, tree.Aggregation) and value._term.fold in skipping):
            raise PlanError("IGNORE NULLS is for FIRST_VALUE, LAST_VALUE and ARRAY_AGG.")
        return value

    @_rule(exp.Window, parts="this partition_by order spec alias over")
    def _over(self, node: exp.Window) -> Expr:
        if self.over is None:
            raise PlanError("OVER cannot be used here. Compute it in a subquery first.")
        name = self.over(node)
        if self._columns is not None:
            self._columns[name] = object
        return Expr(tree.Column(name))


def _negated(duration: str) -> str:
    return duration[1:] if duration.startswith("-") else f"-{duration.lstrip('+')}"


def _is_constant(value: Expr) -> bool:
    return isinstance(value._term, tree.Literal)


def _may_be_naive(value: Expr) -> bool:
    term = value._term
    return term.value.tzinfo is None if isinstance(term, tree.Literal) else True
