"""What surrounds a chart's marks: its labels, legend and grid. All text is escaped here."""

import secrets
from collections.abc import Sequence
from html import escape
from itertools import pairwise

from streamtable.adapters.jupyter.axes import CHARACTER_WIDTH, Tick
from streamtable.adapters.jupyter.marks import Series
from streamtable.adapters.jupyter.text import written

LINE_HEIGHT = 22
LABEL_GAP = 6
BOLD = 'font-weight="600"'
FAINT = 'opacity=".68"'

_MOST_LEGEND_ENTRIES = 12
_LONGEST_LEGEND_ENTRY = 40


def document(shapes: Sequence[str], width: int, height: float, description: str) -> str:
    """Wrap shapes in a picture that is dark on white, until the widget's styles theme it."""
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height:.0f}" '
        f'viewBox="0 0 {width} {height:.0f}" role="img" aria-label="{escape(description)}" '
        'color="#24292f" fill="currentColor" font-size="12" '
        'font-family="system-ui, Helvetica, Arial, sans-serif">'
        f'<rect class="st-paper" width="100%" height="100%" fill="#fff"/>{"".join(shapes)}</svg>'
    )


def label(x: float, y: float, text: str, anchor: str = "start", style: str = FAINT) -> str:
    """Write text that is centred on the height `y`."""
    return f'<text x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}" {style}>{escape(text)}</text>'


def rule(x1: float, y1: float, x2: float, y2: float, opacity: float) -> str:
    """Draw a thin line of the grid."""
    return (
        f'<path d="M{x1},{y1} {x2},{y2}" stroke="currentColor" opacity="{opacity}" '
        'shape-rendering="crispEdges"/>'
    )


def clipped(shapes: Sequence[str], left: float, right: float) -> str:
    """Cut shapes off at the sides."""
    name = f"st-{secrets.token_hex(8)}"  # all the charts on a page share their ids
    return (
        f'<clipPath id="{name}"><rect x="{left}" width="{right - left}" height="99999"/></clipPath>'
        f'<g clip-path="url(#{name})">{"".join(shapes)}</g>'
    )


def price_tag(left: float, right: float, y: float, text: str, colour: str) -> str:
    """Draw a dashed level that ends in a label, to the right of the chart."""
    return (
        f'<path d="M{left},{y}H{right + 4}" stroke="{colour}" stroke-dasharray="2 3"/>'
        f'<rect x="{right + 4}" y="{y - 9:.1f}" width="{text_width(text) + 16:.0f}" height="18" '
        f'rx="3" fill="{colour}"/>'
    ) + label(right + 12 + text_width(text) / 2, y, text, "middle", f'fill="#fff" {BOLD}')


def legend(series: Sequence[Series], left: float, right: float, y: float) -> tuple[str, float]:
    """Lay out entries in lines, from `left` in the first. Return them and the last line's `y`."""
    entries = [(written(s.name, _LONGEST_LEGEND_ENTRY), s.colour) for s in series]
    if (more := len(entries) - _MOST_LEGEND_ENTRIES) > 0:
        entries[_MOST_LEGEND_ENTRIES:] = [(f"and {more:,} more", "none")]
    widths = [text_width(name) + 30 for name, _ in entries]
    shapes, x = [], right - sum(widths) + 14
    if x < left:
        x, y = 0, y + LINE_HEIGHT
    for (name, colour), width in zip(entries, widths, strict=True):
        if x and x + width - 15 > right:
            x, y = 0, y + LINE_HEIGHT
        shapes.append(f'<circle cx="{x + 5:.1f}" cy="{y}" r="4.5" fill="{colour}"/>')
        shapes.append(label(x + 14, y, name, style=""))
        x += width
    return f'<g class="st-legend">{"".join(shapes)}</g>', y


def without_overlaps(ticks: list[Tick], upright: bool) -> list[Tick]:
    """Keep every tick, given in pixels, or every second or third, so that labels stay apart."""

    def fit(a: Tick, b: Tick) -> bool:
        return abs(b[0] - a[0]) >= (14 if upright else (text_width(a[1] + b[1])) / 2 + LABEL_GAP)

    for every in range(1, len(ticks)):
        if all(fit(*pair) for pair in pairwise(ticks[::every])):
            return ticks[::every]
    return ticks[:1]


def cut_to(width: float, text: str) -> str:
    """Shorten text until it takes at most so many pixels."""
    while len(text) > 1 and text_width(text) > width:
        text = f"{text[:-2]}…"
    return text


def text_width(text: str) -> float:
    """Estimate the pixels that text takes. Capitals and East Asian characters are wider."""
    return CHARACTER_WIDTH * sum(1.9 if c > "\u2e7f" else 1.25 if c.isupper() else 1 for c in text)
