"""One feature as the default classifier sees it: on a scale without skew, and with a weight."""

from __future__ import annotations

from typing import Annotated, Any

import cython
import numpy as np
from cython.cimports.libc.math import NAN, copysign, exp, fabs, floor, log, sqrt
from cython.cimports.libc.string import memcpy

from streamkde._core.base.c_types import (
    Bits,
    Flag,
    Index,
    IntVector,
    Matrix,
    Pointer,
    Single,
    SinglePointer,
    Vector,
)
from streamkde._core.base.exported import State, export_fields, floats, require, restore_fields
from streamkde._core.base.state import Stateful
from streamkde._core.base.vectors import count_below, just_above

KNOTS = cython.declare(cython.const[cython.int], 17)
# The columns of `sums`.
ROWS = cython.declare(cython.const[cython.int], 0)
WEIGHT = cython.declare(cython.const[cython.int], 1)
FIRST = cython.declare(cython.const[cython.int], 2)
SECOND = cython.declare(cython.const[cython.int], 3)
# A weight's logarithm moves by about this much a row, and drifts back to 0 over 1,000 rows.
STRIDE = cython.declare(cython.double, 0.02)
KEPT = cython.declare(cython.double, 0.999)
FIELDS = {
    "centre": "centre",
    "spread": "spread",
    "measured_on": "measured_on",
    "step_square": "step_square",
    "log_weight": "log_weight",
    "slope_square": "slope_square",
    "slopes": "slopes",
}


