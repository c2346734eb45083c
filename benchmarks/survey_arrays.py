"""The survey's rows for fitting and asking whole arrays, and for a density's shape."""

import copy
from functools import partial

import numpy as np
from scipy import ndimage, signal, stats

import streamkde as sk
from benchmarks import checks, floors
from benchmarks.batches import FITS, batch, forgetful_gaussian
from benchmarks.entrants import UNIVARIATE, at_once, fitted, versus
from benchmarks.measure import Contest, Row
from benchmarks.queries import Smoothed, array_query, of_one_number, pair
from benchmarks.streams import HUMPS, KINDS, in_order, readings

SIZES = [100, 10_000, 1_000_000, 10_000_000]
DAY = 86_400


def fits():
    for kind, n in [*(("normal", n) for n in SIZES), *((kind, 1_000_000) for kind in KINDS[2:])]:
        for label in FITS:
            # KDEpy's ISJ does not converge on quantised readings.
            if not (kind == "quantised" and label.startswith("KDE")):
                yield batch(label, kind, n)
    million = "update_many of 1,000,000"
    for name, peer_name, forgetting in [
        (f"half_life=500): {million}, beside a tail", "last 50 half-lives", {"half_life": 500}),
        (f"window=1000): {million}", "last window", {"window": 1000}),
    ]:
        peer_name = f"NumPy, the {peer_name}"
        yield Row(f"Gaussian({name}", forgetful_gaussian, 1_000_000, peer_name, **forgetting)
    for keyword in ("window", "half_life"):
        for cls in (sk.Histogram, sk.KDE):
            yield Row(f"{cls.__name__}({keyword}=10,000): {million}", forgetful, cls, keyword)


def forgetful(name, cls, keyword, length=10_000):
    xs, places = readings("normal", 1_000_000), np.linspace(-2, 2, 100)
    ages = np.arange(len(xs))[::-1] / length
    weights = ages < 1 if keyword == "window" else np.exp2(-np.minimum(ages, 60))

    def check(ours, _):
        shares = np.histogram(xs, np.append(-np.inf, places), weights=weights / weights.sum())[0]
        # Smoothing moves a cdf by less than half of Kolmogorov's limit.
        checks.agree(ours, shares.cumsum(), 0.68 / length**0.5)

    return versus(name, lambda: fitted(cls(**{keyword: length}), xs).cdf(places), check=check)


def afresh(density, ask):
    """Asks a copy, which has answered a plain query, so that no kept answer is what is timed."""

    def set_up():
        twin = copy.deepcopy(density)
        twin.cdf(0.0)
        return partial(ask, twin)

    return set_up


def modes(name, cls, n):
    density = pair(cls, n)[0]

    def check(found, _):
        top = density.pdf(np.linspace(-1, 1, 1000)).max()
        checks.require(1 - density.pdf(found).max() / top, 1e-6, "the highest mode is too low")

    return Contest(name, afresh(density, cls.modes), check=check)


def queries():
    for n in (100, 1_000_000):
        for cls in UNIVARIATE:
            for method in ("pdf", "log_pdf", "cdf", "sf", "quantile", "sample"):
                if not (cls is sk.ECDF and "pdf" in method):
                    yield array_query(cls, n, method)
            if cls is not sk.ECDF:
                yield Row(f"{cls.__name__} of {n:,}: modes", modes, cls, n)
    for cls in UNIVARIATE:
        for method in ("cdf", "quantile") if cls is sk.ECDF else ("pdf", "cdf", "quantile"):
            name = f"{cls.__name__} of 10,000: {method} of one number"
            yield Row(name, of_one_number, cls, method)


def _smoothed(xs):
    kde = fitted(sk.KDE(), xs)
    return kde, Smoothed(xs, fitted(sk.KDE(bandwidth="isj"), xs).current_bandwidth)


def _smoothing(*peers):
    return floors.floor("smoothing the counts", lambda: [peer.heights() for peer in peers])


def shape(name, query, n):
    """Three humps with a sigma of 0.3, whose peaks and 90% region are known."""
    kde, peer = _smoothed(readings("multimodal", n))

    def peaks():
        heights = peer.heights()
        return peer.places[signal.find_peaks(heights, prominence=0.05 * heights.max())[0]]

    def hdr():
        heights = peer.heights()
        ordered = np.sort(heights)
        level = ordered[ordered.cumsum().searchsorted(0.1 / peer.bins.width)]
        return peer.bins.edges[1 + np.flatnonzero(np.diff(heights >= level))]

    if query == "peaks":
        # A mode is found to about sigma m^(-2/7), from the m readings of its hump.
        ask, theirs, truth, limit = sk.KDE.peaks, peaks, HUMPS, 3 * 0.3 * (n / 3) ** (-2 / 7)
    else:
        truth = np.add.outer(HUMPS, stats.norm.ppf([0.05, 0.95], 0, 0.3))
        ask, theirs, limit = lambda kde: kde.hdr(0.9), hdr, 3 * 0.3 * (n / 3) ** -0.4

    def check(*answers):
        for answer in answers:
            checks.agree(answer, truth, limit / np.abs(truth).max())

    peer_name, floor = "NumPy, convolved counts", _smoothing(peer)
    return Contest(name, afresh(kde, ask), peer_name, at_once(theirs), check=check, floor=floor)


