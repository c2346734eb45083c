"""Contests that fit one variable on an array, and then ask, so that no work is left for later."""

import time

import boost_histogram as bh
import numpy as np
import polars as pl
from KDEpy import FFTKDE

import streamkde as sk
from benchmarks import checks, floors
from benchmarks.entrants import at_once, fitted, versus
from benchmarks.measure import Contest, Row, quickest
from benchmarks.queries import Bins, kth_distance
from benchmarks.streams import in_order, readings


def _inputs(kind, n):
    """Readings, 100 places among them, and a width that suits them."""
    xs = readings(kind, n)
    queries = np.quantile(xs[:: n // 100], np.linspace(0.05, 0.95, 100)) + 1e-4
    return xs, queries, np.ptp(np.quantile(xs[:: n // 100], [0.25, 0.75])) / 9.7


def gaussian(name, kind, n, target):
    xs, queries, _ = _inputs(kind, n)

    def by_formula():
        mean = xs.mean()
        gaps = xs - mean
        return checks.normal_pdf(queries, mean, (gaps @ gaps / (n - 1)) ** 0.5)

    return versus(
        name,
        lambda: fitted(sk.Gaussian(), xs).pdf(queries),
        "NumPy mean and variance",
        by_formula,
        target=target,
        floor=floors.checked_pass(xs),
    )


def forgetful_gaussian(name, n, peer_name, target=2, **forgetting):
    """polars gives the spread after every reading. NumPy reads only those that still count."""
    xs, [length] = readings("normal", n), forgetting.values()
    series = pl.Series(xs)

    def by_weights():
        tail = xs[-50 * length :]
        weights = np.exp2(np.arange(1.0 - len(tail), 1) / length)
        weights /= weights.sum()
        return (weights @ np.square(tail - weights @ tail) / (1 - weights @ weights)) ** 0.5

    peers = {
        "polars ewm_std": lambda: series.ewm_std(half_life=length)[-1],
        "NumPy, the last 50 half-lives": by_weights,
        "NumPy, the last window": lambda: xs[-length:].std(ddof=1),
    }
    return versus(
        name,
        lambda: fitted(sk.Gaussian(**forgetting), xs).sigma,
        peer_name,
        peers[peer_name],
        target=target,
        floor=floors.checked_pass(xs),
    )


def uses_threads(work):
    start = time.process_time(), time.thread_time()
    work()
    return time.process_time() - start[0] > 1.2 * (time.thread_time() - start[1])


def fixed_histogram(name, kind, n, target):
    xs, queries, width = _inputs(kind, n)
    origin = xs.min() - width / 3
    bins = int((xs.max() - origin) / width) + 1

    def ours():
        return fitted(sk.Histogram(width, origin), xs).pdf(queries)

    def by_boost(threads):
        axis = bh.axis.Regular(bins, origin, origin + bins * width)
        counts = bh.Histogram(axis).fill(xs, threads=threads).view()
        return counts[axis.index(queries)] / (n * width)

    # The peer may have its threads if ours takes some. Its 0 stands for one on each core.
    choices = [None, 0] if uses_threads(ours) else [None]
    peer = quickest(*(at_once(lambda threads=threads: by_boost(threads)) for threads in choices))
    peer_name = "boost-histogram, told the range"
    floor = floors.counting(xs, width)
    return Contest(name, at_once(ours), peer_name, peer, target=target, floor=floor)


def automatic_histogram(name, kind, n, target):
    xs, queries, width = _inputs(kind, n)

    def ours():
        histogram = fitted(sk.Histogram(), xs)
        return histogram.cdf(queries), histogram.current_bin_width

    def by_numpy():
        counts, edges = np.histogram(xs, "fd")
        return np.interp(queries, edges[1:], np.cumsum(counts) / n)

    def check(ours, _):
        """The edges differ, so ours is held to exact counts at its own."""
        checks.agree(ours[0], Bins(xs, ours[1]).cdf(queries))
        # The width was chosen up to an eighth of the readings ago, and in whole cells or steps.
        # In a sorted stream that eighth moves the quartiles too.
        if kind != "quantised":
            rule = 2 * np.ptp(np.quantile(xs, [0.25, 0.75])) * n ** (-1 / 3)
            checks.agree(ours[1], rule, 0.25 if kind == "sorted" else 1 / 8)

    floor = floors.counting(xs, width)
    return versus(name, ours, "np.histogram, fd", by_numpy, target=target, check=check, floor=floor)


def sorted_buffer(name, kind, n, target, cls):
    xs, queries, width = _inputs(kind, n)

    def by_counting(ascending):
        above = ascending.searchsorted(queries + width, "right")
        return (above - ascending.searchsorted(queries - width)) / (2 * width * n)

    settings, query, peer = {
        sk.EpsilonBall: ([width], "pdf", by_counting),
        sk.ECDF: ([], "cdf", lambda ascending: ascending.searchsorted(queries, "right") / n),
        sk.KNNDensity: ([10], "radius", lambda ascending: kth_distance(ascending, queries, 10)),
    }[cls]
    return versus(
        name,
        lambda: getattr(fitted(cls(*settings), xs), query)(queries),
        "np.sort, searchsorted",
        lambda: peer(np.sort(xs)),
        target=target,
        floor=floors.sorting(
            xs, *([queries - width, queries + width] if cls is sk.EpsilonBall else [queries])
        ),
    )


def kernel_estimate(name, kind, n, target, rule):
    """KDEpy's cells are the grid's, however wide, so on long tails it does less than ours."""
    xs, ascending = readings(kind, n), in_order(kind, n)
    h = fitted(sk.KDE(bandwidth="isj"), xs).current_bandwidth
    grid, step = np.linspace(ascending[0] - 5 * h, ascending[-1] + 5 * h, 1024, retstep=True)

    def ours():
        kde = fitted(sk.KDE(bandwidth=rule or h), xs)
        return kde.pdf(grid), kde

    def check(ours, theirs):
        heights, kde = ours
        checks.holds_all(kde, xs)
        checks.agree(heights, [kde.pdf(x) for x in grid.tolist()], checks.BINNED_L1)
        if rule == "auto":
            checks.follows_the_readings(kde, ascending)
        else:
            checks.is_the_direct_sum(kde, ascending)
        if kind == "normal":
            checks.is_near_the_normal(grid, heights, n)
        if rule is None and step < h / 2:
            # The peer's linear binning errs as interpolating a kernel between its cells does.
            checks.agree_on_a_grid(heights, theirs, checks.BINNED_L1 + (step / h) ** 2 / 8)

    return versus(
        name,
        ours,
        "KDEpy FFTKDE, ISJ" if rule else "KDEpy FFTKDE",
        lambda: FFTKDE(bw="ISJ" if rule else h).fit(xs).evaluate(grid),
        target=target,
        check=check,
        floor=floors.counting(xs, h / 6),
    )


FITS = {
    "Gaussian": (gaussian,),
    "Histogram(width)": (fixed_histogram,),
    "Histogram()": (automatic_histogram,),
    "EpsilonBall": (sorted_buffer, sk.EpsilonBall),
    "ECDF": (sorted_buffer, sk.ECDF),
    "KNNDensity(10)": (sorted_buffer, sk.KNNDensity),
    "KDE(fixed bandwidth)": (kernel_estimate, None),
    "KDE(isj)": (kernel_estimate, "isj"),
    "KDE()": (kernel_estimate, "auto"),
}


def batch(label, kind, n, target=2):
    build, *more = FITS[label]
    asked = "1,024 densities" if build is kernel_estimate else "100 queries"
    return Row(f"{label}, {kind}: update_many of {n:,}, {asked}", build, kind, n, target, *more)
