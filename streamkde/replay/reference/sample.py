"""The remembered values of one variable, sorted, for the references and the rules to read."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamkde.replay.reference.remembering import Held
from streamkde.replay.streams import Floats


def edge_slack(x: Floats, width: Floats | float) -> Floats:
    """A reading counts as on an edge that it misses only by the rounding of decimals."""
    return 3.4e-16 * (np.abs(x) + width)


def stand_in_width(value: float) -> float:
    """The width of one repeated value, which has no scale but its own size."""
    return (abs(value) or 1.0) / 2**36


def evenly(values: NDArray[Any], most: int) -> NDArray[Any]:
    """At most so many of the values, evenly spaced from the first to the last."""
    if len(values) <= most:
        return values
    return values.take(np.linspace(0, len(values) - 1, most).astype(np.intp))


def log_mean(logs: Floats, shares: Floats) -> float:
    """The logarithm of the weighted sum of their exponentials. SciPy's takes ten times as long."""
    top = float(logs.max())
    return top + float(np.log(shares @ np.exp(logs - top))) if np.isfinite(top) else top


def centred(x: Floats, shares: Floats) -> tuple[float, float, float]:
    """A value near the mean, the mean's offset from it, and the root mean square deviation.

    Apart, the first two keep the digits of a spread of 0.001 around 1e9.
    """
    anchor = float(x[np.argmax(shares)])
    offset = float(shares @ (x - anchor))
    deviations = x - anchor - offset
    size = float(np.abs(deviations).max())
    return anchor, offset, size and size * float(np.sqrt(shares @ (deviations / size) ** 2))


@dataclass(frozen=True)
class SortedReadings:
    """Distinct ascending values, each with its share of the weight and its number of readings."""

    values: Floats
    shares: Floats
    repeats: Floats
    n: float  # effective readings

    @classmethod
    def of(cls, column: Floats, held: Held) -> SortedReadings:
        x = column[held.rows]
        if held.weights.min() == held.weights.max():
            values, repeats = np.unique(x, return_counts=True)
            return cls(values, repeats / len(x), repeats.astype(float), len(x))
        values, places, repeats = np.unique(x, return_inverse=True, return_counts=True)
        shares = np.bincount(places, held.shares).astype(float)
        return cls(values, shares, repeats.astype(float), held.effective_n)

    def regrouped(self, values: Floats) -> SortedReadings:
        """With each value moved to one of these, and those that meet joined."""
        values, places = np.unique(values, return_inverse=True)
        shares, repeats = (np.bincount(places, each) for each in (self.shares, self.repeats))
        return SortedReadings(values, shares.astype(float), repeats.astype(float), self.n)

    @cached_property
    def running(self) -> Floats:
        """The share below each value, and then 1."""
        sums = np.concatenate([[0.0], np.cumsum(self.shares, dtype=np.longdouble)])
        return sums.astype(float)

    def share_within(self, low: Floats, high: Floats) -> Floats:
        """The share in each closed interval."""
        return self.cdf(high) - self.running[np.searchsorted(self.values, low)]

    def cdf(self, x: Floats) -> Floats:
        return self.running[np.searchsorted(self.values, x, "right")]

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        """Ascending."""
        return np.repeat(self.values, rng.multinomial(n, self.shares / self.shares.sum()))

    def value_at(self, share: Floats) -> Floats:
        """The first value by which this share is reached."""
        return self.values[np.searchsorted(self.running[1:-1], share)]
