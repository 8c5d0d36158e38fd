"""The best rows of each group."""

from dataclasses import replace
from itertools import zip_longest
from typing import Any

from streamtable.codegen.kernel import PAUSE, kernel
from streamtable.codegen.ordering import write_place
from streamtable.codegen.scope import Scope
from streamtable.expr.code import tuple_of
from streamtable.expr.compiler import Value
from streamtable.expr.ordering import any_order
from streamtable.operators.tables.base import TableOperator
from streamtable.plan import tables
from streamtable.state.codec import Kind
from streamtable.state.contents import Content
from streamtable.state.pauses import Work, in_parts, pause_after
from streamtable.state.rankings import AFTER_ALL, Entry, Ranking


class Ranked(TableOperator[tables.Ranked]):
    """Keeps a `Ranking` for each group. A row's id is its group's order and then its own.

    Attributes:
        leaders: For each group whose first places the step has touched, who held them before.
    """

    ADVICE = "top keeps every row that may yet move up: bound the table before it."

    @property
    def keeps(self) -> str:
        return "every row, as any may move up" if self._rows_go else "only the rows that it gives"

    def setup(self) -> None:
        self._places, self._rows_go = self.node.rows, self.node.input.shape.updating
        kind = Kind("ranking", lambda ranking: ranking.rows.values(), self._restored)
        content = Content(lambda some: sum(len(each.rows) for each in some), {Ranking: kind})
        self.rankings = self.state.table("rankings", content)
        self.leaders: dict[Any, list[Entry]] = {}

    def write_row(self, side: int, row: Scope) -> None:
        code, node, row = self.code, self.node, self.with_id(row)
        order = code.assign(write_place(row, node.input, node.ordering, self.types), "order")
        key, rankings = row.key(node.keys.values()).code, code.hoist("self.rankings.data", "all")
        code.add(f"ranking = {rankings}.get({key}) or self.new_ranking({key})")
        if not self._rows_go:
            code.add(f"if not {order} < ranking.bound: continue")
        held = self.ports[0].held.pack(row)
        code.add(f"ranking.rows[{row.id}] = entry = {tuple_of([order, f'{row.id}', key, held])}")
        code.add(f"{code.hoist('self.log(self.take_out)', 'log')}.append(entry)")
        code.add(f"if {order} < ranking.bound: self.seat(ranking, entry)")

    def write_gone(self, side: int, row: Scope) -> None:
        code, key = self.code, row.key(self.node.keys.values()).code
        code.add(f"ranking = {code.hoist('self.rankings.data', 'all')}[{key}]")
        code.add(f"entry = ranking.rows.pop({row.id})")
        code.add(f"{code.hoist('self.log(self.put_back)', 'log')}.append(entry)")
        code.add("if entry[0] < ranking.bound: self.unseat(ranking, entry)")

    def write_helpers(self) -> None:
        super().write_helpers()
        code, node = self.code, self.node
        with (
            kernel(code, "emit", "placed, group, into", out="into"),
            code.block("for rank, (order, _, _, row) in placed"),
        ):
            row = self.ports[0].held.unpack(code, "row")
            if node.rank is not None:
                row = row.with_values({node.rank: Value("rank", int)})
            self.write_result(replace(row, id="(group, order)" if node.keys else "order"))
            code.add(PAUSE)

    def finish(self) -> Work:
        touched, self.leaders = self.leaders, {}
        for part in in_parts(touched.items()):
            for key, before in part:
                ranking = self.rankings.data[key]
                yield from ranking.refill(self._places)
                gone, came = self._moves(before, ranking.front[: self._places])
                group = any_order(key)
                yield from self.functions["emit"](self, gone, group, self.gone)
                yield from self.functions["emit"](self, came, group, self.out)
                self._tidy(key, ranking, self.log(self.put_back))
            yield from pause_after(part)

    def abandon(self) -> None:
        self.leaders = {}

    def new_ranking(self, key: Any) -> Ranking:
        """Start a group."""
        self.rankings.data[key] = ranking = Ranking()
        self.leaders[key] = []
        return ranking

    def seat(self, ranking: Ranking, entry: Entry) -> None:
        """Put a row among its group's best."""
        ranking.seat(self._touch(ranking, entry), entry, self._places)

    def unseat(self, ranking: Ranking, entry: Entry) -> None:
        """Take a row from among its group's best."""
        del ranking.front[self._touch(ranking, entry)]

    def log(self, undo: Any) -> list[Entry]:
        """Return a list for the entries that `undo` is to be given if the step is undone."""
        entries: list[Entry] = []
        self.journal.append((undo, entries))
        return entries

    def take_out(self, entries: list[Entry]) -> None:
        """Undo the coming of rows."""
        for entry in entries:
            ranking = self.rankings.data[entry[2]]
            del ranking.rows[entry[1]]
            if entry[0] < ranking.bound:
                del ranking.front[ranking.place_of(entry)]
        self._mend(entries)

    def put_back(self, entries: list[Entry]) -> None:
        """Undo the going of rows."""
        for entry in entries:
            ranking = self.rankings.data.setdefault(entry[2], Ranking())
            ranking.rows[entry[1]] = entry
            if not self._rows_go:
                ranking.bound = AFTER_ALL
            if entry[0] < ranking.bound:
                ranking.front.insert(ranking.place_of(entry), entry)
        self._mend(entries)

    def _mend(self, entries: list[Entry]) -> None:
        for key in {entry[2] for entry in entries}:
            ranking = self.rankings.data[key]
            for _ in ranking.refill(self._places):
                pass
            if not ranking.rows:
                del self.rankings.data[key]

    def _touch(self, ranking: Ranking, entry: Entry) -> int:
        at = ranking.place_of(entry)
        if at < self._places and entry[2] not in self.leaders:
            self.leaders[entry[2]] = ranking.front[: self._places]
        return at

    def _moves(self, before: list[Entry], after: list[Entry]) -> tuple[list[Any], list[Any]]:
        """Return the entries that have lost their places and those that have new ones, ranked."""
        if self.node.rank is None:
            stayed = {*map(id, before)}.intersection(map(id, after))
            gone, came = ([(0, e) for e in some if id(e) not in stayed] for some in (before, after))
            return gone, came
        moved = [
            (n, *two) for n, two in enumerate(zip_longest(before, after), 1) if two[0] is not two[1]
        ]
        return [(n, old) for n, old, _ in moved if old], [(n, new) for n, _, new in moved if new]

    def _tidy(self, key: Any, ranking: Ranking, dropped: list[Entry]) -> None:
        """Let go of an empty group, and of a stream's rows that can never move up."""
        if not self._rows_go and len(ranking.rows) > self._places:
            best = ranking.front[: self._places]
            kept = {entry[1]: entry for entry in best}
            dropped += [entry for id, entry in ranking.rows.items() if id not in kept]
            ranking.rows, ranking.front = kept, best
            ranking.bound = min(dropped)[0]
        if not ranking.rows:
            del self.rankings.data[key]

    def _restored(self, entries: list[Entry]) -> Ranking:
        ranking = Ranking(entries)
        for _ in ranking.refill(self._places or 1):
            pass
        return ranking
