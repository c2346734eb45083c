"""`read_log`: one way in for every format."""

import copy
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple, Protocol, Unpack
from zipfile import ZipFile

import numpy as np

from streamkde.feeds.files import packing
from streamkde.feeds.files.blocks import Blocks, text_of
from streamkde.feeds.files.json_documents import as_lines, is_document
from streamkde.feeds.files.text_log import TextLog
from streamkde.feeds.parsing.account import Account
from streamkde.feeds.parsing.delimited import DelimitedRows
from streamkde.feeds.parsing.interpretation import Interpretation
from streamkde.feeds.parsing.json_rows import JsonRows, is_json
from streamkde.feeds.parsing.layout import find_layout
from streamkde.feeds.parsing.options import (
    MAX_KEYS,
    DateOrderError,
    LogError,
    LogOptions,
    NoReadings,
    Request,
)
from streamkde.feeds.parsing.paths import is_hidden, why_no_log
from streamkde.feeds.parsing.records import Batch, Record, Tally, excerpt


class Frame(Protocol):
    """A pandas or polars frame, or any other that narwhals knows."""

    @property
    def columns(self) -> Any: ...


Source = str | os.PathLike[str] | IO[bytes] | Frame


class _Format(Protocol):
    def batches(self) -> Iterator[Batch]: ...


class Portion(NamedTuple):
    """A part of a file: a member of an archive, or some row groups."""

    member: str | None = None
    row_groups: Sequence[int] | None = None


