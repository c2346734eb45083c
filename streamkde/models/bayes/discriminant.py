"""Normal class densities with one covariance, whose logarithms differ by a plane."""

from __future__ import annotations

from typing import Any

import numpy as np


def discriminant(values: Any, weights: Any, classes: Any, groups: int) -> Any:
    """For each class, a constant and a slope along each line of `values`.

    The weights count rows. A missing value stands at its feature's mean.
    """
    if np.isnan(centre := values @ weights / weights.sum()).any():
        shown = values == values
        centre = np.where(shown, values, 0.0) @ weights / (shown @ weights)
        values = np.where(shown, values, centre[:, None])
    values = values - centre[:, None]
    weighted = values * weights
    totals = np.bincount(classes, weights, groups)
    places = classes + groups * np.arange(len(values))[:, None]
    sums = np.bincount(places.ravel(), weighted.ravel(), groups * len(values))
    means = sums.reshape(-1, groups) / (totals + 1e-9)
    squares = weighted @ values.T
    within = squares - (means * totals) @ means.T
    n = totals.sum()
    freedom = max(n - np.count_nonzero(totals), 0.0)
    # So many rows more are taken to have shown no correlation.
    leaning = 0.5 * len(values)
    variances = (within.diagonal() + squares.diagonal() / n) / (freedom + 1) + 1e-9
    covariance = (within + leaning * np.diag(variances)) / (freedom + leaning)
    slopes = np.linalg.solve(covariance, means)
    return np.vstack([-0.5 * (slopes * means).sum(axis=0) - centre @ slopes, slopes])
