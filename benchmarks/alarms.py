"""python -m benchmarks.alarms [FOLDER] [--vary | --speed]: the monitor on NAB and SKAB.

FOLDER, or else STREAMKDE_DATA, holds nab/ (with windows.json) and skab/. The scores come from
`streamkde watch` with default settings. `--vary` repeats them in this process with each constant
halved and doubled, and `--speed` times the monitor beside river's half-space trees.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from river import anomaly

import streamkde as sk
from benchmarks import measure
from streamkde._core.base.state import saved_fields
from streamkde.models.monitor.tuning import TUNING, Tuning

PAGES = ("alarm_start", "alarm_worse")
BASELINE_ROWS = 400


def by_command(log, baseline=None):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "streamkde", "watch", f"{folder}/log.csv"]
        log.to_csv(command[-1], index=False)
        if baseline is not None:
            command += ["--baseline", f"{folder}/baseline.csv"]
            baseline.to_csv(command[-1], index=False)
        lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [json.loads(line) for line in lines.splitlines()]


def in_process(log, baseline=None):
    monitor = sk.Monitor()
    if baseline is not None:
        monitor.learn_many(baseline.iloc[:, 1:], baseline.iloc[:, 0])
        monitor.freeze()
    before = monitor.n_seen
    events = monitor.update_many(log.iloc[:, 1:], log.iloc[:, 0])
    return [
        event | {"reading": event["reading"] - before} for event in events if "reading" in event
    ]


def _sigmoid(position):
    return 2 / (1 + math.exp(5 * position)) - 1


def nab_points(rows, windows):
    """NAB's standard profile, for pages at these rows: the sum, windows hit and false pages."""
    hits, total, false = {}, 0.0, 0
    for row in rows:
        first, last = max((w for w in windows if w[0] <= row), default=(None, None))
        if first is not None and row <= last:
            hits.setdefault(first, _sigmoid(-(last - row + 1) / (last - first + 1)) / _sigmoid(-1))
            continue
        after = math.inf if first is None else (row - last) / (last - first)
        total, false = total + 0.11 * (_sigmoid(after) if after <= 3 else -1), false + 1
    return total + sum(hits.values()) - (len(windows) - len(hits)), len(hits), false


def nab(folder, watch):
    """For each of its folders, and for all: the score, windows hit, windows and false pages."""

    def one(name, spans):
        log = pd.read_csv(folder / "nab" / name, parse_dates=[0])
        inside = [np.flatnonzero(log.iloc[:, 0].between(*span)) for span in spans]
        skipped = min(int(0.15 * len(log)), 750)
        rows = [event["reading"] - 1 for event in watch(log) if event["event"] in PAGES]
        points, hits, false = nab_points(
            [r for r in rows if r >= skipped], [(w[0], w[-1]) for w in inside]
        )
        return points, hits, len(spans), false

    labels = json.loads((folder / "nab" / "windows.json").read_text())
    sums = defaultdict(lambda: np.zeros(4))
    with ThreadPoolExecutor(2) as pool:
        for name, found in zip(labels, pool.map(one, labels, labels.values()), strict=True):
            sums[name.partition("/")[0]] += found
    sums["all"] = sum(sums.values())
    return {
        name: (50 * (points + windows) / windows if windows else math.nan, hits, windows, false)
        for name, (points, hits, windows, false) in sums.items()
    }


def skab(folder, watch):
    """F1 and the false-alarm rate, pooled over the rows after each file's baseline."""

    def one(path):
        table = pd.read_csv(path, sep=";", parse_dates=[0])
        log = table.drop(columns=["anomaly", "changepoint"])
        flagged = np.zeros(len(log) - BASELINE_ROWS, bool)
        for event in watch(log[BASELINE_ROWS:], log[:BASELINE_ROWS]):
            if event["event"] in ("alarm_start", "alarm_end"):
                flagged[event["reading"] - 1 :] = event["event"] == "alarm_start"
        return np.array([flagged, table["anomaly"][BASELINE_ROWS:] > 0])

    with ThreadPoolExecutor(2) as pool:
        flagged, faulty = np.hstack(list(pool.map(one, sorted(folder.glob("skab/*/*.csv")))))
    return 2 * (flagged & faulty).sum() / (flagged.sum() + faulty.sum()), flagged[~faulty].mean()


def print_scores(folder):
    print("| NAB folder | score | windows hit | false pages |\n|---|---|---|---|")
    for name, (score, hits, windows, false) in nab(folder, by_command).items():
        shown = f"{score:.1f}" if windows else ""
        print(f"| {name} | {shown} | {hits:.0f} of {windows:.0f} | {false:.0f} |")
    print("\nSKAB: F1 {:.3f}, with {:.1%} false alarms".format(*skab(folder, by_command)))


def print_variations(folder):
    print("| constant | NAB, halved and doubled | SKAB, halved and doubled |\n|---|---|---|")
    for name in saved_fields(Tuning):
        value, scores = getattr(TUNING, name), []
        for factor in (0.5, 2):
            setattr(TUNING, name, value * factor)
            scores.append((nab(folder, in_process)["all"][0], *skab(folder, in_process)))
        setattr(TUNING, name, value)
        on_nab = ", ".join(f"{score:.1f}" for score, _, _ in scores)
        on_skab = ", ".join(f"{f1:.2f} at {false:.0%}" for _, f1, false in scores)
        print(f"| `{name}` = {value:g} | {on_nab} | {on_skab} |", flush=True)


def contest(columns, target, steps=20_000, peer_steps=2000):
    """Each must rank a wild last row above the one before it."""
    table = np.random.default_rng(0).normal(0.5, 0.02, (steps, columns))
    table[-1] = 0.99
    rows = [dict(zip("abcdefgh", row, strict=False)) for row in table.tolist()]
    times = (60.0 * np.arange(steps)).tolist()

    def ours():
        update = sk.Monitor().update
        return lambda: [update(row, t) for row, t in zip(rows, times, strict=True)][-1] != []

    def peer():
        trees = anomaly.HalfSpaceTrees(seed=0)
        trees.learn_one(rows[0])

        def work():
            scores = []
            for row in rows[-peer_steps:]:
                scores.append(trees.score_one(row))
                trees.learn_one(row)
            return scores[-1] > np.median(scores)

        return work

    name = f"`Monitor.update`, {columns} column{'s' * (columns > 1)}"
    return measure.Contest(name, ours, "half-space trees", peer, steps, peer_steps, target)


def print_costs():
    measure.print_results(map(measure.run, [contest(1, 10), contest(8, 3)]))
    readings, times = np.random.default_rng(0).normal(size=50_000), 60.0 * np.arange(50_000)
    sk.Monitor().learn_many(readings, times)  # what this imports is no part of a monitor
    tracemalloc.start()
    monitors = [sk.Monitor() for _ in range(20)]
    for monitor in monitors:
        monitor.learn_many(readings, times)
    held = tracemalloc.get_traced_memory()[0] / len(monitors)
    with tempfile.TemporaryDirectory() as folder:
        sk.save(monitors[0], path := Path(folder, "monitor.skde"))
        print(f"One column: {held / 1000:.1f} kB in memory, {path.stat().st_size / 1000:.1f} saved")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=os.environ.get("STREAMKDE_DATA"))
    parser.add_argument("--vary", action="store_true")
    parser.add_argument("--speed", action="store_true")
    arguments = parser.parse_args()
    if arguments.speed:
        print_costs()
    elif arguments.folder is None:
        parser.error("name the folder that holds nab/ and skab/")
    else:
        (print_variations if arguments.vary else print_scores)(arguments.folder)
