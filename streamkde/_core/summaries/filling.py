"""Adding a long batch to `Bins`, by way of a dense table over the middle of their range."""

from __future__ import annotations

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, ceil, fabs, floor
from cython.cimports.libc.string import memcpy

from streamkde._core.base.c_types import Bits, Flag, Index, IntVector, Matrix, Pointer, Vector
from streamkde._core.summaries.bins import Bins
from streamkde._core.summaries.zones import Zones

MOST_DENSE_CELLS = cython.declare(cython.Py_ssize_t, 262144)
# Where zones differ, a cell spans a power of two of the table's slots, up to this power.
MOST_DOUBLINGS = cython.declare(cython.const[cython.int], 6)

# A dense cell is two words: the bits of its latest reading, and a tally. That has the sum of the
# readings' places in the cell, in FRACTION_BITS fixed point, under their number.
FRACTION_BITS = cython.declare(cython.const[cython.int], 26)
COUNT_SHIFT = cython.declare(cython.const[cython.int], 45)
MOST_AT_ONCE = cython.declare(cython.Py_ssize_t, 2**19 - 1)
# Added to a place, this leaves it in the low bits of the sum, in that fixed point.
FIXED_POINT = cython.declare(cython.double, 1.5 * 2.0**26)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _bits(x: float) -> Bits:
    # `vectors.bits_of` again, because a call to another module is never inlined.
    bits: Bits = 0
    memcpy(cython.address(bits), cython.address(x), 8)
    return bits


@cython.cfunc
def _slot_width(bins: Bins) -> float:
    """That of the finest zone, unless the table would then span too little."""
    zones: Zones | None = bins.zones
    width: float = bins.width
    zone: Index
    if zones is not None:
        for zone in range(zones.table.shape[1]):
            if zones.width(zone) >= 0.5 * bins.width:
                width = min(width, zones.width(zone))
    return width


@cython.cfunc
def _doublings(zones: Zones, width: float, first: float, size: Index) -> IntVector:
    """For each slot, the power of two of the slots in its cell, or -1 if no whole cell has it."""
    doublings: IntVector = np.full(size, -1, np.intc)
    zone: Index
    power: Index
    i: Index
    for zone in range(zones.table.shape[1]):
        for power in range(MOST_DOUBLINGS + 1):
            slots: float = 1 << power
            if zones.width(zone) == width * slots:
                low: float = max(ceil(zones.start(zone) / width) - first, 0.0)
                high: float = min(floor(zones.start(zone + 1) / width) - first, size)
                if low < high:
                    start: Index = cython.cast(cython.Py_ssize_t, ceil(low / slots) * slots)
                    stop: Index = cython.cast(cython.Py_ssize_t, floor(high / slots) * slots)
                    for i in range(start, stop):
                        doublings[i] = power
    return doublings


@cython.cfunc
def _tally(
    xs: Pointer,
    n: Index,
    first: float,
    width: float,
    dense: Pointer,
    repeats: Pointer,
    doublings: Pointer,
    size: Bits,
    room: Pointer,
) -> Index:
    """Count readings until one lies outside the table, or they have opened more cells than `room`.

    The arithmetic is on integers: conversions and comparisons of doubles cost twice as much.
    """
    cells = cython.cast(cython.p_ulonglong, dense)
    powers = cython.cast(cython.p_int, doublings)
    per_width: float = 1.0 / width
    shift: float = FIXED_POINT - first
    zero: Bits = _bits(FIXED_POINT)
    unseen: Bits = _bits(INFINITY)
    one: Bits = 1
    plain_size: Bits = 0 if doublings else size
    places = cython.declare(cython.double[256])
    start: Index = 0
    stop: Index = 0
    i: Index = 0
    k: Index
    while i < n:
        if i == stop:
            # A stretch ahead, in a loop that vectorises. The first are short, as a stray ends all.
            start, stop = i, min(i + min(i + 8, 256), n)
            for k in range(stop - start):
                places[k] = xs[start + k] * per_width + shift
        # The usual reading has a loop to itself, in which no branch is taken.
        while True:
            x: float = xs[i]
            fixed: Bits = _bits(places[i - start]) - zero
            inside: Bits = fixed & ((one << FRACTION_BITS) - one)
            number: Bits = fixed >> FRACTION_BITS
            i += 1
            if i == stop or number >= plain_size or inside == 0:
                break
            if cells[2 * number] == _bits(x) or cells[2 * number] == unseen:
                break
            cells[2 * number] = _bits(x)
            cells[2 * number + 1] += inside + (one << COUNT_SHIFT)
        x += 0.0  # the two zeros are one value
        if inside == 0 and number <= size and x < (first + cython.cast(cython.int, number)) * width:
            # It was rounded up to the edge above.
            number, inside = number - one, (one << FRACTION_BITS) - one
        if number >= size:
            return i - 1
        if doublings:
            power: Index = powers[number]
            if power < 0:
                return i - 1
            inside = (inside + ((number & ((one << power) - one)) << FRACTION_BITS)) >> power
            number = number >> power << power
        before: Bits = cells[2 * number]
        cells[2 * number] = _bits(x)
        cells[2 * number + 1] += inside + (one << COUNT_SHIFT)
        if before == _bits(x):
            repeats[number] += 1.0
        elif before == unseen:
            room[0] -= 1.0
            if room[0] < 0.0:
                return i
    return n


