"""Messages that have been acknowledged, and that no checkpoint holds yet."""

import json
import os
import threading
import zlib
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from streamkde._saving.file import sync_folder
from streamkde.feeds.live.feed import BLOCK_SIZE
from streamkde.feeds.live.mqtt.connection import RECEIVE_MAXIMUM

# A stop learns all that is waiting, so these also bound how long it takes.
_MOST_MESSAGES_WAITING = 50_000
_MOST_BYTES_WAITING = 32 << 20
_SAME_ARRIVAL_SECONDS = 0.25


class Message(NamedTuple):
    topic: str
    payload: str  # as Latin-1, which carries any bytes through JSON
    receipt: int  # 0 for one that is never sent again


class Delivery(NamedTuple):
    """The messages that were acknowledged together: one line of the journal."""

    number: int
    arrival: float
    messages: list[Message]

    @property
    def size(self) -> int:
        return sum(len(message.topic) + len(message.payload) for message in self.messages)


def receipt(packet_id: int, topic: str, payload: bytes) -> int:
    """What a message is known by when the broker sends it again."""
    return packet_id << 32 | zlib.crc32(payload, zlib.crc32(topic.encode()))


class Inbox:
    """A queue from the receiving thread to the learning one, with a journal on disk if given one.

    The journal is JSON Lines: its owner's name with the latest receipts, then the deliveries.
    `taken` is the number of the last delivery handed out. If the checkpoint has none, or another
    owner, an old journal is not its own.
    """

    def __init__(self, journal: Path | None, owner: str, taken: int | None):
        self._path, self._owner = journal, owner
        self.taken = self._last_number = taken or 0
        self._waiting: deque[Delivery] = deque()
        self._count = self._size = 0
        # Of messages whose acknowledgement may not have reached the broker.
        self._receipts: deque[int] = deque(maxlen=RECEIVE_MAXIMUM)
        self._changed = threading.Condition()
        self._file: BinaryIO | None = None
        self._closed = False
        if journal and taken is not None and journal.exists():
            self._replay(journal)
        # What a checkpoint at the last `mark` lacks: these, and the journal from this byte on.
        self._unsaved: tuple[list[Delivery], int | None] = [*self._waiting], None
        self.trim()

    @property
    def is_empty(self) -> bool:
        return not self._waiting

    @property
    def is_full(self) -> bool:
        return self._count >= _MOST_MESSAGES_WAITING or self._size >= _MOST_BYTES_WAITING

    def put(self, messages: list[Message], arrival: float) -> None:
        """Once this returns, no crash loses the messages."""
        with self._changed:
            if self._closed:
                raise OSError("the journal is closed")
            delivery = Delivery(self._last_number + 1, arrival, messages)
            if self._file:
                self._write(self._file, _line(delivery))
            self._note_receipts(delivery)
            self._queue(delivery)
            self._changed.notify()

    def take(self, timeout: float) -> list[Delivery]:
        """The oldest deliveries, as many as came at about the same time."""
        taken: list[Delivery] = []
        with self._changed:
            waiting, size = self._waiting, self._size
            self._changed.wait_for(lambda: waiting, timeout)
            while waiting and size - self._size < BLOCK_SIZE:
                if taken and abs(waiting[0].arrival - taken[0].arrival) > _SAME_ARRIVAL_SECONDS:
                    break
                taken.append(delivery := waiting.popleft())
                self._count -= len(delivery.messages)
                self._size -= delivery.size
                self.taken = delivery.number
        return taken

    def expected_again(self) -> set[int]:
        """Receipts by which a repeated message is surely one that we have.

        A broker that soon uses a packet id again may have used it for an equal reading that never
        came, and it is better to learn a reading twice than not at all.
        """
        with self._changed:
            uses = Counter(receipt >> 32 for receipt in self._receipts)
            return {receipt for receipt in self._receipts if uses[receipt >> 32] == 1}

    def forget_receipts(self) -> None:
        with self._changed:
            self._receipts.clear()

    def mark(self) -> int:
        """The number of the last delivery taken, for a checkpoint that may be written meanwhile."""
        with self._changed:
            if self._path and self._path.exists():
                self._unsaved = [*self._waiting], self._path.stat().st_size
            return self.taken

    def trim(self) -> None:
        """Leave in the journal only what had not been taken at the last `mark`."""
        if self._path is None:
            return
        with self._changed:
            self._close_file()
            (waiting, offset), later = self._unsaved, b""
            if offset is not None and self._path.exists():
                with self._path.open("rb") as journal:
                    journal.seek(offset)
                    later = journal.read()
            if self._closed and not (waiting or later or self._receipts):
                self._path.unlink(missing_ok=True)
                return
            draft = self._path.with_name(f".{self._path.name}.tmp")
            self._file = open(draft, "wb", buffering=0, opener=_private)  # noqa: SIM115
            start = {"owner": self._owner, "receipts": [*self._receipts], "to": self._last_number}
            self._write(self._file, _line(start) + b"".join(map(_line, waiting)) + later)
            self._unsaved = [], len(_line(start))
            self._close_file()
            draft.replace(self._path)
            sync_folder(self._path.parent)
            if not self._closed:
                self._file = self._path.open("ab", buffering=0)

    def close(self) -> None:
        """Accept no more."""
        with self._changed:
            self._closed = True
            self._close_file()

    def _close_file(self) -> None:
        if self._file:
            self._file.close()

    def _write(self, file: BinaryIO, data: bytes) -> None:
        try:
            while data:
                data = data[file.write(data) :]
            os.fsync(file.fileno())
        except OSError as error:
            raise OSError(f"cannot write {self._path}: {error}") from None

    def _queue(self, delivery: Delivery) -> None:
        self._waiting.append(delivery)
        self._last_number = delivery.number
        self._count += len(delivery.messages)
        self._size += delivery.size

    def _note_receipts(self, delivery: Delivery) -> None:
        self._receipts.extend(m.receipt for m in delivery.messages if m.receipt)

    def _replay(self, journal: Path) -> None:
        # Only the last line can be torn, and its messages were never acknowledged.
        *lines, last = journal.read_bytes().rstrip(b"\n").split(b"\n")
        try:
            entries = [json.loads(line) for line in lines]
            with suppress(ValueError):
                entries.append(json.loads(last))
            start, *deliveries = entries
            if start["owner"] != self._owner:
                return
            self._receipts.extend(start["receipts"])
            for number, arrival, messages in deliveries:
                delivery = Delivery(number, arrival, [Message(*fields) for fields in messages])
                if number > start["to"]:
                    self._note_receipts(delivery)
                if number > self.taken:
                    self._queue(delivery)
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(
                f"{journal} is damaged ({error}): remove it to go on without its messages"
            ) from None


def _line(entry: object) -> bytes:
    return json.dumps(entry).encode() + b"\n"


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
