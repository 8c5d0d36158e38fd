"""Lays out a chart as SVG.

Drawing in the kernel gives the live widget and the saved notebook the very same picture, and
leaves the browser no library to load.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple

from streamtable.adapters.jupyter import marks, svg
from streamtable.adapters.jupyter.axes import Axis, CategoryAxis, Tick, axis_for
from streamtable.adapters.jupyter.marks import Drawn, Panel, Point, Series
from streamtable.adapters.jupyter.picture import Picture, Plot, Span
from streamtable.adapters.jupyter.text import column, written, written_alike, written_apart
from streamtable.connect import Row

# Of middle brightness, so that each shows on both light and dark.
COLOURS = (
    "#3b82f6", "#f08c1a", "#1fa87c", "#e8545a", "#9b6cf0",
    "#1cb3cf", "#e368b1", "#93a826", "#b07c55", "#8791a1",
)  # fmt: skip
KINDS: dict[str, Callable[[Panel], Drawn]] = {
    "line": marks.lines,
    "bar": marks.bars,
    "scatter": marks.dots,
    "candlestick": marks.candles,
}

_BANDED = ("bar", "candlestick")
_MOST_PANELS = 6
_LEAST_PANEL_HEIGHT = 130
_LEAST_CANDLE_SLOTS = 24
_NARROWEST_NAME = 36
_PIXELS_PER_X_TICK, _PIXELS_PER_Y_TICK = 72, 28


class _Datum(NamedTuple):
    """A point before it has pixels."""

    x: float
    x_text: str
    series: str
    values: list[Any]


_left_to_right = attrgetter("x", "series")


@dataclass
class ChartPainter:
    """Draws one kind of chart. A candlestick chart has a panel for each series.

    Attributes:
        ordered: The rows come ranked, and categories on the x axis keep that order.
    """

    kind: str
    x: str
    y: tuple[str, ...]
    by: tuple[str, ...]
    title: str | None
    height: int
    ordered: bool = False
    mime_type = "image/svg+xml"

    def __post_init__(self) -> None:
        self._colours: dict[str, int] = {}
        self._candles = self.kind == "candlestick"

    def paint(self, rows: list[Row], width: int, span: Span | None = None) -> Picture:
        """Draw the rows that have a place on the axes, and count the others."""
        x_axis = axis_for(column(rows, self.x), self.ordered)
        data = self._data(rows, x_axis)
        self._leave_room(x_axis)
        whole, least = (x_axis.low, x_axis.high), x_axis.shortest_span
        groups = self._split(data)
        shown = dict(list(groups.items())[:_MOST_PANELS])
        if span:
            x_axis.zoom(span)
            shown = {name: self._in_sight(group, x_axis) for name, group in shown.items()}
        y_axes = [self._y_axis(group) for group in shown.values()]
        series = self._series(datum.series for datum in data)

        heading = written(self.title or ("" if self._candles else ", ".join(self.y)))
        shapes, top = self._header(heading, series, width)
        height = max(self.height / len(shown), _LEAST_PANEL_HEIGHT)
        y_ticks = [axis.ticks(int(height / _PIXELS_PER_Y_TICK)) for axis in y_axes]
        labels = [text for ticks in y_ticks for _, text in ticks]
        left = round(max(map(svg.text_width, labels), default=0)) + 14
        right = max(width - self._right_margin(shown.values()), left + 40)
        x_axis.lay(left, right)
        slot = (right - left) * ((x_axis.spacing or 0) / (x_axis.high - x_axis.low) or 1)
        x_ticks = self._x_ticks(x_axis, right - left, slot) if data else []

        spots, drawn, ceiling = [], 0, top
        for (name, group), y_axis, ticks in zip(shown.items(), y_axes, y_ticks, strict=True):
            if name:
                shapes.append(svg.label(left, top + 10, name, style=svg.BOLD))
                top += svg.LINE_HEIGHT
            bottom = top + height
            y_axis.lay(bottom, top)
            points = self._points(group, series, x_axis, y_axis)
            drawn += len(points)
            ticks = [(y_axis.pixel(at), text) for at, text in ticks] if points else []
            for y, text in svg.without_overlaps(ticks, upright=True):
                shapes += [svg.rule(left, y, right, y, 0.1), svg.label(left - 8, y, text, "end")]
            shapes += [svg.rule(x, bottom, x, bottom + 4, 0.35) for x, _ in x_ticks]
            shapes.append(svg.rule(left, bottom, right, bottom, 0.35))
            own, own_spots = KINDS[self.kind](Panel(points, y_axis, top, bottom, slot, self.y))
            shapes += [svg.clipped(own, left, right)] if span else own
            spots += own_spots
            if self._candles and points:
                last = points[-1]
                price = written_alike([point.values[3] for point in points])[-1]
                shapes.append(
                    svg.price_tag(left, right, last.ys[3], price, marks.candle_colour(last))
                )
            top = bottom + 10

        for x, text in x_ticks:
            half = svg.text_width(text) / 2
            shapes.append(svg.label(min(max(x, half), width - half), top + 6, text, "middle"))
        x_title = " · ".join(filter(None, [written(self.x), x_axis.detail]))
        shapes.append(svg.label((left + right) / 2, top + 27, x_title, "middle"))
        if not drawn:
            message = "Nothing to draw" if rows else "No rows yet"
            shapes.append(svg.label((left + right) / 2, top - height / 2, message, "middle"))
        description = written(f"A {self.kind} chart of {', '.join(self.y)} against {self.x}")
        markup = svg.document(shapes, width, top + 38, description)
        out_of_sight = len(data) - sum(map(len, shown.values()))
        notes = (
            self._note(rows, drawn + out_of_sight, len(groups) - len(shown)),
            self._overlap_note(data),
        )
        ends = x_axis.low, x_axis.high
        plot = Plot(left, right, ceiling, top - 10, ends, whole, least, self.kind == "line")
        return Picture(markup, spots, " · ".join(filter(None, notes)), plot if data else None)

    def _data(self, rows: list[Row], x_axis: Axis) -> list[_Datum]:
        """Return each row's points, from left to right."""
        data = []
        x_texts = written_apart(column(rows, self.x))
        if type(x_axis) is Axis:  # a bare number would not say what it is
            x_texts = [f"{written(self.x)} {text}" for text in x_texts]
        keys = [list(map(written, column(rows, name))) for name in self.by]
        ys = [column(rows, name) for name in self.y]
        for at, (x, x_text) in enumerate(zip(x_axis.places, x_texts, strict=True)):
            if x is None:
                continue
            key, values = [part[at] for part in keys], [part[at] for part in ys]
            if self._candles:
                data.append(_Datum(x, x_text, ", ".join(key), values))
                continue
            for name, value in zip(self.y, values, strict=True):
                parts = key if key and len(self.y) == 1 else [*key, written(name)]
                data.append(_Datum(x, x_text, ", ".join(parts), [value]))
        return sorted(data, key=_left_to_right)

    def _split(self, data: list[_Datum]) -> dict[str, list[_Datum]]:
        """Return each panel's name and points."""
        if not self._candles or not data:
            return {"": data}
        groups = defaultdict(list)
        for datum in data:
            groups[datum.series].append(datum)
        return dict(sorted(groups.items()))

    def _in_sight(self, data: list[_Datum], axis: Axis) -> list[_Datum]:
        """Return the points of a zoomed chart, with those outside it that a line runs to."""
        reach = (axis.spacing or 0) / 2 if self.kind in _BANDED else 0
        low, high = axis.low - reach, axis.high + reach
        inside = [datum for datum in data if low <= datum.x <= high]
        if self.kind != "line":
            return inside
        before = {datum.series: datum for datum in data if datum.x < low}
        after = {datum.series: datum for datum in reversed(data) if datum.x > high}
        crossing = {datum.series for datum in inside} | (before.keys() & after.keys())
        ends = [datum for datum in (*before.values(), *after.values()) if datum.series in crossing]
        return sorted([*inside, *ends], key=_left_to_right)

    def _series(self, names: Iterable[str]) -> dict[str, Series]:
        """Give each series a colour, which it keeps for as long as it is on the chart."""
        present = sorted(set(names))
        self._colours = {name: self._colours[name] for name in present if name in self._colours}
        taken = set(self._colours.values())
        free = (number for number in count() if number not in taken)
        for name in present:
            if name not in self._colours:
                self._colours[name] = next(free)
        return {name: Series(name, COLOURS[self._colours[name] % len(COLOURS)]) for name in present}

    def _header(
        self, heading: str, series: dict[str, Series], width: int
    ) -> tuple[list[str], float]:
        """Return the title and the legend, and where they end."""
        y = 12.0
        shapes = [svg.label(0, y, heading, style=f'font-size="13" {svg.BOLD}')]
        if not self._candles and (self.by or len(self.y) > 1):
            left = 1.15 * svg.text_width(heading) + 16
            legend, y = svg.legend(list(series.values()), left, width - 4, y)
            shapes.append(legend)
        return shapes, y + 18 if heading else 6

    def _y_axis(self, data: list[_Datum]) -> Axis:
        values = [value for datum in data for value in datum.values]
        axis = axis_for(values) if self.kind == "scatter" else Axis(values)
        if self.kind == "bar":
            axis.low, axis.high = min(axis.low, 0), max(axis.high, 0)
        room = 0.5 if isinstance(axis, CategoryAxis) else 0.06 * (axis.high - axis.low)
        axis.widen(0 if self.kind == "bar" and not axis.low else room, room)
        return axis

    def _right_margin(self, groups: Iterable[list[_Datum]]) -> int:
        if not self._candles:
            return 8
        prices = (text for g in groups for text in written_alike([datum.values[3] for datum in g]))
        return round(svg.text_width(max(prices, key=len, default=""))) + 22

    def _leave_room(self, axis: Axis) -> None:
        """Widen the x axis, so that the first and last marks fit."""
        span, step = axis.high - axis.low, axis.spacing or 0
        banded = self.kind in _BANDED or isinstance(axis, CategoryAxis)
        room = max(0.6 * step if banded else 0, 0.012 * span)
        # The first candles fill the chart from the left, rather than spread over all of it.
        unfilled = max(_LEAST_CANDLE_SLOTS * step - span, 0) if self._candles else 0
        axis.widen(room, room + unfilled)

    def _x_ticks(self, axis: Axis, length: int, slot: float) -> list[Tick]:
        """Return labels that stay apart, with their pixels."""
        ticks = axis.ticks(max(int(length / _PIXELS_PER_X_TICK), 2))
        # A ranked name cannot be guessed from its neighbours, so it is cut rather than left out.
        if self.ordered and isinstance(axis, CategoryAxis) and slot >= _NARROWEST_NAME:
            ticks = [(at, svg.cut_to(slot - svg.LABEL_GAP - 1, text)) for at, text in ticks]
        return svg.without_overlaps([(axis.pixel(at), text) for at, text in ticks], upright=False)

    def _points(
        self, data: list[_Datum], series: dict[str, Series], x_axis: Axis, y_axis: Axis
    ) -> list[Point]:
        points = []
        for datum in data:
            places = [y_axis.place(value) for value in datum.values]
            if None not in places or (self.kind == "line" and datum.values == [None]):
                ys = [None if place is None else y_axis.pixel(place) for place in places]
                x = x_axis.pixel(datum.x)
                points.append(Point(series[datum.series], x, ys, datum.x_text, datum.values))
        return points

    def _note(self, rows: list[Row], drawn: int, hidden_panels: int) -> str:
        if hidden_panels:
            return f"{hidden_panels:,} more series than the {_MOST_PANELS} drawn"
        missing = len(rows) * (1 if self._candles else len(self.y)) - drawn
        columns = written(", ".join([self.x, *self.y]))
        return f"{missing:,} not drawn: null or unfit in {columns}" if missing else ""

    def _overlap_note(self, data: list[_Datum]) -> str:
        """Count the bars or candles in the place of another, as an updating table can have."""
        if self.kind not in _BANDED:
            return ""
        covered = len(data) - len({(datum.x, datum.series) for datum in data})
        advice = "aggregate them, or tell them apart with by="
        return f"{covered:,} drawn over others with the same x: {advice}" if covered else ""
