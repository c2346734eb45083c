"""One cell as a number or as text."""

import re
from collections.abc import Iterable, Sequence
from math import isfinite, nan
from unicodedata import normalize

from streamkde.feeds.parsing.options import Doubt

MISSING_LABELS = frozenset({"", "na", "n/a", "#n/a", "nan", "null"})
MISSING_WORDS = MISSING_LABELS | {"none", "<na>", "nat", "\\n", "-", "--", "–", "—", "?", "."}
FAULT = re.compile(
    r"#.*[!?]|#+|err\w*\W*\d*|fault|fail\w*|invalid|over\w*|ovf|offline|unavailable|unknown", re.I
)
SWITCH_WORDS = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0}
# Most cells, which are spared the longer patterns below.
PLAIN = re.compile(r"-?[0-9]+(?:\.([0-9]+))?")
UNIT = (
    r"[°º%‰µμΩ℃℉][^\s\d]{0,6}|deg ?[a-z]{0,4}|[a-z]{1,3}[23²³]?/[a-z]{1,3}[23²³]?|[mkc]?[mgsvawl]|"
    r"[cfkhn]|sec|min|[hkm]?pa|m?bar|psi|pp[mb]|rpm|[km]?hz|lu?x|volts?|[km]?[wa]h|k?va|db[am]?|"
    r"m[23²³]|mph|kph|[kmg]i?b|nm|rh|ohms?|[il]b?s|ft|in|mmhg|inhg"
)
# What loggers write where they have no reading.
_FILL_VALUES = (
    *(-99.0, -99.9, -99.99, -127.0, -200.0, -999.0, -999.9, -999.99, -9999.0, -9999.9, -99999.0),
    *(-999999.0, -32767.0, -32768.0, 999.9, 9999.0, 9999.9, 99999.0, 32767.0, 65535.0),
)
ABSURD = 1e30
# Stands in for a waveform or a picture among the fields of JSON or Parquet.
LONG_LIST = "a long list"
_ANSWERS = SWITCH_WORDS | {"yes": 1.0, "no": 0.0}
_WITH_UNIT = re.compile(rf"\s*([-+−]?[\d.,]*\d)\s?({UNIT})\s*", re.IGNORECASE)
# A seat or a slot, and no amperes.
_CODE = re.compile(r"\s*\d+[AGHKLMNS]\s*")
_TYPOGRAPHY = str.maketrans("−–\xa0\u202f\u2009'’", "--     ") | {
    wide: wide - 0xFEE0 for wide in range(ord("＋"), ord("９") + 1)
}
_INVISIBLE = str.maketrans("\xa0\u202f", "  ", "\0\u200b\u200e\u200f\u2060\ufeff")
_SPELLED_WITH = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_HUNDREDS = re.compile(r"\s*-?(?!999)[1-9]\d\d\s*")
_CELLS_THAT_SHOW_A_HABIT = 10


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING_WORDS


def split_unit(cell: str) -> tuple[str, str | None]:
    """A cell such as '20.5 °C' as its number and its unit."""
    match = _WITH_UNIT.fullmatch(cell) if len(cell) < 40 and not PLAIN.fullmatch(cell) else None
    return (match[1], match[2]) if match and not _CODE.fullmatch(cell) else (cell, None)


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number."""
    if (plain := PLAIN.fullmatch(cell)) and len(plain[1] or "") != 3:
        return dict.fromkeys("." if plain[1] else ".,", float(cell))
    text = cell.translate(_TYPOGRAPHY).strip()
    # Accountants write -1.5 as (1.5) or 1.5-.
    if text.endswith("-") or (text.startswith("(") and text.endswith(")")):
        text = "-" + text[:-1].removeprefix("(")
    return {
        mark: float(text.replace(" ", "").replace(group, "").replace(mark, "."))
        for mark, group in (".,", ",.")
        if _SPELLED_WITH[mark].fullmatch(text)
    }


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of these cells prove: 2,5 proves a comma and 2,500 proves nothing."""
    proofs = [mark for found in map(readings, cells) if len(found) == 1 for mark in found]
    return max(".,", key=proofs.count) if proofs else None


