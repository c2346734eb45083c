"""What every density and model has: a summary, a memory that drives it, and settings."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, Self

import cython
import numpy as np
from cython.cimports.libc.math import NAN
from river.base import Base

from streamkde._core.base.c_types import Index
from streamkde._core.base.exported import (
    State,
)
from streamkde._core.base.hints import (
    Time,
)
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.base.state import Stateful, saved_fields
from streamkde._core.base.times import seconds, seconds_array
from streamkde._core.forgetting.clock import HOLD, LEAP, RETURN, SET_BACK, Clock
from streamkde._core.forgetting.memory import Memory
from streamkde._core.learners.description import settings_of
from streamkde._core.summaries.base import Summary


def _comparable(setting: Any) -> Any:
    if isinstance(setting, Learner):
        return type(setting), setting._settings()
    if isinstance(setting, Mapping):
        return {name: _comparable(value) for name, value in setting.items()}
    if isinstance(setting, (list, tuple, np.ndarray)):
        return [_comparable(value) for value in setting]
    return setting


@cython.cclass
class Learner(Stateful):
    _memory: Memory
    _clock: Clock | None  # if it forgets by time
    _random: RandomNumbers | None

    def _remember(self, window: Any, half_life: Any) -> None:
        """The last step of construction, once the summary is in place."""
        self._memory = Memory(self._summary(), window, half_life)
        self._clock = Clock(self._memory.patience()) if self._memory.timed else None

    def _export(self) -> State:
        """All that was learned, as plain values: see docs/saved-format.md."""
        state = self._export_learned()
        if self._clock is not None:
            state["clock"] = self._clock.export(type(self)._export_learned)
        if self._random is not None:
            state["random"] = self._random.state
        return state

    def _restore(self, state: State) -> None:
        """Fill one that has learned nothing."""

        def restored(learned: State) -> tuple[Any, float]:
            twin = self.clone()
            twin._restore_learned(learned)
            return twin, twin._memory.latest

        self._restore_learned(state)
        if self._clock is not None:
            self._clock.restore(state["clock"], self._memory.latest, restored)
        if "random" in state:
            self._random = RandomNumbers(0)
            self._random.state = state["random"]

    def _export_learned(self) -> State:
        return self._memory.export(self._summary())

    def _restore_learned(self, state: State) -> None:
        self._memory.restore(self._summary(), state)

    def _copy_learned(self) -> Any:
        twin = copy.copy(self)
        twin._clock = None
        return copy.deepcopy(twin)

    @cython.cfunc
    def _take(self, x: float, w: float, t: float) -> None:
        """Learn a reading whose time is not in doubt."""
        self._memory.record(self._summary(), x, w, t)

    @cython.cfunc
    @cython.final
    def _record(self, x: float, w: float, t: float) -> None:
        """Learn a reading, or with NaN a missing one, as far as the clock believes its time."""
        clock: Clock | None = self._clock
        if clock is None:
            self._take(x, w, t)
            return
        if x != x:
            self._memory.n_missing += 1
            x = w = 0.0
        if w > 0.0 and t != t:
            self._memory.require_time(t)
        if t == t:
            clock.offered += w > 0.0
            self._offer(clock, x, w, t)

    @cython.cfunc
    @cython.final
    def _offer(self, clock: Clock, x: float, w: float, t: float) -> None:
        verdict: Index = clock.judge(t)
        if verdict:
            reading = t, w, self._summary().unstage(x) if w else None
            if verdict in (SET_BACK, RETURN):
                self._follow(clock, verdict, reading)
                return
            if verdict == LEAP:
                clock.set_aside(t, self._copy_learned)
            else:
                clock.held.append(reading)
            if verdict == HOLD:
                return
        clock.note(t, w > 0.0)
        self._take(x, w, t)

    @cython.cfunc
    @cython.final
    def _follow(self, clock: Clock, verdict: Index, last: Any) -> None:
        """Change to the timeline of the run in doubt, and learn the run there."""
        if verdict == SET_BACK:
            clock.set_back(last[0], self._copy_learned)
            self._memory.set_back(clock.present)
        else:
            earlier = clock.go_back(last[0], self._copy_learned)
            earlier._memory.n_missing = self._memory.n_missing
            cls: Any = type(self)
            for name in set(saved_fields(cls)) - {"_clock", "_random"}:
                part = getattr(earlier, name)
                if isinstance(part, Stateful):
                    # In place, since a detector lends its parts to `fitted_density`.
                    getattr(self, name).__setstate__(part.__getstate__())
                else:
                    setattr(self, name, part)
        run, clock.held = [*clock.held, last], []
        for t, w, reading in run:
            self._offer(clock, self._summary().stage(reading) if w else 0.0, w, t)

    @cython.cfunc
    def _summary(self) -> Summary:
        raise NotImplementedError

    @cython.cfunc
    def _time(self, t: Any) -> float:
        return seconds(t) if self._memory.timed else NAN

    @cython.cfunc
    def _times(self, t: Any, needed: Any) -> Any:
        """Seconds for a batch, if they are used. `needed` marks the readings that must have one."""
        if not self._memory.timed:
            return None
        times = seconds_array(t, len(needed))
        if np.isnan(times[needed]).any():
            self._memory.require_time(NAN)
        return times

    @cython.cfunc
    def _generator(self) -> RandomNumbers:
        if self._summary().count == 0:
            raise ValueError("there is nothing to sample: no reading is remembered")
        if self._random is None:
            self._random = RandomNumbers(getattr(self, "seed", None))
        return self._random

    def _settings(self) -> dict[str, Any]:
        """Those that must agree for a merge, in a form that can be compared."""
        given = {name: _comparable(value) for name, value in settings_of(self).items()}
        return given | self._memory.policy().keywords() | {"seed": None}

    def _particulars(self) -> dict[str, Any]:
        """The parts of its `Description` that depend on its settings."""
        return {"forgetting": self._memory.policy(), "mergeable": True}

    @property
    def n_samples(self) -> float:
        """How many readings are remembered: the sum of their weights, as they have faded by now."""
        return self._summary().total / self._memory.gain

    @property
    def n_missing(self) -> int:
        """How many missing readings were skipped."""
        return self._memory.n_missing

    @property
    def n_late(self) -> int:
        """How many readings came too late to count."""
        return 0 if self._clock is None else self._clock.offered - self._clock.taken

    @property
    def n_clock_jumps(self) -> int:
        """How often the clock was found to be wrong, and was followed back."""
        return 0 if self._clock is None else self._clock.jumps

    def advance(self, t: Time) -> None:
        """Let time pass to `t` with no reading. Old readings then expire or fade, under a span."""
        now: float = seconds(t)
        if now != now:
            raise ValueError(f"advance needs a time, not {t!r}")
        if self._clock is not None:
            self._clock.trust(now)
        self._memory.advance(self._summary(), now)

    def merge(self, other: Self) -> None:
        """Take in the readings of another with the same settings, which is left as it was.

        Spans of time line up by the stamps. Under a count, the other's readings come last.
        """
        if type(other) is not type(self):
            raise TypeError(f"cannot merge a {type(other).__name__} into a {type(self).__name__}")
        mine, theirs = self._settings(), other._settings()
        for name in mine:
            if mine[name] != theirs[name]:
                raise ValueError(
                    f"cannot merge: {name} is {mine[name]!r} here and {theirs[name]!r} in the other"
                )
        source: Learner = copy.deepcopy(other) if other is self else other
        self._merge(source)

    @cython.cfunc
    def _merge(self, other: Learner) -> None:
        self._memory.merge(self._summary(), other._memory, other._summary())
        if self._clock is not None and other._clock is not None:
            self._clock.merge(other._clock)

    def clone(self, new_params: Any = None, include_attributes: Any = False) -> Self:
        """An empty copy with the same settings, but for those in the dict `new_params`."""
        original: Any = self
        clone: Self = Base.clone(original, new_params)
        if include_attributes:
            # River copies `__dict__`, which does not hold the compiled state.
            if _comparable(clone) != _comparable(self):
                raise ValueError("what was learned cannot be carried over to other settings")
            cls: Any = type(self)
            for name in saved_fields(cls):
                setattr(clone, name, copy.deepcopy(getattr(self, name)))
        return clone
