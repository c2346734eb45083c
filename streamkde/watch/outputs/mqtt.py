"""`--publish`: events, and a retained state for each sensor, on an MQTT broker."""

import json
import math
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from streamkde.feeds.live.mqtt.connection import ANSWER_SECONDS, Connection, in_brokers_words
from streamkde.models.monitor.wording import stamp
from streamkde.watch.outputs.board import Board, SensorState
from streamkde.watch.outputs.courier import IDLE_SECONDS, Courier
from streamkde.watch.outputs.home_assistant import announcements
from streamkde.watch.outputs.topics import Topics

STATE_SECONDS = 5.0
# The will of a watch that lost power may come after its successor has said that it is online.
_ONLINE_SECONDS = 30.0
# As many as Mosquitto allows. States take half at most.
_IN_FLIGHT = 20


class MqttPublisher(Courier):
    """All goes at QoS 1, and counts as accepted once the broker has acknowledged it."""

    def __init__(self, connection: Connection, topics: Topics, board: Board):
        address = f"{connection.address}/{topics.root}"
        super().__init__("publish", address, address)
        self._connection, self._topics, self._board = connection, topics, board
        connection.will = topics.status, "offline"
        self._sent: dict[str | None, tuple[SensorState, float]] = {}
        self._retained: Iterator[tuple[str, str]] = iter(())
        self._online_at = -math.inf
        self._finishing = self._finished = False

    @property
    def is_busy(self) -> bool:
        return super().is_busy or not self._finished

    def finish(self) -> None:
        self._finishing = True

    def _deliver(self) -> None:
        connection = self._connection
        if not connection.is_open:
            connection.open()
            # The broker may have restarted, and forgotten what it retained.
            self._sent, self._online_at, self._retained = {}, -math.inf, self._changes()
        retained = list(islice(self._retained, _IN_FLIGHT // 2))
        events = self.outbox.first(_IN_FLIGHT - len(retained), 0.0 if retained else IDLE_SECONDS)
        self._send(events, retained)
        if not retained:
            self._all_is_well()
            self._retained = self._changes()
        elif not self._pause:
            # A broker that hangs up on some state would otherwise seem to make progress for ever.
            self.answered_at = time.monotonic()
        if connection.wait(0.0):
            connection.read()
        self._check_connection()

    def _leave(self) -> None:
        if self._connection.is_open:
            self._connection.client.publish(self._topics.status, "offline", qos=1, retain=True)
            # Closing with the answer unread would reset the connection, and might lose the message.
            if self._connection.wait(2 * IDLE_SECONDS):
                self._connection.read()
        self._connection.close()

    def _changes(self) -> Iterator[tuple[str, str]]:
        """One round of the retained messages that are due."""
        is_last, now, is_idle = self._finishing, time.monotonic(), True
        if now > self._online_at + _ONLINE_SECONDS:
            self._online_at, is_idle = now, False
            yield self._topics.status, "online"
        for key, state in self._board.states().items():
            old, sent_at = self._sent.get(key, (None, -math.inf))
            is_news = old is None or (old.alarm, old.silent) != (state.alarm, state.silent)
            if state is old or not (is_news or is_last or now > sent_at + STATE_SECONDS):
                continue
            if self._topics.discovery and (not old or old.columns.keys() != state.columns.keys()):
                yield from announcements(self._topics, key, state.columns)
            self._sent[key], is_idle = (state, now), False
            yield self._topics.state(key), _as_json(key, state)
        self._finished = is_last and is_idle

    def _send(self, events: list[tuple[str, str]], retained: list[tuple[str, str]]) -> None:
        connection, client = self._connection, self._connection.client
        # By packet number, each event's id.
        unanswered: dict[int, str | None] = {}

        def on_answer(_: Any, __: Any, number: int, reason: Any, properties: Any) -> None:
            if reason.is_failure:
                self._say_once(f"it refuses some messages: {in_brokers_words(reason, properties)}")
            if name := unanswered.pop(number, None):
                self._settle(name, accepted=not reason.is_failure)

        client.on_publish = on_answer
        with connection.together():
            for name, text in events:
                unanswered[client.publish(self._topics.events, text, qos=1).mid] = name
            for topic, text in retained:
                unanswered[client.publish(topic, text, qos=1, retain=True).mid] = None
        deadline = time.monotonic() + ANSWER_SECONDS
        while unanswered:
            self._check_connection()
            if time.monotonic() > deadline:
                connection.abandon()
                raise ConnectionError("no acknowledgement")
            if connection.wait(IDLE_SECONDS):
                connection.read()

    def _check_connection(self) -> None:
        if not self._connection.is_open:
            raise ConnectionError(self._connection.reason or "lost the connection")


def _as_json(key: str | None, state: SensorState) -> str:
    heard = None if state.heard_at is None else stamp(state.heard_at)
    summary = {"alarm": state.alarm, "silent": state.silent, "readings": state.readings}
    return json.dumps(_finite({"sensor": key, "time": heard, **summary, "columns": state.columns}))


def _finite(value: Any) -> Any:
    """JSON has no infinity."""
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    if isinstance(value, tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
