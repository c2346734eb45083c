"""Every estimator crossed with every method, kernel, kind of forgetting and interface."""

import collections
import copy
import datetime as dt
import tempfile
from pathlib import Path

import boost_histogram as bh
import datasketches
import numpy as np
import pandas as pd
import polars as pl
from river import naive_bayes, preprocessing, proba, utils
from river import stats as river_stats
from scipy import spatial, special, stats
from sklearn import discriminant_analysis, neighbors

import streamkde as sk
from benchmarks.entrants import SHAPES, Later, at_once, beside_a_ring, fitted, predicting, stepping
from benchmarks.measure import Contest
from benchmarks.streams import KINDS, blobs, labelled, readings
from benchmarks.targets import batch_kde, gaussian_frames, lazy_neighbours

SIZES = [100, 10_000, 1_000_000, 10_000_000]
UNIVARIATE = [sk.Gaussian, sk.Histogram, sk.EpsilonBall, sk.KNNDensity, sk.ECDF, sk.KDE]
JOINT = [
    sk.MultivariateGaussian,
    sk.MultivariateKDE,
    sk.MultivariateEpsilonBall,
    sk.MultivariateKNNDensity,
]


def versus(name, ours, peer_name="", peer=None, **settings):
    return Contest(name, at_once(ours), peer_name, peer and at_once(peer), **settings)


