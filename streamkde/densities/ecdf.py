"""The empirical distribution function."""

from __future__ import annotations

import math
from typing import Any, NoReturn

from river.proba.base import ContinuousDistribution

from streamkde._core.estimates.empirical import EmpiricalEstimate
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.description import Traits
from streamkde._core.learners.univariate import Univariate
from streamkde._display.notebook import as_html


class ECDF(Univariate, ContinuousDistribution):
    """The exact distribution function and quantiles of the remembered readings. It has no density.

    Parameters
    ----------
    window
        Remember only the last so many readings, or a span such as "24h".
    half_life
        Halve a reading's weight after so many more, or after a span.
    seed
        Makes the draws of `sample` repeatable.

    Examples
    --------
    >>> import streamkde as sk
    >>> ecdf = sk.ECDF()
    >>> ecdf.update_many(range(1, 201))
    >>> ecdf.cdf(50), ecdf.quantile(0.9)
    (0.25, 180.0)
    >>> round(ecdf.band(0.05), 3)
    0.096
    """

    _traits = Traits("density", "number", lacks=("pdf", "modes", "hdr"))
    _repr_html_ = as_html

    def __init__(
        self, *, window: Window = None, half_life: HalfLife = None, seed: int | None = None
    ) -> None:
        self._start(EmpiricalEstimate(0.0), window, half_life, seed)

    def band(self, alpha: float = 0.05) -> float:
        """How far the true distribution can be from `cdf`, anywhere, but for a chance of `alpha`.

        This is the Dvoretzky-Kiefer-Wolfowitz half-width, for independent readings.
        """
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must be between 0 and 1, not {alpha!r}")
        n = self._chosen().effective_size()
        return math.sqrt(math.log(2 / alpha) / (2 * n)) if n else math.inf

    def pdf(self, x: Any = None) -> NoReturn:
        """Not available: a step function has no density."""
        raise NotImplementedError(
            "an ECDF has no density, and so no modes: use cdf and quantile, or a KDE"
        )

    __call__ = log_pdf = modes = peaks = pdf

    @property
    def mode(self) -> NoReturn:
        """Not available, as there is no density."""
        self.pdf()
