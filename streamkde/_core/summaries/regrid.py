"""Changing the grid of `Bins`, to follow the bandwidth and to stay within a budget of cells."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, ceil, fabs, floor, ilogb, ldexp

from streamkde._core.base.c_types import Flag, Index, Matrix, Pointer, Vector
from streamkde._core.base.sorting import count_distinct
from streamkde._core.base.vectors import widened
from streamkde._core.summaries.bins import Bins
from streamkde._core.summaries.zones import Zones


@cython.cfunc
@cython.exceptval(check=False)
def grid_width(most: float) -> float:
    """The largest power of two that is at most `most`."""
    return ldexp(1.0, min(max(ilogb(most), -1000), 1000))


@cython.cfunc
def _cells_at(anchors: Pointer, n: Index, width: float) -> Index:
    """How many cells of this width the ascending anchors occupy."""
    numbers = cython.declare(cython.double[257])
    per_width: float = 1.0 / width
    cells: Index = 1
    start: Index
    i: Index
    for start in range(0, n - 1, 256):
        size: Index = min(257, n - start)
        for i in range(size):
            # A floor, by a rounding trick that vectorises.
            place: float = anchors[start + i] * per_width
            nearest: float = place + 6755399441055744.0 - 6755399441055744.0
            numbers[i] = nearest - (1.0 if nearest > place else 0.0)
        cells += count_distinct(numbers, size) - 1
    return cells


@cython.cfunc
def coarsen(bins: Bins, cells: Index, widest: float, pins: Any) -> None:
    """Widen the grid just enough to need only so many cells, but not past `widest`."""
    width: float = grid_width(widest)
    if width <= bins.width:
        return
    table = bins.cells()
    _: Index
    for _ in range(16):
        if width <= 2.0 * bins.width:
            break
        # Up to a width at which the whole range has few enough, there is no need to count.
        extent: float = bins.table[0, bins.size - 1] - bins.table[0, 0]
        if (
            extent > (cells - 2) * width / 2.0
            and _cells_at(bins.row(0), bins.size, width / 2.0) > cells
        ):
            break
        width /= 2.0
    _count_repeats(bins)
    if len(pins):
        _assign_pinned(bins, table, Zones([-INFINITY], [width]), pins)
    else:
        bins.set_width(width)
        bins.fuse(0.0)


@cython.cfunc
def _count_repeats(bins: Bins) -> None:
    """Before values lose their own cells."""
    weights: Pointer = bins.row(2)
    tied: Pointer = bins.row(3)
    counts: Pointer = bins.row(4)
    i: Index
    for i in range(0 if bins.width else bins.size):
        tied[i] = weights[i] - weights[i] / counts[i]


@cython.cfunc
def _assign_pinned(bins: Bins, table: Any, zones: Zones, pins: Any) -> None:
    if not len(pins) and zones.table.shape[1] == 1:
        bins.assign(table, zones.width(0))
        return
    running = (np.where(np.isin(table[0], pins), 0.0, table[2]) if len(pins) else table[2]).cumsum()
    middle = table[0, running.searchsorted(0.5 * running[len(running) - 1])]
    bins.assign_zoned(table, zones.pinned(pins), middle)


@cython.cfunc
def pin(bins: Bins, pins: Any) -> None:
    """Let just these values have cells to themselves, from now on."""
    zones: Zones = bins.zoning()
    if bins.width and not np.array_equal(zones.pins(), pins):
        if bins.distinct():
            _assign_pinned(bins, bins.cells(), zones.unpinned(), pins)
        elif len(pins):
            bins.set_zones(zones.pinned(pins), INFINITY)


@cython.cfunc
def rezone(bins: Bins, places: Any, widths: Any, pins: Any, cells: Index, unit: float) -> None:
    """Let the cells follow kernels of these widths, at nodes that are about a width apart."""
    old: Zones = bins.zoning()
    zones: Zones = _zones_for(places, widths, old.unpinned(), cells)
    table = bins.cells()
    _count_repeats(bins)
    if bins.width:
        if len(pins):
            table = _with_repeats_apart(table, np.setdiff1d(pins, old.pins()))
        pinned: Zones = zones.pinned(pins)
        table = _split_down(table, old, pinned, 8 * cells, unit)
        table = table[:, np.argsort(table[0], kind="stable")] if _is_shuffled(table[0]) else table
    _assign_pinned(bins, table, zones, pins)


@cython.cfunc
def _is_shuffled(values: Any) -> Flag:
    return bool((values[1:] < values[: len(values) - 1]).any())


@cython.cfunc
def _zones_for(places: Vector, widths: Vector, old: Zones, cells: Index) -> Zones:
    """Cells start much finer than the kernels need, and change only when they are far off, since
    each split blurs them a little.
    """
    n: Index = places.shape[0]
    to_a_width: float = min(max(1.4 * cells / n, 8.0), 128.0)
    ascending: Vector = np.sort(widths)
    bulk: float = (0.5 * ascending[(n - 1) // 2] + 0.5 * ascending[n // 2]) / to_a_width
    table: Matrix = np.empty((2, n))
    zones: Index = 0
    before: float = 0.0
    i: Index
    for i in range(n):
        wanted: float = widths[i] / to_a_width
        # One width for the bulk, where that costs little, keeps batches on their quick path.
        wanted = grid_width(bulk / 2.0 if bulk / 2.0 < wanted < 4.0 * bulk else wanted)
        level: float = old.width_at(places[i])
        if level > widths[i] / 6.0:
            level = max(wanted, level / 8.0)
        if level < wanted / 2.0:
            level = wanted
        if i == 0 or i == n - 1:
            # Readings that run on past an end would soon crowd the fine cells of an edge.
            level = max(level, grid_width(bulk / 2.0))
        coarser: float = max(level, before)
        start: float = floor(places[i] / coarser) * coarser if i else -INFINITY
        if i == 0 or start > table[0, zones - 1]:
            table[0, zones] = start
            zones += 1
        table[1, zones - 1] = before = level
    starts, levels = np.asarray(table)[:, :zones]
    return Zones(starts, levels)


@cython.cfunc
def _with_repeats_apart(table: Any, anchors: Any) -> Any:
    """Part the cells at these anchors into the repeats of the anchor, and the rest."""
    at = np.flatnonzero(np.isin(table[0], anchors) & (table[1] != 0))
    if not len(at):
        return table
    anchor, offset, weight, tied, count = table[:, at]
    # A value with a share p of its cell follows itself with a chance of p.
    share = np.minimum(np.sqrt(tied / weight), 1.0 - 0.5 / count)
    rest = np.array(
        [
            anchor + offset / (1 - share),
            0 * offset,
            weight * (1 - share),
            0 * tied,
            np.ceil(count * (1 - share)),
        ]
    )
    table = table.copy()
    table[1:, at] = [0 * offset, weight * share, tied, np.ceil(count * share)]
    return np.concatenate([table, rest], axis=1)


@cython.cfunc
def split(bins: Bins, unit: float) -> None:
    """Halve the grid."""
    halved: Zones = Zones([-INFINITY], [bins.width / 2.0])
    table = _split_down(bins.cells(), Zones([-INFINITY], [bins.width]), halved, 1 << 62, unit)
    bins.assign(table, bins.width / 2.0)


@cython.cfunc
def _split_down(table: Any, old: Zones, new: Zones, most: Index, unit: float) -> Any:
    """Halve cells until each is as fine as its new zone's, or there are too many. Pins stay."""
    # With a further line, for their widths.
    cells: Matrix = np.ascontiguousarray(np.concatenate([table, table[:1]]))
    n: Index = cells.shape[1]
    i: Index
    for i in range(n):
        cells[5, i] = old.width_at(cells[0, i]) if new.width_at(cells[0, i]) else 0.0
    while n < most:
        too_wide: Index = 0
        for i in range(n):
            too_wide += cells[5, i] > new.width_at(cells[0, i]) > 0.0
        if not too_wide:
            break
        halves: Matrix = np.empty((6, n + too_wide + 1))
        size: Index = 0
        row: Index
        for i in range(n):
            for row in range(6):
                halves[row, size] = cells[row, i]
            if cells[5, i] > new.width_at(cells[0, i]) > 0.0:
                size += _halve(cython.address(halves[0, size + 1]) + -1, halves.shape[1], unit)
            size += 1
        cells, n = halves, size
    return np.asarray(cells)[:5, :n]


