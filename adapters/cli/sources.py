"""Turns each SOURCE of a command, with the flags for reading it, into a table."""

import contextlib
import gzip
import os
import zlib
from argparse import Namespace
from typing import Any

import streamtable as st
from streamtable.adapters import files, sockets, sse, websocket
from streamtable.adapters.websocket.recording import parse_line
from streamtable.connect import brief

_KINDS = {
    **dict.fromkeys(("ws", "wss"), "websocket"),
    **dict.fromkeys(("http", "https"), "event stream"),
    **dict.fromkeys(("tcp", "udp", "unix"), "socket"),
}
CSV_OPTIONS = ("delimiter", "decimal", "encoding")
_APPLIES_TO = {
    "format": ("file", "socket"),
    **dict.fromkeys(("follow", *CSV_OPTIONS), ("file",)),
    "listen": ("socket",),
    "subscribe": ("websocket",),
    "header": ("websocket", "event stream"),
    "no_reconnect": ("websocket", "event stream"),
}
_SNIFFED_BYTES = 64 * 1024


def flag(option: str) -> str:
    """Return the flag that sets an option."""
    return f"--{option.replace('_', '-')}"


def read(sources: list[str], options: Namespace) -> list[st.Table]:
    """Return a table for each source. One that is named twice is read once."""
    kinds = {source: _kind(source, options) for source in sources}
    for option, fitting in _APPLIES_TO.items():
        if getattr(options, option) and set(fitting).isdisjoint(kinds.values()):
            raise st.PlanError(
                f"{flag(option)} is for {' and '.join(f'{kind}s' for kind in fitting)}, and the "
                "command reads none. Leave it out."
            )
    tables = {source: _table(source, kind, options) for source, kind in kinds.items()}
    return [tables[source] for source in sources]


def connection(options: Namespace) -> dict[str, Any]:
    """Return the arguments that `websocket.read` and `sse.read` share."""
    headers = {}
    for header in options.header or ():
        name, colon, value = header.partition(":")
        if not colon:
            raise st.PlanError("--header takes 'NAME: VALUE', with a colon after the name.")
        headers[name.strip()] = value.strip()
    return {"headers": headers, "reconnect": not options.no_reconnect}


def _kind(source: str, options: Namespace) -> str:
    scheme, is_url, _ = source.partition("://")
    if not is_url:
        as_text = options.format or options.follow
        return "recording" if not as_text and _is_recording(source) else "file"
    if scheme.lower() not in _KINDS:
        raise st.PlanError(
            f"There is no adapter for {brief(scheme)} URLs. A source is a path, - or a URL that "
            f"starts with {', '.join(f'{known}://' for known in _KINDS)}."
        )
    return _KINDS[scheme.lower()]


def _table(source: str, kind: str, options: Namespace) -> st.Table:
    match kind:
        case "websocket":
            return websocket.read(source, subscribe=options.subscribe, **connection(options))
        case "event stream":
            return sse.read(source, **connection(options))
        case "socket":
            open_socket = sockets.listen if options.listen else sockets.read
            return open_socket(source, format=options.format or "jsonl")
        case "recording":
            return websocket.read(websocket.replay(os.path.expanduser(source), speed=None))
    layout = {option: getattr(options, option) for option in CSV_OPTIONS}
    return files.read(source, format=options.format, follow=options.follow, **layout)


def _is_recording(source: str) -> bool:
    """Tell by its first line whether a file holds timed frames rather than rows."""
    if not os.path.isfile(path := os.path.expanduser(source)):
        return False
    with contextlib.suppress(OSError, EOFError, ValueError, zlib.error), open(path, "rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        if first := file.read(_SNIFFED_BYTES).lstrip().partition(b"\n")[0]:
            timed = parse_line(first)
            return timed is None or timed[0] is not None
    return False
