"""One way of looking at a column, and how far from all that it has shown a value may lie."""

from __future__ import annotations

from typing import Annotated

import cython
from cython.cimports.libc.math import NAN, fabs, sqrt

from streamkde._core.base.c_types import Bits, Flag, Index, Pointer
from streamkde._core.base.state import Stateful
from streamkde.models.monitor.packing import LineFormat
from streamkde.models.monitor.seen import Seen
from streamkde.models.monitor.tuning import TUNING, Tuning

TUNED = cython.declare(Tuning, TUNING)
# Readings that a view must have learned before it flags any.
WARM_UP = cython.declare(cython.Py_ssize_t, 48)
HABIT_FADING = cython.declare(cython.double, 0.998)

VIEW_LINE = LineFormat("n movement alarms leeway", "frozen", queue=16)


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
