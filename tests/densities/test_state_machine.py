"""Random histories of updates, batches, reverts, time jumps, merges and saves."""

import copy
import math
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import streamkde as sk
from tests import direct
from tests.catalogue import pickled

# Eighths are exact in binary, so the definitions need no allowance at edges.
ordinary = st.integers(-80, 80).map(lambda n: n / 8)
readings = st.one_of(ordinary, ordinary, ordinary, st.sampled_from([1e15, -1e100, 2.0**-900, None]))
weights = st.sampled_from([1.0, 1.0, 1.0, 2.0, 0.3, 1e7])
forgettings = st.fixed_dictionaries(
    {
        "window": st.sampled_from([None, None, 1, 3, 30, "20s"]),
        "half_life": st.sampled_from([None, None, 20, "30s"]),
    }
)
QUERIES = np.array([-7.03, -0.51, 0.26, 3.33])
CLOSE = {"rel": 1e-9, "abs": 1e-12}


def check_gaussian(estimator, xs, w, g):
    sd = math.sqrt(direct.variance(xs, w, g))
    assert estimator.sigma == pytest.approx(sd, rel=1e-8, abs=1e-100)
    assert estimator.mu == pytest.approx(np.average(xs, weights=w * g), rel=1e-9, abs=1e-9 * sd)


def check_histogram(estimator, xs, w, g):
    width = estimator.current_bin_width
    bins = np.floor(xs / width * (1 + 4e-16 * np.sign(xs)))
    expected = [np.average(bins == np.floor(q / width), weights=w * g) for q in QUERIES]
    assert estimator.pdf(QUERIES) * width == pytest.approx(expected, **CLOSE)


def check_ball(estimator, xs, w, g):
    radius = estimator.current_epsilon
    expected = [np.average(np.abs(xs - q) <= radius * (1 + 1e-15), weights=w * g) for q in QUERIES]
    assert estimator.fraction(QUERIES) == pytest.approx(expected, **CLOSE)


def three_neighbours(w, g):
    return 3 * g.max() * min(np.average(w, weights=w * g * g), 1)


def check_neighbours(estimator, xs, w, g):
    # Fading is counted from the newest reading ever learned, which a window may have dropped.
    if estimator.window is None or estimator.half_life is None:
        radii = [
            direct.neighbour_radius(np.abs(xs - q), w * g, three_neighbours(w, g)) for q in QUERIES
        ]
        assert estimator.radius(QUERIES) == pytest.approx(radii, **CLOSE)


def check_ecdf(estimator, xs, w, g):
    expected = [np.average(xs <= q, weights=w * g) for q in QUERIES]
    assert estimator.cdf(QUERIES) == pytest.approx(expected, **CLOSE)


def check_kde(estimator, xs, w, g):
    h = estimator.current_bandwidth
    with np.errstate(all="ignore"):
        if "layout" in estimator._export()["summary"].get("chosen", {}):
            expected = direct.local_kde(QUERIES, xs, estimator, w * g) * h
        else:
            expected = direct.kde(QUERIES, xs, h, estimator.kernel, w * g) * h
    tolerance = CLOSE if estimator.exact else {"abs": 1e-3}
    assert estimator.pdf(QUERIES) * h == pytest.approx(expected, **tolerance)


def check_categorical(estimator, xs, w, g):
    expected = [np.average(xs == x, weights=w * g) for x in xs[-3:]]
    assert estimator.pdf(list(xs[-3:])) == pytest.approx(expected, **CLOSE)


def check_independent(estimator, xs, w, g):
    expected = direct.kde(QUERIES, xs, 1, weights=w * g) * direct.kde([1], -xs, 1, weights=w * g)
    assert estimator.pdf({"a": QUERIES, "b": np.ones(4)}) == pytest.approx(expected, **CLOSE)


def check_joint_gaussian(estimator, xs, w, g):
    expected = direct.variance(xs, w, g)
    assert estimator.covariance["a"]["b"] == pytest.approx(-expected, rel=1e-7, abs=1e-100)


def check_joint_kde(estimator, xs, w, g):
    rows = np.column_stack([xs, -xs])
    for q in QUERIES:
        expected = direct.joint_kde([q, -q], rows, 2 * np.eye(2), "gaussian", "product", w * g)
        assert estimator.pdf({"a": q, "b": -q}) == pytest.approx(expected, **CLOSE)


def check_joint_ball(estimator, xs, w, g):
    for q in QUERIES:
        expected = np.average(np.abs(xs - q) * math.sqrt(2) <= 3, weights=w * g)
        assert estimator.fraction({"a": q, "b": -q}) == pytest.approx(expected, **CLOSE)


