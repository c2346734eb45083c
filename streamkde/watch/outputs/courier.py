"""What the outputs that send to another program share: a thread, an outbox and retries."""

import threading
import time

from streamkde.watch.events import Event
from streamkde.watch.outputs.outbox import MOST_EVENTS, Outbox, as_messages, digest
from streamkde.watch.outputs.output import Output

IDLE_SECONDS = 0.1
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 10.0
_LEAVING_SECONDS = 0.5


class Courier(Output):
    """Takes every event at once, and delivers on a thread of its own.

    An address may be a secret: remarks use the `label`, and checkpoints the `name`.
    """

    def __init__(self, kind: str, address: str, label: str):
        super().__init__()
        self.kind, self.name, self.label = kind, f"{kind} {digest(address)}", f"{kind} {label}"
        self.outbox = Outbox()
        self.answered_at = 0.0
        self._leaving = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._failure: Exception | None = None
        self._pause = 0.0
        self._said: set[str] = set()

    @property
    def is_busy(self) -> bool:
        return not self.outbox.is_idle

    def open(self) -> None:
        self._thread.start()

    def write(self, events: list[Event]) -> int:
        dropped = self.outbox.dropped
        self.outbox.put(as_messages(events))
        if self.outbox.dropped > dropped:
            self._say_once(f"{MOST_EVENTS:,} events are waiting, so the oldest are being dropped")
        return len(events)

    def refresh(self) -> None:
        if self._failure:
            raise self._failure

    def close(self) -> None:
        self._leaving.set()
        if self._thread.is_alive():
            self._thread.join(_LEAVING_SECONDS)

    def _deliver(self) -> None:
        """Send a little, or wait `IDLE_SECONDS` for something to send. `OSError` means retry."""
        raise NotImplementedError

    def _leave(self) -> None:
        """The thread's last act."""

    def _settle(self, name: str, accepted: bool) -> None:
        self.outbox.settle(name, accepted)
        self.answered_at = time.monotonic()

    def _all_is_well(self) -> None:
        if self._pause:
            self._pause = 0.0
            self._said.clear()
            self.notes.append(f"{self.label}: it answers again")

    def _run(self) -> None:
        try:
            while not self._leaving.is_set():
                try:
                    self._deliver()
                except OSError as error:
                    self._say_once(f"{error}; will retry")
                    longer = 2 * self._pause or _FIRST_RETRY_SECONDS
                    self._pause = min(longer, _LONGEST_RETRY_SECONDS)
                    self._leaving.wait(self._pause)
            self._leave()
        except Exception as error:
            self._failure = error

    def _say_once(self, note: str) -> None:
        if note not in self._said:
            self._said.add(note)
            self.notes.append(f"{self.label}: {note}")
