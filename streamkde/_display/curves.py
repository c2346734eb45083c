"""A fitted density as points to draw or export."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamkde._core.base.hints import Floats
from streamkde._core.learners.description import is_a, offers, settings_of

EVEN_POINTS = 257
# An interval is halved while a straight line across it misplaces this much probability.
AREA_TOLERANCE = 1e-5
MOST_HALVINGS = 64
MOST_POINTS = 20_000


class Marginal:
    """One feature of a density of rows, which leaves out the features missing from a query."""

    def __init__(self, density: Any, feature: Any, quantiles: Callable[[float], Any]):
        self.density, self.feature, self._quantiles = density, feature, quantiles

    def pdf(self, x: ArrayLike) -> Any:
        return self.density.pdf({self.feature: x})

    def quantile(self, levels: Any) -> Floats:
        return np.array([self._quantiles(level)[self.feature] for level in levels])


def is_joint(model: Any) -> bool:
    """Whether it is a density or classifier of rows, as against a density of one value."""
    return is_a(model, takes="row")


def is_classifier(model: Any) -> bool:
    """Ours, or any of river's, such as a pipeline."""
    return hasattr(model, "predict_proba_one")


def is_steps(density: Any) -> bool:
    """Whether it has a cdf to draw in place of a density."""
    return offers(density, "cdf") and not offers(density, "pdf")


def has_readings(model: Any) -> bool:
    return is_a(model) and getattr(model, "n_samples", 0) > 0


def density_of(model: Any) -> Any:
    """A detector's density, a cycle's over all its times, or else the model itself."""
    if is_a(model, "seasonal"):
        return model.overall
    return model.fitted_density if is_a(model, "detector") else model


def marginals(density: Any) -> dict[Any, Marginal]:
    """Each numeric feature of a model of rows."""
    # One call answers for all the features.
    quantiles = cache(density.quantile)
    return {feature: Marginal(density, feature, quantiles) for feature in quantiles(0.5)}


def leaves(models: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each model in nested dicts and lists, with the keys that lead to it."""
    if isinstance(models, Mapping | list | tuple):
        for key, model in models.items() if isinstance(models, Mapping) else enumerate(models):
            yield from leaves(model, (*path, key))
    else:
        yield path, models


def title(path: tuple[Any, ...]) -> str:
    return " / ".join("(no key)" if key is None else str(key) for key in path)


def period_of(density: Any) -> float:
    return float((is_a(density, "density") and settings_of(density).get("period")) or 0.0)


def constant_of(density: Any) -> float | None:
    """The value of a density of one number whose readings are all the same."""
    return density.mean if is_a(density, takes="number") and density.var == 0 else None


def point_masses(density: Any) -> dict[float, float]:
    return getattr(density, "point_masses", {})


def usual_quantiles(density: Any, levels: Any) -> Floats:
    """As a person would state them: exact for a constant, and on a circle around the mean."""
    if (constant := constant_of(density)) is not None:
        return np.full(len(levels), constant)
    if period := period_of(density):
        levels = (np.asarray(levels) + density.cdf((density.mean + period / 2) % period)) % 1.0
    return np.asarray(density.quantile(levels))


def extent(density: Any, whole: bool = False) -> tuple[float, float]:
    """The range worth drawing, which stops short of far outliers unless it must be `whole`."""
    settings = settings_of(density) if is_a(density) else {}
    if period := period_of(density):
        return 0.0, period
    tail = 1e-7 if whole else 5e-4
    low, inner_low, inner_high, high = density.quantile([tail, 0.01, 0.99, 1 - tail])
    if not whole and (spread := inner_high - inner_low):
        low, high = max(low, inner_low - spread / 2), min(high, inner_high + spread / 2)
    # A marginal's quantiles are those of the rows, which the kernels reach beyond.
    share = 0.25 if isinstance(density, Marginal) else 0.05
    margin = share * (high - low) or 0.01 * abs(low) or 1.0
    floor, ceiling = settings.get("bounds") or (None, None)
    low, high = float(low - margin), float(high + margin)
    return low if floor is None else max(low, floor), high if ceiling is None else min(
        high, ceiling
    )


def curve(density: Any, low: float, high: float) -> tuple[Floats, Floats]:
    """Ascending places, closer where the curve bends, and the density (an ECDF's cdf) at each."""
    # The quantiles find the peaks that are too narrow for an even grid.
    masses = list(point_masses(density))
    crowded = density.quantile(
        np.linspace(0.005, 0.995, 34 if isinstance(density, Marginal) else 199)
    )
    x = np.union1d(np.linspace(low, high, EVEN_POINTS), crowded[(low < crowded) & (crowded < high)])
    if is_steps(density):
        x = np.union1d(x, np.nextafter(x[1:], -np.inf))
        return x, density.cdf(x)
    # A point mass has no height to draw: the curve is that of the rest.
    x = np.unique(np.where(np.isin(x, masses), np.nextafter(x, np.inf), x))
    height = density.pdf(x)
    unsettled = np.arange(len(x) - 1)
    for _ in range(MOST_HALVINGS):
        if not len(unsettled) or len(x) > MOST_POINTS:
            break
        left, right = x[unsettled], x[unsettled + 1]
        middle = left / 2 + right / 2
        found = density.pdf(middle)
        with np.errstate(invalid="ignore", over="ignore"):
            misplaced = abs(found - (height[unsettled] + height[unsettled + 1]) / 2) * (
                right - left
            )
        split = (misplaced > AREA_TOLERANCE) & (left < middle) & (middle < right)
        split &= ~np.isin(middle, masses)
        places = unsettled[split] + 1
        x, height = np.insert(x, places, middle[split]), np.insert(height, places, found[split])
        places += np.arange(len(places))
        unsettled = np.union1d(places - 1, places)
    return x, height
