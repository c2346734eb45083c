"""The layout of a delimited file: its delimiter, its header and where its rows start."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product, takewhile

from streamkde.feeds.parsing.cells import FAULT, PLAIN, UNIT, is_missing
from streamkde.feeds.parsing.columns import TIME_HINT, TIME_NAME, TIMES, cell_kind, name_key
from streamkde.feeds.parsing.options import MAX_COLUMNS, Doubt, LogError, Request
from streamkde.feeds.parsing.records import excerpt

# Stands in for a delimiter in a file of one column, whose commas are then decimal marks.
NO_DELIMITER = "\x1f"
LINES_JUDGED = 400
_CHARACTERS_JUDGED = 100_000
_TYPED = ("number", *TIMES)
_UNIT = re.compile(
    rf"{UNIT}|[\[(].*[\])]|.*:|[°º%µμ].*|deg\w*|[ymdhs]{{2,4}}[-/:.].*|units?|utc|rn|avg|smp|"
    r"celsius|fahrenheit|kelvin|percent|seconds|minutes|text|string|float\d*|double|int\d*|toa5",
    re.IGNORECASE,
)
# Between spaces, these belong to the word before them.
_SPACED_CELL = re.compile(r"\S+(?:\s(?:[AaPp][Mm]|[\[(]\S*[\])]|°[CF]|%)(?!\S))*")
_COUNTER_NAME = re.compile(r"n|no|nr|i|id|idx|index|row|record|sample|seq|step|t|#", re.IGNORECASE)
_SPOILT_READING = re.compile(rf"{FAULT.pattern}|(?:.*[\s<>~])?-?\d+[.,]\d+.*", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """`names` has one entry a field. `start` is the index of the first line of data."""

    delimiter: str
    names: list[str]
    header: list[str] | None
    start: int
    typed: dict[int, str]
    # The cells of a row of units under the header.
    units: list[str]


def split_line(line: str, delimiter: str) -> list[str] | None:
    """The line's cells, or None if its quotes are broken."""
    if '"' not in line:
        return _SPACED_CELL.findall(line) if delimiter == " " else line.split(delimiter)
    # Spaces between a closing quote and the delimiter are padding, which csv refuses.
    for text in (line.strip(" "), re.sub(rf'" +(?={re.escape(delimiter)})', '"', line)):
        try:
            return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            continue
    return None


