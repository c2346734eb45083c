"""The default KDE's layout, judged by what it does for the readings and not by its rule."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from streamkde.replay.compare.queries import proven_lead, relative
from streamkde.replay.findings import Checkpoint
from streamkde.replay.reference import rules
from streamkde.replay.reference.local_widths import WarpedSum
from streamkde.replay.reference.one_variable import EXACT, DirectSum
from streamkde.replay.reference.sample import SortedReadings, evenly
from streamkde.replay.streams import Floats

# The cdf may stray this far from the readings' own, beyond the Kolmogorov-Smirnov limit.
CDF_MARGIN = 0.02
# The readings since the layout was chosen may add this: under forgetting, or else over √n.
FORGETTING_LAG, GROWING_LAG = 1 / 8, 0.5
HELD_OUT = 300
# In nats a reading. Repeated values may be drawn as narrow lumps, which costs the ones between.
FIT_MARGIN, TIED_FIT_MARGIN = 0.1, 0.25
# The widths at a fifth of the readings, or more, are at least this share of the best single one.
NARROWEST = 1 / 4
# `current_bandwidth` lies within these multiples of the widths at most of the readings.
BULK_FACTORS = np.array([1 / 3.5, 2])


def cdf_miss(cdf: Callable[[Floats], Floats], sample: SortedReadings, most: int) -> float:
    """How far a cdf is from the readings' own, midway between values, beyond chance."""
    middles = np.unique(sample.values[1:] / 2 + sample.values[:-1] / 2)
    # Between neighbouring doubles there is no middle.
    middles = np.setdiff1d(middles, sample.values)
    if not len(middles):
        return 0.0
    # By share as well as by rank, so that both sides of a heavy value are among them.
    heavy = np.searchsorted(middles, sample.value_at(np.linspace(0, 1, most // 3)))
    x = np.union1d(middles.take([heavy - 1, heavy], mode="clip"), evenly(middles, most // 3))
    return float(np.abs(cdf(x) - sample.cdf(x)).max() - 1.36 / math.sqrt(sample.n))


def on_domain(sample: SortedReadings, period: float | None) -> SortedReadings:
    return sample.regrouped(sample.values % period) if period else sample


def _left_out(batch: DirectSum, x: Floats, centres: Floats, own: Floats) -> Floats:
    """The density at each x, without the share `own` of a kernel at its centre."""
    itself = batch.kernel.pdf((x - batch.copies(centres)) / batch.bandwidth).sum(axis=0)
    return np.asarray((batch.pdf(x) - own * itself / batch.bandwidth) / (1 - own)).clip(0)


def _compare_fit(point: Checkpoint, batch: WarpedSum, lag: float) -> None:
    """Leave one out, against plain KDEs of the readings that are not in point masses."""
    sample, shares = batch.sample, batch.smoothed / batch.smooth_share
    repeats = (sample.repeats * batch.smoothed / sample.shares).clip(1)
    n = 1 / float(shares @ (shares / repeats))
    if n < 16 or len(shares) < 6:
        return
    rest = SortedReadings(sample.values, shares, repeats, n)
    tested = min(HELD_OUT, int(n))
    chosen = np.searchsorted(rest.running[1:-1], (np.arange(tested) + 0.5) / tested)
    x, own = batch.fold(sample.values[chosen]), (shares / repeats)[chosen]
    y = batch.line.image(x).clip(batch.sum.low, batch.sum.high)
    ours = _left_out(batch.sum, y, batch.centres[chosen], own) * batch.stretch(x)
    width, x = max(rules.bandwidth(rest, "silverman")), sample.values[chosen]
    tied = float(sample.shares @ (1 - 1 / sample.repeats))
    margin = FIT_MARGIN + TIED_FIT_MARGIN * tied + lag
    for plain in (DirectSum(rest, "gaussian", factor * width) for factor in (1, 3)):
        leads = np.nan_to_num(np.log(_left_out(plain, x, x, own) / ours))
        point.measure("fit", batch.smooth_share * proven_lead(leads), margin)


def compare_layout(
    point: Checkpoint,
    batch: WarpedSum,
    bandwidth: float,
    seen: Floats,
    forgets: bool,
    cdf: Callable[[Floats], Floats] | None = None,
) -> None:
    """`seen` has the forgotten readings too. `cdf` stands in for the batch one, which is slow."""
    sample = on_domain(batch.sample, batch.period)
    lag = FORGETTING_LAG if forgets else GROWING_LAG / math.sqrt(sample.n)
    stray = cdf_miss(cdf, sample, 1500) if cdf else cdf_miss(batch.cdf, sample, 45)
    point.measure("faithful", stray, CDF_MARGIN + lag)

    masses, seen = np.asarray(batch.layout["point_masses"]), batch.fold(seen)
    times = np.unique(seen[np.isin(seen, masses)], return_counts=True)[1]
    repeated = np.count_nonzero(times > 1) == len(masses)
    on_masses = np.isin(batch.layout["edges"], [*batch.domain, *masses]).all()
    point.measure("setting", not (repeated and on_masses), EXACT)

    # Repeated values may be drawn as lumps, which are narrower than the bulk and than any rule.
    low, high = 0.0, 3 * np.ptp(seen)
    if len(np.unique(seen)) >= 0.95 * len(seen) and len(sample.values) > 5:
        widths = batch.sum.bandwidth / batch.stretch(sample.value_at((np.arange(50) + 0.5) / 50))
        narrow, wide = np.quantile(widths, [0.1, 0.8])
        low, high = BULK_FACTORS * [narrow, wide]
        # A likelihood hardly minds noise, and so the best single width must tell.
        domain = rules.Domain(*batch.domain, bool(batch.period))
        single = min(rules.kernel_width(sample, "isj", batch.sum.name, domain))
        point.measure("setting", 1 - wide / (NARROWEST * single), EXACT)
    point.measure("setting", relative(bandwidth, np.clip(bandwidth, low, high)), EXACT)
    _compare_fit(point, batch, lag)
