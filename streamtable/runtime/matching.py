"""Says which stored source, step and sink each of a job's is. It never guesses between two."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import msgspec

from streamtable.plan.meanings import goes_by_name
from streamtable.runtime.outline import aggregates_of
from streamtable.state.manifest import Manifest, Sink, Source, Step, Ways
from streamtable.state.pairing import Likeness, Pairs, pair_up
from streamtable.state.refits import refit_rows

# The values of these types go with each other, as keys, in totals and in the code for either.
_KINDRED = {"int", "float"}


def match_sources(olds: Sequence[Source], news: Sequence[Source]) -> Pairs:
    """Pair sources by name, or else by what they are and what is made of their rows."""

    def used_alike(detail: int) -> Likeness[Source]:
        return lambda old, new: old.uses[detail : detail + 1] == new.uses[detail : detail + 1]

    def same_columns(old: Source, new: Source) -> bool:
        return set(old.columns or ()) == set(new.columns or ())

    def has_no_position(old: Source, _: Source) -> bool:
        return old.shown is None

    labelled, moved = _all(_may_be, _same("cls", "label")), _same("name", "cls")
    twins = _all(labelled, same_columns)
    return pair_up(
        olds,
        news,
        [
            _named_alike,
            _all(twins, used_alike(0), _same("sinks")),
            *(_all(twins, used_alike(detail)) for detail in range(3)),
        ],
        [
            twins,
            _all(labelled, used_alike(2), _same("sinks")),
            _all(labelled, used_alike(2)),
            labelled,
            _all(moved, used_alike(0)),
            _all(moved, used_alike(2)),
            _all(moved, same_columns),
            moved,
            _all(_same("name"), has_no_position, same_columns, used_alike(0)),
        ],
    )


def retyped_columns(old: Source, new: Source) -> list[str]:
    """Return the columns whose new values would not go with the stored ones."""
    then, now = old.columns or {}, new.columns or {}
    kinds = {name: {then[name], now[name]} for name in now if name in then}
    return [
        name
        for name, both in kinds.items()
        if len(both - {"object", "NoneType"}) > 1 and both != _KINDRED
    ]


def in_new_places(stored: Manifest, sources: Pairs) -> Manifest:
    """Return a manifest whose ways go by the new job's sources. Those that are gone are below 0."""
    places = {old: new for new, old in sources.olds.items()}

    def moved(ways: Ways) -> Ways:
        return {places.get(source, -1 - source): way for source, way in ways.items()}

    def with_ways(part: Any, **more: Any) -> Any:
        return msgspec.structs.replace(part, rows=moved(part.rows), exact=moved(part.exact), **more)

    steps = [
        with_ways(
            step,
            inputs=list(map(with_ways, step.inputs)),
            clocks=[[(moved(a), moved(b)) for a, b in port] for port in step.clocks],
        )
        for step in stored.steps
    ]
    return Manifest(stored.sources, steps, list(map(with_ways, stored.sinks)), stored.taken)


def match_steps(olds: Sequence[Step], news: Sequence[Step]) -> Pairs:
    """Pair the steps that keep state, where their kinds, keys and windows are the same."""

    def same_aggregates(old: Step, new: Step) -> bool:
        return aggregates_of(old) == aggregates_of(new)

    def shares_an_aggregate(old: Step, new: Step) -> bool:
        return not set(aggregates_of(old)).isdisjoint(aggregates_of(new))

    kind = _all(
        lambda old, _: old.role == "state", _same("role", "identity"), _may_be, _keeps_sides
    )
    exact, related = _all(kind, _same("exact")), _all(kind, _share_rows, _share_each_stream)
    twins = _all(exact, same_aggregates, _same("ttl"))
    return pair_up(
        olds,
        news,
        [
            _all(kind, _named_alike),
            _all(twins, _same("name", "sinks", "feeds", "forms")),
            _all(twins, _same("name", "sinks")),
            _all(twins, _same("name")),
        ],
        [
            twins,
            _all(exact, shares_an_aggregate),
            exact,
            _all(related, shares_an_aggregate),
            _all(related, _same("name")),
            related,
        ],
    )


