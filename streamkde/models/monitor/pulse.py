"""A sensor's stamps: their pace, their gaps, and the times that they go back."""

from __future__ import annotations

import cython
from cython.cimports.libc.math import INFINITY, NAN, fabs

from streamkde._core.base.c_types import Flag, Index
from streamkde._core.base.exported import (
    State,
    export_fields,
    restore_amounts,
    restore_fields,
)
from streamkde._core.base.state import Stateful

GAPS_OF_PATIENCE = cython.declare(cython.double, 5.0)
LEAST_PATIENCE_SECONDS = cython.declare(cython.double, 5.0)
STAMPS_TO_KNOW_THE_PACE = cython.declare(cython.Py_ssize_t, 5)
# The longest gap fades slowly, so a sensor that reports in bursts is not silent between them.
FADING = cython.declare(cython.double, 0.999)
# A gap is believed once so many readings have followed it without the stamps coming back.
CONFIRMING = cython.declare(cython.Py_ssize_t, 8)
LEAST_JUMP_SECONDS = cython.declare(cython.double, 1800.0)

AMOUNTS = {key: key for key in ("count", "longest", "pace", "since_back", "unconfirmed")}
GAP = ("gap_start", "gap_end", "gap_limit")
FIELDS = {key: key for key in ("latest", "stamped", "steady", "steady_before", *GAP)}


@cython.final
@cython.cclass
class Pulse(Stateful):
    patience: float  # as given, or 0 to go by the gaps
    latest: float  # NaN when the next stamp makes no gap
    stamped: Flag  # or else its times are the seconds for which a feed has been listened to
    count: Index
    longest: float
    pace: float
    step: float
    # For the reading in hand: what the local clock shows, and the seconds since it last jumped.
    wall: float
    steady_now: float
    went_back: Flag  # by more than the patience, for the first time in a while
    since_back: Index

    gap_start: float
    gap_end: float
    gap_limit: float
    unconfirmed: Index  # readings that the gap still waits for
    steady: float  # seconds since the stamps last jumped
    steady_before: float  # the same, before the gap

    _transient = "wall steady_now step went_back"

    def __init__(self, patience: float) -> None:
        self.patience, self.latest, self.since_back = patience, NAN, 1 << 30
        self.steady = INFINITY

    def export(self) -> State:
        return export_fields(self, AMOUNTS | FIELDS)

    def restore(self, state: State) -> None:
        restore_amounts(self, AMOUNTS, state)
        restore_fields(self, FIELDS, state)

    @cython.cfunc
    def is_on_beat(self, t: float) -> Flag:
        """Whether a reading at `t` follows the last with none missed in between."""
        return not (t - self.latest > 1.5 * self.pace > 0.0)

    @cython.cfunc
    def outage_before(self, t: float) -> float:
        """The step to `t`, in the longest recent ones, if it is too long to be one of them."""
        step: float = t - self.latest
        return step / self.longest if step > GAPS_OF_PATIENCE * self.longest > 0.0 else 1.0

    @cython.cfunc
    def steady_for(self, t: float) -> float:
        """The seconds since the stamps last jumped, after which the time of day may be wrong."""
        jumps: Flag = fabs(t - self.latest) > max(self.limit(), LEAST_JUMP_SECONDS)
        return 0.0 if jumps else self.steady

    @cython.ccall
    def limit(self) -> float:
        """How long a gap may be."""
        if self.patience:
            return self.patience
        if self.count < STAMPS_TO_KNOW_THE_PACE:
            return INFINITY
        return max(GAPS_OF_PATIENCE * self.longest, LEAST_PATIENCE_SECONDS)

    @cython.ccall
    def hear(self, t: float) -> Flag:
        """Note a stamp, and say whether it confirms a gap."""
        step: float = t - self.latest if self.latest == self.latest else 0.0
        limit: float = self.limit()
        steady: float = self.steady
        self.steady = self.steady_for(t) + min(
            max(step, 0.0), limit, LEAST_JUMP_SECONDS + self.pace
        )
        self.latest, self.step, self.count = t, step, self.count + 1
        self.went_back = -step > limit and self.since_back > 4 * CONFIRMING
        self.since_back = 0 if -step > limit else min(self.since_back + 1, 1 << 30)
        if step >= 0.0:
            # One outage must not pass for the sensor's pace.
            self.longest = max(self.longest * FADING, min(step, limit))
            self.pace += (min(step, 2.0 * self.pace or step) - self.pace) / min(
                self.count - 1 or 1, 64
            )
        if -step > limit:
            returned: Flag = self.unconfirmed > 0 and t >= self.gap_start - limit
            self.unconfirmed, self.steady = 0, self.steady_before if returned else self.steady
            return False
        # Coming back from the past is no gap.
        if step > limit and self.since_back > 4 * CONFIRMING and not self.unconfirmed:
            self.gap_start, self.gap_end, self.unconfirmed = t - step, t, CONFIRMING + 1
            self.gap_limit, self.steady_before = limit, steady
        if not self.unconfirmed:
            return False
        self.unconfirmed -= 1
        return self.unconfirmed == 0
