"""Saved models as data, text and CSV, for `fit` and `show`."""

from __future__ import annotations

import csv
import math
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import IO, Any

import numpy as np

from streamkde._core.learners.description import description_of, is_a, offers, spec
from streamkde._display.curves import (
    constant_of,
    curve,
    density_of,
    extent,
    has_readings,
    is_classifier,
    is_joint,
    is_steps,
    leaves,
    marginals,
    period_of,
    point_masses,
    title,
    usual_quantiles,
)
from streamkde._display.plain import plain
from streamkde._display.terminal import draw_density, printable

LEVELS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
COUNTS = {
    "n": "n_samples",
    "missing": "n_missing",
    "late": "n_late",
    "clock_jumps": "n_clock_jumps",
}
SHAPE = ("quantiles", "mean", "sd", "always", "point_masses", "modes", "peaks", "above")
MOST_PEAKS = 10
MOST_ITEMS = 20


def heading(model: Any) -> str:
    """The model's call, and a window that is in force although the call does not show it."""
    text, about = spec(model), description_of(model)
    rows = about.forgetting.window_rows if about else 0
    return f"{text}, the last {rows:,} rows" if rows and "window=" not in text else text


def describe(
    models: Any, with_curves: bool = False, above: float | None = None
) -> list[dict[str, Any]]:
    """One JSON object for each model."""
    return [
        plain({"name": path, **_facts(model, with_curves, above)}) for path, model in leaves(models)
    ]


def _facts(model: Any, with_curves: bool, above: float | None) -> dict[str, Any]:
    about = description_of(model)
    if about is None:
        return {"value": model}
    facts: dict[str, Any] = {"estimator": heading(model)}
    if about.role == "monitor":
        usual = {name: column["usual"] for name, column in model.status().items()}
        return facts | {"n": model.n_seen, "in alarm": model.in_alarm, "usual": usual}
    if about.role == "drift":
        facts["missing"] = model.n_missing
        return facts | {"drift": model.explain()}
    facts |= {name: getattr(model, count) for name, count in COUNTS.items()}
    if not model.n_samples:
        return facts
    model = model.overall if about.role == "seasonal" else model
    facts |= {name.removeprefix("current_"): getattr(model, name) for name in about.chosen}
    if is_classifier(model):
        facts["priors"] = model.predict_proba_one({})
    if is_a(model, takes="category"):
        facts["probabilities"] = dict(sorted(model.probabilities.items(), key=lambda p: -p[1]))
    elif is_joint(model):
        facts["feature_names"] = model.feature_names
        facts["features"] = {
            feature: _shape(marginal, with_curves and not is_classifier(model), above)
            for (feature,), marginal in _variables(model)
        }
    else:
        facts |= _shape(model, with_curves, above)
    return facts


def _variables(model: Any) -> list[tuple[tuple[Any, ...], Any]]:
    """The numbers that a model describes: its own, or its features under their names."""
    if not has_readings(model) or is_a(density := density_of(model), takes="category"):
        return []
    return list(leaves(marginals(density) if is_joint(density) else density))


def _shape(density: Any, with_curve: bool, above: float | None) -> dict[str, Any]:
    quantiles = usual_quantiles(density, LEVELS)
    shape: dict[str, Any] = {"quantiles": dict(zip(LEVELS, quantiles, strict=True))}
    if is_a(density):
        shape |= {"mean": density.mean, "sd": math.sqrt(density.var)}
    if (constant := constant_of(density)) is not None:
        shape["always"] = constant
    if masses := point_masses(density):
        shape["point_masses"] = masses
    if offers(density, "modes"):
        shape |= {"modes": density.modes(), "peaks": density.peaks()}
    if above is not None and offers(density, "cdf"):
        shape["above"] = {"x": above, "probability": density.sf(above)}
    if with_curve:
        shape["density"] = _table(density)
    return shape


def _table(density: Any) -> dict[str, Any]:
    x, height = curve(density, *extent(density, whole=True))
    if is_steps(density):
        return {"x": x, "cdf": height}
    return {"x": x, "pdf": height} | ({"cdf": density.cdf(x)} if offers(density, "cdf") else {})


def write_csv(models: Any, file: IO[str]) -> None:
    """Every density as rows of x, pdf and cdf, after its name if it has one."""
    densities = []
    for path, model in leaves(models):
        if is_a(density_of(model), takes="category"):
            densities.append((path, density_of(model)))
        elif not is_classifier(model):
            densities += [(path + feature, density) for feature, density in _variables(model)]
    if not densities:
        raise ValueError("there is no density to export: the model is empty, or is no density")
    named = any(path for path, _ in densities)
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["name"] * named + ["x", "pdf", "cdf"])
    for path, density in densities:
        if is_a(density, takes="category"):
            rows = [(_cell(value), p, "") for value, p in density.probabilities.items()]
        else:
            table = _table(density)
            blank = np.full(len(table["x"]), "")
            rows = list(
                zip(*(table.get(c, blank).tolist() for c in ("x", "pdf", "cdf")), strict=True)
            )
        name = [_cell(title(path))] * named
        writer.writerows([*name, *row] for row in rows)


