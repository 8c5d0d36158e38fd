"""A recording as a table whose rows have the times at which their messages came."""

import contextlib
import os
from dataclasses import dataclass

from streamtable import Error, Feed, Table, from_source
from streamtable.adapters.websocket.backlog import Arrival
from streamtable.adapters.websocket.decoding import Format, Intake
from streamtable.adapters.websocket.recording import read_recording
from streamtable.connect import SchemaLike
from streamtable.connect.tasks import Turn

_RECEIVED = "<received>"
_LATEST_SECONDS = 9e9  # near the last instant that an event time can be


def read_as_recorded(path: str, schema: SchemaLike | None = None) -> Table:
    """Make a table of a recording's messages, with the recorder's clock as the event time."""
    source = _Recording(os.path.abspath(path), Format(schema, None, _RECEIVED, arrays_as_rows=True))
    table = from_source(source, source.format.schema, kind="network", name=f"replay of {path}")
    return table.event_time(_RECEIVED, max_ahead=None).drop(_RECEIVED)


@dataclass(frozen=True, eq=False)
class _Recording:
    path: str
    format: Format

    async def run(self, feed: Feed) -> None:
        intake, turn = Intake(self.format, feed), Turn()
        now = 0.0
        async with contextlib.aclosing(read_recording(self.path)) as frames:
            async for seconds, frame in frames:
                # Arrival never goes back, even if the recorder's clock was set back.
                now = max(now, seconds or 0)
                if now > _LATEST_SECONDS:
                    raise Error(
                        f"{self.path} has the time {now:.0f}, which is too large to be in seconds. "
                        "Name a time in its messages as the event time."
                    )
                await intake.send(Arrival([frame], now))
                await turn.yield_if_over()
