"""Sensors that have stopped reporting, by the wall clock or by the stamps of the others."""

from dataclasses import astuple, dataclass
from statistics import median_low
from typing import Any

from streamkde.watch.events import Event, event

_GAPS_OF_PATIENCE = 5.0
_LEAST_PATIENCE_SECONDS = 5.0
_READINGS_TO_KNOW_THE_PACE = 5
# The longest gap fades slowly, so a sensor that reports in bursts is not silent between them.
_FADING = 0.999


@dataclass(slots=True)
class Pulse:
    latest: float  # the last stamp, or the listening time for a reading without one
    stamped: bool
    heard: float  # the listening time at the last reading
    count: int = 1
    gap: float = 0.0
    silent: bool = False
    swept_count: int = 0
    swept_latest: float | None = None
    missed: float = 0.0  # how far the others' stamps have moved on without it


class Silence:
    """`listened` is the seconds for which the feed has been open, over all runs."""

    def __init__(self, patience: float | None = None):
        self._patience = patience
        self.pulses: dict[str | None, Pulse] = {}
        self.listened = 0.0
        self._until_sweep = 0

    def state(self) -> dict[str, Any]:
        pulses = {key: astuple(pulse) for key, pulse in self.pulses.items()}
        return {"pulses": pulses, "listened": self.listened, "until_sweep": self._until_sweep}

    def restore(self, state: dict[str, Any]) -> None:
        self.pulses = {key: Pulse(*fields) for key, fields in state["pulses"].items()}
        self.listened, self._until_sweep = state["listened"], state["until_sweep"]

    def hear(self, key: str | None, stamp: float | None) -> list[Event]:
        """Note a reading. They must come in the feed's order."""
        now = self.listened if stamp is None else stamp
        pulse = self.pulses.get(key)
        if pulse is None or pulse.stamped is (stamp is None):
            self.pulses[key] = Pulse(now, stamp is not None, self.listened)
            return []
        events = []
        gap = now - pulse.latest
        pulse.gap *= _FADING
        if gap > pulse.gap or pulse.silent:
            limit = self._limit(pulse)
            if gap > limit and not pulse.silent:
                events.append(self._declare(key, pulse, limit))
            if pulse.silent:
                pulse.silent = False
                seconds = gap if gap > 0.0 else self.listened - pulse.heard
                events.append(event("resumed", key, stamp, seconds=round(seconds, 3)))
            # One outage must not pass for the sensor's pace.
            pulse.gap = max(pulse.gap, min(gap, limit))
        pulse.latest, pulse.heard = now, self.listened
        pulse.count += 1
        self._until_sweep -= 1
        if self._until_sweep <= 0:
            events += self._sweep()
        return events

    def check(self) -> list[Event]:
        """Those that have been unheard for too long, by the wall clock."""
        return [
            self._declare(key, pulse, self.listened - pulse.heard)
            for key, pulse in self.pulses.items()
            if not pulse.silent and self.listened - pulse.heard > self._limit(pulse)
        ]

    def _sweep(self) -> list[Event]:
        """Those that the stamps of the others have left behind, as in a backlog or an old log.

        Time is taken to move by the median step of the sensors heard, so clocks need not agree.
        """
        self._until_sweep = 2 * len(self.pulses) + 16
        steps, unheard = [], []
        for key, pulse in self.pulses.items():
            if pulse.count == pulse.swept_count:
                unheard.append((key, pulse))
                pulse.swept_latest = None
            elif pulse.stamped:
                if pulse.swept_latest is not None:
                    steps.append(pulse.latest - pulse.swept_latest)
                pulse.swept_count, pulse.swept_latest, pulse.missed = pulse.count, pulse.latest, 0.0
        step = max(median_low(steps), 0.0) if steps else 0.0
        events = []
        for key, pulse in unheard:
            pulse.missed += step
            if not pulse.silent and pulse.missed > self._limit(pulse):
                events.append(self._declare(key, pulse, pulse.missed))
        return events

    def _limit(self, pulse: Pulse) -> float:
        if self._patience is not None:
            return self._patience
        if pulse.count < _READINGS_TO_KNOW_THE_PACE:
            return float("inf")
        return max(_GAPS_OF_PATIENCE * pulse.gap, _LEAST_PATIENCE_SECONDS)

    def _declare(self, key: str | None, pulse: Pulse, seconds: float) -> Event:
        pulse.silent = True
        at = pulse.latest + seconds if pulse.stamped else None
        return event("silent", key, at, seconds=round(seconds, 3))
