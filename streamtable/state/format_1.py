"""Checkpoint format 1, frozen: all that only its stores need. The fixtures of its tests pin it.

A store knows its query by fingerprints. They are made of the names of nodes and their fields, and
leave out a field at its default, so a new field must have one. An operator's containers are stored
under their own names, apart from those that are converted here.
"""

import dataclasses
import hashlib
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date, timedelta, tzinfo
from decimal import Decimal
from typing import Any

import msgspec

from streamtable.expr.folds import Fold
from streamtable.expr.tree import Column, Function
from streamtable.plan import flow, groups, joins
from streamtable.plan.base import Node
from streamtable.plan.over import Over
from streamtable.state.codec import Codec, Kind
from streamtable.state.contents import Refits
from streamtable.state.declared import State

# What may differ between runs: where rows come from and go to, types that were inferred, and
# options of the wall clock. Sources and sinks check their own positions.
_FREE = {
    *("origin", "source", "sink", "on_late", "whole_rows", "tuples", "sides", "reference"),
    *("idle", "max_ahead", "emit_every", "refresh"),
}
_FREE_IN = {"Scan": {"name", "schema", "columnar"}, "Output": {"name"}}
_SPELLED = (str, bytes, int, float, Decimal, date, timedelta, re.Pattern, type(None))

# Timers are stored apart, by position. Other operators have one empty sort there.
_TIMERS: dict[type, tuple[str, ...]] = {
    flow.Distinct: ("expiring",),
    flow.Sort: ("ending",),
    groups.CountWindow: ("expires timers",),
    groups.Process: ("waiting timers", "waking", "expires timers"),
    groups.Rolling: ("waiting timers", "expiring"),
    groups.Running: ("expires timers",),
    groups.SessionWindow: ("ending",),
    groups.TimeWindow: ("closing", "expiring"),
    groups.Top: ("leaders timers",),
    joins.AsofJoin: ("waiting timers", "expiring"),
    joins.IntervalJoin: ("left timers", "right timers"),
    joins.WindowJoin: ("closing",),
    Over: ("waiting timers",),
}

# The engine's own classes had tags, and are now read as the tuples of their parts.
_TAGS = ("slider", "session", "front", "machine")
_CODEC = Codec({type(tag, (), {}): Kind(tag, iter, tuple) for tag in _TAGS})
_SHORT_BYTES = 256 * 1024
_outermost: Any = msgspec.msgpack.Decoder(list[msgspec.Raw] | dict[str, msgspec.Raw]).decode


class Checkpoint(msgspec.Struct):
    """What a store holds. The `bytes` are those of a `Codec`.

    Attributes:
        steps: Each plan node's fingerprint, and its description.
        columns: The columns that each stage gives; None if they are open.
        stages: Each stage's state. A source's is its position and its watermark.
        sinks: Each sink's position.
    """

    steps: list[tuple[str, str]]
    columns: list[list[str] | None]
    stages: list[bytes]
    sinks: list[bytes]


def fingerprints(nodes: Sequence[Node], gained: Collection[str] = ()) -> list[str]:
    """Return a digest for each of a plan's nodes, which come after their inputs.

    Args:
        gained: Columns that its sources lacked then, and that SQL's `*` now lists.
    """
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
            hints = ("annotation", "declared")
            given = {f.name: v for f, v in fields if f.name not in hints and v != f.default}
            if "outputs" in given:
                given["outputs"] = {n: v for n, v in given["outputs"].items() if n not in gained}
            return name + describe(given)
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

    texts = (describe(_as_stored(node), own=True).encode(errors="replace") for node in nodes)
    return [hashlib.sha256(text).hexdigest()[:16] for text in texts]


def restore(node: Node, state: State, data: bytes, refits: Refits) -> None:
    """Give a new operator its stored state."""
    stored = _CODEC.read(_outline_of(data))
    held = {**stored["state"], "types": stored["peers"]}
    held |= {f"input {side}": times for side, times in enumerate(stored["ports"])}
    held |= zip(_TIMERS.get(type(node), ()), stored["timers"], strict=False)
    match node:
        case groups.CountWindow():  # it may have both, of which at most one is in use
            for name in {"recent", "sliders"} - state.containers.keys():
                if not held.get(name):
                    held.pop(name, None)
        case joins.IntervalJoin():
            held["left"], held["right"] = held.pop("buffers")
        case joins.WindowJoin():
            held["carried"] = dict(enumerate(held["carried"]))
        case flow.Sort():
            held["runs"] = dict(enumerate(held["runs"]))
        case Over():  # its window's totals follow from the rows
            held["waiting"] = {time: rows for time, (_, rows) in held["waiting"].items()}
            del held["sliders"]
        case groups.Process(ttl=ttl):
            held["expires"], machines = {}, held["machines"]
            for key, (attributes, last_row, *times, overdue) in machines.items():
                machines[key] = attributes, *times
                if ttl is not None and not overdue:
                    held["expires"][key] = last_row + ttl
    state.restore(held, refits)


def progress_of_sources(checkpoint: Checkpoint) -> list[tuple[Any, int]]:
    """Return each source's position and watermark, with no query to say which stages they are."""
    # An operator's state is a dict, and a source's is a pair.
    return [_CODEC.loads(stage) for stage in checkpoint.stages if "dict" not in _outermost(stage)]


def _outline_of(data: Any) -> Any:
    """Decode all but the short runs, as one call for all of a large state would stall the host."""
    if len(data) <= _SHORT_BYTES:
        return msgspec.msgpack.decode(data)
    try:
        outer = _outermost(data)
    except msgspec.ValidationError:  # one long text
        return msgspec.msgpack.decode(data)
    if isinstance(outer, list):
        return list(map(_outline_of, outer))
    return {
        tag: [memoryview(run) if len(run) <= _SHORT_BYTES else _outline_of(run) for run in runs]
        for tag, runs in zip(outer, map(_outermost, outer.values()), strict=True)
    }


def _as_stored(node: Node) -> Node:
    """Return the node that format 1 has for this one. For OVER it is a window of 1 ns."""
    if not isinstance(node, Over):
        return node
    outputs = {n: groups.of_last_row(n) if n in node.shared else Column(n) for n in node.columns}
    return groups.Rolling(node.input, node.keys, outputs, None, 1)
