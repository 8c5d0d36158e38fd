"""Bad rows as the rows of a sink that is a job's `on_error`."""

import contextlib

import msgspec

from streamtable.types.errors import RowError, brief, hide_secrets
from streamtable.types.schema import Row

BAD_ROW_COLUMNS = {"place": str, "error": str, "row": object}


def as_row(error: RowError) -> Row:
    """Return a row that any sink can write: a bad row must not end the job that keeps it."""
    place, reason = (_valid(hide_secrets(text)) for text in (error.place, error.reason))
    return {"place": place, "error": reason, "row": _writable(error.row)}


def _writable(row: object) -> object:
    if isinstance(row, bytes | bytearray | memoryview):
        with contextlib.suppress(UnicodeError):
            return bytes(row).decode()  # or JSON and CSV would show it as Base64
        return bytes(row)
    if isinstance(row, str):
        return _valid(row)
    try:
        msgspec.json.encode(row, enc_hook=lambda _: None)
    except Exception:  # such as a tuple for a key, or a dict that holds itself
        try:
            return _valid(repr(row))
        except Exception:
            return _valid(brief(row))
    return dict(row) if isinstance(row, dict) else row


def _valid(text: str) -> str:
    """Spell out lone surrogates, which UTF-8 cannot hold."""
    return text.encode(errors="backslashreplace").decode()
