"""What the feeds that are read as they come share."""

import time
from typing import Any

from streamkde.feeds.files.packing import is_packed
from streamkde.feeds.live.lines import LineReader
from streamkde.feeds.parsing.options import LogError
from streamkde.feeds.parsing.records import Rows
from streamkde.feeds.parsing.text import is_wide

# A backlog is taken this much at a time, which brings each sensor's readings in runs.
BLOCK_SIZE = 1 << 20


class Feed:
    """A source of records that can say where it is, and carry on from there."""

    def __init__(self, reader: LineReader):
        self.reader = reader
        self.ended = False
        self.notes: list[str] = []  # for the caller to pop and report
        # Whether more had come than the last `poll` took.
        self.is_behind = False
        self._stopping = False

    @property
    def connected(self) -> bool:
        return True

    @property
    def arrival(self) -> float:
        """When the records of the last `poll` came, in epoch seconds."""
        return time.time()

    def open(self, position: dict[str, Any]) -> None:
        """Start, from an earlier `position` or from an empty one."""

    def poll(self, timeout: float) -> Rows:
        """The records that have come, after waiting at most about `timeout` seconds for any."""
        raise NotImplementedError

    def stop(self) -> None:
        """Take no more. `poll` hands out what cannot be had again, until the feed has `ended`."""
        self._stopping = True

    def position(self) -> dict[str, Any]:
        """The point just after the records handed out, as plain values."""
        return {}

    def commit(self) -> None:
        """The last `position` is saved, so the records before it need never come again."""

    def close(self) -> None:
        """Let go of the source."""

    def _refuse_other_formats(self, start: bytes) -> None:
        if is_packed(start) or is_wide(start):
            raise LogError(
                f"{self.reader.tally.source} is packed or in UTF-16, and so cannot be read as it "
                "comes: unpack it first, as with zcat, or name the file without --follow"
            )


def whole_lines(data: bytes) -> tuple[bytes, bytes]:
    """The finished lines, and the rest.

    >>> whole_lines(b"80.5\\n8")
    (b'80.5\\n', b'8')
    """
    end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
    if len(data) - end >= BLOCK_SIZE:
        # An endless line is left to the reader, which keeps only so much of it.
        end = len(data)
    return data[:end], data[end:]
