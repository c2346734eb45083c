"""The definitions, written out slowly: the truth for the tests of the compiled code."""

import math

import numpy as np
from scipy import integrate, special

from streamkde._core.maths.kernels import KERNELS

SHAPES = {
    "gaussian": lambda u: np.exp(-(u**2) / 2) / math.sqrt(2 * math.pi),
    "laplace": lambda u: np.exp(-np.abs(u)) / 2,
    "rectangular": lambda u: (np.abs(u) <= 1) / 2,
    "triangular": lambda u: np.maximum(1 - np.abs(u), 0),
    "epanechnikov": lambda u: 3 / 4 * np.maximum(1 - u**2, 0),
    "biweight": lambda u: 15 / 16 * np.maximum(1 - u**2, 0) ** 2,
    "triweight": lambda u: 35 / 32 * np.maximum(1 - u**2, 0) ** 3,
    "cosine": lambda u: math.pi / 4 * np.cos(math.pi / 2 * u) * (np.abs(u) <= 1),
}


def kde(queries, xs, h, kernel="gaussian", weights=None):
    xs = np.asarray(xs, float)
    return np.array(
        [np.average(SHAPES[kernel]((q - xs) / h), weights=weights) / h for q in np.ravel(queries)]
    )


def l1_from_direct_sum(estimator, xs, rng, draws=1500):
    """The integral of |estimate - direct sum|, by sampling from a widened direct sum."""
    h, kernel = estimator.current_bandwidth, estimator.kernel
    places = rng.choice(xs, draws) + h * rng.laplace(size=draws)
    ascending = np.sort(xs)
    errors = []
    for place, estimate in zip(places, estimator.pdf(places), strict=True):
        near = ascending[slice(*np.searchsorted(ascending, [place - 25 * h, place + 25 * h]))]
        u = (place - near) / h
        errors.append(
            abs(estimate * h * len(xs) - SHAPES[kernel](u).sum()) / SHAPES["laplace"](u).sum()
        )
    return np.mean(errors)


def local_kde(queries, xs, model, weights=None):
    """The sum over the readings, at the widths that an unbounded `KDE()` says that it uses."""
    layout = model._export()["summary"]["chosen"]["layout"]
    nodes, slopes = layout["places"], layout["slopes"]
    images = integrate.cumulative_trapezoid(slopes, nodes, initial=0)

    def warp(x):
        inside = np.clip(x, nodes[0], nodes[-1])
        i = np.clip(np.searchsorted(nodes, inside) - 1, 0, len(nodes) - 2)
        slope = np.interp(inside, nodes, slopes)
        grown = np.abs(x - inside) * slope * 0.75
        y = images[i] + (inside - nodes[i]) * (slopes[i] + slope) / 2
        return y + np.sign(x - inside) * np.log1p(grown) / 0.75, slope / (1 + grown)

    whole = np.ones(len(xs)) if weights is None else weights
    weights, centres = whole.copy(), warp(xs)[0]
    for value, share in zip(layout["point_masses"], layout["smoothed_shares"], strict=True):
        weights[xs == value] *= share
    centres += np.interp(centres, images, layout["pulls"])
    (ys, stretch), h = warp(queries), KERNELS[model.kernel].canonical
    mirrors = [2 * warp(np.array(end))[0] - centres for end in layout["edges"] if abs(end) < np.inf]
    found = sum(kde(ys, line, h, model.kernel, weights) for line in [centres, *mirrors])
    low, high = layout["edges"]
    return found * stretch * weights.sum() / whole.sum() * ((low <= queries) & (queries <= high))


def l1_between(estimator, exact, draws):
    """The integral of |estimate - exact|, by draws from about the same law."""
    return np.mean(np.abs(estimator.pdf(draws) / exact.pdf(draws) - 1))


def ball_volume(d):
    return math.pi ** (d / 2) / special.gamma(d / 2 + 1)


def joint_kde(query, rows, matrix, kernel, form, weights=None):
    u = np.linalg.solve(matrix, (query - rows).T).T
    d = rows.shape[1]
    if form == "product":
        values = SHAPES[kernel](u).prod(axis=1)
    else:
        reach = 80 if kernel in ("gaussian", "laplace") else 1
        radial = integrate.quad(lambda r: SHAPES[kernel](r) * r ** (d - 1), 0, reach, epsrel=1e-12)
        values = SHAPES[kernel](np.linalg.norm(u, axis=1)) / (d * ball_volume(d) * radial[0])
    return np.average(values, weights=weights) / abs(np.linalg.det(matrix))


def variance(xs, w, g):
    total = (w * g).sum()
    freedom = total - (w * g * g).sum() / total
    if freedom < total / 2:
        freedom = total - ((w * g) ** 2).sum() / total
    shifted = xs - xs[np.argmax(w * g)]
    squares = (w * g * (shifted - np.average(shifted, weights=w * g)) ** 2).sum()
    return squares / (freedom if freedom > 1e-9 * total else total)


def neighbour_radius(distances, weights, k):
    order = np.argsort(distances)
    running = np.cumsum(weights[order])
    return distances[order][np.searchsorted(running, min(k, running[-1]) * (1 - 1e-11))]


class Stream:
    """Every reading, from which the remembered ones are picked by the rules of forgetting."""

    def __init__(self, window=None, half_life=None):
        self.window, self.half_life = window, half_life
        self.readings, self.latest = [], -math.inf

    def add(self, x, w, t):
        self.latest = max(self.latest, t)
        if x is not None:
            self.readings.append((x, w, t))

    def remembered(self):
        """Values, weights and decay factors."""
        kept = [(*reading, age) for age, reading in enumerate(reversed(self.readings))][::-1]
        if isinstance(self.window, str):
            kept = [r for r in kept if r[2] > self.latest - float(self.window[:-1])]
        elif self.window:
            kept = kept[-self.window :]
        xs, w, t, age = (np.array([r[i] for r in kept], float) for i in range(4))
        if isinstance(self.half_life, str):
            return xs, w, 0.5 ** ((self.latest - t) / float(self.half_life[:-1]))
        return xs, w, 0.5 ** (age / self.half_life) if self.half_life else np.ones(len(w))
