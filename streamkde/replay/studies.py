"""Distances from an estimate to the truth, and how they fall with the number of readings."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats

from streamkde._core.learners.description import is_a
from streamkde.replay.compare.subject import Subject, described
from streamkde.replay.harness import resolve
from streamkde.replay.streams import Floats
from streamkde.replay.truths import Truth, truth_named

MEAN_OF = {"mise": "ise", "miae": "iae", "hellinger": "hellinger", "ks": "ks"}
STUDY_MEASURES = [*MEAN_OF, "squared_bias", "variance"]
MOST_READINGS = 10_000_000


def _density(estimator: Any, x: Floats) -> Floats:
    subject = Subject(estimator)
    return subject.ask("pdf", x) if subject.offers("pdf") else np.full(len(x), np.nan)


def _integrals(x: Floats, found: Floats, expected: Floats) -> dict[str, float]:
    return {
        "ise": float(np.trapezoid((found - expected) ** 2, x)),
        "iae": float(np.trapezoid(np.abs(found - expected), x)),
        "hellinger": math.sqrt(np.trapezoid((np.sqrt(found) - np.sqrt(expected)) ** 2, x) / 2),
    }


def _ks(estimator: Any, truth: Truth, x: Floats) -> float:
    ask = Subject(estimator).ask
    if is_a(estimator) and described(estimator).kind in ("ECDF", "KNNDensity"):
        # The cdf is a step function, and farthest from the truth just at or before a reading.
        n = math.ceil(estimator.n_samples)
        readings = ask("quantile", (np.arange(n) + 0.5) / n)
        x = np.concatenate([readings, np.nextafter(readings, -np.inf)])
    return float(np.abs(ask("cdf", x) - truth.cdf(x)).max())


def distances(estimator: Any, truth: Truth | str, grid: Any = None) -> dict[str, float]:
    """A fitted estimator's `ise`, `iae`, `hellinger` and Kolmogorov-Smirnov (`ks`) distances.

    The integrals run over `grid`, by default the truth's. They are NaN for an ECDF.

    Examples
    --------
    >>> import streamkde as sk
    >>> ecdf = sk.ECDF()
    >>> ecdf.update_many([0.25, 0.5])
    >>> distances(ecdf, "uniform")["ks"]
    0.5
    """
    truth = truth_named(truth)
    x = truth.grid() if grid is None else np.asarray(grid, float)
    return _integrals(x, _density(estimator, x), truth.pdf(x)) | {"ks": _ks(estimator, truth, x)}


@dataclass
class Study:
    """What `study` found. `errors[measure]` has a value for each size.

    `bias` and `mse` are pointwise: a line for each size, over the points `x`.

    Examples
    --------
    >>> found = study("gaussian", "gaussian", sizes=[100, 1000], repeats=4)
    >>> sorted(found.errors), found.bias.shape == (2, len(found.x))
    (['hellinger', 'ks', 'miae', 'mise', 'squared_bias', 'variance'], True)
    """

    estimator: str
    truth: Truth
    sizes: list[int]
    errors: dict[str, Floats]
    x: Floats = field(repr=False)
    bias: Floats = field(repr=False)
    mse: Floats = field(repr=False)

    def slope(self, measure: str) -> float:
        """The fitted power of n at which an error falls."""
        return float(stats.linregress(np.log(self.sizes), np.log(self.errors[measure])).slope)


def study(
    estimator: Any,
    truth: Truth | str,
    sizes: Sequence[int] = (100, 1000, 10_000, 100_000),
    repeats: int = 20,
    seed: int = 0,
    *,
    ks: bool = True,
) -> Study:
    """Stream independent samples of a truth through an estimator, and measure it at each size.

    The errors are the means `mise`, `miae`, `hellinger` and `ks`, and the two parts of the MISE,
    `squared_bias` and `variance`. `ks=False` leaves that one NaN, as it can take half of the time.

    Examples
    --------
    >>> round(study("ecdf", "claw", sizes=[100, 1000, 10_000]).slope("ks"), 1)
    -0.5
    """
    truth, sizes = truth_named(truth), sorted(set(sizes))
    if len(sizes) < 2 or not 1 <= sizes[0] < sizes[-1] <= MOST_READINGS:
        raise ValueError(f"a study needs two sizes or more, from 1 to {MOST_READINGS:,}")
    if not 2 <= repeats <= 10_000:
        raise ValueError(f"repeats must be from 2 to 10,000, not {repeats}")
    [check] = resolve(estimator, False, None, None)
    if is_a(check.like, takes="row"):
        raise ValueError(f"the truths have one variable, and {check.name} takes rows")
    x, rng = truth.grid(), np.random.default_rng(seed)
    expected = truth.pdf(x)
    errors = {name: np.zeros(len(sizes)) for name in MEAN_OF}
    bias, mse = np.zeros((2, len(sizes), len(x)))
    for _ in range(repeats):
        model = copy.deepcopy(check.estimator)
        for rank, part in enumerate(np.split(truth.sample(sizes[-1], rng), sizes[:-1])):
            if Subject(model).is_stock("update"):
                model.update_many(part)
            else:
                for reading in part.tolist():
                    model.update(reading)
            found = _density(model, x)
            bias[rank] += (found - expected) / repeats
            mse[rank] += (found - expected) ** 2 / repeats
            each = _integrals(x, found, expected)
            each["ks"] = _ks(model, truth, x) if ks else math.nan
            for name, single in MEAN_OF.items():
                errors[name][rank] += each[single] / repeats
    # The mean of a few repeats keeps some of their variance, which is no bias.
    errors["variance"] = np.asarray(np.trapezoid(mse - bias**2, x)) * repeats / (repeats - 1)
    errors["squared_bias"] = np.maximum(errors["mise"] - errors["variance"], 0)
    return Study(str(check.name), truth, sizes, errors, x, bias, mse)
