"""Turns each SOURCE of a command, with the flags for reading it, into a table."""

import contextlib
import gzip
import os
import re
import zlib
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import streamtable as st
from streamtable.adapters import files, sockets, sse, websocket
from streamtable.adapters.files.inputs import is_pipe
from streamtable.adapters.websocket.recorded import read_as_recorded
from streamtable.adapters.websocket.recording import parse_line
from streamtable.connect import brief

Columns: TypeAlias = dict[str, type] | None

_KINDS = {
    **dict.fromkeys(("ws", "wss"), "websocket"),
    **dict.fromkeys(("http", "https"), "event stream"),
    **dict.fromkeys(("tcp", "udp", "unix"), "socket"),
}
CSV_OPTIONS = ("delimiter", "decimal", "encoding")
_APPLIES_TO = {
    "format": ("file", "socket"),
    **dict.fromkeys(
        ("follow", "no_header", "header_line", "max_line_bytes", *CSV_OPTIONS), ("file",)
    ),
    "listen": ("socket",),
    "subscribe": ("websocket",),
    "header": ("websocket", "event stream"),
    "no_reconnect": ("websocket", "event stream"),
}
_MESSAGE = re.compile(
    rb'[\d.]+(: +(\{|\[\s*([\[\]{"]|-?[\d.]+\s*[,\]]|$)|p[io]ng$)| (text|binary):)'
)
_SNIFFED_BYTES = 64 * 1024


def flag(option: str) -> str:
    """Return the flag that sets an option."""
    return f"--{option.replace('_', '-')}"


def read(sources: list[str], options: Namespace, schemas: Sequence[Columns] = ()) -> list[st.Table]:
    """Return a table for each source, with any declared columns. One named twice is read once."""
    kinds = {source: kind_of(source, options) for source in sources}
    for option, fitting in _APPLIES_TO.items():
        if getattr(options, option) and set(fitting).isdisjoint(kinds.values()):
            raise st.PlanError(
                f"{flag(option)} is for {' and '.join(f'{kind}s' for kind in fitting)}, and the "
                "command reads none. Leave it out."
            )
    declared: dict[str, Columns] = {}
    for source, schema in zip(sources, schemas, strict=False):
        if schema is not None and declared.setdefault(source, schema) != schema:
            raise st.PlanError("Two tables with one source cannot have different --schema flags.")
    tables = {
        source: _table(source, kind, options, declared.get(source))
        for source, kind in kinds.items()
    }
    return [tables[source] for source in sources]


def as_recorded(source: str, schema: Columns = None) -> st.Table:
    """Return a table of a recording, whose time is that at which each message was recorded."""
    return read_as_recorded(os.path.expanduser(source), schema)


def can_be_read_again(source: str) -> bool:
    """Tell whether a source is files, and no pipe."""
    return source != "-" and "://" not in source and not is_pipe(Path(source).expanduser())


def connection(options: Namespace) -> dict[str, Any]:
    """Return the arguments that `websocket.read` and `sse.read` share."""
    headers = {}
    for header in options.header or ():
        name, colon, value = header.partition(":")
        if not colon:
            raise st.PlanError("--header takes 'NAME: VALUE', with a colon after the name.")
        headers[name.strip()] = value.strip()
    return {"headers": headers, "reconnect": not options.no_reconnect}


def kind_of(source: str, options: Namespace) -> str:
    """Return "file", "recording", "websocket", "event stream" or "socket"."""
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


def _table(source: str, kind: str, options: Namespace, schema: Columns) -> st.Table:
    messages: dict[str, Any] = {"schema": schema, "arrays_as_rows": True}
    match kind:
        case "websocket":
            return websocket.read(
                source, subscribe=options.subscribe, **messages, **connection(options)
            )
        case "event stream":
            return sse.read(source, **messages, **connection(options))
        case "socket":
            open_socket = sockets.listen if options.listen else sockets.read
            return open_socket(source, format=options.format or "jsonl", **messages)
        case "recording":
            replay = websocket.replay(os.path.expanduser(source), speed=None)
            return websocket.read(replay, **messages)
    layout = {option: getattr(options, option) for option in CSV_OPTIONS}
    if options.max_line_bytes is not None:
        layout["max_line_bytes"] = options.max_line_bytes
    layout["header"] = False if options.no_header else options.header_line
    return files.read(source, format=options.format, schema=schema, follow=options.follow, **layout)


def _is_recording(source: str) -> bool:
    """Tell by its first lines whether a file holds timed frames rather than rows."""
    if not os.path.isfile(path := os.path.expanduser(source)):
        return False
    with contextlib.suppress(OSError, EOFError, ValueError, zlib.error), open(path, "rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        if lines := file.read(_SNIFFED_BYTES).lstrip().splitlines():
            timed = parse_line(lines[0])
            # A plain log may start its lines with seconds too, but then none goes on as JSON.
            return timed is None or (timed[0] is not None and any(map(_MESSAGE.match, lines)))
    return False
