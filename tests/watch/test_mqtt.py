import shutil
import ssl
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

import streamkde as sk
from tests.watch.mock_broker import MockBroker
from tests.watch.running import Fork, events_of, invoke, learned, normal, until

pytest.importorskip("paho.mqtt")

from streamkde.feeds import LineReader
from streamkde.feeds.live.mqtt.connection import PASSWORD, USERNAME, Address, Certificates
from streamkde.feeds.live.mqtt.feed import MqttFeed

SECRET = "correct-horse"


def source_of(broker, scheme="mqtt"):
    return f"{scheme}://127.0.0.1:{broker.port}/plant/#"


def subscribe(broker, journal=None, position=None, scheme="mqtt", client_id=None, **files):
    address = Address.of(source_of(broker, scheme))
    feed = MqttFeed(LineReader(), address, Certificates(**files), journal, client_id)
    feed.open(position or {})
    return closing(feed)


def noted(feed, words):
    """Polls until a remark has the words, and returns the readings that came meanwhile."""
    values = []

    def has_come():
        values.extend(record.values["value"] for record in feed.poll(0.02))
        return any(words in note for note in feed.notes)

    until(has_come, 30)
    return values


def watch_on(broker, folder):
    """A subscribed watch that saves only when it stops."""
    saving = "--checkpoint", folder / "c.skde", "--checkpoint-every=1h"
    watch = Fork(folder, source_of(broker), *saving)
    until(lambda: watch.said("subscribed"))
    return watch


def mark_the_end(broker, watch):
    """Waits until the watch has come to a message that is sent now."""
    before = len(watch.events("malformed"))
    send(broker, ["end"])
    until(lambda: len(watch.events("malformed")) > before)


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal"


def receive(feed, last):
    values = []
    until(lambda: values.extend(r.values["value"] for r in feed.poll(0.05)) or last in values)
    return values


def send(broker, numbers):
    broker.publish(("plant/a", str(n)) for n in numbers)


@pytest.mark.parametrize("torn", [b"", b'[99, 1.5, [["plant/a", "7'])
def test_what_was_not_committed_comes_again_with_its_time_of_arrival(broker, journal, torn):
    with subscribe(broker, journal) as feed:
        noted(feed, "subscribed")
        send(broker, range(1500))
        assert receive(feed, 1499) == list(range(1500))
        position = feed.position()
        feed.commit()
        send(broker, range(1500, 3000))
        receive(feed, 2999)
    closed_at = time.time()
    journal.write_bytes(journal.read_bytes() + torn)
    send(broker, [3000])
    with subscribe(broker, journal, position) as again:
        first = [record.values["value"] for record in again.poll(0)]
        assert first and closed_at - 60 < again.arrival < closed_at
        assert first + ([] if 3000 in first else receive(again, 3000)) == list(range(1500, 3001))


def test_a_damaged_journal_is_refused_and_another_watchs_ignored(journal):
    with MockBroker() as broker:
        with subscribe(broker, journal) as feed:
            position = feed.position()
            send(broker, [1])
            receive(feed, 1)
        whole = journal.read_bytes()
        journal.write_bytes(b"?" + whole)
        with pytest.raises(ValueError, match="journal is damaged"):
            subscribe(broker, journal, position)
        journal.write_bytes(whole)
        with subscribe(broker, journal, position | {"journal": "another"}) as other:
            send(broker, [2])
            assert receive(other, 2) == [2]


@pytest.mark.parametrize(("in_flight", "version_5"), [(32, "yes"), (1, "refuse"), (100, "hang up")])
def test_all_is_learned_whatever_the_broker_lets_be_in_flight(tmp_path, in_flight, version_5):
    with MockBroker(in_flight, version_5=version_5) as broker, watch_on(broker, tmp_path) as watch:
        for _ in range(3):
            send(broker, normal(600))
            until(lambda: not (broker.queue or broker.in_flight))
        watch.stop()
    assert learned(tmp_path / "c.skde") == 1800 and not broker.dropped
    assert broker.version == (5 if version_5 == "yes" else 4)
    assert not list(tmp_path.glob("*.journal*"))


