"""Tells whether two plans are the same query, so that one's state fits the other.

Fingerprints are stored in checkpoints. They are made of the names of nodes and their fields, and
leave out a field at its default, so a new field must have one.
"""

import dataclasses
import hashlib
import re
from collections.abc import Mapping, Sequence
from datetime import date, timedelta, tzinfo
from decimal import Decimal

from streamtable.expr.folds import Fold
from streamtable.expr.tree import Function
from streamtable.plan.base import Node

# What may differ between runs: where rows come from and go to, types that were inferred, and
# options of the wall clock. Sources and sinks check their own positions.
_FREE = {
    *("origin", "source", "sink", "on_late", "whole_rows", "tuples", "sides", "reference"),
    *("idle", "max_ahead", "emit_every", "refresh"),
}
_FREE_IN = {"Scan": {"name", "schema", "columnar"}, "Output": {"name"}}
_SPELLED = (str, bytes, int, float, Decimal, date, timedelta, re.Pattern, type(None))


def fingerprints(nodes: Sequence[Node]) -> list[str]:
    """Return a digest for each of a plan's nodes, which come after their inputs."""
    numbers = {node: number for number, node in enumerate(nodes)}

    def describe(value: object, own: bool = False) -> str:
        if isinstance(value, Node) and not own:
            return f"#{numbers[value]}"
        if isinstance(value, Function):
            return value.name
        if isinstance(value, Fold):
            return value.name + describe(
                [v for v in value.helpers.values() if isinstance(v, int | float)]
            )
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            name = type(value).__name__
            free = _FREE | _FREE_IN.get(name, set())
            fields = (
                (f, getattr(value, f.name)) for f in dataclasses.fields(value) if f.name not in free
            )
            return name + describe(
                {f.name: v for f, v in fields if v != f.default and f.name != "annotation"}
            )
        if isinstance(value, Mapping):
            return describe(list(value.items()))
        if isinstance(value, set | frozenset):
            return describe(sorted(map(describe, value)))
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(describe, value))}]"
        if isinstance(value, (*_SPELLED, tzinfo)):
            return f"{type(value).__name__} {str(value)!r}"
        # A user's function or class goes by its name, so that its code can be corrected.
        return str(getattr(value, "__name__", type(value).__name__))

    return [
        hashlib.sha256(describe(node, own=True).encode(errors="replace")).hexdigest()[:16]
        for node in nodes
    ]
