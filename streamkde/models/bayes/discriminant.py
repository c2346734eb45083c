"""Normal class densities with one covariance, whose logarithms differ by a plane."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import sqrt

from streamkde._core.base.c_types import Index, IntVector, Matrix, Pointer, Vector
from streamkde._core.base.vectors import dot


@cython.cfunc
def _centre(values: Pointer, weights: Pointer, n: Index, total: float) -> float:
    """Take the mean from each value, and return it. A missing value stands at the mean."""
    mean: float = dot(values, weights, n) / total
    i: Index
    if mean != mean:
        mean = total = 0.0
        for i in range(n):
            mean += values[i] * weights[i] if values[i] == values[i] else 0.0
            total += weights[i] if values[i] == values[i] else 0.0
        mean = mean / total if total > 0.0 else 0.0
    for i in range(n):
        values[i] = values[i] - mean if values[i] == values[i] else 0.0
    return mean


@cython.cfunc
def discriminant(values: Matrix, weights: Vector, classes: IntVector, groups: Index) -> Any:
    """For each class, a constant and a slope along each line of `values`, which are used up.

    The weights count rows.
    """
    size: Index = values.shape[0]
    n: Index = min(values.shape[1], weights.shape[0])
    totals: Vector = np.zeros(groups)
    roots: Vector = np.empty(n)
    total: float = 0.0
    freedom: float = 0.0
    i: Index
    j: Index
    k: Index
    group: Index
    for i in range(n):
        freedom -= totals[classes[i]] == 0.0
        totals[classes[i]] += weights[i]
        total += weights[i]
        roots[i] = sqrt(weights[i])
    freedom = max(total + freedom, 0.0)
    centres: Vector = np.empty(size)
    means: Matrix = np.zeros((size, groups))
    root: Pointer = cython.address(roots[0])
    for j in range(size):
        line: Pointer = cython.address(values[j, 0])
        sums: Pointer = cython.address(means[j, 0])
        centres[j] = _centre(line, cython.address(weights[0]), n, total)
        for i in range(n):
            line[i] *= root[i]
        for i in range(n):
            sums[classes[i]] += line[i] * root[i]
        for group in range(groups):
            sums[group] /= totals[group] + 1e-9

    rooted, class_means = np.asarray(values), np.asarray(means)
    covariance = rooted @ rooted.T
    matrix: Matrix = covariance
    between: Matrix = (class_means * np.asarray(totals)) @ class_means.T
    # So many rows more are taken to have shown no correlation.
    leaning: float = 0.5 * size
    for j in range(size):
        variance: float = (matrix[j, j] - between[j, j] + matrix[j, j] / total) / (freedom + 1.0)
        for k in range(size):
            matrix[j, k] = (matrix[j, k] - between[j, k]) / (freedom + leaning)
        matrix[j, j] += leaning * (variance + 1e-9) / (freedom + leaning)
    found = np.zeros((size + 1, groups))
    found[1:] = np.linalg.solve(covariance, class_means)
    plane: Matrix = found
    for j in range(size):
        for group in range(groups):
            plane[0, group] -= plane[j + 1, group] * (0.5 * means[j, group] + centres[j])
    return found
