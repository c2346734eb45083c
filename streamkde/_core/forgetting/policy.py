"""The keywords `window` and `half_life`, checked and taken apart."""

from __future__ import annotations

import datetime as dt
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamkde._core.base.inputs import positive, whole
from streamkde._core.base.times import span_seconds

Window: TypeAlias = int | str | dt.timedelta | np.timedelta64 | None
HalfLife: TypeAlias = float | str | dt.timedelta | np.timedelta64 | None
SPANS = (str, dt.timedelta, np.timedelta64)


def _spelled(seconds: float) -> str:
    return np.format_float_positional(seconds) + "s" if seconds else ""


class Forgetting(NamedTuple):
    """A window and a half-life, each as a count or in seconds; 0 where there is none."""

    window_rows: int = 0
    window_seconds: float = 0.0
    half_life_rows: float = 0.0
    half_life_seconds: float = 0.0

    @classmethod
    def of(cls, window: Any, half_life: Any) -> Forgetting:
        if window is None and half_life is None:
            return _NEVER
        parts: dict[str, Any] = {}
        if isinstance(window, SPANS):
            parts["window_seconds"] = span_seconds(window, "window")
        elif window is not None:
            parts["window_rows"] = whole(window, 'window, unless it is a span such as "24h",')
        if isinstance(half_life, SPANS):
            parts["half_life_seconds"] = span_seconds(half_life, "half_life")
        elif half_life is not None:
            parts["half_life_rows"] = positive(half_life, "half_life")
        return cls(**parts)

    @property
    def timed(self) -> bool:
        """Whether readings need their times."""
        return bool(self.window_seconds or self.half_life_seconds)

    @property
    def counted(self) -> bool:
        """Whether it matters in which order readings come."""
        return bool(self.window_rows or self.half_life_rows)

    @property
    def windowed(self) -> bool:
        return bool(self.window_rows or self.window_seconds)

    def keywords(self) -> dict[str, Any]:
        """In one spelling, so that "1h" and "60min" compare equal."""
        window, half_life = map(_spelled, (self.window_seconds, self.half_life_seconds))
        return {
            "window": window or self.window_rows or None,
            "half_life": half_life or self.half_life_rows or None,
        }


_NEVER = Forgetting()
