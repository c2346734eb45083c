"""For each density of rows, the batch log density of every class at some queries."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from streamkde.replay.compare.comparison import NotComparable
from streamkde.replay.compare.kinds import (
    SPLIT_CELLS_TOLERANCE,
    has_local_widths,
    kind_of,
    reference_for,
    rule_of,
)
from streamkde.replay.reference import rows as row_references
from streamkde.replay.reference.kernels import KERNELS
from streamkde.replay.reference.local_widths import CLASS_POINT_WIDTH, WarpedSum
from streamkde.replay.reference.one_variable import (
    EXACT,
    Binned,
    Empirical,
    FittedNormal,
    Masses,
    Reference,
)
from streamkde.replay.reference.remembering import Held
from streamkde.replay.reference.sample import SortedReadings, centred, stand_in_width
from streamkde.replay.streams import Floats, Indices

# Where classes are compared, a density of 0 counts as this, less the distance to the readings.
LOG_ZERO = -700.0
# Each feature of a naive Bayes model adds its binning error, which is largest in the tails.
ERROR_GROWTH = 20

InUse = Callable[[int, int], Any]


def as_dicts(names: list[Any], x: Floats) -> list[dict[Any, float]]:
    return [dict(zip(names, row, strict=True)) for row in x.tolist()]


@dataclass
class Table:
    """The remembered rows, and the class of each among the `known` ones."""

    names: list[Any]
    x: Floats
    held: Held
    classes: Indices
    known: int
    drawn_from: float = 0.0  # the effective rows that these stand for, if they are a sample
    most_effective: float = np.inf  # for the rules
    text: list[int] = field(default_factory=list)  # the features that are categories
    counted: list[int] = field(default_factory=list)  # and those that are 0 where absent

    @property
    def n_for_rules(self) -> float:
        return min(self.drawn_from or self.held.effective_n, self.most_effective)

    @cached_property
    def members(self) -> dict[int, Indices]:
        """The rows of each class that has any."""
        return {int(c): np.flatnonzero(self.classes == c) for c in np.unique(self.classes)}

    @cached_property
    def varying(self) -> list[int]:
        return np.flatnonzero(np.fmax.reduce(self.x) > np.fmin.reduce(self.x)).tolist()

    @property
    def measured(self) -> list[int]:
        """The features that vary, and are plain numbers."""
        return sorted(set(self.varying) - {*self.text, *self.counted})

    @property
    def comparing(self) -> bool:
        return len(self.members) > 1

    @property
    def telling(self) -> list[int]:
        """The features that have a say: a constant one cannot tell classes apart."""
        shown = np.flatnonzero(~np.isnan(self.x).all(axis=0)).tolist()
        return sorted({*self.varying, *self.counted}) if self.comparing else shown

    def column(self, j: int, rows: Indices | None = None) -> tuple[Floats, Held]:
        """A feature's readings, in all rows or in some, with their weights."""
        rows = np.arange(len(self.x)) if rows is None else rows
        rows = rows[~np.isnan(self.x[rows, j])]
        return self.x[:, j], Held(rows, self.held.given[rows], self.held.decay[rows])

    def dicts(self, x: Floats, features: list[int]) -> list[dict[Any, float]]:
        return as_dicts([self.names[j] for j in features], x)

    def pooled_sd(self, j: int) -> float:
        x, held = self.column(j)
        return centred(x[held.rows], held.shares)[2]


