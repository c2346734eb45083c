import collections
import copy
import datetime as dt
import itertools
import math
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import (
    checks,
    compat,
    datasets,
    ensemble,
    evaluate,
    metrics,
    model_selection,
    naive_bayes,
    preprocessing,
)
from scipy import stats
from sklearn import datasets as bundled
from sklearn import neighbors

import streamkde as sk
from tests.catalogue import FORGETTING, as_rows, classifiers, name_of, pickled, taught

every_classifier = pytest.mark.parametrize("blank", classifiers(), ids=name_of)


def blobs(n, d=2, seed=0, apart=1.5, classes="xyz"):
    rng = np.random.default_rng(seed)
    groups = rng.integers(len(classes), size=n)
    return rng.normal(apart * groups[:, None], 1, (n, d)), np.array(list(classes))[groups]


def blob_rows(n, **settings):
    X, y = blobs(n, **settings)
    return list(zip(as_rows(X, range(1000)), y.tolist(), strict=True))


@pytest.mark.parametrize(
    "blank", [*classifiers(), sk.BayesClassifier(sk.Categorical(1.0))], ids=name_of
)
def test_rivers_checks(blank):
    assert not blank._unit_test_skips()
    checks.check_estimator(blank)


@pytest.mark.parametrize("priors", [None, "uniform", {"x": 1, "y": 2, "z": 7}])
@pytest.mark.parametrize("joint", [False, True])
def test_bayes_rule_with_a_window_over_the_whole_stream(priors, joint):
    X, y = blobs(400)
    density = sk.MultivariateGaussian(window=150) if joint else sk.Gaussian(window=150)
    model = taught(sk.BayesClassifier(density, priors), zip(as_rows(X), y, strict=True))
    X, y, scores = X[-150:], y[-150:], {}
    for label in "xyz":
        own = X[y == label]
        covariance = np.cov(own.T) if joint else own.var(axis=0, ddof=1)
        prior = len(own) if priors is None else 1 if priors == "uniform" else priors[label]
        scores[label] = prior * stats.multivariate_normal(own.mean(axis=0), covariance).pdf([1, 2])
    expected = {label: score / sum(scores.values()) for label, score in scores.items()}
    assert model.predict_proba_one({"a": 1, "b": 2}) == pytest.approx(expected, rel=1e-9)


def test_numbers_and_categories_together():
    model = sk.BayesClassifier(sk.Independent(sk.Gaussian(), {"coat": sk.Categorical(alpha=1)}))
    rows = [(3, "tabby", "cat"), (5, "tabby", "cat"), (4, "black", "dog"), (6, "gold", "dog")]
    frame = pd.DataFrame(rows, columns=["kg", "coat", "animal"])
    model.learn_many(frame[["kg", "coat"]], frame.animal)
    assert model.predict_proba_one({"kg": 4.5, "coat": "tabby"})["cat"] == pytest.approx(0.75)
    assert model.predict_proba_one({"kg": 4.5, "coat": "new"})["cat"] == pytest.approx(0.5)
    assert list(model.predict_many(pl.DataFrame({"kg": [4.5] * 2, "coat": ["gold", "tabby"]}))) == [
        "dog",
        "cat",
    ]


@pytest.mark.parametrize("k", [1, 5, 12])
@pytest.mark.parametrize("n", [300, 6000])
def test_neighbours_predict_as_scikit_learn(k, n):
    (X, y), (queries, _) = blobs(n), blobs(300, seed=1)
    ours = sk.KNNClassifier(k, window=None, scale=False)
    ours.learn_many(pd.DataFrame(X), pd.Series(y))
    theirs = neighbors.KNeighborsClassifier(k).fit(X, y)
    assert list(ours.predict_many(pd.DataFrame(queries))) == list(theirs.predict(queries))
    expected = (theirs.predict_proba(queries) * k + 0.1 / 3) / (k + 0.1)
    assert ours.predict_proba_many(pd.DataFrame(queries)).to_numpy() == pytest.approx(expected)


