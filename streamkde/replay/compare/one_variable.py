"""A density of one variable against its batch estimate."""

from __future__ import annotations

from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from streamkde._core.forgetting.policy import Forgetting
from streamkde._core.learners.description import is_a
from streamkde.replay.compare import kinds, lag, layout, questions
from streamkde.replay.compare.comparison import Comparison
from streamkde.replay.compare.kinds import rule_of
from streamkde.replay.compare.queries import (
    FAINT,
    LEVELS,
    TAIL_TOLERANCE,
    around,
    log_gaps,
    measure_density,
    measure_draws,
    mode_misses,
    outside,
    relative,
)
from streamkde.replay.findings import Checkpoint, Curves
from streamkde.replay.reference.local_widths import WarpedSum
from streamkde.replay.reference.one_variable import EXACT, Neighbours, Reference
from streamkde.replay.reference.remembering import Held, PossibleTimeline, Timelines
from streamkde.replay.reference.sample import SortedReadings, evenly
from streamkde.replay.streams import Floats, Stream

# An automatic histogram keeps so many values as they are, and then at most so many cells.
EXACT_VALUES = 4096
WHOLE_CELLS = 12_000


def _with_margins(low: float, high: float, points: int) -> Floats:
    margin = 0.08 * (high - low) or 0.01 * (abs(low) or 1.0)
    return np.linspace(low - margin, high + margin, points)


class SharedColumn:
    """A column under one kind of forgetting, which its estimators share to sort it only once."""

    def __init__(self, name: Any, stream: Stream, forgetting: Forgetting) -> None:
        self.name, self.values = str(name), stream.columns[name]
        self.timelines = Timelines(stream, ~np.isnan(self.values), forgetting)
        self.remembered = lru_cache(maxsize=4)(self._remembered)

    @cached_property
    def levels(self) -> Floats:
        """The edges of the bands in which the density is followed over time."""
        readings = evenly(self.values[self.timelines.present], 10_000)
        low, high = np.quantile(readings if len(readings) else [0.0], [0.002, 0.998])
        return _with_margins(low, high, 57)

    def _remembered(
        self, timeline: PossibleTimeline, seen: int
    ) -> tuple[Held, SortedReadings | None]:
        held = timeline.held(seen).unfaded()
        return held, SortedReadings.of(self.values, held) if len(held) else None


def fit_lattice(plain: Neighbours, x: Floats, found: Floats, seen: Floats) -> Neighbours:
    """The tie rule that gives these densities, if they are not the plain formula's.

    Where most readings repeat, each value stands for a step. The step lags like any automatic
    setting, and is read off the best-centred ball: every other point must then agree with it.
    """
    values = np.unique(seen)
    if not 1 < len(values) < len(seen):
        return plain
    radius, share, extent = plain.ball(x)
    best = np.argmin(2 * radius - extent)
    width = share[best] / found[best]
    steps = [
        step
        for step in (width - extent[best], 2 * radius[best] - width)
        if 0 < step <= np.ptp(values) * (1 + EXACT)
    ]
    options = [plain, *(Neighbours(plain.sample, plain.share, step) for step in steps)]
    misses = [relative(found, option.pdf(x)) for option in options]
    return options[np.argmin([np.nanmax(miss, initial=0.0) for miss in misses])]


