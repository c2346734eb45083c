"""Events as JSON Lines, on stdout or in a file."""

import json
import os
import select
import stat
from contextlib import suppress
from typing import TextIO

from streamkde.watch.events import EVENT_START, Event, as_lines
from streamkde.watch.outputs.output import Output, descriptor_of, has_room

# A pipe that has room takes this much whole, and without waiting.
_ATOMIC_SIZE = getattr(select, "PIPE_BUF", 512)
_WAIT_SECONDS = 0.1
_EVENTS_A_WRITE = 1000
_LONGEST_EVENT = 1 << 20


class EventStream(Output):
    """Events as whole JSON Lines on a stream."""

    def __init__(self, stream: TextIO):
        super().__init__()
        self._stream = stream
        self._begun = 0  # the bytes of the next event that are out already

    def write(self, events: list[Event]) -> int:
        descriptor = descriptor_of(self._stream)
        if descriptor is None:
            self._stream.write(as_lines(events))
            return len(events)
        if _is_file(descriptor):
            data = as_lines(events[:_EVENTS_A_WRITE]).encode()
        elif has_room(self._stream, _WAIT_SECONDS):
            data = _for_a_pipe(events)[: self._begun + _ATOMIC_SIZE]
        else:
            return 0
        try:
            end = self._begun + os.write(descriptor, data[self._begun :])
        except BlockingIOError:
            return 0
        except OSError:
            if self._begun and _is_file(descriptor):
                # The disk filled in the middle of a line.
                os.ftruncate(descriptor, os.fstat(descriptor).st_size - self._begun)
            raise
        self._begun = end - (data.rfind(b"\n", 0, end) + 1)
        return data.count(b"\n", 0, end)

    def sync(self) -> None:
        descriptor = descriptor_of(self._stream)
        if descriptor is not None and _is_file(descriptor):
            os.fsync(descriptor)


class EventFile(EventStream):
    """Events appended to a file."""

    def __init__(self, path: str):
        super().__init__(open(path, "a", encoding="utf-8"))  # noqa: SIM115
        self._path = path

    def open(self) -> None:
        """Take back an event that a crash left half written. It will be raised again."""
        if not (os.path.isfile(self._path) and os.access(self._path, os.R_OK)):
            return
        with open(self._path, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - _LONGEST_EVENT, 0))
            last = file.read().rpartition(b"\n")[2]
        if last and _is_torn_event(last):
            self._stream.truncate(size - len(last))
        elif last:
            os.write(self._stream.fileno(), b"\n")

    def close(self) -> None:
        self._stream.close()


def _for_a_pipe(events: list[Event]) -> bytes:
    """As many whole lines as it takes at once, and at least one."""
    data = b""
    for event in events:
        line = as_lines([event]).encode()
        if data and len(data) + len(line) > _ATOMIC_SIZE:
            break
        data += line
    return data


def _is_torn_event(line: bytes) -> bool:
    with suppress(ValueError):
        json.loads(line)
        return False
    return EVENT_START.encode().startswith(line[: len(EVENT_START)])


def _is_file(descriptor: int) -> bool:
    return stat.S_ISREG(os.fstat(descriptor).st_mode)
