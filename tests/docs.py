"""Finds and runs the Python examples in the README and the docs."""

import ast
import inspect
import re
from dataclasses import dataclass

from tests.support import ROOT

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]

_EXAMPLE = re.compile(
    r"(?:<!-- tested in (?P<elsewhere>\S+) -->\n+)?```python\n(?P<source>.*?)^```\n"
    r"(?:\n```text\n(?P<printed>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)


@dataclass
class Example:
    source: str
    printed: str | None
    elsewhere: str | None


def examples(page):
    return [Example(**found.groupdict()) for found in _EXAMPLE.finditer((ROOT / page).read_text())]


def block(page, containing):
    """Return the source of the one example on a page, such as "docs/api.md", with this text."""
    [source] = [example.source for example in examples(page) if containing in example.source]
    return source


async def execute(source, namespace):
    code = compile(source, "<example>", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    result = eval(code, namespace)
    if inspect.iscoroutine(result):
        await result
