import json
import re
import shutil
import ssl
import subprocess
from urllib.parse import unquote

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jinja2.sandbox import ImmutableSandboxedEnvironment

import streamkde as sk
from streamkde.watch.outputs.home_assistant import announcements
from streamkde.watch.outputs.topics import Topics
from tests.watch.mock_broker import MockBroker
from tests.watch.outputs.receivers import lines, listening, retained
from tests.watch.running import Fork, events_of, invoke, learned, normal, until

SECRET = "correct-horse"
# Of the keys that Home Assistant documents for its MQTT sensor and binary sensor.
DOCUMENTED = {"availability_topic", "device", "device_class", "name", "origin", "state_topic"}
DOCUMENTED |= {"unique_id", "value_template"}
names = st.text(st.characters(exclude_categories=()) | st.sampled_from("/+#%'\"\\{}"), min_size=1)


def url_of(broker, topic="out"):
    return f"mqtt://127.0.0.1:{broker.port}/{topic}"


def render(config, state):
    template = ImmutableSandboxedEnvironment().from_string(config["value_template"])
    return template.render(value_json=state)


def test_events_are_published_and_states_retained(broker, log):
    with listening(broker, "out/events") as messages:
        done = invoke(*log, "--publish", url_of(broker), "--publish", url_of(broker, "more/"))
        until(lambda: len(messages) == 3)
    events = [json.loads(message.payload) for message in messages]
    assert len({event.pop("id") for event in events}) == 3
    assert done.exit_code == 0 and events == events_of(done.stdout)
    kept = retained(broker)
    topics = ["status", "state/a", "state/b", "state/c"]
    assert set(kept) == {f"{root}/{topic}" for root in ("out", "more") for topic in topics}
    state = json.loads(kept["out/state/a"])
    assert (state["sensor"], state["alarm"], state["readings"]) == ("a", True, 600)
    assert state["columns"]["bar"]["value"] == 50 and kept["out/status"] == "offline"


def test_the_watch_never_reads_its_own_messages(tmp_path, broker, saving):
    options = "--publish", url_of(broker), "--home-assistant", "--silence=1h"
    with Fork(tmp_path, url_of(broker, "#"), *options, *saving) as watch:
        until(lambda: watch.said("subscribed"))
        with listening(broker, "out/#") as messages:
            broker.publish(("plant/a", str(x)) for x in [*normal(599), 1000])
            until(lambda: {"out/events", "out/state/plant/a"} <= {m.topic for m in messages})
        broker.publish([("out/stately", "1")])
        until(lambda: learned(saving[1]) >= 601)
        watch.stop()
    assert set(sk.load(saving[1])["sensors"]) == {"plant/a", "out/stately"}
    assert not watch.events("malformed") and watch.said("own topics are not read")


def test_a_broker_that_lost_everything_is_told_again_and_a_crash_shows(tmp_path, broker, log):
    with Fork(tmp_path, *log, "--follow", "--publish", url_of(broker)) as watch:
        until(lambda: "out/state/c" in retained(broker))
        broker.stop()
        (tmp_path / "mosquitto.db").unlink()
        until(lambda: watch.said("will retry"))
        broker.start()
        until(lambda: len(retained(broker)) == 4)
        assert retained(broker)["out/status"] == "online"
    until(lambda: retained(broker)["out/status"] == "offline")


def test_events_for_a_dead_broker_come_after_a_restart(broker, log, saving, impatient, monkeypatch):
    broker.stop()
    first = invoke(*log, *saving, "--publish", url_of(broker))
    broker.start()
    monkeypatch.undo()
    assert first.exit_code == 0 and "3 events were not accepted" in first.stderr
    with listening(broker, "out/events") as messages:
        invoke(*log, *saving, "--publish", url_of(broker))
        until(lambda: len(messages) == 3)
    assert [json.loads(message.payload)["sensor"] for message in messages] == ["a", "b", "c"]
    assert json.loads(retained(broker)["out/state/a"])["readings"] == 600


def test_events_that_the_broker_forbids_are_not_counted_as_sent(
    tmp_path, make_broker, log, monkeypatch
):
    monkeypatch.setattr("streamkde.watch.loop._DEAD_RECEIVER_SECONDS", 1.0)
    (tmp_path / "acl").write_text("topic write out/status\ntopic write out/state/#\n")
    with make_broker(f"allow_anonymous true\nacl_file {tmp_path}/acl") as broker:
        done = invoke(*log, "--publish", url_of(broker))
    # Some Mosquittos hang up on a refusal, at times before their reason can be read.
    assert "Not authorized" in done.stderr or "lost the connection" in done.stderr
    assert done.exit_code == 2 and "3 events were not accepted" in done.stderr


def test_a_broker_that_hangs_up_on_a_state_cannot_keep_the_watch_alive(
    tmp_path, make_broker, impatient
):
    (tmp_path / "log.jsonl").write_text(lines("a", column="x" * 900, count=3))
    with make_broker("allow_anonymous true\nmax_packet_size 500") as broker:
        assert "will retry" in invoke(tmp_path / "log.jsonl", "--publish", url_of(broker)).stderr


def test_an_unacknowledged_event_is_kept(log, saving, monkeypatch):
    monkeypatch.setattr("streamkde.watch.outputs.mqtt.ANSWER_SECONDS", 0.1)
    monkeypatch.setattr("streamkde.watch.loop._DEAD_RECEIVER_SECONDS", 1.5)
    with MockBroker() as never_acknowledges:
        done = invoke(*log, *saving, "--publish", url_of(never_acknowledges))
    assert "no acknowledgement; will retry" in done.stderr
    assert [len(events) for events in sk.load(saving[1])["outboxes"].values()] == [3]


