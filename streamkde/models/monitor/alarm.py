"""The life of a column's alarm: when it opens, worsens and ends."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.libc.math import INFINITY, fabs

from streamkde._core.base.c_types import Flag, Index
from streamkde._core.base.state import Stateful
from streamkde.models.monitor.judge import VIEWS, Judge
from streamkde.models.monitor.tuning import TUNING, Tuning
from streamkde.models.monitor.view import View

TUNED = cython.declare(Tuning, TUNING)
# The bits of some views.
VALUE = cython.declare(cython.Py_ssize_t, 1 << VIEWS.index("value"))
LEVEL = cython.declare(cython.Py_ssize_t, 1 << VIEWS.index("level"))
JUMP = cython.declare(cython.Py_ssize_t, 1 << VIEWS.index("jump"))
RELATION = cython.declare(cython.Py_ssize_t, 1 << VIEWS.index("relation"))
LIMIT = cython.declare(cython.Py_ssize_t, 1 << VIEWS.index("limit"))
# An alarm of this age has shown where its readings lie.
STEADY_AGE = cython.declare(cython.const[cython.int], 32)
# Noise alone does not carry a reading so many usual moves further out.
NOISE_MOVES = cython.declare(cython.double, 5.0)

ALARM_AMOUNTS = {key: key for key in ("age", "calm", "held", "took_part", "eased")}
ALARM_FIELDS = {key: key for key in ("lowest", "highest", "before", "peak", "told", "since")}


@cython.final
@cython.cclass
class ColumnAlarm(Stateful):
    age: Index  # in readings; 0 while none is open
    calm: Index  # readings since the last flag
    held: float  # readings for which a limit or the baseline still keeps it from being accepted
    took_part: Index  # a bit for each view
    lowest: float  # of the signal
    highest: float
    before: float  # the last reading before it opened
    peak: float  # the highest score
    told: float  # how far out the last page's reading lay, or what it has eased to since
    eased: Index  # readings in a row at under half of that
    since: float  # the furthest out of those

    @cython.cfunc
    def blames_itself(self, judge: Judge) -> Flag:
        """Whether the column is wrong in some other way than being out of step with the rest."""
        return (judge.flagging | self.took_part) & ~RELATION != 0

    @cython.cfunc
    def is_news(self, judge: Judge) -> Flag:
        """Whether a flagged reading opens an alarm, or makes the open one clearly worse."""
        if not self.age or judge.flagging & ~self.took_part & LIMIT:
            return True
        return self.has_leapt(judge) or self.has_doubled(judge)

    @cython.cfunc
    def has_leapt(self, judge: Judge) -> Flag:
        """It lies far from all the alarm's readings."""
        value: View = judge.value
        # While a fault still builds up, only twice as bad is worse.
        so_far: float = max(value.seen.low - self.lowest, self.highest - value.seen.high)
        needed: float = max(value.extent(), judge.least_move, so_far * (self.age < STEADY_AGE))
        beyond: float = max(self.lowest - judge.signal, judge.signal - self.highest)
        return judge.flagging & (VALUE | LIMIT) != 0 and beyond > needed

    @cython.cfunc
    def has_doubled(self, judge: Judge) -> Flag:
        """It lies twice as far out as was last told, however gradually it got there."""
        value: View = judge.value
        # A known value may be the way back, unless both it and its score are the alarm's furthest.
        worst: Flag = judge.score > self.peak and not self.lowest <= judge.signal <= self.highest
        if not value.is_warm() or not (judge.flagging & VALUE or worst):
            return False
        noise: float = max(NOISE_MOVES * value.movement, judge.least_move)
        return self.departure(judge) - self.told > max(self.told, TUNED.far * value.extent(), noise)

    @cython.cfunc
    def departure(self, judge: Judge) -> float:
        return fabs(judge.signal - judge.value.seen.quantile(0.5))

    @cython.cfunc
    def note_page(self, judge: Judge) -> None:
        self.told, self.eased = self.departure(judge), 0

    @cython.cfunc
    def note_easing(self, judge: Judge) -> None:
        """A fault that has stayed away for as long as ends an alarm is news when it comes back."""
        departure: float = self.departure(judge)
        self.since = max(self.since, departure) if self.eased else departure
        self.eased = self.eased + 1 if departure < 0.5 * self.told else 0
        if self.eased >= TUNED.calm:
            self.told, self.eased = self.since, 0

    @cython.cfunc
    def furthest(self, judge: Judge) -> float:
        """From the usual, of its readings and the one in hand."""
        if judge.as_rate or not self.age:
            return judge.reading
        middle: float = judge.value.seen.quantile(0.5)
        middle = middle if middle == middle else judge.reading
        middle = min(max(middle, judge.rule.low), judge.rule.high)
        low: float = min(self.lowest, judge.reading)
        high: float = max(self.highest, judge.reading)
        return low if middle - low > high - middle else high

    @cython.cfunc
    def follow(self, judge: Judge) -> None:
        """Take note of a reading that is judged and not yet learned."""
        self.calm, self.held = self.calm + 1, max(self.held - 1.0, 0.0)
        if judge.flagging:
            if not self.age:
                self.lowest, self.highest, self.before = INFINITY, -INFINITY, judge.steps.last
            if judge.flagging & LIMIT or judge.flagging_view().frozen:
                self.held = TUNED.calm
            self.calm, self.took_part = 0, self.took_part | judge.flagging
        self.age += self.age > 0 or judge.flagging != 0
        if self.age and judge.signal == judge.signal:
            if judge.is_off_centre():
                self.held = TUNED.calm
            self.lowest = min(self.lowest, judge.signal)
            self.highest = max(self.highest, judge.signal)
            self.peak = max(self.peak, judge.score)
            self.note_easing(judge)

    @cython.cfunc
    def outcome(self, judge: Judge, now: float) -> Any:
        """End the open alarm if it is over, and say how."""
        if self.has_calmed(judge):
            stayed_down: Flag = self.has_stayed_down(judge)
            if stayed_down and judge.value.frozen:
                return None
            if self.has_switched(judge):
                # It is how the column works, however many readings pass before the next.
                judge.jump.close_episode(now, True, 0.0, self.took_part & JUMP != 0)
            self.close(judge, now, False)
            return "accepted" if stayed_down else "recovered"
        if self.age < TUNED.settling or self.held or self.calm:
            return None
        if self.took_part & (VALUE | LEVEL):
            judge.forget_cycle()  # the days before say nothing of a new level
        self.close(judge, now, True)
        return "accepted"

    @cython.cfunc
    def has_calmed(self, judge: Judge) -> Flag:
        # What left a baseline is back, whatever the views that the baseline lacks make of that.
        if judge.value.frozen and self.took_part & VALUE and not self.held:
            return True
        if judge.level.frozen:
            return self.calm >= TUNED.calm_on_a_baseline
        return self.calm >= TUNED.calm and not self.held

    @cython.cfunc
    def has_stayed_down(self, judge: Judge) -> Flag:
        """One that is judged by its moves, as a battery is, looks calm once a collapse is over."""
        fell: Flag = judge.as_rate and self.lowest < min(judge.value.seen.low, 0.0)
        return fell and judge.reading <= self.before + 0.5 * self.lowest

    @cython.cfunc
    def has_switched(self, judge: Judge) -> Flag:
        """It went from one known value to another and stayed, where a spike would have returned."""
        if judge.as_rate or self.took_part & VALUE:
            return False
        reach: float = max(self.highest - self.before, self.before - self.lowest)
        return fabs(judge.reading - self.before) > 0.5 * reach

    @cython.cfunc
    def close(self, judge: Judge, now: float, lasting: Flag) -> None:
        judge.close_episodes(now, lasting, self.took_part)
        self.age, self.held, self.took_part, self.peak = 0, 0.0, 0, 0.0
