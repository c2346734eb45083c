"""A broker for one subscriber, with the limits and habits that Mosquitto does not have."""

import itertools
import select
import socket
import struct
import threading
import time
from collections import deque
from contextlib import suppress

CONNECT, CONNACK, PUBLISH, PUBACK = 1, 2, 3, 4
SUBSCRIBE, SUBACK, UNSUBSCRIBE, UNSUBACK, PINGREQ, PINGRESP, DISCONNECT = range(8, 15)
REASON_STRING = b"\x1f"


def packet(kind, body=b"", flags=0):
    length, size = b"", len(body)
    while size > 127:
        size, low = divmod(size, 128)
        length += bytes([low | 128])
    return bytes([kind << 4 | flags]) + length + bytes([size]) + body


def text(string):
    return struct.pack(">H", len(string.encode())) + string.encode()


def with_reason(code, words):
    properties = REASON_STRING + text(words)
    return bytes([code, len(properties)]) + properties


def split_packets(buffer):
    """Takes the whole packets out of a bytearray, as kinds and bodies."""
    while len(buffer) > 1:
        last = next((i for i in range(1, min(len(buffer), 5)) if buffer[i] < 128), None)
        if last is None:
            return
        end = last + 1 + sum((buffer[i] & 127) << 7 * (i - 1) for i in range(1, last + 1))
        if len(buffer) < end:
            return
        yield buffer[0] >> 4, bytes(buffer[last + 1 : end])
        del buffer[:end]


class MockBroker:
    """Sends `in_flight` messages ahead, whatever the client asks, and queues `queue` more.

    As in EMQX, a full queue drops its oldest. `version_5` is "yes", "refuse" or "hang up".
    """

    def __init__(self, in_flight=32, queue=1000, version_5="yes", reuses_ids=False):
        self._most_in_flight, self._version_5, self._reuses_ids = in_flight, version_5, reuses_ids
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        self.queue, self.in_flight = deque(maxlen=queue), {}
        self.acknowledged = self.dropped = self.longest = 0
        self.subscribed = self.deaf = self.mute = False
        self.version = self.refusal = self.subscription_refusal = None
        self.retained = []
        self.received = None  # a list, if what a client of version 3 publishes is to be taken
        self._ids = itertools.cycle(range(1, 65536))
        self._link, self._online, self._running = None, False, True
        self._lock = threading.RLock()
        self._thread = threading.Thread(target=self._serve)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._running = False
        self._thread.join()
        self._server.close()
        self.hang_up()

    def publish(self, messages):
        with self._lock:
            for message in messages:
                self.dropped += len(self.queue) == self.queue.maxlen
                self.queue.append(message)
            self._deliver()
            self.longest = max(self.longest, len(self.queue))

    def publish_steadily(self, messages, per_second):
        started, sent = time.monotonic(), 0
        while sent < len(messages):
            time.sleep(0.005)
            # A publisher that was held up itself does not flood the queue.
            due = min(int((time.monotonic() - started) * per_second), sent + 100)
            self.publish(messages[sent:due])
            sent = due

    def hang_up(self, reason=None):
        with self._lock:
            if reason:
                self._send(packet(DISCONNECT, with_reason(*reason)))
            if self._link:
                with suppress(OSError):
                    self._link.shutdown(socket.SHUT_RDWR)
            self._online = False

    def _serve(self):
        while self._running:
            if select.select([self._server], [], [], 0.02)[0]:
                with self._server.accept()[0] as self._link, suppress(OSError):
                    self._link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._converse()
                self._online = False

    def _converse(self):
        buffer = bytearray()
        while self._running:
            if select.select([self._link], [], [], 0.02)[0]:
                if not (data := self._link.recv(65536)):
                    return
                buffer += data
                with self._lock:
                    for kind, body in split_packets(buffer):
                        self._answer(kind, body)
                    self._deliver()

    def _answer(self, kind, body):
        if kind == CONNECT:
            self._connect(body)
        elif self.deaf:
            return
        elif kind == PUBACK:
            self.acknowledged += bool(self.in_flight.pop(int.from_bytes(body[:2]), None))
        elif kind == PUBLISH and self.received is not None:
            end = 2 + int.from_bytes(body[:2])
            self.received.append((body[2:end].decode(), body[end + 2 :].decode()))
            self._send(packet(PUBACK, body[end : end + 2]))
        elif kind == SUBSCRIBE and self.subscription_refusal:
            code = with_reason(*self.subscription_refusal)
            self._send(packet(SUBACK, body[:2] + code[1:] + code[:1]))
        elif kind == SUBSCRIBE:
            self._send(packet(SUBACK, body[:2] + self._no_properties + b"\1"))
            for topic, payload in self.retained:
                self._send(packet(PUBLISH, text(topic) + self._no_properties + payload.encode(), 1))
            self.subscribed = True
        elif kind == UNSUBSCRIBE:
            self._send(packet(UNSUBACK, body[:2] + 2 * self._no_properties))
        elif kind == PINGREQ:
            self._send(packet(PINGRESP))
        elif kind == DISCONNECT:
            self.hang_up()

    def _connect(self, body):
        self.version, clean = body[6], body[7] & 2
        self._no_properties = b"\0" if self.version == 5 else b""
        if self.version == 5 and self._version_5 != "yes":
            if self._version_5 == "refuse":
                self._send(packet(CONNACK, b"\0\1"))
            self.hang_up()
        elif self.refusal:
            self._send(packet(CONNACK, b"\0" + with_reason(*self.refusal)))
            self.hang_up()
        else:
            if clean:
                self.subscribed, self.in_flight = False, {}
            self._online, self.deaf, self.mute = True, False, False
            self._send(packet(CONNACK, bytes([self.subscribed, 0]) + self._no_properties))
            self._send(b"".join(self._publish(number, again=True) for number in self.in_flight))

    def _deliver(self):
        data = b""
        while self._online and self.queue and len(self.in_flight) < self._most_in_flight:
            ids = itertools.count(1) if self._reuses_ids else self._ids
            number = next(number for number in ids if number not in self.in_flight)
            self.in_flight[number] = self.queue.popleft()
            data += self._publish(number)
        self._send(data)

    def _publish(self, number, again=False):
        topic, payload = self.in_flight[number]
        body = text(topic) + struct.pack(">H", number) + self._no_properties + payload.encode()
        return packet(PUBLISH, body, 2 | 8 * again)

    def _send(self, data):
        if data and not self.mute:
            with suppress(OSError):
                self._link.sendall(data)
