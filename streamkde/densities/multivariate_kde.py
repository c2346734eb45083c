"""The kernel density estimate of several features."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from river.proba.base import MultivariateContinuousDistribution

from streamkde._core.base.hints import (
    Readings,
)
from streamkde._core.base.inputs import number_array, positive
from streamkde._core.estimates.conditional import gaussian_neighbours, heaviest, pour
from streamkde._core.estimates.correlated import CorrelatedKernels
from streamkde._core.estimates.given_kernels import FixedKernels, MatrixKernels
from streamkde._core.estimates.ruled_kernels import RuledKernels
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.description import Traits
from streamkde._core.learners.multivariate import Multivariate
from streamkde._core.maths.bandwidth import check_rule
from streamkde._core.maths.kernels import kernel_named
from streamkde._core.maths.plane import gaussian_grid
from streamkde._display.notebook import as_html
from streamkde.densities.histogram import slice_of
from streamkde.densities.kde import KDE


def _summary(kernel: Any, bandwidth: Any, form: Any, features: Any) -> Any:
    if form not in ("product", "spherical"):
        raise ValueError(f'form must be "product" or "spherical", not {form!r}')
    settings = kernel_named(kernel), form == "spherical"
    if isinstance(bandwidth, str):
        if (bandwidth, kernel) == ("auto", "gaussian"):
            return CorrelatedKernels(settings[0])
        return RuledKernels(*settings, check_rule(bandwidth))
    if isinstance(bandwidth, Mapping):
        widths = {name: positive(h, f"the bandwidth of {name!r}") for name, h in bandwidth.items()}
        return FixedKernels(*settings, widths)
    if not np.iterable(bandwidth):
        return FixedKernels(*settings, positive(bandwidth, "bandwidth"))
    return MatrixKernels(*settings, number_array(bandwidth, "the bandwidth matrix"), features)


class MultivariateKDE(Multivariate, MultivariateContinuousDistribution):
    """A smooth joint density of several features, and the one to try first for rows.

    With kernel K and bandwidth matrix H, it is the sum of K(H⁻¹(x - xᵢ)) / (n |det H|) over the n
    remembered rows xᵢ.

    Parameters
    ----------
    kernel
        Any of `KDE`'s kernels.
    bandwidth
        "auto" follows the features' spreads and, with the Gaussian kernel, their correlations.
        "isj", "silverman", "scott" and "sj" follow the spreads alone. Or give, in the data's units,
        a number, a dict by feature or an invertible matrix H.
    form
        "product" multiplies the kernel over the features; "spherical" applies it to the distance.
    features
        The names of the rows of H, and of the columns of an array.
    exact
        Keep every row. Otherwise, with no forgetting and no matrix, rows are joined into cells
        once there are tens of thousands.
    window
        Remember only the last so many rows, or a span such as "24h".
    half_life
        Halve a row's weight after so many more, or after a span.
    seed
        Makes the draws of `sample` repeatable.

    Examples
    --------
    >>> import streamkde as sk
    >>> density = sk.MultivariateKDE("epanechnikov", bandwidth={"a": 1.0, "b": 10.0})
    >>> density.update_many([{"a": 0.0, "b": 0.0}, {"a": 5.0, "b": 50.0}])
    >>> round(density.pdf({"a": 0.0, "b": 0.0}), 6), round(density.pdf({"a": 0.0}), 6)
    (0.028125, 0.375)
    """

    _traits = Traits("density", "row", ("current_bandwidth",), lacks=("modes",))
    _repr_html_ = as_html

    def __init__(
        self,
        kernel: str = "gaussian",
        bandwidth: str | float | Mapping[Any, float] | Readings = "auto",
        form: str = "product",
        features: Sequence[Hashable] | None = None,
        *,
        exact: bool = False,
        window: Window = None,
        half_life: HalfLife = None,
        seed: int | None = None,
    ) -> None:
        rows = _summary(kernel, bandwidth, form, features)
        keeps_rows = exact or isinstance(rows, MatrixKernels)
        rows.condenses = window is None and half_life is None and not keeps_rows
        self._start(rows, window, half_life, seed)
        self.exact = exact
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.form = form
        self.features = None if features is None else list(features)

    @property
    def current_bandwidth(self) -> Any:
        """The bandwidth of each feature, or the matrix if one was given."""
        rows: Any = self._rows
        return self.bandwidth if isinstance(rows, MatrixKernels) else rows.lengths()

    def _given(self, known: dict[Any, float], rest: list[Any]) -> Any:
        """Another kernel estimate, with each row weighed by how near it is to what is known."""
        rows: Any = self._rows
        weights, values = rows.whole_rows()
        n, order = len(known), [rows.columns[name] for name in [*known, *rest]]
        root, point = rows.kernel_root(order), list(known.values())
        if self.kernel == "gaussian":
            uneven = None if rows.total == rows.square == len(weights) else weights
            weights, centres = gaussian_neighbours(uneven, [values[j] for j in order], point, root)
        elif self.form == "product" and not isinstance(rows, MatrixKernels):
            gaps = np.array(point)[:, None] - values[order[:n]]
            heights = rows.kernel.density(gaps / np.diag(root)[:n, None])
            weights, centres = heaviest(weights * heights.prod(axis=0), values[order[n:]])
        else:
            return slice_of(self, known, rest)
        matrix = root[n:, n:]
        if not len(weights):
            raise ValueError(f"the density is 0 at {known}, so nothing follows from it")
        if len(rest) == 1:
            found: Any = KDE(self.kernel, float(matrix[0, 0]), seed=self.seed)
            if pour(found._estimate, centres[0], weights):
                return found
        else:
            widths = dict(zip(rest, np.diag(matrix).tolist(), strict=True))
            widths = matrix if np.tril(matrix, -1).any() else widths
            found = MultivariateKDE(self.kernel, widths, features=rest, seed=self.seed)
        found.update_many(centres.T, weights)
        return found

    def _extents(self, names: list[Any]) -> list[tuple[float, float]]:
        rows: Any = self._rows
        columns = [rows.columns[name] for name in names]
        weights, values = rows.whole_rows()
        reaches = 3 * np.hypot.reduce(rows.kernel_matrix()[columns], axis=1)
        # The rows' own range, but not out to a few that lie far beyond the rest.
        typical = values[columns, :: len(weights) // 500 + 1]
        low, high = np.quantile(typical, [0.01, 0.99], axis=1)
        least = np.maximum(values[columns].min(axis=1), low - (high - low)) - reaches
        most = np.minimum(values[columns].max(axis=1), high + (high - low)) + reaches
        return list(zip(least.tolist(), most.tolist(), strict=True))

    def _heights(self, names: list[Any], xs: Any, ys: Any) -> Any:
        rows: Any = self._rows
        if self.kernel == "gaussian":
            columns = [rows.columns[name] for name in names]
            (weights, values), root = rows.whole_rows(), rows.kernel_root(columns)
            if (heights := gaussian_grid(xs, ys, values[columns], weights, root)) is not None:
                return heights
        return super()._heights(names, xs, ys)
