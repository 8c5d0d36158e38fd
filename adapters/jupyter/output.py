"""A view's place in the notebook: a live widget, and a still picture for where none can run."""

import asyncio
import functools
import secrets
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import anywidget
import msgspec
import traitlets
from IPython.core.getipython import get_ipython
from IPython.display import DisplayHandle

from streamtable.adapters.jupyter.cells import Cells
from streamtable.adapters.jupyter.picture import Picture
from streamtable.adapters.jupyter.status import Status

_HERE = Path(__file__).parent
_SCRIPTS = ("hover.js", "zoom.js", "widget.js")
_PULSE_SECONDS = 1.0
_WIDGET = "application/vnd.jupyter.widget-view+json"


class Widget(anywidget.AnyWidget):
    """The state that widget.js draws. It sends back button presses, a span and its width.

    Attributes:
        pulse: Counts up while the job runs, so that the page can tell when the kernel is silent.
        mark: What the page knows this widget's still picture by.
    """

    _esm = "\n".join((_HERE / name).read_text("utf-8") for name in _SCRIPTS)
    _css = (_HERE / "widget.css").read_text("utf-8")
    picture = traitlets.Unicode("null").tag(sync=True)
    status = traitlets.Unicode("null").tag(sync=True)
    pulse = traitlets.Int(0).tag(sync=True)
    mark = traitlets.Unicode("").tag(sync=True)


class Output:
    """One output of the running cell. Outside a kernel it shows nothing."""

    def __init__(self, on_message: Callable[[dict[str, Any]], object]) -> None:
        loop = asyncio.get_running_loop()
        self.widget = Widget(mark=f"st-{secrets.token_hex(8)}")
        # JupyterLab delivers widgets' messages on a thread of their own.
        self.widget.on_msg(lambda _, message, __: loop.call_soon_threadsafe(self._hear, message))
        self._on_message = on_message
        self._handle: Any = DisplayHandle()  # type: ignore[no-untyped-call]
        self._shown_in: int | None = None
        self._still: dict[str, str] | None = None
        self._page_revives_stills = False
        self._beat()

    def draw(self, picture: Picture) -> None:
        """Replace the live picture."""
        self.widget.picture = msgspec.json.encode(picture).decode()

    def say(self, status: Status) -> None:
        """Replace the status line."""
        self.widget.status = msgspec.json.encode(status).decode()

    def keep(self, still: dict[str, str]) -> None:
        """Give what is saved with the notebook, by MIME type, once the job has ended."""
        self._still = still
        self._next_beat.cancel()
        if self._shown_in is not None:
            self._handle.update(self._bundle, raw=True)

    def display(self) -> None:
        """Appear under the running cell, unless already there."""
        shell = _kernel_shell()
        if shell is not None and self._shown_in != (run := shell.parent_header["msg_id"]):
            self._shown_in = run
            self._handle.display(self._bundle, raw=True)

    def close(self) -> None:
        """Free the widget, in the kernel and in the browser."""
        self.widget.close()

    @property
    def _bundle(self) -> dict[str, Any]:
        # Once its kernel has gone, JupyterLab shows an error for a widget, and not the picture
        # beside it. So it gets the picture alone, which the page swaps for the widget meanwhile.
        if self._still and self._page_revives_stills:
            return _marked(self._still, self.widget.mark)
        still = self._still or {
            "text/plain": "A live view. Its picture is saved when its job ends."
        }
        view = {"model_id": self.widget.model_id, "version_major": 2, "version_minor": 0}
        return {**still, _WIDGET: view}

    def _hear(self, message: dict[str, Any]) -> None:
        if "revives" not in message:
            self._on_message(message)
        elif not self._page_revives_stills:
            self._page_revives_stills = True
            if self._still:
                self.keep(self._still)

    def _beat(self) -> None:
        self.widget.pulse += 1
        self._next_beat = asyncio.get_running_loop().call_later(_PULSE_SECONDS, self._beat)


def _marked(still: dict[str, str], mark: str) -> dict[str, str]:
    if svg := still.get("image/svg+xml"):
        return {**still, "image/svg+xml": f"{svg}<!--{mark}-->"}
    markup = still.get("text/html") or f"<pre>{escape(still['text/plain'])}</pre>"
    return {**still, "text/html": f'<div class="{mark}">{markup}</div>'}


def kernel_cells() -> Cells | None:
    """Return the running kernel's cells, if there is a kernel."""
    shell = _kernel_shell()
    return None if shell is None else _cells_of(shell)


_cells_of = functools.cache(Cells)


def _kernel_shell() -> Any:
    shell = get_ipython()
    return shell if getattr(shell, "parent_header", None) else None
