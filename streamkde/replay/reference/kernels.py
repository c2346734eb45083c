"""The kernels as the textbook writes them, with their constants found by quadrature."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np
from numpy.polynomial import Polynomial
from scipy import special

from streamkde.replay.streams import Floats

Curve = Callable[[Floats], Floats]
LOG_TWO_PI = float(np.log(2 * np.pi))


@dataclass(frozen=True, eq=False)
class TextbookKernel:
    shape: Curve  # K(u) for 0 <= u <= 1, or for any u where it reaches further
    area: Curve  # the integral of K from 0 to u
    reach: float = 1.0  # beyond which there is no mass, or under 1e-15 of it
    log_tail: Curve | None = None  # log K(u), where K underflows before it ends

    def pdf(self, u: Floats) -> Floats:
        if self.reach > 1:
            return self.shape(u)
        u = np.abs(u)
        return self.shape(np.minimum(u, 1)) * (u <= 1)

    def log_pdf(self, u: Floats) -> Floats:
        return self.log_tail(np.abs(u)) if self.log_tail else np.log(self.pdf(u))

    def cdf(self, u: Floats) -> Floats:
        return 0.5 + np.sign(u) * self.area(np.minimum(np.abs(u), self.reach))

    @lru_cache(maxsize=64)  # noqa: B019 (see `moment`)
    def _lengths(self, dimensions: int) -> tuple[Floats, Floats]:
        """The share of the spherical kernel within each of many lengths, and those lengths."""
        edges = np.linspace(0, 1 if self.reach == 1 else 2 * (dimensions + self.reach), 2049)
        middles = (edges[1:] + edges[:-1]) / 2
        shares = special.softmax((dimensions - 1) * np.log(middles) + self.log_pdf(middles))
        return np.append(0, shares.cumsum()), edges

    def draw(self, n: int, dimensions: int, rng: np.random.Generator) -> Floats:
        """From the spherical kernel: a length and a direction."""
        if self is KERNELS["gaussian"]:
            return rng.normal(size=(n, dimensions))
        lengths = np.interp(rng.random((n, 1)), *self._lengths(dimensions))
        directions = rng.normal(size=(n, dimensions))
        return np.asarray(lengths * directions / np.linalg.norm(directions, axis=1, keepdims=True))

    @cache  # noqa: B019 (the eight kernels live as long as the module)
    def moment(self, order: int, power: int = 1) -> float:
        """The integral of u^order K(u)^power over the positive half-line."""
        top = 1 if self.reach == 1 else 2 * (order + self.reach)
        u, weights = special.roots_sh_legendre(256)
        return float(
            top * weights @ np.exp(order * np.log(top * u) + power * self.log_pdf(top * u))
        )

    @cached_property
    def canonical(self) -> float:
        """The bandwidth that smooths as much as a Gaussian's of 1 (Marron and Nolan)."""
        return float((np.sqrt(np.pi) * self.moment(0, 2) / self.moment(2) ** 2) ** 0.2)


def _parabolic(peak: float, power: int) -> TextbookKernel:
    polynomial = peak * Polynomial([1, 0, -1]) ** power
    return TextbookKernel(lambda u: peak * (1 - u * u) ** power, polynomial.integ())


KERNELS = {
    "gaussian": TextbookKernel(
        lambda u: np.exp(-0.5 * (u * u + LOG_TWO_PI)),
        lambda u: special.ndtr(u) - 0.5,
        8.2,
        lambda u: -0.5 * (u * u + LOG_TWO_PI),
    ),
    "laplace": TextbookKernel(
        lambda u: np.exp(-np.abs(u)) / 2,
        lambda u: (1 - np.exp(-u)) / 2,
        35,
        lambda u: -u - np.log(2),
    ),
    "rectangular": _parabolic(1 / 2, 0),
    "triangular": TextbookKernel(lambda u: 1 - u, lambda u: u - u * u / 2),
    "epanechnikov": _parabolic(3 / 4, 1),
    "biweight": _parabolic(15 / 16, 2),
    "triweight": _parabolic(35 / 32, 3),
    "cosine": TextbookKernel(
        lambda u: np.pi / 4 * np.cos(np.pi * u / 2), lambda u: np.sin(np.pi * u / 2) / 2
    ),
}
