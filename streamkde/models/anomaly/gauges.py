"""What the detector needs of a density beyond its evidence, for each family of densities."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.libc.math import fabs

from streamkde._core.base.c_types import Flag, Index, Pointer
from streamkde._core.estimates.estimate import Estimate
from streamkde._core.estimates.kernel_sum import KernelSum
from streamkde._core.estimates.product import Product
from streamkde._core.estimates.stored import StoredRows
from streamkde._core.summaries.base import Summary
from streamkde._core.summaries.moments import Moments
from streamkde._core.summaries.row_summary import RowSummary
from streamkde.densities.gaussian import NormalEstimate

# Rows within so many spreads of a value keep it company.
COMPANY = cython.declare(cython.double, 3.0)


@cython.cfunc
def yardstick(rows: RowSummary, column: Index) -> float:
    """The length by which a feature is scaled at query time, or 0 if it is not."""
    if not isinstance(rows, StoredRows):
        return 0.0
    stored: StoredRows = cython.cast(StoredRows, rows)
    stored.prepare()
    return stored.unit_length(column) if stored.scaled else 0.0


@cython.cfunc
def is_isolated(stored: StoredRows, column: Index, share: float) -> Flag:
    """Whether at most this share of a feature's values lie anywhere near the staged one."""
    x: float = stored.row[column]
    reach: float = COMPANY * stored.spread(column)
    if x != x or reach == 0.0 or not stored.is_measured(column):
        return False
    moments: Moments = stored.moments[column]
    left: float = share * moments.weight * (1.0 + 1e-9)
    weights: Pointer = stored.rows.line(0)
    values: Pointer = stored.rows.line(column + 2)
    slot: Index
    for slot in range(stored.rows.size):
        if fabs(values[slot] - x) <= reach:
            left -= weights[slot]
            if left < 0.0:
                return False
    return True


@cython.cfunc
def usual(rows: RowSummary, column: Index, q: float) -> Any:
    """A feature's quantile, counted on a circle from the side opposite the mode."""
    if isinstance(rows, Product):
        cell: Summary = cython.cast(Product, rows).cell(column, 0)
        if isinstance(cell, KernelSum) and cython.cast(KernelSum, cell).circular:
            circle: KernelSum = cython.cast(KernelSum, cell)
            cython.cast(Estimate, circle).ready(1)
            q += circle.cdf(circle.fold(circle.mode() + 0.5 * circle.high))
            q -= q > 1.0
    return rows.quantile(column, q)


@cython.cfunc
def tame(rows: RowSummary) -> None:
    """Pull the staged row in to ten sigma of a normal density, which one spike would blind."""
    j: Index
    for j in range(len(rows.names) if isinstance(rows, Product) else 0):
        cell: Summary = cython.cast(Product, rows).cell(j, 0)
        if type(cell) is NormalEstimate and cell.count >= 30 and rows.row[j] == rows.row[j]:
            normal: NormalEstimate = cython.cast(NormalEstimate, cell)
            normal.ready(1)
            if not normal.degenerate:
                mean: float = normal.moments.mean
                reach: float = 10.0 / normal.per_sigma
                rows.row[j] = min(max(rows.row[j], mean - reach), mean + reach)
