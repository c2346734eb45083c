"""The messages of an MQTT subscription, as records."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from streamkde.feeds.live.feed import Feed
from streamkde.feeds.live.lines import LineReader
from streamkde.feeds.live.mqtt.connection import Address, Certificates, Connection, new_client_id
from streamkde.feeds.live.mqtt.inbox import Inbox
from streamkde.feeds.live.mqtt.subscription import Subscription
from streamkde.feeds.parsing.records import Rows

# The receiving thread needs the interpreter back after each of several system calls a message.
# Python's usual 5 ms would hold it to a few dozen messages a second while the other is busy.
_SWITCH_SECONDS = 1e-5


class MqttFeed(Feed):
    """Messages as records, keyed by their topic unless they have a key of their own.

    With a `journal`, the feed can be resumed: that file keeps what came since the last `commit`,
    and the broker keeps what arrives while the feed is closed.
    """

    def __init__(
        self,
        reader: LineReader,
        address: Address,
        certificates: Certificates,
        journal: Path | None = None,
        client_id: str | None = None,
        ignores: Callable[[str], bool] = lambda topic: False,
    ):
        super().__init__(reader)
        self._ignores = ignores
        self._address, self._certificates = address, certificates
        self._journal, self._client_id = journal, client_id
        self._arrival = 0.0
        self._usual_switch_seconds = sys.getswitchinterval()

    @property
    def connected(self) -> bool:
        # A first connection that fails is an error, and leaving is no loss.
        return self._connection.is_open or self._stopping or not self._connection.has_opened

    @property
    def arrival(self) -> float:
        return self._arrival

    def open(self, position: dict[str, Any]) -> None:
        new_name = new_client_id()
        client_id = self._client_id or position.get("client_id", new_name)
        self._owner = position.get("journal", new_name)
        if "reader" in position:
            self.reader.resume(position["reader"])
        durable = self._journal is not None
        self._connection = Connection(self._address, self._certificates, client_id, durable)
        self._inbox = Inbox(self._journal, self._owner, position.get("taken"))
        topic = position.get("topic", "")
        self._subscription = Subscription(self._connection, self._inbox, topic, self.notes)

    def position(self) -> dict[str, Any]:
        return {
            "client_id": self._connection.client_id,
            "topic": self._subscription.topic,
            "journal": self._owner,
            "taken": self._inbox.mark(),
            "reader": self.reader.state,
        }

    def commit(self) -> None:
        self._inbox.trim()

    def poll(self, timeout: float) -> Rows:
        subscription, inbox, reader = self._subscription, self._inbox, self.reader
        if subscription.ident is None and not self._stopping:
            # Not in `open`: the first position must be saved before the broker makes a session.
            sys.setswitchinterval(_SWITCH_SECONDS)
            subscription.start()
        if subscription.failure and inbox.is_empty and not self._stopping:
            raise subscription.failure
        records: Rows = []
        for delivery in inbox.take(0.0 if self._stopping else timeout):
            self._arrival = delivery.arrival
            for topic, payload, _ in delivery.messages:
                if not self._ignores(topic):
                    reader.tally.source = topic
                    if record := reader.message(payload.encode("latin-1"), topic):
                        records.append(record)
        self.ended = self._stopping and inbox.is_empty
        return records

    def stop(self) -> None:
        super().stop()
        if self._subscription.is_alive():
            self._subscription.leave()
        self._inbox.close()
        sys.setswitchinterval(self._usual_switch_seconds)

    def close(self) -> None:
        if not self._stopping:
            self.stop()
