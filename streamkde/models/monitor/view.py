"""One way of looking at a column, and the values that it remembers in a few kilobytes.

The two share a module because they call each other several times for every reading.
"""

from __future__ import annotations

from array import array
from typing import Annotated, Any

import cython
import numpy as np
from cython.cimports.cpython.bytearray import (
    PyByteArray_AS_STRING,
    PyByteArray_GET_SIZE,
    PyByteArray_Resize,
)
from cython.cimports.libc.math import INFINITY, NAN, fabs, sqrt
from cython.cimports.libc.string import memcpy, memmove

from streamkde._core.base.c_types import Bits, Flag, Index, Pointer
from streamkde._core.base.exported import State, floats, require
from streamkde._core.base.state import Stateful
from streamkde.models.monitor.packing import LineFormat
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
# Readings that a view must have learned before it flags any.
WARM_UP = cython.declare(cython.Py_ssize_t, 48)
HABIT_FADING = cython.declare(cython.double, 0.998)

VIEW_LINE = LineFormat("n movement alarms leeway", "frozen", queue=16)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _bits_at(place: Pointer) -> Bits:
    bits: Bits = 0
    memcpy(cython.address(bits), place, 8)
    return bits


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _nearest(lines: Pointer, size: Index, x: float) -> Index:
    """The line whose value is nearest, or 0 if there is none."""
    if size < 2:
        return 0
    # Each step waits for the last, and as integers it waits half as long. Flipped so, the bits of
    # any value are below those of `x` just if the value is.
    flip: Bits = (0 - (_bits_at(cython.address(x)) >> 63)) >> 1
    bound = cython.cast(cython.longlong, _bits_at(cython.address(x)) ^ flip)
    below: Index = 0
    pairs: Index = size - 1
    while pairs > 1:
        middle: Index = below + 4 * (pairs >> 1)
        bits = cython.cast(cython.longlong, _bits_at(lines + middle) ^ flip)
        below = middle if bits < bound else below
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

    @cython.cfunc
    def fewest_ordinary_visits(self) -> float:
        """To any of its values; infinite while one of them is a fault."""
        fewest: float = INFINITY
        i: Index
        for i in range(self.size()):
            if self.line(i)[STRIKES] > 0.0:
                return INFINITY
            fewest = min(fewest, self.line(i)[COUNT])
        return fewest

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


@cython.final
@cython.cclass
class View(Stateful):
    """A value is flagged if it is further than a margin from every remembered one.

    The margin is a share of the view's range, plus some of its usual moves. Values wait in a queue
    before they are learned, so that a gradual change cannot vouch for itself.
    """

    place: Index  # among the kinds of view
    share: float
    moves: float
    youth: float
    seen: Seen
    episode: Seen | None  # what came during the alarm that is open
    queue: Annotated[Pointer, 16]
    delay: Index  # how much of the queue is in use: a power of two
    n: Index  # values that have entered the queue
    movement: float  # the usual change over the length of the queue
    alarms: float  # that it took part in, fading
    frozen: Flag
    leeway: float  # the least margin, once it is frozen
    latest: float  # the value last judged
    distance: float
    # A byte for each of the last sixteen values: the line that was nearest when it was judged.
    newer_hints: Bits
    older_hints: Bits

    _transient = "latest distance newer_hints older_hints"

    def __init__(self, place: Index, share: float, moves: float, delay: Index) -> None:
        self.place, self.share, self.moves, self.delay = place, share, moves, delay
        self.seen = Seen(cython.cast(cython.Py_ssize_t, min(max(3.0 / share, 32.0), 96.0)))
        self.youth, self.latest = TUNED.youth * sqrt(delay), NAN

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def experience(self) -> float:
        """How many values it has learned. Those of an open alarm are not among them yet."""
        return self.n - self.delay - (0.0 if self.episode is None else self.episode.total)

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def is_warm(self) -> Flag:
        return self.experience() >= WARM_UP and self.seen is not None and self.seen.total > 0.0

    @cython.cfunc
    def is_remote(self, x: float) -> Flag:
        return self.is_warm() and self.seen.is_remote(x)

    @cython.cfunc
    @cython.inline
    def extent(self) -> float:
        return self.seen.high - self.seen.low

    @cython.cfunc
    def excess(self, x: float, least: float, allowance: float) -> float:
        """The distance over the margin, which has this allowance and is at least `least`."""
        self.latest, self.distance = x, 0.0
        experience: float = self.experience()
        if x != x or experience < WARM_UP or not self.seen.total > 0.0:
            return 0.0
        self.distance = self.seen.distance(x)
        if self.distance == 0.0:
            return 0.0
        margin: float = self.share * (self.seen.high - self.seen.low)
        margin *= 1.0 + TUNED.habit * self.alarms
        # A young view has not met all of its range, least of all one of overlapping means.
        unmet: float = self.youth / experience
        margin += 0.0 if self.frozen else unmet * self.movement
        # The further out a value lies, the less exactly it repeats.
        margin += 0.25 * max(max(self.seen.low - x, x - self.seen.high) - self.distance, 0.0)
        margin = max(margin + self.moves * self.movement + allowance, least, self.leeway, 1e-300)
        return min(self.distance / margin, 1e300)

    @cython.cfunc
    def learn(self, now: float, in_alarm: Flag) -> None:
        x: float = self.latest
        if x != x:
            return
        delay: Index = self.delay
        slot: Index = self.n & (delay - 1) & 15
        oldest: float = self.queue[slot]
        found: Index = self.seen.found
        hint: Index = found if delay == 1 else self.older_hints >> 56
        self.older_hints = self.older_hints << 8 | self.newer_hints >> 56
        self.newer_hints = self.newer_hints << 8 | found
        self.queue[slot] = x
        self.n = self.n + 1
        if self.n <= delay or (self.frozen and not in_alarm):
            return
        due: float = x if delay == 1 else oldest
        if in_alarm:
            self.set_aside(due, now)
            return
        if not self.seen.revisit(hint, due, now):
            self.seen.add(due, 1.0, now, -1.0)
        change: float = min(fabs(x - oldest), self.seen.high - self.seen.low, 1e307)
        self.movement = self.movement + (change - self.movement) / min(self.n - delay, 1024)

    @cython.cfunc
    def set_aside(self, x: float, now: float) -> None:
        if self.episode is None:
            self.episode = Seen(self.seen.places)
        self.episode.add(x, 1.0, now, -1.0)

    @cython.cfunc
    def forget(self, faults_before: float, all_before: float) -> None:
        if not self.frozen:
            self.seen.forget(faults_before, all_before)
            self.alarms *= HABIT_FADING

    @cython.cfunc
    def freeze(self, sluggishness: float) -> None:
        """A short or sluggish baseline has not shown all of its range."""
        self.frozen = self.is_warm()
        if self.frozen:
            self.leeway = min(TUNED.leeway * sluggishness / sqrt(self.n) * self.extent(), 1e307)

    @cython.cfunc
    def close_episode(self, now: float, lasting: Flag, strikes: float, took_part: Flag) -> None:
        episode: Seen | None = self.episode
        self.episode = None
        if episode is not None and not self.frozen:
            self.seen.absorb(episode, now, lasting, strikes)
            self.alarms += took_part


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
