"""Constant folding: does once, before a job runs, what would be the same for every row."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal

from streamtable.expr import tree
from streamtable.expr.elapsed import BY_ELAPSED_TIME
from streamtable.expr.operations import BY_NONZERO

# Every row gets the same object, so a list or a dict must still be made for each.
_IMMUTABLE = (type(None), int, float, Decimal, str, bytes, date, timedelta)


def simplified(term: tree.Term) -> tree.Term:
    """Return a term with the same value, whose constant parts are computed."""
    if not term.args or isinstance(term, tree.Aggregation):  # an operator knows these by value
        return term
    term = replace(term, args=tuple(map(simplified, term.args)))
    match term:
        case tree.Call() if term.function.pure:
            return _call(term)
        case tree.Logic():
            return _logic(term)
        case tree.Case():
            return _case(term)
        case tree.Coalesce():
            return _coalesce(term)
    return term


def folded_parts(term: tree.Term) -> Iterator[tuple[tree.Term, tree.Literal]]:
    """Yield the largest parts of a term that `simplified` makes constants, each with its value."""
    simple = simplified(term)
    if simple == term:
        return
    if isinstance(simple, tree.Literal):
        yield term, simple
        return
    for arg in term.args:
        yield from folded_parts(arg)


def _call(call: tree.Call) -> tree.Term:
    function, last = call.function, call.args[-1]
    if function.strict and tree.NULL in call.args and not tree.calls_user_code(call):
        return tree.NULL
    values = [arg.value for arg in call.args if isinstance(arg, tree.Literal)]
    fit = all(isinstance(value, function.argument(at).classes) for at, value in enumerate(values))
    if fit and len(values) == len(call.args):
        try:
            result = BY_ELAPSED_TIME.get(function, function.call)(*values)
        except Exception:  # left to the rows that reach it, of which there may be none
            return call
        return tree.Literal(result) if isinstance(result, _IMMUTABLE) else call
    if function in BY_NONZERO and _is_constant(last, True):
        return replace(call, function=BY_NONZERO[function])
    return call


def _logic(logic: tree.Logic) -> tree.Term:
    decisive = logic.symbol == "|"
    open_args = [arg for arg in logic.args if not _is_constant(arg, not decisive)]
    if not open_args:
        return tree.Literal(not decisive)
    if any(_is_constant(arg, decisive) for arg in open_args) and not tree.calls_user_code(logic):
        return tree.Literal(decisive)
    return replace(logic, args=tuple(open_args))


def _case(case: tree.Case) -> tree.Term:
    kept: list[tree.Term] = []
    otherwise = case.args[-1]
    for test, value in case.branches:
        if _is_constant(test, True):
            otherwise = value
            break
        if test != tree.NULL and not _is_constant(test, False):
            kept += [test, value]
    return tree.Case(args=(*kept, otherwise)) if kept else otherwise


def _coalesce(coalesce: tree.Coalesce) -> tree.Term:
    kept: list[tree.Term] = []
    for arg in coalesce.args:
        if arg != tree.NULL:
            kept.append(arg)
            if isinstance(arg, tree.Literal):
                break
    return tree.first_of(*kept) if kept else tree.NULL


def _is_constant(term: tree.Term, truth: bool) -> bool:
    """Tell whether `term` is a constant number or bool with this truth value."""
    return (
        isinstance(term, tree.Literal)
        and isinstance(term.value, int | float | Decimal)
        and bool(term.value) is truth
    )
