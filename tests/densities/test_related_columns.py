"""The joint KDE's memory and correlations, conditionals and grids."""

import numpy as np
import pandas as pd
import pytest
from river import utils
from scipy import integrate, stats

import streamkde as sk
from tests.catalogue import JOINT, as_rows, name_of


def fitted(density, table):
    density.update_many(dict(zip("abcdefgh", np.transpose(table), strict=False)))
    return density


def correlated(n, rho=0.99, d=2, seed=0):
    return np.random.default_rng(seed).multivariate_normal(
        np.zeros(d), rho + (1 - rho) * np.eye(d), n
    )


def direct_sum(density, table, queries, columns=slice(None)):
    root = density._rows.kernel_matrix()[columns]
    kernel = stats.multivariate_normal(cov=root @ root.T)
    sums = np.array([kernel.pdf(table[:, columns] - query).mean() for query in queries])
    if density.bandwidth != "auto":
        return sums
    centres, share = np.asarray(density._rows.centres)[columns], 0.03 / len(table)
    floor = stats.multivariate_t(centres, root @ root.T / density._rows.factor**2, df=2)
    return (1 - share) * sums + share * floor.pdf(queries)


@pytest.mark.parametrize("cls", JOINT, ids=name_of)
def test_nothing_is_forgotten_unless_asked(cls):
    table = correlated(50_000, 0)
    density = fitted(cls(), table[np.argsort(table[:, 0])])
    assert density.n_samples == 50_000
    assert density.pdf({"a": -1.0, "b": 0.0}) == pytest.approx(np.exp(-0.5) / 2 / np.pi, rel=0.15)


def test_related_columns_are_fitted_and_their_disagreement_is_flagged():
    table, unseen = correlated(1000), correlated(2000, seed=1)
    ours = fitted(sk.MultivariateKDE(), table).log_pdf(unseen).mean()
    assert ours > stats.gaussian_kde(table.T).logpdf(unseen.T).mean() - 0.02
    detector = sk.AnomalyDetector()
    detector.learn_many(pd.DataFrame(table, columns=["a", "b"]))
    assert detector.is_anomaly_one({"a": 0.6, "b": -0.6})
    assert not detector.is_anomaly_one({"a": 0.6, "b": 0.6})


REAL = {
    "faithful.csv": ["eruptions", "waiting"],
    "penguins.csv": ["bill_length_mm", "flipper_length_mm", "body_mass_g"],
    "tables/seattle-weather.csv": ["temp_max", "temp_min"],
    "occupancy_datatraining.txt": ["Temperature", "Humidity", "HumidityRatio"],
    "tables/elec.csv": ["nswprice", "nswdemand"],
}


@pytest.mark.parametrize("file", REAL)
def test_held_out_rows_are_as_likely_as_under_scipy(shared_data, file):
    table = pd.read_csv(shared_data / file)[REAL[file]].dropna().to_numpy(float)
    gains = []
    for seed in range(4):
        known, unseen = np.array_split(np.random.default_rng(seed).permutation(table)[:2000], 2)
        ours = fitted(sk.MultivariateKDE(), known).log_pdf(unseen)
        gains.append(np.mean(ours - stats.gaussian_kde(known.T).logpdf(unseen.T)))
    # Where the rows are close to normal the two rules are the same, and tie.
    assert np.mean(gains) > -0.001


@pytest.mark.parametrize("settings", [{}, {"window": 700}], ids=name_of)
def test_marginals_cdf_and_draws_belong_to_the_leaning_kernels(settings):
    table = correlated(5000, 0.8, 3) * [1, 0.05, 50]
    density = sk.MultivariateKDE(seed=0, **settings)
    for row in as_rows(table):
        density.update(row)
        if row["a"] > 1:
            density.pdf(row)
    table, queries = table[-settings.get("window", 0) :], table[:40] * 0.9
    for columns in ([0, 1, 2], [0, 2], [1]):
        asked = {"abc"[j]: queries[:, j] for j in columns}
        assert density.pdf(asked) == pytest.approx(
            direct_sum(density, table, queries[:, columns], columns), rel=1e-8
        )
    draws = pd.DataFrame(density.sample(20_000))
    below = ((draws.a <= 0.3) & (draws.c <= -5)).mean()
    assert density.cdf({"a": 0.3, "c": -5}) == pytest.approx(below, abs=0.012)


