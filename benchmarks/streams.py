"""Seeded readings and rows."""

import atexit
import functools
import itertools
import shutil
import tempfile
from pathlib import Path

import numpy as np
from river import datasets

KINDS = ["normal", "multimodal", "heavy-tailed", "quantised", "sorted", "real"]
HUMPS = [-3.0, 0.0, 2.0]


@functools.cache
def readings(kind: str, n: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    if kind == "real":
        # River's water-flow log, repeated with a little noise so that no value comes back exactly.
        flow = np.array([y for _, y in labelled("WaterFlow")])
        return np.resize(flow, n) + rng.normal(0, 0.05, n)
    if kind == "heavy-tailed":
        return rng.standard_t(2, n)
    normal = rng.normal(size=n)
    if kind == "multimodal":
        return normal * 0.3 + rng.choice(HUMPS, n)
    change = {"normal": np.asarray, "quantised": lambda xs: xs.round(1), "sorted": np.sort}
    return change[kind](normal)


@functools.cache
def in_order(kind: str, n: int) -> np.ndarray:
    return np.sort(readings(kind, n))


@functools.cache
def labelled(name: str, n: int | None = None) -> list:
    return list(itertools.islice(getattr(datasets, name)(), n))


@functools.cache
def blobs(n: int, features: int, classes: int = 3) -> tuple[np.ndarray, np.ndarray]:
    """Classes lie a sigma apart in every feature."""
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=n)
    return rng.normal(labels[:, None], 1, (n, features)), labels


def related(n: int, features: int, correlation: float = 0.9) -> np.ndarray:
    covariance = np.where(np.eye(features), 1, correlation)
    return np.random.default_rng(0).multivariate_normal(np.zeros(features), covariance, n)


def as_dicts(X: np.ndarray) -> list[dict]:
    return [dict(enumerate(row)) for row in X.tolist()]


@functools.cache
def scratch() -> Path:
    """A folder for the logs and models that rows write."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return Path(folder)
