"""Kafka's messages as rows: their metadata, and tombstones."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any

from streamtable.adapters.kafka.admin import located
from streamtable.adapters.kafka.consumer import Run
from streamtable.connect import Feed, UnfitValueError
from streamtable.connect.formats import MessageIntake, MessageOptions

METADATA: dict[str, type] = {
    "topic": str,
    "partition": int,
    "offset": int,
    "key": str,
    "timestamp": datetime,
    "headers": dict,
    "tombstone": bool,
}

_BATCH_BYTES = 2**20  # the job's own bounds count rows, however large
_SAMPLE_EVERY = 16
_EPOCH = datetime.fromtimestamp(0, UTC)
_TOMBSTONE = (
    'it is a tombstone, which deletes its key. Read with metadata=["key", "tombstone"], '
    'and use latest("key", delete="tombstone")'
)


class Intake:
    """Sends one job the rows of runs. To the kit, a message is its index in the current run.

    Attributes:
        details: What a run must have of each message, for the metadata that is wanted.
    """

    def __init__(self, options: MessageOptions, feed: Feed) -> None:
        self.details = options.metadata.keys() & {"key", "timestamp", "headers"}
        self._feed, self._run = feed, Run("", [], [], {})
        self._topic, self._number = "", 0
        self._is_plain = options.format == "jsonl" and not (
            options.decode or options.metadata or options.received_at
        )
        self._takes_tombstones = not options.metadata.keys().isdisjoint(["key", "tombstone"])
        parts: dict[str, Callable[[int], Any]] = {
            "topic": lambda _: self._topic,
            "partition": lambda _: self._number,
            "offset": lambda at: self._run.offsets[at],
            "key": lambda at: self._text(self._run.details["key"][at]),
            "timestamp": self._timestamp,
            "headers": self._headers,
            "tombstone": self._is_tombstone,
        }
        self._rows = MessageIntake(
            options, feed, lambda at: self._run.values[at], parts, self._place
        )
        added = MessageOptions(None, "jsonl", None, options.received_at, options.metadata, METADATA)
        self._tombstones = MessageIntake(
            added, feed, lambda _: dict.fromkeys(options.payload_columns), parts, self._place
        )

    async def send(self, run: Run, count: int, position_at: Callable[[int], Any]) -> None:
        """Send the first so many messages of a run, and wait while the job is behind.

        Args:
            position_at: Gives the position at which the partition's next offset is this.
        """
        where, feed = located(run.partition), self._feed
        self._run, self._topic, self._number = run, where.topic, where.partition

        def position_after(at: int) -> Any:
            return position_at(run.offsets[at] + 1)

        sample = run.values[::_SAMPLE_EVERY]
        usual_bytes = sum(map(len, filter(None, sample))) // len(sample)
        size = min(feed.batch_size, _BATCH_BYTES // (usual_bytes + 1) + 1)
        for start in range(0, count, size):
            stop = min(start + size, count)
            if (records := self._plain_records(run.values[start:stop])) is not None:
                await feed.send_records(records, position_after(stop - 1), partition=run.partition)
            else:
                await self._send_in_full(range(start, stop), position_after)
            if size < feed.batch_size:
                await feed.caught_up()

    def _plain_records(self, values: list[Any]) -> list[Any] | None:
        """Return the records in the usual case: each value is a good row, and nothing is added."""
        if self._is_plain:
            with suppress(Exception):
                return self._feed.decoder.json_objects(values, opaque=True)
        return None

    async def _send_in_full(self, batch: range, position_after: Callable[[int], Any]) -> None:
        has_tombstones = not all(self._run.values[batch.start : batch.stop])
        for gone, some in (
            groupby(batch, self._is_tombstone) if has_tombstones else [(False, batch)]
        ):
            if gone and not self._takes_tombstones:
                for at in some:
                    await self._feed.reject(None, UnfitValueError(_TOMBSTONE), self._place(at))
                    await self._feed.send_records([], position_after(at))
            else:
                intake = self._tombstones if gone else self._rows
                await intake.send(list(some), position_after, partition=self._run.partition)

    def _is_tombstone(self, at: int) -> bool:
        return self._run.values[at] is None

    def _place(self, at: int) -> str:
        offset = self._run.offsets[at]
        return f"Kafka topic {self._topic}, partition {self._number}, offset {offset}"

    def _headers(self, at: int) -> dict[str, str | None]:
        return {name: self._text(raw) for name, raw in self._run.details["headers"][at] or ()}

    def _text(self, raw: bytes | None) -> str | None:
        if raw is None:
            return None
        try:
            return raw.decode()
        except UnicodeDecodeError:
            self._feed.warn(
                "binary", r"A Kafka key or header is not UTF-8, so it has escapes such as \xff."
            )
            return raw.decode(errors="backslashreplace")

    def _timestamp(self, at: int) -> datetime | None:
        _, milliseconds = self._run.details["timestamp"][at]
        if milliseconds < 0:  # it has none
            return None
        try:
            return _EPOCH + timedelta(0, 0, 0, milliseconds)
        except OverflowError:
            self._feed.warn(
                "timestamp",
                f"The timestamp of {self._place(at)} is null, as {milliseconds} milliseconds are "
                "past the year 9999. Does its producer give another unit?",
            )
            return None