def is_new_header(cells: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a line among the rows names columns: some of the same ones, or a time."""
    if any(map(PLAIN.fullmatch, cells)):
        return False
    filled = [name_key(cell.removeprefix("#")) for cell in cells if cell.strip()]
    if len(set(filled)) < max(len(filled), 2):
        return False
    if any(cell_kind(cell) != "text" or FAULT.fullmatch(cell) for cell in filled):
        return False
    shared = set(filled) & set(map(name_key, names))
    return 2 * len(shared) >= min(len(filled), len(names)) or _names_a_time(filled)


def is_setting(cells: Sequence[str]) -> bool:
    """Whether a line might be a title such as 'interval,60': a name, and no stamped reading."""
    kinds = [cell_kind(cell) for cell in cells if cell.strip()]
    return kinds[:1] == ["text"] and not ("number" in kinds and set(kinds) & set(TIMES))


def are_settings(rows: Sequence[Sequence[str]]) -> bool:
    """Whether lines are settings. Those name each thing once, where a table repeats its keys."""
    return bool(rows) and all(map(is_setting, rows)) and len({row[0] for row in rows}) == len(rows)


def find_layout(lines: Sequence[str], request: Request) -> Layout | None:
    """The reading of the first lines that has the best header and the most numbers and dates."""
    lines = _first_lines(lines)
    declared = re.fullmatch(r'"?sep=(.)"?\W*', lines[0]) if lines else None
    if given := request.delimiter or (declared and declared[1]):
        delimiters = [given]
    else:
        text = "\n".join(lines)
        delimiters = [mark for mark in ",;\t|" if mark in text] + [NO_DELIMITER]
        if lines and not any(mark in lines[len(lines) * 3 // 4] for mark in ",;\t|"):
            delimiters.append(" ")
    trials = [trial for mark in delimiters if (trial := _try_delimiter(lines, mark, request))]
    if not trials:
        return _table_of_words(lines, delimiters, request) if request.categories else None
    best = max(trials, key=lambda trial: trial[0])[1]
    if (header := best.header) is not None:
        rows = (split_line(line, best.delimiter) or [] for line in lines[best.start :])
        body = takewhile(lambda row: not is_new_header(row, header), rows)
        full = [row for row in body if len(row) == len(best.names)]
        best = replace(best, names=_line_up(best, lines, full))
    if best.header is None and best.delimiter == NO_DELIMITER and request.decimal is None:
        for _, other in trials:
            if other.delimiter == "," and len(other.names) > 1:
                raise LogError(
                    f"with no header, {lines[other.start]!r} may be one number or two; "
                    "give --decimal ',' or --delimiter ','"
                )
    return best


def _table_of_words(lines: Sequence[str], delimiters: list[str], request: Request) -> Layout | None:
    """With no number to go by, the header is the first line that has the names asked for."""
    wanted = set(map(name_key, filter(None, [*request.columns, request.label])))
    for (at, line), delimiter in product(enumerate(lines), delimiters):
        header = split_line(line, delimiter) or []
        if len(header) > 1 and wanted <= set(map(name_key, header_names(header))):
            return Layout(delimiter, header_names(header), header, at + 1, {}, [])
    return None


def _first_lines(lines: Sequence[str]) -> list[str]:
    kept: list[str] = []
    size = 0
    for line in lines[:LINES_JUDGED]:
        kept.append(line)
        size += len(line)
        if size > _CHARACTERS_JUDGED and len(kept) > 8:
            break
    return kept


def _try_delimiter(
    lines: Sequence[str], delimiter: str, request: Request
) -> tuple[tuple[float, ...], Layout] | None:
    rows = [split_line(line, delimiter) or [] for line in lines]
    if (widest := max(map(len, rows), default=0)) > MAX_COLUMNS and delimiter != " ":
        raise LogError(f"{widest:,} columns; the limit is {MAX_COLUMNS:,}")
    kinds = [[cell_kind(cell) for cell in row] for row in rows]
    first, end = _first_table(rows, kinds)
    rows, kinds = rows[:end], kinds[:end]
    holding = [row for row in kinds[first:] if any(kind in _TYPED for kind in row)]
    if not holding:
        return None
    # Titles come first, so the later rows have the say.
    later = holding[len(holding) // 3 :]
    width = Counter(map(len, reversed(later))).most_common(1)[0][0]
    typed = _typed_columns([row for row in later if len(row) == width])
    if not typed:
        return None

    filled = [index for index, row in enumerate(rows) if any(map(str.strip, row))]
    fits = [index >= first and _is_data(kinds[index], typed, width) for index in filled]
    run = next((at for at in range(len(fits)) if fits[at : at + 3] == [True] * 3), None)
    if run is None:
        run = max((at for at, fit in enumerate(fits) if fit), default=0)
    candidates = [i for i in filled[:run] if _may_be_header(kinds[i], typed, width)]
    wanted = {name_key(name) for name in request.names}
    at = max(
        candidates,
        key=lambda i: (*_header_merit(rows[i], kinds[i], typed, width, wanted), i),
        default=None,
    )
    header = None if at is None else rows[at]
    # Of a repeated header, the first counts.
    at = None if header is None else rows.index(header)
    units: list[str] = []
    if at is None or header is None:
        names = ["value"] if width == 1 else [f"column{n + 1}" for n in range(width)]
        start = next((i for i in filled if any(kind in _TYPED for kind in kinds[i])), 0)
    else:
        # Until `_line_up` has placed the header's names, only their number counts.
        names = [""] * width
        start = at + 1
        while start < len(rows) and _is_unit_row(rows[start], kinds[start], typed):
            if lines[start].count('"') % 2:
                break  # A row whose quoted cell runs on.
            if request.categories and _has_a_class(rows[start:], header, request.label):
                break
            units = units or rows[start]
            start += 1
    numbers = sum(
        len(cell)
        for row, row_kinds in zip(rows[start:], kinds[start:], strict=True)
        for cell, kind in zip(row, row_kinds, strict=True)
        if kind in _TYPED and len(row) <= max(width, len(header or ()))
    )
    headed = header is not None and min(len(header), width) > 1
    headed = headed and not re.search("[;\t]", "".join(header or ()))
    titles = start if headed and (width > 2 or _names_a_time(header or ())) else first
    share = sum(fits) / max(sum(bool(re.search(r"\d", line)) for line in lines[titles:end]), 1)
    score = (share > 0.5, headed, header is not None, numbers / sum(map(len, lines[:end])))
    return score, Layout(delimiter, names, header, start, typed, units)


def _first_table(rows: list[list[str]], kinds: list[list[str]]) -> tuple[int, int]:
    """Where rows may start, past any list of settings, and where another header ends them."""
    first, header, is_sure = 0, None, False
    data = [index for index, row in enumerate(kinds) if any(kind in _TYPED for kind in row)]
    for before, index in pairwise([-1, *data]):
        words = [row for row in rows[before + 1 : index] if len(row) > 1 and "".join(row).strip()]
        if header and any(_replaces(row, header) for row in words):
            return first, before + 1
        words = [row for row in words if len(row) >= len(rows[index]) - 1]
        if is_sure or not words:
            continue
        header = max(reversed(words), key=_names_a_time)
        if is_sure := _names_a_time(header) or not is_setting(rows[index]):
            dated = _names_a_time(header) or set(kinds[index]) & set(TIMES)
            if are_settings([rows[at] for at in data if at < index]) and (
                dated or index < data[-1]
            ):
                first = index
    return first, len(rows)


def _names_a_time(row: Sequence[str]) -> bool:
    return any(TIME_NAME.fullmatch(cell.strip()) for cell in row)


def _replaces(row: list[str], header: list[str]) -> bool:
    """Whether a line heads more rows of the same log, and not the log after a table of facts."""
    shared = {*map(name_key, row)} & {*map(name_key, header)} - {""}
    return row != header and is_new_header(row, header) and bool(shared or _names_a_time(header))


def _typed_columns(rows: list[list[str]]) -> dict[int, str]:
    typed = {}
    for index, kinds in enumerate(zip(*rows, strict=True)):
        counts = Counter(kind for kind in kinds if kind in _TYPED)
        if counts and counts.total() >= kinds.count("text"):
            typed[index] = counts.most_common(1)[0][0]
    return typed


def _is_data(kinds: list[str], typed: dict[int, str], width: int) -> bool:
    found = [(kinds[index], kind) for index, kind in typed.items() if index < len(kinds)]
    texts = [wanted for kind, wanted in found if kind == "text"]
    return (
        2 * len(kinds) > width
        and any(kind in _TYPED for kind, _ in found)
        and 2 * len(texts) <= len(found)
        and not any(wanted in TIMES for wanted in texts)
    )


def _may_be_header(kinds: list[str], typed: dict[int, str], width: int) -> bool:
    if any(kinds[i] in TIMES for i, kind in typed.items() if kind in TIMES and i < len(kinds)):
        return False
    if 0 in typed and kinds[:1] == ["number"]:
        return False
    return "text" in kinds and (len(kinds) >= width - 1 or len(kinds) > max(typed))


def _header_merit(
    row: list[str], kinds: list[str], typed: dict[int, str], width: int, wanted: set[str]
) -> tuple[float, ...]:
    cells = [cell.strip() for cell in row]
    named = sum(map(bool, cells))
    doubtful = sum(
        bool(cell)
        and (kind != "text" or bool(_UNIT.fullmatch(cell) or _SPOILT_READING.fullmatch(cell)))
        for cell, kind in zip(cells, kinds, strict=True)
    )
    return (
        len(wanted & {name_key(cell) for cell in cells}),
        # The first column may hold row names, and have no name itself.
        named >= len(typed.keys() - {0}) and 2 * named > min(width, len(typed) + 1),
        any(
            TIME_NAME.fullmatch(cell) and (typed.get(i) in TIMES or not set(kinds) & set(_TYPED))
            for i, cell in enumerate(cells)
        ),
        not set(kinds) & set(_TYPED),
        min(named, width) - doubtful,
        -doubtful,
    )


def _is_unit_row(row: list[str], kinds: list[str], typed: dict[int, str]) -> bool:
    cells = [(row[index].strip(), kinds[index]) for index in typed if index < len(row)]
    # Dashes stand for "no unit", and where the stamp is missing too they are no readings.
    is_dated = any(kind in TIMES for kind in typed.values())
    is_dashes = len(row) > 1 and not "".join(row).strip("-–— ")
    if not any(map(str.strip, row)) or is_dashes or (is_dated and set(kinds) == {"missing"}):
        return True
    return not any(kind in _TYPED for kind in kinds) and any(
        kind == "text" and not _SPOILT_READING.fullmatch(cell) for cell, kind in cells
    )


def _has_a_class(rows: list[list[str]], header: list[str], label: str | None) -> bool:
    """Whether the first has one that others have, which makes it a row although it is all words."""
    names = list(map(name_key, header))
    if name_key(label or "") not in names:
        return False
    place = names.index(name_key(label or ""))
    cell, *later = ("".join(row[place : place + 1]) for row in rows)
    return not is_missing(cell) and name_key(cell) in map(name_key, later)


def header_names(header: Sequence[str]) -> list[str]:
    return [header[0].removeprefix("# ").removeprefix("#") or header[0], *header[1:]]


def _line_up(layout: Layout, lines: Sequence[str], body: list[list[str]]) -> list[str]:
    """A name for each field, where the header has fewer or more than the rows."""
    assert layout.header is not None
    names, width, spaced = header_names(layout.header), len(layout.names), layout.delimiter == " "
    line = next(text for text in lines if split_line(text, layout.delimiter) == layout.header)
    if spaced and len(names) > width:
        # A comment mark is no name, and names with spaces in them stand further apart.
        apart = re.split(r"\s{2,}", line.lstrip("# ").strip())
        names = names[1:] if names[0] == "#" and len(names) == width + 1 else apart
    clock = next((i for i, kind in layout.typed.items() if kind == "clock"), 0)
    split_stamp = layout.typed.get(clock - 1) == "date" and clock <= len(names) < width
    if split_stamp and not any(map(TIME_NAME.fullmatch, names[clock : clock + 1])):
        names.insert(clock, f"{names[clock - 1]} (clock)")
    extra = [cell.strip() for row in body for cell in row[len(names) :] if cell.strip()]
    if not extra and (len(names) == width or not spaced):
        return names + [""] * (width - len(names))
    shifted = _has_row_names(names, body, layout, lines) if len(names) == width - 1 else None
    if shifted:
        return ["", *names]
    commas_may_be_decimal = (
        layout.delimiter == ","
        and all(map(str.isdigit, extra))
        and not any("." in row[i] for row in body for i, k in layout.typed.items() if k == "number")
    )
    at_the_end = shifted is False or (len(names) < width - 1 and not spaced)
    if at_the_end and not commas_may_be_decimal:
        return names + [""] * (width - len(names))
    raise Doubt(
        f"the header {excerpt(line)} does not line up with rows of {width} fields, such as "
        f"{excerpt(layout.delimiter.join(body[0] if body else []))}; give each field one name"
    )


def _has_row_names(
    names: list[str], body: list[list[str]], layout: Layout, lines: Sequence[str]
) -> bool | None:
    """Whether the field without a name is the first, as R writes it, or the last; None if open."""
    firsts = [row[0].strip() for row in body]

    def holds_times(index: int) -> bool:
        return layout.typed.get(index) in TIMES or all(
            re.fullmatch(r"\d{9,}(?:[.,]\d*)?", row[index].strip()) for row in body
        )

    for index, name in enumerate(names):
        if TIME_HINT.search(name) and holds_times(index) != holds_times(index + 1):
            return holds_times(index + 1)
    if len(set(firsts)) < len(firsts):
        return False
    if lines[layout.start].startswith('"') and not holds_times(0):
        return True
    if TIME_NAME.fullmatch(names[0]) or _COUNTER_NAME.fullmatch(names[0].strip()):
        return False
    if any(firsts == [str(start + n) for n in range(len(firsts))] for start in (0, 1)):
        return True
    last_is_text = len(names) not in layout.typed
    return False if last_is_text and 0 in layout.typed else None
