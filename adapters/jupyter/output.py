"""A view's place in the notebook: a live widget, and a still picture for where none can run."""

import asyncio
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import msgspec
import traitlets
from IPython.core.getipython import get_ipython
from IPython.display import DisplayHandle

from streamtable.adapters.jupyter.cells import Cells
from streamtable.adapters.jupyter.picture import Picture

_HERE = Path(__file__).parent


class Widget(anywidget.AnyWidget):
    """The state that widget.js draws. It sends back button presses and its width."""

    _esm = (_HERE / "widget.js").read_text("utf-8")
    _css = (_HERE / "widget.css").read_text("utf-8")
    picture = traitlets.Unicode("null").tag(sync=True)
    status = traitlets.Unicode("null").tag(sync=True)


class Output:
    """One output of the running cell. Outside a kernel it shows nothing."""

    def __init__(self, on_message: Callable[[dict[str, Any]], object]) -> None:
        loop = asyncio.get_running_loop()
        self.widget = Widget()
        # JupyterLab delivers widgets' messages on a thread of their own.
        self.widget.on_msg(lambda _, message, __: loop.call_soon_threadsafe(on_message, message))
        self._handle: Any = DisplayHandle()  # type: ignore[no-untyped-call]
        self._bundle: dict[str, Any] = {}
        self._shown_in: int | None = None

    def draw(self, picture: Picture) -> None:
        """Replace the live picture."""
        self.widget.picture = msgspec.json.encode(picture).decode()

    def say(self, state: str, text: str) -> None:
        """Replace the status line."""
        self.widget.status = msgspec.json.encode({"state": state, "text": text}).decode()

    def keep(self, still: dict[str, str]) -> None:
        """Replace what is saved with the notebook, given by MIME type."""
        view = {"model_id": self.widget.model_id, "version_major": 2, "version_minor": 0}
        self._bundle = {**still, "application/vnd.jupyter.widget-view+json": view}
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


def kernel_cells() -> Cells | None:
    """Return the running kernel's cells, if there is a kernel."""
    shell = _kernel_shell()
    return None if shell is None else _cells_of(shell)


_cells_of = functools.cache(Cells)


def _kernel_shell() -> Any:
    shell = get_ipython()
    return shell if getattr(shell, "parent_header", None) else None
