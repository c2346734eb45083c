"""Contests that ask a fitted density of one variable.

Each peer starts from what ours keeps, which is the moments, the counts or the readings in order.
"""

import functools
import math

import datasketches
import numpy as np
from river import proba
from scipy import special

import streamkde as sk
from benchmarks import checks, floors
from benchmarks.entrants import fitted, versus
from benchmarks.measure import Row
from benchmarks.streams import in_order, readings

SIZE = 1000
GRID = np.linspace(-2.9, 2.9, SIZE)
# No level is a whole number of readings, where a quantile could be either of two.
LEVELS = (np.arange(SIZE) + 1 / math.e) / SIZE
ARGUMENTS = {"quantile": LEVELS, "sample": SIZE}
rng = np.random.default_rng(0)


class Normal:
    def __init__(self, xs):
        self.mean, self.sd = xs.mean(), xs.std(ddof=1)

    def pdf(self, x):
        return checks.normal_pdf(x, self.mean, self.sd)

    def log_pdf(self, x):
        return -0.5 / self.sd**2 * np.square(x - self.mean) - math.log(self.sd * math.tau**0.5)

    def cdf(self, x):
        return special.ndtr((x - self.mean) / self.sd)

    def sf(self, x):
        return special.ndtr((self.mean - x) / self.sd)

    def quantile(self, levels):
        return self.mean + self.sd * special.ndtri(levels)

    def sample(self, size):
        return rng.normal(self.mean, self.sd, size)


class Bins:
    """Edges are at multiples of the width, with `margin` empty bins at each end."""

    def __init__(self, xs, width, margin=1):
        numbers = np.floor(xs / width + 1e-9).astype(np.intp)
        self.width, self.first = width, numbers.min() - margin
        shares = np.pad(np.bincount(numbers - numbers.min()), margin) / len(xs)
        self.edges = width * (self.first + np.arange(len(shares) + 1))
        self.heights, self.below = shares / width, np.append(0, shares.cumsum())

    def pdf(self, x):
        return self.heights.take((x / self.width - self.first).astype(np.intp), mode="clip")

    def cdf(self, x):
        return np.interp(x, self.edges, self.below)

    def quantile(self, levels):
        return np.interp(levels, self.below, self.edges)

    def sample(self, size):
        return self.quantile(rng.random(size))


class Ordered:
    def __init__(self, ascending):
        self.ascending, self.n = ascending, len(ascending)

    def cdf(self, x):
        return self.ascending.searchsorted(x, "right") / self.n

    def quantile(self, levels):
        return self.ascending[(levels * self.n).astype(np.intp)]

    def sample(self, size):
        return self.ascending[rng.integers(self.n, size=size)]


class Balls:
    def __init__(self, ascending, radius):
        self.ordered, self.radius = Ordered(ascending), radius

    def _ends(self, x):
        return self.ordered.ascending.searchsorted([x - self.radius, x + self.radius])

    def pdf(self, x):
        low, high = self._ends(x)
        return (high - low) / (2 * self.radius * self.ordered.n)

    def cdf(self, x):
        (low, high), sums = self._ends(x), np.append(0, self.ordered.ascending.cumsum())
        inside = (high - low) * (x + self.radius) - (sums[high] - sums[low])
        return (low + inside / (2 * self.radius)) / self.ordered.n

    def sample(self, size):
        return self.ordered.sample(size) + rng.uniform(-self.radius, self.radius, size)


def kth_distance(ascending, x, k):
    """The k nearest are a run, which moves on where x passes the middle of k + 1 readings."""
    if 4 * k * len(x) < len(ascending):
        places = ascending.searchsorted(x)[:, None] + np.arange(-k, k)
        if places.min() >= 0 and places.max() < len(ascending):
            return np.partition(np.abs(ascending[places] - x[:, None]), k - 1)[:, k - 1]
    first = (ascending[:-k] + ascending[k:]).searchsorted(2 * x)
    return np.maximum(x - ascending[first], ascending[first + k - 1] - x)


class Neighbours:
    def __init__(self, ascending, k):
        self.ascending, self.k = ascending, k

    def pdf(self, x):
        return self.k / (2 * len(self.ascending)) / kth_distance(self.ascending, x, self.k)


class Smoothed:
    """A Gaussian KDE of one width, as accurate as ours: counts, convolved and interpolated."""

    def __init__(self, xs, h):
        # A small sample needs finer cells, as rounding its few readings does not average out.
        cells = 6 if len(xs) > 10_000 else 64
        self.bins, self.ordered, self.h = Bins(xs, h / cells, 6 * cells), Ordered(xs), h
        self.places = self.bins.edges[1:] - self.bins.width / 2
        self.kernel = checks.normal_pdf(np.linspace(-6, 6, 12 * cells + 1)) / cells

    def heights(self):
        return np.convolve(self.bins.heights, self.kernel, "same")

    def _below(self):
        return self.heights().cumsum() * self.bins.width

    def pdf(self, x):
        return np.interp(x, self.places, self.heights())

    def log_pdf(self, x):
        return np.log(self.pdf(x))

    def cdf(self, x):
        return np.interp(x, self.bins.edges[1:], self._below())

    def sf(self, x):
        return (
            np.interp(x, self.bins.edges[:-1], self.heights()[::-1].cumsum()[::-1])
            * self.bins.width
        )

    def sample(self, size):
        return self.ordered.sample(size) + rng.normal(0, self.h, size)


