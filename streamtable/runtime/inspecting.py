"""Describes a store without its query, and without its users' classes."""

import asyncio
import os
from datetime import UTC, datetime, timedelta

from streamtable.runtime.store_reading import reading, shown_position
from streamtable.runtime.store_report import StoredSink, StoredSource, StoredStep, StoreReport
from streamtable.state import format_1
from streamtable.state.codec import Codec
from streamtable.state.manifest import Manifest, Step
from streamtable.state.store import FORMAT_VERSION, Store
from streamtable.types.errors import Error, PlanError, brief, hide_secrets
from streamtable.types.timestamps import END, to_datetime


async def inspect_store(path: str | os.PathLike[str]) -> StoreReport:
    """Return what a store's checkpoint holds: its age, its steps' sizes, and its positions.

    It only reads, so it works beside the job that has the store.

    Raises:
        Error: There is no such file, or no checkpoint in it, or a checksum is wrong.
    """
    if not isinstance(path, str | os.PathLike):
        raise PlanError(f'inspect_store takes a path, such as "state.db", not {brief(path)}.')
    return await asyncio.to_thread(_inspect, Store(path))


def _inspect(store: Store) -> StoreReport:
    path = store.path
    if not os.path.exists(path):
        raise Error(f"There is no checkpoint store at {path}.")
    if not os.path.isfile(path):
        raise Error(f"{path} is not a file, so it is not a checkpoint store.")
    if not os.access(path, os.R_OK):
        raise Error(f"There is no permission to read {path}.")
    stored, size = store.peek(), os.path.getsize(path)
    if stored is None:
        raise Error(f"{path} is empty: no job has taken a checkpoint in it yet.")
    if isinstance(stored, Manifest):
        return _of_manifest(path, size, stored)
    with reading(store):
        return _of_format_1(path, size, stored)


def _of_manifest(path: str, size: int, manifest: Manifest) -> StoreReport:
    taken = to_datetime(manifest.taken)
    return StoreReport(
        path,
        FORMAT_VERSION,
        size,
        taken,
        max(datetime.now(UTC) - taken, timedelta()),
        tuple(StoredSource(hide_secrets(s.title), s.shown, s.ended) for s in manifest.sources),
        tuple(_of_step(step) for step in manifest.steps if step.role == "state" or step.size),
        tuple(StoredSink(sink.label, sink.shown, sink.count) for sink in manifest.sinks),
    )


def _of_step(step: Step) -> StoredStep:
    in_tables = sum(chain.bytes for chains in step.tables.values() for chain in chains)
    return StoredStep(step.title, step.label, step.size, in_tables + len(step.cells))


def _of_format_1(path: str, size: int, checkpoint: format_1.Checkpoint) -> StoreReport:
    """Only the query could say which of its steps a stage or a sink is, so they go by number."""
    loads = Codec().loads
    pairs = format_1.progress_of_sources(checkpoint)
    sources = tuple(
        StoredSource(f"source {number}", shown_position(position), watermark == END)
        for number, (position, watermark) in enumerate(pairs, 1)
    )
    descriptions = (hide_secrets(description) for _, description in checkpoint.steps)
    steps = tuple(StoredStep(text, text, None, None) for text in descriptions)
    sinks = tuple(
        StoredSink(f"sink {number}", shown_position(loads(position)), 0)
        for number, position in enumerate(checkpoint.sinks, 1)
    )
    return StoreReport(path, 1, size, None, None, sources, steps, sinks)
