"""The normal density of several features."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import NAN, fabs, log, sqrt
from river.proba.base import MultivariateContinuousDistribution

from streamkde._core.base.c_types import Flag, Index, IntVector, Matrix, Pointer, Vector
from streamkde._core.base.exported import (
    State,
    require,
)
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.base.vectors import add_up, dot
from streamkde._core.estimates.marginals import Marginals
from streamkde._core.estimates.product import list_members
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.description import Traits
from streamkde._core.learners.multivariate import Multivariate
from streamkde._core.summaries.base import Summary
from streamkde._core.summaries.covariance import Covariance, condition, whole_pairs
from streamkde._core.summaries.moments import Moments
from streamkde._display.notebook import as_html
from streamkde.densities.gaussian import Gaussian, NormalEstimate


@cython.cfunc
def is_within(block: Matrix, lines: Index, n: Index, limit: float) -> Flag:
    squares: float = 0.0
    j: Index
    for j in range(lines):
        line: Pointer = cython.address(block[j, n - 1]) + (1 - n)
        squares += dot(line, line, n)
    return squares < limit * limit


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
        self.first = self.row  # empty, until `reshape` makes room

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
        for group, saved in enumerate(state["covariances"]):
            sds = [self.normal(j, group).moments.sd(1.0) for j in range(len(self.names))]
            self.covariances[group].restore(saved, [sd * sd for sd in sds])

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
        while len(self.covariances) < len(self.labels):
            self.covariances.append(Covariance(len(self.names)))
        group: Index
        covariance: Covariance
        for group, covariance in enumerate(self.covariances):
            covariance.widen(len(self.names), self.group_weights[group])
        if self.first.shape[0] <= len(self.names):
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
    def join_whole(self, group: Index, products: Matrix, means: Matrix, weight: float) -> None:
        """The same for rows with no gaps, which is quick if ours have none either."""
        covariance: Covariance = self.covariances[group]
        if not covariance.whole:
            self.join(group, whole_pairs(np.asarray(products), weight), True, np.asarray(means))
            return
        j: Index
        for j in range(len(self.names)):
            moments: Moments = self.normal(j, group).moments
            self.first[j] = (means[0, j] - moments.mean) + (means[1, j] - moments.residue)
        # They count as one row at their mean, and their own products about it.
        covariance.add(self.first, self.second, weight, self.group_weights[group])
        covariance.add_products(products)

    @cython.cfunc
    def learn_block(self, block: Matrix, groups: IntVector, n: Index, coming: Index) -> Flag:
        size: Index = len(self.names)
        if len(self.labels) > n // 16 or not is_within(block, size, n, 1e150):
            return False
        work: Matrix = np.empty((size, n))
        means: Matrix = np.empty((3, size))
        part: Moments = Moments()
        listed: IntVector = list_members(groups, n, len(self.labels))
        group: Index
        i: Index
        j: Index
        for group in range(len(self.labels)):
            members: Index = listed[n + group + 1] - listed[n + group]
            places = cython.cast(cython.p_int, cython.address(listed[listed[n + group]]))
            for j in range(size if members else 0):
                line: Pointer = cython.address(block[j, 0])
                own: Pointer = cython.address(work[j, 0])
                first: float = line[places[0]]
                for i in range(members):
                    own[i] = (line[i] if members == n else line[places[i]]) - first
                centre: float = add_up(own, members) / members
                for i in range(members):
                    own[i] -= centre
                means[0, j], means[1, j], means[2, j] = first, centre, members
            if members == 0:
                continue
            centred = np.asarray(work)[:, :members]
            products: Matrix = centred @ centred.T
            self.join_whole(group, products, means, members)
            for j in range(size):
                part.reset()
                part.count, part.weight, part.squares = members, members, products[j, j]
                part.mean, part.residue = means[0, j], means[1, j]
                if not 1e-200 < part.squares < 1e200:
                    part.reset()
                    for i in range(members):
                        part.add(block[j, places[i]], 1.0)
                self.normal(j, group).learn_moments(part)
                cython.cast(Moments, self.pooled[j], typecheck=True).merge(part, 1.0)
            self.count_in_group(group, members, members)
            self.tally(members)
        return True

    @cython.cfunc
    def absorb(self, other: Summary, factor: float) -> None:
        theirs: CorrelatedNormals = cython.cast(CorrelatedNormals, other, typecheck=True)
        size: Index = len(self.names)
        places = np.array([self.columns[name] for name in theirs.names], int)
        group: Index
        for group in range(len(theirs.labels)):
            covariance: Covariance = theirs.covariances[group]
            pairs, means = np.zeros((4, size, size)), np.zeros((3, size))
            pairs[:, places[:, None], places] = covariance.pairs(theirs.group_weights[group])
            means[:, places] = theirs.means(group)
            pairs[[0, 2, 3]] *= factor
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
                n: Index = min(covariance.n_factored, self.first.shape[0])
                # The joint falloff takes the place of the features' own.
                self.evidence[group] += 0.5 * dot(scores, scores, n)
                covariance.add_falloff(scores, n, 1, cython.address(self.evidence[group]))

    @cython.cfunc
    def weigh_block(self, block: Matrix, n: Index, guarded: Flag, out: Matrix) -> Flag:
        size: Index = len(self.names)
        if n < 32 or not is_within(block, size, n, 1e90):
            return False
        self.row[:] = 0.0
        # Where the factors cover every feature, the features' own densities are not needed.
        covered: Flag = True
        group: Index
        k: Index
        i: Index
        for group in range(len(self.labels)):
            covered &= self.group_counts[group] > 1 and self.factor(group).n_factored == size
            for k in range(size if covered else 0):
                covered &= self.second[k] > 1e-9 and fabs(self.first[k]) < 1e90
        if not covered:
            Marginals.weigh_block(self, block, n, guarded, out)
        scores: Matrix = np.empty((size + 1, n))
        for group in range(len(self.labels)):
            if self.group_counts[group] <= 1:
                continue
            covariance: Covariance = self.factor(group)
            logs: Pointer = cython.address(out[group, n - 1]) + (1 - n)
            peak: float = 0.0
            for k in range(covariance.n_factored):
                normal: NormalEstimate = self.normal(self.varying[k], group)
                peak += log(0.3989422804014327 * normal.per_sigma)
                mean: float = normal.moments.mean
                residue: float = normal.moments.residue
                per_sigma: float = normal.per_sigma
                line: Pointer = cython.address(block[self.varying[k], 0])
                own: Pointer = cython.address(scores[k, 0])
                for i in range(n):
                    own[i] = (line[i] - mean - residue) * per_sigma
                for i in range(0 if covered else n):
                    own[i] = min(max(own[i], -1e100), 1e100)
                    logs[i] += 0.5 * own[i] * own[i]
            for i in range(n if covered else 0):
                logs[i] = peak
            covariance.add_falloff(cython.address(scores[0, 0]), covariance.n_factored, n, logs)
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

    @cython.cfunc
    def correlations(self, names: list[Any]) -> Any:
        """Of a plain density. The features' sigmas are left in `second`."""
        covariance: Covariance = self.covariances[0]
        found = np.empty((len(names), len(names)))
        matrix: Matrix = found
        j: Index
        k: Index
        for j in range(len(names)):
            self.varying[j] = self.columns[names[j]]
            normal: NormalEstimate = self.normal(self.varying[j], 0)
            self.first[j], self.second[j] = normal.moments.sd(normal.total), normal.sigma()
            matrix[j, j] = 1.0
        weight: float = self.group_weights[0]
        kept: float = 1.0
        if not covariance.whole:
            # Pairs from different rows may add up to no covariance matrix until they are shrunk.
            covariance.prepare(self.varying, self.first, len(names), weight, self.count)
            kept = covariance.kept
        for j in range(len(names)):
            for k in range(j):
                matrix[j, k] = matrix[k, j] = kept * covariance.correlation(
                    self.varying[j], self.varying[k], self.first[j], self.first[k], weight
                )
        return found

    def covariance(self) -> dict[Any, dict[Any, float]]:
        shown = [self.names[j] for j in range(len(self.names)) if self.readings_of(j)]
        if not shown:
            return {}
        matrix, sigmas = self.correlations(shown), np.array(self.second)[: len(shown)]
        with np.errstate(all="ignore"):
            lines = np.where(matrix == 0, 0.0, matrix * np.outer(sigmas, sigmas)).tolist()
        return {
            a: dict(zip(shown, line, strict=True)) for a, line in zip(shown, lines, strict=True)
        }

    def rows_given(self, known: dict[Any, float], rest: list[Any]) -> Any:
        """Two rows along each axis, which have just the others' conditional mean and covariance."""
        n: Index = len(known)
        size: Index = len(rest)
        found = self.correlations([*known, *rest])
        matrix: Matrix = found
        j: Index
        k: Index
        for j in range(n + size):
            self.first[j] = 0.0
            if j < n and self.second[j] > 0.0:
                self.first[j] = -self.normal(self.varying[j], 0).standardised(
                    self.row[self.varying[j]]
                )
        condition(matrix, self.first, n)
        if size > 1:
            variances, axes = np.linalg.eigh(found[n:, n:])
            found[n:, n:] = axes * np.sqrt(np.maximum(variances, 0))
        else:
            matrix[n, n] = sqrt(max(matrix[n, n], 0.0))
        rows = np.empty((size, 2 * size))
        table: Matrix = rows
        for j in range(size):
            sigma: float = self.second[n + j]
            centre: float = self.normal(self.varying[n + j], 0).moments.mean
            centre += sigma * self.first[n + j]
            for k in range(size):
                step: float = sigma * sqrt(size - 0.5) * matrix[n + j, n + k]
                table[j, k], table[j, size + k] = centre + step, centre - step
        return rows


@cython.annotation_typing(False)
class MultivariateGaussian(Multivariate, MultivariateContinuousDistribution):
    """The normal density with the rows' means and covariances.

    Where features are collinear, their correlations are shrunk just enough to give a density.
    With missing values, each correlation comes from the rows that have both features.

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
        rows: Any = self._rows
        lines = rows.rows_given(known, rest)
        found: Any = (MultivariateGaussian if len(rest) > 1 else Gaussian)(seed=self.seed)
        found.update_many(dict(zip(rest, lines, strict=True)) if len(rest) > 1 else lines[0])
        return found
