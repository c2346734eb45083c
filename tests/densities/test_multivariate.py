import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import utils
from scipy import stats

import streamkde as sk
from tests import direct
from tests.catalogue import FORGETTING, JOINT, KERNELS, as_rows, fed, name_of

H = np.array([[0.9, 0.3, 0.0], [-0.2, 1.1, 0.4], [0.1, 0.0, 0.7]])
EVERY = [cls() for cls in JOINT] + [sk.Independent(sk.KDE()), sk.Independent(sk.Gaussian())]
every_density = pytest.mark.parametrize("blank", EVERY, ids=name_of)
every_kernel = pytest.mark.parametrize("kernel", KERNELS)
both_forms = pytest.mark.parametrize("form", ["product", "spherical"])


def cloud(n, d=3, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d)) @ H[:d, :d]


def with_gaps(rows, seed=0):
    rng = np.random.default_rng(seed)
    return [{name: x for name, x in row.items() if rng.random() > 0.2} for row in rows]


@every_kernel
@both_forms
@pytest.mark.parametrize("kind", ["number", "dict", "matrix", "rule"])
def test_kde_matches_the_direct_sum(kernel, form, kind):
    rows, weights = cloud(700), np.random.default_rng(1).uniform(0.5, 2, 700)
    bandwidth = {"number": 0.8, "dict": {"c": 0.5, "a": 1, "b": 2}, "matrix": H, "rule": "isj"}[
        kind
    ]
    kde = sk.MultivariateKDE(kernel, bandwidth, form, features=["b", "c", "a"])
    kde.update_many(rows, w=weights)
    matrix = H if kind == "matrix" else np.diag([kde.current_bandwidth[name] for name in "bca"])
    queries = cloud(8, seed=2)
    expected = [direct.joint_kde(q, rows, matrix, kernel, form, weights) for q in queries]
    assert kde.pdf(queries) == pytest.approx(expected, rel=1e-9)
    assert [kde(row) for row in as_rows(queries, "bca")] == pytest.approx(expected, rel=1e-9)


@every_kernel
@both_forms
@pytest.mark.parametrize("d", [2, 3])
def test_kde_integrates_to_one_and_draws_from_itself(kernel, form, d):
    kde = sk.MultivariateKDE(kernel, 1.0, form, seed=0)
    kde.update_many(np.zeros((1, d)))
    reach = {"gaussian": 6, "laplace": 14}.get(kernel, 1)
    edges = reach * np.linspace(-1, 1, 301 if d == 2 else 61) ** 3
    grid = np.stack(np.meshgrid(*[(edges[1:] + edges[:-1]) / 2] * d), -1).reshape(-1, d)
    mass = kde.pdf(grid) * np.prod(np.meshgrid(*[np.diff(edges)] * d), axis=0).ravel()
    assert mass.sum() == pytest.approx(1, abs=0.01)
    draws = pd.DataFrame(kde.sample(3000)).to_numpy()
    assert (draws**2).mean() == pytest.approx(mass @ grid[:, 0] ** 2, rel=0.1)


def test_kde_matches_scipy_with_and_without_a_feature():
    rows, queries = cloud(500), cloud(20, seed=1)
    scipy_kde = stats.gaussian_kde(rows.T)
    kde = sk.MultivariateKDE(
        bandwidth=np.linalg.cholesky(scipy_kde.covariance), features=list("abc")
    )
    kde.update_many(rows)
    assert kde.pdf(queries) == pytest.approx(scipy_kde(queries.T), rel=1e-9)
    marginal = [
        stats.multivariate_normal(q, scipy_kde.covariance[::2, ::2]).pdf(rows[:, ::2]).mean()
        for q in queries[:, ::2]
    ]
    assert kde.pdf(as_rows(queries[:, ::2], "ac")) == pytest.approx(marginal, rel=1e-9)
    with pytest.raises(ValueError, match="'z'"):
        kde.update({"a": 1, "z": 2})


def test_scotts_rule_scales_each_feature():
    rows = cloud(400) * [1, 100, 1e-3]
    kde = fed(sk.MultivariateKDE(bandwidth="scott"), as_rows(rows))
    expected = rows.std(axis=0, ddof=1) * 400 ** (-1 / 7)
    assert list(kde.current_bandwidth.values()) == pytest.approx(expected)


