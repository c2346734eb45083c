"""What each column holds, and which one a name means."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from streamkde.feeds.parsing.cells import (
    FAULT,
    PLAIN,
    SWITCH_WORDS,
    as_text,
    is_missing,
    readings,
    split_unit,
)
from streamkde.feeds.parsing.options import MAX_COLUMNS, LogError
from streamkde.feeds.parsing.records import listing
from streamkde.feeds.parsing.spellings import spelling_of
from streamkde.feeds.parsing.times import as_written

TIMES = ("stamp", "date", "clock")
_UNIT_NAMES = {
    "ns": "ns|nanos|nanoseconds?",
    "us": "[uµμ]s|usecs?|micros|microseconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "s": "s|secs?|seconds?",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
    "d": "d|days?",
}
_ANY_UNIT = "|".join(_UNIT_NAMES.values())
_TIME_WORD = (
    r"time[\W_]*+(?:stamp)?|date[\W_]*+(?:time)?|epoch|elapsed|zeit(?:stempel)?|uhrzeit|datum"
)
TIME_NAME = re.compile(
    rf"(?:unix|epoch|elapsed|utc)?[\W_]*+(?:{_TIME_WORD})"
    rf"[\W_]*+(?:(?:in )?(?:{_ANY_UNIT})|utc|unix)?\W*"
    rf"|ts?[\W_]++(?:{_ANY_UNIT})\W*|millis|micros",
    re.IGNORECASE,
)
TIME_HINT = re.compile(r"time|stamp|date|epoch|unix|zeit|(?:^|[\W_])(?:ts?|at)(?:$|[\W_])", re.I)
_UNIT_AT_END = re.compile(
    rf"(?:^|[\W_]|(?<=time)|(?<=stamp)|(?<=elapsed))({_ANY_UNIT})\W*$", re.IGNORECASE
)
_ROW_NAMES = ("", "unnamed: 0", "rownames", "row.names")
_CELLS_JUDGED = 200


def name_key(name: str) -> str:
    """A column name without its case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def time_unit_in(name: str) -> str | None:
    """The unit of time that a name such as 'time_ms' or 'Time (min)' ends in."""
    match = _UNIT_AT_END.search(name)
    units = _UNIT_NAMES.items() if match else ()
    return next((u for u, names in units if match and re.fullmatch(names, match[1], re.I)), None)


def cell_kind(cell: str) -> str:
    """One of 'missing', 'number', 'stamp', 'date', 'clock' and 'text'."""
    if len(cell) < 200 and PLAIN.fullmatch(cell):
        return "number"
    return _kind(cell) if len(cell) < 200 else "missing" if is_missing(cell) else "text"


@lru_cache(maxsize=4096)
def _kind(cell: str) -> str:
    word = cell.strip().lower()
    if is_missing(cell):
        return "missing"
    if word in SWITCH_WORDS or word.lstrip("+-") in ("inf", "infinity"):
        return "number"
    if ":" not in cell and readings(split_unit(cell)[0]):
        return "number"
    spelling = spelling_of(cell)
    if spelling is None:
        return "text"
    if not spelling.has_date:
        return "clock"
    return "stamp" if spelling.has_clock else "date"


