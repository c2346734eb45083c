"""River's classifier interface, over any summary of labelled rows."""

from __future__ import annotations

import time
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any, overload

import cython
import numpy as np
from cython.cimports.cpython.pythread import PyThread_get_thread_ident
from river.utils import dataframe

from streamkde._core.base.c_types import Bits, Flag, Index, Matrix, Pointer, Vector
from streamkde._core.base.frames import (
    LooseRows,
    frame_like,
    is_frame,
    is_missing_label,
    label_codes,
)
from streamkde._core.base.hints import Features, Floats, Frame, Number, Table, Time, Times, Weights
from streamkde._core.base.inputs import weight_array
from streamkde._core.base.vectors import Scratch, decay
from streamkde._core.estimates.mixed import MixedRows
from streamkde._core.learners.batches import FeatureLearner, RowBatch
from streamkde._core.learners.learner import Learner
from streamkde._core.summaries.row_summary import RowSummary

if TYPE_CHECKING:
    from narwhals.stable.v2.typing import IntoDataFrameT
    from numpy.typing import NDArray


@cython.cclass
class Classifier(FeatureLearner):
    """Bayes' rule: the posterior is proportional to prior times evidence.

    The methods name `t` and take no `**kwargs`, unlike river's base class: a pipeline routes
    extras by signature, and would pass every one of them to `**kwargs`.
    """

    _priors: Any  # None for the class shares, "uniform", or a dict
    _single: Matrix  # the posterior of one row
    _work: Scratch

    _user: Bits  # the thread that is in a call, or 0

    _transient = "_single _work _user"

    def _reset_caches(self) -> None:
        self._single = np.zeros((1, 1))
        self._work = Scratch(2)

    @cython.cfunc
    def _take_turn(self) -> Bits:
        """Wait for other threads, and return what to set `_user` back to.

        A call keeps pointers into its working space while NumPy lets other threads run.
        """
        thread: Bits = PyThread_get_thread_ident()
        while self._user and self._user != thread:
            time.sleep(1e-5)
        before: Bits = self._user
        self._user = thread
        return before

    @cython.cfunc
    def _prior(self, group: Index) -> float:
        """Not normalised. A class with no remembered rows has no density, and so no posterior."""
        rows: RowSummary = self._rows
        if rows.count and rows.group_counts[group] == 0 and not rows.answers_for_all:
            return 0.0
        if self._priors is None:
            return rows.default_prior(group) if rows.count else 1.0
        return 1.0 if type(self._priors) is str else self._priors[rows.labels[group]]

    @cython.cfunc
    def _normalise(self, table: Matrix, n: Index) -> None:
        """Turn n columns of log evidence into posteriors."""
        groups: Index = len(self._rows.labels)
        priors: Vector = self._rows.terms
        group: Index
        i: Index
        largest: float = 0.0
        for group in range(groups):
            priors[group] = self._prior(group)
            largest = max(largest, priors[group])
        self._work.reserve(n)
        top: Pointer = self._work.row(0, n)
        total: Pointer = self._work.row(1, n)
        if n > table.shape[1]:
            raise IndexError("the table is too small")
        for i in range(n):
            top[i], total[i] = -1e308, 0.0
        for group in range(groups):
            priors[group] = priors[group] / largest if largest > 0.0 else 1.0
            values: Pointer = cython.address(table[group, 0])
            for i in range(n if priors[group] > 0.0 else 0):
                top[i] = max(top[i], values[i])
        for group in range(groups):
            values = cython.address(table[group, 0])
            for i in range(n):
                values[i] = top[i] - max(-1e308, values[i])
            decay(values, n)
            for i in range(n):
                values[i] *= priors[group]
                total[i] += values[i]
        for group in range(groups):
            values = cython.address(table[group, 0])
            for i in range(n):
                values[i] /= total[i]

    @cython.cfunc
    def _posterior(self, x: Any) -> Index:
        """Leave the posterior of a row in `_single`, and count the classes."""
        rows: RowSummary = self._rows
        before: Bits = self._take_turn()
        try:
            rows.read(x, False)
            groups: Index = len(rows.labels)
            if self._single.shape[0] < groups:
                self._single = np.zeros((groups, 1))
            if rows.count:
                rows.ask(True)
            group: Index
            for group in range(groups):
                self._single[group, 0] = rows.evidence[group] if rows.count else 0.0
            self._normalise(self._single, 1)
        finally:
            self._user = before
        return groups

    @cython.cfunc
    def _check_label(self, label: Any) -> None:
        if type(self._priors) is dict and label not in self._priors:
            raise ValueError(f"class {label!r} has no prior among {list(self._priors)}")

    def learn_one(self, x: Features, y: Hashable, w: Number = 1.0, t: Time = None) -> None:
        """Learn the row `x` of class `y`, with weight `w`, taken at time `t`."""
        if y not in self._rows.groups:
            if is_missing_label(y):
                y = None
            else:
                self._check_label(y)
                self._rows.check_labels([y])
        before: Bits = self._take_turn()
        try:
            self._learn(x, y, w, t, False)
        finally:
            self._user = before

    def predict_proba_one(self, x: Features, t: Time = None) -> dict[Any, float]:
        """The probability of each class seen. `t` is accepted, and asking changes nothing."""
        rows: RowSummary = self._rows
        posterior: dict[Any, float] = {}
        rank: Index
        for rank in range(self._posterior(x)):
            group: Index = rows.ranking[rank]
            posterior[rows.labels[group]] = self._single[group, 0]
        return posterior

    def predict_one(self, x: Features, t: Time = None) -> Any:
        """The most probable class, the first in sorted order if they tie, or None if untrained."""
        rows: RowSummary = self._rows
        best: Index = -1
        rank: Index
        for rank in range(self._posterior(x)):
            group: Index = rows.ranking[rank]
            if best < 0 or self._single[group, 0] > self._single[best, 0]:
                best = group
        return rows.labels[best] if best >= 0 else None

    @cython.cfunc
    def _batch(self, X: Any, learning: Flag) -> Any:
        """A `RowBatch`, or `LooseRows` where a row's text or what it lacks may matter."""
        if not isinstance(self._rows, MixedRows):
            return RowBatch(self._rows, X, None, learning)
        rows: MixedRows = self._rows
        loose = LooseRows(X, rows.arrival)
        if rows.is_plain(learning) and loose.are_numbers(rows.names if learning else None):
            return RowBatch(rows, loose.columns, None, learning)
        return loose

    def learn_many(
        self, X: Table, y: Iterable[Hashable], w: Weights = None, t: Times = None
    ) -> None:
        """Learn the rows of a pandas or polars frame, with the same result as one by one."""
        before: Bits = self._take_turn()
        try:
            batch = self._batch(X, True)
            labels, codes = label_codes(y, batch.size)
            for label in labels:
                self._check_label(label)
            if isinstance(batch, RowBatch):
                self._learn_batch(batch, labels, codes, w, t, False)
            else:
                self._learn_loose(batch, labels, codes, w, t)
        finally:
            self._user = before

    @cython.cfunc
    def _merge(self, other: Learner) -> None:
        before: Bits = self._take_turn()
        try:
            FeatureLearner._merge(self, other)
        finally:
            self._user = before

    @cython.cfunc
    def _learn_loose(self, batch: Any, labels: list[Any], codes: Any, w: Any, t: Any) -> None:
        rows: MixedRows = cython.cast(MixedRows, self._rows, typecheck=True)
        weights = weight_array(w, batch.size)
        times = self._times(t, np.ones(batch.size, bool))
        rows.check_labels(labels)
        try:
            rows.check_rows(batch, batch.declared_categories())
            i: Index
            for i, (x, code) in enumerate(zip(batch, codes.tolist(), strict=True)):
                amount = 1.0 if weights is None else weights[i]
                label = labels[code] if code >= 0 else None
                self._learn(x, label, amount, None if times is None else times[i], False)
        finally:
            rows.vouched = set()

    @cython.cfunc
    def _posteriors(self, X: Any) -> Any:
        """A line for each class in canonical order, and a column for each row."""
        before: Bits = self._take_turn()
        try:
            return self._weigh_batch(X)
        finally:
            self._user = before

    @cython.cfunc
    def _weigh_batch(self, X: Any) -> Any:
        rows: RowSummary = self._rows
        given = self._batch(X, False)
        if not isinstance(given, RowBatch):
            each = [list(Classifier.predict_proba_one(self, x).values()) for x in given]
            return np.array(each).reshape(given.size, len(rows.labels)).T.copy()
        batch: RowBatch = given
        answers = np.empty((len(rows.labels), batch.size))
        out: Matrix = np.zeros((len(rows.labels), batch.stride(rows)))
        lines = np.asarray(out)
        rank: Index
        start: Index = 0
        while start < batch.size and rows.labels:
            n: Index = min(out.shape[1], batch.size - start)
            if rows.count:
                batch.weigh(rows, start, True, out)
            self._normalise(out, n)
            for rank in range(len(rows.labels)):
                answers[rank, start : start + n] = lines[rows.ranking[rank], :n]
            start += n
        return answers

    @property
    def current_settings(self) -> dict[Any, dict[Any, Any]]:
        """Over one-variable densities: each class's bandwidth, width or k, by feature."""
        return {label: self._rows.settings(group) for label, group in self._rows.groups.items()}

    @property
    def sparse_features(self) -> list[Any]:
        """Those that are taken for counts, and so for 0 in a row that lacks them."""
        return list(self._rows.bag.postings) if isinstance(self._rows, MixedRows) else []

    @property
    def classes(self) -> list[Any]:
        """The classes that have been seen, in sorted order."""
        rows: RowSummary = self._rows
        return [rows.labels[rows.ranking[rank]] for rank in range(len(rows.labels))]

    @overload
    def predict_proba_many(self, X: NDArray[Any]) -> Floats: ...
    @overload
    def predict_proba_many(self, X: IntoDataFrameT) -> IntoDataFrameT: ...
    def predict_proba_many(self, X: Any) -> Any:
        """A frame like `X`, or else an array, with a column of probabilities for each class."""
        posteriors = self._posteriors(X)
        return frame_like(X, self.classes, posteriors) if is_frame(X) else posteriors.T

    @overload
    def predict_many(self, X: NDArray[Any]) -> NDArray[Any]: ...
    @overload
    def predict_many(self, X: Frame) -> Any: ...
    def predict_many(self, X: Any) -> Any:
        """A series of the same kind as `X`, or an array, with each row's most probable class."""
        labels = self.classes
        kinds = {type(label) for label in labels}
        numeric = len(kinds) == 1 and isinstance(labels[0], (int, float, np.number, np.bool_))
        choices = np.array(labels) if numeric else np.fromiter(labels or [None], object)
        posteriors = self._posteriors(X)
        predicted = choices[posteriors.argmax(0) if labels else np.zeros(posteriors.shape[1], int)]
        if not is_frame(X):
            return predicted
        like = dataframe.into_frame(X)
        return dataframe.to_native_series(
            predicted if numeric else predicted.tolist(), name=None, like=like
        )

    def debug_one(self, x: Features) -> str:
        """A table of each class's prior, log evidence and posterior at the row `x`."""
        rows: RowSummary = self._rows
        groups: Index = self._posterior(x)
        priors = np.array([self._prior(group) for group in range(groups)])
        group: Index
        lines = [("class", "prior", "log evidence", "posterior")]
        for group in sorted(range(groups), key=np.asarray(self._single)[:, 0].item, reverse=True):
            known: Flag = rows.group_counts[group] > 0
            lines.append(
                (
                    str(rows.labels[group]),
                    f"{priors[group] / (priors.sum() or 1.0):.4f}",
                    f"{rows.evidence[group]:.4f}" if known else "forgotten",
                    f"{self._single[group, 0]:.4f}",
                )
            )
        width = max([len(line[0]) for line in lines])
        return "\n".join([f"{a:<{width}}  {b:>6}  {c:>12}  {d:>9}" for a, b, c, d in lines])

    @property
    def _multiclass(self) -> bool:
        return True
