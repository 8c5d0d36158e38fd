"""Recognises a server's error messages by the user's expression."""

import contextlib
from collections.abc import Callable
from typing import Any

from streamtable import Expr
from streamtable.adapters.websocket.frames import Frame
from streamtable.expr import tree
from streamtable.expr.checking import Checker
from streamtable.expr.code import Code
from streamtable.expr.compiler import Compiler, Value
from streamtable.expr.expression import to_term
from streamtable.expr.signatures import CONDITION
from streamtable.types.errors import PlanError, brief
from streamtable.types.records import Decoder, attribute
from streamtable.types.schema import Field, Schema, types_of


class FailOn:
    """A condition over any field of a message, in the schema or not.

    Only the fields that it names are decoded, as an error seldom fits the schema of the data.
    """

    def __init__(self, condition: object, schema: Schema | None) -> None:
        if not isinstance(condition, Expr):
            raise PlanError(
                f'fail_on takes an expression, such as col("type") == "error", '
                f"not {brief(condition)}."
            )
        term = to_term(condition)
        names = sorted(tree.columns_in(term))
        fields = {name: (schema or {}).get(name, Field(object)) for name in names}
        Checker(types_of(fields)).expect(CONDITION, "fail_on", term)
        code = Code()

        def column(leaf: tree.Term) -> Value:
            assert isinstance(leaf, tree.Column)
            name = code.assign(f"record.{attribute(names.index(leaf.name))}")
            return Value.nullable(name, fields[leaf.name].type)

        with code.function("holds(record)"):
            code.add(f"return {Compiler(code, column).test(term)}")
        self._holds: Callable[[Any], object] = code.run()["holds"]
        self._decoder = Decoder(fields)

    def marks_any(self, objects: list[Frame]) -> bool:
        """Tell whether any of these JSON objects is an error message. Other frames raise."""
        return any(map(self._holds, self._decoder.json_objects(objects)))

    def marks_frame(self, frame: Frame) -> bool:
        """Tell whether a frame is an error message. One that is not JSON is none."""
        try:
            records = self._decoder.json(frame)
        except (ValueError, RecursionError):
            return False
        return any(map(self._holds, records))

    def marks_row(self, row: object) -> bool:
        """Tell whether a row that `decode=` has made is an error message."""
        with contextlib.suppress(ValueError):
            return bool(self._holds(self._decoder.convert(row)))
        return False
