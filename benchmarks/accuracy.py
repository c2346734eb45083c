"""How good the defaults are: alarms and drift, beside river.

The rows that need public logs are printed when STREAMKDE_DATA names their folder.
"""

import json

import numpy as np
import pandas as pd
from river import anomaly, preprocessing
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score

import streamkde as sk
from benchmarks.labelled_streams import DATA
from benchmarks.measure import print_table
from benchmarks.streams import labelled


def scored(detector, rows, method="score_one"):
    found = []
    for x in rows:
        found.append(getattr(detector, method)(x))
        detector.learn_one(x)
    return np.array(found)


def nab(name):
    """The rows of a NAB log, and which of them lie in Numenta's labelled windows."""
    file = f"{name}_temperature_system_failure.csv"
    log = pd.read_csv(DATA / f"nab_{file}", parse_dates=["timestamp"])
    windows = json.loads((DATA / "nab_combined_windows.json").read_text())[f"realKnownCause/{file}"]
    inside = np.any([log.timestamp.between(*window) for window in windows], axis=0)
    return [{"x": x} for x in log.value], inside


def print_alarms():
    rng, n = np.random.default_rng(0), 50_000
    streams = {
        "normal": rng.normal(size=n),
        "two humps": rng.normal(rng.choice([20, 80], n)),
        "Student t, 2 degrees": rng.standard_t(2, n),
        "quantised": rng.normal(0, 3, n).round(),
    }
    ordinary = {name: ([{"x": x} for x in xs], np.zeros(n, bool)) for name, xs in streams.items()}
    logs = {f"NAB {name} temperature": nab(name) for name in ("machine", "ambient") if DATA}

    def flagged(rows, faulty):
        return scored(sk.AnomalyDetector(), rows, "is_anomaly_one")[1000:][~faulty[1000:]].mean()

    rates = ((name, f"{flagged(*stream):.2%}") for name, stream in (ordinary | logs).items())
    print_table(["stream", "ordinary readings flagged, at 1%"], rates)

    logs["Shuttle, first 20,000"] = tuple(zip(*labelled("Shuttle", 20_000), strict=True))
    if DATA:
        valve = pd.read_csv(DATA / "skab_valve1_0.csv", sep=";")
        logs["SKAB valve 1"] = valve.iloc[:, 1:9].to_dict("records"), valve.anomaly
    makers = [
        sk.AnomalyDetector,
        lambda: preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0),
    ]
    areas = (
        [name, *(f"{roc_auc_score(faulty, scored(make(), rows)):.3f}" for make in makers)]
        for name, (rows, faulty) in logs.items()
    )
    print_table(["ROC AUC", "AnomalyDetector()", "river HalfSpaceTrees"], areas)


def drifts(xs):
    detector = sk.DriftDetector()
    for i, x in enumerate(xs.tolist()):
        detector.update(x)
        if detector.drift_detected:
            yield i, detector.drift_kind


def print_drift():
    noise = np.random.default_rng(0).normal(size=(200, 10_000))
    slow = lfilter([1], [1, -0.95], noise)
    signals = {"independent": noise, "AR(0.95)": slow, "AR(0.95), quantised": (slow / 4).round()}
    rates = (
        (name, sum(len(list(drifts(xs))) for xs in runs) / 200) for name, runs in signals.items()
    )
    print_table(["200 runs of 10,000", "false alarms a run"], rates)

    def row(name, kind, change):
        runs = (np.concatenate([z[:2000], change(z[2000:2500])]) for z in noise[:100])
        found = [next(((i - 2000, k) for i, k in drifts(xs) if i >= 2000), None) for xs in runs]
        delays, kinds = zip(*filter(None, found), strict=True)
        return name, len(delays), kinds.count(kind), int(np.median(delays)), max(delays)

    changes = [
        ("mean +1 sigma", "level", lambda z: z + 1),
        ("sigma x2", "spread", lambda z: 2 * z),
        ("sigma /4", "spread", lambda z: z / 4),
        ("two humps at ±0.95", "shape", lambda z: 0.312 * z + 0.95 * np.sign(np.roll(z, 7))),
        ("stuck", "stuck", lambda z: np.full_like(z, 0.3)),
    ]
    header = ["change, 100 runs", "found within 500", "named rightly", "median delay", "longest"]
    print_table(header, (row(*change) for change in changes))


def main():
    print_alarms()
    print_drift()
