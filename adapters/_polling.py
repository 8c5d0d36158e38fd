"""The source behind `http.poll`."""

import asyncio
import contextlib
import copy
import email.utils
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from http import HTTPStatus
from itertools import islice
from typing import Any

import streamtable as st
from streamtable.adapters._answers import as_utf8, messages_of, read_body
from streamtable.adapters._http import Client, MisdirectedError, Server, may_pass, refusal
from streamtable.adapters._redirects import Route
from streamtable.connect import UnfitValueError
from streamtable.connect.formats import MessageIntake, MessageOptions
from streamtable.connect.reconnecting import (
    Backoff,
    DisconnectedError,
    http_error,
    keep_reading,
    parse_retry_after,
)
from streamtable.connect.tasks import Turn

OFFERED = {"status": int, "headers": dict, "timestamp": datetime}

_HEADERS = {"Accept-Encoding": "gzip", "Cache-Control": "no-cache"}
_CSV_TYPES = ("text/csv", "application/csv")
_ROWS_AT_ONCE = 256


@dataclass(frozen=True, repr=False)
class Poll:
    """What `http.poll` was given.

    Attributes:
        options: For the format, or for JSON and for CSV if each answer's Content-Type is to tell.
    """

    server: Server
    every: float
    options: Sequence[MessageOptions]
    backoff: Backoff | None
    timeout: float
    max_size: int
    arrays_as_rows: bool

    async def run(self, feed: st.Feed) -> None:
        """Poll until the job wants no more."""
        feed.decoder.arrays_as_rows = self.arrays_as_rows
        await keep_reading(_Poller(self, feed).session, str(self.server), self.backoff, feed)


@dataclass(frozen=True, repr=False)
class _Answer:
    url: str
    status: int
    headers: Mapping[str, str]
    charset: str | None
    body: bytes = b""
    fault: UnfitValueError | None = None

    @property
    def timestamp(self) -> datetime | None:
        with contextlib.suppress(ValueError, OverflowError):
            date = email.utils.parsedate_to_datetime(self.headers.get("date", ""))
            return date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC)
        return None


class _Poller:
    """Makes one job's requests."""

    def __init__(self, poll: Poll, feed: st.Feed) -> None:
        self._poll, self._feed = poll, feed
        self._place, self._has_worked = f"an answer of {poll.server}", False
        self._tagged: _Answer | None = None  # the last answer, if it has an ETag

    async def session(self, opened: Callable[[], None]) -> None:
        """Poll until a request fails, as `keep_reading` asks."""
        async with self._poll.server.client(_HEADERS) as client:
            due = time.monotonic()
            answer = await self._ask(client)
            opened()
            while True:
                due = await self._use_and_wait(answer, due)
                answer = await self._ask(client)

    async def _use_and_wait(self, answer: _Answer, due: float) -> float:
        """Send the rows of the request that was `due`. Wait for the next beat, and return it."""
        not_before = time.monotonic() + parse_retry_after(answer.headers.get("retry-after"))
        await self._send(answer)
        await self._feed.caught_up()  # or the next answer would grow stale in a queue
        every, now = self._poll.every, time.monotonic()
        due += every * max(1, math.ceil((max(now, not_before) - due) / every))
        await asyncio.sleep(due - now)
        return due

    async def _ask(self, client: Client) -> _Answer:
        self._feed.counters["polls"] += 1
        request = client.request(headers=self._conditions, seconds=self._poll.timeout)
        try:
            async with request as (response, route):
                answer = await self._read(response, route)
        except MisdirectedError as error:
            raise error if self._has_worked else st.Error(str(error)) from None
        self._has_worked = True
        self._tagged = answer if "etag" in answer.headers and not answer.fault else None
        return answer

    def _conditions(self, route: Route) -> dict[str, str]:
        """Spare the server an answer that we have. Last-Modified would miss a quick change."""
        if self._tagged is None or self._tagged.url != route.url:
            return {}
        return {"If-None-Match": self._tagged.headers["etag"]}

    async def _read(self, response: Any, route: Route) -> _Answer:
        status, headers = response.status_code, dict(response.headers)
        if status == HTTPStatus.NOT_MODIFIED and self._tagged and self._conditions(route):
            await response.aread()  # nothing, but it keeps the connection
            kept = {k: v for k, v in self._tagged.headers.items() if k != "retry-after"}
            return replace(self._tagged, status=status, headers=kept | headers)
        if not response.is_success and status != HTTPStatus.NOT_MODIFIED:
            message = await refusal(response, route)
            if may_pass(response):
                raise DisconnectedError(message, parse_retry_after(headers.get("retry-after")))
            # The statuses that end a websocket or an event stream at any time do so here too.
            is_final = not isinstance(http_error(route.label, status), DisconnectedError)
            raise (st.Error if is_final else MisdirectedError)(message)
        answer = _Answer(route.url, status, headers, response.charset_encoding)
        try:
            return replace(answer, body=await read_body(response, self._poll.max_size))
        except UnfitValueError as fault:
            return replace(answer, fault=fault)

    async def _send(self, answer: _Answer) -> None:
        received, feed, place = datetime.now(UTC), self._feed, self._place
        kind = answer.headers.get("content-type", "").partition(";")[0].strip().lower()
        options = self._poll.options[-1 if kind in _CSV_TYPES else 0]
        try:
            messages = _messages(answer, options)
        except Exception as error:
            await feed.reject(answer.body, error, place)
            return
        if options.decode is not None:  # which has been applied
            options = copy.copy(options)
            options.decode = None
        timestamp = answer.timestamp
        metadata: dict[str, Callable[[Any], Any]] = {
            "status": lambda _: answer.status,
            "headers": lambda _: dict(answer.headers),
            "timestamp": lambda _: timestamp,
        }
        # A new one each time, as each answer has a CSV header of its own.
        intake = MessageIntake(options, feed, lambda message: message, metadata, lambda _: place)
        turn, at_once = Turn(), 1 if options.format == "jsonl" else _ROWS_AT_ONCE
        while some := list(islice(messages, at_once)):
            await intake.send(some, received=received)
            await turn.yield_if_over()


def _messages(answer: _Answer, options: MessageOptions) -> Iterator[Any]:
    """Return an answer's text in parts, or else the rows that `decode` makes of it."""
    if answer.fault is not None:
        raise answer.fault
    if not answer.body:
        return iter(())
    if options.decode is None:
        is_json = options.format == "jsonl"  # always UTF-8, whatever a server says
        return messages_of(
            as_utf8(answer.body, None if is_json else answer.charset), options.format
        )
    result = options.decode(answer.body)
    if isinstance(result, str | bytes):
        return messages_of(result.encode() if isinstance(result, str) else result, options.format)
    return iter([[result] if isinstance(result, dict) else result])  # a list's rows get copied