@pytest.mark.parametrize(
    ("d", "rho", "bandwidth"), [(2, 0.9, "auto"), (3, 0.5, "auto"), (3, 0.999, "auto"), (2, 0, 0.1)]
)
def test_many_rows_are_joined_within_the_budget(d, rho, bandwidth):
    table = correlated(400_000, rho, d)
    density = fitted(sk.MultivariateKDE(bandwidth=bandwidth), table)
    found = density.pdf(table[:60])
    assert np.mean(np.abs(found / direct_sum(density, table, table[:60]) - 1)) < 0.02
    assert density._raw_memory_usage < 8e6 and density.var["a"] == pytest.approx(
        table[:, 0].var(ddof=1)
    )


def test_a_thin_ridge_gets_no_worse_past_the_budget():
    table, unseen = correlated(100_000, 0.9999, 3), correlated(500, 0.9999, 3, seed=1)
    few, many = fitted(sk.MultivariateKDE(), table[:20_000]), fitted(sk.MultivariateKDE(), table)
    merged = sk.MultivariateKDE()
    merged.merge(fitted(sk.MultivariateKDE(), table[:50_000]))
    merged.merge(fitted(sk.MultivariateKDE(), table[50_000:]))
    for density in (many, merged):
        assert density.log_pdf(unseen).mean() > few.log_pdf(unseen).mean() - 0.005


def test_features_that_are_alike_get_cells_that_are_alike():
    widths = fitted(sk.MultivariateKDE(), correlated(400_000, 0, 3)).current_bandwidth.values()
    assert max(widths) < 2.1 * min(widths)


def test_many_features_keep_a_weighted_draw_of_the_rows():
    table = correlated(100_000, 0.3, 8)
    density, exact = (
        fitted(sk.MultivariateKDE(), table),
        fitted(sk.MultivariateKDE(exact=True), table[:12_000]),
    )
    unseen = correlated(300, 0.3, 8, seed=1)
    assert density.log_pdf(unseen).mean() > exact.log_pdf(unseen).mean()
    assert density._raw_memory_usage < 8e6


def test_batches_rows_merges_and_files_agree_past_the_budget(tmp_path):
    table, single = correlated(80_000, 0.7), sk.MultivariateKDE()
    for row in as_rows(table):
        single.update(row)
    sk.save(fitted(sk.MultivariateKDE(), table[:50_000]), tmp_path / "model")
    loaded = fitted(sk.load(tmp_path / "model"), table[50_000:])
    assert loaded.pdf(table[:20]) == pytest.approx(single.pdf(table[:20]), rel=1e-6)
    merged = fitted(sk.MultivariateKDE(), table[:45_000])
    merged.merge(fitted(sk.MultivariateKDE(), table[45_000:]))
    assert merged.pdf(table[:20]) == pytest.approx(single.pdf(table[:20]), rel=0.05)


def test_an_outside_window_still_works():
    rolling, table = utils.Rolling(sk.MultivariateKDE, 50, bandwidth=0.5), correlated(300)
    for row in as_rows(table):
        rolling.update(row)
    assert rolling.pdf(table[:5]) == pytest.approx(
        fitted(sk.MultivariateKDE(bandwidth=0.5), table[-50:]).pdf(table[:5])
    )


BLANKS = [
    sk.MultivariateKDE(),
    sk.MultivariateKDE("epanechnikov"),
    sk.MultivariateKDE("biweight", form="spherical"),
    sk.MultivariateKDE(bandwidth=[[0.5, 0.1, 0], [0, 0.4, 0], [0.2, 0, 0.6]], features=list("abc")),
    sk.MultivariateGaussian(),
    sk.MultivariateEpsilonBall(1.0),
    sk.Independent(sk.KDE(half_life=300)),
]


@pytest.mark.parametrize("blank", BLANKS, ids=name_of)
def test_a_conditional_is_a_normalised_slice(blank):
    density, xs = fitted(blank.clone(), correlated(600, 0.7, 3)), np.linspace(-12, 12, 4001)
    heights = density.pdf({"a": np.full(4001, 0.8), "b": xs, "c": np.full(4001, 0.2)})
    expected = integrate.cumulative_trapezoid(heights, xs, initial=0)
    assert density.given({"c": 0.2, "a": 0.8}).cdf(xs) == pytest.approx(
        expected / expected[-1], abs=2e-3
    )


@pytest.mark.parametrize("blank", [BLANKS[i] for i in (0, 1, 3, 4, 6)], ids=name_of)
def test_a_conditional_of_several_features(blank):
    density = fitted(blank.clone(), correlated(600, 0.7, 3))
    expected = density.pdf({"a": 0.3, "b": 0.5, "c": 0.1}) / density.pdf({"b": 0.5})
    assert density.given({"b": 0.5}).pdf({"a": 0.3, "c": 0.1}) == pytest.approx(expected, rel=2e-4)
    for wrong in ({"z": 1}, {}, {"a": None}, {"a": 1, "b": 1, "c": 1}):
        with pytest.raises(ValueError, match=r"feature"):
            density.given(wrong)