@pytest.mark.parametrize("how", ["rows", "batch", "merge", "window", "rolling"])
def test_gaussian_matches_scipy(how):
    rows, queries = cloud(3000) + np.array([1e6, 0, -5]), cloud(10, seed=1) + np.array([1e6, 0, -5])
    density = sk.MultivariateGaussian(window=3000 if how == "window" else None)
    if how == "rolling":
        density = utils.Rolling(sk.MultivariateGaussian, window_size=3000)
    if how in ("window", "rolling"):
        fed(density, as_rows(cloud(500, seed=3) + np.array([1e6, 2, 0])))
    if how == "batch":
        density.update_many(pd.DataFrame(rows, columns=list("abc")))
    elif how == "merge":
        density.merge(fed(density.clone(), as_rows(rows[:100, ::-1], "cba")))
        density.merge(fed(density.clone(), as_rows(rows[100:])))
    else:
        fed(density, as_rows(rows))
    normal = stats.multivariate_normal(rows.mean(axis=0), np.cov(rows.T))
    assert density.pdf(as_rows(queries)) == pytest.approx(normal.pdf(queries), rel=1e-8)
    assert density.cdf(as_rows(queries)[0]) == pytest.approx(normal.cdf(queries[0]), abs=1e-4)
    pair = stats.multivariate_normal(normal.mean[1:], normal.cov[1:, 1:])
    assert density.pdf({"b": 1, "c": -5, "a": None}) == pytest.approx(pair.pdf([1, -5]), rel=1e-9)
    assert np.cov(pd.DataFrame(density.sample(8000)).T) == pytest.approx(normal.cov, abs=0.12)


@pytest.mark.parametrize("how", ["rows", "merge", "window"])
def test_gaussian_with_gaps_uses_the_rows_that_have_each_pair(how):
    rows = as_rows(cloud(30, 2)) + with_gaps(as_rows(cloud(600, seed=1)))
    rows = [row for row in rows if row]
    density = sk.MultivariateGaussian(window=len(rows) if how == "window" else None)
    if how == "merge":
        for part in (rows[:30], rows[30:200], rows[200:]):
            density.merge(fed(density.clone(), part))
    else:
        fed(density, with_gaps(as_rows(cloud(200, seed=2) + 3)) * (how == "window") + rows)
    frame = pd.DataFrame(rows)
    assert density.mu == pytest.approx(dict(frame.mean()))
    for a, b in ("ab", "bc", "ac"):
        both = frame[[a, b]].dropna()
        trust = 1 - (2 / len(both)) ** 2 * (1 - len(both) / len(frame))
        expected = trust * both[a].corr(both[b]) * frame[a].std() * frame[b].std()
        assert density.covariance[a][b] == pytest.approx(expected, rel=1e-9)


def test_balls_have_true_volumes():
    rows = cloud(500)
    ball = fed(sk.MultivariateEpsilonBall(0.9), as_rows(rows))
    knn = fed(sk.MultivariateKNNDensity(12), as_rows(rows))
    for q in cloud(10, seed=1):
        distances, row = np.sort(np.linalg.norm(rows - q, axis=1)), as_rows([q])[0]
        assert ball(row) == pytest.approx((distances <= 0.9).mean() / (4 / 3 * math.pi * 0.9**3))
        assert knn(row) == pytest.approx(12 / 500 / (4 / 3 * math.pi * distances[11] ** 3))


@pytest.mark.parametrize(
    "blank",
    [
        *(
            sk.MultivariateKDE(kernel, form=form)
            for kernel in ("gaussian", "laplace", "cosine")
            for form in ("product", "spherical")
        ),
        sk.MultivariateKDE(bandwidth=H[:2, :2] / 9, features=["a", "b"]),
        sk.MultivariateEpsilonBall(),
        sk.MultivariateKNNDensity(),
        sk.MultivariateKNNDensity(200),
    ],
    ids=name_of,
)
def test_the_tree_changes_no_answer(blank):
    rows = cloud(12_000, 2) * np.linspace([1, 1], [3, 0.5], 12_000)
    density = blank.clone({"window": 6000})
    density.update_many(as_rows(rows[:7000]))
    for i, row in enumerate(as_rows(rows[7000:])):
        density.update(row)
        query = {"a": row["b"] * 3, "b": row["a"]} if i % 3 else {"b": 0.1}
        if i % 10 == 0:
            found = density.log_pdf(query)
        if i % 250 == 0:
            # A copy has no tree until it has been asked many times.
            scanned = density.clone(include_attributes=True).log_pdf(query)
            assert found == pytest.approx(scanned, abs=1e-9)


@pytest.mark.parametrize(
    "blank", [sk.MultivariateKDE("biweight"), sk.MultivariateKNNDensity(9)], ids=name_of
)
def test_a_large_store_is_not_scanned_whole(blank):
    density = blank.clone({"window": None})
    density.update_many(cloud(50_000, 2))
    density.pdf(cloud(100, 2, seed=1))
    assert 0 < density._rows.scan.found < 5000


