"""From the rows and accumulators that one query has stored to those that a changed one keeps."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from streamtable.plan.meanings import digest, goes_by_name
from streamtable.state.contents import Convert
from streamtable.state.manifest import RowForm, Slots, TotalsForm
from streamtable.state.pairing import pair_up
from streamtable.types.timestamps import START


@dataclass
class Refit:
    """The way from an old form to a new one.

    Attributes:
        convert: None if they are the same.
        started: The columns or aggregates that only the new one has.
        dropped: The aggregates that only the old one has.
    """

    convert: Convert | None = None
    started: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)

    @property
    def alters(self) -> bool:
        """Whether anything stored is not just as the new query would have stored it."""
        return bool(self.convert or self.started)


def refit_rows(old: RowForm, new: RowForm, by_name_too: bool = False) -> Refit:
    """Give each column the old one of the same meaning, or else null.

    Args:
        by_name_too: The rows are results already, so a column with no such one keeps its value.
    """
    then, origins, started = dict(old.columns), dict[str, str | None](), []
    same_rest = old.rest is not None and (old.rest == new.rest or by_name_too)
    unnamed = _no_longer_made(old, new) if same_rest and not by_name_too else {}
    wanted = dict(new.columns) | unnamed
    # Whole open rows also have the columns that no step named, which may be renamed now.
    others = sorted({*wanted, *new.gone}.difference(then, old.gone)) if old.whole else ()
    held = then | {name: digest(old.rest, name) for name in others}
    for name, meaning in wanted.items():
        untouched = name not in then and name not in old.gone
        passed_through = untouched and old.rest is not None and digest(old.rest, name) == meaning
        if (origin := _origin(name, held, wanted)) is not None:
            origins[name] = origin
        elif passed_through or (by_name_too and (name in then or old.whole)):
            origins[name] = name
            started += [] if old.whole or name in then else [f"column {name!r}"]
        else:
            origins |= {} if name in unnamed else {name: None}
            started.append(f"column {name!r}")
    if new.whole and not (old.whole and same_rest):
        started.append("the columns that were not read")
    if new.timed and not old.timed:
        started.append("the time")
    renamed = [was for name, was in origins.items() if by_name_too and was and was != name]
    left_out = {*unnamed, *new.gone, *renamed}.difference(origins)
    if (old.packing, old.timed, old.identified) == (new.packing, new.timed, new.identified):
        in_place = list(origins.values()) == list(then if new.packing == "tuple" else origins)
        no_more = _has_no_more(old, new) and left_out.issubset(old.gone)
        if in_place and (new.rest is None or same_rest) and no_more:
            return Refit(None, started)
    keeps_rest = same_rest and new.rest is not None
    return Refit(_row_converter(old, new, origins, left_out if keeps_rest else None), started)


def refit_totals(old: TotalsForm, new: TotalsForm, empty: Sequence[Any]) -> Refit:
    """Give each aggregate the slots of the old one of the same meaning, or else `empty` ones."""

    def same(was: Slots, now: Slots) -> bool:
        return was.meaning == now.meaning

    # Two of users' functions may share a name, and then only their outputs tell them apart.
    pairs = pair_up(
        old.aggregates, new.aggregates, [lambda a, b: same(a, b) and a.used_by == b.used_by], [same]
    ).olds
    started = [now.label for at, now in enumerate(new.aggregates) if at not in pairs]
    dropped = [was.label for at, was in enumerate(old.aggregates) if at not in pairs.values()]
    pairs = {
        at: was
        for at, was in pairs.items()
        if old.aggregates[was].build == new.aggregates[at].build
    }
    unmoved = [pairs.get(at) for at in range(len(new.aggregates))] == [*range(len(old.aggregates))]
    if unmoved and old.lacks_at == new.lacks_at:
        return Refit()
    then, now = _places(old), _places(new)
    moves = [move for at, was in pairs.items() for move in zip(now[at], then[was], strict=True)]
    lacking = sum(1 << at for at in range(len(new.aggregates)) if at not in pairs)
    length = sum(map(len, then)) + (old.lacks_at is not None)

    def convert(state: tuple[Any, ...]) -> tuple[Any, ...]:
        slots = list(empty)
        for to, origin in moves:
            slots[to] = state[origin]
        if new.lacks_at is not None:
            lacks = 0 if old.lacks_at is None else state[old.lacks_at] or 0
            slots[new.lacks_at] = lacking | sum((lacks >> w & 1) << at for at, w in pairs.items())
        return (*slots, *state[length:])

    return Refit(convert, started, dropped)


def _origin(name: str, old: Mapping[str, str], new: Mapping[str, str]) -> str | None:
    """Return the old column that has a new one's values."""
    meaning = new[name]
    same = [other for other, was in old.items() if was == meaning]
    if name in same or not same:
        return name if same else None
    if not goes_by_name(meaning):
        return same[0]
    # Two functions may share a name, so it must be the one column that has been renamed.
    free = [other for other in same if new.get(other) != meaning]
    rivals = [other for other, now in new.items() if now == meaning and other not in same]
    return free[0] if len(free) == len(rivals) == 1 else None


def _no_longer_made(old: RowForm, new: RowForm) -> dict[str, str]:
    """Return the columns of open rows that steps made or dropped, and that now pass through."""
    if not new.whole:
        return {}
    made = [name for name, meaning in old.columns if meaning != digest(old.rest, name)]
    named = {*dict(new.columns), *new.gone}
    return {name: digest(new.rest, name) for name in (*made, *old.gone) if name not in named}


def _places(form: TotalsForm) -> list[range]:
    """Return where each aggregate's slots are."""
    places, start = [], 0
    for aggregate in form.aggregates:
        start += start == form.lacks_at
        places.append(range(start, start + aggregate.count))
        start += aggregate.count
    return places


def _has_no_more(old: RowForm, new: RowForm) -> bool:
    """Tell whether an old dict has no key that a reader of the whole row would not expect."""
    if new.packing == "tuple" or new.rest is not None:
        return True
    return old.rest is None and len(old.columns) == len(new.columns)


def _row_converter(
    old: RowForm, new: RowForm, origins: dict[str, str | None], left_out: Set[str] | None
) -> Callable[[Any], Any]:
    """With `left_out`, the rows are open, and keep all their other columns."""
    names = [name for name, _ in old.columns]
    width = len(names) if old.packing == "tuple" else 1

    def convert(row: Any) -> Any:
        if old.packing == "tuple":
            values = dict(zip(names, row, strict=False))
        else:
            values = row if old.packing == "dict" else row[0]
        made = {} if left_out is None else {n: v for n, v in values.items() if n not in left_out}
        made |= {name: None if was is None else values.get(was) for name, was in origins.items()}
        if new.packing == "dict":
            return made
        if new.identified:
            hidden = row[-1:]
        else:
            hidden = () if not new.timed else row[width:] if old.timed else (START, START)
        return (*(made.values() if new.packing == "tuple" else [made]), *hidden)

    return convert
