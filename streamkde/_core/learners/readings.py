"""Learning a batch of numbers, by the shortest way that its kind of forgetting allows."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.math import INFINITY, NAN, ceil, exp2, log2

from streamkde._core.base.c_types import Flag, Index, Input, Pointer
from streamkde._core.base.vectors import add_up, dot, start_of
from streamkde._core.estimates.estimate import Estimate
from streamkde._core.forgetting.ledger import Ledger
from streamkde._core.forgetting.memory import Memory
from streamkde._core.learners.learner import Learner
from streamkde._core.summaries.moments import Moments


@cython.cfunc
def learn_readings(
    learner: Learner, estimate: Estimate, values: Any, squares: float, weights: Any, times: Any
) -> None:
    """The values and their squares are as `measured_readings` gives them."""
    try:
        if weights is None and times is None:
            _learn_plain(learner, estimate, values, squares)
        else:
            _record_each(learner, values, weights, times)
    except BaseException:
        _recover(learner._memory, estimate)
        raise


@cython.cfunc
def _recover(memory: Memory, estimate: Estimate) -> None:
    """Ctrl-C strikes wherever Python code runs, even halfway through a step."""
    ledger: Ledger | None = memory.ledger
    if ledger is None:
        estimate.recount()
    else:
        # The window is then learned again.
        estimate.count, estimate.stale = ledger.size, True
    estimate.hurry()
    memory.settle(estimate)


@cython.cfunc
def _learn_plain(learner: Learner, estimate: Estimate, values: Any, squares: float) -> None:
    memory: Memory = learner._memory
    if not squares < INFINITY:
        present = values[~np.isnan(values)]
        memory.n_missing += len(values) - len(present)
        values = present
    if memory.ledger is None and memory.half_life and estimate.takes_gains():
        _record_fading(memory, estimate, _skip_faded(memory, estimate, values, squares))
        return
    if _is_whole_window(memory, estimate, len(values)):
        values = values[len(values) - memory.most :]
        memory.replace_window(estimate, cython.cast(Ledger, memory.ledger), values)
    elif memory.forgets or memory.recent is not None:
        _record_each(learner, _skip_outlived(learner, estimate, values), None, None)
        return
    batch: Input = values
    if batch.shape[0]:
        estimate.learn_many(start_of(batch, 0, batch.shape[0]), batch.shape[0])


@cython.cfunc
def _is_whole_window(memory: Memory, estimate: Estimate, n: Index) -> Flag:
    """Whether so many readings leave no trace of those before them."""
    if not 0 < memory.most <= n or memory.half_life:
        return False
    return estimate.schedule is None and estimate.is_order_free()


@cython.cfunc
def _skip_faded(memory: Memory, estimate: Estimate, values: Any, squares: float) -> Any:
    """Pass over the start of a long batch, as far as it weighs less than the end's rounding."""
    n: Index = len(values)
    if not (n > 64.0 * memory.half_life + 64.0 and squares < INFINITY):
        return values
    last: Index = cython.cast(cython.Py_ssize_t, min(max(memory.half_life, 2.0), 256.0))
    end: Moments = Moments()
    end.add_many(start_of(values, n - last, last), last)
    # What the start could add to the squares about the mean, over what the end has.
    ratio: float = 4.0 * (squares + n * end.mean * end.mean) / end.squares_in(1.0)
    kept: float = (50.0 + log2(max(ratio, 1.0))) * memory.half_life + last
    if not (kept < n and squares > 1e-200):
        return values
    skipped: Index = n - cython.cast(cython.Py_ssize_t, kept)
    memory.tick(estimate, skipped)
    estimate.count_faded(skipped)
    return values[skipped:]


@cython.cfunc
def _record_fading(memory: Memory, estimate: Estimate, values: Input) -> None:
    """Under a half-life of so many readings, the gains of a block rise by known ratios."""
    n: Index = values.shape[0]
    # Few half-lives to a block, so that no reading in it is lost in another's rounding.
    block: Index = cython.cast(cython.Py_ssize_t, max(min(4.0 * memory.half_life, 512, n), 1))
    ratios = cython.declare(cython.double[512])
    growth: float = exp2(1.0 / memory.half_life)
    i: Index
    for i in range(block):
        ratios[i] = ratios[i - 1] * growth if i % 16 else exp2((i + 1 - block) / memory.half_life)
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
def _skip_outlived(learner: Learner, estimate: Estimate, values: Any) -> Any:
    """Learn the start of a batch much longer than the window, and return only its end."""
    window: Index = learner._memory.most
    if not window or learner._memory.half_life or not estimate.is_order_free():
        return values
    if estimate.schedule is None or len(values) // 6 < window:
        return values
    _record_each(learner, values[: 2 * window], None, None)
    values = values[2 * window :]
    if estimate.total != window:
        return values
    # Whole turns of the schedule, so that the last refresh falls where it would have.
    interval: float = estimate.schedule.interval
    turn: Index = max(cython.cast(cython.Py_ssize_t, ceil(window * interval)), 1)
    return values[(len(values) - window - 2 * turn) // turn * turn :]


@cython.cfunc
def _record_each(learner: Learner, array: Any, weight_values: Any, time_values: Any) -> None:
    values: Input = array
    weights: Input = array if weight_values is None else weight_values
    times: Input = array if time_values is None else time_values
    ledger: Ledger | None = learner._memory.ledger
    if ledger is not None:
        ledger.reserve(min(ledger.size + values.shape[0], ledger.most))
    i: Index
    for i in range(values.shape[0]):
        learner._record(
            values[i],
            1.0 if weight_values is None else weights[i],
            NAN if time_values is None else times[i],
        )
        if i & 4095 == 0:
            PyErr_CheckSignals()
