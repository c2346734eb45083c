"""Time cells as seconds, one at a time or a column at a time."""

import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from math import isnan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamkde.feeds.parsing.cells import NumberReader, as_text
from streamkde.feeds.parsing.options import TIME_UNITS, DateOrderError, LogError
from streamkde.feeds.parsing.records import Floats, excerpt
from streamkde.feeds.parsing.spellings import LONGEST_STAMP, Spelling, spelling_of
from streamkde.feeds.parsing.zones import EPOCH, zone_abbreviations

DAY = 86400.0
SPREADSHEET_DAYS = "spreadsheet days"
_EPOCH_UTC = EPOCH.replace(tzinfo=UTC)
_SPREADSHEET_EPOCH_DAY = 25569
_THOUSANDS = 1000.0 ** np.arange(4)
_MOST_SHAPES = 400


def _cut(stamp: str, spelling: Spelling, order: str | None, year: int = 2000) -> Any:
    return spelling.seconds(lambda start, end: int(stamp[start:end]), order, year)


def as_written(stamp: str, order: str | None = None, part: str = "stamp") -> float | None:
    """The seconds of a stamp whatever its zone, or None if it is no real one in this order."""
    spelling = spelling_of(stamp, part)
    if spelling is None:
        return None
    seconds, _, valid = _cut(stamp, spelling, order)
    return float(seconds) if valid else None


class TimeReader:
    """Reads one part of the time. `zone` is that which the last cell gave, if it gave one."""

    zone: tzinfo | None = None

    def read(self, cell: object) -> float | None:
        """Epoch seconds, seconds into the day for a bare clock, or None."""
        raise NotImplementedError

    def describe(self, cell: str) -> str:
        """The format of this cell, in words or as a picture."""
        raise NotImplementedError


class CountReader(TimeReader):
    """Bare numbers in a `unit`. Without one, size tells seconds from ms, µs and ns."""

    def __init__(self, name: str, unit: str | None, mark: str | None):
        self.unit = unit
        self._numbers = NumberReader(name)
        self._numbers.mark = mark or "."

    def read(self, cell: object) -> float | None:
        number = self._numbers.read(cell)
        return None if number is None or isnan(number) else float(self.from_numbers(number))

    def from_numbers(self, count: Any) -> Any:
        if self.unit == SPREADSHEET_DAYS:
            return np.round((count - _SPREADSHEET_EPOCH_DAY) * DAY, 3)
        if self.unit is None:
            return count / _THOUSANDS[self._thousands(abs(count))]
        length = TIME_UNITS[self.unit]
        return count * length if length >= 1 else count / round(1 / length)

    @staticmethod
    def _thousands(size: Any) -> Any:
        return 1 * (size >= 1e11) + 1 * (size >= 1e14) + 1 * (size >= 1e17)

    def describe(self, cell: str) -> str:
        size = abs(self._numbers.read(cell) or 0.0)
        unit = self.unit or ("s", "ms", "us", "ns")[self._thousands(size)]
        return unit if unit == SPREADSHEET_DAYS else f"a count of {unit}"


class CalendarReader(TimeReader):
    """Stamps in text. Those without a year start in the latest one that is not in the future."""

    year: int | None = None
    last = 0.0

    def _in_year(self, cell: str, year: int) -> float | None:
        raise NotImplementedError

    def _without_year(self, cell: str) -> float | None:
        this = self.year or time.gmtime().tm_year
        years = (this - 1, this, this + 1) if self.year else range(this, this - 8, -1)
        found = [(t, year) for year in years if (t := self._in_year(cell, year)) is not None]
        if self.year:
            found = [(t, year) for t, year in found if abs(t - self.last) <= 183 * DAY]
        else:
            found = [(t, year) for t, year in found if t < time.time() + DAY]
        if not found:
            return None
        self.last, self.year = found[0]
        return self.last


