"""The URL and headers of one connection, checked."""

import base64
from urllib.parse import SplitResult, unquote, urlsplit

from streamtable import PlanError
from streamtable.connect import Secrets, hide_secrets, parse_headers


class Target:
    """Where to connect.

    Attributes:
        url: Without its login, which has become an Authorization header.
        name: The URL as it may be shown.
    """

    def __init__(self, url: object, headers: object = None) -> None:
        parts = parse_url(url)
        self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
        self.name = hide_secrets(self.url)
        self.secure = parts.scheme == "wss"
        self.address = (parts.hostname or "", parts.port or (443 if self.secure else 80))
        self.headers = parse_headers(headers)
        if parts.username is not None and "authorization" not in map(str.lower, self.headers):
            login = unquote(f"{parts.username}:{parts.password or ''}").encode()
            self.headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        self.secrets = Secrets(parts.geturl(), self.headers)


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
