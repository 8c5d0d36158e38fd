"""The URL and headers of one connection: checked, and with their secrets kept out of sight."""

import base64
import re
from collections.abc import Mapping
from urllib.parse import SplitResult, unquote, urlsplit

from streamtable.types.errors import PlanError, hide_secrets

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\n-\x1f\x7f]")
_SHORTEST_SECRET = 6
_LONGEST_QUOTE = 500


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
        words = [
            parts.username or "",
            parts.password or "",
            *(segment for segment in parts.path.split("/") if segment not in self.name),
            *(pair.split("=", 1)[-1] for pair in parts.query.split("&")),
            *(word for value in self.headers.values() for word in re.split("[ ;,=]", value)),
        ]
        secrets = {form for word in words for form in (word, unquote(word))} - {"Bearer"}
        self._secrets = sorted(
            (secret for secret in secrets if len(secret) >= _SHORTEST_SECRET), key=len, reverse=True
        )

    def hide(self, text: str) -> str:
        """Mask whatever a server's words repeat of our URL and headers."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def quote(self, text: str) -> str:
        """Return a server's words as an error may show them: masked, short and printable."""
        text = self.hide(text)
        shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:_LONGEST_QUOTE])
        return hide_secrets(shown) + "..." * (len(text) > _LONGEST_QUOTE)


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


def parse_headers(headers: object) -> dict[str, str]:
    """Return a `headers=` argument as a dict. A complaint never shows a value."""
    if headers is None:
        return {}
    if isinstance(headers, list) and all(isinstance(h, tuple) and len(h) == 2 for h in headers):
        headers = dict(headers)
    if not isinstance(headers, Mapping):
        raise PlanError(
            'headers must be a dict such as {"Authorization": "Bearer ..."}, '
            f"not a {type(headers).__name__}."
        )
    for name, value in headers.items():
        if not isinstance(name, str) or not _HEADER_NAME.fullmatch(name):
            raise PlanError("A header's name must be one word, such as X-Api-Key, with no colon.")
        if not isinstance(value, str):
            raise PlanError(f"Header {name} must be text, not {type(value).__name__}.")
        if _CONTROL.search(value):
            raise PlanError(f"Header {name} has a line break or a control character. Strip it.")
    return dict(headers)
