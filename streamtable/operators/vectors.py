"""Computes expressions over Arrow columns, where that is sure to give what the kernels give."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

from streamtable.expr import operations, tree
from streamtable.expr.text_numbers import PATIENCE, Use, is_amount
from streamtable.types.errors import require

# Those that check for overflow raise where Python's integers would go on growing.
_KERNELS = {
    operations.ADD: "add_checked",
    operations.SUBTRACT: "subtract_checked",
    operations.MULTIPLY: "multiply_checked",
    operations.DIVIDE: "divide",
    operations.NEGATE: "negate_checked",
    operations.ABS: "abs_checked",
    operations.EQUAL: "equal",
    operations.NOT_EQUAL: "not_equal",
    operations.LESS: "less",
    operations.LESS_OR_EQUAL: "less_equal",
    operations.GREATER: "greater",
    operations.GREATER_OR_EQUAL: "greater_equal",
    operations.NOT: "invert",
    operations.IS_NULL: "is_null",
}


class NotExactError(Exception):
    """Columns might give another answer than rows, so this batch must go by rows."""


def has_kernels(term: tree.Term) -> bool:
    """Tell whether Arrow can compute every part of `term`."""
    return all(
        part.function in _KERNELS
        if isinstance(part, tree.Call)
        else type(part.value) in (bool, int, float, str, type(None))
        if isinstance(part, tree.Literal)
        else not isinstance(part, tree.Context)
        for part in term.walk()
    )


class Vectors:
    """Some rows, as columns."""

    def __init__(self, columns: Mapping[str, Any], length: int) -> None:
        self.columns, self.length = columns, length
        self._arrow = require("pyarrow", "arrow")
        self._compute = require("pyarrow.compute", "arrow")

    def array(self, term: tree.Term) -> Any:
        """Compute a term for every row."""
        value = self._value(term)
        return (
            self._arrow.repeat(value, self.length)
            if isinstance(value, self._arrow.Scalar)
            else value
        )

    def key(self, term: tree.Term) -> Any:
        """Do as `array` does, but leave texts as numbers in a dictionary: those group faster."""
        column = self.columns[term.name] if isinstance(term, tree.Column) else None
        texts = getattr(column, "dictionary", None)
        if texts is None or texts.type != self._arrow.string() or len(texts) > self.length:
            return self.array(term)
        has_each_once = self._compute.count_distinct(texts).as_py() == len(texts)
        return column if has_each_once else self.array(term)

    def refuse_numerals(self, *arrays: Any) -> None:
        """Leave the ordering of numbers that are text to the kernel, which warns of it."""
        texts = (array for array in arrays if self._arrow.types.is_string(array.type))
        if any(is_amount(text) for array in texts for text in array[:PATIENCE].to_pylist()):
            raise NotExactError

    def _value(self, term: tree.Term) -> Any:
        compute = self._compute
        if isinstance(term, tree.Column):
            return self._plain(self.columns[term.name])
        if isinstance(term, tree.Literal):
            return self._arrow.scalar(term.value)
        args = [self._value(arg) for arg in term.args]
        if isinstance(term, tree.Logic):
            return reduce(compute.and_kleene if term.symbol == "&" else compute.or_kleene, args)
        if isinstance(term, tree.Coalesce):
            return compute.coalesce(*self._alike(args))
        if isinstance(term, tree.Case):
            *choices, result = self._alike([*args[1::2], args[-1]])
            for test, choice in reversed(list(zip(args[:-1:2], choices, strict=True))):
                result = compute.if_else(compute.fill_null(test, False), choice, result)
            return result
        assert isinstance(term, tree.Call)
        if term.function.use is Use.ORDER:
            self.refuse_numerals(*(arg for arg in args if not isinstance(arg, self._arrow.Scalar)))
        if term.function is operations.DIVIDE:
            dividend, divisor = (arg.cast("float64") for arg in args)
            args = [dividend, compute.if_else(compute.equal(divisor, 0), None, divisor)]
        return compute.call_function(_KERNELS[term.function], args)

    def _plain(self, column: Any) -> Any:
        """Return a column in the type that is exactly Python's."""
        types = self._arrow.types
        kind = column.type.value_type if types.is_dictionary(column.type) else column.type
        if types.is_integer(kind):
            return column.cast("int64")
        if types.is_floating(kind):
            return column.cast("float64")
        if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
            return column.cast("string")
        if types.is_boolean(kind) or types.is_null(kind):
            return column.cast(kind)
        raise NotExactError

    def _alike(self, values: list[Any]) -> list[Any]:
        """Give nulls the others' type. Python would keep unlike types apart, and Arrow cannot."""
        kinds = {value.type for value in values} - {self._arrow.null()}
        if len(kinds) != 1:
            raise NotExactError
        [kind] = kinds
        return [value.cast(kind) for value in values]
