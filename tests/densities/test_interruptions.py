"""Ctrl-C in a batch leaves an estimator that has learned the start of it."""

import itertools
import sys

import numpy as np
import pytest

import streamkde as sk
from tests.catalogue import name_of

BEFORE = 40


def is_interrupted(call, at):
    """Python acts on a signal as it enters a function, so this raises in the one numbered `at`."""
    entries = itertools.count()

    def interrupt(frame, event, argument):
        if event == "call" and next(entries) == at:
            raise KeyboardInterrupt

    sys.setprofile(interrupt)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


def interruptions(blank, xs, w=None):
    at = 1
    while True:
        model = blank.clone()
        for x in xs[:BEFORE]:
            model.update(x)
        if not is_interrupted(lambda model=model: model.update_many(xs[BEFORE:], w), at):
            return
        yield model
        at += 1 + at // 8


def check(model, held, tmp_path, w=None):
    assert model.mean == pytest.approx(np.average(held, weights=w), abs=1e-9)
    if not isinstance(model, sk.Gaussian):
        cells = model._export()["summary"]["cells"]
        assert cells["weights"].sum() == pytest.approx(model.n_samples)
    if isinstance(model, sk.ECDF | sk.KNNDensity):
        assert model.cdf(0.5) == pytest.approx(np.average(held <= 0.5, weights=w))
    sk.save(model, tmp_path / "model.skde")
    twin = sk.load(tmp_path / "model.skde")
    for one in (model, twin):
        for x in held[:20]:
            one.update(x)
    assert model.cdf([0.5, 1e30]) == pytest.approx([twin.cdf(0.5), 1])


BLANKS = [
    *(sk.KDE(), sk.KDE(bandwidth=0.1), sk.KDE(exact=True), sk.Histogram(), sk.Histogram(0.001)),
    *(sk.ECDF(), sk.EpsilonBall(), sk.KNNDensity()),
]


@pytest.mark.parametrize("blank", BLANKS, ids=name_of)
@pytest.mark.parametrize(("n", "weight"), [(50, 1), (400, 3), (40_000, 1)])
def test_the_start_of_the_batch_is_learned(blank, n, weight, tmp_path):
    xs = np.random.default_rng(0).standard_t(2, n)
    xs[BEFORE : BEFORE + 5] += 50 + 9 * np.arange(5)
    w = np.where(np.arange(n) < BEFORE, 1, weight)
    for model in interruptions(blank, xs, w[BEFORE:]):
        learned = BEFORE + round((model.n_samples - BEFORE) / weight)
        assert model.n_samples == pytest.approx(w[:learned].sum())
        check(model, xs[:learned], tmp_path, w[:learned])


@pytest.mark.parametrize("cls", [sk.Gaussian, sk.ECDF, sk.KNNDensity, sk.KDE])
@pytest.mark.parametrize("n", [250, 1000])
def test_a_window_holds_a_stretch_of_the_batch(cls, n, tmp_path):
    xs = np.random.default_rng(0).normal(size=n)
    for model in interruptions(cls(window=300), xs):
        held = model._export()["window"]["values"]
        assert model.n_samples == len(held) and held.tobytes() in xs.tobytes()
        check(model, held, tmp_path)
