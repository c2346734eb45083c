"""How fast `streamkde watch` is, and whether its memory stays flat.

    python -m benchmarks.watching [fleet] [pause] [rate] [memory] [mqtt] [in_flight]

Each figure is of the real command in a process of its own. Memory is read from Linux's /proc.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from subprocess import DEVNULL, PIPE

import numpy as np
import polars as pl

import streamkde as sk

SENSORS = 1000
START = "2024-03-13"
WATCH = [sys.executable, "-m", "streamkde", "watch"]
BARE_LOOP = "import json, sys\nfor line in open(sys.argv[1]):\n    json.loads(line)"
# The peer reads no stamps, and keeps one mean and variance for each sensor.
RIVER_LOOP = """
import collections, csv, sys
from river.anomaly import GaussianScorer
def main():
    scorers = collections.defaultdict(GaussianScorer)
    rows = csv.reader(open(sys.argv[1], newline=""))
    next(rows)
    for stamp, sensor, text in rows:
        scorer, value = scorers[sensor], float(text)
        if scorer.score_one(None, value) > 1 - 1e-12:
            print(sensor)
        scorer.learn_one(None, value)
main()
"""


def json_lines(count: int) -> Iterator[bytes]:
    """Blocks of lines in which 1,000 sensors each report once a second."""
    rng = np.random.default_rng(0)
    for second in range(count // SENSORS):
        yield "".join(
            f'{{"id": "s{sensor}", "ts": {1_700_000_000 + second}, "value": {value:.3f}}}\n'
            for sensor, value in enumerate(rng.normal(50, 2, SENSORS).tolist())
        ).encode()


def write_fleet(path: Path, sensors: int, seconds: int, spiking: int = 0) -> None:
    """A CSV file in which each sensor reports once a second, and the first few end on a spike."""
    values = np.random.default_rng(0).normal(50, 2, (seconds, sensors)).round(3)
    values[-1, :spiking] = 500
    stamps = np.datetime64(START, "s").astype("M8[ms]") + 1000 * np.arange(seconds).repeat(sensors)
    names = pl.Series([f"s{n}" for n in range(sensors)])[np.tile(np.arange(sensors), seconds)]
    table = pl.DataFrame({"time": stamps, "id": names, "value": values.ravel()})
    table.write_csv(path, datetime_format="%Y-%m-%dT%H:%M:%S")


def fleet(lines: int = 3_000_000) -> dict[str, float]:
    """Rows a second from a CSV file, start-up included, beside a bare loop of river's scorer."""
    spiking = {f"s{n}" for n in range(10)}
    with tempfile.TemporaryDirectory() as folder:
        write_fleet(path := Path(folder, "sensors.csv"), SENSORS, lines // SENSORS, len(spiking))
        commands = [
            [*WATCH, str(path), "--by", "id"],
            [sys.executable, "-c", RIVER_LOOP, str(path)],
        ]
        rounds = [list(map(_run, commands)) for _ in range(3)]
    (watch, ours), (river, theirs) = (
        min(runs, key=itemgetter(0)) for runs in zip(*rounds, strict=True)
    )
    events = map(json.loads, ours.stdout.splitlines())
    alarmed = {
        e["sensor"] for e in events if e.get("faults", {}).get("value", {}).get("value") == 500
    }
    if not alarmed == spiking == set(theirs.stdout.split()):
        raise RuntimeError(f"the spikes were not found: {alarmed} and {theirs.stdout.split()}")
    if f"readings: {lines:,}," not in ours.stderr:
        raise RuntimeError(f"not every row was read: {ours.stderr}")
    return {"watch": lines / watch, "river": lines / river, "ratio": river / watch}


def pause(lines: int = 3_000_000, sensors: int = 10_000) -> dict[str, float]:
    """The longest that an alarm waits, in seconds, while a large fleet is saved three times."""
    seconds, delays, saves = lines // sensors, [], set()
    now = np.datetime64(START, "s") + seconds
    with tempfile.TemporaryDirectory() as folder:
        log, checkpoint = Path(folder, "sensors.csv"), Path(folder, "watch.skde")
        write_fleet(log, sensors, seconds)
        options = ["--by=id", f"--checkpoint={checkpoint}", "--silence=1d"]
        _run([*WATCH, str(log), *options])
        command = [*WATCH, "-", *options, "--checkpoint-every=1s"]
        with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True) as watch:
            assert watch.stdin and watch.stdout
            events = map(json.loads, watch.stdout)
            print("time,id,value", file=watch.stdin)
            while len(saves) < 4:
                sensor, sent = f"s{len(delays)}", time.perf_counter()
                print(f"{now},{sensor},500", file=watch.stdin, flush=True)
                next(e for e in events if e["sensor"] == sensor and e["event"].startswith("alarm"))
                delays.append(time.perf_counter() - sent)
                saves.add(checkpoint.stat().st_mtime_ns)
                time.sleep(0.01)
            watch.kill()
        saved = sk.load(checkpoint)
    learned = sum(sensor["monitor"].n_seen for sensor in saved["sensors"].values())
    if not lines < learned == saved["counts"]["readings"]:
        raise RuntimeError(f"the checkpoint holds {learned:,} readings, and says {saved['counts']}")
    # The first waited for the start.
    return {"longest": max(delays[1:]), "median": float(np.median(delays))}