def _cell(value: Any) -> Any:
    """A value that a spreadsheet will not take for a formula."""
    if isinstance(value, int | float):
        return value
    text = printable(value)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _number(value: float, spread: float = 0.0) -> str:
    """Four digits, and more where values that are `spread` apart need them."""
    digits = 4 + int(math.log10(abs(value) / spread)) if 0 < spread < abs(value) < math.inf else 4
    return f"{value:.{min(digits + 1, 17)}g}"


def _count(n: float) -> str:
    return f"{n:,.0f}" if n >= 100 else f"{n:.3g}"


def _listed(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{key} {_listed(item)}" for key, item in value.items()]
    if isinstance(value, list | np.ndarray):
        more = [f"and {len(value) - MOST_ITEMS:,} more"] * (len(value) > MOST_ITEMS)
        return ", ".join([*map(_listed, value[:MOST_ITEMS]), *more])
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def summary(models: Any, above: float | None = None) -> Iterator[str]:
    """Lines of text: each model's settings, counts, quantiles, peaks and picture."""
    for path, model in leaves(models):
        facts = _facts(model, False, above)
        name = facts.pop("estimator") if "estimator" in facts else f"{facts.pop('value')!r:.200}"
        yield f"{title(path)}: {name}" if path else name
        for name, value in facts.items():
            if name in COUNTS and (value or name == "n"):
                yield _line(name, _count(value))
            elif name not in (*COUNTS, *SHAPE, "features") and _listed(value):
                yield _line(name, _listed(value))
        for feature, density in _variables(model):
            if feature:
                yield from ("", f"  {title(feature)}")
            yield from _shape_lines(density, facts["features"][feature[0]] if feature else facts)
            if not is_classifier(model) and constant_of(density) is None:
                picture = draw_density(*curve(density, *extent(density)), width=72, lines=6)
                yield from ("  " + line for line in picture.splitlines())
        yield ""


def _line(name: str, text: str) -> str:
    return f"  {name.replace('_', ' '):<13} {text}"


def _shape_lines(density: Any, shape: dict[str, Any]) -> Iterator[str]:
    if above := shape.get("above"):
        yield _line(f"above {above['x']:g}", f"{above['probability']:.4g}")
    if "always" in shape:
        yield f"  always {shape['always']:.15g}"
        return
    low, high = extent(density)
    if masses := shape.get("point_masses"):
        yield _line("point masses", _masses(masses))
    cells = [(f"{q:.0%}", _number(x, high - low)) for q, x in shape["quantiles"].items()]
    for name, row in (("", 0), ("quantiles", 1)):
        yield _line(name, "  ".join(cell[row].rjust(max(map(len, cell))) for cell in cells))
    if peaks := shape.get("peaks"):
        yield _line("peaks", _peaks(density, peaks, high - low, MOST_PEAKS))


def _peaks(density: Any, peaks: list[float], spread: float, most: int) -> str:
    highest = np.sort(np.argsort(-density.pdf(peaks), kind="stable")[:most])
    more = f", and {len(peaks) - most:,} lower" if len(peaks) > most else ""
    return ", ".join(_number(peaks[i], spread) for i in highest) + more


def _masses(masses: dict[float, float], most: int = MOST_PEAKS) -> str:
    heaviest = sorted(masses, key=masses.__getitem__, reverse=True)[:most]
    return ", ".join(f"{masses[x]:.{masses[x] < 0.1:d}%} exactly {x:.15g}" for x in heaviest)


def in_a_line(density: Any) -> str:
    """A density of one number, in a few words."""
    if (constant := constant_of(density)) is not None:
        return f"always {constant:.15g}"
    low, median, high = usual_quantiles(density, [0.01, 0.5, 0.99])
    spread = period_of(density) or high - low
    through = " through 0" * bool(low > high)
    parts = [
        f"median {_number(median, spread)}, "
        f"98% from {_number(low, spread)}{through} to {_number(high, spread)}"
    ]
    if heavy := {x: share for x, share in point_masses(density).items() if share >= 0.05}:
        parts.append(_masses(heavy, 3))
    if offers(density, "modes") and (peaks := density.peaks()):
        parts.append(f"peak{'s' * (len(peaks) > 1)} at {_peaks(density, peaks, spread, 5)}")
    return "; ".join(parts)


def overview(models: Any, column: str) -> list[str]:
    """A line for each of the first models. `column` names one that has no key."""
    every = list(islice(leaves(models), MOST_ITEMS))
    # Every key has as many models, which may be costly to make.
    total = (
        len(models) * len(list(leaves(next(iter(models.values())))))
        if isinstance(models, Mapping)
        else 1
    )
    rows = [["", "remembered", ""]]
    for path, model in every:
        bare = not is_joint(model)
        detail = ""
        if bare and _variables(model):
            detail = in_a_line(density_of(model))
        elif is_classifier(model):
            detail = f"classes: {len(model.classes):,}"
        if model.n_late or model.n_clock_jumps:
            detail += f"; {model.n_late:,} too late to count, {model.n_clock_jumps:,} clock jumps"
        name = title(path) if path else column if bare else "rows"
        rows.append([printable(name), _count(model.n_samples), detail])
    width = max(len(row[0]) for row in rows)
    lines = [f"{name:<{width}}  {n:>11}  {detail}".rstrip() for name, n, detail in rows]
    more = [f"and {total - MOST_ITEMS:,} more"] * (total > MOST_ITEMS)
    return [heading(every[0][1]), *lines, *more]
