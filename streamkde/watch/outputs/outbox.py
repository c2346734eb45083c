"""The events that one receiver has not accepted yet."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Iterable
from itertools import islice

from streamkde.watch.events import Event, as_lines

MOST_EVENTS = 20_000


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def as_messages(events: list[Event]) -> list[tuple[str, str]]:
    """Each event's id, and its JSON with the id in it.

    The id comes from the contents, so an event that is raised again after a crash has the same.
    """
    texts = {digest(line): line for line in as_lines(events).splitlines()}
    return [(name, f'{text[:-1]}, "id": "{name}"}}') for name, text in texts.items()]


class Outbox:
    """Messages by their ids, oldest first, for two threads. A full outbox drops its oldest.

    Those that the receiver refused are set aside until the next run, to let the others pass.
    """

    def __init__(self) -> None:
        self._waiting: OrderedDict[str, str] = OrderedDict()
        self._refused: OrderedDict[str, str] = OrderedDict()
        self._changed = threading.Condition()
        self.dropped = self.changes = 0

    def __len__(self) -> int:
        return len(self._waiting) + len(self._refused)

    @property
    def is_idle(self) -> bool:
        return not self._waiting

    def put(self, messages: Iterable[tuple[str, str]]) -> None:
        with self._changed:
            self._waiting.update(messages)
            while len(self) > MOST_EVENTS:
                (self._refused or self._waiting).popitem(last=False)
                self.dropped += 1
            self.changes += 1
            self._changed.notify()

    def first(self, count: int, timeout: float) -> list[tuple[str, str]]:
        """The next few, which stay until they are settled."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting, timeout)
            return list(islice(self._waiting.items(), count))

    def settle(self, name: str, accepted: bool) -> None:
        with self._changed:
            text = self._waiting.pop(name, None)
            self.changes += 1
            if text and not accepted:
                self._refused[name] = text

    def contents(self) -> dict[str, str]:
        with self._changed:
            return {**self._refused, **self._waiting}
