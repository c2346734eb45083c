"""Text from a file or a pipe as blocks of whole lines."""

import pickle
import tempfile
from collections.abc import Iterator
from itertools import chain, repeat
from typing import IO

from streamkde.feeds.parsing.options import MAX_LINE_LENGTH, LogError
from streamkde.feeds.parsing.text import TOO_LONG, LineDecoder

HEAD_SIZE = 1 << 19
BLOCK_SIZE = 1 << 22


def text_of(stream: IO[bytes]) -> Iterator[str]:
    """The text in pieces that end with a line, unless the line is too long for one."""
    decoder = LineDecoder()
    for size in chain([HEAD_SIZE, HEAD_SIZE // 4], repeat(BLOCK_SIZE)):
        data = stream.read(size)
        if text := decoder.take(data, ended=not data, in_pieces=True):
            yield text
        if not data:
            return


class Blocks:
    """Blocks of lines: the `head`, and by iteration the others."""

    def __init__(self, texts: Iterator[str]):
        rest = map(_checked, texts)
        self.head = next(rest, "")
        # A short rest joins the head, so that the head of a small log is all of it.
        while (following := next(rest, "")) and len(self.head + following) < HEAD_SIZE * 9 // 8:
            self.head += following
        self.whole = not following
        self._rest: Iterator[str] = chain([following], rest)

    def __iter__(self) -> Iterator[str]:
        while block := next(self._rest, ""):
            yield block

    def look_ahead(self) -> Iterator[list[str]]:
        """Lines to come, without using them up. They wait on disk, as a pipe cannot rewind."""
        rest = self._rest
        spool = tempfile.TemporaryFile()  # noqa: SIM115
        self._rest = chain(_unspool(spool), rest)
        for block in rest:
            pickle.dump(block, spool)
            yield block.split("\n")


def has_long_line(text: str) -> bool:
    start = 0
    while len(text) - start > MAX_LINE_LENGTH:
        start = text.rfind("\n", start, start + MAX_LINE_LENGTH + 1) + 1
        if not start:
            return True
    return False


def _checked(block: str) -> str:
    if has_long_line(block):
        raise LogError(f"a line is {TOO_LONG}")
    return block


def _unspool(spool: IO[bytes]) -> Iterator[str]:
    with spool:
        end = spool.tell()
        spool.seek(0)
        while spool.tell() < end:
            yield pickle.load(spool)
