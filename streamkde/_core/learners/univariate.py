"""The methods that every density of one number shares."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

import cython
import numpy as np
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.math import INFINITY, NAN, ceil, exp2, fabs, log2

from streamkde._core.base.c_types import Flag, Index, Input, Pointer, Vector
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
from streamkde._core.base.vectors import add_up, all_within, dot, start_of
from streamkde._core.estimates.estimate import Estimate
from streamkde._core.forgetting.ledger import Ledger
from streamkde._core.forgetting.memory import Memory
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.description import offers
from streamkde._core.learners.learner import Learner
from streamkde._core.learners.peaks import find_peaks
from streamkde._core.learners.region import highest_region
from streamkde._core.summaries.base import Summary
from streamkde._core.summaries.moments import Moments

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
        learned.
        """
        estimate: Estimate = self._estimate
        memory: Memory = self._memory
        values, squares = measured_readings(xs, "a reading")
        weights = weight_array(w, len(values))
        times = self._times(t, ~np.isnan(values)) if memory.timed else None
        if estimate.restricted:
            values = self._accepted(values.copy())
        if weights is not None or times is not None:
            self._record_each(values, weights, times)
            return
        if not squares < INFINITY:
            memory.n_missing += len(values)
            values = values[~np.isnan(values)]
            memory.n_missing -= len(values)
        if (
            memory.ledger is None
            and memory.half_life
            and not memory.timed
            and estimate.takes_gains()
        ):
            self._record_fading(self._skip_faded(values, squares))
            return
        if self._is_whole_window(len(values)):
            values = values[len(values) - memory.most :]
            memory.replace_window(estimate, cython.cast(Ledger, memory.ledger), values)
        elif memory.forgets or memory.recent is not None:
            self._record_each(self._skip_outlived(values), None, None)
            return
        batch: Input = values
        if batch.shape[0]:
            estimate.learn_many(start_of(batch, 0, batch.shape[0]), batch.shape[0])

    @cython.cfunc
    def _is_whole_window(self, n: Index) -> Flag:
        """Whether so many readings leave no trace of those before them."""
        if not 0 < self._memory.most <= n or self._memory.half_life:
            return False
        return self._estimate.schedule is None and self._estimate.is_order_free()

    @cython.cfunc
    def _skip_faded(self, values: Any, squares: float) -> Any:
        """Pass over the start of a long batch, as far as it weighs less than the end's rounding."""
        memory: Memory = self._memory
        n: Index = len(values)
        if not (n > 64.0 * memory.half_life + 64.0 and squares < INFINITY):
            return values
        last: Index = cython.cast(cython.Py_ssize_t, min(max(memory.half_life, 2.0), 256.0))
        end: Moments = Moments()
        end.add_many(start_of(values, n - last, last), last)
        # What the start could add to the squares about the mean, over what the end has.
        ratio: float = 4.0 * (squares + n * end.mean * end.mean) / end.squares_in(1.0)
        kept: float = (54.0 + log2(max(ratio, 1.0))) * memory.half_life + last
        if not (kept < n and squares > 1e-200):
            return values
        skipped: Index = n - cython.cast(cython.Py_ssize_t, kept)
        memory.tick(self._estimate, skipped)
        self._estimate.count_faded(skipped)
        return values[skipped:]

    @cython.cfunc
    def _record_fading(self, values: Input) -> None:
        """Under a half-life of so many readings, the gains of a block rise by known ratios."""
        memory: Memory = self._memory
        estimate: Estimate = self._estimate
        n: Index = values.shape[0]
        # Few half-lives to a block, so that no reading in it is lost in another's rounding.
        block: Index = cython.cast(cython.Py_ssize_t, max(min(4.0 * memory.half_life, 512, n), 1))
        ratios = cython.declare(cython.double[512])
        i: Index
        for i in range(block):
            ratios[i] = exp2((i + 1 - block) / memory.half_life)
        total: float = 0.0
        squares: float = 0.0
        start: Index
        for start in range(0, n, block):
            size: Index = min(block, n - start)
            memory.tick(estimate, size)
            gain: float = memory.gain
            own: Pointer = ratios + (block - size)
            if start == 0 or size < block:
                total, squares = add_up(own, size), dot(own, own, size)
            estimate.tally_gained(size, gain * total, gain * gain * squares, gain)
            estimate.add_gained(start_of(values, start, size), own, size, gain)

    @cython.cfunc
    def _accepted(self, array: Any) -> Any:
        values: Vector = array
        i: Index
        for i in range(values.shape[0]):
            if values[i] == values[i]:
                values[i] = self._estimate.accept(values[i], "a reading")
        return array

    @cython.cfunc
    def _skip_outlived(self, values: Any) -> Any:
        """Learn the start of a batch much longer than the window, and return only its end."""
        estimate: Estimate = self._estimate
        window: Index = self._memory.most
        if not window or self._memory.half_life or not estimate.is_order_free():
            return values
        if estimate.schedule is None or len(values) // 6 < window:
            return values
        self._record_each(values[: 2 * window], None, None)
        values = values[2 * window :]
        if estimate.total != window:
            return values
        # Whole turns of the schedule, so that the last refresh falls where it would have.
        interval: float = estimate.schedule.interval
        turn: Index = max(cython.cast(cython.Py_ssize_t, ceil(window * interval)), 1)
        return values[(len(values) - window - 2 * turn) // turn * turn :]

    @cython.cfunc
    def _record_each(self, array: Any, weight_values: Any, time_values: Any) -> None:
        values: Input = array
        weights: Input = array if weight_values is None else weight_values
        times: Input = array if time_values is None else time_values
        ledger: Ledger | None = self._memory.ledger
        if ledger is not None:
            ledger.reserve(min(ledger.size + values.shape[0], ledger.most))
        i: Index
        for i in range(values.shape[0]):
            self._record(
                values[i],
                1.0 if weight_values is None else weights[i],
                NAN if time_values is None else times[i],
            )
            if i & 4095 == 0:
                PyErr_CheckSignals()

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
