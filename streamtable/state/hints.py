"""Finds the classes that type hints mention, so that users need not list them for a checkpoint."""

import builtins
import dataclasses
import sys
import typing
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from streamtable.state.user_types import is_storable_class
from streamtable.types.callables import annotations_of
from streamtable.types.schema import Field


def classes_in(hints: Iterable[Any]) -> list[type]:
    """Return the storable classes in some hints, classes or schemas, in the order of meeting them.

    It follows the annotations of every class, and passes over what cannot be resolved.
    """
    found: list[type] = []
    seen: dict[object, Any] = {}  # holds each hint, so that no other gets its id
    waiting: list[tuple[Any, type | None]] = [(hint, None) for hint in reversed(list(hints))]
    while waiting:
        hint, owner = waiting.pop()
        is_class = isinstance(hint, type)
        key = hint if isinstance(hint, str) else id(hint), None if is_class else owner
        if key in seen:
            continue
        seen[key] = hint
        if is_storable_class(hint):
            found.append(hint)
        inner = _annotations(hint) if is_class else [(h, owner) for h in _parts(hint, owner)]
        waiting += reversed(inner)
    return found


def _annotations(cls: type) -> list[tuple[Any, type | None]]:
    """Return the hints of a class's attributes, each with the class in which it was written."""
    # Pydantic has resolved names local to a function, and filled in type variables.
    fields = getattr(cls, "model_fields", {}) if is_storable_class(cls) else {}
    hints: list[tuple[Any, type | None]] = []
    if isinstance(fields, dict):
        hints += [(field.annotation, cls) for field in fields.values()]
    for base in reversed(cls.__mro__):
        with suppress(Exception):
            hints += [(hint, base) for hint in annotations_of(base)]
        hints += [(generic, base) for generic in _type_arguments(base)]
    return hints


def _type_arguments(cls: type) -> list[Any]:
    bases = vars(cls).get("__orig_bases__", ())
    return [argument for base in bases for argument in typing.get_args(base)]


def _parts(hint: Any, owner: type | None) -> Iterable[Any]:
    if isinstance(hint, typing.ForwardRef):
        return _resolved(hint.__forward_arg__, owner, hint.__forward_module__)
    if isinstance(hint, str):
        return _resolved(hint, owner, None)
    if isinstance(hint, Mapping):
        return hint.values()
    if isinstance(hint, Field):
        return hint.declared
    if isinstance(hint, dataclasses.InitVar):
        return [hint.type]
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.ClassVar:
        return []
    if origin is typing.Literal:
        return map(type, arguments)
    if origin is typing.Annotated:
        return arguments[:1]
    if origin is not None:
        return [origin, *arguments]
    with suppress(Exception):  # a NewType, a `type` statement or a TypeVar; the last two are lazy
        names = "__supertype__", "__value__", "__bound__"
        named = [getattr(hint, name) for name in names if hasattr(hint, name)]
        return [*named, *getattr(hint, "__constraints__", ())]
    return []


def _resolved(text: str, owner: type | None, module: str | None) -> list[Any]:
    if owner is None:
        return []
    names: ChainMap[str, Any] = ChainMap(
        {owner.__name__: owner},
        {name: value for name, value in vars(owner).items() if isinstance(value, type)},
        getattr(sys.modules.get(module or owner.__module__), "__dict__", {}),
        vars(builtins),
        defaultdict(lambda: Any),  # so that `Known | Unknown` still gives the first
    )
    with suppress(Exception):
        return [eval(text, {}, names)]  # the user's own source, as `get_type_hints` evaluates it
    return []
