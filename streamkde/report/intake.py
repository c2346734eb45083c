"""Logs, read once and sorted into sensors."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import IO

from streamkde.feeds import Account, Log, LogOptions, Tally
from streamkde.feeds.files.shards import is_archive, plan_shards
from streamkde.feeds.parsing.options import NoTimes, Request
from streamkde.feeds.parsing.remarks import Lookalikes
from streamkde.report.spool import Chunk, Spool, Stretch, columns_of


@dataclass
class SensorRows:
    """One sensor's rows. Its `name` is its `--by` key, or the file that it was kept apart by."""

    name: str | None
    stretches: list[Stretch]
    spool: Spool

    @property
    def key(self) -> str | None:
        return self.stretches[0].key

    @property
    def count(self) -> int:
        return sum(stretch.rows for stretch in self.stretches)

    @property
    def columns(self) -> list[str]:
        return columns_of(self.stretches)

    def read(self, *columns: str) -> Iterator[Chunk]:
        return self.spool.read(self.stretches, columns)


@dataclass
class Intake:
    """How the logs were read."""

    keyed: bool
    tally: Tally = field(default_factory=Tally)
    account: Account = field(default_factory=Account)
    files: dict[str, None] = field(default_factory=dict)

    @property
    def timed(self) -> bool:
        return bool(self.account.time_columns)


def take_in(
    paths: Sequence[str], options: LogOptions, spool: Spool, on_rows: Callable[[int], None]
) -> tuple[Intake, list[SensorRows]]:
    request = Request.of(options)
    intake = Intake(keyed=bool(request.by))
    with ExitStack() as held:
        copy = _copy_of_pipe(paths[0], held) if len(paths) == 1 else None
        lack = None
        try:
            logs = _open(paths, copy, request)
        except NoTimes as error:
            if request.timezone or request.time_format:
                raise
            lack, logs = error, _open(paths, copy, replace(request, timed=False))
        for log in logs:
            # One file without times must not cost the others theirs.
            if lack and "times" in log.account.columns_left_out.values():
                raise lack
            for batch in log.batches():
                spool.add(log.name, batch)
                on_rows(len(batch))
            intake.tally.merge(log.tally)
            intake.account.merge(log.account)
            intake.files[log.name] = None
    return intake, _sensors(spool, intake)


def _copy_of_pipe(path: str, held: ExitStack) -> IO[bytes] | None:
    """A log is opened again if it proves to have no times, which a pipe cannot be."""
    if path != "-" and (os.path.isfile(path) or os.path.isdir(path) or not os.path.exists(path)):
        return None
    pipe = sys.stdin.buffer if path == "-" else held.enter_context(open(path, "rb"))  # noqa: SIM115
    copy = held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(pipe, copy)
    return copy


def _open(paths: Sequence[str], copy: IO[bytes] | None, request: Request) -> Iterator[Log]:
    if copy is None and len(paths) == 1 and os.path.isfile(paths[0]) and not is_archive(paths[0]):
        # With no other file to agree with, it need not be inspected first.
        return iter([Log(Path(paths[0]).absolute(), request)])
    if copy is None:
        return (shard.read() for shard in plan_shards(paths, request, map, 1))
    copy.seek(0)
    return iter([Log(copy, request, name="stdin" if paths[0] == "-" else paths[0])])


def _sensors(spool: Spool, intake: Intake) -> list[SensorRows]:
    """A key's files follow each other in time, unless they run side by side."""
    by_key: dict[str | None, list[Stretch]] = {}
    for stretch in spool.stretches.values():
        if stretch.columns:
            by_key.setdefault(stretch.key, []).append(stretch)
    intake.account.remarks += Lookalikes("--by").remarks(by_key)
    sensors, apart = [], False
    folder = shared_folder(list(intake.files))
    for key, stretches in by_key.items():
        stretches.sort(key=lambda stretch: stretch.first)
        if not any(_side_by_side(*pair) for pair in pairwise(stretches)):
            sensors.append(SensorRows(key, stretches, spool))
            continue
        apart = True
        for stretch in stretches:
            name = " / ".join(filter(None, [key, stretch.file.removeprefix(folder)]))
            sensors.append(SensorRows(name, [stretch], spool))
    if any(stretch.newest_first for stretch in spool.stretches.values()):
        intake.account.remarks.append("the newest rows come first, so they were read from the end")
    if apart:
        intake.account.remarks.append(
            "some files cover the same time, so each is taken as a sensor of its own; "
            "to group them otherwise, give --by"
        )
    return sensors


def _side_by_side(earlier: Stretch, later: Stretch) -> bool:
    """Exports of one sensor may overlap at their ends, but not by half."""
    shared = min(earlier.last, later.last) - later.first
    return shared > max(min(earlier.last - earlier.first, later.last - later.first) / 2, 0)


def shared_folder(files: Sequence[str]) -> str:
    """The folder that holds them all, with its closing separator, or ""."""
    folders = [os.path.dirname(file) for file in files]
    return os.path.join(os.path.commonpath(folders), "") if all(map(os.path.isabs, folders)) else ""
