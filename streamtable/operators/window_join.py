"""The window join: inner, left, right and full."""

from typing import Any

from streamtable.codegen.kernel import PAUSE, kernel
from streamtable.codegen.scope import Scope
from streamtable.operators.pairs import Joiner
from streamtable.operators.panes import Groups, Pane, Paned
from streamtable.plan import joins
from streamtable.plan.joins import LEFT, RIGHT
from streamtable.state.contents import UNCOUNTED, by_key, many, parts
from streamtable.state.pauses import Work


class WindowJoin(Paned[joins.WindowJoin], Joiner[joins.WindowJoin]):
    """Keeps both sides' rows by pane and key, and pairs them as each window closes.

    Rows with a null key are kept under None, where nothing is paired.

    Attributes:
        carried: The panes that have had their first window but not their last, by those.
    """

    def setup(self) -> None:
        super().setup()
        self.grid = self.node.grid
        sides = parts(*(many(self.holding_input(at, held)) for at, held in enumerate(self.held)))
        self.declare_panes(sides)
        self.carried = self.state.table("carried", parts(UNCOUNTED, by_key(sides)))

    def write_row(self, side: int, row: Scope) -> None:
        key = self.code.assign(self.write_key(side, row).or_none, "key")
        pane = self.located
        self.code.add(f"if (sides := {pane}.get({key})) is None: sides = {pane}[{key}] = [], []")
        self.code.add(f"sides[{side}].append({self.held[side].pack(row)})")
        self.write_touch_in_pane(key)

    def write_helpers(self) -> None:
        code = self.code
        with (
            kernel(code, "emit", "groups, time"),
            code.block("for key, (lefts, rights) in groups.items()"),
        ):
            code.add("flags = [False] * len(rights)")
            with code.block("for row in lefts"):
                left = self.held[LEFT].unpack(code, "row")
                code.add("joined = False")
                with code.block("for at, other in enumerate(() if key is None else rights)"):
                    code.add(PAUSE)
                    right = self.held[RIGHT].unpack(code, "other")
                    with self.matching(left, right):
                        code.add("joined = flags[at] = True")
                        self.write_pair(left, right, "time")
                if self.pairing.pads(LEFT):
                    with code.block("if not joined"):
                        self.write_pair(left, None, "time")
                code.add(PAUSE)
            if self.pairing.pads(RIGHT):
                with (
                    code.block("for row, joined in zip(rights, flags)"),
                    code.block("if not joined"),
                ):
                    self.write_pair(None, self.held[RIGHT].unpack(code, "row"), "time")
                    code.add(PAUSE)

    def close(self, window: int, fresh: list[Pane]) -> Work:
        carried = self.carried.data
        panes = [*carried.values(), *fresh]
        yield from self.functions["emit"](self, _together(panes), self.grid.end(window) - 1)
        carried.update(((window, last), (last, groups)) for last, groups in fresh)
        for key, (last, _) in list(carried.items()):
            if last <= window:
                del carried[key]
            if last <= window or key == (window, last):
                self.carried.touch(key)
        if carried:
            self.await_window(window + 1)


def _together(panes: list[Pane]) -> Groups:
    if len(panes) == 1:
        return panes[0][1]
    together: dict[Any, tuple[list[Any], list[Any]]] = {}
    for _, groups in panes:
        for key, (lefts, rights) in groups.items():
            sides = together.setdefault(key, ([], []))
            sides[LEFT].extend(lefts)
            sides[RIGHT].extend(rights)
    return together
