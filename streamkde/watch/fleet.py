"""All the sensors of a feed."""

import time
from bisect import bisect
from collections import Counter
from operator import itemgetter
from typing import Any

from streamkde.feeds.parsing.records import EXAMPLES_KEPT, Rows, Tally, excerpt
from streamkde.feeds.parsing.remarks import Lookalikes
from streamkde.watch import version_1
from streamkde.watch.events import Event, event, of_sensor
from streamkde.watch.silence import Silence
from streamkde.watch.starts import Starts
from streamkde.watch.turns import Turns, turns_of

LONGEST_KEY = 1000
# The row by which a sensor was left behind, its rank among all that were, and the seconds.
Wait = tuple[int, int, float]
# Events, after their row, their rank (0 for the row's own) and their sensor.
Placed = tuple[int, int, str | None, list[Event]]


class Fleet:
    """Turns records into events. A record that cannot be used is counted as malformed."""

    def __init__(self, starts: Starts, most_sensors: int, by: str | None):
        self._starts, self._most_sensors, self._by = starts, most_sensors, by
        self.silence = Silence()
        self.sensors: dict[str | None, Any] = {}
        self.heard_at: dict[str | None, float] = {}
        self.counts: Counter[str] = Counter()
        self.notes = starts.notes
        self._lookalikes = Lookalikes("the sensors' names")
        self._unreported = 0
        self._examples: list[str] = []
        self._expect_baseline()

    def _expect_baseline(self) -> None:
        for key in self._starts.baselines:
            if key is not None and key not in self.sensors:
                self._add(key, self._starts.monitor(key))

    def _add(self, key: str | None, monitor: Any) -> None:
        self.sensors[key] = monitor
        self.silence.expect(key)
        self.notes += self._lookalikes.remarks([key])

    def state(self) -> dict[str, Any]:
        sensors = {
            key: {"readings": one.n_seen, "monitor": one} for key, one in self.sensors.items()
        }
        return {"sensors": sensors, "silence": self.silence.state(), "counts": dict(self.counts)}

    @property
    def size(self) -> int:
        """The columns of all its sensors."""
        return sum(len(monitor.columns) for monitor in self.sensors.values())

    def restore(self, state: dict[str, Any]) -> None:
        """The rules may have been edited since."""
        if state.get("format") == version_1.FORMAT:
            state = version_1.restated(state, self._starts)
        self.silence.restore(state["silence"])
        self.sensors.clear()
        for key, saved in state["sensors"].items():
            if self._starts.rules.ignores(key):
                del self.silence.hearings[key]
            else:
                self.sensors[key] = self._starts.like(key, saved["monitor"])
        self._lookalikes.remarks(self.sensors)
        self.counts = Counter(state["counts"])
        self._expect_baseline()

    def take(self, rows: Rows, arrival: float) -> list[Event]:
        """The events of some rows, in their order, however the feed is cut into lists."""
        every = turns_of(rows, arrival, self.silence.listened)
        return [event for turns in every for event in self._take(turns)]

    def _take(self, turns: Turns) -> list[Event]:
        def admit(key: str | None, row: int) -> None:
            if not (self._starts.rules.ignores(key) or self._objection(key)):
                self._add(key, self._starts.monitor(key, turns.columns(row)))

        waits: dict[str | None, list[Wait]] = {}
        behind = self.silence.hear(turns.keys.names, turns.keys.codes, turns.stamps, admit)
        for rank, (row, key, seconds) in enumerate(behind, 1):
            waits.setdefault(key, []).append((row, rank, seconds))
        found: list[Placed] = []
        now = time.time()
        for key, run in turns.runs:
            count = run.stop - run.start
            if key in self.sensors:
                self.heard_at[key] = now
                self.counts["readings"] += count
                found += self._follow(key, turns, run.start, run.stop, waits.pop(key, []))
            elif not self._starts.rules.ignores(key):
                self._malformed(count, [self._objection(key)] * min(count, EXAMPLES_KEPT))
        for key, own in waits.items():
            found += self._follow(key, turns, 0, 0, own)
        return [
            event
            for row, _, key, events in sorted(found, key=itemgetter(0, 1))
            for event in of_sensor(key, events, turns.stamps[row])
        ]

    def _follow(
        self, key: str | None, turns: Turns, start: int, stop: int, waits: list[Wait]
    ) -> list[Placed]:
        """The events of one sensor's run of turns, with its waits in between."""
        monitor = self.sensors[key]
        found: list[Placed] = []
        outcomes = []
        for row, rank, seconds in waits:
            until = bisect(turns.order, row, start, stop)
            outcomes += turns.give(monitor, start, until) if start < until else []
            start = until
            if events := monitor._wait(seconds):
                found.append((row, rank, key, events))
        for turn, outcome in outcomes + turns.give(monitor, start, stop):
            if isinstance(outcome, ValueError):
                self.counts["readings"] -= 1
                self._malformed(1, [f"{key}: {outcome}" if key else str(outcome)])
            else:
                found.append((int(turns.order[turn]), 0, key, outcome))
        return found

    def overdue(self) -> list[Event]:
        """`silent`, for those that have been unheard for too long by the wall clock."""
        found = []
        for key, seconds in self.silence.by_the_clock().items():
            if events := self.sensors[key]._wait(seconds):
                found += of_sensor(key, events, self.silence.present)
        return found

    def finish(self) -> list[Event]:
        """At the end of a log: its last gaps, and the sensors of the baseline that it lacked."""
        found = []
        for key, monitor in self.sensors.items():
            missed = self.silence.hearings[key].missed
            events = monitor.flush() if monitor.n_seen else monitor._wait(missed, True)
            found += of_sensor(key, events, self.silence.present)
        return found

    def count_faults(self, tally: Tally) -> None:
        examples = list(map(str, tally.first_skipped + tally.first_bad))
        self._malformed(tally.skipped + tally.bad.total(), examples)

    def check_rules(self) -> None:
        """At the end of a log, when every sensor has had its turn."""
        self.notes += self._starts.rules.unused(
            {key: one.columns for key, one in self.sensors.items()}
        )

    def report_malformed(self) -> list[Event]:
        """One event for all that was malformed since the last."""
        count, examples = self._unreported, self._examples
        self._unreported, self._examples = 0, []
        total = self.counts["malformed"]
        return [event("malformed", count=count, total=total, examples=examples)] if count else []

    def summary(self) -> str:
        counts = self.counts
        return (
            f"readings: {counts['readings']:,}, sensors: {len(self.sensors):,}, "
            f"alarms: {counts['alarm_start']:,}, drifts: {counts['drift']:,}, "
            f"malformed: {counts['malformed']:,}"
        )

    def _malformed(self, count: int, examples: list[str]) -> None:
        self.counts["malformed"] += count
        self._unreported += count
        self._examples += [text[:300] for text in examples[: EXAMPLES_KEPT - len(self._examples)]]

    def _objection(self, key: str | None) -> str:
        """Why a new sensor cannot be watched; empty if it can."""
        if key is None and self._by is not None:
            return f"a reading has no {self._by!r} to name its sensor"
        if len(key or "") > LONGEST_KEY:
            return f"the name {excerpt(key)} has more than {LONGEST_KEY:,} characters"
        if len(self.sensors) >= self._most_sensors:
            return f"{excerpt(key)} is not watched: --max-sensors is {self._most_sensors:,}"
        return ""
