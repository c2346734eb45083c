"""The parts of a monitor as lines of numbers, since a fleet has thousands to save at once."""

from __future__ import annotations

import math
from typing import Any

import cython
import numpy as np

from streamkde._core.base.c_types import Index, Matrix
from streamkde._core.base.exported import floats, require


@cython.final
@cython.cclass
class LineFormat:
    """The fields on a part's line, in the order of docs/saved-format.md.

    `amounts` are finite and never negative. `rings` are arrays, with their lengths.
    """

    names: tuple[str, ...]
    amounts: Index
    rings: dict[str, int]
    width: Index

    def __init__(self, amounts: str, others: str, **rings: int) -> None:
        self.names = (*amounts.split(), *others.split())
        self.amounts, self.rings = len(amounts.split()), rings
        self.width = len(self.names) + sum(rings.values())

    def pack(self, *parts: Any) -> Any:
        """A table with a line for each part."""
        packed = np.empty((len(parts), self.width))
        table: Matrix = packed
        i: Index
        for i, part in enumerate(parts):
            j: Index = 0
            for name in self.names:
                table[i, j] = getattr(part, name)
                j += 1
            for name in self.rings:
                ring: list[float] = getattr(part, name)
                for x in ring:
                    table[i, j] = x
                    j += 1
        return packed

    def unpack(self, packed: Any, *parts: Any) -> None:
        lines: list[list[float]] = floats(packed, len(parts), self.width).tolist()
        for part, line in zip(parts, lines, strict=True):
            j: Index = 0
            for name in self.names:
                if j < self.amounts and not 0 <= line[j] < math.inf:
                    require(False, f"{name}={line[j]}")
                setattr(part, name, type(getattr(part, name))(line[j]))
                j += 1
            for name, length in self.rings.items():
                setattr(part, name, line[j : j + length])
                j += length
