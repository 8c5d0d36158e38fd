"""Reads local times where the clocks change, by the order in which they come."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from functools import lru_cache, partial

import msgspec

from streamtable.types.durations import DAY, HOUR, MINUTE
from streamtable.types.zones import change_near, wall_datetime

_CLOCK_ERROR = 5 * MINUTE
_NEW_SERIES = 4 * HOUR  # further back than any clocks go
_DAYS_REMEMBERED = 4096


@dataclass
class Setting:
    """What is known of an input, besides its values, that tells which instant a time is.

    Attributes:
        year: That of the first time, if the times have none.
        now: The clock, if the input is live.
        watermark: The input's, if it has one yet.
        largest: The largest time in any of its partitions, likewise.
        warn: Takes a topic and a message.
    """

    delay: int = 0
    max_ahead: int | None = None
    year: int | None = None
    now: int | None = None
    watermark: int | None = None
    largest: int | None = None
    warn: Callable[[str, str], None] = lambda topic, message: None


class Pace(msgspec.Struct):
    """How the local times of one partition have lately gone on. A checkpoint has these fields.

    Attributes:
        top: The largest, since they last went back to start another series.
        rows: How many rows have had that time, and `rows_before` the one before it.
        step: How far apart those two are.
        stride: How far apart they have lately been, at most.
        unproven: A repeated time that was read as its first pass, with no sign of a second yet.
    """

    top: int | None = None
    rows: int = 0
    rows_before: int = 0
    step: int = 0
    stride: int = 0
    unproven: int | None = None


class LocalTimes:
    """Finds the instants of times on the clocks of one zone.

    Attributes:
        pace: That of the partition that is being read.
        skipped: The instant just given, if the clocks skip its time. Later rows may be before it.
    """

    def __init__(self, zone: tzinfo, setting: Setting) -> None:
        self._zone, self._setting = zone, setting
        self._change_near = lru_cache(_DAYS_REMEMBERED)(partial(change_near, zone))
        self.pace = Pace()
        self.skipped: int | None = None

    def instant(self, wall: int, fold: int, reached: int | None) -> int:
        """Return the instant of a time that comes when its partition has `reached` another."""
        change, pace = self._change_near(wall // DAY), self.pace
        if change.before == change.after:
            instant = last = wall - change.after
        else:
            instant, last = change.instants(wall)
        if instant < last:
            if fold or self._is_second_pass(wall, instant, last, reached):
                instant, pace.unproven = last, None
        elif instant > last:
            return self._skip(wall, instant)
        elif pace.unproven is not None and wall > pace.unproven:
            self.give_up_proof(pace)
        top = pace.top
        if top is None or instant < top - _NEW_SERIES:
            pace.top, pace.rows, pace.step = instant, 1, 0
        elif instant > top:
            pace.top, pace.rows, pace.rows_before = instant, 1, pace.rows
            pace.step = step = instant - top
            faded = pace.stride * 7 // 8
            pace.stride = faded if step <= faded else step if step < HOUR else HOUR
        elif instant == top:
            pace.rows += 1
        else:
            pace.rows_before += 1
        return instant

    def give_up_proof(self, pace: Pace) -> None:
        """Warn if a repeated hour is over, and its times have gone through it only once."""
        if pace.unproven is not None:
            self._doubt(pace.unproven, second=False)
            pace.unproven = None

    def _is_second_pass(self, wall: int, first: int, second: int, reached: int | None) -> bool:
        pace, now, shift = self.pace, self._setting.now, second - first
        if now is not None and first <= now + _CLOCK_ERROR < second:
            return False
        if now is not None and reached is None and abs(now - second) < shift // 2:
            return True
        if reached is not None and reached > second + shift and pace.top is not None:
            reached = min(reached, pace.top)
        if reached == first == pace.top and pace.step == shift and pace.rows >= pace.rows_before:
            # Hourly rows never go back. This hour has had as many as the one before.
            chosen, certain = True, pace.rows_before == 1
        elif reached is None or reached <= first:
            pace.unproven = wall
            return False
        else:
            chosen, certain = self._weigh(reached - first, second - reached)
        if not certain:
            self._doubt(wall, chosen)
        return chosen

    def _weigh(self, behind: int, ahead: int) -> tuple[bool, bool]:
        """Choose between a step back to the first pass and one on to the second.

        Returns:
            Whether it is the second, and whether that is clear.
        """
        delay, stride, shift = self._setting.delay, self.pace.stride, behind + ahead
        if ahead <= behind:
            both_fit = behind <= delay and behind < 3 * abs(ahead)
            return True, not both_fit and -ahead <= shift
        if behind <= delay:
            return False, ahead >= 3 * behind and ahead > 2 * stride
        # Only the second is on time. But in a busy feed a straggler is likelier than a silence of
        # nearly an hour, and taking it for the second would make an hour of rows late.
        sudden = 0 < 10 * stride < ahead
        return not (sudden and behind <= shift // 12), not sudden

    def _doubt(self, wall: int, second: bool) -> None:
        self._setting.warn(
            "repeated",
            f"the time {wall_datetime(wall)} occurs twice in {self._zone}, and the order of the "
            f"rows does not tell which is meant. It was read as the "
            f"{'second' if second else 'first'}. To be sure, give times with their offsets.",
        )

    def _skip(self, wall: int, instant: int) -> int:
        self.skipped = instant
        if wall % DAY:  # midnight stands for the start of its day
            self._setting.warn(
                "skipped",
                f"the clocks of {self._zone} skip the time {wall_datetime(wall)}. It was read as "
                "if they had not changed yet. Check that tz= is the zone of these times.",
            )
        return instant
