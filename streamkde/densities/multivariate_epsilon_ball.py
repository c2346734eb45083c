"""The share of the rows within a distance, over the volume of that ball."""

from __future__ import annotations

from typing import Any

from river.proba.base import MultivariateContinuousDistribution

from streamkde._core.base.hints import (
    Features,
)
from streamkde._core.base.inputs import positive
from streamkde._core.estimates.given_kernels import FixedKernels
from streamkde._core.estimates.ruled_kernels import RuledKernels
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.description import Traits
from streamkde._core.learners.multivariate import Multivariate
from streamkde._core.maths.kernels import kernel_named
from streamkde._display.notebook import as_html
from streamkde.densities.histogram import slice_of


class MultivariateEpsilonBall(Multivariate, MultivariateContinuousDistribution):
    """A density from how many rows lie near a point.

    With n rows, it is the number within ε of x, over n times the volume of that ball.

    Parameters
    ----------
    epsilon
        The Euclidean radius, in the data's units. By default the ball is an ellipsoid whose axes
        follow each feature's spread and shrink like n^(-1/(d+4)).
    window
        Remember only the last so many rows, or a span such as "24h".
    half_life
        Halve a row's weight after so many more, or after a span.
    seed
        Makes the draws of `sample` repeatable.

    Examples
    --------
    >>> import streamkde as sk
    >>> ball = sk.MultivariateEpsilonBall(epsilon=1.0)
    >>> ball.update_many({"a": [0.0, 0.6, 3.0, 4.0], "b": [0.0, 0.8, 3.0, 4.0]})
    >>> ball.fraction({"a": 0.0, "b": 0.0}), round(ball.pdf({"a": 0.0, "b": 0.0}), 4)
    (0.5, 0.1592)
    """

    _traits = Traits("density", "row", ("current_epsilon",), lacks=("modes",))
    _repr_html_ = as_html

    def __init__(
        self,
        epsilon: float | None = None,
        *,
        window: Window = None,
        half_life: HalfLife = None,
        seed: int | None = None,
    ) -> None:
        flat = kernel_named("rectangular")
        if epsilon is None:
            self._start(RuledKernels(flat, True, "silverman"), window, half_life, seed)
        else:
            radius = positive(epsilon, "epsilon")
            self._start(FixedKernels(flat, True, radius), window, half_life, seed)
        self.epsilon = epsilon

    @property
    def current_epsilon(self) -> Any:
        """The radius, or for an automatic one the half-axis along each feature."""
        rows: Any = self._rows
        return rows.lengths() if self.epsilon is None else self.epsilon

    def fraction(self, x: Features) -> float:
        """The share of the rows within the ball around the row x."""
        rows: Any = self._rows
        return float(rows.share_within(x))

    def _margin(self, name: Any, low: float, high: float) -> float:
        return 1.25 * self.current_scales[name]

    def _given(self, known: dict[Any, float], rest: list[Any]) -> Any:
        return slice_of(self, known, rest)
