"""SQL in Flink's dialect, translated into calls of the Table API."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamtable.api.table import Table

__all__ = ["sql"]


def sql(
    query: str,
    /,
    *,
    params: Mapping[str, Any] | Sequence[Any] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    **tables: Table,
) -> Table:
    """Return the table that a `SELECT` describes, with the plan of its fluent spelling.

    What a stream cannot do, or is not supported, is a `PlanError` that shows the place.

    Args:
        query: The text, in Flink's dialect.
        params: The values of each `:name`, as a mapping, or of each `?`, as a list.
        functions: By name: plain or async functions, `UDF`s and `Aggregate`s.
        tables: The tables that the query names.
    """
    # Importing sqlglot takes longer than all the rest of the package.
    from streamtable.sql.queries import translate

    return translate(query, params, functions, tables)
