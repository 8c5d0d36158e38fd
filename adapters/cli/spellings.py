"""Works out how text spells its times: as a whole value, or somewhere in a line of a log."""

import contextlib
import random
import re
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from streamtable.connect import UnfitValueError
from streamtable.connect.times import TimeReader

_SAMPLE, _CHARACTERS = 200, 300
_CODES = {
    "%Y": r"\d{4}",
    "%b": "[A-Z][a-z]{2}",
    "%a": "[A-Z][a-z]{2}",
    "%f": r"\d{1,6}",
    "%z": r"(?:Z|[-+]\d\d:?\d\d)",
    "%p": "[AP]M",
    **dict.fromkeys(("%d", "%m", "%H", "%I"), r"\d\d?"),
    **dict.fromkeys(("%y", "%M", "%S"), r"\d\d"),
    "%Y%m%d": r"\d{8}",
    "%y%m%d": r"\d{6}",
    "%H%M%S": r"\d{6}",
    "%m%d": r"\d{4}",
    ".": r"\.",
    " ": " +",
}
_CODE = re.compile("|".join(map(re.escape, sorted(_CODES, key=len, reverse=True))))
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y-%b-%d"),
    *("%d/%b/%Y", "%d-%b-%Y", "%d %b %Y", "%b %d, %Y", "%b %d %Y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y"),
    *("%y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%y%m%d"),
    *("%b %d", "%d %b", "%m-%d", "%m%d"),
)
_CLOCKS = ("%H:%M:%S", "%H:%M:%S.%f", "%H:%M:%S,%f", "%I:%M:%S %p", "%H:%M", "%I:%M %p", "%H%M%S")
_AFTER_DAY = (" ", ":", "T", "-", ", ", " - ")
_AFTER_CLOCK = ("", " %z", "%z", " %Y", " %z %Y", " UTC %Y")
_ISO = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[-+]\d\d:?\d\d)?"
_UNIX = r"\b1\d{9}(?:\.\d+|(?:\d{3}){0,3})\b"
_UPTIME = r"^\[ *(\d+\.\d+)\]"  # as in the kernel's log


@dataclass(frozen=True)
class Spelling:
    """The flags that read a time.

    Attributes:
        rival: Another format that reads the same text, with the day and month elsewhere.
    """

    format: str | None = None
    pattern: str | None = None
    unit: str | None = None
    rival: str | None = None

    def instants(self, values: Iterable[object], year: int | None = None) -> dict[int, int]:
        """Read what `pattern` finds, or whole values, in turn. Return the times by their places."""
        reader = TimeReader(self.unit, format=self.format, year=year)
        instants: dict[int, int] = {}
        largest = None
        for place, value in enumerate(values):
            with contextlib.suppress(UnfitValueError):
                instants[place] = instant = reader.read_after(value, largest)
                largest = instant if largest is None else max(largest, instant)
        return instants


@dataclass(frozen=True)
class _Fit:
    spelling: Spelling
    matches: list[re.Match[str]]
    span: int

    @property
    def start(self) -> int:
        return statistics.median_low(match.start() for match in self.matches)

    @property
    def merit(self) -> tuple[bool, int, int, int]:
        """A time that leads its line is the line's own, and the longest match has the zone."""
        spelling, length = self.spelling, sum(len(match[0]) for match in self.matches)
        dated = spelling.pattern == _ISO or "%d" in (spelling.format or "")
        return dated or self.start <= 1, -self.start, len(self.matches), length


def of_values(values: list[str]) -> Spelling | None:
    """Return the format of values that are times, but not in ISO 8601."""
    sample = _sample(values)
    formats = [*_formats(sample), *(day for day in _DAYS if "%Y" in day and len(day) > 6)]
    fits = (_fit(Spelling(each, f"^{_pattern(each)}$"), sample) for each in formats)
    best = _best([fit for fit in fits if len(fit.matches) > 0.8 * len(sample)])
    return replace(best.spelling, pattern=None) if best else None


def of_lines(lines: list[str]) -> Spelling | None:
    """Return where a log's lines have their time, and in which format."""
    # Indented lines go on from the one above.
    sample = _sample([line for line in lines if not line[:1].isspace()] or lines)
    spellings = [
        Spelling(pattern=_ISO),
        *(Spelling(each, rf"(?<!\d){_pattern(each)}") for each in _formats(sample)),
        *(Spelling(clock, rf"\b{_pattern(clock)}") for clock in _CLOCKS[:4]),
        Spelling(pattern=_UNIX),
        Spelling(pattern=_UPTIME, unit="s"),
    ]
    fits = [fit for each in spellings if (fit := _fit(each, sample)).matches]
    best = _best([fit for fit in fits if _is_of_entries(fit, len(sample))])
    if best is None or best.spelling.pattern == _UPTIME:
        return best.spelling if best else None
    pattern = (best.spelling.pattern or "").removeprefix(r"(?<!\d)")
    leading = sum(match.start() <= 1 for match in best.matches)
    if leading >= len(best.matches) / 4:  # then a date within a message is not the line's time
        return replace(best.spelling, pattern=rf"^\D?({pattern})")
    return replace(best.spelling, pattern=pattern)


def _is_of_entries(fit: _Fit, lines: int) -> bool:
    """Most lines must have the time. If it leads them, more may be the rest of an entry."""
    found = len(fit.matches)
    return found > lines / 2 or (fit.start <= 1 and found >= max(2, lines / 4))


def _sample(texts: list[str]) -> list[str]:
    # Every nth line could be the same line of each traceback.
    places = random.Random(0).sample(range(len(texts)), min(len(texts), _SAMPLE))
    return [texts[place][:_CHARACTERS] for place in sorted(places)]


def _pattern(format: str) -> str:
    return _CODE.sub(lambda code: _CODES[code[0]], format)


def _formats(texts: list[str]) -> Iterator[str]:
    """Yield the formats whose shapes occur, giving one up at its first part that does not."""
    text = "\n".join(texts)
    formats = [""]
    for parts in (("", "%a ", "%a, "), _DAYS, _AFTER_DAY, _CLOCKS, _AFTER_CLOCK):
        longer = (format + part for format in formats for part in parts)
        formats = [format for format in longer if re.search(_pattern(format), text)]
    for format in formats:
        # After any other day, a number behind the clock is more likely that of a process.
        if not format.endswith("%Y") or ("%b %d" in format and format.count("%Y") == 1):
            yield format


def _fit(spelling: Spelling, texts: list[str]) -> _Fit:
    pattern = re.compile(spelling.pattern or "")
    found = list(filter(None, map(pattern.search, texts)))
    read = spelling.instants(match[min(pattern.groups, 1)] for match in found)
    matches, instants = [found[place] for place in read], read.values()
    return _Fit(spelling, matches, max(instants, default=0) - min(instants, default=0))


def _best(fits: list[_Fit]) -> _Fit | None:
    """Of formats that fit equally well, take the one by which the times are closest together."""
    merit = max((fit.merit for fit in fits), default=None)
    equal = [fit for fit in fits if fit.merit == merit]
    if not equal or equal[0].spelling.format is None:
        return equal[0] if equal else None
    best, *others = sorted(equal, key=lambda fit: fit.span)
    rival = others[0].spelling.format if others else None
    return replace(best, spelling=replace(best.spelling, rival=rival))
