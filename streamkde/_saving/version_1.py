"""Version 1 stored each object's fields under its class's name. This restates it as version 2.

Nothing here reads the live classes: the names below are those of the files, and never change.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamkde._core.base.exported import State, require

Fields = dict[str, Any]

SUMMARIES = ("_estimate", "_counts", "_rows")
MOMENTS = ("count", "weight", "mean", "residue", "squares", "shrink", "wear")
PRODUCTS = ("Marginals", "CorrelatedNormals")


def restate_objects(tree: Any) -> Any:
    """The JSON tree, with an object's fields spelled as those of a dict."""
    if isinstance(tree, list):
        return [restate_objects(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    ((tag, content),) = tree.items()
    if tag != "object":
        return {tag: restate_objects(content)}
    name, fields = content
    restated = {"fields": {key: restate_objects(fields[key]) for key in fields} | {"class": name}}
    return {"model": restated} if "_memory" in fields or name == "DriftDetector" else restated


def model(old: Fields) -> State:
    settings = {
        name: old[name] for name in old if name[0] != "_" and name not in ("class", "n_missing")
    }
    state = _drift(old) if old["class"] == "DriftDetector" else _learner(old)
    return {"kind": old["class"], "settings": settings, "state": state}


def _pick(old: Fields, **names: str) -> State:
    return {new: old[name] for new, name in names.items()}


def _learner(old: Fields) -> State:
    memory, (summary,) = old["_memory"], [old[name] for name in SUMMARIES if name in old]
    extras = {"detector": _detector(old)} if "_scores" in old else {}
    state = _learned(memory, summary) | extras
    if old["_dice"] is not None:
        state["random"] = old["_dice"]["state"]
    if not memory["timed"]:
        return state
    # Version 1 counted the late readings but not the others, so `taken` starts from the summary.
    history = {"taken": summary["count"], "run": summary["count"], "pace": 0.0}
    aside = []
    if memory["before_jump"] is not None:
        _, earlier_summary, earlier_memory = memory["before_jump"]
        since = memory["since_jump"] + 1
        history["taken"] += since
        aside.append(
            {
                "taken": history["taken"] - since,
                "run": earlier_summary["count"],
                "pace": 0.0,
                "readings_left": 32,
                "seconds_left": memory["patience"],
                "rejected": False,
                "learned": _learned(earlier_memory, earlier_summary) | extras,
            }
        )
    state["clock"] = history | {
        "offered": history["taken"] + memory["n_late"],
        "jumps": memory["n_clock_jumps"],
        "disorder": 0,
        "previous": -math.inf,
        "held": [(t, w, reading) for t, w, reading, counted in memory["strays"] if not counted],
        "aside": aside,
    }
    return state


def _learned(memory: Fields, summary: Fields) -> State:
    state = _pick(memory, present="latest", ticks="ticks", decay_start="start", halvings="halvings")
    state |= _pick(memory, gain="gain", missing="n_missing", fingerprint="held_print")
    if (ledger := memory["ledger"]) is None:
        return state | {"summary": _summary(summary, None)}
    entries = np.roll(ledger["entries"], -ledger["head"], axis=0)[: ledger["size"]]
    times, handles, weights, gains = entries.T
    window = _window(summary, handles) | {"times": times, "weights": weights, "gains": gains}
    state |= {"window": window, "summary": _summary(summary, window)}
    if "rows" in summary:
        # For the estimates that now keep no window unless they forget.
        unjoined = {"cell_widths": np.zeros(len(summary["names"])), "room": 0, "drawn": False}
        state["summary"]["rows"] = window | unjoined
    return state


def _window(old: Fields, handles: Any) -> State:
    if "shelf" not in old:
        return {"values": handles}
    if "rows" in old:
        table = old["rows"]["table"][:, handles.astype(int)]
        places = np.concatenate([handles, old["rows"]["vacant"]])
        # A copy made at a clock jump has a place set aside for the row that was arriving.
        places = np.concatenate(
            [places, np.setdiff1d(np.arange(min(old["rows"]["size"], len(places) + 1)), places)]
        )
        return {"classes": table[1], "values": table[2 : 2 + len(old["names"])], "places": places}
    shelved = [old["shelf"][int(handle)] for handle in handles.tolist()]
    if old["class"] == "Counts":
        return {"values": shelved}
    numbers = np.full((len(old["names"]), len(shelved)), np.nan)
    categories = {}
    for j, pooled in enumerate(old["pooled"]):
        line = [row[j + 1] if j + 1 < len(row) else None for row in shelved]
        if pooled["class"] == "Counts":
            categories[j] = line
        else:
            numbers[j] = np.array(line, float)
    return {"classes": [row[0] for row in shelved], "values": numbers, "categories": categories}


def _summary(old: Fields, window: State | None) -> State:
    state = _pick(old, count="count", weight="total", gain_square="gain_square", square="square")
    state |= _pick(old, newest_gain="newest", subtracted="wear", needs_relearning="stale")
    state |= {
        "removable": old["removable"],
        "schedule": _pick(old, gained="gained", lost="lost", due="due"),
    }
    if "names" in old:
        state |= _rows(old, window)
    elif "store" in old:
        state |= _sampled(old, window)
    elif old["class"] == "Counts":
        seen = old["weights"].values()
        state["values"] = list(old["weights"])
        state |= {
            "weights": [one["weight"] for one in seen],
            "counts": [one["count"] for one in seen],
        }
    else:
        state["moments"] = _moments([old["moments"]])
    if old["small"] or not old["count"] or old.get("rule") == "auto":
        state.pop("chosen", None)
    return state


def _moments(several: list[Fields]) -> Any:
    return np.array([[one[name] for name in MOMENTS] for one in several]).reshape(-1, 7)


def _sampled(old: Fields, window: State | None) -> State:
    chosen = {"single_value": old["degenerate"]}
    if "bandwidth" in old:
        chosen |= _pick(old, bandwidth="bandwidth", query_cell_width="view_width")
    elif "smooth" in old:
        chosen["bin_width"] = old["width"]
    elif "k" in old:
        chosen |= _pick(old, k="k", step="step", quantised="quantised")
    cells = _cells(old["store"].get("flat", old["store"]))
    state = _pick(old, cell_limit="limit", next_cell_width="next_width")
    return state | {"cells": cells, "chosen": chosen, "moments": _moments_of(old, cells, window)}


def _moments_of(old: Fields, cells: State, window: State | None) -> Any:
    """Version 1 kept none beside the cells. Without a window, the cells' means must do."""
    values, weights = cells["values"] + cells["offsets"], cells["weights"]
    if window is not None:
        values, weights = window["values"], window["weights"] * window["gains"]
    elif "smooth" in old:
        values = old["origin"] + (values if old["automatic"] else (values + 0.5) * old["width"])
    if not old["count"]:
        return [[0, 0, 0, 0, 0, 1, 0]]
    shrink = 2.0 ** -max(math.frexp(np.abs(values).max())[1], -1000)
    mean = np.average(values * shrink, weights=weights)
    squares = weights @ (values * shrink - mean) ** 2
    return [[old["count"], weights.sum(), mean / shrink, 0, squares, shrink, 0]]


def _cells(bins: Fields) -> State:
    """The occupied cells, with the readings that were still waiting for theirs."""
    width, table = bins["width"], bins["table"][:, : bins["size"]]
    require(0 <= width < math.inf, "the width of the cells")

    def edge(x: float) -> float:
        return math.floor(x / width) * width if abs(x) < 4e15 * width else x

    cells = {edge(cell[0]): cell for cell in table[:, table[4] > 0].T.tolist()}
    for x, weight in bins["queue"][:, : bins["waiting"]].T.tolist():
        anchor, offset, before, tied, count = cells.get(edge(x), (x, 0.0, 0.0, 0.0, 0.0))
        offset = (offset + (anchor - x)) * (before / (before + weight))
        tied += weight if anchor == x and before else 0.0
        cells[edge(x)] = [x, offset, before + weight, tied, count + 1]
    columns = np.array(sorted(cells.values())).reshape(-1, 5).T
    names = "values", "offsets", "weights", "repeats", "counts"
    return {"width": width} | dict(zip(names, columns, strict=True))


def _rows(old: Fields, window: State | None) -> State:
    state = _pick(old, features="names", classes="labels")
    state |= _pick(old, class_weights="group_weights", class_counts="group_counts")
    if old["class"] in PRODUCTS:
        state["densities"] = [
            [_summary(cell, _part(window, j, group)) for group, cell in enumerate(cells)]
            for j, cells in enumerate(old["cells"])
        ]
        state["pooled"] = [
            _summary(one, None) if one["class"] == "Counts" else {"moments": _moments([one])}
            for one in old["pooled"]
        ]
        if "covariances" in old:
            state["covariances"] = [
                {
                    key: one[key]
                    for key in ("products", "weights", "offsets")[: 1 if one["whole"] else 3]
                }
                for one in old["covariances"]
            ]
        return state
    state["moments"] = _moments(old["moments"])
    state["chosen"] = {"profile": old["profile"][:, : len(old["names"])]}
    if "by_class" in old:
        state |= {"class_moments": list(map(_moments, old["by_class"])), "losses": old["losses"]}
    return state


def _part(window: State | None, column: int, group: int) -> State | None:
    """The readings of one feature in the rows of one class."""
    if window is None:
        return None
    values = window["values"][column]
    own = (np.asarray(window["classes"]) == group) & ~np.isnan(values)
    return {"values": values[own], "weights": window["weights"][own], "gains": window["gains"][own]}


def _detector(old: Fields) -> State:
    ranks = old["_scores"]
    scores, digests = np.roll(ranks["table"][::2, : ranks["size"]], -ranks["oldest"], axis=1)
    return {"scores": scores, "digests": digests} | _pick(
        old, seen="_seen", first_spreads="_first_spreads"
    )


def _drift(old: Fields) -> State:
    state = _pick(
        old, missing="n_missing", untested="_untested", equal_run="_run", finding="_finding"
    )
    state |= _pick(old, drift="_drift_detected", warning="_warning_detected")
    state["readings"] = old["_readings"][: old["_size"]]
    if old["_reference"]:
        reference = _pick(old, size="_reference", edges="_edges", counts="_expected")
        reference |= _pick(
            old, autocorrelation_time="_dependence", longest_equal_run="_longest_run"
        )
        state["reference"] = reference | _pick(old, far_below="_far_below", far_above="_far_above")
    return state
