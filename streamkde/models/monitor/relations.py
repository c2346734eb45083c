"""What each column should read, given the others."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import NAN

from streamkde._core.base.c_types import Index, Matrix, Vector
from streamkde._core.base.exported import (
    State,
    export_fields,
    floats,
    restore_amounts,
)
from streamkde._core.base.state import Stateful

MOST_COLUMNS = cython.declare(cython.Py_ssize_t, 32)
FEWEST_ROWS = 100
# A column is held to the others only if they explain this share of its variance.
EXPLAINED = 0.8
AMOUNTS = {"offered": "offered", "rows": "rows", "next_fit": "next_fit"}


@cython.final
@cython.cclass
class Relations(Stateful):
    """A normal density of the calm rows, and from it each column's regression on the rest."""

    density: Any
    offered: Index
    rows: Index
    next_fit: Index
    means: Vector
    weights: Matrix  # line j, times the deviations, is column j's residual in its own sds
    errors: Vector  # those sds; NaN for a column that is not held to the others

    def __init__(self) -> None:
        # It brings in SciPy, which a sensor of one column need not wait for.
        from streamkde.densities.multivariate_gaussian import MultivariateGaussian

        self.density, self.next_fit = MultivariateGaussian(), FEWEST_ROWS
        self.means = self.errors = np.zeros(0)
        self.weights = np.zeros((0, 0))

    def export(self) -> State:
        fitted = {key: np.array(getattr(self, key)) for key in ("means", "weights", "errors")}
        return export_fields(self, AMOUNTS) | fitted | {"density": self.density._export()}

    def restore(self, state: State) -> None:
        restore_amounts(self, AMOUNTS, state)
        self.density._restore(state["density"])
        self.means = floats(state["means"], None)
        size = self.means.shape[0]
        self.weights, self.errors = (
            floats(state["weights"], size, size),
            floats(state["errors"], size),
        )

    @cython.cfunc
    def residual(self, column: Index, signals: Vector) -> float:
        if column >= self.errors.shape[0] or self.errors[column] != self.errors[column]:
            return NAN
        found: float = 0.0
        j: Index
        for j in range(self.means.shape[0]):
            if self.weights[column, j] != 0.0:
                found += self.weights[column, j] * (signals[j] - self.means[j])
        return found if -1e300 < found < 1e300 else NAN

    @cython.cfunc
    def learn(self, signals: Vector) -> None:
        # Once they are many, a sample of the rows will do.
        self.offered += 1
        if self.rows > 10 * FEWEST_ROWS and self.offered % 7:
            return
        self.density.update({j: signals[j] for j in range(min(signals.shape[0], MOST_COLUMNS))})
        self.rows += 1
        if self.rows >= self.next_fit:
            self.next_fit = self.rows + self.rows // 4
            self.fit()

    def fit(self) -> None:
        pairs, means = self.density.covariance, self.density.mu
        size = max(pairs, default=-1) + 1
        shown = [j for j in sorted(pairs) if 0 < pairs[j][j] < np.inf]
        self.means = np.array([means.get(j, 0.0) for j in range(size)])
        weights, errors = np.zeros((size, size)), np.full(size, NAN)
        if len(shown) > 1:
            sds = np.sqrt([pairs[j][j] for j in shown])
            with np.errstate(all="ignore"):
                correlations = (
                    np.array([[pairs[j][k] for k in shown] for j in shown]) / sds / sds[:, None]
                )
            # No relation is trusted beyond what so few rows can show, or to its last digits.
            ridge = max(len(shown) / float(self.rows), 0.01) ** 2
            values, axes = np.linalg.eigh(np.nan_to_num(correlations).clip(-1, 1))
            precision = (axes / (np.maximum(values, 0.0) + ridge)) @ axes.T
            left = 1.0 / np.diag(precision)
            weights[np.ix_(shown, shown)] = precision * np.sqrt(left)[:, None] / sds
            errors[shown] = np.where(left < 1 - EXPLAINED, np.sqrt(left) * sds, NAN)
        self.weights, self.errors = weights, errors

    def partner(self, column: int) -> int:
        """The column that has the most say in this one's regression."""
        variances = self.density.var
        says = np.abs(np.asarray(self.weights)[column]) * np.sqrt(
            [variances.get(j, 0.0) for j in range(self.means.shape[0])]
        )
        says[column] = -1.0
        return int(says.argmax())
