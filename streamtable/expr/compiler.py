"""Turns an expression tree into the statements that one would write by hand."""

import builtins
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from streamtable.expr import tree
from streamtable.expr.code import Code
from streamtable.expr.operations import IS_NULL
from streamtable.expr.signatures import ANY, CONDITION, Takes, result_type
from streamtable.schema import column_type, common_type

_ATOM = re.compile(r"[\w.]+")
_LONGEST_INLINE = 100


@dataclass(frozen=True)
class Value:
    """A Python expression, which may be evaluated only if no name in `nulls` is None.

    Otherwise the value is null. Putting off that test lets `a * b + c` make it only once.
    """

    code: str
    type: type = object
    nulls: tuple[str, ...] = ()

    @classmethod
    def nullable(cls, name: str, kind: builtins.type = object) -> "Value":
        """Refer to a variable that may hold None."""
        return cls(name, kind, (name,))

    @property
    def missing(self) -> str:
        """A test for null; empty if it never is."""
        return " or ".join(f"{name} is None" for name in self.nulls)

    @property
    def present(self) -> list[str]:
        """The tests that all pass if it is not null."""
        return [f"{name} is not None" for name in self.nulls]

    @property
    def or_none(self) -> str:
        """An expression that is always safe to evaluate."""
        if self.nulls in ((), (self.code,)):
            return self.code
        return f"(None if {self.missing} else {self.code})"


class Compiler:
    """Writes the code of expressions over one row.

    Args:
        leaf: Gives the value of a column, a context term or an aggregation.
    """

    def __init__(self, code: Code, leaf: Callable[[tree.Term], Value]) -> None:
        self._code = code
        self._leaf = leaf
        self._computed: dict[tree.Term, Value] = {}
        self._checked: set[tuple[str, Takes]] = set()

    def value(self, term: tree.Term) -> Value:
        """Compile `term`. A repeated part is computed once."""
        if term in self._computed:
            return self._computed[term]
        value = self._compile(term)
        if not tree.calls_user_code(term):
            self._computed[term] = value
        return value

    def stored(self, term: tree.Term) -> Value:
        """Compile `term` into a variable, so that using it cannot fail or cost anything."""
        value = self.store(self.value(term))
        if term in self._computed:
            self._computed[term] = value
        return value

    def test(self, term: tree.Term) -> str:
        """Return a Python condition that holds only where `term` is true."""
        value = self.value(term)
        return " and ".join([*value.present, value.code])

    def checked(self, term: tree.Term, takes: Takes, function: str) -> Value:
        """Compile an argument of `function`, with a test of its type if that is unknown."""
        value = self.value(term)
        if value.type is not object or takes in (ANY, CONDITION):
            return value
        value = self.stored(term)
        if (value.code, takes) not in self._checked:
            self._checked.add((value.code, takes))
            classes = self._code.bind(takes.classes, "types")
            refuse = self._code.bind(functools.partial(takes.refuse, function, str(term)), "refuse")
            unfit = " and ".join([*value.present, f"not isinstance({value.code}, {classes})"])
            self._code.add(f"if {unfit}: {refuse}({value.code})")
        return value

    @contextmanager
    def branch(self, header: str) -> Iterator[None]:
        """Open a block that may be skipped, so that nothing after it relies on its variables."""
        before = dict(self._computed), set(self._checked)
        with self._code.block(header):
            yield
        self._computed, self._checked = before

    def store(self, value: Value) -> Value:
        """Put a value in a variable, unless it is in one."""
        if _ATOM.fullmatch(value.or_none):
            return value
        name = self._code.assign(value.or_none)
        return Value.nullable(name, value.type) if value.nulls else Value(name, value.type)

    def _compile(self, term: tree.Term) -> Value:
        match term:
            case tree.Literal(value=None):
                return Value.nullable(self._code.assign("None"), type(None))
            case tree.Literal(value=value):
                return Value(self._code.bind(value), column_type(type(value)))
            case tree.Call():
                return self._call(term)
            case tree.Logic():
                return self._logic(term)
            case tree.Case():
                return self._case(term)
            case tree.Coalesce():
                return self._coalesce(term)
        return self._leaf(term)

    def _call(self, call: tree.Call) -> Value:
        function = call.function
        args = [
            self.checked(arg, function.argument(position), function.name)
            for position, arg in enumerate(call.args)
        ]
        kind = result_type(function.returns, [arg.type for arg in args])
        self._code.calls_user_code |= not function.pure
        if function is IS_NULL:
            return Value(f"({args[0].missing or False})", bool)
        template = function.inline or "{call}(" + ", ".join("{}" for _ in args) + ")"
        args = [
            self.store(arg)
            if template.count(f"{{{position}}}") > 1 or len(arg.code) > _LONGEST_INLINE
            else arg
            for position, arg in enumerate(args)
        ]
        names: Mapping[str, str] = (
            {"call": self._code.bind(function.call, "call")} if "{call}" in template else {}
        )
        if function.strict:
            nulls = tuple(dict.fromkeys(name for arg in args for name in arg.nulls))
            value = Value(template.format(*(arg.code for arg in args), **names), kind, nulls)
        else:
            value = Value(template.format(*(arg.or_none for arg in args), **names), kind)
        if not function.total:
            return Value.nullable(self._code.assign(value.or_none), kind)
        return value if function.inline else self.store(value)

    def _logic(self, logic: tree.Logic) -> Value:
        decisive = logic.symbol == "|"
        result = self._code.assign(str(not decisive))
        for arg in logic.args:
            with self.branch(f"if {result} is not {decisive}"):
                value = self.value(arg)
                if value.nulls:
                    self._code.add(f"if {value.missing}: {result} = None")
                keyword = "elif" if value.nulls else "if"
                negation = "" if decisive else "not "
                self._code.add(f"{keyword} {negation}{value.code}: {result} = {decisive}")
        return Value.nullable(result, bool)

    def _case(self, case: tree.Case) -> Value:
        # A flag rather than nested blocks, of which Python allows only so many.
        result, undecided = self._code.variable(), self._code.assign("True", "undecided")
        kinds = []
        for test, choice in [*case.branches, (tree.TRUE, case.args[-1])]:
            with self.branch(f"if {undecided}"), self.branch(f"if {self.test(test)}"):
                value = self.value(choice)
                kinds.append(value.type)
                self._code.add(f"{result} = {value.or_none}; {undecided} = False")
        return Value.nullable(result, common_type(kinds))

    def _coalesce(self, coalesce: tree.Coalesce) -> Value:
        values = [self.value(coalesce.args[0])]
        result = self._code.assign(values[0].or_none)
        for arg in coalesce.args[1:]:
            with self.branch(f"if {result} is None"):
                values.append(self.value(arg))
                self._code.add(f"{result} = {values[-1].or_none}")
        kind = common_type(value.type for value in values)
        return Value.nullable(result, kind) if values[-1].nulls else Value(result, kind)
