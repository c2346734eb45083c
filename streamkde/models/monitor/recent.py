"""The last readings of a column, and the means that its views take of them."""

from __future__ import annotations

from typing import Annotated

import cython
from cython.cimports.libc.math import NAN, fabs, hypot, sqrt

from streamkde._core.base.c_types import Flag, Index, Pointer
from streamkde._core.base.state import Stateful
from streamkde.models.monitor.packing import LineFormat

BLOCK = cython.declare(cython.const[cython.int], 16)
BLOCKS = cython.declare(cython.const[cython.int], 8)
# So many remote readings in a row are a glitch, and the last good one stands in for them.
LONGEST_GLITCH = cython.declare(cython.const[cython.int], 2)
RECENT_LINE = LineFormat("n remote_run pace root_square_move", "", values=16, levels=8)


@cython.final
@cython.cclass
class Recent(Stateful):
    values: Annotated[Pointer, 16]  # a ring of one block
    levels: Annotated[Pointer, 8]  # a ring of the last blocks' means
    n: Index
    remote_run: Index
    pace: float  # the mean move, fading over two blocks
    root_square_move: float  # over all readings

    # With the reading in hand; NaN while there are too few.
    remote: Flag
    value: float
    move: float
    level: float
    roughness: float

    _transient = "remote value move level roughness"

    @cython.cfunc
    def look(self, x: float, remote: Flag) -> None:
        last: float = self.values[(self.n - 1) & (BLOCK - 1)] if self.n else x
        self.remote = remote
        self.value = last if remote and self.remote_run < LONGEST_GLITCH else x
        self.move = self.value - last
        level: float = 0.0
        roughness: float = 0.0
        newer: float = self.value
        share: float = 1.0 / BLOCK
        i: Index
        for i in range(1, BLOCK + 1):
            older: float = self.values[(self.n - i) & (BLOCK - 1)]
            level += newer * share
            roughness += fabs(newer - older) * share
            newer = older
        self.level = level if self.n >= BLOCK else NAN
        self.roughness = roughness if self.n >= BLOCK else NAN

    @cython.cfunc
    def mean_of(self, readings: float) -> float:
        """Of about so many of the last, from one to a block."""
        if not readings < BLOCK - 2 or self.level != self.level:
            return self.level
        count: Index = max(cython.cast(cython.Py_ssize_t, readings), 1)
        mean: float = self.value / count
        i: Index
        for i in range(1, count):
            mean += self.values[(self.n - i) & (BLOCK - 1)] / count
        return mean

    @cython.cfunc
    def ends_block(self) -> Flag:
        return self.n > 0 and self.n % BLOCK == 0

    @cython.cfunc
    def stretch(self) -> float:
        """The mean of the last eight blocks."""
        if self.n <= BLOCKS * BLOCK:
            return NAN
        mean: float = self.level / BLOCKS
        i: Index
        for i in range(BLOCKS - 1):
            mean += self.levels[((self.n - 1) // BLOCK - i) & (BLOCKS - 1)] / BLOCKS
        return mean

    @cython.cfunc
    def learn(self) -> None:
        """The reading that was just looked at."""
        self.values[self.n & (BLOCK - 1)] = self.value
        if self.ends_block():
            self.levels[(self.n // BLOCK) & (BLOCKS - 1)] = self.level
        self.n, self.remote_run = self.n + 1, (self.remote_run + 1) * self.remote
        self.pace += (fabs(self.move) - self.pace) / min(self.n, 2 * BLOCK)
        share: float = 1.0 / self.n
        before: float = self.root_square_move
        root: float = sqrt(before * before * (1.0 - share) + self.move * self.move * share)
        # hypot is slow, and only needed where the squares leave the range of doubles.
        if not 1e-150 < root < 1e150:
            root = hypot(before * sqrt(1.0 - share), self.move * sqrt(share))
        self.root_square_move = root
