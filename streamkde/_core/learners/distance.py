"""How far apart two fitted densities are."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from river.proba.base import Distribution

from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.estimates.single_width import SingleWidth
from streamkde._core.learners.description import is_a, offers, public_class

KINDS = ("hellinger", "ks", "l1", "wasserstein")
# Closer together towards the ends, where a quantile moves fastest.
LEVELS = np.r_[1e-12, np.sin(np.linspace(0, np.pi / 2, 1002)[1:-1]) ** 2, 1 - 1e-12]
TAILS = np.r_[1e-12, 1e-8, 1e-6, 1e-4, 1 - 1e-4, 1 - 1e-6, 1 - 1e-8, 1 - 1e-12]
MOST_LANDMARKS = 20_000
DRAWS = 4000


def distance(a: Distribution, b: Distribution, kind: str = "hellinger") -> float:
    """The distance between two fitted densities, of one variable, of categories or of rows.

    Parameters
    ----------
    kind
        "hellinger", from 0 to 1; "l1", the integral of the difference, from 0 to 2; "ks", the
        largest difference of the cdfs; or "wasserstein", how far readings must move on average.
        The first two need densities, and the last two an order. For rows they are estimated from
        8,000 seeded draws, to about 0.01.

    Examples
    --------
    >>> import streamkde as sk
    >>> a, b = sk.Gaussian(), sk.Gaussian()
    >>> a.update_many([-1, 0, 1])
    >>> b.update_many([1, 2, 3])
    >>> round(sk.distance(a, b), 3), round(sk.distance(a, b, "wasserstein"), 3)
    (0.627, 2.0)
    """
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
    for one in (a, b):
        if not is_a(one, "density"):
            raise TypeError(f"distance needs two densities, not a {type(one).__name__}")
        if not one.n_samples:
            raise ValueError(f"the {type(one).__name__} remembers no reading")
    takes = public_class(a)._traits.takes
    if not is_a(b, takes=takes):
        raise TypeError(f"cannot compare a {type(a).__name__} with a {type(b).__name__}")
    if kind in ("ks", "wasserstein"):
        if takes != "number":
            raise ValueError(f"{kind!r} needs numbers on a line: use 'hellinger' or 'l1'")
        return _between_cdfs(a, b, kind)
    if not (offers(a, "hdr") and offers(b, "hdr")) and takes == "number":
        raise ValueError(f"{kind!r} needs densities whose integral is 1: use 'ks' or 'wasserstein'")
    p, q = {"number": _interval_masses, "category": _category_masses, "row": _drawn_masses}[takes](
        a, b
    )
    if kind == "l1":
        return float(np.abs(p - q).sum())
    return float(min(np.sqrt(0.5 * np.square(np.sqrt(p) - np.sqrt(q)).sum()), 1.0))


def _is_kde(density: Any) -> bool:
    return isinstance(density._estimate, SingleWidth)


def _places(a: Any, b: Any) -> Any:
    """Ascending, close together wherever either has mass, and on both sides of every step."""
    if a._estimate.period() != b._estimate.period():
        raise ValueError("the two densities need the same period")
    steps = np.concatenate([one._chosen().steps() for one in (a, b)])
    steps = steps[:: len(steps) // (10 * MOST_LANDMARKS) + 1]
    smooth = [one for one in (a, b) if offers(one, "hdr")]
    marks = [one._chosen().landmarks() for one in smooth]
    marks = [found[:: len(found) // MOST_LANDMARKS + 1] for found in marks]
    # A kernel estimate's many landmarks are close enough already, but for its far tails.
    quantiles = [
        one.quantile(TAILS if _is_kde(one) and len(found) > 500 else LEVELS)
        for one, found in zip(smooth, marks, strict=True)
    ]
    ends = [0.0, a._estimate.period()] if a._estimate.period() else []
    return np.unique(
        np.concatenate([steps, np.nextafter(steps, -np.inf), *marks, *quantiles, ends])
    )


def _between_cdfs(a: Any, b: Any, kind: str) -> float:
    if not (offers(a, "hdr") or offers(b, "hdr")):
        largest, area = a._chosen().store.gaps_from(b._chosen().store)
        return float(largest if kind == "ks" else area)
    places = _places(a, b)
    gaps = a.cdf(places) - b.cdf(places)
    if kind == "ks":
        return float(np.abs(gaps).max())
    lengths = np.diff(places)
    middles = places[1:] / 2 + places[:-1] / 2
    inner = a.cdf(middles) - b.cdf(middles)
    if a._estimate.period():
        # Around a circle, mass may also go the other way.
        order = np.argsort(inner)
        turn = inner[order[np.searchsorted(np.cumsum(lengths[order]), lengths.sum() / 2)]]
        gaps, inner = gaps - turn, inner - turn
    return float(lengths @ (np.abs(gaps[1:]) + 4 * np.abs(inner) + np.abs(gaps[:-1])) / 6)


def _interval_masses(a: Any, b: Any) -> Any:
    places = _places(a, b)
    if (values := _rounded_values(a, b)) is not None:
        places = values[1:] / 2 + values[:-1] / 2
    return [np.maximum(np.diff(one.cdf(places), prepend=0, append=1), 0) for one in (a, b)]


def _rounded_values(a: Any, b: Any) -> Any:
    """The readings' values, if one density smooths over repeats that the other keeps in place.

    That difference says nothing of the readings, so each value's whole interval is compared.
    """
    if not (_is_kde(a) and _is_kde(b)):
        return None
    kept = [set(one._chosen().steps().tolist()) for one in (a, b)]
    if kept[0] == kept[1]:
        return None
    cells = [one._export()["summary"]["cells"] for one in (a, b)]
    repeated = [set(found["values"][found["counts"] > 1].tolist()) for found in cells]
    differ = (kept[0] - kept[1]) & repeated[1] or (kept[1] - kept[0]) & repeated[0]
    return np.union1d(cells[0]["values"], cells[1]["values"]) if differ else None


def _category_masses(a: Any, b: Any) -> Any:
    both = [a.probabilities, b.probabilities]
    return [np.array([one.get(value, 0.0) for value in both[0] | both[1]]) for one in both]


def _drawn_masses(a: Any, b: Any) -> Any:
    """Each density's share at draws from the mixture of the two."""
    if set(a.feature_names) != set(b.feature_names):
        raise ValueError(f"the features differ: {a.feature_names} and {b.feature_names}")
    if not (offers(a, "hdr") and offers(b, "hdr")):
        raise ValueError("the distance between rows needs densities whose integral is 1")
    draws = []
    for one in map(copy.copy, (a, b)):
        one._random = RandomNumbers(0)
        draws += one.sample(DRAWS)
    with np.errstate(over="ignore"):
        share = 1 / (1 + np.exp(b.log_pdf(draws) - a.log_pdf(draws)))
    return share / DRAWS, (1 - share) / DRAWS
