"""Flagged readings, debounced into alarm episodes."""

from dataclasses import dataclass, field
from typing import Any

# An episode starts at 3 flagged readings out of 5: at a rate of 1%, once in 170,000 by chance.
FLAGS_TO_START = 3
READINGS_TO_START = 5
CALM_READINGS_TO_END = 20


@dataclass(slots=True)
class Episodes:
    """One sensor's episodes. Readings are known by their number."""

    recent: list[int] = field(default_factory=list)  # the last few flagged readings
    ends_at: int = 0  # or 0 outside an episode
    first: int = 0
    flagged: int = 0
    started: str | float = ""

    def starts_with(self, number: int, spike: bool) -> bool:
        """Whether flagging this reading would start an episode."""
        return not self.ends_at and (spike or len(self._run(number)) >= FLAGS_TO_START)

    def _run(self, number: int) -> list[int]:
        return [n for n in self.recent if n > number - READINGS_TO_START] + [number]

    def flag(self, number: int, spike: bool) -> bool:
        """Note a flagged reading, and say whether it starts an episode."""
        starts = self.starts_with(number, spike)
        self.recent = self._run(number)
        if starts:
            self.first, self.flagged = self.recent[0], len(self.recent) - 1
        if starts or self.ends_at:
            self.flagged += 1
            self.ends_at = number + CALM_READINGS_TO_END
        return starts

    def end(self) -> dict[str, Any]:
        self.ends_at = 0
        readings = self.recent[-1] - self.first + 1
        return {"started": self.started, "readings": readings, "flagged": self.flagged}


def is_spike(density: Any, values: dict[str, float]) -> bool:
    """Whether a value is so far outside its usual range that it needs no second reading.

    That is about six sigma for a normal signal, and more for one with heavy tails. Quantiles
    are used, not the density, so that one spike does not make the next look ordinary.
    """
    lows, highs = density.quantile(0.01), density.quantile(0.99)
    for name, value in values.items():
        if name not in lows or value != value:
            continue
        low, high = lows[name], highs[name]
        if max(low - value, value - high) <= 0.8 * (high - low):
            continue
        bulk = density.quantile(0.9)[name] - density.quantile(0.1)[name]
        margin = 0.8
        if bulk == high - low:
            # A coarse or constant signal: a rare step that was seen before is no spike.
            low, high = density.quantile(0.0)[name], density.quantile(1.0)[name]
        else:
            margin = min((high - low) / bulk - 1.0, 4.0) if bulk else 4.0
        if max(low - value, value - high) > margin * (high - low):
            return True
    return False
