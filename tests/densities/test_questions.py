"""Tails, moments, peaks, regions and distances, against SciPy."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import bandit
from scipy import stats

import streamkde as sk
from tests.catalogue import DENSITIES, FORGETTING, JOINT, UNIVARIATE, name_of
from tests.direct import Stream, variance

TRUE_DENSITIES = [cls for cls in DENSITIES if cls is not sk.KNNDensity]


def fitted(estimator, xs):
    estimator.update_many(xs)
    return estimator


def normal(mean=0.0, sd=1.0, n=20_000, seed=0):
    return np.random.default_rng(seed).normal(mean, sd, n)


@pytest.mark.parametrize("cls", UNIVARIATE, ids=name_of)
def test_the_tail_is_the_rest_of_the_cdf(cls):
    estimator, places = fitted(cls(), normal(n=2000)), np.array([-np.inf, -2, 0.3, 3, 9, np.inf])
    assert estimator.sf(places) == pytest.approx(1 - estimator.cdf(places), abs=1e-12)
    assert cls().sf(1.0) == 0 and math.isnan(cls().mean)


def test_far_tails_keep_their_digits():
    xs = normal(n=200)
    assert fitted(sk.Gaussian(), xs).sf(30) == pytest.approx(
        stats.norm.sf(30, xs.mean(), xs.std(ddof=1)), rel=1e-9, abs=0
    )
    for bounds in (None, (-5, None), (-5, 40)):
        kde = fitted(sk.KDE(bandwidth=0.5, bounds=bounds, exact=True), xs)
        assert kde.sf(15) == pytest.approx(stats.norm.sf(15, xs, 0.5).mean(), rel=1e-9, abs=0)
    kde = fitted(sk.KDE(), xs)
    assert kde.cdf(1e5) == 1 and kde.sf(1e5) > kde.sf(1e6) > 0


@pytest.mark.parametrize("cls", UNIVARIATE, ids=name_of)
@pytest.mark.parametrize("forgetting", FORGETTING, ids=name_of)
def test_mean_and_variance_are_those_of_the_readings(cls, forgetting):
    xs, stream = 1e6 + normal(n=9000), Stream(**forgetting)
    estimator = cls(**forgetting)
    estimator.update_many(xs, t=np.arange(len(xs)))
    for t, x in enumerate(xs):
        stream.add(x, 1.0, t)
    xs, w, g = stream.remembered()
    assert estimator.mean == pytest.approx(np.average(xs, weights=g), abs=1e-8)
    assert estimator.var == pytest.approx(variance(xs, w, g), rel=1e-7)


@pytest.mark.parametrize(
    "blank", [*(cls() for cls in JOINT), sk.Independent(sk.KDE())], ids=name_of
)
def test_rows_have_a_mean_and_a_variance_for_each_feature(blank):
    frame = pd.DataFrame({"b": normal(5, 2, 500), "a": normal(seed=1, n=500)})
    frame.loc[::7, "a"] = None
    density = fitted(blank.clone(), frame)
    assert density.mean == pytest.approx(frame.mean().to_dict())
    assert density.var == pytest.approx(frame.var().to_dict())


def test_a_circle_has_a_mean_direction():
    xs = normal(355, 10) % 360
    wind = fitted(sk.KDE(period=360), xs)
    assert wind.mean == pytest.approx(stats.circmean(xs, 360), abs=1e-3)
    assert wind.var == pytest.approx(stats.circstd(xs, 360) ** 2, rel=1e-3)
    assert wind.peaks() == pytest.approx([355], abs=2)
    assert np.ravel(wind.hdr(0.95)) == pytest.approx([0, 14.6, 335.4, 360], abs=0.7)


@pytest.mark.parametrize("cls", [cls for cls in DENSITIES if cls is not sk.Gaussian], ids=name_of)
@pytest.mark.parametrize("seed", range(3))
def test_peaks_are_the_humps_and_not_the_noise(cls, seed):
    assert fitted(cls(), normal(n=5000, seed=seed)).peaks() == pytest.approx([0], abs=0.5)
    two = fitted(cls(), normal(np.resize([-3, 3], 5000), n=5000, seed=seed))
    assert two.peaks() == pytest.approx([-3, 3], abs=0.6) and set(two.peaks()) <= set(two.modes())


@pytest.mark.parametrize("cls", TRUE_DENSITIES, ids=name_of)
def test_the_highest_region_holds_its_mass(cls):
    density = fitted(cls(), normal(n=3000))
    low, high = np.transpose(density.hdr(0.9))
    assert 0.9 - 1e-9 <= (density.cdf(high) - density.cdf(low)).sum() < 0.93
    assert (high - low).sum() == pytest.approx(2 * stats.norm.ppf(0.95), rel=0.08)


def test_the_highest_region_parts_at_a_valley_and_keeps_a_point_mass():
    two = fitted(sk.KDE(), normal(np.resize([-5, 5], 20_000)))
    assert np.ravel(two.hdr(0.95)) == pytest.approx([-6.96, -3.04, 3.04, 6.96], abs=0.1)
    rain = fitted(sk.KDE(), np.where(normal() < 0, 0, 5 + normal(seed=1).clip(-4)))
    assert rain.hdr(0.3) == [(0, 0)] and rain.point_masses == pytest.approx({0: 0.5}, abs=0.01)
    with pytest.raises(ValueError, match="between 0 and 1"):
        rain.hdr(95)


def test_distances_between_normals_match_their_formulas():
    a, b = fitted(sk.Gaussian(), [-1, 0, 1]), fitted(sk.Gaussian(), [0, 1, 2])
    gap = 2 * stats.norm.cdf(0.5) - 1
    expected = {
        "hellinger": math.sqrt(1 - math.exp(-1 / 8)),
        "ks": gap,
        "l1": 2 * gap,
        "wasserstein": 1,
    }
    for kind, value in expected.items():
        assert sk.distance(a, b, kind) == pytest.approx(value, rel=1e-4)
        assert sk.distance(a, a, kind) == 0
        kde, histogram = fitted(sk.KDE(), normal()), fitted(sk.Histogram(), normal(1, seed=1))
        assert sk.distance(kde, histogram, kind) == pytest.approx(value, rel=0.04)


def test_distances_between_samples_categories_circles_and_rows():
    xs, ys = normal(n=300), normal(0.3, 2, 500, 1).round(1)
    a, b = fitted(sk.ECDF(), xs), fitted(sk.ECDF(), ys)
    assert sk.distance(a, b, "ks") == pytest.approx(stats.ks_2samp(xs, ys).statistic)
    assert sk.distance(a, b, "wasserstein") == pytest.approx(
        stats.wasserstein_distance(xs, ys), rel=1e-3
    )
    with pytest.raises(ValueError, match="'ks'"):
        sk.distance(a, b)
    assert sk.distance(
        fitted(sk.Categorical(), "aab"), fitted(sk.Categorical(), "abc"), "l1"
    ) == pytest.approx(2 / 3)
    winds = [fitted(sk.KDE(period=360), normal(mean, 3)) for mean in (350, 10)]
    assert sk.distance(*winds, "wasserstein") == pytest.approx(20, rel=0.01)
    rows = [
        fitted(sk.MultivariateGaussian(), {"a": normal(mean), "b": normal(seed=1)})
        for mean in (0, 1)
    ]
    assert sk.distance(*rows) == pytest.approx(math.sqrt(1 - math.exp(-1 / 8)), abs=0.01)


@pytest.mark.parametrize(
    "model",
    [sk.KDE(), sk.Independent(sk.KDE()), sk.KNNClassifier(), sk.DriftDetector()],
    ids=name_of,
)
def test_a_setting_cannot_be_assigned(model):
    for name in model._get_params():
        with pytest.raises(AttributeError, match=f"{name} is fixed.*clone"):
            setattr(model, name, 0.1)


def test_wrong_calls_show_the_right_one():
    with pytest.raises(ValueError, match=r"KDE\(bandwidth=0.5\)"):
        sk.KDE(0.5)
    with pytest.raises(ValueError, match=r"KDE\(\).update_many\(data\)"):
        sk.KDE(normal())
    assert fitted(sk.KDE(), normal(n=50)[:, None]).n_samples == 50


def test_thompson_sampling_can_start():
    policy = bandit.ThompsonSampling(sk.Gaussian(), seed=0)
    for _ in range(20):
        arm = policy.pull([0, 1])
        policy.update(arm, 1.0 + arm)
    assert policy.pull([0, 1]) in (0, 1)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_arrays_and_frames_line_up_by_position(make):
    frame = make({"z": normal(50, 5, 200), "a": normal(n=200, seed=1)})
    array, labels = frame.to_numpy(), np.asarray(frame["z"]) > 50
    for learned, asked in ((frame, array), (array, frame)):
        density, model = fitted(sk.MultivariateKDE(), learned), sk.BayesClassifier(sk.Gaussian())
        assert density.pdf(asked) == pytest.approx(density.pdf(learned))
        model.learn_many(learned, labels)
        assert np.mean(np.asarray(model.predict_many(asked)) == labels) > 0.9
    with pytest.raises(ValueError, match="by position"):
        fitted(sk.MultivariateKDE(), frame).pdf(np.zeros((4, 3)))


def test_a_row_with_no_known_feature_is_refused():
    density = fitted(sk.MultivariateKDE(), {"bar": [1, 2, 3]})
    for query in ({"psi": 1.0}, {"psi": [1.0, 2.0]}):
        with pytest.raises(ValueError, match=r"psi.*bar"):
            density.pdf(query)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_a_column_of_dates_is_refused(make):
    frame = make({"when": np.arange(3).astype("datetime64[ms]"), "x": [1.0, 2.0, 3.0]})
    with pytest.raises(ValueError, match="'when' must be a number"):
        sk.MultivariateKDE().update_many(frame)


@pytest.mark.parametrize("sizes", [(300, 30_000), (1000, 1000), (100, 5000)])
@pytest.mark.parametrize("seed", range(4))
def test_counts_of_one_law_are_close_however_each_is_smoothed(sizes, seed):
    rng, (a, b, other) = np.random.default_rng(seed), (sk.KDE() for _ in range(3))
    a.update_many(rng.poisson(3, sizes[0]))
    b.update_many(rng.poisson(3, sizes[1]))
    other.update_many(rng.poisson(6, sizes[1]))
    # Between the two laws it is 0.476.
    assert sk.distance(a, b) < 0.2 and sk.distance(a, other) == pytest.approx(0.476, abs=0.1)


@pytest.mark.parametrize("cls", [sk.KDE, sk.Histogram, sk.EpsilonBall, sk.KNNDensity])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_peaks_do_not_depend_on_the_units(cls, unit):
    xs = np.append(normal(0, n=500), normal(9, n=500, seed=1))
    assert fitted(cls(), xs * unit).peaks() == pytest.approx([0, 9 * unit], abs=unit)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_circle_can_have_any_size(unit):
    xs, places = normal(n=500), np.array([0.01, 1.5, 3.99])
    small, plain = fitted(sk.KDE(period=4 * unit), xs * unit), fitted(sk.KDE(period=4), xs)
    assert small.pdf(places * unit) * unit == pytest.approx(plain.pdf(places), rel=1e-6)


@pytest.mark.parametrize("k", [None, 2, 5])
@pytest.mark.parametrize("most_repeats", [1, 4])
def test_neighbours_have_a_mode_at_every_maximum_of_a_fine_grid(k, most_repeats):
    repeats = np.random.default_rng(0).integers(most_repeats, size=100) + 1
    density = fitted(sk.KNNDensity(k), np.repeat(normal(n=100), repeats))
    grid = np.linspace(-4, 4, 100_001)
    heights, modes = density.pdf(grid), np.array(density.modes())
    starts = np.flatnonzero(np.diff(heights, prepend=0))
    rises = np.diff(heights[starts]) > 0
    for i in np.flatnonzero(rises[:-1] & ~rises[1:]) + 1:
        assert ((grid[starts[i] - 1] <= modes) & (modes <= grid[starts[i + 1]])).any()
    assert density.pdf(density.mode) >= heights.max()


def test_close_neighbours_are_no_tie():
    xs = [0, 0.25, 2, 4, 6]
    assert fitted(sk.KNNDensity(1), xs).modes() == xs
    assert fitted(sk.KNNDensity(2), xs).pdf(0.125) == pytest.approx(2 / (2 * 5 * 0.125))


@pytest.mark.parametrize("heading", [0.3, 20.1, 339.9])
def test_a_point_mass_on_a_circle_is_its_mode(heading):
    xs = np.where(np.arange(3000) % 3, normal(0, 40, 3000), heading)
    assert fitted(sk.KDE(period=360), xs).mode == heading


def test_a_level_top_across_the_seam_is_one_mode():
    density = fitted(sk.KDE("rectangular", 10, period=360), [2.0])
    assert density.modes() == pytest.approx([2], abs=1)
