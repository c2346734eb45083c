"""A classifier's posteriors against Bayes' rule over batch densities."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import special

from streamkde.replay.compare.comparison import FAINTEST, NotComparable
from streamkde.replay.compare.queries import proven_lead
from streamkde.replay.compare.row_models import RowModel, Scaled, Table
from streamkde.replay.compare.rows import RowComparison
from streamkde.replay.findings import Checkpoint, Curves
from streamkde.replay.reference import baselines
from streamkde.replay.reference import rows as row_references
from streamkde.replay.reference.one_variable import EXACT
from streamkde.replay.reference.remembering import Held, PossibleTimeline
from streamkde.replay.reference.sample import evenly
from streamkde.replay.streams import Floats, Indices, Mask, Stream

# As in scikit-learn and river, a probability of 0 costs much and not everything.
LEAST_PROBABILITY = 1e-15
# The default classifier meets the baselines on at least and at most so many rows.
FEWEST_CONTESTS, MOST_CONTESTS = 10, 400
# Its mean log loss there may pass theirs by this much, beyond chance.
LOSS_MARGIN = 0.1
RECENT_ROWS = 256


class ClassifierComparison(RowComparison):
    def __init__(self, model: Any, like: Any, stream: Stream) -> None:
        super().__init__(model, like, stream)
        self.scored = self.correct = self.answerable = 0
        self.loss = 0.0

    def classes(self, stream: Stream) -> tuple[Indices, list[Any]]:
        if stream.labels is None:
            raise ValueError("a classifier needs classes: give --label, or a stream with labels")
        counted = stream.labels if stream.weights is None else stream.labels[stream.weights > 0]
        labels = [label for label in dict.fromkeys(counted.tolist()) if label is not None]
        numbers = {label: code for code, label in enumerate(labels)}
        return np.array([numbers.get(label, -1) for label in stream.labels], np.intp), labels

    def present(self) -> Mask:
        return self.codes >= 0

    def settings_in_use(self, group: int) -> Mapping[Any, float]:
        return dict(self.subject.in_use("current_settings")[self.labels[group]])

    def labels_of(self, rows: slice) -> list[Any]:
        return [self.labels[code] if code >= 0 else None for code in self.codes[rows].tolist()]

    def feed(self, rows: slice) -> None:
        """Progressive validation. The log loss leaves out rows whose class is still unknown."""
        predict, learn = self.model.predict_proba_one, self.model.learn_one
        each = zip(
            self.dicts(self.x[rows]), self.labels_of(rows), self.each_extra(rows), strict=True
        )
        for number, (row, label, extras) in enumerate(each, rows.start):
            if label is not None and (posterior := predict(row)):
                self.scored += 1
                self.correct += max(posterior, key=posterior.get) == label
                if label in posterior:
                    loss = -math.log(max(posterior[label], LEAST_PROBABILITY))
                    self.answerable += 1
                    self.loss += loss
                    self.note_loss(number, loss)
            learn(row, label, **extras)

    def note_loss(self, row: int, loss: float) -> None:
        """The estimator's loss on a row that it has yet to learn."""

    def teach(self, twin: Any, rows: slice) -> None:
        twin.learn_many(self.columns(rows), self.labels_of(rows), **self.extras(rows))

    def examine(self, point: Checkpoint) -> None:
        super().examine(point)
        point.accuracy = self.correct / self.scored if self.scored else None
        point.log_loss = self.loss / self.answerable if self.answerable else None

    def compare_empty(self, point: Checkpoint) -> None:
        """With no rows there is no posterior to compare."""

    def table(self, seen: int, held: Held) -> Table:
        table = super().table(seen, held)
        if min(table.held.decay[rows].max() for rows in table.members.values()) < FAINTEST:
            raise NotComparable("the posterior, as a class had faded away")
        return table

    def priors(self, table: Table) -> Floats | None:
        """Those that were asked for, if any."""
        given = self.description.settings.get("priors")
        if given is None:
            return None
        labels = self.labels[: table.known]
        return np.array([1.0 if isinstance(given, str) else given[label] for label in labels])

    def expected(self, batch: RowModel, queries: Floats, features: list[int]) -> Floats:
        table = batch.table
        if isinstance(batch, Scaled):
            each = (batch.squares(query, features, self.like.scale) for query in queries)
            voters = table.held, table.classes, table.known, self.like.k, self.like.weighted
            return np.array([row_references.vote(squares, *voters) for squares in each])
        if table.comparing:
            shares = np.bincount(table.classes, table.held.weights, table.known)
            priors = shares if (given := self.priors(table)) is None else given
            logs = batch.log_densities(queries, features) + np.log(priors)
        else:
            logs = np.log(np.tile(np.arange(table.known) == table.classes[0], (len(queries), 1)))
        return np.asarray(special.softmax(logs.astype(float), axis=1))

    def answers(self, model: Any, rows: list[dict[Any, float]], table: Table) -> Floats:
        """A column for each known class, and a last one for any others."""
        labels, found = self.labels[: table.known], []
        for posterior in map(dict, map(model.predict_proba_one, rows)):
            found.append([*(posterior.pop(y, 0.0) for y in labels), sum(posterior.values())])
        return np.array(found, float)

    def measure(self, point: Checkpoint, found: Floats, expected: Floats, tolerance: float) -> None:
        known = min(expected.shape[1], found.shape[1] - 1)
        point.measure("posterior", np.abs(found[:, :known] - expected[:, :known]), tolerance)
        point.measure("mass", np.abs(found[:, :known].sum(axis=1) - 1) + found[:, known], EXACT)

    def compare_others(self, point: Checkpoint, batch: RowModel, queries: Floats) -> None:
        """The other ways to ask must agree with `predict_proba_one`."""
        subject, rows = self.subject, self.dicts(queries, batch.features)
        posteriors = [self.model.predict_proba_one(row) for row in rows]
        choices = [list(map(self.model.predict_one, rows))] if subject.offers("predict_one") else []
        # Only names that are text can head a frame.
        if rows[0] and all(isinstance(name, str) for name in rows[0]):
            frame = pa.table(
                {name: pa.array([x[name] for x in rows], from_pandas=True) for name in rows[0]}
            )
            if subject.offers("predict_many") and subject.is_stock("predict_proba_one"):
                choices.append(self.model.predict_many(frame).to_pylist())
                many = self.model.predict_proba_many(frame).columns
                singly = [[each[y] for each in posteriors] for y in self.model.classes]
                subject.note_discord(np.array(many), np.array(singly))
        for chosen in choices:
            chances = [each.get(y, 0.0) for each, y in zip(posteriors, chosen, strict=True)]
            best = [max(each.values(), default=1.0) for each in posteriors]
            subject.note_discord(np.array(chances), np.array(best))

    def draw(self, name: str, x: Floats, found: Floats, expected: Floats) -> Curves:
        group = int(np.argmax(np.ptp(np.nan_to_num(expected), axis=0)))
        quantity = f"probability of {self.labels[group]} given one feature"
        return Curves(quantity, name, x, found[:, group], expected[:, group])


