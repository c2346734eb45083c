import itertools
import json
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import anomaly, checks, datasets
from sklearn.metrics import roc_auc_score

import streamkde as sk
from tests.catalogue import DENSITIES, JOINT, as_rows, fed, name_of

DETECTORS = [sk.AnomalyDetector(), *(sk.AnomalyDetector(cls()) for cls in DENSITIES + JOINT)]
every_detector = pytest.mark.parametrize("blank", DETECTORS, ids=name_of)


def flags(detector, readings):
    flagged = []
    for x in readings:
        row = x if isinstance(x, dict) else {"v": x}
        flagged.append(detector.is_anomaly_one(row))
        detector.learn_one(row)
    return np.array(flagged)


def after(blank, readings):
    flags(detector := blank.clone(), readings)
    return detector


def normal(n, seed=0):
    return np.random.default_rng(seed).normal(size=n)


@pytest.mark.parametrize("stream", ["normal", "bimodal", "heavy", "quantised", "rows with gaps"])
def test_the_rate_is_as_asked(stream):
    rng, n = np.random.default_rng(0), 21_000
    readings = {
        "normal": normal(n),
        "bimodal": normal(n) + rng.choice([0, 30], n),
        "heavy": rng.standard_cauchy(n),
        "quantised": normal(n).round(),
        "rows with gaps": as_rows(
            np.where(rng.random((n, 3)) < 0.01, np.nan, rng.normal(0, [1, 1e6, 1e-6], (n, 3)))
        ),
    }[stream]
    rate = flags(sk.AnomalyDetector(), readings)[1000:].mean()
    assert (0 if stream == "quantised" else 0.007) < rate < 0.013


def test_common_values_are_never_flagged():
    rng = np.random.default_rng(1)
    for readings in (21.3 + 0.1 * (rng.random(9000) < 0.005), rng.normal(0.5, 0.35, 9000).round()):
        flagged = readings[1000:][flags(sk.AnomalyDetector(), readings)[1000:]]
        assert len(flagged) and max(np.mean(readings == x) for x in set(flagged)) < 0.01


def test_only_the_edges_of_two_humps_are_flagged():
    noise = normal(12_000)
    flagged = flags(sk.AnomalyDetector(), noise + np.random.default_rng(1).choice([20, 80], 12_000))
    assert np.abs(noise[1000:][flagged[1000:]]).min() > 1.8


def test_a_rate_of_one_in_ten_thousand():
    detector = sk.AnomalyDetector(sk.Gaussian(), false_alarm_rate=1e-4)
    assert 8 <= flags(detector, normal(210_000)).sum() <= 35


@pytest.mark.parametrize("name", ["machine", "ambient"])
def test_the_rate_on_real_temperatures(shared_data, name):
    file = f"{name}_temperature_system_failure.csv"
    log = pd.read_csv(shared_data / f"nab_{file}", parse_dates=["timestamp"])
    ordinary = np.arange(len(log)) >= 1000
    for start, end in json.loads((shared_data / "nab_combined_windows.json").read_text())[
        f"realKnownCause/{file}"
    ]:
        ordinary &= ~log.timestamp.between(start, end).to_numpy()
    assert 0.007 < flags(sk.AnomalyDetector(), log.value)[ordinary].mean() < 0.013


def test_shuttle():
    detector, scores, labels = sk.AnomalyDetector(), [], []
    for x, y in itertools.islice(datasets.Shuttle(), 20_000):
        scores.append(detector.score_one(x))
        labels.append(y)
        detector.learn_one(x)
    assert roc_auc_score(labels, scores) >= 0.985


@pytest.mark.parametrize("blank", [DETECTORS[0], sk.AnomalyDetector(sk.KDE())], ids=name_of)
def test_rivers_checks(blank, monkeypatch):
    # The checks would download CreditCard.
    monkeypatch.setattr(datasets, "CreditCard", datasets.Shuttle)
    checks.check_estimator(blank)


@every_detector
def test_a_constant_signal(blank):
    detector = after(blank, [21.3] * 400)
    assert not detector.is_anomaly_one({"v": 21.3})
    assert detector.is_anomaly_one({"v": 21.4})


@every_detector
def test_scores_are_finite_and_do_not_saturate(blank):
    assert after(blank, normal(8)).score_one({"v": 50}) == 0
    detector = after(blank, normal(500))
    scores = [detector.score_one({"v": x}) for x in (0, 9, 1000, 1e9, 1e300)]
    assert 0 < scores[0] < scores[1] < scores[2] < scores[3] <= scores[4] < math.inf


@pytest.mark.parametrize(
    "blank", [d for d in DETECTORS if "Gaussian" not in name_of(d)], ids=name_of
)
def test_the_gap_between_two_modes_is_strange(blank):
    detector = after(blank, normal(1000) + np.resize([20, 80], 1000))
    assert detector.score_one({"v": 50}) > detector.score_one({"v": 80})


