"""Fetches the messages of partitions that are assigned by hand."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import compress, count, groupby
from typing import Any, NamedTuple

import confluent_kafka
from confluent_kafka import KafkaError, Message

from streamtable.adapters.kafka.admin import located, partition_name
from streamtable.adapters.kafka.clients import POLL_SECONDS, Client
from streamtable.adapters.kafka.failures import Failures

# With fewer than 700 of the client's message objects alive, the garbage collector stays asleep.
_AT_ONCE = 512
_BATCHES_FOR_A_VISIT = 8  # each visit to the client's thread has a cost


@dataclass
class Run:
    """Messages that follow each other in one partition, by column.

    Attributes:
        details: What each method of `Message` that was asked for gives.
    """

    partition: str
    offsets: range | list[int]
    values: list[bytes | None]
    details: dict[str, list[Any]]

    def extend(self, messages: list[Any]) -> None:
        """Add the partition's next messages. The offsets stay a range while they have no gap."""
        offsets, last = self.offsets, messages[-1].offset()
        first = offsets[0] if offsets else messages[0].offset()
        if last - first + 1 == len(offsets) + len(messages):
            self.offsets = range(first, last + 1)
        else:
            self.offsets = [*offsets, *(message.offset() for message in messages)]
        self.values.extend(map(Message.value, messages))
        for part, column in self.details.items():
            column.extend(map(getattr(Message, part), messages))


class Notice(NamedTuple):
    """An error among the messages, or the end of what a partition has now."""

    partition: str
    offset: int
    error: KafkaError


class Consumer(Client):
    """It joins no group. What librdkafka fetches ahead is bounded by its settings.

    Args:
        details: Those of "key", "timestamp" and "headers" that are wanted of each message.
    """

    def __init__(
        self, config: Mapping[str, Any], failures: Failures, details: Collection[str]
    ) -> None:
        super().__init__(config, failures)
        self._details, self._one_topic = details, True
        # Any call may run a callback that waits: the user's, or one that fetches a token.
        self._may_block = any(callable(value) or "oauth" in name for name, value in config.items())

    async def assign(self, offsets: Mapping[str, int]) -> None:
        """Begin to fetch partitions, each from an offset."""
        partitions = [located(*at) for at in offsets.items()]
        self._one_topic = len({partition.topic for partition in partitions}) == 1
        await self._call(lambda: self._handle.assign(partitions))

    async def pause(self, partition: str) -> None:
        """Fetch no more of a partition."""
        await self._call(lambda: self._handle.pause([located(partition)]))

    async def take(self, batch_size: int) -> list[Run | Notice]:
        """Return what has come, after a short wait if that is nothing."""
        if not self._may_block:  # a backlog needs no wait, and so no other thread
            await asyncio.sleep(0)
            self._check_open()
            if items := self._translated(self._take, ([], batch_size)):
                return items
        return await self._call(self._wait_and_take, _BATCHES_FOR_A_VISIT * batch_size)

    def _make(self, config: dict[str, Any]) -> Any:
        return confluent_kafka.Consumer(config)

    def _finish(self) -> None:
        self._handle.close()

    def _wait_and_take(self, enough: int) -> list[Run | Notice]:
        items: list[Run | Notice] = []
        # With a timeout, `consume` would keep the first message waiting for the last.
        if (first := self._handle.poll(POLL_SECONDS)) is not None:
            self._sort([first], items)
        return self._take(items, enough)

    def _take(self, items: list[Run | Notice], enough: int) -> list[Run | Notice]:
        for _ in range(0, enough, _AT_ONCE):
            if self._sort(self._handle.consume(_AT_ONCE, 0), items) < _AT_ONCE:
                break
        if self.events.refusal is not None:
            raise confluent_kafka.KafkaException(self.events.refusal)
        return items

    def _sort(self, messages: list[Any], items: list[Run | Notice]) -> int:
        """Add messages and errors to `items`, in order, and return their number."""
        start = 0
        for at in compress(count(), map(Message.error, messages)):
            self._add(messages[start:at], items)
            notice, start = messages[at], at + 1
            partition = partition_name(notice.topic(), notice.partition())
            items.append(Notice(partition, notice.offset(), notice.error()))
        self._add(messages[start:] if start else messages, items)
        return len(messages)

    def _add(self, messages: list[Any], items: list[Run | Notice]) -> None:
        for of_topic in [messages] if self._one_topic else _split(messages, Message.topic):
            for same in _split(of_topic, Message.partition):
                partition = partition_name(same[0].topic(), same[0].partition())
                run = items[-1] if items else None
                if not isinstance(run, Run) or run.partition != partition:
                    run = Run(partition, [], [], {part: [] for part in self._details})
                    items.append(run)
                run.extend(same)


def _split(messages: list[Any], key: Callable[[Any], object]) -> list[list[Any]]:
    """Cut messages wherever their key changes, which in a backlog is seldom."""
    if len(set(map(key, messages))) == 1:
        return [messages]
    return [list(same) for _, same in groupby(messages, key)]
