"""What a log's columns mean: settled from a sample of rows, and the same for every reader."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from math import nan
from typing import Any

from streamkde.feeds.parsing import remarks, time_columns
from streamkde.feeds.parsing.account import Account
from streamkde.feeds.parsing.categories import holds_categories, holds_identifiers, read_category
from streamkde.feeds.parsing.cells import (
    NumberReader,
    as_text,
    join_key,
    read_key,
    read_label,
)
from streamkde.feeds.parsing.columns import (
    TIME_NAME,
    TIMES,
    LogColumn,
    cell_kind,
    describe,
    name_key,
    position_of,
)
from streamkde.feeds.parsing.options import (
    MAX_COLUMNS,
    SAMPLE_ROWS,
    Doubt,
    LogError,
    NoReadings,
    NoTimes,
    Request,
)
from streamkde.feeds.parsing.paths import path_keys
from streamkde.feeds.parsing.records import Record, Tally, excerpt, listing
from streamkde.feeds.parsing.selection import Selection, require_names, weigh_marks
from streamkde.feeds.parsing.timeline import LogTimeline

Names = tuple[str, ...]
Row = Sequence[object]
_MOST_SELECTIONS = 2000
# A column with more different words than this is text for good.
_MOST_WORDS = 200
_ROWS_THAT_TELL = 10
_REASONS = {"text": "text", "missing": "empty"} | dict.fromkeys(TIMES, "times")


class Interpretation:
    """Reads rows of named cells. A new header, or JSON with other fields, is just other names.

    `study` settles what rows mean, and `read` reads one. Either raises `Doubt` if the rows so
    far allow two readings; `study` may then be given more. A `live` feed need not have times.
    """

    def __init__(
        self,
        request: Request,
        tally: Tally,
        path: str,
        live: bool = False,
        spellings: dict[str, str] | None = None,
    ):
        self.request, self.tally, self.live = request, tally, live
        self.readings: dict[str, NumberReader] = {}
        # Those and the categories, in their order: for each, whether it is a category.
        self.features: dict[str, bool] = {}
        self.timelines: list[LogTimeline] = []
        self.names: list[str] = []
        # What the format knows: the mark between cells, units of time by column, the zone.
        self.delimiter: str | None = None
        self.time_units: dict[str, str | None] = {}
        self.zone: str | None = None
        # Whether a column that is empty in the sample is among the readings from the start.
        self.expects_more = False
        # The time of arrival, if the rows are known to be fresh.
        self.now: float | None = None
        # The key of a message that has none of its own.
        self.topic: str | None = None
        self._path_keys = path_keys(path)
        self._spellings = {} if spellings is None else spellings
        for name in request.spellings:
            self._spellings.setdefault(name_key(name), name)
        self._selections: dict[Names, Selection] = {}
        self._words: dict[str, set[object]] = {}
        self._left_out: dict[str, str] = {}
        self._remark: str | None = None

    def study(
        self, names: Names, rows: Sequence[Row], final: bool, strict: bool = False
    ) -> Selection:
        """Settle how rows with these names are read. If `strict`, options must name real ones."""
        columns = self._describe(names, rows)
        if strict:
            require_names(columns, self.request, list(self._path_keys), self.tally)
        selection = self._selections.get(names)
        if selection is None or (self.request.timed and selection.timeline is None):
            selection = self._select(columns, final)
        if selection.timeline:
            cells = (columns[index].cells for index in selection.time)
            selection.timeline.weigh(list(zip(*cells, strict=True)), self.now)
        weigh_marks(selection, columns, final)
        if len(self._selections) >= _MOST_SELECTIONS:
            self._selections.clear()
        self._selections[names] = selection
        self.names = self.names or [column.name for column in columns]
        return selection

    def selection(self, names: Names) -> Selection | None:
        return self._selections.get(names)

    def read(self, names: Names, cells: Row, line: int) -> Record | None:
        """The record of a row, with every fault counted. `cells` ends in a spare None."""
        selection = self._selections.get(names) or self.study(names, [cells], False)
        for index, words in selection.dormant:
            if cells[index] not in words and self.wakes(words, cells[index]):
                selection = self.study(names, [cells], False)
        # Nothing is counted until nothing is in doubt.
        values: dict[str, Any] = {}
        whole = True
        for name, index, numbers in selection.values:
            values[name] = value = numbers.read(cells[index])
            if value is None or value != value:
                whole = False
        for name, index in selection.categories:
            values[name] = read_category(cells[index], self.request.missing)
        if not values:
            wanted = listing(self.request.columns) or "number"
            self.tally.add_skipped(line, f"no {wanted} among the fields {excerpt(list(names))}")
            return None
        key = time = None
        if len(keys := selection.keys) == 1 and type(keys[0]) is int:
            key = read_key(cells[keys[0]])
        elif keys:
            key = join_key([k if isinstance(k, str) else read_key(cells[k]) for k in keys])
        key = key or self.topic
        if selection.timeline:
            stamp = [cells[index] for index in selection.time]
            if (time := selection.timeline.read(stamp, key)) is None:
                text, place = " ".join(map(as_text, stamp)), listing(selection.timeline.names)
                self.tally.add_skipped(line, f"{excerpt(text)} in {place} is no time")
                return None
        elif self.request.timed and (self.request.time or not self.live):
            self.tally.add_skipped(line, f"no time among the fields {excerpt(list(names))}")
            return None
        for name, index, _ in () if whole else selection.values:
            if values[name] is None:
                self.tally.add_bad_cell(line, name, cells[index], key)
                values[name] = nan
            elif values[name] != values[name]:
                self.tally.missing[name] += 1
        for name, _ in selection.categories:
            if values[name] is None:
                self.tally.missing[name] += 1
        self.tally.rows += 1
        label = selection.label
        return Record(values, time, None if label is None else read_label(cells[label]), key)

    def wakes(self, words: set[object], cell: object) -> bool:
        """Note a new cell of a dormant column, and say whether its rows need studying again."""
        words.add(cell)
        dull = ("missing",) if self.request.categories else ("text", "missing")
        changed = len(words) > _MOST_WORDS or (
            cell_kind(as_text(cell)) not in dull and self._judge(words).kind not in dull
        )
        if changed:
            self._selections.clear()
        return changed

    def review(self, names: Names, rows: Sequence[Row]) -> None:
        """Look at the first rows for signs of pooled sensors, or of times that are not read."""
        selection = self._selections.get(names)
        if selection is None or self._remark or self.request.label:
            return
        columns = self._describe(names, rows[:SAMPLE_ROWS])
        time = [columns[index] for index in selection.time]
        time = time or next(iter(time_columns.candidate_groups(columns, self.request)), [])
        keys = [columns[key] for key in selection.keys if isinstance(key, int) and key >= 0]
        taken = {column.name for column in time + keys}
        others = [column for column in columns if column.name not in taken]
        self._remark = remarks.on_long_table(others, time, keys)
        if self.request.timed and not time:
            self._remark = remarks.on_unnamed_times(others) or self._remark

    def require_readings(self) -> None:
        """Raise unless a column has shown numbers, or with `expects_more` still might."""
        if not self.features and not (self.expects_more and self._words):
            if not self.names:
                raise NoReadings("found no row under the header")
            raise NoReadings(f"found no column of numbers among {listing(self.names)}")
        if self.request.timed and not self.timelines and not self.live:
            raise NoTimes(f"found no column of dates; give --time one of {listing(self.names)}")

    @property
    def account(self) -> Account:
        left_out = {name: why for name, why in self._left_out.items() if name not in self.features}
        found = remarks.on_fill_values(list(self.readings.values()))
        account = Account(remarks=found + ([self._remark] if self._remark else []))
        for line in self.timelines:
            zone = self.request.timezone or self.zone or line.offset
            last = None if line.first is None else line.last
            account.merge(Account(line.names, line.format or None, zone, line.first, last))
            if line.set_back_to is not None:
                account.remarks.append(
                    f"the stamps in {line.names[0]!r} go back an hour in the night, as local time "
                    "does; if they are local, give --timezone, such as Europe/Berlin"
                )
        account.columns_left_out = {
            name: why for name, why in left_out.items() if name not in account.time_columns
        }
        return account

    def state(self) -> dict[str, Any]:
        """What was learned from the rows, as plain values."""
        return {
            "asked": self._asked(),
            "readings": {
                name: [numbers.mark, numbers.unit, numbers.switch, numbers.has_hundreds]
                for name, numbers in self.readings.items()
            },
            "fills": {
                name: min(map(abs, n.fills), default=0.0) for name, n in self.readings.items()
            },
            "words": {name: sorted(map(as_text, words)) for name, words in self._words.items()},
            "timelines": [timeline.state() for timeline in self.timelines],
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on from a `state`, unless the options that shaped it have changed."""
        if state["asked"] != self._asked():
            return
        for name, learned in state["readings"].items():
            numbers = self.readings[name] = NumberReader(name, self.request.missing, self.delimiter)
            numbers.mark, numbers.unit, numbers.switch, numbers.has_hundreds = learned
            self.features[name] = False
            numbers.expect([repr(state["fills"][name] / 3.01)])
            self._spellings.setdefault(name_key(name), name)
        self._words = {name: set(words) for name, words in state["words"].items()}
        self.timelines = [LogTimeline.restored(line, self.request) for line in state["timelines"]]

    def _asked(self) -> list[Any]:
        request = self.request
        return [
            request.timed,
            *request.time,
            request.time_format,
            request.decimal,
            *request.columns,
        ]

    def _describe(self, names: Names, rows: Sequence[Row]) -> list[LogColumn]:
        if len(rows) > SAMPLE_ROWS:
            # An even spread, and the first row of each date.
            kept = {*range(0, len(rows), len(rows) // SAMPLE_ROWS + 1)}
            for timeline in self.timelines:
                if (index := position_of(timeline.names[0], names)) is not None:
                    dates = {as_text(rows[at][index])[:10]: at for at in range(len(rows))[::-1]}
                    kept.update(sorted(dates.values())[:SAMPLE_ROWS])
            rows = [rows[at] for at in sorted(kept)]
        columns = describe(names, rows, self.request.missing)
        for given, column in zip(names, columns, strict=True):
            column.time_unit = self.time_units.get(given)
        return columns

    def _judge(self, words: set[object]) -> LogColumn:
        return describe(["words"], [[word] for word in words], self.request.missing)[0]

    def _from_path(self, name: str) -> str | None:
        position = position_of(name, list(self._path_keys))
        return None if position is None else list(self._path_keys.values())[position]

    def _select(self, columns: Sequence[LogColumn], final: bool) -> Selection:
        request, names = self.request, [column.name for column in columns]

        def place(name: str) -> int:
            position = position_of(name, names)
            return -1 if position is None else position

        selection = Selection(label=None if request.label is None else place(request.label))
        for name in request.by:
            key = self._from_path(name) if place(name) < 0 else None
            selection.keys.append(place(name) if key is None else key)
        excluded = set(map(place, request.exclude))
        taken = {selection.label, *selection.keys}
        free = [c for index, c in enumerate(columns) if index not in taken | excluded]
        selection.timeline, time = self._find_time(columns if request.time else free, final)
        if selection.timeline:
            selection.time = list(map(place, selection.timeline.names))
        self._make_room(len(columns))

        chosen = {
            name.strip(): place(name)
            for name in request.columns
            if place(name) not in excluded - {-1}
        }
        copies = Counter(map(name_key, names))
        for index, column in enumerate(columns):
            name = column.name
            if copies[name_key(name)] == 1:
                name = self._spellings.setdefault(name_key(name), name)
            if index in taken or index in selection.time or index in chosen.values():
                continue
            if index in excluded or request.columns:
                reason = "excluded" if index in excluded else "not asked for"
            elif column.name in time:
                reason = "times"
            elif column.row_names:
                reason = "row names"
            elif reason := self._why_left_out(name, column, final):
                if name in self._words:
                    selection.dormant.append((index, self._words[name]))
            else:
                chosen[name] = index
            if reason and (column.named or column.sample):
                self._left_out[name] = reason
        if any(index >= 0 for index in chosen.values()):
            for name, index in chosen.items():
                column = columns[index] if index >= 0 else LogColumn(name, [], [])
                if self.features.setdefault(name, request.categories and holds_categories(column)):
                    selection.categories.append((name, index))
                else:
                    selection.values.append((name, index, self._numbers(name, column)))
        return selection

    def _make_room(self, count: int) -> None:
        if len(self._spellings) + count > 2 * MAX_COLUMNS or len(self.features) > MAX_COLUMNS:
            if not self.live:
                raise LogError(f"over {MAX_COLUMNS:,} columns, the limit")
            # An endless feed may bring ever new names.
            for table in (
                self._spellings,
                self._words,
                self._left_out,
                self.readings,
                self.features,
            ):
                table.clear()
            self._selections.clear()
        del self.timelines[:-_MOST_SELECTIONS]

    def _why_left_out(self, name: str, column: LogColumn, final: bool) -> str:
        """Empty for a column of readings. Any other stays dormant while it has few words."""
        if name in self.features:
            return ""
        if name in self._left_out and name not in self._words:
            return self._left_out[name]
        words = self._words.get(name, set())
        if words:
            judged = self._judge(words | set(column.sample))
            column.sample, column.kind = judged.sample, judged.kind
            # A few numbers among names may be names themselves.
            early = not final and len(column.cells) < _ROWS_THAT_TELL
            if early and column.kind == "number" and judged.has_words:
                raise Doubt(f"{name!r} may hold names or numbers")
        self._words.pop(name, None)
        if self.request.categories:
            if holds_identifiers(column):
                return "identifiers"
            if holds_categories(column):
                return ""
        # An empty column is taken for numbers, unless it could as well turn out to be words.
        hopeful = column.named and self.expects_more and not self.request.categories
        if column.kind == "number" or (column.kind == "missing" and hopeful):
            return ""
        words.update(column.cells)
        if len(words) <= _MOST_WORDS and column.kind not in TIMES:
            self._words[name] = words
        return _REASONS[column.kind]

    def _numbers(self, name: str, column: LogColumn) -> NumberReader:
        if name not in self.readings:
            numbers = self.readings[name] = NumberReader(name, self.request.missing, self.delimiter)
            numbers.mark, numbers.unit = self.request.decimal, column.unit
            numbers.switch = {*column.numbers} <= {0.0, 1.0} and not column.unit
            numbers.expect(column.numerals)
        return self.readings[name]

    def _find_time(
        self, columns: Sequence[LogColumn], final: bool
    ) -> tuple[LogTimeline | None, set[str]]:
        """The timeline if times are wanted, and the columns that are times and so no readings."""
        request, names = self.request, [column.name for column in columns]
        time = {column.name for column in columns if time_columns.is_epoch(column)}
        for timeline in self.timelines:
            if all(position_of(name, names) is not None for name in timeline.names):
                return timeline, time
        if request.time:
            named = time_columns.named_group(columns, request)
            groups = [] if isinstance(named, str) else [named]
        else:
            groups = time_columns.candidate_groups(columns, request)
            # A lone column called "time" holds the readings.
            if len(columns) == 1 and columns[0].kind == "number" and not self.timelines:
                return None, set()
        if not groups:
            if request.timed:
                time_columns.refuse_unread_stamps(columns)
                if not final and any(TIME_NAME.fullmatch(c.name) and not c.sample for c in columns):
                    raise Doubt("the column of times is empty so far")
            return None, time
        if not request.timed:
            group = groups[0]
            with suppress(LogError):
                group = time_columns.choose(groups, request, True, None)
            return None, time | {column.name for column in group}
        group = time_columns.choose(groups, request, final, self.now)
        self.timelines.append(LogTimeline(time_columns.pieces_of(group, request, final), request))
        return self.timelines[-1], time
