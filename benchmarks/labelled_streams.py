"""Labelled streams for the classifiers: tables, river's generators, and made-up text.

Those that need public tables are left out unless STREAMKDE_DATA names their folder.
"""

import itertools
import os
from pathlib import Path

import numpy as np
import pandas as pd
from river import datasets
from river.datasets import synth
from sklearn import datasets as bundled

DATA = Path(os.environ["STREAMKDE_DATA"]) if "STREAMKDE_DATA" in os.environ else None
GENERATED = 10_000
TITANIC = ["survived", "pclass", "sex", "age", "sibsp", "parch", "fare", "embarked"]


def taken(stream, n=GENERATED):
    return list(itertools.islice(stream, n))


def concepts(generators):
    """Sudden drift: each generator in turn, for an equal share of the rows."""
    return [row for one in generators for row in taken(one, GENERATED // len(generators))]


def frame_rows(frame, label):
    """Blank cells are left out of their rows, which is all that river's models accept."""
    records = frame.drop(columns=label).to_dict("records")
    rows = [{name: value for name, value in x.items() if not pd.isna(value)} for x in records]
    return list(zip(rows, frame[label].tolist(), strict=True))


def shuffled(frame):
    return frame.sample(frac=1, random_state=0)


def table(name, **options):
    return pd.read_csv(DATA / "tables" / f"{name}.csv", **options)


def one_hot(rows):
    """Each word as a column of its own, present in every row."""
    words = {(name, v): None for x, _ in rows for name, v in x.items() if isinstance(v, str)}
    numbers = [{name: v for name, v in x.items() if not isinstance(v, str)} for x, _ in rows]
    return [
        (plain | {f"{name}={word}": float(x.get(name) == word) for name, word in words}, y)
        for plain, (x, y) in zip(numbers, rows, strict=True)
    ]


def with_noise(rows, columns):
    noise = np.random.default_rng(0).normal(size=(len(rows), columns)).tolist()
    return [
        (x | {f"noise {j}": value for j, value in enumerate(more)}, y)
        for (x, y), more in zip(rows, noise, strict=True)
    ]


def flipped(rows, every):
    return [(x, int(y) ^ (i // every) % 2) for i, (x, y) in enumerate(rows)]


def documents(n, vocabulary=5000, classes=2, length=20, seed=0):
    """Texts whose words follow Zipf's law, with a tenth of them likelier in some class."""
    rng = np.random.default_rng(seed)
    telling = rng.random((classes, vocabulary)) < 0.1
    odds = np.exp(1.5 * telling * rng.normal(size=telling.shape)) / np.arange(10, vocabulary + 10)
    shares = np.cumsum(odds, axis=1) / odds.sum(axis=1, keepdims=True)
    return [
        (" ".join(f"w{i}" for i in shares[y].searchsorted(rng.random(rng.poisson(length) + 1))), y)
        for y in rng.integers(classes, size=n).tolist()
    ]


def german():
    return frame_rows(table("german", header=None).rename(columns=str), "20")


def titanic():
    return frame_rows(table("titanic")[TITANIC], "survived")


def small(name):
    frame = getattr(bundled, f"load_{name}")(as_frame=True).frame
    return frame_rows(shuffled(frame)[: None if name == "digits" else 150], "target")


def occupancy(part):
    frame = pd.read_csv(DATA / f"occupancy_data{part}.txt")
    return frame_rows(frame.drop(columns="date"), "Occupancy")


def penguins():
    frame = pd.read_csv(DATA / "penguins.csv").iloc[:, [0, 2, 3, 4, 5]].dropna()
    return frame_rows(shuffled(frame), "species")


def rising_particles():
    frame = table("beijing").select_dtypes("number").dropna()[: GENERATED + 1]
    return frame_rows(frame.assign(rises=frame.iloc[:, 0].diff(-1) < 0)[:-1], "rises")


PUBLIC = {
    "elec": lambda: frame_rows(table("elec"), "class"),
    "phoneme, shuffled": lambda: frame_rows(shuffled(table("phoneme", header=None)), 5),
    "German credit": lambda: one_hot(german()),
    "Titanic": lambda: one_hot(titanic()),
    "Seattle weather": lambda: frame_rows(table("seattle-weather").drop(columns="date"), "weather"),
    "planets, shuffled": lambda: frame_rows(shuffled(table("planets")), "method"),
    "Beijing, particles rise": rising_particles,
    "occupancy, training": lambda: occupancy("training"),
    "occupancy, test": lambda: occupancy("test"),
    "penguins, shuffled": penguins,
}
BUILT_IN = {
    "SEA, 10% noise, four concepts": lambda: concepts(
        [synth.SEA(variant, noise=0.1, seed=variant) for variant in range(4)]
    ),
    "Sine, flipped every 2,500": lambda: flipped(taken(synth.Sine(seed=1)), 2500),
    "Hyperplane, 5 of 10 drifting": lambda: taken(
        synth.Hyperplane(1, n_features=10, n_drift_features=5, mag_change=0.001)
    ),
    "Bananas with 8 noise columns": lambda: with_noise(taken(datasets.Bananas()), 8),
    "Agrawal, four functions": lambda: concepts(
        [synth.Agrawal(function, seed=function, perturbation=0.05) for function in (0, 2, 4, 6)]
    ),
    "RandomRBF, drifting": lambda: taken(
        synth.RandomRBFDrift(1, 1, n_classes=4, change_speed=0.001, n_drift_centroids=25)
    ),
    "LED, 10% noise, 17 idle": lambda: taken(
        synth.LED(1, noise_percentage=0.1, irrelevant_features=True), 5000
    ),
    "Waveform": lambda: taken(synth.Waveform(1), 5000),
    "STAGGER, four concepts": lambda: concepts(
        [synth.STAGGER(function % 3, seed=function) for function in range(4)]
    ),
    "Mixed, four concepts": lambda: concepts(
        [synth.Mixed(function % 2, seed=function) for function in range(4)]
    ),
    "RandomTree": lambda: taken(synth.RandomTree(1, 1, n_num_features=5, n_cat_features=5)),
    "Bananas": lambda: taken(datasets.Bananas()),
    "ImageSegments": lambda: taken(datasets.ImageSegments()),
    "Phishing": lambda: taken(datasets.Phishing()),
    "Shuttle, first 20,000": lambda: taken(datasets.Shuttle(), 20_000),
    "digits, shuffled": lambda: small("digits"),
    "iris, 150 shuffled rows": lambda: small("iris"),
    "wine, 150 shuffled rows": lambda: small("wine"),
    "breast cancer, 150 shuffled rows": lambda: small("breast_cancer"),
}
STREAMS = (PUBLIC if DATA else {}) | BUILT_IN
