"""The way of one reading: its columns are judged, events are raised, and it is learned."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, fabs

from streamkde._core.base.c_types import Flag, Index, Vector
from streamkde._core.base.inputs import reading
from streamkde._core.base.state import Stateful
from streamkde._core.summaries.counts import canonical_order
from streamkde.models.monitor.column import Column
from streamkde.models.monitor.judge import VIEWS, Judge
from streamkde.models.monitor.pages import (
    blank_fields,
    drift_fields,
    end_fields,
    page_fields,
    severity,
)
from streamkde.models.monitor.pulse import Pulse
from streamkde.models.monitor.relations import Relations
from streamkde.models.monitor.rules import ColumnRule, is_ignored, settings_for
from streamkde.models.monitor.wording import Event, event_at, stamp

MOST_COLUMNS = 200
BARE = cython.declare(list, ["value"])
FORGET_EVERY = cython.declare(cython.const[cython.int], 64)  # a power of two


@cython.cclass
class Sensor(Stateful):
    _rules: Any
    _sensitivity: float
    _window_rows: float
    _window_seconds: float

    _names: list[Any]
    _places: dict[Any, int]  # -1 for a column that is ignored
    _columns: list[Column]
    _relations: Relations | None
    _pulse: Pulse
    _detector: Any  # for a density that the user chose
    _rare_rows: Index  # by that density: a bit for each of the last five

    _n: Index  # the number of the last reading
    _learned: Index  # and of all that were learned, a baseline included
    _frozen: Flag
    _silent: Flag
    _alarm: Any  # None, or what `alarm_end` will say

    _row: Vector
    _signals: Vector

    _transient = "_row _signals"

    def _reset_caches(self) -> None:
        self._row, self._signals = np.zeros(len(self._names)), np.zeros(len(self._names))

    @cython.cfunc
    def _read(self, x: Any, learning: Flag) -> None:
        """Put a reading in `_row`. One that is refused changes nothing."""
        if type(x) is float and fabs(x) < 1e300 and self._names == BARE:
            self._row[0] = x
        else:
            self._read_cells(x, learning)

    @cython.cfunc
    def _read_cells(self, x: Any, learning: Flag) -> None:
        row: dict[Any, Any] = (
            x if type(x) is dict else dict(x.items()) if hasattr(x, "items") else {"value": x}
        )
        j: Index
        for j in range(self._row.shape[0]):
            self._row[j] = NAN
        new: dict[Any, float] | None = None
        for name, value in row.items():
            place = self._places.get(name)
            if place is None:
                if not is_ignored(self._rules, name):
                    new = (new or {}) | {name: reading(value, f"column {name!r}")}
                elif len(self._places) < 10 * MOST_COLUMNS and learning:
                    self._places[name] = -1
            elif (j := place) >= 0:
                plain: Flag = type(value) is float and fabs(value) < 1e300
                plain = plain or (type(value) is int and abs(value) < 1e300)
                self._row[j] = value if plain else reading(value, f"column {name!r}")
        if learning and new is not None:
            names = [name for name in new if new[name] == new[name]]
            if len(self._names) + len(names) > MOST_COLUMNS:
                raise ValueError(f"more than {MOST_COLUMNS} columns; choose some with --column")
            for name in canonical_order(names):
                self._add_column(name)
                self._row[len(self._names) - 1] = new[name]

    def _add_column(self, name: Any) -> None:
        try:
            rule = ColumnRule(settings_for(self._rules, name), self._sensitivity)
        except ValueError as error:
            raise ValueError(f"the rules for {name!r} disagree: {error}") from None
        self._places[name] = len(self._names)
        self._names.append(name)
        self._columns.append(Column(rule))
        row: Vector = self._row
        self._reset_caches()
        j: Index
        for j in range(self._row.shape[0]):
            self._row[j] = row[j] if j < row.shape[0] else NAN
        if len(self._names) > 1 and self._relations is None:
            self._relations = Relations()

    @cython.cfunc
    def _take(self, now: float, wall: float, listened: float, events: list[Event]) -> list[Event]:
        """Judge and learn `_row`. `listened` is NaN unless `now` is only a time of arrival."""
        flagged: Flag = self._judge(now if listened != listened else NAN, wall) > 1.0
        if self._detector is not None:
            flagged |= self._consult_detector(now)
        self._n, self._learned = self._n + 1, self._learned + 1
        if now == now:
            self._hear(now, listened, events)
        if flagged:
            self._follow_alarm(now, events)
        self._learn(now, events)
        return events

    @cython.cfunc
    def _judge(self, now: float, wall: float) -> float:
        """The highest score of any column. Nothing that is saved changes."""
        relations: Relations | None = self._relations
        pulse: Pulse = self._pulse
        on_beat: Flag = pulse.is_on_beat(now)
        outage: float = 1.0 if on_beat else pulse.outage_before(now)
        pulse.wall, pulse.steady_now = wall, pulse.steady_for(now)
        column: Column
        j: Index
        for j in range(len(self._columns)):
            column = self._columns[j]
            absence: float = max(outage, column.outage()) if column.blanks else outage
            self._signals[j] = column.judge.look(
                self._row[j], on_beat and not column.blanks, absence
            )
        score: float = 0.0
        wrong_in_itself: Flag = False
        for j in range(len(self._columns)):
            column = self._columns[j]
            if self._row[j] == self._row[j]:
                residual: float = NAN if relations is None else relations.residual(j, self._signals)
                error: float = (
                    relations.errors[j] if relations is not None and residual == residual else 1.0
                )
                judge: Judge = column.judge
                judge.judge(residual, error, pulse, column.alarm.took_part, column.alarm.calm)
                score = max(score, judge.score)
                wrong_in_itself |= relations is not None and column.alarm.blames_itself(judge)
        if wrong_in_itself:
            # It puts those that go with it out of step too.
            for column in self._columns:
                if not column.alarm.age:
                    column.judge.excuse_relation()
        return score

    def _consult_detector(self, now: float) -> bool:
        """Three rare rows in five are flagged."""
        row = dict(zip(self._names, np.asarray(self._row).tolist(), strict=True))
        rare: Flag = self._detector.is_anomaly_one(row)
        rare_rows = (2 * self._rare_rows + rare) % 32
        faults = self._detector.explain_one(row) if rare and bin(rare_rows).count("1") > 2 else {}
        if not self._frozen:
            self._detector.learn_one(row, t=now if now == now else None)
        self._rare_rows = rare_rows
        for name in faults:
            column: Column = self._columns[self._places[name]]
            column.judge.flag_as_rare()
        return bool(faults)

    @cython.cfunc
    def _follow_alarm(self, now: float, events: list[Event]) -> None:
        news: list[int] | None = None
        worst: Column | None = None
        place: Index = 0
        column: Column
        j: Index
        for j in range(len(self._columns)):
            column = self._columns[j]
            if column.judge.flagging:
                if worst is None or column.judge.score > worst.judge.score:
                    worst, place = column, j
                if column.alarm.is_news(column.judge):
                    column.alarm.note_page(column.judge)
                    news = [*(news or []), j]
        if worst is None:
            return
        if news is not None:
            judges = [column.judge for column in self._columns]
            fields = page_fields(self._names, judges, news, self._relations)
            events.append(self._event("alarm_worse" if self._alarm else "alarm_start", now, fields))
        if not self._alarm:
            begun = {"started": stamp(now), "first": self._n}
            self._alarm = begun | {"flagged": 0, "severity": 0.0, "accepted": False}
        alarm = self._alarm
        alarm["flagged"], alarm["last"] = alarm["flagged"] + 1, self._n
        judge: Judge = worst.judge
        if judge.score > alarm["severity"]:
            alarm.update(severity=severity(judge), view=VIEWS[judge.cause])
            alarm.update(column=self._names[place], worst=worst.alarm.furthest(judge))
        elif alarm["column"] == self._names[place] and not judge.as_rate:
            alarm["worst"] = worst.alarm.furthest(judge)

    @cython.cfunc
    def _learn(self, now: float, events: list[Event]) -> None:
        still_open: Flag = False
        column: Column
        j: Index
        for j in range(len(self._columns)):
            column = self._columns[j]
            if self._row[j] == self._row[j]:
                self._learn_column(column, j, now, events)
            elif column.miss(self._learned):
                fields = blank_fields(self._names[j], column.blanks, self._pulse.pace, False)
                events.append(self._event("silent", now, fields))
            if self._learned & (FORGET_EVERY - 1) == 0:
                column.judge.forget(self._learned, self._learned - self._remembered_rows())
            still_open |= column.alarm.age > 0
        if self._alarm is not None and not still_open:
            events.append(self._event("alarm_end", now, end_fields(self._alarm)))
            self._alarm = None
        elif self._relations is not None and self._alarm is None and not self._frozen:
            relations: Relations = self._relations
            relations.learn(self._signals)

    @cython.cfunc
    def _learn_column(self, column: Column, j: Index, now: float, events: list[Event]) -> None:
        if column.silent:
            fields = blank_fields(self._names[j], column.blanks, self._pulse.pace, True)
            events.append(self._event("resumed", now, fields))
        if column.blanks:
            column.find_again()
        column.learn(self._learned)
        if (kind := column.trends.take(column.judge)) is not None:
            events.append(self._event("drift", now, drift_fields(self._names[j], column, kind)))
        if column.alarm.age and column.alarm.outcome(column.judge, self._learned) == "accepted":
            self._alarm["accepted"] = True
        if column.reconsider_counting() and self._relations is not None:
            self._relations, self._signals[j] = Relations(), NAN

    @cython.cfunc
    def _remembered_rows(self) -> float:
        by_time: Flag = self._window_seconds > 0.0 and self._pulse.pace > 0.0
        rows: float = self._window_seconds / self._pulse.pace if by_time else INFINITY
        return min(rows, self._window_rows or INFINITY)

    @cython.cfunc
    def _hear(self, now: float, listened: float, events: list[Event]) -> None:
        pulse: Pulse = self._pulse
        if pulse.stamped != (listened != listened):
            pulse = self._pulse = Pulse(pulse.patience)
            pulse.stamped = listened != listened
        if pulse.hear(now if pulse.stamped else listened):
            events += self._gap()
        if self._silent:
            self._silent, pulse.unconfirmed = False, 0
            events.append(event_at("resumed", now, seconds=round(max(pulse.step, 0.0), 3)))
        if pulse.went_back:
            explanation = f"the stamps went back by {-pulse.step:,.0f} s"
            fields = {"seconds": round(pulse.step, 3), "explanation": explanation}
            events.append(self._event("clock", now, fields))

    def _gap(self) -> list[Event]:
        pulse: Pulse = self._pulse
        length: float = pulse.gap_end - pulse.gap_start
        waited: float = min(pulse.gap_limit, length)
        end: float = pulse.gap_end if pulse.stamped else NAN
        return [
            event_at("silent", end - length + waited, seconds=round(waited, 3)),
            event_at("resumed", end, seconds=round(length, 3)),
        ]

    def _event(self, kind: str, now: float, fields: Event) -> Event:
        return event_at(kind, now, reading=self._n) | fields
