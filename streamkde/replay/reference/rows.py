"""Batch densities of rows, and the neighbours' vote: plain NumPy and SciPy, at given scales."""

from __future__ import annotations

import math

import numpy as np
from scipy import special, stats

from streamkde.replay.reference.kernels import KERNELS
from streamkde.replay.reference.remembering import Held
from streamkde.replay.reference.sample import centred, log_mean
from streamkde.replay.streams import Floats, Indices

# Distances this close, in proportion, differ only by rounding.
TIE = 1e-9
SPARE_VOTES = 0.1


def log_ball_volume(dimensions: int) -> float:
    return dimensions / 2 * math.log(math.pi) - math.lgamma(dimensions / 2 + 1)


def log_kernel_mean(offsets: Floats, weights: Floats, kernel: str, spherical: bool) -> float:
    """The log of the mean of K(u), for the rows' offsets u from the query in bandwidths."""
    shape, d = KERNELS[kernel], offsets.shape[1]
    lengths, log_mass = np.abs(offsets), 0.0
    if spherical and d:
        lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
        log_mass = math.log(d * shape.moment(d - 1)) + log_ball_volume(d)
    if kernel == "rectangular":
        # A row that misses the edge only by rounding is inside.
        lengths = lengths * (1 - 5e-13)
    logs = shape.log_pdf(lengths).sum(axis=1)
    return log_mean(logs, weights / weights.sum()) - log_mass


def log_student(scores: Floats) -> Floats:
    """The log density of Student's t with two degrees of freedom, at each line of scores."""
    return np.atleast_1d(stats.multivariate_t(np.zeros(scores.shape[1]), df=2).logpdf(scores))


def normal_corner(a: Floats, b: Floats, correlation: float) -> Floats:
    """The chance that two standard normals are below a and b, by Plackett's integral."""
    nodes, weights = special.roots_sh_legendre(24)
    top, a, b = math.asin(np.clip(correlation, -1, 1)), a.clip(-40, 40), b.clip(-40, 40)
    angles = top * nodes[:, None]
    heights = np.exp(-(a * a + b * b - 2 * a * b * np.sin(angles)) / (2 * np.cos(angles) ** 2))
    return np.asarray(special.ndtr(a) * special.ndtr(b) + top * weights @ heights / (2 * np.pi))


def distance_holding(distances: Floats, weights: Floats, needed: float) -> float:
    """The least distance within which the rows have this weight."""
    order = np.argsort(distances)
    rank = np.searchsorted(np.cumsum(weights[order])[:-1], needed * (1 - TIE))
    return float(distances[order[rank]])


def log_neighbour_density(offsets: Floats, weights: Floats, needed: float) -> float:
    """NaN where repeats of the query fill the ball."""
    needed, d = min(needed, float(weights.sum())), offsets.shape[1]
    radius = distance_holding(np.linalg.norm(offsets, axis=1), weights, needed)
    if not d or not radius:
        return math.nan if d else 0.0
    return float(math.log(needed / weights.sum()) - log_ball_volume(d) - d * math.log(radius))


def category_squares(codes: Floats, query: Floats) -> Floats:
    """As between one-hot columns, where a row that lacks the feature has only zeros."""
    squares = np.where(np.isnan(codes), 1.0, 2.0 * (codes != query))
    return np.asarray(squares[:, ~np.isnan(query)].sum(axis=1))


def count_squares(counts: Floats, query: Floats, scaled: bool) -> Floats:
    """Between counts that are 0 where absent: as they are, or brought to one length."""
    counts, query = np.nan_to_num(counts), np.nan_to_num(query)
    if not scaled:
        return np.asarray(((counts - query) ** 2).sum(axis=1))
    lengths, own = np.linalg.norm(counts, axis=1), np.linalg.norm(query)
    offsets = counts / np.where(lengths, lengths, 1)[:, None] - query / (own or 1)
    ratios = np.log(np.where(lengths * own, lengths / (own or 1), 1))
    squares = max(np.count_nonzero(query), 1) * (offsets**2).sum(axis=1) + ratios**2
    return np.where(squares > 1e-20, squares, 0.0)


def vote(
    squares: Floats, held: Held, classes: Indices, known: int, k: int, weighted: bool
) -> Floats:
    """Each class's share of the k nearest rows. Rows tied for the last places share them."""
    needed = min(k * held.newest, held.total)
    edge = distance_holding(squares, held.weights, needed)
    inside = held.weights * (squares < edge * (1 - TIE))
    tied = held.weights * (squares <= edge * (1 + TIE)) - inside
    votes = inside + tied * max(needed - inside.sum(), 0) / tied.sum()
    if weighted:
        votes = votes * (squares == 0 if squares.min() == 0 else squares**-0.5)
    spare = SPARE_VOTES * min(held.newest / needed, 1)
    return np.asarray(
        (np.bincount(classes, votes, known) / votes.sum() + spare / known) / (1 + spare)
    )


class JointNormal:
    """The normal density of rows whose features all vary."""

    def __init__(self, x: Floats, held: Held) -> None:
        shares = held.shares
        moments = np.array([centred(column, shares) for column in x.T]).reshape(-1, 3)
        self.anchors, self.offsets, deviations = moments.T
        self.sds = deviations / math.sqrt(held.variance_divisor)
        scores = (x - self.anchors - self.offsets) / deviations
        self.correlations = scores.T * shares @ scores

    def log_pdf(self, queries: Floats) -> Floats:
        if not len(self.sds):
            return np.zeros(len(queries))
        scores = (queries - self.anchors - self.offsets) / self.sds
        logs = stats.multivariate_normal(cov=self.correlations).logpdf(scores)
        return np.atleast_1d(logs - np.log(self.sds).sum())

    def cdf(self, queries: Floats) -> Floats:
        scores = (queries - self.anchors - self.offsets) / self.sds
        return np.atleast_1d(stats.multivariate_normal(cov=self.correlations, seed=0).cdf(scores))

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        scores = rng.multivariate_normal(np.zeros(len(self.sds)), self.correlations, n)
        return np.asarray(self.anchors + (self.offsets + scores * self.sds))
