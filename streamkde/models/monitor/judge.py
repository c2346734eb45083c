"""The views of one column, and what they make of a reading."""

from __future__ import annotations

import cython
from cython.cimports.libc.math import INFINITY, NAN, fabs, sqrt

from streamkde._core.base.c_types import Flag, Index
from streamkde._core.base.exported import State, require
from streamkde._core.base.state import Stateful
from streamkde.models.monitor.profile import Profile
from streamkde.models.monitor.pulse import Pulse
from streamkde.models.monitor.recent import RECENT_LINE, Recent
from streamkde.models.monitor.rules import ColumnRule
from streamkde.models.monitor.steps import STEPS_LINE, Steps
from streamkde.models.monitor.tuning import TUNING, Tuning
from streamkde.models.monitor.view import VIEW_LINE, Seen, View, export_seen, restore_seen

TUNED = cython.declare(Tuning, TUNING)
# The first that flags a reading explains it. The last two keep no memory.
VIEWS = (
    *("value", "level", "jump", "roughness", "time of day", "schedule", "time of week"),
    *("stretch", "relation", "limit", "density"),
)
LIMIT = cython.declare(cython.Py_ssize_t, VIEWS.index("limit"))
DENSITY = cython.declare(cython.Py_ssize_t, VIEWS.index("density"))
STRETCH_READINGS = cython.declare(cython.const[cython.int], 128)
# On a baseline, a move of more than so many usual ones is no wandering.
LONGEST_STRIDE = cython.declare(cython.double, 5.0)


