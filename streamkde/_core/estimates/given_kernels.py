"""Kernels over rows with the bandwidths, or the matrix, that the user gave."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN

from streamkde._core.base.c_types import Flag, Index, Matrix
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.estimates.row_kernels import RowKernels
from streamkde._core.maths.kernels import Kernel
from streamkde._core.summaries.scan import Scan


@cython.cclass
class FixedKernels(RowKernels):
    bandwidth: Any  # a number, or a dict by feature

    def __init__(self, kernel: Kernel, spherical: Flag, bandwidth: Any) -> None:
        super().__init__(False, kernel, spherical)
        self.bandwidth = bandwidth
        self.schedule = None

    @cython.cfunc
    def check_feature(self, name: Any) -> None:
        if isinstance(self.bandwidth, dict) and name not in self.bandwidth:
            raise ValueError(f"feature {name!r} has no bandwidth among {list(self.bandwidth)}")

    @cython.cfunc
    def unit_length(self, column: Index) -> float:
        if type(self.bandwidth) is float:
            return self.bandwidth
        return float(self.bandwidth[self.names[column]])

    @cython.cfunc
    def widest_cell(self, column: Index) -> float:
        return self.unit_length(column) / self.cells_a_bandwidth()


@cython.cclass
class MatrixKernels(RowKernels):
    """A stored row carries its image under the inverse of H after its features."""

    matrix: Matrix
    inverse: Matrix
    log_volume: float

    def __init__(self, kernel: Kernel, spherical: Flag, matrix: Any, features: Any) -> None:
        super().__init__(False, kernel, spherical)
        self.schedule = None
        names = list(range(len(matrix)) if features is None else features)
        if matrix.shape != (len(names), len(names)) or len(set(names)) != len(names):
            raise ValueError(f"a bandwidth matrix of shape {matrix.shape} does not fit {names}")
        lengths = np.abs(matrix).max(axis=1, keepdims=True)
        if not (lengths.min() > 0 and lengths.max() < INFINITY):
            raise ValueError("the bandwidth matrix must be finite and invertible")
        if np.linalg.matrix_rank(matrix / lengths) < len(names):
            raise ValueError("the bandwidth matrix must be invertible")
        self.add_features(names, None)
        matrix = matrix[[names.index(name) for name in self.names]]
        self.matrix = np.array(matrix, order="C")
        self.inverse = np.ascontiguousarray(np.linalg.inv(matrix))
        self.log_volume = np.linalg.slogdet(matrix)[1]

    @cython.cfunc
    def check_feature(self, name: Any) -> None:
        raise ValueError(f"feature {name!r} is not among the matrix's features, {self.names}")

    @cython.cfunc
    def width(self) -> Index:
        return 2 * len(self.names)

    @cython.cfunc
    def transform(self) -> None:
        d: Index = len(self.names)
        j: Index
        k: Index
        for k in range(d):
            image: float = 0.0
            for j in range(d):
                image += self.inverse[k, j] * self.row[j]
            self.row[d + k] = min(max(image, -1e307), 1e307) if image == image else NAN

    def as_stored(self, values: Any) -> Any:
        d: Index = len(self.names)
        lines = np.empty((2 * d, values.shape[1]))
        for i in range(values.shape[1]):
            np.asarray(self.row)[:d] = values[:, i]
            self.transform()
            lines[:, i] = np.asarray(self.row)[: 2 * d]
        return lines

    @cython.cfunc
    def keep(self, x: float) -> float:
        self.transform()
        return RowKernels.keep(self, x)

    @cython.cfunc
    def weigh(self, guarded: Flag) -> None:
        d: Index = len(self.names)
        self.transform()
        scan: Scan = self.scan
        k: Index
        if self.row[d] == self.row[d] and self.readings_of(d) == self.count:
            scan.size, scan.rows, scan.product, scan.absolute = 0, self.rows, None, False
            for k in range(d, 2 * d):
                scan.add_feature(k, self.row[k], 1.0, self.extent(k))
            self.attach_tree(scan)
            self.sum_kernels(scan, self.log_volume, guarded)
            return
        # With gaps, transform the features that are there by their own block of H H'.
        scan = self.aim()
        self.sum_through(scan, np.asarray(self.matrix), guarded)

    def kernel_matrix(self) -> Any:
        return np.array(self.matrix)

    @cython.cfunc
    def leans(self) -> Flag:
        return True

    @cython.cfunc
    def cdf(self) -> float:
        raise NotImplementedError("with a bandwidth matrix there is no cdf")

    @cython.cfunc
    def draw(self, rng: RandomNumbers) -> dict[Any, Any]:
        return self.draw_through(rng, np.asarray(self.matrix))
