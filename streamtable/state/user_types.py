"""What users' enums, dataclasses, named tuples, structs and Pydantic models are made of.

This is part of the storage format. A store only names a class: the job must bring it.

- The tag is `Name@`. If the job has several classes of that name, it is `Name@module.qualname`.
- An enum's item is the member's name. A flag's items are the names of its members, and then an
  integer if it has bits with no name.
- Any other instance's items are a tuple of its fields' names, a tuple of its other attributes'
  names, and all their values in that order. The second tuple ends with any fields that are not
  set, which have no values. A Pydantic model's extras, private attributes and set of given fields
  are among the other attributes, under Pydantic's own names for them.

Reading runs no `__init__`, `__post_init__` or validator, so values come back as they were.
"""

import copy
import dataclasses
import enum
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from functools import cached_property, partial
from types import BuiltinFunctionType
from typing import Any

import msgspec

from streamtable.state.kinds import Kind, UnreadableError, UnstorableError, unstorable
from streamtable.types.errors import PlanError, brief

_EXTRA, _PRIVATE, _GIVEN = "__pydantic_extra__", "__pydantic_private__", "__pydantic_fields_set__"
_ABSENT: Any = dataclasses.MISSING


def is_storable_class(cls: object) -> bool:
    """Tell whether `cls` is an enum, dataclass, named tuple, msgspec struct or Pydantic model."""
    return _form_of(cls) is not None


def kinds_for(classes: Iterable[type]) -> dict[type, Kind]:
    """Return what a `Codec` needs for these classes, which must be all those of the job."""
    tags = {}
    for cls in classes:
        if not is_storable_class(cls):
            raise PlanError(
                f"{brief(cls)} is not an enum, dataclass, named tuple, msgspec struct or Pydantic "
                "model, so a checkpoint cannot store its instances."
            )
        tags[cls] = f"{cls.__name__}@", f"{cls.__name__}@{cls.__module__}.{cls.__qualname__}"
    uses = Counter(tag for both in tags.values() for tag in both)
    kinds = {}
    for cls, (plain, full) in tags.items():
        form = _form_of(cls)(cls)
        if uses[plain] == 1:
            kinds[cls] = Kind(plain, form.split, form.join, (full,))
        elif uses[full] == 1:
            kinds[cls] = Kind(full, form.split, form.join)
        else:  # refused only when met, as a job knows many classes that it never stores
            split, join = (partial(_twins, e, cls) for e in (UnstorableError, UnreadableError))
            kinds[cls] = Kind(full, split, join)
    return kinds


def unknown_class(tag: str, known: Iterable[str]) -> UnreadableError | None:
    """Make the error for a tag that is not among the `known`, if it is that of a user's class."""
    name, mark, place = tag.partition("@")
    if not mark:
        return None
    start = f"{name}@"
    others = sorted(t.removeprefix(start) for t in known if t.startswith(start) and t != start)
    if others and not place:
        return UnreadableError(
            f"instances of {name}, which could be {' or '.join(others)}. Give the newer class "
            "another name"
        )
    if others:
        return UnreadableError(
            f"instances of {place}, which was one of several classes named {name}. This job knows "
            f"only {' and '.join(others)}. Define it where it was, and pass it in types=[...]"
        )
    return UnreadableError(
        f"instances of {place or name}, a class that this job does not know. Pass types=[{name}]"
    )


def _twins(error: type[Exception], cls: type, _: object) -> Any:
    raise error(
        f"instances of {cls.__module__}.{cls.__qualname__}, which is the full name of two classes "
        "in this job. Rename one, or define it only once"
    )


def _form_of(cls: Any) -> Any:
    if not isinstance(cls, type):
        return None
    if issubclass(cls, enum.Enum):
        return _Flag if issubclass(cls, enum.Flag) else _Enum
    if issubclass(cls, msgspec.Struct):
        return _Struct
    if issubclass(cls, tuple):
        return _NamedTuple if hasattr(cls, "_fields") and hasattr(cls, "_field_defaults") else None
    if hasattr(cls, _GIVEN) and hasattr(cls, "model_fields"):
        return _Model
    # A base such as `list` or `Exception` has contents that are not attributes.
    makers = (vars(base).get("__new__") for base in cls.__mro__[:-1])
    if dataclasses.is_dataclass(cls) and BuiltinFunctionType not in map(type, makers):
        return _Dataclass
    return None


def _other_sort(cls: type, was: str) -> UnreadableError:
    return UnreadableError(
        f"instances of {cls.__name__} from when it was {was}. Change that class back"
    )