class PatternReader(CalendarReader):
    """Stamps as `strptime` reads them."""

    def __init__(self, pattern: str):
        self.pattern = pattern
        self._has_year = any(f"%{code}" in pattern for code in "YyGcx")
        self.has_date = self._has_year or any(f"%{code}" in pattern for code in "djmbB")

    def read(self, cell: object) -> float | None:
        text = as_text(cell).strip()
        if self._has_year:
            return self._parse(text, self.pattern)
        return self._without_year(text) if self.has_date else self._in_year(text, 1970)

    def describe(self, cell: str) -> str:
        return self.pattern

    def _in_year(self, cell: str, year: int) -> float | None:
        return self._parse(f"{year} {cell}", f"%Y {self.pattern}")

    def _parse(self, text: str, pattern: str) -> float | None:
        try:
            moment = datetime.strptime(text, pattern)
        except (ValueError, re.error):
            return None
        self.zone = moment.tzinfo
        return (moment - (_EPOCH_UTC if moment.tzinfo else EPOCH)).total_seconds()


class StampReader(CalendarReader):
    """Stamps in the usual spellings, or only their "date" or "clock" `part`.

    `orders` are those in which its dates may still run. A date on which they differ raises
    `DateOrderError`.
    """

    def __init__(self, name: str, part: str, order: str | None, zone: str | None):
        self.name, self.part = name, part
        self.orders = [order] if order else ["dmy", "mdy", "ymd"]
        self._has_local_zone = zone is not None
        self._abbreviations = zone_abbreviations(zone)

    def read(self, cell: object) -> float | None:
        stamp = cell if type(cell) is str else as_text(cell)
        if len(stamp) >= 19 and stamp[13] == ":" == stamp[16] and self.part == "stamp":
            try:
                moment = datetime.fromisoformat(stamp)
                self.zone = moment.tzinfo
                return (moment - (_EPOCH_UTC if self.zone else EPOCH)).total_seconds()
            except ValueError:
                pass
        spelling = spelling_of(stamp, self.part)
        if spelling is None or spelling.has_date != (self.part != "clock"):
            return None
        if spelling.has_date and "year" not in spelling.spans:
            return self._without_year(stamp)
        if len(self.orders) > 1 and spelling.orders:
            possible = [order for order in self.orders if order in spelling.orders]
            if len({as_written(stamp, order, self.part) for order in possible}) > 1:
                raise self.doubt(stamp)
        return self._seconds(stamp, spelling, 2000)

    def doubt(self, stamp: str) -> DateOrderError:
        return DateOrderError(
            f"dates such as {excerpt(stamp)} in {self.name!r} can be read in more than one "
            "order; give --date-order dmy, mdy or ymd"
        )

    def describe(self, cell: str) -> str:
        spelling = spelling_of(cell, "date" if self.part == "date" and len(cell) < 9 else "stamp")
        picture = spelling.picture(cell, self.orders[0]) if spelling else "ISO 8601"
        return picture + (" with the year assumed" if self.year else "")

    def require_zone(self, stamp: str) -> None:
        if spelling := spelling_of(stamp, self.part):
            self._offset(stamp, spelling, 0)

    def _in_year(self, cell: str, year: int) -> float | None:
        spelling = spelling_of(cell, self.part)
        return self._seconds(cell, spelling, year) if spelling else None

    def _seconds(self, stamp: str, spelling: Spelling, year: int) -> float | None:
        seconds, written, valid = _cut(stamp, spelling, self.orders[0], year)
        if not valid:
            return None
        offset = self._offset(stamp, spelling, written)
        self.zone = None if offset is None else timezone(timedelta(seconds=offset))
        return float(seconds - (offset or 0))

    def _offset(self, stamp: str, spelling: Spelling, written: Any) -> Any:
        """Seconds ahead of UTC, or None for local time. A written offset beats a zone's name."""
        if "sign" in spelling.words:
            return written
        name = spelling.words.get("zone")
        if name and name not in self._abbreviations and not self._has_local_zone:
            raise LogError(
                f"the zone of {excerpt(stamp)} in {self.name!r} is unknown, or has several "
                "meanings; give --timezone, such as Europe/London"
            )
        return self._abbreviations.get(name or "")

    def from_texts(self, data: NDArray[np.uint8], offsets: NDArray[np.int32]) -> Floats | None:
        """Read stamps packed end to end, or give None if any of them needs `read`."""
        lengths = np.diff(offsets)
        if not 0 < lengths.min() <= lengths.max() <= LONGEST_STAMP:
            return None
        seconds = np.empty(len(lengths))
        shapes_left = _MOST_SHAPES
        for length in np.flatnonzero(np.bincount(lengths)).tolist():
            rows = np.flatnonzero(lengths == length)
            windows = np.lib.stride_tricks.sliding_window_view(data, length)
            # One row a character position, so that each step below runs along memory.
            chars = np.ascontiguousarray(windows[offsets[rows]].T)
            while len(rows):
                found = self._first_shape(chars)
                if found is None or not (shapes_left := shapes_left - 1):
                    return None
                alike, values = found
                seconds[rows[alike]] = values
                rows, chars = rows[~alike], chars[:, ~alike]
        return seconds

    def _first_shape(self, chars: NDArray[np.uint8]) -> tuple[NDArray[np.bool_], Floats] | None:
        """Which stamps have the shape of the first, and their seconds."""
        first = chars[:, 0].tobytes().decode("latin-1")
        spelling = spelling_of(first, self.part)
        if spelling is None or (spelling.orders and len(self.orders) > 1):
            return None
        if ("year" in spelling.spans) == (self.part == "clock"):
            return None
        numerals = chars - np.uint8(ord("0"))
        alike = np.ones(chars.shape[1], bool)
        for position in numerals:
            alike &= position < 10 if position[0] < 10 else position == position[0]
        numerals = numerals if alike.all() else numerals[:, alike]

        def digits(start: int, end: int) -> NDArray[np.int64]:
            number: NDArray[np.int64] = numerals[start].astype(np.int64)
            for position in numerals[start + 1 : end]:
                number = number * 10 + position
            return number

        values, written, valid = spelling.seconds(digits, self.orders[0])
        offset = self._offset(first, spelling, written)
        if not np.all(valid) or (offset is None) != (self.zone is None):
            return None
        return alike, values if offset is None else values - offset