@every_classifier
@pytest.mark.parametrize("forgetting", FORGETTING[:4], ids=name_of)
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_batches_equal_rows(blank, forgetting, library):
    blank = classifiers(**forgetting)[[name_of(c) for c in classifiers()].index(name_of(blank))]
    X, y = blobs(500, 3)
    X[np.random.default_rng(0).random(X.shape) < 0.03] = np.nan
    single, batched = blank.clone(), blank.clone()
    for t, (x, label) in enumerate(zip(as_rows(X), y.tolist(), strict=True)):
        single.learn_one(x, label, t=t)
    frame = library.DataFrame(dict(zip("abc", X.T, strict=True)))
    batched.learn_many(frame[:7], library.Series(y[:7]), t=range(7))
    batched.learn_many(frame[7:], library.Series(y[7:]), t=range(7, 500))
    expected = pd.DataFrame([single.predict_proba_one(x) for x in as_rows(X[:60])])
    found = batched.predict_proba_many(frame[:60])
    assert isinstance(found, library.DataFrame) and list(found.columns) == list("xyz")
    assert found.to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-6)


@every_classifier
def test_untrained(blank):
    assert (blank.predict_proba_one({"a": 1}), blank.predict_one({"a": 1})) == ({}, None)
    assert blank.predict_proba_many(pd.DataFrame({"a": [1, 2]})).shape == (2, 0)
    assert blank.predict_proba_many(pl.DataFrame({"a": [1, 2]})).width == 0


@every_classifier
@pytest.mark.parametrize("repeats", [1, 30])
def test_classes_with_no_spread(blank, repeats):
    blank = blank.clone({"k": 1}) if isinstance(blank, sk.KNNClassifier) else blank.clone()
    model = taught(blank, [({"v": 5}, "a"), ({"v": 7}, "b")] * repeats)
    assert (model.predict_one({"v": 7}), model.predict_one({"v": 5})) == ("b", "a")


@every_classifier
def test_huge_values(blank):
    blank = blank.clone({"k": 2}) if isinstance(blank, sk.KNNClassifier) else blank.clone()
    model = taught(blank, [({"v": v * 1e12}, y) for v, y in zip([1, 2, 8, 9], "aabb", strict=True)])
    assert model.predict_proba_one({"v": 8.5e12})["b"] > 0.9


@every_classifier
def test_units_do_not_matter(blank):
    X, y = blobs(300, classes="xy", apart=4)
    X[:, 1] = np.random.default_rng(1).normal(size=300)
    plain = taught(blank.clone(), zip(as_rows(X), y, strict=True))
    scaled = taught(blank.clone(), zip(as_rows(X * [1e-3, 1e3]), y, strict=True))
    for q in np.array([[0.3, 1], [2, 0], [3.6, -1]]):
        expected = plain.predict_proba_one(as_rows([q])[0])
        assert scaled.predict_proba_one(as_rows([q * [1e-3, 1e3]])[0]) == pytest.approx(
            expected, abs=1e-3
        )
    assert plain.predict_one({"a": 4, "b": 0}) == "y"


@every_classifier
@pytest.mark.parametrize("place", [0, 4, 9])
def test_identical_rows_give_the_class_shares(blank, place):
    model = taught(blank.clone(), [({"v": 20}, "a" if i == place else "b") for i in range(10)])
    assert model.predict_proba_one({"v": 20})["b"] == pytest.approx(0.9, abs=0.03)


@every_classifier
@pytest.mark.parametrize("d", [2, 500])
def test_far_queries_go_to_the_nearer_class(blank, d):
    model = taught(blank.clone(), blob_rows(80, d=d, apart=6, classes="xy"))
    posterior = model.predict_proba_one(dict.fromkeys(range(d), 20))
    assert posterior["y"] > 0.5 and sum(posterior.values()) == pytest.approx(1)
    assert sum(model.predict_proba_one(dict.fromkeys(range(d), 1e300)).values()) == pytest.approx(1)


@every_classifier
def test_features_that_cannot_tell_are_left_out(blank):
    rows = blob_rows(120, classes="xy")
    extra = [(x | {"only": i} if y == "x" else x, y) for i, (x, y) in enumerate(rows)]
    model = taught(blank.clone(), extra)
    expected = model.predict_proba_one({0: 0.9})
    for more in ({1: math.nan}, {1: None}, {"unseen": 3}, {"only": 5}, {"only": 1e6}):
        assert model.predict_proba_one({0: 0.9} | more) == pytest.approx(expected, abs=1e-9)


