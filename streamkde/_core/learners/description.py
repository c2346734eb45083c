"""What each public class says of itself, for the code that fits, shows, saves and replays it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

import numpy as np

from streamkde._core.forgetting.policy import Forgetting

# In a `repr`, wherever a model has them and they are not 0 or empty.
REPORTED = (
    *("n_samples", "n_seen", "n_missing", "n_late", "n_clock_jumps"),
    *("classes", "columns", "in_alarm", "warning_detected", "drift_kind"),
)
SUMMED_UP_BY = {"number": ("mean", "var"), "category": ("mode",), "row": ("feature_names",)}
MOST_ITEMS, LONGEST_VALUE = 6, 60


@dataclass(frozen=True)
class FixedSetting:
    """Reading goes straight to the instance, since there is no `__get__`."""

    name: str

    def __set__(self, model: Any, value: Any) -> None:
        if vars(model).setdefault(self.name, value) is not value:
            raise AttributeError(
                f"{self.name} is fixed once a {type(model).__name__} is made: "
                f"use clone({{{self.name!r}: {value!r:.40}}}), and teach that"
            )


@dataclass(frozen=True)
class Traits:
    """A public class keeps one in `_traits`, which fixes its settings and gives its `repr`."""

    role: Literal["density", "seasonal", "classifier", "detector", "drift", "monitor"]
    takes: Literal["number", "category", "row"]
    chosen: tuple[str, ...] = ()  # the properties that hold its fitted settings
    lacks: tuple[str, ...] = ()  # the queries that have no meaning for it
    categories: bool = False  # whether a row's values may be text

    def __set_name__(self, owner: Any, _: str) -> None:
        owner.__repr__ = representation
        for name in defaults_of(owner):
            setattr(owner, name, FixedSetting(name))


@dataclass(frozen=True, kw_only=True)
class Description(Traits):
    kind: str  # the public class that it is, or derives from
    settings: dict[str, Any]  # that class's keywords
    forgetting: Forgetting = field(default_factory=Forgetting)  # in force, wherever it was given
    mergeable: bool = False  # merging the models of two streams gives the model of both


def public_class(model: Any) -> Any:
    return next((base for base in type(model).__mro__ if "_traits" in vars(base)), None)


@functools.cache
def defaults_of(cls: Any) -> dict[str, Any]:
    """Each keyword of a class, with its default."""
    return {name: keyword.default for name, keyword in inspect.signature(cls).parameters.items()}


def settings_of(model: Any) -> dict[str, Any]:
    return {name: getattr(model, name) for name in defaults_of(public_class(model))}


def description_of(model: Any) -> Description | None:
    """None for anything that is not one of the package's estimators."""
    cls = public_class(model)
    if cls is None:
        return None
    facts = vars(cls._traits) | model._particulars()
    return Description(**facts, kind=cls.__name__, settings=settings_of(model))


def is_a(model: Any, role: str | None = None, takes: str | None = None) -> bool:
    """Whether it is one of the package's estimators, with whichever of these traits are given."""
    cls = public_class(model)
    return (
        cls is not None and role in (None, cls._traits.role) and takes in (None, cls._traits.takes)
    )


def offers(model: Any, query: str) -> bool:
    return is_a(model, "density") and query not in model._traits.lacks


def spec(model: Any) -> str:
    """The call that makes a model, without the settings that are at their defaults.

    Examples
    --------
    >>> import streamkde as sk
    >>> spec(sk.BayesClassifier(sk.KDE(bandwidth=0.5)))
    'BayesClassifier(KDE(bandwidth=0.5))'
    """
    if not hasattr(model, "clone"):
        return type(model).__name__
    written = []
    for name, default in defaults_of(model.__class__).items():
        text = _written(getattr(model, name, default))
        if text != repr(default):
            written.append(text if name == "density" else f"{name}={text}")
    return f"{type(model).__name__}({', '.join(written)})"


def _written(setting: Any) -> str:
    if isinstance(setting, Mapping):
        return "{" + ", ".join(f"{key!r}: {_written(item)}" for key, item in setting.items()) + "}"
    if hasattr(setting, "clone"):
        return spec(setting)
    return repr(setting.tolist() if isinstance(setting, np.ndarray) else setting)


def _learned(model: Any) -> dict[str, Any]:
    """The properties that sum up what a model has learned, by name."""
    traits = model._traits
    found = {name: value for name in REPORTED if (value := getattr(model, name, None))}
    if "n_samples" in found:
        names = [*SUMMED_UP_BY[traits.takes], *traits.chosen]
        # Moments that are the fitted settings need not be given twice.
        names = [name for name in names if not ("mu" in names and name in ("mean", "var"))]
        found |= {name: getattr(model, name) for name in names if hasattr(model, name)}
    return found


def _brief(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.6g}"
    if not isinstance(value, Mapping | list):
        return _written(value)[:LONGEST_VALUE]
    if isinstance(value, Mapping):
        ends, items = "{}", (f"{_brief(key)}: {_brief(item)}" for key, item in value.items())
    else:
        ends, items = "[]", (_brief(item) for item in value)
    more = [f"and {len(value) - MOST_ITEMS:,} more"] * (len(value) > MOST_ITEMS)
    return ends[0] + ", ".join([*islice(items, MOST_ITEMS), *more]) + ends[1]


def representation(model: Any) -> str:
    """The `repr` of every public class: its call, and then what it has learned, if anything.

    Examples
    --------
    >>> import streamkde as sk
    >>> gaussian = sk.Gaussian(window=100)
    >>> gaussian
    Gaussian(window=100)
    >>> gaussian.update_many([1, 2, 3, None])
    >>> gaussian
    <Gaussian(window=100): n_samples=3, n_missing=1, mu=2, sigma=1>
    """
    facts = ", ".join(f"{name}={_brief(value)}" for name, value in _learned(model).items())
    return f"<{spec(model)}: {facts}>" if facts else spec(model)
