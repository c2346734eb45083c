"""Blank cells leave the relations between columns as they are."""

import numpy as np
import pandas as pd
import pytest

import streamkde as sk
from tests.catalogue import name_of

RELATING = [sk.MultivariateKDE, sk.MultivariateGaussian]


def blanked(columns, share, names="b"):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(columns)
    for name in names:
        frame[name] = frame[name].mask(rng.random(len(frame)) < share)
    return frame


def twins(n=4000, noise=0.1):
    a, error = np.random.default_rng(0).normal(size=(2, n))
    return {"a": a, "b": a + noise * error}


def fitted(density, frame):
    density.update_many(frame)
    return density


def interval(density, **known):
    return density.given(known).quantile([0.05, 0.95])


@pytest.mark.parametrize("cls", RELATING, ids=name_of)
@pytest.mark.parametrize(("share", "names"), [(0.02, "b"), (0.3, "b"), (0.3, "ab"), (0.7, "a")])
@pytest.mark.parametrize("noise", [0.1, 0.02])
def test_a_conditional_keeps_its_width(cls, share, names, noise):
    low, high = interval(fitted(cls(), blanked(twins(noise=noise), share, names)), a=1.0)
    assert high - low == pytest.approx(3.29 * noise, rel=0.2)
    assert (low + high) / 2 == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("share", [0.02, 0.3])
def test_the_detector_sees_columns_disagree(share):
    detector = sk.AnomalyDetector()
    for row in blanked(twins(1500), share).to_dict("records"):
        detector.learn_one(row)
    assert detector.p_value_one({"a": 1, "b": 0}) < 0.01
    assert detector.p_value_one({"a": 1, "b": 1}) > 0.2


@pytest.mark.parametrize("cls", RELATING, ids=name_of)
def test_a_sum_of_columns_with_blanks_in_all_and_a_column_seen_once(cls):
    a, b, error = np.random.default_rng(0).normal(size=(3, 4000))
    frame = blanked({"a": 1e6 * a, "b": b, "c": a + b + 0.3 * error}, 0.2, "abc")
    density = fitted(cls(), frame)
    density.update({"a": 0.0, "note": 1.0})
    low, high = interval(density, a=5e5, b=-0.5, note=1.0)
    assert (low, high) == pytest.approx((-0.49, 0.49), abs=0.13)


@pytest.mark.parametrize(
    "blank",
    [
        sk.MultivariateKDE(),
        sk.MultivariateEpsilonBall(),
        sk.MultivariateKNNDensity(),
        sk.MultivariateKDE(bandwidth=0.08),
        sk.MultivariateKDE(bandwidth=[[0.08, 0], [0.01, 0.08]], features=["a", "b"]),
        sk.MultivariateEpsilonBall(0.15),
        sk.MultivariateKNNDensity(100),
    ],
    ids=name_of,
)
def test_a_curved_relation_is_kept(blank):
    a, error = np.random.default_rng(0).uniform(-1, 1, (2, 3000))
    columns = {"a": a, "b": a * a + 0.1 * error}
    whole = fitted(blank.clone(), pd.DataFrame(columns))
    gappy = fitted(blank.clone(), blanked(columns, 0.3))
    on, off = {"a": 0.0, "b": 0.0}, {"a": 0.0, "b": 0.6}
    assert gappy.pdf(on) == pytest.approx(whole.pdf(on), rel=0.2)
    assert gappy.pdf(off) < whole.pdf(off) + 0.01


def test_rows_with_blanks_still_count_in_their_other_columns():
    frame = pd.DataFrame(twins())
    frame["b"] = frame.b.mask(frame.a > 0.5)
    draws = pd.DataFrame(fitted(sk.MultivariateKDE(seed=0), frame).sample(2000))
    assert (draws.a > 0.5).mean() == pytest.approx(0.31, abs=0.04)
    assert (draws.b - draws.a).std() < 0.15


def test_the_relation_outlasts_the_joining_of_rows():
    density = fitted(sk.MultivariateKDE(), blanked(twins(100_000), 0.3))
    assert interval(density, a=1.0) == pytest.approx([0.836, 1.164], abs=0.015)


@pytest.mark.parametrize("cls", RELATING, ids=name_of)
def test_rows_batches_and_files_agree(cls, tmp_path):
    frame, single = blanked(twins(900), 0.2, "ab"), cls()
    frame = pd.concat([pd.DataFrame(twins(300)), frame])
    for row in frame.to_dict("records"):
        single.update(row)
        single.pdf({"a": 0.0, "b": 0.0})
    batched = cls()
    for start in range(0, 1200, 300):
        sk.save(fitted(batched, frame[start : start + 300]), tmp_path / "model")
        batched = sk.load(tmp_path / "model")
    assert batched.pdf(frame[:20]) == pytest.approx(single.pdf(frame[:20]), rel=1e-6)


def test_two_rows_in_common_prove_no_relation():
    density = fitted(sk.MultivariateGaussian(), blanked(twins(500), 1.0))
    density.update_many({"b": twins(500)["b"]})
    density.update_many({"a": [0.0, 1.0], "b": [0.0, 1.0]})
    assert abs(density.covariance["a"]["b"]) < 0.01


def test_an_answer_does_not_depend_on_the_columns_asked_about_before():
    frame = blanked(twins(900), 0.2).assign(rare=[5.0, 6.0] + [np.nan] * 898)
    quiet, asked = fitted(sk.MultivariateKDE(), frame), fitted(sk.MultivariateKDE(), frame)
    asked.pdf({"a": 0.0, "b": 0.0})
    row = {"a": 0.0, "b": 0.0, "rare": 5.0}
    assert asked.pdf(row) == quiet.pdf(row) > 0.1


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_column_whose_squares_are_out_of_range_is_still_related(scale):
    frame = blanked(twins(noise=1.0), 0.3) * [scale, 1]
    low, high = interval(fitted(sk.MultivariateGaussian(), frame), a=scale)
    assert (low, high) == pytest.approx((-0.645, 2.645), abs=0.15)


@pytest.mark.parametrize(
    "model", [sk.KNNClassifier(), sk.BayesClassifier(sk.MultivariateKDE())], ids=name_of
)
def test_classes_that_differ_only_in_a_relation(model):
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 1500))
    y, frame = a * b > 0, pd.DataFrame({"a": a, "b": b})
    model.learn_many(blanked(frame[:1000].copy(), 0.3, "ab"), y[:1000])
    chances = model.predict_proba_many(frame[1000:]).to_numpy()
    assert chances[np.arange(500), y[1000:].astype(int)].mean() > 0.8
