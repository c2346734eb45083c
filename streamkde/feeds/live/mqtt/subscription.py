"""The thread that keeps a subscription alive and empties it into the inbox."""

import threading
import time
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.subscribeoptions import SubscribeOptions

from streamkde.feeds.live.feed import BLOCK_SIZE
from streamkde.feeds.live.mqtt.connection import Connection, in_brokers_words
from streamkde.feeds.live.mqtt.inbox import Inbox, Message, receipt

_QUIET_SECONDS = 0.05
_FAREWELL_SECONDS = 1.5
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 10.0
_MOST_MESSAGES_AT_ONCE = 1000
# Mosquitto's and EMQX's default queue, with room for those in flight and a few new ones.
_FULL_QUEUE = range(1000, 1101)


class Subscription(threading.Thread):
    """Acknowledges each message as soon as the inbox has it.

    A broker sends only a few ahead and drops what its queue cannot hold, so this must go on while
    the models are being saved. `topic` is the filter that the broker's session has, if any.
    """

    def __init__(self, connection: Connection, inbox: Inbox, topic: str, notes: list[str]):
        super().__init__(daemon=True)
        self._connection, self._inbox, self._notes = connection, inbox, notes
        self.topic = topic
        self.failure: Exception | None = None
        self._leaving = threading.Event()
        self._received: list[paho.MQTTMessage] = []
        self._expected_again: set[int] = set()
        self._backlog: int | None = None  # counted from resuming a session to the first lull
        self._subscribed = False
        self._said: set[str] = set()

    def run(self) -> None:
        try:
            self._stay_subscribed()
        except Exception as error:
            self.failure = error
        finally:
            self._connection.close()

    def leave(self) -> None:
        """Disconnect in good order, unless the broker cannot be reached."""
        self._leaving.set()
        self.join(2 * _FAREWELL_SECONDS + 1 if self._connection.is_open else _FIRST_RETRY_SECONDS)

    def _stay_subscribed(self) -> None:
        connection, pause = self._connection, 0.0
        while not self._leaving.wait(pause):
            started = time.monotonic()
            try:
                connection.open()
            except ConnectionError as error:
                if not pause:
                    raise ConnectionError(
                        f"cannot connect to {connection.address}: {error}"
                    ) from None
                self._say_once(f"cannot connect to {connection.address}, and will retry: {error}")
            else:
                self._said.clear()
                self._listen()
            # Two clients with one id throw each other out, and must not do so at full speed.
            lasted = time.monotonic() - started > 2 * _LONGEST_RETRY_SECONDS
            longer = min(2 * pause, _LONGEST_RETRY_SECONDS)
            pause = longer if pause and not lasted else _FIRST_RETRY_SECONDS

    def _listen(self) -> None:
        connection = self._connection
        self._subscribe()
        while connection.is_open and not self._leaving.is_set():
            if self._inbox.is_full:
                connection.wait(0.0)
                self._leaving.wait(_QUIET_SECONDS)
            elif self._receive():
                self._accept()
            elif self._subscribed:
                self._judge_backlog()
                self._backlog = None
        if connection.is_open:
            self._say_farewell()
            return
        reason = connection.reason or (
            f"it gave no reason; if it is up, another client may have the id {connection.client_id}"
        )
        if not (self._subscribed or self.topic):
            raise ConnectionError(f"{connection.address} hung up on the subscription: {reason}")
        self._notes.append(f"lost the connection to {connection.address}: {reason}")

    def _subscribe(self) -> None:
        connection, topic = self._connection, self._connection.address.topic
        client = connection.client
        client.on_message = lambda _, __, message: self._received.append(message)
        client.on_subscribe = self._on_subscribe
        self._subscribed, self._backlog = False, 0 if connection.session_present else None
        if not connection.session_present:
            self._inbox.forget_receipts()
            if self.topic:
                self._notes.append(
                    f"{connection.address} has no session for this watch: "
                    "any messages published while it was away are lost"
                )
        self._expected_again = self._inbox.expected_again()
        if self.topic not in ("", topic):
            client.unsubscribe(self.topic)
        if connection.is_version_5:
            fresh_only = SubscribeOptions.RETAIN_DO_NOT_SEND
            client.subscribe(topic, options=SubscribeOptions(qos=1, retainHandling=fresh_only))
        else:
            client.subscribe(topic, qos=1)

    def _on_subscribe(self, _: Any, __: Any, ___: Any, reasons: Any, properties: Any) -> None:
        address = self._connection.address
        if reasons[0].is_failure:
            reason = in_brokers_words(reasons[0], properties)
            raise ConnectionError(f"{address} refused the subscription: {reason}")
        self._subscribed, self.topic = True, address.topic
        self._notes.append(f"subscribed to {address.topic} at {address}")
        # Mosquitto has sent its whole queue by now, and a busy topic may never have a lull.
        self._judge_backlog()

    def _receive(self) -> bool:
        """Read the messages that have come, and say whether anything had."""
        if not self._connection.wait(_QUIET_SECONDS):
            return False
        received, size = self._received, 0
        while len(received) < _MOST_MESSAGES_AT_ONCE and size < BLOCK_SIZE:
            before = len(received)
            self._connection.read()
            if len(received) == before:
                break
            size += len(received[-1].payload)
            if self._backlog is not None:
                self._backlog += not received[-1].retain
        return True

    def _accept(self) -> None:
        received, self._received = self._received, []
        # A retained message is the broker's memory of an old reading.
        fresh = [self._as_new(message) for message in received if not message.retain]
        if messages := [message for message in fresh if message]:
            self._inbox.put(messages, time.time())
        self._connection.acknowledge(received)

    def _as_new(self, message: paho.MQTTMessage) -> Message | None:
        topic, payload = message.topic, bytes(message.payload)
        mark = receipt(message.mid, topic, payload) if message.qos else 0
        if message.dup and mark in self._expected_again:
            return None
        if not message.qos and self._connection.durable:
            self._say_once(
                "some messages come at QoS 0, and a broker drops those while the watch is away: "
                "publish at QoS 1, or set queue_qos0_messages in Mosquitto"
            )
        return Message(topic, payload.decode("latin-1"), mark)

    def _judge_backlog(self) -> None:
        if self._backlog is not None and self._backlog in _FULL_QUEUE:
            self._notes.append(
                f"{self._connection.address} had kept {self._backlog:,} messages, about the limit "
                "that brokers have by default, so more were probably lost while the watch was "
                "away: raise max_queued_messages (Mosquitto) or max_mqueue_len (EMQX)"
            )
            self._backlog = None

    def _say_farewell(self) -> None:
        """Take what is on its way, and then see the acknowledgements arrive."""
        if self._round_trip(taking=True) and self._round_trip(taking=False):
            self._inbox.forget_receipts()

    def _round_trip(self, taking: bool) -> bool:
        """The answer to a request shows that all before it has arrived, in both directions."""
        connection, answered = self._connection, threading.Event()
        connection.client.on_unsubscribe = lambda *_: answered.set()
        connection.client.unsubscribe(f"{connection.client_id}/none")
        deadline = time.monotonic() + _FAREWELL_SECONDS
        while connection.is_open and not answered.is_set() and time.monotonic() < deadline:
            self._receive()
            if not taking:
                # Left unacknowledged, the others come again.
                self._received = [message for message in self._received if not message.qos]
            self._accept()
        return answered.is_set()

    def _say_once(self, note: str) -> None:
        if note not in self._said:
            self._said.add(note)
            self._notes.append(note)
