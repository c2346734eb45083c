"""Running `streamkde watch` as a user does, and reading what it left."""

import json
import subprocess
import sys
import time

import numpy as np
from click.testing import CliRunner

import streamkde as sk
from streamkde.cli import main

WATCH = [sys.executable, "-m", "streamkde", "watch"]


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
    return sk.load(checkpoint)["counts"].get("readings", 0) if checkpoint.exists() else 0


class Process(subprocess.Popen):
    """A watch whose output goes to files, which can be read while it runs."""

    def __init__(self, folder, *arguments, **options):
        self.out, self.err = folder / "out.jsonl", folder / "err.txt"
        with self.out.open("a") as out, self.err.open("w") as err:
            super().__init__([*WATCH, *map(str, arguments)], stdout=out, stderr=err, **options)

    def events(self, *kinds):
        return events_of(self.out.read_text().rpartition("\n")[0], *kinds)

    def said(self, words):
        ended = self.poll() is not None
        found = words in self.err.read_text()
        assert found or not ended, self.err.read_text()
        return found

    def __exit__(self, *details):
        self.kill()
        super().__exit__(*details)
