"""One open client connection on picows' core API: whole messages in, and how it ended."""

import asyncio
import contextlib
import select
import sys
import time
from collections.abc import Callable

from picows import WSCloseCode, WSFrame, WSListener, WSMsgType, WSProtocolError, WSTransport

from streamtable.adapters._redirects import Route
from streamtable.adapters.websocket.frames import Frame, too_large
from streamtable.adapters.websocket.short_reads import shorten_reads
from streamtable.connect.reconnecting import DisconnectedError

_TEXT = WSMsgType.TEXT
_NORMAL_CODES = (1000, 0)  # 0 when none is given
_GOODBYE_SECONDS = 0.25
_MOST_UNSENT_BYTES = 64 * 1024 * 1024


class TooLargeError(DisconnectedError):
    """A connection was given up because of a message past `max_size`."""


class Connection(WSListener):
    """Hands the messages of each read from the socket to `on_messages`, in one list.

    Attributes:
        ended: Gets None after a normal close, or else the error that says what happened.
        on_pong: Is called with the payload of each pong.
        last_message: When a message last came, by `time.monotonic`.
        last_frame: The same for any frame, pings and pongs included.
    """

    transport: WSTransport

    def __init__(
        self,
        target: Route,
        max_size: int,
        on_messages: Callable[["Connection", list[Frame]], None],
    ) -> None:
        self.target = target
        self.ended: asyncio.Future[DisconnectedError | None] = asyncio.Future()
        self.on_pong: Callable[[bytes], None] = lambda payload: None
        self.last_message = self.last_frame = time.monotonic()
        self.paused = False
        self.max_size, self._on_messages = max_size, on_messages
        self._messages: list[Frame] = []
        self._fragments: bytearray | None = None
        self._fragments_are_text = False
        self._watcher: asyncio.Task[None] | None = None

    def on_ws_connected(self, transport: WSTransport) -> None:
        """Begin. Frames may follow before `dial` has returned."""
        self.transport = transport
        shorten_reads(transport.underlying_transport)
        self.last_message = self.last_frame = time.monotonic()
        self._watcher = asyncio.create_task(self._watch())

    def on_ws_frame(self, transport: WSTransport, frame: WSFrame) -> None:
        """Take a frame. This runs for every message, so it does as little as it can."""
        if frame.msg_type is _TEXT and frame.fin:
            try:
                self._messages.append(frame.get_payload_as_utf8_text())
            except UnicodeDecodeError:
                self._messages.append(frame.get_payload_as_bytes())
        else:
            self._take_other(frame)
        if frame.last_in_buffer:
            self._hand_over()

    def pause(self, paused: bool) -> None:
        """Stop or resume reading the socket. The time in between is not the server's silence."""
        if paused != self.paused and not self.transport.is_disconnected:
            self.paused = paused
            socket = self.transport.underlying_transport
            if paused:
                socket.pause_reading()
            else:
                self.last_message = self.last_frame = time.monotonic()
                socket.resume_reading()

    def send(self, *frames: Frame) -> None:
        """Send messages, unless the connection has ended."""
        if self._can_write():
            for frame in frames:
                self.transport.send(_TEXT if isinstance(frame, str) else WSMsgType.BINARY, frame)

    def ping(self, payload: bytes = b"") -> None:
        """Ask for a pong."""
        if self._can_write():
            self.transport.send_ping(payload)

    def give_up(self, why: str) -> None:
        """End the connection because of what the server did or failed to do."""
        self._end(DisconnectedError(f"{self.target.name} {why}."))

    async def close(self) -> None:
        """Say goodbye if the server is still there, and release the socket in any case."""
        if self._watcher is None:
            return
        try:
            if not self.ended.done():
                self.ended.set_result(None)
                self.pause(False)
                self.transport.send_close(WSCloseCode.OK)
                await asyncio.wait([self._watcher], timeout=_GOODBYE_SECONDS)
        finally:
            self.transport.disconnect(graceful=False)
            await asyncio.wait([self._watcher])

    def _take_other(self, frame: WSFrame) -> None:
        kind, payload = frame.msg_type, frame.get_payload_as_bytes()
        if kind is WSMsgType.PING:
            if self._can_write():
                self.transport.send_pong(payload)
        elif kind is WSMsgType.PONG:
            self.on_pong(payload)
        elif kind is WSMsgType.CLOSE:
            self._take_close(int.from_bytes(payload[:2]), payload[2:].decode(errors="replace"))
        elif (kind is WSMsgType.CONTINUATION) != (self._fragments is not None):
            self.give_up("broke the websocket protocol: a message's fragments are out of order")
        elif self._fragments is None and frame.fin:
            self._messages.append(payload)
        else:
            self._take_fragment(kind, payload, frame.fin)

    def _take_fragment(self, kind: WSMsgType, payload: bytes, is_last: bool) -> None:
        if self._fragments is None:
            self._fragments, self._fragments_are_text = bytearray(), kind is _TEXT
        self._fragments += payload
        if len(self._fragments) > self.max_size:
            self._fragments = None
            self._end(self._too_large(), WSCloseCode.MESSAGE_TOO_BIG)
        elif is_last:
            message: Frame = bytes(self._fragments)
            if self._fragments_are_text:
                with contextlib.suppress(UnicodeDecodeError):
                    message = self._fragments.decode()
            self._messages.append(message)
            self._fragments = None

    def _take_close(self, code: int, reason: str) -> None:
        said = f": {self.target.secrets.quote(reason)}" if reason else "."
        error = DisconnectedError(f"{self.target.name} closed with code {code}{said}")
        self._end(None if code in _NORMAL_CODES else error, WSCloseCode.OK)

    def _hand_over(self) -> None:
        messages, self._messages = self._messages, []
        self.last_frame = time.monotonic()
        if self.transport.is_close_frame_sent:  # picows reads on for a while after a refusal
            messages = [message for message in messages if len(message) <= self.max_size]
        if messages and not self.ended.done():
            self.last_message = self.last_frame
            self._on_messages(self, messages)

    def _end(
        self, outcome: DisconnectedError | None, code: WSCloseCode = WSCloseCode.GOING_AWAY
    ) -> None:
        self._hand_over()
        if not self.ended.done():
            self.ended.set_result(self._refusal() or outcome)
            self.transport.send_close(code)
        self.transport.disconnect(graceful=False)

    def _refusal(self) -> DisconnectedError | None:
        """Return the reason for which picows itself has sent a close frame, if it has."""
        handshake = self.transport.close_handshake
        if handshake is None or handshake.sent is None:
            return None
        if handshake.sent.code == WSCloseCode.MESSAGE_TOO_BIG:
            return self._too_large()
        reason = self.target.secrets.quote(handshake.sent.reason or "")
        return DisconnectedError(f"{self.target.name} broke the websocket protocol: {reason}.")

    def _too_large(self) -> TooLargeError:
        return TooLargeError(f"Cannot read {self.target.name}: {too_large(self.max_size)}.")

    def _can_write(self) -> bool:
        if self.ended.done() or self.transport.is_disconnected:
            return False
        socket = self.transport.underlying_transport
        if socket.is_closing() or (raw := socket.get_extra_info("socket")) is None:
            return False
        if socket.get_write_buffer_size() > _MOST_UNSENT_BYTES:
            self.give_up("does not read what is sent to it")
            return False
        if sys.platform == "win32" or not hasattr(select, "poll"):
            return True
        # A write to a socket that was reset closes it, with the messages still unread in it.
        hang_ups = select.poll()
        hang_ups.register(raw.fileno(), select.POLLHUP | getattr(select, "POLLRDHUP", 0))
        return not hang_ups.poll(0)

    async def _watch(self) -> None:
        lost = DisconnectedError(f"The connection to {self.target.name} was lost without a close.")
        try:
            await self.transport.wait_disconnected()
        except WSProtocolError:
            pass
        except Exception as error:
            lost.__cause__ = error
        self._end(lost)
