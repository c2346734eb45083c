"""Where the columns that a request means stand in a row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from streamkde.feeds.parsing.cells import NumberReader, decimal_mark
from streamkde.feeds.parsing.columns import LogColumn, position_of
from streamkde.feeds.parsing.options import LogError, NoReadings, Request
from streamkde.feeds.parsing.records import Tally, listing
from streamkde.feeds.parsing.time_columns import named_group
from streamkde.feeds.parsing.timeline import LogTimeline

_DOTTED_DATE = re.compile(r"\s*\d\d?\.\d\d?\.(?:\d{4}|\d\d)\b")


@dataclass
class Selection:
    """Where each thing stands in rows with certain names. Place -1 is a column that they lack."""

    values: list[tuple[str, int, NumberReader]] = field(default_factory=list)
    categories: list[tuple[str, int]] = field(default_factory=list)
    timeline: LogTimeline | None = None
    time: list[int] = field(default_factory=list)
    label: int | None = None
    # A place, or the key itself if the path gives it.
    keys: list[int | str] = field(default_factory=list)
    # Columns that may yet show numbers, with the cells that they have shown.
    dormant: list[tuple[int, set[object]]] = field(default_factory=list)

    @property
    def texts(self) -> list[int]:
        places = (self.label, *self.keys, *(index for _, index in self.categories))
        return [place for place in places if isinstance(place, int)]

    @property
    def places(self) -> list[int]:
        """Every place that is looked at."""
        places = [index for _, index, _ in self.values] + [index for index, _ in self.dormant]
        return sorted({*places, *self.time, *self.texts})


def require_names(
    columns: Sequence[LogColumn], request: Request, path_keys: Sequence[str], tally: Tally
) -> None:
    """Raise if an option names a column that does not exist."""
    names = [column.name for column in columns]

    def lacking(given: Sequence[str]) -> list[str]:
        return [name for name in given if position_of(name, names) is None]

    def absent(name: str, option: str) -> str:
        return f"no column {name!r} for {option}; the columns are {listing(names)}"

    if wanted := lacking(request.columns):
        error = NoReadings if len(wanted) == len(request.columns) else LogError
        raise error(absent(wanted[0], "--column"))
    if request.label is not None and lacking([request.label]):
        raise LogError(absent(request.label, "--label"))
    for name in lacking(request.by):
        if position_of(name, path_keys) is None:
            raise LogError(absent(name, "--by"))
    if request.time and isinstance(group := named_group(columns, request), str):
        raise LogError(absent(group, "--time"))
    # Another file of the log may have it.
    for name in lacking(request.exclude):
        tally.add_note(absent(name, "--exclude"))


def weigh_marks(selection: Selection, columns: Sequence[LogColumn], final: bool) -> None:
    """Settle each column's decimal mark: by its own cells, by the others', or by their look."""
    if all(numbers.mark for _, _, numbers in selection.values):
        return
    marks = [decimal_mark(c.numerals) if c.kind != "text" else None for c in columns]
    known = marks + [numbers.mark for _, _, numbers in selection.values]
    usual = max(".,", key=known.count) if any(known) else None
    dotted = any(
        c.kind in ("stamp", "date") and _DOTTED_DATE.match(c.sample[0]) for c in columns if c.sample
    )
    for _, index, numbers in selection.values:
        if numbers.mark is None and index >= 0:
            numbers.mark = marks[index] or usual
            if numbers.mark is None:
                numbers.weigh(columns[index].numerals, len(columns[index].cells), dotted, final)
