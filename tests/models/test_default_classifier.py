"""What the default classifier tunes: its memory, its features' weights, and its planes."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from river.datasets import synth
from sklearn import datasets as bundled
from sklearn import discriminant_analysis

import streamkde as sk
from tests.catalogue import as_rows, taught
from tests.models.test_classifiers import progressive


def labelled(X, y):
    return list(zip(as_rows(X, range(1000)), np.asarray(y).tolist(), strict=True))


def disc(n, noise_columns=0, seed=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (n, 2 + noise_columns))
    return X, np.hypot(X[:, 0], X[:, 1]) < 0.8


def test_the_memory_shortens_after_a_drift_and_grows_back():
    X, y = disc(9000)
    y[3000:] = ~y[3000:]
    rows, model = labelled(X, y), sk.BayesClassifier()
    assert taught(model, rows[:3000]).current_memory == 3000
    assert taught(model, rows[3000:3100]).current_memory <= 64
    assert progressive(model, rows[3100:3400])[0] > 0.88
    assert taught(model, rows[3400:]).current_memory == model.n_samples == 4096


@pytest.mark.parametrize(
    ("forgetting", "weight"), [({"window": 300}, 300), ({"half_life": 50}, 72.6)]
)
def test_a_given_memory_is_kept_to(forgetting, weight):
    X, y = disc(2000)
    y[1700:] = ~y[1700:]
    model = taught(sk.BayesClassifier(**forgetting), labelled(X, y))
    assert model.n_samples == pytest.approx(weight, abs=0.1)
    assert model.current_memory == forgetting.get("window", 1000)
    X, y = disc(300, seed=1)
    assert (model.predict_many(X) != y).mean() > 0.88


def test_nothing_outlives_a_window_that_has_emptied():
    rows = labelled(*disc(400))
    used, fresh = sk.BayesClassifier(window="1h"), sk.BayesClassifier(window="1h")
    for t, (x, y) in enumerate(rows[:300]):
        used.learn_one(x, not y, t=t)
    used.advance(10_000)
    for model, (t, (x, y)) in itertools.product([used, fresh], enumerate(rows[300:], 10_000)):
        model.learn_one(x, y, t=t)
    for x, _ in rows[:20]:
        assert used.predict_proba_one(x) == pytest.approx(fresh.predict_proba_one(x), abs=0.02)


@pytest.mark.parametrize("sizes", [(50, 50, 50), (9000, 3000, 6000), (8000, 60), (40, 9000)])
def test_a_table_sorted_by_class_does_as_well_as_a_batch_fit(sizes):
    rng = np.random.default_rng(0)
    y = np.repeat(range(len(sizes)), sizes)
    X, queries = (
        rng.normal((1.6 if min(sizes) * 10 > len(y) else 3) * y[:, None], 1, (len(y), 3))
        for _ in range(2)
    )
    model = sk.BayesClassifier()
    model.learn_many(X, y)
    best = discriminant_analysis.LinearDiscriminantAnalysis().fit(X, y)
    some = np.concatenate([np.flatnonzero(y == c)[:300] for c in range(len(sizes))])
    ours, theirs = model.predict_many(queries[some]), best.predict(queries[some])
    for c in range(len(sizes)):
        assert (ours[y[some] == c] == c).mean() > (theirs[y[some] == c] == c).mean() - 0.12
    assert model.n_samples == min(len(y), 4096) and len(pickle.dumps(model)) < 600_000


def test_a_sorted_class_is_sampled_from_end_to_end():
    x = np.linspace(0, 10, 9000)
    X = np.column_stack([np.tile(x, 2), np.concatenate([np.sin(x), np.sin(x) + 0.5])])
    model = sk.BayesClassifier()
    model.learn_many(X, np.repeat([0, 1], 9000))
    assert (model.predict_many(X[::50]) == np.repeat([0, 1], 180)).mean() > 0.97


def test_irises_as_they_come():
    X, y = bundled.load_iris(return_X_y=True)
    model = sk.BayesClassifier()
    model.learn_many(X[::2], y[::2])
    assert (model.predict_many(X[1::2]) == y[1::2]).mean() > 0.93


def test_a_slow_sensor_keeps_its_state_through_a_long_run():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 0, 1], 500)
    wandering = rng.normal(size=(2000, 3)).cumsum(axis=0)
    X = np.column_stack([wandering, rng.normal(0.5 * y)])
    assert progressive(sk.BayesClassifier(), labelled(X, y))[0] > 0.98


@pytest.mark.parametrize("rule", ["disc", "xor", "parity of words"])
def test_features_that_matter_only_together_are_found(rule):
    X, y = disc(2500, noise_columns=10)
    y = y if rule == "disc" else X[:, 0] * X[:, 1] > 0
    rows = labelled(np.where(X > 0, "on", "off") if "words" in rule else X, y)
    model = taught(sk.BayesClassifier(), rows[:2000])
    weights = model.feature_weights
    assert min(weights[0], weights[1]) > 3 * max(weights[j] for j in range(2, 12))
    assert progressive(model, rows[2000:])[0] > 0.94


def test_a_plane_with_mislabelled_rows():
    rows = list(synth.Hyperplane(3, n_features=10, n_drift_features=0).take(4000))
    accuracy, loss = progressive(taught(sk.BayesClassifier(), rows[:2000]), rows[2000:])
    # A twentieth of the labels are flipped, which allows 0.95 and 0.199 at best.
    assert accuracy > 0.93 and loss < 0.24


def test_skew_costs_little():
    X, y = disc(1500)
    plain, skewed = (progressive(sk.BayesClassifier(), labelled(x, y)) for x in (X, 1e4**X))
    assert skewed[0] > plain[0] - 0.02


def test_shifts_and_scales_change_no_answer():
    X, y = disc(600, noise_columns=2)
    plain, moved = sk.BayesClassifier(), sk.BayesClassifier()
    plain.learn_many(X, y)
    moved.learn_many(X * [1e-9, 1, 7, 1e12] + [0, 1e4, -3, 0], y)
    found = moved.predict_proba_many(X[:50] * [1e-9, 1, 7, 1e12] + [0, 1e4, -3, 0])
    assert found == pytest.approx(plain.predict_proba_many(X[:50]), abs=1e-5)


def test_weights_shift_the_posterior():
    X, y = (
        np.random.default_rng(0).normal(size=(1500, 2)),
        np.random.default_rng(1).random(1500) < 0.5,
    )
    model = sk.BayesClassifier()
    model.learn_many(X, y, w=np.where(y, 3.0, 1.0))
    assert model.predict_proba_many(X[:200])[:, 1].mean() == pytest.approx(0.75, abs=0.06)


def test_debug_one_shows_the_memory_and_the_weights():
    X, y = disc(500, noise_columns=1)
    model = sk.BayesClassifier()
    model.learn_many(pd.DataFrame(X, columns=["east", "north", "noise"]), y)
    lines = model.debug_one({"east": 0.0, "north": 0.0}).splitlines()
    assert "memory: 500 rows" in lines
    assert lines[-1].split() == ["noise", f"{model.feature_weights['noise']:.3f}"]
    assert sum(model.feature_weights.values()) == pytest.approx(3)


def test_a_wild_reading_does_not_hide_a_rare_flag():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=2000), rng.random(2000) < 0.03])
    y = X[:, 1] > 0
    X[5, 1] = 1e30
    model = sk.BayesClassifier()
    model.learn_many(X, y)
    assert list(model.predict_many(np.array([[0.0, 0.0], [0.0, 1.0]]))) == [False, True]
