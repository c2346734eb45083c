"""Running `streamkde watch` as a user does, and reading what it left."""

import json
import multiprocessing
import os
import resource
import subprocess
import sys
import time
from functools import lru_cache

import numpy as np
from click.testing import CliRunner

import streamkde as sk
from streamkde.cli import main
from streamkde.watch import loop

WATCH = [sys.executable, "-m", "streamkde", "watch"]
PRELOADED = [
    "pyarrow.csv",
    "pyarrow.json",
    "pytest",  # each child imports the main module again
    "streamkde.cli.watch",
    "streamkde.feeds.files.arrow",
    "streamkde.feeds.live.follow",
    "streamkde.feeds.live.mqtt.feed",
    "streamkde.models.monitor.monitor",
    "streamkde.watch.outputs.mqtt",
    "streamkde.watch.outputs.stream",
    "streamkde.watch.outputs.webhook",
]


def normal(count, mean=0.0, sd=1.0, seed=0):
    return np.random.default_rng(seed).normal(mean, sd, count).round(4).tolist()


def invoke(*arguments):
    """In this process, which spares the second that imports take."""
    return CliRunner().invoke(main, ["watch", *map(str, arguments)], catch_exceptions=False)


def events_of(text, *kinds):
    events = [json.loads(line) for line in text.splitlines()]
    return [event for event in events if not kinds or event["event"] in kinds]


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def learned(checkpoint):
    return _readings_in(checkpoint, checkpoint.read_bytes()) if checkpoint.exists() else 0


@lru_cache(maxsize=1)
def _readings_in(checkpoint, contents):
    """Tests wait by asking again and again, and loading costs far more than reading."""
    return sk.load(checkpoint)["counts"].get("readings", 0)


class Transcript:
    """What a watch has written to its `out` and `err` files, which can be read while it runs."""

    def events(self, *kinds):
        return events_of(self.out.read_text().rpartition("\n")[0], *kinds)

    def said(self, words):
        ended = self.poll() is not None
        found = words in self.err.read_text()
        assert found or not ended, self.err.read_text()
        return found


class Process(Transcript, subprocess.Popen):
    def __init__(self, folder, *arguments, **options):
        self.out, self.err = folder / "out.jsonl", folder / "err.txt"
        with self.out.open("a") as out, self.err.open("w") as err:
            super().__init__([*WATCH, *map(str, arguments)], stdout=out, stderr=err, **options)

    def __exit__(self, *details):
        self.kill()
        super().__exit__(*details)


class Fork(Transcript):
    """As `Process`, but forked from one that has done the imports. Streams are given as paths.

    `constants` take the place of those of the loop.
    """

    def __init__(
        self,
        folder,
        *arguments,
        stdin=os.devnull,
        stdout=None,
        stderr=None,
        room=None,
        constants=(),
    ):
        self.out, self.err = folder / "out.jsonl", folder / "err.txt"
        self.out.touch()
        self.err.write_text("")
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__, *PRELOADED])
        streams = stdin, stdout or self.out, stderr or self.err
        self._process = context.Process(
            target=_watch, args=(arguments, streams, room, constants, dict(os.environ))
        )
        self._process.start()
        self.terminate, self.kill = self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, seconds=60):
        self._process.join(seconds)
        return self.poll()

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def stop(self):
        self.terminate()
        assert self.wait() == 0, self.err.read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.wait()


def _watch(arguments, streams, room, constants, variables):
    os.environ.update(variables)
    sys.stdin, sys.stdout, sys.stderr = map(open, streams, "raa")
    for name, value in dict(constants).items():
        assert hasattr(loop, name)
        setattr(loop, name, value)
    if room:
        # To its writer, a file at this limit is as on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    main(["watch", *map(str, arguments)])