@pytest.mark.parametrize("cls", [sk.KNNDensity, sk.MultivariateKNNDensity])
def test_ties_do_not_hide_an_outlier(cls):
    detector = after(sk.AnomalyDetector(cls(k=3)), [20.0] * 6 + [20.1, 20.2, 20.3, 20.4])
    assert detector.score_one({"v": 30}) > detector.score_one({"v": 20.05})


def test_a_lasting_move_alarms_and_then_goes_quiet():
    flagged = flags(sk.AnomalyDetector(), normal(4000) + np.repeat([10, 50], 2000))
    assert flagged[2000] and flagged[2500:].mean() < 0.02


@every_detector
@pytest.mark.parametrize("since", [0, 10, 600])
def test_one_wild_reading_does_not_blind_it(blank, since):
    detector = after(blank, [*normal(1500), 65535, *normal(since, 1)])
    assert detector.is_anomaly_one({"v": 5}) and not detector.is_anomaly_one({"v": 1})


@pytest.mark.parametrize(
    "blank", [d for d in DETECTORS if "Histogram" not in name_of(d)], ids=name_of
)
def test_units_change_no_score(blank):
    rows, units = normal(1200).reshape(-1, 2), np.array([1e-6, 1e6])
    plain, scaled = after(blank, as_rows(rows)), after(blank, as_rows((rows + 3) * units))
    assert scaled.score_one({"a": 5e-6, "b": 3e6}) == pytest.approx(
        plain.score_one({"a": 2, "b": 0}), abs=0.01
    )
    assert scaled.score_one({"a": 5e-6}) == pytest.approx(plain.score_one({"a": 2}), abs=0.01)


@every_detector
def test_explanations_name_the_features_at_fault(blank):
    detector = after(blank, as_rows(normal(3000).reshape(-1, 3) * [1, 100, 0.01]))
    assert detector.explain_one({"a": 0, "b": 0, "c": 0}) == {}
    faults = detector.explain_one({"a": 0.2, "b": 10, "c": 0.2})
    assert list(faults) == ["c"] and faults["c"]["usual"] == pytest.approx(
        (-0.023, 0.023), abs=0.006
    )


@every_detector
def test_a_past_spike_does_not_shift_the_blame(blank):
    rows = as_rows(normal(3000).reshape(-1, 2))
    rows[1200]["a"] = 65535
    assert list(after(blank, rows).explain_one({"a": 6, "b": 0})) == ["a"]


def test_the_usual_range_on_a_circle_goes_round_the_mode():
    detector = after(sk.AnomalyDetector(sk.KDE(period=360)), 10 * normal(1500))
    assert detector.explain_one({"v": 180})["v"]["usual"] == pytest.approx((336, 24), abs=4)


def test_inside_rivers_filters():
    for make, least in (
        (lambda d: anomaly.QuantileFilter(d, 0.99), 0.002),
        (lambda d: anomaly.ThresholdFilter(d, 1.8), 0),
    ):
        gate, flagged = make(sk.AnomalyDetector()), []
        for x in normal(5000):
            flagged.append(gate.classify(gate.score_one({"v": x})))
            gate.learn_one({"v": x})
        assert least <= np.mean(flagged[1000:]) < 0.03
        assert gate.classify(gate.score_one({"v": 10}))


@every_detector
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_batches_equal_rows(blank, library):
    rows = as_rows(normal(600).reshape(-1, 2))
    single, batched = after(blank, rows), blank.clone()
    batched.learn_many(library.DataFrame(rows))
    queries = [*rows[:20], {"a": 9.0, "b": 0.0}]
    for name in ("score", "p_value", "is_anomaly"):
        found = getattr(batched, f"{name}_many")(library.DataFrame(queries))
        assert list(found) == pytest.approx([getattr(single, f"{name}_one")(x) for x in queries])


@pytest.mark.parametrize(
    "density", [sk.KDE(), sk.Gaussian(window=2000), sk.MultivariateKDE()], ids=name_of
)
def test_starting_from_a_fitted_density(density):
    joint = isinstance(density, sk.MultivariateKDE)
    fitted = fed(density.clone(), [{"v": x} if joint else x for x in normal(3000)])
    detector = sk.AnomalyDetector.from_fitted(fitted, feature="v")
    assert detector.is_anomaly_one({"v": 5})
    assert 0.004 < flags(detector, normal(5000, 1)).mean() < 0.016
    assert detector.fitted_density.pdf({"v": 0}) == pytest.approx(0.39, abs=0.05)
    assert fitted.n_samples <= 3000


@pytest.mark.parametrize(("columns", "jitter"), [(1, 0), (1, 0.1), (3, 0), (6, 0)])
@pytest.mark.parametrize(("wild", "every"), [(-9999, 200), (12, 140)])
def test_a_wild_value_that_is_rarer_than_the_rate_is_always_flagged(wild, every, columns, jitter):
    table, rows = normal(4000 * columns).reshape(-1, columns), np.arange(4000)
    faulty = rows % every == every - 1
    table[faulty, 0] = wild + jitter * table[faulty, 0]
    flagged = flags(sk.AnomalyDetector(), as_rows(table))
    assert flagged[faulty & (rows > 500)].all()
    assert flagged[500:].mean() < 0.013
