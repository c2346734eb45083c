import math

import numpy as np
import pytest
from river import base, drift
from scipy.signal import lfilter

import streamkde as sk

CHANGES = {
    "mean +1 sigma": ("level", lambda z: z + 1),
    "sigma x2": ("spread", lambda z: 2 * z),
    "sigma /4": ("spread", lambda z: z / 4),
    "two humps": ("shape", lambda z: 0.312 * z + 0.95 * np.sign(np.roll(z, 7))),
    "stuck": ("stuck", lambda z: np.full_like(z, 0.3)),
}


def alarms(readings, **settings):
    detector, found = sk.DriftDetector(**settings), []
    for i, x in enumerate(np.asarray(readings, float).tolist()):
        detector.update(x)
        if detector.drift_detected:
            found.append((i, detector.drift_kind, detector.explain()))
    return found


def stationary(kind, n, seed):
    noise = np.random.default_rng(seed).normal(size=n)
    slow = lfilter([1], [1, -0.95], noise)
    return {
        "independent": noise,
        "autocorrelated": slow,
        "noisy autocorrelated": slow + 3 * noise[::-1],
        "quantised": (slow / 4).round(),
        "rare events": noise > 2,
        "constant": np.full(n, 21.3),
        "daily cycle": noise + 3 * np.sin(np.arange(n) * 2 * math.pi / 96),
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        "independent",
        "autocorrelated",
        "noisy autocorrelated",
        "quantised",
        "rare events",
        "constant",
        "daily cycle",
    ],
)
@pytest.mark.parametrize("rate", [1e-5, 2e-4])
def test_false_alarms_stay_under_the_rate(kind, rate):
    found = sum(
        len(alarms(stationary(kind, 10_000, seed), false_alarm_rate=rate)) for seed in range(30)
    )
    expected = rate * 300_000
    assert found <= expected + 2 * math.sqrt(expected)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("seed", range(10))
def test_changes_are_found_and_named(change, seed):
    kind, transform = CHANGES[change]
    z = np.random.default_rng(seed).normal(size=2500)
    ((when, found_kind, sentence),) = alarms(np.concatenate([z[:2000], transform(z[2000:])]))
    assert when >= 2000 and found_kind == kind and kind in sentence


def test_an_autocorrelated_sensor_that_sticks():
    slow = stationary("autocorrelated", 9000, 0)
    ((when, kind, _),) = alarms(np.concatenate([slow, np.full(300, slow[-1])]))
    assert when < 9100 and kind == "stuck"


def test_a_slow_signal_that_leaps():
    slow = lfilter([1], [1, -0.995], np.random.default_rng(0).normal(size=6100))
    ((when, kind, _),) = alarms(slow + 200 * (np.arange(6100) >= 6000))
    assert when >= 6000 and kind == "level"


@pytest.mark.parametrize("slope", [0.001, 0.01, -1])
def test_a_ramp_of_any_steepness(slope):
    found = alarms(slope * np.arange(6000) + np.random.default_rng(0).normal(size=6000))
    assert len(found) >= (2 if abs(slope) > 0.001 else 1) and {kind for _, kind, _ in found} == {
        "level"
    }


def test_a_constant_signal_that_steps():
    assert [kind for _, kind, _ in alarms([21.3] * 1000 + [21.4] * 1000)] == ["level"]


def test_units_and_gaps_do_not_matter():
    z = np.random.default_rng(0).normal(np.repeat([0, 2, 0], 1500))
    plain = [(i, kind) for i, kind, _ in alarms(z)]
    assert len(plain) == 2
    assert [(i, kind) for i, kind, _ in alarms(1e9 + z * 1e-3)] == plain
    gappy = np.column_stack([z, np.full_like(z, np.nan)]).ravel()
    assert [(i // 2, kind) for i, kind, _ in alarms(gappy)] == plain


def test_it_drives_retraining():
    assert isinstance(sk.DriftDetector(), base.DriftDetector)
    model = drift.DriftRetrainingClassifier(sk.BayesClassifier(sk.Gaussian()), sk.DriftDetector())
    for i, x in enumerate(np.random.default_rng(0).normal(size=2400)):
        model.learn_one({"v": x}, (x > 0) == (i < 2000))
    assert model.predict_one({"v": -1})