class Log:
    """An open log, made by `read_log`. Iterate for records, or call `batches`.

    `columns` are the columns read so far, `names` those of the header, and `time_columns` those
    that give the time. `account` says how it was read. A file can be read again, which starts a
    new `tally`; a stream only once.

    >>> import io
    >>> log = read_log(io.BytesIO(b"site,flow\\na,1.5\\nb,NA\\n"), by="site")
    >>> [(record.key, record.values) for record in log]
    [('a', {'flow': 1.5}), ('b', {'flow': nan})]
    >>> log.columns, log.tally.rows, log.tally.missing["flow"]
    (['flow'], 2, 1)
    """

    def __init__(
        self,
        source: Source,
        request: Request,
        portion: Portion | None = None,
        spellings: dict[str, str] | None = None,
        name: str = "input",
        tally: Tally | None = None,
        live: bool = False,
    ):
        self._resources = ExitStack()
        self._request, self._portion = request, portion or Portion()
        self._given_tally, self._live = tally, live
        self._spellings = dict(spellings or {})
        if isinstance(source, str | os.PathLike):
            name = "stdin" if source == "-" else os.fspath(source)
            source = sys.stdin.buffer if source == "-" else source
        self._source = source
        self.name = "/".join(filter(None, [name, self._portion.member]))
        self.row_group_sizes: list[int] = []
        self.files_left_out: dict[str, str] = {}
        self._unread: Iterator[_Format] | None = self._open()
        self.names = self._meaning.names
        timeline = next(iter(self._meaning.timelines), None)
        self.time_columns = timeline.names if timeline else []
        self.date_order = timeline.order if timeline else None
        self.is_sequential = bool(timeline and timeline.is_sequential)

    @property
    def columns(self) -> list[str]:
        return list(self._earlier_columns | self._meaning.features)

    @property
    def categories(self) -> list[str]:
        """Those of the `columns` that hold text or truth values."""
        features = self._earlier_columns | self._meaning.features
        return [name for name, is_category in features.items() if is_category]

    @property
    def account(self) -> Account:
        account = Account(files_left_out=dict(self.files_left_out))
        account.merge(self._earlier)
        account.merge(self._meaning.account)
        return account

    def batches(self) -> Iterator[Batch]:
        """The rows in order, as batches of any size but zero. Each has the `columns` so far."""
        if self._unread is None and hasattr(self._source, "read"):
            raise LogError(f"{self.name}: a stream can be read only once")
        readers, self._unread = self._unread or self._open(), None
        seen: dict[str, set[str | None]] = {"--label": set(), "--by": set()}
        with self._resources, self._naming_errors():
            for batch in chain.from_iterable(reader.batches() for reader in readers):
                for (option, names), column in zip(
                    seen.items(), (batch.labels, batch.keys), strict=True
                ):
                    names.update(column.names if column else ())
                    if len(names) > MAX_KEYS:
                        raise LogError(f"{option} has over {MAX_KEYS:,} distinct values, the limit")
                yield self._with_every_column(batch)
            self._require_readings()

    def __iter__(self) -> Iterator[Record]:
        for batch in self.batches():
            yield from batch.records()

    def close(self) -> None:
        """Release the file without reading it. Reading to the end does so too."""
        self._unread = None
        self._resources.close()

    def __del__(self) -> None:
        self.close()

    def _with_every_column(self, batch: Batch) -> Batch:
        values, rows = {}, len(batch)
        for name, is_category in (self._earlier_columns | self._meaning.features).items():
            if (column := batch.values.get(name)) is None:
                self.tally.missing[name] += rows
                column = np.full(rows, None if is_category else np.nan)
            values[name] = column
        return replace(batch, values=values)

    def _require_readings(self) -> None:
        tally = self.tally
        if self._portion.row_groups is not None or self._live:
            return
        if not tally.rows and tally.first_skipped:
            _, line, reason = tally.first_skipped[0]
            raise LogError(f"no row could be read; on line {line}, {reason}")
        for name in self.columns if self._request.columns else ():
            if tally.bad[name] and tally.bad[name] + tally.missing[name] == tally.rows:
                raise LogError(f"--column {name!r} holds text and no numbers")

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except LogError as error:
            raise type(error)(f"{self.tally.source}: {error}") from None
        except OSError as error:
            raise LogError(f"{self.tally.source}: {error.strerror or error}") from error

    def _open(self) -> Iterator[_Format]:
        """The readers of the log's parts in turn, with the first one opened."""
        self.tally, self._earlier = self._given_tally or Tally(self.name), Account()
        self._earlier_columns: dict[str, bool] = {}
        source: Any = self._source
        with self._naming_errors():
            if hasattr(source, "columns"):
                from streamkde.feeds.files.table_log import open_frame

                meaning = self._interpretation(self._request)
                return iter([self._accept(open_frame(source, meaning), meaning)])
            if not hasattr(source, "read"):
                source = self._resources.enter_context(open(source, "rb"))  # noqa: SIM115
            if self._portion.member:
                archive = copy.copy(_directory(source.name, os.fstat(source.fileno()).st_mtime_ns))
                archive.fp = source
                source = packing.open_member(archive, self._portion.member)
            readers = self._readers(
                source, self._request, self._resources, not self._portion.member
            )
            return chain([next(readers)], readers)

    def _interpretation(self, request: Request) -> Interpretation:
        return Interpretation(request, self.tally, self.tally.source, self._live, self._spellings)

    def _accept(self, reader: _Format, meaning: Interpretation) -> _Format:
        meaning.require_readings()
        self._meaning = meaning
        return reader

    def _readers(
        self, file: IO[bytes], request: Request, held: ExitStack, outermost: bool
    ) -> Iterator[_Format]:
        head, stream, unpacked = packing.decompressed(file, self.tally)
        if not head.startswith((packing.PARQUET, packing.ZIP)):
            yield self._text(stream, request)
            return
        if unpacked or not outermost or not file.seekable():
            # These keep their index at the end, which a pipe cannot reach and leave.
            file = held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(stream, file)
        if head.startswith(packing.PARQUET):
            from streamkde.feeds.files.table_log import open_parquet

            meaning = self._interpretation(request)
            parquet = open_parquet(file, self._portion.row_groups, meaning)
            self.row_group_sizes = parquet.group_sizes if outermost else []
            yield self._accept(parquet, meaning)
        elif packing.is_workbook(archive := packing.open_archive(file)):
            yield self._first_sheet(archive, file, request, held)
        elif outermost:
            yield from self._members(archive, request)
        else:
            raise LogError("this is an archive inside an archive; unpack the outer one")

    def _text(self, stream: IO[bytes], request: Request, delimiter: str | None = None) -> _Format:
        texts = text_of(stream)
        first = next(texts, "")
        texts = chain([first], texts)
        blocks = Blocks(as_lines(texts) if is_document(first) else texts)
        if not blocks.head.strip():
            raise NoReadings("the log is empty")
        lines, meaning = blocks.head.split("\n"), self._interpretation(request)
        if is_json(lines):
            return self._accept(TextLog(blocks, lines, JsonRows(meaning)), meaning)
        layout = find_layout(lines, replace(request, delimiter=delimiter or request.delimiter))
        if layout is None:
            raise NoReadings(f"found no rows with numbers; the log starts {excerpt(lines[0])}")
        return self._accept(TextLog(blocks, lines, DelimitedRows(meaning, layout)), meaning)

    def _first_sheet(
        self, archive: ZipFile, file: IO[bytes], request: Request, held: ExitStack
    ) -> _Format:
        sheets, error = packing.sheets(archive, file), NoReadings("the workbook has no sheet")
        for name, write in sheets.items():
            write(text := held.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115
            text.seek(0)
            try:
                reader = self._text(text, request, ",")
            except NoReadings as found:
                error = found
                continue
            for other in [other for other in sheets if other != name]:
                self.files_left_out[f"{self.tally.source}/{other}"] = f"not the sheet {name!r}"
            return reader
        raise error

    def _members(self, archive: ZipFile, request: Request) -> Iterator[_Format]:
        names, left_out = logs_in(archive, self.name)
        self.files_left_out |= left_out
        opened = False
        for name in names:
            before = (self._meaning.account, self._meaning.features) if opened else None
            with ExitStack() as held:
                try:
                    try:
                        reader = self._member(archive, name, request, held)
                    except DateOrderError:
                        request = replace(request, date_order=self._order_in(archive, names))
                        reader = self._member(archive, name, request, held)
                except NoReadings as error:
                    self.files_left_out[self.tally.source] = error.reason
                    continue
                if before:
                    self._earlier.merge(before[0])
                    self._earlier_columns |= before[1]
                opened = True
                yield reader
        self.tally.source = self.name
        if not opened:
            raise NoReadings("the archive holds no log with readings")

    def _member(self, archive: ZipFile, name: str, request: Request, held: ExitStack) -> _Format:
        self.tally.source = f"{self.name}/{name}"
        return next(self._readers(packing.open_member(archive, name), request, held, False))

    def _order_in(self, archive: ZipFile, names: list[str]) -> str | None:
        """The order of dates that some member shows."""
        for name in names:
            with suppress(LogError):
                if order := Log(packing.open_member(archive, name), self._request).date_order:
                    return order
        return None


@lru_cache(maxsize=1)
def _directory(path: str, modified: int) -> ZipFile:
    """An archive's list of members, read once for all its shards. Its file is closed."""
    with open(path, "rb") as file:
        return packing.open_archive(file)


def logs_in(archive: ZipFile, name: str) -> tuple[list[str], dict[str, str]]:
    """An archive's logs in the order of their names and numbers, and why others are none."""
    reasons = {
        member.filename: why_no_log(path.name)
        for member in archive.filelist
        for path in [PurePosixPath(member.filename)]
        if not member.filename.endswith("/") and not is_hidden(path)
    }
    logs = [member for member, reason in reasons.items() if reason is None]
    logs.sort(key=lambda member: re.sub(r"\d+", lambda digits: digits[0].zfill(20), member))
    return logs, {f"{name}/{member}": reason for member, reason in reasons.items() if reason}


def read_log(source: Source, **options: Unpack[LogOptions]) -> Log:
    """Open a log, to read in flat memory: CSV, JSON, Parquet or .xlsx, compressed or zipped.

    `source` is a path, `"-"` for stdin, a binary stream, or a data frame. The options:

    - `columns`: the readings. By default, every column of numbers with no other role.
    - `exclude`: columns to leave out.
    - `spellings`: the names to give to columns that differ from them only in case or spaces.
    - `time`: a column, the columns of a split date and clock, or True to find them.
    - `timezone`, `time_format`: an IANA zone for stamps without one; a strptime pattern or a unit.
    - `label`, `by`: columns to read as text. `by` takes several, and `file` or a path's `key=`.
    - `categories`: True to keep columns of words and truth values among the readings, as they
      are, and to leave out identifiers.
    - `missing`: values that mean "no reading", such as -200.
    - `date_order` ("dmy", "mdy", "ymd"), `decimal`, `delimiter`: for ambiguous logs.

    >>> import io
    >>> log = read_log(io.BytesIO(b"Date;Flow\\n13.01.1970;2,5\\n14.01.1970;ERR\\n"), time=True)
    >>> [(batch.times.tolist(), batch.values["Flow"].tolist()) for batch in log.batches()]
    [([1036800.0, 1123200.0], [2.5, nan])]
    >>> print(log.tally.first_bad[0])
    input, line 3: 'ERR' in 'Flow' is no number
    """
    return Log(source, Request.of(options))