@cython.final
@cython.cclass
class Axis(Stateful):
    knots: Matrix  # a line of ascending values, and a line of their ranks from -1/2 to 1/2
    centre: float
    spread: float
    measured_on: Index  # so many readings
    step_square: float  # the mean, from one row to the next

    log_weight: float
    slope_square: float  # a fading sum, over so many `slopes`
    slopes: float

    is_text: Flag
    sums: Matrix  # a line for each class
    categories: dict[float, list[float]]  # each one's weight in each class, and last its rows
    within: float  # the variance within the classes
    parting: float  # the share of the variance that lies between the classes
    placed: Annotated[Pointer, 16]  # eight values met lately, by a hash, and then their places

    _transient = "is_text sums categories within parting placed"

    def __init__(self) -> None:
        self.knots = np.zeros((2, 1))
        self._reset_caches()

    def _reset_caches(self) -> None:
        self.clear_sums(0, False)

    def export(self) -> State:
        return export_fields(self, FIELDS) | {"knots": np.array(self.knots)}

    def restore(self, state: State) -> None:
        restore_fields(self, FIELDS, state)
        self.knots = floats(state["knots"], 2, None)
        amounts = np.array([self.spread, self.step_square, self.slope_square, self.slopes])
        sound = np.isfinite([self.centre, *amounts, *np.ravel(self.knots)]).all()
        require(sound and amounts.min() >= 0 and self.knots.shape[1], "a feature's scale")
        require(fabs(self.log_weight) < 50.0, "a feature's weight")

    @cython.cfunc
    def measure(self, table: Matrix, line: Index, n: Index) -> None:
        """Fit the scale to the first n values of a line, which ascend."""
        self.measured_on = n
        if n == 0:
            return
        ascending: Pointer = cython.address(table[line, n - 1]) + (1 - n)
        # Knots and centre lie between readings, so that none outlives its window in them.
        self.centre = 0.5 * ascending[max(n // 2 - 1, 0)] + 0.5 * ascending[n // 2]
        trim: Index = n // 20
        self.spread = self.mean_deviation(ascending, n, trim)
        while self.spread == 0.0 and trim:
            trim //= 2
            self.spread = self.mean_deviation(ascending, n, trim)
        knots = cython.declare(cython.double[34])
        size: Index = 0
        k: Index
        for k in range(KNOTS):
            place: Index = k * max(n - 2, 0) // (KNOTS - 1)
            knot: float = 0.5 * ascending[place] + 0.5 * ascending[min(place + 1, n - 1)]
            if size and knot <= knots[size - 1]:
                continue
            below: Index = count_below(ascending, n, knot)
            through: Index = count_below(ascending, n, just_above(knot))
            knots[size], knots[KNOTS + size] = knot, 0.5 * (below + through) / n - 0.5
            size += 1
        if size != self.knots.shape[1]:
            self.knots = np.empty((2, size))
        for k in range(size):
            self.knots[0, k], self.knots[1, k] = knots[k], knots[KNOTS + k]

    @cython.cfunc
    def mean_deviation(self, ascending: Pointer, n: Index, trim: Index) -> float:
        """With so many values at each end drawn in, and scaled to be a normal sample's sd."""
        low: float = ascending[trim]
        high: float = ascending[n - 1 - trim]
        share: float = 1.3 / n
        total: float = 0.0
        i: Index
        for i in range(n):
            total += fabs(min(max(ascending[i], low), high) - self.centre) * share
        return total

    @cython.cfunc
    @cython.inline
    def place(self, x: float) -> Single:
        """A row is placed to be asked about and to be learned, and flags have but two values."""
        bits: Bits = 0
        odd: Bits = 0x9E3779B97F4A7C15
        memcpy(cython.address(bits), cython.address(x), 8)
        k: Index = (bits * odd) >> 61
        if self.placed[k] != x:
            self.placed[k], self.placed[8 + k] = x, self.work_out_place(x)
        return self.placed[8 + k]

    @cython.cfunc
    def work_out_place(self, x: float) -> Single:
        """Half the rank, which no skew moves, and half the value, drawn in where it is far out.

        Its sd is near 1. A category stays its code, as far as a single holds it.
        """
        if self.is_text:
            return x - floor(x / 16777216.0) * 16777216.0
        if self.spread == 0.0 or x != x:
            return 0.0 if x == self.centre else copysign(2.0, x - self.centre) + 0.0 * x
        size: Index = self.knots.shape[1]
        values: Pointer = cython.address(self.knots[0, 0])
        ranks: Pointer = cython.address(self.knots[1, 0])
        above: Index = 0
        k: Index
        for k in range(size):
            above += values[k] < x
        rank: float = ranks[min(above, size - 1)]
        if 0 < above < size:
            short: float = (values[above] - x) / (values[above] - values[above - 1])
            rank -= short * (rank - ranks[above - 1])
        gap: float = x - self.centre
        return 1.73 * rank + 6.0 * (gap / (12.0 * self.spread + fabs(gap)))

    @cython.cfunc
    def copy(
        self, rows: Matrix, line: Index, slots: IntVector, n: Index, out: SinglePointer
    ) -> None:
        """Place and count the values in the first n of `slots`.

        The first two lines of `rows` have each slot's weight and class.
        """
        i: Index
        for i in range(n):
            slot: Index = slots[i]
            out[i] = self.place(rows[line, slot])
            self.count(cython.cast(cython.Py_ssize_t, rows[1, slot]), out[i], 1, rows[0, slot])

    @cython.cfunc
    def clear_sums(self, groups: Index, is_text: Flag) -> None:
        self.is_text = is_text
        if groups == 0 or groups != self.sums.shape[0]:
            self.sums = np.zeros((groups, 4))
        self.sums[:, :] = 0.0
        self.categories, self.parting = {}, 0.0
        k: Index
        for k in range(8):
            self.placed[k] = NAN

    @cython.cfunc
    def count_category(self, group: Index, code: Any, sign: Index, weight: float) -> None:
        groups: Index = self.sums.shape[0]
        weights: list[float] | None = self.categories.get(code)
        if weights is None:
            weights = self.categories[code] = [0.0] * (groups + 1)
        weights[group] = cython.cast(cython.double, weights[group]) + sign * weight
        weights[groups] = cython.cast(cython.double, weights[groups]) + sign
        if not weights[groups]:
            del self.categories[code]

    @cython.cfunc
    @cython.inline
    def count(self, group: Index, z: float, sign: Index, weight: float) -> None:
        if z != z:
            return
        if self.is_text:
            self.count_category(group, z, sign, weight)
        sums: Pointer = cython.address(self.sums[group, 0])
        weight *= sign
        sums[ROWS] += sign
        sums[WEIGHT] += weight
        sums[FIRST] += weight * z
        sums[SECOND] += weight * z * z

    @cython.cfunc
    @cython.inline
    def shown_by(self) -> Index:
        """How many classes have the feature."""
        shown: Index = 0
        group: Index
        for group in range(self.sums.shape[0]):
            shown += self.sums[group, ROWS] > 0.0
        return shown

    @cython.cfunc
    @cython.inline
    def weight_of(self, group: Index) -> float:
        return max(self.sums[group, WEIGHT], 0.0) if self.sums[group, ROWS] > 0.0 else 0.0

    @cython.cfunc
    def weigh(self, z: float, per_unit: float, products: Vector) -> Flag:
        """Multiply each class's product by its density at z, to the power -2, if z can tell.

        The density is Student's t with 15 degrees of freedom. Its variance leans on that of all
        classes, as if two rows had shown it.
        """
        if self.is_text:
            return self.weigh_category(z, per_unit, products)
        groups: Index = self.sums.shape[0]
        total: float = 0.0
        first: float = 0.0
        second: float = 0.0
        within: float = 0.0
        live: Index = 0
        weight: float
        group: Index
        for group in range(groups):
            weight = self.weight_of(group)
            if weight > 0.0:
                live += 1
                total += weight
                first += self.sums[group, FIRST]
                second += self.sums[group, SECOND]
                within += self.sums[group, SECOND] - self.sums[group, FIRST] ** 2 / weight
        per_total: float = 1.0 / total
        centre: float = first * per_total
        pooled: float = second * per_total - centre * centre
        if not pooled > 1e-9:
            return False
        within = min(max(within * per_total, 0.0), pooled)
        self.within, self.parting = within, 1.0 - within / pooled
        n: float = total * per_unit
        usual: float = (within * n + pooled) / (max(n - live, 0.0) + 1.0)
        for group in range(groups):
            weight = self.weight_of(group)
            mean: float = centre
            variance: float = pooled
            if weight > 0.0:
                mean = self.sums[group, FIRST] / weight
                squares: float = max(self.sums[group, SECOND] - self.sums[group, FIRST] * mean, 0.0)
                variance = (squares * per_unit + 2.0 * usual) / (max(weight * per_unit, 1.0) + 1.0)
            tail: float = min(1.0 + (z - mean) ** 2 / (15.0 * variance), 1e12)
            products[group] *= variance * (((tail * tail) ** 2) ** 2) ** 2
        return True

    @cython.cfunc
    def weigh_category(self, code: Any, per_unit: float, products: Vector) -> Flag:
        """The same for a category's share, which leans on its share of all classes."""
        weights: list[float] | None = self.categories.get(code)
        if weights is None or len(self.categories) < 2:
            return False
        own: float = 0.0
        total: float = 0.0
        group: Index
        for group in range(self.sums.shape[0]):
            own += cython.cast(cython.double, weights[group])
            total += self.weight_of(group)
        usual: float = min(max(own / total, 1e-30), 1.0)
        between: float = 0.0
        for group in range(self.sums.shape[0]):
            own = max(cython.cast(cython.double, weights[group]), 0.0) * per_unit
            rows: float = self.weight_of(group) * per_unit
            products[group] *= ((rows + 4.0) / (own + 4.0 * usual)) ** 2
            between += (own - rows * usual) ** 2 / rows if rows > 0.0 else 0.0
        self.parting = min(between / (total * per_unit * usual * (1.0 - usual) + 1e-9), 1.0)
        return True

    @cython.cfunc
    def measure_steps(self, values: SinglePointer, n: Index) -> None:
        steps: Index = 1
        self.step_square = 2.0
        i: Index
        for i in range(1, n):
            step: float = values[i] - values[i - 1]
            if step == step:
                steps += 1
                self.step_square += step * step
        self.step_square /= steps

    @cython.cfunc
    def continuity(self, z: float, last: float, group: Index) -> float:
        """The log of how much likelier z is as the next reading than as any of its class.

        It is 0 unless the feature moves slowly. Call `weigh` first.
        """
        weight: float = self.weight_of(group)
        if self.is_text or last != last or not (weight and 2.0 * self.step_square < self.within):
            return 0.0
        following: float = 1.0 + (z - last) ** 2 / (4.0 * self.step_square)
        typical: float = 1.0 + (z - self.sums[group, FIRST] / weight) ** 2 / (4.0 * self.within)
        # Student's t with 4 degrees of freedom, on both sides.
        return 0.5 * log(self.within / self.step_square) + 2.5 * log(typical / following)

    @cython.cfunc
    def factor(self, trust: float) -> float:
        """While the rows are too few to have taught a weight, the parting of the means helps."""
        hint: float = self.parting / (1.05 - self.parting)
        return exp(self.log_weight) * sqrt(1.0 + hint * trust)

    @cython.cfunc
    def climb(self, slope: float) -> None:
        """A step whose usual size does not depend on that of the slopes."""
        self.slopes = 0.99 * self.slopes + 1.0
        self.slope_square = 0.99 * self.slope_square + slope * slope + 1e-12
        step: float = STRIDE * slope / sqrt(self.slope_square / self.slopes)
        self.log_weight = KEPT * self.log_weight + step