class TunedComparison(ClassifierComparison):
    """The default classifier tunes itself as it goes, and so no batch formula gives its answers.

    It must equal a fresh one that learns the rows in bulk, and keep up with the batch baselines.
    """

    def __init__(self, model: Any, like: Any, stream: Stream) -> None:
        super().__init__(model, like, stream)
        self.contests = set(evenly(np.flatnonzero(self.codes >= 0), MOST_CONTESTS).tolist())
        self.leads: list[Floats] = []  # of each baseline, in log loss
        self.tunes_memory = like.window == "auto" and like.half_life is None

    def excess(self, timeline: PossibleTimeline, seen: int) -> float:
        """A tuned memory chooses which rows leave, so unequal weights have a range of sums."""
        if not self.tunes_memory or self.stream.weights is None:
            return super().excess(timeline, seen)
        weights = np.sort(self.stream.weights[:seen][self.timelines.present[:seen]])
        n, weight = len(timeline.held(seen)), self.subject.count("n_samples") or 0.0
        nearest = np.clip(weight, weights[:n].sum(), weights[len(weights) - n :].sum())
        return float(weight - nearest) / max(nearest, FAINTEST)

    def memories(self, row: int) -> list[Held]:
        """What the baselines learn from. Against a tuned memory: all rows, and the last few.

        The last few tell nothing if the rows are sorted by class.
        """
        self.timeline = self.timelines.after(row)[0]
        held = self.timeline.held(row)
        if not self.tunes_memory:
            return [held]
        rows = evenly(np.flatnonzero(self.timelines.present[:row]), len(held))
        given = np.ones(len(rows)) if self.stream.weights is None else self.stream.weights[rows]
        whole, recent = (
            Held(rows, given, np.ones(len(rows))),
            held.take(np.arange(len(held))[-RECENT_ROWS:]),
        )
        mixed = np.count_nonzero(np.diff(self.codes[recent.rows])) > RECENT_ROWS / 8
        return [whole, recent if mixed else whole]

    def note_loss(self, row: int, loss: float) -> None:
        if row not in self.contests or not self.timelines.present[:row].any():
            return
        chances = []
        for held in filter(len, self.memories(row)):
            table = RowComparison.table(self, row, held)
            x = baselines.encoded(np.vstack([table.x, self.x[row]]), table.text, table.counted)
            remembered = x[:-1], table.held.weights / table.held.unit, table.classes, table.known
            if self.codes[row] < table.known:
                found = baselines.posteriors(*remembered, x[-1], self.priors(table))
                chances += found[:, self.codes[row]].tolist()
        if chances:
            self.leads.append(loss + np.log(np.clip(chances, LEAST_PROBABILITY, None)))

    def compare(self, point: Checkpoint, held: Held) -> None:
        table = self.table(point.rows, held)
        batch = RowModel(table)
        self.compare_with_twin(point, table)
        self.compare_others(point, batch, self.queries(batch))
        if len(self.leads) >= FEWEST_CONTESTS:
            point.measure("log_loss", proven_lead(np.array(self.leads)), LOSS_MARGIN)
        elif point.rows == len(self.stream):
            raise NotComparable(
                f"the default classifier's log loss, on under {FEWEST_CONTESTS} rows"
            )
