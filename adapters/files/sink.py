"""The sink behind `write`: what it refuses, and how each way of ending leaves the file."""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

from streamtable import Error, PlanError, SinkContext
from streamtable.adapters.files import outputs
from streamtable.adapters.files.disk import Worker, descriptor, explained
from streamtable.adapters.files.inputs import is_pipe
from streamtable.adapters.files.options import Format
from streamtable.adapters.files.parquet_writer import ParquetWriter
from streamtable.adapters.files.source import FileSource
from streamtable.adapters.files.text_writer import TextWriter
from streamtable.connect import Row, Write
from streamtable.connect.formats import encoder_for

_being_written: set[Path] = set()


class FileSink:
    """A file that a job writes.

    Attributes:
        path: None for standard output.
        delimiter: None unless the format is "csv" or "tsv".
    """

    def __init__(
        self, path: Path | None, format: Format, delimiter: str | None, escape_formulas: bool
    ) -> None:
        self.path, self.format = path, format
        self.delimiter = delimiter or {"csv": ",", "tsv": "\t"}.get(format)
        self.escape_formulas = escape_formulas
        self.compressed = path is not None and path.suffix.lower() == ".gz"
        self._name = "standard output" if path is None else str(path)
        if format == "parquet" and (self.compressed or is_pipe(path)):
            raise PlanError('Parquet needs a file of its own, such as "out.parquet", with no gzip.')

    def __str__(self) -> str:
        return f"files.write({str(self.path or '-')!r})"

    def describe_position(self, position: Any) -> str:
        """Say how much is written, for `inspect`."""
        _, own = position
        if isinstance(own, int):
            return f"after row {own:,}"
        return "-" if own[0] is None else f"after byte {own[0][0]:,}"

    async def owns(self, position: object) -> bool:
        """Claim the position of another path if there is a file here, which may have been moved.

        `open` then goes on with it or refuses it. Either way it is not written over.
        """
        if self.path is None:
            return False
        traces = self.path, outputs.partial_of(self.path), outputs.hidden_beside(self.path, "parts")
        return await asyncio.to_thread(lambda: any(p.is_file() or p.is_dir() for p in traces))

    @asynccontextmanager
    async def open(self, context: SinkContext) -> AsyncIterator[Write]:
        """Give the function that writes rows."""
        async with Worker() as worker:

            async def call(function: Callable[..., object], *arguments: object) -> object:
                with explained("write", self._name):
                    return await worker.call(function, *arguments)

            async def write(rows: list[Row]) -> None:
                if rows:
                    await call(writer.write, rows)
                    written.set()

            async def save() -> object:
                return form, await call(writer.save)

            def close_early(keep: bool) -> None:
                try:
                    if keep:
                        writer.commit()
                finally:
                    aside.append(writer.abandon())

            with explained("write", self._name):
                target = await worker.call(self._target, context)
            form = f"{self.format} {self.delimiter} {self.compressed} {target is None}"
            saved_form, position = context.position or (form, None)
            if saved_form != form:
                raise outputs.changed_output(self._name)
            written, aside = asyncio.Event(), list[Path | None]()
            writer = self._writer(target, context, worker.stopping)
            with _alone(target):
                try:
                    await call(writer.open, position)
                    context.on_checkpoint(save)
                    yield write
                    written.clear()  # so that it is not committed twice
                    await call(writer.commit)
                except BaseException as error:
                    # Cancellation is how a live job usually ends, so its rows are its result.
                    cancelled = not isinstance(error, Exception)
                    keep = cancelled and context.live and written.is_set()
                    with suppress(OSError):  # the job's own failure matters more
                        await worker.finish(close_early, keep)
                    if any(aside):
                        context.warn(
                            "set aside",
                            f"The job did not finish, so {self._name} is as it was before. "
                            f"The rows that were written are in {aside[0]}.",
                        )
                    raise

    def _target(self, context: SinkContext) -> Path | None:
        """Return the regular file to write, past any links, or None for a stream."""
        if self.path is None or is_pipe(self.path):
            return None
        if self.path.is_dir():
            raise PlanError(f"{self.path} is a folder. Name a file in it.")
        target = self.path.resolve()
        if any(_reads(source, target) for source in context.sources):
            raise PlanError(
                f"{self.path} is an input of this job, so the job cannot write over it. "
                "Write to another file."
            )
        if target.exists():
            target.open("ab").close()  # a rename would get round its being read-only
        return target

    def _writer(
        self, target: Path | None, context: SinkContext, stopping: threading.Event
    ) -> TextWriter | ParquetWriter:
        if self.format == "parquet":
            assert target is not None
            return ParquetWriter(target, context.columns, context.checkpointed)
        live = context.live or any(isinstance(s, FileSource) and s.piped for s in context.sources)
        output: outputs.Output
        if target is None:
            output = outputs.Stream(self.path, stopping)
        elif live or context.checkpointed:
            output = outputs.InPlace(target)
        else:
            output = outputs.Replacement(target)
        encoder = encoder_for(
            "csv" if self.format == "tsv" else self.format,
            context.columns,
            delimiter=self.delimiter or ",",
            escape_formulas=self.escape_formulas,
        )
        return TextWriter(output, encoder, compressed=self.compressed, live=live)


def _reads(source: object, target: Path) -> bool:
    if not isinstance(source, FileSource):
        return False
    if source.logs is not None and source.logs.includes(target):
        return True
    if not target.exists():
        return any(path.resolve() == target for path in source.paths)
    if not source.paths and (number := descriptor(sys.stdin)) is not None:
        return os.path.samestat(os.fstat(number), target.stat())
    return any(path.exists() and path.samefile(target) for path in source.paths)


@contextmanager
def _alone(target: Path | None) -> Iterator[None]:
    """Refuse a file that another sink in this process has open."""
    if target is None:
        yield
        return
    if target in _being_written:
        raise Error(
            f"{target} is already being written. Stop the job that writes it; or, to write two "
            "tables to one file, give both the same files.write(...) object."
        )
    _being_written.add(target)
    try:
        yield
    finally:
        _being_written.discard(target)
