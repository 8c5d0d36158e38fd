"""JSON objects of which a job reads only some keys, decoded without the others."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, TypeAlias

import msgspec

# For each key: the keys read within it or their `Parts`, the type that it is cast to, or `object`.
Wanted: TypeAlias = Mapping[str, "Wanted | type"]

_NO_OBJECT: Any = list | str | int | float | bool | None
# What msgspec takes for these is what a cast would give. Null is left out, or "null" would pass for
# it. The float that nothing fits keeps "0.99999999999999999999" from being rounded to an integer.
_ANNOTATIONS = {
    object: Any,
    float: float,
    int: int | Annotated[float, msgspec.Meta(gt=0, lt=0)],
}


class Parts(msgspec.Struct, gc=False):
    """Stands for such an object, from a decoder to the first steps of a kernel and no further.

    Attributes:
        places: For each key, its attribute and what that holds: `Parts`, or as in `Wanted`.
    """

    places: ClassVar[Mapping[str, tuple[str, type]]]

    def __setitem__(self, key: str, value: object) -> None:
        if key in self.places:
            setattr(self, self.places[key][0], value)


@dataclass(frozen=True)
class Picks:
    """The classes that a source's records may have in place of dicts.

    Attributes:
        columns: Those of nested columns.
        row: That of an open table's row itself, if no step keeps the row.
    """

    columns: Mapping[str, type[Parts]] = field(default_factory=dict)
    row: type[Parts] | None = None


def define_parts(wanted: Wanted) -> type[Parts]:
    """Return the class that has just what is wanted."""
    places = {
        key: (f"p{at}", kind if isinstance(kind, type) else define_parts(kind))
        for at, (key, kind) in enumerate(wanted.items())
    }
    return msgspec.defstruct(  # type: ignore[return-value]
        "Parts",
        [
            (attribute, _ANNOTATIONS.get(kind) or or_other(kind), None)
            for attribute, kind in places.values()
        ],
        bases=(Parts,),
        rename={attribute: key for key, (attribute, _) in places.items()},
        namespace={"places": places},
    )


def or_other(parts: type) -> Any:
    """Return the annotation of any JSON value, with `parts` in place of an object."""
    return parts | _NO_OBJECT


def shown(value: Any) -> Any:
    """Return a value as users see it."""
    if not isinstance(value, Parts):
        return value
    items = zip(value.places, msgspec.structs.astuple(value), strict=True)
    return {key: shown(item) for key, item in items if item is not None}
