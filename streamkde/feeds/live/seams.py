"""Where one file ends and the next begins, which may be in the middle of a line."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from streamkde.feeds.live.lines import LineReader
from streamkde.feeds.parsing.records import Rows


@dataclass
class Seams:
    """Hands the whole lines of one file after another to a reader."""

    first_line: bytes | None = None
    last_line: bytes | None = None
    # What followed the last file's last line end, until the next file shows how it begins.
    rest: bytes | None = None
    truncated: bool = False

    def end_file(self, unfinished: bytes, truncated: bool) -> None:
        self.rest, self.truncated = (self.rest or b"") + unfinished, truncated

    def feed(self, reader: LineReader, lines: bytes) -> Rows:
        if self.rest is None:
            return self._feed(reader, lines)
        rest, self.rest = self.rest, None
        start = _first_line(lines)
        line = start.rstrip(b"\r\n")
        if not line or (rest and self._is_cut_in_two(rest, line)):
            records, lines = self._feed(reader, rest + start), lines[len(start) :]
        else:
            records = self._feed(reader, rest + b"\n") if rest else []
        if not lines:
            # The next line may yet be a header.
            self.rest = b""
        elif self.last_line != self.first_line or line == self.first_line:
            # Otherwise the reader has had a lone header, which stands for this file too.
            records += reader.finish()
            reader.restart()
        return records + self._feed(reader, lines)

    def _feed(self, reader: LineReader, lines: bytes) -> Rows:
        if text := lines.strip(b"\r\n"):
            if self.last_line is None:
                self.first_line = _first_line(text).rstrip(b"\r\n")
            self.last_line = text[max(text.rfind(b"\n"), text.rfind(b"\r")) + 1 :]
        return reader.feed_in_bulk(lines)

    def _is_cut_in_two(self, rest: bytes, line: bytes) -> bool:
        if line == self.first_line:
            return False
        if self.truncated or self.last_line is None:
            # The writer knows nothing of a truncation, and no file is half of its first line.
            return True
        whole = rest + line
        if whole.lstrip().startswith(b"{"):
            with suppress(ValueError, RecursionError):
                json.loads(whole)
                return True
            return False
        mark = max((b",", b";", b"\t", b"|"), key=self.last_line.count)
        mark = mark if mark in self.last_line else b" "
        return whole.count(mark) == self.last_line.count(mark) > 0


def _first_line(lines: bytes) -> bytes:
    """With its line end."""
    return next(re.finditer(rb"[^\r\n]*(?:\r\n?|\n)?", lines))[0]
