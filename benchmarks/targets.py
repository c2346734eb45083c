"""The headline ratios, each with the figure that the project holds itself to."""

import math
import time
from functools import partial

import numpy as np
import pandas as pd
from river import anomaly, drift, forest, naive_bayes, preprocessing, proba, sketch, utils
from scipy import stats
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KernelDensity

import streamkde as sk
from benchmarks import checks
from benchmarks.batches import batch
from benchmarks.classifiers import gaussian_bayes, gaussian_frames, lazy_neighbours, progressive
from benchmarks.entrants import LAST, fitted, stepping, versus
from benchmarks.measure import Contest, Row, duration, print_table
from benchmarks.queries import Bins
from benchmarks.rings import beside_a_ring
from benchmarks.streams import as_dicts, blobs, labelled, readings
from benchmarks.survey_rows import PLANE

STREAMS = ["normal", "multimodal", "heavy-tailed", "real"]


class RollingGaussian(utils.Rolling):
    @property
    def pdf(self):
        """River's wrapper is not callable, so the density is asked of what it wraps."""
        return self.obj


def gaussian(name, window, target):
    xs = readings("normal", 100_000)
    ours = stepping(partial(sk.Gaussian, window=window), "pdf", xs)
    if window:
        peer = stepping(lambda: RollingGaussian(proba.Gaussian, window), "pdf", xs)
        return Contest(name, ours, "river Rolling(Gaussian)", peer, len(xs), target=target)
    peer = stepping(proba.Gaussian, None, xs)
    return Contest(name, ours, "river proba.Gaussian", peer, len(xs), target=target)


def histogram(name):
    xs = readings("normal", 20_000)

    def check(ours, theirs):
        exact = Bins(xs, ours.source.current_bin_width).cdf(xs[-LAST:])
        checks.agree(ours, exact)
        checks.agree(theirs, exact, 2 / 256)  # the shares of two of river's bins

    ours, peer = stepping(sk.Histogram, "cdf", xs), stepping(sketch.Histogram, "cdf", xs)
    return Contest(name, ours, "river sketch.Histogram", peer, len(xs), target=30, check=check)


def one_variable():
    yield Row("Gaussian(): update and query", gaussian, None, 2)
    yield Row("Gaussian(window=1000): update and query", gaussian, 1000, 5)
    yield Row("Histogram(), cdf: update and query", histogram)
    for cls, targets in ((sk.EpsilonBall, (2, 10)), (sk.KNNDensity, (2, 20))):
        for window, target in zip((10_000, 100_000), targets, strict=True):
            name = f"{cls.__name__}(window={window:,}): update and pdf"
            yield Row(name, beside_a_ring, cls(window=window), "normal", target, steps=50_000)
    for kind in STREAMS:
        for window, target in ((1000, 3), (10_000, 20)):
            name = f"KDE(window={window:,}), {kind}: update and pdf"
            yield Row(name, beside_a_ring, sk.KDE(window=window), kind, target)
        kde = sk.KDE(window=10_000)
        yield Row(f"{name}, beside SciPy", beside_a_ring, kde, kind, 200, refitted=True)
    for kind in STREAMS:
        yield batch("KDE(fixed bandwidth)", kind, 5_000_000, 2)
        yield batch("KDE()", kind, 5_000_000, 5)


def classifiers():
    def on_data(name, data, *settings):
        return progressive(name, labelled(data), *settings)

    bayes = "GaussianNB", naive_bayes.GaussianNB
    neighbours = "KNNClassifier, LazySearch", lazy_neighbours
    trees = "ARFClassifier", partial(forest.ARFClassifier, seed=0)
    # Some peers are much less accurate than ours, so ours is held to its own known accuracy.
    for i, data in enumerate(("Bananas", "ImageSegments")):
        for label, make, peer, accuracies, target in [
            ("BayesClassifier(Gaussian())", gaussian_bayes, bayes, (0.615, 0.777), 25),
            (
                "BayesClassifier(KDE())",
                lambda: sk.BayesClassifier(sk.KDE()),
                bayes,
                (0.715, 0.876),
                2,
            ),
            ("KNNClassifier()", sk.KNNClassifier, neighbours, (0.893, 0.880), 25),
            ("BayesClassifier()", sk.BayesClassifier, trees, (0.895, 0.965), 2),
            (
                "BayesClassifier(window=1000)",
                partial(sk.BayesClassifier, window=1000),
                trees,
                (0.893, 0.960),
                4,
            ),
        ]:
            name = f"{label}, {data}: predict and learn"
            yield Row(name, on_data, data, make, *peer, accuracies[i], target)


