"""The automatic settings, as a batch program would choose them from the whole sample.

Each rule returns its answer first, and then any others that it leaves open: the resolution of
irregular data is a matter of which gaps are looked at, and an equation may have several roots.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from streamkde.replay.reference.kernels import KERNELS
from streamkde.replay.reference.sample import SortedReadings, centred
from streamkde.replay.streams import Floats

# Terrell's bound: no density with a given sd asks for more than this times n^(-1/5).
OVERSMOOTHED = 1.144


class Domain(NamedTuple):
    """The ends at which a density is reflected, or which are joined into a circle."""

    low: float = -math.inf
    high: float = math.inf
    circular: bool = False


LINE = Domain()


def _sd(sample: SortedReadings) -> float:
    return centred(sample.values, sample.shares)[2] / math.sqrt(max(1 - 1 / sample.n, 0.5))


def _iqr(sample: SortedReadings) -> float:
    """Between quartiles that are interpolated as R's and NumPy's are."""
    rank, part = np.divmod(np.array([0.25, 0.75]) * (sample.n - 1), 1)
    below, above = (sample.value_at((rank + k) / sample.n) for k in (0.5, 1.5))
    return float(np.diff(below + part * (above - below))[0])


def _spread(sample: SortedReadings, normal_iqr: float = 1.349) -> float:
    return min(_sd(sample), _iqr(sample) / normal_iqr or math.inf)


def _tied(sample: SortedReadings) -> Floats:
    return sample.shares * (1 - 1 / sample.repeats)


def _gap_quantiles(sample: SortedReadings, levels: Floats) -> Floats:
    """Of the gaps between neighbouring values, each of which counts as its lighter end."""
    gaps, votes = np.diff(sample.values), np.minimum(sample.shares[1:], sample.shares[:-1])
    stride = len(gaps) // 4096 + 1
    return np.quantile(gaps[::stride], levels, weights=votes[::stride], method="inverted_cdf")


def resolutions(sample: SortedReadings) -> list[float]:
    """The median gap, and then the gaps near that."""
    levels = np.append(0.5, np.linspace(0.25, 0.75, 9))
    return list(dict.fromkeys(_gap_quantiles(sample, levels).tolist()))


def _levelled(sample: SortedReadings, least_share: float = 0.0) -> tuple[SortedReadings, float]:
    """With point masses cut to twice their neighbours; and the share that still repeats."""
    tied, one = _tied(sample), 1 / sample.n
    if not (towers := tied > max(least_share, one) * (1 + 1e-12)).any():
        return sample, float(tied.sum())
    padded = np.pad(sample.shares, 1)
    allowed = np.maximum(sample.shares - tied, 2 * (np.maximum(padded[:-2], padded[2:]) + one))
    shares = np.where(towers, np.minimum(sample.shares, allowed), sample.shares)
    left = float(shares.sum())
    still_tied = float((tied - sample.shares + shares).sum()) / left
    return replace(sample, shares=shares / left, n=max(sample.n * left, 1.0)), still_tied


def _on_lattice(
    width: float, sample: SortedReadings, tied: float, whole: Callable[[float], float]
) -> list[float]:
    """A width in whole steps where three readings in ten repeat, and either way near that."""
    rounded = [step * whole(width / step) for step in resolutions(sample)] if tied > 0.15 else []
    return [*rounded, width] if tied > 0.3 else [width, *rounded]


def bin_width(sample: SortedReadings) -> list[float]:
    """Freedman and Diaconis's rule."""
    sample, tied = _levelled(sample)
    width = 2 * (_iqr(sample) or 1.349 * _sd(sample)) * sample.n ** (-1 / 3)
    return _on_lattice(width, sample, tied, lambda steps: max(math.floor(steps + 0.5), 1))


def epsilon(sample: SortedReadings) -> list[float]:
    """The normal reference rule for the rectangular kernel."""
    sample, tied = _levelled(sample)
    width = 1.843 * _spread(sample) * sample.n**-0.2
    return _on_lattice(width, sample, tied, lambda steps: math.floor(steps) + 0.5)


def neighbours(sample: SortedReadings) -> list[float]:
    """In effective readings."""
    return [min(max(math.floor(0.5 * sample.n**0.8 + 0.5), 2), sample.n)]