@every_density
@pytest.mark.parametrize("forgetting", FORGETTING, ids=name_of)
def test_batches_equal_rows(blank, forgetting):
    rows = as_rows(cloud(100, 2)) + with_gaps(as_rows(cloud(500, seed=1)))
    single = blank.clone(forgetting)
    for t, row in enumerate(rows):
        single.update(row, t=t)
    queries = with_gaps(as_rows(cloud(12, seed=2)))
    for shape in (pd.DataFrame, lambda part: pl.DataFrame(part, infer_schema_length=None), list):
        batched = blank.clone(forgetting)
        batched.update_many(shape(rows[:100]), t=range(100))
        batched.update_many(shape(rows[100:]), t=range(100, 600))
        assert batched.pdf(shape(queries)) == pytest.approx([single(q) for q in queries], rel=1e-6)


@every_density
def test_merging_equals_one_stream(blank):
    rows, query = as_rows(cloud(14)), {"a": 0.1, "b": 0.2, "c": -0.3}
    merged = fed(blank.clone(), rows[:5])
    merged.merge(fed(blank.clone(), [dict(reversed(row.items())) for row in rows[5:]]))
    assert merged.pdf(query) == pytest.approx(fed(blank.clone(), rows).pdf(query), rel=1e-9)


@every_density
def test_units_do_not_matter(blank):
    rows, queries, units = cloud(300), cloud(5, seed=1), np.array([1e-9, 1, 1e7])
    plain, scaled = (
        fed(blank.clone(), as_rows(rows)),
        fed(blank.clone(), as_rows((rows + 40) * units)),
    )
    found = scaled.pdf(as_rows((queries + 40) * units)) * units.prod()
    assert found == pytest.approx(plain.pdf(as_rows(queries)), rel=2e-3)


@every_density
def test_collinear_and_constant_features_have_a_finite_density(blank):
    celsius = np.random.default_rng(0).normal(20, 3, 200)
    density = fed(blank.clone(), [{"C": c, "F": c * 1.8 + 32, "site": 7} for c in celsius])
    assert 0 < density.pdf({"C": 21, "F": 69.8, "site": 7}) < math.inf
    assert density.mode["C"] == pytest.approx(20, abs=3)
    assert density.quantile(0.5)["F"] == pytest.approx(68, abs=1.5)


@every_density
def test_a_refused_row_changes_nothing(blank):
    density = fed(blank.clone(), as_rows(cloud(20, 2)))
    before = (
        density.__getstate__()["_rows"].__getstate__()["names"].copy(),
        density({"a": 0, "b": 0}),
    )
    with pytest.raises(ValueError, match="feature 'b'"):
        density.update({"new": 1, "a": 5, "b": "ERR"})
    with pytest.raises(ValueError, match="feature 'b'"):
        density.update_many([{"new": 1, "a": 5}, {"b": "ERR"}])
    assert (density._rows.names, density({"a": 0, "b": 0})) == before


@pytest.mark.parametrize(
    "blank", [sk.MultivariateKDE("biweight"), sk.MultivariateEpsilonBall()], ids=name_of
)
def test_rows_with_gaps_still_give_mass_one(blank):
    density = fed(blank.clone(), with_gaps(as_rows(cloud(300, 2))))
    a, b = np.meshgrid(*[np.linspace(-6, 6, 121)] * 2)
    assert density.pdf({"a": a.ravel(), "b": b.ravel()}).sum() / 100 == pytest.approx(1, abs=0.01)


@every_density
def test_inside_rivers_rolling(blank):
    settings = {k: v for k, v in blank._get_params().items() if k == "kernel"}
    settings |= {"density": blank.density} if isinstance(blank, sk.Independent) else {}
    rows = as_rows(cloud(60))
    rows[20]["a"] = 1e15
    rolling = fed(utils.Rolling(type(blank), window_size=12, **settings), rows)
    assert rolling.pdf(rows[0]) == pytest.approx(fed(blank.clone(), rows[-12:]).pdf(rows[0]))


def test_independent_mixes_kinds_under_one_window():
    special = {"wind": sk.KDE(bandwidth=20, period=360), "sky": sk.Categorical()}
    density = sk.Independent(sk.Gaussian(window=3), special)
    for speed, wind, sky in [(9, 100, "fog"), (1, 350, "sun"), (2, 370, "sun"), (3, None, "rain")]:
        density.update({"speed": speed, "wind": wind, "sky": sky})
    expected = stats.norm.pdf(0) * stats.norm(10, 20).pdf(0) * 2 / 3
    assert density.pdf({"speed": 2, "wind": 0, "sky": "sun"}) == pytest.approx(expected)
    assert (density.pdf({"sky": "fog"}), density.n_missing) == (0, 1)
    assert set(density.sample()) == {"speed", "wind", "sky"}
    with pytest.raises(ValueError, match="one window"):
        sk.Independent(sk.Gaussian(window=3), {"a": sk.Gaussian(window=4)})
    with pytest.raises(TypeError, match="no density"):
        sk.Independent(sk.ECDF())
