"""The rows on arrays and frames that the project holds itself to. The survey has them too."""

import pandas as pd
import polars as pl

import streamkde as sk
from benchmarks.batches import batch, forgetful_gaussian
from benchmarks.classifiers import (
    gaussian_frames,
    joint_frames,
    on_breast_cancer,
    wide_gaussian_bayes,
)
from benchmarks.measure import Row
from benchmarks.queries import array_query

SIZES = [1000, 10_000, 30_000, 100_000, 1_000_000, 10_000_000]
METHODS = {
    sk.Gaussian: ["pdf", "cdf", "quantile", "sample"],
    sk.Histogram: ["pdf", "cdf", "quantile", "sample"],
    sk.ECDF: ["cdf", "quantile", "sample"],
    sk.EpsilonBall: ["pdf", "cdf", "sample"],
    sk.KNNDensity: ["pdf"],
}


def contests():
    for n in sorted([*SIZES, 700_000]):
        yield batch("KDE()", "normal", n, 2)
    for n in SIZES:
        yield batch("KDE(fixed bandwidth)", "normal", n, 2 if n >= 1_000_000 else 1)
    for n in SIZES:
        yield batch("Histogram()", "normal", n, 2 if n >= 100_000 else 1)
    for label in ("Histogram(width)", "Gaussian"):
        for n in SIZES:
            yield batch(label, "normal", n, 1)
    for n in (1000, 30_000, 1_000_000):
        name = f"Gaussian(half_life=500): update_many of {n:,}"
        yield Row(name, forgetful_gaussian, n, "polars ewm_std", 1, half_life=500)
    for cls, methods in METHODS.items():
        for n in (100, 1_000_000):
            yield from (array_query(cls, n, method, 1) for method in methods)
    for n in (100, 1000, 10_000):
        for library in (pd, pl):
            yield from gaussian_frames(n, library)
        yield from joint_frames(n, n)
    name = "BayesClassifier(Gaussian()), 30 features, 2 classes: predict and learn"
    yield Row(name, wide_gaussian_bayes, 30, 2, 25)
    yield Row(f"{name}, breast_cancer", on_breast_cancer, 25)