class _Roughness:
    """Integrals of the squared derivatives of a Gaussian estimate, by Parseval's identity."""

    def __init__(
        self, sample: SortedReadings, step: float, widest_gap: float, domain: Domain
    ) -> None:
        # Readings this far apart do not interact, so an outlier need not stretch the grid.
        gaps = np.diff(sample.values, prepend=domain.low, append=domain.high).clip(max=widest_gap)
        places = np.cumsum(gaps) / step
        mirrored = domain != LINE and not domain.circular
        if domain == LINE or places[-1] > 2**16:
            size = fft.next_fast_len(min(int(places[-2]) + 2, 2**16), real=True) * (1 + mirrored)
        else:
            # A whole number of steps must go round the circle, or there and back.
            places *= (size := max(round(places[-1]), 2)) / places[-1]
            size *= 1 + mirrored
        places = places[:-1]
        node, part = np.divmod(places, 1)
        grid = np.bincount(node.astype(int) % size, sample.shares * (1 - part), size)
        grid += np.bincount((node.astype(int) + 1) % size, sample.shares * part, size)
        grid += mirrored * np.roll(grid[::-1], 1)
        self.frequencies = (2 * np.pi * fft.rfftfreq(size)) ** 2
        # The power of each derivative, up to the seventh.
        self.powers = [2 * np.abs(fft.rfft(grid)) ** 2 / size / (1 + mirrored)]
        for _ in range(7):
            self.powers.append(self.powers[-1] * self.frequencies)

    def __call__(self, order: int, variance: float) -> float:
        """Lengths are in grid steps. Linear binning has smoothed by a sixth of one already."""
        variance = max(variance - 1 / 6, variance / 2)
        felt = self.frequencies[: self.frequencies.searchsorted(60 / variance)]
        return max(float(np.exp(-variance * felt) @ self.powers[order][: len(felt)]), 1e-100)


def _sheather_jones(roughness: _Roughness, n: float, spread: float) -> Callable[[float], float]:
    def functional(order: int, pilot: float) -> float:
        return roughness(order, pilot**2 / 2) * n / max(n - 1, 1)

    second = functional(2, 1.24 * spread * n ** (-1 / 7))
    ratio = second / functional(3, 1.23 * spread * n ** (-1 / 9))
    return lambda h: functional(2, 1.357 * ratio ** (1 / 7) * h ** (5 / 7))


def _botev(roughness: _Roughness, n: float, spread: float) -> Callable[[float], float]:
    def curvature(h: float) -> float:
        found = roughness(7, h * h)
        for order in range(6, 1, -1):
            constant = (1 + 0.5 ** (order + 0.5)) / 3 * special.gamma(order + 0.5) * 2**order
            pilot = (constant * math.sqrt(2) / math.pi / (n * found)) ** (2 / (3 + 2 * order))
            found = roughness(order, pilot)
        return found

    return curvature


def _plug_in(sample: SortedReadings, rule: str, least: float, domain: Domain = LINE) -> list[float]:
    """The roots of h = (2 √π n R(f''))^(-1/5) from the smallest up, within the rule's limits."""
    spread = _spread(sample)
    most = OVERSMOOTHED * sample.n**-0.2 * min(_sd(sample), 2 * spread) * (4 if rule == "sj" else 1)
    # The bound rests on tails, which a closed domain does not have.
    most *= 2 if math.isfinite(domain.high - domain.low) else 1
    if least >= most:
        return [least]
    step, roots = spread / max(4 * math.sqrt(sample.n), 32), list[float]()
    for _ in range(12):
        roughness = _Roughness(sample, step, 8 * spread, domain)
        curvature = (_sheather_jones if rule == "sj" else _botev)(
            roughness, sample.n, spread / step
        )
        logs = np.linspace(math.log(max(least / step, 2)), math.log(max(most / step, 2)), 32)
        found = np.array([curvature(h) for h in np.exp(logs)])
        excess = -0.2 * np.log(2 * math.sqrt(math.pi) * sample.n * found) - logs
        falls = np.flatnonzero((excess[:-1] > 0) & (excess[1:] <= 0))
        exact = logs[falls] + (logs[1] - logs[0]) * excess[falls] / -np.diff(excess)[falls]
        ends = [exact, logs[:1][excess[:1] <= 0], logs[-1:][excess[-1:] > 0]]
        # Where the equation all but holds, binning decides whether there is a root.
        nearly = logs[np.abs(excess) < 0.01] if rule == "isj" else logs[:0]
        roots = (step * np.exp(np.concatenate([*ends, nearly]))).tolist() + roots
        if excess[0] > 0 or least >= 2 * step:
            break
        # The smallest root is below what this grid can show.
        most, spread, step = 4 * step, spread / 8 if rule == "isj" else spread, step / 8
    return roots


def _effective_sizes(sample: SortedReadings) -> list[float]:
    """Of tied readings: on a lattice by the noise in neighbouring counts, and else one a value.

    A lattice has half of its gaps alike. Near that line, either will do.
    """
    gaps = _gap_quantiles(sample, (np.arange(32) + 0.5) / 32)
    surely, likely, maybe = ((gaps[k:] < 1.05 * gaps[:-k]).any() for k in (22, 16, 10))
    noises = [np.sum(np.diff(sample.shares, 2) ** 2) / 6] * int(maybe)
    noises += [np.sum(sample.shares**2)] * int(not surely)
    noises = noises if likely else noises[::-1]
    return [1 / max(float(noise), 1 / sample.n) for noise in noises]


