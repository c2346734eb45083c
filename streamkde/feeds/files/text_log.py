"""A text log as batches: pyarrow parses clean blocks, and Python the others."""

from collections.abc import Iterator
from itertools import chain

from streamkde.feeds.files.blocks import Blocks
from streamkde.feeds.files.clean_blocks import CleanBlocks
from streamkde.feeds.parsing.interpretation import Interpretation
from streamkde.feeds.parsing.options import SAMPLE_ROWS, Doubt
from streamkde.feeds.parsing.records import Batch, Record
from streamkde.feeds.parsing.text_rows import TextRows

_TAIL_SIZE = 1 << 13


def gather(records: list[Record], meaning: Interpretation) -> list[Batch]:
    """The records as one batch, or none if there are none. Cells that they lack are missing."""
    if not records:
        return []
    request, categories = meaning.request, set(filter(meaning.features.get, meaning.features))
    batch = Batch.of(records, request.label is not None, bool(request.by), categories)
    if sum(len(record.values) for record in records) < len(records) * len(batch.values):
        for name in batch.values:
            meaning.tally.missing[name] += sum(name not in record.values for record in records)
    return [batch]


class TextLog:
    """`lines` are those of the head of `blocks`."""

    def __init__(self, blocks: Blocks, lines: list[str], rows: TextRows):
        self._blocks, self._rows, self._meaning = blocks, rows, rows.meaning
        body = lines[rows.start :]
        self._body, self._line = "\n".join(body), rows.start + 1
        self._queue: list[str] = []
        self._unused: list[str] = []
        self._clean = CleanBlocks()
        sample = body[: len(body) - rows.footer_length(body)] if blocks.whole else body
        self._meaning.expects_more = not blocks.whole
        if blocks.whole and len(sample) <= SAMPLE_ROWS:
            rows.study(sample, final=True)
        else:
            rows.settle(sample, True, blocks.look_ahead())
        rows.review(sample)

    def batches(self) -> Iterator[Batch]:
        # The first rows go one by one, which sets the timeline going.
        cut = self._body.find("\n", 2000) + 1 if len(self._body) > 2 * _TAIL_SIZE else 0
        held = self._body[cut:]
        self._queue = [held]
        yield from self._carefully(self._body[:cut].split("\n")[:-1], False)
        # Each block waits for the next, since the last one may end in a footer.
        for block in self._blocks:
            if len(block) > _TAIL_SIZE:
                self._queue = [block]
                yield from self._read(held)
                held = ""
            held += block
        cut = held.rfind("\n", 0, max(len(held) - _TAIL_SIZE, 0)) + 1
        self._queue = [held[cut:]]
        yield from self._read(held[:cut])
        self._queue = []
        lines = held[cut:].split("\n")
        end = len(lines) - self._rows.footer_length(lines)
        yield from self._carefully(lines[:end], True)
        self._rows.skip_footer(lines[end:], self._line)

    def _read(self, block: str) -> Iterator[Batch]:
        later = self._queue
        for piece, end in self._clean.split(block, lambda: None if self._unused else self._rows):
            if isinstance(piece, Batch):
                self._line += len(piece)
                yield piece
            else:
                self._queue = [block[end:], *later]
                yield from self._carefully(piece.split("\n")[:-1], False)

    def _carefully(self, lines: list[str], ended: bool) -> list[Batch]:
        lines = self._unused + lines

        lasting: list[Doubt] = []

        def settle(index: int) -> bool:
            queued = (block.split("\n") for block in self._queue)
            try:
                self._rows.settle(lines[index:], True, chain(queued, self._blocks.look_ahead()))
            except Doubt as doubt:
                # The whole log has been seen. A live reader would skip the line, and ask again.
                lasting.append(doubt)
            return not lasting

        records, used = self._rows.read(lines, self._line, ended, settle)
        if lasting:
            raise lasting[0]
        self._line, self._unused = self._line + used, lines[used:]
        return gather(records, self._meaning)