class RowModel:
    """`features` are those that can be compared; `left_out` says why any others cannot."""

    tolerance = cdf_tolerance = EXACT

    def __init__(self, table: Table) -> None:
        self.table, self.features = table, table.telling
        self.left_out: list[str] = []

    def keep(self, is_kept: Callable[[int], Any], reason: str) -> None:
        kept = [j for j in self.features if is_kept(j)]
        if self.features and not kept:
            raise NotComparable(reason)
        self.left_out += [reason] * (len(kept) < len(self.features))
        self.features = kept

    def keep_complete(self) -> None:
        gaps = np.asarray(np.isnan(self.table.x).any(axis=0))
        gaps[self.table.text + self.table.counted] = False
        self.keep(lambda j: not gaps[j], "features with gaps, which a joint density fills in")

    def log_densities(self, queries: Floats, features: list[int]) -> Floats:
        """A line for each query, which holds just these features, and a column for each class."""
        found = np.full((len(queries), self.table.known), -np.inf)
        for group, rows in self.table.members.items():
            found[:, group] = self.of_class(group, rows, queries, features)
        return found

    def of_class(self, group: int, rows: Indices, queries: Floats, features: list[int]) -> Any:
        raise NotImplementedError

    # The rest is asked only of a density, whose table has one class.

    def marginal(self, j: int) -> Reference:
        """The distribution whose quantiles a feature has."""
        return Empirical(SortedReadings.of(*self.table.column(j)))

    def cdf(self, queries: Floats, features: list[int]) -> Floats | None:
        """None where the density has none."""
        raise NotImplementedError

    def draw(self, n: int, features: list[int], rng: np.random.Generator) -> Floats:
        raise NotImplementedError

    def particulars(self, query: Floats) -> dict[str, float]:
        """What the methods that only this kind has should say at a query."""
        return {}

    def pinned(self, j: int, rows: Indices, queries: Floats) -> Floats:
        """For a class with one value: a normal that each repeat narrows from the pooled spread."""
        x, held = self.table.column(j, rows)
        value = x[held.rows[0]]
        width = stand_in_width(value)
        if self.table.comparing:
            width = self.table.pooled_sd(j) / held.effective_n
        return np.asarray(stats.norm.logpdf(queries, value, width))


class Stored(RowModel):
    """A sum of kernels or a ball of neighbours. `widths` are by feature, or a matrix."""

    def __init__(self, table: Table, like: Any, widths: Any, scaled: bool) -> None:
        super().__init__(table)
        self.like, self.widths = like, widths
        self.counts_neighbours = kind_of(like) == "MultivariateKNNDensity"
        if not scaled:
            self.features = Table(table.names, table.x, table.held, table.classes * 0, 1).telling
        self.keep_complete()

    def offsets(self, x: Floats, features: list[int]) -> tuple[Floats, float]:
        """Differences in units of the widths, and the log of the volume of that unit."""
        names = [self.table.names[j] for j in features]
        if isinstance(self.widths, Mapping):
            widths = np.array([self.widths[name] for name in names], float)
            return x / widths, float(np.log(widths).sum())
        order = list(self.like.features or range(len(self.widths)))
        matrix = np.asarray(self.widths, float)[[order.index(name) for name in names]]
        if len(names) < len(order):
            # The estimator factors its features in sorted order.
            ranks = np.argsort(np.argsort(names))
            matrix = matrix[np.argsort(names)]
            matrix = np.linalg.cholesky(matrix @ matrix.T)[ranks]
        return np.linalg.solve(matrix, x.T).T, float(np.linalg.slogdet(matrix)[1])

    def of_class(self, group: int, rows: Indices, queries: Floats, features: list[int]) -> Any:
        like, x = self.like, self.table.x[rows][:, features]
        weights, found = self.table.held.weights[rows], []
        for query in queries:
            offsets, log_volume = self.offsets(x - query, features)
            if self.counts_neighbours:
                needed = self.needed(weights)
                log = row_references.log_neighbour_density(offsets, weights, needed)
            else:
                log = row_references.log_kernel_mean(offsets, weights, *kernel_of(like))
            found.append(log - log_volume)
        return found

    def log_densities(self, queries: Floats, features: list[int]) -> Floats:
        found = super().log_densities(queries, features)
        for i in np.flatnonzero(np.isneginf(found).all(axis=1) & self.table.comparing):
            # No kernel reaches the query: the classes rank by their nearest rows.
            offsets = self.offsets(self.table.x[:, features] - queries[i], features)[0]
            distances = np.linalg.norm(offsets, axis=1)
            for group, rows in self.table.members.items():
                found[i, group] = LOG_ZERO - distances[rows].min()
        return found

    def needed(self, weights: Floats) -> float:
        """The weight of k neighbours, among rows with these weights."""
        held, d = self.table.held, max(len(self.table.varying), 1)
        k = max(np.floor(0.5 * (weights.sum() / held.unit) ** (4 / (d + 4)) + 0.5), 3)
        return float(self.like.k * held.newest if self.like.k else k * held.unit)

    def cdf(self, queries: Floats, features: list[int]) -> Floats | None:
        x, (kernel, spherical) = self.table.x[:, features], kernel_of(self.like)
        if self.counts_neighbours:
            below = [x <= query for query in queries]
        elif isinstance(self.widths, Mapping) and not (spherical and len(features) > 1):
            below = [KERNELS[kernel].cdf(self.offsets(q - x, features)[0]) for q in queries]
        else:
            return None
        return np.asarray(np.prod(below, axis=2) @ self.table.held.shares)

    def draw(self, n: int, features: list[int], rng: np.random.Generator) -> Floats:
        table, (kernel, spherical) = self.table, kernel_of(self.like)
        x = table.x[:, features][rng.choice(len(table.x), n, p=table.held.shares)]
        if self.counts_neighbours:
            return x
        d, shape = len(table.telling), KERNELS[kernel]
        units = shape.draw(n, d, rng) if spherical else shape.draw(n * d, 1, rng).reshape(n, d)
        # Offsets in widths are a linear map of differences, and these go the other way.
        to_units = self.offsets(np.eye(len(features)), features)[0]
        return np.asarray(x + units[:, : len(features)] @ np.linalg.inv(to_units))

    def particulars(self, query: Floats) -> dict[str, float]:
        held = self.table.held
        offsets = self.offsets(self.table.x[:, self.features] - query, self.features)[0]
        distances = np.linalg.norm(offsets, axis=1)
        if self.counts_neighbours:
            needed = min(self.needed(held.weights), held.total)
            return {"radius": row_references.distance_holding(distances, held.weights, needed)}
        if kind_of(self.like) == "MultivariateEpsilonBall":
            return {"fraction": float(held.shares @ (distances <= 1 + 5e-13))}
        return {}


