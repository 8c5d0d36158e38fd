"""Websockets: read a feed, take rows from clients, publish results, and replay recordings."""

from streamtable.adapters.websocket.reading import read
from streamtable.adapters.websocket.replaying import Replay, replay

__all__ = ["Replay", "read", "replay"]