def check_joint_neighbours(estimator, xs, w, g):
    if estimator.window is None or estimator.half_life is None:
        expected = direct.neighbour_radius(
            np.abs(xs - 0.26) * math.sqrt(2), w * g, three_neighbours(w, g)
        )
        assert estimator.radius({"a": 0.26, "b": -0.26}) == pytest.approx(expected, **CLOSE)


CASES = {
    "Gaussian": (sk.Gaussian(), check_gaussian),
    "Histogram": (sk.Histogram(), check_histogram),
    "fixed Histogram": (sk.Histogram(0.75), check_histogram),
    "EpsilonBall": (sk.EpsilonBall(), check_ball),
    "KNNDensity": (sk.KNNDensity(3), check_neighbours),
    "ECDF": (sk.ECDF(), check_ecdf),
    "KDE": (sk.KDE(), check_kde),
    "exact KDE": (sk.KDE("biweight", "sj", exact=True), check_kde),
    "Categorical": (sk.Categorical(), check_categorical),
    "Independent": (sk.Independent(sk.KDE(bandwidth=1, exact=True)), check_independent),
    "MultivariateGaussian": (sk.MultivariateGaussian(), check_joint_gaussian),
    "MultivariateKDE": (sk.MultivariateKDE(bandwidth=2), check_joint_kde),
    "MultivariateEpsilonBall": (sk.MultivariateEpsilonBall(3), check_joint_ball),
    "MultivariateKNNDensity": (sk.MultivariateKNNDensity(3), check_joint_neighbours),
}


class History(RuleBasedStateMachine):
    def __init__(self, blank, check):
        super().__init__()
        self.blank, self.check = blank, check
        self.takes_rows = hasattr(blank, "_rows")

    def shaped(self, x):
        return {"a": x, "b": None if x is None else -x} if self.takes_rows else x

    @initialize(forgetting=forgettings)
    def start(self, forgetting):
        self.estimator = self.blank.clone(forgetting)
        self.stream = direct.Stream(**forgetting)
        self.now = 1000

    @rule(x=readings, w=weights, step=st.integers(0, 12), lateness=st.sampled_from([0, 0, 0, 7]))
    def update(self, x, w, step, lateness):
        self.now += step
        self.estimator.update(self.shaped(x), w=w, t=self.now - lateness)
        self.stream.add(x, w, self.now - lateness)

    @rule(xs=st.lists(ordinary, max_size=40))
    def update_many(self, xs):
        self.estimator.update_many([self.shaped(x) for x in xs], t=self.now)
        for x in xs:
            self.stream.add(x, 1.0, self.now)

    @rule(step=st.sampled_from([1, 19, 20, 45]))
    def advance(self, step):
        self.now += step
        self.estimator.advance(self.now)
        self.stream.add(None, 0, self.now)

    @precondition(lambda self: self.stream.readings)
    @precondition(lambda self: self.stream.window is None and self.stream.half_life is None)
    @rule(data=st.data())
    def revert(self, data):
        # Subtracting in any order is exact only among readings of like size.
        if all(abs(x) <= 10 and w < 3 for x, w, _ in self.stream.readings):
            place = data.draw(st.integers(0, len(self.stream.readings) - 1))
            x, w, _ = self.stream.readings.pop(place)
            self.estimator.revert(self.shaped(x), w=w)

    @rule(part=st.lists(st.tuples(readings, weights, st.integers(-9, 9)), max_size=8))
    def merge(self, part):
        other = self.estimator.clone()
        for x, w, offset in part:
            other.update(self.shaped(x), w=w, t=self.now + offset)
            self.stream.add(x, w, self.now + offset)
        self.now = max(self.now, self.stream.latest)
        self.estimator.merge(other)

    @rule(how=st.sampled_from(["pickle", "deepcopy", "file"]))
    def restore(self, how):
        if how == "file":
            with tempfile.TemporaryDirectory() as folder:
                sk.save(self.estimator, Path(folder, "model"))
                self.estimator = sk.load(Path(folder, "model"))
        else:
            self.estimator = (pickled if how == "pickle" else copy.deepcopy)(self.estimator)

    @invariant()
    def agrees_with_the_definition(self):
        if isinstance(self.estimator, sk.ECDF | sk.KNNDensity):
            self.estimator._estimate.store.check()
        xs, w, g = self.stream.remembered()
        assert self.estimator.n_samples == pytest.approx((w * g).sum(), rel=1e-8)
        if len(xs):
            self.check(self.estimator, xs, w, g)


@pytest.mark.parametrize("name", CASES)
def test_any_history_agrees_with_the_batch_answer(name, thoroughness):
    run_state_machine_as_test(
        lambda: History(*CASES[name]),
        settings=settings(
            max_examples=40 * thoroughness,
            stateful_step_count=25,
            derandomize=True,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
