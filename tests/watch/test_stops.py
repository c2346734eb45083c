"""Stops and failing outputs lose nothing that was taken."""

import os
import select
import signal
import threading
import time

import pytest

import streamkde as sk
from tests.watch.running import Fork, events_of, invoke, learned, until

ALARMS = 500
IMPATIENT = {"_STALL_SECONDS": 0.3}


@pytest.fixture
def fifo(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    return tmp_path / "fifo"


@pytest.fixture
def saving(tmp_path):
    return "--checkpoint", tmp_path / "c.skde", "--checkpoint-every=1h"


@pytest.fixture
def alarming(tmp_path):
    """The arguments for a log whose events are twice what a pipe holds."""
    model = sk.Gaussian()
    model.update_many(range(500))
    sk.save(model, tmp_path / "m.skde")
    rows = "".join(f"{1_700_000_000 + n},s{n},1e6\n" for n in range(ALARMS))
    (tmp_path / "log.csv").write_text("time,id,x\n" + rows)
    return tmp_path / "log.csv", "--by=id", "--model", tmp_path / "m.skde"


def alarmed(text):
    return [event["sensor"] for event in events_of(text, "alarm_start")]


def check_the_rest_comes_on_resuming(written, alarming, saving):
    assert written.endswith("\n")
    assert sk.load(saving[1])["counts"].get("alarm_start", 0) == len(alarmed(written))
    rest = invoke(*alarming, *saving).stdout
    assert alarmed(written + rest) == [f"s{n}" for n in range(ALARMS)]
    assert sk.load(saving[1])["counts"]["alarm_start"] == learned(saving[1]) == ALARMS


def test_a_stop_learns_all_that_was_written_to_the_pipe(tmp_path, fifo, saving):
    with Fork(tmp_path, "-", *saving, stdin=fifo) as watch, fifo.open("wb", buffering=0) as pipe:
        pipe.write(b"x\n" + b"10.000000000000000000000000001\n" * 100_000 + b"1")
        watch.stop()
    assert learned(saving[1]) == 100_000 and watch.said("in the middle of a line")


def test_an_endless_writer_cannot_put_off_a_stop(tmp_path, fifo, saving):
    def write():
        with pytest.raises(BrokenPipeError), fifo.open("wb", buffering=0) as pipe:
            while True:
                pipe.write(b"10.000000000000000000000000001\n" * 10_000)

    with Fork(tmp_path, "-", *saving, stdin=fifo) as watch:
        (writer := threading.Thread(target=write)).start()
        until(saving[1].exists)
        watch.stop()
    writer.join()
    assert not watch.events("malformed")


def test_a_slow_reader_gets_every_counted_event_whole(tmp_path, fifo, alarming, saving):
    with Fork(tmp_path, *alarming, *saving, stdout=fifo) as watch, fifo.open("rb", 0) as pipe:
        written = pipe.read(100)
        watch.terminate()
        while data := pipe.read(3000):
            written += data
            time.sleep(0.01)
        assert watch.wait() == 0
    check_the_rest_comes_on_resuming(written.decode(), alarming, saving)


@pytest.mark.parametrize("with_remarks", [False, True])
def test_a_stalled_reader_cannot_keep_the_watch_alive(
    tmp_path, fifo, alarming, saving, with_remarks
):
    streams = {"stdout": fifo, "stderr": fifo if with_remarks else None}
    with (
        Fork(tmp_path, *alarming, *saving, **streams, constants=IMPATIENT) as watch,
        fifo.open() as pipe,
    ):
        select.select([pipe], [], [], 60)
        watch.terminate()
        watch.send_signal(signal.SIGINT)
        assert watch.wait(30) == 0
        written = pipe.read()
    assert 0 < len(alarmed(written)) < ALARMS
    check_the_rest_comes_on_resuming(written, alarming, saving)


def test_without_a_checkpoint_unread_events_are_a_failure(tmp_path, fifo, alarming):
    with Fork(tmp_path, *alarming, stdout=fifo, constants=IMPATIENT) as watch, fifo.open() as pipe:
        select.select([pipe], [], [], 60)
        watch.terminate()
        assert watch.wait(30) == 2
        assert watch.said(f"{ALARMS - len(alarmed(pipe.read()))} events were not read")


def test_a_reader_that_leaves_does_not_cost_the_readings(tmp_path, fifo, alarming, saving):
    with Fork(tmp_path, *alarming, *saving, stdout=fifo) as watch:
        fifo.open().close()
        assert watch.wait() == 1
    assert learned(saving[1]) == len(alarmed(invoke(*alarming, *saving).stdout)) == ALARMS


def test_a_full_disk_leaves_no_torn_line(tmp_path, alarming, saving):
    events = tmp_path / "events"
    with Fork(tmp_path, *alarming, *saving, "--output", events, room=10_001) as watch:
        assert watch.wait() == 2
    assert 0 < len(alarmed(events.read_text())) < ALARMS
    invoke(*alarming, *saving, "--output", events)
    assert len(set(alarmed(events.read_text()))) == ALARMS


@pytest.mark.parametrize(
    ("end", "kept"),
    [('{"ev', ""), ('{"event": "dri', ""), ('{"event": 1}', '{"event": 1}\n'), ("note", "note\n")],
)
def test_only_a_torn_event_is_taken_back(tmp_path, end, kept):
    (tmp_path / "log.csv").write_text("x\n1\n")
    (events := tmp_path / "events").write_text("{}\n" + end)
    invoke(tmp_path / "log.csv", "--output", events)
    assert events.read_text() == "{}\n" + kept
