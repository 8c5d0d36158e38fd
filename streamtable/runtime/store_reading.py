"""What a job, `plan_upgrade` and `inspect_store` share in their use of a store."""

import asyncio
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from streamtable.expr import tree
from streamtable.plan.base import Node
from streamtable.plan.flow import Output, Scan
from streamtable.plan.groups import Process
from streamtable.plan.regions import terms_of
from streamtable.runtime.graph import build_graph
from streamtable.runtime.options import Options
from streamtable.runtime.outline import Outline
from streamtable.runtime.restoring import check_format_1
from streamtable.runtime.sink_uses import sink_uses
from streamtable.runtime.upgrades import Comparison, Upgrade
from streamtable.state.codec import Codec, UnreadableError
from streamtable.state.declared import UnfitStateError
from streamtable.state.hints import classes_in
from streamtable.state.manifest import Manifest, Sink, Source
from streamtable.state.store import Store
from streamtable.state.user_types import kinds_for
from streamtable.types.errors import Error, PlanError, brief, hide_secrets


def codec_for(nodes: Sequence[Node], listed: Iterable[type]) -> Codec:
    """Return a codec that knows the listed classes, and those in a plan's schemas and constants."""
    hints: list[object] = [*listed]
    for node in nodes:
        fields = (getattr(node, "schema", None) or {}).values()
        hints += [hint for field in fields for hint in field.declared]
        parts = (part for term in terms_of(node) for part in term.walk())
        hints += [type(part.value) for part in parts if isinstance(part, tree.Literal)]
        hints += [node.cls] if isinstance(node, Process) and isinstance(node.cls, type) else []
    return Codec(kinds_for(classes_in(hints)))


async def compared(stored: Manifest, outline: Outline, store: Store, codec: Codec) -> Comparison:
    """Set a stored job beside a new one."""

    async def owns(at: int, old: Sink) -> bool:
        ask = getattr(outline.uses[at].sink, "owns", None)
        return ask is not None and bool(await ask(codec.loads(old.position)))

    async def fits(at: int, old: Source) -> bool:
        scan = outline.sources[at].node
        assert isinstance(scan, Scan)
        position = codec.loads(old.progress)[0]
        try:
            if (verify := getattr(scan.source, "verify", None)) is not None:
                await verify(position)
        except Error:
            return False
        return True

    comparison = await asyncio.to_thread(Comparison, stored, outline, store.path)
    await comparison.check_sources(fits)
    await comparison.match_sinks(owns)
    return comparison


async def planned_upgrade(
    path: str | os.PathLike[str], outputs: Sequence[Output], options: Options
) -> Upgrade:
    """Return what a job would do with a store, which is only read."""
    vertices = build_graph(outputs, options.shows_bad_rows, checkpointed=True)
    outline, store = Outline(vertices, sink_uses(vertices, options.error_sink)), Store(path)
    stored = await asyncio.to_thread(store.peek)
    steps = [step.title for step in outline.manifest.steps if step.role == "state"]
    if stored is None:
        return Upgrade(started=steps)
    if not isinstance(stored, Manifest):
        check_format_1(stored, outline, store.path)
        return Upgrade(kept=steps)
    with reading(store):
        codec = codec_for(outline.nodes, options.types)
        return (await compared(stored, outline, store, codec)).upgrade


def shown_position(position: object, owner: object = None) -> str | None:
    """Return a position for people, in the words of its source or sink if that has any."""
    describe = getattr(owner, "describe_position", brief)
    return None if position is None else hide_secrets(str(describe(position)))


@contextmanager
def reading(store: Store) -> Iterator[None]:
    """Explain state that cannot be taken over."""
    try:
        yield
    except UnfitStateError as error:
        raise store.damaged(f"a step {error}") from error
    except UnreadableError as error:
        raise PlanError(
            f"The checkpoint in {store.path} holds {error}. Nothing has been overwritten."
        ) from None
