"""Sharing the event loop, calling users' functions, and waking and ending a connector's tasks."""

from streamtable.runtime.tasks import Bell, Turn, call, cancel_and_wait, wait_out

__all__ = ["Bell", "Turn", "call", "cancel_and_wait", "wait_out"]
