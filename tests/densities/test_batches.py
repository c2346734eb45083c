"""A long batch fills the same cells as single readings, where the cells' width varies."""

import numpy as np
import pytest
from scipy import stats

import streamkde as sk
from tests.catalogue import fed

N = 150_000
STREAMS = {
    "heavy tails": lambda rng: rng.standard_t(2, N),
    "three humps": lambda rng: rng.normal(rng.choice([-3, 0, 2], N), rng.choice([0.1, 0.3], N)),
    "a mass inside": lambda rng: np.where(rng.random(N) < 0.2, 0.3, rng.laplace(size=N)),
    "rounded, from zero": lambda rng: np.maximum(rng.lognormal(0, 1.5, N) - 0.2, 0).round(3),
}


@pytest.mark.parametrize("stream", STREAMS)
def test_a_batch_fills_cells_of_several_widths(stream):
    xs = STREAMS[stream](np.random.default_rng(0))
    batch = sk.KDE()
    batch.update_many(xs)
    ours, single = (kde._chosen().bins.export(None) for kde in (batch, fed(sk.KDE(), xs.tolist())))
    assert len(set(ours["zones"]["widths"])) > 1
    for column in ("values", "weights", "repeats", "counts"):
        assert ours.get(column, 0) == pytest.approx(single.get(column, 0), rel=1e-6, abs=1e-6)
    assert ours["offsets"] == pytest.approx(single["offsets"], abs=1e-6)


def shaped(shape, n, rng):
    normal = rng.normal(size=n)
    return {
        "normal": normal,
        "far from 0": 1e9 + normal,
        "decimals": normal.round(1),
        "sorted": np.sort(normal),
        "wild": rng.standard_cauchy(n) ** 3,
        "stuck at times": np.where(np.arange(n) % 7000 < 2000, 0.3, normal),
    }[shape]


SHAPES = ["normal", "far from 0", "decimals", "sorted", "wild", "stuck at times"]
BLANKS = [
    *(sk.KDE(), sk.KDE(bandwidth=0.2), sk.KDE(bandwidth="isj"), sk.KDE(bandwidth="scott")),
    *(sk.Histogram(), sk.Histogram(0.1), sk.Histogram(0.3, -0.45), sk.Gaussian()),
    *(sk.Gaussian(half_life=3), sk.Gaussian(half_life=900)),
    *(sk.ECDF(), sk.EpsilonBall(), sk.EpsilonBall(0.1), sk.KNNDensity(), sk.KNNDensity(4)),
]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("blank", BLANKS, ids=repr)
def test_arrays_in_and_out_equal_single_numbers(blank, shape):
    rng = np.random.default_rng(len(shape))
    xs = shaped(shape, 12_000, rng)
    single, batched = blank.clone(), blank.clone()
    for x in xs.tolist():
        single.update(x)
    for part in np.split(xs, [3, 40, 5000, 5030]):
        batched.update_many(part)
    assert batched.n_samples == pytest.approx(single.n_samples, rel=1e-12)
    assert (batched.mean, batched.var) == pytest.approx((single.mean, single.var), rel=1e-9)
    places = np.concatenate([xs[::200], xs[::300] + 0.05, [xs.min() - 9, xs.max() + 9]])
    asked = dict.fromkeys(["pdf", "cdf", "sf"], places) | {"quantile": np.linspace(0, 1, 41)}
    for query, arguments in asked.items():
        if query in blank._traits.lacks:
            continue
        many = getattr(batched, query)(arguments)
        each = [getattr(batched, query)(x) for x in arguments.tolist()]
        assert many == pytest.approx(each, rel=1e-9, abs=1e-12)
        assert many == pytest.approx(getattr(single, query)(arguments), rel=1e-5, abs=1e-7)


def test_the_normal_tail_and_draws_against_scipy():
    gaussian = sk.Gaussian(seed=0)
    gaussian.update_many([-1, 0, 1])
    zs = np.linspace(-37, 37, 20_001)
    assert gaussian.cdf(zs) == pytest.approx(stats.norm.cdf(zs), rel=1e-12, abs=0)
    assert gaussian.pdf(zs) == pytest.approx(stats.norm.pdf(zs), rel=1e-12, abs=0)
    draws = gaussian.sample(2_000_000)
    edges = np.array([-np.inf, *np.linspace(-4.2, 4.2, 85), np.inf])
    expected = np.diff(stats.norm.cdf(edges)) * len(draws)
    assert stats.chisquare(np.histogram(draws, edges)[0], expected).pvalue > 0.001
