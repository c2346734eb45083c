"""Queries that lie close together share their work, and still equal single ones."""

import numpy as np
import pytest
from scipy import stats

import streamkde as sk
from tests import direct

CASES = {
    "normal": (sk.KDE(), lambda rng: rng.normal(size=30_000)),
    "few": (sk.KDE(), lambda rng: rng.normal(size=9)),
    "far from 0": (sk.KDE(bandwidth=0.1), lambda rng: rng.normal(1e9, 1, 5000)),
    "tiny": (sk.KDE(bandwidth="isj"), lambda rng: rng.normal(0, 1e-200, 5000)),
    "apart": (sk.KDE(bandwidth=0.3), lambda rng: rng.normal(rng.choice([-9, 9], 3000), 0.4)),
    "rain": (sk.KDE(), lambda rng: np.maximum(rng.normal(size=5000), 0) ** 2),
    "bounded": (sk.KDE(bounds=(0, 1)), lambda rng: rng.beta(1, 3, 5000)),
    "circle": (sk.KDE(period=360), lambda rng: rng.normal(350, 25, 5000)),
    "exact": (sk.KDE(exact=True), lambda rng: rng.standard_t(3, 2000)),
    "window": (sk.KDE(window=500), lambda rng: rng.normal(size=3000).cumsum()),
    "fading": (sk.KDE(half_life=100), lambda rng: rng.normal(size=3000).cumsum()),
}


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_a_dense_array_equals_single_queries(case, shuffled):
    rng = np.random.default_rng(0)
    kde, xs = CASES[case][0].clone(), CASES[case][1](rng)
    kde.update_many(xs)
    places = np.linspace(xs.min() - np.ptp(xs) / 4, xs.max() + np.ptp(xs) / 4, 3000)
    places = rng.permutation(places) if shuffled else places
    for query in (kde.pdf, kde.cdf, kde.sf):
        each = [query(x) for x in places.tolist()]
        assert query(places) == pytest.approx(each, rel=1e-9, abs=1e-300)
    assert kde.log_pdf(places) == pytest.approx([kde.log_pdf(x) for x in places.tolist()], abs=1e-9)
    levels = np.linspace(0, 1, 401)
    each = [kde.quantile(q) for q in levels.tolist()]
    assert kde.quantile(levels) == pytest.approx(each, rel=1e-15, abs=1e-9 * np.ptp(xs))


def test_a_dense_array_is_the_direct_sum_before_and_after_an_update():
    xs = np.random.default_rng(0).normal(size=400)
    kde, places = sk.KDE(bandwidth=0.3, exact=True), np.linspace(-6, 6, 2000)
    for n in (399, 400):
        kde.update_many(xs[round(kde.n_samples) : n])
        assert kde.pdf(places) == pytest.approx(direct.kde(places, xs[:n], 0.3), rel=1e-10, abs=0)
        below = stats.norm.cdf(places[:, None], xs[:n], 0.3).mean(axis=1)
        assert kde.cdf(places) == pytest.approx(below, rel=1e-10, abs=0)


def test_an_array_of_draws_equals_single_ones():
    xs = np.random.default_rng(0).lognormal(size=3000)
    one, other = sk.KDE(seed=1), sk.KDE(seed=1)
    one.update_many(xs)
    other.update_many(xs)
    assert one.sample(1000) == pytest.approx([other.sample() for _ in range(1000)], rel=1e-12)


def test_normal_quantiles_and_the_highest_region_against_scipy():
    gaussian = sk.Gaussian()
    gaussian.update_many([-1, 0, 1])
    levels = np.r_[np.linspace(0, 1, 4001), np.logspace(-14, -1), 1e-300, 1 - 1e-16]
    assert gaussian.quantile(levels) == pytest.approx(stats.norm.ppf(levels), rel=1e-14, abs=0)
    for mass in (0.01, 0.5, 0.999999):
        assert np.ravel(gaussian.hdr(mass)) == pytest.approx(stats.norm.interval(mass), rel=1e-5)


def test_searches_keep_the_order_of_zeros_and_the_least_numbers():
    xs = np.repeat([-1e300, -1.0, -5e-324, -0.0, 0.0, 5e-324, 1.0, 1e300], 20)
    ecdf = sk.ECDF()
    ecdf.update_many(np.r_[xs, np.linspace(-3, 3, 200)])
    everything = np.sort(np.r_[xs, np.linspace(-3, 3, 200)])
    for x in xs[::20].tolist():
        assert ecdf.cdf(x) == everything.searchsorted(x, "right") / len(everything)


@pytest.mark.parametrize("weighted", [False, True])
def test_distances_between_readings_that_repeat(weighted):
    rng = np.random.default_rng(0)
    xs, ys = rng.normal(size=300).round(2), rng.normal(0.2, 1, 500).round(2)
    weights = rng.integers(1, 4, 500) if weighted else np.ones(500, int)
    a, b = sk.ECDF(), sk.KNNDensity()
    a.update_many(xs)
    b.update_many(ys, weights)
    ys = np.repeat(ys, weights)
    assert sk.distance(a, b, "ks") == pytest.approx(stats.ks_2samp(xs, ys).statistic, rel=1e-12)
    assert sk.distance(b, a, "wasserstein") == pytest.approx(stats.wasserstein_distance(xs, ys))
    assert sk.distance(a, a, "ks") == 0


@pytest.mark.parametrize("seed", range(20))
def test_a_histograms_highest_region_is_its_fullest_bins(seed):
    rng = np.random.default_rng(seed)
    xs, width = rng.normal(size=rng.integers(20, 2000)), rng.uniform(0.1, 1)
    histogram = sk.Histogram(width)
    histogram.update_many(xs)
    numbers, counts = np.unique(np.floor(xs / width), return_counts=True)
    fullest = np.sort(counts)[::-1]
    chosen = numbers[counts >= fullest[fullest.cumsum().searchsorted(0.7 * len(xs) - 1e-6)]]
    starts, ends = np.setdiff1d(chosen, chosen + 1), np.setdiff1d(chosen + 1, chosen)
    assert np.ravel(histogram.hdr(0.7)) == pytest.approx(
        width * np.c_[starts, ends].ravel(), abs=1e-9
    )
