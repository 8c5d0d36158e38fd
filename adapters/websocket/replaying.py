"""`replay`: a recording, served on a real loopback socket."""

import os
from contextlib import AbstractAsyncContextManager
from typing import Any

from streamtable import Error, PlanError
from streamtable.adapters.websocket.hosting import Host
from streamtable.adapters.websocket.recording import read_recording
from streamtable.adapters.websocket.replay_server import serve_frames
from streamtable.connect import brief, hide_secrets


class Replay:
    """A recording that can be served: for `async with`, or for `read`. Make one with `replay`."""

    def __init__(self, path: str | os.PathLike[str], speed: float | None, port: int) -> None:
        if not isinstance(path, str | os.PathLike):
            raise PlanError(f"replay takes the path of a recording, not {brief(path)}.")
        self._name = os.fspath(path)
        self._path = os.path.abspath(os.path.expanduser(self._name))
        if not os.path.isfile(self._path):
            raise PlanError(f"There is no recording at {hide_secrets(self._name)}.")
        if speed is not None and not (isinstance(speed, int | float) and speed > 0):
            raise PlanError(f"speed must be a number above zero, or None, not {brief(speed)}.")
        self._speed, self._port = speed, Host(port).port
        self._entered: AbstractAsyncContextManager[str] | None = None

    def __repr__(self) -> str:
        return f"replay of {self._name}"

    async def __aenter__(self) -> str:
        if self._entered is not None:
            raise Error(f"This {self} is being served. Call websocket.replay again for another.")
        serving = self.serving()
        url = await serving.__aenter__()
        self._entered = serving
        return url

    async def __aexit__(self, *details: Any) -> None:
        serving, self._entered = self._entered, None
        if serving is not None:
            await serving.__aexit__(*details)

    def serving(self) -> AbstractAsyncContextManager[str]:
        """Return a server of its own, so that several jobs can replay this at once."""
        return serve_frames(lambda: read_recording(self._path), self._speed, self._port)


def replay(path: str | os.PathLike[str], speed: float | None = 1.0, *, port: int = 0) -> Replay:
    """Serve a recording: lines of `SECONDS: FRAME`, or JSON Lines, gzipped or not.

    `async with replay(path) as url` gives the address, at which each client gets every frame and
    then a normal close. `read(replay(path))` does that for each run, and ends with the recording.

    Args:
        speed: Recorded seconds to a real second; None for as fast as the client reads.
        port: 0 takes any that is free.
    """
    return Replay(path, speed, port)
