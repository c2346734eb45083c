"""A sensor's rows through its monitor, as `watch` would take them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np

from streamkde.models.monitor.wording import between, figures
from streamkde.report.findings import Alarm, Envelope, Event, Involvement
from streamkde.report.intake import SensorRows

FEWEST_ROWS_A_LOOK = 20


class History:
    """The monitor's events as alarms and notices, and what it held usual on the way."""

    def __init__(self, monitor: Any, timed: bool):
        self._monitor, self._timed = monitor, timed
        self._has_baseline = any(not state["learning"] for state in monitor.status().values())
        self._first = math.nan
        self.alarms: list[Alarm] = []
        self.notices: list[tuple[float, Event]] = []
        self._usual: defaultdict[str, list[tuple[float, float, float]]] = defaultdict(list)

    def follow(self, sensor: SensorRows, step: int, on_rows: Callable[[int], None]) -> None:
        """Take all the rows, and look at what is usual after every `step` of them."""
        step = max(step, FEWEST_ROWS_A_LOOK)
        for places, values in sensor.read(*sensor.columns):
            self._first = places[0] if math.isnan(self._first) else self._first
            for start in range(0, len(places), step):
                rows = slice(start, start + step)
                self._look(places[start])
                part = {name: column[rows] for name, column in values.items()}
                self._take(self._monitor.update_many(part, t=places[rows] if self._timed else None))
                on_rows(len(places[rows]))
        self._look(places[-1])
        self._take(self._monitor.flush())
        for name, state in self._monitor.status().items():
            if state["alarm"] and self.alarms and name in self.alarms[-1].columns:
                self.alarms[-1].columns[name].ongoing = self.alarms[-1].end is None

    def counters(self) -> dict[str, bool]:
        """The columns that are watched, and whether each is a counter."""
        return {name: state["counter"] for name, state in self._monitor.status().items()}

    def usual(self, column: str, first: float, last: float) -> Envelope:
        looks = np.array(sorted(self._usual[column])).reshape(-1, 3)
        # The look before the period says what was usual as it began.
        start = max(np.searchsorted(looks[:, 0], first, "right") - 1, 0)
        return Envelope(*looks[start : np.searchsorted(looks[:, 0], last) + 1].T)

    def _look(self, place: float) -> None:
        for name, state in self._monitor.status().items():
            if state["usual"] and not state["counter"]:
                low, high = state["usual"]
                self._usual[name].append((place, low, high))

    def _take(self, events: list[Event]) -> None:
        for event in events:
            if event["event"].startswith("alarm"):
                self._follow_alarm(event, self._place(event))
            elif event["event"] in ("drift", "clock"):
                self.notices.append((self._place(event), event))

    def _follow_alarm(self, event: Event, place: float) -> None:
        if event["event"] == "alarm_start":
            self.alarms.append(Alarm(place))
        alarm = self.alarms[-1]
        alarm.events.append(event)
        for column in event.get("faults") or [event["column"]]:
            if column not in alarm.columns:
                known = event["reading"], abs(place - self._first)
                experience, elapsed = (math.inf, math.inf) if self._has_baseline else known
                alarm.columns[column] = Involvement(
                    place, _about(column, event), experience, elapsed
                )
            part = alarm.columns[column]
            if event["event"] == "alarm_worse" and event["severity"] > part.severity:
                part.explanation = _about(column, event)
            elif event["event"] == "alarm_end" and event["worst"] not in (None, *part.values):
                part.explanation += f"; at its worst it read {event['worst']:.6g}"
            part.severity = max(part.severity, event["severity"])
            part.values.append(
                event["faults"][column]["value"] if "faults" in event else event["worst"]
            )
        if event["event"] == "alarm_end":
            alarm.end = place

    def _place(self, event: Event) -> float:
        time = event["time"] if self._timed else event["reading"]
        return datetime.fromisoformat(time).timestamp() if isinstance(time, str) else float(time)


def _about(column: str, event: Event) -> str:
    """An event's explanation is led by its worst column, and may not come to this one."""
    if column == event["column"]:
        return str(event["explanation"])
    fault = event["faults"][column]
    value, *usual = figures(fault["value"], *(fault["usual"] or ()))
    return f"{column} is {value}, " + (between(*usual) if usual else f"flagged by {fault['view']}")
