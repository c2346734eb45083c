"""The default classifier's density: several estimates, weighed by their own past log loss."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, exp, log, sqrt

from streamkde._core.base.c_types import (
    Flag,
    Index,
    IntVector,
    Matrix,
    Pointer,
    SinglePointer,
    Vector,
)
from streamkde._core.base.exported import State
from streamkde.models.bayes.axis import Axis
from streamkde.models.bayes.discriminant import discriminant
from streamkde.models.bayes.neighbourhood import Neighbourhood
from streamkde.models.bayes.panel import Panel
from streamkde.models.bayes.planes import Planes
from streamkde.models.bayes.runs import Runs
from streamkde.models.bayes.scaled_rows import GOLDEN, ScaledRows
from streamkde.models.bayes.words import WordCounts

MEMORIES = (16, 64, 256, 1024, 4096)
# The experts, in order: three kernels for each memory, naive Bayes twice, and the planes,
# of which the first is the discriminant's.
SHAPES = cython.declare(cython.const[cython.int], 3)
# No feature's weight falls further below the largest than exp(-this), so that it can come back.
DEEPEST = cython.declare(cython.double, 6.0)
# A covariance of more features than this costs too much, and the rows are too few for it.
MOST_CORRELATED = 200
MOST_CATEGORIES = 20


@cython.final
@cython.cclass
class TunedDensities(ScaledRows):
    planes: Planes
    panel: Panel
    owes_rehearsal: Flag
    # Working values.
    products: Vector  # by class: naive Bayes's densities, to the power -2
    priors: Vector
    boosts: Vector  # what each class's remembered rows are multiplied by
    by_slot: Vector

    _transient = "owes_rehearsal products priors boosts by_slot"

    def __init__(self, tunes_memory: Flag) -> None:
        super().__init__(len(MEMORIES) if tunes_memory else 1)
        self.start_afresh()

    @cython.cfunc
    def start_afresh(self) -> None:
        planes: Index = 3 if self.memories > 1 else 2
        self.axes, self.planes, self.words = [], Planes(planes), WordCounts()
        # A short memory must earn its place, and so must a plane that starts out flat.
        short: Index = SHAPES * (self.memories - 1)
        self.panel = Panel([3.0] * short + [0.0] * (SHAPES + 3) + [2.0] * (planes - 1))
        self.runs = Runs(max(MEMORIES))
        self.reshape()

    def _reset_caches(self) -> None:
        super()._reset_caches()
        self.products, self.priors, self.boosts = np.zeros((3, len(self.labels)))
        self.by_slot = np.zeros(1)

    def export(self, window: Any) -> State:
        tuning = {
            "axes": [axis.export() for axis in self.axes],
            "planes": self.planes.export(),
            "past_words": np.array(self.words.past_totals),
            "experts": self.panel.export(),
            "runs": self.runs.export(),
        }
        return super().export(window) | {"tuning": tuning}

    def restore_settings(self, state: State) -> None:
        """Rows that were saved with no tuning are rehearsed for one."""
        self.moved()
        if "tuning" not in state:
            self.runs.shares = np.array(self.group_weights)
            self.choose()
            turn: Index
            for turn in range(min(self.count, max(MEMORIES))):
                self.rehearse(turn)
            return
        tuning = state["tuning"]
        for axis, saved in zip(self.axes, tuning["axes"], strict=True):
            axis.restore(saved)
        self.planes.restore(tuning["planes"])
        self.words.restore(tuning["past_words"])
        self.panel.restore(tuning["experts"])
        self.runs.restore(tuning["runs"])

    # What it says of itself.

    def memory_in_use(self) -> int:
        self.panel.share_out_says()
        return min(MEMORIES[self.best_memory(0)], self.count) if self.memories > 1 else self.count

    # Following the rows.

    @cython.cfunc
    def reshape(self) -> None:
        ScaledRows.reshape(self)
        self.planes.set_groups(len(self.labels))
        self.products, self.priors, self.boosts = np.zeros((3, len(self.labels)))

    @cython.cfunc
    def remove(self, x: float, w: float, g: float) -> None:
        slot: Index = cython.cast(cython.Py_ssize_t, x)
        if self.memories > 1 and self.bag.rows:
            group: Index = cython.cast(cython.Py_ssize_t, self.rows.table[1, slot])
            self.words.keep_past(self.bag.rows.get(slot, {}), group, w, self.planes)
        ScaledRows.remove(self, x, w, g)

    @cython.cfunc
    def release(self, handle: float) -> None:
        ScaledRows.release(self, handle)
        if self.count == 0:
            self.start_afresh()

    @cython.cfunc
    def choose(self) -> None:
        ScaledRows.choose(self)
        self.fit_discriminant()

    @cython.cfunc
    def fit_discriminant(self) -> None:
        near: Neighbourhood = self.neighbourhood()
        terms: list[Any] = []  # the feature, the term, and for a category its code
        j: Index
        for j in range(len(self.names)):
            axis: Axis = self.axes[j + 1]
            if axis.shown_by() < 2:
                continue
            if not axis.is_text and axis.spread > 0.0:
                terms.append((j, self.names[j], NAN))
            elif axis.is_text and 1 < len(axis.categories) <= MOST_CATEGORIES:
                terms += [(j, (self.names[j], each), each) for each in sorted(axis.categories)]
        if not 0 < len(terms) <= MOST_CORRELATED:
            self.planes.set_first([], np.zeros((1, len(self.labels))))
            return
        n: Index = near.size
        values: Matrix = np.empty((len(terms), n))
        weights: Vector = np.empty(n)
        classes: IntVector = np.empty(n, np.intc)
        unit: float = self.unit()
        i: Index
        k: Index
        code: float
        for i in range(n):
            weights[i] = self.rows.table[0, near.slots[i]] / unit
            classes[i] = cython.cast(cython.int, self.rows.table[1, near.slots[i]])
        for k, (j, _, code) in enumerate(terms):
            given: SinglePointer = near.line(j + 1)
            line: Pointer = cython.address(values[k, 0])
            for i in range(n):
                line[i] = given[i] if code != code else 1.0 if given[i] == code else 0.0
        plane = discriminant(values, weights, classes, len(self.labels))
        self.planes.set_first([term for _, term, _ in terms], plane)

    @cython.cfunc
    def tidy(self) -> None:
        """Drop the terms that no remembered row has, but for the commonest past words."""
        held: Index = len(self.names) + len(self.bag.postings)
        if len(self.planes.lines) <= held:
            return
        live = {*self.names, *self.bag.postings}
        self.neighbourhood()
        axis: Axis
        for name, axis in zip(self.names, self.axes[1:], strict=True):
            live.update([(name, code) for code in axis.categories])
        self.words.prune(self.planes, live)

    @cython.cfunc
    def settle(self, superseded: Flag) -> None:
        ScaledRows.settle(self, superseded)
        if self.owes_rehearsal:
            self.owes_rehearsal = False
            self.rehearse(self.runs.rows)

    # Answering.

    @cython.cfunc
    def weigh(self, guarded: Flag) -> None:
        near: Neighbourhood = self.neighbourhood()
        panel: Panel = self.panel
        groups: Index = len(self.labels)
        unit: float = self.unit()
        n: float = self.total / unit
        doubt: float = max(0.3 / (n + 1.0), 5e-4)
        panel.begin(groups)
        near.begin()
        self.planes.begin()
        naive: Index = SHAPES * self.memories
        continuity: float = self.weigh_columns(near, panel.line(naive), unit)
        group: Index
        e: Index
        for group in range(groups):
            panel.opinions[naive + 1, group] = panel.opinions[naive, group]
        if self.bag.postings or self.counts:
            self.weigh_counts(near, naive, unit)

        # Under a half-life, the nearest of all rows would mostly be faded ones.
        near.search(near.size if self.newest == 1.0 else cython.cast(cython.Py_ssize_t, 2 * n + 1))
        priors: Vector = self.priors
        for group in range(groups):
            self.boosts[group] = self.stands_for(group)
            weight: float = self.group_weights[group] * self.boosts[group]
            priors[group] = (weight / unit + 0.5) / (n + 0.5 * groups)
            log_weight: float = log(weight / unit + 1e-9)
            panel.opinions[naive, group] += log_weight
            for e in range(naive + 2, panel.experts):
                panel.opinions[e, group] = log(priors[group])
            # Its features are not really independent, so it is too sure.
            panel.opinions[naive + 1, group] = 0.5 * panel.opinions[naive + 1, group] + log_weight
        for e in range(self.memories):
            near.vote(e, self.rows.table, panel.opinions, SHAPES * e)
        for e in range(naive):
            for group in range(groups):
                if e >= naive - SHAPES:
                    panel.opinions[e, group] *= self.boosts[group]
                panel.opinions[e, group] += 0.02 * unit * priors[group]
            panel.normalise(e, doubt)
        for e in range(naive, panel.experts):
            if e >= naive + 2:
                self.planes.score(e - naive - 2, panel.line(e))
            panel.exponentiate(e, doubt, self.group_counts)
        verdict: Pointer = panel.decide(doubt, self.group_counts)
        if continuity > 0.0:
            # A sensor's long run goes on, where a sorted table's last class has no such claim.
            verdict[self.runs.group] *= exp(min(continuity, 6.0))
            panel.normalise(panel.experts + 2, doubt)
        for group in range(groups):
            self.evidence[group] = log(verdict[group] / priors[group])

    @cython.cfunc
    def weigh_columns(self, near: Neighbourhood, naive: Pointer, unit: float) -> float:
        """Show each expert the columns that can tell something of the staged row.

        In a block, return the log of the odds that the row carries on from the last one.
        """
        continuity: float = 0.0
        groups: Index = len(self.labels)
        products: Vector = self.products
        per_unit: float = 1.0 / unit
        trust: float = 1.0 / (0.03 + unit / self.total + self.total * per_unit / 300.0)
        group: Index
        j: Index
        for group in range(groups):
            products[group] = 1.0
        for j in range(len(self.names)):
            axis: Axis = self.axes[j + 1]
            if self.row[j] != self.row[j] or axis.shown_by() < 2:
                continue
            z: float = axis.place(self.row[j])
            text: Flag = axis.is_text
            if not axis.weigh(z, per_unit, products):
                continue
            if self.runs.in_block():
                continuity += axis.continuity(z, near.line(j + 1)[near.size - 1], self.runs.group)
            # A feature counts as far as the rows have it.
            share: float = min(self.readings_of(j) / cython.cast(cython.double, self.count), 1.0)
            near.add_feature(j + 1, z, share * axis.factor(trust), text, share < 1.0)
            if text:
                self.planes.add((self.names[j], z), 1.0)
            else:
                self.planes.add(self.names[j], z)
            for group in range(groups):
                # One logarithm serves as many features as a double can hold.
                if not 1e-80 < products[group] < 1e80:
                    naive[group] -= 0.5 * log(products[group])
                    products[group] = 1.0
        for group in range(groups):
            naive[group] -= 0.5 * log(products[group])
        return continuity

    @cython.cfunc
    def weigh_counts(self, near: Neighbourhood, naive: Index, unit: float) -> None:
        """Show each expert the counts. To the kernels they are one feature: their distance."""
        self.words.weigh(
            self.counts, self.bag, self.rows.table, self.planes, unit, self.panel.opinions, naive
        )
        if not self.bag.postings:
            return
        if self.by_slot.shape[0] < self.rows.size:
            self.by_slot = np.zeros(self.rows.table.shape[1])
        self.bag.distances(self.counts, True, cython.address(self.by_slot[0]), self.rows.size)
        line: SinglePointer = near.line(0)
        position: Index
        for position in range(near.start, near.size):
            line[position] = self.by_slot[near.slots[position]]
        axis: Axis = self.axes[0]
        near.add_feature(0, 0.0, axis.factor(0.0), False, False)

    # Tuning.

    @cython.cfunc
    def observe(self, weight: float) -> None:
        runs: Runs = self.runs
        if runs.in_block():
            # Often at first, since a small table has few rows to tune on.
            self.owes_rehearsal = runs.length < 512 or runs.length % 8 == 0
            if runs.length & (runs.length + 1) == 0 and 256 * runs.length > self.count:
                # The class may have doubled.
                self.hurry()
        elif self.live_groups > 1 and self.group_counts[self.group] > 0:
            self.ask(True)
            self.tune(min(weight / (runs.usual_weight or weight), 10.0))
        runs.note(self.group, weight)
        self.answered = 0

    @cython.cfunc
    def tune(self, weight: float) -> None:
        """Learn from the answer just given for the staged row."""
        panel: Panel = self.panel
        near: Neighbourhood = self.neighbourhood()
        plane: Index
        for plane in range(1, self.planes.count):
            chances: Pointer = panel.line(SHAPES * self.memories + 2 + plane)
            self.planes.learn(plane, chances, self.group, weight)
        # The shortest memory has too few rows to show which features matter.
        memory: Index = self.best_memory(min(1, self.memories - 1))
        panel.learn(self.group, weight)
        if near.used < 2 or not near.find_slopes(memory, self.rows.table, self.group):
            return
        top: float = -INFINITY
        axis: Axis
        k: Index
        for k in range(near.used):
            axis = self.axes[near.lines[k]]
            axis.climb(near.slopes[0, k] * sqrt(weight))
            top = max(top, axis.log_weight)
        for k in range(near.used):
            axis = self.axes[near.lines[k]]
            axis.log_weight = max(axis.log_weight, top - DEEPEST)

    @cython.cfunc
    def best_memory(self, shortest: Index) -> Index:
        best: Index = self.memories - 1
        most: float = 0.0
        memory: Index
        shape: Index
        for memory in range(shortest, self.memories):
            say: float = 0.0
            for shape in range(SHAPES):
                say += self.panel.says[SHAPES * memory + shape]
            # Memories that hold the same rows tie, whatever the rounding.
            if say > most * (1.0 - 1e-6):
                best, most = memory, say
        return best

    @cython.cfunc
    def rehearse(self, turn: Index) -> None:
        """Tune on a remembered row, left out of the memory meanwhile, as if rows were shuffled."""
        if self.live_groups < 2:
            return
        near: Neighbourhood = self.neighbourhood()
        due: float = turn * cython.cast(cython.double, GOLDEN) % 1.0 * self.total
        group: Index
        for group in range(len(self.labels)):
            # Half the turns go to the classes in equal parts, or a rare one would seldom have any.
            even: float = self.total / (self.live_groups * (self.group_weights[group] or 1.0))
            self.boosts[group] = 0.5 * (self.stands_for(group) + even)
        slot: Index = 0
        position: Index
        for position in range(near.start, near.size):
            if near.is_shown(position):
                slot = near.slots[position]
                group = cython.cast(cython.Py_ssize_t, self.rows.table[1, slot])
                due -= self.rows.table[0, slot] * self.boosts[group]
                if due < 0.0:
                    break
        self.stage_slot(slot)
        if self.group_counts[self.group] < 2:
            return
        importance: float = self.stands_for(self.group) / self.boosts[self.group]
        self.counts = dict(self.bag.rows.get(slot, {}))
        weight: float = self.rows.table[0, slot]
        self.rows.table[0, slot] = 0.0
        near.hide(slot, True)
        self.count_copy(near, slot, -1, weight)
        try:
            self.weigh(True)
            self.tune(importance)
        finally:
            self.count_copy(near, slot, 1, weight)
            near.hide(slot, False)
            self.rows.table[0, slot] = weight
            self.answered = 0
