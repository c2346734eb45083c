"""The normal density of several features."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import NAN
from river.proba.base import MultivariateContinuousDistribution

from streamkde._core.base.c_types import Flag, Index, IntVector, Matrix, Pointer, Vector
from streamkde._core.base.exported import (
    State,
    require,
)
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.estimates.marginals import Marginals
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.description import Traits
from streamkde._core.learners.multivariate import Multivariate
from streamkde._core.summaries.base import Summary
from streamkde._core.summaries.covariance import Covariance
from streamkde._core.summaries.moments import Moments
from streamkde._display.notebook import as_html
from streamkde.densities.gaussian import Gaussian, NormalEstimate


@cython.final
@cython.cclass
class CorrelatedNormals(Marginals):
    """Independent normal densities, and the correction that their correlations make."""

    covariances: list[Covariance]
    varying: IntVector
    first: Vector  # working values, one a feature
    second: Vector

    _transient = "varying first second"

    def __init__(self) -> None:
        super().__init__(NormalEstimate(), {})
        self.most_features = 2000
        self.covariances = []
        self._reset_caches()

    def _reset_caches(self) -> None:
        super()._reset_caches()
        self.reset_work()

    def export(self, window: Any) -> State:
        return super().export(window) | {"covariances": [one.export() for one in self.covariances]}

    def restore(self, state: State) -> None:
        square = (len(state["features"]),) * 2
        shapes = [np.shape(one["products"]) for one in state["covariances"]]
        require(shapes == [square] * len(state["classes"]), "the size of the covariances")
        super().restore(state)
        for one, saved in zip(self.covariances, state["covariances"], strict=True):
            one.restore(saved)

    @cython.cfunc
    def reset_work(self) -> None:
        self.varying = np.zeros(len(self.names) + 1, np.intc)
        self.first = np.zeros(len(self.names) + 1)
        self.second = np.zeros(len(self.names) + 1)

    @cython.cfunc
    @cython.inline
    def normal(self, column: Index, group: Index) -> NormalEstimate:
        return cython.cast(NormalEstimate, self.cell(column, group), typecheck=True)

    @cython.cfunc
    def reshape(self) -> None:
        Marginals.reshape(self)
        self.covariances += [Covariance() for _ in self.labels[len(self.covariances) :]]
        group: Index
        covariance: Covariance
        for group, covariance in enumerate(self.covariances):
            covariance.widen(len(self.names), self.group_weights[group])
        self.reset_work()

    @cython.cfunc
    def count_row(self, sign: Index, w: float, g: float) -> None:
        weight: float = sign * w * g
        j: Index
        for j in range(len(self.names)):
            moments: Moments = self.normal(j, self.group).moments
            self.first[j] = self.row[j] - moments.mean - moments.residue
            self.second[j] = 0.0
            if self.row[j] == self.row[j] and moments.count + sign > 0:
                self.second[j] = self.first[j] * (weight / (moments.weight + weight))
        before: float = self.group_weights[self.group]
        Marginals.count_row(self, sign, w, g)
        covariance: Covariance = self.covariances[self.group]
        if self.group_counts[self.group] == 0:
            covariance.wipe(len(self.names))
        else:
            covariance.add(self.first, self.second, weight, before)

    @cython.cfunc
    def means(self, group: Index) -> Any:
        """Each feature's mean, the residue of that mean, and its weight."""
        table = [self.normal(j, group).moments for j in range(len(self.names))]
        return np.array([[m.mean, m.residue, m.weight] for m in table]).reshape(-1, 3).T

    @cython.cfunc
    def join(self, group: Index, pairs: Any, whole: Flag, their_means: Any) -> None:
        """Merge in the co-moments of other rows, before the features' own moments take them."""
        mean, residue, weight = self.means(group)
        apart = (their_means[0] - mean) + (their_means[1] - residue)
        steps = apart * their_means[2] / np.maximum(weight + their_means[2], 1e-300)
        covariance: Covariance = self.covariances[group]
        covariance.combine(self.group_weights[group], pairs, whole, apart, steps)

    @cython.cfunc
    def learn_block(self, block: Matrix, groups: IntVector, n: Index, coming: Index) -> Flag:
        values = np.asarray(block)[: len(self.names), :n]
        if len(self.labels) > n // 128 or not np.abs(values).max(initial=0.0) < 1e150:
            return False
        group: Index
        for group in range(len(self.labels)):
            own = values.compress(np.asarray(groups) == group, axis=1)
            if own.shape[1]:
                first = own[:, 0].copy()
                own -= first[:, None]
                centre = own.mean(axis=1)
                own -= centre[:, None]
                products = own @ own.T
                pairs = np.full_like(products, own.shape[1]), np.zeros_like(products), products
                self.join(group, pairs, True, (first, centre, own.shape[1]))
        return Marginals.learn_block(self, block, groups, n, coming)

    @cython.cfunc
    def absorb(self, other: Summary, factor: float) -> None:
        theirs: CorrelatedNormals = cython.cast(CorrelatedNormals, other, typecheck=True)
        size: Index = len(self.names)
        places = np.array([self.columns[name] for name in theirs.names], int)
        group: Index
        for group in range(len(theirs.labels)):
            covariance: Covariance = theirs.covariances[group]
            pairs, means = np.zeros((3, size, size)), np.zeros((3, size))
            pairs[:, places[:, None], places] = covariance.pairs(theirs.group_weights[group])
            means[:, places] = theirs.means(group)
            pairs[::2] *= factor
            means[2] *= factor
            whole: Flag = covariance.whole and len(places) == size
            self.join(self.groups[theirs.labels[group]], pairs, whole, means)
        Marginals.absorb(self, other, factor)

    @cython.cfunc
    def rescale(self, factor: float) -> None:
        Marginals.rescale(self, factor)
        covariance: Covariance
        for covariance in self.covariances:
            covariance.rescale(factor)

    @cython.cfunc
    def wipe(self) -> None:
        Marginals.wipe(self)
        covariance: Covariance
        for covariance in self.covariances:
            covariance.wipe(len(self.names))

    @cython.cfunc
    def factor(self, group: Index) -> Covariance:
        """Factor over the staged row's features that vary, and leave their scores in `first`."""
        n: Index = 0
        j: Index
        for j in range(len(self.names)):
            normal: NormalEstimate = self.normal(j, group)
            if self.live_groups > 1 and normal.count == self.readings_of(j):
                continue  # only this class has shown it
            if self.row[j] == self.row[j] and normal.count:
                z: float = normal.standardised(self.row[j])
                if not normal.degenerate:
                    self.varying[n] = j
                    self.first[n] = min(max(z, -1e100), 1e100)
                    self.second[n] = normal.moments.sd(normal.moments.weight)
                    n += 1
        covariance: Covariance = self.covariances[group]
        weight: float = self.group_weights[group]
        covariance.prepare(self.varying, self.second, n, weight, self.group_counts[group])
        return covariance

    @cython.cfunc
    def weigh(self, guarded: Flag) -> None:
        Marginals.weigh(self, guarded)
        group: Index
        for group in range(len(self.labels)):
            if self.group_counts[group] > 1:
                covariance: Covariance = self.factor(group)
                scores: Pointer = cython.address(self.first[0])
                covariance.add_dependence(
                    scores,
                    min(covariance.n_factored, self.first.shape[0]),
                    1,
                    cython.address(self.evidence[group]),
                )

    @cython.cfunc
    def weigh_block(self, block: Matrix, n: Index, guarded: Flag, out: Matrix) -> Flag:
        values = np.asarray(block)[: len(self.names), :n]
        if n < 32 or not np.abs(values).max(initial=0.0) < 1e90:
            return False
        Marginals.weigh_block(self, block, n, guarded, out)
        np.asarray(self.row).fill(0.0)
        group: Index
        k: Index
        i: Index
        for group in range(len(self.labels)):
            if self.group_counts[group] > 1:
                covariance: Covariance = self.factor(group)
                scores: Matrix = np.empty((covariance.n_factored + 1, n))
                for k in range(covariance.n_factored):
                    j: Index = self.varying[k]
                    normal: NormalEstimate = self.normal(j, group)
                    mean: float = normal.moments.mean
                    residue: float = normal.moments.residue
                    for i in range(n):
                        z: float = (block[j, i] - mean - residue) * normal.per_sigma
                        scores[k, i] = min(max(z, -1e100), 1e100)
                covariance.add_dependence(
                    cython.address(scores[0, 0]),
                    scores.shape[0] - 1,
                    n,
                    cython.address(out[group, 0]),
                )
        return True

    @cython.cfunc
    def cdf(self) -> float:
        from scipy.stats import multivariate_normal

        covariance: Covariance = self.factor(0)
        n: Index = covariance.n_factored
        if n < 2:
            return Marginals.cdf(self)
        root, scores = covariance.root(), np.array(self.first)[:n]
        np.asarray(self.row)[np.asarray(self.varying)[:n]] = NAN
        joint = multivariate_normal(cov=root @ root.T, allow_singular=True, seed=0).cdf(scores)
        return float(joint) * Marginals.cdf(self)

    @cython.cfunc
    def draw(self, rng: RandomNumbers) -> dict[Any, Any]:
        drawn = self.mode()
        self.read(drawn, False)
        covariance: Covariance = self.factor(0)
        k: Index
        m: Index
        for k in range(covariance.n_factored):
            self.first[k] = rng.normal()
            z: float = self.first[k] / covariance.factor[k, k]
            for m in range(k):
                z += covariance.factor[k, m] * self.first[m]
            drawn[self.names[self.varying[k]]] += z * self.normal(self.varying[k], 0).sigma()
        return drawn

    def covariance(self) -> dict[Any, dict[Any, float]]:
        if self.count == 0:
            return {}
        covariance: Covariance = self.covariances[0]
        weights, _, products = covariance.pairs(self.group_weights[0])
        size: Index = len(self.names)
        sigmas = np.array([self.normal(j, 0).sigma() for j in range(size)])
        plain = np.array([self.normal(j, 0).moments.sd(self.cell(j, 0).total) for j in range(size)])
        with np.errstate(all="ignore"):
            unbias = np.nan_to_num(sigmas / plain)
            matrix = np.nan_to_num(products / weights) * np.outer(unbias, unbias)
            np.fill_diagonal(matrix, sigmas**2)
        shown = [j for j in range(size) if self.cell(j, 0).count]
        return {self.names[a]: {self.names[b]: float(matrix[a, b]) for b in shown} for a in shown}


