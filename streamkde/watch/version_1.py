"""A checkpoint of version 1, whose sensors had detectors, restated with monitors."""

from typing import Any

import numpy as np

from streamkde.watch.silence import Hearing
from streamkde.watch.starts import Starts

FORMAT = "streamkde watch 1"


def restated(saved: dict[str, Any], starts: Starts) -> dict[str, Any]:
    silence, sensors = saved["silence"], saved["sensors"]
    pulses = silence["pulses"]
    return saved | {
        "sensors": {
            key: {"monitor": _monitor(key, sensor, pulses[key], starts)}
            for key, sensor in sensors.items()
        },
        "silence": silence
        | {"last": [], "hearings": {key: Hearing(pulses[key][2], 2).export() for key in sensors}},
    }


def _monitor(key: str | None, old: dict[str, Any], pulse: Any, starts: Starts) -> Any:
    """It learns the rows that the detector still held, or else the drift tests' and the density."""
    monitor = starts.monitor(key, old["drift"])
    joint = old["detectors"].get(None)
    learned = joint._export() if joint else {}
    features = learned.get("summary", {}).get("features", [])
    if starts.fitted is None and features and (window := learned.get("window")):
        monitor.learn_many(dict(zip(features, window["values"], strict=False)))
    else:
        columns = {name: test._export()["readings"] for name, test in old["drift"].items()}
        size = max(map(len, columns.values()), default=0)
        if starts.fitted is None:
            for detector in old["detectors"].values():
                monitor._learn_density(detector.fitted_density, None)
        monitor.learn_many(
            {name: np.r_[[np.nan] * (size - len(x)), x] for name, x in columns.items()}
        )

    state, episode = monitor._export(), old["episodes"]
    latest, stamped, _, count, longest, silent = pulse[:6]
    state["pulse"] |= {"latest": latest, "stamped": stamped, "count": count, "longest": longest}
    state |= {"readings": old["readings"], "silent": silent, "alarm": None}
    if state["density"] and joint:
        state["density"] = learned
    is_open = bool(episode["ends_at"] and state["names"])
    for column in state["columns"]:
        column |= {"age": int(is_open), "calm": 0, "readings": old["readings"]}
    if is_open:
        # Version 1 did not keep which column it was about.
        state["alarm"] = {key: episode[key] for key in ("started", "first", "flagged")} | {
            "last": episode["recent"][-1],
            "accepted": False,
            "severity": 0.0,
            "column": None,
            "view": None,
            "worst": None,
        }
    restored = starts.fresh(key)
    restored._restore(state)
    return restored