@functools.cache
def pair(cls, n):
    """Ours, and the NumPy peer's name and object, with our automatic setting."""
    xs, ascending = readings("normal", n), in_order("normal", n)
    ours = fitted(cls(seed=0), xs)
    peer_name, peer = {
        sk.Gaussian: ("NumPy and SciPy formula", lambda: Normal(xs)),
        sk.Histogram: ("NumPy over counts", lambda: Bins(xs, ours.current_bin_width)),
        sk.ECDF: ("NumPy, sorted array", lambda: Ordered(ascending)),
        sk.EpsilonBall: ("NumPy, sorted array", lambda: Balls(ascending, ours.current_epsilon)),
        sk.KNNDensity: ("NumPy, sorted array", lambda: Neighbours(ascending, ours.current_k)),
        sk.KDE: ("NumPy, convolved counts", lambda: Smoothed(xs, ours.current_bandwidth)),
    }[cls]
    return ours, peer_name, peer()


def is_coherent(density, method, given, answer):
    """An answer must be what the density's other methods imply."""
    some, answer = given[::50], np.asarray(answer)[::50]
    if method == "quantile":
        has_steps = isinstance(density, sk.ECDF | sk.KNNDensity)
        limit = 1 / density.n_samples if has_steps else 1e-6
        checks.require(np.abs(density.cdf(answer) - some).max(), limit, "a quantile is off")
    elif method == "log_pdf":
        checks.agree(np.exp(answer), density.pdf(some))
    elif method == "sf":
        checks.agree(1 - answer, density.cdf(some))
    else:
        checks.agree(answer, [getattr(density, method)(x) for x in some.tolist()])


def _floor(peer, method, given):
    if method == "sample":
        if isinstance(peer, Normal | Bins):
            draw = rng.standard_normal if isinstance(peer, Normal) else rng.random
            return floors.floor("the random numbers", lambda: draw(SIZE))
        ordered = getattr(peer, "ordered", peer)
        return floors.floor("drawing the readings", lambda: ordered.sample(SIZE))
    if isinstance(peer, Normal):
        functions = {"pdf": np.exp, "log_pdf": np.square, "quantile": special.ndtri}
        function = functions.get(method, special.ndtr)
        return floors.checked_then(function.__name__, given, lambda: function(given))
    if method == "quantile" and isinstance(peer, Ordered):
        return floors.checked_then("a look-up", given, lambda: peer.quantile(given))
    if isinstance(peer, Smoothed):
        return floors.checked_then("smoothing the counts", given, peer.heights)
    if isinstance(peer, Bins):
        if method == "quantile":
            return floors.searching(peer.below, given)
        return floors.checked_then("a look-up", given, lambda: peer.pdf(given))
    if isinstance(peer, Balls):
        return floors.searching(peer.ordered.ascending, given - peer.radius, given + peer.radius)
    return floors.searching(peer.ascending, given)


def of_an_array(name, cls, n, method, target):
    density, peer_name, rival = pair(cls, n)
    given = ARGUMENTS.get(method, GRID)
    ours = functools.partial(getattr(density, method), given)
    peer = functools.partial(getattr(rival, method), given) if hasattr(rival, method) else None

    def check(answer, theirs):
        if method == "sample":
            checks.draws_follow(answer, ours, density.cdf)
        else:
            is_coherent(density, method, given, answer)
        if peer is None:
            return
        twin = density
        if cls is sk.KDE:
            checks.follows_the_readings(density, readings("normal", n))
            twin = fitted(sk.KDE(bandwidth=rival.h), readings("normal", n))
        if method == "sample":
            checks.draws_follow(theirs, peer, twin.cdf)
        elif cls is not sk.KDE:
            checks.agree(answer, theirs)
        else:
            plain = np.exp if method == "log_pdf" else np.asarray
            # Both sides bin.
            twins = getattr(twin, method)(given)
            checks.agree_on_a_grid(plain(twins), plain(theirs), 2 * checks.BINNED_L1)

    floor = peer and _floor(rival, method, given)
    return versus(name, ours, peer_name, peer, steps=SIZE, target=target, check=check, floor=floor)


def array_query(cls, n, method, target=2):
    name = f"{cls.__name__} of {n:,}: {method}, each of {SIZE:,}"
    return Row(name, of_an_array, cls, n, method, target)


def of_one_number(name, cls, method, n=10_000):
    density, _, truth = pair(cls, n)
    xs = readings("normal", n)
    given = LEVELS if method == "quantile" else xs[:SIZE]
    numbers, peer_name, peer = given.tolist(), "", None
    if cls is sk.Gaussian and method != "quantile":
        gaussian = proba.Gaussian()
        for x in xs.tolist():
            gaussian.update(x)
        peer_name, peer = "river proba.Gaussian", gaussian if method == "pdf" else gaussian.cdf
    elif cls in (sk.Histogram, sk.ECDF) and method != "pdf":
        sketch = datasketches.kll_doubles_sketch(200)
        sketch.update(xs)
        peer_name = "datasketches KLL"
        peer = sketch.get_rank if method == "cdf" else sketch.get_quantile

    def check(ours, theirs):
        checks.agree(ours, getattr(density, method)(given))
        if peer is not None:
            checks.agree(ours, getattr(truth, method)(given))
        if peer_name == "datasketches KLL":
            ranks = (ours, theirs) if method == "cdf" else (given, truth.cdf(theirs))
            # The sketch is random, and keeps to its stated error 99 times in 100.
            checks.agree(*ranks, 2 * sketch.normalized_rank_error(False))
        elif peer is not None:
            checks.agree(ours, theirs)

    def each(call):
        return call and (lambda: list(map(call, numbers)))

    floor = floors.floor("a call that returns a number", each(math.fabs))
    ours = each(getattr(density, method))
    return versus(name, ours, peer_name, each(peer), steps=SIZE, check=check, floor=floor)
