"""What a view draws."""

from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

import streamtable as st
from streamtable.connect import Row

# The part of an x axis that a zoomed chart shows, in that axis's numbers.
Span: TypeAlias = tuple[float, float]


@dataclass
class Frame:
    """The rows to draw at one moment, and what the status line says of how many there are."""

    rows: list[Row]
    note: str = ""


class Contents(Protocol):
    """The bounded set of rows that a view shows, and the flows that keep it up to date."""

    flows: list[st.Flow]

    def rows(self) -> list[Row]:
        """Return the rows as they are now."""

    def new_frame(self) -> Frame | None:
        """Return what to draw, unless it is as it was the last time."""


@dataclass
class Reading:
    """One line of a tooltip.

    Attributes:
        y: That of its point, which is then marked on the chart.
        x: The middle of its bar.
    """

    label: str
    text: str
    colour: str | None = None
    y: float | None = None
    x: float | None = None


@dataclass
class Spot:
    """A place on a chart, in pixels, and what to say when the pointer is nearest to it.

    Attributes:
        width: That of the band to shade around `x`, if any.
    """

    x: float
    top: float
    bottom: float
    title: str
    readings: list[Reading]
    width: float = 0


@dataclass
class Plot:
    """Where a chart's marks are, for the browser to turn gestures into a span.

    Attributes:
        shown: What lies between the pixels `left` and `right`.
        whole: What does when the chart is not zoomed.
        least: The length of the shortest span.
        joined: Each series's points are joined by lines.
    """

    left: float
    right: float
    top: float
    bottom: float
    shown: Span
    whole: Span
    least: float
    joined: bool


@dataclass
class Picture:
    """Markup in which all values are escaped, and plain text to go with it.

    Attributes:
        note: What had to be left out.
    """

    markup: str
    spots: list[Spot] = field(default_factory=list)
    note: str = ""
    plot: Plot | None = None


class Painter(Protocol):
    """Turns rows into a picture: the same one for the live widget and for the saved notebook."""

    mime_type: str

    def paint(self, rows: list[Row], width: int, span: Span | None = None) -> Picture:
        """Draw rows, of which there may be none, at most `width` pixels wide."""
