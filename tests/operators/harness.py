"""Drives one operator by hand, with no event loop. Times are in milliseconds."""

from datetime import datetime

import streamtable as st
from streamtable.api.arguments import optional_schema
from streamtable.plan.properties import Replacement
from streamtable.runtime.graph import build_graph
from streamtable.state.containers import Cell
from streamtable.types.batch import Batch
from streamtable.types.records import Decoder
from streamtable.types.timestamps import END, START
from tests.state.storing import as_stored
from tests.support import KVT, ms

LEFT, RIGHT = 0, 1
MS = 1_000_000


def stream():
    """Make an input of (k, v, ts) rows whose watermark moves only when the test says so."""
    return st.from_rows([], KVT).event_time("ts", unit="ms", delay="1000d")


class Driven:
    """The last operator of a table, which must read straight from its `stream`s.

    Each step returns the results that it caused, as tuples, and checks that no result of a
    window or join is behind a watermark that the operator had already sent.

    Attributes:
        times: The event time of every result so far.
        late: The rows that it has set aside.
    """

    def __init__(self, table):
        # Asking for the time keeps it in the operator's output.
        output = table.with_columns(time=st.row_time()).into(print)._output
        *_, vertex, _ = build_graph([output])
        self.operator = vertex.operator
        self.times, self.late = [], []
        self.sent = START
        self._columns = table.columns
        self._punctual = (
            vertex.node.shape.derived and Replacement.CORRECTED not in vertex.node.replaces
        )
        self._decoder = Decoder(optional_schema(KVT))
        self._at_first = _entries(self.operator)

    def rows(self, *rows, side=LEFT):
        records = [self._decoder.convert(dict(zip(KVT, row, strict=True))) for row in rows]
        return self._process(side, Batch(records))

    def watermark(self, time, side=None):
        """Move the watermark of one side, or else of each."""
        return self._each(side, Batch([], round(time * MS)))

    def end(self, side=None):
        return self._each(side, Batch([], END))

    def continuing(self, other):
        """Take over another's state, by way of a checkpoint."""
        self.operator.state.restore(as_stored(other.operator.state), {})
        return self

    def is_empty(self):
        """Tell whether it holds no more than at first, both by its own count and in fact."""
        operator = self.operator
        counted = operator.state_size() + len(operator.timers)
        return counted == 0 and _entries(operator) == self._at_first

    def _each(self, side, batch):
        sides = range(len(self.operator.ports)) if side is None else [side]
        return [row for side in sides for row in self._process(side, batch)]

    def _process(self, side, batch):
        operator, results = self.operator, []
        for _ in operator.process(side, batch):
            pass
        assert operator.bad == []
        for row in operator.out:
            *_, time, _ = row
            assert time >= self.sent or not self._punctual
            self.times.append(time // MS)
            values = operator.output.as_dict(row)
            results.append(plain(values[name] for name in self._columns))
        self.late += [tuple(row.values()) for row in operator.late]
        operator.out.clear()
        operator.late.clear()
        self.sent = max(self.sent, operator.output_watermark())
        return results


def plain(values):
    return tuple(ms(value) if isinstance(value, datetime) else value for value in values)


def _entries(operator):
    """Count what is in the lists, dicts and sets of an operator and its state, however deep."""

    def count(value):
        if isinstance(value, dict):
            value = list(value.values())
        return (
            sum(1 + count(item) for item in value) if isinstance(value, list | tuple | set) else 0
        )

    held = [each.data for each in operator.state.containers.values() if isinstance(each, Cell)]
    return count([*vars(operator).values(), *held, operator.timers.heaps])
