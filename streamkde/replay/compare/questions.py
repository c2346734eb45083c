"""What people ask of one variable: its moments, peaks, likeliest region and distances.

The last three are judged by the estimator's own `pdf`, `cdf` and `modes`, which have been compared
with the batch ones by then.
"""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from streamkde._core.learners.distance import distance
from streamkde.densities.gaussian import Gaussian
from streamkde.densities.kde import KDE
from streamkde.replay.compare.subject import Subject
from streamkde.replay.findings import Checkpoint
from streamkde.replay.reference.one_variable import EXACT, Binned, Reference
from streamkde.replay.reference.remembering import Held
from streamkde.replay.reference.sample import centred
from streamkde.replay.streams import Floats

# Standard errors by which a hump must stand above a valley: to be a peak at all, and surely.
FAINT_PEAK, CLEAR_PEAK = 1.5, 10.0
REGION_TOLERANCE = 5e-3
DISTANCE_TOLERANCE = 2e-2
# A circle's moments come from its bins.
CIRCULAR_TOLERANCE = 1e-3
EVEN_LEVELS = (np.arange(1000) + 0.5) / 1000
TAIL_LEVELS = np.geomspace(1e-12, 0.02, 150)


def moment_miss(mean: Any, var: Any, x: Floats, choices: list[Held], floor: float) -> float:
    """How far the mean and sd are from the range of these choices', as a share of the sd.

    The sd counts as at least `floor` times the mean, or rounding would show.
    """
    moments = [centred(x[held.rows], held.shares) for held in choices]
    means = [anchor + offset for anchor, offset, _ in moments]
    sds = [
        m[2] / math.sqrt(held.variance_divisor) for m, held in zip(moments, choices, strict=True)
    ]
    # Past this, a variance is no double.
    pairs = [(mean, means), *[(np.sqrt(var), sds)] * (max(sds) < 1e150)]
    gap = np.max([abs(found - np.clip(found, min(ends), max(ends))) for found, ends in pairs])
    return float(gap and gap / (min(sds) + floor * min(map(abs, means))))


def measure_moments(point: Checkpoint, mean: Any, var: Any, x: Floats, held: Held) -> None:
    """An estimator may keep readings that have faded, or drop them."""
    choices = [held, held.unfaded()]
    tolerance = max(EXACT, 1e-14 / held.variance_divisor)
    point.measure("moments", moment_miss(mean, var, x, choices, 1e-4), tolerance)


def compare_moments(
    point: Checkpoint, subject: Subject, x: Floats, held: Held, period: float | None
) -> None:
    if not (subject.offers("mean") and subject.offers("var")):
        return
    mean, var = subject.model.mean, subject.model.var
    if not period:
        measure_moments(point, mean, var, x, held)
        return
    # As the mean of unit vectors, whose direction means little when it is short.
    radians = 2 * np.pi / period
    found = np.exp(1j * radians * mean - radians**2 * var / 2)
    point.measure(
        "moments",
        abs(found - held.shares @ np.exp(1j * radians * x[held.rows])),
        CIRCULAR_TOLERANCE,
    )


def _is_comb(subject: Subject, tops: Floats) -> bool:
    """Whether several are narrow spikes, of which `peaks` may give only the outline's."""
    if len(tops) < 4:
        return False
    gaps = np.diff(tops)
    step = np.median(np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps)))
    near, around = (
        subject.ask("cdf", tops + reach) - subject.ask("cdf", tops - reach)
        for reach in (step / 8, step / 2)
    )
    return bool(np.count_nonzero(near > 0.6 * around) > 2)


def compare_peaks(point: Checkpoint, subject: Subject, batch: Reference) -> None:
    """They are modes; a valley parts each from the next; and no clear hump lacks one."""
    modes, peaks = (np.array(subject.method(name)(), float) for name in ("modes", "peaks"))
    if not (len(peaks) and np.isin(peaks, modes).all() and (np.diff(peaks) > 0).all()):
        point.measure("peaks", math.inf, 0.0)
        return
    modes = np.unique(modes)
    between = modes[:-1, None] + np.diff(modes)[:, None] * (np.arange(8) + 0.618) / 8
    x = np.union1d(np.append(batch.turning_points(), between), modes)
    heights = subject.ask("pdf", x)
    errors = batch.noise(x, heights)

    def rise(top: int, other: int) -> float:
        """Of the first above the valley on the way to the other, in standard errors."""
        start, stop = sorted([top, other])
        floor = start + np.argmin(heights[start : stop + 1])
        dip = heights[top] - heights[floor]
        return float(dip and dip / np.hypot(errors[top], errors[floor]))

    at = np.searchsorted(x, peaks)
    faint = [min(rise(a, b), rise(b, a)) < FAINT_PEAK for a, b in pairwise(at)]
    point.measure("peaks", sum(faint), 0.0)
    if not errors.any():
        return
    errors = np.hypot(errors * math.sqrt(batch.excess_noise), 0.02 * heights)
    others = np.searchsorted(x, np.setdiff1d(modes, peaks))
    rises = np.zeros(len(others))
    for i, (top, side) in enumerate(zip(others, np.searchsorted(at, others), strict=True)):
        beside = at[max(side - 1, 0) : side + 1].tolist()
        # Around a circle, the way to a peak may also lead past the seam.
        if batch.period and side in (0, len(at)):
            beside.append(len(x) - 1 if side else 0)
        rises[i] = min(rise(top, other) for other in beside)
    if missed := np.count_nonzero(rises > CLEAR_PEAK):
        candidates = (np.union1d(peaks, x[others[rises > least]]) for least in (2, 3, 4, 5))
        if any(_is_comb(subject, tops) for tops in candidates):
            return
    point.measure("peaks", missed, 0.0)


