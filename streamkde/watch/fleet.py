"""All the sensors of a feed."""

import time
from collections import Counter
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from streamkde.feeds.parsing.records import EXAMPLES_KEPT, Floats, Rows, Tally, excerpt
from streamkde.watch import version_1
from streamkde.watch.events import Event, event, of_sensor
from streamkde.watch.silence import Silence
from streamkde.watch.starts import Starts
from streamkde.watch.turns import Turn, Turns

LONGEST_KEY = 1000


class Fleet:
    """Turns records into events. A record that cannot be used is counted as malformed."""

    def __init__(self, starts: Starts, most_sensors: int, by: str | None):
        self._starts, self._most_sensors, self._by = starts, most_sensors, by
        self.silence = Silence()
        self.sensors: dict[str | None, Any] = {}
        self.heard_at: dict[str | None, float] = {}
        self.counts: Counter[str] = Counter()
        self.notes = starts.notes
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
        self.counts = Counter(state["counts"])
        self._expect_baseline()

    def take(self, rows: Rows, arrival: float) -> list[Event]:
        """The events of some rows, in their order, however the feed is cut into lists."""
        return [event for turns in Turns.of(rows) for event in self._take(turns, arrival)]

    def _take(self, turns: Turns, arrival: float) -> list[Event]:
        def admit(key: str | None, row: int) -> None:
            if not (self._starts.rules.ignores(key) or self._objection(key)):
                self._add(key, self._starts.monitor(key, turns.columns(row)))

        # A sensor that is found to be behind at some row waits just after that row.
        waits: dict[str | None, list[Turn]] = {}
        behind = self.silence.hear(turns.keys.names, turns.keys.codes, turns.stamps, admit)
        for place, (row, key, seconds) in enumerate(behind, 1):
            waits.setdefault(key, []).append((row + place / (len(behind) + 1), None, seconds))
        found: list[tuple[float, Event]] = []
        now = time.time()
        for key, count, own in turns.by_sensor():
            if key in self.sensors:
                self.heard_at[key] = now
                self.counts["readings"] += count
                own = sorted([*own, *waits.pop(key)]) if key in waits else own
                found += self._follow(key, own, arrival, turns.stamps)
            elif not self._starts.rules.ignores(key):
                self._malformed(count, [self._objection(key)] * min(count, EXAMPLES_KEPT))
        for key, own in waits.items():
            found += self._follow(key, own, arrival, turns.stamps)
        return [event for _, event in sorted(found, key=itemgetter(0))]

    def _follow(
        self, key: str | None, turns: Iterable[Turn], arrival: float, stamps: Floats
    ) -> list[tuple[float, Event]]:
        """One sensor's events, each with its row. A turn without readings is a wait."""
        found = []
        monitor, listened = self.sensors[key], self.silence.listened
        update = monitor.update
        for row, values, seconds in turns:
            try:
                if values is None:
                    events = monitor._wait(seconds)
                elif seconds is None:
                    events = monitor._update_on_arrival(values, arrival, listened)
                else:
                    events = update(values, seconds)
            except ValueError as error:
                self.counts["readings"] -= 1
                self._malformed(1, [f"{key}: {error}" if key else str(error)])
                continue
            if events:
                found += [(row, one) for one in of_sensor(key, events, stamps[int(row)])]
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