@pytest.mark.parametrize("blank", [*BLANKS[:2], *BLANKS[4:]], ids=name_of)
@pytest.mark.parametrize(
    "over", [["c", "a"], {"c": (-1, 2), "a": (0, 0.5)}], ids=["names", "ranges"]
)
def test_a_grid_has_the_density_at_its_nodes(blank, over):
    density = fitted(blank.clone(), correlated(400, 0.9, 3))
    xs, ys, heights = density.grid(over, 64)
    mesh = {"c": np.repeat(xs, 64), "a": np.tile(ys, 64)}
    assert heights == pytest.approx(density.pdf(mesh).reshape(64, 64), abs=0.005 * heights.max())
    if isinstance(over, list):
        assert np.trapezoid(np.trapezoid(heights, ys), xs) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("unit", [1.0, 1e-120, 1e120])
@pytest.mark.parametrize("gap", [False, True])
def test_a_normal_densitys_blocks_equal_its_rows(unit, gap):
    X = np.random.default_rng(0).normal(size=(400, 3)).cumsum(axis=1) * [unit, 1, 1] + [0, 1e6, 0]
    X[5, 2] = np.nan if gap else 0.0
    in_blocks, by_row = sk.MultivariateGaussian(), sk.MultivariateGaussian()
    for part in np.split(X, [10, 200]):
        in_blocks.update_many(part)
    for row in X:
        by_row.update(dict(enumerate(row)))
    assert in_blocks.log_pdf(X[10:]) == pytest.approx(by_row.log_pdf(X[10:]), abs=1e-7)


@pytest.mark.parametrize(("features", "n", "error"), [(2, 100_000, 0.035), (4, 3_000_000, 0.11)])
def test_joined_rows_are_no_worse_than_fewer(features, n, error):
    """The first 25,000 rows, which are kept as they are, err by 0.05 and 0.14."""
    rows = np.random.default_rng(0).normal(size=(n + 400, features))
    density = sk.MultivariateKDE()
    density.update_many(rows[400:])
    truth = stats.norm.pdf(rows[:400]).prod(axis=1)
    assert np.abs(density.pdf(rows[:400]) / truth - 1).mean() < error


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_conditional_of_many_rows_is_the_weighted_sum(kernel, offset, tmp_path):
    rng = np.random.default_rng(0)
    a, weights = rng.normal(size=5000), rng.uniform(0.5, 2, 5000)
    b, places = offset + rng.normal(a, 0.5), offset + np.linspace(-0.5, 1.5, 41)
    joint = sk.MultivariateKDE(kernel, 0.3)
    joint.update_many({"a": a, "b": b}, weights)

    def height(u):
        return stats.norm.pdf(u) if kernel == "gaussian" else 0.75 * np.maximum(1 - u * u, 0)

    weights = weights * height((a - 0.5) / 0.3)
    expected = height((places[:, None] - b) / 0.3) @ weights / (0.3 * weights.sum())
    sk.save(found := joint.given({"a": 0.5}), tmp_path / "model")
    for each in (found, sk.load(tmp_path / "model")):
        assert each.pdf(places) == pytest.approx(expected, rel=2e-3)
        assert each.mean == pytest.approx(np.average(b, weights=weights), abs=1e-6)


@pytest.mark.parametrize("blank", [sk.MultivariateEpsilonBall(0.3), sk.MultivariateKNNDensity(20)])
def test_a_wild_row_leaves_a_tabulated_conditional_as_it_was(blank):
    a, error = np.random.default_rng(0).normal(size=(2, 500))
    density = blank.clone()
    density.update_many({"a": a, "b": a + 0.3 * error})
    before = density.given({"a": 1.0}).quantile([0.25, 0.5, 0.75])
    density.update({"a": 0.0, "b": 1e9})
    assert density.given({"a": 1.0}).quantile([0.25, 0.5, 0.75]) == pytest.approx(before, abs=0.15)


def test_a_conditional_covers_the_ball_however_narrow_the_readings():
    automatic, wide = sk.MultivariateEpsilonBall(), sk.MultivariateEpsilonBall(2.0)
    for density in (automatic, wide):
        density.update_many({"a": np.linspace(-0.01, 0.01, 99), "b": np.full(99, 5.0)})
    assert automatic.given({"a": 0.0}).mean == pytest.approx(5)
    assert wide.given({"a": 0.0}).quantile([0.25, 0.75]) == pytest.approx([4, 6], abs=0.01)
