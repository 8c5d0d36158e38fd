"""A table, or what has changed in it, as patches: each small enough to be decoded at once.

Applied in order, they give the same entries in the same order as the table has. No key is ever
compared in its stored form, where 1.0 and 1.00 would differ.
"""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any, TypeAlias

from streamtable.state.containers import Marks
from streamtable.state.contents import Content
from streamtable.state.pauses import in_parts

# The keys that lead to a dict, what to do in it, and the keys and values to do that with.
Patch: TypeAlias = tuple[tuple[Any, ...], int, list[Any], list[Any]]
Data: TypeAlias = dict[Any, Any]

SET, MOVE_TO_END, REMOVE = range(3)

_LARGEST_DICT_AS_VALUE = 64


def of_all(data: Data, content: Content, changing: bool = False) -> Iterator[Patch]:
    """Yield the patches that make a table, which may be `changing` between two of them."""
    return _setting((), SET, data, list(data) if changing else data, content, changing)


def of_marked(
    data: Data, content: Content, marks: Marks, path: tuple[Any, ...] = ()
) -> Iterator[Patch]:
    """Yield the patches that bring a table up to date."""
    if marks.everything:
        yield path[:-1], SET, [path[-1]], [{}]
        yield from _setting(path, SET, data, data, content)
        return
    inside = {
        key: inner
        for key, inner in marks.inside.items()
        if key in data and key not in marks.keys and _is_large(data[key], content)
    }
    small = {key: None for key in marks.inside if key not in inside}
    whole = marks.keys | small if small else marks.keys
    # Keys that are new, or have gone and come again, are all among the dict's last.
    last = takewhile(lambda key: key in whole or key in inside, reversed(data))
    newest = {key: None for key in last if key in whole}
    others = [key for key in whole if key not in newest]
    for keys in in_parts(key for key in others if key not in data):
        yield path, REMOVE, keys, []
    yield from _setting(path, SET, data, others, content)
    yield from _setting(path, MOVE_TO_END, data, reversed(newest), content)
    for key, inner in inside.items():
        assert content.inner is not None
        yield from of_marked(data[key], content.inner, inner, (*path, key))


def apply(table: Data, patch: Patch) -> None:
    """Change a table, whose values are still plain data, as a patch says."""
    path, action, keys, values = patch
    for key in path:
        table = table.setdefault(key, {})
    if action != SET:
        for key in keys:
            table.pop(key, None)
    if action != REMOVE:
        table.update(zip(keys, values, strict=True))


def _is_large(value: Data, content: Content) -> bool:
    """Tell whether a dict that is a value gets patches of its own. One of dicts always does."""
    assert content.inner is not None
    return content.inner.inner is not None or len(value) > _LARGEST_DICT_AS_VALUE


def _setting(
    path: tuple[Any, ...],
    action: int,
    data: Data,
    keys: Iterable[Any],
    content: Content,
    changing: bool = False,
) -> Iterator[Patch]:
    inner = content.inner
    for part in in_parts(key for key in keys if key in data):
        values, large = [data[key] for key in part], {}
        if inner is not None:
            for at, value in enumerate(values):
                if _is_large(value, content):
                    large[part[at]], values[at] = value, {}
        yield path, action, part, values if content.dump is None else [*map(content.dump, values)]
        for key, value in large.items():
            assert inner is not None
            inner_keys = list(value) if changing else value
            yield from _setting((*path, key), SET, value, inner_keys, inner, changing)
