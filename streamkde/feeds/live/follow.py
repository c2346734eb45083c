"""A file read as it grows, across rotation and across restarts."""

import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, BinaryIO

from streamkde.feeds.live.feed import BLOCK_SIZE, Feed, whole_lines
from streamkde.feeds.live.lines import LineReader
from streamkde.feeds.live.rotation import SAMPLE_SIZE, Entry, Folder, Moved, identity
from streamkde.feeds.live.seams import Seams
from streamkde.feeds.parsing.records import Rows

_SURVEY_SECONDS = 2.0
_IDLE_SECONDS = 0.05
_LONGEST_BLOCK, _BLOCK_SECONDS = 4 * BLOCK_SIZE, 0.5
# So many bytes tell a copy of our file from any other, whatever it is called.
_UNMISTAKABLE_SIZE = 256


@dataclass
class Place:
    """The end of the last whole line read, and what the file is known by."""

    inode: int = 0
    since: int = 0  # a file last modified before the first run holds nothing for us
    offset: int = 0
    opening: bytes = b""
    tail: bytes = b""  # the bytes just before the offset

    @property
    def is_telling(self) -> bool:
        """A header alone would match the files of other sensors, and our own next one."""
        return self.offset > SAMPLE_SIZE * 4 or self.tail.count(b"\n") > 2

    def advance(self, data: bytes) -> None:
        if self.offset == len(self.opening):
            self.opening += data[: SAMPLE_SIZE - self.offset]
        self.offset += len(data)
        self.tail = (self.tail + data[-SAMPLE_SIZE:])[-SAMPLE_SIZE:]


