"""The one type that a Parquet column takes, when its parts were written with several."""

from typing import Any

from streamtable.connect import UnfitValueError, require

_INTEGER_DIGITS = 20
_UNITS = ("s", "ms", "us", "ns")


def wider(one: Any, other: Any) -> Any:
    """Return an Arrow type for the values of both, or raise `UnfitValueError`.

    Only a cast can tell whether they all fit: a long integer as a float, or a far date in
    nanoseconds.
    """
    arrow = require("pyarrow", "arrow")
    types, pair = arrow.types, (one, other)

    def both(*tests: Any) -> bool:
        return all(any(test(kind) for test in tests) for kind in pair)

    if one == other or types.is_null(other):
        return one
    if types.is_null(one):
        return other
    if both(types.is_integer):
        return arrow.int64()
    if both(types.is_integer, types.is_floating):
        return arrow.float64()
    if both(types.is_integer, types.is_decimal):
        scale = max(getattr(kind, "scale", 0) for kind in pair)
        digits = scale + max(
            kind.precision - kind.scale if types.is_decimal(kind) else _INTEGER_DIGITS
            for kind in pair
        )
        if digits <= 76:
            return (arrow.decimal128 if digits <= 38 else arrow.decimal256)(digits, scale)
    if both(types.is_timestamp, types.is_date):
        zones = {kind.tz for kind in pair if getattr(kind, "tz", None)}
        named = {zone for zone in zones if zone[0] not in "+-"} or zones
        return arrow.timestamp(_finer(pair), "UTC" if len(named) > 1 else next(iter(named), None))
    if both(types.is_duration):
        return arrow.duration(_finer(pair))
    if both(types.is_list):
        return arrow.list_(wider(one.value_type, other.value_type))
    if both(types.is_map, arrow.list_(arrow.null()).equals):  # a part had only empty maps
        if not both(types.is_map):
            return one if types.is_map(one) else other
        keys, items = wider(one.key_type, other.key_type), wider(one.item_type, other.item_type)
        return arrow.map_(keys, items)
    if both(types.is_struct):
        fields: dict[str, Any] = {}
        for field in [*one, *other]:
            fields[field.name] = wider(fields.get(field.name, field.type), field.type)
        return arrow.struct(fields)
    raise UnfitValueError(f"it has both {one} and {other}")


def widened(column: Any, kind: Any) -> Any:
    """Return a column in a type that `wider` gave, or raise `UnfitValueError`."""
    arrow = require("pyarrow", "arrow")
    try:
        try:
            return column.cast(kind)
        except (arrow.ArrowNotImplementedError, arrow.ArrowTypeError):  # a struct lacks a field
            return arrow.array(column.to_pylist(), kind)
    except (arrow.ArrowException, OverflowError) as error:
        raise UnfitValueError(str(error)) from None


def _finer(kinds: tuple[Any, Any]) -> str:
    return max((getattr(kind, "unit", "us") for kind in kinds), key=_UNITS.index)
