"""What both directions share: a frame, its size limit, and a logger that says nothing."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import msgspec

from streamtable import PlanError, to_json

# A whole message, after any fragments are joined: text or binary.
Frame: TypeAlias = str | bytes

MAX_SIZE = 16 * 1024 * 1024

# The server's library would log URLs and headers, and trouble that we report ourselves.
SILENT = logging.Logger("streamtable.websocket", logging.CRITICAL + 1)


def to_frame(message: object, what: str) -> Frame:
    """Return text and bytes as they are, and other data as JSON text.

    The complaint about what is no message, for the argument `what`, shows only its type.
    """

    def check(value: Any) -> Any:
        if isinstance(value, Mapping):
            return dict(value)
        if any(hasattr(value, method) for method in ("model_dump", "tolist", "isoformat")):
            return ""
        # `to_json` writes the rest as their `str`, which suits a field such as an IP address.
        if value is message or isinstance(value, Iterable) or str(value).startswith("<"):
            raise TypeError(f"a {type(value).__name__} is not data")
        return ""

    if isinstance(message, bytes | bytearray | memoryview):
        return bytes(message)
    try:
        msgspec.json.encode(message, enc_hook=check)
        return message if isinstance(message, str) else to_json(message)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise PlanError(
            f"A message for {what} {_complaint(error)}. Give text, bytes, or data for JSON such "
            "as a dict."
        ) from None


def too_large(max_size: int) -> str:
    """Return the complaint about a message past the limit."""
    return f"a message is larger than the limit of {max_size:,} bytes; max_size= raises it"


def _complaint(error: Exception) -> str:
    """Say what is wrong with a value for which encoding raised `error`."""
    if isinstance(error, UnicodeEncodeError):
        return "has half a character (a lone surrogate)"
    if isinstance(error, RecursionError):
        return "contains itself, or is nested too deeply"
    return f"cannot be encoded ({error})"
