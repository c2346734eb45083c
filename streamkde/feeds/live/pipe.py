"""Lines from a pipe."""

import os
import select

from streamkde.feeds.live.feed import BLOCK_SIZE, Feed, whole_lines
from streamkde.feeds.live.lines import LineReader
from streamkde.feeds.parsing.records import Rows, excerpt

_SMALL_CHUNK = 4096
_LINE_END_SECONDS = 0.1


class PipeFeed(Feed):
    """Lines from a file descriptor. A pipe cannot be rewound, so it has no position."""

    def __init__(self, reader: LineReader, descriptor: int):
        super().__init__(reader)
        self._descriptor = descriptor
        self._unfinished = b""
        self._begun = False

    def poll(self, timeout: float) -> Rows:
        # No pipe holds more than a block, so a stop takes all that was written before it.
        data = self._unfinished + self._read_block(0.0 if self._stopping else timeout)
        if self._stopping and data and not data.endswith(b"\n"):
            data += self._read_to_line_end()
        self.is_behind = len(data) >= BLOCK_SIZE
        if not self._begun:
            self._refuse_other_formats(data)
        lines, self._unfinished = (data, b"") if self.ended else whole_lines(data)
        self._begun |= bool(lines)
        records = self.reader.feed_in_bulk(lines)
        if self._stopping:
            self.ended = True
            if self._unfinished:
                text = excerpt(self._unfinished.decode(errors="replace"))
                self.notes.append(f"stopped in the middle of a line, which is left out: {text}")
        return [*records, *self.reader.finish()] if self.ended else records

    def _read_block(self, timeout: float) -> bytes:
        data = bytearray()
        while len(data) < BLOCK_SIZE and (chunk := self._read(BLOCK_SIZE - len(data), timeout)):
            data += chunk
            if os.name != "posix":
                break
            # A writer with a backlog needs a moment to fill the pipe again.
            timeout = 0.001 if len(chunk) >= _SMALL_CHUNK else 0.0
        return bytes(data)

    def _read_to_line_end(self) -> bytes:
        data = bytearray()
        while len(data) < _SMALL_CHUNK and (byte := self._read(1, _LINE_END_SECONDS)):
            data += byte
            if byte == b"\n":
                break
        return bytes(data)

    def _read(self, size: int, timeout: float) -> bytes:
        # Windows cannot wait on a pipe, except by reading it.
        if os.name == "posix" and not select.select([self._descriptor], [], [], timeout)[0]:
            return b""
        data = os.read(self._descriptor, size)
        self.ended |= not data
        return data
