"""One way to ask any estimator, whether it is the package's, a subclass, river's or a user's."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from river import proba

from streamkde._core.learners.description import (
    Description,
    description_of,
    is_a,
    offers,
    public_class,
    settings_of,
)
from streamkde.densities.gaussian import Gaussian
from streamkde.replay.streams import Floats

# A query that has no meaning without another.
NEEDS = {"log_pdf": "pdf", "mode": "pdf", "peaks": "modes", "sf": "cdf"}
# So many points of a query are also asked the other way: singly, or as a batch.
ASKED_TWICE = 8


def standard_for(like: Any) -> Any:
    """An empty one of the package's own, with the settings that `like` claims.

    A subclass could be wrong about anything else, such as the forgetting that it has in force.
    """
    if isinstance(like, proba.Gaussian):
        return Gaussian()
    if any(is_a(like, role) for role in ("density", "seasonal", "classifier")):
        return public_class(like)(**settings_of(like))
    advice = "name an estimator that it should equal, as in Check(mine, like=KDE(bandwidth=0.5))"
    raise ValueError(
        f"there is no batch reference for {type(like).__name__}: "
        + ("replay the density behind it" if is_a(like) else advice)
    )


def described(standard: Any) -> Description:
    description = description_of(standard)
    assert description is not None
    return description


class Subject:
    """The estimator under test.

    `discord` is the largest relative difference seen between two ways to ask it the same thing.
    """

    def __init__(self, model: Any) -> None:
        self.model, self.discord = model, 0.0
        self.offers, self.is_stock = cache(self._offers), cache(self._is_stock)

    def _offers(self, query: str) -> bool:
        model = self.model
        if is_a(model, "density"):
            needed = (query, NEEDS.get(query, query))
            return all(offers(model, name) and hasattr(type(model), name) for name in needed)
        if query == "pdf" and callable(model):
            return True
        # A plain attribute that happens to have a query's name is the class's own business.
        member = inspect.getattr_static(model, query, None)
        return isinstance(member, property) or callable(getattr(model, query, None))

    def _is_stock(self, method: str) -> bool:
        """Whether a method is the package's own, as against a user's override or class."""
        found = inspect.getattr_static(self.model, method, None)
        return is_a(self.model) and found is inspect.getattr_static(
            public_class(self.model), method, None
        )

    def count(self, name: str) -> Any:
        """`n_samples`, `n_late` or `n_clock_jumps`; None if it keeps no such count."""
        return getattr(self.model, name, None)

    def in_use(self, member: str) -> Any:
        """An automatic setting, which only the estimator itself can tell."""
        if not hasattr(self.model, member):
            name = type(self.model).__name__
            raise ValueError(f"{name} has no {member}: give it one, or compare at a fixed setting")
        return getattr(self.model, member)

    def exported(self) -> Any:
        """What the package's own estimator keeps, as docs/saved-format.md names it."""
        return self.model._export()["summary"] if is_a(self.model) else {}

    def method(self, query: str) -> Callable[..., Any]:
        # River's densities are called, and have no `pdf`.
        found: Callable[..., Any] = getattr(self.model, query, self.model)
        return found

    def in_bulk(self, query: str, batch: Any) -> Any:
        """The answers to a batch; None from a user's method, which need not take one."""
        try:
            return self.method(query)(batch)
        except Exception:
            if self.is_stock(query):
                raise
            return None

    def ask(self, query: str, points: Floats | list[Any]) -> Floats:
        """The answer at each number or row."""
        method = self.method(query)
        each = points.tolist() if isinstance(points, np.ndarray) else points
        bulk = self.in_bulk(query, points)
        if np.shape(bulk) != (len(each),):
            return np.array([method(x) for x in each], float)
        bulk, step = np.asarray(bulk, float), len(each) // ASKED_TWICE + 1
        if not self.is_stock(query):
            singly = np.array([method(x) for x in each], float)
            self.note_discord(bulk, singly)
            return singly
        self.note_discord(bulk[::step], np.array([method(x) for x in each[::step]], float))
        return np.asarray(bulk)

    def glance(self, query: str, points: Floats) -> Floats:
        """`ask`, for a picture, which needs no second asking."""
        if self.is_stock(query):
            return np.asarray(self.in_bulk(query, points))
        return self.ask(query, points)

    def note_discord(self, one: Floats, other: Floats) -> None:
        if (one == other).all():
            return
        differ = (one != other) & ~(np.isnan(one) & np.isnan(other))
        size = np.abs(other[np.isfinite(other)]).max(initial=0.0)
        with np.errstate(all="ignore"):
            gaps = np.nan_to_num(np.abs(one - other)[differ] / size, nan=np.inf)
        self.discord = float(gaps.max(initial=self.discord))

    def draws(self, n: int) -> list[Any]:
        """Runs of draws, each of which should look like the density by itself."""
        runs = [[self.model.sample() for _ in range(n // 10)]]
        if (many := self.in_bulk("sample", n)) is not None:
            runs += [many[: n // 10], many if len(many) == n else []]
        return runs