def batch_fits(kind, n):
    """Fit on an array, then answer 100 queries."""
    xs = readings(kind, n)
    queries = np.quantile(xs[:: n // 100], np.linspace(0.05, 0.95, 100)) + 1e-4
    width, low, high = stats.iqr(xs[:: n // 100]) / 9.7, xs.min(), xs.max()
    origin = low - width / 3
    bins = int((high - origin) / width) + 1
    where = f"{kind}: update_many of {n:,}, 100 queries"

    def by_boost():
        histogram = bh.Histogram(bh.axis.Regular(bins, origin, origin + bins * width)).fill(xs)
        return histogram.view()[histogram.axes[0].index(queries)] / (n * width)

    def by_numpy():
        counts, edges = np.histogram(xs, "fd")
        return np.interp(queries, edges[1:], np.cumsum(counts) / n)

    def by_counting():
        ascending = np.sort(xs)
        above = np.searchsorted(ascending, queries + width, "right")
        return (above - np.searchsorted(ascending, queries - width)) / (2 * width * n)

    def by_tree():
        tree = spatial.cKDTree(xs[:, None], balanced_tree=False, compact_nodes=False)
        return tree.query(queries[:, None], [10])[0]

    def by_sorting():
        return np.searchsorted(np.sort(xs), queries, "right") / n

    def by_formula():
        mean, sd = xs.mean(), xs.std(ddof=1)
        return np.exp(-0.5 * ((queries - mean) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))

    for name, make, query, peer_name, peer, tolerance in [
        ("Gaussian", sk.Gaussian, "pdf", "NumPy mean and std", by_formula, 1e-9),
        (
            "Histogram(width)",
            lambda: sk.Histogram(width, origin),
            "pdf",
            "boost-histogram, told the range",
            by_boost,
            1e-9,
        ),
        ("Histogram()", sk.Histogram, "cdf", "np.histogram, fd", by_numpy, 0.1),
        (
            "EpsilonBall",
            lambda: sk.EpsilonBall(width),
            "pdf",
            "np.sort, searchsorted",
            by_counting,
            1e-9,
        ),
        ("ECDF", sk.ECDF, "cdf", "np.sort, searchsorted", by_sorting, 1e-9),
        ("KNNDensity(10)", lambda: sk.KNNDensity(10), "radius", "SciPy cKDTree", by_tree, 1e-9),
    ]:
        if peer is not by_tree or n <= 1_000_000:
            ours = lambda make=make, query=query: getattr(fitted(make(), xs), query)(queries)  # noqa: E731
            yield versus(f"{name}, {where}", ours, peer_name, peer, tolerance=tolerance)
    if kind != "quantised":  # KDEpy's ISJ does not converge on it
        yield from batch_kde(kind, n)


def queries_on(n):
    xs = readings("normal", n)
    grid, levels = np.linspace(-2.9, 2.9, 1000), np.linspace(0.01, 0.99, 1000)
    ascending, rng, mean, sd = np.sort(xs), np.random.default_rng(0), xs.mean(), xs.std(ddof=1)
    ours = {cls: fitted(cls(seed=0), xs) for cls in UNIVARIATE}
    width, radius = ours[sk.Histogram].current_bin_width, ours[sk.EpsilonBall].current_epsilon
    histogram = stats.rv_histogram(
        np.histogram(xs, width * np.arange(-6 // width, 6 // width)), density=False
    )
    kde = stats.gaussian_kde(xs, ours[sk.KDE].current_bandwidth / sd)
    normal, tree = stats.norm(mean, sd), spatial.cKDTree(xs[:, None])
    k = ours[sk.KNNDensity].current_k
    few = grid[: max(10, 10_000_000 // n)]
    peers = {
        (sk.Gaussian, "pdf"): ("SciPy norm", lambda: normal.pdf(grid)),
        (sk.Gaussian, "log_pdf"): ("SciPy norm", lambda: normal.logpdf(grid)),
        (sk.Gaussian, "cdf"): ("SciPy ndtr", lambda: special.ndtr((grid - mean) / sd)),
        (sk.Gaussian, "quantile"): ("SciPy ndtri", lambda: mean + sd * special.ndtri(levels)),
        (sk.Gaussian, "sample"): ("NumPy normal", lambda: rng.normal(mean, sd, 1000)),
        (sk.Histogram, "pdf"): ("SciPy rv_histogram", lambda: histogram.pdf(grid)),
        (sk.Histogram, "cdf"): ("SciPy rv_histogram", lambda: histogram.cdf(grid)),
        (sk.Histogram, "quantile"): ("SciPy rv_histogram", lambda: histogram.ppf(levels + 1e-9)),
        (sk.Histogram, "sample"): ("SciPy rv_histogram", lambda: histogram.rvs(size=1000)),
        (sk.EpsilonBall, "pdf"): (
            "np.searchsorted",
            lambda: (
                np.diff(np.searchsorted(ascending, [grid - radius, grid + radius]), axis=0)
                / (2 * radius * n)
            ),
        ),
        (sk.KNNDensity, "pdf"): (
            "SciPy cKDTree",
            lambda: k / (2 * n * tree.query(few[:, None], [k])[0]),
        ),
        (sk.ECDF, "cdf"): (
            "np.searchsorted",
            lambda: np.searchsorted(ascending, grid, "right") / n,
        ),
        (sk.ECDF, "quantile"): (
            "np.quantile",
            lambda: np.quantile(ascending, levels - 1e-12, method="inverted_cdf"),
        ),
        (sk.ECDF, "sample"): ("NumPy choice", lambda: rng.choice(xs, 1000)),
        (sk.KDE, "pdf"): ("SciPy gaussian_kde", lambda: kde(few)),
        (sk.KDE, "log_pdf"): ("SciPy gaussian_kde", lambda: kde.logpdf(few)),
        (sk.KDE, "cdf"): (
            "SciPy gaussian_kde",
            lambda: [kde.integrate_box_1d(-np.inf, x) for x in few],
        ),
        (sk.KDE, "sample"): ("SciPy gaussian_kde", lambda: kde.resample(1000)),
    }
    arguments = {"pdf": grid, "log_pdf": grid, "cdf": grid, "quantile": levels, "sample": 1000}
    for cls, estimator in ours.items():
        for method, argument in arguments.items():
            if cls is sk.ECDF and "pdf" in method:
                continue
            peer_name, peer = peers.get((cls, method), ("", None))
            work = lambda call=getattr(estimator, method), a=argument: call(a)  # noqa: E731
            settings = {"steps": 1000, "tolerance": 2e-3}
            if method == "sample":
                work, peer = spread_of(work), peer and spread_of(peer)
                settings["tolerance"] = 0.2
            elif cls in (sk.KDE, sk.KNNDensity):
                settings["peer_steps"] = len(few)
            yield versus(
                f"{cls.__name__} of {n:,}: {method}, each of 1,000",
                work,
                peer_name,
                peer,
                **settings,
            )
        if cls is not sk.ECDF:
            yield versus(f"{cls.__name__} of {n:,}: modes", estimator.modes)


def spread_of(draw):
    return lambda: Later(np.asarray(draw()).std)


def single_queries():
    xs = readings("normal", 10_000)
    points, levels = xs[:2000].tolist(), np.linspace(0.01, 0.99, 2000).tolist()
    gaussian, sketch = proba.Gaussian(), datasketches.kll_doubles_sketch(200)
    for x in xs.tolist():
        gaussian.update(x)
    sketch.update(xs)
    peers = {
        (sk.Gaussian, "pdf"): ("river proba.Gaussian", gaussian, 1e-9),
        (sk.Gaussian, "cdf"): ("river proba.Gaussian", gaussian.cdf, 1e-9),
        (sk.Histogram, "cdf"): ("datasketches KLL", sketch.get_rank, 0.03),
        (sk.Histogram, "quantile"): ("datasketches KLL", sketch.get_quantile, 0.3),
        (sk.ECDF, "cdf"): ("datasketches KLL", sketch.get_rank, 0.03),
        (sk.ECDF, "quantile"): ("datasketches KLL", sketch.get_quantile, 0.3),
    }
    for cls in UNIVARIATE:
        estimator = fitted(cls(), xs)
        for method in ("cdf", "quantile") if cls is sk.ECDF else ("pdf", "cdf", "quantile"):
            peer_name, peer, tolerance = peers.get((cls, method), ("", None, 0))
            given = levels if method == "quantile" else points
            each = lambda call, given=given: call and (lambda: list(map(call, given)))  # noqa: E731
            name = f"{cls.__name__} of 10,000: {method} of one number"
            yield versus(
                name,
                each(getattr(estimator, method)),
                peer_name,
                each(peer),
                steps=2000,
                tolerance=tolerance,
            )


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


def whole_models(folder):
    xs, (X, y) = readings("normal", 100_000), blobs(1000, 8)
    models = [fitted(cls(), xs) for cls in UNIVARIATE] + [fitted(sk.Categorical(), xs.round(1))]
    models += [fitted(cls(), X) for cls in JOINT] + [fitted(sk.Independent(sk.KDE()), X)]
    models += [sk.BayesClassifier(), sk.KNNClassifier(), sk.AnomalyDetector(), sk.DriftDetector()]
    for model in models[-4:-2]:
        model.learn_many(pd.DataFrame(X), pd.Series(y))
    models[-2].learn_many(pd.DataFrame(X))
    for model in models:
        name, path = type(model).__name__, Path(folder, type(model).__name__)
        if "Detector" not in name:
            yield Contest(
                f"{name}: merge", lambda m=model: lambda into=copy.deepcopy(m): into.merge(m)
            )
        yield versus(f"{name}: save", lambda m=model, path=path: sk.save(m, path))
        sk.save(model, path)
        yield versus(f"{name}: load", lambda path=path: sk.load(path))


def rows_and_frames():
    X, y = blobs(12_000, 3)
    rows = np.array([dict(enumerate(row)) for row in X[:3000].tolist()])
    for make in [*JOINT, lambda: sk.Independent(sk.KDE())]:
        name = f"{type(make()).__name__}, 3 features"
        yield Contest(f"{name}: update and pdf", stepping(make, "pdf", rows), steps=len(rows))
        yield versus(f"{name}: sample", lambda d=fitted(make(), X): d.sample(500), steps=500)
    for n in (100, 10_000):
        for library in (pd, pl):
            yield from gaussian_frames(n, library)
    yield from gaussian_frames(1_000_000, pl)
    for n in (1000, 100_000):
        X, y = blobs(n + 10_000, 3)
        X, y, queries = X[:n], y[:n], X[n:]
        for name, make, peer_name, peer, tolerance in [
            (
                "KNNClassifier",
                lambda: sk.KNNClassifier(window=None, scale=False),
                "KNeighborsClassifier",
                neighbors.KNeighborsClassifier,
                0.02,
            ),
            (
                "BayesClassifier(MultivariateGaussian())",
                lambda: sk.BayesClassifier(sk.MultivariateGaussian()),
                "QDA",
                discriminant_analysis.QuadraticDiscriminantAnalysis,
                0.01,
            ),
        ]:

            def ours(make=make, X=pd.DataFrame(X), y=pd.Series(y), queries=pd.DataFrame(queries)):
                model = make()
                model.learn_many(X, y)
                return model.predict_proba_many(queries)

            yield versus(
                f"{name}: learn_many of {n:,} rows of 3, predict 10,000",
                ours,
                f"scikit-learn {peer_name}",
                lambda peer=peer, X=X, y=y, q=queries: peer().fit(X, y).predict_proba(q),
                tolerance=tolerance,
            )
    stream = labelled("Phishing")
    for name, make, peer_name, peer in [
        (
            "BayesClassifier(Gaussian())",
            lambda: sk.BayesClassifier(sk.Gaussian()),
            "GaussianNB",
            naive_bayes.GaussianNB,
        ),
        ("KNNClassifier()", sk.KNNClassifier, "KNNClassifier", lazy_neighbours),
    ]:
        yield Contest(
            f"{name} after StandardScaler, Phishing: predict and learn",
            predicting(lambda make=make: preprocessing.StandardScaler() | make(), stream),
            f"river {peer_name}",
            predicting(lambda peer=peer: preprocessing.StandardScaler() | peer(), stream),
            len(stream),
            tolerance=0.05,
        )


def contests():
    for n in SIZES:
        yield from batch_fits("normal", n)
    for kind in KINDS[2:]:
        yield from batch_fits(kind, 1_000_000)
    for n in (100, 1_000_000):
        yield from queries_on(n)
    for group in (single_queries, single_updates, forgetting_batches, rows_and_frames):
        yield from group()
    with tempfile.TemporaryDirectory() as folder:
        yield from whole_models(folder)