class _Enum:
    def __init__(self, cls: Any) -> None:
        self._cls = cls

    def split(self, member: Any) -> list[Any]:
        if self._cls.__members__.get(member._name_) is not member:  # made up by `_missing_`
            raise unstorable(member)
        return [member._name_]

    def join(self, items: list[Any]) -> Any:
        members = list(map(self._member, items))
        if len(members) != 1:
            raise _other_sort(self._cls, "a Flag")
        return members[0]

    def _member(self, name: Any) -> Any:
        if not isinstance(name, str):
            raise _other_sort(self._cls, "a Flag" if isinstance(name, int) else "not an enum")
        if name not in self._cls.__members__:
            raise UnreadableError(
                f"{self._cls.__name__}.{name}, a member that this enum no longer has. Put it back, "
                "if only as an alias of another"
            )
        return self._cls.__members__[name]


class _Flag(_Enum):
    def split(self, member: Any) -> list[Any]:
        names, rest = [], member._value_
        # Single bits first, as a name for several may come to mean others.
        for each in sorted(self._cls.__members__.values(), key=lambda m: m._value_.bit_count()):
            if each._value_ & rest and each._value_ & member._value_ == each._value_:
                names.append(each._name_)
                rest &= ~each._value_
        return [*names, rest] if rest else names

    def join(self, items: list[Any]) -> Any:
        bits = 0
        for item in items:
            bits |= item if isinstance(item, int) else self._member(item)._value_
        with suppress(ValueError):
            if (member := self._cls(bits)).__class__ is self._cls and member._value_ == bits:
                return member
        raise UnreadableError(
            f"a {self._cls.__name__} with bits that this flag no longer allows. Change it back"
        )


class _Record:
    """Stores instances by the names of their attributes. A subclass knows one sort of class."""

    _may_be_unset = True

    def __init__(self, cls: Any) -> None:
        self._cls = cls

    @cached_property
    def _fields(self) -> dict[str, Any]:
        """Each field's description, as `_default` takes it."""
        raise NotImplementedError

    def _attributes(self, instance: Any) -> dict[str, Any]:
        """Return a new dict of all that an instance holds."""
        raise NotImplementedError

    def _make(self, fields: dict[str, Any], others: dict[str, Any]) -> Any:
        raise NotImplementedError

    def split(self, instance: Any) -> list[Any]:
        others = self._attributes(instance)
        others.pop("__orig_class__", None)  # left by a call such as `Box[int]()`
        fields = {name: others.pop(name) for name in self._fields if name in others}
        unset = [name for name in self._fields if name not in fields]
        return [tuple(fields), (*others, *unset), *fields.values(), *others.values()]

    def join(self, items: list[Any]) -> Any:
        if not items or type(items[0]) is not tuple:
            raise _other_sort(self._cls, "an enum")
        field_names, other_names, *values = items
        stored = dict(zip(field_names, values, strict=False))
        others = dict(zip(other_names, values[len(stored) :], strict=False))
        fields = {}
        for name, field in self._fields.items():
            if name in stored:
                fields[name] = stored[name]
            elif name in others:
                fields[name] = others.pop(name)
            elif name in (others.get(_EXTRA) or ()):
                fields[name] = others[_EXTRA].pop(name)
            elif name not in other_names or not self._may_be_unset:
                fields[name] = _default(field, fields)
                if fields[name] is _ABSENT:
                    raise self._lacks(name)
        return self._make(fields, others)

    def _lacks(self, name: str) -> UnreadableError:
        return UnreadableError(
            f"instances of {self._cls.__name__} from before it had the field {name!r}. Give that "
            "field a default"
        )


def _default(field: Any, earlier: dict[str, Any]) -> Any:
    """Return a new default value for a dataclass's, struct's or model's field, or `_ABSENT`."""
    if type(field.default).__name__ == "FieldInfo":  # in a Pydantic dataclass
        field = field.default
    if getattr(field, "default_factory_takes_validated_data", False):
        return field.default_factory(earlier)
    if callable(field.default_factory):
        return field.default_factory()
    if (
        field.default is msgspec.NODEFAULT
        or type(field.default).__name__ == "PydanticUndefinedType"
    ):
        return _ABSENT
    return field.default if isinstance(field.default, Hashable) else copy.deepcopy(field.default)


def _restore(instance: Any, others: dict[str, Any], put: Callable[[str, Any], None]) -> Any:
    for name, value in others.items():
        if name not in (_EXTRA, _PRIVATE, _GIVEN):
            with suppress(AttributeError):  # the class no longer has a place for it
                put(name, value)
    return instance


