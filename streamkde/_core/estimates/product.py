"""A one-variable estimate for each class and feature, read as their product."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, exp, fabs, log

from streamkde._core.base.c_types import Flag, Index, IntVector, Matrix, Pointer, Vector
from streamkde._core.base.exported import (
    State,
    require,
)
from streamkde._core.base.vectors import add_up
from streamkde._core.estimates.estimate import Estimate
from streamkde._core.summaries.base import Summary
from streamkde._core.summaries.counts import Counts
from streamkde._core.summaries.moments import Moments, export_moments, restore_moments
from streamkde._core.summaries.row_summary import RowSummary

# Stands in for the logarithm of 0 where classes are compared: the fewest zeros win.
LOG_ZERO = cython.declare(cython.double, -700.0)


@cython.cfunc
def list_members(groups: IntVector, n: Index, classes: Index) -> IntVector:
    """The places of n rows, class by class. After them are where the classes start and end."""
    places: IntVector = np.zeros(n + classes + 2, np.intc)
    i: Index
    for i in range(n):
        places[n + groups[i] + 2] += groups[i] >= 0
    for i in range(n + 2, n + classes + 2):
        places[i] += places[i - 1]
    for i in range(n):
        if groups[i] >= 0:
            place: Index = places[n + groups[i] + 1]
            places[place], places[n + groups[i] + 1] = i, place + 1
    return places


@cython.cclass
class Product(RowSummary):
    default: Summary  # empty ones, to copy
    templates: dict[Any, Summary]
    cells: list[list[Summary]]  # by feature, then class
    pooled: list[Any]  # each feature over all classes: Moments, or Counts
    touched: Index  # the class that changed since the last `settle`; -1 none, -2 several
    scheduled: Flag
    checked_kind: Any  # of estimate: comparing types is quicker than walking their bases

    _transient = "checked_kind"

    def __init__(self, default: Summary, templates: dict[Any, Summary]) -> None:
        super().__init__()
        self.default, self.templates = default, templates
        self.cells, self.pooled = [], []
        self.touched = -1
        template: Summary
        for template in [default, *templates.values()]:
            self.scheduled |= template.has_settings()
            if isinstance(template, Counts) or cython.cast(Estimate, template).restricted:
                self.categories = {}

    def export(self, window: Any) -> State:
        lines = [None] * len(self.names) if window is None else window
        densities = [
            [cell.export(line) for cell in cells]
            for cells, line in zip(self.cells, lines, strict=True)
        ]
        pooled = [
            {"moments": export_moments([one])} if type(one) is Moments else one.export(None)
            for one in self.pooled
        ]
        return super().export(window) | {"densities": densities, "pooled": pooled}

    def restore(self, state: State) -> None:
        # Before the cells are made, so that a small file cannot ask for millions.
        shape = [len(state["classes"])] * len(state["features"])
        require([len(line) for line in state["densities"]] == shape, "the number of densities")
        super().restore(state)
        for cells, line in zip(self.cells, state["densities"], strict=True):
            for cell, saved in zip(cells, line, strict=True):
                cell.restore(saved)
                cell.restore_settings(saved)
        for one, saved in zip(self.pooled, state["pooled"], strict=True):
            if type(one) is Moments:
                restore_moments([one], saved["moments"])
            else:
                one.restore(saved)

    @cython.cfunc
    def keeps_readings(self) -> Flag:
        template: Summary
        for template in [self.default, *self.templates.values()]:
            if template.keeps_readings():
                return True
        return False

    @cython.cfunc
    def has_settings(self) -> Flag:
        return self.scheduled

    @cython.cfunc
    def template(self, name: Any) -> Summary:
        return self.templates.get(name, self.default)

    @cython.cfunc
    def is_categorical(self, name: Any) -> Flag:
        return isinstance(self.template(name), Counts)

    @cython.cfunc
    def accept(self, name: Any, value: float) -> None:
        template: Estimate = cython.cast(Estimate, self.template(name), typecheck=True)
        if template.restricted:
            template.accept(value, f"feature {name!r}")

    @cython.cfunc
    def rename(self, column: Index) -> None:
        self.cells[column] = []
        self.pooled[column] = Counts(0.0) if self.is_categorical(self.names[column]) else Moments()
        if self.categories:
            self.categories.pop(column, None)

    @cython.cfunc
    def reshape(self) -> None:
        while len(self.cells) < len(self.names):
            self.cells.append([])
            self.pooled.append(None)
            self.rename(len(self.cells) - 1)
        makers: dict[Summary, Any] = {}
        cells: list[Summary]
        for name, cells in zip(self.names, self.cells, strict=True):
            template: Summary = self.template(name)
            while len(cells) < len(self.labels):
                if template not in makers:
                    makers[template] = template.maker()
                cells.append(makers[template]())

    @cython.cfunc
    @cython.inline
    @cython.final
    def cell(self, column: Index, group: Index) -> Summary:
        cells: list[Summary] = self.cells[column]
        cell = cells[group]
        if type(cell) is type(self.default):
            return cython.cast(Summary, cell)
        return cython.cast(Summary, cell, typecheck=True)

    @cython.cfunc
    @cython.inline
    @cython.final
    def estimate(self, column: Index, group: Index) -> Estimate:
        cells: list[Any] = self.cells[column]
        return self.as_estimate(cells[group])

    @cython.cfunc
    @cython.inline
    @cython.final
    def as_estimate(self, cell: Any) -> Estimate:
        if type(cell) is not self.checked_kind:
            if not isinstance(cell, Estimate):
                raise TypeError("the feature is not numeric")
            self.checked_kind = type(cell)
        return cython.cast(Estimate, cell)

    @cython.cfunc
    def add(self, x: float, w: float, g: float) -> None:
        self.recall(x)
        self.count_row(1, w, g)

    @cython.cfunc
    def remove(self, x: float, w: float, g: float) -> None:
        self.recall(x)
        self.count_row(-1, w, g)

    @cython.cfunc
    def count_row(self, sign: Index, w: float, g: float) -> None:
        group: Index = self.group
        self.touched = group if self.touched in (-1, group) else -2
        j: Index
        for j in range(len(self.names)):
            x: float = self.row[j]
            if x != x:
                continue
            cell: Summary = self.cell(j, group)
            cell.removable = self.removable
            pooled = self.pooled[j]
            if type(pooled) is Moments:
                if self.categories is not None and self.estimate(j, group).restricted:
                    x = self.estimate(j, group).accept(x, self.roles[j])
            else:
                x = cell.stage(self.value(j))
                cython.cast(Summary, pooled, typecheck=True).stage(self.value(j))
                cython.cast(Summary, pooled).removable = self.removable
            if sign > 0:
                cell.learn(x, w, g)
            else:
                cell.unlearn(x, w, g)
                self.stale |= cell.stale
            if type(pooled) is not Moments:
                if sign > 0:
                    cython.cast(Summary, pooled).learn(x, w, g)
                else:
                    cython.cast(Summary, pooled).unlearn(x, w, g)
            elif sign > 0:
                cython.cast(Moments, pooled).add(x, w * g)
            else:
                self.stale |= cython.cast(Moments, pooled).remove(x, w * g)
        self.count_in_group(group, sign, sign * w * g)

    @cython.cfunc
    def settle(self, superseded: Flag) -> None:
        j: Index
        group: Index
        stop: Index = len(self.labels) if self.touched == -2 else self.touched + 1
        for group in range(max(self.touched, 0), stop if self.scheduled else 0):
            for j in range(len(self.names)):
                cell: Summary = self.cell(j, group)
                cell.settle(superseded)
                self.stale |= cell.stale
        self.touched = -1

    @cython.cfunc
    def learn_block(self, block: Matrix, groups: IntVector, n: Index, coming: Index) -> Flag:
        if self.categories is not None or len(self.labels) > n // 16:
            return False
        work: Vector = np.empty(n)
        values: Pointer = cython.address(work[0])
        places: IntVector = list_members(groups, n, len(self.labels))
        group: Index
        i: Index
        j: Index
        for group in range(len(self.labels)):
            members: Index = places[n + group + 1] - places[n + group]
            slots = cython.cast(cython.p_int, cython.address(places[places[n + group]]))
            for j in range(len(self.names) if members else 0):
                held: Index = 0
                line: Pointer = cython.address(block[j, n - 1]) + (1 - n)
                for i in range(members):
                    x: float = line[slots[i]]
                    values[held] = x
                    held += x == x
                self.estimate(j, group).learn_many(values, held)
                cython.cast(Moments, self.pooled[j], typecheck=True).add_many(values, held)
            self.count_in_group(group, members, members)
            self.tally(members)
        return True

    @cython.cfunc
    def rescale(self, factor: float) -> None:
        RowSummary.rescale(self, factor)
        cell: Summary
        for cells, pooled in zip(self.cells, self.pooled, strict=True):
            if type(pooled) is Moments:
                cython.cast(Moments, pooled).rescale(factor)
            for cell in cells if type(pooled) is Moments else [*cells, pooled]:
                if cell.newest * factor < 1e-75 and not self.removable:
                    cell.clear()
                elif cell.count:
                    cell.scale(factor)

    @cython.cfunc
    def absorb(self, other: Summary, factor: float) -> None:
        RowSummary.absorb(self, other, factor)
        theirs: Product = cython.cast(Product, other, typecheck=True)
        self.touched = -2
        for name, cells, pooled in zip(theirs.names, theirs.cells, theirs.pooled, strict=True):
            j: Index = self.columns[name]
            if type(pooled) is Moments:
                cython.cast(Moments, self.pooled[j], typecheck=True).merge(pooled, factor)
            else:
                cython.cast(Summary, self.pooled[j], typecheck=True).merge(pooled, factor)
            cell: Summary
            for label, cell in zip(theirs.labels, cells, strict=True):
                if cell.count and cell.newest * factor >= 1e-75:
                    self.cell(j, self.groups[label]).merge(cell, factor)

    @cython.cfunc
    def wipe(self) -> None:
        RowSummary.wipe(self)
        self.touched = -2
        cell: Summary
        for cells, pooled in zip(self.cells, self.pooled, strict=True):
            if type(pooled) is Moments:
                cython.cast(Moments, pooled).reset()
            for cell in cells if type(pooled) is Moments else [*cells, pooled]:
                cell.clear()

    @cython.cfunc
    def spread(self, column: Index) -> float:
        pooled = self.pooled[column]
        if type(pooled) is not Moments:
            return 1.0
        moments: Moments = pooled
        return moments.sd(moments.weight) if moments.count > 1 else 0.0

    @cython.cfunc
    def readings_of(self, column: Index) -> Index:
        pooled = self.pooled[column]
        if type(pooled) is Moments:
            return cython.cast(Moments, pooled).count
        return cython.cast(Summary, pooled, typecheck=True).count

    @cython.cfunc
    def weigh(self, guarded: Flag) -> None:
        groups: Index = len(self.labels)
        group: Index
        j: Index
        for group in range(groups):
            self.evidence[group] = 0.0
        for j in range(len(self.names)):
            if self.row[j] == self.row[j] and self.weigh_feature(j, self.row[j], guarded):
                for group in range(groups):
                    self.evidence[group] += self.terms[group]

    @cython.cfunc
    def weigh_feature(self, column: Index, x: float, guarded: Flag) -> Flag:
        """Put each class's log density of one value in `terms`, unless it is to be left out."""
        pooled = self.pooled[column]
        numeric: Flag = type(pooled) is Moments
        if not numeric:
            seen: dict[Any, Any] = cython.cast(Counts, pooled, typecheck=True).weights
            if not seen or (self.live_groups > 1 and self.value(column) not in seen):
                return False
        else:
            moments: Moments = cython.cast(Moments, pooled)
            if moments.count == 0 or (self.live_groups > 1 and moments.squares == 0.0):
                return False
        cells: list[Any] = self.cells[column]
        shown_by: Index = 0
        group: Index
        for group in range(len(cells)):
            term: float = NAN
            if numeric:
                cell: Estimate = self.as_estimate(cells[group])
                if cell.count:
                    if cell.schedule is not None:
                        cell.ready(1)
                    term = (
                        cell.evidence(x)
                        if cell.schedule is not None and guarded
                        else cell.log_pdf(x)
                    )
                    if guarded and (cell.degenerate or term == -INFINITY):
                        term = self.guard(cell, column, x, term)
            else:
                counts: Counts = cython.cast(Counts, cells[group], typecheck=True)
                if counts.count:
                    term = log(counts.mass(self.value(column), len(seen)))
                    term = max(term, LOG_ZERO) if guarded else term
            shown_by += term == term
            self.terms[group] = term
        if shown_by == 1 and self.live_groups > 1:
            # There is nothing to compare.
            return False
        if shown_by < len(cells):
            self.lend_terms()
        return True

    @cython.cfunc
    def guard(self, cell: Estimate, column: Index, x: float, term: float) -> float:
        """A usable log density where a class has no spread of its own, or no mass at x."""
        spread: float = self.spread(column)
        if spread < 1e-290:
            return term if term > -INFINITY else LOG_ZERO - log(1.0 + cell.distance(x))
        if not cell.degenerate or self.live_groups == 1:
            return LOG_ZERO - min(cell.distance(x) / spread, 1e300) - log(spread)
        # One reading could be anywhere in the pooled spread; each repeat pins the class closer.
        width: float = spread * cell.unit() / cell.total
        return -0.9189385332046727 - log(width) - min(0.5 * (cell.distance(x) / width) ** 2, 1e300)

    @cython.cfunc
    def lend_terms(self) -> None:
        """A class that has not shown a feature gets the mixture of those that have."""
        top: float = -1e308
        mass: float = 0.0
        weight: float = 0.0
        group: Index
        for group in range(len(self.labels)):
            top = max(top, self.terms[group])
        for group in range(len(self.labels)):
            if self.terms[group] == self.terms[group]:
                mass += self.group_weights[group] * exp(self.terms[group] - top)
                weight += self.group_weights[group]
        for group in range(len(self.labels)):
            if self.terms[group] != self.terms[group]:
                self.terms[group] = top + log(mass / weight) if mass > 0.0 else top

    @cython.cfunc
    def weigh_block(self, block: Matrix, n: Index, guarded: Flag, out: Matrix) -> Flag:
        if self.categories is not None or n > min(block.shape[1], out.shape[1]):
            return False
        groups: Index = len(self.labels)
        terms: Matrix = np.empty((groups, n))
        group: Index
        i: Index
        j: Index
        out[:, :] = 0.0
        for j in range(len(self.names)):
            self.weigh_line(j, cython.address(block[j, 0]), guarded, terms)
            for group in range(groups):
                sums: Pointer = cython.address(out[group, 0])
                own: Pointer = cython.address(terms[group, 0])
                for i in range(n):
                    sums[i] += own[i]
        return True

    @cython.cfunc
    def weigh_line(self, column: Index, xs: Pointer, guarded: Flag, terms: Matrix) -> None:
        """`weigh_feature` of many values: all at once, where no class needs a guard."""
        n: Index = terms.shape[1]
        own_densities: Flag = self.spread(column) != 0.0
        checksum: float = add_up(xs, n)
        group: Index
        for group in range(terms.shape[0]):
            cell: Estimate = self.estimate(column, group)
            if cell.count:
                cell.ready(n)
            own_densities &= cell.count > 0 and not cell.degenerate
            if own_densities:
                cell.log_pdf_many(xs, cython.address(terms[group, 0]), n, guarded)
                checksum += add_up(cython.address(terms[group, 0]), n)
        i: Index
        for i in range(0 if own_densities and fabs(checksum) < INFINITY else n):
            usual: Flag = own_densities and xs[i] == xs[i]
            for group in range(terms.shape[0]):
                usual = usual and fabs(terms[group, i]) < INFINITY
            if not usual:
                used: Flag = xs[i] == xs[i] and self.weigh_feature(column, xs[i], guarded)
                for group in range(terms.shape[0]):
                    terms[group, i] = self.terms[group] if used else 0.0