@every_classifier
def test_any_mapping_of_any_numbers(blank):
    rows = [({"a": i % 2, "b": i / 4}, i % 3) for i in range(30)]
    model, reused = blank.clone(), collections.defaultdict(float)
    for x, y in rows:
        reused.update(a=bool(x["a"]), b=Decimal(x["b"]) if y else np.float32(x["b"]), c=pd.NA)
        model.learn_one(reused, y)
    expected = taught(blank.clone(), rows).predict_proba_one({"a": 1, "b": 3})
    assert model.predict_proba_one(MappingProxyType({"a": 1, "b": 3})) == pytest.approx(expected)
    assert model.predict_proba_one(pd.Series({"a": 1, "b": 3})) == pytest.approx(expected)
    assert set(reused) == set("abc")


@every_classifier
def test_queries_and_copies_change_no_later_answer(blank):
    rows = blob_rows(300)
    asked = blank.clone()
    for i, (x, y) in enumerate(rows):
        asked.predict_proba_one(rows[i - i % 2][0])
        asked.learn_one(x, y)
        asked = pickled(asked) if i % 97 == 0 else copy.deepcopy(asked) if i == 150 else asked
    expected = taught(blank.clone(), rows).predict_proba_one(rows[0][0])
    assert asked.predict_proba_one(rows[0][0]) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("blank", classifiers(window=20), ids=name_of)
def test_a_class_that_stops_coming_fades_but_stays_known(blank):
    model = taught(blank.clone(), blob_rows(50, classes="xy") + blob_rows(20, classes="x"))
    assert model.predict_proba_one({0: 1.5, 1: 1.5})["y"] < 0.05


@every_classifier
def test_merging_equals_one_stream(blank):
    rows = blob_rows(15)
    merged = taught(blank.clone(), rows[:6])
    merged.merge(taught(blank.clone(), rows[6:]))
    expected = taught(blank.clone(), rows).predict_proba_one({0: 1, 1: 1})
    tolerance = 0.2 if name_of(blank) == "BayesClassifier" else 1e-9
    assert merged.predict_proba_one({0: 1, 1: 1}) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    "blank", [sk.BayesClassifier(), sk.KNNClassifier(), sk.BayesClassifier(sk.KDE())], ids=name_of
)
def test_in_rivers_tools(blank):
    rows = list(itertools.islice(datasets.Phishing(), 400))
    for model in (
        preprocessing.StandardScaler() | blank.clone(),
        ensemble.BaggingClassifier(blank.clone(), n_models=3, seed=0),
        model_selection.SuccessiveHalvingClassifier(
            [blank.clone(), blank.clone()], metrics.Accuracy(), 400
        ),
    ):
        assert evaluate.progressive_val_score(rows, model, metrics.Accuracy()).get() > 0.8
    X, y = blobs(200)
    assert compat.convert_river_to_sklearn(blank.clone()).fit(X, y).score(X, y) > 0.75


def test_time_and_weights_pass_through_pipelines():
    model = sk.BayesClassifier(sk.Gaussian(window="10s"))
    start = dt.datetime(2024, 1, 1)
    rows = [
        (x, y, {"t": start + dt.timedelta(seconds=i), "w": 2})
        for i, (x, y) in enumerate(blob_rows(50))
    ]
    evaluate.progressive_val_score(rows, preprocessing.StandardScaler() | model, metrics.Accuracy())
    assert model.n_samples == 20


@pytest.mark.parametrize(
    "blank",
    [sk.KNNClassifier(), sk.BayesClassifier(sk.KNNDensity(9)), sk.BayesClassifier()],
    ids=name_of,
)
def test_small_weights_act_as_any_others(blank):
    X, y = blobs(300)
    plain, light = blank.clone(), blank.clone()
    plain.learn_many(pd.DataFrame(X), y)
    light.learn_many(pd.DataFrame(X), y, w=1 / 1024)
    assert light.predict_proba_one({0: 1, 1: 2}) == pytest.approx(
        plain.predict_proba_one({0: 1, 1: 2})
    )


