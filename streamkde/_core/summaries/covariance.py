"""Co-moments of pairs of features, each over the rows that have both."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabs, log, sqrt

from streamkde._core.base.c_types import Flag, Index, IntVector, Matrix, Pointer, Vector
from streamkde._core.base.exported import (
    State,
    floats,
)
from streamkde._core.base.state import Stateful

NO_PAIRS = cython.declare(Matrix, np.zeros((0, 0)))


def _padded(matrix: Any, size: int) -> Any:
    padded = np.zeros((size, size))
    padded[: matrix.shape[0], : matrix.shape[0]] = matrix
    return padded


@cython.cfunc
@cython.inline
def _is_usable(squares: float) -> Flag:
    """Whether a sum of squares is known, and within the range of a double."""
    return 1e-280 < squares < INFINITY


@cython.cfunc
def whole_pairs(products: Any, weight: float) -> Any:
    """`Covariance.pairs` of rows with no gaps."""
    squares = np.repeat(np.diag(products)[:, None], len(products), axis=1)
    return np.full_like(products, weight), np.zeros_like(products), products, squares


@cython.cfunc
def condition(correlations: Matrix, means: Vector, n: Index) -> None:
    """Give a normal law its first n features, in place. Its means are less the values given.

    With a trace of noise in those, features that repeat one another share their say.
    """
    size: Index = correlations.shape[0]
    i: Index
    j: Index
    k: Index
    for k in range(n):
        variance: float = correlations[k, k] + 1e-13
        for j in range(k + 1, size if variance else 0):
            slope: float = correlations[j, k] / variance
            means[j] -= slope * means[k] if slope else 0.0
            for i in range(k + 1, size):
                correlations[j, i] -= slope * correlations[k, i]


@cython.final
@cython.cclass
class Covariance(Stateful):
    """Welford's recurrence for each pair. The features' own means and variances are kept elsewhere.

    `offsets[j, k]` is the mean of feature j over the rows that also have k, less its mean over
    all. While every row is whole it is 0 and every pair has the same weight, so neither is kept.
    Nor is `squares[j, k]`, the sum of squares of j over those rows. A correlation needs it: with
    the spread of other rows, that of closely related features comes out far too low, or above 1.
    """

    products: Matrix  # below the diagonal, and on it while rows are whole
    squares: Matrix  # NaN if unknown, as after a file of version 1
    weights: Matrix
    offsets: Matrix
    whole: Flag

    factor: Matrix  # Cholesky's, of the correlations of `factored`, with the diagonal inverted
    factored: IntVector
    n_factored: Index  # -1 after a change
    log_determinant: float
    rows: float  # as given to `prepare`
    kept: float  # the share of the correlations that the factor has

    _transient = "factor factored n_factored log_determinant rows kept"

    def __init__(self, features: Index) -> None:
        self.weights = self.offsets = self.squares = NO_PAIRS
        self.wipe(features)

    def _reset_caches(self) -> None:
        self.factor = np.zeros((self.products.shape[0], self.products.shape[0]))
        self.factored = np.zeros(self.products.shape[0], np.intc)
        self.n_factored = -1

    def export(self) -> State:
        state = {"products": np.tril(self.products, 0 if self.whole else -1)}
        if not self.whole:
            state |= {"weights": np.tril(self.weights, -1), "offsets": np.array(self.offsets)}
            state["squares"] = np.array(self.squares)
        return state

    def restore(self, state: State, squares: Any) -> None:
        """The features' own sums of `squares` stand in for a diagonal that was not saved."""
        size: Index = self.products.shape[0]
        self.products = floats(state["products"], size, size)
        self.whole = "weights" not in state
        if self.whole:
            saved = np.diag(self.products)
            np.fill_diagonal(np.asarray(self.products), np.where(saved == 0, squares, saved))
        else:
            self.squares = floats(state.get("squares", np.full((size, size), np.nan)), size, size)
            self.weights = floats(state["weights"], size, size)
            self.offsets = floats(state["offsets"], size, size)

    @cython.cfunc
    def wipe(self, features: Index) -> None:
        self.products = np.zeros((features, features))
        self.whole = True
        self._reset_caches()

    @cython.cfunc
    def widen(self, features: Index, weight: float) -> None:
        if features > self.products.shape[0]:
            if weight > 0.0:
                self.allow_gaps(weight)
                self.weights = _padded(self.weights, features)
                self.offsets = _padded(self.offsets, features)
                self.squares = _padded(self.squares, features)
            else:
                self.whole = True
            self.products = _padded(self.products, features)
            self._reset_caches()

    @cython.cfunc
    def allow_gaps(self, weight: float) -> None:
        if self.whole:
            self.weights, self.offsets, _, self.squares = self.pairs(weight)
            self.whole = False

    @cython.cfunc
    def add(self, deviations: Vector, steps: Vector, weight: float, before: float) -> None:
        """Add a row, or with a negative weight take it out.

        `deviations` are from the features' means before it, NaN where it has no value, and
        `steps` are how far it moves those means.
        """
        self.n_factored = -1
        size: Index = self.products.shape[0]
        j: Index
        k: Index
        for j in range(size):
            if deviations[j] != deviations[j]:
                self.allow_gaps(before)
        if self.whole:
            share: float = weight * before / (before + weight) if before + weight > 0.0 else 0.0
            for j in range(min(size, self.products.shape[1])):
                line: Pointer = cython.address(self.products[j, 0])
                others: Pointer = cython.address(deviations[0])
                scaled: float = deviations[j] * share
                for k in range(j + 1):
                    line[k] += scaled * others[k]
            return
        for j in range(size):
            for k in range(j):
                a: float = deviations[j] - self.offsets[j, k]
                b: float = deviations[k] - self.offsets[k, j]
                if a == a and b == b:
                    held: float = self.weights[j, k] + weight
                    if held <= 1e-9 * fabs(weight):
                        self.weights[j, k] = self.products[j, k] = 0.0
                        self.squares[j, k] = self.squares[k, j] = 0.0
                    else:
                        share = weight * (self.weights[j, k] / held)
                        self.products[j, k] += a * b * share
                        self.squares[j, k] += a * a * share
                        self.squares[k, j] += b * b * share
                        self.offsets[j, k] += a * weight / held
                        self.offsets[k, j] += b * weight / held
                        self.weights[j, k] = held
                self.offsets[j, k] -= steps[j]
                self.offsets[k, j] -= steps[k]
                if self.weights[j, k] == 0.0:
                    self.offsets[j, k] = self.offsets[k, j] = 0.0

    @cython.cfunc
    def add_products(self, products: Matrix) -> None:
        j: Index
        k: Index
        for j in range(products.shape[0]):
            for k in range(j + 1):
                self.products[j, k] += products[j, k]

    @cython.cfunc
    @cython.inline
    def correlation(self, a: Index, b: Index, sd_a: float, sd_b: float, weight: float) -> float:
        """Of two features with these sds, where whole rows have this weight."""
        held: float = weight if self.whole else self.weights[max(a, b), min(a, b)]
        trust: float = 1.0
        if not self.whole and _is_usable(self.squares[a, b]) and _is_usable(self.squares[b, a]):
            # What is left of a spread, once rows have been taken out, may be only rounding.
            sd_a = max(sqrt(self.squares[a, b] / held), 1e-4 * sd_a)
            sd_b = max(sqrt(self.squares[b, a] / held), 1e-4 * sd_b)
            # Two rows always lie on a line, and a few often do.
            trust -= min((2.0 * weight / held / self.rows) ** 2, 1.0) * (1.0 - held / weight)
        value: float = self.products[max(a, b), min(a, b)] / held / sd_a / sd_b
        return trust * min(max(value, -1.0), 1.0) if fabs(value) < 1e300 else 0.0

    @cython.cfunc
    def rescale(self, factor: float) -> None:
        self.n_factored = -1
        products = np.asarray(self.products)
        # Products past the range of a double would never fade.
        products[:] = np.where(np.isfinite(products), products, 0.0) * factor
        if not self.whole:
            np.asarray(self.weights)[:] *= factor
            self.squares = np.where(np.isinf(self.squares), 0.0, self.squares) * factor

    @cython.cfunc
    def pairs(self, weight: float) -> Any:
        """Weights, offsets, products and squares, as full matrices."""
        products = np.tril(self.products) + np.tril(self.products, -1).T
        if self.whole:
            return whole_pairs(products, weight)
        weights = np.tril(self.weights, -1)
        return weights + weights.T, np.array(self.offsets), products, np.array(self.squares)

    @cython.cfunc
    def combine(self, weight: float, theirs: Any, whole: Flag, apart: Any, steps: Any) -> None:
        """Merge in `pairs` of others, whose means lie `apart` and move ours by `steps`."""
        self.n_factored = -1
        weights, offsets, products, squares = self.pairs(weight)
        their_weights, their_offsets, their_products, their_squares = theirs
        with np.errstate(all="ignore"):
            share = np.nan_to_num(their_weights / (weights + their_weights))
            gaps = np.where(share > 0, apart[:, None] + their_offsets - offsets, 0.0)
            added = np.where(weights > 0, gaps * gaps.T * weights * share, 0.0)
            self.products = np.tril(products + their_products + added)
            self.whole = self.whole and whole
            if not self.whole:
                self.weights = np.ascontiguousarray(weights + their_weights)
                self.offsets = np.ascontiguousarray(offsets + gaps * share - steps[:, None])
                added = np.where(weights > 0, gaps * gaps * weights * share, 0.0)
                self.squares = np.ascontiguousarray(squares + their_squares + added)

    @cython.cfunc
    def prepare(
        self, columns: IntVector, sds: Vector, n: Index, weight: float, rows: float
    ) -> None:
        """Factor the correlations of n features, shrunk towards 0 only as far as that needs."""
        same: Flag = n == self.n_factored
        k: Index
        for k in range(n):
            same = same and self.factored[k] == columns[k]
            self.factored[k] = columns[k]
        if same:
            return
        self.rows = rows
        shrink: float = 0.0
        # With gaps, pairs come from different rows and may disagree, so a margin is kept.
        doubt: float = 0.0 if self.whole else min((n / rows) ** 2, 1e-3)
        while True:
            least: float = max(doubt, 1e-11 if self.whole else 0.5 * shrink)
            self.kept = 1.0 - shrink
            if self.try_factoring(sds, n, weight, least) or shrink == 1.0:
                break
            # Too few rows for so many features call for more shrinking than a duplicate does.
            first: float = n / (n + rows) if rows < 2 * n else 50.0 * doubt
            shrink = min(max(1e-6, 4.0 * shrink, first), 1.0)
        self.n_factored = n

    @cython.cfunc
    def try_factoring(self, sds: Vector, n: Index, weight: float, least: float) -> Flag:
        self.log_determinant = 0.0
        determinant: float = 1.0
        j: Index
        k: Index
        m: Index
        for j in range(n):
            left: float = 1.0
            for k in range(j):
                value: float = self.kept * self.correlation(
                    self.factored[j], self.factored[k], sds[j], sds[k], weight
                )
                for m in range(k):
                    value -= self.factor[j, m] * self.factor[k, m]
                self.factor[j, k] = value * self.factor[k, k]
                left -= self.factor[j, k] ** 2
            if left < least:
                return False
            self.factor[j, j] = 1.0 / sqrt(left)
            determinant *= left
            if determinant < 1e-200:
                self.log_determinant += log(determinant)
                determinant = 1.0
        self.log_determinant += log(determinant)
        return True

    @cython.cfunc
    def add_falloff(self, scores: Pointer, features: Index, n: Index, logs: Pointer) -> None:
        """Add the joint log density of n rows, less that of independent features at their means.

        `scores` has their standard scores, feature by feature, and is used up.
        """
        i: Index
        j: Index
        k: Index
        for i in range(n):
            logs[i] -= 0.5 * self.log_determinant
        for j in range(features):
            own: Pointer = scores + j * n
            for k in range(0, j - 1, 2):
                share: float = self.factor[j, k]
                other: float = self.factor[j, k + 1]
                for i in range(n):
                    own[i] -= share * scores[k * n + i] + other * scores[k * n + n + i]
            if j & 1:
                share = self.factor[j, j - 1]
                for i in range(n):
                    own[i] -= share * scores[j * n - n + i]
            share = self.factor[j, j]
            for i in range(n):
                own[i] *= share
                logs[i] -= 0.5 * own[i] * own[i]

    @cython.cfunc
    def root(self) -> Any:
        """The last factor as a plain lower triangle."""
        factor = np.asarray(self.factor)[: self.n_factored, : self.n_factored]
        return np.tril(factor, -1) + np.diag(1.0 / np.diag(factor))
