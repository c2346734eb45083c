"""A density of one variable against its batch estimate."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from streamkde.replay import references, rules
from streamkde.replay.checking import Comparison, ask, measure_density, relative
from streamkde.replay.kernels import KERNELS
from streamkde.replay.references import EXACT, Neighbours, Reference
from streamkde.replay.remembering import Forgetting, Held, Timeline
from streamkde.replay.results import Checkpoint, Curves
from streamkde.replay.sample import Sample, evenly
from streamkde.replay.streams import Floats, Stream

# Each kind of estimator, by a member that only it has.
KINDS = {
    "current_bandwidth": "kde",
    "current_bin_width": "histogram",
    "current_epsilon": "ball",
    "current_k": "knn",
    "band": "ecdf",
    "sigma": "gaussian",
    "alpha": "categorical",
}
SETTINGS = {kind: member for member, kind in KINDS.items() if member.startswith("current_")}
# An automatic histogram keeps every value up to so many; then cells, which it may have to split.
EXACT_VALUES = 4096
SPLIT_CELLS_TOLERANCE = 2e-2
LEVELS = np.array([0.01, 0.25, 0.5, 0.75, 0.99])


def kind_of(density: Any) -> str:
    for member, kind in KINDS.items():
        if hasattr(density, member):
            return kind
    raise ValueError(
        f"there is no batch reference for {type(density).__name__}: "
        "name an estimator that it should equal, as in Check(mine, like=KDE())"
    )


def reference_for(like: Any, setting: Any, column: Floats, held: Held, sample: Sample) -> Reference:
    """The batch estimate at a setting, with the tolerance that the estimator promises."""
    match kind_of(like):
        case "gaussian":
            return references.Normal(sample, column, held)
        case "histogram":
            origin, smooth = getattr(like, "origin", 0.0), getattr(like, "smooth", 1)
            return references.Binned(sample, setting, origin, smooth)
        case "ball":
            return references.KernelSum(sample, "rectangular", setting)
        case "kde":
            kernel = getattr(like, "kernel", "gaussian")
            domain = getattr(like, "bounds", None), getattr(like, "period", None)
            summed = references.KernelSum(sample, kernel, setting, *domain)
            if not getattr(like, "exact", False):
                summed.tolerance = 2e-2 if kernel == "rectangular" else 1e-3
            return summed
        case "knn":
            return Neighbours(sample, setting * held.newest / held.total)
        case "categorical":
            return references.Masses(sample, like.alpha * held.newest / held.total)
    return references.Empirical(sample)


class Rule(NamedTuple):
    choose: Callable[[Sample], list[float]]
    turnover: float  # the share of the weight that may change between choices
    tolerance: float


def rule_of(like: Any) -> Rule | None:
    """The batch rule behind a setting that is automatic."""
    match kind_of(like):
        case "histogram" if getattr(like, "bin_width", 0) is None:
            return Rule(rules.bin_width, 1 / 8, 0.1)
        case "ball" if getattr(like, "epsilon", 0) is None:
            return Rule(rules.epsilon, 1 / 8, 0.1)
        case "knn" if getattr(like, "k", 0) is None:
            return Rule(rules.neighbours, 1 / 8, 0.02)
        case "kde" if isinstance(name := getattr(like, "bandwidth", 0), str):
            choose = partial(rules.bandwidth, rule=name)
            return Rule(choose, 1 / 8, 0.2) if name == "auto" else Rule(choose, 1 / 128, 0.02)
    return None


def _around(low: float, high: float, points: int) -> Floats:
    margin = 0.08 * (high - low) or 0.01 * (abs(low) or 1.0)
    return np.linspace(low - margin, high + margin, points)


class Column:
    """A column under one kind of forgetting, which its estimators share to sort it only once."""

    def __init__(self, name: Any, stream: Stream, forgetting: Forgetting) -> None:
        self.name, self.values = str(name), stream.columns[name]
        self.timeline = Timeline(stream, ~np.isnan(self.values), forgetting)
        self.remembered = lru_cache(maxsize=4)(self._remembered)

    @cached_property
    def levels(self) -> Floats:
        """The edges of the bands in which the density is followed over time."""
        readings = evenly(self.values[self.timeline.present], 10_000)
        return _around(*np.quantile(readings if len(readings) else [0.0], [0.002, 0.998]), 57)

    def _remembered(self, seen: int) -> tuple[Held, Sample | None]:
        held = self.timeline.held(seen).unfaded()
        return held, Sample.of(self.values, held) if len(held) else None


def fit_lattice(plain: Neighbours, x: Floats, found: Floats) -> Neighbours:
    """The tie rule that gives these densities, if they are not the plain formula's.

    Where most readings repeat, each value stands for a step. The step lags like any automatic
    setting, and is read off the best-centred ball: every other point must then agree with it.
    """
    radius, share, extent = plain.ball(x)
    best = np.argmin(2 * radius - extent)
    width = share[best] / found[best]
    steps = [step for step in (width - extent[best], 2 * radius[best] - width) if step > 0]
    options = [plain, *(Neighbours(plain.sample, plain.share, step) for step in steps)]
    misses = [relative(found, option.pdf(x)) for option in options]
    return options[np.argmin([np.nanmax(miss, initial=0.0) for miss in misses])]


class OneVariable(Comparison):
    def __init__(self, model: Any, like: Any, stream: Stream, column: Column) -> None:
        super().__init__(model, like, stream, column.timeline)
        self.column, self.kind, self.rule = column, kind_of(like), rule_of(like)

    def feed(self, rows: slice) -> None:
        values = self.column.values[rows]
        self.update(rows, values, values.tolist)

    def snapshot(self, seen: int) -> None:
        if self.kind in ("kde", "histogram", "gaussian") and hasattr(self.model, "cdf"):
            # Differences of the cdf, so that no narrow peak falls between two points.
            x = self.column.levels
            rows, _, heights = self.history or ([], x, np.empty((0, len(x) - 1)))
            shares = np.diff(ask(self.model, "cdf", x))
            self.history = [*rows, seen], x, np.vstack([heights, shares])

    def setting(self) -> Any:
        member = SETTINGS.get(self.kind)
        return member and getattr(self.model if hasattr(self.model, member) else self.like, member)

    def compare(self, point: Checkpoint, held: Held) -> None:
        unfaded, sample = self.column.remembered(point.rows)
        assert sample is not None
        # Sums that are not rebuilt from a window keep a faded spike, and so must the reference.
        if self.kind != "gaussian" or self.forgetting.windowed:
            held = unfaded
        point.setting = self.setting()
        reference = reference_for(self.like, point.setting, self.column.values, held, sample)
        seen = self.column.values[: point.rows][self.timeline.present[: point.rows]]
        if self.kind == "histogram" and self.rule and not self.forgetting.windowed:
            many = len(sample.values) > EXACT_VALUES or len(np.unique(seen)) > EXACT_VALUES
            reference.tolerance = SPLIT_CELLS_TOLERANCE if many else EXACT
        # Forgotten readings are where a stale count would show.
        readings = np.concatenate([evenly(sample.values, 24), evenly(seen, 24)])
        if reference.has_density:
            reference = self.compare_density(point, reference, readings)
        if self.kind != "categorical":
            dense = self.kind in ("kde", "ball")
            self.compare_cdf(point, reference, readings[::6] if dense else evenly(seen, 2000))
        if self.rule and len(sample.values) > 1:
            self.compare_setting(point, held, self.rule)
        if point.rows == len(self.stream):
            self.curves = self.draw(reference)

    def compare_density(self, point: Checkpoint, batch: Reference, readings: Floats) -> Reference:
        grid = batch.grid()
        x = np.concatenate([grid, readings])
        found = ask(self.model, "pdf", x)
        if isinstance(batch, Neighbours):
            if hasattr(self.model, "radius"):
                radii = ask(self.model, "radius", x)
                point.measure("radius", relative(radii, batch.radius(x)), EXACT)
            batch = fit_lattice(batch, x, found) if self.rule else batch
        expected = batch.pdf(x)
        defined = ~np.isnan(expected)
        if not defined.all():
            point.not_compared.append("the k-NN density where one repeated value fills the ball")
        if defined.any():
            spaced = int(defined[: len(grid)].sum())
            measure_density(point, found[defined], expected[defined], batch.tolerance, spaced)
        if quadrature := batch.quadrature():
            point.mass = float(ask(self.model, "pdf", quadrature.nodes).sum() * quadrature.step)
            point.measure("mass", abs(point.mass - 1), quadrature.error)
        return batch

    def compare_cdf(self, point: Checkpoint, batch: Reference, x: Floats) -> None:
        if hasattr(self.model, "cdf"):
            point.measure("cdf", np.abs(ask(self.model, "cdf", x) - batch.cdf(x)), batch.tolerance)
        if hasattr(self.model, "quantile"):
            # A quantile is right if the batch cdf passes its level within rounding of it.
            found = ask(self.model, "quantile", LEVELS)
            rounding = 8 * np.spacing(np.abs(found))
            misses = [batch.cdf(found - rounding) - LEVELS, LEVELS - batch.cdf(found + rounding)]
            point.measure("cdf", misses, batch.tolerance)

    def batch_settings(self, seen: int, rule: Rule) -> list[float]:
        held, sample = self.column.remembered(seen)
        if sample is None:
            return []
        if self.kind == "knn":
            return [k * held.unit / held.newest for k in rule.choose(sample)]
        kernel = getattr(self.like, "kernel", "gaussian")
        found = rule.choose(sample) if len(sample.values) > 1 else []
        return [value * KERNELS[kernel].canonical for value in found]

    def compare_setting(self, point: Checkpoint, held: Held, rule: Rule) -> None:
        """The setting must be the batch rule's, now or at a moment that it may still date from."""
        closed = getattr(self.like, "period", None) or getattr(self.like, "bounds", None)
        if closed:
            point.not_compared.append("the bandwidth rule, between bounds or on a circle")
            return
        assert point.setting is not None
        allowed = self.batch_settings(point.rows, rule)
        point.batch_setting = allowed[0]
        miss = float(relative(point.setting, np.array(allowed)).min())
        few = len(held) < 5000
        moments = self.timeline.lagging(point.rows, held, rule.turnover, 1000 if few else 24)
        # The far ends first: on a steady drift the setting lies between them.
        for moment in dict.fromkeys(moments[::-8] + moments):
            if miss <= rule.tolerance:
                break
            allowed += self.batch_settings(moment, rule)
            nearest = np.clip(point.setting, min(allowed), max(allowed))
            miss = float(relative(point.setting, nearest))
        point.measure("setting", miss, rule.tolerance)

    def draw(self, batch: Reference) -> Curves:
        low, high = batch.sample.value_at(np.array([0.002, 0.998]))
        x = _around(low, high, 241)
        if self.kind == "categorical":
            x = evenly(batch.sample.values, 241)
        if not batch.has_density:
            return Curves("cdf", self.column.name, x, ask(self.model, "cdf", x), batch.cdf(x))
        return Curves("density", self.column.name, x, ask(self.model, "pdf", x), batch.pdf(x))