def likely_orders(series: dict[str, Sequence[float | None]], now: float | None) -> list[str]:
    """Of the readings of the same dates in several orders, those that no other one beats.

    Real dates beat impossible ones. Then a series wins if it is orderly, and its rival stumbles
    wherever it does and elsewhere too. Last, a live feed is more likely of today than not.
    """
    fewest = min(times.count(None) for times in series.values())
    real = {
        order: np.array([t for t in times if t is not None])
        for order, times in series.items()
        if times.count(None) == fewest
    }
    # A step within one day is the same in every order, and says nothing.
    alike = set(np.flatnonzero(np.ptp(np.diff(list(real.values())), axis=0) == 0).tolist())
    faults = {order: _stumbles(times) - alike for order, times in real.items()}
    orderly = [own for order, own in faults.items() if len(own) <= len(real[order]) // 10]
    orders = [order for order in real if not any(own < faults[order] for own in orderly)]
    today = [o for o in orders if now and len(real[o]) and abs(real[o][-1] - now) < DAY]
    return today or orders


def _stumbles(times: Floats) -> set[int]:
    """The steps that run against the others, or dwarf them, or are a year on no special day."""
    steps = np.diff(times)
    if not steps.any():
        return set()
    usual = np.quantile(abs(steps[steps != 0]), 0.5, method="lower")
    forward = 1 if np.sign(steps).sum() >= 0 else -1
    dates = (times[1:] // DAY).astype("datetime64[D]")
    mid_month = (dates - 1).astype("datetime64[M]") == (dates + 1).astype("datetime64[M]")
    yearly = (abs(steps) >= 365 * DAY) & mid_month
    return set(np.flatnonzero((steps * forward < 0) | (abs(steps) > 10 * usual) | yearly).tolist())
