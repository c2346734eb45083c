"""A change detector that says what changed."""

from __future__ import annotations

import functools
from typing import Any, Literal

import cython
import numpy as np
from cython.cimports.libc.math import log
from river import base

from streamkde._core.base.c_types import Flag, Index, Vector
from streamkde._core.base.exported import (
    State,
    export_fields,
    floats,
    require,
    restore_amounts,
    restore_fields,
)
from streamkde._core.base.hints import (
    Reading,
)
from streamkde._core.base.inputs import number, reading
from streamkde._core.base.state import Stateful
from streamkde._core.base.vectors import count_below, widened
from streamkde._core.learners.description import Traits
from streamkde.models.drift.reference import (
    autocorrelation_time,
    bin_edges,
    describe,
    far_limits,
    is_ramp,
    longest_run,
)

DriftKind = Literal["level", "spread", "shape", "stuck"]
# Recent readings are tested every STRIDE readings, at lengths that double up to LONGEST.
STRIDE = cython.declare(cython.const[cython.int], 32)
LONGEST = cython.declare(cython.const[cython.int], 512)
LENGTHS = 5
SMALLEST_REFERENCE = cython.declare(cython.const[cython.int], 128)
LARGEST_REFERENCE = cython.declare(cython.const[cython.int], 4096)
WARNING_RATIO = 50
PROGRESS = {
    "missing": "n_missing",
    "untested": "_untested",
    "equal_run": "_run",
    "drift": "_drift_detected",
    "warning": "_warning_detected",
}
REFERENCE = {
    "size": "_reference",
    "autocorrelation_time": "_dependence",
    "longest_equal_run": "_longest_run",
    "far_below": "_far_below",
    "far_above": "_far_above",
}


@functools.lru_cache(maxsize=1024)
def _critical_value(bins: int, rate: float) -> float:
    from scipy.special import chdtri

    return float(chdtri(max(bins - 1, 1), min(rate * STRIDE / LENGTHS, 0.5)))


