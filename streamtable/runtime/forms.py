"""The forms in which a caller can have rows: dicts, tuples, or a data frame."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias, get_args

from streamtable.errors import PlanError, one_of, require
from streamtable.expr.checking import Columns

Form: TypeAlias = Literal["dicts", "tuples", "arrow", "polars", "pandas"]


def converter(form: str, columns: Columns) -> tuple[bool, Callable[[list[Any]], Any]]:
    """Return whether the job is to give tuples, and the function from its rows to `form`."""
    one_of(form, "The form", get_args(Form))
    if form == "tuples" and columns is None:
        raise PlanError("An open table's rows have no fixed order of columns. Call select first.")
    if form in ("dicts", "tuples"):
        return form == "tuples", lambda rows: rows
    arrow = require("pyarrow", form)
    library = require("pyarrow" if form == "arrow" else form, form)

    def convert(rows: list[Any]) -> Any:
        names = columns or dict.fromkeys(name for row in rows for name in row)
        table = arrow.table({name: [row.get(name) for row in rows] for name in names})
        if form == "polars":
            return library.from_arrow(table)
        return table if form == "arrow" else table.to_pandas()

    return False, convert