def _run(command: list[str]) -> tuple[float, subprocess.CompletedProcess[str]]:
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return time.perf_counter() - started, done


def _seconds(command: list[str], expected: str = "") -> float:
    seconds, done = _run(command)
    if expected not in done.stderr:
        raise RuntimeError(f"expected {expected!r} in {done.stderr!r}")
    return seconds


def rate(lines: int = 3_000_000) -> dict[str, float]:
    """Lines a second from a file, start-up included, beside a bare `json.loads` loop."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sensors.jsonl")
        with path.open("wb") as file:
            file.writelines(json_lines(lines))
        bare = _seconds([sys.executable, "-c", BARE_LOOP, str(path)])
        watch = _seconds([*WATCH, str(path), "--by", "id"], f"readings: {lines:,},")
    return {"watch": lines / watch, "json.loads": lines / bare, "ratio": bare / watch}


def memory(lines: int = 10_000_000) -> dict[str, float]:
    """Resident megabytes after each tenth of the lines, which come through a pipe."""
    sizes = {}
    command = [*WATCH, "-", "--by", "id"]
    with subprocess.Popen(command, stdin=PIPE, stdout=DEVNULL) as watch:
        assert watch.stdin is not None
        for second, block in enumerate(json_lines(lines), 1):
            watch.stdin.write(block)
            if second * SENSORS % (lines // 10) == 0:
                status = Path(f"/proc/{watch.pid}/status").read_text()
                sizes[f"{second * SENSORS:,}"] = int(status.split("VmRSS:")[1].split()[0]) / 1024
    if watch.returncode:
        raise RuntimeError(f"watch ended with status {watch.returncode}")
    return sizes


def mqtt(messages: int = 100_000) -> dict[str, float]:
    """Messages a second from 1,000 topics, at QoS 1 with a checkpoint.

    They wait at the broker beforehand, so that the publisher's own speed does not count. A
    malformed one comes first and a spike comes last, and the time is that between their events.
    """
    from examples.live_sensors import MOSQUITTO, Broker

    if MOSQUITTO is None:
        return {}
    values = np.random.default_rng(0).normal(50, 2, messages).tolist()
    backlog = [("plant/start", "start")]
    backlog += [(f"plant/{i % SENSORS}", f'{{"value": {x:.3f}}}') for i, x in enumerate(values)]
    backlog += [("plant/end", str(x)) for x in [*values[:300], 1e6]]
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        source = f"mqtt://127.0.0.1:{broker.port}/plant/#"
        command = [*WATCH, source, "--checkpoint", f"{folder}/watch.skde"]
        with subprocess.Popen(command, stderr=DEVNULL) as watch:
            broker.await_subscriber("plant/#", watch)
            watch.terminate()
        broker.publish(iter(backlog))
        with subprocess.Popen(command, stdout=PIPE, stderr=DEVNULL) as watch:
            assert watch.stdout is not None
            events = map(json.loads, watch.stdout)
            next(event for event in events if event["event"] == "malformed")
            started = time.perf_counter()
            next(e for e in events if e["sensor"] == "plant/end" and e.get("reading") == 301)
            seconds = time.perf_counter() - started
            watch.terminate()
    return {"watch": messages / seconds}


def in_flight(messages: int = 60_000, per_second: int = 2000) -> dict[str, float]:
    """A steady stream behind a broker that sends 32 messages ahead and queues 1,000.

    The sensors' windows are full beforehand, so that each checkpoint takes its full time.
    """
    from tests.watch.mock_broker import MockBroker

    known = 1000 * SENSORS
    blocks = list(json_lines(known + messages))
    history, later = b"".join(blocks[:1000]), b"".join(blocks[1000:])
    stream = [("plant/all", line) for line in later.decode().splitlines()]
    with tempfile.TemporaryDirectory() as folder, MockBroker(32, 1000) as broker:
        options = ["--by", "id", "--checkpoint", f"{folder}/watch.skde"]
        subprocess.run([*WATCH, "-", *options], input=history, capture_output=True, check=True)
        command = [*WATCH, f"mqtt://127.0.0.1:{broker.port}/plant/#", *options]
        with subprocess.Popen(command, stdout=DEVNULL) as watch:
            while not broker.subscribed and watch.poll() is None:
                time.sleep(0.02)
            started = time.perf_counter()
            broker.publish_steadily(stream, per_second)
            while (broker.queue or broker.in_flight) and watch.poll() is None:
                time.sleep(0.005)
            seconds = time.perf_counter() - started
            watch.terminate()
        learned = sk.load(f"{folder}/watch.skde")["counts"]["readings"] - known
    if learned != messages - broker.dropped:
        raise RuntimeError(f"{learned:,} were learned of {messages - broker.dropped:,} delivered")
    return {"watch": learned / seconds, "dropped": broker.dropped, "longest queue": broker.longest}


def main() -> None:
    measures = {
        measure.__name__: measure for measure in (fleet, pause, rate, memory, mqtt, in_flight)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="|".join(measures))
    parser.add_argument("--lines", type=int, help="lines or messages, a multiple of 10,000")
    given = parser.parse_args()
    for name in given.names or measures:
        if name not in measures:
            parser.error(f"choose from {', '.join(measures)}")
        figures = measures[name](given.lines) if given.lines else measures[name]()
        print(name, json.dumps({key: round(value, 3) for key, value in figures.items()}))


if __name__ == "__main__":
    main()
