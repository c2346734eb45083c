"""A connection to a broker: its address, TLS, credentials, protocol version and reasons."""

from __future__ import annotations

import os
import secrets
import select
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

USERNAME, PASSWORD = "STREAMKDE_MQTT_USERNAME", "STREAMKDE_MQTT_PASSWORD"
RECEIVE_MAXIMUM = 16_384
ANSWER_SECONDS = 15.0
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_DURABLE_SESSION_SECONDS = 7 * 86_400
_PASSING_SESSION_SECONDS = 600
_KEEPALIVE_SECONDS = 60
_HOLD_BACK = getattr(socket, "TCP_CORK", None)  # on Linux
_UNSUPPORTED_VERSION = 132
_BAD_CREDENTIALS = (134, 135)


@dataclass(frozen=True)
class Address:
    """A broker and a topic filter.

    >>> Address.of("mqtts://localhost/plant/#")
    Address(host='localhost', port=8883, topic='plant/#', secure=True)
    """

    host: str
    port: int
    topic: str
    secure: bool

    @classmethod
    def of(cls, url: str, role: str = "the source") -> Address:
        """Errors never quote the URL, which may hold a password."""
        scheme, _, rest = url.partition("://")
        # Split by hand: to a URL parser the wildcard # starts a fragment.
        authority, _, topic = rest.partition("/")
        if "@" in authority:
            raise ValueError(f"give credentials in {USERNAME} and {PASSWORD}, not in the URL")
        try:
            parts = urlsplit(f"//{authority}")
            host, port = parts.hostname, parts.port or _PORTS[scheme.lower()]
        except (KeyError, ValueError):
            host = None
        if not host or not topic or scheme.lower() not in _PORTS:
            raise ValueError(f"write {role} as mqtt://HOST[:PORT]/TOPIC, or mqtts:// for TLS")
        levels = topic.split("/")
        if "#" in levels[:-1] or any(len(level) > 1 and {"#", "+"} & {*level} for level in levels):
            raise ValueError("in a topic, + stands for one whole level and # for all the last ones")
        return cls(host, port, topic, scheme.lower() == "mqtts")

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Certificates:
    """PEM files for TLS: an authority to trust, and our own certificate and key."""

    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None

    def context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise ValueError(f"--ca-file {self.ca_file}: {error}") from None
        if self.ca_file:
            # Python 3.13 asks for extensions that home-made authorities seldom have.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self.cert_file:
            try:
                context.load_cert_chain(self.cert_file, self.key_file)
            except OSError as error:
                raise ValueError(
                    f"--cert-file {self.cert_file} and --key-file {self.key_file or '(not given)'} "
                    f"must hold a certificate and its key, as PEM: {error}"
                ) from None
        elif self.key_file:
            raise ValueError("--key-file needs --cert-file")
        return context


def new_client_id() -> str:
    # Brokers must take ids of up to 23 letters and digits.
    return f"streamkde{secrets.token_hex(7)}"


