"""What is normal for this time of the day or the week."""

from __future__ import annotations

import datetime as dt
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any, Generic

import cython
import numpy as np
from cython.cimports.libc.math import NAN, fabs, floor
from river import base

from streamkde._core.base.c_types import Index, Input, IntVector
from streamkde._core.base.cycles import typed_seconds, wall_seconds, wall_seconds_array, zone_named
from streamkde._core.base.hints import (
    Number,
    Time,
    Times,
    Weights,
)
from streamkde._core.base.inputs import as_array, weight
from streamkde._core.base.times import span_seconds
from streamkde._core.estimates.marginals import Marginals
from streamkde._core.estimates.sampled import SampledEstimate
from streamkde._core.forgetting.policy import SPANS, HalfLife, Window
from streamkde._core.learners.batches import RowBatch, RowLearner
from streamkde._core.learners.description import Traits, is_a
from streamkde._core.learners.univariate import Univariate
from streamkde._core.summaries.base import Summary
from streamkde._core.summaries.row_summary import RowSummary
from streamkde._display.notebook import as_html
from streamkde.densities.categorical import Categorical
from streamkde.densities.independent import summary_of, unforgetting
from streamkde.densities.kde import KDE

if TYPE_CHECKING:
    # Before Python 3.13, only a type checker knows of defaults.
    from typing_extensions import TypeVar

    SlotDensity = TypeVar("SlotDensity", bound=Univariate | Categorical, default=KDE)
else:
    from typing import TypeVar

    SlotDensity = TypeVar("SlotDensity")

# A slot is a quarter of an hour of a day, and half an hour of a week.
FEWEST_SLOTS, MOST_SLOTS = 96, 336
# Neighbouring slots are drawn on until they add up to so many readings, or span this share.
ENOUGH_READINGS = 30
WIDEST_SHARE = 1.0 / 12
NO_TIME = "Seasonal needs each reading's time, t"


@cython.cclass
class Cycle(RowLearner):
    """A density for each slot of the cycle. To the summary, slots are classes of one feature."""

    _period: float
    _slots: Index
    _zone: Any

    @cython.cfunc
    def _slot(self, wall: float) -> float:
        """Slots are centred on round times."""
        turns: float = wall / self._period
        return (turns - floor(turns)) * self._slots

    @cython.cfunc
    def _nearest_slot(self, wall: float) -> Index:
        slot: float = self._slot(wall) + 0.5
        return cython.cast(cython.Py_ssize_t, slot) if slot < self._slots else 0

    def update(self, x: Hashable, w: Number = 1.0, t: Time = None) -> None:
        """Learn the reading `x`, with weight `w`, taken at time `t`."""
        wall: float = wall_seconds(t, self._zone)
        if wall != wall:
            raise ValueError(NO_TIME)
        rows: RowSummary = self._rows
        value: float = cython.cast(cython.double, x) if type(x) is float else NAN
        if fabs(value) < 1e300 and rows.count and rows.categories is None and weight(w):
            # A plain number needs no dict around it.
            rows.row[0], rows.group = value, rows.group_of(self._nearest_slot(wall))
            self._record(rows.staged(), weight(w), self._time(t))
        else:
            self._learn({"value": x}, self._nearest_slot(wall), w, t, True)

    def update_many(self, xs: Iterable[Hashable], w: Weights = None, t: Times = None) -> None:
        """Learn a sequence of readings, with the same result as one `update` for each."""
        values = as_array(xs)
        column = values[:, 0] if values.shape[1:] == (1,) else values
        batch: RowBatch = RowBatch(self._rows, {"value": column}, None, True)
        walls: Input = wall_seconds_array(t, batch.size, self._zone)
        slots: IntVector = np.empty(batch.size, np.intc)
        i: Index
        for i in range(batch.size):
            if walls[i] != walls[i]:
                raise ValueError(NO_TIME)
            slots[i] = self._nearest_slot(walls[i])
        self._learn_batch(batch, list(range(self._slots)), np.asarray(slots), w, t, True)

    def _at(self, t: Any) -> Any:
        t = t.isoformat("seconds")[:8] if isinstance(t, dt.time) else t
        typed = isinstance(t, str)
        wall: float = (
            typed_seconds(t, self._period, self._zone) if typed else wall_seconds(t, self._zone)
        )
        if wall != wall:
            raise ValueError(f"at needs a time, not {t!r}")
        rows: Marginals = cython.cast(Marginals, self._rows, typecheck=True)
        counts = np.zeros(len(rows.labels))
        group: Index
        for group in range(len(counts) if rows.names else 0):
            cell: Summary = rows.cell(0, group)
            counts[group] = cell.total / rows.unit() if cell.count else 0.0
        ahead = (np.array(rows.labels, float) - self._slot(wall)) % self._slots
        return self._blend(_shares(ahead, counts, self._slots))

    def _blend(self, shares: Any) -> Any:
        own: Any = self
        blend = unforgetting(KDE() if own.density is None else own.density, own.seed)
        summary: Summary = summary_of(blend)
        rows: Marginals = cython.cast(Marginals, self._rows, typecheck=True)
        for group in np.flatnonzero(shares).tolist() if rows.names else ():
            cell: Summary = rows.cell(0, group)
            if cell.count and cell.newest * shares[group] > 1e-60 * self._memory.gain:
                summary.merge(cell, shares[group] / self._memory.gain)
        summary.settle(False)
        return blend


