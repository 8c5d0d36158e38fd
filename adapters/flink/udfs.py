"""The users' functions that a script calls."""

import re
import typing
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec

from streamtable.adapters.flink.dialect import Sql, UnsupportedError, kind_of, sql_type
from streamtable.connect import brief
from streamtable.expr.tree import Function


@dataclass(frozen=True)
class Udf:
    """A Python function, with the kinds of its arguments and of its result.

    Attributes:
        cast: What the query applies to the result at once, which settles its type.
    """

    function: Callable[..., Any]
    cast: Callable[[Any], Any] | None
    takes: tuple[Any, ...]
    returns: Any

    @property
    def signature(self) -> str:
        """The SQL types."""
        return f"({', '.join(map(sql_type, self.takes))}) -> {sql_type(self.returns)}"

    def __call__(self, *values: Any) -> Any:
        """Call it with values as Flink holds them, and return one that Flink can hold."""
        result = self.function(*map(_from_flink, values, self.takes))
        if result is None:
            return None
        if self.cast is not None:
            result = self.cast(result)
        if self.returns is object:
            return msgspec.json.encode(result).decode()
        if self.returns is float and isinstance(result, int):
            return float(result)
        if not isinstance(result, typing.get_origin(self.returns) or self.returns):
            raise TypeError(f"it returned {brief(result)}, which is no {self.returns.__name__}")
        if self.returns is datetime and result.tzinfo:
            return result.astimezone(UTC).replace(tzinfo=None)
        return result


def _from_flink(value: Any, kind: Any) -> Any:
    if value is not None and kind is object:
        return msgspec.json.decode(value)
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) else value


class Udfs(dict[Udf, str]):
    """Each function with its name in the script."""

    def call(self, function: Function, args: list[Sql], cast: Function | None = None) -> Sql:
        """Write a call. With no cast and no return annotation, the result is held as JSON."""
        if function.concurrency is not None:
            raise UnsupportedError(
                "Flink puts the results of async functions on the wrong rows", "Use a plain `def`"
            )
        returns = _annotated(function.call) if cast is None else cast.returns
        convert = None if cast is None else cast.call
        udf = Udf(function.call, convert, tuple(arg.kind for arg in args), returns)
        plain = re.sub(r"\W", "_", function.name, flags=re.ASCII)
        name = self.setdefault(udf, f"py_{plain}_{len(self) + 1}")
        return Sql(f"{name}({', '.join(str(arg.typed) for arg in args)})", returns)


def _annotated(function: Callable[..., Any]) -> Any:
    try:
        return kind_of(typing.get_type_hints(function).get("return"))
    except (NameError, TypeError):
        return object
