"""Count windows: those that stand apart, those of a few panes, and those of many."""

from collections.abc import Sequence
from dataclasses import replace

from streamtable.codegen.progress import Port
from streamtable.codegen.scope import Scope
from streamtable.expr.code import tuple_of
from streamtable.operators.by_arrival import ByArrival
from streamtable.operators.sliding import write_slide
from streamtable.plan import groups
from streamtable.state.contents import Content, Convert, Refits, many
from streamtable.state.slider import Slider


class CountWindow(ByArrival[groups.CountWindow]):
    """Cuts a group's rows into panes wherever a window starts or ends. Here a window is one pane.

    A group's values are the slots of its open pane, and then its number of rows so far.
    """

    def group_content(self) -> Content:
        size, slide, totals = self.node.size, self.node.slide, self.totals

        def load(refits: Refits) -> Convert | None:
            if (refit := totals.content.load(refits)) is None:
                return None
            # A pane that has had no row lacks none for a new aggregate.
            return lambda values: (
                refit(values)
                if values[-1] % slide and (values[-1] + size) % slide
                else (*totals.empty, values[-1])
            )

        return replace(totals.content, load=load)

    def write_row(self, side: int, row: Scope) -> None:
        code, totals, (table, key) = self.code, self.totals, self.write_find(row)
        counted = tuple_of([*totals.variables, "seen"])
        unseen = code.bind((*totals.empty, 0), "empty")
        totals.write_add(row, f"{table}.get({key}, {unseen})", by_time=False, target=counted)
        self.write_renew(key, row)
        code.add("seen += 1")
        size, slide = code.bind(self.node.size, "size"), code.bind(self.node.slide, "slide")
        # Panes end where windows do, and also where they start if that is elsewhere.
        uneven = self.node.size % self.node.slide
        in_window = f"seen % {slide}"
        with code.block(f"if {in_window}" + (f" and (seen + {size}) % {slide}" if uneven else "")):
            code.add(f"{table}[{key}] = {counted}\ncontinue")
        # Only a slider needs the whole count, and small integers cost Python nothing to make.
        self.write_close_pane(table, key, in_window if uneven else "0")
        if uneven:
            code.add(f"if {in_window}: continue")
        self.write_total(table, key)
        keyed = row.select(self.node.keys, keep=True)
        result = totals.write_outputs(keyed)
        self.write_result(row.with_values(result.columns) if self.node.keep else result)

    def write_close_pane(self, table: str, key: str, count: str) -> None:
        """Write the start of the next pane at `count`, and the keeping of the one in the slots."""
        values = [*map(self.code.bind, self.totals.empty), count]
        self.code.add(f"{table}[{key}] = {tuple_of(values)}")

    def write_total(self, table: str, key: str) -> None:
        """Write the end of a window, which leaves its total in the slots."""
        self.code.add(f"del {table}[{key}]")


class FewPanes(CountWindow):
    """Keeps a group's last one or two closed panes, and merges them anew for each window."""

    @classmethod
    def suits(cls, node: groups.CountWindow, ports: Sequence[Port]) -> bool:
        return node.merges

    def setup(self) -> None:
        super().setup()
        self.recent = self.state.table("recent", many(self.totals.content), self.ttl)

    def write_close_pane(self, table: str, key: str, count: str) -> None:
        super().write_close_pane(table, key, count)
        recent = self.code.hoist("self.recent.data", "recent")
        self.code.add(f"earlier = {recent}.get({key}, ())")
        self.write_touch(self.recent, key)
        still_needed = "earlier[-1:] + " if self.node.panes == 3 else ""
        self.code.add(f"{recent}[{key}] = {still_needed}({self.totals.slots},)")

    def write_total(self, table: str, key: str) -> None:
        both = f"{self.totals.merge_function}(*earlier[-2:]) if len(earlier) > 1 else "
        with self.code.block("if earlier"):
            older = f"{both if self.node.panes == 3 else ''}earlier[-1]"
            self.totals.write_merge(older, self.totals.slots)


class ManyPanes(CountWindow):
    """Keeps a group's closed panes in a slider, labelled by their last rows' numbers."""

    @classmethod
    def suits(cls, node: groups.CountWindow, ports: Sequence[Port]) -> bool:
        return node.slides_its_total

    def setup(self) -> None:
        super().setup()
        self.sliders = self.state.table("sliders", self.use_sliders(), self.ttl)

    def write_close_pane(self, table: str, key: str, count: str) -> None:
        super().write_close_pane(table, key, "seen")
        code, totals = self.code, self.totals
        sliders = code.hoist("self.sliders.data", "sliders")
        with code.block(f"if (slider := {sliders}.get({key})) is None"):
            code.add(f"slider = {sliders}[{key}] = {code.bind(Slider.of, 'new')}(self.totals)")
        self.write_touch(self.sliders, key)
        write_slide(totals, "seen", self.node.size)

    def write_total(self, table: str, key: str) -> None:
        """The slide has left it there."""
