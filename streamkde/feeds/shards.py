"""The parts of a log that can be read apart, in any process."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from streamkde.feeds.columns import name_key
from streamkde.feeds.log import Log
from streamkde.feeds.options import LogError, LogOptions, Request
from streamkde.feeds.times import DateOrderError

_LOG_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".log", ".jsonl", ".ndjson", ".json", ".parquet"}
PathName = str | os.PathLike[str]


@dataclass(frozen=True)
class Shard:
    """A file, or one row group of a Parquet file, with the options to read it. Picklable.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "a.csv").write_text("flow\\n1.5\\n")
    ...     (shard,) = list_shards(folder)
    ...     [record.values for record in shard.read()]
    [{'flow': 1.5}]
    """

    path: str
    row_group: int | None
    request: Request
    # The columns under the first file's spelling, where this file spells them another way.
    spellings: tuple[str, ...] = ()

    def read(self) -> Log:
        """Open this part of the log."""
        groups = None if self.row_group is None else [self.row_group]
        return Log(self.path, self.request, groups, self.spellings)


def list_shards(paths: PathName | Iterable[PathName], **options: Unpack[LogOptions]) -> list[Shard]:
    """The files and Parquet row groups of a log, in order. Folders are searched for logs.

    Takes the options of `read_log`. Every file is opened, so a fault in its header shows here.
    A file whose dates are ambiguous takes the order that the other files show.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "a.csv").write_text("date,flow\\n12/01/2024,1.5\\n")
    ...     _ = Path(folder, "b.csv").write_text("Date;FLOW\\n13/01/2024;2,5\\n")
    ...     logs = [shard.read() for shard in list_shards(folder, time=True)]
    ...     [(log.date_order, log.columns) for log in logs]
    [('dmy', ['flow']), ('dmy', ['flow'])]
    """
    request = Request.of(options)
    files = list(log_files([paths] if isinstance(paths, str | os.PathLike) else paths))
    opened: dict[str, Log] = {}
    doubts: list[DateOrderError] = []
    for file in files:
        try:
            opened[file] = _inspect(file, request)
        except DateOrderError as doubt:
            doubts.append(doubt)
    orders = {log.date_order for log in opened.values()} - {None}
    if doubts and len(orders) != 1:
        raise doubts[0]
    shards = []
    spellings: dict[str, str] = {}
    for file in files:
        own = request if file in opened else replace(request, date_order=next(iter(orders)))
        log = opened.get(file) or _inspect(file, own)
        keys = [name_key(name) for name in log.columns]
        names = tuple(
            spellings.setdefault(key, name) if keys.count(key) == 1 else name
            for key, name in zip(keys, log.columns, strict=True)
        )
        groups: list[int | None] = [i for i, size in enumerate(log.row_group_sizes) if size]
        shards += [Shard(file, group, own, names) for group in groups or [None]]
    return shards


def _inspect(file: str, request: Request) -> Log:
    log = Log(file, request)
    log.close()
    return log


def log_files(paths: Iterable[PathName]) -> Iterator[str]:
    """The files given, and the logs in the folders given."""
    for path in map(Path, paths):
        if not path.is_dir():
            if str(path) == "-" or (path.exists() and not path.is_file()):
                raise LogError(f"{path}: a pipe cannot be split into shards; give files")
            yield str(path.absolute())
            continue
        found = sorted(
            str(file.absolute())
            for file in path.rglob("*")
            if file.is_file()
            and Path(file.name.lower().removesuffix(".gz")).suffix in _LOG_SUFFIXES
            and not any(part[0] in "._" for part in file.relative_to(path).parts)
        )
        if not found:
            raise LogError(f"{path}: no file here ends in {', '.join(sorted(_LOG_SUFFIXES))}")
        yield from found
