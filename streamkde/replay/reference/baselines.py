"""Two plain batch classifiers, which one that tunes itself has no excuse to trail."""

from __future__ import annotations

import numpy as np
from scipy import special, stats

from streamkde.replay.streams import Floats, Indices


def encoded(x: Floats, text: list[int], counted: list[int]) -> Floats:
    """Numbers only: absent counts are 0, and the last row's categories are matched or not."""
    x = x.copy()
    x[:, counted] = np.nan_to_num(x[:, counted])
    x[:, text] = np.where(np.isnan(x[:, text] + x[-1, text]), np.nan, x[:, text] == x[-1, text])
    return x


def posteriors(
    x: Floats, weights: Floats, classes: Indices, known: int, query: Floats, priors: Floats | None
) -> Floats:
    """A line for the √n nearest neighbours and one for normal naive Bayes; a column a class.

    Features are standardised, and a gap counts as the mean. Weights are in effective rows.
    """
    used = ~np.isnan(query) & (np.fmax.reduce(x) > np.fmin.reduce(x))
    mean, sd = np.nanmean(x[:, used], axis=0), np.nanstd(x[:, used], axis=0)
    x, query = np.nan_to_num((x[:, used] - mean) / sd), np.nan_to_num((query[used] - mean) / sd)
    members = (classes == np.arange(known)[:, None]) * weights
    sizes = members.sum(axis=1)

    order = np.argsort(((x - query) ** 2).sum(axis=1), kind="stable")
    nearest = order[: np.searchsorted(np.cumsum(weights[order]), np.sqrt(weights.sum())) + 1]
    votes = members[:, nearest].sum(axis=1) + 1 / known

    # Each class has one more row, spread like all of them.
    means = members @ x / (sizes[:, None] + 1)
    sds = np.sqrt((members @ (x - means[classes]) ** 2 + 1) / (sizes[:, None] + 1))
    logs = stats.norm.logpdf(query, means, sds).sum(axis=1) + np.log(sizes + 1)

    found = np.array([votes / votes.sum(), special.softmax(logs)])
    # Neither is ever sure, or a rare surprise would excuse any rival.
    found = (found + 0.01 / known) * (1 if priors is None else priors / (sizes + 1))
    return np.asarray(found / found.sum(axis=1, keepdims=True))