@cython.cfunc
def dense_cells(bins: Bins, xs: Pointer, n: Index) -> DenseCells | None:
    """A table for these readings and their like, unless it would not pay."""
    if bins.width == 0.0 or n < 32 + bins.size // 8 or bins.distinct() == 0:
        return None
    width: float = _slot_width(bins)
    per_width: float = 1.0 / width
    # The table spans the batch's middle values, and as far again as most others will lie.
    probes = cython.declare(cython.double[17])
    i: Index
    for i in range(17):
        probe: float = xs[i * (min(n, MOST_AT_ONCE) - 1) // 16] * per_width
        rank: Index = i
        while rank and probes[rank - 1] > probe:
            probes[rank], rank = probes[rank - 1], rank - 1
        probes[rank] = probe
    middle: float = probes[8]
    half: float = min(MOST_DENSE_CELLS, 4 * (n + bins.size)) // 2
    margin: float = 16.0 + bins.size // 4 + 0.5 * (probes[14] - probes[2])
    # The outermost cells would stretch it far, for few readings.
    outer: Index = bins.size // 32
    lowest: Index = min(max(bins.below((middle - half) * width), outer), bins.size - 1)
    highest: Index = max(min(bins.below((middle + half) * width), bins.size - outer) - 1, 0)
    first: float = min(bins.table[0, lowest] * per_width, probes[0])
    last: float = max(bins.table[0, highest] * per_width, probes[16])
    first, last = (
        floor(max(first - margin, middle - half)),
        floor(min(last + margin, middle + half)),
    )
    if bins.zones is not None:
        first = floor(first / (1 << MOST_DOUBLINGS)) * (1 << MOST_DOUBLINGS)
    if not (fabs(middle) < 1e15 and first < last):
        return None
    return DenseCells(bins, first, width, cython.cast(cython.Py_ssize_t, last - first) + 1)


@cython.final
@cython.cclass
class DenseCells:
    """Readings on their way into the bins, which lack them until `pour`."""

    bins: Bins
    first: float  # the first slot's number on the grid
    width: float
    slots: Matrix
    repeats: Vector
    doublings: IntVector
    zoned: Flag
    taken: Index
    strays: Index  # of those: they lay outside the table, and went straight to the bins
    opened: Index  # cells that the bins do not have yet

    def __init__(self, bins: Bins, first: float, width: float, size: Index) -> None:
        self.bins, self.first, self.width = bins, first, width
        zones: Zones | None = bins.zones
        self.zoned = zones is not None
        self.doublings = (
            np.zeros(size, np.intc) if zones is None else _doublings(zones, width, first, size)
        )
        self.slots, self.repeats = np.zeros((size, 2)), np.zeros(size)
        latest: Pointer = cython.address(self.slots[0, 0])
        powers = cython.cast(cython.p_int, cython.address(self.doublings[0]))
        anchors: Pointer = bins.row(0)
        counts: Pointer = bins.row(4)
        per_width: float = 1.0 / width
        i: Index
        for i in range(size):
            latest[2 * i] = INFINITY
        for i in range(bins.size):
            place: float = anchors[i] * per_width - first
            if 0.0 <= place < size and counts[i] > 0.0:
                slot: Index = cython.cast(cython.Py_ssize_t, place)
                slot -= (first + slot) * width > anchors[i]
                if slot >= 0 and powers[slot] >= 0:
                    latest[2 * (slot >> powers[slot] << powers[slot])] = anchors[i] + 0.0

    @cython.cfunc
    def is_spent(self, limit: Index) -> Flag:
        """It is full, its strays have cost what a new one would, or the cells are too many."""
        if self.taken == MOST_AT_ONCE or self.strays >= 16 + self.slots.shape[0] // 8:
            return True
        return self.bins.exceeds(limit - self.opened)

    @cython.cfunc
    def take(self, xs: Pointer, n: Index, limit: Index) -> Index:
        """As `Bins.add_many`, until it is spent."""
        bins: Bins = self.bins
        slots: Pointer = cython.address(self.slots[0, 0])
        repeats: Pointer = cython.address(self.repeats[0])
        powers = cython.address(self.doublings[0])
        spans: Pointer = cython.cast(cython.p_double, powers if self.zoned else cython.NULL)
        size: Index = self.slots.shape[0]
        done: Index = 0
        n = min(n, MOST_AT_ONCE - self.taken)
        while done < n and not self.is_spent(limit):
            # The cells that wait to open may be fewer than their readings, but no more.
            held: Index = self.opened + bins.size - bins.emptied + bins.waiting
            free: float = min(max(limit - held, 0), 1e15)
            room: float = free
            done += _tally(
                xs + done, n - done, self.first, self.width, slots, repeats, spans, size,
                cython.address(room),
            )  # fmt: skip
            self.opened += cython.cast(cython.Py_ssize_t, free - room)
            if done < n and room >= 0.0:
                done += bins.add_many(xs + done, 1, 1 << 62)
                self.strays += 1
        self.taken += done
        return done

    @cython.cfunc
    def most_added(self) -> float:
        """No less than what pouring will add to `Bins.heaviest`."""
        slots: Pointer = cython.address(self.slots[0, 0])
        repeats: Pointer = cython.address(self.repeats[0])
        fullest: Bits = 0
        most_repeats: Bits = 0
        i: Index
        for i in range(self.slots.shape[0]):
            fullest = max(fullest, _bits(slots[2 * i + 1]))
            most_repeats = max(most_repeats, _bits(repeats[i]))
        found: float = 0.0
        memcpy(cython.address(found), cython.address(most_repeats), 8)
        return found + cython.cast(cython.Py_ssize_t, fullest >> COUNT_SHIFT)

    @cython.cfunc
    def pour(self) -> None:
        """Merge into the bins, whose anchors become the batch's latest readings."""
        bins: Bins = self.bins
        stride: Index = bins.distinct() + self.opened + 10
        table: Matrix = np.empty((5, stride))
        numbers: IntVector = np.empty(self.slots.shape[0] + 1, np.intc)
        size: Index = bins.cells().shape[1]
        held: Matrix = bins.table
        old: Pointer = cython.address(held[4, size - 1]) + (1 - size - 4 * held.shape[1])
        before: Index = held.shape[1]
        new: Pointer = cython.address(table[0, 0])
        slots: Index = self.slots.shape[0]
        latest: Pointer = cython.address(self.slots[0, 0])
        repeats: Pointer = cython.address(self.repeats[0])
        powers = cython.cast(cython.p_int, cython.address(self.doublings[0]))
        first: float = self.first
        width: float = self.width
        one: Bits = 1
        kept: Index = 0
        j: Index = 0
        i: Index
        row: Index
        # The slots in use are listed first, since a branch would often guess wrong.
        used = cython.cast(cython.p_int, cython.address(numbers[0]))
        n: Index = 0
        for i in range(slots):
            used[n] = i
            n += _bits(latest[2 * i + 1]) != 0
        used[n] = slots
        k: Index
        for k in range(n + 1):
            i = used[k]
            edge: float = (first + i) * width if i < slots else INFINITY
            while j < size and old[j] < edge and kept < stride:
                for row in range(5):
                    new[row * stride + kept] = old[row * before + j]
                kept, j = kept + 1, j + 1
            if i == slots or kept == stride:
                break
            anchor: float = latest[2 * i]
            tally: Bits = _bits(latest[2 * i + 1])
            length: float = width * (1 << powers[i])
            count: float = cython.cast(cython.Py_ssize_t, tally >> COUNT_SHIFT)
            weight: float = count
            tied: float = repeats[i]
            places: float = cython.cast(cython.Py_ssize_t, tally & ((one << COUNT_SHIFT) - one))
            moment: float = places * 2.0**-26 * length - (anchor - edge) * count
            shared: Flag = j < size and old[j] < edge + length
            # One value repeated is kept exactly.
            moment *= cython.cast(cython.Py_ssize_t, tied < count - 1 + shared)
            if shared:
                moment += (old[j] - anchor + old[before + j]) * old[2 * before + j]
                weight += old[2 * before + j]
                tied += old[3 * before + j]
                count += old[4 * before + j]
                j += 1
            new[kept], new[stride + kept], new[2 * stride + kept] = anchor, moment / weight, weight
            new[3 * stride + kept], new[4 * stride + kept] = tied, count
            kept += 1
        for row in range(5):
            for i in range(kept, stride):
                new[row * stride + i] = 0.0
        bins.table, bins.size = table, kept
        bins.changed()
        bins.check_packing()
