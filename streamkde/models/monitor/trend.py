"""Lasting change, however slowly it comes."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.libc.math import INFINITY

from streamkde._core.base.c_types import Flag, Index
from streamkde._core.base.state import Stateful
from streamkde.models.monitor.judge import Judge
from streamkde.models.monitor.packing import LineFormat

BLOCK_READINGS = cython.declare(cython.const[cython.int], 128)
FEWEST_BLOCKS = cython.declare(cython.const[cython.int], 6)
# A change is lasting once so many blocks in a row lie this many ranges beyond all the earlier ones.
LASTING_BLOCKS = cython.declare(cython.const[cython.int], 4)
BEYOND = cython.declare(cython.double, 1.5)

TREND_LINE = LineFormat("filled blocks beyond", "mean low high away_low away_high")


@cython.final
@cython.cclass
class Trend(Stateful):
    """The range of a signal's block means. It takes in an excursion only when that has ended."""

    mean: float
    filled: Index
    blocks: Index
    low: float
    high: float
    away_low: float
    away_high: float
    beyond: Index  # blocks in a row
    before: float  # what the last change was from
    after: float

    _transient = "before after"

    def __init__(self) -> None:
        self.low = self.away_low = INFINITY
        self.high = self.away_high = -INFINITY

    @cython.cfunc
    def take(self, x: float, least: float, block: float) -> Flag:
        """Whether this completes a lasting change, of at least this size."""
        self.filled += 1
        self.mean += x / self.filled - self.mean / self.filled
        if self.filled < block - 0.5:
            return False
        mean: float = self.mean
        self.mean, self.filled = 0.0, 0
        self.blocks += 1
        self.away_low, self.away_high = min(self.away_low, mean), max(self.away_high, mean)
        outside: float = max(self.low - mean, mean - self.high)
        far: Flag = outside > max(BEYOND * (self.high - self.low), least)
        self.beyond = self.beyond + 1 if far and self.blocks > FEWEST_BLOCKS else 0
        changed: Flag = self.beyond >= LASTING_BLOCKS
        if changed:
            self.before, self.after, self.beyond = 0.5 * self.low + 0.5 * self.high, mean, 0
        if changed or outside <= 0.0 or self.blocks <= FEWEST_BLOCKS:
            self.low, self.high = min(self.low, self.away_low), max(self.high, self.away_high)
        return changed


@cython.final
@cython.cclass
class Trends(Stateful):
    """Those that one column is watched for."""

    level: Trend
    spread: Trend
    turns: Trend  # of whole turns' means, which a cycle does not hide

    def __init__(self) -> None:
        self.level, self.spread, self.turns = Trend(), Trend(), Trend()

    def export(self) -> Any:
        return TREND_LINE.pack(self.level, self.spread, self.turns)

    def restore(self, table: Any) -> None:
        TREND_LINE.unpack(table, self.level, self.spread, self.turns)

    @cython.cfunc
    def take(self, judge: Judge) -> Any:
        """The kind of change that the reading just learned has shown to be lasting, if any."""
        kind = "stuck" if judge.steps.has_stuck() else None
        if judge.signal != judge.signal or judge.recent.level != judge.recent.level:
            return kind
        least: float = judge.least_move
        trend: Trend = self.spread
        if trend.take(judge.recent.roughness, 0.25 * least, BLOCK_READINGS) and trend.after > 0.0:
            kind = "spread"
        least += judge.steps.stepped_away()
        trend = self.level
        moved: Flag = trend.take(judge.recent.value, least, BLOCK_READINGS)
        if moved:
            self.turns = Trend()
        elif judge.timed and judge.turn_length >= BLOCK_READINGS:
            turns: Trend = self.turns
            least = max(least, judge.value.movement)
            if moved := turns.take(judge.recent.value, least, judge.turn_length):
                trend.before, trend.after = turns.before, turns.after
        wanted: Flag = (trend.after - trend.before) * judge.rule.direction >= 0.0
        return "level" if moved and wanted else kind
