"""Axes: where a value lies between two pixels, and which round values to label."""

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from typing import Any

from streamtable.adapters.jupyter.picture import Span
from streamtable.adapters.jupyter.text import is_number, natural_order, written, zone_of

CHARACTER_WIDTH = 6.6

_EPOCH = datetime(1970, 1, 1)
_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_MONTH = 30.44 * _DAY
_FIRST_MONDAY = 4 * _DAY
_CLOCK_STEPS = (
    *(n / 1000 for n in (1, 2, 5, 10, 20, 50, 100, 200, 500)),
    *(n * unit for unit in (1, _MINUTE) for n in (1, 2, 5, 10, 15, 30)),
    *(n * _HOUR for n in (1, 2, 3, 6, 12)),
    *(n * _DAY for n in (1, 2, 7, 14)),
)
_MONTH_STEPS = (1, 2, 3, 6, *(12 * n * 10**power for power in range(5) for n in (1, 2, 5)))
_EARLIEST, _LATEST = ((t - _EPOCH).total_seconds() for t in (datetime.min, datetime(9999, 12, 31)))
_LARGEST = 1e300  # so that no span overflows
_LONGEST_CATEGORY = 24

Tick = tuple[float, str]


class Axis:
    """An axis of numbers, and the base of the others, which turn their values into numbers.

    Attributes:
        places: The number for each value; None for one that does not belong on this axis.
        spacing: The least distance between two places, or None if there are fewer than two.
    """

    def __init__(self, values: Sequence[Any]) -> None:
        self.places = [self.place(value) for value in values]
        found = sorted({place for place in self.places if place is not None})
        self.low, self.high = (found[0], found[-1]) if found else (0.0, 1.0)
        self.spacing = min((b - a for a, b in pairwise(found)), default=None)
        self._whole = all(place.is_integer() for place in found)
        self._start = self._end = 0.0

    @property
    def detail(self) -> str:
        """What its labels leave unsaid, such as the date."""
        return ""

    @property
    def shortest_span(self) -> float:
        """How far it can be zoomed: to two neighbours, unless floats are too coarse for that."""
        length, size = self.high - self.low, max(abs(self.low), abs(self.high))
        return min(max(self.spacing or length, length * 1e-9, size * 1e-13, 1 / _LARGEST), length)

    def place(self, value: Any) -> float | None:
        """Return a value's number."""
        try:
            number = float(value) if is_number(value) else math.nan
        except (OverflowError, ValueError):
            return None
        return number if abs(number) < _LARGEST else None

    def widen(self, before: float, after: float) -> None:
        """Leave room at the ends, and some in any case if they would meet."""
        self.low, self.high = self.low - before, self.high + after
        if self.high - self.low <= max(abs(self.low) * 1e-13, 1 / _LARGEST):
            room = self._room_around_one_value()
            self.low, self.high = self.low - room * bool(self.low), self.high + room

    def zoom(self, span: Span) -> None:
        """Show only a span, which is moved or stretched to fit between the ends."""
        length = max(span[1] - span[0], self.shortest_span)
        if length < self.high - self.low:
            self.low = min(max(span[0], self.low), self.high - length)
            self.high = self.low + length

    def lay(self, start: float, end: float) -> None:
        """Put the low end at one pixel and the high end at another."""
        self._start, self._end = start, end

    def pixel(self, place: float) -> float:
        """Return where a number lies."""
        share = (place - self.low) / (self.high - self.low)
        return round(self._start + share * (self._end - self._start), 1)

    def ticks(self, most: int) -> list[Tick]:
        """Return up to about `most` round places, with their labels."""
        least = max((self.high - self.low) / most, 1 if self._whole else 0)
        power = math.floor(math.log10(least))
        factor = next((n for n in (1, 2, 5) if n * 10.0**power >= least), 10)
        places = list(_multiples(factor * 10.0**power, self.low, self.high))
        power += factor == 10
        largest = max(abs(self.low), abs(self.high))
        if largest >= 1e15 or power < -9:
            return [(place, f"{place:.14g}") for place in places]
        if 5 <= power < 12 and largest >= 1e6:
            unit, suffix = (1e6, "M") if power < 8 else (1e9, "B")
            return [(p, f"{p / unit:,.12g}{suffix}" if p else "0") for p in places]
        return [(place, f"{place:,.{max(-power, 0)}f}") for place in places]

    def _room_around_one_value(self) -> float:
        return 1.0 if self._whole and abs(self.low) < 1e9 else max(abs(self.low) / 100, 1e-9)