@cython.cclass
class DriftTest(Stateful):
    _rate: float
    _readings: Vector  # the reference, and then the recent readings
    _size: Index
    _reference: Index
    _untested: Index

    _edges: Vector
    _expected: Vector  # the reference's count in each bin
    _dependence: float
    _alarm_level: float
    _warning_level: float
    _far_below: float
    _far_above: float
    _run: Index
    _longest_run: Index

    _drift_detected: Flag
    _warning_detected: Flag
    _finding: Any
    n_missing: Index

    def _reset(self) -> None:
        self._readings = np.zeros(2 * SMALLEST_REFERENCE)
        self._edges = np.zeros(1)
        self._expected = np.zeros(2)
        self._size = self._reference = self._untested = self._run = 0
        self._drift_detected = self._warning_detected = False

    def _export(self) -> State:
        state = export_fields(self, PROGRESS) | {"readings": np.array(self._readings)[: self._size]}
        state["finding"] = self._finding and list(self._finding)
        if self._reference:
            bins = {"edges": np.array(self._edges), "counts": np.array(self._expected)}
            state["reference"] = export_fields(self, REFERENCE) | bins
        return state

    def _restore(self, state: State) -> None:
        restore_amounts(self, PROGRESS, state)
        readings = floats(state["readings"], None)
        self._size = len(readings)
        self._readings = widened(readings, max(self._size, 2 * SMALLEST_REFERENCE))
        self._finding = state["finding"] and tuple(map(str, state["finding"]))
        if reference := state.get("reference"):
            restore_fields(self, REFERENCE, reference)
            require(0 < self._reference <= self._size, "the size of the reference")
            self._edges = floats(reference["edges"], None)
            self._expected = floats(reference["counts"], self._edges.shape[0] + 1)
            self._set_levels()

    @cython.cfunc
    def _set_levels(self) -> None:
        self._alarm_level = _critical_value(self._expected.shape[0], self._rate)
        self._warning_level = _critical_value(self._expected.shape[0], WARNING_RATIO * self._rate)

    def update(self, x: Reading) -> None:
        """Take a reading. After an alarm, the readings that follow become the new reference."""
        value: float = reading(x, "a reading")
        if self._drift_detected:
            self._reset()
        if value != value:
            self.n_missing += 1
            return
        if self._size == self._readings.shape[0]:
            self._readings = widened(self._readings, self._size + LONGEST)
        self._run = self._run + 1 if self._size and value == self._readings[self._size - 1] else 1
        self._readings[self._size] = value
        self._size += 1
        self._untested += 1
        if self._untested >= STRIDE:
            self._untested = 0
            if self._reference:
                self._test()
            if not self._drift_detected:
                self._extend_reference()

    @cython.cfunc
    def _extend_reference(self) -> None:
        """Readings join the reference once they have been tested, until it is large enough."""
        tested: Index = self._size - min(self._size // 3, LONGEST)
        if self._reference >= LARGEST_REFERENCE:
            if self._size >= self._reference + 2 * LONGEST:
                readings = np.asarray(self._readings)
                kept = readings[self._size - LONGEST : self._size]
                readings[self._reference : self._reference + LONGEST] = kept
                self._size = self._reference + LONGEST
        elif tested >= max(self._reference + self._reference // 4, SMALLEST_REFERENCE):
            reference = np.asarray(self._readings)[:tested]
            edges = bin_edges(reference)
            counts = np.bincount(np.searchsorted(edges, reference), minlength=len(edges) + 1)
            self._edges, self._expected, self._reference = edges, counts.astype(float), tested
            self._dependence = autocorrelation_time(reference)
            self._longest_run = longest_run(reference)
            if is_ramp(reference):
                # It would pass for a slow signal, and excuse any later change.
                self._drift_detected, self._warning_detected = True, False
                ends = f"from {reference[0]:.6g} to {reference[tested - 1]:.6g}"
                self._finding = "level", f"the level keeps moving, {ends}"
            self._far_below, self._far_above = far_limits(reference, self._dependence)
            self._set_levels()

    @cython.cfunc
    def _test(self) -> None:
        """A two-sample G-test at each length, deflated as the readings depend on one another."""
        bins: Index = min(self._expected.shape[0], self._edges.shape[0] + 1, 32)
        counts = cython.declare(cython.double[32])
        i: Index
        for i in range(bins):
            counts[i] = 0.0
        strongest: float = 0.0
        strongest_length: Index = 0
        counted: Index = 0
        while counted < min(self._size - self._reference, LONGEST):
            length: Index = min(max(2 * counted, STRIDE), self._size - self._reference, LONGEST)
            for i in range(self._size - length, self._size - counted):
                counts[
                    count_below(cython.address(self._edges[0]), bins - 1, self._readings[i])
                ] += 1
            counted = length
            statistic: float = 0.0
            for i in range(bins):
                share: float = (counts[i] + self._expected[i]) / (length + self._reference)
                if counts[i] > 0.0:
                    statistic += counts[i] * log(counts[i] / (length * share))
                if self._expected[i] > 0.0:
                    statistic += self._expected[i] * log(
                        self._expected[i] / (self._reference * share)
                    )
            # Williams's correction, for few readings a bin.
            statistic *= 2.0 / self._dependence / (1.0 + (bins + 1) / (6.0 * length))
            if statistic > strongest:
                strongest, strongest_length = statistic, length
        stuck: Flag = (
            self._run >= 24 + 6 * self._longest_run and 4 * self._longest_run < self._reference
        )
        self._drift_detected = stuck or self._has_escaped() or strongest > self._alarm_level
        self._warning_detected = strongest > self._warning_level and not self._drift_detected
        if self._drift_detected:
            readings = np.asarray(self._readings)[: self._size]
            length = STRIDE if self._has_escaped() else max(2 * strongest_length, self._run)
            recent = readings[max(self._size - length, self._reference) :]
            self._finding = describe(readings[: self._reference], recent, self._run)

    @cython.cfunc
    def _has_escaped(self) -> Flag:
        """Deciles cannot tell far from very far, which is all that a slow signal shows."""
        below: Index = 0
        above: Index = 0
        i: Index
        for i in range(self._size - STRIDE, self._size):
            below += self._readings[i] < self._far_below
            above += self._readings[i] > self._far_above
        return max(below, above) == STRIDE

    @property
    def drift_detected(self) -> bool:
        """Whether the last reading raised an alarm."""
        return self._drift_detected

    @property
    def warning_detected(self) -> bool:
        """Whether the evidence is strong, but not yet enough for an alarm."""
        return self._warning_detected

    @property
    def drift_kind(self) -> DriftKind | None:
        """What the last alarm found: "level", "spread", "shape" or "stuck". None before any."""
        kind: DriftKind | None = self._finding and self._finding[0]
        return kind

    def explain(self) -> str:
        """What the last alarm found, in a sentence."""
        return str(self._finding[1]) if self._finding else "no drift has been detected"


@cython.annotation_typing(False)
class DriftDetector(DriftTest, base.DriftAndWarningDetector):
    """Notices when the distribution of a stream of numbers changes, and says how.

    It compares the last 32 to 512 readings with a reference: the first 4,096 or so.
    The test counts readings between the reference's deciles, so units and outliers do not matter,
    and it allows for the reference's own autocorrelation. It starts after about 200 readings.

    Parameters
    ----------
    false_alarm_rate
        The most false alarms to expect for each reading of a signal that does not change.

    Examples
    --------
    >>> import numpy as np
    >>> import streamkde as sk
    >>> rng = np.random.default_rng(0)
    >>> detector = sk.DriftDetector()
    >>> for x in np.concatenate([rng.normal(20, 1, 2000), rng.normal(20, 3, 500)]):
    ...     detector.update(x)
    ...     if detector.drift_detected:
    ...         print(detector.drift_kind)
    spread
    """

    _traits = Traits("drift", "number")

    def __init__(self, false_alarm_rate: float = 1e-5) -> None:
        self._rate = number(false_alarm_rate, "false_alarm_rate")
        if not 1e-12 <= self._rate <= 0.01:
            raise ValueError(
                f"false_alarm_rate must be from 1e-12 to 0.01, not {false_alarm_rate!r}"
            )
        self.false_alarm_rate = false_alarm_rate
        self._reset()

    def _particulars(self) -> dict[str, Any]:
        return {}
