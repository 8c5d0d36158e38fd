"""Looking at users' functions."""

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
