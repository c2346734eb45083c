"""Alarms from a density, at the rate that was asked for."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Self

import cython
import numpy as np
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.math import NAN, exp, fabs, log, log1p
from river import base
from river.utils import dataframe

from streamkde._core.base.c_types import Flag, Index, Vector
from streamkde._core.base.exported import (
    State,
    floats,
)
from streamkde._core.base.hints import (
    Features,
    Frame,
    Number,
    Table,
    Time,
    Times,
    Weights,
)
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.base.vectors import widened
from streamkde._core.estimates.correlated import CorrelatedKernels
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.batches import FeatureLearner, RowBatch
from streamkde._core.learners.description import Traits
from streamkde._core.learners.learner import Learner
from streamkde._core.learners.multivariate import Multivariate
from streamkde._core.maths.kernels import kernel_named
from streamkde._core.summaries.row_summary import RowSummary
from streamkde.densities.independent import (
    Density,
    as_row_density,
    as_row_state,
    default_window,
    parts_of,
)
from streamkde.densities.multivariate_kde import MultivariateKDE
from streamkde.models.anomaly.gauges import is_isolated, tame, usual, yardstick
from streamkde.models.anomaly.ranks import RecentScores
from streamkde.models.anomaly.rate import checked_rate

# Readings of a feature before it takes part in scores.
WARM_UP = cython.declare(cython.Py_ssize_t, 8)
# A few wild rows that repeat are as dense as the fringe of the bulk, so theirs counts a hundredth.
ISOLATION = cython.declare(cython.double, log(100.0))


def _series_like(frame: Any, values: Any) -> Any:
    return dataframe.to_native_series(values, name=None, like=dataframe.into_frame(frame))


@cython.final
@cython.cclass
class WideKernels(CorrelatedKernels):
    """The default density. With more features, more ordinary rows lack close neighbours while
    faults that repeat have them, so the kernels widen until only distance from the bulk counts.
    """

    def __init__(self) -> None:
        super().__init__(kernel_named("gaussian"))

    @cython.cfunc
    def seeks_detail(self) -> Flag:
        return self.varying() <= 4

    @cython.cfunc
    def trust_in_correlations(self, features: float, rows: float) -> float:
        """Among many features some are sums of others, and their rounding must not rule scores."""
        trust: float = CorrelatedKernels.trust_in_correlations(self, features, rows)
        return trust if self.seeks_detail() else min(trust, 0.8)

    @cython.cfunc
    def has_floor(self) -> Flag:
        return False

    @cython.cfunc
    def widening(self, d: Index) -> float:
        return min(0.5 * (d + 1), 4.0)


@cython.cclass
class Detector(FeatureLearner):
    _scores: RecentScores
    _rate: float
    _seen: Vector  # readings of each feature, up to the warm-up
    _first_spreads: Vector  # these take the units out of scores, where the density does not

    def _export_learned(self) -> State:
        warm_up = {"seen": np.array(self._seen), "first_spreads": np.array(self._first_spreads)}
        return super()._export_learned() | {"detector": self._scores.export() | warm_up}

    def _restore_learned(self, state: State) -> None:
        super()._restore_learned(state)
        if "detector" in state:
            self._scores.restore(state["detector"])
            self._seen = floats(state["detector"]["seen"], None)
            self._first_spreads = floats(state["detector"]["first_spreads"], self._seen.shape[0])

    @cython.cfunc
    def _surprise(self) -> float:
        """Minus the log density of the staged row, on a footing common to rows with gaps."""
        rows: RowSummary = self._rows
        if rows.count == 0:
            return NAN
        offset: float = 0.0
        used: Index = 0
        held = None
        j: Index
        for j in range(len(rows.names)):
            shown: Flag = rows.row[j] == rows.row[j] and rows.readings_of(j) > 0
            if j >= self._seen.shape[0] or self._seen[j] < WARM_UP:
                if shown:
                    held = rows.pack() if held is None else held
                    rows.row[j] = NAN
                continue
            used += shown
            if rows.readings_of(j) == 0:
                continue
            length: float = yardstick(rows, j)
            unit: float = (rows.spread(j) or length) if length else self._first_spreads[j]
            if unit == unit:
                # A typical value stands in for a missing one: a normal's entropy.
                typical: float = 4.13 * max(rows.spread(j), length) if not shown else 1.0
                offset += log(typical / unit) if typical > 0.0 else 1.419
        if used:
            rows.ask(True)
            offset += ISOLATION * self._is_isolated()
        if held is not None:
            rows.unpack(held)
        return min(offset - rows.evidence[0], 1e300) if used else NAN

    @cython.cfunc
    def _is_isolated(self) -> Flag:
        """Under the default density: whether a value lies far off, in too few rows to be normal."""
        if type(self._rows) is not WideKernels:
            return False
        rows: WideKernels = cython.cast(WideKernels, self._rows)
        if not rows.seeks_detail():
            return False  # the kernels are so wide that distance already counts
        j: Index
        found: Flag = False
        for j in range(len(rows.names)):
            found = found or is_isolated(rows, j, self._rate)
        return found

    @cython.cfunc
    def _observes(self) -> Flag:
        return True

    @cython.cfunc
    def _observe(self, w: float) -> None:
        surprise: float = self._surprise()
        if surprise == surprise:
            self._scores.add(surprise, self._rows.staged())
        self._count_features(1.0)
        tame(self._rows)

    @cython.cfunc
    def _count_features(self, readings: float) -> None:
        rows: RowSummary = self._rows
        if self._seen.shape[0] < len(rows.names):
            self._first_spreads = widened(self._first_spreads, len(rows.names), NAN)
            self._seen = widened(self._seen, len(rows.names))
        j: Index
        for j in range(len(rows.names)):
            if rows.readings_of(j) == 0:
                self._seen[j], self._first_spreads[j] = 0.0, NAN
            if rows.row[j] == rows.row[j] and self._first_spreads[j] != self._first_spreads[j]:
                self._seen[j] += readings
                if self._seen[j] >= WARM_UP and rows.spread(j) > 0.0:
                    self._first_spreads[j] = rows.spread(j)

    @cython.cfunc
    def _score(self) -> float:
        surprise: float = self._surprise()
        if surprise != surprise or self._scores.size == 0:
            return 0.0
        excess: float = max(surprise - self._scores.median(), -700.0)
        return log1p(max(excess, 0.0) + log1p(exp(-fabs(excess))))

    @cython.cfunc
    def _p_value(self) -> float:
        surprise: float = self._surprise()
        if surprise != surprise:
            return 1.0
        # Scores that differ only by rounding are ties, which count against an alarm.
        by_rank: float = self._scores.share_from(surprise - 1e-9)
        if by_rank > 5.0 * self._rate:
            return by_rank
        # So are rows equal to this one, although the density has moved a little since.
        return max(by_rank, self._scores.share_of_rows(self._rows.staged()))

    @cython.cfunc
    def _merge(self, other: Learner) -> None:
        raise NotImplementedError(
            "detectors cannot be merged, since each ranks its own recent scores: "
            "merge densities, and use AnomalyDetector.from_fitted"
        )

    def learn_one(self, x: Features, w: Number = 1.0, t: Time = None) -> None:
        """Note the score of the row `x`, then learn it, with weight `w`, taken at time `t`."""
        self._learn(x, 0, w, t, True)

    def score_one(self, x: Features, t: Time = None) -> float:
        """How strange the row is: finite, higher is stranger, and 0 during the warm-up.

        It is log(1 + log(1 + r)), where r is how many times less dense the row is than usual.
        """
        self._rows.read(x, False)
        return self._score()

    def p_value_one(self, x: Features, t: Time = None) -> float:
        """The share of recent rows that were at least as strange when they came."""
        self._rows.read(x, False)
        return self._p_value()

    def is_anomaly_one(self, x: Features, t: Time = None) -> bool:
        """Whether the p-value is at most `false_alarm_rate`. That takes 1 / rate earlier scores."""
        self._rows.read(x, False)
        return self._p_value() <= self._rate

    def learn_many(self, X: Table, w: Weights = None, t: Times = None) -> None:
        """Learn the rows of a pandas or polars frame, with the same result as one by one."""
        batch: RowBatch = RowBatch(self._rows, X, None, True)
        self._learn_batch(batch, [0], np.zeros(batch.size, np.intc), w, t, True)

    @cython.cfunc
    def _each(self, X: Any, as_p_values: Flag) -> Any:
        batch: RowBatch = RowBatch(self._rows, X, None, False)
        answers: Vector = np.zeros(batch.size)
        start: Index
        i: Index
        for start in range(0, batch.size, batch.stride(self._rows)):
            for i in range(batch.load(self._rows, start)):
                batch.stage(self._rows, start, i)
                answers[start + i] = self._p_value() if as_p_values else self._score()
                PyErr_CheckSignals()
        return np.asarray(answers)

    def score_many(self, X: Frame) -> Any:
        """`score_one` for each row of a frame, as a series of the same kind. Nothing is learned."""
        return _series_like(X, self._each(X, False))

    def p_value_many(self, X: Frame) -> Any:
        """`p_value_one` for each row of a frame."""
        return _series_like(X, self._each(X, True))

    def is_anomaly_many(self, X: Frame) -> Any:
        """`is_anomaly_one` for each row of a frame."""
        return _series_like(X, self._each(X, True) <= self._rate)

    def explain_one(self, x: Features) -> dict[Any, dict[str, Any]]:
        """The features at fault, worst first, each with its `value`, `usual` range and `blame`.

        The usual range runs from the 1st to the 99th percentile; a categorical feature has none.
        Blame is the log density that the row would regain without the feature, or with an ordinary
        value of it. A row no stranger than nine in ten has no feature at fault.
        """
        rows: RowSummary = self._rows
        rows.read(x, False)
        if self._p_value() > max(0.1, self._rate):
            return {}
        whole = rows.pack()
        surprise: float = self._surprise()
        blames = {}
        j: Index
        for j in range(len(rows.names)):
            if whole[j + 1] is not None and rows.readings_of(j):
                # Left out, and at ordinary values: a spike can make leaving out look costly.
                others = []
                for stand_in in [NAN, *[usual(rows, j, q) for q in (0.25, 0.75)]]:
                    rows.row[j] = NAN if stand_in is None else stand_in
                    others.append(self._surprise())
                    rows.unpack(whole)
                blames[j] = surprise - min(
                    [s for s in others if s == s], default=self._scores.median()
                )
        worst: float = max(blames.values())
        faults = {}
        for j in sorted(blames, key=blames.__getitem__, reverse=True):
            low, high = usual(rows, j, 0.01), usual(rows, j, 0.99)
            value = whole[j + 1]
            outside = low is not None and low <= high and not low <= value <= high
            if blames[j] >= min(worst, 0.5 * worst) or (outside and blames[j] > 2.0):
                span = None if low is None else (low, high)
                faults[rows.names[j]] = {"value": value, "usual": span, "blame": blames[j]}
        return faults

    def _calibrate(self) -> None:
        rng: RandomNumbers = RandomNumbers(0)
        for _ in range(max(1000, round(5 / self._rate))):
            self._rows.read(self._rows.draw(rng), False)
            self._count_features(WARM_UP)
            self._observe(1.0)


@cython.annotation_typing(False)
class AnomalyDetector(Detector, base.AnomalyDetector):
    """Flags rows whose density is lower than that of nearly all recent rows.

    Each row's score is taken before it is learned, and a new one is ranked among the last 2,000
    (or 20 / `false_alarm_rate`), so the rate holds whatever the shape or units of the data.

    Parameters
    ----------
    density
        Any density; one of a single variable is taken for each feature apart. What it has learned
        is not copied: see `from_fitted`. The default is a joint KDE over the last 1,000 rows.
    false_alarm_rate
        The share of ordinary rows that `is_anomaly_one` flags, from 1e-4 to 0.5.
    window
        For the default density: the number of rows (1,000) or the span to remember.
    half_life
        For the default density: halve a row's weight after so many more, or after a span.

    Examples
    --------
    >>> import numpy as np
    >>> import streamkde as sk
    >>> detector = sk.AnomalyDetector()
    >>> for bar, celsius in np.random.default_rng(0).normal([5, 80], [0.1, 2], (500, 2)):
    ...     detector.learn_one({"bar": bar, "celsius": celsius})
    >>> detector.is_anomaly_one({"bar": 5.0, "celsius": 81})
    False
    >>> detector.is_anomaly_one({"bar": 5.0, "celsius": 95})
    True
    >>> list(detector.explain_one({"bar": 5.0, "celsius": 95}))
    ['celsius']
    """

    _traits = Traits("detector", "row")

    def __init__(
        self,
        density: Density | None = None,
        false_alarm_rate: float = 0.01,
        *,
        window: Window = "auto",
        half_life: HalfLife = None,
    ) -> None:
        self._rate = checked_rate(false_alarm_rate)
        if density is None:
            self._rows = WideKernels()
            self._remember(default_window(window), half_life)
        else:
            self._rows, forgetting = parts_of(density, window, half_life)
            self._remember(**forgetting)
        self._scores = RecentScores(max(2000, round(20 / self._rate)))
        self._seen = np.zeros(0)
        self._first_spreads = np.zeros(0)
        self.density = density
        self.false_alarm_rate = false_alarm_rate
        self.window = window
        self.half_life = half_life

    @classmethod
    def from_fitted(
        cls, density: Density, false_alarm_rate: float = 0.01, feature: Hashable = "value"
    ) -> Self:
        """A detector that starts from a copy of what a density has learned.

        Its recent scores start as those of draws from the density, so it can raise an alarm at
        once. `feature` names the variable of a density that has only one.
        """
        as_row_density(density)  # refuses what is no density
        detector = cls(density.clone(), false_alarm_rate)
        if not density.n_samples:
            return detector
        whole = isinstance(density, Multivariate)
        state = density._export() if whole else as_row_state(density, feature)
        if clock := state.get("clock"):
            clock |= {"held": [], "aside": []}
        detector._restore(state)
        detector._calibrate()
        return detector

    @property
    def fitted_density(self) -> Multivariate:
        """The density of rows that the detector holds: a live view, for queries only."""
        default = MultivariateKDE(**self._memory.policy().keywords())
        view = default if self.density is None else as_row_density(self.density)
        view._rows, view._memory, view._clock = self._rows, self._memory, self._clock
        return view

    def _particulars(self) -> dict[str, Any]:
        return super()._particulars() | {"mergeable": False}
