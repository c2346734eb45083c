"""A live feed, answered a line or a message at a time."""

import io
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO, Any, Unpack

from streamkde.feeds.files.blocks import has_long_line
from streamkde.feeds.files.clean_blocks import CleanBlocks
from streamkde.feeds.files.json_documents import is_document, is_indented
from streamkde.feeds.files.log import Log
from streamkde.feeds.files.packing import Rejoined, is_packed
from streamkde.feeds.parsing.account import Account
from streamkde.feeds.parsing.columns import cell_kind
from streamkde.feeds.parsing.delimited import DelimitedRows, is_evident, is_row
from streamkde.feeds.parsing.interpretation import Interpretation
from streamkde.feeds.parsing.json_rows import JsonRows, is_json
from streamkde.feeds.parsing.layout import LINES_JUDGED, Layout, find_layout
from streamkde.feeds.parsing.options import (
    MAX_LINE_LENGTH,
    SAMPLE_ROWS,
    Doubt,
    LogError,
    LogOptions,
    Request,
)
from streamkde.feeds.parsing.records import Batch, Record, Rows, Tally, excerpt, records_in
from streamkde.feeds.parsing.text import TOO_LONG, LineDecoder, is_wide
from streamkde.feeds.parsing.text_rows import TextRows

# How long `release` waits for more evidence, unless a backlog is pouring in.
PATIENCE_SECONDS = 2.0
_LINES_OF_A_BACKLOG = 100
# Enough for a day of readings, one a second, whose date only midnight will settle.
MOST_LINES_HELD = 200_000
_MOST_CHARACTERS_HELD = 50_000_000
_ROWS_THAT_CONFIRM = 3
_REVIEWS_AT = (8, 64)
_BLOCK_SIZE = 1 << 20


def needs_whole_file(head: bytes) -> bool:
    """Whether a log that starts so has no rows in lines, and is for `read_log`."""
    return is_packed(head) or is_wide(head) or is_document(LineDecoder().take(head, ended=True))


