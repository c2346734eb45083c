"""python -m tests.saved.make_fixtures N: keep files of format version N, with their answers.

Run it once, with the release that brings in the version. It needs Mosquitto.
"""

import json
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import streamkde as sk
from examples.live_sensors import Broker
from tests.saved.streams import LATER, ask, fleet_lines, fleet_log, teach
from tests.watch.running import Process, learned, until

FORGETTING = [
    "window=300",
    "window='300s'",
    "half_life=20",
    "half_life='20s'",
    "window=300, half_life='90s'",
]
MATRIX = "[[1, 0.2, 0], [0, 1, 0], [0, 0, 2]], 'spherical', ['a', 'b', 'c']"
MIXED = "Independent(KDE(bandwidth=0.5), {'c': Categorical(1.0)}"
# The call, the number of readings, and the options of `teach`.
EXPLICIT = [
    ("KDE(bandwidth=0.3)", 30_000, {}),
    ("KDE('epanechnikov', 0.2, bounds=(0, None))", 30_000, {"shape": "skewed"}),
    ("KDE(bandwidth=9, period=360, half_life=2000)", 9000, {"shape": "circular"}),
    ("KDE(bandwidth=0.3, window=4500)", 9000, {}),
    ("KDE('cosine', 0.5, exact=True, window=300)", 2000, {"weighted": True}),
    ("KDE(bandwidth='silverman')", 30_000, {"shape": "rounded"}),
    ("KDE(bandwidth='sj')", 30_000, {}),
    ("Histogram(0.5, 0.1, smooth=3, half_life='40s')", 9000, {}),
    ("Histogram(0.25, window=300)", 2000, {}),
    ("Gaussian()", 30_000, {"weighted": True}),
    ("ECDF()", 30_000, {"shape": "rounded"}),
    ("EpsilonBall(0.4, window=300)", 2000, {}),
    ("KNNDensity(9, window=300)", 2000, {}),
    ("Categorical(0.5)", 2000, {"shape": "states"}),
    *((f"Gaussian({how})", 2000, {"clock": "shuffled"}) for how in FORGETTING),
    *((f"ECDF({how})", 2000, {"weighted": True}) for how in FORGETTING),
    *((f"Categorical({how})", 2000, {"shape": "states"}) for how in FORGETTING),
    *((f"MultivariateGaussian({how})", 2000, {"gaps": True}) for how in FORGETTING),
    *(
        (call, 2000, {"clock": clock})
        for clock in ("reset", "future", "just reset", "just future")
        for call in ("ECDF(window='100s')", "MultivariateKDE(bandwidth=1, window='100s')")
    ),
    ("Gaussian(half_life='20s')", 2000, {"clock": "reset"}),
    ("MultivariateGaussian()", 9000, {}),
    ("MultivariateKDE(bandwidth=0.7)", 2000, {"gaps": True}),
    ("MultivariateKDE(bandwidth={'a': 1, 'b': 0.5, 'c': 1}, window=None)", 2000, {}),
    (f"MultivariateKDE('biweight', {MATRIX}, window=300)", 2000, {}),
    ("MultivariateEpsilonBall(1.5, window=None, half_life=10)", 2000, {}),
    ("MultivariateKNNDensity(7, window='300s')", 2000, {"weighted": True}),
    (f"{MIXED}, window=300)", 2000, {"gaps": True}),
    (f"BayesClassifier({MIXED}, half_life=100), 'uniform')", 600, {}),
    ("BayesClassifier(Gaussian())", 9000, {"gaps": True}),
    ("BayesClassifier(MultivariateGaussian(window=300))", 2000, {}),
    ("KNNClassifier(5, 300, scale=False)", 2000, {}),
    ("AnomalyDetector(Gaussian(window=300))", 3000, {}),
    ("DriftDetector()", 4900, {"shape": "moving"}),
    ("DriftDetector(1e-4)", 6000, {"shape": "moving"}),
]
AUTOMATIC = [
    ("KDE()", 60_000, {"shape": "skewed"}),
    ("KDE()", 30_000, {"shape": "rounded"}),
    ("KDE(half_life=500)", 6000, {"shape": "narrowing"}),
    ("KDE(window='300s')", 2000, {"clock": "reset"}),
    ("KDE(period=360, exact=True, window=300)", 2000, {"shape": "circular"}),
    ("Histogram()", 30_000, {}),
    ("EpsilonBall(window=300)", 2000, {}),
    ("KNNDensity()", 9000, {"shape": "rounded"}),
    ("Independent(KDE(window=300))", 2000, {}),
    ("MultivariateKDE()", 2000, {}),
    ("MultivariateEpsilonBall()", 2000, {}),
    ("MultivariateKNNDensity()", 2000, {}),
    ("BayesClassifier()", 3000, {"gaps": True}),
    ("KNNClassifier()", 2000, {}),
    ("AnomalyDetector()", 3000, {}),
]
# What version 2 added.
ADDED = [
    ("KDE()", 30_000, {"shape": "dry"}),
    ("Seasonal(period='1h')", 9000, {}),
    ("MultivariateKDE()", 40_000, {}),
    ("BayesClassifier()", 6000, {"mixed": True}),
    ("BayesClassifier(window='300s')", 2000, {"mixed": True, "clock": "just future"}),
    ("KNNClassifier(window=300, scale=False, weighted=True)", 2000, {"mixed": True}),
    ("Monitor()", 5010, {"shape": "moving"}),
]


