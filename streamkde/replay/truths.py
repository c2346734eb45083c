"""Distributions whose density is known, to stream samples from."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from streamkde.replay.streams import Floats

Seed = int | np.random.Generator | None
# Grids cover all but this much of each tail.
TAIL = 1e-6


@dataclass(frozen=True)
class Truth:
    """A named, frozen distribution of `scipy.stats`.

    Examples
    --------
    >>> from scipy import stats
    >>> truth = Truth("exponential", stats.expon())
    >>> float(truth.pdf(0.0)), truth.sample(3, seed=0).shape
    (1.0, (3,))
    """

    name: str
    distribution: Any = field(repr=False)

    def pdf(self, x: ArrayLike) -> Any:
        return self.distribution.pdf(x)

    def cdf(self, x: ArrayLike) -> Any:
        return self.distribution.cdf(x)

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """`n` independent readings. `seed` may be a NumPy generator."""
        return np.asarray(self.distribution.rvs(n, random_state=np.random.default_rng(seed)))

    def grid(self, size: int = 4096) -> Floats:
        """Ascending points for integrals: evenly spaced over the bulk, and thinner in the tails."""
        low, first, third, high = self.distribution.ppf([TAIL, 0.25, 0.75, 1 - TAIL])
        # An estimate spills over the edges of a bounded support.
        middle, scale = (first + third) / 2, 2 * (third - first)
        ends = np.arcsinh((np.array([low - 2 * scale, high + 2 * scale]) - middle) / scale)
        return np.asarray(middle + scale * np.sinh(np.linspace(ends[0], ends[1], size)))


class _Normals:
    def __init__(self, weights: Floats, means: Floats, sds: Floats) -> None:
        self.weights, self.means, self.sds = weights, means, sds

    def _scores(self, x: ArrayLike) -> Floats:
        return np.asarray((np.asarray(x, float)[..., None] - self.means) / self.sds)

    def pdf(self, x: ArrayLike) -> Any:
        return np.exp(-0.5 * self._scores(x) ** 2) @ (self.weights / self.sds) / np.sqrt(2 * np.pi)

    def cdf(self, x: ArrayLike) -> Any:
        return special.ndtr(self._scores(x)) @ self.weights

    def ppf(self, q: ArrayLike) -> Any:
        x = np.unique(self.means + self.sds * np.linspace(-6, 6, 601)[:, None])
        return np.interp(np.asarray(q, float), self.cdf(x), x)

    def rvs(self, n: int, random_state: np.random.Generator) -> Floats:
        components = random_state.choice(len(self.weights), n, p=self.weights)
        return random_state.normal(self.means[components], self.sds[components])


class NormalMixture(Truth):
    """A mixture of normal densities, from each one's `(weight, mean, sd)`.

    Examples
    --------
    >>> from streamkde.replay import MARRON_WAND
    >>> claw = MARRON_WAND["claw"]
    >>> round(float(claw.pdf(0.0)), 4), round(float(claw.cdf(0.0)), 4), len(claw.weights)
    (0.5984, 0.5, 6)
    """

    def __init__(self, name: str, components: Iterable[tuple[float, float, float]]) -> None:
        weights, means, sds = np.array(list(components), float).T
        super().__init__(name, _Normals(weights / weights.sum(), means, sds))
        self.weights, self.means, self.sds = weights / weights.sum(), means, sds


# Table 1 of Marron and Wand (1992), "Exact mean integrated squared error", in its order.
_COMPONENTS: dict[str, list[tuple[float, float, float]]] = {
    "gaussian": [(1, 0, 1)],
    "skewed_unimodal": [(1 / 5, 0, 1), (1 / 5, 1 / 2, 2 / 3), (3 / 5, 13 / 12, 5 / 9)],
    "strongly_skewed": [(1 / 8, 3 * ((2 / 3) ** k - 1), (2 / 3) ** k) for k in range(8)],
    "kurtotic_unimodal": [(2 / 3, 0, 1), (1 / 3, 0, 1 / 10)],
    "outlier": [(1 / 10, 0, 1), (9 / 10, 0, 1 / 10)],
    "bimodal": [(1 / 2, -1, 2 / 3), (1 / 2, 1, 2 / 3)],
    "separated_bimodal": [(1 / 2, -3 / 2, 1 / 2), (1 / 2, 3 / 2, 1 / 2)],
    "skewed_bimodal": [(3 / 4, 0, 1), (1 / 4, 3 / 2, 1 / 3)],
    "trimodal": [(9 / 20, -6 / 5, 3 / 5), (9 / 20, 6 / 5, 3 / 5), (1 / 10, 0, 1 / 4)],
    "claw": [(1 / 2, 0, 1), *((1 / 10, k / 2 - 1, 1 / 10) for k in range(5))],
    "double_claw": [
        *((49 / 100, mean, 2 / 3) for mean in (-1, 1)),
        *((1 / 350, (k - 3) / 2, 1 / 100) for k in range(7)),
    ],
    "asymmetric_claw": [
        (1 / 2, 0, 1),
        *((2 ** (1 - k) / 31, k + 1 / 2, 2**-k / 10) for k in range(-2, 3)),
    ],
    "asymmetric_double_claw": [
        *((46 / 100, mean, 2 / 3) for mean in (-1, 1)),
        *((1 / 300, -k / 2, 1 / 100) for k in range(1, 4)),
        *((7 / 300, k / 2, 7 / 100) for k in range(1, 4)),
    ],
    "smooth_comb": [(2 ** (5 - k) / 63, (65 - 96 / 2**k) / 21, 32 / 63 / 2**k) for k in range(6)],
    "discrete_comb": [
        *((2 / 7, (12 * k - 15) / 7, 2 / 7) for k in range(3)),
        *((1 / 21, 2 * k / 7, 1 / 21) for k in range(8, 11)),
    ],
}
MARRON_WAND = {name: NormalMixture(name, parts) for name, parts in _COMPONENTS.items()}
TRUTHS: dict[str, Truth] = {
    **MARRON_WAND,
    "uniform": Truth("uniform", stats.uniform()),
    "lognormal": Truth("lognormal", stats.lognorm(1)),
    "student_t": Truth("student_t", stats.t(3)),
}


def truth_named(truth: Truth | str) -> Truth:
    if isinstance(truth, Truth):
        return truth
    if truth not in TRUTHS:
        raise ValueError(f"unknown truth {truth!r}: choose from {', '.join(TRUTHS)}")
    return TRUTHS[truth]