def joint_gaussian(name):
    rows = as_dicts(blobs(1020, 9)[0])

    def warmed(cls):
        density = cls()
        for row in rows[:20]:
            density.update(row)
        return density

    return Contest(
        name,
        stepping(lambda: warmed(sk.MultivariateGaussian), "pdf", rows[20:]),
        "river MultivariateGaussian",
        stepping(lambda: warmed(proba.MultivariateGaussian), None, rows[20:]),
        len(rows) - 20,
        target=50,
        tolerance=1e-6,
    )


def joint_kde(name, features, by_scipy):
    """All are fitted beforehand, with SciPy's kernel."""
    X, queries = np.split(blobs(11_000, features)[0], [10_000])
    peer = stats.gaussian_kde(X.T)
    root = np.linalg.cholesky(peer.covariance)
    ours = partial(fitted(sk.MultivariateKDE(bandwidth=root), X).pdf, queries)
    if by_scipy:
        return versus(name, ours, "SciPy gaussian_kde", lambda: peer(queries.T), steps=1000)
    tree = KernelDensity(rtol=1e-9).fit(np.linalg.solve(root, X.T).T)

    def by_tree():
        return np.exp(tree.score_samples(np.linalg.solve(root, queries.T).T)) / np.linalg.det(root)

    return versus(name, ours, "scikit-learn KernelDensity", by_tree, steps=1000, tolerance=1e-6)


def several_variables():
    yield Row("MultivariateGaussian, 9 features: update and pdf", joint_gaussian)
    yield from gaussian_frames(1_000_000, pd)
    for features in (2, 8):
        name = f"MultivariateKDE, {features} features: each of 1,000 queries on 10,000 rows"
        yield Row(name, joint_kde, features, by_scipy=True)
        yield Row(f"{name}, beside a tree", joint_kde, features, by_scipy=False)
    yield PLANE


def anomalies(name):
    rows = labelled("Shuttle", 20_000)
    faulty = [y for _, y in rows]

    def scoring(make):
        def work(detector):
            scores = []
            for x, _ in rows:
                scores.append(detector.score_one(x))
                detector.learn_one(x)
            return scores

        return lambda: partial(work, make())

    def check(*answers):
        for scores, stated in zip(answers, (0.985, 0.954), strict=True):
            checks.is_as_accurate(roc_auc_score(faulty, scores), stated, sum(faulty))

    ours = scoring(sk.AnomalyDetector)
    peer = scoring(lambda: preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0))
    peer_name = "river MinMaxScaler, HalfSpaceTrees"
    return Contest(name, ours, peer_name, peer, len(rows), target=3, check=check)


def drifts(name, step=2000):
    xs = (readings("normal", 3000) + 5 * (np.arange(3000) >= step)).tolist()

    def delay(detector):
        alarms = []
        for i, x in enumerate(xs):
            detector.update(x)
            if detector.drift_detected:
                alarms.append(i - step)
        return min((late for late in alarms if late >= 0), default=math.inf)

    return versus(
        name,
        lambda: delay(sk.DriftDetector()),
        "river KSWIN",
        lambda: delay(drift.KSWIN(seed=0)),
        steps=len(xs),
        target=50,
        # Ours tests every 32 readings, and the second test after the step sees nothing older.
        check=lambda *delays: checks.require(max(delays), 64, "the alarm is late"),
    )


def contests():
    for group in (one_variable, classifiers, several_variables):
        yield from group()
    yield Row("AnomalyDetector(), Shuttle: score and learn", anomalies)
    yield Row("DriftDetector(): update", drifts)


def print_latencies():
    def row(kind, forgetting):
        # Each call's best of three runs: a stall of ours comes back, and the machine's does not.
        xs, best = readings(kind, 500_000).tolist(), np.inf
        for _ in range(3):
            update, stamps = sk.KDE(**forgetting).update, [time.perf_counter()]
            for x in xs:
                update(x)
                stamps.append(time.perf_counter())
            best = np.minimum(best, np.diff(stamps))
        settings = ", ".join(f"{name}={value:,}" for name, value in forgetting.items())
        return [f"KDE({settings})", kind, *map(duration, np.quantile(best, [0.5, 0.999, 1]))]

    forgettings = [{}, {"window": 10_000}, {"window": 100_000}, {"half_life": 10_000}]
    rows = (row(kind, forgetting) for forgetting in forgettings for kind in STREAMS)
    print_table(["update of", "stream", "median", "slowest 0.1%", "slowest"], rows)
