"""The peaks of a density of one variable."""

from __future__ import annotations

import heapq
import itertools
import math
from typing import Any

import numpy as np

# However many readings there are, a dip of less than this share is no valley.
SHALLOWEST_VALLEY = 0.05
FEWEST_TEETH = 4


def find_peaks(density: Any, estimate: Any, modes: Any) -> list[float]:
    """The modes that stand above the valleys beside them by more than chance."""
    modes = np.array(modes)
    if len(modes) < 2:
        return list(modes.tolist())
    period = estimate.period()
    ends = np.append(modes, modes[0] + period) if period else modes
    places = estimate.landmarks()
    places = np.union1d(
        np.append(places, places + period) if period else places, ends[1:] / 2 + ends[:-1] / 2
    )
    heights = estimate.heights(places)
    starts = np.searchsorted(places, ends)
    lowest = [a + np.argmin(heights[a : b + 1]) for a, b in itertools.pairwise(starts)]

    def measured(xs: Any) -> Any:
        """Each height, and its standard error."""
        found = estimate.heights(xs)
        # Two roots, since the quotient is in the square of the units, and could overflow.
        errors = np.sqrt(found) / np.sqrt([estimate.coverage(x) for x in xs.tolist()])
        return np.column_stack([found, errors])

    threshold = _threshold(len(modes))
    peaks = modes[_prominent(measured(modes), measured(places[lowest]), threshold)]
    return list(_without_teeth(density, peaks, estimate.count).tolist())


def _threshold(candidates: int) -> float:
    """In standard errors. The more humps there are, the higher the highest by chance."""
    return 1.5 + math.sqrt(2 * math.log(candidates + 2))


def _prominent(tops: Any, valleys: Any, threshold: float) -> list[int]:
    """Merge the least convincing top into its higher neighbour, until all convince.

    Valley i lies after top i. With as many valleys as tops, they go round in a circle.
    """
    n = len(tops)
    tops, valleys = tops.tolist(), dict(enumerate(valleys.tolist()))
    after = {i: (i + 1) % n for i in valleys}
    before = {j: i for i, j in after.items()}

    def doubt(i: int) -> tuple[float, int, int]:
        (top, error), (floor, floor_error) = min(tops[i], tops[after[i]]), valleys[i]
        rise = top * (1 - SHALLOWEST_VALLEY) - floor
        return rise / (math.hypot(error, floor_error) or math.inf), i, after[i]

    kept, queue = set(range(n)), [doubt(i) for i in valleys]
    heapq.heapify(queue)
    while queue and len(kept) > 1:
        score, left, right = found = heapq.heappop(queue)
        if after.get(left) != right or found != doubt(left):
            continue
        if score > threshold:
            break
        lost = left if tops[left] < tops[right] else right
        kept.remove(lost)
        earlier, later = before.pop(lost, None), after.pop(lost, None)
        if earlier is not None and later is not None:
            after[earlier], before[later] = later, earlier
            valleys[earlier] = min(valleys[earlier], valleys[lost])
            heapq.heappush(queue, doubt(earlier))
        elif earlier is not None:
            del after[earlier]
        elif later is not None:
            del before[later]
    return sorted(kept)


def _without_teeth(density: Any, peaks: Any, count: int) -> Any:
    """Narrow spikes at even steps are a sensor's rounding. Their outline has the peaks."""
    if len(peaks) < FEWEST_TEETH:
        return peaks
    gaps = np.diff(peaks)
    nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    step = np.median(nearest)
    near, around = (density.cdf(peaks + r) - density.cdf(peaks - r) for r in (step / 8, step / 2))
    teeth = (near > 0.7 * around) & (nearest < 1.25 * step)
    if teeth.sum() < max(FEWEST_TEETH, len(peaks) / 2):
        return peaks
    tops = np.column_stack([around, np.sqrt(around / count)])
    # Where teeth stand side by side, the lower one is the valley.
    floors = np.where(around[:-1] < around[1:], tops[:-1].T, tops[1:].T).T
    between = (density.cdf(peaks[1:] - step / 2) - density.cdf(peaks[:-1] + step / 2)) * step
    apart = gaps > 1.5 * step
    floors[apart, 0] = np.minimum(floors[apart, 0], between[apart] / (gaps[apart] - step))
    return peaks[_prominent(tops, floors, _threshold(len(peaks)))]