class Connection:
    """Speaks MQTT 5, or 3.1.1 to a broker without it. All calls must come from one thread.

    The broker keeps a `durable` session for a week after `close`. Each `open` makes a new
    `client`, whose messages must be acknowledged by hand. `suffix` ends the names of the variables
    that hold this broker's credentials.
    """

    client: paho.Client

    def __init__(
        self,
        address: Address,
        certificates: Certificates,
        client_id: str,
        durable: bool,
        suffix: str = "",
    ):
        self.address, self.client_id, self.durable = address, client_id, durable
        self.will: tuple[str, str] | None = None  # for the broker to retain if we vanish
        self._certificates = certificates
        self._variables = USERNAME + suffix, PASSWORD + suffix
        self._tls = certificates.context() if address.secure else None
        self._versions = [paho.MQTTv5, paho.MQTTv311]
        self.is_open = self.has_opened = self.session_present = False
        self.reason = ""  # the broker's own, for refusing or ending the connection
        self._socket_error = ""
        self._may_lack_version = False

    @property
    def is_version_5(self) -> bool:
        return self._versions[0] == paho.MQTTv5

    def open(self) -> None:
        """Connect, or raise `ConnectionError` with the cause."""
        for version in self._versions:
            self._attempt(version)
            if self.is_open:
                self._versions, self.has_opened = [version], True
                return
            if not self._may_lack_version:
                break
        raise ConnectionError(self.reason or self._guess_reason())

    def wait(self, timeout: float) -> bool:
        """Send what is due, and say whether there is something to `read` within `timeout`."""
        client = self.client
        client.loop_misc()
        if client.want_write():
            client.loop_write()
        link: Any = client.socket()
        if link is None:
            return False
        decrypted = isinstance(link, ssl.SSLSocket) and link.pending()
        return bool(decrypted or select.select([link], [], [], timeout)[0])

    def read(self) -> None:
        """Hand at most one packet to the client's callbacks."""
        self.client.loop_read()

    @contextmanager
    def together(self) -> Iterator[None]:
        """Send in one go, as a packet for each message would wake the broker each time."""
        link = self.client.socket()
        _set_option(link, _HOLD_BACK, True)
        try:
            yield
        finally:
            _set_option(link, _HOLD_BACK, False)

    def acknowledge(self, messages: list[paho.MQTTMessage]) -> None:
        with self.together():
            for message in messages:
                if self.is_open:
                    self.client.ack(message.mid, message.qos)

    def close(self) -> None:
        if self.is_open:
            ends_session = self.is_version_5 and not self.durable
            ending = _session(PacketTypes.DISCONNECT, 0) if ends_session else None
            self.client.disconnect(properties=ending)
            self.is_open = False

    def abandon(self) -> None:
        """Hang up on a broker that does not answer."""
        self.is_open = False
        if link := self.client.socket():
            link.close()

    def _attempt(self, version: MQTTProtocolVersion) -> None:
        self.reason = self._socket_error = ""
        # Some old brokers hang up on a newer version without a word.
        self._may_lack_version = True
        client = self.client = self._new_client(version)
        options: dict[str, Any] = {}
        if version == paho.MQTTv5:
            seconds = _DURABLE_SESSION_SECONDS if self.durable else _PASSING_SESSION_SECONDS
            properties = _session(PacketTypes.CONNECT, seconds)
            properties.ReceiveMaximum = RECEIVE_MAXIMUM
            options = {"clean_start": False, "properties": properties}
        try:
            client.connect(self.address.host, self.address.port, _KEEPALIVE_SECONDS, **options)
        except ssl.SSLCertVerificationError as error:
            ca_file = self._certificates.ca_file
            advice = f" by {ca_file}" if ca_file else "; name a private authority with --ca-file"
            raise ConnectionError(
                f"its certificate is not trusted{advice} ({error.verify_message})"
            ) from None
        except (ssl.SSLError, ConnectionResetError) as error:
            self._socket_error, self._may_lack_version = str(error), False
            return
        except OSError as error:
            raise ConnectionError(str(error)) from None
        deadline = time.monotonic() + ANSWER_SECONDS
        while client.socket() and not self.is_open and time.monotonic() < deadline:
            if self.wait(0.1):
                self.read()
        client.on_log = None
        if not self.is_open:
            self.abandon()

    def _new_client(self, version: MQTTProtocolVersion) -> paho.Client:
        client = paho.Client(
            CallbackAPIVersion.VERSION2,
            self.client_id,
            # A session of version 3.1.1 never expires, so only one that is resumed may be left.
            clean_session=None if version == paho.MQTTv5 else not self.durable,
            protocol=version,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        username, password = map(os.environ.get, self._variables)
        if username:
            client.username_pw_set(username, password)
        if self.will:
            client.will_set(*self.will, qos=1, retain=True)
        if self._tls:
            client.tls_set_context(self._tls)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_socket_open, client.on_log = _send_at_once, self._on_log
        return client

    def _guess_reason(self) -> str:
        if not self._tls:
            advice = "a TLS port needs mqtts://"
        elif self._certificates.cert_file:
            advice = "it may not accept --cert-file, or this may be no TLS port"
        else:
            advice = "it may want a client certificate (--cert-file), or this may be no TLS port"
        return f"{self._socket_error or 'no MQTT answer'}; {advice}"

    def _on_connect(self, _: Any, __: Any, flags: Any, reason: Any, properties: Any) -> None:
        self.is_open, self.session_present = not reason.is_failure, flags.session_present
        self._may_lack_version = reason.value == _UNSUPPORTED_VERSION
        if reason.is_failure:
            hint = (
                f" (see {' and '.join(self._variables)})"
                if reason.value in _BAD_CREDENTIALS
                else ""
            )
            self.reason = in_brokers_words(reason, properties) + hint

    def _on_disconnect(self, _: Any, __: Any, flags: Any, reason: Any, properties: Any) -> None:
        self.is_open = False
        if flags.is_disconnect_packet_from_server:
            self.reason = in_brokers_words(reason, properties)

    def _on_log(self, _: Any, __: Any, level: int, text: str) -> None:
        # Only here does paho tell of a TLS alert, such as "certificate required".
        if level == paho.MQTT_LOG_ERR:
            self._socket_error = text


def in_brokers_words(reason: Any, properties: Any) -> str:
    detail = getattr(properties, "ReasonString", "")
    return f"{reason}: {detail}" if detail else str(reason)


def _send_at_once(_: Any, __: Any, link: Any) -> None:
    # Acknowledgements are small, and the broker is waiting for them.
    _set_option(link, socket.TCP_NODELAY, True)


def _set_option(link: Any, option: int | None, is_on: bool) -> None:
    if link is not None and option is not None:
        with suppress(OSError):
            link.setsockopt(socket.IPPROTO_TCP, option, is_on)


def _session(packet: int, seconds: int) -> Properties:
    properties = Properties(packet)  # type: ignore[no-untyped-call]
    properties.SessionExpiryInterval = seconds
    return properties
