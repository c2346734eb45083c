"""The methods that every density of one number shares."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

import cython
import numpy as np
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.math import INFINITY, NAN, fabs

from streamkde._core.base.c_types import Flag, Index, Pointer, Vector
from streamkde._core.base.hints import (
    Count,
    Floats,
    Number,
    Reading,
    Readings,
    Time,
    Times,
    Weights,
)
from streamkde._core.base.inputs import (
    draw_count,
    measured_readings,
    number,
    number_array,
    reading,
    weight,
    weight_array,
)
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.base.vectors import all_within
from streamkde._core.estimates.estimate import Estimate
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.description import offers
from streamkde._core.learners.learner import Learner
from streamkde._core.learners.peaks import find_peaks
from streamkde._core.learners.readings import learn_readings
from streamkde._core.learners.region import highest_region
from streamkde._core.summaries.base import Summary

ndarray = np.ndarray
DOUBLE = np.dtype(np.float64)
BLOCK = cython.declare(cython.const[cython.int], 256)  # the most that an estimate answers at once
PDF = cython.declare(cython.const[cython.int], 0)
LOG_PDF = cython.declare(cython.const[cython.int], 1)
CDF = cython.declare(cython.const[cython.int], 2)
QUANTILE = cython.declare(cython.const[cython.int], 3)
NEIGHBOURHOOD = cython.declare(cython.const[cython.int], 4)
SF = cython.declare(cython.const[cython.int], 5)


@cython.cfunc
@cython.inline
def _answer(estimate: Estimate, query: Index, x: float) -> float:
    if query == QUANTILE:
        if x < 0.0 or x > 1.0:
            raise ValueError(f"a quantile's level must be from 0 to 1, not {x!r}")
        return estimate.quantile(x) if estimate.count and x == x else NAN
    if query == NEIGHBOURHOOD:
        return estimate.neighbourhood(x) if x == x else NAN
    if estimate.count and fabs(x) < INFINITY:
        if query == PDF:
            return estimate.pdf(x)
        if query == SF:
            return estimate.sf(x)
        return estimate.log_pdf(x) if query == LOG_PDF else estimate.cdf(x)
    if x != x:
        return NAN
    if query in (CDF, SF):
        return 1.0 if estimate.count and (x > 0.0) == (query == CDF) else 0.0
    return 0.0 if query == PDF else -INFINITY


@cython.cfunc
def _answer_block(estimate: Estimate, query: Index, xs: Pointer, n: Index) -> None:
    low: float = 0.0 if query == QUANTILE else -1.7e308
    high: float = 1.0 if query == QUANTILE else 1.7e308
    i: Index
    if not (estimate.count and all_within(xs, n, low, high)):
        for i in range(n):
            xs[i] = _answer(estimate, query, xs[i])
    elif query == PDF:
        estimate.pdf_many(xs, n)
    elif query == LOG_PDF:
        estimate.log_heights(xs, n)
    elif query == CDF:
        estimate.cdf_many(xs, n)
    elif query == SF:
        estimate.sf_many(xs, n)
    elif query == NEIGHBOURHOOD:
        estimate.neighbourhood_many(xs, n)
    else:
        estimate.quantile_many(xs, n)


@cython.cfunc
def _begin(estimate: Estimate, queries: Index) -> None:
    if estimate.count:
        estimate.ready(queries)
        estimate.share_work(queries > 2)


@cython.final
@cython.cclass
class Sharing:
    """For `with`: the many queries inside share their work."""

    estimate: Estimate

    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate

    def __enter__(self) -> None:
        _begin(self.estimate, BLOCK)

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        self.estimate.share_work(False)


@cython.cclass
class Univariate(Learner):
    _estimate: Estimate

    if TYPE_CHECKING:
        window: Window
        half_life: HalfLife
        seed: int | None

    def _start(self, estimate: Estimate, window: Any, half_life: Any, seed: Any) -> None:
        self._estimate = estimate
        self._remember(window, half_life)
        self.__dict__.update({"window": window, "half_life": half_life, "seed": seed})

    @cython.cfunc
    def _summary(self) -> Summary:
        return self._estimate

    @cython.cfunc
    def _take(self, x: float, w: float, t: float) -> None:
        self._memory.record(self._estimate, x, w, t)

    @cython.cfunc
    @cython.inline
    @cython.final
    def _reading(self, x: Any) -> float:
        value: float = reading(x, "a reading")
        if self._estimate.restricted and value == value:
            return self._estimate.accept(value, "a reading")
        return value

    def update(self, x: Reading, w: Number = 1.0, t: Time = None) -> None:
        """Learn the reading `x`, with weight `w`, taken at time `t`.

        None, NaN and infinities are counted in `n_missing`. Anything else that is no number
        raises, and changes nothing.
        """
        if self._clock is None:
            self._memory.record(self._estimate, self._reading(x), weight(w), NAN)
        else:
            self._record(self._reading(x), weight(w), self._time(t))

    def revert(self, x: Reading, w: Number = 1.0) -> None:
        """Take out a reading that was learned with this weight, as `river.utils.Rolling` does."""
        self._memory.revert(self._estimate, self._reading(x), weight(w))

    def update_many(self, xs: Readings, w: Weights = None, t: Times = None) -> None:
        """Learn a sequence of readings, with the same result as one `update` for each.

        `w` and `t` are one value for all, or one for each. If any value is refused, none is
        learned. If it is interrupted, as by Ctrl-C, the first so many are.
        """
        estimate: Estimate = self._estimate
        values, squares = measured_readings(xs, "a reading", estimate.keeps_readings())
        weights = weight_array(w, len(values))
        times = self._times(t, ~np.isnan(values)) if self._memory.timed else None
        if estimate.restricted:
            values = self._accepted(values.copy())
        learn_readings(self, estimate, values, squares, weights, times)

    @cython.cfunc
    def _accepted(self, array: Any) -> Any:
        values: Vector = array
        i: Index
        for i in range(values.shape[0]):
            if values[i] == values[i]:
                values[i] = self._estimate.accept(values[i], "a reading")
        return array

    @cython.cfunc
    @cython.inline
    @cython.final
    def _ask(self, query: Index, x: Any) -> float | Floats:
        estimate: Estimate = self._estimate
        if not isinstance(x, float):
            return self._ask_other(query, x)
        if estimate.schedule is not None and estimate.schedule.pending and estimate.count:
            estimate.ready(1)
        return _answer(estimate, query, x)

    @cython.cfunc
    def _ask_other(self, query: Index, x: Any) -> float | Floats:
        is_array: Flag = type(x) is ndarray and x.ndim > 0
        if not is_array and (type(x) is int or not np.iterable(x) or isinstance(x, (str, bytes))):
            return self._ask(query, number(x, "a query"))
        # The answers take the place of a copy of the queries.
        answers: Floats = np.array(
            x if is_array and x.dtype is DOUBLE else number_array(x, "a query"), order="C"
        )
        xs: Vector = answers if answers.ndim == 1 else answers.ravel()
        estimate: Estimate = self._estimate
        n: Index = xs.shape[0]
        start: Index
        _begin(estimate, n)
        try:
            for start in range(0, n, BLOCK):
                _answer_block(estimate, query, cython.address(xs[start]), min(BLOCK, n - start))
                PyErr_CheckSignals()
        finally:
            estimate.share_work(False)
        return answers

    @overload
    def pdf(self, x: Reading) -> float: ...
    @overload
    def pdf(self, x: Readings) -> Floats: ...
    def pdf(self, x: Reading | Readings) -> float | Floats:
        """The density at a number, or at each of an array. It is 0 while nothing is remembered."""
        return self._ask(PDF, x)

    @overload
    def __call__(self, x: Reading) -> float: ...
    @overload
    def __call__(self, x: Readings) -> Floats: ...
    def __call__(self, x: Reading | Readings) -> float | Floats:
        return self._ask(PDF, x)

    @overload
    def log_pdf(self, x: Reading) -> float: ...
    @overload
    def log_pdf(self, x: Readings) -> Floats: ...
    def log_pdf(self, x: Reading | Readings) -> float | Floats:
        """The logarithm of the density, which still ranks points where the density underflows."""
        return self._ask(LOG_PDF, x)

    @overload
    def cdf(self, x: Reading) -> float: ...
    @overload
    def cdf(self, x: Readings) -> Floats: ...
    def cdf(self, x: Reading | Readings) -> float | Floats:
        """The probability of a reading of at most `x`."""
        return self._ask(CDF, x)

    @overload
    def sf(self, x: Reading) -> float: ...
    @overload
    def sf(self, x: Readings) -> Floats: ...
    def sf(self, x: Reading | Readings) -> float | Floats:
        """The probability of a reading above `x`, accurate where `1 - cdf(x)` rounds to 0."""
        return self._ask(SF, x)

    @overload
    def quantile(self, q: Reading) -> float: ...
    @overload
    def quantile(self, q: Readings) -> Floats: ...
    def quantile(self, q: Reading | Readings) -> float | Floats:
        """The smallest x whose `cdf` reaches `q`. It is NaN while nothing is remembered."""
        return self._ask(QUANTILE, q)

    def _neighbourhood(self, x: Any) -> float | Floats:
        return self._ask(NEIGHBOURHOOD, x)

    def _chosen(self) -> Any:
        """The estimate, with its automatic settings up to date."""
        if self._estimate.count:
            self._estimate.ready(1)
        return self._estimate

    def _setting(self) -> Any:
        self._chosen()
        return self._estimate.setting()

    @overload
    def sample(self, n: None = None) -> float: ...
    @overload
    def sample(self, n: Count) -> Floats: ...
    def sample(self, n: Count | None = None) -> float | Floats:
        """A random draw, or an array of `n`."""
        rng: RandomNumbers = self._generator()
        estimate: Estimate = self._estimate
        if n is None:
            estimate.ready(1)
            return estimate.draw(rng)
        draws = np.empty(draw_count(n))
        out: Vector = draws
        estimate.ready(out.shape[0])
        start: Index
        for start in range(0, out.shape[0], BLOCK):
            estimate.draw_many(rng, cython.address(out[start]), min(BLOCK, out.shape[0] - start))
            PyErr_CheckSignals()
        return draws

    def modes(self) -> list[float]:
        """Where the density has its local maxima, in ascending order."""
        with Sharing(self._estimate):
            return self._estimate.modes() if self._estimate.count else []

    def peaks(self) -> list[float]:
        """The modes that stand above sampling noise, in ascending order."""
        with Sharing(self._estimate):
            modes = self._estimate.modes() if self._estimate.count else []
            return find_peaks(self, self._estimate, modes)

    def hdr(self, mass: Number) -> list[tuple[float, float]]:
        """The shortest region that holds the share `mass`, such as 0.95, as a list of intervals."""
        if not 0.0 < number(mass, "mass") < 1.0:
            raise ValueError(f"mass must be between 0 and 1, such as 0.95, not {mass!r}")
        if not offers(self, "hdr"):
            raise NotImplementedError("hdr needs a density whose integral is 1, such as a KDE")
        with Sharing(self._estimate):
            return highest_region(self._estimate, float(mass)) if self._estimate.count else []

    @property
    def mean(self) -> float:
        """The mean of the remembered readings, or NaN. With a period, their mean direction."""
        return float(self._estimate.mean_and_variance()[0]) if self._estimate.count else NAN

    @property
    def var(self) -> float:
        """Their sample variance (over n - 1). With a period, it is taken around the circle."""
        return float(self._estimate.mean_and_variance()[1]) if self._estimate.count else NAN

    @property
    def mode(self) -> float:
        """Where the density is highest. It is NaN while nothing is remembered."""
        with Sharing(self._estimate):
            return self._estimate.mode() if self._estimate.count else NAN