def match_changes(olds: Sequence[Step], news: Sequence[Step]) -> Pairs:
    """Pair the steps that give a table's changes, whose readers have had its rows so far."""
    kind = _all(lambda old, _: old.role == "changes", _same("role"))
    exact, related = _all(kind, _same("exact")), _all(kind, _share_rows)
    readers = [_same("sinks", "feeds", "forms"), _same("sinks", "feeds"), _share_state]
    readers += [_same("sinks"), _all()]
    return pair_up(olds, news, [_all(rows, r) for r in readers for rows in (exact, related)], [])


def match_others(olds: Sequence[Step], news: Sequence[Step]) -> Pairs:
    """Pair the steps with no state of their own that are just alike. The rest lose nothing."""

    def same_times(old: Step, new: Step) -> bool:
        return [one.timing for one in old.inputs] == [one.timing for one in new.inputs]

    def same_forms(old: Step, new: Step) -> bool:
        refits = (refit_rows(old.forms[name], form) for name, form in new.forms.items())
        return old.forms.keys() == new.forms.keys() and not any(r.alters for r in refits)

    kind = _all(lambda old, _: old.role in ("copy", "passing"), _same("role", "identity", "exact"))
    alike = _all(kind, same_times, same_forms)
    in_place = _all(alike, _same("label", "clocks"))
    tests = [_all(in_place, _same("sinks", "feeds")), in_place, alike]
    pairs = pair_up(olds, news, tests, [])
    for was, at in pairs.contested:  # where the meanings tell all, any of them will do
        if not any(map(goes_by_name, _meanings_in(news[at]))) and "output" not in news[at].forms:
            pairs.olds.setdefault(at, was)
    return pairs


def match_sinks(olds: Sequence[Sink], news: Sequence[Sink]) -> Pairs:
    """Pair sinks by their labels. One with no position may also go by the rows that it gets."""
    labelled = _same("cls", "label")
    renamed = _all(lambda old, _: old.shown is None, _same("cls"))
    return pair_up(
        olds,
        news,
        [_all(labelled, _same("exact", "form")), _all(labelled, _same("exact"))],
        [
            _all(labelled, _share_rows),
            _all(labelled, lambda old, _: old.shown is not None),
            _all(renamed, _same("exact")),
            _all(renamed, _share_rows),
        ],
    )


def overlap(first: Ways, second: Ways) -> bool:
    """Tell whether some rows come from the same source in the same way."""
    return not first.items().isdisjoint(second.items())


def _share_rows(old: Step | Sink, new: Step | Sink) -> bool:
    return overlap(old.rows, new.rows)


def _share_each_stream(old: Step, new: Step) -> bool:
    sides = zip(old.inputs, new.inputs, strict=True)
    return all(now.updating or overlap(then.rows, now.rows) for then, now in sides)


def _share_state(old: Step, new: Step) -> bool:
    return not set(old.feeds).isdisjoint(new.feeds)


def _keeps_sides(old: Step, new: Step) -> bool:
    """Tell whether no input of a join has gone over to its other side."""
    return not any(
        (then.exact != now.exact == other.exact)
        or (overlap(other.rows, now.rows) and not overlap(then.rows, now.rows))
        for then, now, other in zip(old.inputs, new.inputs, reversed(old.inputs), strict=True)
    )


def _meanings_in(step: Step) -> list[str]:
    held = (meaning for form in step.forms.values() for _, meaning in form.columns)
    return [*step.exact.values(), *held]


def _named_alike(old: Source | Step, new: Source | Step) -> bool:
    return old.name is not None and old.name == new.name


def _may_be(old: Source | Step, new: Source | Step) -> bool:
    return old.name is None or new.name is None or old.name == new.name


def _same(*fields: str) -> Likeness[Any]:
    values = attrgetter(*fields)
    return lambda old, new: values(old) == values(new)


def _all(*tests: Callable[[Any, Any], object]) -> Likeness[Any]:
    return lambda old, new: all(test(old, new) for test in tests)