@every_classifier
def test_a_feature_that_few_rows_have_does_not_overrule(blank):
    model = taught(blank.clone(), blob_rows(400, d=1, apart=6, classes="xy"))
    taught(model, [({0: 6, "z": 1}, "y"), ({0: 0, "z": 2}, "x")])
    assert model.predict_one({0: 6, "z": 2}) == "y"


@pytest.mark.parametrize("blank", classifiers(window=50), ids=name_of)
def test_features_that_have_left_the_window_make_room(blank):
    rows = [({"a": x[0], f"f{i // 10}": x[1]}, y) for i, (x, y) in enumerate(blob_rows(1000))]
    model, query = taught(blank.clone(), rows), {"a": 1.0}
    assert len(model.feature_names) <= 32
    expected = taught(blank.clone(), rows[-50:]).predict_proba_one(query)
    assert model.predict_proba_one(query) == pytest.approx(expected, abs=0.3)
    if name_of(blank).endswith("Gaussian)"):
        query["f99"] = 0.5
        expected = taught(blank.clone(), rows[-50:]).predict_proba_one(query)
        assert model.predict_proba_one(query) == pytest.approx(expected)


@pytest.mark.parametrize(
    "blank", classifiers(window="60s") + classifiers(half_life="10s"), ids=name_of
)
@pytest.mark.parametrize("fault", ["future stamp", "reset"])
def test_a_wrong_clock_in_a_batch_of_rows(blank, fault):
    X, y = blobs(300)
    frame, times = pd.DataFrame(X), 1.7e9 + np.arange(300)
    clean, faulty = blank.clone(), blank.clone()
    clean.learn_many(frame, y, t=times)
    frame[2] = np.where(np.arange(300) == 200, 1.0, np.nan)
    if fault == "reset":
        times[200:] -= 1.7e9
    else:
        times[200] = 4.07e9
    faulty.learn_many(frame, y, t=times)
    assert (faulty.n_clock_jumps, faulty.n_samples) == (1, pytest.approx(clean.n_samples, rel=1e-3))
    query = {0: 0.0, 1: 0.1}
    assert faulty.predict_proba_one(query) == pytest.approx(clean.predict_proba_one(query), abs=0.1)


def test_priors_must_cover_the_classes():
    model = sk.BayesClassifier(sk.Gaussian(), {"a": 1})
    with pytest.raises(ValueError, match="'b' has no prior"):
        model.learn_one({"v": 1}, "b")
    model.learn_one({"v": 1}, None)
    assert (model.n_samples, model.n_missing) == (0, 1)


def progressive(model, rows):
    right, losses = [], []
    for x, y in rows:
        posterior = model.predict_proba_one(x)
        if posterior:
            right.append(max(posterior, key=posterior.get) == y)
        if y in posterior:
            losses.append(-math.log(max(posterior[y], 1e-15)))
        model.learn_one(x, y)
    return np.mean(right), np.mean(losses)


@pytest.mark.parametrize(
    ("name", "accuracy", "loss"),
    [
        ("Bananas", 0.895, 0.255),
        ("ImageSegments", 0.93, 0.25),
        ("Phishing", 0.905, 0.26),
        ("Shuttle", 0.995, 0.025),
    ],
)
def test_the_default_on_rivers_data(name, accuracy, loss):
    found = progressive(sk.BayesClassifier(), itertools.islice(getattr(datasets, name)(), 20_000))
    assert found[0] >= accuracy and found[1] <= loss


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_the_default_beats_naive_bayes_on_short_streams(name):
    X, y = getattr(bundled, f"load_{name}")(return_X_y=True)
    order = np.random.default_rng(7).permutation(len(y))[:150]
    rows = list(zip(as_rows(X[order], range(30)), y[order].tolist(), strict=True))
    ours, theirs = (
        progressive(sk.BayesClassifier(), rows),
        progressive(naive_bayes.GaussianNB(), rows),
    )
    assert ours[0] >= theirs[0] - 0.01 and ours[1] < theirs[1]
