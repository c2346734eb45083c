"""Estimates that read bins or a sorted buffer."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.math import ceil

from streamkde._core.base.c_types import Flag, Index, Pointer
from streamkde._core.base.exported import (
    State,
    export_fields,
    require,
    restore_amounts,
)
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.base.sorting import sorted_copy
from streamkde._core.estimates.estimate import Estimate
from streamkde._core.summaries.base import Schedule, Summary
from streamkde._core.summaries.bins import Bins
from streamkde._core.summaries.filling import DenseCells, dense_cells
from streamkde._core.summaries.moments import Moments, export_moments, restore_moments
from streamkde._core.summaries.regrid import coarsen, grid_width, split, thin
from streamkde._core.summaries.sample import Sample
from streamkde._core.summaries.sorted_buffer import SortedBuffer

# At 40 bytes a cell, this keeps a summary under 1 MB.
MOST_CELLS = cython.declare(cython.Py_ssize_t, 20480)
FINE_CELLS = cython.declare(cython.Py_ssize_t, 4096)
REGRIDDING = {"cell_limit": "limit", "next_cell_width": "next_width"}
GROWTH = {"regrid_at": "regrid_at", "look_at": "look_at", "heaviest_share": "heaviest_share"}


@cython.cclass
class SampledEstimate(Estimate):
    """Bins are kept finer than the estimate needs, so that it can narrow as readings come.

    Queries read a coarser view of them, which is built on demand and then kept up to date.
    """

    store: Sample
    bins: Bins | None  # the store, if it is bins
    moments: Moments  # exact, whatever the cells lose
    fine_cells: Index  # up to here the bins keep every distinct value, or as fine a grid as fits
    fresh_up_to: Index  # so many readings are few enough to choose anew for each query
    limit: Index  # cells at which the bins are looked at again
    next_width: float  # for the bins, when they are next filled afresh
    # While nothing is forgotten, the cells follow the setting when the count is eightfold, and
    # sooner if a look now and then finds the weight gathering in one of them.
    regrid_at: Index
    look_at: Index
    heaviest_share: float
    view: Bins | None  # call it through a local name, or another thread could free it meanwhile
    view_width: float  # 0 where queries read the store
    dense: DenseCells | None  # only during a batch

    _transient = "bins view dense"

    @cython.cfunc
    def hold(self, store: Sample, interval: float) -> None:
        self.store, self.moments = store, Moments()
        self.fine_cells, self.fresh_up_to = FINE_CELLS, 16
        self.schedule = Schedule(interval) if interval else None
        self._reset_caches()

    def _reset_caches(self) -> None:
        self.bins = cython.cast(Bins, self.store) if isinstance(self.store, Bins) else None
        self.view = None

    def export(self, window: Any) -> State:
        if window is not None and self.bins is not None and self.bins.width:
            window = [self.stored(x) for x in window.tolist()]
        cells = {"cells": self.store.export(window), "moments": export_moments([self.moments])}
        return super().export(window) | cells | export_fields(self, REGRIDDING | GROWTH)

    def restore(self, state: State) -> None:
        super().restore(state)
        self.store.restore(state["cells"])
        require((self.store.distinct() > 0) == (self.count > 0), "the number of cells")
        restore_amounts(self, REGRIDDING | (GROWTH if "look_at" in state else {}), state)
        restore_moments([self.moments], state["moments"])

    @cython.cfunc
    def keeps_readings(self) -> Flag:
        return self.bins is None

    @cython.cfunc
    def is_order_free(self) -> Flag:
        return self.bins is None

    @cython.cfunc
    def stored(self, x: float) -> float:
        """A reading as the store holds it."""
        return x

    @cython.cfunc
    def viewed(self, stored: float) -> float:
        """A stored value as the view holds it."""
        return stored

    @cython.cfunc
    def build_view(self, bins: Bins) -> Bins:
        view: Bins = Bins(0.0)
        view.assign(bins.cells(), self.view_width)
        return view

    @cython.cfunc
    @cython.final
    def sample(self) -> Sample:
        """What queries read."""
        if self.view_width == 0.0 or self.bins is None:
            return self.store
        if self.view is None:
            self.view = self.build_view(self.bins)
        return self.view

    @cython.cfunc
    @cython.inline
    @cython.final
    def is_crowded(self) -> Flag:
        return self.bins is not None and self.limit > 0 and self.bins.exceeds(self.limit)

    @cython.cfunc
    def add(self, x: float, w: float, g: float) -> None:
        self.moments.add(x, w * g)
        x = self.stored(x)
        self.store.add(x, w * g)
        view: Bins | None = self.view
        if view is not None:
            view.add(self.viewed(x), w * g)
        if self.is_crowded():
            self.hurry()

    @cython.cfunc
    def add_many(self, xs: Pointer, n: Index) -> Index:
        done: Index = 0
        while done < n and not (done and self.is_crowded()):
            # The moments follow while the readings are still in the processor's cache.
            most: Index = n - done if self.bins is None else min(n - done, 500_000)
            step: Index = self.store_many(xs + done, most)
            self.moments.add_many(xs + done, step)
            done += step
        return done

    @cython.cfunc
    def store_many(self, xs: Pointer, n: Index) -> Index:
        self.view = None
        limit: Index = self.limit if self.limit else 1 << 62
        bins: Bins | None = self.bins
        if bins is not None and self.dense is None:
            self.dense = dense_cells(bins, xs, n)
        dense: DenseCells | None = self.dense
        done: Index = 0 if dense is None else dense.take(xs, n, limit)
        if dense is not None and (not done or dense.is_spent(limit)):
            self.pour()
        if bins is not None and bins.width == 0.0 and 2 * bins.distinct() >= self.moments.count:
            # Values seldom repeat, and a sort opens their cells fastest.
            done = min(n, limit + 1 - bins.distinct())
            done = done if done > 64 + bins.size // 8 else 0
            if done:
                bins.add_ascending(sorted_copy(xs, done))
        done = done if done else self.store.add_many(xs, n, limit)
        if self.is_crowded():
            self.hurry()
        return done

    @cython.cfunc
    @cython.final
    def pour(self) -> None:
        dense, self.dense = self.dense, None
        if dense is not None:
            cython.cast(DenseCells, dense).pour()

    @cython.cfunc
    def learn_many(self, xs: Pointer, n: Index) -> None:
        try:
            done: Index = self.learn_by_stretches(xs, n)
            Estimate.learn_many(self, xs + done, n - done)
        finally:
            self.pour()

    @cython.cfunc
    def recount(self) -> None:
        """Bins and moments change together, but the buffer's list can be stopped at any point."""
        if self.bins is None:
            buffer: SortedBuffer = cython.cast(SortedBuffer, self.store, typecheck=True)
            buffer.salvage().sum_into(self.moments)
        more: Index = self.moments.count - self.count
        if more:
            weight: float = self.moments.weight - self.total
            self.count += more
            self.total = self.gain_square = self.moments.weight
            self.square = max(
                self.square + weight * weight / more, self.total**2 / max(self.count, 1)
            )
        if not self.count:
            self.clear()

    @cython.cfunc
    def learn_by_stretches(self, xs: Pointer, n: Index) -> Index:
        """Up to the batch's last refresh, and past those that would leave no trace."""
        schedule: Schedule | None = self.schedule
        done: Index = 0
        while schedule is not None and self.is_growing() and done < n:
            few: Index = 0 if self.bins is None else self.fresh_up_to + 1 - self.count
            if few > 0:
                few = self.tally_to_a_refresh(schedule, min(few, n - done), True)
                done += self.add_many(xs + done, few)
                schedule.defer(True)
            elif self.readings_until_due() <= n - done:
                done += self.add_to_a_refresh(schedule, xs + done, n - done)
            else:
                break
            due: float = (
                self.next_turn(schedule) if schedule.is_due() else self.readings_until_due()
            )
            self.settle(max(due, 1.0) <= n - done)
            PyErr_CheckSignals()
        return done

    @cython.cfunc
    def add_to_a_refresh(self, schedule: Schedule, xs: Pointer, n: Index) -> Index:
        count: Index = self.count
        total: float = self.total
        square: float = self.square
        gained: float = schedule.gained
        due: float = schedule.due
        planned: Index = self.tally_to_a_refresh(schedule, n, False)
        added: Index = self.add_many(xs, planned)
        if added < planned:
            self.count, self.total, self.gain_square, self.square = count, total, total, square
            schedule.gained, schedule.due = gained, due
            self.tally_to_a_refresh(schedule, added, True)
            if self.is_crowded():
                self.hurry()
        return added

    @cython.cfunc
    def tally_to_a_refresh(self, schedule: Schedule, n: Index, whole: Flag) -> Index:
        """Count readings up to the last refresh among n, or to one that may change the cells.

        With `whole`, count all n.
        """
        done: Index = 0
        while True:
            step: Index = cython.cast(
                cython.Py_ssize_t, ceil(min(self.readings_until_due(), n - done))
            )
            self.tally(step)
            done += step
            is_last: Flag = ceil(self.next_turn(schedule)) > n - done
            if done == n or (not whole and (is_last or self.is_time_to_look())):
                return done
            self.restart_schedule(schedule)

    @cython.cfunc
    @cython.final
    def is_growing(self) -> Flag:
        return not self.removable and self.gain_square == self.total

    @cython.cfunc
    @cython.final
    def is_time_to_look(self) -> Flag:
        return self.bins is not None and self.bins.width > 0.0 and self.count >= self.look_at

    @cython.cfunc
    def remove(self, x: float, w: float, g: float) -> None:
        self.store.remove(self.stored(x), w * g)
        self.stale |= self.moments.remove(x, w * g)
        view: Bins | None = self.view
        if view is not None:
            view.remove(self.viewed(self.stored(x)), w * g)

    @cython.cfunc
    def rescale(self, factor: float) -> None:
        self.store.rescale(factor)
        self.moments.rescale(factor)
        self.view = None

    @cython.cfunc
    def absorb(self, other: Summary, factor: float) -> None:
        theirs: SampledEstimate = cython.cast(SampledEstimate, other, typecheck=True)
        self.store.absorb(theirs.store, factor)
        self.moments.merge(theirs.moments, factor)
        self.look_at = self.regrid_at = 0
        self.view = None

    @cython.cfunc
    def wipe(self) -> None:
        self.store.wipe()
        self.moments.reset()
        if self.bins is not None and self.schedule is not None:
            self.bins.set_width(self.next_width)
            self.next_width = 0.0
        self.view = None

    @cython.cfunc
    def is_small(self) -> Flag:
        return (self.store.distinct() if self.bins is None else self.count) <= self.fresh_up_to

    @cython.cfunc
    def ready(self, queries: Index) -> None:
        self.catch_up()
        # Running sums would take a full summary past its budget.
        if queries > 1 and (self.removable or self.limit < MOST_CELLS * 3 // 4):
            self.sample().expect(queries)

    @cython.cfunc
    def refresh(self, superseded: Flag) -> None:
        bins: Bins | None = self.bins
        regridding: Flag = not self.is_growing() or not self.limit or self.is_crowded()
        if bins is not None and not regridding and self.is_time_to_look():
            self.look_at = self.next_look()
            regridding = self.count >= self.regrid_at or self.is_gathering(bins)
        if bins is not None and regridding and self.keeps_each_value(bins):
            self.set_limit(bins)
            regridding = False
        if superseded and not regridding:
            return
        self.pour()
        self.choose()
        if regridding and bins is not None and self.is_growing():
            self.regrid_growing(bins)
        elif regridding:
            self.tidy()
        self.suit_cells()

    @cython.cfunc
    @cython.final
    def is_gathering(self, bins: Bins) -> Flag:
        most: float = 1.3 * self.heaviest_share * self.total
        dense: DenseCells | None = self.dense
        if dense is not None and bins.heaviest() + dense.most_added() <= most:
            return False
        self.pour()
        return bins.heaviest() > most

    @cython.cfunc
    def next_look(self) -> Index:
        return self.count + self.count // 2

    @cython.cfunc
    def keeps_each_value(self, bins: Bins) -> Flag:
        return self.is_growing() and bins.width == 0.0 and bins.distinct() <= self.fine_cells

    @cython.cfunc
    def regrid_growing(self, bins: Bins) -> None:
        width: float = bins.finest()
        self.tidy()
        # Cells that had to be split may have to be split again.
        split: Flag = 0.0 < bins.finest() < width
        self.look_at = self.count + self.count // 4 if split else self.next_look()
        self.regrid_at = self.look_at if split else 8 * self.count
        self.heaviest_share = bins.heaviest() / self.total

    @cython.cfunc
    def suit_cells(self) -> None:
        """After a choice, and any change of the cells, fit the setting or the view to them."""

    @cython.cfunc
    def regrid(self, bins: Bins, wanted: float, coarsest: float, reach: float) -> None:
        """Keep the bins finer than `coarsest`, and no finer than `wanted` once they are many.

        Past the budget they may be thrice as wide, and then light cells are joined, starting
        with those much closer than `reach`.
        """
        self.drop_faded(bins)
        if bins.width > coarsest and self.removable:
            # Finer bins can be filled again from the window.
            self.next_width = grid_width(wanted / 4.0)
            self.stale = True
        elif bins.width > (
            max(coarsest, 4.0 * wanted) if bins.distinct() > self.fine_cells else coarsest
        ):
            _: Index
            for _ in range(3):
                if bins.width > wanted:
                    thin(bins, MOST_CELLS * 13 // 16, reach)
                    split(bins, self.unit())
        elif bins.distinct() > self.fine_cells:
            coarsen(bins, self.fine_cells * 3 // 4, wanted, ())
        if bins.distinct() > MOST_CELLS - MOST_CELLS // 16 and not self.removable:
            coarsen(bins, MOST_CELLS * 13 // 16, 3.0 * wanted, ())
            thin(bins, MOST_CELLS * 13 // 16, reach)
        self.set_limit(bins)

    @cython.cfunc
    def drop_faded(self, bins: Bins) -> None:
        bins.flush()
        self.next_width = 0.0
        if not self.removable and self.gain_square != self.total:
            # Under a half-life, cells fade for good.
            bins.fuse(1e-15 * self.unit())

    @cython.cfunc
    def keep_within_budget(self, bins: Bins, reach: float) -> None:
        if bins.distinct() > MOST_CELLS - MOST_CELLS // 16:
            thin(bins, MOST_CELLS * 13 // 16, reach)

    @cython.cfunc
    def cell_budget(self) -> Index:
        return MOST_CELLS

    @cython.cfunc
    def set_limit(self, bins: Bins) -> None:
        self.limit = bins.distinct() + bins.distinct() // 4
        # New values among many repeats, such as of a sensor that comes alive, are news.
        if self.is_growing() and bins.width:
            self.limit = max(self.limit, self.fine_cells)
        elif self.is_growing() and 2 * bins.distinct() >= self.count:
            self.limit = self.fine_cells
        if not self.removable:
            self.limit = min(self.limit, MOST_CELLS)

    @cython.cfunc
    def distance(self, x: float) -> float:
        return self.sample().nearest(x)

    @cython.cfunc
    def own_moments(self) -> Moments:
        return self.moments

    @cython.cfunc
    def pick(self, rng: RandomNumbers) -> float:
        """A value that queries read, at random by weight."""
        return self.sample().value_at(rng.uniform() * self.total)