def between_kdes(name, kind, n):
    xs = readings("normal", n)
    (a, first), (b, second) = _smoothed(xs), _smoothed(xs[::-1] + 1)

    def on_a_grid():
        grid, step = np.linspace(first.places[0], second.places[-1], 1024, retstep=True)
        p, q = first.pdf(grid) * step, second.pdf(grid) * step
        return np.abs(p - q).sum() if kind == "l1" else (1 - np.sqrt(p * q).sum()) ** 0.5

    return versus(
        name,
        lambda: sk.distance(a, b, kind),
        "NumPy, convolved counts",
        on_a_grid,
        # The two sides' widths differ, and an estimate errs by about n^(-2/5).
        tolerance=n**-0.4,
        floor=_smoothing(first, second),
    )


def between_ecdfs(name, kind, n):
    first, second = in_order("normal", n), in_order("multimodal", n + 1)
    a, b = fitted(sk.ECDF(), first), fitted(sk.ECDF(), second)
    both, steps = np.append(first, second), np.repeat([1 / n, -1 / (n + 1)], [n, n + 1])

    def by_merging():
        order = both.argsort(kind="stable")
        gaps = np.abs(steps[order].cumsum())
        return gaps.max() if kind == "ks" else gaps[:-1] @ np.diff(both[order])

    floor = floors.floor("merging the readings", lambda: np.sort(both, kind="stable"))
    peer_name = "NumPy, sorted arrays"
    return versus(name, lambda: sk.distance(a, b, kind), peer_name, by_merging, floor=floor)


def seasonal(name, n):
    """The peer counts by quarter of an hour and value, and smooths with a width handed to it."""
    times, hours = np.arange(n) * 60.0, np.arange(24) * 3600.0
    xs = readings("normal", n) + np.sin(times * (2 * np.pi / DAY))
    grid, step = np.linspace(-7, 7, 256, retstep=True)
    in_a_slot = n / 96
    width = 1.06 * in_a_slot**-0.2 / step

    def ours():
        cycle = sk.Seasonal()
        cycle.update_many(xs, t=times)
        return [cycle.at(hour).pdf(grid) for hour in hours.tolist()]

    def by_counting():
        slots = (times * (96 / DAY) + 0.5).astype(np.intp) % 96
        cells = 256 * slots + ((xs - grid[0]) / step + 0.5).astype(np.intp)
        counts = np.bincount(cells, minlength=96 * 256).reshape(96, 256)[::4]
        heights = counts / (step * counts.sum(axis=1, keepdims=True))
        return ndimage.gaussian_filter1d(heights, width)

    def check(*answers):
        centres = np.sin(hours * (2 * np.pi / DAY))
        for answer in answers:
            checks.is_near_the_normal(grid - centres[:, None], answer, in_a_slot)
            checks.agree(np.sum(answer, axis=1) * step, np.ones(24), checks.BINNED_L1)

    def least():
        """The bins of the readings are worked out beforehand, for free."""
        slots = (times * (96 / DAY) + 0.5).astype(np.intp) % 96
        counts = np.bincount(256 * slots + bins, minlength=96 * 256).reshape(96, 256)[::4]
        return xs.dot(xs), times.dot(times), ndimage.gaussian_filter1d(1.0 * counts, width)

    bins = ((xs - grid[0]) / step + 0.5).astype(np.intp)
    floor = floors.floor("checked passes, a count by slot in known bins, and smoothing", least)
    return versus(name, ours, "NumPy counts, SciPy filter", by_counting, check=check, floor=floor)


def shapes(n=100_000):
    for query in ("peaks", "hdr"):
        yield Row(f"KDE of {n:,}, multimodal: {query}", shape, query, n)
    for kind in ("hellinger", "l1"):
        yield Row(f"distance, {kind}: two KDEs of {n:,}", between_kdes, kind, n)
    for kind in ("ks", "wasserstein"):
        yield Row(f"distance, {kind}: two ECDFs of 10,000", between_ecdfs, kind, 10_000)
    yield Row(f"Seasonal(): update_many of {n:,}, 256 densities at each hour", seasonal, n)