class Scaled(RowModel):
    """The remembered rows and each feature's unit, for the neighbours' vote."""

    def __init__(self, table: Table, widths: Mapping[Any, float]) -> None:
        super().__init__(table)
        self.scales = np.array([widths.get(name, np.nan) for name in table.names])
        self.keep_complete()

    def squares(self, query: Floats, features: list[int], scaled: bool) -> Floats:
        """The squared distance from a query, which holds just these features, to each row."""
        table, whole = self.table, np.full(len(self.scales), np.nan)
        whole[features] = query
        numbers = sorted(set(features) - {*table.text, *table.counted})
        offsets = (table.x[:, numbers] - whole[numbers]) / self.scales[numbers]
        return np.asarray(
            (offsets**2).sum(axis=1)
            + row_references.category_squares(table.x[:, table.text], whole[table.text])
            + row_references.count_squares(table.x[:, table.counted], whole[table.counted], scaled)
        )


def kernel_of(like: Any) -> tuple[str, bool]:
    """The kernel's name, and whether it is spherical. A ball is a flat spherical kernel."""
    if kind_of(like) == "MultivariateKDE":
        return like.kernel, like.form != "product"
    return "rectangular", True


class NormalRows(RowModel):
    # SciPy integrates a joint normal density to about a tenth of this.
    cdf_tolerance = 1e-4

    def __init__(self, table: Table, had_gaps: bool) -> None:
        super().__init__(table)
        self.keep_complete()
        # After gaps the estimator shrinks correlations sooner; otherwise rounding sets the limit.
        least, kept = 2e-3 if had_gaps else 1e-4, list[int]()
        for j in self.features:
            joints = (self.joint(rows, [*kept, j])[1] for rows in table.members.values())
            if all(np.linalg.eigvalsh(n.correlations).min(initial=1) > least for n in joints):
                kept.append(j)
        self.keep(kept.__contains__, "collinear features, whose correlations are shrunk")

    def joint(self, rows: Indices, features: list[int]) -> tuple[Any, row_references.JointNormal]:
        x = self.table.x[rows][:, features]
        varies = np.ptp(x, axis=0) > 0
        return varies, row_references.JointNormal(x[:, varies], self.table.held.take(rows))

    def of_class(self, group: int, rows: Indices, queries: Floats, features: list[int]) -> Any:
        varies, normal = self.joint(rows, features)
        fixed = [self.pinned(features[k], rows, queries[:, k]) for k in np.flatnonzero(~varies)]
        return normal.log_pdf(queries[:, varies]) + sum(fixed)

    def marginal(self, j: int) -> Reference:
        x, held = self.table.column(j)
        return FittedNormal(SortedReadings.of(x, held), x, held)

    def of_all(self, features: list[int]) -> row_references.JointNormal:
        return row_references.JointNormal(self.table.x[:, features], self.table.held)

    def cdf(self, queries: Floats, features: list[int]) -> Floats | None:
        return self.of_all(features).cdf(queries)

    def draw(self, n: int, features: list[int], rng: np.random.Generator) -> Floats:
        return self.of_all(features).draw(n, rng)


