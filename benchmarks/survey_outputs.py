"""The survey's rows for the outputs of `watch`, beside the bare library call that each makes.

The receivers are started here, on 127.0.0.1.
"""

import atexit
import contextlib
import hashlib
import http.client
import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import paho.mqtt.client as paho
from prometheus_client import CollectorRegistry, Gauge, generate_latest

import streamkde as sk
from benchmarks import checks, floors
from benchmarks.entrants import at_once, versus
from benchmarks.measure import Contest, Row
from benchmarks.streams import readings, scratch
from examples.live_sensors import MOSQUITTO, Broker
from streamkde.feeds.live.mqtt import connection as mqtt
from streamkde.watch.events import of_sensor
from streamkde.watch.outputs.board import Board
from streamkde.watch.outputs.mqtt import MqttPublisher
from streamkde.watch.outputs.prometheus import PrometheusExporter
from streamkde.watch.outputs.stream import EventFile
from streamkde.watch.outputs.topics import Topics
from streamkde.watch.outputs.webhook import Webhook

HOST, EVENTS, PATIENCE_SECONDS = "127.0.0.1", 300, 20

# What is left open until the run ends.
held = contextlib.ExitStack()
atexit.register(held.close)


def _monitor():
    monitor = sk.Monitor()
    monitor.learn_many(readings("normal", 300), range(300))
    return monitor


def _events():
    alarm = _monitor().update(50.0, 300)
    return [of_sensor(f"s{number}", alarm, 300.0)[0] for number in range(EVENTS)]


def _board(sensors):
    board = Board(SimpleNamespace(sensors=sensors, heard_at={}))
    board.update_all()
    return board


def _encoding(events):
    return floors.floor("encoding the events", lambda: list(map(json.dumps, events)))


def _all_came(events):
    def check(*answers):
        for texts in answers:
            came = [json.loads(text) for text in texts]
            sent = json.loads(json.dumps(events))
            wrong = sum(not one.items() <= got.items() for one, got in zip(sent, came, strict=True))
            checks.require(wrong, 0, "the events differ")

    return check


def _wait_until(is_done):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_done():
        checks.require(time.monotonic() - deadline, 0, "the delivery is late")
        time.sleep(0.0001)


class Inbox(list):
    """What a receiver has had. Polling it would take the interpreter from the sender's thread."""

    def __init__(self):
        self._full = threading.Event()

    def put(self, text):
        self.append(text)
        if len(self) == EVENTS:
            self._full.set()

    def emptied(self):
        checks.holds(self._full.wait(PATIENCE_SECONDS), "the delivery is in time")
        self._full.clear()
        return [self.pop(0) for _ in range(EVENTS)]


def _deliver(courier, events, inbox):
    courier.write(events)
    texts = inbox.emptied()
    _wait_until(lambda: courier.outbox.is_idle)
    return texts


def _with_ids(events):
    """A receiver can tell a repeat by its id, which is a hash of the contents."""
    for text in map(json.dumps, events):
        name = hashlib.sha256(text.encode()).hexdigest()[:32]
        yield name, f'{text[:-1]}, "id": "{name}"}}'


def to_a_file(name):
    events, path = _events(), scratch() / "events.jsonl"

    def ours():
        path.unlink(missing_ok=True)
        output, left = EventFile(str(path)), events
        while left:
            left = left[output.write(left) :]
        output.close()
        return path.read_text().splitlines()

    def bare():
        path.unlink(missing_ok=True)
        with path.open("a") as file:
            file.writelines(json.dumps(event) + "\n" for event in events)
        return path.read_text().splitlines()

    settings = {
        "steps": EVENTS,
        "target": 1,
        "check": _all_came(events),
        "floor": _encoding(events),
    }
    return versus(name, ours, "json.dumps and writelines", bare, **settings)


