"""Random numbers for `sample`, cheap enough to draw one at a time and small enough to save."""

from __future__ import annotations

import random
from typing import Any

import cython
from cython.cimports.libc.math import exp, fabs, log, sqrt

from streamkde._core.base.c_types import Bits, Index, Pointer
from streamkde._core.base.state import Stateful

# The right edges of 256 layers of equal area under the bell, from the ground up.
edges = cython.declare(cython.double[257])
TAIL_START = cython.declare(cython.double, 3.6541528853610088)


@cython.cfunc
def _stack_layers() -> None:
    area: float = 0.004928673233992336
    edges[0], edges[1], edges[256] = area * exp(0.5 * TAIL_START**2), TAIL_START, 0.0
    layer: Index
    for layer in range(1, 255):
        edges[layer + 1] = sqrt(-2.0 * log(area / edges[layer] + exp(-0.5 * edges[layer] ** 2)))


_stack_layers()


@cython.final
@cython.cclass
class RandomNumbers(Stateful):
    """The SplitMix64 generator of Steele, Lea and Flood."""

    state: Bits

    def __init__(self, seed: Any) -> None:
        self.state = random.Random(seed if seed is None else str(seed)).getrandbits(64)

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def bits(self) -> Bits:
        step: Bits = 0x9E3779B97F4A7C15
        first: Bits = 0xBF58476D1CE4E5B9
        second: Bits = 0x94D049BB133111EB
        self.state += step
        bits: Bits = (self.state ^ (self.state >> 30)) * first
        bits = (bits ^ (bits >> 27)) * second
        return bits ^ (bits >> 31)

    @cython.cfunc
    @cython.exceptval(check=False)
    def uniform(self) -> float:
        """Strictly between 0 and 1."""
        return (cython.cast(cython.longlong, self.bits() >> 12) + 0.5) * 2.0**-52

    @cython.cfunc
    def uniforms(self, out: Pointer, n: Index, scale: float) -> None:
        i: Index
        for i in range(n):
            out[i] = self.uniform() * scale

    @cython.cfunc
    @cython.exceptval(check=False)
    def normal(self) -> float:
        """By Marsaglia and Tsang's ziggurat."""
        while True:
            bits: Bits = self.bits()
            layer: Index = bits & 255
            x: float = (cython.cast(cython.longlong, bits) >> 11) * 2.0**-52 * edges[layer]
            if fabs(x) < edges[layer + 1]:
                return x
            while layer == 0:
                beyond: float = -log(self.uniform()) / TAIL_START
                if -2.0 * log(self.uniform()) > beyond * beyond:
                    return TAIL_START + beyond if x > 0.0 else -TAIL_START - beyond
            low: float = exp(-0.5 * edges[layer] ** 2)
            height: float = low + self.uniform() * (exp(-0.5 * edges[layer + 1] ** 2) - low)
            if height < exp(-0.5 * x * x):
                return x
