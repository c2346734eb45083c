"""The kernels. To add one, subclass `Kernel` and list it in `KERNELS`."""

from __future__ import annotations

import math
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, M_PI, copysign, erfc, exp, fabs, log, sin, sqrt

from streamkde._core.base.c_types import Flag, Index, Pointer
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.base.state import Stateful
from streamkde._core.base.vectors import decay, decay_within_range
from streamkde._core.maths.normal import normal_shares


@cython.cclass
class Kernel(Stateful):
    """A symmetric density K(u). The defaults here suit one with support |u| <= 1."""

    peak: float  # K(0)
    canonical: float  # the bandwidth that smooths as much as a Gaussian's of 1
    cells: float  # bins a bandwidth that keep the binned estimate within its stated error
    compact: Flag
    has_edge: Flag  # K jumps at |u| = 1

    def __init__(self, peak: float, roughness: float, variance: float, cells: float) -> None:
        self.peak = peak
        self.canonical = (2 * sqrt(M_PI) * roughness / variance**2) ** 0.2
        self.cells = cells
        self.compact = True

    @cython.cfunc
    def shape(self, u: Pointer, n: Index, lift: float) -> None:
        """Replace each u with exp(lift) K(u) / K(0). A compact kernel's lift is always 0."""
        raise NotImplementedError

    @cython.cfunc
    def shape_near(self, u: Pointer, n: Index, lift: float) -> None:
        """`shape`, where the logarithm of every result is known to be within 700 of 0."""
        self.shape(u, n, lift)

    @cython.cfunc
    def tail(self, u: float) -> float:
        """The mass above u >= 0."""
        raise NotImplementedError

    @cython.cfunc
    def shares(self, u: Pointer, n: Index) -> None:
        """Replace each u with the mass below it."""
        i: Index
        for i in range(n):
            tail: float = self.tail(fabs(u[i]))
            u[i] = 1.0 - tail if u[i] > 0.0 else tail

    @cython.cfunc
    def drop(self, u: float) -> float:
        """The lift that keeps K(u) from underflowing: log K(0) - log K(u) where K has tails."""
        return 0.0 if u <= 1.0 else INFINITY

    @cython.cfunc
    def reach(self, drop: float) -> float:
        """The u past which K is below exp(-drop) K(0)."""
        return 1.0

    @cython.cfunc
    def draw(self, rng: RandomNumbers) -> float:
        return copysign(self.draw_radius(rng, 1), rng.uniform() - 0.5)

    @cython.cfunc
    def draw_radius(self, rng: RandomNumbers, dimensions: Index) -> float:
        """The distance from the centre of a draw from the spherical kernel."""
        while True:
            # A Beta(d, 2) proposal, or Beta(d, 1) under an edge, follows r^(d-1) K(r) closely.
            radius: float = rng.uniform() ** (1.0 / dimensions)
            ceiling: float = 1.0
            if not self.has_edge:
                radius *= rng.uniform() ** (1.0 / (dimensions + 1))
                ceiling = 2.0 * (1.0 - radius)
            height: float = radius
            self.shape(cython.address(height), 1, 0.0)
            if rng.uniform() * ceiling <= height:
                return radius

    @cython.cfunc
    def log_radial_mass(self, dimensions: Index) -> float:
        """log of the integral of d r^(d-1) K(r) / K(0): the kernel's mass, in unit balls."""
        nodes, weights = np.polynomial.legendre.leggauss(dimensions // 2 + 16)
        radii = (nodes + 1) / 2
        heights = self.density(radii) / self.peak
        return log(dimensions / 2.0 * np.sum(weights * heights * radii ** (dimensions - 1)))

    def density(self, u: Any) -> Any:
        """K at each of an array of points."""
        heights = []
        value: float
        for value in np.ravel(u):
            self.shape(cython.address(value), 1, 0.0)
            heights.append(self.peak * value)
        return np.reshape(heights, np.shape(u))


@cython.cclass
class Rectangular(Kernel):
    def __init__(self) -> None:
        super().__init__(1 / 2.0, 1 / 2.0, 1 / 3.0, 32)
        self.has_edge = True

    @cython.cfunc
    def shape(self, u: Pointer, n: Index, lift: float) -> None:
        i: Index
        for i in range(n):
            u[i] = 1.0 if fabs(u[i]) <= 1.0 else 0.0

    @cython.cfunc
    def tail(self, u: float) -> float:
        return 0.5 * max(1.0 - u, 0.0)

    @cython.cfunc
    def shares(self, u: Pointer, n: Index) -> None:
        i: Index
        for i in range(n):
            u[i] = min(max(0.5 + 0.5 * u[i], 0.0), 1.0)

    @cython.cfunc
    def draw(self, rng: RandomNumbers) -> float:
        return 2.0 * rng.uniform() - 1.0


@cython.cclass
class Triangular(Kernel):
    def __init__(self) -> None:
        super().__init__(1.0, 2 / 3.0, 1 / 6.0, 24)

    @cython.cfunc
    def shape(self, u: Pointer, n: Index, lift: float) -> None:
        i: Index
        for i in range(n):
            u[i] = max(1.0 - fabs(u[i]), 0.0)

    @cython.cfunc
    def tail(self, u: float) -> float:
        return 0.5 * max(1.0 - u, 0.0) ** 2


@cython.cclass
class Parabolic(Kernel):
    """(1 - u^2)^power: Epanechnikov, biweight and triweight."""

    power: Index

    def __init__(self, power: Index, peak: float, roughness: float) -> None:
        super().__init__(peak, roughness, 1.0 / (2 * power + 3), 24)
        self.power = power

    @cython.cfunc
    def shape(self, u: Pointer, n: Index, lift: float) -> None:
        power: Index = self.power
        i: Index
        for i in range(n):
            base: float = max((1.0 - u[i]) * (1.0 + u[i]), 0.0)
            u[i] = base * (base if power > 1 else 1.0) * (base if power > 2 else 1.0)

    @cython.cfunc
    def tail(self, u: float) -> float:
        v: float = max(1.0 - u, 0.0)
        if self.power == 1:
            return v * v * (3.0 - v) / 4.0
        if self.power == 2:
            return v * v * v * (20.0 - v * (15.0 - 3.0 * v)) / 16.0
        return v * v * v * v * (70.0 - v * (84.0 - v * (35.0 - 5.0 * v))) / 32.0


@cython.cclass
class Cosine(Kernel):
    def __init__(self) -> None:
        super().__init__(M_PI / 4, M_PI**2 / 16, 1 - 8 / M_PI**2, 24)

    @cython.cfunc
    def shape(self, u: Pointer, n: Index, lift: float) -> None:
        i: Index
        for i in range(n):
            # The sine's series, good to 1e-13 here, vectorises where libm's cosine does not.
            angle: float = M_PI / 2 * max(1.0 - fabs(u[i]), 0.0)
            series: float = 1.0
            order: Index
            for order in range(16, 0, -2):
                series = 1.0 - series * angle * angle * (1.0 / (order * (order + 1)))
            u[i] = angle * series

    @cython.cfunc
    def tail(self, u: float) -> float:
        return sin(M_PI / 4 * max(1.0 - u, 0.0)) ** 2


@cython.cclass
class Normal(Kernel):
    def __init__(self) -> None:
        super().__init__(1 / sqrt(2 * M_PI), 1 / (2 * sqrt(M_PI)), 1.0, 8)
        self.compact = False

    @cython.cfunc
    def shape(self, u: Pointer, n: Index, lift: float) -> None:
        i: Index
        for i in range(n):
            u[i] = 0.5 * u[i] * u[i] - lift
        decay(u, n)

    @cython.cfunc
    def shape_near(self, u: Pointer, n: Index, lift: float) -> None:
        decay_within_range(u, n, 2, lift)

    @cython.cfunc
    def tail(self, u: float) -> float:
        return 0.5 * erfc(u * 0.7071067811865476)

    @cython.cfunc
    def shares(self, u: Pointer, n: Index) -> None:
        normal_shares(u, n)

    @cython.cfunc
    def draw(self, rng: RandomNumbers) -> float:
        return rng.normal()

    @cython.cfunc
    def drop(self, u: float) -> float:
        return min(0.5 * u * u, 1e300)

    @cython.cfunc
    def reach(self, drop: float) -> float:
        return sqrt(2.0 * drop)

    @cython.cfunc
    def draw_radius(self, rng: RandomNumbers, dimensions: Index) -> float:
        square: float = 0.0
        _: Index
        for _ in range(dimensions):
            z: float = rng.normal()
            square += z * z
        return sqrt(square)

    @cython.cfunc
    def log_radial_mass(self, dimensions: Index) -> float:
        return dimensions / 2.0 * log(2.0) + math.lgamma(dimensions / 2.0 + 1)


@cython.cclass
class Laplace(Kernel):
    def __init__(self) -> None:
        super().__init__(1 / 2.0, 1 / 4.0, 2.0, 12)
        self.compact = False

    @cython.cfunc
    def shape(self, u: Pointer, n: Index, lift: float) -> None:
        i: Index
        for i in range(n):
            u[i] = fabs(u[i]) - lift
        decay(u, n)

    @cython.cfunc
    def shape_near(self, u: Pointer, n: Index, lift: float) -> None:
        decay_within_range(u, n, 1, lift)

    @cython.cfunc
    def tail(self, u: float) -> float:
        return 0.5 * exp(-u)

    @cython.cfunc
    def drop(self, u: float) -> float:
        return min(u, 1e300)

    @cython.cfunc
    def reach(self, drop: float) -> float:
        return drop

    @cython.cfunc
    def draw_radius(self, rng: RandomNumbers, dimensions: Index) -> float:
        radius: float = 0.0
        _: Index
        for _ in range(dimensions):
            radius -= log(rng.uniform())
        return radius

    @cython.cfunc
    def log_radial_mass(self, dimensions: Index) -> float:
        return math.lgamma(dimensions + 1)


KERNELS = {
    "gaussian": Normal(),
    "laplace": Laplace(),
    "rectangular": Rectangular(),
    "triangular": Triangular(),
    "epanechnikov": Parabolic(1, 3 / 4.0, 3 / 5.0),
    "biweight": Parabolic(2, 15 / 16.0, 5 / 7.0),
    "triweight": Parabolic(3, 35 / 32.0, 350 / 429.0),
    "cosine": Cosine(),
}


def kernel_named(name: Any) -> Kernel:
    if not isinstance(name, str):
        call = "KDE().update_many(data)" if np.iterable(name) else f"KDE(bandwidth={name!r:.30})"
        raise ValueError(f"the first argument is the kernel, such as 'gaussian': write {call}")
    if name not in KERNELS:
        raise ValueError(f"kernel must be one of {', '.join(KERNELS)}, not {name!r}")
    return KERNELS[name]


@cython.cfunc
def log_ball_volume(dimensions: Index) -> float:
    return dimensions / 2.0 * log(M_PI) - math.lgamma(dimensions / 2.0 + 1)
