"""The product of one-variable densities."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from river.proba.base import MultivariateContinuousDistribution

from streamkde._core.base.exported import State
from streamkde._core.estimates.marginals import Marginals
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.description import Traits, settings_of
from streamkde._core.learners.multivariate import Multivariate
from streamkde._core.learners.univariate import Univariate
from streamkde._core.summaries.base import TOTALS
from streamkde._display.notebook import as_html
from streamkde.densities.categorical import Categorical
from streamkde.densities.ecdf import ECDF
from streamkde.densities.gaussian import Gaussian

Density: TypeAlias = Univariate | Categorical | Multivariate
DEFAULT_WINDOW = 1000


def summary_of(density: Any) -> Any:
    return density._counts if isinstance(density, Categorical) else density._estimate


def _empty_summary(density: Any) -> Any:
    if isinstance(density, ECDF):
        raise TypeError("an ECDF has no density to multiply: use a KDE or a Histogram")
    if not isinstance(density, Univariate | Categorical):
        raise TypeError(f"expected a density of one variable, such as KDE(), not {density!r:.60}")
    return summary_of(density.clone())


def _shared(name: str, own: Any, parts: list[Any]) -> Any:
    """The forgetting that applies to the whole stream."""
    stated = [part for part in parts if getattr(part, name) is not None]
    if own is not None or not stated:
        return own
    if len({part._settings()[name] for part in stated}) > 1:
        values = [getattr(part, name) for part in stated]
        raise ValueError(f"rows are forgotten whole, so the features need one {name}, not {values}")
    return getattr(stated[0], name)


class Independent(Multivariate, MultivariateContinuousDistribution):
    """One density for each feature, multiplied: the "naive" of naive Bayes.

    Parameters
    ----------
    density
        The density to copy for each feature. What it has learned is not copied.
    per_feature
        Other densities for the features named, such as `Categorical()` for text.
    window
        Remember only the last so many rows, or a span. By default, as the densities say.
    half_life
        Halve a row's weight after so many more, or after a span. By default, as they say.
    seed
        Makes the draws of `sample` repeatable.

    Examples
    --------
    >>> import streamkde as sk
    >>> density = sk.Independent(sk.Gaussian(), per_feature={"state": sk.Categorical()})
    >>> for speed, state in [(1.0, "on"), (2.0, "on"), (3.0, "off")]:
    ...     density.update({"speed": speed, "state": state})
    >>> round(density.pdf({"speed": 2.0, "state": "on"}), 3)
    0.266
    """

    _traits = Traits("density", "row", lacks=("modes",))
    _repr_html_ = as_html

    def __init__(
        self,
        density: Univariate | Categorical,
        per_feature: Mapping[Any, Univariate | Categorical] | None = None,
        *,
        window: Window = None,
        half_life: HalfLife = None,
        seed: int | None = None,
    ) -> None:
        special = dict(per_feature or {})
        summary = Marginals(
            _empty_summary(density), {name: _empty_summary(part) for name, part in special.items()}
        )
        parts = [density, *special.values()]
        self._rows = summary
        self._remember(_shared("window", window, parts), _shared("half_life", half_life, parts))
        self.seed = seed
        self.density = density
        self.per_feature = per_feature
        self.window = window
        self.half_life = half_life

    def _given(self, known: dict[Any, float], rest: list[Any]) -> Any:
        """The other features' own densities, as they stand."""
        state = self._rows.export(None)
        columns = [self._rows.columns[name] for name in rest]
        if len(rest) == 1:
            part = (self.per_feature or {}).get(rest[0], self.density)
            return snapshot(part, state["densities"][columns[0]][0], self._memory.gain, self.seed)
        state |= {
            key: [state[key][j] for j in columns] for key in ("features", "densities", "pooled")
        }
        state["arrival"] = range(len(rest))
        special = {name: unforgetting(part) for name, part in (self.per_feature or {}).items()}
        blank = Independent(unforgetting(self.density), special)
        return snapshot(blank, state, self._memory.gain, self.seed)


def unforgetting(density: Any, seed: Any = None) -> Any:
    """An empty density with the same settings, but for forgetting."""
    return type(density)(**settings_of(density) | {"window": None, "half_life": None, "seed": seed})


def snapshot(like: Any, summary: State, gain: float, seed: Any) -> Any:
    """A density that holds an exported summary, and forgets no more."""
    found = unforgetting(like, seed)
    found._restore(found._export() | {"summary": summary, "gain": gain})
    return found


def as_row_density(density: Any) -> Multivariate:
    """An empty density of rows with the settings of any density."""
    if isinstance(density, Multivariate):
        return density.clone()
    return Independent(density)


def as_row_state(density: Any, feature: Any) -> State:
    """What a density of one variable has learned, as `Independent` would have exported it."""
    state: State = density._export()
    own = state["summary"]
    pooled = own
    if not isinstance(density, Categorical):
        # The pooled moments only scale scores, so those of a few quantiles will do.
        deciles = Gaussian()
        deciles.update_many(density.quantile(np.arange(0.05, 1, 0.1)), own["weight"] / 10)
        pooled = deciles._export()["summary"]
        pooled["moments"][0, 0] = own["count"]
    state["summary"] = {key: own[key] for key in TOTALS} | {
        "features": [feature],
        "classes": [0],
        "class_weights": [own["weight"]],
        "class_counts": [min(own["count"], 2**31 - 1)],
        "densities": [[own]],
        "pooled": [pooled],
    }
    if window := state.get("window"):
        values = window["values"]
        categories = {0: values} if isinstance(density, Categorical) else {}
        numbers = np.full(len(values), np.nan) if categories else values
        window |= {"classes": np.zeros(len(values)), "values": [numbers], "categories": categories}
    return state


def _is_auto(window: Any) -> bool:
    return isinstance(window, str) and window == "auto"


def default_window(window: Any) -> Any:
    """That of a model's default density."""
    return DEFAULT_WINDOW if _is_auto(window) else window


def parts_of(density: Any, window: Any, half_life: Any) -> tuple[Any, dict[str, Any]]:
    """An empty summary for a model, and the forgetting of its density."""
    if not _is_auto(window) or half_life is not None:
        raise ValueError("give window and half_life to the density, as in KDE(window=500)")
    empty = as_row_density(density)
    return empty._rows, empty._memory.policy().keywords()