@dataclass
class LogColumn:
    """A column's name, its cells in some consecutive rows, and distinct ones spread over those."""

    name: str
    cells: Sequence[object]
    sample: list[str]
    row_names: bool = False
    named: bool = True
    # What a row of units, or the type of the column, says that a time counts.
    time_unit: str | None = None

    @cached_property
    def unit(self) -> str | None:
        """The unit that most cells end in."""
        units = [split_unit(cell)[1] for cell in self.sample if cell_kind(cell) == "number"]
        return Counter(units).most_common(1)[0][0] if units else None

    @cached_property
    def numerals(self) -> list[str]:
        """The cells that are numbers, without their unit."""
        cells = map(split_unit, self.sample)
        return [number for number, unit in cells if unit in (None, self.unit) and readings(number)]

    @cached_property
    def numbers(self) -> list[float]:
        return [next(iter(readings(cell).values())) for cell in self.numerals]

    @cached_property
    def kind(self) -> str:
        """The `cell_kind` of the column as a whole, which a few stray words do not change."""
        cells = [cell for cell in self.sample if not FAULT.fullmatch(cell.strip())]
        # 1C, 1F and 1W are codes: their letters are no one unit.
        kinds = [cell_kind(c) if split_unit(c)[1] in (None, self.unit) else "text" for c in cells]
        typed = Counter(kind for kind in kinds if kind != "text")
        if not typed:
            return "text" if cells else "missing"
        texts = [cell for cell, kind in zip(cells, kinds, strict=True) if kind == "text"]
        codes = sum(any(map(str.isdigit, text)) and text[0] not in "<>" for text in texts)
        kind = typed.most_common(1)[0][0]
        # One OFF among the modes of a heater makes no switch.
        stray = 0 if kind == "number" and not self.numerals else 3
        if typed.total() <= codes or len(texts) > max(stray, typed.total()):
            return "text"
        if kind == "clock" and self.may_be_dates and not re.search("time|zeit", self.name, re.I):
            return "date"
        # Spreadsheets put a bare clock on their day zero.
        if kind == "stamp" and all(cell.startswith(("1899-12-3", "1900-01-01")) for cell in cells):
            return "clock"
        return "stamp" if kind == "date" and typed["stamp"] else kind

    @property
    def has_words(self) -> bool:
        """Whether any cell is text other than a sensor's word for a fault."""
        return any(cell_kind(c) == "text" and not FAULT.fullmatch(c.strip()) for c in self.sample)

    @property
    def may_be_dates(self) -> bool:
        """Whether clocks such as 10.03.24 are all real dates as well."""
        return all(
            any(as_written(cell, order, "date") is not None for order in ("dmy", "ymd"))
            for cell in self.sample
            if cell_kind(cell) == "clock"
        )


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    """A header without stray spaces, gaps or repeats."""
    if len(names) > MAX_COLUMNS:
        raise LogError(f"{len(names):,} columns; the limit is {MAX_COLUMNS:,}")
    found: dict[str, None] = {}
    copies: Counter[str] = Counter()
    for index, given in enumerate(names):
        name = base = given.strip() or f"column{index + 1}"
        while name in found:
            copies[base] += 1
            name = f"{base}.{copies[base] + 1}"
        found[name] = None
    return tuple(found)


def describe(
    names: Sequence[str], rows: Sequence[Sequence[object]], missing: Sequence[str]
) -> list[LogColumn]:
    """Columns from a header and rows that are at least as wide."""
    judged = max(10, min(_CELLS_JUDGED, 20_000 // max(len(names), 1)))
    columns = []
    for index, (given, name) in enumerate(zip(names, distinct_names(names), strict=True)):
        cells = [row[index] for row in rows]
        distinct = [
            cell
            for cell in dict.fromkeys(map(as_text, cells))
            if not is_missing(cell) and (cell.strip() not in missing or readings(cell))
        ]
        row_names = index == 0 and len(names) > 1 and name_key(given) in _ROW_NAMES
        columns.append(
            LogColumn(
                name,
                cells,
                distinct[:: len(distinct) // judged + 1],
                row_names=row_names or given.startswith("__index_level_"),
                named=bool(given.strip()),
            )
        )
    return columns


def position_of(name: str, names: Sequence[str]) -> int | None:
    """Where a name stands: as spelled, or else in another case or with other spaces."""
    if name in names:
        return names.index(name)
    key = name_key(name)
    matches = [index for index, other in enumerate(names) if name_key(other) == key]
    if len(matches) > 1:
        raise LogError(f"{name!r} could be any of {listing(names[i] for i in matches)}")
    return matches[0] if matches else None