def test_messages_are_acknowledged_while_the_watch_is_busy(journal):
    with MockBroker() as broker, subscribe(broker, journal) as feed:
        noted(feed, "subscribed")
        send(broker, range(500))
        until(lambda: broker.acknowledged == 500)
        assert receive(feed, 499) == list(range(500))


def test_a_kill_behind_a_default_queue_loses_nothing(tmp_path, make_broker):
    with make_broker(queue=1000) as broker:
        with watch_on(broker, tmp_path) as watch:
            send(broker, normal(5000))
            mark_the_end(broker, watch)
        assert learned(tmp_path / "c.skde") == 0
        send(broker, normal(500))
        with watch_on(broker, tmp_path) as watch:
            watch.stop()
    assert learned(tmp_path / "c.skde") == 5500
    assert "probably lost" not in watch.err.read_text()


def test_stopping_the_broker_and_then_the_watch_teaches_nothing_twice(tmp_path, broker):
    with watch_on(broker, tmp_path) as watch:
        send(broker, normal(3000))
        broker.stop()
        until(lambda: watch.events("disconnected"))
        watch.stop()
    broker.start()
    with watch_on(broker, tmp_path) as watch:
        mark_the_end(broker, watch)
        watch.stop()
    assert learned(tmp_path / "c.skde") == 3000


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_messages_whose_acknowledgements_were_lost_are_learned_once(tmp_path, ending):
    with MockBroker() as broker:
        with watch_on(broker, tmp_path) as watch:
            broker.deaf = True
            send(broker, [5] * 20)
            mark_the_end(broker, watch)
            broker.hang_up()
            getattr(watch, ending)()
        send(broker, [5] * 10)
        with watch_on(broker, tmp_path) as watch:
            until(lambda: broker.acknowledged == 31)
            watch.stop()
    assert learned(tmp_path / "c.skde") == 30


def test_an_equal_reading_under_a_reused_id_is_not_taken_for_a_repeat(journal):
    with MockBroker(reuses_ids=True) as broker, subscribe(broker, journal) as feed:
        for count, value in enumerate([4, 5], 1):
            send(broker, [value])
            receive(feed, value)
            until(lambda count=count: broker.acknowledged == count)
        broker.mute = True
        send(broker, [5, 6])
        broker.hang_up()
        assert receive(feed, 6) == [5, 6]


@pytest.mark.parametrize(("sent", "warned"), [(1400, True), (600, False)])
@pytest.mark.parametrize("mosquitto", [True, False])
def test_a_full_queue_is_remarked_on(make_broker, journal, mosquitto, sent, warned):
    with make_broker(queue=1000) if mosquitto else MockBroker() as broker:
        with subscribe(broker, journal) as feed:
            noted(feed, "subscribed")
        send(broker, range(sent))
        with subscribe(broker, journal, feed.position()) as feed:
            receive(feed, (min(sent, 1000) if mosquitto else sent) - 1)
            if warned:
                noted(feed, "raise max_queued_messages")
        assert sum("probably lost" in note for note in feed.notes) == warned


def test_qos_0_is_learned_and_remarked_on(broker, journal):
    with subscribe(broker, journal) as feed:
        noted(feed, "subscribed")
        broker.publish([("plant/a", "1"), ("plant/b", "2")], qos=0)
        assert receive(feed, 2) == [1, 2]
    (note,) = [note for note in feed.notes if "QoS 0" in note]
    assert "while the watch is away" in note and "queue_qos0_messages" in note


def test_a_retained_message_is_no_fresh_reading(broker):
    from paho.mqtt.publish import single

    def retain(value):
        single("plant/a", value, qos=1, retain=True, hostname="127.0.0.1", port=broker.port)

    retain(1)
    with subscribe(broker) as feed:
        early = noted(feed, "subscribed")
        retain(2)
        assert early + receive(feed, 2) == [2]


