"""The values that a signal has taken, in a few kilobytes however long it runs."""

from __future__ import annotations

from array import array
from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.bytearray import (
    PyByteArray_AS_STRING,
    PyByteArray_GET_SIZE,
    PyByteArray_Resize,
)
from cython.cimports.libc.math import INFINITY, NAN, fabs
from cython.cimports.libc.string import memmove

from streamkde._core.base.c_types import Flag, Index, Pointer
from streamkde._core.base.exported import State, floats, require
from streamkde._core.base.state import Stateful
from streamkde.models.monitor.tuning import TUNING, Tuning

TUNED = cython.declare(Tuning, TUNING)
# The doubles on a value's line.
VALUE = cython.declare(cython.const[cython.int], 0)
COUNT = cython.declare(cython.const[cython.int], 1)
LAST = cython.declare(cython.const[cython.int], 2)  # the reading at which it was last near
# For a value that was a fault: how many more visits are faults too. 0 once it is ordinary, until
# it lapses; and below 0 for one that was ordinary from the start, which never does.
STRIKES = cython.declare(cython.const[cython.int], 3)
LINE_BYTES = cython.declare(cython.const[cython.int], 32)

# A few readings this many times further out than the rest reach do not count towards the extent.
REMOTE = cython.declare(cython.double, 5.0)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _nearest(lines: Pointer, size: Index, x: float) -> Index:
    """The line whose value is nearest, or 0 if there is none."""
    if size < 2:
        return 0
    below: Index = 0
    pairs: Index = size - 1
    while pairs > 1:
        middle: Index = below + 4 * (pairs >> 1)
        below = middle if lines[middle] < x else below
        pairs -= pairs >> 1
    low: float = lines[below]
    return (below >> 2) + ((x > low) & (x - low >= lines[below + 4] - x))


