"""Seeded readings and rows."""

import functools
import itertools

import numpy as np
from river import datasets

KINDS = ["normal", "multimodal", "heavy-tailed", "quantised", "sorted", "real"]


@functools.lru_cache(maxsize=4)
def readings(kind: str, n: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    if kind == "real":
        # River's water-flow log, repeated with a little noise so that no value comes back exactly.
        flow = np.array([y for _, y in datasets.WaterFlow()])
        return np.resize(flow, n) + rng.normal(0, 0.05, n)
    if kind == "heavy-tailed":
        return rng.standard_t(2, n)
    normal = rng.normal(size=n)
    if kind == "multimodal":
        return normal * 0.3 + rng.choice([-3.0, 0.0, 2.0], n)
    return {"normal": normal, "quantised": normal.round(1), "sorted": np.sort(normal)}[kind]


@functools.cache
def labelled(name: str, n: int | None = None) -> list:
    return list(itertools.islice(getattr(datasets, name)(), n))


@functools.lru_cache(maxsize=2)
def blobs(n: int, features: int, classes: int = 3) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=n)
    return rng.normal(labels[:, None], 1, (n, features)), labels
