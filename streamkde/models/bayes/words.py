"""Multinomial naive Bayes over the counts in the bag, and over those of rows that have left."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import fabs, log, sqrt

from streamkde._core.base.c_types import Flag, Index, Matrix, Vector
from streamkde._core.base.exported import floats, require
from streamkde._core.base.state import Stateful
from streamkde._core.base.vectors import widened
from streamkde._core.summaries.bag import Bag
from streamkde.models.bayes.planes import Planes

# Each class is taken to have had every word this often.
SPARE_COUNT = cython.declare(cython.double, 0.5)
# Words of no remembered row are kept up to this many, times the classes.
MOST_PAST_PLACES = 200_000


@cython.final
@cython.cclass
class WordCounts(Stateful):
    """A vocabulary takes longer to learn than the memory lasts, so its counts outlive the rows."""

    totals: Vector  # of each class's counts, in the remembered rows
    past_totals: Vector
    sums: Matrix

    _transient = "totals sums"

    def __init__(self) -> None:
        self.past_totals = np.zeros(0)
        self._reset_caches()

    def _reset_caches(self) -> None:
        self.totals = np.zeros(self.past_totals.shape[0])
        self.sums = np.zeros((1, self.past_totals.shape[0]))

    def restore(self, past_totals: Any) -> None:
        totals = floats(past_totals, self.past_totals.shape[0])
        require(((totals >= 0) & (totals < 1e300)).all(), "a class's count of words")
        self.past_totals = totals

    @cython.cfunc
    def set_groups(self, groups: Index) -> None:
        self.past_totals = widened(self.past_totals, groups)
        self._reset_caches()

    @cython.cfunc
    def count(self, bag: Bag, rows: Matrix, slot: Index, weight: float) -> None:
        if bag.rows:
            self.totals[cython.cast(cython.Py_ssize_t, rows[1, slot])] += weight * bag.total(slot)

    @cython.cfunc
    def keep_past(self, counts: dict[Any, float], group: Index, w: float, planes: Planes) -> None:
        count: float
        for word, count in counts.items():
            line: Index = planes.line_of(word)
            planes.table[line, group] += w * fabs(count)
            self.past_totals[group] += w * fabs(count)

    @cython.cfunc
    def prune(self, planes: Planes, live: Any) -> None:
        """Keep the terms that are `live`, and the commonest of the past words."""
        past = planes.by_term()[:, 0]
        amounts = past.sum(axis=1).tolist()
        lines = planes.lines
        gone = [term for term in lines if term not in live and amounts[lines[term]] > 0]
        commonest = np.argsort([-amounts[lines[term]] for term in gone], kind="stable")
        live.update([gone[i] for i in commonest[: MOST_PAST_PLACES // planes.groups].tolist()])
        planes.keep_only([term for term in lines if term in live])
        self.past_totals = planes.by_term()[:, 0].sum(axis=0)

    @cython.cfunc
    def weigh(
        self,
        counts: dict[Any, float],
        bag: Bag,
        rows: Matrix,
        planes: Planes,
        unit: float,
        out: Matrix,
        line: Index,
    ) -> None:
        """Add each class's log likelihood, with the past on `line` and without it on the next.

        The planes are shown the counts at a mean square of 1.
        """
        groups: Index = self.totals.shape[0]
        spare: float = SPARE_COUNT * unit
        squares: float = 0.0
        known: Index = 0
        count: float
        for word, count in counts.items():
            if word in bag.postings or word in planes.lines:
                squares += count * count
                known += 1
        scale: float = sqrt(known / squares) if known else 1.0
        with_past: float = 0.0
        without: float = 0.0
        group: Index
        for word, count in counts.items():
            term: Index = planes.add(word, count * scale)
            count = fabs(count)
            self.sums[:, :] = spare
            held: Flag = bag.add_by_class(word, rows, self.sums, 0)
            if not held and term < 0:
                continue
            with_past += count
            without += count * held
            for group in range(groups):
                past: float = planes.table[term, group] if term >= 0 else 0.0
                out[line, group] += count * log(self.sums[0, group] + past)
                out[line + 1, group] += count * held * log(self.sums[0, group])
        for group in range(groups):
            total: float = max(self.totals[group], 0.0) + spare * (len(bag.postings) + 1)
            gone: float = spare * max(len(planes.lines) - len(bag.postings), 0)
            out[line, group] -= with_past * log(total + self.past_totals[group] + gone)
            out[line + 1, group] -= without * log(total)