def to_a_webhook(name):
    events, bodies = _events(), Inbox()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.put(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response_only(204)
            self.end_headers()

    server = held.enter_context(HTTPServer((HOST, 0), Receiver))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    held.callback(server.shutdown)
    os.environ["no_proxy"] = HOST
    webhook = held.enter_context(contextlib.closing(Webhook(f"http://{HOST}:{server.server_port}")))
    webhook.open()

    def post(text, headers):
        with contextlib.closing(http.client.HTTPConnection(HOST, server.server_port)) as link:
            link.request("POST", "/", text.encode(), headers)
            link.getresponse().read()

    def ours():
        return _deliver(webhook, events, bodies)

    def bare():
        for event in events:
            post(json.dumps(event), {})
        return bodies.emptied()

    def with_ids():
        for key, text in _with_ids(events):
            post(text, {"Content-Type": "application/json", "Idempotency-Key": key})
        return bodies.emptied()

    floor = floors.floor("the bare posts, with their ids and type", with_ids)
    settings = {"steps": EVENTS, "target": 1, "check": _all_came(events), "floor": floor}
    return versus(name, ours, "http.client", bare, **settings)


def to_a_broker(name):
    """Both wait for every acknowledgement, and for a subscriber to have every event."""
    events, payloads, subscribed = _events(), Inbox(), threading.Event()
    broker = held.enter_context(Broker(scratch(), "allow_anonymous true\nset_tcp_nodelay true"))
    subscriber, client = (paho.Client(paho.CallbackAPIVersion.VERSION2) for _ in range(2))
    subscriber.on_message = lambda _, __, message: payloads.put(message.payload)
    subscriber.on_subscribe = lambda *_: subscribed.set()
    for one in (subscriber, client):
        one.connect(HOST, broker.port)
        one.loop_start()
        held.callback(one.disconnect)
    topics = Topics("alarms")
    subscriber.subscribe(topics.events)
    _wait_until(subscribed.is_set)
    address = mqtt.Address.of(f"mqtt://{HOST}:{broker.port}/{topics.root}")
    link = mqtt.Connection(address, mqtt.Certificates(None, None, None), "ours", durable=False)
    publisher = held.enter_context(contextlib.closing(MqttPublisher(link, topics, _board({}))))
    publisher.open()

    def publish(texts):
        sent = [client.publish(topics.events, text, qos=1) for text in texts]
        sent[-1].wait_for_publish(PATIENCE_SECONDS)
        return payloads.emptied()

    def ours():
        return _deliver(publisher, events, payloads)

    def bare():
        return publish(map(json.dumps, events))

    floor = floors.floor(
        "the bare messages, with their ids", lambda: publish(text for _, text in _with_ids(events))
    )
    settings = {"steps": EVENTS, "target": 1, "check": _all_came(events), "floor": floor}
    return versus(name, ours, "paho-mqtt", bare, **settings)


def scraping(name, sensors):
    """The peer is the same series, as the client library's own gauges, set beforehand."""
    board = _board(dict.fromkeys((f"s{number}" for number in range(sensors)), _monitor()))
    exporter, ours, theirs = (
        PrometheusExporter("0", board),
        CollectorRegistry(),
        CollectorRegistry(),
    )
    ours.register(exporter)
    families = list(exporter.collect())
    for family in families:
        first = family.samples[0]
        gauge = Gauge(first.name, family.documentation, first.labels, registry=theirs)
        for sample in family.samples:
            gauge.labels(**sample.labels).set(sample.value)

    def check(*pages):
        for page in pages:
            lines = page.decode().splitlines()
            counts = [line.split()[-1] for line in lines if line.startswith("streamkde_readings")]
            checks.agree(counts, [300] * sensors)

    ready = SimpleNamespace(collect=lambda: families)
    return Contest(
        name,
        at_once(lambda: generate_latest(ours)),
        "prometheus_client gauges",
        at_once(lambda: generate_latest(theirs)),
        target=1,
        check=check,
        floor=floors.floor("writing the text", lambda: generate_latest(ready)),
    )


def outputs():
    yield Row(f"watch --output: each of {EVENTS} events", to_a_file)
    yield Row(f"watch --webhook: each of {EVENTS} events", to_a_webhook)
    if MOSQUITTO:
        yield Row(f"watch --publish: each of {EVENTS} events", to_a_broker)
    yield Row("watch --prometheus: a scrape of 1,000 sensors", scraping, 1000)
