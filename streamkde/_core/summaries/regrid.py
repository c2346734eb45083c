"""Changing the grid of `Bins`, to follow the bandwidth and to stay within a budget of cells."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, ilogb, ldexp

from streamkde._core.base.c_types import Index
from streamkde._core.base.vectors import widened
from streamkde._core.summaries.bins import Bins, cells_at
from streamkde._core.summaries.zones import Zones


@cython.cfunc
@cython.exceptval(check=False)
def grid_width(most: float) -> float:
    """The largest power of two that is at most `most`."""
    return ldexp(1.0, min(max(ilogb(most), -1000), 1000))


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
            and cells_at(bins.row(0), bins.size, width / 2.0) > cells
        ):
            break
        width /= 2.0
    _count_repeats(bins, table)
    _assign_pinned(bins, table, Zones([-INFINITY], [width]), pins)


@cython.cfunc
def _count_repeats(bins: Bins, table: Any) -> None:
    """Before values lose their own cells."""
    if bins.width == 0.0:
        table[3] = table[2] - table[2] / table[4]


@cython.cfunc
def _assign_pinned(bins: Bins, table: Any, zones: Zones, pins: Any) -> None:
    if not len(pins) and zones.table.shape[1] == 1:
        bins.assign(table, zones.width(0))
        return
    running = np.cumsum(np.where(np.isin(table[0], pins), 0.0, table[2]))
    middle = table[0, np.searchsorted(running, 0.5 * running[len(running) - 1])]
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
    """Let the cells follow kernels of these widths, at nodes that are about a width apart.

    Cells start much finer than the kernels need, and change only when they are far off, since
    each split blurs them a little.
    """
    old: Zones = bins.zoning()
    wanted = widths / min(max(1.4 * cells / len(places), 8.0), 128.0)
    # One width for the bulk, where that costs little, keeps batches on their quick path.
    bulk = np.median(wanted)
    wanted = _grid_widths(np.where((wanted > bulk / 2) & (wanted < 4 * bulk), bulk / 2, wanted))
    levels = old.unpinned().widths_at(places)
    too_wide = levels > widths / 6.0
    levels = np.where(too_wide, np.maximum(wanted, levels / 8.0), levels)
    levels = np.where(levels < wanted / 2.0, wanted, levels)
    # Readings that run on past an end would soon crowd the fine cells of an edge.
    for end in (0, len(levels) - 1):
        levels[end] = max(levels[end], _grid_widths(bulk / 2))
    coarser = np.maximum(levels[1:], levels[: len(levels) - 1])
    starts = np.maximum.accumulate(np.floor(places[1:] / coarser) * coarser)
    starts = np.concatenate([[-INFINITY], starts])
    lasting = np.append(starts[1:] > starts[: len(starts) - 1], True)
    zones: Zones = Zones(starts[lasting], levels[lasting])

    table = bins.cells()
    _count_repeats(bins, table)
    if bins.width:
        table = _with_repeats_apart(table, np.setdiff1d(pins, old.pins()))
        held = np.where(np.isin(table[0], pins), 0.0, old.widths_at(table[0]))
        while (split_now := held > zones.widths_at(table[0])).any() and table.shape[1] < 8 * cells:
            table = _halved(table, held, split_now, unit)
            held = np.repeat(np.where(split_now, held / 2.0, held), 2)[table[2] > 0]
            table = table[:, table[2] > 0]
        table = table[:, np.argsort(table[0], kind="stable")]
    _assign_pinned(bins, table, zones, pins)


@cython.cfunc
def _grid_widths(most: Any) -> Any:
    return np.exp2(np.clip(np.floor(np.log2(most)), -1000, 1000))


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
    bins.assign(_halved(bins.cells(), bins.width, True, unit), bins.width / 2.0)


@cython.cfunc
def _halved(table: Any, width: Any, chosen: Any, unit: float) -> Any:
    """Two columns for each cell. A busy one is shared between them so that its mean is kept.

    Left whole, old cells would stand as a comb that the bandwidth rule would then try to resolve.
    """
    anchor, offset, weight, tied, count = table
    with np.errstate(all="ignore"):
        edge = np.where(np.abs(anchor) < 4e15 * width, np.floor(anchor / width) * width, anchor)
        mean = np.clip((anchor - edge + offset) / width, 0.0, 1.0 - 1e-9)
    busy = (count >= 2) & (weight >= 2 * unit) & (2 * tied < weight) & (edge + width / 4 > edge)
    upper = np.clip(2 * mean - 0.5, 0.0, 1.0)
    busy &= chosen & (upper > 0) & (upper < 1)
    halves = np.zeros((5, len(anchor), 2))
    halves[0] = np.stack([edge + 0.25 * width, edge + 0.75 * width], axis=1)
    halves[2:] = np.array([weight, tied, count])[:, :, None] * np.stack([1 - upper, upper], axis=1)
    halves[4] = np.ceil(halves[4])
    whole = np.array([anchor + offset, np.zeros_like(offset), weight, tied, count])
    halves[:, ~busy] = 0.0
    halves[:, ~busy, 0] = whole[:, ~busy]
    halves[:, :, 0] = np.where(chosen, halves[:, :, 0], table)
    return halves.reshape(5, -1)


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