@cython.final
@cython.cclass
class Judge(Stateful):
    """A reading goes through `look`, `judge` and `learn`. Only the last changes what is saved."""

    rule: ColumnRule
    steps: Steps
    as_rate: Flag  # the views see its moves, and not its values
    recent: Recent
    profile: Profile | None
    strayed: float  # how far from the baseline the last unflagged value was

    value: View
    level: View
    jump: View
    roughness: View
    daily: View
    schedule: View
    weekly: View
    stretch: View
    relation: View

    # The reading in hand.
    reading: float
    signal: float  # what the views see of it
    least_move: float
    values_known: Index
    on_beat: Flag
    outage: float  # the time since its last reading, as a multiple of what is usual
    timed: Flag
    hourly: float
    turn_length: float  # in readings
    steady_turns: float  # since the clock last jumped
    score: float  # the highest excess of any view, so above 1 it is flagged
    cause: Index
    flagging: Index  # a bit for each view

    _transient = (
        "reading signal least_move values_known on_beat outage timed hourly turn_length "
        "steady_turns score cause flagging"
    )

    def __init__(self, rule: ColumnRule) -> None:
        self.rule, self.steps = rule, Steps()
        self.start_views(rule.counter is True)

    @cython.cfunc
    def start_views(self, as_rate: Flag) -> None:
        self.as_rate, self.recent, self.profile = as_rate, Recent(), None
        self.value = View(0, TUNED.value_share, TUNED.value_moves, 1)
        self.level = View(1, TUNED.level_share, TUNED.level_moves, 16)
        self.jump = View(2, TUNED.jump_share, TUNED.jump_moves, 1)
        self.roughness = View(3, TUNED.roughness_share, TUNED.roughness_moves, 16)
        self.daily = View(4, TUNED.cycle_share, 1.0, 16)
        self.schedule = View(5, TUNED.cycle_share, 1.0, 16)
        # It has two weeks to compare with, where the others have seven days.
        self.weekly = View(6, 4.0 * TUNED.cycle_share, 1.0, 16)
        self.stretch = View(7, TUNED.stretch_share, TUNED.stretch_moves, 8)
        self.relation = View(8, 2.0 * TUNED.value_share, 2.0 * TUNED.value_moves, 1)

    @cython.cfunc
    def views(self) -> list[View]:
        """In the order of `VIEWS`."""
        return [
            *(self.value, self.level, self.jump, self.roughness),
            *(self.daily, self.schedule, self.weekly, self.stretch, self.relation),
        ]

    def export(self) -> State:
        views: list[View] = self.views()
        in_alarm = [view.place for view in views if view.episode is not None]
        return {
            "as_rate": self.as_rate,
            "strayed": self.strayed,
            "steps": STEPS_LINE.pack(self.steps),
            "recent": RECENT_LINE.pack(self.recent),
            "views": VIEW_LINE.pack(*views),
            "episodes": in_alarm,
            "profile": None if self.profile is None else self.profile.export(),
        } | export_seen(self.memories())

    def restore(self, state: State) -> None:
        require(0.0 <= state["strayed"] < INFINITY, "the distance from the baseline")
        self.start_views(state["as_rate"])
        self.strayed = state["strayed"]
        STEPS_LINE.unpack(state["steps"], self.steps)
        RECENT_LINE.unpack(state["recent"], self.recent)
        VIEW_LINE.unpack(state["views"], *self.views())
        view: View
        for view in self.views():
            view.episode = Seen(view.seen.places) if view.place in state["episodes"] else None
        restore_seen(self.memories(), state)
        if state["profile"] is not None:
            self.profile = Profile()
            self.profile.restore(state["profile"])

    @cython.cfunc
    def memories(self) -> list[Seen]:
        views: list[View] = self.views()
        episodes = [view.episode for view in views if view.episode is not None]
        return [view.seen for view in views] + episodes

    @cython.cfunc
    def look(self, x: float, on_beat: Flag, outage: float) -> float:
        """What the views see of a reading. A counter's reset, or its move over a gap, is NaN."""
        self.reading, self.signal, self.on_beat, self.outage = x, x, on_beat, outage
        self.score, self.cause, self.flagging, self.timed = 0.0, 0, 0, False
        if self.as_rate:
            move: float = x - self.steps.last
            reset: Flag = self.steps.is_reset(x) if self.rule.counter is None else move < 0.0
            self.signal = move if on_beat and not reset else NAN
        return self.signal

    @cython.cfunc
    def judge(
        self, residual: float, error: float, pulse: Pulse, alarmed: Index, calm: Index
    ) -> None:
        """Set `score`, `flagging` and `cause`.

        `residual` is how far it is from what the other columns say, in units of their `error`.
        `alarmed` has a bit for each view in the open alarm. The last flag was `calm` readings ago.
        """
        self.daily.latest = self.schedule.latest = self.weekly.latest = NAN
        self.jump.latest = self.stretch.latest = self.relation.latest = NAN
        if self.signal == self.signal:
            recent: Recent = self.recent
            value: View = self.value
            recent.look(self.signal, value.is_remote(self.signal))
            middle: float = value.seen.quantile(0.5) if self.rule.direction else NAN
            change: float = self.find_least_change()
            least: float = self.least_move
            least_level: float = (
                max(change, self.steps.stepped_away()) if self.steps.fine else change
            )
            # A signal that wanders may walk away from its baseline, but it may not leap.
            stride: float = LONGEST_STRIDE * value.movement if self.on_beat else INFINITY
            walked: float = min(self.level.leeway, self.strayed + stride)
            self.weigh(value, self.signal, least, walked, self.signal - middle)
            self.weigh(self.level, recent.level, least_level, 0.0, recent.level - middle)
            self.weigh_jump(least, self.signal - middle)
            self.weigh(self.roughness, recent.roughness, 0.5 * change, 0.0, -self.rule.direction)
            if self.rule.period and fabs(pulse.wall / self.rule.period) < 1e12:
                self.weigh_cycle(pulse, least_level)
            self.weigh_stretch(least_level, middle, alarmed & (1 << self.stretch.place) != 0, calm)
            if residual == residual:
                self.weigh(self.relation, residual, self.rule.least_change / error, 0.0, residual)
        if not self.rule.low <= self.reading <= self.rule.high:
            self.note(LIMIT, max(self.score, 2.0))

    @cython.cfunc
    @cython.inline
    def is_step_given(self) -> Flag:
        """Where a rule says what matters, a constant's step need not be guessed from its size."""
        return self.rule.least_change > 0.0 and self.steps.step == 0.0

    @cython.cfunc
    def find_least_change(self) -> float:
        """What is no news: one step of a rounded sensor, but not of a switch."""
        self.values_known = self.value.seen.size()
        many_values: Flag = self.values_known > 2
        step: float = (
            0.0 if self.is_step_given() else self.steps.step_with(self.reading, many_values)
        )
        rounding: float = max(1.01 * step, 1e-12 * fabs(self.reading))
        self.least_move = max(1.5 * rounding, self.rule.least_change)
        return max(rounding, self.rule.least_change)

    @cython.cfunc
    def flickers(self) -> Flag:
        """Of a column with two values: both are ordinary, and one has come only in blips."""
        if self.value.frozen or self.steps.moves < 4:
            return False
        return self.value.seen.fewest_ordinary_visits() <= self.steps.moves

    @cython.cfunc
    @cython.inline
    def weigh(self, view: View, x: float, least: float, allowance: float, side: float) -> None:
        excess: float = view.excess(x, least, allowance) * self.rule.sensitivity
        if excess > 1.0:
            excused: Flag = side * self.rule.direction < 0.0 or view.distance <= least
            self.note(view.place, 1.0 if excused else excess)
        self.score = max(self.score, min(excess, 1.0))

    @cython.cfunc
    @cython.inline
    def note(self, place: Index, excess: float) -> None:
        if excess > 1.0:
            if not self.flagging or place == LIMIT:
                self.cause = place
            self.flagging |= 1 << place
        self.score = max(self.score, excess)

    @cython.cfunc
    def pace(self) -> float:
        """What a jump is measured in. A lull must not make it vanish."""
        pace: float = self.recent.pace + TUNED.lull * self.value.extent()
        # Over an outage it has had longer to wander.
        return pace * sqrt(self.outage) if self.outage > 1.0 else pace

    @cython.cfunc
    def weigh_jump(self, least: float, side: float) -> None:
        pace: float = self.pace()
        move: float = self.recent.move
        if self.values_known == 2 and self.flickers():
            # One more blip is no news. The other views see whether they grow frequent, or last.
            least = max(least, 1.5 * self.steps.step)
        if pace > 0.0 and self.recent.level == self.recent.level:
            jump: float = min(fabs(move) / pace, 1e100)
            # One across the whole range is a switch, and its size in paces varies by chance.
            across: float = min(fabs(move) / (self.value.extent() or INFINITY), 1.0)
            # For a rule's direction, it must lead away from the middle, and not back to it.
            side = move if (side - 0.5 * move) * move > 0.0 else -self.rule.direction
            self.weigh(self.jump, jump, least / pace, 0.5 * jump * across * across, side)

    @cython.cfunc
    def weigh_stretch(self, least: float, middle: float, sustaining: Flag, calm: Index) -> None:
        """At the end of each block. What another view has lately flagged is no news here."""
        view: View = self.stretch
        if sustaining or self.recent.ends_block():
            fresh: Flag = sustaining or calm >= STRETCH_READINGS
            # A baseline too short for this view must not be overruled by what it learns later.
            fresh &= view.frozen == self.value.frozen
            mean: float = self.recent.stretch()
            self.weigh(view, mean, least if fresh else INFINITY, 0.0, mean - middle)
            view.latest = mean if self.recent.ends_block() else NAN

    @cython.cfunc
    def weigh_cycle(self, pulse: Pulse, least: float) -> None:
        profile: Profile | None = self.profile
        self.turn_length = self.rule.period / pulse.pace if pulse.pace > 0.0 else INFINITY
        # The level of about an hour, where sixteen readings take longer.
        mean: float = self.recent.mean_of(self.turn_length / 18.0)
        steady_turns: float = pulse.steady_now / self.rule.period
        self.timed, self.steady_turns, self.hourly = mean == mean, steady_turns, mean
        if profile is None or not self.timed:
            return
        profile.look(pulse.wall / self.rule.period, mean)
        side: float = mean - profile.usual(False)[0] if self.rule.direction else NAN
        allowance: float = self.level.movement + TUNED.cycle_level_share * self.level.extent()
        # After the clock has jumped, each needs a turn of the new times to compare with.
        if steady_turns > 1.1:
            by_day: float = allowance if profile.knows(False) else INFINITY
            self.weigh(self.daily, profile.daily, least, by_day, side)
            self.weigh(self.schedule, profile.sustained(False), least, by_day, side)
        if steady_turns > 7.1:
            by_week: float = allowance if profile.knows(True) else INFINITY
            side = mean - profile.usual(True)[0] if self.rule.direction else NAN
            self.weigh(self.weekly, profile.sustained(True), least, by_week, side)

    @cython.cfunc
    def is_off_centre(self) -> Flag:
        """On a baseline that lacks the level: whether that lies where few of its values do.

        A small shift shows in the values only by scattered flags, and is not over between them.
        """
        if self.level.frozen or not self.value.frozen:
            return False
        seen: Seen = self.value.seen
        beyond: float = max(
            seen.quantile(0.05) - self.recent.level, self.recent.level - seen.quantile(0.95)
        )
        return beyond > self.least_move

    @cython.cfunc
    def flag_as_rare(self) -> None:
        self.note(DENSITY, max(self.score, 1.01))

    @cython.cfunc
    def excuse_relation(self) -> None:
        if self.flagging == 1 << self.relation.place:
            self.flagging, self.score, self.relation.latest = 0, 1.0, NAN

    @cython.cfunc
    def flagging_view(self) -> View:
        view: View = self.views()[self.cause] if 0 < self.cause < LIMIT else self.value
        return view

    def evidence(self) -> tuple[float, tuple[float, float]]:
        """What the view that flagged the reading saw, and what it is used to."""
        if self.cause == LIMIT:
            return self.reading, (self.rule.low, self.rule.high)
        view: View = self.flagging_view()
        if self.is_of_the_cycle(view) and self.profile is not None:
            return self.hourly, self.profile.usual(view is self.weekly)
        unit: float = self.pace() if view is self.jump else 1.0
        seen: float = self.recent.stretch() if view is self.stretch else unit * view.latest
        return seen, (unit * view.seen.quantile(0.01), unit * view.seen.quantile(0.99))

    @cython.cfunc
    def is_of_the_cycle(self, view: View) -> Flag:
        return self.daily.place <= view.place <= self.weekly.place

    @cython.cfunc
    def learn(self, now: float, in_alarm: Flag) -> None:
        """The reading that was just judged."""
        frozen: Flag = self.value.frozen
        self.steps.take(self.reading, self.flagging != 0 and (frozen or self.is_step_given()))
        if self.signal != self.signal:
            return
        if not self.flagging & (1 << self.value.place):
            self.strayed = min(self.value.distance, 1e308)
        self.recent.learn()
        # Not through `views`, whose list would cost as much as they do.
        self.value.learn(now, in_alarm)
        self.level.learn(now, in_alarm)
        self.jump.learn(now, in_alarm)
        self.roughness.learn(now, in_alarm)
        if self.stretch.latest == self.stretch.latest:
            self.stretch.learn(now, in_alarm)
        if self.relation.latest == self.relation.latest:
            self.relation.learn(now, in_alarm)
        if not self.timed:
            return
        profile: Profile | None = self.profile
        if profile is None:
            self.profile = Profile()
            return
        self.daily.learn(now, in_alarm)
        self.schedule.learn(now, in_alarm)
        self.weekly.learn(now, in_alarm)
        keep_known: Flag = self.daily.frozen and self.steady_turns > 7.1
        profile.learn(self.hourly, in_alarm and frozen, keep_known)

    def learn_unordered(self, x: float, residual: float, now: float) -> None:
        """A draw from a density, which says nothing of how the readings move."""
        self.value.latest, self.relation.latest = x, residual
        self.value.learn(now, False)
        self.relation.learn(now, False)

    @cython.cfunc
    def close_episodes(self, now: float, lasting: Flag, took_part: Index) -> None:
        """Take in what came during an alarm."""
        view: View
        for view in self.views():
            # A far value pages twice before it is taken for a habit.
            strikes: float = view is self.value
            ordinary: Flag = lasting and not self.is_of_the_cycle(view)
            view.close_episode(now, ordinary, strikes, took_part & (1 << view.place) != 0)
            if lasting:
                view.seen.pardon()

    @cython.cfunc
    def forget_cycle(self) -> None:
        self.profile = self.daily.episode = self.schedule.episode = self.weekly.episode = None

    @cython.cfunc
    def forget(self, now: float, before: float) -> None:
        view: View
        for view in self.views():
            view.forget(now - TUNED.lapse, before)

    def freeze(self) -> None:
        """All that has been seen is healthy, and nothing else is."""
        view: View
        for view in self.views():
            view.freeze(2.0)
        # The values get the level's leeway, as they walk.
        self.value.freeze(0.0)
        self.strayed = 0.0
        if self.level.frozen and self.recent.root_square_move > 0.0:
            # The root of (1 + r) / (1 - r), for an autocorrelation r.
            ratio: float = 2.0 * self.value.seen.deviation() / self.recent.root_square_move
            self.level.freeze(sqrt(min(max(ratio * ratio - 1.0, 1.0), 1e12)))