class TimeAxis(Axis):
    """Dates and times, labelled in the zone of the last one."""

    def __init__(self, values: Sequence[Any]) -> None:
        last = next(value for value in reversed(values) if isinstance(value, date))
        offset = last.utcoffset() if isinstance(last, datetime) else None
        self._origin = (_EPOCH - (offset or timedelta())).replace(tzinfo=UTC)
        super().__init__(values)
        self._first, self._last, self._zone = self.low, self.high, zone_of(last)

    @property
    def detail(self) -> str:
        """The days that it shows values of, and the zone."""
        ends = max(self.low, self._first), min(self.high, self._last)
        days = dict.fromkeys(_moment(place).date().isoformat() for place in sorted(ends))
        return f"{' to '.join(days)} {self._zone}".strip()

    def place(self, value: Any) -> float | None:
        """Return the seconds since 1970 on the axis's wall clock."""
        if isinstance(value, datetime):
            return (value - (_EPOCH if value.tzinfo is None else self._origin)).total_seconds()
        return (value - _EPOCH.date()).total_seconds() if isinstance(value, date) else None

    def ticks(self, most: int) -> list[Tick]:
        """Return round times, no finer than the values themselves."""
        low, high = max(self.low, _EARLIEST), min(self.high, _LATEST)
        least = max((self.high - self.low) / most, 1 if self._whole else 0)
        if all(place % _DAY == 0 for place in self.places if place is not None):
            least = max(least, _DAY)
        steps = [step for step in _CLOCK_STEPS if step >= least][:2]
        if not steps:
            return self._month_ticks(least, low, high)
        # Where windows are few, labels fall on them: for those of 10 s, every 30 s and not 15 s.
        spacing = self.spacing if self.spacing and 3 * self.spacing > steps[0] else steps[0]
        step = next((step for step in steps if step % spacing == 0), steps[0])
        shift = _FIRST_MONDAY if step >= 7 * _DAY else 0
        places = (place + shift for place in _multiples(step, low - shift, high - shift))
        return [(place, _clock_label(place, step)) for place in places]

    def _month_ticks(self, least: float, low: float, high: float) -> list[Tick]:
        step = next((n for n in _MONTH_STEPS if n * _MONTH >= least), _MONTH_STEPS[-1])
        first, last = (12 * t.year + t.month - 1 for t in (_moment(low), _moment(high)))
        starts = (datetime(int(n // 12), int(n % 12) + 1, 1) for n in _multiples(step, first, last))
        ticks = (
            ((t - _EPOCH).total_seconds(), str(t.year) if t.month == 1 else f"{t:%b}")
            for t in starts
        )
        return [tick for tick in ticks if tick[0] >= low]

    def _room_around_one_value(self) -> float:
        return 1.0


class CategoryAxis(Axis):
    """Any other values, evenly spaced: sorted, unless they are `ordered` already."""

    def __init__(self, values: Sequence[Any], ordered: bool) -> None:
        names = dict.fromkeys(
            map(written, values if ordered else sorted(values, key=natural_order))
        )
        self._positions = {name: float(at) for at, name in enumerate(names)}
        super().__init__(values)
        self.spacing = 1.0

    def place(self, value: Any) -> float:
        """Return a value's rank."""
        return self._positions[written(value)]

    def ticks(self, most: int) -> list[Tick]:
        """Return every value, or every few if they are many."""
        shown = [item for item in self._positions.items() if self.low <= item[1] <= self.high]
        labelled = shown[:: math.ceil(len(shown) / (4 * most)) or 1]
        return [(place, written(name, _LONGEST_CATEGORY)) for name, place in labelled]


def axis_for(values: Sequence[Any], ordered: bool = False) -> Axis:
    """Return the kind of axis that most of the values belong on."""
    present = [value for value in values if value is not None]
    if 2 * sum(map(is_number, present)) >= len(present):
        return Axis(values)
    if 2 * sum(isinstance(value, date) for value in present) >= len(present):
        return TimeAxis(values)
    return CategoryAxis(values, ordered)


def _multiples(step: float, low: float, high: float) -> Iterator[float]:
    return (n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1))


def _moment(place: float) -> datetime:
    return _EPOCH + timedelta(milliseconds=round(min(max(place, _EARLIEST), _LATEST) * 1000))


def _clock_label(place: float, step: float) -> str:
    moment = _moment(place)
    if step < 1:
        return moment.time().isoformat("milliseconds")
    if step >= _MINUTE and place % _DAY == 0:
        return f"{moment:%b} {moment.day}"
    return moment.time().isoformat("seconds" if step < _MINUTE else "minutes")