@cython.cfunc
def _halve(cell: Pointer, stride: Index, unit: float) -> Flag:
    """A busy cell is shared with the next column so that its mean is kept. Say whether it was.

    Left whole, old cells would stand as a comb that the bandwidth rule would then try to resolve.
    """
    anchor: float = cell[0]
    offset: float = cell[stride]
    weight: float = cell[2 * stride]
    width: float = cell[5 * stride]
    edge: float = floor(anchor / width) * width if fabs(anchor) < 4e15 * width else anchor
    upper: float = 2.0 * ((anchor - edge + offset) / width) - 0.5
    cell[0], cell[stride], cell[5 * stride] = anchor + offset, 0.0, width / 2.0
    is_busy: Flag = (
        cell[4 * stride] >= 2.0 and weight >= 2.0 * unit and 2.0 * cell[3 * stride] < weight
    )
    if not (is_busy and edge + width / 4.0 > edge and 0.0 < upper < 1.0):
        return False
    cell[0], cell[1] = edge + 0.25 * width, edge + 0.75 * width
    cell[stride + 1], cell[5 * stride + 1] = 0.0, width / 2.0
    row: Index
    for row in range(2, 5):
        cell[row * stride + 1] = cell[row * stride] * upper
        cell[row * stride] *= 1.0 - upper
    cell[4 * stride], cell[4 * stride + 1] = ceil(cell[4 * stride]), ceil(cell[4 * stride + 1])
    return True


@cython.cfunc
@cython.wraparound(True)
def thin(bins: Bins, cells: Index, bandwidth: float) -> None:
    """Join the neighbours whose joining moves the estimate least, down to so many cells."""
    while bins.distinct() > cells:
        table = bins.cells()
        anchor, offset, weight = table[:3]
        mean = anchor + offset
        gap = np.diff(mean)
        with np.errstate(all="ignore"):
            apart = gap / bandwidth
            share = weight[1:] / (weight[:-1] + weight[1:])
            cost = weight[:-1] * share * np.log1p(np.minimum(apart * apart, 1e300))
        pairs = len(mean) - cells
        chosen = np.sort(np.argpartition(cost, pairs - 1)[:pairs])
        # Of each run of overlapping pairs, take every other one.
        order = np.arange(pairs)
        run_start = np.maximum.accumulate(np.where(np.diff(chosen, prepend=-2) > 1, order, 0))
        chosen = chosen[(order - run_start) % 2 == 0]
        table[0, chosen] = mean[chosen] + gap[chosen] * share[chosen]
        table[1, chosen] = 0.0
        table[2:, chosen] += table[2:, chosen + 1]
        table[2, chosen + 1] = 0.0
        bins.fuse(0.0)
    if bins.table.shape[1] > cells + cells // 4:
        bins.table = widened(bins.cells(), bins.size + 10)
