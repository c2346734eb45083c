"""The spellings of dates and times.

A stamp's *shape* is its text with every digit set to 0. A log has few shapes, so each is
analysed once; its fields are then cut from one stamp, or from a whole column at a time.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

LONGEST_STAMP = 100
_ZEROED = str.maketrans("123456789\xa0\u202f", "000000000  ")
_LANGUAGES = "en_GB de fr es it pt nl sv da nb fi pl cs sk hu ro tr ru uk el id de_AT"
_WEEKDAY = r"(?:(?P<weekday>[^\W\d_]{2,12})\.?,? +)?"
_NAME = r"(?P<name>[^\W\d_]{3,12})\.?"
_DAY = r"(?P<day>00?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>0000|00(?!:))"
_SECOND = r"(?P<second>00)(?:[.,:](?P<fraction>0{1,9})0*)?"
_HALF = r"(?: ?(?P<half>[ap])(?:\.?m\.?)?(?![a-z]))?"
_CLOCK = rf"(?P<hour>00?)(?:(?P<colon>[-:.])(?P<minute>00)(?:(?P=colon){_SECOND})?)?{_HALF}"
_ZONE = (
    r"(?: ?(?P<zone>z|utc|gmt|(?-i:[A-Z]{3,5})))?"
    r"(?: ?(?P<sign>[-+])(?P<zone_hour>00?)(?::?(?P<zone_minute>00))?"
    # Go, JavaScript and Java name the zone once more after its offset.
    r"(?: [a-z]{3,5}| [-+]0+| \(.*\)|\[.*\])?(?: m=[-+][0.]+)?)?"
)
_DATES = (
    r"(?P<year>0000)(?P<mark>[-/.]) ?(?P<month>00?)(?P=mark) ?(?P<day>00?)\.?",
    r"(?P<year>0000)年(?P<month>00?)月(?P<day>00?)日",
    rf"(?P<first>00?)(?P<mark>[-/.]) ?(?P<middle>00?)(?P=mark) ?{_YEAR}",
    rf"{_DAY}(?:[-/ ]| de )?{_NAME},?(?:[-/ ]| de )?{_YEAR}",
    rf"{_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}",
    rf"(?P<year>0000)[-/ ]{_NAME}[-/ ]{_DAY}",
)
_CLOCK_ALONE = (
    rf"(?=00?:00|00?\.00\.00|00? ?[ap]\.?m){_CLOCK}{_ZONE}",
    rf"(?P<hour>0{{3,5}}):(?P<minute>00):{_SECOND}",
)
_DATED = (
    *(rf"{_WEEKDAY}{date}(?:(?:,? +|[t_:]| at | - ){_CLOCK}{_ZONE})?" for date in _DATES),
    rf"{_WEEKDAY}{_NAME} +{_DAY} (?=00?:){_CLOCK}{_ZONE}(?: (?P<year>0000))?",
    rf"{_WEEKDAY}{_DAY}[- ]{_NAME} (?=00?:){_CLOCK}{_ZONE}",
    r"(?P<year>0000)(?P<month>00)(?P<day>00)"
    rf"(?:[t_ -]?(?P<hour>00)(?::?(?P<minute>00)(?::?{_SECOND})?)?{_ZONE})?",
    r"(?P<year>0000)-(?P<month>00)",
)
_WORDS = ("weekday", "name", "mark", "colon", "half", "zone", "sign")
_DATE_FIELDS = ("year", "month", "day", "first", "middle")
_PLACES = {
    "dmy": {"first": "day", "middle": "month"},
    "mdy": {"first": "month", "middle": "day"},
    "ymd": {"first": "year", "middle": "month", "year": "day"},
}
_LETTERS = {"year": "Y", "month": "M", "day": "D", "minute": "m", "second": "s", "fraction": "f"}

# An int for one stamp, or an array of them for a column.
Whole = Any


@dataclass(frozen=True)
class Spelling:
    """Where the numbers stand in stamps of one shape, and the words between them."""

    spans: dict[str, tuple[int, int]]
    words: dict[str, str]
    month: int | None

    @property
    def has_date(self) -> bool:
        return "year" in self.spans or "day" in self.spans

    @property
    def has_clock(self) -> bool:
        return "hour" in self.spans

    @property
    def orders(self) -> tuple[str, ...]:
        """The orders in which a date of bare numbers might run."""
        if "first" not in self.spans:
            return ()
        return ("dmy", "mdy", "ymd") if self.width("year") == 2 else ("dmy", "mdy")

    def width(self, field: str) -> int:
        start, end = self.spans.get(field, (0, 0))
        return end - start

    def picture(self, stamp: str, order: str | None) -> str:
        """The format of a stamp of this shape, such as DD/MM/YYYY hh:mm."""
        letters = list(stamp)
        for name, (start, end) in self.spans.items():
            name = _PLACES[order or "dmy"].get(name, name) if self.orders else name
            letters[start:end] = _LETTERS.get(name.removeprefix("zone_"), "h") * (end - start)
        return "".join(letters).strip()

    def seconds(
        self, digits: Callable[[int, int], Whole], order: str | None, year: int = 2000
    ) -> tuple[Any, Any, Any]:
        """Seconds as written, the offset written after them, and whether the stamp is real."""
        fields = {name: digits(*span) for name, span in self.spans.items()}
        hour, minute, second = (fields.get(name, 0) for name in ("hour", "minute", "second"))
        valid = (minute < 60) & (second <= 60)
        # Without a date, 25:00:00 is time elapsed.
        if self.has_date or "second" not in fields:
            valid &= (hour < 24) | ((hour == 24) & (minute + second == 0))
        if half := self.words.get("half"):
            valid &= hour <= 12
            hour = hour % 12 + 12 * (half == "p")
        offset = fields.get("zone_hour", 0) * 3600 + fields.get("zone_minute", 0) * 60
        valid &= offset < 86400
        total = hour * 3600 + minute * 60 + second
        if self.has_date:
            places = _PLACES[order or "dmy"] if self.orders else {}
            date = {places.get(name, name): fields[name] for name in _DATE_FIELDS if name in fields}
            year, month, day = (
                date.get("year", year),
                date.get("month", self.month or 0),
                date.get("day", 1),
            )
            if self.width("year") == 2 or (self.orders and order == "ymd"):
                year = year + 1900 + 100 * (year < 69)
            starts, months = _month_starts(), year * 12 + month - 1
            start = starts[months]
            valid &= (month >= 1) & (month <= 12) & (day >= 1) & (day <= starts[months + 1] - start)
            total = total + (start + day - 1) * 86400
        total = total + fields.get("fraction", 0) / 10 ** self.width("fraction")
        return total, -offset if self.words.get("sign") == "-" else offset, valid


@cache
def _month_starts() -> Any:
    """The day of the epoch on which each month starts, from the year 0 to past any four digits."""
    months = np.datetime64("0000-01") + np.arange(12 * 10_010).astype("timedelta64[M]")
    return months.astype("datetime64[D]").astype(np.int64)


def spelling_of(stamp: str, part: str = "stamp") -> Spelling | None:
    """How the stamp is spelled, if it is one. A `part`, "date" or "clock", ignores the other."""
    return _analyse(stamp.translate(_ZEROED), part) if len(stamp) <= LONGEST_STAMP else None


@lru_cache(maxsize=4096)
def _analyse(shape: str, part: str) -> Spelling | None:
    patterns = _DATED if part == "date" else _CLOCK_ALONE + _DATED
    for pattern in patterns if "0" in shape else ():
        if not (match := re.fullmatch(pattern, shape.strip(), re.IGNORECASE)):
            continue
        indent = len(shape) - len(shape.lstrip())
        found = {name: text for name, text in match.groupdict().items() if text}
        words = {name: text.lower() for name, text in found.items() if name in _WORDS}
        month = _named(words["name"], "month") if "name" in words else None
        if ("name" in words and not month) or not _named(words.get("weekday"), "day"):
            continue
        spans = {
            name: (match.start(name) + indent, match.end(name) + indent)
            for name in found
            if name not in _WORDS
            and (part == "stamp" or "zone" in name or (name in _DATE_FIELDS) == (part == "date"))
        }
        if part == "date":
            words.pop("half", None)
        return Spelling(spans, words, month) if spans else None
    return None


def _named(word: str | None, what: str) -> int | None:
    """The number of a month or weekday, from 1, in the first language that knows the word."""
    if word is None:
        return -1
    return next(filter(None, (_names(code, what).get(word) for code in _LANGUAGES.split())), None)


@cache
def _names(language: str, what: str) -> dict[str, int]:
    from babel import Locale

    locale = Locale.parse(language)
    table = locale.months if what == "month" else locale.days
    return {
        spelled: number + (what == "day")
        for context in ("format", "stand-alone")
        for width in ("wide", "abbreviated")
        for number, name in table[context][width].items()
        for word in [name.lower().rstrip(".")]
        for spelled in ([word, word[:3], word[:4]] if language in ("en_GB", "de") else [word])
    }
