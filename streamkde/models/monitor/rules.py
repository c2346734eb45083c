"""What an operator knows of a column, and the monitor cannot."""

from __future__ import annotations

import fnmatch
from collections.abc import Mapping
from typing import Any

import cython
from cython.cimports.libc.math import INFINITY

from streamkde._core.base.inputs import number, positive
from streamkde._core.base.state import Stateful
from streamkde._core.base.times import span_seconds

KEYS = ("ignore", "min", "max", "min_change", "direction", "sensitivity", "counter", "period")
DIRECTIONS = {"both": 0.0, "up": 1.0, "down": -1.0}


def _switch(settings: Mapping[str, Any], key: str) -> Any:
    if not isinstance(value := settings.get(key), bool | None):
        raise ValueError(f"{key} must be true or false, not {value!r:.60}")
    return value


def _limit(settings: Mapping[str, Any], key: str, default: float) -> float:
    given = settings.get(key, default)
    if isinstance(given, bool) or (value := number(given, key)) != value:
        raise ValueError(f"{key} must be a number, not {settings[key]!r}")
    return value


def _period(given: Any) -> float:
    if given is not False and not isinstance(given, str):
        raise ValueError(f'period must be a span such as "12h", or false, not {given!r:.60}')
    return span_seconds(given, "period") if given is not False else 0.0


@cython.final
@cython.cclass
class ColumnRule(Stateful):
    low: float
    high: float
    least_change: float
    direction: float
    sensitivity: float
    counter: Any  # None to find out
    period: float  # 0 for no cycle

    def __init__(self, settings: Mapping[str, Any], sensitivity: float = 1.0) -> None:
        if unknown := [key for key in settings if key not in KEYS]:
            raise ValueError(f"{unknown[0]!s:.60} is no setting: choose from {', '.join(KEYS)}")
        _switch(settings, "ignore")
        self.counter = _switch(settings, "counter")
        self.low, self.high = _limit(settings, "min", -INFINITY), _limit(settings, "max", INFINITY)
        if self.low > self.high:
            raise ValueError(f"min is {self.low:g}, which is above max, {self.high:g}")
        self.least_change = (
            positive(settings["min_change"], "min_change") if settings.get("min_change") else 0.0
        )
        self.sensitivity = sensitivity * positive(settings.get("sensitivity", 1.0), "sensitivity")
        direction = settings.get("direction", "both")
        if not isinstance(direction, str) or direction not in DIRECTIONS:
            raise ValueError(f'direction must be "up", "down" or "both", not {direction!r:.60}')
        self.direction = DIRECTIONS[direction]
        self.period = _period(settings["period"]) if "period" in settings else 86_400.0


def settings_for(rules: list[Any], column: Any) -> dict[str, Any]:
    """Those of every pattern that matches, with the later ones winning."""
    matching = [found for pattern, found in rules if matches(pattern, column)]
    return {key: value for found in matching for key, value in found.items()}


def is_ignored(rules: list[Any], column: Any) -> bool:
    return bool(settings_for(rules, column).get("ignore"))


def matches(pattern: str, name: Any) -> bool:
    """With the shell's * and ?, in any case. Brackets stand for themselves, as in units."""
    return fnmatch.fnmatchcase(str(name).casefold(), pattern.casefold().replace("[", "[[]"))
