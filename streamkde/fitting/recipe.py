"""What to fit, and how its forgetting limits the order of the work."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import streamkde
from streamkde._core.learners.description import description_of, is_a, public_class, settings_of
from streamkde._specs import build_estimator, with_forgetting
from streamkde.feeds import LogOptions


@dataclass(frozen=True)
class Recipe:
    template: Any
    # One model takes whole rows, as against one for each column.
    joint: bool
    # It takes columns of words and truth values too.
    categories: bool
    # It forgets by a span of time.
    timed: bool
    # What it learns depends on which log comes first.
    ordered: bool
    # Merging the models of two logs gives the model of both.
    mergeable: bool
    # It follows a cycle, on the clock of a zone that the log has yet to give.
    needs_zone: bool
    # Or of this one.
    zone: str | None

    @classmethod
    def of(cls, estimator: Any, labelled: bool, window: Any, half_life: Any) -> Recipe:
        if estimator is None:
            estimator = "bayes" if labelled else "kde"
        if isinstance(estimator, str):
            model = build_estimator(estimator, window, half_life)
        else:
            _require_fittable(estimator)
            model = with_forgetting(estimator, window, half_life)
        _require_fittable(model)
        if is_a(model, "classifier") and not labelled:
            raise ValueError(f"{type(model).__name__} needs --label, the column of classes")
        if labelled and not is_a(model, "classifier"):
            try:
                model = streamkde.BayesClassifier(model)
            except TypeError as error:
                raise ValueError(str(error)) from error
        about = description_of(model)
        assert about is not None
        return cls(
            template=model,
            joint=about.takes == "row",
            categories=about.categories,
            timed=about.forgetting.timed or about.role == "seasonal",
            ordered=about.forgetting.counted or not about.mergeable,
            mergeable=about.mergeable,
            needs_zone=about.role == "seasonal" and model.timezone is None,
            zone=about.settings.get("timezone"),
        )

    def maker(self) -> Callable[[], Any]:
        """What makes a blank model. `clone` takes eight times as long as the class itself."""
        settings = settings_of(self.template)
        is_flat = all(isinstance(value, str | float | int | None) for value in settings.values())
        kind = type(self.template)
        if is_flat and kind is public_class(self.template):
            return partial(kind, **settings)
        clone: Callable[[], Any] = self.template.clone
        return clone

    def reading(self, options: LogOptions) -> LogOptions:
        """The options, with what the model needs of the reader."""
        needed: LogOptions = {**options, "time": options.get("time") or self.timed}
        needed.setdefault("categories", self.categories)
        if self.zone and self.zone[0] not in "+-" and not options.get("timezone"):
            # Stamps without a zone show the time on the model's own clock.
            needed["timezone"] = self.zone
        return needed

    def in_zone(self, zone: str | None) -> Recipe:
        template = self.template.clone({"timezone": zone})
        return replace(self, template=template, needs_zone=False, zone=zone)


def _require_fittable(model: Any) -> None:
    if not (any(is_a(model, role) for role in ("density", "seasonal", "classifier"))):
        raise ValueError(f"fit takes a streamkde density or classifier, not {type(model).__name__}")
