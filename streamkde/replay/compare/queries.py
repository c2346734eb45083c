"""Measures of an estimator's answers, which densities of numbers and of rows share."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import signal

from streamkde.replay.findings import Checkpoint
from streamkde.replay.reference.one_variable import EXACT, OFF_LATTICE, Reference
from streamkde.replay.reference.sample import evenly
from streamkde.replay.streams import Floats, Indices

LEVELS = np.array([0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 0.999])
# How often one test may find fault with draws that are right.
FALSE_ALARM = 1e-12
# Below this share of the peak, a density is judged against the share and not against itself.
FAINT = 1e-6
# In the far tails, binning and faded readings move a log density by less than this share.
TAIL_TOLERANCE = 1e-2
# A mean lead in log density or log loss counts beyond so many standard errors.
STANDARD_ERRORS = 3
# So that one dreadful row, which swells the standard error, cannot excuse the others.
LARGEST_LEAD = 2.0


def relative(found: Any, expected: Any) -> Floats:
    """The differences as shares of the larger size, and 0 where the two are equal."""
    size = np.maximum(np.abs(found), np.abs(expected))
    return np.where(found == expected, 0.0, np.abs(found - expected) / size)


def log_gaps(found: Floats, expected: Floats) -> Floats:
    """Differences of logarithms: as they are near 0, and as shares far from it."""
    return np.where(found == expected, 0.0, np.abs(found - expected) / np.abs(expected).clip(1))


def outside(batch: Reference, x: Floats, levels: Floats) -> Floats:
    """How far the batch cdf is from passing each level within rounding of its x."""
    rounding = 8 * np.spacing(np.abs(x))
    misses = np.maximum(batch.cdf(x - rounding) - levels, levels - batch.cdf(x + rounding))
    return np.where(np.isfinite(x), misses, np.inf)


def measure_density(
    point: Checkpoint, found: Floats, expected: Floats, tolerance: float, spaced: int | None = None
) -> None:
    """The first `spaced` values are evenly spaced, and stand for the integral."""
    gaps = np.abs(found - expected)
    # An approximation promises its L1 distance only.
    point.measure("sup", gaps / (expected.max() or 1.0), EXACT if tolerance <= EXACT else None)
    point.measure("l1", gaps[:spaced].sum() / (expected[:spaced].sum() or 1.0), tolerance)


def proven_lead(leads: Floats) -> Floats:
    """The mean of each column, less what chance allows."""
    leads = leads.clip(-LARGEST_LEAD, LARGEST_LEAD)
    chance = STANDARD_ERRORS * leads.std(axis=0, ddof=1) / math.sqrt(len(leads))
    return np.asarray(leads.mean(axis=0) - chance)


def _views(draws: Floats, readings: Floats) -> list[Floats]:
    """Each feature; whether it is a reading as it came; and sums that show dependence. Sorted."""
    views = [np.sort(x) for x in draws.T]
    for x, known in zip(list(views), map(np.unique, readings.T), strict=True):
        repeats = int((np.searchsorted(x, known, "right") - np.searchsorted(x, known)).sum())
        views.append(np.repeat([0.0, 1.0], [len(x) - repeats, repeats]))
    if len(views) > 2:
        scores = ((draws - np.median(readings, axis=0)) / np.ptp(readings, axis=0)).T
        views += [np.sort(a + sign * b) for a, b in pairwise(scores) for sign in (-1, 1)]
    return views


def measure_draws(
    point: Checkpoint, runs: list[Floats], expected: Floats, readings: Floats, tolerance: float
) -> None:
    """Kolmogorov-Smirnov distances to the reference's draws, less what chance allows.

    Each array has a column for each feature. Chance is bounded as by Dvoretzky, Kiefer and
    Wolfowitz, which holds for any distribution.
    """
    theirs = _views(expected, readings)
    for run in runs:
        if not len(run) or not np.isfinite(run).all():
            point.measure("sample", np.inf, tolerance)
            continue
        chance = math.sqrt(math.log(4 / FALSE_ALARM) / 2) * (
            len(run) ** -0.5 + len(expected) ** -0.5
        )
        for ours, other in zip(_views(run, readings), theirs, strict=True):
            x = np.concatenate([evenly(ours, 256), evenly(other, 256)])
            one, two = (np.searchsorted(each, x, "right") / len(each) for each in (ours, other))
            point.measure("sample", np.abs(one - two).max() - chance, tolerance)


def _without_dip(heights: Floats, at: Indices) -> Floats:
    """For each two modes `at` these places: 0 if a dip parts them, or else how they differ."""
    left, right = heights[at[:-1]], heights[at[1:]]
    lower, lowest = np.minimum(left, right), np.minimum.reduceat(heights, at)[:-1]
    return np.where((lowest >= lower) & (lower > FAINT * heights.max()), relative(left, right), 0)


def around(pdf: Callable[[Floats], Floats], x: Floats, blur: Floats) -> Floats:
    """The density at each x, in the first line, and at steps within its `blur`."""
    steps = (0, -1, -0.4, 0.4, 1) if blur.any() else (0,)
    return np.array([pdf(x + step * blur) for step in steps])


def mode_misses(pdf: Callable[[Floats], Floats], modes: Floats, batch: Reference) -> float:
    """How far `modes` are from being all the local maxima.

    Among the reference's turning points, and places close to the modes, no peak may stand apart
    from a mode, and the density must dip between two modes. A miss is a share of the height at
    which it occurs.
    """
    places, period = batch.turning_points(), batch.period
    if not len(modes) or not np.isfinite(modes).all() or (np.diff(modes) <= 0).any():
        return math.inf
    ends = [min(places.min(), modes[0]), max(places.max(), modes[-1])]
    if period:
        modes = np.append(modes, modes[0] + period)
        places, ends = modes[0] + (places - modes[0]) % period, [modes[0], modes[-1]]
    marks = np.concatenate([ends[:1], modes, ends[1:]])
    x = np.unique(np.append(places, modes))
    suspects = np.flatnonzero(_without_dip(pdf(x), np.searchsorted(x, modes))) + 1
    chosen = np.union1d(evenly(np.arange(len(marks) - 1), 12), evenly(suspects, 1000))
    # Off any lattice: just where two closed steps meet, a density counts both.
    near = OFF_LATTICE * 0.5 ** np.arange(4, 20)
    parts = np.concatenate([near, (np.arange(24) + OFF_LATTICE) / 24, 1 - near])
    between = marks[chosen, None] + np.diff(marks)[chosen, None] * parts
    x = np.union1d(np.append(places, between), modes)
    near_each, at = around(pdf, x, batch.blur_at(x)), np.searchsorted(x, modes)
    heights, plain = near_each.max(axis=0), near_each[0]
    plain[at] = heights[at]
    # There is no mode where there is nothing.
    misses = [float((heights[at] <= 0).any())]
    if not (heights >= 0).all() or not 0 < (top := float(heights.max())) < math.inf:
        return math.inf
    heights = heights.clip(FAINT * top)
    # Behind a wall at each mode, with the mode's height on both sides, other peaks stand out.
    walls = np.column_stack([heights[at], np.full(len(at), 2 * top)]).ravel()
    walled = np.pad(np.insert(heights, np.repeat(at, 2), walls), 1)
    peaks = signal.find_peaks(walled, height=(2 * FAINT * top, top))[0]
    where = np.insert(x, np.repeat(at, 2), np.repeat(modes, 2))[peaks - 1]
    blur = batch.blur_at(where)
    lost = walled[peaks] - around(pdf, where, 2 * blur).min(axis=0) if blur.any() else 0.0
    misses += ((signal.peak_prominences(walled, peaks)[0] - lost) / walled[peaks]).tolist()
    if batch.dips_show:
        misses += _without_dip(plain, at)[chosen[(chosen > 0) & (chosen < len(modes))] - 1].tolist()
    return float(max(misses))
