"""One column of a sensor: its judge, its alarm, its trends and its blanks."""

from __future__ import annotations

import cython
from cython.cimports.libc.math import NAN

from streamkde._core.base.c_types import Flag, Index
from streamkde._core.base.exported import State, export_fields, restore_amounts, restore_fields
from streamkde._core.base.state import Stateful
from streamkde.models.monitor.alarm import ALARM_AMOUNTS, ALARM_FIELDS, ColumnAlarm
from streamkde.models.monitor.judge import Judge
from streamkde.models.monitor.rules import ColumnRule
from streamkde.models.monitor.trend import Trends

# A column is silent after so many rows without it, and so many times its longest absence.
FEWEST_BLANKS = cython.declare(cython.Py_ssize_t, 20)
BLANKS_OF_PATIENCE = cython.declare(cython.Py_ssize_t, 5)

AMOUNTS = {key: key for key in ("readings", "blanks", "most_blanks")}
FIELDS = {key: key for key in ("silent", "latest", "latest_score")}


@cython.final
@cython.cclass
class Column(Stateful):
    judge: Judge
    alarm: ColumnAlarm
    trends: Trends

    readings: Index
    latest: float
    latest_score: float
    blanks: Index  # rows in a row without it
    most_blanks: Index
    silent: Flag

    def __init__(self, rule: ColumnRule) -> None:
        self.judge, self.alarm, self.trends, self.latest = Judge(rule), ColumnAlarm(), Trends(), NAN

    def export(self) -> State:
        state = self.judge.export()
        state |= export_fields(self, AMOUNTS | FIELDS)
        state |= export_fields(self.alarm, ALARM_AMOUNTS | ALARM_FIELDS)
        state["trends"] = self.trends.export()
        return state

    def restore(self, state: State) -> None:
        restore_amounts(self, AMOUNTS, state)
        restore_fields(self, FIELDS, state)
        restore_amounts(self.alarm, ALARM_AMOUNTS, state)
        restore_fields(self.alarm, ALARM_FIELDS, state)
        self.judge.restore(state)
        self.trends.restore(state["trends"])

    @cython.cfunc
    def learn(self, now: float) -> None:
        """The reading that was just judged."""
        judge: Judge = self.judge
        self.readings, self.latest = self.readings + 1, judge.reading
        self.latest_score = judge.score
        self.alarm.follow(judge)
        judge.learn(now, self.alarm.age > 0)

    @cython.cfunc
    def reconsider_counting(self) -> Flag:
        """Start again, if it has turned out to be a counter or has stopped being one."""
        judge: Judge = self.judge
        counts: Flag = judge.steps.counts if judge.rule.counter is None else judge.rule.counter
        if counts == judge.as_rate or self.alarm.age or judge.value.frozen:
            return False
        judge.start_views(counts)
        self.trends = Trends()
        return True

    @cython.cfunc
    def miss(self, now: float) -> Flag:
        """Note a row without it, and say whether that makes it silent."""
        self.blanks += 1
        if self.silent or self.blanks < self.patience():
            return False
        # An alarm stays open only if the last reading was still at fault.
        if self.alarm.age and self.alarm.calm:
            self.alarm.close(self.judge, now, False)
        self.silent = self.judge.recent.n >= FEWEST_BLANKS
        return self.silent

    @cython.cfunc
    def find_again(self) -> None:
        # One outage must not pass for the column's habit.
        self.most_blanks = max(self.most_blanks, self.patience() if self.silent else self.blanks)
        self.blanks, self.silent = 0, False

    @cython.cfunc
    def outage(self) -> float:
        """Its present absence, in its longest ones."""
        return (self.blanks + 1.0) / (self.most_blanks + 1.0)

    @cython.cfunc
    def patience(self) -> Index:
        return max(FEWEST_BLANKS, BLANKS_OF_PATIENCE * self.most_blanks)

    def freeze(self, now: float) -> None:
        self.alarm.close(self.judge, now, True)
        self.judge.freeze()

    def start_anew(self) -> None:
        self.readings, self.blanks, self.silent = 0, 0, False
        self.latest = self.judge.steps.last = NAN
