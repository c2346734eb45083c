"""A batch leaves an estimator as single readings would."""

import pickle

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


@pytest.mark.parametrize("shape", SHAPES)
def test_long_batches_are_put_in_order(shape):
    xs = shaped(shape, 400_000, np.random.default_rng(0))
    ecdf, neighbours = sk.ECDF(), sk.KNNDensity(7)
    for part in np.split(xs, [9, 150_000, 150_003, 160_000]):
        ecdf.update_many(part)
        neighbours.update_many(part)
    ascending = np.sort(xs)
    assert np.array_equal(ecdf.quantile((np.arange(len(xs)) + 0.5) / len(xs)), ascending)
    places = xs[::40_000] + 0.01
    assert neighbours.radius(places).tolist() == [np.sort(np.abs(xs - x))[6] for x in places]


def test_repeats_in_long_batches_take_no_room():
    ecdf, rng = sk.ECDF(), np.random.default_rng(0)
    for n in (100_000, 5000, 100_000):
        ecdf.update_many(rng.integers(50, size=n))
    assert len(pickle.dumps(ecdf)) < 5000 and ecdf.n_samples == 205_000


@pytest.mark.parametrize("wild", [0.0, 1e12, 1e60, 1e200])
@pytest.mark.parametrize("centre", [0.0, 1e9])
def test_a_faded_reading_counts_for_as_long_as_it_shows(wild, centre):
    xs = np.random.default_rng(0).normal(centre, 1, 5000)
    xs[[10, 4000]] += wild
    batch = sk.Gaussian(half_life=10)
    batch.update_many(xs)
    single = fed(batch.clone(), xs.tolist())
    assert (batch.sigma, batch.n_samples) == pytest.approx((single.sigma, single.n_samples), 1e-9)
    assert batch.mu == pytest.approx(single.mu, rel=1e-12)


@pytest.mark.parametrize("blank", [sk.Gaussian(window=50), sk.ECDF(window=50)], ids=repr)
def test_a_window_slides_on_after_a_batch_that_filled_it(blank):
    xs, model = np.random.default_rng(0).normal(size=330), blank.clone()
    model.update(1e15, w=3)
    model.update_many(np.r_[xs[:300], np.nan])
    fed(model, xs[300:].tolist())
    assert (model.n_samples, model.n_missing) == (50, 1)
    assert (model.mean, model.var) == pytest.approx((xs[-50:].mean(), xs[-50:].var(ddof=1)))


def test_a_long_batch_is_sorted_where_no_thread_can_start(monkeypatch):
    def refuse(self):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("threading.Thread.start", refuse)
    xs, ecdf = np.random.default_rng(0).normal(size=N), sk.ECDF()
    ecdf.update_many(xs)
    assert (ecdf.quantile((np.arange(N) + 0.5) / N) == np.sort(xs)).all()


@pytest.mark.parametrize("cls", [sk.ECDF, sk.KDE, sk.Histogram])
def test_reverts_recover_from_a_spike_after_a_batch(cls):
    xs, density = np.random.default_rng(0).normal(size=500), cls()
    xs[200] = 1e15
    density.update_many(xs[:100])
    for old, new in zip(xs, xs[100:], strict=False):
        density.revert(old)
        density.update(new)
    assert density.var == pytest.approx(xs[-100:].var(ddof=1))
