"""The normal distribution's tail and its inverse, in steps that vectorise where libm's do not."""

from __future__ import annotations

import math

import cython
import numpy as np
from cython.cimports.libc.math import copysign, erfc, fabs, log, sqrt
from scipy.special.cython_special import ndtri

from streamkde._core.base.c_types import Index, Matrix, Pointer, Vector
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


# Wichura's ratios (1988), good to 1e-16: for the middle 85%, and from there to 2e-11.
RATIOS = cython.declare(
    Matrix,
    np.array(
        [
            [3.387132872796367, 133.14166789178438, 1971.5909503065513, 13731.69376550946],
            [45921.95393154987, 67265.7709270087, 33430.57558358813, 2509.0809287301227],
            [1.0, 42.31333070160091, 687.1870074920579, 5394.196021424751],
            [21213.794301586597, 39307.89580009271, 28729.085735721943, 5226.495278852854],
            [1.4234371107496835, 4.630337846156546, 5.769497221460691, 3.6478483247632045],
            [1.2704582524523684, 0.2417807251774506, 0.022723844989269184, 7.745450142783414e-4],
            [1.0, 2.053191626637759, 1.6763848301838038, 0.6897673349851],
            [0.1481039764274801, 0.01519866656361646, 5.475938084995345e-4, 1.050750071644417e-9],
        ]
    ).reshape(2, 16),
)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _septic(c: Pointer, r: float) -> float:
    r2: float = r * r
    low: float = c[0] + r * c[1] + r2 * (c[2] + r * c[3])
    return low + r2 * r2 * (c[4] + r * c[5] + r2 * (c[6] + r * c[7]))


@cython.cfunc
def normal_quantiles(levels: Pointer, n: Index) -> None:
    """Replace each level with its z."""
    middle: Pointer = cython.address(RATIOS[0, 0])
    outer: Pointer = cython.address(RATIOS[1, 0])
    zs = cython.declare(cython.double[128])
    i: Index
    while n > 0:
        size: Index = min(n, 128)
        for i in range(size):
            r: float = 0.180625 - (levels[i] - 0.5) ** 2
            zs[i] = (levels[i] - 0.5) * _septic(middle, r) / _septic(middle + 8, r)
        for i in range(size):
            tail: float = min(levels[i], 1.0 - levels[i])
            if tail >= 0.075:
                levels[i] = zs[i]
            elif tail > 2e-11:
                r = sqrt(-log(tail)) - 1.6
                levels[i] = copysign(_septic(outer, r) / _septic(outer + 8, r), levels[i] - 0.5)
            else:
                levels[i] = ndtri(levels[i])
        levels += size
        n -= size
