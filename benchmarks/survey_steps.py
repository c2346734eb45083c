"""The survey's rows for one reading at a time."""

import collections
import datetime as dt
import math
from functools import partial

import numpy as np
from river import proba, utils
from river import stats as river_stats

import streamkde as sk
from benchmarks import checks, floors
from benchmarks.entrants import LAST, fitted, stepping, versus
from benchmarks.measure import Contest, Row
from benchmarks.rings import SHAPES, beside_a_ring
from benchmarks.streams import readings

STEPS = 20_000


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
        gap, variance = x - self.mean.get(), self.variance.get() or 1.0
        return math.exp(-0.5 * gap * gap / variance) / math.sqrt(math.tau * variance)


class TimedGaussian(utils.TimeRolling):
    @property
    def pdf(self):
        return self.obj


def seconds(n):
    return np.arange(n, dtype=float).tolist()


def datetimes(n):
    return [dt.datetime(2024, 1, 1) + dt.timedelta(seconds=i) for i in range(n)]


def timed_window(name, stamps):
    xs, span = readings("normal", STEPS), dt.timedelta(seconds=1000)
    ours = stepping(lambda: sk.Gaussian(window=span), "pdf", xs, stamps(STEPS))
    peer = stepping(lambda: TimedGaussian(proba.Gaussian, span), "pdf", xs, datetimes(STEPS))
    return Contest(name, ours, "river TimeRolling", peer, STEPS)


def fading(name, cls, half_life, stamps=None):
    xs, times = readings("normal", STEPS), stamps and stamps(STEPS)
    ours = stepping(partial(cls, half_life=half_life), "pdf", xs, times)
    if cls is sk.Gaussian and not stamps:
        peer = stepping(partial(Fading, half_life), "pdf", xs)
        # River's variance lacks the correction for the mean, of a share under 1 / half-life.
        return Contest(name, ours, "river EWMean, EWVar", peer, STEPS, tolerance=0.5 / half_life)

    def check(answer, _):
        whole = cls(half_life=half_life)
        whole.update_many(xs, t=times)
        checks.agree(answer, whole.pdf(xs[-LAST:]), 1e-6)

    return Contest(name, ours, steps=STEPS, check=check)


def rolling_median(name, window):
    xs = readings("normal", STEPS)

    def ours():
        return Median(sk.ECDF(window=window), lambda ecdf: ecdf.quantile(0.5))

    def peer():
        return Median(river_stats.RollingQuantile(0.5, window), lambda rolling: rolling.get())

    return Contest(
        name,
        stepping(ours, "median", xs),
        "river RollingQuantile",
        stepping(peer, "median", xs),
        STEPS,
        floor=floors.sliding(xs, window),
    )


def _states():
    numbers = (readings("normal", STEPS) * 2).astype(int) % 4
    return [("off", "idle", "on", "fault")[number] for number in numbers]


def categories(name):
    states = _states()
    ours, peer = stepping(sk.Categorical, "pdf", states), stepping(proba.Multinomial, None, states)
    return Contest(name, ours, "river Multinomial", peer, STEPS, floor=floors.calling(states))


def many_categories(name):
    states = _states()
    return versus(
        name,
        lambda: fitted(sk.Categorical(), states).pdf("on"),
        "collections.Counter",
        lambda: collections.Counter(states)["on"] / STEPS,
        floor=floors.floor("hashing each value", lambda: set(states)),
    )


def seasons(name):
    """Each slot has enough readings that `at` its centre blends in no other."""
    xs, times = readings("normal", STEPS).tolist(), (60.0 * np.arange(STEPS)).tolist()

    def ours():
        cycle = sk.Seasonal(sk.Gaussian())
        for x, t in zip(xs, times, strict=True):
            cycle.update(x, t=t)
        return cycle.at("12:00").pdf(0.5)

    def by_slots():
        slots = [proba.Gaussian() for _ in range(96)]
        for x, t in zip(xs, times, strict=True):
            slots[int(t / 900 + 0.5) % 96].update(x)
        return slots[48](0.5)

    peer_name, floor = "a river Gaussian for each slot", floors.calling(xs)
    return versus(name, ours, peer_name, by_slots, steps=STEPS, tolerance=1e-6, floor=floor)


def single_updates():
    def ring(label, estimator, kind="normal", **settings):
        return Row(f"{label}: update and pdf", beside_a_ring, estimator, kind, **settings)

    for kernel in SHAPES:
        yield ring(f"KDE({kernel}, window=10,000)", sk.KDE(kernel, window=10_000))
    yield ring("KDE(isj, window=10,000)", sk.KDE(bandwidth="isj", window=10_000))
    yield ring("KDE(exact, window=10,000)", sk.KDE(exact=True, window=10_000), steps=1000)
    for cls in (sk.KDE, sk.EpsilonBall, sk.KNNDensity):
        for window in (100, 1_000_000):
            yield ring(f"{cls.__name__}(window={window:,})", cls(window=window))
        for kind in ("sorted", "quantised", "heavy-tailed", "real"):
            if (cls, kind) != (sk.KNNDensity, "quantised"):  # the plain formula divides by 0
                yield ring(f"{cls.__name__}(window=10,000), {kind}", cls(window=10_000), kind)
    for stamps in (seconds, datetimes):
        for cls in (sk.KDE, sk.EpsilonBall, sk.KNNDensity):
            label = f"{cls.__name__}(window=10000s), {stamps.__name__}"
            yield ring(label, cls(window="10000s"), times=stamps)
        step = f"{stamps.__name__}: update and pdf"
        yield Row(f"Gaussian(window=1000s), {step}", timed_window, stamps)
        for cls in (sk.Gaussian, sk.Histogram, sk.KDE):
            yield Row(f"{cls.__name__}(half_life=1000s), {step}", fading, cls, "1000s", stamps)
    for cls in (sk.Gaussian, sk.Histogram, sk.EpsilonBall, sk.KNNDensity, sk.KDE):
        yield Row(f"{cls.__name__}(half_life=500): update and pdf", fading, cls, 500)
    for window in (101, 10_001):
        yield Row(f"ECDF(window={window:,}): update and median", rolling_median, window)
    yield Row("Categorical: update and pdf", categories)
    yield Row(f"Categorical: update_many of {STEPS:,}", many_categories)
    yield Row("Seasonal(Gaussian()): update", seasons)
