"""A family of estimators that are each wrong in one way. None may converge."""

import numpy as np
import pytest
from river import datasets

import streamkde as sk
from streamkde.replay import Check, Stream, replay
from streamkde.replay.compare import questions
from streamkde.replay.compare import rows as row_comparison

RNG = np.random.default_rng(0)
X = RNG.normal(RNG.choice([0, 5], 500, p=[0.7, 0.3]))
CLASSES = RNG.integers(0, 3, 200)
U = RNG.normal(2 * CLASSES)
ROWS = Stream.of({"u": U, "v": 5 * RNG.normal(U)}, labels=CLASSES.tolist())


def altered(model, member, change):
    """The model as a subclass in which `change(model, right answer, *arguments)` answers."""
    cls = type(model)
    if callable(getattr(cls, member)):

        def wrong(self, *arguments):
            return change(self, getattr(cls, member)(self, *arguments), *arguments)

    else:
        wrong = property(lambda self: change(self, getattr(cls, member).__get__(self)))
    model.__class__ = type(cls.__name__, (cls,), {member: wrong})
    return model


def exceeded(source, estimator, **options):
    result = replay(source, estimator, **{"checkpoints": 1} | options)
    assert result.verdict.startswith("Did not converge"), result
    return {name for point in result.runs[0].checkpoints for name in point.exceeded}


def each_draw(change):
    return lambda m, found, n=None: change(m, found) if n is None else [change(m, x) for x in found]


# The member, the change to its answer, and the distance that must show it.
DISTRIBUTION_FAULTS = {
    "cdf shifted": ("cdf", lambda m, p, x: p + 0.002, "cdf"),
    "quantile shifted": ("quantile", lambda m, x, q: x + 0.02, "cdf"),
    "quantile without tails": ("quantile", lambda m, x, q: np.maximum(x, m.low), "cdf"),
    "sf shifted": ("sf", lambda m, p, x: p + 1e-6, "forms"),
    "mean shifted": ("mean", lambda m, mean: mean + 1e-6, "moments"),
    "var of the population": ("var", lambda m, var: var * (1 - 1 / len(X)), "moments"),
    "count off by one": ("n_samples", lambda m, n: n and n + 1, "count"),
    "draws shifted": ("sample", each_draw(lambda m, x: x + 0.4), "sample"),
    "draws sorted": ("sample", lambda m, x, n=None: x if n is None else np.sort(x), "sample"),
    "single draws fixed": ("sample", lambda m, x, n=None: 0.0 if n is None else x, "sample"),
    "too few draws": ("sample", lambda m, x, n=None: x if n is None else x[1:], "sample"),
    "draws not numbers": ("sample", each_draw(lambda m, x: np.nan), "sample"),
}
DENSITY_FAULTS = {
    "pdf tilted": ("pdf", lambda m, p, x: p * (1 + 0.002 * np.asarray(x)), "l1"),
    "pdf wrong in bulk": ("pdf", lambda m, p, x: p * (1.001 if np.ndim(x) else 1), "forms"),
    "log_pdf constant": ("log_pdf", lambda m, log, x: 0.0, "log_pdf"),
    "log_pdf shifted": ("log_pdf", lambda m, log, x: log + 1e-4, "log_pdf"),
    "log_pdf floored": ("log_pdf", lambda m, log, x: np.maximum(log, -9), "tails"),
    "no modes": ("modes", lambda m, modes: [], "modes"),
    "modes far off": ("modes", lambda m, modes: [12345.0], "modes"),
    "modes shifted": ("modes", lambda m, modes: [x + 0.7 for x in modes], "modes"),
    "a mode too many": ("modes", lambda m, modes: [min(modes) - 1.2, *modes], "modes"),
    "a mode twice": ("modes", lambda m, modes: [modes[0], *modes], "modes"),
    "the highest mode lost": ("modes", lambda m, xs: [x for x in xs if x != m.mode], "modes"),
    "mode shifted": ("mode", lambda m, x: x + 1.2, "modes"),
}
DENSITIES = [sk.Gaussian, sk.Histogram, sk.EpsilonBall, sk.KNNDensity, sk.KDE]


