"""The way to a value in a row, as `--event-time` spells it: `data[].T` or `column_2[0]`."""

import json
import re
from typing import Any, TypeAlias

from streamtable.connect import Row

# A column, and then keys, places in lists, and EACH for every element of a list.
Path: TypeAlias = tuple[str | int | None, ...]

EACH = None

_STEP = re.compile(r'\.(?P<key>[^.\[\]]+)|\.?\[(?P<inner>[0-9]{0,9}|"(?:[^"\\]|\\.)*")\]')
_PLAIN_KEY = re.compile(r"[^.\[\]]+")


def parse(text: str) -> Path:
    """Return the path that `spell` writes so. Any other text is names between dots."""
    steps = list(_STEP.finditer(f".{text}"))
    if "".join(step[0] for step in steps) == f".{text}":
        try:
            path = tuple(step["key"] or json.loads(step["inner"] or "null") for step in steps)
        except ValueError:
            pass
        else:
            if isinstance(path[0], str):
                return path
    return tuple(text.split("."))


def spell(path: Path, quote_last: bool = False) -> str:
    """Write a path. A key is in brackets and quotes only if it must be, or is asked to be."""
    text = ""
    for number, step in enumerate(path, 1):
        plain = not (quote_last and number == len(path))
        if isinstance(step, str) and _PLAIN_KEY.fullmatch(step) and step.isprintable() and plain:
            text += f".{step}"
        else:
            text += "[]" if step is EACH else f"[{json.dumps(step)}]"
    return text.removeprefix(".")


def split(path: Path) -> tuple[list[Path], Path]:
    """Return the lists to take apart in turn, and the rest, each as a path in the rows by then."""
    lists = []
    while EACH in path:
        at = path.index(EACH)
        lists.append(path[:at])
        path = (element_column(path[:at]), *path[at + 1 :])
    return lists, path


def element_column(path: Path) -> str:
    """Return the column that gets each element of this list: the last name on the way to it."""
    return next(step for step in reversed(path) if isinstance(step, str))


def value_at(row: Row, path: Path) -> Any:
    """Return the value at a path without EACH, or None, as a query would."""
    value: Any = row
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value
