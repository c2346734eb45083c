"""Twenty SIGKILLs and SIGTERMs at random moments, while readings keep coming."""

import random
import shutil
import socket
import time
from contextlib import ExitStack
from itertools import cycle

import pytest

import streamkde as sk
from tests.watch.running import Fork, events_of, invoke, learned, normal, until

KILLS = 20


@pytest.fixture
def start(tmp_path):
    """Every other watch saves in a forked copy, as that of a large fleet does."""
    ways = cycle([{}, {"_MOST_COLUMNS_SAVED_IN_A_PAUSE": 0}])
    with ExitStack() as started:
        often = [f"--checkpoint={tmp_path}/c.skde", "--checkpoint-every=30ms"]
        yield lambda *arguments: started.enter_context(
            Fork(tmp_path, *arguments, *often, f"--output={tmp_path}/events", constants=next(ways))
        )


def models_of(checkpoint):
    sk.save(sk.load(checkpoint)["sensors"], checkpoint.with_name("models"))
    return checkpoint.with_name("models").read_bytes()


def with_kills(launch, send, checkpoint):
    """Calls `send` for 6 parts between one kill and the next, and leaves a last watch running.

    `send` returns the number of whole readings sent so far.
    """
    rng = random.Random(0)
    for round in range(KILLS):
        before = learned(checkpoint)
        watch = launch()
        goal = min(before + 1, send(6 * round))
        # Most kills wait for progress, or a slow machine would only ever kill start-ups.
        if round % 4:
            until(lambda goal=goal: learned(checkpoint) >= goal)
        for part in range(1, 6):
            time.sleep(rng.uniform(0, 0.02))
            send(6 * round + part)
        time.sleep(rng.uniform(0, 0.03))
        assert watch.poll() is None, watch.err.read_text()
        rng.choice([watch.kill, watch.kill, watch.terminate])()
        assert watch.wait() is not None
    return launch()


def test_a_followed_file_ends_with_exactly_the_uninterrupted_models(tmp_path, start):
    values = normal(24_000)
    values[700::1700] = [50.0] * 14
    rows = [f"{1_700_000_000 + n},s{n % 3},{x}\n" for n, x in enumerate(values)]
    whole, log, checkpoint = tmp_path / "whole.csv", tmp_path / "log.csv", tmp_path / "c.skde"
    text = "time,id,x\n" + "".join(rows)
    whole.write_text(text)
    log.touch()

    rng = random.Random(1)
    cuts = [0, *sorted(rng.sample(range(len(text)), 6 * KILLS - 1)), len(text)]

    def send(part):
        # Before the first checkpoint, no watch has begun that could miss an older file.
        if (chance := rng.random()) < 0.2 and checkpoint.exists():
            old = tmp_path / f"log.csv-{20240101 + part}"
            if chance < 0.1:
                log.rename(old)
            else:
                shutil.copy(log, old)
            log.write_text("")
        with log.open("a") as file:
            file.write(text[cuts[part] : cuts[part + 1]])
        return text.count("\n", 0, cuts[part + 1]) - 1

    watch = with_kills(lambda: start(log, "--follow", "--by=id"), send, checkpoint)
    until(lambda: learned(checkpoint) >= len(rows))
    watch.stop()
    uninterrupted = invoke(whole, "--by=id", f"--checkpoint={tmp_path}/whole.skde")
    assert models_of(checkpoint) == models_of(tmp_path / "whole.skde")
    lines = list(dict.fromkeys((tmp_path / "events").read_text().splitlines()))
    assert lines == uninterrupted.stdout.splitlines()
    assert len(events_of(uninterrupted.stdout, "alarm_start")) >= 14
    assert not list(tmp_path.glob(".*.tmp"))


@pytest.fixture
def publisher(broker):
    """One connection for all the parts, as connecting anew takes longer than sending one."""
    from paho.mqtt import client as paho

    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.max_inflight_messages = 100
    client.connect("127.0.0.1", broker.port)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.loop_start()
    yield client
    client.disconnect()
    client.loop_stop()


def test_an_mqtt_feed_learns_every_message(tmp_path, start, broker, publisher):
    checkpoint, each = tmp_path / "c.skde", 30
    total = 6 * KILLS * each

    def launch():
        source = f"mqtt://127.0.0.1:{broker.port}/plant/#"
        return start(source, "--estimator=Categorical(window=1000000)")

    def send(part):
        numbers = range(part * each, (part + 1) * each)
        [publisher.publish("plant/a", str(n), qos=1) for n in numbers][-1].wait_for_publish(60)
        return (part + 1) * each

    def counts():
        density = sk.load(checkpoint)["sensors"]["plant/a"]["monitor"]._detector.fitted_density
        return density.pdf({"value": list(map(float, range(total)))}) * density.n_samples

    first = launch()
    until(lambda: "plant/#" in broker.log.read_text())
    first.stop()
    watch = with_kills(launch, send, checkpoint)
    # The one before may have learned everything, and this one must be up before it is stopped.
    until(lambda: "subscribed" in watch.err.read_text() and counts()[-1] > 0.5)
    watch.stop()
    assert counts() == pytest.approx([1] * total)
