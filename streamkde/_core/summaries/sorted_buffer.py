"""Every remembered reading, in a `SortedList`."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.float import PyFloat_AS_DOUBLE
from cython.cimports.cpython.list import PyList_GET_ITEM
from cython.cimports.libc.math import INFINITY, ceil
from cython.cimports.libc.string import memmove
from sortedcontainers import SortedList

from streamkde._core.base.c_types import Flag, Index, Matrix, Pointer
from streamkde._core.base.exported import (
    State,
    require,
)
from streamkde._core.base.vectors import Scratch, add_up, count_below, widened
from streamkde._core.maths.points import Points
from streamkde._core.summaries.bins import Bins
from streamkde._core.summaries.ranked import Ranking, ranked, weighted
from streamkde._core.summaries.sample import Sample

# Short blocks make the walk within one cheap, and the walk over them is vectorised.
BLOCK_LENGTH = cython.declare(cython.const[cython.int], 64)
EMPTY = cython.declare(Ranking, ranked(Bins(0.0)))
OUTLINE_POINTS = cython.declare(cython.Py_ssize_t, 512)


@cython.final
@cython.cclass
class Atom(float):
    """A distinct value, with the weight and number of the readings that have it."""

    weight: float
    count: Index


@cython.cfunc
def _atom(x: float, weight: float, count: Index) -> Atom:
    atom: Atom = Atom.__new__(Atom, x)
    atom.weight = weight
    atom.count = count
    return atom


@cython.cfunc
@cython.inline
def _value(atoms: list[Atom], i: Index) -> float:
    if not 0 <= i < len(atoms):
        raise IndexError("the buffer changed while it was read")
    return PyFloat_AS_DOUBLE(cython.cast(object, PyList_GET_ITEM(atoms, i)))


@cython.cfunc
@cython.inline
def _weight(atoms: list[Atom], start: Index, stop: Index) -> float:
    weight: float = 0.0
    i: Index
    for i in range(max(start, 0), min(stop, len(atoms))):
        weight += cython.cast(Atom, PyList_GET_ITEM(atoms, i)).weight
    return weight


@cython.cfunc
def _place(atoms: list[Atom], x: float) -> Index:
    start: Index = 0
    n: Index = len(atoms)
    # By quarters, since each atom is a wait for memory, and three waits overlap.
    while n > 3:
        quarter: Index = n >> 2
        top: Index = start + quarter - 1
        passed: Index = (_value(atoms, top) < x) + (_value(atoms, top + quarter) < x)
        start += quarter * (passed + (_value(atoms, top + 2 * quarter) < x))
        n -= 3 * quarter
    below: Index = start
    i: Index
    for i in range(start, start + n):
        below += _value(atoms, i) < x
    return below


@cython.final
@cython.cclass
class SortedBuffer(Sample):
    """A `SortedList` of atoms, read block by block, with each block's top value and weight.

    Batches, merges and saved files use a flat copy, and the list is rebuilt from it when single
    readings come again.
    """

    atoms: Any
    blocks: list[list[Atom]]  # the list's own
    index: Matrix
    size: Index  # of the list, which is told so only before its own methods run
    whole: Flag  # each atom weighs as much as it counts
    flat: Ranking | None  # call it through a local name, or another thread could free it meanwhile

    _transient = "atoms blocks index size whole"

    def __init__(self) -> None:
        self.wipe()

    def __getstate__(self) -> dict[str, Any]:
        return {"width": 0.0, "flat": self.flatten()}

    def _reset_caches(self) -> None:
        self.atoms = None
        self.blocks = []

    def export(self, window: Any) -> State:
        return self.flatten().as_bins().export(None)

    def restore(self, cells: State) -> None:
        require(cells["width"] == 0, "the width of the cells")
        bins: Bins = Bins(0.0)
        bins.restore(cells)
        self.replace(ranked(bins))

    def gaps_from(self, other: SortedBuffer) -> tuple[float, float]:
        return self.flatten().gaps_from(other.flatten())

    def check(self) -> None:
        """Raise unless the list, its index and the flat copy agree. For tests."""
        if self.atoms is None:
            require(self.flat is not None and not self.blocks, "a buffer with neither form")
            return
        self.sorted_list()._check()
        require(self.blocks is self.atoms._lists, "the list of blocks")
        values = [float(atom) for atom in self.atoms]
        require(len(set(values)) == len(values), "a value held twice")
        require(all([atom.count > 0 and atom.weight > 0 for atom in self.atoms]), "an empty atom")
        heaviest: float = max([atom.weight for atom in self.atoms], default=0.0)
        for b, block in enumerate(self.blocks):
            require(self.index[0, b] == block[len(block) - 1], "a block's top value")
            missed: float = self.index[1, b] - _weight(block, 0, len(block))
            require(abs(missed) <= 1e-9 * heaviest, "a block's weight")
        if self.flat is not None:
            require(self.flatten().as_bins().cells()[0].tolist() == values, "the flat copy")

    @cython.cfunc
    def wipe(self) -> None:
        self.replace(EMPTY)

    @cython.cfunc
    def replace(self, flat: Ranking) -> None:
        self.flat, self.atoms, self.blocks = flat, None, []

    @cython.cfunc
    def flatten(self) -> Ranking:
        if self.flat is not None:
            return self.flat
        table: Matrix = np.empty((3, self.size))
        i: Index = 0
        block: list[Atom]
        atom: Atom
        for block in self.blocks:
            for atom in block:
                table[0, i] = PyFloat_AS_DOUBLE(atom)
                table[1, i] = atom.weight
                table[2, i] = atom.count
                i += 1
        values, weights, counts = np.asarray(table)
        self.flat = weighted(values, weights, counts)
        return self.flat

    @cython.cfunc
    def salvage(self) -> Ranking:
        """Keep just the flat form, after an exception that may have cut the list's work short."""
        self.size = sum(map(len, self.blocks))
        flat: Ranking = self.flatten()
        self.replace(flat)
        return flat

    @cython.cfunc
    def build_list(self) -> None:
        if self.atoms is not None:
            return
        cells: Matrix = np.ascontiguousarray(self.flatten().as_bins().cells())
        atoms = SortedList()
        atoms._reset(BLOCK_LENGTH)
        ascending = []
        i: Index
        for i in range(cells.shape[1]):
            count: Index = cython.cast(cython.Py_ssize_t, cells[4, i])
            ascending.append(_atom(cells[0, i], cells[2, i], count))
        atoms.update(ascending)
        self.whole = bool((np.asarray(cells)[2] == np.asarray(cells)[4]).all())
        self.index = np.zeros((2, len(atoms._lists) + 4))
        self.atoms, self.blocks, self.size = atoms, atoms._lists, len(ascending)
        self.reindex(0, len(self.blocks))

    @cython.cfunc
    def sorted_list(self) -> Any:
        self.atoms._len = self.size
        return self.atoms

    @cython.cfunc
    @cython.inline
    def indexed(self, row: Index) -> Pointer:
        if len(self.blocks) >= self.index.shape[1]:
            raise IndexError("the buffer changed while it was read")
        return cython.address(self.index[row, 0])

    @cython.cfunc
    def reindex(self, start: Index, stop: Index) -> None:
        b: Index
        for b in range(max(start, 0), min(stop, len(self.blocks))):
            block: list[Atom] = self.blocks[b]
            self.index[0, b] = _value(block, len(block) - 1)
            self.index[1, b] = _weight(block, 0, len(block))

    @cython.cfunc
    def follow_restructuring(self, b: Index, blocks_before: Index) -> None:
        """The list split or joined blocks near b: shift the index, and redo that part."""
        n: Index = len(self.blocks)
        if n + 1 >= self.index.shape[1]:
            self.index = widened(self.index, 2 * n + 4)
        grown: Index = n - blocks_before
        moved: Index = min(blocks_before, self.index.shape[1] - 1) - (b + 1)
        row: Index
        if moved > 0 and -1 <= grown <= 1 and b >= 0:
            for row in range(2):
                memmove(self.indexed(row) + (b + 1 + grown), self.indexed(row) + (b + 1), moved * 8)
        self.reindex(b - 1, b + 2)

    @cython.cfunc
    @cython.inline
    def block_of(self, x: float) -> Index:
        """The first block that reaches x, or the last."""
        return count_below(self.indexed(0), len(self.blocks) - 1, x)

    @cython.cfunc
    def add(self, x: float, weight: float) -> None:
        self.build_list()
        self.flat = None
        self.whole &= weight == 1.0
        blocks: Index = len(self.blocks)
        b: Index = self.block_of(x)
        if blocks:
            block: list[Atom] = self.blocks[b]
            i: Index = _place(block, x)
            self.index[0, b] = max(self.index[0, b], x)
            self.index[1, b] += weight
            if i < len(block) and _value(block, i) == x:
                atom: Atom = block[i]
                atom.weight += weight
                atom.count += 1
                return
            # The list's own `add` is Python, and is needed only to split a block or raise its top.
            if i < len(block) < 2 * BLOCK_LENGTH:
                block.insert(i, _atom(x, weight, 1))
                self.size += 1
                return
        self.sorted_list().add(_atom(x, weight, 1))
        self.size += 1
        if len(self.blocks) != blocks:
            self.follow_restructuring(b, blocks)

    @cython.cfunc
    def remove(self, x: float, weight: float) -> None:
        self.build_list()
        blocks: Index = len(self.blocks)
        b: Index = self.block_of(x)
        block: list[Atom] = self.blocks[b] if blocks else []
        length: Index = len(block)
        i: Index = _place(block, x)
        if i == length or _value(block, i) != x:
            raise ValueError("cannot revert a reading that was not learned")
        self.flat = None
        self.whole &= weight == 1.0
        atom: Atom = block[i]
        if atom.count > 1:
            atom.count -= 1
            atom.weight = max(atom.weight - weight, 1e-17 * weight)
        elif i < length - 1 and 2 * (length - 1) > BLOCK_LENGTH:
            del block[i]
            self.size -= 1
        else:
            self.sorted_list()._delete(b, i)
            self.size -= 1
            if len(self.blocks) != blocks or 2 * (length - 1) <= BLOCK_LENGTH:
                self.follow_restructuring(b, blocks)
                return
        if weight == 1.0 and i < length - 1 and self.index[1, b] >= 2.0:
            self.index[1, b] -= 1.0
        else:
            self.reindex(b, b + 1)

    @cython.cfunc
    def add_many(self, xs: Pointer, n: Index, limit: Index) -> Index:
        i: Index
        if n < 16 + self.distinct() // 64 and self.atoms is not None:
            for i in range(n):
                self.add(xs[i], 1.0)
        elif n > 0:
            self.replace(self.flatten().with_readings(xs, n))
        return n

    @cython.cfunc
    def absorb(self, other: Sample, factor: float) -> None:
        if isinstance(other, SortedBuffer):
            other = cython.cast(SortedBuffer, other).flatten().as_bins()
        bins: Bins = self.flatten().as_bins()
        bins.absorb(other, factor)
        self.replace(ranked(bins))

    @cython.cfunc
    def rescale(self, factor: float) -> None:
        self.build_list()
        self.flat, self.whole = None, False
        block: list[Atom]
        atom: Atom
        for block in self.blocks:
            for atom in block:
                atom.weight *= factor
        self.reindex(0, len(self.blocks))

    @cython.cfunc
    def distinct(self) -> Index:
        if self.flat is not None:
            return self.flat.distinct()
        return self.size

    @cython.cfunc
    def expect(self, queries: Index) -> None:
        if self.flat is None and queries > 16 + self.distinct() // 16:
            self.flatten()

    @cython.cfunc
    def nearest(self, x: float) -> float:
        flat: Ranking | None = self.flat
        if flat is not None:
            return flat.nearest(x)
        b: Index = self.block_of(x)
        block: list[Atom] = self.blocks[b]
        i: Index = _place(block, x)
        above: float = _value(block, i) if i < len(block) else INFINITY
        below: float = _value(block, i - 1) if i else self.index[0, b - 1] if b else -INFINITY
        return min(above - x, x - below)

    @cython.cfunc
    def weight_between(self, low: float, high: float) -> float:
        flat: Ranking | None = self.flat
        return self.listed_between(low, high) if flat is None else flat.weight_between(low, high)

    @cython.cfunc
    def listed_between(self, low: float, high: float) -> float:
        first: Index = self.block_of(low)
        last: Index = self.block_of(high)
        head: list[Atom] = self.blocks[first]
        tail: list[Atom] = self.blocks[last]
        stop: Index = _place(tail, high)
        if first >= last:
            return _weight(head, _place(head, low), stop if first == last else 0)
        weight: float = _weight(tail, 0, stop)
        if low == -INFINITY:
            return weight + add_up(self.indexed(1), last)
        weight += _weight(head, _place(head, low), len(head))
        return weight + add_up(self.indexed(1) + (first + 1), last - first - 1)

    @cython.cfunc
    def gather(self, low: float, high: float, x: float, scale: float, into: Scratch) -> Index:
        flat: Ranking | None = self.flat
        if flat is not None:
            return flat.gather(low, high, x, scale, into)
        first: Index = self.block_of(low)
        last: Index = self.block_of(high)
        into.reserve((last - first + 1) * (2 * BLOCK_LENGTH + 1))
        n: Index = 0
        b: Index
        i: Index
        for b in range(first, last + 1):
            block: list[Atom] = self.blocks[b]
            stop: Index = _place(block, high) if b == last else len(block)
            distances: Pointer = into.row(0, n + stop)
            weights: Pointer = into.row(1, n + stop)
            for i in range(_place(block, low) if b == first else 0, stop):
                distances[n] = (_value(block, i) - x) * scale
                weights[n] = _weight(block, i, i + 1)
                n += 1
        return n

    @cython.cfunc
    def value_at(self, weight: float) -> float:
        flat: Ranking | None = self.flat
        if flat is not None:
            return flat.value_at(weight)
        weights: Pointer = self.indexed(1)
        last: Index = len(self.blocks) - 1
        b: Index = 0
        while b + 32 <= last and add_up(weights + b, 32) < weight:
            weight -= add_up(weights + b, 32)
            b += 32
        while b < last and weights[b] < weight:
            weight -= weights[b]
            b += 1
        block: list[Atom] = self.blocks[b]
        if self.whole and weights[b] == len(block):
            return _value(
                block, cython.cast(cython.Py_ssize_t, min(max(ceil(weight), 1), len(block))) - 1
            )
        i: Index
        for i in range(len(block) - 1):
            weight -= _weight(block, i, i + 1)
            if weight <= 0.0:
                return _value(block, i)
        return self.index[0, b]

    @cython.cfunc
    def weights_below(self, xs: Pointer, n: Index) -> None:
        if self.flat is None:
            Sample.weights_below(self, xs, n)
        else:
            self.flat.weights_below(xs, n)

    @cython.cfunc
    def values_at(self, weights: Pointer, n: Index) -> None:
        if self.flat is None:
            Sample.values_at(self, weights, n)
        else:
            self.flat.values_at(weights, n)

    @cython.cfunc
    def points(self, unit: float) -> Points:
        return self.flatten().points(unit)

    @cython.cfunc
    def outline(self, unit: float) -> Points:
        if self.distinct() <= 8 * OUTLINE_POINTS:
            return self.points(unit)
        # Evenly spaced quantiles, so that no update waits for a pass over a large buffer.
        points: Points = Points(OUTLINE_POINTS, unit, 0.0)
        slice_weight: float = self.weight_between(-INFINITY, INFINITY) / OUTLINE_POINTS
        marks = cython.declare(cython.double[512])
        k: Index
        for k in range(OUTLINE_POINTS):
            marks[k] = (k + 0.499) * slice_weight
        self.values_at(marks, OUTLINE_POINTS)
        weight: float = 0.0
        for k in range(OUTLINE_POINTS):
            weight += slice_weight
            if k == OUTLINE_POINTS - 1 or marks[k + 1] != marks[k]:
                points.append(marks[k], weight, weight - weight / self.count_of(marks[k]))
                weight = 0.0
        return points

    @cython.cfunc
    def count_of(self, x: float) -> float:
        """How many readings have a value that is held."""
        flat: Ranking | None = self.flat
        if flat is not None:
            return flat.count_of(x)
        block: list[Atom] = self.blocks[self.block_of(x)]
        atom: Atom = block[_place(block, x)]
        return atom.count

    @cython.cfunc
    def radius_holding(self, x: float, weight: float) -> float:
        """As `Ranking.radii_holding`. The list has no running sums, so it is walked outwards."""
        flat: Ranking | None = self.flat
        if flat is not None:
            flat.radii_holding(cython.address(x), 1, weight)
            return x
        last: Index = len(self.blocks) - 1
        # Not yet taken: left[:i] with the blocks before, and right[j:] with those after.
        left_block: Index = self.block_of(x)
        right_block: Index = left_block
        left: list[Atom] = self.blocks[left_block]
        right: list[Atom] = left
        i: Index = _place(left, x)
        j: Index = i
        left_weight: float = _weight(left, 0, i)
        right_weight: float = _weight(right, j, len(right))
        radius: float = 0.0
        by_block: Flag = True
        while weight > 0.0:
            if i == 0 and left_block > 0:
                left_block -= 1
                left = self.blocks[left_block]
                i, left_weight = len(left), self.index[1, left_block]
            if j == len(right) and right_block < last:
                right_block += 1
                right = self.blocks[right_block]
                j, right_weight = 0, self.index[1, right_block]
            # While both blocks together fall short, the one that ends nearer is inside the ball.
            by_block = by_block and left_weight + right_weight < weight
            to_left: float = x - _value(left, 0 if by_block else i - 1) if i else INFINITY
            to_right: float = INFINITY
            if j < len(right):
                to_right = _value(right, len(right) - 1 if by_block else j) - x
            elif i == 0:
                break
            radius = max(radius, min(to_left, to_right))
            if to_left <= to_right and i:
                weight -= left_weight if by_block else _weight(left, i - 1, i)
                i, left_weight = 0 if by_block else i - 1, 0.0
            else:
                weight -= right_weight if by_block else _weight(right, j, j + 1)
                j, right_weight = len(right) if by_block else j + 1, 0.0
        return radius