@pytest.mark.parametrize(
    ("density", "fault"),
    [(d, fault) for d in DENSITIES for fault in DISTRIBUTION_FAULTS | DENSITY_FAULTS]
    + [(sk.ECDF, fault) for fault in DISTRIBUTION_FAULTS],
)
def test_a_wrong_answer_about_one_variable_fails(density, fault):
    member, change, distance = (DISTRIBUTION_FAULTS | DENSITY_FAULTS)[fault]
    model = altered(density(), member, change)
    type(model).low = np.quantile(X, 0.005)
    assert distance in exceeded(X, model)


@pytest.mark.parametrize(
    ("model", "member", "change", "distance"),
    [
        (sk.Gaussian, "mu", lambda m, mu: mu + 1e-6, "summary"),
        (sk.Gaussian, "sigma", lambda m, sd: sd * (1 - 1 / 500) ** 0.5, "summary"),
        (sk.ECDF, "band", lambda m, band, alpha: band / 2, "summary"),
        (sk.EpsilonBall, "fraction", lambda m, share, x: share + 1 / 500, "summary"),
        (sk.KNNDensity, "radius", lambda m, radius, x: radius * 1.0001, "radius"),
        (sk.KNNDensity, "modes", lambda m, modes: [12345.0], "modes"),
        (sk.KNNDensity, "mode", lambda m, mode: X.min(), "modes"),
        (sk.KDE, "modes", lambda m, modes: [m.mode], "modes"),
        (sk.KDE, "log_pdf", lambda m, log, x: np.log(m.pdf(x)), "tails"),
        (sk.KDE, "sf", lambda m, p, x: 1 - m.cdf(x), "tails"),
        (sk.Gaussian, "sf", lambda m, p, x: 1 - m.cdf(x), "tails"),
        (sk.KDE, "current_bandwidth", lambda m, h: 100 * h, "setting"),
        (sk.KDE, "peaks", lambda m, peaks: [], "peaks"),
        (sk.KDE, "peaks", lambda m, peaks: [x + 0.1 for x in peaks], "peaks"),
        (sk.Histogram, "peaks", lambda m, peaks: [*peaks, peaks[-1]], "peaks"),
        (sk.EpsilonBall, "peaks", lambda m, peaks: m.modes(), "peaks"),
        (sk.KDE, "hdr", lambda m, found, mass: sk.KDE.hdr(m, mass + 0.02), "hdr"),
        (sk.KDE, "hdr", lambda m, found, mass: sk.KDE.hdr(m, mass - 0.02), "hdr"),
        (sk.KDE, "hdr", lambda m, found, mass: [tuple(m.quantile([0.1, 0.9]))], "hdr"),
        (sk.Histogram, "hdr", lambda m, found, mass: [(found[0][0], found[-1][1])], "hdr"),
        (sk.KDE, "sample", each_draw(lambda m, x: round(x, 1)), "sample"),
        (sk.Categorical, "log_pdf", lambda m, log, x: log - 0.01, "log_pdf"),
        (sk.Categorical, "modes", lambda m, modes: [X.round(1).min()], "modes"),
        (sk.Categorical, "sample", each_draw(lambda m, x: m.mode), "sample"),
    ],
)
def test_a_wrong_answer_on_a_lattice_fails(model, member, change, distance):
    assert distance in exceeded(X.round(1), altered(model(), member, change))


def test_a_fault_in_learning_many_fails_on_a_short_stream():
    class Lossy(sk.KDE):
        def update_many(self, xs):
            super().update_many(xs[1:])

    assert "count" in exceeded(X, Lossy())


@pytest.fixture(
    scope="module", params=[{"bounds": (-9, 99)}, {"bounds": (-9, None)}, {"period": 24}]
)
def on_a_domain(request):
    """The domain, a KDE on it with the rule's bandwidth, and the replay of that."""
    ruled = sk.KDE(bandwidth="isj", **request.param)
    return request.param, ruled, replay(X, ruled, checkpoints=1)