class NumberReader:
    """Reads the cells of one column.

    The decimal `mark` matters only to cells such as 1,234, which raise `Doubt` until it is
    known. A log whose `delimiter` is a comma, or that has none, is taken to mean 1.234 as it
    stands. A cell may end in the column's `unit` and in no other. While the column is a `switch`,
    words such as ON are numbers.
    """

    def __init__(self, name: str, missing: Sequence[str] = (), delimiter: str | None = None):
        self.name, self._delimiter = name, delimiter
        self.mark: str | None = None
        self.unit: str | None = None
        self.switch = self.has_words = False
        self.missing_words = MISSING_WORDS | {word.strip().lower() for word in missing}
        self.sentinels = frozenset(
            found.get(".", found.get(",", nan)) for found in map(readings, missing) if found
        )
        self.fills: frozenset[float] = frozenset()
        self.fill_seen: float | None = None
        self.has_hundreds = False

    @property
    def doubts_points(self) -> bool:
        """Whether 1.234 may be, or is, over a thousand."""
        return self.mark == "," or (self.mark is None and self._delimiter not in (None, ","))

    def read(self, cell: object) -> float | None:
        """The cell's value: NaN if it is missing, None if it is no number."""
        value: float | None
        if type(cell) is float:
            value = cell
        elif type(cell) is str:
            try:
                special = "_" in cell or (self.mark != "." and "." in cell and self.doubts_points)
                value = self._spelled(cell) if special else float(cell)
            except ValueError:
                value = self._spelled(cell)
            if value is None:
                return None
        elif isinstance(cell, int):
            value = float(cell) if cell.bit_length() < 1024 else nan
        else:
            return nan if cell is None else None
        if value in self.sentinels or not isfinite(value):
            return nan
        if value in self.fills or not -ABSURD < value < ABSURD:
            self.notice(value)
        if self.switch and value not in (0.0, 1.0):
            self.switch = False
        return value

    def notice(self, value: float) -> None:
        """Remember the first value that looks like a fill."""
        if self.fills and self.fill_seen is None:
            self.fill_seen = value

    def expect(self, cells: Sequence[str]) -> None:
        """Look out for the fill values that lie far beyond these cells."""
        values = {min(found.values(), key=abs) for found in map(readings, cells) if found}
        sizes = sorted(abs(value) for value in values.difference(_FILL_VALUES))
        usual = sizes[(len(sizes) - 1) * 9 // 10] if sizes else 0.0
        if sizes and usual >= ABSURD > sizes[0] * 1e10:
            usual = max(size for size in sizes if size < ABSURD)
        if usual < ABSURD / 1000:
            self.fills = frozenset([ABSURD, *(f for f in _FILL_VALUES if abs(f) > 3 * usual)])

    def weigh(self, cells: Sequence[str], rows: int, dotted_dates: bool, final: bool) -> None:
        """Settle the mark where no cell proves it, by the look of the column and of its log."""
        self.has_hundreds |= any(map(_HUNDREDS.fullmatch, cells))
        open_cells = [cell for cell in cells if len(set(readings(cell).values())) > 1]
        if not open_cells:
            return
        written, other = ".," if "." in open_cells[0] else ",."
        if written == "." and not self.doubts_points:
            return
        # 987 beside 1.012 is either steady, or jumps by a factor of a thousand.
        if self.has_hundreds and all(abs(readings(c).get(written, 0)) < 10 for c in open_cells):
            self.mark = other if self._delimiter == ";" else None
        elif final or rows >= _CELLS_THAT_SHOW_A_HABIT or self._delimiter not in (";", "\t", "|"):
            habits = "," if dotted_dates else ".," if self._delimiter == ";" else "."
            self.mark = written if written in habits else None
        if self.mark is None:
            raise self._doubt(open_cells[0])

    def _spelled(self, cell: str) -> float | None:
        word = cell.strip().lower()
        if word in self.missing_words:
            return nan
        if self.switch and word in _ANSWERS:
            self.has_words = True
            return _ANSWERS[word]
        if self.unit:
            cell = cell.strip().removesuffix(self.unit)
        found = readings(cell)
        if len(set(found.values())) < 2:
            if self.mark is None and len(found) == 1:
                (self.mark,) = found
            return next(iter(found.values()), None)
        if self.mark is None and ("," in cell or self.doubts_points):
            raise self._doubt(cell)
        return found[self.mark or "."]

    def _doubt(self, cell: str) -> Doubt:
        found = readings(cell)
        return Doubt(
            f"{cell.strip()!r} in {self.name!r} may be {found[',']:g} or {found['.']:g}; "
            "give --decimal ',' or --decimal '.'"
        )


def as_text(cell: object) -> str:
    """A cell of any format as it would stand in a CSV file."""
    if isinstance(cell, bool):
        return "true" if cell else "false"
    return "" if cell is None else str(cell)


def _as_name(cell: object) -> str:
    """Without what cannot be seen: surrounding space, and how an accent is encoded."""
    text = (cell if type(cell) is str else as_text(cell)).strip()
    if text.isascii() and "\0" not in text:
        return text
    return normalize("NFC", text.translate(_INVISIBLE).strip())


def read_key(cell: object) -> str | None:
    return _as_name(cell) or None


def join_key(parts: Sequence[str | None]) -> str | None:
    """The key of several columns, such as 'hall/temp'. Different parts give different keys."""
    if len(parts) == 1 or not any(parts):
        return parts[0]
    return "/".join((part or "").replace("\\", "\\\\").replace("/", "\\/") for part in parts)


def read_label(cell: object) -> str | None:
    text = _as_name(cell)
    return None if text.lower() in MISSING_LABELS else text
