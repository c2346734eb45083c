"""The default joint KDE, whose Gaussian kernels lean with the features' correlations."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import linalg, special

from streamkde.replay.compare.queries import proven_lead
from streamkde.replay.compare.row_models import Stored, Table
from streamkde.replay.findings import Checkpoint
from streamkde.replay.reference import row_rules
from streamkde.replay.reference import rows as row_references
from streamkde.replay.reference.one_variable import EXACT
from streamkde.replay.reference.sample import SortedReadings, evenly, log_mean
from streamkde.replay.streams import Floats, Indices

# The Student t floor weighs as much as so many rows.
FLOOR_ROWS = 0.03
# The estimator's cdf of related features is a quasi-random integral.
LEANING_CDF_TOLERANCE = 5e-3
HELD_OUT = 200
FIT_MARGIN = 0.1


def _root(matrix: Floats) -> Floats:
    """The lower triangle L with L Lᵀ = M Mᵀ."""
    lower = linalg.qr(matrix.T, mode="economic")[1].T
    return np.asarray(lower * np.sign(np.diag(lower)))


def _whitened(x: Floats, root: Floats) -> tuple[Floats, float]:
    scores = linalg.solve_triangular(root, x.T, lower=True, check_finite=False).T
    return scores, float(np.log(np.diag(root)).sum())


def _factor(table: Table) -> float:
    d = max(len(table.varying), 1)
    return row_rules.normal_factor(table.n_for_rules, d, "auto", "gaussian", False)


class Leaning(Stored):
    """`matrix` is H, with a line for each feature, and `centres` are the middle of the floor."""

    def __init__(self, table: Table, like: Any, matrix: Floats, centres: Floats) -> None:
        super().__init__(table, like, matrix, True)
        self.centres, self.n = centres, table.drawn_from or table.held.effective_n
        self.factor = _factor(table)
        self.leans = np.count_nonzero(matrix) > len(matrix)
        if self.leans:
            self.cdf_tolerance = LEANING_CDF_TOLERANCE
            self.tolerance = max(EXACT, 10 * float(self.rounding(centres[None, self.features])[0]))

    def rounding(self, x: Floats) -> Floats:
        """In kernel widths, at each row. The estimator shears rows before it subtracts them."""
        inverse = self.offsets(np.eye(len(self.features)), self.features)[0]
        return np.asarray((np.spacing(np.abs(x)) @ np.abs(inverse)).max(axis=1))

    def offsets(self, x: Floats, features: list[int]) -> tuple[Floats, float]:
        return _whitened(x, _root(self.widths[features]))

    def of_class(self, group: int, rows: Indices, queries: Floats, features: list[int]) -> Any:
        kernels = np.array(super().of_class(group, rows, queries, features))
        scores, log_volume = self.offsets(queries - self.centres[features], features)
        floor = row_references.log_student(scores * self.factor)
        floor += len(features) * math.log(self.factor) - log_volume
        share = FLOOR_ROWS / self.n
        return np.logaddexp(kernels + math.log1p(-share), floor + math.log(share))

    def cdf(self, queries: Floats, features: list[int]) -> Floats:
        lines = self.widths[features]
        sds = np.hypot.reduce(lines, axis=1)
        scores = (queries[:, None] - self.table.x[:, features]) / sds
        if len(features) == 1:
            return np.asarray(special.ndtr(scores[..., 0]) @ self.table.held.shares)
        correlation = float((lines[0] / sds[0]) @ (lines[1] / sds[1]))
        below = [row_references.normal_corner(a, b, correlation) for a, b in scores.swapaxes(1, 2)]
        return np.asarray(np.array(below) @ self.table.held.shares)


def compare_fit(point: Checkpoint, table: Table, matrix: Floats) -> None:
    """Leave one out, against the normal reference rule with the rows' whole covariance."""
    features = [j for j in table.varying if not np.isnan(table.x[:, j]).any()]
    if len(features) < 2 or table.held.effective_n < 20 * len(features):
        return
    x, shares = table.x[:, features], table.held.shares
    factor = _factor(table)
    normal = row_references.JointNormal(x, table.held)
    steps = [row_rules.highest_floor(SortedReadings.of(*table.column(j))) for j in features]
    # A little shrinkage, and no kernel finer than a sensor's steps.
    spare = np.maximum(np.minimum(steps / normal.sds, 1), 0.15 * factor)
    shape = np.linalg.cholesky(factor**2 * normal.correlations + np.diag(spare**2))
    chosen = evenly(np.flatnonzero(shares > 0.1 * shares.max()), HELD_OUT)

    def left_out(root: Floats) -> Floats:
        scores, log_volume = _whitened(x - normal.anchors, root)
        logs = []
        for i in chosen:
            terms = -0.5 * np.square(scores - scores[i]).sum(axis=1)
            terms[i] = -np.inf
            logs.append(log_mean(terms, shares))
        return np.asarray(np.array(logs) - log_volume)

    lead = left_out(normal.sds[:, None] * shape) - left_out(_root(matrix[features]))
    point.measure("fit", proven_lead(lead), FIT_MARGIN)