def test_each_broker_has_credentials_of_its_own(tmp_path, broker, log, saving, monkeypatch):
    if not shutil.which("mosquitto_passwd"):
        pytest.skip("mosquitto_passwd is not installed")
    (folder := tmp_path / "second").mkdir()
    subprocess.run(["mosquitto_passwd", "-b", "-c", folder / "users", "me", SECRET], check=True)
    with type(broker)(folder, f"password_file {folder}/users") as second:
        arguments = *log, *saving, "--publish", url_of(broker), "--publish", url_of(second)
        monkeypatch.setenv("STREAMKDE_MQTT_USERNAME", "me")
        monkeypatch.setenv("STREAMKDE_MQTT_PASSWORD", SECRET)
        with monkeypatch.context() as patch:
            patch.setattr("streamkde.watch.loop._DEAD_RECEIVER_SECONDS", 1.0)
            refused = invoke(*arguments)
        monkeypatch.setenv("STREAMKDE_MQTT_USERNAME_2", "me")
        monkeypatch.setenv("STREAMKDE_MQTT_PASSWORD_2", SECRET)
        done = invoke(*arguments)
    assert "see STREAMKDE_MQTT_USERNAME_2" in refused.stderr and "not accepted" in refused.stderr
    assert "not accepted" not in done.stderr
    assert SECRET not in refused.output + done.output + repr(sk.load(saving[1]))


def test_publishing_over_tls_checks_the_broker_and_shows_our_certificate(
    tmp_path, mutual, log, monkeypatch
):
    from paho.mqtt.subscribe import simple

    monkeypatch.chdir(tmp_path)
    arguments = *log, f"--publish=mqtts://127.0.0.1:{mutual.port}/out"
    ours = "--cert-file=client.crt", "--key-file=client.key"
    done = invoke(*arguments, *ours, "--ca-file=a.crt")
    assert done.exit_code == 0 and "not accepted" not in done.stderr
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations("a.crt")
    context.load_cert_chain("client.crt", "client.key")
    state = simple("out/state/a", hostname="127.0.0.1", port=mutual.port, tls=context)
    assert json.loads(state.payload)["alarm"] is True

    monkeypatch.setattr("streamkde.watch.loop._DEAD_RECEIVER_SECONDS", 0.4)
    for files, cause in [
        ((*ours, "--ca-file=b.crt"), "not trusted by b.crt"),
        (("--ca-file=a.crt",), "may want a client certificate"),
    ]:
        refused = invoke(*arguments, *files)
        assert refused.exit_code == 2 and cause in refused.stderr
        assert "3 events were not accepted" in refused.stderr


@pytest.mark.parametrize("version_5", ["refuse", "hang up"])
def test_a_broker_without_version_5_gets_every_event(log, version_5):
    with MockBroker(version_5=version_5) as broker:
        broker.received = []
        done = invoke(*log, "--publish", url_of(broker))
    events = [json.loads(text) for topic, text in broker.received if topic == "out/events"]
    assert (done.exit_code, broker.version) == (0, 4)
    assert [event["sensor"] for event in events] == ["a", "b", "c"]


def test_home_assistant_can_show_what_is_announced(tmp_path, broker):
    text = lines(["pump #1"], "it's {{ bar }}") + lines(["x/" * 300], spike=False)
    (tmp_path / "log.jsonl").write_text(text)
    options = "--by=id", "--silence=1h", "--publish", url_of(broker), "--home-assistant"
    invoke(tmp_path / "log.jsonl", *options)
    kept, shown = retained(broker), {}
    for topic in (topic for topic in kept if not topic.startswith("out/")):
        form = r"homeassistant/(sensor|binary_sensor)/([a-zA-Z0-9_-]+)/config"
        component, object_id = re.fullmatch(form, topic).groups()
        config = json.loads(kept[topic])
        assert config.keys() <= DOCUMENTED | ({"state_class"} if component == "sensor" else set())
        assert config["unique_id"] == object_id and config["device"]["identifiers"]
        assert kept[config["availability_topic"]] == "offline"
        state = json.loads(kept[config["state_topic"]])
        shown.setdefault(config["device"]["name"][:7], {})[config["name"]] = render(config, state)
    assert shown == {
        "pump #1": {"Alarm": "ON", "Silent": "OFF", "it's {{ bar }}": "50.0"},
        "x/x/x/x": {"Alarm": "OFF", "Silent": "OFF", "bar": "5.0"},
    }


@settings(derandomize=True, max_examples=60, deadline=None)
@given(names, names)
@example("a%2Fb", "items")
def test_any_name_stays_text_in_topics_and_templates(key, column):
    topics = Topics("out", "ha")
    topic = topics.state(key)
    assert topic.isprintable() and not {"+", "#"} & set(topic) and topics.includes(topic)
    assert unquote(topic.removeprefix("out/state/"), errors="surrogatepass") == key
    *_, (config_topic, config) = announcements(topics, key, [column])
    assert render(json.loads(config), {"columns": {column: {"value": 1.5}}}) == "1.5"
    assert topics.includes(config_topic)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--publish=mqtt://{host}", "write --publish as"),
        ("--publish=mqtt://{host}/out/#", "without + or #"),
        ("--publish=mqtt://me:" + SECRET + "@{host}/out", "not in the URL"),
        ("--publish=mqtt://{host}/out --home-assistant --discovery-prefix=", "cannot publish"),
        ("--home-assistant", "needs --publish"),
    ],
)
def test_bad_settings_are_refused(broker, log, options, words):
    done = invoke(*log, *options.format(host=f"127.0.0.1:{broker.port}").split())
    assert done.exit_code == 2 and words in done.stderr and SECRET not in done.output
