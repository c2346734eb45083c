"""Lines of CSV and TSV as rows of named cells."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import asdict, replace
from typing import Any

from streamkde.feeds.parsing.cells import FAULT, SWITCH_WORDS
from streamkde.feeds.parsing.columns import cell_kind, name_key, time_unit_in
from streamkde.feeds.parsing.interpretation import Interpretation, Names, Row
from streamkde.feeds.parsing.layout import (
    Layout,
    are_settings,
    header_names,
    is_new_header,
    is_setting,
    split_line,
)
from streamkde.feeds.parsing.options import Request
from streamkde.feeds.parsing.records import excerpt
from streamkde.feeds.parsing.text_rows import Split, TextRows

MOST_LINES_A_ROW = 100
_MOST_FOOTER_LINES = 30
_ROWS_THAT_CONFIRM = 3
_ROWS_OF_A_HABIT = 10
_SUMMARY = re.compile(r"\W*(?:(?:grand |sub)?totals?|summ?e?|average|avg|mean)\W*", re.IGNORECASE)
_STATISTIC = re.compile(rf"{_SUMMARY.pattern}|(?:min|max)(?:imum)?\W*|median|count|std\w*", re.I)


class DelimitedRows(TextRows):
    """Reads the lines under a header, and follows any later header."""

    def __init__(self, meaning: Interpretation, layout: Layout):
        super().__init__(meaning)
        self.start, self.strict = layout.start, True
        self._use(layout)
        self._is_all_words = meaning.request.categories and not layout.typed
        self._numeral = re.compile(rf'(?:^|{re.escape(layout.delimiter)})[\s"]*[-+]?\.?\d')
        meaning.delimiter = layout.delimiter
        meaning.time_units = dict(zip(layout.names, map(time_unit_in, layout.units), strict=False))

    def _use(self, layout: Layout) -> None:
        self.layout, self.names = layout, tuple(layout.names)

    def state(self) -> dict[str, Any]:
        return asdict(self.layout)

    def starts_again_with(self, text: str) -> bool:
        """Whether a line is the header, with rows right under it."""
        layout = self.layout
        return not layout.units and split_line(text, layout.delimiter) == (layout.header or ())

    def continues_with(self, text: str) -> bool:
        cells = split_line(text, self.layout.delimiter) or []
        return (
            len(cells) == len(self.names)
            and cells != self.layout.header
            and is_row(text, self.layout)
        )

    def tables(self, lines: Sequence[str]) -> dict[Names, list[Row]]:
        return TextRows.tables(copy(self), lines)

    def split(self, lines: Sequence[str], ended: bool) -> Iterator[Split]:
        delimiter = self.layout.delimiter
        resume = 0
        for index, text in enumerate(lines):
            if index < resume:
                continue
            cells = split_line(text, delimiter)
            if cells is None:
                cells, resume = self._run_on(lines, index)
                if resume > len(lines) and not ended:
                    yield index, None, None
                    return
                if cells is None:
                    resume = 0
                    yield index, None, f"{excerpt(text)} has an unclosed quote"
                    continue
            width = len(self.names)
            if not (len(cells) == width and self._is_plain_row(cells, text)):
                if not "".join(cells).strip():
                    continue
                if (reason := self._misfit(cells, text)) is not None:
                    if reason:
                        yield index, None, f"{excerpt(text)} {reason}"
                    continue
                cells = cells[:width] + [""] * (width - len(cells))
            yield index, self.names, [*cells, None]

    def _is_plain_row(self, cells: list[str], text: str) -> bool:
        """As most are: with a number or a stamp where rows have their first."""
        layout = self.layout
        for first in layout.typed:
            is_data = cells[first][:1].isdigit() and not cells[0].startswith("#")
            return text[:1].isdigit() or (is_data and cells != layout.header)
        return False

    def _run_on(self, lines: Sequence[str], index: int) -> tuple[list[str] | None, int]:
        """The cells of a row whose quoted cell runs over several lines, and the line after it."""
        delimiter, width = self.layout.delimiter, len(self.names)
        if lines[index].count('"') % 2 == 0:
            return None, 0
        for last in range(index + 1, index + MOST_LINES_A_ROW):
            if last == len(lines):
                return None, last + 1
            if lines[last].count('"') % 2:
                cells = split_line("\n".join(lines[index : last + 1]), delimiter)
                return (cells if cells and len(cells) == width else None), last + 1
            cells = split_line(lines[last], delimiter) or []
            if len(cells) == width and holds_data(cells, self.layout):
                break
        return None, 0

    def _misfit(self, cells: list[str], text: str) -> str | None:
        """Why these cells are no row; "" for a new header, which is followed from here on."""
        layout, width = self.layout, len(self.names)
        if cells == layout.header:
            return "repeats the header"
        has_data = self._numeral.search(text) or any(
            c.strip().lower() in SWITCH_WORDS for c in cells
        )
        if not has_data and is_new_header(cells, self.names) and not self._is_remark(cells):
            self._use(replace(layout, names=header_names(cells), header=cells, typed={}, units=[]))
            return ""
        if cells[0].startswith("# ") or (len(cells) != width and cells[0].startswith("#")):
            return "is a comment"
        if not (layout.typed or self._is_all_words):
            if not has_data:
                return "stands between a header and its rows"
            if len(cells) >= width:
                kinds = enumerate(map(cell_kind, cells[:width]))
                typed = {i: kind for i, kind in kinds if kind not in ("text", "missing")}
                self._use(layout := replace(layout, typed=typed))
        if 0 in layout.typed and _STATISTIC.fullmatch(cells[0].strip()):
            return "is a summary"
        # Some writers leave out empty last cells. Between spaces, any cell may be the one.
        short = len(cells) < width and (layout.delimiter == " " or not holds_data(cells, layout))
        if short or "".join(cells[width:]).strip():
            return f"has {len(cells)} fields where rows have {width}"
        return None

    def _is_remark(self, cells: list[str]) -> bool:
        return cells[0].startswith("#") and not (self.layout.header or [""])[0].startswith("#")

    def footer_length(self, lines: Sequence[str]) -> int:
        # The footer stands under the last header.
        ahead = copy(self)
        deque(ahead.split(lines, ended=True), maxlen=0)
        layout = ahead.layout
        needed = max(index for index, name in enumerate(["_", *layout.names]) if name.strip())
        length = 0
        for count, line in enumerate(reversed(lines[-_MOST_FOOTER_LINES:]), 1):
            cells = split_line(line, layout.delimiter)
            if cells is None:
                if count > 1:
                    break
            elif not "".join(cells).strip():
                continue
            elif cells == layout.header and layout is not self.layout:
                break
            is_cut = cells is None or (count == 1 and len(cells) < needed)
            if cells and not (is_cut or _is_footer(cells, layout)):
                break
            length = count
        if not length and _ends_short(lines[-_MOST_FOOTER_LINES:], layout):
            self.meaning.tally.add_note(
                f"the last line of {self.meaning.tally.source}, {excerpt(lines[-1])}, was read, "
                "but may be cut off: it has no line end, and its last number is short"
            )
        return length


def _ends_short(lines: Sequence[str], layout: Layout) -> bool:
    """Whether the last cell of all is a whole number, and shorter than any above it."""
    *above, last = [line.rpartition(layout.delimiter)[2].strip() for line in lines] or [""]
    is_whole = len(layout.names) - 1 in layout.typed and last.strip("-.,").isdigit()
    return is_whole and len(above) >= _ROWS_OF_A_HABIT and len(last) < min(map(len, above))


def holds_data(cells: list[str], layout: Layout) -> bool:
    """Whether numbers or dates stand where rows have them, and no word in place of a date."""
    found = [(cell_kind(cells[i]), kind) for i, kind in layout.typed.items() if i < len(cells)]
    return any(kind not in ("text", "missing") for kind, _ in found) and not any(
        kind in ("text", "number") and wanted != "number" for kind, wanted in found
    )


def is_row(text: str, layout: Layout) -> bool:
    cells = split_line(text, layout.delimiter) or []
    return len(cells) > max(layout.typed, default=0) and holds_data(cells, layout)


def is_evident(layout: Layout, body: Sequence[str], request: Request, quiet: bool) -> bool:
    """Whether the first lines of a feed are a table, and not part of a title above one."""
    rows = [split_line(text, layout.delimiter) or [] for text in body if is_row(text, layout)]
    if not rows or not (len(rows) > _ROWS_THAT_CONFIRM or is_row(body[-1], layout)):
        return False
    if request.names and {*map(name_key, request.names)} <= {*map(name_key, layout.names)}:
        return True
    if is_setting(rows[0]) and are_settings(list(filter(is_setting, rows))):
        return quiet and is_row(body[-1], layout)
    if layout.header is None or layout.delimiter == " ":
        return quiet or len(layout.typed) == len(layout.names) or len(rows) >= _ROWS_THAT_CONFIRM
    return True


def _is_footer(cells: list[str], layout: Layout) -> bool:
    if _SUMMARY.fullmatch(next(cell for cell in cells if cell.strip())):
        return True
    if holds_data(cells, layout):
        return False
    words = [cells[i] for i in layout.typed if i < len(cells) and cell_kind(cells[i]) == "text"]
    if len(cells) < len(layout.names) or (len(cells) > 1 and not "".join(cells[1:]).strip()):
        return True
    # Without a date to go by, a word among the numbers of a full row is only a bad cell.
    dated = any(kind != "number" for kind in layout.typed.values())
    return (dated or 0 in layout.typed) and not all(FAULT.fullmatch(w.strip()) for w in words)
