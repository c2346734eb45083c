"""The alarms that need no attention, as the whole log shows in hindsight."""

from __future__ import annotations

import math

from streamkde.report.findings import Alarm, Involvement, SensorFindings, Series
from streamkde.report.period import DAY

# Healthy noise reaches this severity now and then.
MILD = 2.0
# One wild reading keeps the monitor's means flagged for so many.
BRIEF_READINGS = 16
# A monitor takes what a machine does daily for a fault until it has seen it twice.
LEARNING_THE_DAY = 2 * DAY
# How far beyond the daily profile is ordinary, as a share of its range.
ORDINARY_REACH = 0.25


def mark_minor_alarms(sensors: list[SensorFindings]) -> None:
    # The more series there are, the further out lies the worst of their chance spikes.
    mild_if_brief = MILD + math.log10(sum(len(sensor.series) for sensor in sensors))
    for sensor in sensors:
        for series in sensor.series:
            for alarm, part in sensor.alarms_of(series.column):
                if alarm.end is not None and not _breaks_a_limit(alarm, series.column):
                    part.minor = _was_learning_the_day(part, series) or _was_mild(
                        alarm, series.column, mild_if_brief
                    )


def _was_mild(alarm: Alarm, column: str, mild_if_brief: float) -> bool:
    severity = alarm.columns[column].severity
    # An alarm's length and outcome are known only for the whole, which its worst column led.
    if column != alarm.worst_column:
        return severity < mild_if_brief
    brief = alarm.events[-1]["flagged"] <= BRIEF_READINGS
    return alarm.outcome == "recovered" and severity < (mild_if_brief if brief else MILD)


def _breaks_a_limit(alarm: Alarm, column: str) -> bool:
    faults = (event.get("faults", {}).get(column) for event in alarm.events)
    return any(fault["view"] == "limit" for fault in faults if fault)


def _was_learning_the_day(part: Involvement, series: Series) -> bool:
    if series.daily is None or series.counter or part.elapsed > LEARNING_THE_DAY:
        return False
    low, high = series.daily.lows.min(), series.daily.highs.max()
    reach = ORDINARY_REACH * (high - low)
    return all(low - reach <= value <= high + reach for value in part.values)
