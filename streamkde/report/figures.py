"""The charts of a report."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamkde._display.charts import DOWN, Chart, Line, linear_ticks
from streamkde._display.pages import COLOURS, figure, key
from streamkde.models.monitor.wording import figures
from streamkde.report.findings import (
    DailyProfile,
    Lately,
    Outline,
    SensorFindings,
    Series,
    Siblings,
)
from streamkde.report.time_axis import time_ticks
from streamkde.report.wording import Calendar, few, name_of

Span = tuple[float, float | None]
SMALL = 110
# Timelines keep this much room for their labels, so that those of a sensor line up.
GUTTER = 48
ROOM_AFTER_A_STOP = 0.05
MOST_PEAKS_NAMED = 5
MOST_SIBLINGS_DRAWN = 200
ODD_COLOURS = ("bad", "c1", "c3", "c5")


def timeline(sensor: SensorFindings, series: Series, calendar: Calendar) -> str:
    first, last, *_ = sensor.coverage
    if any(gap.end is None for gap in sensor.gaps):
        last += ROOM_AFTER_A_STOP * (last - first)
    (places, lows, highs), usual = series.timeline, series.usual
    low, high = usual.lows.min(initial=series.lowest), usual.highs.max(initial=series.highest)
    margin = 0.04 * (high - low)
    chart = Chart((first, last), (low - margin, high + margin), 150)
    clock = f"time ({calendar.zone_name})" if calendar.timed else "row"
    chart.axes(time_ticks(*chart.x, calendar), linear_ticks(*chart.y, 6), clock, GUTTER)
    chart.area(*usual, "c2")
    gaps, alarms = sensor.gaps + series.gaps, sensor.alarms_of(series.column)
    marks: dict[tuple[str, str], Sequence[Span]] = {
        ("c4", "gap"): gaps,
        ("c1", "stuck"): [(run.start, run.end) for run in series.stuck],
        ("c5", "minor alarm"): [(part.start, whole.end) for whole, part in alarms if part.minor],
        ("bad", "alarm"): [(part.start, whole.end) for whole, part in alarms if not part.minor],
    }
    legend = key("c0", "readings") + key("c2 faint", "usual", "■") * bool(len(usual.places))
    for (style, name), spans in marks.items():
        _mark(chart, spans, style)
        legend += key(style, name, "■") * bool(spans)
    # Down and up in turn, which fills the range of each slice.
    x, y = np.repeat(places, 2), np.column_stack([lows, highs])
    y[1::2] = y[1::2, ::-1]
    ends = [(start + end) / 2 for start, end in gaps if end is not None]
    breaks = np.unique(np.searchsorted(x, ends))
    chart.line(Line(np.insert(x, breaks, first), np.insert(y.ravel(), breaks, np.nan), "c0 thin"))
    return figure("", legend, chart.html(f"{name_of(series.sensor, series.column)} over time"))


def _mark(chart: Chart, spans: Sequence[Span], style: str) -> None:
    """A shade over each span, and above it a bar that shows however short the span is."""
    places = chart.across([(start, chart.x[1] if end is None else end) for start, end in spans])
    ends = sorted({(min(pair), max(pair)) for pair in places.tolist()})
    chart.path(f"area {style}", "".join(f"M{a:g} 0H{b:g}V{DOWN}H{a:g}z" for a, b in ends))
    chart.path(f"line bar {style}", "".join(f"M{a:g} -10H{b:g}" for a, b in ends))


def density(series: Series) -> str:
    peaks = figures(*series.peaks, *series.quantiles[[0, -1]])[:-2]
    said = ", ".join(peaks[:MOST_PEAKS_NAMED]) + ", …" * (len(peaks) > MOST_PEAKS_NAMED)
    legend = f"{'peak' if len(peaks) == 1 else 'peaks'} at {said}" * bool(peaks)
    for value, share in sorted(series.outline.masses.items(), key=lambda mass: -mass[1])[:1]:
        legend += f"; {share:.1%} are exactly {value:.6g}"
    return _densities("Density", legend, series, {"c0": series.outline})


def latest(series: Series, lately: Lately) -> str:
    earlier, last = lately.outlines
    style = "bad" if lately.changed else "c0"
    legend = key(style, "latest") + key("c4", "earlier") + f"distance {lately.distance:.2f}"
    return _densities(f"The latest {lately.span}", legend, series, {"c4": earlier, style: last})


def _densities(title: str, legend: str, series: Series, outlines: dict[str, Outline]) -> str:
    edges = next(iter(outlines.values())).edges
    # A point mass is a stroke over its share of the axis, and the curve gets what is left.
    rests = [(one.heights.max(), 1 - sum(one.masses.values())) for one in outlines.values()]
    top = 1.04 * max(height / max(rest, 1e-6) for height, rest in rests) or 1.0
    chart = Chart(edges[[0, -1]].tolist(), (0, top), SMALL)
    chart.axes(linear_ticks(*chart.x), [], _quantity(series))
    x = edges[1:] / 2 + edges[:-1] / 2
    for style, (_, heights, masses) in outlines.items():
        chart.line(Line(x, heights, style))
        chart.area(x, 0 * x, heights, style)
        across, down = chart.across(list(masses)), chart.down([top * m for m in masses.values()])
        strokes = (f"M{at:g} {DOWN}V{to:g}" for at, to in zip(across, down, strict=True))
        chart.path(f"line mass {style}", "".join(strokes))
    return _figure(title, legend, series, chart)


def daily(series: Series, profile: DailyProfile, calendar: Calendar) -> str:
    chart = Chart((0, 24), (profile.lows.min(), profile.highs.max()), SMALL)
    ticks = [(float(hour), f"{hour:02}:00") for hour in range(0, 24, 6)]
    chart.axes(ticks, linear_ticks(*chart.y, 6), f"time of day ({calendar.zone_name})")
    hours = np.arange(25.0)
    chart.area(hours, profile.lows, profile.highs, "c0")
    chart.line(Line(hours, profile.medians, "c0"))
    legend = key("c0", "median") + key("c0 faint", "10% to 90%", "■")
    return _figure("Daily profile", legend, series, chart)


def siblings(group: Siblings) -> str:
    """Their distribution functions, which stay apart to the eye where densities would tangle."""
    members = [series for series, _ in group.members[:MOST_SIBLINGS_DRAWN]]
    ends = np.array([series.sketch[[1, -2]] for series in members])
    chart = Chart((ends.min(), ends.max()), (0, 1))
    shares = [(share, f"{share:.0%}") for share in (0.0, 0.5, 1.0)]
    chart.axes(linear_ticks(*chart.x, 7), shares, "share of readings at or below a value")
    colours = [f"c{i}" for i in range(COLOURS)]
    named = members if len(members) <= COLOURS else []
    if group.odd:
        colours, named = list(ODD_COLOURS), group.odd[: len(ODD_COLOURS)]
    styles = colours[: len(named)] + ["c4 crowd"] * (len(members) - len(named))
    picks = np.r_[1, 4:96:5, 98]
    for series, style in reversed(list(zip(members, styles, strict=True))):
        chart.line(Line(series.sketch[picks], (picks + 0.5) / len(series.sketch), style))
    legend = "".join(map(key, styles, map(_short_name, named)))
    if others := len(members) - len(named):
        legend += key("c4", f"{others} {'others' if named else 'siblings'}")
    verdict = "none stands out" if len(members) > 2 else "the two side by side"
    if group.odd:
        verb = "is the odd one out" if len(group.odd) == 1 else "are the odd ones out"
        verdict = f"{few(list(map(_short_name, group.odd)), len(named))} {verb}"
    return figure(f"{group.name}: {verdict}", legend, chart.html(f"Siblings in {group.name}"))


def _short_name(sibling: Series) -> str:
    return sibling.sensor or sibling.column


def _figure(title: str, legend: str, series: Series, chart: Chart) -> str:
    return figure(title, legend, chart.html(f"{title}: {name_of(series.sensor, series.column)}"))


def _quantity(series: Series) -> str:
    return f"the step in {series.column}" if series.counter else series.column
