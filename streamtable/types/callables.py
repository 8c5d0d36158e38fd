"""Looking at users' functions and classes, whose annotations may not resolve."""

import inspect
import sys
from collections.abc import Callable
from typing import Any


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Return `inspect.signature`, also where annotations name what only a type checker imports."""
    if sys.version_info >= (3, 14):  # which would evaluate them
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def annotations_of(cls: type) -> list[Any]:
    """Return a class's own annotations. One that cannot be resolved does not hide the others."""
    try:
        return list(inspect.get_annotations(cls).values())
    except Exception:
        if sys.version_info >= (3, 14):  # which has evaluated them
            from annotationlib import Format, get_annotations

            # Only the first finds a function's own classes, and only the second `Known | Unknown`.
            formats = Format.FORWARDREF, Format.STRING
            return [hint for each in formats for hint in get_annotations(cls, format=each).values()]
        raise
