"""Whole processes, timed.

    python -m benchmarks.command_line [help] [fit] [keys] [memory] [shards]

`memory` writes 3 GB to the temporary folder.
"""

from __future__ import annotations

import json
import pickle
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv
from scipy import stats

import streamkde as sk
from streamkde.feeds import list_shards
from streamkde.fitting.cluster import connect, learn_shard, merge_parts
from streamkde.fitting.part import Part
from streamkde.fitting.recipe import Recipe

ROWS = 10_000_000
REPEATS = 3
LEVELS, NOISE = np.array([20.0, 50.0, 80.0]), 2.0
STREAMKDE = [sys.executable, "-m", "streamkde"]
# A child starts with its parent's peak memory, so a small process stands between.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print([time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss])
"""
RIVAL = """
import sys, numpy, pandas
from KDEpy import FFTKDE
values = pandas.read_csv(sys.argv[1], usecols=sys.argv[3:] or None)["value"].to_numpy()
numpy.save(sys.argv[2], FFTKDE(bw="ISJ").fit(values).evaluate(1024))
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def run(*command: Any) -> Run:
    output = subprocess.check_output([sys.executable, "-c", LAUNCHER, *map(str, command)])
    seconds, peak = json.loads(output)
    return Run(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6)


def median(runs: list[Run]) -> Run:
    return Run(*map(statistics.median, zip(*runs, strict=True)))


def write_log(path: Path, rows: int, first: int = 0) -> None:
    rng = np.random.default_rng(first)
    stamps = np.datetime64("2024-01-01T00:00:00") + np.arange(first, first + rows)
    values = rng.normal(rng.choice(LEVELS, rows), NOISE).round(4)
    table = pa.table({"timestamp": stamps, "value": values})
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))


def checked_error(x: Any, density: Any) -> float:
    """The L1 distance to the density that the log was drawn from."""
    truth = stats.norm.pdf(x[:, None], LEVELS, NOISE).mean(axis=1)
    error = float(np.trapezoid(abs(density - truth), x))
    if not error < 0.05:
        raise SystemExit(f"wrong answer: the density is {error:.3f} from the truth")
    return error


def checked_model(kde: Any, rows: int) -> float:
    if kde.n_samples != rows:
        raise SystemExit(f"wrong answer: {kde.n_samples:,.0f} readings of {rows:,}")
    x = np.linspace(0, 100, 1024)
    return checked_error(x, kde.pdf(x))


def time_help(folder: Path) -> None:
    seconds = median([run(*STREAMKDE, "--help") for _ in range(9)]).seconds
    print(f"streamkde --help: {seconds:.3f} s (target 0.2 s)")


def time_fit(folder: Path) -> None:
    log, model, answer = folder / "log.csv", folder / "model", folder / "rival.npy"
    write_log(log, ROWS)
    commands = {
        "streamkde fit": [*STREAMKDE, "fit", log, "--output", model],
        "read_csv + KDEpy": [sys.executable, "-c", RIVAL, log, answer],
        "read_csv(usecols) + KDEpy": [sys.executable, "-c", RIVAL, log, answer, "value"],
    }
    rounds = [[run(*command) for command in commands.values()] for _ in range(REPEATS)]
    ours, *rivals = (median(list(runs)) for runs in zip(*rounds, strict=True))
    error = checked_model(sk.load(model), ROWS)
    print(f"streamkde fit, {ROWS:,} rows: {ours}, L1 error {error:.4f}")
    error = checked_error(*np.load(answer))
    for name, rival in zip(list(commands)[1:], rivals, strict=True):
        ratio = rival.seconds / ours.seconds
        print(f"{name}: {rival}, L1 error {error:.4f}; ours is {ratio:.2f}x (target 2x)")


def time_keys(folder: Path, keys: int = 100_000) -> None:
    """From 17 readings on, each key's estimate also chooses its widths."""
    log, model = folder / "log.csv", folder / "model"
    for each in (10, 30):
        values = np.random.default_rng(0).normal(50, NOISE, (each, keys)).round(4)
        table = pa.table({"key": [f"k{n}" for n in range(keys)] * each, "value": values.ravel()})
        csv.write_csv(table, log, csv.WriteOptions(quoting_style="none"))
        cost = run(*STREAMKDE, "fit", log, "--by", "key", "--output", model)
        found = [(kde.n_samples, kde.mean) for kde in sk.load(model).values()]
        if not np.allclose(found, np.c_[np.full(keys, each), values.mean(axis=0)], 1e-12, 0):
            raise SystemExit("wrong answer: a key's count or mean is not that of its rows")
        print(f"streamkde fit --by, {keys:,} keys of {each} rows: {cost} (target 5 s, 600 MB)")


def measure_memory(folder: Path) -> None:
    log, large, model = folder / "log.csv", folder / "large.csv", folder / "model"
    write_log(log, ROWS)
    shutil.copy(log, large)
    with open(log, "rb") as source, open(large, "ab") as target:
        for _ in range(9):
            source.seek(0)
            source.readline()
            shutil.copyfileobj(source, target)
    for path, rows in ((log, ROWS), (large, 10 * ROWS)):
        cost = run(*STREAMKDE, "fit", path, "--output", model)
        print(f"streamkde fit, {rows:,} rows: {cost} (target 300 MB)")
        checked_model(sk.load(model), rows)


def timed(work: Any, *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(*arguments, **keywords), time.perf_counter() - start


def time_shards(folder: Path, count: int = 16, rows: int = 1_000_000) -> None:
    for number in range(count):
        write_log(folder / f"{number:04}.csv", rows, number * rows)
    shards, listing = timed(list_shards, folder)
    empty = Part(Recipe.of("kde", False, None, None))
    parts, fitting = timed(lambda: [learn_shard(shard, empty) for shard in shards])
    _, merging = timed(merge_parts, parts)
    print(f"{count} shards of {rows:,} rows. For each shard:")
    print(f"  reading its header: {1000 * listing / count:.1f} ms")
    print(f"  fitting: {1000 * fitting / count:.0f} ms")
    print(f"  merging: {1000 * merging / (count - 1):.2f} ms")
    print(f"  summary: {len(pickle.dumps(parts[0])) / 1000:.0f} kB")
    single, seconds = timed(sk.fit, folder)
    print(f"one process: {seconds:.2f} s, L1 error {checked_model(single, count * rows):.4f}")
    start = time.perf_counter()
    with connect(2, None) as client:
        sk.fit([shard.path for shard in shards[:2]], scheduler=client)
        print(f"starting two workers, and a first shard each: {time.perf_counter() - start:.2f} s")
        merged, seconds = timed(sk.fit, folder, scheduler=client)
        print(f"two workers: {seconds:.2f} s, L1 error {checked_model(merged, count * rows):.4f}")
        (small := folder / "small").mkdir()
        for number in range(1000):
            write_log(small / f"{number:04}.csv", 100, number * 100)
        merged, seconds = timed(sk.fit, small, scheduler=client)
    error = checked_model(merged, 100_000)
    print(f"two workers, 1,000 shards of 100 rows: {seconds:.2f} s, L1 error {error:.4f}")


SECTIONS = {
    "help": time_help,
    "fit": time_fit,
    "keys": time_keys,
    "memory": measure_memory,
    "shards": time_shards,
}


def main(names: list[str] | None = None) -> None:
    if unknown := set(names or ()) - SECTIONS.keys():
        raise SystemExit(f"no section {min(unknown)!r}: choose from {', '.join(SECTIONS)}")
    for name in names or SECTIONS:
        with tempfile.TemporaryDirectory() as folder:
            SECTIONS[name](Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
