"""The URL and headers of one connection, checked."""

from urllib.parse import SplitResult, urlsplit

from streamtable import PlanError
from streamtable.adapters._redirects import Route
from streamtable.connect import parse_headers


def parse_target(url: object, headers: object = None) -> Route:
    """Return the first request of a connection."""
    return Route.start(parse_url(url).geturl(), parse_headers(headers))


def parse_url(url: object) -> SplitResult:
    """Split a websocket URL. A complaint never repeats it, as its secrets cannot be told apart."""
    if not isinstance(url, str):
        fault = f"is a {type(url).__name__}, not text"
    elif not url.lower().startswith(("ws://", "wss://")):
        fault = "does not start with ws:// or wss://"
    elif " " in url or not url.isprintable():
        fault = "has a space or a line break in it"
    else:
        try:
            parts = urlsplit(url)
            if (parts.hostname or "").encode("idna") and parts.port != 0:
                return parts
        except ValueError:
            pass
        fault = "has no valid host and port"
    raise PlanError(
        f'The URL {fault}. Write one such as "wss://example.com/feed"; '
        "for a recording, use websocket.read(websocket.replay(path))."
    )
