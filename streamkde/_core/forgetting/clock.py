"""Whether to believe a stamp.

A stamp far ahead of the present is followed at once. So are eight readings in a row that come too
late to count but keep time among themselves: the clock was set back. Either way, what was known
before the jump is set aside. If the stamps come back to it, it is restored exactly, and the
readings in between count as late.

Stamps that often step back are in no order, as in a shuffled table. Short runs come by chance among
those, and say nothing of the clock.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cython
from cython.cimports.libc.math import INFINITY, fabs

from streamkde._core.base.c_types import Flag, Index
from streamkde._core.base.exported import State, export_fields, require, restore_amounts
from streamkde._core.base.state import Stateful

# What `judge` says of a reading.
TAKE, HOLD, TAKE_AND_HOLD, LEAP, SET_BACK, RETURN = range(6)

# So many readings behind the present overrule it, and a step so many times the usual is far.
FEW = cython.declare(cython.const[cython.int], 8)
# A state is set aside for at least so many readings, whatever their stamps.
SHORT_RUN = cython.declare(cython.const[cython.int], 32)
MOST_ASIDE = 3
# A step back adds this to the disorder and any other takes 1 away, so it grows past one in four.
STEP_BACK = cython.declare(cython.const[cython.int], 3)
MOST_DISORDER = cython.declare(cython.const[cython.int], 48)
# The longest backlog after which the present is still recognised, in spans.
LONGEST_BACKLOG = 1000.0

HISTORY = {"taken": "taken", "run": "run", "pace": "pace"}
LEASE = {"readings_left": "readings_left", "seconds_left": "seconds_left", "rejected": "rejected"}
COUNTS = {"offered": "offered", "jumps": "jumps", "disorder": "disorder"}


@cython.cfunc
@cython.exceptval(check=False)
def stamp_slack(present: float, span: float) -> float:
    """Stamps a span apart stay so, although their fractions of a second were rounded."""
    return min(3.4e-16 * fabs(present), 1e-3 * span)


@cython.cclass
class StampHistory(Stateful):
    """One account of what time it is."""

    present: float
    taken: Index  # readings that count in it
    run: Index  # stamps since it last jumped
    pace: float  # the usual step between stamps

    @cython.cfunc
    def continue_from(self, other: StampHistory) -> None:
        self.present, self.taken = other.present, other.taken
        self.run, self.pace = other.run, other.pace


@cython.final
@cython.cclass
class Aside(StampHistory):
    """A timeline that was left, with what had been learned in it."""

    learned: Any
    readings_left: Index
    seconds_left: float
    rejected: Flag  # it was left for an earlier one, as an excursion


@cython.final
@cython.cclass
class Clock(StampHistory):
    """The timeline in force. Its owner learns, copies and restores as `judge` says."""

    patience: float  # a reading this far behind the present is too late to count
    previous: float
    offered: Index
    jumps: Index
    disorder: Index
    held: list[Any]  # the run in doubt: each reading's stamp, weight and value
    aside: list[Aside]

    def __init__(self, patience: float) -> None:
        self.patience = patience
        self.present = self.previous = -INFINITY
        self.held, self.aside = [], []

    @cython.cfunc
    def judge(self, t: float) -> Index:
        back: float = (self.held[len(self.held) - 1][0] if self.held else self.previous) - t
        change: Index = STEP_BACK if back > self.patience / SHORT_RUN else -1
        self.disorder = min(max(self.disorder + change, 0), MOST_DISORDER)
        step: float = t - self.present
        far: float = min(max(self.patience / FEW, FEW * self.pace), self.patience)
        late: Flag = -step >= self.patience - stamp_slack(self.present, self.patience)
        if step >= 0.0 or not (late or self.aside):
            if self.held:
                self.held = []
            if step <= far or self.present == -INFINITY:
                return 0  # TAKE, without a look-up on the hot path
            return LEAP if self.home_of(t) is None else RETURN
        home: Aside | None = self.home_of(t)
        if self.held and (t < self.held[0][0] or home is not self.home_of(self.held[0][0])):
            self.held = []
        # One fault makes one step back. After more, only a long run is evidence.
        by_chance: Flag = self.disorder > STEP_BACK and (home is None or home.run < SHORT_RUN)
        if not late and (home is None or by_chance):
            self.held = []
            return TAKE
        if by_chance and back >= self.patience:
            self.held = []
        needed: Index = SHORT_RUN if by_chance else 2 if late and home is not None else FEW
        if len(self.held) + 1 < needed:
            return HOLD if late else TAKE_AND_HOLD
        return SET_BACK if home is None else RETURN

    @cython.cfunc
    def home_of(self, t: float) -> Aside | None:
        """The timeline set aside that explains a stamp better than the one in force."""
        home: Aside | None = None
        # A true gap also lands somewhere ahead, so there a near miss is not enough.
        reach: float = 0.25 * (t - self.present) if t > self.present else self.present - t
        best: float = INFINITY
        other: Aside
        for other in self.aside:
            distance: float = fabs(t - other.present)
            if other.present - t < self.patience and distance < reach:
                # The true time catches up with an excursion, which must not win by lying near.
                distance += self.patience * other.rejected
                if distance < best:
                    home, best = other, distance
        return home

    @cython.cfunc
    def note(self, t: float, is_reading: Flag) -> None:
        """A stamp has been taken."""
        if self.aside:
            # A jump is no measure of the time that has passed.
            self.let_lapse(max(t - self.present, 0.0) if self.run else self.pace)
        if self.previous > -INFINITY:
            self.pace += (min(fabs(t - self.previous), self.patience) - self.pace) / SHORT_RUN
        self.present, self.previous = max(self.present, t), t
        self.taken += is_reading
        self.run += 1

    @cython.cfunc
    def let_lapse(self, seconds: float) -> None:
        i: Index
        for i in range(len(self.aside) - 1, -1, -1):
            other: Aside = self.aside[i]
            other.readings_left = max(other.readings_left - 1, 0)
            other.seconds_left = max(other.seconds_left - seconds, 0.0)
            if other.readings_left == 0 and other.seconds_left == 0.0:
                del self.aside[i]

    def set_aside(self, t: float, copy_learned: Callable[[], Any]) -> None:
        """Before a jump to t. The longest runs are kept, so that no short one can displace them."""
        left: Aside = Aside()
        left.continue_from(self)
        jump: float = t - self.present
        left.readings_left = SHORT_RUN
        # A wrong clock that has run for a span has outlived what it hid. A backlog takes no time.
        left.seconds_left = min(fabs(jump), self.patience * (1.0 if jump > 0 else LONGEST_BACKLOG))
        self.aside.append(left)
        if self.run < 2 or len(self.aside) > MOST_ASIDE:
            runs = [other.run for other in self.aside]
            del self.aside[runs.index(min(runs))]
        if left in self.aside:
            left.learned = copy_learned()
        self.run = 0

    def go_back(self, t: float, copy_learned: Callable[[], Any]) -> Any:
        """Put the home of t in force, and return what had been learned in it."""
        home: Aside | None = self.home_of(t)
        assert home is not None
        self.aside.remove(home)
        brief: Flag = self.run < SHORT_RUN
        others = list(self.aside)
        self.set_aside(t, copy_learned)
        for other in self.aside:
            if other not in others:
                other.rejected = True
                if brief:
                    other.seconds_left = 0.0
        self.continue_from(home)
        self.previous = home.present
        self.jumps += 1
        return home.learned

    def set_back(self, t: float, copy_learned: Callable[[], Any]) -> None:
        """Take the present to be one step before the run in doubt, which ends at t."""
        self.set_aside(t, copy_learned)
        first: float = self.held[0][0]
        self.present = first - min((t - first) / len(self.held), self.patience)
        self.previous = self.present
        self.jumps += 1

    def trust(self, t: float) -> None:
        """The caller vouches for the time, so nothing is in doubt any more."""
        if t > self.present:
            self.present, self.held, self.aside = t, [], []

    def merge(self, other: Clock) -> None:
        self.offered += other.offered
        self.taken += other.taken
        self.jumps += other.jumps
        self.run += other.run
        self.present, self.held, self.aside = max(self.present, other.present), [], []

    def export(self, export_learned: Callable[[Any], State]) -> State:
        aside = [
            export_fields(other, HISTORY | LEASE) | {"learned": export_learned(other.learned)}
            for other in self.aside
        ]
        state = {"previous": self.previous, "held": list(self.held), "aside": aside}
        return export_fields(self, HISTORY | COUNTS) | state

    def restore(self, state: State, present: float, restored: Callable[[State], Any]) -> None:
        """`restored` gives what was learned in a timeline, and its present."""
        restore_amounts(self, HISTORY | COUNTS, state)
        require(len(state["aside"]) <= MOST_ASIDE, "so many timelines")
        self.present, self.previous = present, state["previous"]
        self.held = [(float(t), float(w), reading) for t, w, reading in state["held"]]
        require(all([fabs(t) < INFINITY and 0 <= w <= 1e60 for t, w, _ in self.held]), "a reading")
        for saved in state["aside"]:
            other: Aside = Aside()
            restore_amounts(other, HISTORY | LEASE, saved)
            other.learned, other.present = restored(saved["learned"])
            self.aside.append(other)
