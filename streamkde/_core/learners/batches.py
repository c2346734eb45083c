"""Learning and weighing rows, one at a time or by the batch, for densities and classifiers."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.math import NAN

from streamkde._core.base.c_types import Flag, Index, Input, IntVector, Matrix, Pointer
from streamkde._core.base.frames import CleanColumns, by_position, numeric_columns, raw_columns
from streamkde._core.base.hints import Number
from streamkde._core.base.inputs import number, weight, weight_array
from streamkde._core.base.vectors import start_of
from streamkde._core.learners.learner import Learner
from streamkde._core.summaries.base import Summary
from streamkde._core.summaries.counts import category, category_code
from streamkde._core.summaries.row_summary import RowSummary

# Rows that are worked on together, few enough to stay in the cache.
BLOCK_VALUES = cython.declare(cython.Py_ssize_t, 32768)
# But a density chooses its settings after each stretch, so for learning a class gets a long one.
CLASS_ROWS = cython.declare(cython.Py_ssize_t, 2048)
MOST_BLOCK_VALUES = cython.declare(cython.Py_ssize_t, 2**19)
NOTHING = cython.declare(Input, np.zeros(0))


@cython.cfunc
def count_unlabelled(codes: IntVector) -> Index:
    n: Index = codes.shape[0]
    if n == 0:
        return 0
    each = cython.cast(cython.p_int, cython.address(codes[0]))
    found: Index = 0
    i: Index
    for i in range(n):
        found += each[i] < 0
    return found


@cython.final
@cython.cclass
class RowBatch:
    """Checked columns, handed out in blocks whose lines are the summary's features."""

    size: Index
    given: list[Any]  # the names that the columns came with
    columns: dict[Any, Any]
    categories: dict[Any, list[Any]]
    is_clean: Flag  # all are numbers, and none is missing
    block: Matrix

    # Where the columns are those of one array, it is read without a call to NumPy for each.
    in_order: list[Any] | None
    flat: Input
    row_step: Index
    column_step: Index

    def __init__(self, summary: RowSummary, rows: Any, order: Any, learning: Flag) -> None:
        columns, self.size = raw_columns(rows, order, summary.categories is None)
        flat = getattr(columns, "flat", None)
        self.given, columns = list(columns), by_position(columns, summary.arrival)
        self.is_clean = type(columns) is CleanColumns and summary.categories is None
        if self.is_clean and flat is not None:
            self.in_order = list(columns)
            self.flat, self.row_step, self.column_step = flat
        if not (learning or columns.keys() <= summary.columns.keys()):
            columns = {name: columns[name] for name in columns if name in summary.columns}
        self.categories = {}
        for name in () if summary.categories is None else columns:
            if summary.is_categorical(name):
                role = f"feature {name!r}"
                self.categories[name] = [category(v, role) for v in columns[name].tolist()]
        if not self.is_clean:
            columns = numeric_columns(columns, self.categories)
            self.is_clean = type(columns) is CleanColumns and summary.categories is None
        self.columns = {**columns}
        for name, values in self.categories.items():
            self.columns[name] = np.array(
                [NAN if v is None else category_code(v) for v in values], float
            )

    @cython.cfunc
    def stride(self, summary: RowSummary) -> Index:
        """Set up the block for queries, and say how many rows it takes."""
        return self.reserve(summary, BLOCK_VALUES // (len(summary.names) + len(summary.labels) + 1))

    @cython.cfunc
    def reserve_for_learning(self, summary: RowSummary) -> None:
        lines: Index = len(summary.names) + 1
        wanted: Index = CLASS_ROWS * len(summary.labels) * summary.has_settings()
        self.reserve(summary, max(BLOCK_VALUES // lines, min(wanted, MOST_BLOCK_VALUES // lines)))

    @cython.cfunc
    def reserve(self, summary: RowSummary, rows: Index) -> Index:
        stride: Index = min(max(rows, 64), max(self.size, 1))
        self.block = np.empty((len(summary.names) + 1, stride))
        j: Index
        for j in range(len(summary.names) + 1):
            if j == len(summary.names) or summary.names[j] not in self.columns:
                self.block[j, :] = NAN
        return stride

    @cython.cfunc
    def load(self, summary: RowSummary, start: Index) -> Index:
        n: Index = min(self.block.shape[1], self.size - start)
        if self.in_order is not None:
            self.load_flat(summary, start, n)
            return n
        block = np.asarray(self.block)
        for name, values in self.columns.items():
            if name in summary.columns:
                block[summary.columns[name], :n] = values[start : start + n]
        return n

    @cython.cfunc
    def load_flat(self, summary: RowSummary, start: Index, n: Index) -> None:
        step: Index = self.row_step
        j: Index
        i: Index
        for j, name in enumerate(self.in_order or ()):
            column: Index = summary.columns.get(name, -1)
            if column >= 0:
                first: Index = start * step + j * self.column_step
                values: Pointer = start_of(self.flat, first, (n - 1) * step + 1)
                line: Pointer = cython.address(self.block[column, 0])
                for i in range(n):
                    line[i] = values[i * step]

    @cython.cfunc
    def stage(self, summary: RowSummary, start: Index, i: Index) -> None:
        j: Index
        for j in range(self.block.shape[0] - 1):
            summary.row[j] = self.block[j, i]
        if self.categories and summary.categories is not None:
            for name, values in self.categories.items():
                if name in summary.columns:
                    summary.categories[summary.columns[name]] = values[start + i]

    @cython.cfunc
    def weigh(self, summary: RowSummary, start: Index, guarded: Flag, out: Matrix) -> Index:
        """Put the evidence for a block of rows in the columns of `out`, and count them."""
        n: Index = self.load(summary, start)
        PyErr_CheckSignals()
        if not summary.weigh_block(self.block, n, guarded, out):
            i: Index
            group: Index
            for i in range(n):
                self.stage(summary, start, i)
                summary.ask(guarded)
                for group in range(len(summary.labels)):
                    out[group, i] = summary.evidence[group]
                PyErr_CheckSignals()
        return n


@cython.cclass
class RowLearner(Learner):
    _rows: RowSummary

    @cython.cfunc
    def _summary(self) -> Summary:
        return self._rows

    @cython.cfunc
    def _merge(self, other: Learner) -> None:
        theirs: RowSummary = cython.cast(RowLearner, other, typecheck=True)._rows
        self._rows.take_names(theirs)
        self._rows.take_history(theirs)
        Learner._merge(self, other)

    @cython.cfunc
    def _observe(self, w: float) -> None:
        self._rows.observe(w)

    @cython.cfunc
    def _take(self, x: float, w: float, t: float) -> None:
        if w > 0.0:
            self._observe(w)
        self._memory.record(self._rows, x, w, t)

    @cython.cfunc
    def _observes(self) -> Flag:
        """Whether each row must be seen on its own before it is learned."""
        return False

    @cython.cfunc
    def _learn(self, x: Any, label: Any, w: Any, t: Any, needs_values: Flag) -> None:
        """Learn one row. A label of None is missing, and so is an empty row if `needs_values`."""
        rows: RowSummary = self._rows
        amount: float = weight(w)
        now: float = NAN if t is None else self._time(t)
        self._memory.require_time(now)
        learning: Flag = label is not None and amount > 0.0
        present: Index = rows.read(x, learning)
        if not learning or (needs_values and present == 0):
            self._memory.n_missing += 1 if label is None else rows.nulls
            self._record(0.0, 0.0, now)
            return
        rows.group = rows.group_of(label)
        self._memory.n_missing += rows.nulls
        self._record(rows.staged(), amount, now)

    @cython.cfunc
    def _learn_batch(
        self, batch: RowBatch, labels: list[Any], codes: Any, w: Any, t: Any, needs_values: Flag
    ) -> None:
        """Learn each row, whose label is at its code in `labels`; a code of -1 is missing.

        The codes are C ints, and are used up.
        """
        rows: RowSummary = self._rows
        weights = weight_array(w, batch.size)
        times = self._times(t, np.ones(batch.size, bool)) if self._memory.timed else None
        places: IntVector = codes
        missing: Index = count_unlabelled(places)
        if weights is not None:
            codes[weights == 0] = -1
        new: list[Any] = []
        if not (batch.is_clean and batch.columns):
            missing += self._note_gaps(batch, codes, needs_values, new)
        elif count_unlabelled(places) < batch.size:
            new = [name for name in batch.columns if name not in rows.columns]
        rows.check_features(new)
        rows.check_labels(labels)
        if new:
            rows.add_features(new, batch.columns)
        self._memory.n_missing += missing
        self._learn_blocks(batch, labels, places, weights, times)

    @cython.cfunc
    def _note_gaps(self, batch: RowBatch, codes: Any, needs_values: Flag, new: list[Any]) -> Index:
        """Count the missing values, list the `new` features, and unlabel the empty rows."""
        rows: RowSummary = self._rows
        missing: Index = 0
        usable = codes >= 0
        empty = np.full(batch.size, bool(needs_values))
        for name, values in batch.columns.items():
            shown = (values == values) & usable
            held: Index = int(np.count_nonzero(shown))
            missing += int(np.count_nonzero(usable)) - held
            empty &= ~shown
            if held and name not in rows.columns:
                new.append(name)
            if held and rows.categories is not None and name not in batch.categories:
                rows.accept(name, values[shown].min())
                rows.accept(name, values[shown].max())
        codes[empty] = -1
        return missing

    @cython.cfunc
    def _regroup(self, labels: list[Any], codes: IntVector) -> None:
        """Replace each code with its group. Only the labels that have a row are learned."""
        rows: RowSummary = self._rows
        groups: IntVector = np.zeros(len(labels) + 1, np.intc)  # after that of no label
        i: Index
        for i in range(codes.shape[0]):
            groups[codes[i] + 1] = 1
        rows.add_groups([labels[i] for i in range(len(labels)) if groups[i + 1]])
        groups[0] = -1
        for i in range(len(labels)):
            groups[i + 1] = rows.groups.get(labels[i], -1)
        for i in range(codes.shape[0]):
            codes[i] = groups[codes[i] + 1]

    @cython.cfunc
    def _learn_blocks(
        self, batch: RowBatch, labels: list[Any], codes: IntVector, each_weight: Any, each_time: Any
    ) -> None:
        rows: RowSummary = self._rows
        weights: Input = NOTHING
        times: Input = NOTHING
        if each_weight is not None:
            weights = each_weight
        if each_time is not None:
            times = each_time
        plain: Flag = each_weight is None and not self._memory.forgets
        plain &= self._memory.recent is None and not self._observes()
        if plain:
            self._regroup(labels, codes)
            labels = rows.labels
        groups = np.asarray(codes)
        unbroken: Flag = count_unlabelled(codes) == 0
        i: Index
        features = [name for name in batch.columns if name in rows.columns]
        start: Index = 0
        batch.reserve_for_learning(rows)
        while start < batch.size:
            n: Index = batch.load(rows, start)
            PyErr_CheckSignals()
            if plain and rows.learn_block(
                batch.block, groups[start : start + n], n, (batch.size - start - n) * unbroken
            ):
                start += n
                continue
            jumps: Index = self.n_clock_jumps
            for i in range(start, start + n):
                now: float = NAN if each_time is None else times[i]
                if codes[i] < 0:
                    self._record(0.0, 0.0, now)
                else:
                    rows.group = rows.group_of(labels[codes[i]])
                    batch.stage(rows, start, i - start)
                    self._record(rows.staged(), 1.0 if each_weight is None else weights[i], now)
                PyErr_CheckSignals()
                if self._clock is not None and self._clock.jumps != jumps:
                    # The state that was restored may know other features.
                    rows.add_features([f for f in features if f not in rows.columns], None)
                    batch.reserve_for_learning(rows)
                    n = i + 1 - start
                    break
            start += n


@cython.cclass
class FeatureLearner(RowLearner):
    """One whose users know it to take rows."""

    @property
    def feature_names(self) -> list[Any]:
        """The features that have been learned."""
        return self._rows.known_features()

    @property
    def current_scales(self) -> dict[Any, float]:
        """Where rows are kept: the length that counts as 1, such as a bandwidth, by feature."""
        return dict(getattr(self._rows, "lengths", dict)())

    def quantile(self, q: Number) -> dict[Any, float]:
        """Each numeric feature's own quantile, over all classes."""
        level: float = number(q, "a quantile's level")
        if not 0.0 <= level <= 1.0:
            raise ValueError(f"a quantile's level must be from 0 to 1, not {q!r}")
        rows: RowSummary = self._rows
        shown = [j for j in range(len(rows.names)) if rows.readings_of(j)]
        found = {rows.names[j]: rows.quantile(j, level) for j in shown}
        return {name: value for name, value in found.items() if value is not None}
