"""The interface through which forgetting drives every summary."""

from __future__ import annotations

import functools
import pickle
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY

from streamkde._core.base.c_types import Flag, Index
from streamkde._core.base.exported import (
    State,
    export_fields,
    floats,
    require,
    restore_amounts,
)
from streamkde._core.base.state import Stateful

# While a summary is growing to this size its settings are too noisy to be worth following closely.
FEW_READINGS = cython.declare(cython.Py_ssize_t, 256)


TOTALS = {
    "count": "count",
    "weight": "total",
    "gain_square": "gain_square",
    "square": "square",
    "newest_gain": "newest",
    "subtracted": "subtracted",
    "needs_relearning": "stale",
    "removable": "removable",
}
TURNOVER = {"gained": "gained", "lost": "lost", "due": "due"}


@cython.final
@cython.cclass
class Schedule(Stateful):
    """When automatic settings are chosen again: as the weight turns over, never as queries come.

    While choosing is cheap they follow every change instead, and the next query does the choosing.
    """

    interval: float  # the share of the weight that turns over between choices
    gained: float
    lost: float
    due: float
    deferring: Flag
    pending: Flag

    def __init__(self, interval: float) -> None:
        self.interval = interval

    @cython.cfunc
    @cython.inline
    def is_due(self) -> Flag:
        return max(self.gained, self.lost) >= self.due

    @cython.cfunc
    def restart(self, due: float) -> None:
        self.gained, self.lost, self.due = 0.0, 0.0, due

    @cython.cfunc
    def hurry(self) -> None:
        self.due = 0.0

    @cython.cfunc
    @cython.inline
    def defer(self, deferring: Flag) -> None:
        self.deferring = self.pending = deferring

    @cython.cfunc
    def rescale(self, factor: float) -> None:
        self.gained *= factor
        self.lost *= factor
        self.due *= factor