def compare_region(point: Checkpoint, subject: Subject, mass: float) -> None:
    """`hdr` holds the mass, and no more than its lowest level forces; nothing outside is denser."""
    ends = np.array(subject.model.hdr(mass), float).ravel()
    if not len(ends) or len(ends) % 2 or not (np.diff(ends) >= 0).all():
        point.measure("hdr", math.inf, REGION_TOLERANCE)
        return
    lows, highs = ends[::2], ends[1::2]
    enclosed = np.sum(subject.ask("cdf", highs) - subject.ask("cdf", np.nextafter(lows, -np.inf)))
    x = subject.ask("quantile", EVEN_LEVELS)
    heights = subject.ask("pdf", x)
    inside = np.searchsorted(lows, x, "right") > np.searchsorted(highs, x)
    lowest = heights[inside].min(initial=np.inf) * (1 + 1e-3)
    forced = np.mean(inside & (heights <= lowest))
    denser = np.mean(~inside & (heights > lowest))
    point.measure("hdr", [mass - enclosed, enclosed - mass - forced, denser], REGION_TOLERANCE)


def _normal(centre: float, sd: float, period: float | None) -> tuple[Any, float, float]:
    """A normal density, and its centre and sd once they are rounded."""
    if period or not 1e-100 < sd < 1e100:
        wrapped = KDE(bandwidth=sd, period=period, exact=True)
        wrapped.update(centre)
        return wrapped, centre, sd
    normal = Gaussian()
    normal.update_many([centre - sd, centre, centre + sd])
    return normal, normal.mu, normal.sigma


def compare_distances(point: Checkpoint, subject: Subject, batch: Reference) -> None:
    """`distance` to a normal density that lies over the readings."""
    low, centre, high = batch.sample.value_at(np.array([0.1, 0.6, 0.9]))
    period = batch.period
    sd = period / 8 if period else max(high - low, 1e-6 * abs(centre)) or 1.0
    centre = centre % period if period else centre
    other, centre, sd = _normal(centre, sd, period)

    levels = np.concatenate([TAIL_LEVELS, EVEN_LEVELS, 1 - TAIL_LEVELS])
    marks = [subject.ask("quantile", levels), centre + sd * special.ndtri(levels)]
    marks += [batch.turning_points()] if subject.offers("hdr") else []
    jumps = np.append(batch.sample.value_at(EVEN_LEVELS[::4]), batch.masses)
    x = np.concatenate([*marks, jumps, np.nextafter(jumps, -np.inf)])
    x = np.unique(x % period if period else x)
    ours, theirs = subject.ask("cdf", x), special.ndtr((x - centre) / sd)
    if period:
        turns = period * np.arange(-2, 3)[:, None] - centre
        theirs = (special.ndtr((x + turns) / sd) - special.ndtr(turns / sd)).sum(axis=0)

    expected = {"ks": np.abs(ours - theirs).max()}
    if subject.offers("hdr"):
        p, q = (np.diff(cdf, prepend=0, append=1).clip(0) for cdf in (ours, theirs))
        expected |= {
            "l1": np.abs(p - q).sum(),
            "hellinger": max(1 - np.sqrt(p * q).sum(), 0) ** 0.5,
        }
    for kind, value in expected.items():
        point.measure(
            "distance", abs(distance(subject.model, other, kind) - value), DISTANCE_TOLERANCE
        )
    # Where rounding decides the edges of a far bin, it also decides how far its mass must move.
    if not period and not (isinstance(batch, Binned) and batch.quadrature() is None):
        # Both cdfs rise, which brackets their difference over each stretch.
        over, under = ours[:-1] - theirs[1:], theirs[:-1] - ours[1:]
        least, most = (
            np.maximum(over, under).clip(0) @ np.diff(x),
            -np.minimum(over, under) @ np.diff(x),
        )
        found = distance(subject.model, other, "wasserstein")
        point.measure("distance", abs(found / np.clip(found, least, most) - 1), DISTANCE_TOLERANCE)
