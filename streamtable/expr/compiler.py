"""Turns an expression tree into the statements that one would write by hand."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from itertools import accumulate
from typing import TypeVar

from streamtable.expr import tree
from streamtable.expr.code import Code
from streamtable.expr.inlining import template_for, write_unambiguous
from streamtable.expr.operations import IS_NULL, ITEM, NOT, cast_and_key
from streamtable.expr.signatures import ANY, CONDITION, Takes, result_type
from streamtable.expr.simplify import simplified
from streamtable.expr.values import NULL, Value
from streamtable.expr.watching import write_watch_of_call
from streamtable.types.parts import Parts
from streamtable.types.schema import column_type, common_type
from streamtable.types.snapshots import PLAIN, result_of

_ATOM = re.compile(r'[\w."]+')
_LONGEST_INLINE = 100
_MOST_ELIFS = 50  # Python's compiler recurses for each

T = TypeVar("T")


class Compiler:
    """Writes the code of expressions over one row.

    Constant parts are computed at once, and a repeated part only once for each row, unless it
    calls a user's function.

    Args:
        leaf: Gives the value of a column, a context term or an aggregation.
    """

    def __init__(self, code: Code, leaf: Callable[[tree.Term], Value]) -> None:
        self._code = code
        self._leaf = leaf
        self._repeated: set[tree.Term] = set()
        # What holds at the line being written.
        self._computed: dict[tree.Term, Value] = {}
        self._variables: dict[Value, Value] = {}
        self._tests_made: set[str] = set()
        self._not_null: set[str] = set()

    def share(self, *terms: tree.Term) -> None:
        """Announce terms that will be compiled, so that what they have in common is kept."""
        uses: Counter[tree.Term] = Counter()
        pending = [
            simplified(part)
            for term in terms
            for part in (term.args if isinstance(term, tree.Aggregation) else [term])
        ]
        while pending:
            term = pending.pop()
            uses[term] += 1
            if uses[term] == 1 and not isinstance(term, tree.Aggregation):
                pending += term.args
        self._repeated.update(term for term, count in uses.items() if count > 1)

    def value(self, term: tree.Term) -> Value:
        """Compile `term`."""
        return self._value(self._prepare(term))

    def stored(self, term: tree.Term) -> Value:
        """Compile `term` into a variable, so that using it cannot fail or cost anything."""
        return self.store(self.value(term))

    def test(self, term: tree.Term) -> str:
        """Return a Python condition that holds only where `term` is true."""
        return self._test(self._prepare(term))

    def require(self, term: tree.Term) -> None:
        """Write the skipping of a row for which `term` is not true."""
        term = self._prepare(term)
        if isinstance(term, tree.Logic):
            test = self._test(term)
        else:
            value = self._value(term)
            test = _is_true(value)
            self._not_null.update(value.nulls)
        if test != "True":
            self._code.add(f"if not ({_bare(test)}): continue")

    def checked(self, term: tree.Term, takes: Takes, function: str) -> Value:
        """Compile an argument of `function`, with a test of its type if that is in doubt."""
        return self._check(self.value(term), term, takes, function)

    @contextmanager
    def branch(self, header: str) -> Iterator[None]:
        """Open a block that may be skipped, so that nothing after it relies on its variables."""
        with self._forgetting(), self._code.block(header):
            yield

    def store(self, value: Value) -> Value:
        """Put a value in a variable, unless it is in one."""
        if _ATOM.fullmatch(value.or_none):
            return value
        if value not in self._variables:
            self._variables[value] = self._assign(value, bool(value.nulls))
        return self._variables[value]

    def _prepare(self, term: tree.Term) -> tree.Term:
        self.share(term)
        self._code.compiled.append(term)
        return simplified(term)

    def _assign(self, value: Value, nullable: bool) -> Value:
        name = self._code.assign(_bare(value.or_none))
        return Value.nullable(name, value.type) if nullable else Value(name, value.type)

    @contextmanager
    def _forgetting(self) -> Iterator[None]:
        before = dict(self._computed), dict(self._variables), {*self._tests_made}, {*self._not_null}
        yield
        self._computed, self._variables, self._tests_made, self._not_null = before

    def _aside(self, compile: Callable[[tree.Term], T], term: tree.Term) -> tuple[str, T]:
        """Compile a term that may be skipped. Return the statements that it needs, unwritten."""
        with self._forgetting(), self._code.aside() as lines:
            result = compile(term)
        return "\n".join(lines), result

    def _value(self, term: tree.Term) -> Value:
        value = self._computed.get(term)
        if value is None:
            match term:
                case tree.Literal(value=None):
                    return NULL
                case tree.Literal(value=constant):
                    return Value(self._code.bind(constant), column_type(type(constant)))
                case tree.Call():
                    value = self._part(term) or self._call(term)
                case tree.Logic():
                    value = self._logic(term)
                case tree.Case():
                    value = self._case(term)
                case tree.Coalesce():
                    value = self._coalesce(term)
                case _:
                    value = self._leaf(term)
            if term in self._repeated:
                value = self.store(value)
            if not tree.calls_user_code(term):
                self._computed[term] = value
        elif term.args and not isinstance(term, tree.Aggregation) and term in self._repeated:
            self._code.shared.append(term)
        value = self._variables.get(value, value)
        return replace(value, nulls=tuple(n for n in value.nulls if n not in self._not_null))

    def _check(self, value: Value, term: tree.Term, takes: Takes, function: str) -> Value:
        in_doubt = value.type is object or not takes.allows(value.type)
        extreme = dict(takes.extremes).get(value.type)
        if takes in (ANY, CONDITION) or not (in_doubt or extreme):
            return value
        value, bind = self.store(value), self._code.bind
        tests = {}  # by what they are of, as each is made only once
        if in_doubt:
            exact, classes = bind(frozenset(takes.classes), "exact"), bind(takes.classes, "types")
            test = f"not isinstance({value.code}, {classes})"
            tests[test] = f"type({value.code}) not in {exact} and {test}"
        if extreme:
            decimal = bind(Decimal, "decimal") if "{Decimal}" in extreme else ""
            test = extreme.format(value.code, Decimal=decimal)
            tests[test] = test
        for name, test in tests.items():
            if name not in self._tests_made:
                self._tests_made.add(name)
                refuse = bind(functools.partial(takes.refuse, function, str(term)), "refuse")
                unfit = " and ".join([*value.present, test])
                self._code.add(f"if {unfit}: {refuse}({value.code})")
        return value

    def _part(self, call: tree.Call) -> Value | None:
        """Compile an item that the source's decoder may have picked out, and cast."""
        code, keyed = self._code, cast_and_key(call)
        if keyed is None or tree.calls_user_code(call):
            return None
        container = self._computed[keyed.container] = self.store(self._value(keyed.container))
        if container.parts is None:
            return None
        attribute, kind = container.parts.places[keyed.key]
        if keyed.cast not in (object, kind):
            return None
        test = f"type({container.code}) is {code.bind(container.parts, 'parts')}"
        result = code.variable()
        with self._forgetting(), code.fork(test, f"{result} = {container.code}.{attribute}"):
            self._computed[keyed.container] = replace(container, parts=None)
            code.add(f"{result} = {self._call(call).or_none}")
        return Value(result, keyed.cast, (result,), kind if issubclass(kind, Parts) else None)

    def _call(self, call: tree.Call) -> Value:
        function, args = call.function, []
        match call.args:
            case [tree.Call(function=inner, args=[tested])] if function is NOT and inner is IS_NULL:
                return Value(f"({' and '.join(self._value(tested).present) or True})", bool)
        for position, term in enumerate(call.args):
            value = self._value(term)
            args.append(self._check(value, term, function.argument(position), function.name))
        if function is IS_NULL:
            return Value(f"({args[0].missing or False})", bool)
        try:
            kind = result_type(function.returns, [arg.type for arg in args])
        except TypeError:  # the plan knew less of the types, and left this to the rows
            kind = object
        self._code.calls_user_code |= not function.pure
        if function.use is not None:
            write_watch_of_call(self._code, function.use, call, args)
        template = template_for(function, [arg.type for arg in args], self._code)
        args = [
            self.store(arg)
            if template.count(f"{{{position}}}") > 1 or len(arg.code) > _LONGEST_INLINE
            else arg
            for position, arg in enumerate(args)
        ]
        if "{0}." in template and args[0].code[0].isdigit():  # the dot is no decimal point
            args[0] = replace(args[0], code=f"({args[0].code})")
        hint = function.name if function.pure and function.name.isidentifier() else "call"
        name = self._code.bind(function.call, hint) if "{call}" in template else ""
        if function.strict:
            nulls = tuple(dict.fromkeys(name for arg in args for name in arg.nulls))
            value = Value(template.format(*(arg.code for arg in args), call=name), kind, nulls)
        else:
            value = Value(template.format(*(arg.or_none for arg in args), call=name), kind)
        if function.inline and function.total:
            return value
        value = self._assign(value, bool(value.nulls) or not function.total)
        if not function.pure:
            bind, name = self._code.bind, value.code
            own = f"{bind(result_of, 'result_of')}({name}, {bind(function.name, 'name')})"
            self._code.add(f"if type({name}) not in {bind(PLAIN, 'plain')}: {name} = {own}")
        if function is ITEM or not function.pure:
            write_unambiguous(self._code, value.code)
        return value

    def _test(self, term: tree.Term) -> str:
        if not isinstance(term, tree.Logic) or term in self._repeated:
            return _is_true(self._value(term))
        # Here null is as good as false, so Python's own `and` and `or` will do.
        first = self._test(term.args[0])
        rest = [self._aside(self._test, arg) for arg in term.args[1:]]
        if not any(statements for statements, _ in rest):
            tests = [first, *(test for _, test in rest)]
            return f"({' or '.join(tests)})" if term.symbol == "|" else " and ".join(tests)
        holds = self._code.assign(first, "holds")
        for statements, test in rest:
            with self._code.block(f"if not {holds}" if term.symbol == "|" else f"if {holds}"):
                self._code.add(statements)
                self._code.add(f"{holds} = {test}")
        return holds

    def _logic(self, logic: tree.Logic) -> Value:
        decisive = logic.symbol == "|"
        first = self._value(logic.args[0])
        truth = f"bool({_bare(first.code)})"  # NumPy's comparisons give bools of their own
        result = self._assign(replace(first, code=truth), True).code
        for arg in logic.args[1:]:
            with self.branch(f"if {result} is not {decisive}"):
                value = self._value(arg)
                if value.nulls:
                    self._code.add(f"if {value.missing}: {result} = None")
                keyword = "elif" if value.nulls else "if"
                test = _bare(value.code) if decisive else f"not {value.code}"
                self._code.add(f"{keyword} {test}: {result} = {decisive}")
        return Value.nullable(result, bool)

    def _case(self, case: tree.Case) -> Value:
        code = self._code
        tests = [("", self._test(case.args[0]))]
        tests += [self._aside(self._test, test) for test, _ in case.branches[1:]]
        choices = [self._aside(self._value, term) for term in (*case.args[1::2], case.args[-1])]
        result = code.variable()
        *bodies, otherwise = (
            f"{statements}\n{result} = {_bare(value.or_none)}".lstrip()
            for statements, value in choices
        )
        if len(tests) <= _MOST_ELIFS and not any(statements for statements, _ in tests):
            for position, ((_, test), body) in enumerate(zip(tests, bodies, strict=True)):
                self._write_if(f"{'elif' if position else 'if'} {test}", body)
            self._write_if("else", otherwise)
        else:  # a flag rather than nested blocks, of which Python allows only so many
            undecided = code.assign("True", "undecided")
            for (statements, test), body in zip(tests, bodies, strict=True):
                with code.block(f"if {undecided}"):
                    code.add(statements)
                    self._write_if(f"if {test}", f"{body}; {undecided} = False")
            self._write_if(f"if {undecided}", otherwise)
        kind = common_type(value.type for _, value in choices)
        return Value(result, kind, (result,) if any(value.nulls for _, value in choices) else ())

    def _coalesce(self, coalesce: tree.Coalesce) -> Value:
        values = [self._value(coalesce.args[0])]
        result = self._assign(values[0], True).code
        for arg in coalesce.args[1:]:
            statements, value = self._aside(self._value, arg)
            values.append(value)
            body = f"{statements}\n{result} = {_bare(value.or_none)}".lstrip()
            self._write_if(f"if {result} is None", body)
        kind = common_type(value.type for value in values)
        return Value.nullable(result, kind) if values[-1].nulls else Value(result, kind)

    def _write_if(self, header: str, body: str) -> None:
        if "\n" not in body:
            self._code.add(f"{header}: {body}")
            return
        with self._code.block(header):
            self._code.add(body)


def _is_true(value: Value) -> str:
    """Return a test that can be joined with `and`."""
    loose = " or " in value.code or " if " in value.code
    return " and ".join([*value.present, value.code if loose else _bare(value.code)])


def _bare(code: str) -> str:
    """Remove parentheses that enclose the whole of an expression."""
    depths = accumulate((character == "(") - (character == ")") for character in code[:-1])
    return code[1:-1] if code.startswith("(") and all(depths) else code
