"""The automatic settings that a model of rows is using.

A classifier does not show them. Densities that learn the same rows beside it choose the same.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

import streamkde as sk
from streamkde.replay.checking import NotComparable
from streamkde.replay.one_variable import SETTINGS, kind_of, rule_of

if TYPE_CHECKING:
    from streamkde.replay.rows import Rows


def takes_rows(model: Any) -> bool:
    return hasattr(model, "feature_names") or hasattr(model, "learn_one")


def density_of(like: Any) -> Any:
    """A density itself, or a classifier's; None for the neighbours' vote and the default."""
    return getattr(like, "density", None) if hasattr(like, "learn_one") else like


def parts_of(density: Any, names: list[Any]) -> list[Any]:
    """The one-variable density of each feature, if the density is their product."""
    if density is None or (takes_rows(density) and not hasattr(density, "per_feature")):
        return []
    special = getattr(density, "per_feature", None) or {}
    return [special.get(name, getattr(density, "density", density)) for name in names]


class InUse:
    def __init__(self, rows: Rows) -> None:
        self.rows, density = rows, rows.density
        self.cells: dict[tuple[int, int], Any] = {}
        self.twin: Any = None
        self.scaled = False
        if density is None or (hasattr(density, "k") and not rows.parts):
            owner = rows.like if density is None else density
            scale = getattr(owner, "scale", True)
            self.scaled = owner.k is None if scale is None else scale
            forgetting = {"window": owner.window, "half_life": owner.half_life}
            self.twin = sk.MultivariateKNNDensity(1, True, **forgetting) if self.scaled else None
        elif not rows.parts and not hasattr(density, "covariance"):
            self.given = density.epsilon if hasattr(density, "epsilon") else density.bandwidth
            self.scaled = self.given is None or isinstance(self.given, str)
            self.twin = density.clone() if self.scaled else None
        self.far = np.fmax.reduce(rows.x), np.fmax.reduce(rows.x) - np.fmin.reduce(rows.x)

    def feed(self, rows: slice) -> None:
        owner = self.rows
        x = np.where(owner.timeline.present[rows, None], owner.x[rows], np.nan)
        extras = owner.extras(rows)
        if self.twin is not None:
            self.twin.update_many(dict(zip(owner.names, x.T, strict=True)), **extras)
        for j, part in enumerate(owner.parts):
            for group in np.unique(owner.codes[rows]).tolist() if kind_of(part) in SETTINGS else ():
                own = owner.codes[rows] == group
                cell = self.cells.setdefault((group, j), part.clone())
                cell.update_many(x[own, j], **{k: v[own] for k, v in extras.items()})

    def setting(self, group: int, j: int) -> Any:
        part, forgetting = self.rows.parts[j], self.rows.forgetting
        if rule_of(part) and forgetting != type(forgetting)():
            raise NotComparable("automatic widths inside a product that forgets")
        member = SETTINGS.get(kind_of(part))
        return member and getattr(self.cells[group, j], member)

    def widths(self) -> Any:
        names = self.rows.names
        if not self.scaled:
            given = getattr(self, "given", 1.0)
            return (
                given
                if isinstance(given, Mapping) or np.ndim(given)
                else dict.fromkeys(names, given)
            )
        if not hasattr(self.twin, "k"):
            return getattr(self.twin, "current_bandwidth", None) or self.twin.current_epsilon
        found = {}
        for name, top, extent in zip(names, *self.far, strict=True):
            beyond = top + (extent or abs(top) or 1.0)
            radii = self.twin.radius({name: beyond}) - self.twin.radius({name: top})
            found[name] = (beyond - top) / radii
        return found
