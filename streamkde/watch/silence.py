"""How long each sensor has gone unheard, by the wall clock or by the stamps of the others.

This looks at every row in the feed's order, which is why it is compiled.
"""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.libc.math import NAN

from streamkde._core.base.c_types import Flag, Index, Input, IntVector
from streamkde._core.base.exported import State, export_fields, restore_fields

# So many rows of one sensor in a row may be a block of an export that is sorted by sensor.
BLOCK = cython.declare(cython.Py_ssize_t, 8)
SAVED = {
    name: name for name in ("heard", "runs", "run", "since_sweep", "stamp", "swept_stamp", "missed")
}


@cython.final
@cython.cclass
class Hearing:
    heard: float  # the listening time at the last reading
    runs: Index  # of its rows, between those of others
    run: Index  # the length of the last
    since_sweep: Flag
    stamp: float
    swept_stamp: float
    missed: float  # how far the others' stamps have moved on without it

    def __init__(self, heard: float, runs: Index = 0) -> None:
        self.heard, self.runs, self.stamp, self.swept_stamp = heard, runs, NAN, NAN

    def export(self) -> State:
        return export_fields(self, SAVED)


@cython.final
@cython.cclass
class Silence:
    hearings: dict[Any, Hearing]
    listened: float  # the seconds for which the feed has been open, over all runs
    until_sweep: Index
    last: Hearing | None

    def __init__(self) -> None:
        self.hearings = {}

    def state(self) -> State:
        return {
            "hearings": {key: hearing.export() for key, hearing in self.hearings.items()},
            "last": [key for key, hearing in self.hearings.items() if hearing is self.last],
            "listened": self.listened,
            "until_sweep": self.until_sweep,
        }

    def restore(self, state: State) -> None:
        self.hearings = {key: Hearing(0.0) for key in state["hearings"]}
        for key, saved in state["hearings"].items():
            restore_fields(self.hearings[key], SAVED, saved)
        self.last = self.hearings[state["last"][0]] if state["last"] else None
        self.listened, self.until_sweep = state["listened"], state["until_sweep"]

    def expect(self, key: Any) -> None:
        self.hearings[key] = Hearing(self.listened)

    @property
    def present(self) -> float:
        """The stamp of the last row, or NaN."""
        return NAN if self.last is None else self.last.stamp

    def hear(self, keys: list[Any], codes: IntVector, stamps: Input, admit: Any) -> list[Any]:
        """Note some rows, of `keys[code]`. `admit(key, row)` is called at a stranger's first.

        It gives `(row, key, seconds)` for each sensor that the others had left behind by a row.
        """
        known: list[Any] = [self.hearings.get(key) for key in keys]
        behind: list[Any] = []
        row: Index
        for row in range(codes.shape[0]):
            found = known[codes[row]]
            if found is None:
                admit(keys[codes[row]], row)
                found = known[codes[row]] = self.hearings.get(keys[codes[row]], False)
            if found is False:
                continue
            hearing: Hearing = found
            if hearing is not self.last:
                self.last, hearing.runs, hearing.run = hearing, hearing.runs + 1, 0
            hearing.heard, hearing.stamp, hearing.since_sweep = self.listened, stamps[row], True
            hearing.run += 1
            self.until_sweep -= 1
            if self.until_sweep <= 0:
                self.sweep(row, behind)
        return behind

    def by_the_clock(self) -> dict[Any, float]:
        return {key: self.listened - hearing.heard for key, hearing in self.hearings.items()}

    @cython.cfunc
    def sweep(self, row: Index, behind: list[Any]) -> None:
        """Find those whom the stamps of the others have left, as in a backlog or an old log.

        Time is taken to move by the median step of the sensors heard, so clocks need not agree.
        """
        self.until_sweep = 2 * len(self.hearings) + 16
        steps: list[float] = []
        unheard: list[Any] = []
        long_runs: Index = 0
        hearing: Hearing
        for key, hearing in self.hearings.items():
            if not hearing.since_sweep:
                unheard.append(key)
                hearing.swept_stamp = NAN
                continue
            long_runs += hearing.run >= BLOCK
            if hearing.stamp == hearing.stamp:
                if hearing.swept_stamp == hearing.swept_stamp:
                    steps.append(hearing.stamp - hearing.swept_stamp)
                hearing.swept_stamp, hearing.missed = hearing.stamp, 0.0
            hearing.since_sweep = False
        if not (steps and unheard):
            return
        step: float = max(sorted(steps)[(len(steps) - 1) // 2], 0.0)
        in_blocks: Flag = 2 * long_runs >= len(self.hearings) - len(unheard)
        for key in unheard:
            hearing = self.hearings[key]
            # Where rows come in blocks, the others may only be going over the same times again.
            if not in_blocks or (hearing.runs > 1 and hearing.run < BLOCK):
                hearing.missed += step
                behind.append((row, key, hearing.missed))
