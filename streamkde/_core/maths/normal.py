"""The normal distribution's tail and its inverse, in steps that vectorise where libm's do not."""

from __future__ import annotations

import math

import cython
import numpy as np
from cython.cimports.libc.math import erfc, fabs
from scipy.special.cython_special import ndtri

from streamkde._core.base.c_types import Index, Pointer, Vector
from streamkde._core.base.vectors import decay_within_range

# Up to here, tail(z) exp(z²/2) (z + SHIFT) is a polynomial in 1 / (z + SHIFT), to 1e-13.
FARTHEST = cython.declare(cython.const[cython.double], 9.0)
SHIFT = cython.declare(cython.const[cython.double], 4.0)
DEGREE = cython.declare(cython.const[cython.int], 15)


def _coefficients() -> list[float]:
    def scaled_tail(u: float) -> float:
        z = 1.0 / (0.1635 + 0.0866 * u) - SHIFT
        return 0.5 * math.erfc(z / math.sqrt(2.0)) * math.exp(0.5 * z * z) * (z + SHIFT)

    series = np.polynomial.chebyshev.chebinterpolate(np.vectorize(scaled_tail), DEGREE)
    return list(np.polynomial.chebyshev.cheb2poly(series))


COEFFICIENTS = cython.declare(Vector, np.array(_coefficients()))


@cython.cfunc
def normal_shares(zs: Pointer, n: Index) -> None:
    """Replace each z with the chance that a standard normal is below it."""
    c = cython.declare(cython.double[16])
    bells = cython.declare(cython.double[128])
    tails = cython.declare(cython.double[128])
    i: Index
    for i in range(DEGREE + 1):
        c[i] = COEFFICIENTS[i]
    while n > 0:
        size: Index = min(n, 128)
        for i in range(size):
            bells[i] = min(fabs(zs[i]), FARTHEST)
        for i in range(size):
            inverse: float = 1.0 / (bells[i] + SHIFT)
            u: float = (inverse - 0.1635) * (1.0 / 0.0866)
            u2: float = u * u
            u4: float = u2 * u2
            first: float = c[0] + u * c[1] + u2 * (c[2] + u * c[3])
            second: float = c[4] + u * c[5] + u2 * (c[6] + u * c[7])
            third: float = c[8] + u * c[9] + u2 * (c[10] + u * c[11])
            fourth: float = c[12] + u * c[13] + u2 * (c[14] + u * c[15])
            tails[i] = inverse * (first + u4 * second + u4 * u4 * (third + u4 * fourth))
        decay_within_range(bells, size, 2, 0.0)
        for i in range(size):
            tail: float = tails[i] * bells[i]
            tails[i] = 1.0 - tail if zs[i] > 0.0 else tail
        for i in range(size):
            zs[i] = tails[i] if zs[i] > -FARTHEST else 0.5 * erfc(-0.7071067811865476 * zs[i])
        zs += size
        n -= size


@cython.cfunc
def normal_quantiles(levels: Pointer, n: Index) -> None:
    """Replace each level with its z. The middle 85% take Wichura's ratio (1988), good to 1e-16."""
    zs = cython.declare(cython.double[128])
    i: Index
    while n > 0:
        size: Index = min(n, 128)
        for i in range(size):
            q: float = levels[i] - 0.5
            r: float = 0.180625 - q * q
            r2: float = r * r
            top: float = 3.387132872796366608 + r * 133.14166789178437745
            top += r2 * (1971.5909503065514427 + r * 13731.693765509461125)
            high: float = 45921.953931549871457 + r * 67265.770927008700853
            top += r2 * r2 * (high + r2 * (33430.575583588128105 + r * 2509.0809287301226727))
            bottom: float = 1.0 + r * 42.313330701600911252
            bottom += r2 * (687.1870074920579083 + r * 5394.1960214247511077)
            high = 21213.794301586595867 + r * 39307.89580009271061
            bottom += r2 * r2 * (high + r2 * (28729.085735721942674 + r * 5226.495278852854561))
            zs[i] = q * top / bottom
        for i in range(size):
            levels[i] = zs[i] if fabs(levels[i] - 0.5) <= 0.425 else ndtri(levels[i])
        levels += size
        n -= size