def _shares(ahead: Any, counts: Any, slots: int) -> Any:
    """A triangle around the time, whose half-width moves smoothly with it."""
    if not counts.any():
        return counts
    behind = slots - ahead
    apart = np.minimum(ahead, behind)
    # A triangle of half-width h holds the largest sum of count (1 - apart / h) over the nearest.
    order = apart.argsort()
    spare, moments = counts[order].cumsum() - ENOUGH_READINGS, (counts * apart)[order].cumsum()
    enough = (moments[spare > 0] / spare[spare > 0]).min(initial=WIDEST_SHARE * slots)
    shares = np.maximum(1 - apart / max(enough, 1.0), 0)
    # Across empty slots, it runs straight from the last that has readings to the next.
    after, before = (np.argmin(np.where(counts > 0, side, np.inf)) for side in (ahead, behind))
    gap = ahead[after] + behind[before]
    shares[after] = max(shares[after], behind[before] / gap)
    shares[before] = max(shares[before], ahead[after] / gap)
    return np.where(shares > 1e-6, shares, 0.0)


@cython.annotation_typing(False)
class Seasonal(Cycle, base.Base, Generic[SlotDensity]):
    """A density for each time of a cycle, such as the day or the week.

    Parameters
    ----------
    density
        Any density of one variable, to copy for each slot of the cycle. The default is `KDE()`.
    period
        The length of the cycle, such as "24h" or "1w".
    timezone
        The zone whose clock the cycle follows, such as "Europe/Berlin". By default it is that of
        each stamp, and UTC for numbers.
    window
        Remember only the last so many readings, or a span. By default, as the density says.
    half_life
        Halve a reading's weight after so many more, or after a span. By default, as it says.
    seed
        Makes `sample` repeatable, for the densities that `at` gives.

    Examples
    --------
    >>> import numpy as np
    >>> import streamkde as sk
    >>> t = np.arange(0, 30 * 86_400, 300)
    >>> by_day = (t % 86_400 >= 8 * 3600) & (t % 86_400 < 18 * 3600)
    >>> heater = sk.Seasonal()
    >>> heater.update_many(np.random.default_rng(0).normal(np.where(by_day, 80, 20)), t=t)
    >>> round(heater.at("03:00").mean), round(heater.at("12:00").mean)
    (20, 80)
    """

    _traits = Traits("seasonal", "number")
    _repr_html_ = as_html

    def __init__(
        self,
        density: SlotDensity | None = None,
        period: str | dt.timedelta = "24h",
        *,
        timezone: str | None = None,
        window: Window = None,
        half_life: HalfLife = None,
        seed: int | None = None,
    ) -> None:
        part: Any = KDE() if density is None else density
        if not is_a(part, "density") or is_a(part, takes="row"):
            raise TypeError(f"expected a density of one variable, such as KDE(), not {part!r:.60}")
        if not isinstance(period, SPANS):
            raise TypeError(f'period must be a span such as "24h", not {period!r}')
        self._period, self._zone = span_seconds(period, "period"), zone_named(timezone)
        self._slots = min(max(round(self._period / 1800), FEWEST_SLOTS), MOST_SLOTS)
        template = summary_of(part.clone())
        if isinstance(template, SampledEstimate):
            template.fine_cells = 256
        self._rows = Marginals(template, {})
        self._remember(
            part.window if window is None else window,
            part.half_life if half_life is None else half_life,
        )
        self.density = density
        self.period = period
        self.timezone = timezone
        self.window = window
        self.half_life = half_life
        self.seed = seed

    def at(self, t: Time | dt.time | str) -> SlotDensity:
        """The density at a time: a stamp, a `datetime.time`, "03:00" or "Mon 03:00".

        It blends the slots on both sides, and more of them where readings are few.
        """
        density: SlotDensity = self._at(t)
        return density

    @property
    def overall(self) -> SlotDensity:
        """The density of all the remembered readings, whatever their time."""
        density: SlotDensity = self._blend(np.ones(len(self._rows.labels)))
        return density