@cython.final
@cython.cclass
class Seen(Stateful):
    """Ascending values, each standing for the readings near it: a nearest-neighbour density."""

    places: Index  # values closer than the range over this are kept as one
    lines: bytearray  # an array's headers would weigh as much as these do
    total: float
    low: float  # the range, less what is remote
    high: float
    found: Index  # the line that `distance` last found nearest

    _transient = "found"

    def __init__(self, places: Index) -> None:
        self.places, self.lines = places, bytearray()

    def table(self) -> Any:
        """A copy of the lines."""
        return np.frombuffer(bytearray(self.lines)).reshape(-1, 4)

    @cython.cfunc
    def restore(self, lines: bytearray, low: float, high: float) -> None:
        self.lines, self.low, self.high, self.total = lines, low, high, 0.0
        sound: Flag = self.size() <= self.places
        i: Index
        for i in range(self.size()):
            line: Pointer = self.line(i)
            sound &= fabs(line[VALUE]) < INFINITY and line[COUNT] > 0.0
            sound &= fabs(line[COUNT] + line[LAST] + line[STRIKES]) < INFINITY
            self.total += line[COUNT]
        if not sound:
            require(False, "the remembered values")

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def size(self) -> Index:
        return 0 if self.lines is None else PyByteArray_GET_SIZE(self.lines) >> 5

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def line(self, i: Index) -> Pointer:
        """For an `i` under `size()`. It holds until a line is added or deleted."""
        return cython.cast(cython.p_double, PyByteArray_AS_STRING(self.lines)) + 4 * i

    @cython.cfunc
    def is_remote(self, x: float) -> Flag:
        return max(self.low - x, x - self.high) > REMOTE * (self.high - self.low) > 0.0

    @cython.cfunc
    def distance(self, x: float) -> float:
        """To the nearest value that is no longer a fault."""
        size: Index = self.size()
        lines: Pointer = self.line(0)
        found: Index = self.found
        # Rounded readings repeat, and the views of the cycle mostly see 0.
        if not (0 <= found < size and lines[4 * found + VALUE] == x):
            found = self.found = _nearest(lines, size, x)
        if size and lines[4 * found + STRIKES] <= 0.0:
            return fabs(x - lines[4 * found + VALUE])
        least: float = INFINITY
        i: Index
        for i in range(self.size()):
            if self.line(i)[STRIKES] <= 0.0:
                least = min(least, fabs(x - self.line(i)[VALUE]))
        return least

    @cython.cfunc
    @cython.exceptval(check=False)
    def revisit(self, i: Index, x: float, now: float) -> Flag:
        """`add` an ordinary reading, if line `i` is its nearest and stands for it as it is."""
        last: Index = self.size() - 1
        if not (0 <= i <= last and self.low <= x <= self.high):
            return False
        line: Pointer = self.line(i)
        away: float = fabs(x - line[VALUE])
        sure: Flag = (i == 0) | (away < x - line[-4 * (i > 0)])
        sure &= (i == last) | (away < line[4 * (i < last)] - x)
        if not (sure and away <= (self.high - self.low) / self.places and line[STRIKES] <= 0.0):
            return False
        self.total, line[COUNT], line[LAST] = self.total + 1.0, line[COUNT] + 1.0, now
        return True

    @cython.cfunc
    def add(self, x: float, count: float, now: float, strikes: float) -> None:
        self.total += count
        i: Index = _nearest(self.line(0), self.size(), x)
        if self.size() and fabs(x - self.line(i)[VALUE]) <= (self.high - self.low) / self.places:
            line: Pointer = self.line(i)
            line[COUNT] += count
            line[LAST], line[STRIKES] = now, min(line[STRIKES], max(strikes, 0.0))
            if self.low <= x <= self.high:
                return
            line[VALUE] = x
        else:
            self.insert(i + (self.size() > 0 and x > self.line(i)[VALUE]), x, count, now, strikes)
        self.measure()

    @cython.cfunc
    def insert(self, i: Index, x: float, count: float, now: float, strikes: float) -> None:
        size: Index = len(self.lines) >> 5
        self.resize(size + 1)
        line: Pointer = self.line(i)
        memmove(line + 4, line, LINE_BYTES * (size - i))
        line[VALUE], line[COUNT], line[LAST], line[STRIKES] = x, count, now, strikes
        if size >= self.places:
            self.join_closest()

    @cython.cfunc
    def resize(self, size: Index) -> None:
        if PyByteArray_Resize(self.lines, LINE_BYTES * size) < 0:
            raise MemoryError

    @cython.cfunc
    def join_closest(self) -> None:
        """The outermost values stay where they are."""
        best: Index = 1
        least: float = self.gap(0, 2)
        i: Index
        for i in range(2, self.size() - 1):
            if self.gap(i - 1, i + 1) < least:
                best, least = i, self.gap(i - 1, i + 1)
        upwards: Flag = self.gap(best, best + 1) < self.gap(best - 1, best)
        gone: Pointer = self.line(best)
        heir: Pointer = self.line(best + (1 if upwards else -1))
        heir[COUNT] += gone[COUNT]
        heir[LAST], heir[STRIKES] = max(heir[LAST], gone[LAST]), min(heir[STRIKES], gone[STRIKES])
        self.delete(best)

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def gap(self, lower: Index, upper: Index) -> float:
        return self.line(upper)[VALUE] - self.line(lower)[VALUE]

    @cython.cfunc
    def delete(self, i: Index) -> None:
        memmove(self.line(i), self.line(i + 1), LINE_BYTES * (self.size() - i - 1))
        self.resize(self.size() - 1)

    @cython.cfunc
    def measure(self) -> None:
        """Grow the range from the bulk outwards, until a gap dwarfs it."""
        size: Index = self.size()
        if size == 0:
            return
        first: Index = self.place_of(0.05)
        last: Index = size - 1
        above_it: float = self.line(last)[COUNT]
        while last > first and self.total - above_it >= 0.95 * self.total:
            last -= 1
            above_it += self.line(last)[COUNT]
        if max(self.gap(0, first), self.gap(last, size - 1)) <= REMOTE * self.gap(first, last):
            first, last = 0, size - 1
        grown: Flag = True
        while grown:
            reach: float = REMOTE * self.gap(first, last)
            below: float = self.gap(first - 1, first) if first > 0 else INFINITY
            above: float = self.gap(last, last + 1) if last < size - 1 else INFINITY
            grown = min(below, above) < INFINITY and (reach == 0.0 or min(below, above) <= reach)
            if grown:
                first, last = first - (below <= above), last + (above < below)
        self.low, self.high = self.line(first)[VALUE], self.line(last)[VALUE]

    @cython.cfunc
    def place_of(self, share: float) -> Index:
        left: float = share * self.total
        i: Index
        for i in range(self.size() - 1):
            left -= self.line(i)[COUNT]
            if left <= 0.0:
                return i
        return self.size() - 1

    @cython.cfunc
    def quantile(self, share: float) -> float:
        return self.line(self.place_of(share))[VALUE] if self.size() else NAN

    def deviation(self) -> float:
        """The standard deviation."""
        values, counts = self.table().T[:2].copy()
        shares = counts / self.total
        return float(np.hypot.reduce((values - values @ shares) * np.sqrt(shares)))

    @cython.cfunc
    def absorb(self, episode: Seen, now: float, lasting: Flag, first: float) -> None:
        """Take in the values of an alarm. Unless they are `lasting`, the far ones stay suspect."""
        far: float = TUNED.far * (self.high - self.low)
        values = episode.table()[:, :2].tolist()
        strikes = [
            -1.0 if lasting or self.distance(x) <= far else self.next_strikes(x, far, first, now)
            for x, _ in values
        ]
        for (x, count), left in zip(values, strikes, strict=True):
            self.add(x, count, now, left)

    @cython.cfunc
    def next_strikes(self, x: float, reach: float, first: float, now: float) -> float:
        line: Pointer = self.line(_nearest(self.line(0), self.size(), x))
        repeated: Flag = self.size() > 0 and fabs(x - line[VALUE]) <= reach
        # Only what comes again soon is a habit.
        repeated = repeated and now - line[LAST] < TUNED.lapse / 10.0
        return max(line[STRIKES] - 1.0, 0.0) if repeated else first

    @cython.cfunc
    def forget(self, faults_before: float, all_before: float) -> None:
        i: Index
        for i in range(self.size() - 1, -1, -1):
            line: Pointer = self.line(i)
            if line[LAST] < all_before or (line[STRIKES] >= 0.0 and line[LAST] < faults_before):
                self.total -= line[COUNT]
                self.delete(i)
        self.measure()

    @cython.cfunc
    def pardon(self) -> None:
        """What is remembered is no fault now, until it lapses."""
        i: Index
        for i in range(self.size()):
            self.line(i)[STRIKES] = min(self.line(i)[STRIKES], 0.0)


def export_seen(memories: list[Seen]) -> State:
    """All their lines in one table, and for each its number of lines and its range."""
    seen: Seen
    lines = bytearray().join([seen.lines for seen in memories])
    ranges = array("d")
    for seen in memories:
        ranges.fromlist([seen.size(), seen.low, seen.high])
    return {
        "values": np.frombuffer(lines).reshape(-1, 4),
        "ranges": np.frombuffer(ranges).reshape(-1, 3),
    }


def restore_seen(memories: list[Seen], state: State) -> None:
    lines = bytearray(floats(state["values"], None, 4).tobytes())
    ranges = floats(state["ranges"], len(memories), 3).tolist()
    start: Index = 0
    seen: Seen
    for seen, (size, low, high) in zip(memories, ranges, strict=True):
        require(0 <= size <= (len(lines) - start) >> 5, "the number of remembered values")
        seen.restore(lines[start : start + LINE_BYTES * int(size)], low, high)
        start += len(seen.lines)