@pytest.mark.parametrize("factor", [0.5, 2, 33])
def test_a_bandwidth_off_its_rule_fails_between_bounds_and_on_a_circle(on_a_domain, factor):
    domain, ruled, result = on_a_domain
    assert result.converged, result
    fixed = sk.KDE(bandwidth=factor * result.runs[0].model.current_bandwidth, **domain)
    assert "setting" in exceeded(X, Check(fixed, like=ruled))


def test_a_clear_peak_that_is_lost_fails():
    x = RNG.normal(RNG.choice([0, 8], 3000))
    assert exceeded(x, altered(sk.KDE(), "peaks", lambda m, peaks: peaks[:1])) == {"peaks"}


@pytest.mark.parametrize("kind", ["hellinger", "ks", "l1", "wasserstein"])
def test_a_wrong_distance_fails(monkeypatch, kind):
    def wrong(a, b, asked):
        return sk.distance(a, b, asked) * (1.15 if asked == kind else 1)

    monkeypatch.setattr(questions, "distance", wrong)
    assert exceeded(X, sk.KDE()) == {"distance"}


def relaid(change):
    """A KDE that is true to its layout in every answer, but whose layout has been changed."""

    class Relaid(sk.KDE):
        def update(self, x):
            super().update(x)
            if self.n_samples == len(X):
                self.pdf(0.0)
                state = self._export()
                layout = state["summary"]["chosen"]["layout"]
                first = layout["slopes"][0]
                layout |= change(layout)
                state["summary"]["chosen"]["bandwidth"] *= first / layout["slopes"][0]
                self._estimate.restore_chosen(state["summary"]["chosen"])
                self._estimate._reset_caches()

    return Relaid()


RAIN = np.maximum(X - 0.5, 0)
NO_MASSES = {"point_masses": [], "smoothed_shares": [], "edges": [-np.inf, np.inf]}
LAYOUT_FAULTS = {
    "far too wide": (X, lambda old: {"slopes": old["slopes"] / 5}, "fit"),
    "far too narrow": (X, lambda old: {"slopes": old["slopes"] * 200}, "fit"),
    "too narrow": (X, lambda old: {"slopes": old["slopes"] * 12}, "setting"),
    "pulled aside": (X, lambda old: {"pulls": old["pulls"] + 1.5}, "faithful"),
    "a point mass smoothed away": (RAIN, lambda old: NO_MASSES, "faithful"),
    "a point mass on one reading": (
        X,
        lambda old: {"point_masses": [X[0]], "smoothed_shares": [0.5]},
        "setting",
    ),
    "an edge made up": (X, lambda old: {"edges": [X.min(), np.inf]}, "setting"),
}


@pytest.mark.parametrize("fault", LAYOUT_FAULTS)
def test_a_wrong_layout_fails(fault):
    x, change, distance = LAYOUT_FAULTS[fault]
    found = exceeded(x, relaid(change))
    assert distance in found and not {"l1", "cdf"} & found


def test_one_width_is_not_the_default_kde():
    assert exceeded(X, Check(sk.KDE(bandwidth="isj"), like=sk.KDE())) == {"setting"}


@pytest.mark.parametrize(
    ("member", "change", "distance"),
    [
        ("point_masses", lambda m, masses: {}, "cdf"),
        ("pdf", lambda m, p, x: np.minimum(p, 100), "l1"),
        ("cdf", lambda m, p, x: np.where(np.equal(x, 0), 0, p), "cdf"),
        ("modes", lambda m, modes: modes[1:], "modes"),
        ("sample", each_draw(lambda m, x: x or 1e-9), "sample"),
        ("log_pdf", lambda m, log, x: np.where(np.less(x, 0), -np.inf, log), "tails"),
    ],
)
def test_a_wrong_answer_at_a_point_mass_or_an_edge_fails(member, change, distance):
    assert distance in exceeded(RAIN, altered(sk.KDE(), member, change))


def test_the_mean_of_a_circle_taken_on_a_line_fails():
    assert "moments" in exceeded(
        X, altered(sk.KDE(period=24), "mean", lambda m, _: np.mean(X % 24))
    )


