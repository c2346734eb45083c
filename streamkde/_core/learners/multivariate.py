"""The methods that every density of rows shares."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, overload

import cython
import numpy as np
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.math import INFINITY, exp

from streamkde._core.base.c_types import Flag, Index, Matrix
from streamkde._core.base.hints import (
    Count,
    FeatureRanges,
    Features,
    Floats,
    Number,
    Table,
    Time,
    Times,
    Weights,
)
from streamkde._core.base.inputs import checked_range, draw_count, weight, whole
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.batches import FeatureLearner, RowBatch
from streamkde._core.summaries.row_summary import RowSummary


@cython.cfunc
def is_one_row(x: Any) -> Flag:
    """A mapping or series of values, as against a frame, a dict of columns or a list of rows."""
    if type(x) is not dict and (not hasattr(x, "items") or getattr(x, "ndim", 1) != 1):
        return False
    for _, value in x.items():
        return type(value) is float or type(value).__hash__ is not None or not np.iterable(value)
    return True


@cython.cclass
class Multivariate(FeatureLearner):
    if TYPE_CHECKING:
        window: Window
        half_life: HalfLife
        seed: int | None

    def _start(self, rows: RowSummary, window: Any, half_life: Any, seed: Any) -> None:
        self._rows = rows
        self._remember(window, half_life)
        for name, value in (("window", window), ("half_life", half_life), ("seed", seed)):
            setattr(self, name, value)

    def update(self, x: Features, w: Number = 1.0, t: Time = None) -> None:
        """Learn the row `x`, a dict of features, with weight `w`, taken at time `t`.

        Features may be absent, new or in any order. Missing values are counted in `n_missing`.
        A value that is no number raises, and changes nothing.
        """
        self._learn(x, 0, w, t, True)

    def revert(self, x: Features, w: Number = 1.0) -> None:
        """Take out a row that was learned with this weight, as `river.utils.Rolling` does."""
        if self._rows.read(x, False):
            self._rows.group = 0
            self._memory.revert(self._rows, self._rows.staged(), weight(w))

    def update_many(self, xs: Table, w: Weights = None, t: Times = None) -> None:
        """Learn a frame, a dict of columns, a list of rows or a 2-D array, as row by row."""
        batch: RowBatch = RowBatch(self._rows, xs, getattr(self, "features", None), True)
        self._learn_batch(batch, [0], np.zeros(batch.size, np.intc), w, t, True)

    def _require_known(self, names: list[Any]) -> None:
        if names and self._rows.count and not any([name in self._rows.columns for name in names]):
            raise ValueError(
                f"the row has the features {names!r:.200}, "
                f"and the density knows only {self._rows.arrival!r:.200}"
            )

    def _require_any(self, row: Any) -> None:
        self._require_known([name for name, _ in row.items()])

    def _remembered(self) -> list[Any]:
        rows: RowSummary = self._rows
        return [name for name in rows.arrival if rows.readings_of(rows.columns[name])]

    def _others(self, names: Any) -> list[Any]:
        """The remembered features but for these, which must be among them."""
        remembered = self._remembered()
        if unknown := [name for name in names if name not in remembered]:
            raise ValueError(f"there is no feature {unknown[0]!r} among {remembered!r:.200}")
        return [name for name in remembered if name not in names]

    def given(self, values: Mapping[Any, Hashable]) -> Any:
        """The density of the other features, where these have these values.

        It is a density of one variable if one is left, and it does not follow later updates.
        """
        rest = self._others(values)
        rows: RowSummary = self._rows
        if rows.read(values, False) < len(values) or not values:
            raise ValueError(f"given needs a value for one feature or more, not {values!r:.200}")
        if not rest:
            raise ValueError("given leaves no feature: pdf has the density at a whole row")
        return self._given({name: rows.value(rows.columns[name]) for name in values}, rest)

    def _given(self, known: dict[Any, float], rest: list[Any]) -> Any:
        raise NotImplementedError

    def grid(self, over: FeatureRanges, points: Count = 256) -> tuple[Floats, Floats, Floats]:
        """`(xs, ys, density)` over two features, with `density[i, j]` at `(xs[i], ys[j])`.

        `over` is a list of their names, or a dict of `(low, high)` by name. Other features are
        left out.
        """
        names = [over] if isinstance(over, str) else list(over)
        if len(set(names)) != 2 or len(names) != 2:
            raise ValueError(f"over must name two features, not {names!r:.200}")
        self._others(names)
        if whole(points, "points", 4096) < 2:
            raise ValueError("points must be at least 2")
        ranges = over.values() if isinstance(over, Mapping) else self._extents(names)
        xs, ys = [np.linspace(*checked_range(ends), points) for ends in ranges]
        return xs, ys, self._heights(names, xs, ys)

    def _extents(self, names: list[Any]) -> list[tuple[float, float]]:
        lows, highs = self.quantile(5e-4), self.quantile(1 - 5e-4)
        if lacking := [name for name in names if name not in lows]:
            raise ValueError(f"feature {lacking[0]!r} is not numeric")
        first, last = self.quantile(0.02), self.quantile(0.98)
        extents = []
        for name in names:
            # A wild row must not leave all the others in one cell.
            reach = 10 * (last[name] - first[name]) or INFINITY
            low, high = max(lows[name], first[name] - reach), min(highs[name], last[name] + reach)
            margin = self._margin(name, low, high)
            extents.append((low - margin, high + margin))
        return extents

    def _margin(self, name: Any, low: float, high: float) -> float:
        """How far the density is worth following past these values of a feature."""
        return 0.25 * (high - low) or 0.01 * abs(low) or 1.0

    def _heights(self, names: list[Any], xs: Any, ys: Any) -> Any:
        mesh = {names[0]: np.repeat(xs, len(ys)), names[1]: np.tile(ys, len(xs))}
        return self.pdf(mesh).reshape(len(xs), len(ys))

    def _moments(self, which: int) -> dict[Any, float]:
        rows: RowSummary = self._rows
        found = {name: rows.mean_and_variance(rows.columns[name]) for name in self._remembered()}
        return {name: float(pair[which]) for name, pair in found.items() if pair is not None}

    @property
    def mean(self) -> dict[Any, float]:
        """Each numeric feature's mean over the remembered rows."""
        return self._moments(0)

    @property
    def var(self) -> dict[Any, float]:
        """Each numeric feature's sample variance (over n - 1)."""
        return self._moments(1)

    @overload
    def log_pdf(self, x: Features) -> float: ...
    @overload
    def log_pdf(self, x: Table) -> Floats: ...
    def log_pdf(self, x: Features | Table) -> float | Floats:
        """The log density at a row, or at each of a batch. Missing features are left out."""
        rows: RowSummary = self._rows
        if is_one_row(x):
            if rows.read(x, False) == 0:
                self._require_any(x)
            if rows.count == 0:
                return -INFINITY
            rows.ask(False)
            return rows.evidence[0]
        batch: RowBatch = RowBatch(rows, x, getattr(self, "features", None), False)
        if not batch.columns:
            self._require_known(batch.given)
        if rows.count == 0:
            return np.full(batch.size, -INFINITY)
        answers = np.empty(batch.size)
        lines = np.empty((1, batch.stride(rows)))
        out: Matrix = lines
        start: Index = 0
        while start < batch.size:
            n: Index = batch.weigh(rows, start, False, out)
            answers[start : start + n] = lines[0, :n]
            start += n
        return answers

    @overload
    def pdf(self, x: Features) -> float: ...
    @overload
    def pdf(self, x: Table) -> Floats: ...
    def pdf(self, x: Features | Table) -> float | Floats:
        """The density at a row, or at each of a batch. It is 0 while nothing is remembered."""
        logs = self.log_pdf(x)
        if type(logs) is float:
            return exp(logs)
        with np.errstate(over="ignore"):
            return np.exp(logs)

    @overload
    def __call__(self, x: Features) -> float: ...
    @overload
    def __call__(self, x: Table) -> Floats: ...
    def __call__(self, x: Features | Table) -> float | Floats:
        return self.pdf(x)

    def cdf(self, x: Features) -> float:
        """The probability that every feature is at most its value in the row."""
        if self._rows.read(x, False) == 0:
            self._require_any(x)
        return self._rows.cdf() if self._rows.count else 0.0

    @overload
    def sample(self, n: None = None) -> dict[Any, Any]: ...
    @overload
    def sample(self, n: Count) -> list[dict[Any, Any]]: ...
    def sample(self, n: Count | None = None) -> dict[Any, Any] | list[dict[Any, Any]]:
        """A random row, or a list of `n`."""
        rng: RandomNumbers = self._generator()
        draws = []
        for _ in range(1 if n is None else draw_count(n)):
            draws.append(self._rows.draw(rng))
            PyErr_CheckSignals()
        return draws[0] if n is None else draws

    @property
    def current_settings(self) -> dict[Any, Any]:
        """For a product of one-variable densities: each feature's bandwidth, width or k."""
        return self._rows.settings(0) if self._rows.count else {}

    @property
    def mode(self) -> dict[Any, Any]:
        """The row where the density is highest; for those that keep rows, the densest of them."""
        return self._rows.mode() if self._rows.count else {}

    def modes(self) -> NoReturn:
        """Not available: local maxima are found along one variable only."""
        raise NotImplementedError("modes() needs a density of one variable: use mode")
