"""Writes the showing of a kernel's values to what notices numbers that are text."""

from collections.abc import Sequence

from streamtable.expr import tree
from streamtable.expr.code import Code
from streamtable.expr.text_numbers import Use, Watch, is_number, is_numeral
from streamtable.expr.values import Value


def write_watch(
    code: Code, use: Use, what: str, values: list[Value], constants: Sequence[object] = ()
) -> None:
    """Write the looking for numbers that are text, if these values may be such."""
    kinds = {value.type for value in values} | set(map(type, constants))
    unlike = object in kinds or (str in kinds and any(map(is_number, kinds)))
    if not values or not (unlike if use is Use.MATCH else kinds <= {str, object}):
        return
    watch = Watch(code.meeting(use, what))
    if constants:
        watch.meeting.note(tuple(constants))
    name = code.bind(watch, "watch")
    test = " and ".join([f"{name}.open", *(test for v in values for test in v.present)])
    code.add(f"if {test}: {name}.see({', '.join(value.code for value in values)})")


def write_watch_of_call(code: Code, use: Use, call: tree.Call, args: list[Value]) -> None:
    """Watch the arguments that are of the first one's sort, unless a constant is no number."""
    takes, values, constants = call.function.argument, [], []
    for at, (term, value) in enumerate(zip(call.args, args, strict=True)):
        if takes(at) is not takes(0):
            continue
        if not isinstance(term, tree.Literal):
            values.append(value)
            continue
        choices = term.value if isinstance(term.value, frozenset) else [term.value]
        numeric = [one for one in choices if is_numeral(one) or is_number(type(one))]
        if use is Use.ADD or not numeric:
            return
        constants += numeric
    write_watch(code, use, str(call), values, constants)
