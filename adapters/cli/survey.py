"""What can be told of a source's columns from its first rows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from streamtable.adapters.cli import paths
from streamtable.adapters.cli.paths import Path
from streamtable.connect import Row, column_type

_ROWS_FOR_COLUMNS = 2000
_DEEPEST, _LONGEST_TUPLE = 5, 20


@dataclass(frozen=True)
class Column:
    """A column or a nested field. `values` are those that are not null, in `share` of the rows."""

    path: Path
    values: list[Any]
    share: float

    @property
    def name(self) -> str:
        """Its path, as `--event-time` takes it."""
        return paths.spell(self.path)

    @property
    def types(self) -> list[str]:
        """The names of its values' types."""
        return list(dict.fromkeys(column_type(type(value)).__name__ for value in self.values))


def columns_of(rows: list[Row]) -> list[Column]:
    """Return the columns and nested fields of a sample of the rows."""
    sample = rows[: _ROWS_FOR_COLUMNS // 2]
    rest = rows[len(sample) :]
    sample += rest[:: len(rest) // len(sample) + 1]
    found: dict[Path, list[Any]] = defaultdict(list)
    for row in sample:
        for name, whole in row.items():
            for path, value in _fields(whole, (str(name),)):
                found[path] += [] if value is None else [value]
    return [Column(path, values, len(values) / len(sample)) for path, values in found.items()]


def holds_records(value: object) -> bool:
    """Tell whether a value is a list of objects or of lists, rather than the fields of one."""
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict | list)


def _fields(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    deeper = len(path) < _DEEPEST
    if deeper and isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _fields(inner, (*path, str(name)))
        return
    yield path, value
    if deeper and isinstance(value, list) and len(value) <= _LONGEST_TUPLE:
        for place, inner in enumerate(() if holds_records(value) else value):
            yield from _fields(inner, (*path, place))
