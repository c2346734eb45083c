"""A window that slides, beside the same formula over a NumPy ring buffer."""

import math
from functools import partial

import numpy as np
from scipy import stats

import streamkde as sk
from benchmarks import checks, floors
from benchmarks.entrants import LAST, stepping
from benchmarks.measure import Contest, quickest
from benchmarks.streams import readings

ROOT_TAU = math.sqrt(math.tau)


def _parabola(u):
    return np.maximum(np.subtract(1, np.square(u, out=u), out=u), 0, out=u)


def _bell(squares):
    return np.exp(np.multiply(squares, -0.5, out=squares), out=squares).sum() / ROOT_TAU


def _tent(lengths):
    return np.exp(np.negative(lengths, out=lengths), out=lengths).sum() / 2


# The forms of each kernel's sum, which work in place on u. `exp` is several times slower where it
# underflows, so its argument may be clipped, or the terms under 1e-10 left out.
SHAPES = {
    "gaussian": [
        lambda u: _bell(np.square(u, out=u)),
        lambda u: _bell(np.minimum(np.square(u, out=u), 1000, out=u)),
        lambda u: _bell(u.compress(np.square(u, out=u) < 46)),
    ],
    "laplace": [
        lambda u: _tent(np.minimum(np.abs(u, out=u), 500, out=u)),
        lambda u: _tent(u.compress(np.abs(u, out=u) < 23)),
    ],
    "rectangular": [lambda u: np.count_nonzero(np.abs(u, out=u) <= 1) / 2],
    "triangular": [
        lambda u: np.maximum(np.subtract(1, np.abs(u, out=u), out=u), 0, out=u).sum(),
    ],
    "epanechnikov": [lambda u: _parabola(u).sum() * 3 / 4],
    "biweight": [lambda u: (_parabola(u) @ u) * 15 / 16],
    "triweight": [lambda u: (np.square(_parabola(u)) @ u) * 35 / 32],
    "cosine": [
        lambda u: np.cos(u.compress(np.abs(u, out=u) <= 1) * (math.pi / 2)).sum() * math.pi / 4
    ],
}


class Ring:
    """The last readings in a NumPy array, and a formula over their distances from a query."""

    def __init__(self, start, formula):
        self.values, self.work, self.place, self.formula = start.copy(), start.copy(), 0, formula

    def update(self, x):
        self.values[self.place] = x
        self.place = (self.place + 1) % len(self.values)

    def pdf(self, x):
        return self.formula(np.subtract(self.values, x, out=self.work))


class Refit(Ring):
    """SciPy's KDE, fitted again for each query. Its formula is the bandwidth factor."""

    def pdf(self, x):
        return stats.gaussian_kde(self.values, self.formula)(x)[0]


def _formulas(final, window):
    """The peer's name, and each form of its formula with our last setting."""
    if isinstance(final, sk.EpsilonBall):
        radius = final.current_epsilon

        def count(gaps):
            return np.count_nonzero(np.abs(gaps, out=gaps) <= radius) / (2 * radius * window)

        return "NumPy count over a ring", [count]
    if isinstance(final, sk.KNNDensity):
        k = final.current_k

        def select(gaps):
            np.abs(gaps, out=gaps).partition(k - 1)
            return k / (2 * window * gaps[k - 1])

        return "np.partition over a ring", [select]
    h = final.current_bandwidth
    return "NumPy sum over a ring", [
        lambda gaps, shape=shape: shape(np.multiply(gaps, 1 / h, out=gaps)) / (window * h)
        for shape in SHAPES[final.kernel]
    ]


def beside_a_ring(name, estimator, kind, target=2, steps=20_000, times=None, refitted=False):
    """A full window, slid on. The peer is handed our last setting, and does the last steps.

    A ring has one bandwidth, so it is handed that of the bulk, and compared with a twin of ours
    that has the same.
    """
    window = estimator.window if isinstance(estimator.window, int) else 10_000
    xs = readings(kind, window + steps)
    stamps = None if times is None else times(window + steps)

    def learned(count, **settings):
        warm = estimator.clone(settings)
        warm.update_many(xs[:count], t=stamps and stamps[:count])
        return warm

    final = learned(len(xs))
    is_binned = isinstance(final, sk.KDE) and not final.exact
    peer_name, formulas = _formulas(final, window)
    few, ring = min(steps, max(3_000_000 // window, 5)), Ring
    if refitted:
        few, ring, peer_name = LAST, Refit, "SciPy gaussian_kde, refitted"
        formulas = [final.current_bandwidth / xs[-window:].std(ddof=1)]
    start = xs[-few - window : -few]
    forms = [stepping(partial(ring, start, formula), "pdf", xs[-few:]) for formula in formulas]

    def check(ours, theirs):
        twin, l1, theirs = final, checks.EXACT, np.asarray(theirs)
        if is_binned:
            l1 = checks.BINNED_RECTANGLE_L1 if final.kernel == "rectangular" else checks.BINNED_L1
        if getattr(final, "bandwidth", None) == "auto":
            checks.follows_the_readings(final, xs[-window:])
            twin = learned(len(xs), bandwidth=final.current_bandwidth)
        checks.agree(ours, final.pdf(xs[-LAST:]), 1e-6)
        checks.agree_at_draws(twin.pdf(xs[-len(theirs) :]), theirs, l1)

    return Contest(
        name,
        stepping(partial(learned, window), "pdf", xs[window:], stamps and stamps[window:]),
        peer_name,
        quickest(*forms) if forms[1:] else forms[0],
        steps,
        few,
        target,
        check=check,
        floor=floors.calling(xs[window:].tolist())
        if is_binned
        else floors.sliding(xs[window:], window),
    )
