"""Why a series needs attention, which also ranks it."""

from __future__ import annotations

import math
from collections.abc import Iterator

from streamkde.models.monitor.wording import figures
from streamkde.report.findings import Concern, Involvement, SensorFindings, Series, Siblings
from streamkde.report.minor import mark_minor_alarms
from streamkde.report.wording import Calendar, counted

# An alarm weighs its severity, which starts at 1. The other kinds are placed on that scale.
WEIGHTS = {"stopped": 5.0, "stuck": 5.0, "odd": 5.0, "changed": 2.0, "drift": 1.0, "gaps": 0.5}
TIMES_IF_ONGOING = 2.0
# Gaps that have ended are minor until they add up to this share of the time.
MINOR_GAPS = 0.02
# Against a short memory anything is severe, so earlier alarms weigh in proportion.
ROWS_TO_TRUST, HEAVIEST_ALARM = 1000, 12.0


def raise_concerns(
    sensors: list[SensorFindings], siblings: list[Siblings], calendar: Calendar
) -> None:
    """Give every series its concerns, and put sensors and series in order of them."""
    mark_minor_alarms(sensors)
    for sensor in sensors:
        for series in sensor.series:
            series.concerns += _of_alarms(sensor, series, calendar)
            series.concerns += _of_the_feed(sensor, series, calendar)
            series.concerns += _of_change(sensor, series, calendar)
    for group in siblings:
        for series, distance in group.members[: len(group.odd)]:
            said = (
                f"the odd one out: its readings lie {distance:.3g} from its siblings', "
                f"which lie {group.typical:.3g} from each other"
            )
            series.concerns.append(_concern("odd", said, True))
    for sensor in sensors:
        for series in sensor.series:
            series.concerns.sort(key=lambda concern: concern.weight, reverse=True)
        sensor.series.sort(key=lambda series: series.urgency, reverse=True)
    sensors.sort(key=lambda sensor: sensor.series[0].urgency, reverse=True)


def weight_of(part: Involvement) -> float:
    if part.minor:
        return 0.0
    # The logarithm keeps the order of the very severe, without their drowning all else.
    capped = min(part.severity, HEAVIEST_ALARM)
    weight = capped + min(math.log10(part.severity / capped), 3.0) if capped else 0.0
    return weight * min(part.experience / ROWS_TO_TRUST, 1.0)


def _concern(
    kind: str, explanation: str, ongoing: bool = False, weight: float | None = None
) -> Concern:
    weight = WEIGHTS[kind] if weight is None else weight
    return Concern(kind, weight * (TIMES_IF_ONGOING if ongoing else 1.0), ongoing, explanation)


def _of_alarms(sensor: SensorFindings, series: Series, calendar: Calendar) -> Iterator[Concern]:
    every = [part for _, part in sensor.alarms_of(series.column)]
    if minor := sum(part.minor for part in every):
        yield _concern("minor alarms", counted(minor, "minor alarm"), weight=0.0)
    if parts := [part for part in every if not part.minor]:
        worst = max(parts, key=weight_of)
        said = f"{counted(len(parts), 'alarm')}{', the worst' * (len(parts) > 1)}"
        said += f" at {calendar.moment(worst.start)}"
        if parts[-1].ongoing:
            said += ", still open" if len(parts) == 1 else "; the last is still open"
        said += f" ({worst.explanation})"
        yield _concern("alarms", said, parts[-1].ongoing, weight_of(worst))


def _of_the_feed(sensor: SensorFindings, series: Series, calendar: Calendar) -> Iterator[Concern]:
    gaps = sensor.gaps + series.gaps
    if stops := [gap.start for gap in gaps if gap.end is None]:
        yield _concern("stopped", f"no reading since {calendar.moment(min(stops))}", True)
    if lengths := [gap.end - gap.start for gap in gaps if gap.end is not None]:
        said = f"{counted(len(lengths), 'gap')}{', the longest' * (len(lengths) > 1)}"
        minor = sum(lengths) < MINOR_GAPS * (sensor.coverage.last - sensor.coverage.first)
        said += f" of {calendar.length(max(lengths))}"
        yield _concern("gaps", said, weight=0.0 if minor else None)
    if series.stuck:
        ongoing = series.stuck[-1].end >= sensor.coverage.last
        run = series.stuck[-1] if ongoing else max(series.stuck, key=lambda run: run.readings)
        said = f"stuck at {run.value:.10g} for {calendar.length(run.end - run.start)}"
        said += f" from {calendar.moment(run.start)}{', and still is' * ongoing}"
        yield _concern("stuck", said, ongoing)


def _of_change(sensor: SensorFindings, series: Series, calendar: Calendar) -> Iterator[Concern]:
    if (lately := series.lately) and lately.changed:
        before, after = figures(*lately.medians)
        said = f"the latest {lately.span} is unlike the earlier ones: median {after}, was {before}"
        yield _concern("changed", said, True)
    drifts = [found for found in sensor.notices if found[1].get("column") == series.column]
    # A stuck stretch is a concern of its own.
    if drifts := [found for found in drifts if not (series.stuck and found[1]["kind"] == "stuck")]:
        place, event = drifts[-1]
        yield _concern("drift", f"by {calendar.moment(place)}, {event['explanation']}")