@cython.annotation_typing(False)
class MultivariateGaussian(Multivariate, MultivariateContinuousDistribution):
    """The normal density with the rows' means and covariances.

    Where features are collinear, their correlations are shrunk just enough to give a density.
    With missing values, each covariance comes from the rows that have both features.

    Parameters
    ----------
    window
        Remember only the last so many rows, or a span such as "24h".
    half_life
        Halve a row's weight after so many more, or after a span.
    seed
        Makes the draws of `sample` repeatable.

    Examples
    --------
    >>> import streamkde as sk
    >>> density = sk.MultivariateGaussian()
    >>> density.update_many({"a": [1, 2, 3, 4], "b": [2, 1, 4, 3]})
    >>> density.mu, round(density.covariance["a"]["b"], 6)
    ({'a': 2.5, 'b': 2.5}, 1.0)
    >>> round(density.pdf({"a": 2.5, "b": 2.5}), 4)
    0.1194
    """

    _traits = Traits("density", "row", ("mu",), lacks=("modes",))
    _repr_html_ = as_html

    def __init__(
        self, *, window: Window = None, half_life: HalfLife = None, seed: int | None = None
    ) -> None:
        self._start(CorrelatedNormals(), window, half_life, seed)

    @property
    def mu(self) -> dict[Any, float]:
        """Each feature's mean."""
        return self.mode

    @property
    def covariance(self) -> dict[Any, dict[Any, float]]:
        """The covariance of each pair of features, with one degree of freedom taken."""
        rows: Any = self._rows
        return dict(rows.covariance())

    def _given(self, known: dict[Any, float], rest: list[Any]) -> Any:
        names, n, mu = [*known, *rest], len(known), self.mu
        covariance = self.covariance
        matrix = np.array([[covariance[a][b] for b in names] for a in names])
        sds = np.sqrt(np.diag(matrix))
        sds[sds == 0] = 1.0
        matrix = matrix / sds / sds[:, None]
        slopes = matrix[n:, :n] @ np.linalg.pinv(matrix[:n, :n], hermitian=True)
        scores = np.array([known[name] - mu[name] for name in known]) / sds[:n]
        centre = [mu[name] for name in rest] + sds[n:] * (slopes @ scores)
        variances, axes = np.linalg.eigh(matrix[n:, n:] - slopes @ matrix[:n, n:])
        # Two rows along each axis have just this mean and covariance.
        steps = (axes * np.sqrt(np.maximum(variances, 0) * (len(rest) - 0.5))).T * sds[n:]
        table = centre + np.concatenate([steps, -steps])
        found: Any = (MultivariateGaussian if len(rest) > 1 else Gaussian)(seed=self.seed)
        found.update_many(dict(zip(rest, table.T, strict=True)) if len(rest) > 1 else table)
        return found