def test_nor_is_it_in_version_3():
    with MockBroker(version_5="refuse") as broker, subscribe(broker) as feed:
        broker.retained = [("plant/a", "1")]
        early = noted(feed, "subscribed")
        send(broker, [2])
        assert early + receive(feed, 2) == [2]


def test_the_brokers_keepalive_is_honoured(make_broker, monkeypatch):
    settings = "allow_anonymous true\nmax_keepalive 10\nlog_type debug"
    with make_broker(settings) as broker, subscribe(broker) as feed:
        noted(feed, "subscribed")
        # Mosquitto allows no shorter one, and hangs up after one and a half.
        monkeypatch.setattr("paho.mqtt.client.time_func", lambda: time.monotonic() + 10)
        until(lambda: "PINGREQ" in broker.log.read_text(), 5)
        assert feed.connected and len(feed.notes) == 1


def test_a_second_client_with_our_id_is_named(broker):
    with subscribe(broker, client_id="one") as feed, subscribe(broker, client_id="one") as rival:
        noted(feed, "subscribed")
        rival.poll(0)
        noted(feed, "lost the connection")
    # Only newer Mosquittos give the reason.
    assert "Session taken over" in feed.notes[1] or "may have the id one" in feed.notes[1]


def test_the_brokers_own_reasons_are_passed_on_without_escape_codes(tmp_path):
    with MockBroker() as broker:
        with watch_on(broker, tmp_path) as watch:
            broker.hang_up((0x8E, "by \x1b[2Jnode 7"))
            until(lambda: watch.said("Session taken over: by \\x1b[2Jnode 7"))
        broker.subscription_refusal = 0x87, "not your plant"
        result = invoke(source_of(broker))
        assert result.exit_code == 2 and "Not authorized: not your plant" in result.stderr
        broker.refusal = 0x97, "too many \x1b[2Jclients"
        result = invoke(source_of(broker))
        assert result.exit_code == 2 and "Quota exceeded: too many \\x1b[2Jcl" in result.stderr


@pytest.mark.parametrize("remembers", [True, False])
def test_the_watch_reconnects_after_a_broker_restart(tmp_path, broker, remembers):
    source, checkpoint = f"mqtt://127.0.0.1:{broker.port}/plant/#", tmp_path / "c.skde"
    with Fork(tmp_path, source, "--checkpoint", checkpoint, "--checkpoint-every=1h") as watch:
        until(lambda: watch.said("subscribed"))
        send(broker, [*normal(300), "offline"])
        until(lambda: watch.events("malformed"))
        broker.stop()
        until(lambda: watch.events("disconnected"))
        if not remembers:
            (tmp_path / "mosquitto.db").unlink()
        broker.start()
        broker.await_subscriber("plant/#", watch)
        send(broker, ['{"value": 99}'])
        until(lambda: [e for e in watch.events("alarm_start") if e["cause"] == "spike"])
        watch.terminate()
        assert watch.wait(60) == 0
    assert watch.events("reconnected") and watch.events()[-1]["sensor"] == "plant/a"
    assert learned(checkpoint) == 301
    assert ("has no session" in watch.err.read_text()) != remembers


@pytest.fixture
def guarded(tmp_path, make_broker, monkeypatch):
    """A broker behind TLS and a password, with a certificate for 127.0.0.1 only."""
    if not (shutil.which("openssl") and shutil.which("mosquitto_passwd")):
        pytest.skip("openssl or mosquitto_passwd is not installed")
    for command in (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem",
        f"mosquitto_passwd -b -c passwords watcher {SECRET}",
    ):
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setenv(USERNAME, "watcher")
    monkeypatch.setenv(PASSWORD, SECRET)
    files = {"certfile": "ca.pem", "keyfile": "key.pem", "password_file": "passwords"}
    with make_broker(
        "\n".join(f"{key} {tmp_path / name}" for key, name in files.items())
    ) as broker:
        yield broker


