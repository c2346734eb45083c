"""What a report has found, before it is written as a page or as JSON.

A place is epoch seconds, or a row number in a log without times.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streamkde.feeds.parsing.records import Floats
from streamkde.report.intake import Intake
from streamkde.report.period import Coverage, Period

Event = dict[str, Any]
LEVELS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)


@dataclass
class Involvement:
    """A column's part in an alarm: when it joined, its gravest page, and whether it is still in.

    `experience` is how many rows the monitor had to go by, and `elapsed` how long they took: both
    are infinite under a baseline. `values` are the readings that its events name.
    """

    start: float
    explanation: str
    experience: float
    elapsed: float
    values: list[float] = field(default_factory=list)
    severity: float = 0.0
    ongoing: bool = False
    minor: bool = False


@dataclass
class Alarm:
    """From an `alarm_start` to its `alarm_end`."""

    start: float
    events: list[Event] = field(default_factory=list)
    columns: dict[str, Involvement] = field(default_factory=dict)
    end: float | None = None

    @property
    def worst_column(self) -> str:
        return max(self.columns, key=lambda name: self.columns[name].severity)

    @property
    def severity(self) -> float:
        return self.columns[self.worst_column].severity

    @property
    def outcome(self) -> str:
        return "open" if self.end is None else str(self.events[-1]["outcome"])

    @property
    def minor(self) -> bool:
        return all(part.minor for part in self.columns.values())


class Gap(NamedTuple):
    """From one reading to the next. With no `end`, there has been none since."""

    start: float
    end: float | None


class Stuck(NamedTuple):
    start: float
    end: float
    readings: int
    value: float


class Envelope(NamedTuple):
    """A range at each of some places; NaN where there is none."""

    places: Floats
    lows: Floats
    highs: Floats


class Outline(NamedTuple):
    """A density: its mean height between even `edges`, and the point masses beside that."""

    edges: Floats
    heights: Floats
    masses: dict[float, float]


class DailyProfile(NamedTuple):
    """The 10%, 50% and 90% quantiles at each hour from 0 to 24."""

    lows: Floats
    medians: Floats
    highs: Floats


@dataclass
class Lately:
    """The latest week, or day, against the earlier ones. Pairs are (earlier, latest)."""

    span: str
    distance: float
    changed: bool
    medians: tuple[float, float]
    outlines: tuple[Outline, Outline]


class Concern(NamedTuple):
    """A reason to look at a series. It is `ongoing` if it holds at the end of the log.

    A minor one has no weight: it is noted, and needs no attention.
    """

    kind: str
    weight: float
    ongoing: bool
    explanation: str


@dataclass
class Series:
    """One column of one sensor. Of a `counter`, all after `usual` is about its steps."""

    sensor: str | None
    column: str
    counter: bool
    readings: int
    blanks: int
    lowest: float
    highest: float
    gaps: list[Gap]  # its own, beside those of the whole sensor
    stuck: list[Stuck]
    timeline: Envelope
    usual: Envelope
    quantiles: Floats
    peaks: list[float]
    outline: Outline
    sketch: Floats
    daily: DailyProfile | None
    lately: Lately | None
    concerns: list[Concern] = field(default_factory=list)

    @property
    def urgency(self) -> float:
        return sum(concern.weight for concern in self.concerns)


@dataclass
class SensorFindings:
    name: str | None
    coverage: Coverage
    alarms: list[Alarm]
    gaps: list[Gap]
    notices: list[tuple[float, Event]]  # drift, and stamps that went back
    series: list[Series]

    def alarms_of(self, column: str) -> list[tuple[Alarm, Involvement]]:
        return [(alarm, alarm.columns[column]) for alarm in self.alarms if column in alarm.columns]


@dataclass
class Siblings:
    """Series of one kind, with each one's distance from the others, furthest first."""

    name: str
    members: list[tuple[Series, float]]
    typical: float
    odd: list[Series]


@dataclass
class Report:
    """`sensors`, and the series of each, are in order of their need for attention."""

    intake: Intake
    period: Period
    sensors: list[SensorFindings]
    siblings: list[Siblings]
    left_out: dict[str, list[str]]  # sensors, by the reason

    @property
    def attention(self) -> list[Series]:
        found = [series for sensor in self.sensors for series in sensor.series if series.urgency]
        return sorted(found, key=lambda series: series.urgency, reverse=True)

    @property
    def alarms(self) -> list[tuple[SensorFindings, Alarm]]:
        found = [(sensor, alarm) for sensor in self.sensors for alarm in sensor.alarms]
        return sorted(found, key=lambda pair: pair[1].start)