class Naive(RowModel):
    """The product of one-variable densities, at the width and layout of each class and feature."""

    def __init__(self, table: Table, parts: list[Any], setting: InUse, layout: InUse) -> None:
        super().__init__(table)
        self.parts, self.setting, self.layout = parts, setting, layout
        self.keep(self.is_in_every_class, "features that a class has never shown")
        self.keep(self.is_settled, "features with so many ties that the tie rules decide")

    def samples(self, j: int) -> list[SortedReadings | None]:
        columns = (self.table.column(j, rows) for rows in self.table.members.values())
        return [SortedReadings.of(x, held) if len(held) else None for x, held in columns]

    def is_in_every_class(self, j: int) -> bool:
        return all(len(self.table.column(j, rows)[1]) for rows in self.table.members.values())

    def is_settled(self, j: int) -> bool:
        """Whether it is certain which formula applies, although the estimator's choice lags."""
        kind = kind_of(self.parts[j])
        is_open = kind == "KNNDensity" or rule_of(self.parts[j])
        samples = [sample for sample in self.samples(j) if sample] if is_open else []
        if kind == "KNNDensity":
            return all((s.shares * (1 - 1 / s.repeats)).sum() < 0.3 for s in samples)
        nearly_stuck = [s.shares.max() > 0.8 and len(s.values) > 1 and s.n > 16 for s in samples]
        return kind == "EpsilonBall" or has_local_widths(self.parts[j]) or not any(nearly_stuck)

    def of_class(self, group: int, rows: Indices, queries: Floats, features: list[int]) -> Any:
        terms = [self.term(group, rows, x, j) for j, x in zip(features, queries.T, strict=True)]
        return sum(terms, np.zeros(len(queries)))

    def marginal(self, j: int) -> Reference:
        return self.part(0, j)

    def part(self, group: int, j: int) -> Reference:
        x, held = self.table.column(j, self.table.members[group])
        setting, layout = self.setting(group, j), self.layout(group, j)
        return reference_for(self.parts[j], setting, x, held, SortedReadings.of(x, held), layout)

    def cdf(self, queries: Floats, features: list[int]) -> Floats | None:
        if any(kind_of(self.parts[j]) == "Categorical" for j in features):
            return None
        each = [self.marginal(j).cdf(x) for j, x in zip(features, queries.T, strict=True)]
        return np.asarray(np.prod(each, axis=0))

    def draw(self, n: int, features: list[int], rng: np.random.Generator) -> Floats:
        return np.column_stack([rng.permutation(self.marginal(j).draw(n, rng)) for j in features])

    def term(self, group: int, rows: Indices, queries: Floats, j: int) -> Floats:
        like, (x, held) = self.parts[j], self.table.column(j, rows)
        kind, sample = kind_of(like), SortedReadings.of(x, held)
        has_own_width = kind in ("Gaussian", "KNNDensity") or rule_of(like)
        is_stuck = len(sample.values) == 1 and not self.layout(group, j)
        if is_stuck and has_own_width and self.table.comparing:
            return self.pinned(j, rows, queries)
        reference = self.part(group, j)
        if isinstance(reference, WarpedSum) and self.table.comparing:
            reference.point_width = CLASS_POINT_WIDTH
        if isinstance(reference, Masses):
            reference.kinds = len(np.unique(x[~np.isnan(x)]))
        if kind == "Histogram" and rule_of(like) and len(sample.values) > 2000:
            self.tolerance = max(self.tolerance, SPLIT_CELLS_TOLERANCE)
        if reference.tolerance > EXACT:
            self.tolerance = max(self.tolerance, ERROR_GROWTH * reference.tolerance)
        logs = reference.log_pdf(queries)
        if not self.table.comparing:
            return logs
        if kind == "Categorical":
            return np.maximum(logs, LOG_ZERO)
        spread, values = self.table.pooled_sd(j), sample.values
        if isinstance(reference, Binned) and like.bin_width:
            values = like.origin + like.bin_width * (reference.bin_of(values) + 0.5)
        distances = np.array([np.abs(values - query).min() for query in queries])
        return np.where(np.isneginf(logs), LOG_ZERO - distances / spread - np.log(spread), logs)