@cython.cclass
class Summary(Stateful):
    """The weights of the readings, and the schedule on which automatic settings follow them.

    A reading arrives as a double `x`, its weight `w` and its gain `g`. Under a half-life new
    readings get growing gains, which is cheaper than shrinking all the old ones. A subclass
    implements `add`, `remove`, `rescale`, `absorb` and `wipe`, extends `export` and `restore`, and
    has a `schedule` and `choose` if it has automatic settings.
    """

    count: Index
    total: float  # sum of w g
    gain_square: float  # sum of w g^2
    square: float  # sum of (w g)^2
    newest: float  # the largest gain
    subtracted: float  # weight taken out since the sums were last exact
    schedule: Schedule | None

    stale: Flag  # subtraction has cost precision: learn the remembered readings again
    removable: Flag  # readings may be taken out, so they must stay findable

    @cython.cfunc
    def keeps_readings(self) -> Flag:
        """Whether a half-life must drop faded readings for memory to stay flat."""
        return False

    @cython.cfunc
    def needs_ledger(self) -> Flag:
        """Whether readings can be found again only by their handles."""
        return False

    @cython.cfunc
    def is_order_free(self) -> Flag:
        """Whether nothing depends on readings that have left."""
        return False

    @cython.cfunc
    def spares_rows(self) -> Flag:
        """Whether a count window must ask `spares` before it lets a reading go."""
        return False

    @cython.cfunc
    def spares(self, handle: float) -> Flag:
        """Whether the next in line should leave instead."""
        return False

    @cython.cfunc
    def has_settings(self) -> Flag:
        return self.schedule is not None

    @cython.cfunc
    def allow_removal(self) -> None:
        self.removable = True

    def maker(self) -> Any:
        """For an empty one: a function that makes more, several times quicker than `deepcopy`."""
        return functools.partial(pickle.loads, pickle.dumps(self))

    def export(self, window: Any) -> State:
        """What was learned, as plain values. `window` has the numbers still in one, if any."""
        state = export_fields(self, TOTALS)
        if self.schedule is not None:
            state["schedule"] = export_fields(self.schedule, TURNOVER)
            if self.count and not self.schedule.deferring:
                state["chosen"] = self.export_chosen()
        return state

    def restore(self, state: State) -> None:
        """Fill an empty summary. `restore_settings` follows, once its window is back too."""
        restore_amounts(self, TOTALS, state)
        sums: float = min(self.total, self.gain_square, self.square, self.newest)
        require((sums > 0.0) == (self.count > 0), "the total weight")
        if self.schedule is not None and "schedule" in state:
            restore_amounts(self.schedule, TURNOVER, state["schedule"])

    def restore_settings(self, state: State) -> None:
        """Settings that the state lacks are chosen anew."""
        if self.schedule is None or self.count == 0:
            return
        if "chosen" in state:
            self.restore_chosen(state["chosen"])
        elif self.is_small():
            self.schedule.defer(True)
        else:
            self.refresh(False)

    def export_chosen(self) -> State:
        return {}

    def restore_chosen(self, chosen: State) -> None:
        pass

    def export_window(self, handles: Any) -> State:
        """The readings that these handles stand for."""
        return {"values": handles}

    def restore_window(self, window: State, weights: Any) -> Any:
        """Keep those readings again, and return their handles."""
        values = floats(window["values"], len(weights))
        require(np.isfinite(values).all(), "a reading")
        return values

    @cython.cfunc
    def add(self, x: float, w: float, g: float) -> None:
        raise NotImplementedError

    @cython.cfunc
    def remove(self, x: float, w: float, g: float) -> None:
        raise NotImplementedError

    @cython.cfunc
    def rescale(self, factor: float) -> None:
        raise NotImplementedError

    @cython.cfunc
    def absorb(self, other: Summary, factor: float) -> None:
        raise NotImplementedError

    @cython.cfunc
    def wipe(self) -> None:
        raise NotImplementedError

    @cython.cfunc
    def choose(self) -> None:
        """Set the automatic settings, from the contents alone."""

    @cython.cfunc
    def tidy(self) -> None:
        """Reshape the contents to suit the settings just chosen."""

    @cython.cfunc
    def is_small(self) -> Flag:
        """Whether choosing is cheap enough to do for every query."""
        return self.count <= 16

    # A reading that is no number is staged in the summary, and `x` is negative. `keep` then
    # returns a handle that stands for it.

    @cython.cfunc
    def keep(self, x: float) -> float:
        return x

    @cython.cfunc
    def release(self, handle: float) -> None:
        pass

    @cython.cfunc
    def unstage(self, x: float) -> Any:
        """The reading as a Python object, which `stage` of a like summary accepts."""
        return x

    @cython.cfunc
    def stage(self, reading: Any) -> float:
        return float(reading)

    @cython.cfunc
    def matches(self, handle: float, x: float) -> Flag:
        return bool(self.unstage(handle) == self.unstage(x))

    @cython.cfunc
    def learn(self, x: float, w: float, g: float) -> None:
        weight: float = w * g
        self.count += 1
        self.total += weight
        self.gain_square += weight * g
        self.square += weight * weight
        if self.schedule is not None:
            self.schedule.gained += weight
        self.newest = max(self.newest, g)
        self.add(x, w, g)

    @cython.cfunc
    def tally(self, n: Index) -> None:
        """Count n readings of weight and gain 1, which the caller adds in bulk."""
        self.tally_gained(n, n, n, 1.0)

    @cython.cfunc
    @cython.final
    def tally_gained(self, n: Index, gains: float, squares: float, newest: float) -> None:
        """The same under a half-life, from the sums of their gains and of the gains' squares."""
        self.count += n
        self.total += gains
        self.gain_square += squares
        self.square += squares
        if self.schedule is not None:
            self.schedule.gained += gains
        self.newest = newest

    @cython.cfunc
    def unlearn(self, x: float, w: float, g: float) -> None:
        if self.count <= 0:
            raise ValueError("there is no reading to revert")
        self.remove(x, w, g)
        self.count -= 1
        if self.count == 0:
            self.clear()
            return
        weight: float = w * g
        # A heavy weight can take the light ones with it; keep the sums positive until mended.
        self.total = max(self.total - weight, 1e-17 * weight)
        self.gain_square = max(self.gain_square - weight * g, 1e-17 * weight * g)
        self.square = max(self.square - weight * weight, 1e-34 * weight * weight)
        if self.schedule is not None:
            self.schedule.lost += weight
        if weight != 1.0 or self.total != self.count:
            self.subtracted += weight
            if self.subtracted > 65536.0 * self.total or weight * weight > 65536.0 * self.square:
                self.stale = True

    @cython.cfunc
    def scale(self, factor: float) -> None:
        """Multiply every gain."""
        self.total *= factor
        self.gain_square *= factor * factor
        self.square *= factor * factor
        self.newest *= factor
        self.subtracted *= factor
        if self.schedule is not None:
            self.schedule.rescale(factor)
        self.rescale(factor)

    @cython.cfunc
    def merge(self, other: Summary, factor: float) -> None:
        """Add the readings of a like summary, with their gains multiplied."""
        self.count += other.count
        self.total += other.total * factor
        self.gain_square += other.gain_square * factor * factor
        self.square += other.square * factor * factor
        self.newest = max(self.newest, other.newest * factor)
        self.absorb(other, factor)
        self.hurry()

    @cython.cfunc
    def clear(self) -> None:
        self.count = 0
        self.total = self.gain_square = self.square = self.newest = self.subtracted = 0.0
        if self.schedule is not None:
            self.schedule.restart(0.0)
        self.stale = False
        self.wipe()

    @cython.cfunc
    @cython.final
    def hurry(self) -> None:
        """Refresh after this change, whatever the schedule says."""
        if self.schedule is not None:
            self.schedule.hurry()

    @cython.cfunc
    def settle(self, superseded: Flag) -> None:
        """After a change, refresh the automatic settings if the schedule says so.

        They are `superseded` if the batch in hand will refresh them again before any query.
        """
        schedule: Schedule | None = self.schedule
        if schedule is None or self.count == 0:
            return
        is_due: Flag = schedule.is_due()
        if is_due:
            self.restart_schedule(schedule)
        if self.is_small():
            schedule.defer(True)
        elif is_due or schedule.deferring:
            schedule.defer(False)
            self.refresh(superseded)

    @cython.cfunc
    def refresh(self, superseded: Flag) -> None:
        self.choose()
        self.tidy()

    @cython.cfunc
    @cython.final
    def catch_up(self) -> None:
        """Before a query, make the choice that was deferred."""
        if self.schedule is not None and self.schedule.pending and self.count:
            self.choose()
            self.schedule.pending = False

    @cython.cfunc
    def turnover(self) -> float:
        """The share of the weight that may turn over before the next choice, if it is less."""
        return 1.0

    @cython.cfunc
    @cython.final
    def restart_schedule(self, schedule: Schedule) -> None:
        schedule.restart(self.next_turn(schedule))

    @cython.cfunc
    @cython.final
    def next_turn(self, schedule: Schedule) -> float:
        """The weight that may come after a choice made now, before the next."""
        noisy: Flag = schedule.interval >= 0.1 and self.count < FEW_READINGS and not self.removable
        return self.total * min(schedule.interval * (1 + noisy), self.turnover())

    @cython.cfunc
    @cython.final
    def readings_until_due(self) -> float:
        if self.schedule is None:
            return INFINITY
        return max(self.schedule.due - self.schedule.gained, 1.0)

    @cython.cfunc
    def unit(self) -> float:
        """The weight of one effective reading: `total / unit` is Kish's sample size."""
        return min(max(self.square / self.total, self.total / self.count), self.total)

    @cython.cfunc
    def neighbour(self) -> float:
        """What k counts: a new reading of weight 1, or of the usual weight if that is less."""
        return self.newest * min(self.square / self.gain_square, 1.0)

    @cython.cfunc
    def degrees_of_freedom(self) -> float:
        """The divisor of a variance: n - 1, with weights as repeats and gains as reliabilities."""
        unfaded: Flag = self.gain_square == self.total
        freedom: float = self.total - (1.0 if unfaded else self.gain_square / self.total)
        if freedom < 0.5 * self.total:
            # Weights that add up to less than two readings are no repeats.
            freedom = self.total - self.square / self.total
        return freedom if freedom > 1e-9 * self.total else self.total


@cython.cclass
class ShelvedSummary(Summary):
    """A summary of readings that are no numbers, which it shelves while a window needs them."""

    shelf: dict[int, Any]
    shelved: Index

    @cython.cfunc
    def pack(self) -> Any:
        """The staged reading, as the shelf holds it."""
        raise NotImplementedError

    @cython.cfunc
    def unpack(self, packed: Any) -> None:
        raise NotImplementedError

    @cython.cfunc
    def keep(self, x: float) -> float:
        self.shelved += 1
        self.shelf[self.shelved] = self.pack()
        return self.shelved

    @cython.cfunc
    def release(self, handle: float) -> None:
        del self.shelf[cython.cast(cython.Py_ssize_t, handle)]

    @cython.cfunc
    def recall(self, x: float) -> None:
        """Stage the reading that x stands for, unless it is the staged one."""
        if x >= 0.0:
            self.unpack(self.shelf[cython.cast(cython.Py_ssize_t, x)])
