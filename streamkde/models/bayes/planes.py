"""Class densities whose logarithms differ by a plane, over numbers, categories and words."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import sqrt

from streamkde._core.base.c_types import Index, Matrix, Pointer
from streamkde._core.base.exported import State, floats, require
from streamkde._core.base.state import Stateful
from streamkde._core.base.vectors import widened

# A slope's variance when its term is new, and how that grows by the row in the slow plane and in
# the quick one. Each is shared among a row's terms.
FIRST_VARIANCE = cython.declare(cython.double, 3.0)
SLOW_DRIFT = cython.declare(cython.double, 0.001)
QUICK_DRIFT = cython.declare(cython.double, 0.1)
# A row whose class got less than this share of an even chance is more likely mislabelled than not.
MISLABELLED = cython.declare(cython.double, 0.3)


@cython.final
@cython.cclass
class Planes(Stateful):
    """What is known of each term: a numeric feature, a feature's category, or a word.

    A term has a line of `table`, made of stretches with a place for each class: how much of it the
    class has had, and for each plane a slope and the slope's variance. Line 0 is the constant.
    The first plane is set from outside, and `learn` moves the slow one and the quick one.
    """

    count: Index
    groups: Index
    lines: dict[Any, int]
    table: Matrix

    # The terms of the row in hand: a line of their lines, -1 if they are new, and one of values.
    inputs: Matrix
    used: Index
    new: list[Any]

    _transient = "inputs used new"

    def __init__(self, count: Index) -> None:
        self.count, self.lines, self.table = count, {}, np.zeros((1, 0))
        self._reset_caches()

    def _reset_caches(self) -> None:
        self.inputs, self.used, self.new = np.zeros((2, 8)), 0, []

    def export(self) -> State:
        return {"terms": list(self.lines), "table": np.array(self.table)[: len(self.lines) + 1]}

    def restore(self, state: State) -> None:
        self.lines = {term: line + 1 for line, term in enumerate(state["terms"])}
        self.table = floats(state["table"], len(self.lines) + 1, self.table.shape[1])
        table = self.by_term()
        require(np.isfinite(table).all() and (table[:, 2::2] >= 0).all(), "a term's slope")

    @cython.cfunc
    def by_term(self) -> Any:
        """The table, indexed by term, kind of value and class."""
        return np.asarray(self.table).reshape(self.table.shape[0], 1 + 2 * self.count, self.groups)

    @cython.cfunc
    def set_groups(self, groups: Index) -> None:
        if groups != self.groups:
            self.table = widened(self.by_term(), groups).reshape(self.table.shape[0], -1)
            self.groups = groups

    @cython.cfunc
    def line_of(self, term: Any) -> Index:
        """Its line, which is made if it has none."""
        line: Index = self.lines.get(term, 0)
        if line == 0:
            line = self.lines[term] = len(self.lines) + 1
            if line == self.table.shape[0]:
                table = np.asarray(self.table)
                self.table = np.concatenate([table, np.zeros_like(table)])
        return line

    @cython.cfunc
    def set_first(self, terms: list[Any], plane: Matrix) -> None:
        """Give the first plane its constants, and then slopes along these terms alone."""
        groups: Index = self.groups
        self.table[:, groups : 2 * groups] = 0.0
        k: Index
        group: Index
        for k in range(len(terms) + 1):
            line: Index = self.line_of(terms[k - 1]) if k else 0
            for group in range(groups):
                self.table[line, groups + group] = plane[k, group]

    @cython.cfunc
    def keep_only(self, terms: list[Any]) -> None:
        self.table = np.asarray(self.table)[[0] + [self.lines[term] for term in terms]]
        self.lines = {term: line + 1 for line, term in enumerate(terms)}

    @cython.cfunc
    def begin(self) -> None:
        self.inputs[0, 0], self.inputs[1, 0], self.used = 0.0, 1.0, 1
        if self.new:
            self.new = []

    @cython.cfunc
    def add(self, term: Any, value: float) -> Index:
        """Give the row in hand a term, and return its line."""
        line: Index = self.lines.get(term, -1)
        if line < 0:
            self.new.append(term)
        if self.used == self.inputs.shape[1]:
            self.inputs = widened(self.inputs, 2 * self.used)
        self.inputs[0, self.used], self.inputs[1, self.used] = line, value
        self.used += 1
        return line

    @cython.cfunc
    @cython.inline
    def slopes(self, k: Index, plane: Index) -> Pointer:
        """Those of the k-th input. Their variances follow them."""
        line: Index = cython.cast(cython.Py_ssize_t, self.inputs[0, k])
        return cython.address(self.table[line, (3 + 2 * plane) * self.groups - 1]) + (
            1 - 2 * self.groups
        )

    @cython.cfunc
    def score(self, plane: Index, out: Pointer) -> None:
        """Add each class's height on a plane: its log probability, up to a constant."""
        k: Index
        group: Index
        for k in range(self.used):
            if self.inputs[0, k] >= 0.0:
                slopes: Pointer = self.slopes(k, plane)
                value: float = self.inputs[1, k]
                for group in range(self.groups):
                    out[group] += slopes[group] * value

    @cython.cfunc
    def learn(self, plane: Index, chances: Pointer, label: Index, weight: float) -> None:
        """A Kalman filter's step, with the slopes taken to be independent."""
        groups: Index = self.groups
        k: Index
        group: Index
        for k in range(self.used - 1 if self.new else 0, 0, -1):
            if self.inputs[0, k] < 0.0:
                self.inputs[0, k] = self.line_of(self.new.pop())
        share: float = 1.0 / sqrt(max(self.used - 1, 1))
        drift: float = (QUICK_DRIFT if plane > 1 else SLOW_DRIFT) * share
        doubt: float = 0.0
        for k in range(self.used):
            variances: Pointer = self.slopes(k, plane) + groups
            value: float = self.inputs[1, k]
            for group in range(groups):
                if variances[group] == 0.0:
                    variances[group] = FIRST_VARIANCE * share if k else 1.0
                doubt += variances[group] * value * value * chances[group] * (1.0 - chances[group])
        gain: float = weight / (1.0 + weight * doubt)
        trust: float = chances[label] / (chances[label] + MISLABELLED / groups)
        for k in range(self.used):
            slopes: Pointer = self.slopes(k, plane)
            value = self.inputs[1, k]
            for group in range(groups):
                chance: float = chances[group]
                reach: float = slopes[groups + group] * value
                slopes[group] += gain * trust * reach * ((group == label) - chance)
                left: float = slopes[groups + group] - gain * reach * reach * chance * (1 - chance)
                slopes[groups + group] = min(max(left, 0.0) + drift, 10.0 * FIRST_VARIANCE)
