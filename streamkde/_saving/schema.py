"""A model as its kind, its settings and what it has learned."""

from __future__ import annotations

from typing import Any

import streamkde
from streamkde._core.base.exported import State, require
from streamkde._core.learners.description import defaults_of, public_class


def is_saved_whole(value: Any) -> bool:
    """A user's subclass is not: its file would open as something else."""
    return public_class(value) is type(value)


def export_model(model: Any) -> State:
    settings = {
        name: value
        for name, default in defaults_of(model.__class__).items()
        if (value := getattr(model, name)) is not default
        and (type(value) is not type(default) or value != default)
    }
    return {"kind": type(model).__name__, "settings": settings, "state": model._export()}


def restore_model(saved: State) -> Any:
    """An absent setting takes its default, and an absent state has learned nothing."""
    kind = saved["kind"]
    cls: Any = getattr(streamkde, kind) if kind in streamkde.__all__ else None
    require(hasattr(cls, "_traits"), f"the kind {kind!r:.60}")
    model = cls(**saved["settings"])
    if "state" in saved:
        model._restore(saved["state"])
    return model
