"""Kernel estimates over the last 16, 64, 256 ... rows, from one scan."""

from __future__ import annotations

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabsf, sqrt
from cython.cimports.libc.string import memcpy

from streamkde._core.base.c_types import (
    Bits,
    Flag,
    Index,
    IntVector,
    Matrix,
    Pointer,
    Single,
    SingleMatrix,
    SinglePointer,
    Vector,
)

SHORTEST = cython.declare(cython.const[cython.int], 16)
# Kernels reach to the last of so many nearest rows, in three shapes from blunt to sharp.
NEAREST = cython.declare(cython.const[cython.int], 48)
# The lines of `table` before those of the features.
VACANCY = cython.declare(cython.const[cython.int], 0)
COSTS = cython.declare(cython.const[cython.int], 1)
RESERVED = cython.declare(cython.const[cython.int], 2)
# A gap g costs g + BEND g²: between the city block's distance and Euclid's.
BEND = cython.declare(cython.const[cython.double], 0.5)
# What a different category costs, about as a flag that differs does.
MISMATCH = cython.declare(cython.const[cython.double], 5.0)
AGE_BITS = cython.declare(cython.ulonglong, (1 << 29) - 1)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _key(cost: float, age: Index) -> float:
    """A single's spare bits, as a double, hold the age: so the newer of equals comes first."""
    bits: Bits = 0
    memcpy(cython.address(bits), cython.address(cost), 8)
    bits |= age
    memcpy(cython.address(cost), cython.address(bits), 8)
    return cost


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _age(key: float) -> Index:
    bits: Bits = 0
    memcpy(cython.address(bits), cython.address(key), 8)
    return bits & AGE_BITS


@cython.cfunc
@cython.exceptval(check=False)
def _select(keys: Pointer, n: Index, k: Index) -> None:
    """Bring the k least of n keys to the front: quickselect, with no branch to mispredict."""
    low: Index = 0
    i: Index
    while low < k < n:
        middle: Index = (low + n) >> 1
        pivot: float = keys[middle]
        keys[middle] = keys[n - 1]
        split: Index = low
        for i in range(low, n - 1):
            key: float = keys[i]
            keys[i] = keys[split]
            keys[split] = key
            split += key < pivot
        keys[n - 1] = keys[split]
        keys[split] = pivot
        if split < k:
            low = split + 1
        else:
            n = split


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _usual_gap(z: float) -> float:
    """To a value that is missing."""
    return sqrt(z * z + 0.64)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _dot_by_eights(a: SinglePointer, b: SinglePointer, n: Index) -> float:
    lanes = cython.declare(cython.float[8])
    i: Index
    lane: Index
    for lane in range(8):
        lanes[lane] = 0.0
    for i in range(0, n, 8):
        for lane in range(8):
            lanes[lane] += a[i + lane] * b[i + lane]
    for lane in range(4):
        lanes[lane] += lanes[lane + 4]
    total: Single = (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])
    return total


