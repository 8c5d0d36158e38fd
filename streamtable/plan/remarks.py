"""Adds to the error for a column of text what its source knows of why it is text."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from streamtable.types.errors import PlanError


@contextmanager
def remarking_on(nodes: Iterable[Any]) -> Iterator[None]:
    """Add the remarks that the sources of `nodes` have on the columns that an error names."""
    try:
        yield
    except PlanError as error:
        message = str(error)
        if re.search(r"\bstr\b", message):
            remarks = [
                remark
                for name, remark in dict.fromkeys(_remarks(nodes))
                if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", message) and remark not in message
            ]
            error.args = ("\n".join([message, *remarks]),) if remarks else error.args
        raise


def _remarks(nodes: Iterable[Any]) -> Iterator[tuple[str, str]]:
    pending, seen = list(nodes), set()
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += node.inputs
            fields = getattr(node, "schema", None) or {}
            yield from ((name, field.remark) for name, field in fields.items() if field.remark)