def _restore_dict(instance: Any, others: dict[str, Any]) -> Any:
    return _restore(instance, others, lambda name, value: instance.__dict__.update({name: value}))


class _Dataclass(_Record):
    @cached_property
    def _fields(self) -> dict[str, Any]:
        return {field.name: field for field in dataclasses.fields(self._cls)}

    def _attributes(self, instance: Any) -> dict[str, Any]:
        state: Any = object.__getstate__(instance)  # with slots, a pair of dicts
        held = {**(state[0] or {}), **state[1]} if type(state) is tuple else dict(state or {})
        for name in self._fields.keys() - held.keys():  # a default that only the class holds
            with suppress(AttributeError):
                held[name] = getattr(instance, name)
        return held

    def _make(self, fields: dict[str, Any], others: dict[str, Any]) -> Any:
        instance = object.__new__(self._cls)
        for name, value in fields.items():
            object.__setattr__(instance, name, value)
        return _restore(instance, others, partial(object.__setattr__, instance))


class _NamedTuple(_Record):
    _may_be_unset = False

    @cached_property
    def _fields(self) -> dict[str, Any]:
        defaults = self._cls._field_defaults
        return {
            name: dataclasses.field(default=defaults.get(name, _ABSENT))
            for name in self._cls._fields
        }

    def _attributes(self, instance: Any) -> dict[str, Any]:
        return dict(zip(self._fields, instance, strict=True), **getattr(instance, "__dict__", {}))

    def _make(self, fields: dict[str, Any], others: dict[str, Any]) -> Any:
        return _restore_dict(tuple.__new__(self._cls, fields.values()), others)


class _Struct(_Record):
    _may_be_unset = False

    @cached_property
    def _fields(self) -> dict[str, Any]:
        # `msgspec.structs.fields` would fail on an annotation that cannot be resolved.
        names, defaults = self._cls.__struct_fields__, self._cls.__struct_defaults__
        padded = (_ABSENT,) * (len(names) - len(defaults)) + defaults
        return {
            name: dataclasses.field(default_factory=default.factory)
            if type(default).__name__ == "Factory"
            else dataclasses.field(default=default)
            for name, default in zip(names, padded, strict=True)
        }

    def _attributes(self, instance: Any) -> dict[str, Any]:
        return msgspec.structs.asdict(instance) | getattr(instance, "__dict__", {})

    def _make(self, fields: dict[str, Any], others: dict[str, Any]) -> Any:
        instance = self._maker(**fields)
        if self._maker is not self._cls:
            vars(object)["__class__"].__set__(instance, self._cls)  # even if it is frozen
        return _restore_dict(instance, others)

    @cached_property
    def _maker(self) -> Any:
        """The class, or a subclass with no `__post_init__`: only a call can make a struct."""
        if not hasattr(self._cls, "__post_init__"):
            return self._cls
        return type(self._cls)(self._cls.__name__, (self._cls,), {"__post_init__": lambda _: None})


class _Model(_Record):
    @cached_property
    def _fields(self) -> dict[str, Any]:
        return dict(self._cls.model_fields)

    def _attributes(self, instance: Any) -> dict[str, Any]:
        own = {name: getattr(instance, name, None) for name in (_EXTRA, _PRIVATE, _GIVEN)}
        return {**vars(instance), **{name: own[name] for name in own if own[name] is not None}}

    def _make(self, fields: dict[str, Any], others: dict[str, Any]) -> Any:
        instance = object.__new__(self._cls)
        vars(instance).update(fields)
        allowed = self._cls.model_config.get("extra") == "allow"
        extra = others.get(_EXTRA, {} if allowed else None)
        given = {
            name for name in others.get(_GIVEN, fields) if name in fields or name in (extra or ())
        }
        own = {_EXTRA: extra, _PRIVATE: self._private(fields, others), _GIVEN: given}
        for name, value in own.items():
            # A root model has None for these on its class, and must not get them in its dict.
            if value is not None or getattr(self._cls, name) is not None:
                object.__setattr__(instance, name, value)
        return _restore_dict(instance, others)

    def _private(self, fields: dict[str, Any], others: dict[str, Any]) -> dict[str, Any] | None:
        declared, stored = self._cls.__private_attributes__, others.get(_PRIVATE) or {}
        if not declared:
            return None
        held = {
            name: stored[name] if name in stored else _default(attribute, fields)
            for name, attribute in declared.items()
        }
        return {name: value for name, value in held.items() if value is not _ABSENT}
