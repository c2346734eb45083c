"""Scenario files: replays and studies written down in TOML, with what is expected of them."""

from __future__ import annotations

import math
import os
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streamkde._core.base.times import span_seconds
from streamkde.feeds import LogOptions
from streamkde.replay.findings import Outcome
from streamkde.replay.harness import Check, replay
from streamkde.replay.report import summary
from streamkde.replay.streams import Floats, Stream
from streamkde.replay.studies import MOST_READINGS, STUDY_MEASURES, study
from streamkde.replay.truths import truth_named

SOURCES = ("log", "dataset", "truth")
REPLAY_KEYS = ("window", "half_life", "checkpoints", "tolerance", *LogOptions.__annotations__)
SHAPING = ("step", "daily", "floor", "decimals")
STUDY_KEYS = ("sizes", "repeats", "seed")
KEYS = {
    "replay": {"estimators", "rows", "seed", *SHAPING, *SOURCES, *REPLAY_KEYS},
    "study": {"estimators", "truth", "slope", "final", *STUDY_KEYS},
}
# Those of river's data sets that need no download.
DATASETS = ("WaterFlow", "Bananas", "ImageSegments", "Phishing", "Shuttle")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _generated(entry: dict[str, Any], rows: int) -> Stream:
    """Readings of a truth, as a sensor might give them."""
    truth = truth_named(entry["truth"])
    times: Floats = span_seconds(entry.get("step", "1m"), "step") * np.arange(rows, dtype=float)
    x = truth.sample(rows, entry.get("seed", 0))
    x = (x + entry.get("daily", 0) * np.sin(2 * np.pi * times / 86_400)).clip(entry.get("floor"))
    x = x.round(entry["decimals"]) if "decimals" in entry else x
    return Stream({"x": x}, times, name=truth.name)


def _source(entry: dict[str, Any], folder: Path) -> Any:
    if sum(name in entry for name in SOURCES) != 1:
        raise ValueError(f"a replay needs just one of {', '.join(SOURCES)}")
    rows = entry.get("rows", 10_000)
    if (
        type(rows) is not int
        or not 0 < rows <= MOST_READINGS
        or ("rows" in entry and "log" in entry)
    ):
        raise ValueError(f"rows is for a dataset or a truth, from 1 to {MOST_READINGS:,}")
    if "truth" not in entry and entry.keys() & SHAPING:
        raise ValueError(f"{', '.join(SHAPING)} are for a truth")
    if "log" in entry:
        return folder / Path(entry["log"]).expanduser()
    if "truth" in entry:
        return _generated(entry, rows)
    if entry["dataset"] not in DATASETS:
        raise ValueError(f"unknown dataset {entry['dataset']!r}: choose from {', '.join(DATASETS)}")
    if entry["dataset"] == "WaterFlow":
        return None
    from river import datasets

    stream = Stream.of(getattr(datasets, entry["dataset"])().take(rows))
    return replace(stream, name=entry["dataset"])


def _replay(entry: dict[str, Any], path: Path) -> Outcome:
    estimators = entry.get("estimators") and [
        Check(**each) if isinstance(each, dict) else each for each in _listed(entry["estimators"])
    ]
    options = {name: entry[name] for name in REPLAY_KEYS if name in entry}
    result = replay(_source(entry, path.parent), estimators, **options)
    several = len({run.column for run in result.runs} - {None}) > 1
    lines = [
        {"column": str(run.column) if several and run.column is not None else "-"}
        | summary.cells(run)
        for run in result.runs
    ]
    failures = [] if result.converged else summary.failures(result) or [result.verdict]
    title = f"{Path(result.stream.name).name}: {result.extent}"
    return Outcome(path.name, title, lines, failures, result.notes)


def _expectations(entry: dict[str, Any]) -> list[tuple[str, str, float, float]]:
    expected = []
    for kind in ("slope", "final"):
        for measure, ends in dict(entry.get(kind, {})).items():
            if measure not in STUDY_MEASURES:
                raise ValueError(f"no measure {measure!r}: choose from {', '.join(STUDY_MEASURES)}")
            low, high = ends if isinstance(ends, list) else (-math.inf, ends)
            expected.append((kind, measure, float(low), float(high)))
    if not expected or "truth" not in entry or "estimators" not in entry:
        raise ValueError("a study needs a truth, estimators, and a slope or a final error")
    return expected


def _study(entry: dict[str, Any], path: Path) -> Outcome:
    expected = _expectations(entry)
    options = {name: entry[name] for name in STUDY_KEYS if name in entry}
    options["ks"] = any(measure == "ks" for _, measure, _, _ in expected)
    lines, failures = [], []
    for truth in _listed(entry["truth"]):
        for estimator in _listed(entry["estimators"]):
            found = study(estimator, truth, **options)
            line, missed = {"truth": truth, "estimator": found.estimator}, []
            for kind, measure, low, high in expected:
                value = found.slope(measure) if kind == "slope" else found.errors[measure][-1]
                line[f"{measure} {kind}"] = format(value, ".3f" if kind == "slope" else ".2e")
                if not low <= value <= high:
                    missed.append(f"{measure} {kind} was {value:.3g}, not {low:g} to {high:g}")
            lines.append(line | {"": "FAILED" if missed else "ok"})
            failures += [f"{found.estimator} on {truth}: {miss}" for miss in missed]
    if not lines:
        raise ValueError("a study needs a truth and an estimator")
    title = f"n from {found.sizes[0]:,} to {found.sizes[-1]:,}"
    return Outcome(path.name, title, lines, failures, [])


def _entries(path: Path) -> list[tuple[str, dict[str, Any]]]:
    tables = tomllib.loads(path.read_text("utf-8-sig"))
    if not tables or not all(k in KEYS and isinstance(v, list) for k, v in tables.items()):
        raise ValueError("a scenario file holds [[replay]] and [[study]] tables, and nothing else")
    entries = [(kind, dict(entry)) for kind, listed in tables.items() for entry in listed]
    for kind, entry in entries:
        if unknown := sorted(set(entry) - KEYS[kind] - {"title"}):
            known = ", ".join(sorted(KEYS[kind]))
            raise ValueError(f"a {kind} has no key {unknown[0]!r}: choose from title, {known}")
    return entries


def run_scenarios(path: str | os.PathLike[str]) -> Iterator[Outcome]:
    """Run a scenario file, or each `.toml` file of a folder.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("claw.toml").write_text('[[replay]]\\ntruth = "claw"\\nwindow = 500')
    >>> [outcome.passed for outcome in run_scenarios("claw.toml")]
    [True]
    """
    path = Path(path)
    files = sorted(path.glob("*.toml")) if path.is_dir() else [path]
    if not files:
        raise ValueError(f"{path} holds no scenario file, whose name would end in .toml")
    for file in files:
        try:
            for kind, entry in _entries(file):
                outcome = (_replay if kind == "replay" else _study)(entry, file)
                if "title" in entry:
                    outcome.title = f"{entry['title']} ({outcome.title})"
                yield outcome
        except (AttributeError, RecursionError, TypeError, ValueError) as error:
            # Values of the wrong type are found where they are used.
            raise ValueError(f"{file}: {error}") from error
