"""confluent-kafka's clients, whose calls block, each with a thread of its own."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, repeat
from typing import Any, Self, TypeVar

from confluent_kafka import KafkaError, KafkaException

from streamtable import Error, PlanError
from streamtable.adapters.kafka.failures import Failures
from streamtable.connect.reconnecting import DisconnectedError
from streamtable.connect.tasks import wait_out

T = TypeVar("T")

# The longest that a thread blocks before it looks whether its client is being closed.
POLL_SECONDS = 0.1
ANSWER_SECONDS = 30.0

# librdkafka says that all brokers are down before it has tried each address of a host.
_DOWN_SECONDS = 2.0

_log = logging.getLogger("streamtable.kafka")


def lengthening_timeouts() -> Iterator[float]:
    """Yield the seconds for each try of a call that starts over once it has timed out.

    Short ones let a job end promptly, and a slow cluster needs long ones.
    """
    return chain((1.0, 2.0, 4.0), repeat(8.0))


class Events:
    """Takes what librdkafka reports. It must not refer to the client, which ends when dropped.

    Attributes:
        down_since: When all brokers were found down, if none has answered since.
    """

    def __init__(self, failures: Failures) -> None:
        self.failures = failures
        self.down_since: float | None = None
        self.refusal: KafkaError | None = None
        self.reason: str | None = None

    def log(self, level: int, template: str, *values: object) -> None:
        """Pass a line on. What matters in it is also raised or warned of, so it is no warning."""
        if _log.isEnabledFor(level := min(level, logging.INFO)):
            _log.log(level, "%s", self.failures.quote(template % values))

    def error(self, error: KafkaError) -> None:
        """Note an error that belongs to no call."""
        if error.code() == KafkaError._ALL_BROKERS_DOWN:  # noqa: SLF001
            self.down_since = self.down_since or time.monotonic()
        elif error.fatal() or self.failures.is_refusal(error):
            self.refusal = self.refusal or error
        else:
            self.reason = error.str()

    def check(self, waiting_since: float) -> None:
        """Raise if it is no use to go on waiting for an answer."""
        if self.refusal is not None:
            raise KafkaException(self.refusal)
        now = time.monotonic()
        if self.down_since is not None and now - self.down_since > _DOWN_SECONDS:
            raise self.failures.away(self.reason)
        if now - waiting_since > ANSWER_SECONDS:
            raise self.failures.away(f"no answer in {ANSWER_SECONDS:.0f} s")

    def answered(self) -> None:
        """Note that the cluster is there."""
        self.down_since = self.reason = None


class Client:
    """Makes one client, waits on it and closes it, in one thread. It is an async context manager.

    Args:
        config: All of its settings but for the callbacks.
    """

    def __init__(self, config: Mapping[str, Any], failures: Failures) -> None:
        self.failures, self.events = failures, Events(failures)
        self._config = {**config, "error_cb": self.events.error, "logger": self.events}
        self._thread = ThreadPoolExecutor(1, "streamtable-kafka")
        self._handle: Any = None
        self._closing = False

    async def __aenter__(self) -> Self:
        try:
            await self._call(self._open)
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Cut short the call that is under way, and end the client and the thread."""
        if not self._closing:
            self._closing = True
            try:
                await wait_out([asyncio.wrap_future(self._thread.submit(self._drop))])
            finally:
                self._thread.shutdown()

    def _make(self, config: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _finish(self) -> None:
        """Do what must come before the client is dropped."""

    def _open(self) -> None:
        try:
            self._handle = self._make(self._config)
        except (KafkaException, TypeError, ValueError) as error:
            cause = error.args[0].str() if isinstance(error, KafkaException) else str(error)
        else:
            return
        raise PlanError(
            f"The config for {self.failures.name} is wrong: {self.failures.quote(cause)}. "
            "It takes librdkafka's settings, some of which differ from Java's."
        )

    def _drop(self) -> None:
        try:
            if self._handle is not None:
                self._finish()
        finally:
            self._handle = None

    async def _call(self, function: Callable[..., T], *arguments: object) -> T:
        self._check_open()
        call = self._thread.submit(self._translated, function, arguments)
        return await asyncio.wrap_future(call)

    def _translated(self, function: Callable[..., T], arguments: tuple[object, ...]) -> T:
        try:
            return function(*arguments)
        except KafkaException as error:
            failure: Error = self.failures.explain(error.args[0])
        raise failure  # out here, so that librdkafka's unmasked words are not its context

    def _check(self, waiting_since: float) -> None:
        self._check_open()
        self.events.check(waiting_since)

    def _check_open(self) -> None:
        if self._closing:
            raise DisconnectedError(f"The connection to {self.failures.name} was closed.")