def _tolerable(sample: SortedReadings, h: float) -> float:
    """Widened until the L1 noise of a histogram that is as noisy is at most 0.7 n^(-1/5)."""
    rate = sample.n**-0.2
    ample = 0.5 * rate * _spread(sample)
    while h < ample:
        # Each bin starts at the first value past the last one's end.
        ends = np.searchsorted(sample.values, sample.values + 3.545 * h, "right").tolist()
        starts = [0]
        while ends[starts[-1]] < len(ends):
            starts.append(ends[starts[-1]])
        shares = np.add.reduceat(sample.shares, starts)
        excess = 0.8 * np.minimum(np.sqrt(shares / sample.n), shares).sum() / (0.7 * rate)
        if excess <= 1:
            break
        h = min(h * max(float(excess), 1.05), ample)
    return h


def _evenly_rounded(sample: SortedReadings) -> list[SortedReadings]:
    """If common values lie at a coarser step than the rest, the readings rounded to that step."""
    values, shares = sample.values, sample.shares
    common = np.flatnonzero(sample.repeats > 3)
    if _tied(sample).sum() < 0.3 or len(common) < 4:
        return []
    common = common[np.argsort(shares[common])[-500:]]
    apart = np.abs(values[common, None] - values)
    apart[apart == 0] = np.inf
    steps = np.where(4 * shares > shares[common, None], apart, np.inf).min(axis=1)
    skipping = (apart.min(axis=1) < steps) & np.isfinite(steps)
    if shares[common[skipping]].sum() < 0.15:
        return []
    common, steps = common[skipping], steps[skipping]
    step = np.quantile(steps, 0.5, weights=shares[common], method="inverted_cdf")
    origin = values[common[steps == step][-1]]
    return [sample.regrouped(origin + step * np.floor((values - origin) / step + 0.5))]


def _improved(sample: SortedReadings, floors: list[float], domain: Domain) -> list[float]:
    """The rule behind "isj"."""
    distinct = len(sample.values)
    most = (
        2
        * OVERSMOOTHED
        * _sd(sample)
        * min(sample.n, distinct if distinct > 16 else np.inf) ** -0.2
    )
    sample, tied = _levelled(sample)
    # Past 4,096 distinct values, bins no longer show which readings are tied.
    as_counted = tied < 0.11 or distinct > 4096
    sizes = (_effective_sizes(sample) if tied > 0.09 else []) + [sample.n] * as_counted
    # Among a few readings, rounding can decide on which side of a value a quartile falls.
    sizes += [n * nudge for n in sizes if n < 16.5 for nudge in (1 - 1e-9, 1 + 1e-9)]
    found: list[float] = []
    for each in (replace(sample, n=n) for n in sizes):
        few = [OVERSMOOTHED * _spread(each) * each.n**-0.2]
        roots = [] if each.n < 16.5 else _plug_in(each, "isj", min(floors), domain)
        found += [_tolerable(each, max(h, min(floors))) for h in roots] or few
    if distinct <= 5:
        # So few levels are states, which stay apart at the floor.
        found.append(0.0)
    return [min(h, most) for h in found]


def bandwidth(sample: SortedReadings, rule: str, domain: Domain = LINE) -> list[float]:
    """For a Gaussian kernel. Below the floor, a quantised sensor's lattice shows as a comb."""
    floors = [step * min(0.75, 0.15 * (len(sample.values) - 1)) for step in resolutions(sample)]
    if rule in ("silverman", "scott"):
        found = [(0.9 if rule == "silverman" else 1.06) * _spread(sample, 1.34) * sample.n**-0.2]
    elif rule == "sj":
        found = _plug_in(_levelled(sample, 0.1)[0], rule, min(floors))
    else:
        found = _improved(sample, floors, domain)
    return [max(h, floor) for floor in floors for h in found]


def _unrolled(sample: SortedReadings, period: float) -> SortedReadings:
    """The readings of a circle on a line, cut at their widest gap."""
    sample = sample.regrouped(sample.values % period)
    values = sample.values
    cut = values[np.argmax(np.diff(values, prepend=values[-1] - period))]
    return sample.regrouped(values + period * (values < cut))


def kernel_width(sample: SortedReadings, rule: str, kernel: str, domain: Domain) -> list[float]:
    """A KDE's bandwidth, for any kernel and domain."""
    if domain.circular:
        sample = _unrolled(sample, domain.high)
        domain = Domain(sample.values[0], sample.values[0] + domain.high, True)
    samples = [sample, *(_evenly_rounded(sample) if rule == "isj" else [])]
    found = [h for each in samples if len(each.values) > 1 for h in bandwidth(each, rule, domain)]
    return [h * KERNELS[kernel].canonical for h in found]
