"""One posterior from those of several experts, by how well each has done."""

from __future__ import annotations

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, exp, log

from streamkde._core.base.c_types import Index, IntVector, Matrix, Pointer, Vector
from streamkde._core.base.exported import State, floats, require
from streamkde._core.base.state import Stateful
from streamkde._core.base.vectors import dot

# An expert's say falls with its loss over the last 30 rows or so, and more gently with its loss
# over the last 500. The second is capped, so that one who has long been wrong can come back.
RECENT_KEPT = cython.declare(cython.double, 0.97)
LASTING_KEPT = cython.declare(cython.double, 0.998)
LASTING_CAP = cython.declare(cython.double, 30.0)
# The variance of each power in the product at first, and its growth by the row.
FIRST_VARIANCE = cython.declare(cython.double, 0.06)
DRIFT = cython.declare(cython.double, 1e-6)


@cython.final
@cython.cclass
class Panel(Stateful):
    """A mixture follows whoever is best. A product of powers joins what each knows.

    The verdict leans to whichever of the two has done better.
    """

    experts: Index
    handicaps: Vector
    losses: Matrix  # a line of recent ones, and a line of lasting ones
    powers: Vector  # of each expert, and last of the mixture, beyond its own 1
    covariance: Matrix  # of the powers
    lead: float  # of the product over the mixture, in log loss

    # A line for each expert, with a place for each class. Then the mixture, product and verdict.
    opinions: Matrix
    logs: Matrix
    says: Vector
    work: Matrix

    _transient = "opinions logs says work"

    def __init__(self, handicaps: list[float]) -> None:
        self.experts, self.handicaps = len(handicaps), np.array(handicaps)
        self.losses = np.zeros((2, self.experts))
        self.powers = np.zeros(self.experts + 1)
        self.lead = -6.0  # on few rows the powers are mostly noise
        self.covariance = FIRST_VARIANCE * np.eye(self.experts + 1)
        self._reset_caches()

    def _reset_caches(self) -> None:
        self.opinions = self.logs = np.zeros((0, 0))
        self.says, self.work = np.zeros(self.experts), np.zeros((2, self.experts + 1))

    def export(self) -> State:
        arrays = {"losses": self.losses, "powers": self.powers, "covariance": self.covariance}
        return {key: np.array(array) for key, array in arrays.items()} | {"lead": self.lead}

    def restore(self, state: State) -> None:
        n: Index = self.experts
        self.losses, self.powers = floats(state["losses"], 2, n), floats(state["powers"], n + 1)
        self.covariance, self.lead = floats(state["covariance"], n + 1, n + 1), state["lead"]
        for part in self.export().values():
            require((np.abs(part) < 1e30).all(), "an expert's record")

    @cython.cfunc
    def begin(self, groups: Index) -> None:
        if self.opinions.shape[1] != groups:
            self.opinions = np.zeros((self.experts + 3, groups))
            self.logs = np.zeros((self.experts + 1, groups))
        self.opinions[:, :] = 0.0

    @cython.cfunc
    @cython.inline
    def line(self, line: Index) -> Pointer:
        return cython.address(self.opinions[line, 0])

    @cython.cfunc
    def normalise(self, line: Index, doubt: float) -> None:
        """Turn a line into probabilities, with a share of `doubt` spread evenly."""
        groups: Index = self.opinions.shape[1]
        values: Pointer = self.line(line)
        total: float = 0.0
        group: Index
        for group in range(groups):
            total += values[group]
        scale: float = (1.0 - doubt) / total if total > 0.0 else 0.0
        spare: float = (doubt if total > 0.0 else 1.0) / groups
        for group in range(groups):
            values[group] = values[group] * scale + spare

    @cython.cfunc
    def exponentiate(self, line: Index, doubt: float, counts: IntVector) -> None:
        """The same for logarithms. A class with no rows gets only its share of the doubt."""
        values: Pointer = self.line(line)
        top: float = -INFINITY
        group: Index
        for group in range(self.opinions.shape[1]):
            top = max(top, values[group] if counts[group] else -INFINITY)
        for group in range(self.opinions.shape[1]):
            values[group] = exp(max(values[group] - top, -200.0)) if counts[group] else 0.0
        self.normalise(line, doubt)

    @cython.cfunc
    def share_out_says(self) -> None:
        best: float = INFINITY
        total: float = 0.0
        e: Index
        for e in range(self.experts):
            self.says[e] = 0.4 * self.losses[0, e] + 0.1 * self.losses[1, e] + self.handicaps[e]
            best = min(best, self.says[e])
        for e in range(self.experts):
            self.says[e] = exp(max(best - self.says[e], -200.0))
            total += self.says[e]
        for e in range(self.experts):
            self.says[e] /= total

    @cython.cfunc
    def decide(self, doubt: float, counts: IntVector) -> Pointer:
        """The verdict, once each expert's line has its probabilities."""
        n: Index = self.experts
        groups: Index = self.opinions.shape[1]
        self.share_out_says()
        mixture: Pointer = self.line(n)
        product: Pointer = self.line(n + 1)
        verdict: Pointer = self.line(n + 2)
        e: Index
        group: Index
        for e in range(n):
            for group in range(groups):
                mixture[group] += self.says[e] * self.opinions[e, group]
                # One expert's near 0 may not silence the others.
                self.logs[e, group] = log(self.opinions[e, group] + 0.01)
                product[group] += self.powers[e] * self.logs[e, group]
        for group in range(groups):
            self.logs[n, group] = log(mixture[group])
            product[group] += (1.0 + self.powers[n]) * self.logs[n, group]
        self.exponentiate(n + 1, doubt, counts)
        leaning: float = 1.0 / (1.0 + exp(min(-0.5 * self.lead, 200.0)))
        for group in range(groups):
            verdict[group] = leaning * product[group] + (1.0 - leaning) * mixture[group]
        return verdict

    @cython.cfunc
    def learn(self, label: Index, weight: float) -> None:
        """Score the opinions just given, and move the powers by a Kalman filter's step."""
        n: Index = self.experts
        product: Pointer = self.line(n + 1)
        self.lead = 0.995 * self.lead + weight * (log(product[label]) - self.logs[n, label])
        e: Index
        k: Index
        for e in range(n):
            loss: float = weight * (self.logs[n, label] - log(self.opinions[e, label]))
            self.losses[0, e] = RECENT_KEPT * self.losses[0, e] + loss
            self.losses[1, e] = min(LASTING_KEPT * self.losses[1, e] + loss, LASTING_CAP)
        slopes: Pointer = cython.address(self.work[0, 0])
        reaches: Pointer = cython.address(self.work[1, 0])
        for e in range(n + 1):
            expected: float = dot(product, cython.address(self.logs[e, 0]), self.logs.shape[1])
            slopes[e] = self.logs[e, label] - expected
        for e in range(n + 1):
            reaches[e] = dot(cython.address(self.covariance[e, 0]), slopes, n + 1)
        # With two classes, the curvature is this times the square of the slope.
        odds: float = product[label] / (1.0 - product[label] + 1e-9)
        gain: float = weight / (1.0 + weight * odds * max(dot(slopes, reaches, n + 1), 0.0))
        for e in range(n + 1):
            self.powers[e] += gain * reaches[e]
            line: Pointer = cython.address(self.covariance[e, 0])
            narrowing: float = gain * odds * reaches[e]
            for k in range(n + 1):
                line[k] -= narrowing * reaches[k]
            line[e] += DRIFT if line[e] < FIRST_VARIANCE else 0.0