class ColumnComparison(Comparison):
    is_merged = False  # from the slots of a cycle, which keep coarser cells

    def __init__(self, model: Any, like: Any, stream: Stream, column: SharedColumn) -> None:
        super().__init__(model, like, stream, column.timelines)
        self.column, self.kind, self.rule = column, kinds.kind_of(like), rule_of(like)
        self.widest, self.narrowing = 0.0, 1.0

    def feed(self, rows: slice) -> None:
        values = self.column.values[rows]
        self.update(rows, values, values.tolist)
        if self.kind == "Histogram" and self.rule and rows.stop > EXACT_VALUES // 2:
            self.widest = max(self.widest, width := self.setting())
            self.narrowing = min(self.narrowing, width / self.widest if width > 0 else 1.0)

    def snapshot(self, seen: int) -> None:
        if self.kind in ("KDE", "Histogram", "Gaussian") and self.subject.offers("cdf"):
            # Differences of the cdf, so that no narrow peak falls between two points.
            x = self.column.levels
            rows, _, heights = self.history or ([], x, np.empty((0, len(x) - 1)))
            shares = np.diff(self.subject.glance("cdf", x))
            self.history = [*rows, seen], x, np.vstack([heights, shares])

    def setting(self) -> Any:
        if self.rule:
            return self.subject.in_use(str(kinds.setting_member(self.like)))
        return kinds.given_setting(self.like)

    def has_whole_cells(self, seen: Floats, width: float) -> bool:
        """Whether an automatic histogram has had no cause to split old cells, or to join any."""
        if self.forgetting.windowed or len(values := np.unique(seen)) <= EXACT_VALUES:
            return True
        # Cells are 16 to 32 times as fine as the bins, which must be a whole number of them.
        steady = self.forgetting == Forgetting() and 8 * self.narrowing > 1
        return steady and int(np.count_nonzero(np.diff(values // (width / 32)))) < WHOLE_CELLS

    def compare(self, point: Checkpoint, held: Held) -> None:
        recall = partial(self.column.remembered, self.timeline)
        unfaded, sample = recall(point.rows)
        assert sample is not None
        if self.kind != "Categorical":
            period = getattr(self.like, "period", None)
            questions.compare_moments(point, self.subject, self.column.values, held, period)
        # Sums that are not rebuilt from a window keep a faded spike, and so must the reference.
        if self.kind != "Gaussian" or self.forgetting.windowed:
            held = unfaded
        point.setting = setting = self.setting()
        if setting is not None and not 0 < setting < np.inf:
            point.measure("setting", np.inf, EXACT)
            return
        chosen = kinds.has_local_widths(self.like) and kinds.layout_in(self.subject.exported())
        batch = kinds.reference_for(self.like, setting, self.column.values, held, sample, chosen)
        seen = self.column.values[: point.rows][self.timelines.present[: point.rows]]
        if self.kind == "Histogram" and self.rule and not self.has_whole_cells(seen, setting):
            batch.tolerance = kinds.SPLIT_CELLS_TOLERANCE
        if self.is_merged and self.kind in ("KDE", "Histogram"):
            batch.tolerance = max(batch.tolerance, kinds.SPLIT_CELLS_TOLERANCE)
        # Forgotten readings are where a stale count would show.
        most = max(2_000_000 // len(sample.values), 24) if self.kind == "KDE" else 20_000
        readings = np.concatenate([evenly(sample.values, 24), evenly(seen, min(most, 20_000))])
        if batch.has_density:
            batch = self.compare_density(point, batch, readings, seen)
            self.compare_tails(point, batch, seen)
            self.compare_modes(point, batch)
        self.compare_draws(point, batch)
        self.compare_particulars(point, batch, readings)
        if self.kind != "Categorical":
            x = evenly(sample.values, 8) if batch.is_summed else evenly(seen, 2000)
            self.compare_cdf(point, batch, np.append(x, evenly(batch.masses, 8)))
        if isinstance(batch, WarpedSum):
            forgets, cdf = self.forgetting != Forgetting(), partial(self.subject.ask, "cdf")
            layout.compare_layout(point, batch, setting, seen, forgets, cdf)
        else:
            point.batch_setting = lag.compare_setting(point, self.like, setting, recall)
            if kinds.has_local_widths(self.like) and is_a(self.model):
                point.measure("setting", lag.is_due_a_layout(point.rows, recall), None)
        if point.rows == len(self.stream):
            self.compare_questions(point, batch)
            self.curves = self.draw(batch)

    def compare_questions(self, point: Checkpoint, batch: Reference) -> None:
        """These are costly, and so are kept for the end. They rest on the other answers."""
        subject = self.subject
        self.allow(point)
        if self.kind == "Categorical" or not is_a(self.model) or point.exceeded:
            return
        needed = filter(subject.offers, ["pdf", "cdf", "quantile"])
        if any(np.shape(subject.in_bulk(query, LEVELS)) != LEVELS.shape for query in needed):
            point.leave_out("peaks, hdr and distance, which need answers to arrays")
            return
        if subject.offers("peaks"):
            questions.compare_peaks(point, subject, batch)
        if subject.offers("hdr"):
            questions.compare_region(point, subject, 0.8)
        questions.compare_distances(point, subject, batch)

    def compare_density(
        self, point: Checkpoint, batch: Reference, readings: Floats, seen: Floats
    ) -> Reference:
        grid = batch.grid()
        # A point mass would dwarf all else.
        x = np.concatenate([grid, np.setdiff1d(readings, batch.masses)])
        found = self.subject.ask("pdf", x)
        if isinstance(batch, Neighbours):
            if self.subject.offers("radius"):
                radii = self.subject.ask("radius", x)
                point.measure("radius", relative(radii, batch.radius(x)), EXACT)
            batch = fit_lattice(batch, x, found, seen) if self.rule else batch
        expected = batch.pdf(x)
        defined = ~np.isnan(expected)
        if not defined.all():
            point.leave_out(batch.undefined)
        if defined.any():
            spaced, stretch = int(defined[: len(grid)].sum()), batch.stretch(x)
            pair = (found / stretch)[defined], (expected / stretch)[defined]
            measure_density(point, *pair, batch.tolerance, spaced)
        if self.subject.offers("log_pdf"):
            heights = np.exp(self.subject.ask("log_pdf", x))
            floor = FAINT * np.nanmax(expected, initial=0.0) or np.inf
            gaps = np.where(heights == found, 0, np.abs(heights - found) / found.clip(floor))
            point.measure("log_pdf", gaps, FAINT)
        massed = self.compare_masses(point, batch) if isinstance(batch, WarpedSum) else 0.0
        if quadrature := batch.quadrature():
            heights = self.subject.ask("pdf", quadrature.nodes) / batch.stretch(quadrature.nodes)
            point.mass = massed + float(heights.sum() * quadrature.step)
            point.measure("mass", abs(point.mass - 1), quadrature.error)
        return batch

    def compare_masses(self, point: Checkpoint, batch: WarpedSum) -> float:
        """The point masses, as listed and in the density. Returns their total share."""
        listed = dict(self.model.point_masses)
        expected = dict(zip(batch.masses.tolist(), batch.mass_shares.tolist(), strict=True))
        gaps = [abs(listed.get(x, 0.0) - expected.get(x, 0.0)) for x in listed | expected]
        point.measure("cdf", gaps, batch.tolerance)
        if len(x := batch.masses[batch.mass_shares > FAINT]):
            found, logs = self.subject.ask("pdf", x), self.subject.ask("log_pdf", x)
            point.measure("l1", relative(found, batch.pdf(x)) @ [*map(expected.get, x)], None)
            point.measure("log_pdf", relative(np.exp(logs), found), FAINT)
        return float(sum(listed.values()))

    def compare_tails(self, point: Checkpoint, batch: Reference, seen: Floats) -> None:
        """Where the density underflows or ends, its logarithm must still be right."""
        if not self.subject.offers("log_pdf") or (self.kind == "KDE" and self.like.period):
            return
        ends = np.array([seen.min(), seen.max()])
        ranges = np.outer([1000, batch.ranges_out], [-1, 1])
        x = np.unique(ends + np.ptp(np.append(batch.grid(), ends)) * ranges)
        expected = batch.log_pdf(x)
        known = ~np.isnan(expected) & np.isfinite(x)
        gaps = log_gaps(self.subject.ask("log_pdf", x[known]), expected[known])
        point.measure("tails", gaps, TAIL_TOLERANCE)

    def compare_modes(self, point: Checkpoint, batch: Reference) -> None:
        """Against the estimator's own density, which has been compared with the batch one."""
        subject, tolerance = self.subject, batch.mode_tolerance()
        modes = np.array(self.model.modes(), float) if subject.offers("modes") else None
        if isinstance(batch, Neighbours) and not batch.is_plain():
            self.bracket_modes(point, batch, modes)
            return
        pdf, places = partial(subject.ask, "pdf"), batch.turning_points()
        # Point masses stand above the rest, but not so far that it would seem faint.
        ceiling = 2 * pdf(batch.grid()).max(initial=1e-300) if len(batch.masses) else np.inf
        if modes is not None and self.kind == "Categorical":
            heights = batch.pdf(places)
            likeliest = places[heights == heights.max()]
            point.measure("modes", 1 - batch.pdf(modes) / heights.max(), tolerance)
            point.measure("modes", not np.isin(likeliest, modes).all(), tolerance)
        elif modes is not None:
            point.measure(
                "modes", mode_misses(lambda x: pdf(x).clip(max=ceiling), modes, batch), tolerance
            )
        if subject.offers("mode"):
            # The modes have just been checked, and one of them is the highest.
            tops = (
                pdf(modes)
                if modes is not None
                else around(pdf, places, batch.blur_at(places)).min(axis=0)
            )
            height = pdf(np.array([self.model.mode], float))
            point.measure("modes", 1 - height / tops.max(initial=0.0), tolerance)

    def bracket_modes(self, point: Checkpoint, batch: Neighbours, modes: Floats | None) -> None:
        """Tie rules move the peaks. They still lie among the readings, the best where most do."""
        values = batch.sample.values
        usual = batch.radius(batch.sample.value_at(LEVELS[2:-2])).max()
        usual += np.median(np.diff(values)) if len(values) > 1 else 0.0
        best = np.array([self.model.mode], float) if self.subject.offers("mode") else None
        for x in (x for x in (modes, best) if x is not None):
            among = len(x) and values[0] <= x[0] and x[-1] <= values[-1] and (np.diff(x) > 0).all()
            point.measure("modes", not (among and batch.radius(x).min() <= usual), EXACT)

    def compare_draws(self, point: Checkpoint, batch: Reference) -> None:
        if self.subject.offers("sample"):
            n = self.draws_at(point)
            runs = [np.array(run, float)[:, None] for run in self.subject.draws(n)]
            expected = batch.draw(3 * n, np.random.default_rng(0))[:, None]
            measure_draws(point, runs, expected, batch.sample.values[:, None], batch.tolerance)

    def compare_particulars(self, point: Checkpoint, batch: Reference, x: Floats) -> None:
        for name, (asked, expected) in kinds.particulars(self.like, batch, x).items():
            if not self.subject.offers(name):
                continue
            if isinstance(asked, np.ndarray):
                found = self.subject.ask(name, asked)
            else:
                found = (
                    self.subject.in_use(name) if asked is None else self.subject.method(name)(asked)
                )
            # A mean of about 0 is judged against the spread.
            size = max(np.abs(expected).max(), np.ptp(batch.sample.values) * (name == "mu"))
            point.measure("summary", np.abs(found - expected) / (size or 1.0), batch.tolerance)

    def compare_empty(self, point: Checkpoint) -> None:
        x = evenly(self.column.values[: point.rows][self.timelines.present[: point.rows]], 200)
        # Only the package's own estimators promise an answer of 0.
        for query, measure in (
            [("pdf", "sup"), ("cdf", "cdf")] if is_a(self.model) and len(x) else ()
        ):
            if self.subject.offers(query):
                point.measure(measure, np.abs(self.subject.ask(query, x)), EXACT)

    def compare_cdf(self, point: Checkpoint, batch: Reference, x: Floats) -> None:
        if self.subject.offers("cdf"):
            found = self.subject.ask("cdf", x)
            misses = np.abs(found - batch.cdf(x))
            if batch.is_summed and misses.max() > batch.tolerance:
                # Far from 0, the rounding of x itself moves a narrow kernel's edge.
                misses = outside(batch, x, found)
            point.measure("cdf", misses, batch.tolerance)
            if self.subject.offers("sf"):
                point.measure("forms", np.abs(self.subject.ask("sf", x) + found - 1), EXACT)
                far, above = batch.far_tail()
                logs = np.log(self.subject.ask("sf", far))
                point.measure("tails", log_gaps(logs, np.log(above)), TAIL_TOLERANCE)
        if self.subject.offers("quantile"):
            found = self.subject.ask("quantile", LEVELS)
            point.measure("cdf", outside(batch, found, LEVELS), batch.tolerance)

    def draw(self, batch: Reference) -> Curves:
        low, high = batch.sample.value_at(np.array([0.002, 0.998]))
        x = _with_margins(low, high, 241)
        if self.kind == "Categorical":
            x = evenly(batch.sample.values, 241)
        if not batch.has_density:
            return Curves("cdf", self.column.name, x, self.subject.ask("cdf", x), batch.cdf(x))
        return Curves("density", self.column.name, x, self.subject.ask("pdf", x), batch.pdf(x))
