"""The columns that a file has in its folders' names, as in "year=2024/site=north"."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from streamtable import Error
from streamtable.adapters.files.columns import Sample
from streamtable.adapters.files.options import ReadOptions
from streamtable.connect import Field, Schema, brief

_NULLS = ("__HIVE_DEFAULT_PARTITION__", "NULL")


class Partitions:
    """The folders of a table's files. Their values are read as the cells of a CSV file are."""

    def __init__(self, paths: list[Path], options: ReadOptions) -> None:
        self._cells: dict[str, list[str]] = {}
        for folder in dict.fromkeys(path.parent for path in paths):
            for name, cell in _cells_of(folder).items():
                self._cells.setdefault(name, []).append(cell)
        nulls = _NULLS + (options.null_values or ())
        self._sample = Sample(self._cells, replace(options, null_values=nulls, decimal="."))

    @property
    def names(self) -> Collection[str]:
        """The columns."""
        return self._cells.keys()

    def kinds(self) -> dict[str, type]:
        """Return each column's type."""
        return {name: self._sample.kind(name) for name in self._cells}

    def values(self, path: Path, wanted: Schema) -> dict[str, Any]:
        """Return a file's values in those of the columns that are wanted."""
        cells = _cells_of(path.parent).items()
        return {n: self._value(path, n, cell, wanted[n]) for n, cell in cells if n in wanted}

    def _value(self, path: Path, name: str, cell: str, field: Field) -> Any:
        try:
            return self._sample.reader(name, field)([cell])[0]
        except ValueError:
            raise Error(
                f"The folder of {path} gives {name!r} the value {brief(cell)}, which does not fit "
                f"the type {field.type.__name__}. Set another in schema=, or narrow the glob."
            ) from None


def _cells_of(folder: Path) -> dict[str, str]:
    pairs = (part.split("=") for part in folder.parts if part.count("=") == 1)
    return {unquote(name): unquote(cell) for name, cell in pairs if name}
