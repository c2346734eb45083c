"""The benchmarks notice a wrong answer, and one row's failure costs no other its result."""

import time

import numpy as np
import pandas as pd
import pytest

import streamkde as sk
from benchmarks import checks, classifiers, measure
from benchmarks.entrants import fitted, versus
from benchmarks.floors import floor
from benchmarks.measure import Row
from benchmarks.rings import beside_a_ring
from benchmarks.sheet import print_sheet, run_rows
from benchmarks.streams import in_order, labelled


def judge(contest, spoil=lambda answer: answer):
    contest.judge(spoil(contest.ours()()), contest.peer()())


@pytest.mark.parametrize(
    "row",
    [
        Row("kernels", beside_a_ring, sk.KDE(window=500), "normal", steps=100),
        Row("ball", beside_a_ring, sk.EpsilonBall(window=500), "normal", steps=100),
        Row("frame", classifiers.gaussian_frame, 100, pd, "predict_proba_many"),
        Row("rows", classifiers.wide_gaussian_bayes, 3, 2, 25, n=1000),
    ],
    ids=lambda row: row.name,
)
def test_an_answer_that_is_a_hundredth_off_fails(row):
    contest = row.contest()
    judge(contest)
    with pytest.raises(AssertionError):
        judge(contest, lambda answer: 1.01 * np.asarray(answer))


def test_a_classifier_that_has_lost_accuracy_fails():
    def contest(window):
        rows, peer = labelled("Bananas"), classifiers.gaussian_bayes
        return classifiers.progressive(
            "", rows, lambda: sk.KNNClassifier(window=window), "", peer, 0.893
        )

    judge(contest(1000))
    with pytest.raises(AssertionError, match="accuracy"):
        judge(contest(100))


@pytest.mark.parametrize("check", [checks.is_the_direct_sum, checks.follows_the_readings])
def test_a_density_that_lost_some_readings_fails(check):
    xs = in_order("normal", 30_000)
    check(fitted(sk.KDE(bandwidth=0.1), xs), xs)
    with pytest.raises(AssertionError):
        check(fitted(sk.KDE(bandwidth=0.1), xs[:-600]), xs)


def test_draws_that_spread_too_far_fail():
    xs = in_order("normal", 1000)
    density = fitted(sk.Gaussian(seed=0), xs)
    checks.draws_follow(density.sample(1000), lambda: density.sample(1000), density.cdf)
    with pytest.raises(AssertionError):
        checks.draws_follow(density.sample(1000), lambda: 1.05 * density.sample(1000), density.cdf)


def test_slices_keep_every_result(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(measure, "MOST_TURNS", 3)
    slow = {"floor": floor("a nap", lambda: time.sleep(0.001))}
    rows = [
        Row("loses", versus, lambda: time.sleep(0.002) or 1, "peer", lambda: 1, **slow),
        Row("is wrong", versus, lambda: 2, "peer", lambda: 1),
        Row("cannot be set up", lambda name: 1 / 0),
        Row("has no peer", versus, lambda: 1),
    ]
    path = tmp_path / "rows.json"
    first = run_rows(rows[:2], path)
    assert run_rows(rows, path, seconds=0) == first
    results = run_rows(rows, path, seconds=60)
    assert results[:2] == first
    assert [bool(result.failure) for result in results] == [False, True, True, False]
    print_sheet(results, len(rows))
    printed = capsys.readouterr().out
    assert "| a nap: " in printed
    assert printed.strip().splitlines()[-1].startswith("Rows under 1x: 1 of 1 ")
