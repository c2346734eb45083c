"""The long streams behind the fixtures. They never change, and are the same on every machine."""

import json
import math
import random
from statistics import NormalDist

START = 1_700_000_000
LATER = 400
SHAPES = {
    "normal": lambda z, i: 20 + 2 * z,
    "skewed": lambda z, i: math.exp(z),
    "rounded": lambda z, i: round(20 + 2 * z, 1),
    "circular": lambda z, i: (30 * z) % 360,
    "narrowing": lambda z, i: z * 0.9995**i,
    "moving": lambda z, i: z + 4 * (i > 5000),
    "dry": lambda z, i: max(z - 0.5, 0.0),
    "states": lambda z, i: ["off", 1, ("on", 2)][(z > -0.5) + (z > 1)],
}
CLOCKS = {
    "steady": lambda i: i,
    "shuffled": lambda i: i - 7 * (i % 5 == 0),
    "reset": lambda i: i - 10**6 * (i >= 1000),
    "future": lambda i: i + 10**8 * (i == 1000),
    # These two are still in doubt when a fixture of 2,000 readings is saved.
    "just reset": lambda i: i - 10**6 * (i >= 1995),
    "just future": lambda i: i + 10**8 * (i == 1999),
}


def normals(count, seed=0):
    rng = random.Random(seed)
    return [NormalDist().inv_cdf(rng.random()) for _ in range(count)]


def teach(
    model, start, stop, shape="normal", clock="steady", weighted=False, gaps=False, mixed=False
):
    first, second = normals(stop), normals(stop, 1)
    for i in range(start, stop):
        x = None if i % 97 == 96 else SHAPES[shape](first[i], i)
        more = {"t": START + CLOCKS[clock](i), "w": 1 + i % 3 if weighted else 1}
        row = {"a": x, "b": first[i] + second[i], "c": float(i % 3)}
        if not gaps:
            row["a"] = SHAPES[shape](first[i], i)
        if mixed:
            row |= {"mode": "abc"[i % 3], f"word {round(20 * row['b'])}": 1 + i % 2}
        if hasattr(model, "drift_detected"):
            model.update(x)
        elif hasattr(model, "in_alarm"):
            model.update(row, t=more["t"])
        elif hasattr(model, "at"):
            model.update(x, **more)
        elif hasattr(model, "predict_one"):
            model.learn_one(row, ["low", 7, ("high", 1)][(row["b"] > -1) + (first[i] > 1)], **more)
        elif hasattr(model, "learn_one"):
            model.learn_one(row, **more)
        else:
            model.update(row if hasattr(model, "feature_names") else x, **more)
    return model


def ask(model, shape="normal"):
    """What was learned, which no rule can change, and what is answered."""
    if hasattr(model, "drift_detected"):
        state = [model.n_missing, model.drift_detected, model.warning_detected, model.explain()]
        return {"learned": state, "answers": []}
    if hasattr(model, "in_alarm"):
        return {"learned": [model.n_seen, model.columns], "answers": [float(model.in_alarm)]}
    learned = [model.n_samples, model.n_missing]
    model = model.at(START + 600) if hasattr(model, "at") else model
    places = [SHAPES[shape](z, 6000) for z in (-1.2, 0.1, 1.3)]
    rows = [{"a": x, "b": b, "c": 1.0} for x, b in zip(places, (-1.5, 0.3, 1.0), strict=True)]
    if hasattr(model, "predict_one"):
        rows[0] |= {"mode": "a", "word -30": 1}
        found = [p for row in rows for p in model.predict_proba_one(row).values()]
    elif hasattr(model, "score_one"):
        found = [model.p_value_one(row) for row in rows]
    elif hasattr(model, "feature_names"):
        found = [model.pdf(row) for row in rows]
    elif shape == "states":
        found = [model.pdf(x) for x in places]
    else:
        found = [model.cdf(x) for x in places]
        found += [] if hasattr(model, "band") else [model.pdf(x) for x in places]
    return {"learned": learned, "answers": found}


def fleet_lines(start, stop, form="csv"):
    """Three pumps, one reading each a minute. Pump b is in a fault from its 690th on."""
    noise = normals(6 * stop)
    for i in range(start, stop):
        for k, pump in enumerate("abc"):
            fault = 40 * (pump == "b" and 690 <= i < 710)
            bar = round(5 + k + noise[6 * i + k] / 10, 3)
            heat = round(80 + fault + noise[6 * i + 3 + k], 2)
            row = {"time": START + 60 * i, "pump": pump, "bar": bar, "celsius": heat}
            yield (json.dumps(row) if form == "jsonl" else ",".join(map(str, row.values()))) + "\n"


def fleet_log(stop, form="csv"):
    return "time,pump,bar,celsius\n" * (form == "csv") + "".join(fleet_lines(0, stop, form))
