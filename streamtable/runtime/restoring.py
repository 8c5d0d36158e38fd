"""Gives a new job's operators their stored state. All of this blocks."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import msgspec

from streamtable.codegen.accumulators import TOTALS
from streamtable.codegen.progress import Port
from streamtable.expr.tree import Column
from streamtable.operators.base import Operator
from streamtable.operators.tables.base import TableOperator
from streamtable.plan.base import Time
from streamtable.plan.flow import Scan
from streamtable.plan.groups import of_last_row
from streamtable.runtime.matching import overlap
from streamtable.runtime.outline import Outline, totals_of
from streamtable.runtime.upgrades import Carried, Comparison
from streamtable.state import format_1
from streamtable.state.codec import Codec
from streamtable.state.logs import replay
from streamtable.state.manifest import Chain, Step, Ways
from streamtable.state.refits import refit_rows, refit_totals
from streamtable.state.sharing import sharing_the_gil
from streamtable.state.store import Store
from streamtable.types.errors import PlanError
from streamtable.types.timestamps import END, START

_TTL_CONTAINERS = ("expires", "expires timers")

# A clock's `rows` and `exact`, and its stored times.
Clock = tuple[Ways, Ways, tuple[Any, ...]]


def restore_steps(
    comparison: Comparison, store: Store, codec: Codec, now: int
) -> list[dict[str, list[Chain]]]:
    """Restore each step. Return, for each, the chains of the tables that are still as stored."""
    clocks = [
        (rows, exact, times)
        for step in comparison.stored.steps
        for port, stored in zip(step.clocks, codec.loads(step.times), strict=True)
        for (rows, exact), times in zip(port, stored[1:], strict=True)
    ]
    outline, chains, claimed = comparison.outline, [], set[int]()
    for (_, operator), new, carried in zip(
        outline.steps, outline.manifest.steps, comparison.steps, strict=True
    ):
        old, unchanged = carried.old, {}
        reads_anew = any(comparison.sources[at] is None for at in new.rows)
        own = [[(START, START)]] * len(operator.ports) if old is None else codec.loads(old.times)
        for side, (port, times) in enumerate(zip(operator.ports, own, strict=True)):
            if old is None or old.clocks[side] != new.clocks[side]:
                times = [times[0], *(_times_of(clock, clocks) for clock in new.clocks[side])]
            if old is not None and old.inputs[side].time != new.inputs[side].time:
                times = [(END if times[0][0] == END else START, START), *times[1:]]
            _restore_port(port, times, old is not None and (old.rows != new.rows or reads_anew))
        if old is not None and not carried.afresh:
            _restore_state(operator, old, new, carried, store, codec, now)
            as_stored = not (carried.refitted or carried.refilled) and old.ttl == new.ttl
            unchanged = old.tables if as_stored and id(old) not in claimed else {}
            claimed.add(id(old))
        chains.append(unchanged)
    return chains


def gained_in_format_1(checkpoint: format_1.Checkpoint, outline: Outline) -> set[str]:
    """Return the columns that a job has now because Parquet gives those of all files and folders.

    The releases that wrote format 1 gave only those of the first file.
    """
    scans = (node for node in outline.nodes if isinstance(node, Scan))
    later = {name for scan in scans for name in getattr(scan.source, "later_columns", ())}
    outputs = (item for node in outline.nodes for item in getattr(node, "outputs", {}).items())
    made = {name for name, term in outputs if term not in (Column(name), of_last_row(name))}
    stored = {name for names in checkpoint.columns for name in names or ()}
    return (later | {f"{name}_right" for name in later}) - made - stored


def check_format_1(checkpoint: format_1.Checkpoint, outline: Outline, path: str) -> None:
    """Refuse a store of format 1 unless the query is the very one that made it."""

    def changed(how: str) -> PlanError:
        return PlanError(
            f"The query has changed since the checkpoint in {path}: {how}. That store is from an "
            "earlier streamtable, and does not say what its state means. Nothing has been "
            "overwritten. Run the old query once with this version, and then the new one; or pass "
            "another checkpoint= to start afresh."
        )

    gained = gained_in_format_1(checkpoint, outline)
    steps = zip(format_1.fingerprints(outline.nodes, gained), map(str, outline.nodes), strict=True)
    for (then, was), (now, shown) in zip_longest(
        checkpoint.steps, steps, fillvalue=("", "nothing")
    ):
        if then != now:
            raise changed(
                f"the options of {shown} differ" if was == shown else f"{was} has become {shown}"
            )
    for vertex, before in zip(outline.vertices, checkpoint.columns, strict=True):
        after = None if vertex.output.columns is None else list(vertex.output.columns)
        if vertex.operator is not None and before != (
            after and [n for n in after if n not in gained]
        ):
            raise changed(f"the columns of {vertex.node} were {before} and are now {after}")
    if len(checkpoint.sinks) != sum(bool(use.vertices) for use in outline.uses):
        raise changed("a sink or an on_late has been added or removed")


def restore_format_1(checkpoint: format_1.Checkpoint, outline: Outline) -> None:
    """Restore each step from a store that `check_format_1` has passed."""
    gained = gained_in_format_1(checkpoint, outline)
    for (vertex, operator), step in zip(outline.steps, outline.manifest.steps, strict=True):
        refits = {}
        for name, form in step.forms.items():
            columns = tuple(column for column in form.columns if column[0] not in gained)
            lacking = msgspec.structs.replace(form, columns=columns)
            if lacking != form and (convert := refit_rows(lacking, form).convert):
                refits[name] = convert
        if step.totals and (totals := totals_of(operator)):
            kept = (one for one in step.totals.aggregates if one.used_by not in gained)
            old = msgspec.structs.replace(step.totals, aggregates=tuple(kept), lacks_at=None)
            if convert := refit_totals(old, step.totals, totals.empty).convert:
                refits[TOTALS] = convert
        format_1.restore(vertex.node, operator.state, checkpoint.stages[vertex.number - 1], refits)


def _restore_state(
    operator: Operator[Any],
    old: Step,
    new: Step,
    carried: Carried,
    store: Store,
    codec: Codec,
    now: int,
) -> None:
    left_out = () if old.ttl == new.ttl else _TTL_CONTAINERS
    stored = codec.loads(old.cells)
    for name, chains in old.tables.items():
        if name not in left_out:
            stored[name] = replay(store.frames(chains), codec)
    if "cause" in stored and old.inputs[0].time != new.inputs[0].time:
        stored["cause"] = START
    if not _spellings(old) <= _spellings(new):
        stored["types"] = {}  # they go by the aggregates' spelling, which a new one may share
    stored |= {f"input {side}": port.dump() for side, port in enumerate(operator.ports)}
    # Options such as ttl come with containers of their own.
    exactly = (old.ttl, old.exact) == (new.ttl, new.exact)
    for _ in sharing_the_gil(operator.state.restoring(stored, carried.refits, exactly)):
        pass
    operator.restored()
    if carried.refitted:
        operator.refitted()
    if carried.refilled and isinstance(operator, TableOperator):
        operator.keep_streams_only()
    if left_out:
        reached = max(port.reached for port in operator.ports)
        by_clock = any(port.shape.time is Time.ARRIVAL for port in operator.ports)
        operator.start_lives(now if by_clock or reached == START else reached)


def _spellings(step: Step) -> set[tuple[str, str]]:
    return {(one.label, one.meaning) for one in step.totals.aggregates} if step.totals else set()


def _restore_port(port: Port, times: Sequence[tuple[Any, ...]], has_new_sources: bool) -> None:
    watermark, reached = times[0]
    port.load(
        [(reached if has_new_sources and watermark == END else watermark, reached), *times[1:]]
    )
    port.restored = True


def _times_of(clock: tuple[Ways, Ways], stored: Sequence[Clock]) -> tuple[Any, ...]:
    """Return the times of the same clock, or else of the furthest on that had other filters."""
    rows, exact = clock
    same = [times for _, theirs, times in stored if theirs == exact]
    related = [times for theirs, _, times in stored if overlap(theirs, rows)]
    return max(same or related, key=lambda times: times[0], default=(START, START))
