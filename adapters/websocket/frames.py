"""What both directions share: a frame's type, its size limit, and a logger that says nothing."""

import logging
from typing import TypeAlias

from streamtable import to_json

# A whole message, after any fragments are joined: text or binary.
Frame: TypeAlias = str | bytes

MAX_SIZE = 16 * 1024 * 1024

# The libraries would log URLs and headers, and trouble that we report ourselves.
SILENT = logging.Logger("streamtable.websocket", logging.CRITICAL + 1)


def to_frame(message: object) -> Frame:
    """Return text and bytes as they are, and anything else as JSON text."""
    if isinstance(message, bytearray | memoryview):
        return bytes(message)
    return message if isinstance(message, str | bytes) else to_json(message)


def too_large(max_size: int) -> str:
    """Return the complaint about a message past the limit."""
    return f"a message is larger than the limit of {max_size:,} bytes; max_size= raises it"
