"""Wrong stamps, spliced into timed streams."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import utils

import streamkde as sk
from streamkde._core.learners.description import is_a
from tests.catalogue import JOINT, UNIVARIATE, answers, name_of

NOW, HOUR, DAY = 1.7e9, 3600, 86_400
SPANS = [{"window": "1h"}, {"half_life": "10min"}]
EXCURSIONS = {
    "20 minutes ahead": [NOW + 1200],
    "2 hours ahead": [NOW + 2 * HOUR],
    "a day ahead": [NOW + DAY],
    "20 years ahead": [NOW + 7300 * DAY],
    "ever further ahead": [NOW + day * DAY for day in range(1, 21)],
    "half an hour on a clock that is a day fast": [NOW + DAY + 10 * i for i in range(180)],
    "two old readings": [NOW - 10 * DAY, NOW - 10 * DAY + HOUR],
    "a backlog": [NOW - 7 * DAY + 10 * i for i in range(1080)],
}


def models(**forgetting):
    kinds = [*UNIVARIATE, *JOINT, sk.Categorical, sk.BayesClassifier, sk.KNNClassifier]
    made = [cls(**forgetting) for cls in [*kinds, sk.AnomalyDetector, sk.Seasonal]]
    return [*made, sk.BayesClassifier(sk.KDE(**forgetting))]


def feed(model, stamps, level=0.0):
    for t in stamps:
        x = level + t * 7919 % 1009 / 500
        row = {"a": x, "b": t % 7}
        if is_a(model, "density") or is_a(model, "seasonal"):
            model.update(row if is_a(model, takes="row") else x, t=t)
        else:
            model.learn_one(row, *[x > 1] * is_a(model, "classifier"), t=t)
    return model


@pytest.mark.parametrize("excursion", EXCURSIONS)
@pytest.mark.parametrize("forgetting", SPANS, ids=name_of)
def test_an_excursion_leaves_no_trace_in_any_model(forgetting, excursion, tmp_path):
    before, after = np.arange(NOW - HOUR, NOW, 10), np.arange(NOW, NOW + 80, 10)
    for clean in models(**forgetting):
        faulty = feed(feed(clean.clone(), before), EXCURSIONS[excursion], 500)
        sk.save(faulty, tmp_path / "model")
        expected = answers(feed(feed(clean, before), after))
        for model in (faulty, sk.load(tmp_path / "model")):
            assert answers(feed(model, after)) == pytest.approx(expected, rel=1e-9), model
            assert model.n_late == len(EXCURSIONS[excursion])


@pytest.mark.parametrize("forgetting", SPANS, ids=name_of)
def test_a_batch_with_an_excursion_and_a_new_feature_equals_its_rows(forgetting):
    first, second = NOW + np.r_[-100:0, DAY : DAY + 5], NOW + np.r_[DAY + 5, 0:50]
    batch, single = sk.MultivariateGaussian(**forgetting), sk.MultivariateGaussian(**forgetting)
    for stamps, names in ((first, "a"), (second, "ab")):
        rows = [{name: t * (3 + k) % 11 for k, name in enumerate(names)} for t in stamps]
        batch.update_many(rows, t=stamps)
        for row, t in zip(rows, stamps, strict=True):
            single.update(row, t=t)
    assert (batch.mu, batch.n_late) == (pytest.approx(single.mu), 6)


def test_a_true_gap_is_followed_at_once_and_a_reset_within_eight_readings():
    ecdf = feed(sk.ECDF(window="1h"), np.arange(NOW - HOUR, NOW))
    assert feed(ecdf, [NOW + DAY], 500).n_samples == 1
    assert feed(ecdf, NOW + DAY + np.arange(1, HOUR)).n_samples == HOUR
    assert feed(ecdf, np.arange(8.0), 900).cdf(800) == pytest.approx(1 - 8 / HOUR)
    assert (ecdf.n_samples, ecdf.n_late, ecdf.n_clock_jumps) == (HOUR, 0, 1)


def test_the_backlog_of_a_gap_does_not_cost_the_readings_since():
    clean, faulty = sk.ECDF(window="1h"), sk.ECDF(window="1h")
    for model in (clean, faulty):
        feed(model, np.r_[-HOUR:0:10, DAY : DAY + 3000 : 10] + NOW)
    feed(faulty, NOW + np.arange(0, 5 * HOUR, 10), 500)
    for model in (clean, faulty):
        feed(model, [NOW + DAY + 3000])
    assert answers(faulty) == answers(clean)


def test_what_is_set_aside_is_let_go(tmp_path):
    ecdf = feed(sk.ECDF(window="100s"), NOW + np.arange(100), 500)
    feed(ecdf, NOW + DAY + np.arange(102))
    sk.save(ecdf, tmp_path / "model")
    assert (
        np.float64(500 + NOW * 7919 % 1009 / 500).tobytes() not in (tmp_path / "model").read_bytes()
    )
    assert ecdf._clock.aside == []


# In spans of 100 s. A run ahead is shorter than the jump and than a span, unless it is short.
ahead = st.floats(2, 1e7)
behind = st.floats(-1e7, -60)
excursions = st.one_of(
    st.tuples(ahead, st.integers(1, 90)).map(lambda e: 100 * e[0] + np.arange(e[1])),
    st.tuples(behind, st.integers(1, 2000)).map(lambda e: 100 * e[0] + np.arange(e[1])),
    st.lists(st.one_of(ahead, behind), min_size=1, max_size=7).map(lambda e: 100 * np.array(e)),
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    forgetting=st.sampled_from([{"window": "100s"}, {"half_life": "12.5s"}]),
    splices=st.lists(st.tuples(excursions, st.integers(40, 150)), min_size=1, max_size=4),
)
def test_random_excursions_are_as_if_dropped(forgetting, splices):
    clean, faulty, now, dropped = sk.ECDF(**forgetting), sk.ECDF(**forgetting), NOW, 0
    for offsets, length in [((), 120), *splices]:
        for offset in offsets:
            faulty.update(500.0, t=now + offset)
            assert len(faulty._clock.held) < 8 and len(faulty._clock.aside) <= 3
        dropped += len(offsets)
        for stamps in (now + np.arange(2), now + np.arange(2, length)):
            assert answers(feed(faulty, stamps)) == pytest.approx(answers(feed(clean, stamps)))
        assert faulty.n_late == dropped
        now += length


@pytest.mark.parametrize("place", [0, 1, 37, 99])
@pytest.mark.parametrize("wild", [9.9e37, -1e9, 1e300])
def test_an_outside_window_forgets_a_wild_reading_of_its_first_turn(place, wild):
    xs = np.random.default_rng(0).normal(80, 0.01, 260)
    xs[place] = wild
    rolling = utils.Rolling(sk.Gaussian, 100)
    for i, x in enumerate(xs):
        rolling.update(x)
        if i >= place + 100:
            held = xs[i - 99 : i + 1]
            assert (rolling.mu, rolling.sigma) == pytest.approx((held.mean(), held.std(ddof=1)))


@pytest.mark.parametrize("second", [225, 238, 240, 241])
def test_a_second_fault_does_not_lead_back_to_a_rejected_excursion(second):
    stamps = NOW + 60.0 * np.arange(400)
    right = np.delete(stamps, np.r_[200:210, second])
    stamps[200:210] += 1800
    stamps[second] += 1e6
    faulty, clean = (feed(sk.ECDF(half_life="20min"), each) for each in (stamps, right))
    assert faulty.n_late == 11
    assert answers(faulty) == pytest.approx(answers(clean))


@pytest.mark.parametrize("days", [0.5, 2, 10, 100])
@pytest.mark.parametrize("seed", range(3))
def test_a_shuffled_table_leaves_its_latest_readings(days, seed):
    stamps = np.random.default_rng(seed).uniform(0, days * DAY, 2000)
    latest = stamps[stamps > stamps.max() - DAY]
    batch, single = sk.Gaussian(window="24h"), sk.Gaussian(window="24h")
    batch.update_many(stamps, t=stamps)
    for t in stamps:
        single.update(t, t=t)
    for model in (batch, single):
        assert (model.n_samples, model.n_clock_jumps) == (len(latest), 0)
        assert model.mu == pytest.approx(latest.mean())


def test_a_wrong_clock_is_still_found_among_stamps_in_no_order():
    stamps = NOW + 10 * np.arange(1000) + np.random.default_rng(0).uniform(0, 1200, 1000)
    clean = feed(sk.ECDF(window="1h"), stamps[:503])
    faulty = feed(sk.ECDF(window="1h"), np.insert(stamps[:503], 500, NOW + DAY))
    assert answers(faulty) == answers(clean)
    assert feed(faulty, stamps[503:] - 7 * DAY).n_clock_jumps == 2
