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
from streamtable.adapters.files.append_writer import AppendWriter
from streamtable.adapters.files.disk import Worker, descriptor, explained
from streamtable.adapters.files.inputs import is_pipe
from streamtable.adapters.files.options import Format, Style
from streamtable.adapters.files.parquet_writer import ParquetWriter
from streamtable.adapters.files.source import FileSource
from streamtable.adapters.files.text_writer import GatheringWriter, TextWriter
from streamtable.connect import Row, Write

_TEXT_SUFFIXES = (".txt", ".text", ".log", ".out", ".tmp", ".jl", ".jsonlines", ".ldjson")

_being_written: set[Path] = set()


class FileSink:
    """A file that a job writes.

    Attributes:
        path: None for standard output.
        delimiter: None unless the format is "csv" or "tsv".
        guessed: Neither an argument nor the name gave the format.
        append: It goes on at the end of the file.
    """

    def __init__(
        self,
        path: Path | None,
        format: Format,
        delimiter: str | None,
        escape_formulas: bool,
        guessed: bool = False,
        append: bool = False,
    ) -> None:
        self.path, self.format, self.guessed = path, format, guessed
        self.compressed = path is not None and path.suffix.lower() == ".gz"
        self._style = Style(format, delimiter, escape_formulas, self.compressed)
        self.delimiter, self.escape_formulas = self._style.delimiter, escape_formulas
        self.append = append
        self._name = "standard output" if path is None else str(path)
        if format == "parquet" and (self.compressed or is_pipe(path)):
            raise PlanError('Parquet needs a file of its own, such as "out.parquet", with no gzip.')
        if append and format in ("json", "parquet"):
            what = "A JSON array" if format == "json" else "A Parquet file"
            raise PlanError(
                f"{what} has an end, so nothing can be appended to it. Write JSON Lines "
                f'(format="jsonl") or CSV, or add files to a folder: files.write("out/", '
                f'format="{format}", append=True).'
            )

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

            async def call(function: Callable[..., object], *arguments: object) -> Any:
                with explained("write", self._name):
                    result = await worker.call(function, *arguments)
                remark()
                return result

            def remark() -> None:
                while isinstance(writer, ParquetWriter | AppendWriter) and writer.remarks:
                    context.warn(message := writer.remarks.pop(0), message)

            async def write(rows: list[Row]) -> None:
                if isinstance(writer, GatheringWriter):
                    faults = writer.gather(rows)
                    if writer.is_full:
                        await call(writer.flush)
                else:
                    faults = await call(append, rows) if rows else []
                for fault in faults or ():
                    await context.reject(*fault)

            async def save() -> object:
                return form, await call(writer.save)

            async def settle(position: Any) -> None:
                assert isinstance(writer, AppendWriter)
                await call(writer.settle, position[1])

            # Only the thread knows what it has done: a cancelled call may have run, or not.
            def append(rows: list[Row]) -> object:
                faults = writer.write(rows)
                uncommitted.set()
                return faults

            def commit() -> None:
                uncommitted.clear()
                writer.commit()

            def close_early(keep: bool) -> None:
                try:
                    if keep and uncommitted.is_set():
                        writer.commit()
                finally:
                    aside.append(writer.abandon())

            with explained("write", self._name):
                target = await worker.call(self._target, context)
            if self.guessed and target and (suffix := _strange_suffix(self._name)):
                context.warn(
                    "suffix",
                    f"{self._name} is written as JSON Lines, as files.write has no {suffix} "
                    'format. End the name with .jsonl, .csv or .parquet, or pass format="jsonl".',
                )
            form = f"{self.format} {self.delimiter} {self.compressed} {target is None}"
            form += " append" * (self.append and target is not None)
            saved_form, position = context.position or (form, None)
            if saved_form.endswith(" append") != form.endswith(" append"):
                raise Error(
                    f"append= has changed for {self._name} since the checkpoint. Change it back, "
                    "write to another file, or delete the checkpoint to start again."
                )
            if saved_form != form:
                raise outputs.changed_output(self._name)
            uncommitted, aside = threading.Event(), list[Path | None]()
            writer = self._writer(target, context, worker.stopping)
            with alone(target):
                try:
                    await call(writer.open, position)
                    context.on_checkpoint(save)
                    if context.checkpointed and isinstance(writer, AppendWriter):
                        context.on_commit(settle)
                    yield write
                    await call(commit)
                except BaseException as error:
                    # Cancellation is how a live job usually ends, so its rows are its result.
                    cancelled = not isinstance(error, Exception)
                    with suppress(OSError):  # the job's own failure matters more
                        await worker.finish(close_early, cancelled and context.live)
                    remark()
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
            raise PlanError(f"{self.path} is a folder. Name a file in it, or pass format=.")
        target = self.path.resolve()
        if any(_reads(source, target) for source in context.sources):
            raise PlanError(
                f"{self.path} is an input of this job, so the job cannot write over it. "
                "Write to another file."
            )
        if target.exists():
            target.open("ab").close()  # a rename would get round its being read-only
            if self.guessed and _is_database(target):
                raise PlanError(
                    f"{self.path} is a database, which files.write would replace with JSON Lines. "
                    "Write a .parquet or .csv file, and load that."
                )
        return target

    def _writer(
        self, target: Path | None, context: SinkContext, stopping: threading.Event
    ) -> TextWriter | ParquetWriter:
        live = is_live(context)
        if self.format == "parquet":
            assert target is not None
            return ParquetWriter(target, context, live)
        if self.append and target is not None:
            return AppendWriter(target, self._style, context, live)
        encoder = self._style.encoder(context.columns)
        output: outputs.Output
        if target is None:
            output = outputs.Stream(self.path, stopping)
        elif live or context.checkpointed:
            output = outputs.InPlace(target)
        elif self.format in ("json", "jsonl"):
            return GatheringWriter(outputs.Replacement(target), encoder, compressed=self.compressed)
        else:
            output = outputs.Replacement(target)
        return TextWriter(output, encoder, compressed=self.compressed, live=live)


def is_live(context: SinkContext) -> bool:
    """Tell whether a job's rows come only once, so that running it again would not bring them."""
    return context.live or any(isinstance(s, FileSource) and s.piped for s in context.sources)


def _strange_suffix(name: str) -> str | None:
    """Return a name's suffix if it suggests something other than text."""
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    return suffix if suffix[1:2].isalpha() and suffix not in _TEXT_SUFFIXES else None


def _is_database(path: Path) -> bool:
    with suppress(PermissionError), path.open("rb") as file:
        start = file.read(16)
        return start == b"SQLite format 3\0" or (start[8:12], start[14:]) == (b"DUCK", b"\0\0")
    return False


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
def alone(target: Path | None) -> Iterator[None]:
    """Refuse a file or folder that another sink in this process has open."""
    if target is None:
        yield
        return
    if target in _being_written:
        raise Error(
            f"{target} is already being written. Stop the job that writes it; or, to write two "
            "tables to one place, give both the same files.write(...) object."
        )
    _being_written.add(target)
    try:
        yield
    finally:
        _being_written.discard(target)