def test_tls_with_a_password(tmp_path, guarded):
    source, checkpoint = f"mqtts://127.0.0.1:{guarded.port}/plant/#", tmp_path / "c.skde"
    options = ["--ca-file", tmp_path / "ca.pem", "--checkpoint", checkpoint]
    with Fork(tmp_path, source, *options) as watch:
        until(lambda: watch.said("subscribed"))
        watch.terminate()
        assert watch.wait(60) == 0
    assert not any(SECRET.encode() in p.read_bytes() for p in (watch.out, watch.err, checkpoint))


@pytest.mark.parametrize(
    ("start", "trusted", "password", "cause"),
    [
        ("mqtts://127.0.0.1", False, SECRET, "is not trusted"),
        ("mqtts://localhost", True, SECRET, "mismatch"),
        ("mqtts://127.0.0.1", True, SECRET + "!", "Not authorized"),
        ("mqtt://127.0.0.1", False, SECRET, "cannot connect"),
        (f"mqtts://watcher:{SECRET}@127.0.0.1", True, SECRET, "not in the URL"),
        (f"mqtts://watcher:{SECRET}/x@127.0.0.1", True, SECRET, "write the source as"),
        ("tcp://127.0.0.1", False, SECRET, "write the source as"),
    ],
)
def test_a_refusal_names_its_cause_and_no_password(
    tmp_path, guarded, monkeypatch, start, trusted, password, cause
):
    monkeypatch.setenv(PASSWORD, password)
    trust = ["--ca-file", tmp_path / "ca.pem"] if trusted else []
    result = invoke(f"{start}:{guarded.port}/plant/#", *trust)
    assert result.exit_code == 2 and cause in result.stderr and SECRET not in result.output


def test_a_client_certificate_from_a_home_made_authority(tmp_path, mutual, monkeypatch):
    def as_in_python_3_13(create=ssl.create_default_context, **options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    monkeypatch.chdir(tmp_path)
    files = {"ca_file": "a.crt", "cert_file": "client.crt", "key_file": "client.key"}
    with subscribe(mutual, scheme="mqtts", **files) as feed:
        noted(feed, "subscribed")
    for options, cause in {
        "--ca-file=a.crt": "may want a client certificate",
        "--ca-file=a.crt --cert-file=b.crt --key-file=b.key": "may not accept --cert-file",
        "--ca-file=a.crt --cert-file=client.crt --key-file=b.key": "a certificate and its key",
        "--ca-file=a.crt --key-file=client.key": "needs --cert-file",
        "--ca-file=b.crt": "not trusted by b.crt",
    }.items():
        result = invoke(source_of(mutual, "mqtts"), *options.split())
        assert result.exit_code == 2 and cause in result.stderr
        assert "mqtts://" not in result.stderr and "with --ca-file" not in result.stderr


def test_the_example_finds_what_it_planted(make_broker):
    command = [sys.executable, "-m", "examples.live_sensors"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = {(event["event"], event["sensor"]) for event in events_of(output)}
    assert found >= {("alarm_start", "plant/boiler"), ("drift", "plant/pump")}
    assert ("silent", "plant/fan") in found and ("alarm_start", "plant/tank") not in found


@pytest.mark.parametrize(
    "released", sorted(Path(__file__).parents[1].glob("saved/version-*/watch-mqtt.skde"))
)
def test_a_released_checkpoint_resumes_its_session(tmp_path, broker, released):
    checkpoint = Path(shutil.copy(released, tmp_path))
    with subscribe(broker, tmp_path / "journal", sk.load(released)["feed"]) as session:
        noted(session, "subscribed")
    broker.publish(("plant/a", '{"celsius": 80.5}') for _ in range(50))
    options = "--checkpoint", checkpoint, "--checkpoint-every", "0.2s", "--column", "celsius"
    with Fork(tmp_path, f"mqtt://127.0.0.1:{broker.port}/plant/#", *options):
        until(lambda: learned(checkpoint) == 2150)
    assert sk.load(checkpoint)["sensors"]["plant/a"]["readings"] == 750
