"""The kernel density estimate."""

from __future__ import annotations

import numpy as np
from river.proba.base import ContinuousDistribution

from streamkde._core.estimates.local_width import LocalWidth
from streamkde._core.estimates.single_width import SingleWidth
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.description import Traits
from streamkde._core.learners.univariate import Univariate
from streamkde._display.notebook import as_html


class KDE(Univariate, ContinuousDistribution):
    """A smooth density of any shape, and the one to try first.

    This is a kernel density estimate: each reading adds a small bump, whose shape is the kernel and
    whose width is the bandwidth. It needs no range, and takes constant time and memory.

    Parameters
    ----------
    kernel
        "gaussian", "laplace", "rectangular", "triangular", "epanechnikov", "biweight",
        "triweight" or "cosine".
    bandwidth
        "auto" chooses a width from place to place, and finds point masses and hard edges. For one
        width throughout, give a number in the data's units, or a rule that follows the stream:
        "isj" (improved Sheather-Jones, guarded against ties and outliers), "silverman", "scott" or
        "sj".
    bounds
        `(low, high)`, either of which may be None. Mass is reflected at the ends, and a reading
        outside them is refused.
    period
        For readings on a circle, such as 360 for a wind direction. The domain is [0, period).
    exact
        Keep every reading and sum over them, instead of over bins.
    window
        Remember only the last so many readings, or a span such as "24h".
    half_life
        Halve a reading's weight after so many more, or after a span.
    seed
        Makes the draws of `sample` repeatable.

    Examples
    --------
    >>> import numpy as np
    >>> import streamkde as sk
    >>> rng = np.random.default_rng(0)
    >>> kde = sk.KDE()
    >>> for x in rng.normal(rng.choice([20, 80], 5000), 2):
    ...     kde.update(x)
    >>> [round(peak) for peak in kde.peaks()]
    [20, 80]
    >>> round(kde.cdf(50), 1)
    0.5
    """

    _traits = Traits("density", "number", ("current_bandwidth",))
    _repr_html_ = as_html

    def __init__(
        self,
        kernel: str = "gaussian",
        bandwidth: float | str = "auto",
        bounds: tuple[float | None, float | None] | None = None,
        period: float | None = None,
        exact: bool = False,
        *,
        window: Window = None,
        half_life: HalfLife = None,
        seed: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.bounds = bounds
        self.period = period
        self.exact = exact
        kind = LocalWidth if isinstance(bandwidth, str) and bandwidth == "auto" else SingleWidth
        self._start(kind(kernel, bandwidth, bounds, period, exact), window, half_life, seed)

    @property
    def current_bandwidth(self) -> float:
        """The bandwidth in use, in the data's units. A rule's is NaN before the first reading.

        With "auto" it is the width in the bulk, stated as the plain bandwidth that is as noisy.
        Lumps of repeated values can be drawn narrower than it.
        """
        return float(self._setting())

    @property
    def point_masses(self) -> dict[float, float]:
        """The values that keep their mass in place, such as 0 in rainfall, with their shares."""
        values = self._chosen().steps() if self.n_samples else np.zeros(0)
        shares = self.cdf(values) - self.cdf(np.nextafter(values, -np.inf))
        return {
            x: share
            for x, share in zip(values.tolist(), shares.tolist(), strict=True)
            if share > 1e-12
        }
