"""The queries of a density of rows other than its `pdf`, against the batch model."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamkde.replay.compare.kinds import kind_of
from streamkde.replay.compare.leaning import Leaning
from streamkde.replay.compare.queries import LEVELS, measure_draws, outside, relative
from streamkde.replay.compare.row_models import NormalRows, RowModel, Stored
from streamkde.replay.compare.subject import Subject
from streamkde.replay.findings import Checkpoint
from streamkde.replay.reference.one_variable import EXACT, OFF_LATTICE, Masses
from streamkde.replay.reference.sample import SortedReadings, evenly
from streamkde.replay.streams import Floats

# Queries that look at one or two features at a time look at no more than so many.
MOST_FEATURES = 6
# `given` and `grid` may bin their answers. For the ball and k-NN, `given` tabulates jumps.
SLICE_TOLERANCE, TABULATED_TOLERANCE = 2e-2, 0.1
# From so many rows on, `mode` is the densest of a selection.
ALL_ROWS_TRIED = 1000


class RowQueries:
    def __init__(self, subject: Subject, batch: RowModel, point: Checkpoint) -> None:
        self.subject, self.model, self.batch, self.point = subject, subject.model, batch, point
        self.table = batch.table
        self.cdf_tolerance = max(batch.cdf_tolerance, batch.tolerance)
        varying = [j for j in batch.features if j in self.table.varying]
        self.features: list[int] = evenly(np.array(varying), MOST_FEATURES).tolist()
        self.names = [self.table.names[j] for j in self.features]

    def compare(self, queries: Floats, draws: int) -> None:
        """`queries` have a column for each of the batch model's features."""
        if not self.features:
            return
        offers = self.subject.offers
        if offers("cdf"):
            self.cdf(queries[:8, [self.batch.features.index(j) for j in self.features]])
        if offers("quantile"):
            self.quantiles()
        if offers("sample"):
            self.sample(draws)
        if offers("mode") and not self.batch.left_out:
            self.mode()
        if isinstance(self.batch, NormalRows) and offers("covariance"):
            self.moments(self.batch)
        for query, row in zip(queries, self.table.dicts(queries, self.batch.features), strict=True):
            for name, expected in self.batch.particulars(query).items():
                if offers(name):
                    found = self.subject.method(name)(row)
                    self.point.measure("summary", relative(found, expected), EXACT)

    def cdf(self, queries: Floats) -> None:
        """Of each feature, and of each with the next."""
        for part in (slice(k, k + size) for size in (1, 2) for k in range(len(self.features))):
            x, features = queries[:, part], self.features[part]
            if (expected := self.batch.cdf(x, features)) is not None:
                found = np.array([self.model.cdf(row) for row in self.table.dicts(x, features)])
                self.point.measure("cdf", np.abs(found - expected), self.cdf_tolerance)

    def slices(self, queries: Floats) -> None:
        """`given` and `grid`, along features that vary and are numbers."""
        batch = self.batch
        numeric = [j for j in self.features if not isinstance(batch.marginal(j), Masses)]
        if self.subject.offers("given") and numeric and len(batch.features) > 1:
            self.given(queries[0], numeric[-1])
        if self.subject.offers("grid") and len(numeric) > 1:
            self.grid(queries[:, [batch.features.index(j) for j in numeric[:2]]], numeric[:2])

    def measure_slice(self, found: Floats, expected: Floats, tolerance: float) -> None:
        known = ~np.isnan(expected)
        gaps = np.abs(found - expected)[known].sum()
        self.point.measure("slices", gaps and gaps / expected[known].sum(), tolerance)

    def given(self, row: Floats, j: int) -> None:
        """One feature, given all the others: the joint density over theirs."""
        batch, k = self.batch, self.batch.features.index(j)
        others, known = [i for i in batch.features if i != j], np.delete(row, k)[None]
        conditional = self.model.given(self.table.dicts(known, others)[0])
        x = conditional.quantile((np.arange(48) + OFF_LATTICE) / 48)
        line = np.insert(known.repeat(len(x), axis=0), k, x, axis=1)
        logs = batch.log_densities(line, batch.features) - batch.log_densities(known, others)
        # At its own quantiles, each ratio to the batch density stands for an equal share.
        ratios = np.exp(logs[:, 0] - conditional.log_pdf(x))
        if not self.subject.offers("hdr"):
            # The k-NN density has no integral, and so only its shape counts.
            ratios /= np.nanmedian(ratios)
        tabulated = isinstance(batch, Stored) and kind_of(conditional) == "Histogram"
        tolerance = TABULATED_TOLERANCE if tabulated else SLICE_TOLERANCE
        self.measure_slice(np.ones(len(x)), ratios, tolerance)

    def grid(self, queries: Floats, pair: list[int]) -> None:
        """It is evenly spaced over the bulk of the rows, and right at the nodes by the queries."""
        points = 128 if isinstance(self.batch, Leaning) else 16
        *axes, heights = self.model.grid([self.table.names[j] for j in pair], points)
        for axis, j in zip(axes, pair, strict=True):
            low, high = SortedReadings.of(*self.table.column(j)).value_at(np.array([0.1, 0.9]))
            covers = len(axis) == points and axis[0] <= low and high <= axis[-1]
            if not covers or np.shape(heights) != (points, points):
                self.point.measure("slices", np.inf, SLICE_TOLERANCE)
                return
        nodes = [
            np.abs(axis - x[:, None]).argmin(axis=1)
            for axis, x in zip(axes, queries.T, strict=True)
        ]
        mesh = np.column_stack([axis[at] for axis, at in zip(axes, nodes, strict=True)])
        expected = np.exp(self.batch.log_densities(mesh, pair)[:, 0])
        self.measure_slice(heights[nodes[0], nodes[1]], expected, SLICE_TOLERANCE)

    def quantiles(self) -> None:
        found = [self.model.quantile(level) for level in LEVELS.tolist()]
        for j, name in zip(self.features, self.names, strict=True):
            if not isinstance(marginal := self.batch.marginal(j), Masses):
                x = np.array([each.get(name) for each in found], float)
                self.point.measure("cdf", outside(marginal, x, LEVELS), self.cdf_tolerance)

    def array(self, rows: Any) -> Floats:
        return np.array([[row.get(name) for row in rows] for name in self.names], float).T

    def sample(self, n: int) -> None:
        runs = [self.array(run) for run in self.subject.draws(n)]
        expected = self.batch.draw(3 * n, self.features, np.random.default_rng(0))
        readings = np.nan_to_num(self.table.x[:, self.features])
        measure_draws(self.point, runs, expected, readings, self.batch.tolerance)

    def mode(self) -> None:
        """No remembered row is denser; or few are, where only a selection was tried."""
        table, features = self.table, self.batch.features
        x = table.x[:, features]
        x = x[~np.isnan(x).any(axis=1)]
        if not len(x) or not self.subject.offers("log_pdf"):
            return
        rows = table.dicts(x[evenly(np.arange(len(x)), 200)], features)
        mode = self.model.mode
        logs = self.subject.ask("log_pdf", [{name: mode.get(name) for name in rows[0]}, *rows])
        is_stored = isinstance(self.batch, Stored)
        level = 0.9 if is_stored and len(table.x) >= ALL_ROWS_TRIED else 1
        bar = np.quantile(logs[1:], level, method="lower")
        tolerances = (
            [] if is_stored else [self.batch.marginal(j).mode_tolerance() for j in features]
        )
        miss = -np.expm1(logs[0] - bar) if np.isfinite(self.array([mode])).all() else np.inf
        self.point.measure("modes", 0.0 if logs[0] == bar else miss, EXACT + sum(tolerances))

    def moments(self, batch: NormalRows) -> None:
        normal, covariance = batch.of_all(self.features), self.model.covariance
        mean = normal.anchors + normal.offsets
        for found in self.array([self.model.mu, self.model.mode]):
            self.point.measure("summary", np.abs(found - mean) / (np.abs(mean) + normal.sds), EXACT)
        scaled = self.array([covariance.get(name, {}) for name in self.names])
        scaled /= np.outer(normal.sds, normal.sds)
        self.point.measure("summary", np.abs(scaled - normal.correlations), EXACT)
