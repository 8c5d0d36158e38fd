"""Keeps what is secret in a URL and in headers out of logs and errors."""

import re
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

from streamtable.types.errors import PlanError, hide_secrets

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\n-\x1f\x7f]")
_SHORTEST_SECRET = 6
_LONGEST_QUOTE = 500


class Secrets:
    """The words of a connection's URL and headers that a server must not be quoted repeating."""

    def __init__(self, url: str, headers: Mapping[str, str] | None = None) -> None:
        parts = urlsplit(url)
        shown = hide_secrets(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl())
        words = [
            parts.username or "",
            parts.password or "",
            *(segment for segment in parts.path.split("/") if segment not in shown),
            *(pair.split("=", 1)[-1] for pair in parts.query.split("&")),
            *(word for value in (headers or {}).values() for word in re.split("[ ;,=]", value)),
        ]
        secrets = {form for word in words for form in (word, unquote(word))} - {"Bearer"}
        self._secrets = sorted(
            (secret for secret in secrets if len(secret) >= _SHORTEST_SECRET), key=len, reverse=True
        )

    def hide(self, text: str) -> str:
        """Mask whatever a server's words repeat of them."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def quote(self, text: str) -> str:
        """Return a server's words as an error may show them: masked, short and printable."""
        text = self.hide(text)
        shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:_LONGEST_QUOTE])
        return hide_secrets(shown) + "..." * (len(text) > _LONGEST_QUOTE)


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