class FileFeed(Feed):
    """The lines of a file; with `follow`, also those yet to be written under its name.

    The file being read is known by its inode and by the bytes just before the offset, so it is
    found again after it was renamed, or copied and truncated. A `durable` feed will be resumed, so
    the end of the file is not the end of its last line.
    """

    _file: BinaryIO

    def __init__(
        self, reader: LineReader, path: str | os.PathLike[str], follow: bool, durable: bool = False
    ):
        super().__init__(reader)
        self._path, self._follow, self._durable = Path(path), follow, durable
        self._folder = Folder(self._path)
        self._place = Place()
        self._seams = Seams()
        self._truncated = False  # whether this is a copy, and the original was emptied
        self._unsettled: dict[str, Any] | None = None
        self._survey_at = self._read_at = 0.0
        self._size = BLOCK_SIZE

    def open(self, position: dict[str, Any]) -> None:
        while True:
            with suppress(Moved):
                self._locate(position)
                break
        if "reader" in position:
            self.reader.resume(position["reader"])

    def position(self) -> dict[str, Any]:
        return asdict(self._place) | {
            "seams": asdict(self._seams),
            "truncated": self._truncated,
            "known": list(self._folder.known),
            "reader": self._unsettled or self.reader.state,
        }

    def close(self) -> None:
        self._file.close()

    def poll(self, timeout: float) -> Rows:
        if self._stopping:
            self.ended = True
            return [] if self._durable else [*self.reader.finish()]
        try:
            return self._poll(timeout)
        except Moved:
            return []

    def _poll(self, timeout: float) -> Rows:
        if due := time.monotonic() >= self._survey_at:
            self._survey()
        # Looked for before reading, so that the old file's last lines cannot slip between.
        successor = self._successor()
        size = self._next_size()
        data = self._read_on(size)
        if data is None:
            self._find_again()
            return []
        self.is_behind = not self._follow or len(data) >= size
        if not self._place.offset:
            self._refuse_other_formats(data)
        lines, unfinished = whole_lines(data)
        # Looked for after reading, so that what was read cannot be from after the copy.
        if (due or lines or successor or not self._follow) and self._go_back_to_copy():
            return []
        if lines:
            return self._take(lines)
        if successor is not None:
            self._move_on(successor, unfinished)
        elif self._follow:
            time.sleep(min(timeout, _IDLE_SECONDS))
        else:
            return self._end(unfinished)
        return []

    def _next_size(self) -> int:
        """Long blocks are faster, but a stop or a checkpoint waits for the one in hand."""
        now = time.monotonic()
        is_quick = self.is_behind and now - self._read_at < _BLOCK_SECONDS
        self._size = min(2 * self._size, _LONGEST_BLOCK) if is_quick else BLOCK_SIZE
        self._read_at = now
        return self._size

    def _take(self, lines: bytes) -> Rows:
        self._place.advance(lines)
        return self._seams.feed(self.reader, lines)

    def _end(self, unfinished: bytes) -> Rows:
        self.ended = True
        if not self._durable:
            # Nothing more will come, so the file's end also ends a line.
            return [*self._seams.feed(self.reader, unfinished + b"\n"), *self.reader.finish()]
        if unfinished.strip():
            self.notes.append(
                f"the last line of {self._path} has no line end, so it waits for the next run"
            )
        before, earlier_faults = self.reader.state, self.reader.take_tally()
        records = self.reader.finish()
        if not records:
            # What the reader holds may be a header whose rows are still to come.
            self._unsettled = before
            self.reader.take_tally()
        self.reader.tally.merge(earlier_faults)
        return [*records]

    def _locate(self, position: dict[str, Any]) -> None:
        folder = self._folder
        if "offset" not in position:
            folder.known = folder.identities(folder.others())
            self._file = _open(self._path)
            stat = os.fstat(self._file.fileno())
            self._place = Place(stat.st_ino, stat.st_mtime_ns)
            return
        self._place = Place(
            **{f.name: position[f.name] for f in fields(Place) if f.name in position}
        )
        self._seams = Seams(**position.get("seams", {}))
        self._truncated = position.get("truncated", False)
        folder.known = list(position.get("known", []))
        if "known" not in position:
            # Version 1 kept less. Files older than ours were there before it.
            self._seams.last_line = self._place.tail.strip().rpartition(b"\n")[2] or None
            ours, others = self._find(), folder.others()
            older = [e for e in others if not ours or folder.age(e) < folder.age(ours)]
            folder.known = folder.identities(older)
        self._find_again()

    def _survey(self) -> None:
        """Note the files that lie beside ours while it is still the one being written."""
        if self._place.is_telling and self._is_live():
            known = self._folder.identities(self._folder.others())
            if self._is_live() and self._read_on(0) is not None:
                self._folder.known = known
        self._survey_at = time.monotonic() + _SURVEY_SECONDS

    def _is_live(self) -> bool:
        live = self._folder.live()
        return live is not None and live.inode == self._place.inode

    def _read_on(self, size: int) -> bytes | None:
        """The bytes after the offset, or None if those before it are not the ones read."""
        tail = self._place.tail
        self._file.seek(self._place.offset - len(tail))
        data = self._file.read(len(tail) + size)
        return data[len(tail) :] if data.startswith(tail) else None

    def _has_our_lines(self, entry: Entry) -> bool:
        return entry.holds(self._place.tail, self._place.offset)

    def _unread(self, entries: list[Entry]) -> list[Entry]:
        return self._folder.unread(e for e in entries if e.modified >= self._place.since)

    def _ours(self, others: list[Entry]) -> Entry:
        """The open file, under the name that it has now."""
        path = next((e.path for e in others if e.inode == self._place.inode), self._path)
        return Entry.of(path, os.fstat(self._file.fileno()))

    def _use(self, entry: Entry) -> None:
        try:
            file = _open(entry.path)
        except FileNotFoundError:
            raise Moved from None
        if os.fstat(file.fileno()).st_ino != entry.inode:
            file.close()
            raise Moved
        if hasattr(self, "_file"):
            self._file.close()
        self._file, self._place.inode = file, entry.inode

    def _use_copy(self, entry: Entry) -> None:
        truncated = self._is_live() and entry.inode != self._place.inode
        self._use(entry)
        self._truncated |= truncated

    def _find(self) -> Entry | None:
        """The file that has the lines read: the same file, or else a copy."""
        place, folder = self._place, self._folder
        live = [entry] if (entry := folder.live()) else []
        others = folder.others(named_alike=len(place.tail) < _UNMISTAKABLE_SIZE)
        same = [entry for entry in live + others if entry.inode == place.inode]
        if found := next(filter(self._has_our_lines, same + live), None):
            return found
        if not place.is_telling:
            return next(filter(self._has_our_lines, self._unread(others)), None)
        copies = [e for e in others if self._has_our_lines(e) and not folder.is_known(e)]
        return max(self._unread(copies) or copies, key=lambda entry: entry.size, default=None)

    def _find_again(self) -> None:
        if found := self._find():
            self._use_copy(found)
            return
        place, folder = self._place, self._folder
        unread = self._unread(folder.others())
        # Lines that came between the copying and the truncating were read, and are in no copy.
        short = [
            entry
            for entry in unread
            if entry.size < place.offset
            and (start := entry.read(0, SAMPLE_SIZE)).count(b"\n") > 1
            and place.opening.startswith(start)
        ]
        read = folder.identities(short)
        later = [entry for entry in unread if entry not in short]
        self._start_over(later[0] if later else Entry.of(self._path, self._path.stat()), b"")
        folder.known += read
        if not short:
            self.notes.append(
                f"{self._path} was replaced, and no copy of it lies beside it: "
                "any lines not yet read are lost, and the new file is read from its start"
            )

    def _go_back_to_copy(self) -> bool:
        """A file that was copied and truncated before it had any rows shows no sign of it."""
        if self._place.is_telling:
            return False
        folder = self._folder
        others = folder.others()
        ours = self._ours(others)
        older = [entry for entry in others if folder.age(entry) < folder.age(ours)]
        for entry in filter(self._has_our_lines, self._unread(older)):
            if entry.inode != ours.inode:
                self._use_copy(entry)
                return True
        return False

    def _successor(self) -> Entry | None:
        """The file to read after this one, if the writer has moved on."""
        folder = self._folder
        live = folder.live()
        if live and live.inode == self._place.inode:
            return None
        if later := self._unread(self._later(folder.others())):
            return later[0]
        # Until it writes to the new file, the writer may still hold the old one.
        return live if live and live.size else None

    def _later(self, others: list[Entry]) -> list[Entry]:
        ours = self._ours(others)
        return [e for e in others if e.modified >= ours.modified and e.inode != ours.inode]

    def _move_on(self, successor: Entry, unfinished: bytes) -> None:
        folder, stat = self._folder, os.fstat(self._file.fileno())
        if not stat.st_nlink and self._has_our_lines(successor):
            # A longer copy took its place, as under rsync.
            self._use(successor)
            return
        others = folder.others()
        doubtful = folder.doubtful(self._later(others), self._ours(others))
        finished = identity(stat.st_ino, self._place.opening or unfinished[:SAMPLE_SIZE])
        self._start_over(successor, unfinished)
        folder.known.append(finished)
        self.notes += [
            f"{entry.path} is not read: it may be a rotation of {self._path}, or another sensor's"
            for entry in doubtful
        ]

    def _start_over(self, entry: Entry, unfinished: bytes) -> None:
        self._use(entry)
        self._place = Place(entry.inode, self._place.since)
        self._seams.end_file(unfinished, self._truncated)
        self._truncated = False


def _open(path: Path) -> BinaryIO:
    # A buffer would hide a truncation.
    return path.open("rb", buffering=0)
