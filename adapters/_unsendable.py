"""The error for a row that a network sink cannot encode."""

from collections.abc import Iterable

from streamtable import Error, to_json
from streamtable.connect import Row, brief

# What encoding raises for half a character, a huge integer, or a circular value.
ENCODING_ERRORS = (ValueError, TypeError, OverflowError, RecursionError)


def to_texts(rows: list[Row], sink: object) -> list[str]:
    """Return each row as JSON."""
    try:
        return [to_json(row) for row in rows]
    except ENCODING_ERRORS as error:
        raise unsendable(rows, sink, error) from None


def unsendable(rows: Iterable[Row], sink: object, error: Exception) -> Error:
    """Name the column at fault, but not its value, which may be secret."""
    culprit = "a value"
    for name, value in (cell for row in rows for cell in row.items()):
        try:
            to_json({name: value})
        except ENCODING_ERRORS as own:
            culprit, error = f"column {brief(name)}", own
            break
    return Error(
        f"Cannot send a row to {sink}: {culprit} {complaint(error)}. "
        "Convert it or leave it out with select."
    )


def complaint(error: Exception) -> str:
    """Say what is wrong with a value for which encoding raised `error`."""
    if isinstance(error, UnicodeEncodeError):
        return "has half a character (a lone surrogate)"
    if isinstance(error, RecursionError):
        return "contains itself, or is nested too deeply"
    return f"cannot be encoded ({error})"
