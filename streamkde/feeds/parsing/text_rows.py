"""Lines of text as records: what delimited text and JSON have in common."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from streamkde.feeds.parsing.interpretation import Interpretation, Names, Row
from streamkde.feeds.parsing.options import SAMPLE_ROWS, Doubt, LogError
from streamkde.feeds.parsing.records import Record, excerpt

# A line's index, and its names and cells; or no names, and the reason why it is no row.
Split = tuple[int, Names | None, Any]
_MOST_SHAPES_STUDIED = 50


class TextRows:
    """Reads the lines of a log from `start` on."""

    start = 0
    # Whether the next rows to be studied must have every column that the options name.
    strict = False

    def __init__(self, meaning: Interpretation):
        self.meaning = meaning

    def split(self, lines: Sequence[str], ended: bool) -> Iterator[Split]:
        """The rows of some lines. A reason of None says that the rest must wait for more."""
        raise NotImplementedError

    def footer_length(self, lines: Sequence[str]) -> int:
        """How many last lines of a log are no rows. A last line of "" means a final newline."""
        return 0

    def continues_with(self, text: str) -> bool:
        """Whether a line is a full row of this layout."""
        raise NotImplementedError

    def skip_footer(self, lines: Sequence[str], first: int) -> None:
        for number, line in enumerate(lines, first):
            if line.strip(',;|" \t\x00\x1a'):
                self.meaning.tally.add_skipped(number, f"{excerpt(line)} is a footer or is cut off")

    def state(self) -> dict[str, Any] | None:
        """The layout, as plain values."""
        return None

    def settle(self, lines: Sequence[str], final: bool, more: Iterable[Sequence[str]] = ()) -> None:
        """Study as few of these lines, and of `more`, as leave no doubt. If `final`, decide."""
        samples = [lines[:SAMPLE_ROWS], lines] if len(lines) > SAMPLE_ROWS else [lines]
        for sample in chain(samples, filter(any, more)):
            with suppress(Doubt):
                return self.study(sample, final=False)
        self.study(lines, final)

    def review(self, lines: Sequence[str]) -> None:
        for names, rows in list(self.tables(lines[:SAMPLE_ROWS]).items())[:_MOST_SHAPES_STUDIED]:
            self.meaning.review(names, rows)

    def tables(self, lines: Sequence[str]) -> dict[Names, list[Row]]:
        """The rows of some lines by their names, which leaves the reader where it was."""
        tables: dict[Names, list[Row]] = {}
        for _, names, cells in self.split(lines, ended=True):
            if names is not None:
                tables.setdefault(names, []).append(cells)
        return tables

    def read(
        self, lines: Sequence[str], first: int, ended: bool, settle: Callable[[int], bool]
    ) -> tuple[list[Record], int]:
        """The records of lines numbered from `first`, and how many of the lines were used.

        At a line in doubt, `settle` gets its index. It raises, or says whether to go on.
        """
        meaning = self.meaning
        records: list[Record] = []
        for index, names, cells in self.split(lines, ended):
            if names is None:
                if cells is None:
                    return records, index
                meaning.tally.add_skipped(first + index, cells)
                continue
            try:
                try:
                    record = meaning.read(names, cells, first + index)
                except Doubt:
                    if not settle(index):
                        return records, index
                    record = meaning.read(names, cells, first + index)
            except LogError as error:
                if not meaning.live:
                    raise
                meaning.tally.add_skipped(first + index, str(error))
                continue
            if record is not None:
                records.append(record)
        return records, len(lines)

    def study(self, lines: Sequence[str], final: bool) -> None:
        tables = list(self.tables(lines).items())[:_MOST_SHAPES_STUDIED]
        for place, (names, rows) in enumerate(tables):
            try:
                self.meaning.study(names, rows, final, self.strict)
            except LogError:
                # What is wrong with later rows shows when they are read.
                if not place:
                    raise
            self.strict = False
