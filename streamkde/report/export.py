"""A report's findings for programs, as docs/report.md describes them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from streamkde._display.plain import plain
from streamkde.models.monitor.wording import stamp
from streamkde.report.findings import LEVELS, Alarm, Report, SensorFindings, Series, Siblings

Spell = Callable[[float | None], Any]


def as_dict(report: Report) -> Any:
    tally = report.intake.tally
    spell: Spell = stamp if report.intake.timed else _row
    since, until = (spell(end) if abs(end) < float("inf") else None for end in report.period)
    return plain(
        {
            "rows": tally.rows,
            "since": since,
            "until": until,
            "attention": [
                _named(series) | {"concerns": _concerns(series)} for series in report.attention
            ],
            "alarms": [_alarm(sensor.name, alarm, spell) for sensor, alarm in report.alarms],
            "sensors": [_sensor(sensor, spell) for sensor in report.sensors],
            "siblings": list(map(_siblings, report.siblings)),
            "left_out": report.left_out,
            "read": report.intake.account.as_dict(),
            "skipped": tally.skipped,
            "missing": tally.missing,
            "bad": tally.bad,
            "notes": str(tally).split("\n")[1:],
        }
    )


def _row(place: float | None) -> int | None:
    return None if place is None else round(place)


def _named(series: Series) -> dict[str, Any]:
    return {"sensor": series.sensor, "column": series.column}


def _concerns(series: Series) -> list[dict[str, Any]]:
    return [concern._asdict() for concern in series.concerns]


def _spanning(found: Any, spell: Spell) -> dict[str, Any]:
    return {**found._asdict(), "start": spell(found.start), "end": spell(found.end)}


def _alarm(sensor: str | None, alarm: Alarm, spell: Spell) -> dict[str, Any]:
    return {
        "sensor": sensor,
        "start": spell(alarm.start),
        "end": spell(alarm.end),
        "columns": list(alarm.columns),
        "severity": alarm.severity,
        "explanation": alarm.events[0]["explanation"],
        "outcome": alarm.outcome,
        "minor": alarm.minor,
        "events": alarm.events,
    }


def _sensor(sensor: SensorFindings, spell: Spell) -> dict[str, Any]:
    return {
        "sensor": sensor.name,
        "rows": sensor.coverage.rows,
        "first": spell(sensor.coverage.first),
        "last": spell(sensor.coverage.last),
        "stray_stamps": sensor.coverage.strays,
        "gaps": [_spanning(gap, spell) for gap in sensor.gaps],
        "notices": [event for _, event in sensor.notices],
        "columns": {series.column: _series(series, spell) for series in sensor.series},
    }


def _series(series: Series, spell: Spell) -> dict[str, Any]:
    daily, lately, usual = series.daily, series.lately, series.usual
    return {
        "readings": series.readings,
        "blanks": series.blanks,
        "min": series.lowest,
        "max": series.highest,
        "counter": series.counter,
        "concerns": _concerns(series),
        "usual": [usual.lows[-1], usual.highs[-1]] if len(usual.places) else None,
        "quantiles": dict(zip(LEVELS, series.quantiles, strict=True)),
        "peaks": series.peaks,
        "gaps": [_spanning(gap, spell) for gap in series.gaps],
        "stuck": [_spanning(run, spell) for run in series.stuck],
        "daily": daily and {name: hours[:-1] for name, hours in daily._asdict().items()},
        "latest": lately
        and {
            "span": lately.span,
            "distance": lately.distance,
            "changed": lately.changed,
            "median": lately.medians[1],
            "earlier_median": lately.medians[0],
        },
    }


def _siblings(group: Siblings) -> dict[str, Any]:
    return {
        "name": group.name,
        "typical_distance": group.typical,
        "odd": list(map(_named, group.odd)),
        "members": [_named(series) | {"distance": far} for series, far in group.members],
    }