def keep_models(folder):
    models, records = [], []
    for call, count, options in EXPLICIT + AUTOMATIC + ADDED:
        make = {name: getattr(sk, name) for name in sk.__all__}
        model, twin = (teach(eval(call, make), 0, count, **options) for _ in range(2))
        shape = options.get("shape", "normal")
        models.append(model)
        records.append(
            {
                "call": call,
                "count": count,
                "options": options,
                "explicit": (call, count, options) in EXPLICIT,
                "saved": ask(twin, shape),
                "later": ask(teach(twin, count, count + LATER, **options), shape),
            }
        )
    sk.save(models, folder / "long.skde")
    (folder / "long.json").write_text("[\n" + ",\n".join(map(json.dumps, records)) + "\n]\n")


def run(*arguments):
    command = [sys.executable, "-m", "streamkde", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def keep_commands(folder, work):
    (work / "fleet.csv").write_text(fleet_log(680))
    run("fit", work / "fleet.csv", "--by", "pump", "--window", "6h", "-o", folder / "fit.skde")
    fitted = sk.load(folder / "fit.skde")
    found = {
        "fit": {
            pump: {name: [kde.n_samples, kde.quantile(0.5)] for name, kde in columns.items()}
            for pump, columns in fitted.items()
        }
    }
    for name, form, more in [
        ("csv", "csv", []),
        ("jsonl", "jsonl", ["--window", 200]),
        ("model", "csv", ["--model", folder / "fit.skde"]),
    ]:
        log, checkpoint = work / f"fleet.{form}", work / f"watch-{name}.skde"
        log.write_text(fleet_log(700, form))
        watch = ["watch", log, "--by", "pump", "--checkpoint", checkpoint, *more]
        run(*watch)
        (folder / checkpoint.name).write_bytes(checkpoint.read_bytes())
        log.write_text(fleet_log(800, form))
        found[name] = [json.loads(line) for line in run(*watch).splitlines()]
    checkpoint = work / "watch-mqtt.skde"
    with Broker(work) as broker:
        address = f"mqtt://127.0.0.1:{broker.port}/plant/#"
        options = "--checkpoint", checkpoint, "--checkpoint-every", "0.2s", "--column", "celsius"
        with Process(work, address, *options) as watch:
            until(lambda: watch.said("subscribed"))
            lines = fleet_lines(0, 700, "jsonl")
            broker.publish((f"plant/{json.loads(line)['pump']}", line) for line in lines)
            until(lambda: learned(checkpoint) == 2100)
            watch.send_signal(signal.SIGTERM)
            watch.wait()
    (folder / checkpoint.name).write_bytes(checkpoint.read_bytes())
    (folder / "commands.json").write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"version-{int(sys.argv[1])}")
    if (folder / "long.skde").exists():
        raise SystemExit(f"{folder.name} exists, and a released fixture never changes")
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        keep_commands(folder, Path(work))
    keep_models(folder)
