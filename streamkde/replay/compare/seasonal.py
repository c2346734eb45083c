"""A seasonal density against the readings near each time of its cycle."""

from __future__ import annotations

import datetime as dt
from functools import partial
from typing import Any

import numpy as np

from streamkde._core.base.cycles import zone_named
from streamkde._core.base.times import span_seconds
from streamkde.densities.independent import unforgetting
from streamkde.densities.kde import KDE
from streamkde.replay.compare import kinds, layout
from streamkde.replay.compare.comparison import Comparison
from streamkde.replay.compare.one_variable import ColumnComparison, SharedColumn
from streamkde.replay.compare.questions import moment_miss
from streamkde.replay.compare.subject import Subject
from streamkde.replay.findings import Checkpoint
from streamkde.replay.reference.remembering import Held
from streamkde.replay.reference.sample import SortedReadings, evenly
from streamkde.replay.streams import Floats, Stream

TIMES_ASKED = 12
# A blend spans from half to twice the slots that hold this many readings.
ENOUGH_READINGS = 30
# Its mean and sd may pass those of such spans by this share of the sd.
SEASON_TOLERANCE = 0.02


def _offsets(times: Floats, zone: dt.tzinfo | None) -> Floats:
    """Of the clock on the wall from UTC, in seconds."""
    if zone is None:
        return np.zeros(len(times))
    stamps = (dt.datetime.fromtimestamp(t, zone) for t in np.nan_to_num(times).tolist())
    return np.array([(stamp.utcoffset() or dt.timedelta()).total_seconds() for stamp in stamps])


class SeasonalComparison(Comparison):
    def __init__(self, model: Any, like: Any, stream: Stream, column: SharedColumn) -> None:
        super().__init__(model, like, stream, column.timelines)
        if stream.times is None:
            raise ValueError("Seasonal needs the readings' times")
        self.column, self.times, self.needs_times = column, stream.times, True
        self.part = unforgetting(KDE() if like.density is None else like.density)
        period = span_seconds(like.period, "period")
        self.slots = int(np.clip(round(period / 1800), 96, 336))
        self.slot_seconds = period / self.slots
        wall = self.times + _offsets(self.times, zone_named(like.timezone))
        self.phases = wall / period % 1 * self.slots

    def feed(self, rows: slice) -> None:
        values = self.column.values[rows]
        self.update(rows, values, values.tolist)

    def compare(self, point: Checkpoint, held: Held) -> None:
        overall = ColumnComparison(self.model.overall, self.part, self.stream, self.column)
        overall.timeline, overall.allow, overall.is_merged = self.timeline, self.allow, True
        overall.compare(point, held)
        self.curves, self.subject.discord = overall.curves, overall.subject.discord

        held = held.unfaded()
        slots = np.floor(self.phases[held.rows] + 0.5) % self.slots
        recent = held.rows[held.decay > 1e-3 * held.newest]
        for row in evenly(recent[np.argsort(self.phases[recent])], TIMES_ASKED):
            phase = self.phases[row]
            # Next to an empty slot, only the middle of this one is sure to lean on no far one.
            if not np.isin(np.array([phase, phase + 1]) // 1 % self.slots, slots).all():
                phase = np.floor(phase + 0.5)
            t = self.times[row] + (phase - self.phases[row]) * self.slot_seconds
            apart = np.abs((slots - phase + self.slots / 2) % self.slots - self.slots / 2)
            self.compare_at(point, Subject(self.model.at(float(t))), held, apart)

    def compare_at(self, point: Checkpoint, found: Subject, held: Held, apart: Floats) -> None:
        """Against triangles around the time. `apart` is in slots, for each held reading."""
        near = apart < self.slots / 12
        unit, held, apart = held.unit, held.take(near), apart[near]
        spans = np.geomspace(1, self.slots / 12, 40)
        triangles = (1 - apart / spans[:, None]).clip(0)
        counts = triangles @ held.weights / unit
        first, last = np.searchsorted(counts, [ENOUGH_READINGS / 2, 2 * ENOUGH_READINGS])
        blends = [
            Held(held.rows, held.given, held.decay * shares).take(shares > 0)
            for shares in triangles[min(first, len(spans) - 1) : last + 1]
        ]
        values, period = self.column.values, getattr(self.part, "period", None)
        if not period:
            miss = moment_miss(found.model.mean, found.model.var, values, blends, 1e-6)
            point.measure("season", miss, SEASON_TOLERANCE)
        if kinds.follows_the_readings(self.part):
            samples = (layout.on_domain(SortedReadings.of(values, b), period) for b in blends)
            cdf = partial(found.ask, "cdf")
            stray = min(
                layout.cdf_miss(cdf, sample, 150) for sample in evenly(np.array([*samples]), 4)
            )
            point.measure("faithful", stray, layout.CDF_MARGIN)