@cython.final
@cython.cclass
class Neighbourhood:
    """A copy of the rows on the axes' scales, oldest first, in singles for a quicker scan."""

    table: SingleMatrix
    slots: IntVector  # by position
    positions: IntVector  # by slot
    start: Index
    size: Index

    # The features of the query: the line, the value, the weight, and whether it is a category.
    used: Index
    lines: IntVector
    point: Vector
    factors: Vector
    is_text: IntVector
    waiting: Index  # the one whose costs are yet to be added, or -1

    ages: IntVector
    keys: Vector
    nearest: Matrix  # for each memory, a line of positions and a line of heights
    found: IntVector
    spans: Vector
    slopes: Matrix

    def __init__(self, features: Index, capacity: Index, memories: Index) -> None:
        self.table = np.zeros((RESERVED + features, capacity), np.float32)
        self.slots, self.positions = np.zeros(capacity, np.intc), np.zeros(capacity, np.intc)
        self.lines, self.is_text = np.zeros(features, np.intc), np.zeros(features, np.intc)
        self.point, self.factors = np.zeros(features), np.zeros(features)
        self.ages, self.keys = np.zeros(capacity + 1, np.intc), np.zeros(capacity + NEAREST)
        self.nearest = np.zeros((2 * memories, NEAREST))
        self.found, self.spans = np.zeros(memories, np.intc), np.zeros(memories)
        self.slopes = np.zeros((2, features))

    def __sizeof__(self) -> int:
        return self.table.shape[1] * (4 * self.table.shape[0] + 20)

    @cython.cfunc
    def append(self, slot: Index) -> Flag:
        """Give a row the next position, if there is room."""
        if max(self.size, slot) >= self.slots.shape[0]:
            return False
        self.slots[self.size], self.positions[slot] = slot, self.size
        self.size += 1
        return True

    @cython.cfunc
    @cython.inline
    def line(self, feature: Index) -> SinglePointer:
        return cython.address(self.table[RESERVED + feature, 0])

    @cython.cfunc
    def hide(self, slot: Index, hidden: Flag) -> None:
        position: Index = self.positions[slot]
        self.table[VACANCY, position] = INFINITY if hidden else 0.0
        self.start = min(self.start, position)
        while self.start < self.size and self.table[VACANCY, self.start] > 0.0:
            self.start += 1

    @cython.cfunc
    def is_shown(self, position: Index) -> Flag:
        return self.table[VACANCY, position] == 0.0

    @cython.cfunc
    def begin(self) -> None:
        self.used, self.waiting = 0, -1
        costs: SinglePointer = cython.address(self.table[COSTS, 0])
        vacancies: SinglePointer = cython.address(self.table[VACANCY, 0])
        memcpy(costs + self.start, vacancies + self.start, 4 * (self.size - self.start))

    @cython.cfunc
    def add_feature(self, feature: Index, z: float, factor: float, text: Flag, gaps: Flag) -> None:
        """Add each row's cost along a feature. With `gaps`, some rows lack it."""
        self.lines[self.used], self.is_text[self.used] = feature, text
        self.point[self.used], self.factors[self.used] = z, factor
        self.used += 1
        n: Index = self.size - self.start
        costs: SinglePointer = cython.address(self.table[COSTS, 0]) + self.start
        values: SinglePointer = self.line(feature) + self.start
        x: Single = z
        linear: Single = factor
        square: Single = factor * BEND
        usual: Single = 0.5 * MISMATCH * factor if text else _usual_gap(z)
        gap: Single
        i: Index
        if text:
            same: Single = 0.0
            other: Single = MISMATCH * factor
            for i in range(n):
                gap = same if values[i] == x else other
                costs[i] += gap if values[i] == values[i] else usual
        elif gaps:
            for i in range(n):
                gap = fabsf(values[i] - x)
                gap = gap if gap == gap else usual
                costs[i] += gap * (linear + square * gap)
        elif self.waiting < 0:
            self.waiting = self.used - 1
        else:
            self.add_pair(self.waiting, self.used - 1, 1.0)

    @cython.cfunc
    def add_pair(self, first: Index, second: Index, share: float) -> None:
        """Two features a pass spare the traffic to the costs. The second counts by `share`."""
        self.waiting = -1
        costs: SinglePointer = cython.address(self.table[COSTS, 0]) + self.start
        a: SinglePointer = self.line(self.lines[first]) + self.start
        b: SinglePointer = self.line(self.lines[second]) + self.start
        x: Single = self.point[first]
        y: Single = self.point[second]
        p: Single = self.factors[first]
        q: Single = self.factors[second] * share
        bent_p: Single = p * BEND
        bent_q: Single = q * BEND
        i: Index
        for i in range(self.size - self.start):
            u: Single = fabsf(a[i] - x)
            v: Single = fabsf(b[i] - y)
            costs[i] = costs[i] + u * (p + bent_p * u) + v * (q + bent_q * v)

    @cython.cfunc
    def search(self, horizon: Index) -> None:
        """Find the nearest rows of each memory. The last one reaches `horizon` rows back.

        Only a row nearer than those of the memory before can be among them, and few are.
        """
        if self.waiting >= 0:
            self.add_pair(self.waiting, self.waiting, 0.0)
        costs: SinglePointer = cython.address(self.table[COSTS, 0]) + (self.size - 1)
        keys: Pointer = cython.address(self.keys[0])
        ages = cython.cast(cython.p_int, cython.address(self.ages[0]))
        last: Index = self.found.shape[0] - 1
        horizon = min(horizon, self.size - self.start)
        limit: Single = INFINITY
        held: Index = 0
        age: Index = 0
        reach: Index = SHORTEST if last else 4 * NEAREST
        memory: Index = 0
        i: Index
        while memory <= last:
            stop: Index = min(reach, horizon)
            passed: Index = 0
            for i in range(age, stop):
                ages[passed] = i
                passed += costs[-i] < limit
            for i in range(passed):
                keys[held + i] = _key(costs[-ages[i]], ages[i])
            _select(keys, held + passed, NEAREST)
            held = min(held + passed, NEAREST)
            low: float = INFINITY
            high: float = 0.0
            for i in range(held):
                cost: float = costs[-_age(keys[i])]
                low, high = min(low, cost), max(high, cost)
            if held == NEAREST:
                limit = high
            if memory < last or stop == horizon:
                self.note(memory, held, low, high)
                memory += 1
            age, reach = stop, 4 * reach

    @cython.cfunc
    def note(self, memory: Index, held: Index, low: float, high: float) -> None:
        """Heights fall from 1 at the nearest row to 0 at the last, so rows join without a jump."""
        span: float = (high - low) * (1.0 + 1e-6)
        per_span: float = 1.0 / span if span > 1e-5 * high else 0.0
        self.found[memory], self.spans[memory] = held, per_span
        i: Index
        for i in range(held):
            position: Index = self.size - 1 - _age(self.keys[i])
            self.nearest[2 * memory, i] = position
            self.nearest[2 * memory + 1, i] = 1.0 - (self.table[COSTS, position] - low) * per_span

    @cython.cfunc
    def vote(self, memory: Index, rows: Matrix, out: Matrix, line: Index) -> None:
        """Add each class's kernel sums to a line of `out` for each shape.

        The first two lines of `rows` have each slot's weight and class.
        """
        groups: Index = out.shape[1]
        sums: Pointer = cython.address(out[line + 2, 0]) + -2 * groups
        positions: Pointer = cython.address(self.nearest[2 * memory, 0])
        heights: Pointer = cython.address(self.nearest[2 * memory + 1, 0])
        i: Index
        for i in range(self.found[memory]):
            slot: Index = self.slots[cython.cast(cython.Py_ssize_t, positions[i])]
            group: Index = min(cython.cast(cython.Py_ssize_t, rows[1, slot]), groups - 1)
            weight: float = rows[0, slot]
            middling: float = (heights[i] * heights[i]) ** 2
            sums[group] += weight * heights[i]
            sums[groups + group] += weight * middling
            sums[2 * groups + group] += weight * (middling * middling) ** 2

    @cython.cfunc
    def find_slopes(self, memory: Index, rows: Matrix, group: Index) -> Flag:
        """How the log of a class's share rises with the log of each weight, if it can.

        They are left in the first line of `slopes`.
        """
        n: Index = min(self.found[memory], NEAREST)
        positions = cython.declare(cython.int[48])
        shares = cython.declare(cython.double[48])
        parts = cython.declare(cython.float[48])
        short_shares = cython.declare(cython.float[48])
        short_pulls = cython.declare(cython.float[48])
        pulls = cython.declare(cython.double[48])
        total: float = 0.0
        own: float = 0.0
        i: Index
        k: Index
        for i in range(n):
            positions[i] = cython.cast(cython.int, self.nearest[2 * memory, i])
            slot: Index = self.slots[positions[i]]
            shares[i] = rows[0, slot] * self.nearest[2 * memory + 1, i] ** 2
            pulls[i] = shares[i] if rows[1, slot] == group else 0.0
            total += shares[i]
            own += pulls[i]
        if not (0.0 < own < total and self.spans[memory] > 0.0):
            return False
        # The spare share keeps a mislabelled row from pulling hard.
        per_own: float = self.spans[memory] / (own + 0.02 * total)
        for i in range(n):
            short_shares[i] = shares[i] / total
            short_pulls[i] = (own * (shares[i] / total) - pulls[i]) * per_own
        padded: Index = (n + 7) & ~7
        for i in range(n, padded):
            positions[i], short_shares[i], short_pulls[i] = positions[0], 0.0, 0.0
        one: Single = 1.0
        half: Single = 0.5
        bend: Single = BEND
        mismatch: Single = MISMATCH
        all_slopes: float = 0.0
        all_costs: float = 1e-300
        for k in range(self.used):
            values: SinglePointer = self.line(self.lines[k])
            z: Single = self.point[k]
            for i in range(padded):
                parts[i] = values[positions[i]]
            usual: Single = _usual_gap(z)
            if self.is_text[k]:
                for i in range(padded):
                    gap: Single = fabsf(parts[i] - z)
                    parts[i] = mismatch * (min(gap, one) if gap == gap else half)
            else:
                for i in range(padded):
                    gap = fabsf(parts[i] - z)
                    gap = gap if gap == gap else usual
                    parts[i] = gap * (one + bend * gap)
            self.slopes[0, k] = _dot_by_eights(parts, short_pulls, padded) * self.factors[k]
            self.slopes[1, k] = _dot_by_eights(parts, short_shares, padded) * self.factors[k]
            all_slopes += self.slopes[0, k]
            all_costs += self.slopes[1, k]
        # Stretching all features alike changes no neighbour.
        for k in range(self.used):
            self.slopes[0, k] -= all_slopes * self.slopes[1, k] / all_costs
        return True
