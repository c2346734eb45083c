"""Times, lengths and names, as a report spells them."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import NamedTuple

from streamkde.report.findings import Report, Series
from streamkde.report.intake import Intake
from streamkde.report.period import DAY, HOUR

MOST_REASONS, MOST_COLUMNS_NAMED = 4, 3


class Calendar:
    """Places by the log's own clock, or as rows."""

    def __init__(self, intake: Intake):
        self.timed = intake.timed
        self.zone = intake.account.tzinfo or UTC
        self.zone_name = intake.account.zone or "UTC"

    def moment(self, place: float) -> str:
        if not self.timed:
            return f"row {place:,.0f}"
        try:
            local = datetime.fromtimestamp(place, self.zone).replace(tzinfo=None)
        except (OSError, OverflowError, ValueError):
            return f"{place:g} s"
        return local.isoformat(" ", "seconds" if local.second else "minutes")

    def length(self, length: float) -> str:
        if not self.timed:
            return counted(round(length), "row")
        for unit, name in ((DAY, "days"), (HOUR, "h"), (60, "min")):
            if length >= 2 * unit:
                return f"{length / unit:,.{int(length < 10 * unit)}f} {name}".replace(".0 ", " ")
        return f"{length:.3g} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def name_of(sensor: str | None, column: str) -> str:
    return column if sensor is None else f"{sensor}: {column}"


def headline(report: Report) -> str:
    noun, total, needy = "column", len(report.sensors[0].series), len(ranking(report))
    if len(report.sensors) > 1:
        noun, total = "sensor", len(report.sensors)
    minor = sum(alarm.minor for _, alarm in report.alarms)
    alarms = len(report.alarms) - minor
    aside = f" ({counted(minor, 'minor alarm')} aside)" * bool(minor)
    if not needy:
        return f"Nothing needs attention in {counted(total, noun)}{aside}"
    who = f"{needy:,} of {total:,} {noun}s" if total > 1 else "The sensor"
    raised = f", with {counted(alarms, 'alarm')}" * bool(alarms)
    return f"{who} need{'s' * (needy == 1)} attention{raised}{aside}"


class Ranked(NamedTuple):
    """A line of the ranking: a sensor of a fleet, or a column of a lone sensor."""

    name: str
    series: Series  # its most urgent
    ongoing: bool
    reasons: list[str]


def ranking(report: Report) -> list[Ranked]:
    if len(report.sensors) == 1:
        return [_ranked(series.column, [series]) for series in report.attention]
    needy = [sensor for sensor in report.sensors if sensor.series[0].urgency]
    return [_ranked(str(sensor.name), sensor.series) for sensor in needy]


def _ranked(name: str, group: list[Series]) -> Ranked:
    concerns = [(concern, series.column) for series in group for concern in series.concerns]
    concerns = [pair for pair in concerns if pair[0].weight]
    columns: dict[str, list[str]] = {}
    for concern, column in sorted(concerns, key=lambda pair: -pair[0].weight):
        columns.setdefault(concern.explanation, []).append(column)
    reasons = [
        said if len(names) == len(group) else f"{few(names, MOST_COLUMNS_NAMED)}: {said}"
        for said, names in columns.items()
    ]
    if len(reasons) > MOST_REASONS + 1:
        reasons[MOST_REASONS:] = [f"and {len(reasons) - MOST_REASONS} more"]
    return Ranked(name, group[0], any(concern.ongoing for concern, _ in concerns), reasons)


def few(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