MINUTES = 60.0 * np.arange(4320)
DAYS = Stream.of(RNG.normal(5 * np.sin(2 * np.pi * MINUTES / 86_400)), times=MINUTES)


@pytest.mark.parametrize(
    ("member", "change", "distance"),
    [
        ("at", lambda m, found, t: m.overall, "faithful"),
        ("at", lambda m, found, t: sk.Seasonal.at(m, t + 900), "season"),
        ("overall", lambda m, found: m.at(0.0), "cdf"),
    ],
)
def test_a_wrong_seasonal_density_fails(member, change, distance):
    assert distance in exceeded(DAYS, altered(sk.Seasonal(), member, change))


def test_a_season_follows_the_clock_of_its_zone():
    local = sk.Seasonal(sk.Gaussian(), timezone="Asia/Kolkata")
    assert replay(DAYS, local, checkpoints=1).converged
    # In another zone the slots fall elsewhere, but each time still has its own readings.
    wrong = altered(local.clone(), "at", lambda m, found, t: sk.Seasonal.at(m, t - 19_800))
    assert "season" in exceeded(DAYS, wrong)


def test_a_wide_kernel_on_a_stuck_sensor_fails():
    assert "setting" in exceeded([5.0] * 50, Check(sk.KDE(bandwidth=40), like=sk.KDE()))


def moved(row, by):
    return row | {"u": row["u"] + by}


ROW_FAULTS = {
    "log_pdf floored": ("log_pdf", lambda m, log, x: np.maximum(log, -20), "tails"),
    "cdf shifted": ("cdf", lambda m, p, x: p + 0.03, "cdf"),
    "quantile shifted": ("quantile", lambda m, row, q: moved(row, 0.2), "cdf"),
    "draws shifted": ("sample", each_draw(lambda m, row: moved(row, 0.5)), "sample"),
    "mean shifted": ("mean", lambda m, row: moved(row, 1e-6), "moments"),
    "var shifted": ("var", lambda m, row: moved(row, 1e-6), "moments"),
    "grid turned and raised": (
        "grid",
        lambda m, found, *_: (*found[:2], found[2].T * 1.05),
        "slices",
    ),
    "given the other feature": (
        "given",
        lambda m, found, row: type(m).__base__.given(m, {"v": row["u"]}),
        "slices",
    ),
    "mode shifted": ("mode", lambda m, row: moved(row, 1.0), "modes"),
}
ROW_DENSITIES = {
    "independent": lambda: sk.Independent(sk.Gaussian()),
    "gaussian": sk.MultivariateGaussian,
    "kde": sk.MultivariateKDE,
    "ball": sk.MultivariateEpsilonBall,
    "knn": sk.MultivariateKNNDensity,
}


@pytest.mark.parametrize("fault", ROW_FAULTS)
@pytest.mark.parametrize("density", ROW_DENSITIES)
def test_a_wrong_answer_about_rows_fails(density, fault):
    member, change, distance = ROW_FAULTS[fault]
    assert distance in exceeded(ROWS, altered(ROW_DENSITIES[density](), member, change))


def shuffled(model, rows, n=None):
    if n is None:
        return rows
    return [row | {"u": other["u"]} for row, other in zip(rows, rows[::-1], strict=True)]


@pytest.mark.parametrize(
    ("density", "member", "change", "distance"),
    [
        ("gaussian", "sample", shuffled, "sample"),
        ("kde", "sample", shuffled, "sample"),
        ("gaussian", "mu", lambda m, row: moved(row, 1e-6), "summary"),
        ("gaussian", "covariance", lambda m, c: c | {"u": moved(c["u"], 1e-6)}, "summary"),
        ("ball", "fraction", lambda m, share, x: share * 1.001, "summary"),
        ("knn", "radius", lambda m, radius, x: radius * 1.001, "summary"),
    ],
)
def test_a_wrong_answer_of_one_density_of_rows_fails(density, member, change, distance):
    assert distance in exceeded(ROWS, altered(ROW_DENSITIES[density](), member, change))


def test_upright_kernels_on_related_features_fail():
    related = {"u": X, "v": X + 0.2 * RNG.normal(size=len(X))}
    upright = Check(sk.MultivariateKDE(bandwidth="isj"), like=sk.MultivariateKDE())
    assert exceeded(related, upright) == {"fit"}


