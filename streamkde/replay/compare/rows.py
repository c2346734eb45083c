"""A density of rows against its batch estimate."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from streamkde._core.forgetting.policy import Forgetting
from streamkde._core.learners.description import is_a
from streamkde.replay.compare import condensed, lag, layout, row_models
from streamkde.replay.compare.comparison import Comparison
from streamkde.replay.compare.kinds import (
    given_setting,
    has_local_widths,
    kind_of,
    layout_in,
    parts_of,
    rule_of,
)
from streamkde.replay.compare.leaning import Leaning, compare_fit
from streamkde.replay.compare.queries import TAIL_TOLERANCE, log_gaps, measure_density, relative
from streamkde.replay.compare.questions import measure_moments
from streamkde.replay.compare.row_models import RowModel, Table, as_dicts
from streamkde.replay.compare.row_queries import RowQueries
from streamkde.replay.compare.subject import Subject, described, standard_for
from streamkde.replay.findings import Checkpoint, Curves
from streamkde.replay.reference import row_rules
from streamkde.replay.reference.kernels import KERNELS
from streamkde.replay.reference.local_widths import WarpedSum
from streamkde.replay.reference.one_variable import EXACT
from streamkde.replay.reference.remembering import Held, Timelines, lagging
from streamkde.replay.reference.sample import SortedReadings
from streamkde.replay.streams import Floats, Indices, Mask, Stream

QUERIES = 24
# A query lies this far from one remembered row towards another.
BLENDS = np.array([0.0, 0.0618, 0.382])
SCALE_TOLERANCE = 0.02
# A leaning kernel's width along a feature also follows slopes, which lag; and drawn rows
# show the sd only roughly.
LOOSE_SCALE_TOLERANCE = 0.3


class RowComparison(Comparison):
    def __init__(self, model: Any, like: Any, stream: Stream) -> None:
        self.description = about = described(like)
        columns = dict(stream.columns)
        # In `x`, a category is its place among its feature's words.
        self.words: dict[Any, list[Any]] = {}
        for name, cells in stream.categories.items() if about.categories else ():
            self.words[name] = [word for word in dict.fromkeys(cells) if word is not None]
            places = {word: float(place) for place, word in enumerate(self.words[name])}
            columns[name] = np.array([places.get(cell, np.nan) for cell in cells])
        self.names, self.x = list(columns), np.column_stack(list(columns.values()))
        self.codes, self.labels = self.classes(stream)
        super().__init__(model, like, stream, Timelines(stream, self.present(), about.forgetting))
        # None for the neighbours' vote and the default classifier.
        self.density = like if about.role == "density" else about.settings.get("density")
        self.kind = kind_of(like if self.density is None else self.density)
        self.twin, self.taught = standard_for(like), 0
        self.parts = parts_of(self.density, self.names)
        self.room = condensed.room_of(self.density, self.forgetting, len(self.names))

    def classes(self, stream: Stream) -> tuple[Indices, list[Any]]:
        """The number of each row's class, in order of appearance, and the classes."""
        return np.zeros(len(stream), np.intp), [None]

    def present(self) -> Mask:
        return np.asarray(~np.isnan(self.x).all(axis=1))

    def dicts(self, x: Floats, features: list[int] | None = None) -> list[dict[Any, float]]:
        rows = as_dicts(self.names if features is None else [self.names[j] for j in features], x)
        for name, words in self.words.items():
            for row in (row for row in rows if name in row):
                row[name] = words[int(row[name])] if row[name] == row[name] else np.nan
        return rows

    def columns(self, rows: slice) -> dict[Any, Any]:
        text = {name: self.stream.categories[name][rows] for name in self.words}
        return dict(zip(self.names, self.x[rows].T, strict=True)) | text

    def feed(self, rows: slice) -> None:
        self.update(rows, self.columns(rows), lambda: self.dicts(self.x[rows]))

    def teach(self, twin: Any, rows: slice) -> None:
        twin.update_many(self.columns(rows), **self.extras(rows))

    def table(self, seen: int, held: Held) -> Table:
        kinds = {kind_of(part) for part in self.parts}
        only_sums = kinds == {"Gaussian"} or self.kind == "MultivariateGaussian"
        held = held if only_sums and not self.forgetting.windowed else held.unfaded()
        known = int(self.codes[:seen][self.timelines.present[:seen]].max()) + 1
        table = Table(self.names, self.x[held.rows], held, self.codes[held.rows], known)
        if self.description.categories:
            table.text = [j for j, name in enumerate(self.names) if name in self.words]
            table.counted = self.counted(table)
        return table

    def counted(self, table: Table) -> list[int]:
        """The features that are 0 where absent. Only the estimator can tell; they are never 0."""
        sparse = set(self.model.sparse_features if is_a(self.model) else ())
        lowest = np.fmin.reduce(np.abs(table.x))
        return [j for j, name in enumerate(self.names) if name in sparse and lowest[j] > 0]

    def settings_in_use(self, group: int) -> Mapping[Any, float]:
        return dict(self.subject.in_use("current_settings"))

    def setting(self, group: int, j: int) -> Any:
        if rule_of(self.parts[j]):
            return self.settings_in_use(group)[self.names[j]]
        return given_setting(self.parts[j])

    def recall(self, group: int, j: int, seen: int) -> tuple[Held, SortedReadings | None]:
        """One class's remembered readings of a feature."""
        held = self.timeline.held(seen).unfaded()
        held = held.take((self.codes[held.rows] == group) & ~np.isnan(self.x[held.rows, j]))
        return held, SortedReadings.of(self.x[:, j], held) if len(held) else None

    def widths(self) -> tuple[Any, bool]:
        """Each feature's unit of length, or a matrix; and whether these are automatic."""
        settings = described(self.like if self.density is None else self.density).settings
        given = settings.get("epsilon", settings.get("bandwidth"))
        if "k" in settings:
            scaled = settings["k"] is None if settings["scale"] is None else settings["scale"]
            given = None if scaled else 1.0
        if given is None or isinstance(given, str):
            return self.subject.in_use("current_scales"), True
        return given if np.iterable(given) else dict.fromkeys(self.names, given), False

    def batch(self, point: Checkpoint, table: Table) -> RowModel:
        if self.parts:
            naive = row_models.Naive(table, self.parts, self.setting, self.layouts())
            # There is a rule to work out for each class and feature, so once will do.
            for group in table.members if point.rows == len(self.stream) else ():
                for j in (j for j in naive.features if rule_of(self.parts[j])):
                    self.compare_setting(point, naive, group, j)
            return naive
        if self.kind == "MultivariateGaussian":
            return row_models.NormalRows(table, bool(np.isnan(self.x[: point.rows]).any()))
        widths, automatic = self.widths()
        leaning = self.leaning(table) if automatic else None
        if automatic:
            loose = (leaning and leaning.leans) or table.drawn_from
            tolerance = LOOSE_SCALE_TOLERANCE if loose else SCALE_TOLERANCE
            self.compare_widths(point, table, widths, tolerance)
        if self.density is None:
            return row_models.Scaled(table, widths)
        if leaning:
            stated = np.array([widths[self.names[j]] for j in leaning.features])
            along = np.hypot.reduce(leaning.widths[leaning.features], axis=1)
            point.measure("summary", relative(stated, along), EXACT)
        if self.follows_correlations():
            upright = np.diag([widths.get(name, 1.0) for name in self.names])
            compare_fit(point, table, leaning.widths if leaning else upright)
        batch = leaning or row_models.Stored(table, self.density, widths, automatic)
        if len(table.x) >= self.room and not table.drawn_from:
            batch.tolerance = condensed.JOINED_TOLERANCE
        return batch

    def layouts(self) -> row_models.InUse:
        """The layout in use for each class and feature, if it has one."""
        if not any(map(has_local_widths, self.parts)) or not is_a(self.model):
            return lambda group, j: None
        # Asking brings the choices up to date.
        self.subject.in_use("current_settings")
        state = self.subject.exported()
        cells = dict(zip(state["features"], state["densities"], strict=True))
        # A density's one class has no name.
        classes = list(state["classes"]) if self.density is not self.like else self.labels
        return lambda group, j: layout_in(cells[self.names[j]][classes.index(self.labels[group])])

    def compare_setting(
        self, point: Checkpoint, naive: row_models.Naive, group: int, j: int
    ) -> None:
        setting = self.setting(group, j)
        if isinstance(part := naive.part(group, j), WarpedSum):
            seen = self.x[: point.rows, j][self.codes[: point.rows] == group]
            seen = seen[~np.isnan(seen)]
            layout.compare_layout(point, part, setting, seen, self.forgetting != Forgetting())
        else:
            lag.compare_setting(point, self.parts[j], setting, partial(self.recall, group, j))

    def follows_correlations(self) -> bool:
        """Among classes the kernels stay upright."""
        is_kde = self.kind == "MultivariateKDE" and self.density is self.like
        return is_kde and (self.like.kernel, self.like.bandwidth) == ("gaussian", "auto")

    def leaning(self, table: Table) -> Leaning | None:
        """The sum at the estimator's matrix and floor, once it has chosen them."""
        state = self.subject.exported() if self.follows_correlations() else {}
        centres = (state.get("chosen") or {}).get("centres", ())
        if not len(centres) or len(centres) != len(state["features"]):
            return None
        # A feature that has never come has no line, and is in no query.
        lines = [state["features"].index(n) if n in state["features"] else 0 for n in self.names]
        matrix = self.model._rows.kernel_matrix()
        return Leaning(table, self.like, matrix[lines], np.asarray(centres)[lines])

    def queries(self, batch: RowModel) -> Floats:
        x = batch.table.x[:, batch.features]
        rng = np.random.default_rng(len(x))
        # Each feature's gaps are filled from the rows before, or failing that after.
        as_given = np.isin(batch.features, batch.table.text + batch.table.counted)
        for column in (x[:, k] for k in np.flatnonzero(~as_given)):
            shown = np.flatnonzero(~np.isnan(column))
            column[:] = column[shown[np.searchsorted(shown[1:], np.arange(len(x)), "right")]]
        one, other = x[rng.choice(len(x), (2, QUERIES), p=batch.table.held.shares)]
        blends = np.resize(BLENDS, QUERIES)[:, None] * np.ones(x.shape[1])
        for k, j in enumerate(batch.features if self.parts else ()):
            # Between two rows there is no category, and bins are only good near the readings.
            blends[:, k] *= kind_of(self.parts[j]) not in ("Categorical", "KDE")
        # On the way to a wild reading, rounding would decide which row is nearest.
        reach = np.ptp(np.quantile(x, [0.05, 0.95], axis=0, method="nearest"), axis=0)
        queries: Floats = np.where(
            as_given, one, one + blends * np.clip(other - one, -reach, reach)
        )
        if isinstance(batch, Leaning) and batch.leans:
            sharp = batch.rounding(queries) < batch.tolerance
            return queries[sharp] if sharp.any() else queries
        return queries

    def expected(self, batch: RowModel, queries: Floats, features: list[int]) -> Floats:
        return batch.log_densities(queries, features)[:, 0]

    def answers(self, model: Any, rows: list[dict[Any, float]], table: Table) -> Floats:
        subject = self.subject if model is self.model else Subject(model)
        logs = np.log(subject.ask("pdf", rows))
        # With many features the density itself is past the range of a double.
        if (extreme := np.abs(logs) > 600).any() and subject.offers("log_pdf"):
            logs[extreme] = subject.ask("log_pdf", rows)[extreme]
        return np.asarray(logs)

    def found(self, queries: Floats, features: list[int], table: Table) -> Floats:
        return self.answers(self.model, self.dicts(queries, features), table)

    def measure(self, point: Checkpoint, found: Floats, expected: Floats, tolerance: float) -> None:
        peak = expected.max() if np.isfinite(expected.max()) else 0.0
        measure_density(point, np.exp(found - peak), np.exp(expected - peak), tolerance)

    def compare(self, point: Checkpoint, held: Held) -> None:
        table = self.table(point.rows, held)
        state = self.subject.exported() if len(table.x) >= self.room else {}
        if state.get("rows", {}).get("drawn"):
            table = condensed.drawn_table(point, table, state, self.labels, self.room)
        batch = self.batch(point, table)
        point.leave_out(*batch.left_out)
        queries = self.queries(batch)
        expected = self.expected(batch, queries, batch.features)
        defined = ~np.isnan(expected).reshape(len(queries), -1).any(axis=1)
        if defined.any():
            found = self.found(queries[defined], batch.features, table)
            self.measure(point, found, expected[defined], batch.tolerance)
        else:
            point.leave_out("the k-NN density where repeats of one row fill the ball")
        self.compare_others(point, batch, queries)
        if (batch.left_out or not defined.any()) and is_a(self.model):
            # The twin alone is no independent evidence.
            point.abandoned = not point.compared
            self.compare_with_twin(point, table, batch.tolerance)
        if point.rows == len(self.stream):
            self.curves = self.along_a_feature(batch)

    def compare_others(self, point: Checkpoint, batch: RowModel, queries: Floats) -> None:
        """The queries other than the one that `measure` has judged."""
        if self.subject.offers("log_pdf"):
            rows = self.dicts(queries, batch.features)
            logs = self.subject.ask("log_pdf", rows)
            point.measure(
                "log_pdf", log_gaps(logs, self.answers(self.model, rows, batch.table)), EXACT
            )
            self.compare_tails(point, batch)
        others = RowQueries(self.subject, batch, point)
        others.compare(queries, self.draws_at(point) // 2)
        if point.rows == len(self.stream) and not batch.left_out:
            others.slices(queries)
        self.compare_moments(point)

    def compare_moments(self, point: Checkpoint) -> None:
        if not (self.subject.offers("mean") and self.subject.offers("var")):
            return
        held = self.timeline.held(point.rows)
        mean, var = self.model.mean, self.model.var
        for j, name in enumerate(self.names):
            part, x = self.parts[j] if self.parts else self.like, self.x[:, j]
            on_a_line = kind_of(part) != "Categorical" and not getattr(part, "period", None)
            if on_a_line and not np.isnan(x[held.rows]).any():
                measure_moments(point, mean.get(name, np.nan), var.get(name, np.nan), x, held)

    def compare_tails(self, point: Checkpoint, batch: RowModel) -> None:
        x = batch.table.x[:, batch.features]
        low, high = np.fmin.reduce(x), np.fmax.reduce(x)
        far = np.array([low, high]) + np.outer([-1000, 1000], high - low)
        expected = self.expected(batch, far, batch.features)
        found = self.subject.ask("log_pdf", self.dicts(far, batch.features))
        # The batch sum of a bounded KDE stops where it underflows.
        known = np.isfinite(expected) if self.parts else ~np.isnan(expected)
        point.measure("tails", log_gaps(found[known], expected[known]), TAIL_TOLERANCE)

    def compare_with_twin(self, point: Checkpoint, table: Table, tolerance: float = EXACT) -> None:
        """Where there is no batch formula, a fresh estimator that is never asked must agree."""
        if self.taught < point.rows:
            self.teach(self.twin, slice(self.taught, point.rows))
            self.taught = point.rows
        whole = RowModel(table)
        rows = self.dicts(self.queries(whole), whole.features)
        found, expected = (self.answers(model, rows, table) for model in (self.model, self.twin))
        self.measure(point, found, expected, tolerance)

    def compare_empty(self, point: Checkpoint) -> None:
        rows = self.x[: point.rows][self.timelines.present[: point.rows]][-QUERIES:]
        if is_a(self.model) and len(rows):
            point.measure("sup", np.abs(self.subject.ask("pdf", self.dicts(rows))), EXACT)

    def along_a_feature(self, batch: RowModel) -> Curves | None:
        for j in batch.features:
            if j in batch.table.measured and not (
                self.parts and kind_of(self.parts[j]) == "Categorical"
            ):
                low, high = np.nanquantile(batch.table.x[:, j], [0.005, 0.995])
                x = np.linspace(low, high, 81)
                found = self.found(x[:, None], [j], batch.table)
                return self.draw(
                    str(self.names[j]), x, found, self.expected(batch, x[:, None], [j])
                )
        return None

    def draw(self, name: str, x: Floats, found: Floats, expected: Floats) -> Curves:
        return Curves("density of one feature", name, x, np.exp(found), np.exp(expected))

    def compare_widths(
        self, point: Checkpoint, table: Table, widths: Mapping[Any, float], tolerance: float
    ) -> None:
        """Each is the sd times the rule's factor, unless a cap or a floor that lags holds it."""
        factor, finest, canonical = 1.0, 1.0, 0.0
        if self.kind in ("MultivariateKDE", "MultivariateEpsilonBall"):
            kernel, spherical = row_models.kernel_of(self.density)
            rule = described(self.density).settings.get("bandwidth", "silverman")
            d = max(len(table.varying), 1)
            factor = row_rules.normal_factor(table.n_for_rules, d, rule, kernel, spherical)
            # These two rules may narrow a feature's kernel to a quarter, and a lone one's at will.
            finest = 0.25 * (d > 1) if rule in ("auto", "isj", "sj") else 1.0
            canonical = KERNELS[kernel].canonical
        moments = [point.rows, *lagging(point.rows, table.held, row_rules.TURNOVER)]
        for j in table.measured:
            x, held = table.column(j)
            sd, width = row_rules.sd_of(x[held.rows], held), widths[self.names[j]]
            low, high = finest * factor * sd, factor * sd
            for moment in moments:
                if relative(width, np.clip(width, low, high)) <= tolerance:
                    break
                earlier = self.timeline.held(moment).unfaded()
                if len(earlier := earlier.take(~np.isnan(self.x[earlier.rows, j]))):
                    sample = SortedReadings.of(self.x[:, j], earlier)
                    low = min(low, finest * factor * row_rules.lowest_cap(sample))
                    high = max(high, canonical * min(row_rules.highest_floor(sample), sd))
            point.measure("setting", relative(width, np.clip(width, low, high)), tolerance)
