"""Ties what a notebook cell starts to that cell, to end it when the cell is run again."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import Any

End = Callable[[], "asyncio.Future[None]"]


class Cells:
    """What each cell of one kernel has started.

    Attributes:
        ending: What has been told to end, and may still hold a port or an inbox.
    """

    def __init__(self, shell: Any) -> None:
        self.ending: set[asyncio.Future[None]] = set()
        self._shell = shell
        self._started: dict[str, list[End]] = defaultdict(list)
        shell.events.register("pre_run_cell", self._before_cell)

    def adopt(self, end: End) -> None:
        """Have `end` called when the running cell is next run, or has been deleted."""
        self._started[self._running_cell()].append(end)

    def _before_cell(self, info: object) -> None:
        deleted = self._request("metadata").get("deletedCells") or []
        for cell in [self._running_cell(), *deleted]:
            for end in self._started.pop(cell, []):
                self.ending.add(ended := end())
                ended.add_done_callback(self.ending.discard)

    def _running_cell(self) -> str:
        # A front end that does not name its cells leaves only their code to know them by.
        return str(self._request("metadata").get("cellId") or self._request("content").get("code"))

    def _request(self, part: str) -> dict[str, Any]:
        return self._shell.parent_header.get(part) or {}