class LineReader:
    """Reads CSV lines, JSON Lines or single messages as they come, as `read_log` would.

    Takes the options of `read_log`; with `time=True`, a feed without times gives None for them.
    Rows that could be read in two ways are held back until later ones tell which. A malformed
    line is counted in `tally` and never raises. `LogError` is for a start that cannot be read as
    asked, and for a doubt that lasts to the end.

    >>> reader = LineReader(by="site")
    >>> reader.push("site,flow")
    []
    >>> reader.push("a,2.5")
    [Record(values={'flow': 2.5}, time=None, label=None, key='a')]
    >>> LineReader().message(b"21.5").values
    {'value': 21.5}
    """

    def __init__(self, name: str = "input", **options: Unpack[LogOptions]):
        self.request = Request.of(options)
        self.tally = Tally(name)
        self.line = 0
        self._path = name
        self._decoder = LineDecoder()
        self._meaning = self._new_meaning()
        self._rows: TextRows | None = None
        self._messages = JsonRows(self._meaning)
        self._log: Log | None = None
        self._rotated = False
        self._first_rows: list[str] = []
        self._release_at: float | None = None
        self._clean = CleanBlocks()
        self._hold([])

    @property
    def account(self) -> Account:
        """How the feed has been read so far."""
        return (self._log or self._meaning).account

    def restart(self) -> None:
        """Expect another file, with its own header or with more rows under the last one."""
        self.line, self._rotated, self._decoder = 0, True, LineDecoder()
        self._hold([])

    @property
    def state(self) -> dict[str, Any]:
        """What `resume` needs to carry on from here, as plain values that `sk.save` takes."""
        rows = self._rows
        return {
            "settled": rows is not None,
            "layout": rows and rows.state(),
            "meaning": self._meaning.state(),
            "waiting": list(self._held),
            **vars(self._decoder),
            "line": self.line,
            "rotated": self._rotated,
        }

    def resume(self, state: dict[str, Any]) -> None:
        """Make a new reader carry on where another gave its `state`. No old row is counted."""
        self._meaning, self._rows = self._new_meaning(), None
        # Version 1 kept only the lines that had settled the layout.
        head = state.get("head", [])
        if state.get("settled") or head:
            layout = Layout(**state["layout"]) if state.get("layout") else None
            if head and not is_json(head):
                layout = find_layout(head, self.request)
            self._rows = DelimitedRows(self._meaning, layout) if layout else JsonRows(self._meaning)
            self._rows.strict = False
        if "meaning" in state:
            self._meaning.restore(state["meaning"])
        elif self._rows:
            with suppress(Doubt):
                self._rows.study(head[self._rows.start :], final=True)
        self._messages = JsonRows(self._meaning)
        self._hold(list(state["waiting"]))
        self._release_at = time.monotonic() + PATIENCE_SECONDS
        started = state.get("started", state["line"] > 0)
        self._decoder = LineDecoder(state.get("encoding"), state["partial"], started)
        self.line, self._rotated = state["line"], state["rotated"]

    def take_tally(self) -> Tally:
        """The tally so far. Counting starts afresh, so an endless feed needs no more memory."""
        taken = Tally(**vars(self.tally))
        vars(self.tally).update(vars(Tally(taken.source, ignores=taken.ignores)))
        return taken

    def feed(self, data: bytes) -> list[Record]:
        """The records that these bytes complete. They may start and end in mid-line."""
        return records_in(self.feed_in_bulk(data))

    def feed_in_bulk(self, data: bytes) -> Rows:
        """`feed`, with long stretches of clean rows as batches, which is many times faster."""
        if not self.line and is_packed(self._decoder.partial[:16] + data[:16]):
            raise LogError(f"{self.tally.source} is packed, and has no lines: unpack it first")
        text, rows = self._decoder.take(data), Rows()
        if has_long_line(text):
            return [*self._take(text.split("\n")[:-1])]
        if not self._steady_rows():
            # As many lines as a file's meaning is settled from. Only the first go one by one.
            sample = text.split("\n", LINES_JUDGED + SAMPLE_ROWS)[:-1]
            first = sample[: LINES_JUDGED + _REVIEWS_AT[-1]]
            text = text[sum(map(len, first)) + len(first) :]
            rows += self._take(first, sample[len(first) :])
        for piece, _ in self._clean.split(text, self._steady_rows):
            if isinstance(piece, Batch):
                self.line += len(piece)
                rows.append(piece)
            else:
                rows += self._take(piece.split("\n")[:-1])
        return rows

    def push(self, line: bytes | str) -> list[Record]:
        """The records that this line completes: one, none, or some that were held back."""
        text = (line if isinstance(line, str) else self._decoder.decode(line)).rstrip("\r\n")
        return self._take([text if self.line else text.removeprefix("\ufeff")])

    def release(self) -> list[Record]:
        """Call this often. It gives the rows of a slow feed that have been held long enough."""
        if not self._held or self._release_at is None or time.monotonic() < self._release_at:
            return []
        self._release_at = None
        return self._advance(final=True, now=time.time())

    def finish(self) -> list[Record]:
        """The records of any lines still held back, at the end of the feed."""
        lines = self._decoder.take(b"", ended=True).split("\n")
        self._add(lines if lines[-1] else lines[:-1])
        records = self._advance(final=True, ended=True, cut=bool(lines[-1])) if self._held else []
        (self._rows or self._messages).review(self._first_rows)
        return records

    def read(self, stream: IO[bytes]) -> Iterator[Record]:
        """The records of a pipe such as `sys.stdin.buffer`, each as soon as its line ends."""
        read = getattr(stream, "read1", stream.read)
        data = read(_BLOCK_SIZE)
        if not self.line and needs_whole_file(data):
            yield from self.read_whole(io.BufferedReader(Rejoined(data, stream, self.tally)))
            return
        while data:
            yield from self.feed(data)
            data = read(_BLOCK_SIZE)
        yield from self.finish()

    def read_whole(self, stream: IO[bytes]) -> Log:
        """Open a log that `needs_whole_file`."""
        self._log = Log(stream, self.request, name=self._path, tally=self.tally, live=True)
        return self._log

    def message(self, payload: bytes | str, topic: str | None = None) -> Record | None:
        """The record of one message: a JSON object, or a bare number (named `value`).

        The `topic` is its key, unless it has one of its own.
        """
        self._meaning.topic = topic
        self.line += 1
        text = (payload if isinstance(payload, str) else LineDecoder().decode(payload)).strip()
        if len(text) > MAX_LINE_LENGTH:
            self.tally.add_skipped(self.line, TOO_LONG)
            return None
        if not text.startswith("{"):
            cell, columns = text.strip('"'), self.request.columns
            if cell_kind(cell) not in ("number", "missing") and cell not in self.request.missing:
                self.tally.add_skipped(
                    self.line, f"{excerpt(text)} is neither a number nor a JSON object"
                )
                return None
            text = json.dumps({columns[0] if len(columns) == 1 else "value": cell or None})

        def settle(_: int) -> bool:
            # A message cannot wait for later ones, but the first ones can vouch for it.
            self._meaning.now = time.time()
            self._messages.study_last([*self._first_rows, text])
            return True

        records, _ = self._messages.read([text], self.line, True, settle)
        self._remember([text], self._messages)
        return records[0] if records else None

    def _new_meaning(self) -> Interpretation:
        return Interpretation(self.request, self.tally, self._path, live=True)

    def _hold(self, lines: list[str]) -> None:
        self._held, self._held_size = lines, sum(map(len, lines))
        # Trying again only when a quarter more has come keeps the work in proportion.
        self._retry_at = len(lines) * 5 // 4 if len(lines) > 40 else 0
        if not lines:
            self._release_at = None

    def _add(self, lines: list[str]) -> None:
        for index, text in enumerate(lines):
            if len(text) > MAX_LINE_LENGTH:
                self.tally.add_skipped(self.line + index + 1, TOO_LONG)
                lines[index] = ""
            self._held_size += len(lines[index])
        if self._rotated and lines:
            self._rotated = False
            rows = self._rows
            if isinstance(rows, DelimitedRows) and rows.starts_again_with(lines[0]):
                # What the last file showed, such as the order of its dates, still holds.
                lines[0] = ""
            elif not (rows and rows.continues_with(lines[0])):
                self._rows = None
        self.line += len(lines)
        self._held += lines

    def _steady_rows(self) -> TextRows | None:
        """The reader of rows, once lines can go straight to it."""
        is_starting = self._held or self._rotated or len(self._first_rows) < _REVIEWS_AT[-1]
        return None if is_starting else self._rows

    def _take(self, lines: list[str], ahead: Sequence[str] = ()) -> list[Record]:
        """The lines `ahead` come next. For now they are only evidence."""
        records: list[Record] = []
        if (rows := self._steady_rows()) and max(map(len, lines), default=0) <= MAX_LINE_LENGTH:
            records, used = rows.read(lines, self.line + 1, False, _wait)
            self.line, lines = self.line + used, lines[used:]
        if not lines:
            return records
        self._add(lines)
        if self._release_at is None or len(lines) > _LINES_OF_A_BACKLOG:
            self._release_at = time.monotonic() + PATIENCE_SECONDS
        full = len(self._held) > MOST_LINES_HELD or self._held_size > _MOST_CHARACTERS_HELD
        is_due = full or len(self._held) >= self._retry_at
        return records + (self._advance(full, ahead=ahead) if is_due else [])

    def _advance(
        self,
        final: bool,
        now: float | None = None,
        ended: bool = False,
        cut: bool = False,
        ahead: Sequence[str] = (),
    ) -> list[Record]:
        """Read what can be read of the held lines. If `final`, wait for no more evidence."""
        if self._rows is None:
            try:
                self._start(final, now, ended, cut, ahead)
            except LogError as error:
                raise type(error)(f"{self.tally.source}: {error}") from None
        rows, lines = self._rows, self._held
        if rows is None:
            if now is None:
                self._hold(lines)
            return []
        first = self.line - len(lines) + 1
        end = len(lines) - (_footer_length(rows, lines, cut) if ended else 0)
        lasting: list[Doubt] = []

        def settle(index: int) -> bool:
            rows.meaning.now = now
            try:
                rows.settle(lines[index : index + 1 if lasting else end], final)
            except Doubt as doubt:
                if not final:
                    return False
                lasting.append(doubt)
                raise
            return True

        records, used = rows.read(lines[:end], first, final, settle)
        if lasting and ended:
            raise Doubt(f"{self.tally.source}: {lasting[0]}")
        if ended:
            rows.skip_footer(lines[end:], first + end)
        self._remember(lines[:used], rows, ahead if used == len(lines) else ())
        self._hold([] if ended else lines[used:])
        return records

    def _start(
        self, final: bool, now: float | None, ended: bool, cut: bool, ahead: Sequence[str]
    ) -> None:
        """Settle the layout and the meaning of the held lines, if they show enough."""
        lines, meaning = self._held, self._new_meaning()
        meaning.now, many = now, len(lines) > LINES_JUDGED
        confirmed = ended or len(lines) > _ROWS_THAT_CONFIRM
        try:
            if is_indented("\n".join(lines[:3])):
                confirmed = True
                raise LogError("this JSON has objects of several lines: name its file instead")
            if is_json(lines):
                rows: TextRows = JsonRows(meaning)
            else:
                # A broken JSON line is full of commas, but says nothing about a header.
                plain = ["" if text.lstrip().startswith("{") else text for text in lines]
                while (layout := find_layout(plain, self.request)) is None:
                    if not plain or not (ended or len(plain) > LINES_JUDGED):
                        return
                    self._drop(LINES_JUDGED // 2)
                    del plain[: LINES_JUDGED // 2]
                body = lines[layout.start : layout.start + LINES_JUDGED]
                count = sum(is_row(text, layout) for text in body)
                confirmed = ended or count >= _ROWS_THAT_CONFIRM
                if not (ended or many or is_evident(layout, body, self.request, final)):
                    return
                rows = DelimitedRows(meaning, layout)
            body = lines[rows.start :]
            rows.settle(
                body[: len(body) - _footer_length(rows, body, cut)] if ended else [*body, *ahead],
                final,
            )
            # Until many lines have come, one without numbers may still be a title.
            if isinstance(rows, DelimitedRows) and not (meaning.readings or many):
                return meaning.require_readings() if ended else None
        except LogError as error:
            if confirmed and (final or not isinstance(error, Doubt)):
                raise
            return
        if isinstance(rows, DelimitedRows) and rows.layout.header is None:
            self._drop(rows.start)
        self._held, self._rows, self._meaning = body, rows, meaning

    def _drop(self, count: int) -> None:
        first = self.line - len(self._held) + 1
        for number, text in enumerate(self._held[:count], first):
            if text.strip():
                self.tally.add_skipped(number, f"{excerpt(text)} is neither a row nor JSON")
        del self._held[:count]

    def _remember(self, lines: list[str], rows: TextRows, ahead: Sequence[str] = ()) -> None:
        """Keep the first rows, to look them over once there are enough."""
        before, most = len(self._first_rows), max(_REVIEWS_AT)
        if before < most:
            self._first_rows += lines[: most - before]
            if any(before < count <= len(self._first_rows) for count in _REVIEWS_AT):
                rows.review([*self._first_rows, *lines[most - before :], *ahead])


def _wait(_: int) -> bool:
    return False


def _footer_length(rows: TextRows, lines: list[str], cut: bool) -> int:
    return rows.footer_length(lines) if cut else max(rows.footer_length([*lines, ""]) - 1, 0)
