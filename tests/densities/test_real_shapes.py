"""The default KDE on skew, point masses, edges and rounding."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from sklearn.mixture import GaussianMixture

import streamkde as sk
from streamkde.feeds import read_log
from streamkde.replay import MARRON_WAND
from tests.catalogue import KERNELS, fed, name_of
from tests.direct import l1_between

LAWS = {
    "log-normal": stats.lognorm(1),
    "wide log-normal": stats.lognorm(2),
    "pareto": stats.pareto(1.5),
    "gamma": stats.gamma(2),
    "steep gamma": stats.gamma(0.5),
    "student t": stats.t(3),
    "cauchy": stats.cauchy(),
}


def kde_of(xs, **settings):
    kde = sk.KDE(**settings)
    kde.update_many(xs)
    return kde


def worst_cdf_error(kde, xs):
    values, counts = np.unique(xs, return_counts=True)
    below = np.cumsum(counts)[:-1] / len(xs)
    return np.abs(kde.cdf(values[1:] / 2 + values[:-1] / 2) - below).max(initial=0)


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize(("n", "limit"), [(1000, 0.15), (20_000, 0.03)])
def test_skewed_laws_are_fitted(law, n, limit):
    for seed in range(3):
        xs, unseen = np.split(LAWS[law].rvs(n + 5000, random_state=seed), [n])
        assert np.minimum(LAWS[law].logpdf(unseen) - kde_of(xs).log_pdf(unseen), 50).mean() < limit


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("n", [2000, 20_000])
def test_one_hump_has_one_peak(law, n):
    counts = [len(kde_of(LAWS[law].rvs(n, random_state=seed)).peaks()) for seed in range(10)]
    assert counts.count(1) >= 9


@pytest.mark.parametrize("seed", range(3))
def test_the_five_claws_are_peaks(seed):
    peaks = kde_of(MARRON_WAND["claw"].sample(10_000, seed)).peaks()
    assert peaks == pytest.approx([-1, -0.5, 0, 0.5, 1], abs=0.05)


@pytest.mark.parametrize("width", [0.02, 1e-4])
def test_a_spike_is_sharp_and_the_hump_beside_it_smooth(width):
    rng = np.random.default_rng(0)
    kde = kde_of(
        np.where(rng.random(20_000) < 0.2, rng.normal(0, width, 20_000), rng.normal(30, 10, 20_000))
    )
    assert kde.pdf(0.0) == pytest.approx(0.2 * stats.norm.pdf(0, 0, width), rel=0.1)
    hump = np.linspace(15, 45, 100)
    assert kde.pdf(hump) == pytest.approx(0.8 * stats.norm.pdf(hump, 30, 10), rel=0.08)
    assert kde.peaks() == [pytest.approx(0, abs=width), pytest.approx(30, abs=3)]


@pytest.mark.parametrize("stream", ["two scales", "wide log-normal"])
def test_cells_follow_the_widths_on_a_million_readings(stream):
    rng = np.random.default_rng(0)
    xs = np.where(rng.random(10**6) < 0.7, rng.normal(1, 0.05, 10**6), rng.lognormal(4, 1, 10**6))
    xs = xs if stream == "two scales" else rng.lognormal(0, 2, 10**6)
    kde = kde_of(xs)
    assert l1_between(kde, kde_of(xs, exact=True), xs[:400]) < 1e-3
    assert kde._raw_memory_usage < 1e6


def test_dry_days_stay_at_zero(shared_data):
    rain = pd.read_csv(shared_data / "tables/seattle-weather.csv").precipitation
    kde = fed(sk.KDE(seed=0), rain)
    assert (kde.cdf(-1e-12), kde.pdf(-0.1), kde.quantile(0.5)) == pytest.approx(
        (0, 0, 0), abs=1e-15
    )
    assert kde.cdf(0) == pytest.approx(0.57, abs=0.005) and kde.sample(1000).min() == 0


@pytest.mark.parametrize(
    "settings", [{}, {"window": 9000}, {"half_life": 4000}, {"exact": True}], ids=name_of
)
@pytest.mark.parametrize("start", [0, 30_000])
def test_humidity_that_sits_at_100_stays_there(settings, start):
    rng = np.random.default_rng(0)
    xs = np.concatenate([rng.uniform(40, 95, start), np.minimum(rng.normal(88, 12, 20_000), 100)])
    kde, truth = (
        kde_of(xs, **settings),
        sk.ECDF(**{k: v for k, v in settings.items() if k != "exact"}),
    )
    truth.update_many(xs)
    assert (kde.sf(100), kde.quantile(0.99), kde.quantile(1)) == (0, 100, 100)
    assert kde.sf(np.nextafter(100, 0)) == pytest.approx(truth.sf(np.nextafter(100, 0)), abs=0.003)
    kde.update(103.0)
    assert kde.sf(101) > 0


def test_a_point_mass_inside_the_range_keeps_its_place():
    rng = np.random.default_rng(0)
    kde = kde_of(np.where(rng.random(50_000) < 0.3, 0.3, rng.normal(size=50_000)), seed=0)
    assert kde.cdf(0.3) - kde.cdf(np.nextafter(0.3, 0)) == pytest.approx(0.3, abs=0.01)
    assert kde.pdf([0.2, 0.4]) == pytest.approx(0.7 * stats.norm.pdf([0.2, 0.4]), rel=0.06)
    assert np.mean(kde.sample(4000) == 0.3) == pytest.approx(0.3, abs=0.03)
    assert kde.cdf(kde.quantile([0.1, 0.9])) == pytest.approx([0.1, 0.9])


@pytest.mark.parametrize("rule", ["auto", "isj"])
@pytest.mark.parametrize("seed", range(4))
def test_uneven_rounding_is_smoothed_as_even_rounding_is(rule, seed):
    rng = np.random.default_rng(seed)
    xs = rng.normal(rng.choice([35, 80], 2000), 10)
    kde = kde_of(np.where(rng.random(2000) < 0.1, xs.round(1), xs.round()), bandwidth=rule)
    assert kde.current_bandwidth == pytest.approx(2.8, rel=0.25)
    assert kde.peaks() == pytest.approx([35, 80], abs=4)


def test_a_jittered_lattice_has_a_few_peaks(shared_data):
    flow = pd.read_csv(shared_data / "skab_anomaly-free.csv", sep=";")["Volume Flow RateRMS"]
    assert 1 <= len(kde_of(flow).peaks()) <= 5


def test_counts_have_one_peak_and_states_one_each():
    rng = np.random.default_rng(0)
    assert kde_of(rng.poisson(2.5, 5000)).peaks() == pytest.approx([2], abs=0.5)
    assert kde_of(rng.choice([0, 1, 2], 5000)).peaks() == [0, 1, 2]


def test_the_cdf_keeps_to_the_readings_of_every_public_column(shared_data):
    paths = [p for p in sorted(shared_data.rglob("*")) if p.suffix in (".csv", ".txt", ".dat")]
    paths = [path for path in paths if path.parent.name != "licenses"]
    checked = 0
    for path in paths:
        batches = list(read_log(path).batches())
        for name in batches[0].values:
            xs = np.concatenate([batch.values[name] for batch in batches])
            if len(xs := xs[~np.isnan(xs)]):
                assert worst_cdf_error(kde_of(xs), xs) <= 1.36 / len(xs) ** 0.5 + 0.02, (path, name)
                checked += 1
    assert checked > 250


def test_held_out_readings_are_as_likely_as_under_the_best_of_three_peers(shared_data):
    rng, checked = np.random.default_rng(0), 0
    for table in ("planets", "seattle-weather", "titanic", "beijing"):
        frame = pd.read_csv(shared_data / f"tables/{table}.csv").select_dtypes("number")
        for name, column in frame.items():
            xs = rng.permutation(column.dropna().to_numpy(float))[:4000]
            if xs.min() <= 0:
                continue
            known, unseen = np.array_split(xs, 2)
            mixtures = [GaussianMixture(k, random_state=0).fit(known[:, None]) for k in (1, 2, 3)]
            best = max(
                stats.gaussian_kde(known).logpdf(unseen).mean(),
                (stats.gaussian_kde(np.log(known)).logpdf(np.log(unseen)) - np.log(unseen)).mean(),
                *(mixture.score(unseen[:, None]) for mixture in mixtures),
            )
            assert kde_of(known).log_pdf(unseen).mean() > best - 0.05, name
            checked += 1
    assert checked >= 8


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    "domain", [{}, {"bounds": (0, None)}, {"bounds": (0, 9)}, {"period": 3}], ids=name_of
)
def test_it_is_a_true_density(kernel, domain):
    kde = kde_of(np.random.default_rng(0).gamma(2, 0.5, 3000), kernel=kernel, seed=0, **domain)
    grid = np.linspace(*kde.quantile([1e-6, 1 - 1e-6]), 100_001)
    area = integrate.cumulative_trapezoid(kde.pdf(grid), grid, initial=0)
    assert kde.cdf(grid[::2000]) == pytest.approx(area[::2000], abs=2e-4)
    assert kde.cdf(kde.quantile([0.001, 0.3, 0.99])) == pytest.approx([0.001, 0.3, 0.99], abs=1e-9)
    assert stats.kstest(kde.sample(2000), kde.cdf).pvalue > 1e-4


@pytest.mark.parametrize("settings", [{}, {"window": 7000}, {"half_life": 3000}], ids=name_of)
def test_batches_queries_and_saving_change_no_answer(settings, tmp_path):
    rng = np.random.default_rng(0)
    xs = np.where(rng.random(40_000) < 0.2, 0, rng.lognormal(0, 1.5, 40_000))
    single, places = sk.KDE(**settings), [0.0, 0.01, 0.7, 30.0]
    for x in xs.tolist():
        single.update(x)
        single.pdf(x)
    sk.save(kde_of(xs[:25_000], **settings), tmp_path / "model")
    loaded = sk.load(tmp_path / "model")
    loaded.update_many(xs[25_000:])
    assert loaded.pdf(places) == pytest.approx(single.pdf(places), rel=1e-6)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e12, 0), (1, 1e6)])
def test_units_do_not_matter(scale, shift):
    xs, places = np.random.default_rng(0).lognormal(0, 1, 3000), np.array([0.1, 1, 5])
    moved = kde_of(xs * scale + shift).pdf(places * scale + shift) * abs(scale)
    assert moved == pytest.approx(kde_of(xs).pdf(places), rel=2e-3)


@pytest.mark.parametrize("others", [[5, 2], [3, 8, 1.5, 20], [3, 8, 1.5, 20, 0.7, 4, 11, 2]])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_few_readings_that_pile_up_at_an_end_show_its_edge(others, sign):
    kde, xs = sk.KDE(), sign * np.array([0] * 8 + others, float)
    kde.update_many(xs)
    beyond = kde.cdf(-1e-9) if sign > 0 else kde.sf(1e-9)
    assert beyond < 1e-9 and kde.quantile(0.5 - sign / 4) == 0


def test_widths_that_no_double_can_span_give_way_to_one():
    kde = sk.KDE()
    xs = [-1e300] * 5 + [-8e299, -0.0, -0.0, -0.0, 0.76, 0.762, 1.0, 1.0]
    kde.update_many([*xs, -7e299, -1e299, 0.2, 0.9], w=[1e9] * len(xs) + [1] * 4)
    assert 0.3 < kde.cdf(-5e299) < 0.6
