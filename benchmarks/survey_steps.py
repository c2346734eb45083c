"""The survey's rows for one reading at a time, and for forgetting."""

import collections
import datetime as dt

import numpy as np
import polars as pl
from river import proba, utils
from river import stats as river_stats

import streamkde as sk
from benchmarks.entrants import (
    SHAPES,
    beside_a_ring,
    fitted,
    stepping,
    versus,
)
from benchmarks.measure import Contest
from benchmarks.streams import readings


class Median:
    """Reads an estimator's median, in the shape that `stepping` asks for."""

    def __init__(self, estimator, read):
        self.update = estimator.update
        self.median = lambda _: read(estimator)


class Fading:
    """River's exponentially weighted mean and variance, read as a normal density."""

    def __init__(self, half_life):
        fading = 1 - 0.5 ** (1 / half_life)
        self.mean, self.variance = river_stats.EWMean(fading), river_stats.EWVar(fading)

    def update(self, x):
        self.mean.update(x)
        self.variance.update(x)

    def pdf(self, x):
        variance = self.variance.get() or 1.0
        return (
            2.718281828459045 ** (-((x - self.mean.get()) ** 2) / (2 * variance))
            / (6.283185307179586 * variance) ** 0.5
        )


class TimedGaussian(utils.TimeRolling):
    @property
    def pdf(self):
        return self.obj


def seconds(n):
    return np.arange(n, dtype=float).tolist()


def datetimes(n):
    return [dt.datetime(2024, 1, 1) + dt.timedelta(seconds=i) for i in range(n)]


def single_updates():
    xs = readings("normal", 20_000)
    step = "update and pdf"
    for kernel in SHAPES:
        yield beside_a_ring(
            f"KDE({kernel}, window=10,000): {step}", sk.KDE(kernel, window=10_000), "normal", 2
        )
    yield beside_a_ring(
        f"KDE(exact, window=10,000): {step}", sk.KDE(exact=True, window=10_000), "normal", 2, 3000
    )
    for cls in (sk.KDE, sk.EpsilonBall, sk.KNNDensity):
        for window in (100, 1_000_000):
            yield beside_a_ring(
                f"{cls.__name__}(window={window:,}): {step}", cls(window=window), "normal", 2
            )
        for kind in ("sorted", "quantised", "heavy-tailed", "real"):
            if (cls, kind) != (sk.KNNDensity, "quantised"):  # the plain formula divides by 0
                yield beside_a_ring(
                    f"{cls.__name__}(window=10,000), {kind}: {step}", cls(window=10_000), kind, 2
                )
    for stamps in (seconds, datetimes):
        for cls in (sk.KDE, sk.EpsilonBall, sk.KNNDensity):
            name = f"{cls.__name__}(window=10000s), {stamps.__name__}: {step}"
            yield beside_a_ring(name, cls(window="10000s"), "normal", 2, times=stamps)
        span, times = dt.timedelta(seconds=1000), stamps(len(xs))
        yield Contest(
            f"Gaussian(window=1000s), {stamps.__name__}: {step}",
            stepping(lambda span=span: sk.Gaussian(window=span), "pdf", xs, times),
            "river TimeRolling",
            stepping(
                lambda span=span: TimedGaussian(proba.Gaussian, span), "pdf", xs, datetimes(len(xs))
            ),
            len(xs),
        )
        for cls in (sk.Gaussian, sk.Histogram, sk.KDE):
            ours = stepping(lambda cls=cls: cls(half_life="1000s"), "pdf", xs, times)
            yield Contest(
                f"{cls.__name__}(half_life=1000s), {stamps.__name__}: {step}", ours, steps=len(xs)
            )
    for cls in (sk.Gaussian, sk.Histogram, sk.EpsilonBall, sk.KNNDensity, sk.KDE):
        ours = stepping(lambda cls=cls: cls(half_life=500), "pdf", xs)
        peer = (
            ("river EWMean, EWVar", stepping(lambda: Fading(500), "pdf", xs))
            if cls is sk.Gaussian
            else ("", None)
        )
        yield Contest(
            f"{cls.__name__}(half_life=500): {step}", ours, *peer, len(xs), tolerance=0.01
        )
    for window in (101, 10_001):
        yield Contest(
            f"ECDF(window={window:,}): update and median",
            stepping(
                lambda n=window: Median(sk.ECDF(window=n), lambda e: e.quantile(0.5)), "median", xs
            ),
            "river RollingQuantile",
            stepping(
                lambda n=window: Median(river_stats.RollingQuantile(0.5, n), lambda e: e.get()),
                "median",
                xs,
            ),
            len(xs),
        )
    states = np.array(["off", "idle", "on", "fault"])[(xs * 2).astype(int) % 4]
    ours, peer = stepping(sk.Categorical, "pdf", states), stepping(proba.Multinomial, None, states)
    yield Contest(f"Categorical: {step}", ours, "river Multinomial", peer, len(xs))
    listed = states.tolist()
    yield versus(
        "Categorical: update_many of 20,000",
        lambda: fitted(sk.Categorical(), listed).pdf("on"),
        "collections.Counter",
        lambda: collections.Counter(listed)["on"] / len(listed),
    )


def forgetting_batches():
    xs = readings("normal", 1_000_000)
    series = pl.Series(xs)
    yield versus(
        "Gaussian(half_life=500): update_many of 1,000,000",
        lambda: fitted(sk.Gaussian(half_life=500), xs).sigma,
        "polars ewm_std",
        lambda: series.ewm_std(half_life=500)[-1],
    )
    yield versus(
        "Gaussian(window=1000): update_many of 1,000,000",
        lambda: fitted(sk.Gaussian(window=1000), xs).sigma,
        "polars rolling_std",
        lambda: series.rolling_std(1000)[-1],
        tolerance=1e-6,
    )
    for settings in ({"window": 10_000}, {"half_life": 10_000}):
        for cls in (sk.Histogram, sk.KDE):
            name = f"{cls.__name__}({next(iter(settings))}=10,000): update_many of 1,000,000"
            yield versus(name, lambda cls=cls, settings=settings: fitted(cls(**settings), xs))
