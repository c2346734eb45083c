"""A report as one HTML page."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator

from streamkde._display.pages import bullets, document, table, text
from streamkde.models.monitor.wording import figures as spelled
from streamkde.report import figures
from streamkde.report.concerns import weight_of
from streamkde.report.findings import LEVELS, Alarm, Involvement, Report, SensorFindings, Series
from streamkde.report.intake import shared_folder
from streamkde.report.wording import Calendar, counted, few, headline, name_of, ranking

STYLE = """
h2 { font-size: 1.3rem; margin-top: 2.4rem; border-bottom: 2px solid var(--rule); }
h3 { font-size: 1.1rem; margin: 2rem 0 0; } h4 { font-size: 1rem; margin: 1.2rem 0 0; }
h1 + p, h3 + p { margin: .2rem 0; }
.good { color: var(--good); } .bad { color: var(--bad); } .faint { opacity: .3; }
.doubts { border-left: 4px solid #d97a00; padding: .2rem 0 .2rem .8rem; list-style: none; }
.notes { margin: .2rem 0; padding-left: 1.2rem; }
.words { white-space: normal; width: 100%; } time { white-space: nowrap; }
.words :is(th, td) { text-align: left; vertical-align: top; overflow-wrap: break-word; }
.words td:nth-child(2) { min-width: 9rem; overflow-wrap: anywhere; }
.words td:last-child { width: 40%; overflow-wrap: anywhere; }
.ranking td:last-child { width: 70%; } .figures { margin-top: .2rem; }
.numbers { display: flex; flex-wrap: wrap; gap: .2rem 1.4rem; margin: .2rem 0; font-size: .9em; }
dt { color: var(--soft); } dd { color: inherit; }
@media screen and (max-width: 44rem) { .words tr:first-child { display: none; }
  .words tr { display: flex; flex-wrap: wrap; gap: 0 .8rem; padding: .3rem 0;
    border-bottom: 1px solid var(--rule); }
  .words tr td:nth-child(n) { padding: 0; border: 0; min-width: 0; }
  .words tr td:last-child { width: 100%; } }
.wide { grid-template-columns: repeat(auto-fit, minmax(min(28rem, 100%), 1fr)); }
@media print { .figures { --least: 12rem; } .notes, h3 + p { break-after: avoid; } }
.line.thin { stroke-width: 1.1; } .line.bar { stroke-width: 5; stroke-linecap: square; }
.line.mass { stroke-width: 3; } .line.crowd { stroke-width: 1; opacity: .45; }
"""
# What keeps the page of a fleet small enough to open and to send. The JSON has it all.
MOST_RANKED, MOST_ALARMS, MOST_DRAWN, MOST_FAULTS, MOST_GROUPS = 20, 15, 600, 50, 40
MOST_ALARMS_A_SERIES = 3
MINOR = (
    "A minor alarm was mild and passed, as healthy noise does now and then, or came in a sensor's "
    "first two days, for what it goes on to do daily."
)


class ReportPage:
    def __init__(self, report: Report):
        self._report, self._calendar = report, Calendar(report.intake)
        # The page is for sending on, and the folders above the logs are the sender's own business.
        self._folder = shared_folder([*report.intake.files, *report.intake.account.files_left_out])
        everything = [series for sensor in report.sensors for series in sensor.series]
        drawn = heapq.nlargest(MOST_DRAWN, everything, lambda series: series.urgency)
        self._anchors = {(one.sensor, one.column): f"s{i}" for i, one in enumerate(drawn)}
        self._undrawn = len(everything) - len(drawn)

    def html(self) -> str:
        files = [self._private(file) for file in self._report.intake.files]
        title = few(files, 2)
        parts = [*self._top(title), *self._attention(), *self._alarms(), *self._siblings()]
        parts += [*self._sensors(), *self._reading()]
        return document(f"Report on {title}", STYLE, "\n".join(parts))

    def _private(self, line: str) -> str:
        return line.replace(self._folder, "") if len(self._folder) > 1 else line

    def _link(self, sensor: str | None, column: str, name: str | None = None) -> str:
        name, anchor = text(name or name_of(sensor, column)), self._anchors.get((sensor, column))
        return f'<a href="#{anchor}">{name}</a>' if anchor else name

    def _moment(self, place: float) -> str:
        return f"<time>{text(self._calendar.moment(place))}</time>"

    def _span(self, first: float, last: float) -> str:
        return f"{self._calendar.moment(first)} to {self._calendar.moment(last)}"

    def _top(self, title: str) -> Iterator[str]:
        report = self._report
        firsts, lasts, rows, _ = zip(*(sensor.coverage for sensor in report.sensors), strict=True)
        zone = f" ({self._calendar.zone_name})" * self._calendar.timed
        about = f"{title}: {counted(sum(rows), 'row')}, {self._span(min(firsts), max(lasts))}{zone}"
        yield f'<h1 class="{"bad" if report.attention else "good"}">{text(headline(report))}</h1>'
        yield f"<p>{text(about)}</p>"
        # These may change how all the rest should be read.
        doubts = [f"left out: {few(names, 8)} ({why})" for why, names in report.left_out.items()]
        yield bullets(map(self._private, report.intake.account.remarks + doubts), "doubts")

    def _attention(self) -> Iterator[str]:
        ranked = ranking(self._report)
        rows = [
            [
                f"{rank}",
                self._link(series.sensor, series.column, name),
                '<b class="bad">ongoing</b>' * ongoing,
                "<br>".join(map(text, reasons)),
            ]
            for rank, (name, series, ongoing, reasons) in enumerate(ranked[:MOST_RANKED], 1)
        ]
        if rows:
            yield "<h2>What needs attention</h2>"
            yield table(["", "what", "", "why"], rows, "words ranking")
            yield _rest(len(ranked) - len(rows), "are with their timelines below")

    def _alarms(self) -> Iterator[str]:
        alarms = self._report.alarms
        # Minor ones are listed only where there is no other.
        pressing = [pair for pair in alarms if not pair[1].minor]
        worst = heapq.nlargest(
            MOST_ALARMS, pressing or alarms, lambda pair: max(map(_rank, pair[1].columns.values()))
        )
        rows = [
            [
                self._moment(alarm.start),
                self._link(sensor.name, alarm.worst_column),
                f"×{alarm.severity:.3g}" if alarm.severity < 999 else "×999+",
                text(self._outcome(alarm)),
                "<br>".join(map(text, _explanations(alarm))),
            ]
            for sensor, alarm in worst
        ]
        if rows:
            yield f"<h2>{'Alarms, the most pressing first' if pressing else 'Minor alarms'}</h2>"
            yield table(["start", "what", "severity", "outcome", "explanation"], rows, "words")
            yield _rest(len(alarms) - len(rows), "are marked on the timelines")
            yield f"<p>{MINOR}</p>" * (len(pressing) < len(alarms))

    def _outcome(self, alarm: Alarm) -> str:
        if alarm.end is None:
            return "still open"
        outcome = "the new normal" if alarm.outcome == "accepted" else alarm.outcome
        return f"{outcome} after {self._calendar.length(max(alarm.end - alarm.start, 0))}"

    def _siblings(self) -> Iterator[str]:
        groups = sorted(self._report.siblings, key=lambda group: not group.odd)
        if groups:
            drawn = "".join(map(figures.siblings, groups[:MOST_GROUPS]))
            yield f'<h2>Siblings</h2><div class="figures wide">{drawn}</div>'
            yield _rest(len(groups) - MOST_GROUPS, "are in the output of --json")

    def _sensors(self) -> Iterator[str]:
        yield f"<h2>Each {'sensor' if len(self._report.sensors) > 1 else 'column'}</h2>"
        for sensor in self._report.sensors:
            drawn = [one for one in sensor.series if (one.sensor, one.column) in self._anchors]
            if drawn and sensor.name is not None:
                first, last, rows, _ = sensor.coverage
                about = f"{counted(rows, 'row')}, {self._span(first, last)}"
                yield f"<h3>{text(sensor.name)}</h3><p>{text(about)}</p>"
            for series in drawn:
                yield from self._series(sensor, series)
        yield _rest(self._undrawn, "need less attention, and are in the output of --json")

    def _series(self, sensor: SensorFindings, series: Series) -> Iterator[str]:
        level, anchor = 3 + (sensor.name is not None), self._anchors[sensor.name, series.column]
        yield f'<h{level} id="{anchor}">{text(name_of(sensor.name, series.column))}</h{level}>'
        parts = [part for _, part in sensor.alarms_of(series.column)]
        worst = heapq.nlargest(MOST_ALARMS_A_SERIES, parts, _rank)
        # The worst of all is explained in its concern, unless it is minor.
        notes = [concern.explanation for concern in series.concerns] + [
            f"{self._calendar.moment(part.start)}: {part.explanation}"
            for rank, part in enumerate(worst)
            if rank or part.minor
        ]
        notes += ["a counter: the figures under its timeline are of its steps"] * series.counter
        yield bullets(notes, "notes")
        yield figures.timeline(sensor, series, self._calendar)
        drawn = figures.density(series)
        drawn += figures.daily(series, series.daily, self._calendar) if series.daily else ""
        drawn += figures.latest(series, series.lately) if series.lately else ""
        yield f'<div class="figures">{drawn}</div>'
        names, cells = [f"{level:.0%}" for level in LEVELS], spelled(*series.quantiles)
        if not series.counter:
            names = ["min", *names, "max"]
            cells = [f"{series.lowest:.6g}", *cells, f"{series.highest:.6g}"]
        pairs = "".join(f"<div><dt>{a}<dd>{b}</div>" for a, b in zip(names, cells, strict=True))
        yield f'<dl class="numbers">{pairs}</dl>'

    def _reading(self) -> Iterator[str]:
        report, intake = self._report, self._report.intake
        lines = [*intake.account.lines(), *str(intake.tally).split("\n")]
        if strays := sum(sensor.coverage.strays for sensor in report.sensors):
            lines.append(f"{counted(strays, 'row')} stamped far from the rest, and drawn at an end")
        yield "<h2>How the log was read</h2>"
        yield bullets(map(self._private, lines))
        missing, bad = intake.tally.missing, intake.tally.bad
        flawed = [name for name, _ in (missing + bad).most_common()]
        rows = [[text(name), f"{missing[name]:,}", f"{bad[name]:,}"] for name in flawed]
        yield table(["column", "missing cells", "bad cells"], rows[:MOST_FAULTS])
        faults = list(self._faults())
        longest = sorted(heapq.nlargest(MOST_FAULTS, faults, lambda f: f[0]), key=lambda f: f[1])
        rows = [[self._moment(start), *cells] for _, start, *cells in longest]
        yield "<h3>Gaps, stuck stretches and clocks</h3>"
        yield table(["from", "what", "finding"], rows, "words") or "<p>None.</p>"
        yield _rest(len(faults) - len(rows), "are shorter, and are in the output of --json")

    def _faults(self) -> Iterator[tuple[float, float, str, str]]:
        """Each with its length and start, and the markup for what it concerns and what it is."""
        length = self._calendar.length
        for sensor in self._report.sensors:
            whole = text(sensor.name or "all columns")
            gaps = [(gap, whole) for gap in sensor.gaps]
            for series in sensor.series:
                gaps += [(gap, self._link(sensor.name, series.column)) for gap in series.gaps]
            for (start, end), what in gaps:
                lasted = math.inf if end is None else end - start
                said = "no reading " + ("since" if end is None else f"for {length(lasted)}")
                yield lasted, start, what, said
            for series in sensor.series:
                for start, end, readings, value in series.stuck:
                    said = f"stuck at {value:.10g} for {length(end - start)}, {readings:,} readings"
                    yield end - start, start, self._link(sensor.name, series.column), said
            for place, event in sensor.notices:
                if event["event"] == "clock":
                    yield abs(event["seconds"]), place, whole, text(event["explanation"])


def _rank(part: Involvement) -> tuple[float, float]:
    return weight_of(part), part.severity


def _explanations(alarm: Alarm) -> list[str]:
    """How it began, how it was at its worst if that came later, and the worst reading."""
    pages = [event for event in alarm.events if event["event"] != "alarm_end"]
    said = [pages[0]["explanation"]]
    if (worst := max(pages, key=lambda event: event["severity"])) is not pages[0]:
        said.append(f"then {worst['explanation']}")
    if alarm.end is not None and (end := alarm.events[-1])["severity"] > worst["severity"]:
        said.append(f"at its worst, {end['column']} read {end['worst']:.6g}")
    return said


def _rest(count: int, where: str) -> str:
    return f"<p>The other {count:,} {where}.</p>" if count > 0 else ""
