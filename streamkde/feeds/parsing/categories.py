"""Columns of words and truth values, as the features of a classifier."""

import re
from collections.abc import Container

from streamkde.feeds.parsing.cells import (
    FAULT,
    LONG_LIST,
    SWITCH_WORDS,
    as_text,
    is_missing,
    read_label,
)
from streamkde.feeds.parsing.columns import LogColumn, cell_kind

_TRUTHS = {"true": True, "false": False}
# With no more rows than this, it shows nothing that every one has another value.
_FEW_VALUES = 10
_NUMBERING = re.compile(r"(?:.*[\W_])?(?i:id|idx|index|row)|.*[a-z]I[dD]")


def read_category(cell: object, missing: Container[str]) -> str | bool | None:
    """The cell as a program would give it to the model later: true is True, and on is 'on'."""
    text = read_label(cell)
    return None if text is None or text in missing else _TRUTHS.get(text.lower(), text)


def holds_categories(column: LogColumn) -> bool:
    """Numbers with a word here and there are no categories, and words with a stray number are."""
    if column.kind == "number":
        cells = [cell.strip() for cell in map(as_text, column.cells) if not is_missing(cell)]
        words = sum(cell_kind(cell) == "text" and not FAULT.fullmatch(cell) for cell in cells)
        is_switch = not column.numerals and any(cell.lower() in SWITCH_WORDS for cell in cells)
        return is_switch or 2 * words > len(cells)
    return column.kind == "text" and LONG_LIST not in column.sample


def holds_identifiers(column: LogColumn) -> bool:
    """Whether the cells name their rows: words that seldom repeat, or a numbering."""
    cells = [cell for cell in map(as_text, column.cells) if not is_missing(cell)]
    distinct = len(set(cells))
    if distinct <= _FEW_VALUES:
        return False
    if column.kind == "number":
        is_whole = all(number.is_integer() for number in column.numbers)
        return is_whole and distinct == len(cells) and bool(_NUMBERING.fullmatch(column.name))
    return column.kind == "text" and 2 * distinct > len(cells)
