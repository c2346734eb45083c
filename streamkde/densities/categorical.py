"""The probability mass of values of any kind."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, NoReturn, overload

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, log
from river.proba.base import DiscreteDistribution

from streamkde._core.base.c_types import Index
from streamkde._core.base.hints import (
    Count,
    Floats,
    Number,
    Time,
    Times,
    Weights,
)
from streamkde._core.base.inputs import draw_count, number, weight, weight_array
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.description import Traits
from streamkde._core.learners.learner import Learner
from streamkde._core.summaries.base import Summary
from streamkde._core.summaries.counts import Counts, category
from streamkde._display.notebook import as_html


@cython.cclass
class Discrete(Learner):
    _counts: Counts

    @cython.cfunc
    def _summary(self) -> Summary:
        return self._counts

    @cython.cfunc
    def _stage(self, value: Any) -> float:
        return NAN if value is None else self._counts.stage(value)

    def update(self, x: Hashable, w: Number = 1.0, t: Time = None) -> None:
        """Learn the value `x`, with weight `w`, seen at time `t`. None and NaN are missing."""
        value = category(x, "a value")
        self._record(self._stage(value), weight(w), self._time(t))

    def revert(self, x: Hashable, w: Number = 1.0) -> None:
        """Take out a value that was learned with this weight."""
        self._memory.revert(self._counts, self._stage(category(x, "a value")), weight(w))

    def update_many(self, xs: Iterable[Hashable], w: Weights = None, t: Times = None) -> None:
        """Learn a sequence of values. If any is refused, none is learned."""
        given = xs.to_pylist() if hasattr(xs, "to_pylist") else xs
        given = given.tolist() if hasattr(given, "tolist") else given
        values = [category(x, "a value") for x in given]
        weights = weight_array(w, len(values))
        times = None
        if self._memory.timed:
            times = self._times(t, np.array([value is not None for value in values], bool))
        i: Index
        if weights is None and not self._memory.forgets and self._memory.recent is None:
            self._memory.n_missing += self._counts.add_many(values)
            return
        for i in range(len(values)):
            self._record(
                self._stage(values[i]),
                1.0 if weights is None else weights[i],
                NAN if times is None else times[i],
            )

    @overload
    def pdf(self, x: Hashable) -> float: ...
    @overload
    def pdf(self, x: Iterable[Hashable]) -> Floats: ...
    def pdf(self, x: Hashable | Iterable[Hashable]) -> float | Floats:
        """The probability of a value, or of each in a list or an array."""
        if type(x).__hash__ is None and np.iterable(x):
            return np.array([self.pdf(value) for value in x])
        value = category(x, "a query")
        return NAN if value is None else self._counts.mass(value, len(self._counts.weights))

    @overload
    def __call__(self, x: Hashable) -> float: ...
    @overload
    def __call__(self, x: Iterable[Hashable]) -> Floats: ...
    def __call__(self, x: Hashable | Iterable[Hashable]) -> float | Floats:
        return self.pdf(x)

    @overload
    def log_pdf(self, x: Hashable) -> float: ...
    @overload
    def log_pdf(self, x: Iterable[Hashable]) -> Floats: ...
    def log_pdf(self, x: Hashable | Iterable[Hashable]) -> float | Floats:
        """The logarithm of the probability."""
        mass = self.pdf(x)
        if isinstance(mass, float):
            return log(mass)
        with np.errstate(divide="ignore"):
            return np.log(mass)

    @overload
    def sample(self, n: None = None) -> Any: ...
    @overload
    def sample(self, n: Count) -> list[Any]: ...
    def sample(self, n: Count | None = None) -> Any:
        """A random one of the remembered values, or a list of `n`."""
        draws = self._counts.draw(self._generator(), 1 if n is None else draw_count(n))
        return draws[0] if n is None else draws

    def modes(self) -> list[Any]:
        """The most frequent values: in ascending order, if they have one."""
        return self._counts.commonest()

    @property
    def probabilities(self) -> dict[Any, float]:
        """The probability of each remembered value."""
        return self._counts.by_value()

    @property
    def mode(self) -> Any:
        """The most frequent value, or None while nothing is remembered."""
        modes = self.modes()
        return modes[0] if modes else None


@cython.annotation_typing(False)
class Categorical(Discrete, DiscreteDistribution):
    """How often each value occurs, for values of any kind, such as "on" and "off".

    With n readings of K distinct values, a value's probability is (count + alpha) / (n + alpha K).

    Parameters
    ----------
    alpha
        A count added to every value. A value never seen gets that much too.
    window
        Remember only the last so many readings, or a span such as "24h".
    half_life
        Halve a reading's weight after so many more, or after a span.
    seed
        Makes the draws of `sample` repeatable.

    Examples
    --------
    >>> import streamkde as sk
    >>> states = sk.Categorical()
    >>> states.update_many(["on", "on", "off", None, "on"])
    >>> states.pdf("on"), states.mode, states.n_missing
    (0.75, 'on', 1)
    """

    _traits = Traits("density", "category", lacks=("cdf", "quantile"))
    _repr_html_ = as_html

    def __init__(
        self,
        alpha: float = 0.0,
        *,
        window: Window = None,
        half_life: HalfLife = None,
        seed: int | None = None,
    ) -> None:
        if not 0 <= number(alpha, "alpha") < INFINITY:
            raise ValueError(f"alpha must be 0 or more, not {alpha!r}")
        self.alpha = alpha
        self.window = window
        self.half_life = half_life
        self.seed = seed
        counts = Counts(float(alpha))
        core: Any = self
        core._counts = counts
        self._remember(window, half_life)

    def cdf(self, x: Hashable) -> NoReturn:
        """Not available: categories have no order."""
        raise NotImplementedError("categories have no order, and so no cdf or quantile: use pdf")

    quantile = cdf
