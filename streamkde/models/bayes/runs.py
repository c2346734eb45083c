"""Runs of one class, which tell a table sorted by class from a stream."""

from __future__ import annotations

import cython
import numpy as np
from cython.cimports.libc.math import log

from streamkde._core.base.c_types import Flag, Index, Vector
from streamkde._core.base.exported import State, export_fields, floats, require, restore_amounts
from streamkde._core.base.state import Stateful
from streamkde._core.base.vectors import add_up

# A run is a block once its chance, by the class's share, is below exp(-SURPRISE).
SURPRISE = cython.declare(cython.double, 30.0)
FIELDS = {
    "class": "group",
    "surprise": "surprise",
    "length": "length",
    "usual_weight": "usual_weight",
    "rows": "rows",
}


@cython.final
@cython.cclass
class Runs(Stateful):
    """A block is a class's first run, or a run too long for chance.

    Within one, guessing the last label is always right and nothing is heard of the other classes.
    So its rows cannot test the experts, and the classes' shares do not fade.
    """

    shares: Vector
    kept: float  # of the shares, by the row
    group: Index
    surprise: float
    length: Index
    usual_weight: float
    rows: Index

    def __init__(self, horizon: Index) -> None:
        self.shares = np.zeros(0)
        self.kept = 1.0 - 1.0 / horizon

    def export(self) -> State:
        return export_fields(self, FIELDS) | {"shares": np.array(self.shares)}

    def restore(self, state: State) -> None:
        restore_amounts(self, FIELDS, state)
        require(self.group < max(self.shares.shape[0], 1), "the last class")
        shares = floats(state["shares"], self.shares.shape[0])
        require(((shares >= 0) & (shares < 1e300)).all(), "a class's share")
        self.shares = shares

    @cython.cfunc
    @cython.inline
    def in_block(self) -> Flag:
        return self.surprise >= SURPRISE

    @cython.cfunc
    def total(self) -> float:
        return add_up(cython.address(self.shares[0]), self.shares.shape[0])

    @cython.cfunc
    def note(self, group: Index, weight: float) -> None:
        self.rows += 1
        self.usual_weight += (weight - self.usual_weight) / min(self.rows, 1000)
        other: Index
        for other in range(0 if self.in_block() else self.shares.shape[0]):
            if self.shares[other] > 1e-200:
                self.shares[other] *= self.kept
        self.length = self.length + 1 if group == self.group else 1
        if self.shares[group] == 0.0:
            self.surprise = SURPRISE
        elif group != self.group:
            self.surprise = 0.0
        else:
            self.surprise += log(self.total() / self.shares[group])
        self.group = group
        self.shares[group] += weight
