"""What the values of pandas, pyarrow and NumPy are made of, for a `Codec`.

Each tag, and the items under it, are part of the storage format. A library is imported only to
read its values: whoever has one to write has imported it already.
"""

import sys
from datetime import UTC
from typing import Any

from streamtable.state.kinds import Kind, join_zone, split_zone, unstorable
from streamtable.types.errors import require

_PLAIN_DTYPES = "biufcmMSU"  # numbers, times and text, whose bytes are all there is to them


def _pandas() -> Any:
    return require("pandas", "pandas")


def _numpy() -> Any:
    return require("numpy", "pandas")


def _ticks(value: Any) -> list[Any]:
    return [int(value.asm8.view("i8")), value.unit]


def _join_timestamp(items: list[Any]) -> Any:
    ticks, unit, zone = items
    moment = _pandas().Timestamp(_numpy().datetime64(ticks, unit))
    return moment if zone is None else moment.tz_localize(UTC).tz_convert(join_zone(zone))


def _split_array(value: Any) -> list[Any]:
    array = sys.modules["numpy"].asarray(value)
    if array.dtype.kind not in _PLAIN_DTYPES:
        raise unstorable(value)
    return [array.dtype.str, array.shape, array.tobytes()]


def _join_array(items: list[Any]) -> Any:
    dtype, shape, data = items
    return _numpy().frombuffer(data, dtype).reshape(shape).copy()


# By the module and the name under which the class is public.
LIBRARY_KINDS = {
    ("pandas", "Timestamp"): Kind(
        "pandas timestamp", lambda moment: [*_ticks(moment), split_zone(moment)], _join_timestamp
    ),
    ("pandas", "Timedelta"): Kind(
        "pandas timedelta", _ticks, lambda items: _pandas().Timedelta(_numpy().timedelta64(*items))
    ),
    ("pandas.api.typing", "NaTType"): Kind("pandas nat", lambda _: (), lambda _: _pandas().NaT),
    ("pandas.api.typing", "NAType"): Kind("pandas na", lambda _: (), lambda _: _pandas().NA),
    ("pyarrow", "MonthDayNano"): Kind(
        "arrow interval", iter, lambda items: require("pyarrow", "arrow").MonthDayNano(items)
    ),
    ("numpy", "ndarray"): Kind("numpy array", _split_array, _join_array),
    ("numpy", "generic"): Kind("numpy scalar", _split_array, lambda items: _join_array(items)[()]),
}


def library_kind(cls: type) -> Kind | None:
    """Return how to store values of `cls`, if it is one of those libraries' own."""
    for (module, name), kind in LIBRARY_KINDS.items():
        if cls is getattr(sys.modules.get(module), name, None):
            return kind
    if cls.__module__ == "numpy" and issubclass(cls, sys.modules["numpy"].generic):
        return LIBRARY_KINDS["numpy", "generic"]
    return None