def with_a_gap(stream, name, row):
    column = stream.columns[name].copy()
    column[row] = np.nan
    return Stream(stream.columns | {name: column}, labels=stream.labels)


def test_a_fault_in_a_feature_with_gaps_fails():
    model = altered(sk.MultivariateKDE(), "pdf", lambda m, p, x: p * (1.01 if "v" in x else 1))
    assert "l1" in exceeded(with_a_gap(ROWS, "v", 3), model)


def normalised(posterior):
    return {label: p / sum(posterior.values()) for label, p in posterior.items()}


CLASSIFIER_FAULTS = {
    "sharpened": (
        "predict_proba_one",
        lambda m, found, x: normalised({y: p**1.01 for y, p in found.items()}),
        "posterior",
    ),
    "a class made up": ("predict_proba_one", lambda m, found, x: found | {"?": 1e-3}, "mass"),
    "always the first class": ("predict_one", lambda m, label, x: m.classes[0], "forms"),
    "a frame in reverse": ("predict_many", lambda m, labels, x: labels[::-1], "forms"),
    "chances in reverse": ("predict_proba_many", lambda m, frame, x: frame[::-1], "forms"),
}
CLASSIFIERS = {
    "default": sk.BayesClassifier,
    "neighbours": sk.KNNClassifier,
    "naive": lambda: sk.BayesClassifier(sk.Gaussian()),
    "joint": lambda: sk.BayesClassifier(sk.MultivariateKDE()),
}


@pytest.mark.parametrize("fault", CLASSIFIER_FAULTS)
@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_a_wrong_classifier_fails(classifier, fault):
    member, change, distance = CLASSIFIER_FAULTS[fault]
    assert distance in exceeded(ROWS, altered(CLASSIFIERS[classifier](), member, change))


@pytest.mark.parametrize("in_the_package", [False, True])
def test_the_default_classifier_pinned_to_one_expert_fails(monkeypatch, in_the_package):
    """If the package itself were wrong, a fresh one would agree, and the baselines must tell."""

    def pinned(_=None):
        return sk.BayesClassifier(sk.Gaussian())

    bananas = Stream.of(datasets.Bananas().take(800))
    bananas = with_a_gap(bananas, next(iter(bananas.columns)), 1)
    assert replay(bananas, "BayesClassifier", checkpoints=1).converged
    if in_the_package:
        monkeypatch.setattr(row_comparison, "standard_for", pinned)
    found = exceeded(bananas, Check(pinned(), like=sk.BayesClassifier()))
    assert found == ({"log_loss"} if in_the_package else {"log_loss", "posterior"})


@pytest.mark.parametrize(
    ("source", "estimators", "options", "reason"),
    [
        (ROWS.head(6), "BayesClassifier", {}, "last checkpoint: the default classifier's log loss"),
        (
            with_a_gap(with_a_gap(ROWS, "u", -1), "v", -2),
            ["KDE", "MultivariateKDE"],
            {},
            "last checkpoint: features with gaps",
        ),
        (
            with_a_gap(with_a_gap(ROWS, "u", 1), "v", 2),
            "MultivariateKDE",
            {"window": 150, "checkpoints": [40, 80, 120]},
            "only 1 of 4 checkpoints",
        ),
        (
            Stream.of([1.0, 2.0, None], times=[0, 1, 200]),
            "Gaussian",
            {"half_life": "1s", "checkpoints": [2]},
            "faded away",
        ),
    ],
)
def test_too_little_compared_is_inconclusive(source, estimators, options, reason):
    result = replay(source, estimators, **options)
    assert not result.converged
    assert result.verdict.startswith("Inconclusive") and reason in result.verdict
    assert result.as_dict()["runs"][0]["verdict"] == "inconclusive"


def test_a_blank_column_is_no_obstacle():
    result = replay({"a": X, "b": X * np.nan}, "Gaussian", checkpoints=1)
    assert result.converged
    assert [run.verdict for run in result.runs] == ["ok", "not compared"]
