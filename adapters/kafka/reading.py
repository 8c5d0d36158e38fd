"""Reads topics into one job, over one connection after another."""

import time
from bisect import bisect_left
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from streamtable import Error
from streamtable.adapters.kafka import settings
from streamtable.adapters.kafka.admin import Admin, Topic, topic_of
from streamtable.adapters.kafka.commits import Commits
from streamtable.adapters.kafka.consumer import Consumer, Notice, Run
from streamtable.adapters.kafka.failures import Failures
from streamtable.adapters.kafka.groups import read_group
from streamtable.adapters.kafka.intake import Intake
from streamtable.adapters.kafka.options import ReadOptions
from streamtable.adapters.kafka.progress import Progress
from streamtable.connect import Feed
from streamtable.connect.times import MILLISECOND, to_nanoseconds

SURVEY_SECONDS = 5.0

_OUT_OF_RANGE = ("_AUTO_OFFSET_RESET", "_LOG_TRUNCATION", "OFFSET_OUT_OF_RANGE")
_TOPIC_GONE = ("UNKNOWN_TOPIC_OR_PART", "UNKNOWN_TOPIC_ID", "_UNKNOWN_TOPIC", "_UNKNOWN_PARTITION")


class Reader:
    """Keeps the job's offsets, from which each connection goes on."""

    def __init__(self, source: ReadOptions, feed: Feed) -> None:
        self.failures = Failures(str(source), source.servers, source.config)
        self._source, self._feed = source, feed
        self._progress = Progress(feed.position, source.topics, source.end is not None)
        self._intake, self._commits = Intake(source.options, feed), Commits(source.group, feed)
        self._config = settings.for_consumer(source.servers, source.config, source.group)
        self._login = settings.for_any(source.servers, source.config)
        self._committed_only = settings.reads_committed(source.config)
        self._group_offsets: dict[str, int] = {}
        self._surveyed = 0.0

    async def session(self, opened: Callable[[], None]) -> None:
        """Read until the input ends or the cluster is away, as `keep_reading` asks."""
        source, feed = self._source, self._feed
        async with Admin(self._login, self.failures) as admin:
            self._commits.admin = admin
            try:
                await self._survey(admin)
                opened()
                while offsets := self._progress.unfinished():
                    feed.partitions = set(offsets)
                    consumer = Consumer(self._config, self.failures, self._intake.details)
                    async with consumer:
                        await consumer.assign(offsets)
                        await self._read(consumer, admin)
                if source.group is not None:
                    await self._commits.wait()
            finally:
                self._commits.admin = None

    async def _read(self, consumer: Consumer, admin: Admin) -> None:
        """Read until all partitions have ended, or there are other ones or offsets to assign."""
        feed = self._feed
        while feed.partitions:
            for item in await consumer.take(feed.batch_size):
                if isinstance(item, Notice) and item.error.name() != "_PARTITION_EOF":
                    if await self._deal_with(item, admin):
                        return
                elif item.partition in feed.partitions and await self._send(item):
                    feed.partitions -= {item.partition}
                    await consumer.pause(item.partition)
            is_down = consumer.events.down_since is not None
            if is_down or time.monotonic() - self._surveyed > SURVEY_SECONDS:
                consumer.events.answered()
                if await self._survey(admin):
                    return

    async def _send(self, item: Run | Notice) -> bool:
        """Send a partition's messages or pass its gaps, and tell whether it has ended."""
        end = self._progress.ends.get(item.partition)
        position_at = partial(self._position_at, item.partition)
        if isinstance(item, Run):
            count = len(item.offsets) if end is None else bisect_left(item.offsets, end)
            await self._intake.send(item, count, position_at)
        # Transactions' markers and compacted messages have offsets, but never come.
        reached = item.offsets[-1] + 1 if isinstance(item, Run) else item.offset
        reached = reached if end is None else min(reached, end)
        if reached > self._progress.offsets[item.partition]:
            await self._feed.send_records([], position_at(reached))
        return reached == end

    def _position_at(self, partition: str, offset: int) -> Any:
        self._progress.offsets[partition] = offset
        return self._progress.position()

    async def _survey(self, admin: Admin) -> bool:
        """Look at the topics, and tell whether that has changed what there is to read."""
        progress, before = self._progress, self._progress.position()
        topics = await admin.topics(self._source.topics)
        if self._source.group is not None and not self._surveyed:
            partitions = [name for topic in topics.values() for name in topic.partitions]
            # Also if the offsets are of no use, so that a forbidden group fails at the start.
            group = await read_group(self._source.group, partitions, self._login, self.failures)
            self._group_offsets = {} if self._feed.checkpointed else group.offsets
        for name, topic in topics.items():
            await self._follow(name, topic, admin)
            if topic.leaderless:
                waiting = ", ".join(topic.leaderless)
                self._feed.warn("leader", f"No Kafka broker has {waiting} now, so those must wait.")
        self._surveyed = time.monotonic()
        if (position := progress.position()) != self._feed.position:
            await self._feed.send_records([], position)
            await self._commits.wait()  # or after a crash, "latest" would mean something else
        await self._commits.update_group()
        return position != before

    async def _follow(self, name: str, topic: Topic, admin: Admin) -> None:
        """Give each of a topic's partitions an offset, and an end if the input has one."""
        progress = self._progress
        if name not in progress.ids:
            progress.offsets |= await self._starts(topic.partitions, admin)
        elif topic.id and progress.ids[name] not in (None, topic.id):
            self._report_loss(
                f"Kafka topic {name} at {self._source.servers} is not the one that the job has "
                "been reading: it was deleted and made anew, or this is another cluster."
            )
            progress.forget(name)
            progress.offsets |= await admin.offsets(topic.partitions, "earliest")
        progress.ids[name] = topic.id
        progress.offsets |= {new: 0 for new in topic.partitions if new not in progress.offsets}
        if self._source.end is not None and name not in map(topic_of, progress.ends):
            progress.ends |= await admin.offsets(topic.partitions, "latest", self._committed_only)
            for partition in topic.partitions:  # these are never fetched, so no broker complains
                if progress.offsets[partition] > progress.ends[partition]:
                    await self._pass_lost_offsets(partition, admin)

    async def _starts(self, partitions: list[str], admin: Admin) -> dict[str, int]:
        start, known = self._source.start, self._group_offsets
        if committed := {name: known[name] for name in partitions if name in known}:
            return await admin.offsets(partitions, "earliest") | committed
        if not isinstance(start, datetime):
            return await admin.offsets(partitions, start, self._committed_only)
        # The ends come first, so that no message slips in between the two answers.
        ends = await admin.offsets(partitions, "latest", self._committed_only)
        milliseconds = max(0, -(-to_nanoseconds(start) // MILLISECOND))
        return ends | await admin.offsets(partitions, milliseconds, self._committed_only)

    async def _deal_with(self, notice: Notice, admin: Admin) -> bool:
        """Raise for an error among the messages, or tell whether to assign partitions anew."""
        kind, partition = notice.error.name(), notice.partition
        if kind == "GROUP_AUTHORIZATION_FAILED":  # fetching needs no group
            return False
        if kind not in _OUT_OF_RANGE + _TOPIC_GONE:
            raise self.failures.explain(notice.error)
        if await self._survey(admin):
            return True
        if kind in _OUT_OF_RANGE and partition in self._progress.offsets:
            diverged = "truncat" in notice.error.str()
            if await self._pass_lost_offsets(partition, admin, diverged):
                await self._feed.send_records([], self._progress.position())
                return True
        raise self.failures.away(notice.error.str())

    async def _pass_lost_offsets(
        self, partition: str, admin: Admin, diverged: bool = False
    ) -> bool:
        """Tell whether a partition lacks the job's offset. If so, report it and start anew."""
        offsets = self._progress.offsets
        first = (await admin.offsets([partition], "earliest"))[partition]
        end = (await admin.offsets([partition], "latest", committed=False))[partition]
        wanted, where = offsets[partition], f"Kafka partition {partition}"
        if wanted < first:
            self._report_loss(
                f"{where} no longer has offsets {wanted} to {first - 1}, which the job has yet to "
                "read: they were deleted, as by the topic's retention."
            )
            self._feed.counters["lost_offsets"] += first - wanted
        elif wanted > end or diverged:
            self._report_loss(
                f"{where} has lost messages that the job has read, up to offset {wanted - 1}, as "
                f"after the loss of a broker's disk. It now ends before offset {end}."
            )
            if partition in self._progress.ends:
                self._progress.ends[partition] = end
        else:
            return False
        offsets[partition] = first
        return True

    def _report_loss(self, loss: str) -> None:
        if not settings.passes_losses(self._source.config):
            raise Error(
                f"{loss} To go on from the first message that is there, pass "
                'config={"auto.offset.reset": "earliest"}.'
            )
        self._feed.warn(loss, f"{loss} Going on from the first message that is there.")
