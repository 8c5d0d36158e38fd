"""The kinds of chart: each draws points as SVG shapes, and says what hovering over them shows."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from streamtable.adapters.jupyter.axes import Axis
from streamtable.adapters.jupyter.picture import Reading, Spot
from streamtable.adapters.jupyter.text import written_closely

RISING, FALLING = "#1fa87c", "#e8545a"

_MOST_DOTS = 40
_WIDEST_BAR, _WIDEST_CANDLE = 72, 16


@dataclass(frozen=True)
class Series:
    """The points that share a colour."""

    name: str
    colour: str


@dataclass
class Point:
    """One mark, in pixels. A candle has four `ys`, and a gap in a line has None."""

    series: Series
    x: float
    ys: list[Any]
    x_text: str
    values: list[Any]


@dataclass
class Panel:
    """One rectangle of a chart, with its points from left to right.

    Attributes:
        slot: The pixels from one x to the next.
        columns: The names of the y columns.
    """

    points: list[Point]
    y_axis: Axis
    top: float
    bottom: float
    slot: float
    columns: tuple[str, ...]


Drawn = tuple[list[str], list[Spot]]


def lines(panel: Panel) -> Drawn:
    """Join each series's points, and mark its latest. A null breaks the line."""
    shapes = []
    for series, points in _grouped(panel.points, lambda point: point.series).items():
        runs = [list(run) for gap, run in groupby(points, lambda p: p.ys[0] is None) if not gap]
        path = "".join("M" + " ".join(f"{p.x},{p.ys[0]}" for p in run) for run in runs)
        shapes.append(
            f'<path d="{path}" fill="none" stroke="{series.colour}" stroke-width="1.8" '
            'stroke-linejoin="round" stroke-linecap="round"/>'
        )
        for run in runs:
            if len(points) <= _MOST_DOTS:
                shapes += [_dot(point, 2.6) for point in run]
            elif len(run) == 1 or run is runs[-1]:
                shapes.append(_dot(run[-1], 3))
    columns = _grouped(panel.points, lambda point: (point.x, point.x_text)).values()
    return shapes, [_spot_for_column(panel, points) for points in columns]


def bars(panel: Panel) -> Drawn:
    """Stand each x's bars side by side, on zero."""
    shapes, spots = [], []
    columns = _grouped(panel.points, lambda point: (point.x, point.x_text)).values()
    order = {name: at for at, name in enumerate(sorted({p.series.name for p in panel.points}))}
    abreast = len(order) if any(len(points) > 1 for points in columns) else 1
    width, zero = min(0.78 * panel.slot / abreast, _WIDEST_BAR), panel.y_axis.pixel(0)
    gap = 1 if width > 5 else 0
    for points in columns:
        spots.append(spot := _spot_for_column(panel, points, band=width * abreast + 6))
        for point, reading in zip(points, spot.readings, strict=True):
            left = point.x + width * (order[point.series.name] % abreast - abreast / 2)
            reading.x = round(left + width / 2, 1)
            if value := point.values[0]:  # however small, it shows on its own side of zero
                end = min(point.ys[0], zero - 1) if value > 0 else max(point.ys[0], zero + 1)
                shapes.append(_box(left + gap / 2, width - gap, end, zero, point.series.colour))
    return shapes, spots


def dots(panel: Panel) -> Drawn:
    """Draw each point by itself, smaller when there are many."""
    radius = 4.5 if len(panel.points) <= 200 else 3
    shapes = [f'<g fill-opacity=".72">{"".join(_dot(p, radius) for p in panel.points)}</g>']
    readings = (_reading(p, written_closely(p.values)[0], marked=True) for p in panel.points)
    return shapes, [
        Spot(p.x, p.ys[0], p.ys[0], p.x_text, [reading])
        for p, reading in zip(panel.points, readings, strict=True)
    ]


def candles(panel: Panel) -> Drawn:
    """Draw a body from open to close, and a wick from high to low."""
    shapes, spots = [], []
    width = min(0.68 * panel.slot, _WIDEST_CANDLE)
    for point in panel.points:
        opening, high, low, closing = point.ys
        colour = candle_colour(point)
        shapes.append(_box(point.x - 0.6, 1.2, high, low, colour))
        shapes.append(_box(point.x - width / 2, width, opening, closing, colour))
        texts = written_closely(point.values)
        readings = [Reading(*pair) for pair in zip(panel.columns, texts, strict=True)]
        spots.append(Spot(point.x, panel.top, panel.bottom, point.x_text, readings, width + 4))
    return shapes, spots


def candle_colour(point: Point) -> str:
    """Return green unless the candle closed below where it opened."""
    return FALLING if float(point.values[3]) < float(point.values[0]) else RISING


def _grouped(points: Iterable[Point], key: Callable[[Point], Any]) -> dict[Any, list[Point]]:
    groups = defaultdict(list)
    for point in points:
        groups[key(point)].append(point)
    return groups


def _spot_for_column(panel: Panel, points: list[Point], band: float = 0) -> Spot:
    texts = written_closely([point.values[0] for point in points])
    readings = [_reading(*pair, marked=not band) for pair in zip(points, texts, strict=True)]
    return Spot(points[0].x, panel.top, panel.bottom, points[0].x_text, readings, band)


def _reading(point: Point, text: str, marked: bool) -> Reading:
    return Reading(point.series.name, text, point.series.colour, point.ys[0] if marked else None)


def _dot(point: Point, radius: float) -> str:
    return f'<circle cx="{point.x}" cy="{point.ys[0]}" r="{radius}" fill="{point.series.colour}"/>'


def _box(left: float, width: float, one_end: float, other_end: float, colour: str) -> str:
    return (
        f'<rect x="{left:.1f}" y="{min(one_end, other_end):.1f}" width="{max(width, 1):.1f}" '
        f'height="{max(abs(one_end - other_end), 1):.1f}" rx="1" fill="{colour}"/>'
    )
