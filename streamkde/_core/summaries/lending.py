"""Blank cells, filled so that the features stay related as they are in the whole rows."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, fabs

from streamkde._core.base.c_types import Index, IntVector, Matrix, Pointer, Vector
from streamkde._core.base.vectors import add_up, least
from streamkde._core.summaries.moments import Moments
from streamkde._core.summaries.rows import Rows

# Fewer whole rows than this, or than this share of the weight, cannot speak for the rest.
FEWEST_WHOLE = cython.declare(cython.Py_ssize_t, 17)
LEAST_SHARE = cython.declare(cython.double, 0.04)
# Fewer blanks in a feature cost a classifier no accuracy, and the search would slow it fivefold.
WORTH_BY_CLASS = cython.declare(cython.double, 0.0999)
FEWEST_CANDIDATES = cython.declare(cython.Py_ssize_t, 32)
FEWEST_LENDERS = cython.declare(cython.Py_ssize_t, 256)
# A row with more blanks among the related features takes its lender's values as they are.
MOST_SOLVED = cython.declare(cython.Py_ssize_t, 8)
FARTHEST_CARRY = cython.declare(cython.double, 8.0)  # in spreads


@cython.cfunc
def shown_together(values: Matrix, lines: list[int], whole: Vector, share: float) -> list[int]:
    """Those of the lines that enough rows have all of, taken from the least blank on.

    The other rows' weights in `whole` are set to 0.
    """
    n: Index = whole.shape[0]
    weights: Pointer = cython.address(whole[0])
    needed: float = max(share, LEAST_SHARE) * add_up(weights, n)
    blanks = []
    i: Index
    j: Index
    for j in lines:
        line: Pointer = cython.address(values[j, n - 1]) + (1 - n)
        count: Index = 0
        for i in range(n):
            count += line[i] != line[i]
        blanks.append((count, j))
    blanks.sort()
    features = []
    for count, j in blanks:
        line = cython.address(values[j, 0])
        if count:
            weight: float = 0.0
            count = 0
            for i in range(n):
                held: float = weights[i] if line[i] == line[i] else 0.0
                weight += held
                count += held > 0.0
            if count < FEWEST_WHOLE or weight < needed:
                continue
            for i in range(n):
                weights[i] = weights[i] if line[i] == line[i] else 0.0
        features.append(j)
    features.sort()
    return features


@cython.cfunc
def whole_part(sample: Any, features: Any) -> tuple[Any, Any]:
    """Those of the features that are shown together, and their lines over the rows that do."""
    lines = sample[features]
    if not np.isnan(lines).any():
        return features, lines
    weights: Vector = np.ones(lines.shape[1])
    found = shown_together(lines, list(range(len(lines))), weights, 0.0)
    return features[found], lines[found][:, np.asarray(weights) > 0]


@cython.final
@cython.cclass
class Lending:
    """A row with blanks borrows from the whole row that is nearest in the features that it has.

    Only a few are tried, so a fill costs about as much as a scan. What distance is left is made
    up along the regression, if one is given.
    """

    spreads: Vector
    common: list[int]  # the table's lines that are not nearly all blank
    blankest: float  # the largest share of blanks among those
    related: IntVector
    precision: Matrix  # the inverse of the related features' correlations
    system: Matrix  # the equations for one row's blanks
    unknown: IntVector  # their places in `related`

    def __init__(self, spreads: Vector, moments: list[Moments], total: float) -> None:
        self.spreads, self.common = spreads, []
        j: Index
        for j in range(len(moments)):
            share: float = cython.cast(Moments, moments[j]).weight / total
            if share >= LEAST_SHARE:
                self.common.append(j + 2)
                self.blankest = max(self.blankest, 1.0 - share)
        self.related = self.unknown = np.zeros(0, np.intc)

    @cython.cfunc
    def follow(self, related: IntVector, slopes: Matrix, unexplained: Vector) -> None:
        """Take each related feature's regression on those before it."""
        n: Index = related.shape[0]
        if n == 0:
            return
        root = np.zeros((n, n))
        whitening: Matrix = root
        k: Index
        m: Index
        for k in range(n):
            whitening[k, k] = 1.0 / unexplained[k]
            for m in range(k):
                slope: float = slopes[k, m] * self.spreads[related[m]] / self.spreads[related[k]]
                whitening[k, m] = -slope / unexplained[k]
        self.related, self.precision = related, root.T @ root
        self.system, self.unknown = np.empty((MOST_SOLVED, MOST_SOLVED + 1)), np.empty(n, np.intc)

    @cython.cfunc
    def filled(self, rows: Rows, classes: Index) -> Rows:
        """A copy of the common lines, in which each row has borrowed what it can from its class."""
        filled: Rows = rows.copy(self.common)
        if classes == 1:
            self.fill(filled, 0.0)
        elif self.blankest >= WORTH_BY_CLASS:
            table, lines = filled.array(), [0, 1, *self.common]
            common = table[lines]
            for group in np.flatnonzero(np.bincount(table[1].astype(int)) > FEWEST_WHOLE).tolist():
                slots = np.flatnonzero(table[1] == group)
                own = np.empty((len(table), len(slots)))
                own[lines] = common.take(slots, axis=1)
                self.fill(Rows(own, len(slots)), 0.0)
                common[:, slots] = own[lines]
            table[lines] = common
        return filled

    @cython.cfunc
    def fill(self, rows: Rows, share: float) -> None:
        """Fill the lines that a share of the weight has together."""
        n: Index = rows.size
        table: Matrix = rows.table
        whole: Vector = np.empty(n)
        i: Index
        for i in range(n):
            whole[i] = table[0, i]
        found = shown_together(table, self.common, whole, share)
        lines: IntVector = np.array(found, np.intc)
        borrowers: IntVector = np.empty(n + 1, np.intc)
        count: Index = 0
        k: Index
        for i in range(n):
            borrowers[count] = i
            count += whole[i] < table[0, i]
        if count == 0 or len(found) < 2:
            return
        lenders: Matrix = self.lenders(table, lines, whole, count)
        tried: Index = min(max(n // count, FEWEST_CANDIDATES), FEWEST_LENDERS)
        work: Vector = np.empty(tried + 2 * self.spreads.shape[0])
        costs: Pointer = cython.address(work[0])
        gaps: Pointer = cython.address(work[tried])
        turn: Index
        for turn in range(count):
            slot: Index = borrowers[turn]
            first: Index = turn * 37 % (lenders.shape[1] - tried + 1)
            for i in range(tried):
                costs[i] = 0.0
            for k in range(lines.shape[0]):
                value: float = table[lines[k], slot]
                if value == value and self.spreads[lines[k] - 2] > 0.0:
                    line: Pointer = cython.address(lenders[k, first])
                    factor: float = 1.0 / self.spreads[lines[k] - 2]
                    for i in range(tried):
                        costs[i] += fabs(line[i] - value) * factor
            nearest: float = least(costs, tried) * (1.0 + 1e-9)
            lender: Index = first
            while lender < first + tried - 1 and costs[lender - first] > nearest:
                lender += 1
            for k in range(self.related.shape[0]):
                gaps[self.related[k]] = NAN
            for k in range(lines.shape[0]):
                gaps[lines[k] - 2] = table[lines[k], slot] - lenders[k, lender]
            self.carry(gaps)
            for k in range(lines.shape[0]):
                if table[lines[k], slot] != table[lines[k], slot]:
                    value = lenders[k, lender] + gaps[lines[k] - 2]
                    table[lines[k], slot] = value if fabs(value) < INFINITY else lenders[k, lender]

    @cython.cfunc
    def lenders(self, table: Matrix, lines: IntVector, weights: Vector, borrowers: Index) -> Matrix:
        """Rows spaced evenly by weight, and dealt out so that any run of them is a fair sample."""
        size: Index = FEWEST_LENDERS
        while size < borrowers:
            size *= 2
        lenders: Matrix = np.empty((lines.shape[0], size))
        stride: float = add_up(cython.address(weights[0]), weights.shape[0]) / size
        leap: Index = cython.cast(cython.Py_ssize_t, 0.618034 * size) | 1
        due: float = 0.499 * stride
        slot: Index = -1
        k: Index
        j: Index
        for k in range(size):
            while due >= 0.0:
                slot += 1
                due -= weights[slot]
            due += stride
            for j in range(lenders.shape[0]):
                lenders[j, (k * leap) & (size - 1)] = table[lines[j], slot]
        return lenders

    @cython.cfunc
    def carry(self, gaps: Pointer) -> None:
        """Replace the related features' unknown gaps to the lender with what the others imply.

        There is working space after the gaps.
        """
        n: Index = 0
        k: Index
        size: Index = self.related.shape[0]
        scores: Pointer = gaps + self.spreads.shape[0]
        for k in range(size):
            gap: float = gaps[self.related[k]] / self.spreads[self.related[k]]
            self.unknown[n] = k
            n += gap != gap
            scores[k] = min(max(gap, -FARTHEST_CARRY), FARTHEST_CARRY) if gap == gap else 0.0
        if n > MOST_SOLVED:
            return
        a: Index
        b: Index
        for a in range(n):
            line: Pointer = cython.address(self.precision[self.unknown[a], 0])
            pull: float = 0.0
            for k in range(size):
                pull -= line[k] * scores[k]
            for b in range(n):
                self.system[a, b] = line[self.unknown[b]]
            self.system[a, n] = pull
        # Gauss-Jordan, which needs no pivoting on a positive definite matrix.
        for k in range(n):
            for a in range(n):
                if a != k:
                    ratio: float = self.system[a, k] / self.system[k, k]
                    for b in range(k, n + 1):
                        self.system[a, b] -= ratio * self.system[k, b]
        for a in range(n):
            column: Index = self.related[self.unknown[a]]
            gaps[column] = self.system[a, n] / self.system[a, a] * self.spreads[column]
