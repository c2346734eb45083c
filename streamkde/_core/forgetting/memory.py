"""Windows and half-lives, once, for every summary."""

from __future__ import annotations

import copy
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, exp2, fabs, floor, log2

from streamkde._core.base.c_types import Bits, Flag, Index
from streamkde._core.base.exported import (
    State,
    export_fields,
    floats,
    require,
    restore_amounts,
    restore_fields,
)
from streamkde._core.base.state import Stateful
from streamkde._core.base.vectors import scrambled
from streamkde._core.forgetting.clock import stamp_slack
from streamkde._core.forgetting.ledger import Ledger
from streamkde._core.forgetting.policy import Forgetting
from streamkde._core.summaries.base import Summary

# A reading 50 half-lives older than the newest weighs less than rounding, and is let go.
FADED = cython.declare(cython.double, 2.0**-50)
HALVINGS_BETWEEN_RESCALES = cython.declare(cython.double, 64.0)
FADING = {
    "present": "latest",
    "ticks": "ticks",
    "decay_start": "start",
    "halvings": "halvings",
    "gain": "gain",
}
COUNTS = {"missing": "n_missing"}


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _fingerprint(x: float, w: float) -> Bits:
    return scrambled(x) if w == 1.0 else scrambled(x) * (scrambled(w) | 1)


@cython.final
@cython.cclass
class Memory(Stateful):
    """Decides which readings a summary holds, and with what gain."""

    most: Index  # a count window, or 0
    span: float  # a time window, or 0
    half_life: float  # or 0
    decays_by_time: Flag
    timed: Flag
    forgets: Flag
    settles: Flag  # the summary has automatic settings
    sparing: Flag  # the summary has a say in which reading leaves

    ledger: Ledger | None
    latest: float
    ticks: float
    start: float  # the clock's reading when the gain was 1
    halvings: float  # taken out of the gains since
    gain: float

    n_missing: Index

    # Under an outside window: see `revert`.
    recent: Ledger | None
    held_fingerprint: Bits
    recent_fingerprint: Bits
    mismatch: Bits  # between those two
    unproven: Index  # reverts to go before it is put down to a batch

    def __init__(self, summary: Summary, window: Any, half_life: Any) -> None:
        policy = Forgetting.of(window, half_life)
        self.most, self.span = policy.window_rows, policy.window_seconds
        self.half_life = policy.half_life_rows or policy.half_life_seconds
        self.decays_by_time = policy.half_life_seconds > 0.0
        self.timed = self.decays_by_time or self.span > 0.0
        self.forgets = window is not None or half_life is not None or summary.needs_ledger()
        fades_out = half_life is not None and summary.keeps_readings()
        if window is not None or fades_out or summary.needs_ledger():
            self.ledger = Ledger(self.most)
            summary.allow_removal()
        self.latest = -INFINITY
        self.gain = 1.0
        self.settles = summary.has_settings()
        self.sparing = summary.spares_rows()

    def policy(self) -> Forgetting:
        by_time: float = self.half_life * self.decays_by_time
        return Forgetting(self.most, self.span, self.half_life - by_time, by_time)

    def export(self, summary: Summary) -> State:
        """The readings in a window, the state of the decay, and the summary."""
        state, numbers = export_fields(self, FADING | COUNTS), None
        if self.ledger is not None:
            times, handles, weights, gains = self.ledger.ordered().T
            window = summary.export_window(handles)
            numbers = window["values"]
            entries = {"times": times, "weights": weights, "gains": gains}
            usual = {
                "times": not self.timed,
                "weights": (weights == 1).all(),
                "gains": not self.half_life,
            }
            state["window"] = window | {key: entries[key] for key in entries if not usual[key]}
        else:
            state["fingerprint"] = self.held_fingerprint
        return state | {"summary": summary.export(numbers)}

    def restore(self, summary: Summary, state: State) -> None:
        restore_fields(self, FADING, state)
        restore_amounts(self, COUNTS, state)
        sound: Flag = fabs(self.start) + fabs(self.halvings) + fabs(self.ticks) < INFINITY
        require(sound and self.latest < INFINITY and 0.0 < self.gain < 1e30, "the decay")
        summary.restore(state["summary"])
        if self.ledger is None:
            self.held_fingerprint = state.get("fingerprint", 0)
        else:
            self.restore_window(summary, self.ledger, state["window"])
        summary.restore_settings(state["summary"])

    @cython.cfunc
    def restore_window(self, summary: Summary, ledger: Ledger, window: Any) -> None:
        n = len(window["classes" if "classes" in window else "values"])
        require(n == summary.count, "the number of readings in the window")
        times = floats(window["times"], n) if self.timed else np.full(n, NAN)
        weights, gains = [floats(window.get(key, np.ones(n)), n) for key in ("weights", "gains")]
        require(((weights > 0) & (gains >= 0) & (weights * gains < INFINITY)).all(), "a weight")
        handles = summary.restore_window(window, weights * gains)
        ledger.assign(np.column_stack([times, handles, weights, gains]), n)
        if self.timed and not self.most:
            out_of_order = times[times < np.maximum.accumulate(times)]
            ledger.earliest_late = out_of_order.min(initial=INFINITY)

    @cython.cfunc
    def patience(self) -> float:
        """How late a reading may come, and still count."""
        return self.span if self.span else 8.0 * self.half_life

    @cython.cfunc
    def require_time(self, t: float) -> None:
        if self.timed and t != t:
            raise ValueError("a window or half_life that is a span needs each reading's time, t")

    @cython.cfunc
    def record(self, summary: Summary, x: float, w: float, t: float) -> None:
        """Learn a reading, and forget what it pushes out. x is NaN for a missing one."""
        if x != x or w == 0.0:
            self.n_missing += x != x
            self.advance(summary, t)
        elif self.forgets:
            self.record_and_forget(summary, x, w, t)
        else:
            self.held_fingerprint += _fingerprint(x, w)
            if self.recent is not None:
                x = self.note_recent(summary, self.recent, x, w)
            summary.learn(x, w, 1.0)
            if self.settles or summary.stale:
                self.settle(summary)

    @cython.cfunc
    def record_and_forget(self, summary: Summary, x: float, w: float, t: float) -> None:
        ledger: Ledger | None = self.ledger
        if ledger is not None:
            x = summary.keep(x)
        if self.timed and t > self.latest:
            self.move_clock(summary, t)
        if self.half_life and not self.decays_by_time:
            self.tick(summary, 1.0)
        g: float = self.gain
        if self.decays_by_time and t < self.latest:
            g *= exp2((t - self.latest) / self.half_life)
        if ledger is not None:
            self.expire(summary, ledger, 1)
            ledger.push(t, x, w, g)
            if self.timed and t < self.latest and not self.most:
                ledger.earliest_late = min(ledger.earliest_late, t)
        summary.learn(x, w, g)
        if self.settles or summary.stale:
            self.settle(summary)

    @cython.cfunc
    def replace_window(self, summary: Summary, ledger: Ledger, values: Any) -> None:
        """Empty the summary, and note these readings of weight 1, which the caller then adds."""
        summary.clear()
        entries = np.ones((len(values), 4))
        entries[:, 0], entries[:, 1] = NAN, values
        ledger.assign(entries, len(values))

    @cython.cfunc
    def advance(self, summary: Summary, t: float) -> None:
        if self.timed and t > self.latest:
            self.move_clock(summary, t)
            ledger: Ledger | None = self.ledger
            if ledger is not None:
                self.expire(summary, ledger, 0)
            self.settle(summary)

    @cython.cfunc
    def move_clock(self, summary: Summary, t: float) -> None:
        if self.latest == -INFINITY:
            self.start = t if self.decays_by_time else 0.0
        self.latest = t
        if self.decays_by_time:
            self.age(summary)

    @cython.cfunc
    @cython.inline
    def tick(self, summary: Summary, readings: float) -> None:
        self.ticks += readings
        self.age(summary)

    @cython.cfunc
    def age(self, summary: Summary) -> None:
        clock: float = self.latest if self.decays_by_time else self.ticks
        halvings: float = (clock - self.start) / self.half_life - self.halvings
        if halvings > HALVINGS_BETWEEN_RESCALES:
            if halvings < 1e9:
                self.halvings += floor(halvings)
                self.scale(summary, exp2(-floor(halvings)))
                halvings -= floor(halvings)
            else:
                self.scale(summary, 0.0)
                self.start, self.halvings, halvings = clock, 0.0, 0.0
        self.gain = exp2(halvings)

    @cython.cfunc
    def scale(self, summary: Summary, factor: float) -> None:
        ledger: Ledger | None = self.ledger
        if summary.newest * factor < 1e-75:
            while ledger is not None and ledger.size > 0:
                summary.release(ledger.entries[ledger.pop(), 1])
            summary.clear()
            return
        summary.scale(factor)
        if ledger is not None:
            np.asarray(ledger.entries)[:, 3] *= factor

    @cython.cfunc
    def expire(self, summary: Summary, ledger: Ledger, arriving: Index) -> None:
        too_old: float = self.span - stamp_slack(self.latest, self.span)
        if self.latest - ledger.earliest_late >= (too_old if self.span else 32.0 * self.half_life):
            # Late entries are put in their places only now, all at once.
            ledger.sort_by_time()
        faintest: float = FADED * (self.gain if arriving else summary.newest)
        reprieves: Index = self.sparing * ledger.size
        while ledger.size > 0 and (
            0 < self.most < ledger.size + arriving
            or (self.span > 0.0 and self.latest - ledger.entries[ledger.head, 0] >= too_old)
            or ledger.entries[ledger.head, 3] < faintest
        ):
            if reprieves and summary.spares(ledger.entries[ledger.head, 1]):
                reprieves -= 1
                ledger.requeue()
            else:
                self.evict(summary, ledger)

    @cython.cfunc
    def evict(self, summary: Summary, ledger: Ledger) -> None:
        slot: Index = ledger.pop()
        handle: float = ledger.entries[slot, 1]
        summary.unlearn(handle, ledger.entries[slot, 2], ledger.entries[slot, 3])
        summary.release(handle)

    @cython.cfunc
    def settle(self, summary: Summary) -> None:
        """Refresh the summary, learning its readings again where it has gone stale."""
        if not summary.stale:
            summary.settle(False)
        attempt: Index
        for attempt in range(8):  # noqa: B007
            if not summary.stale:
                return
            ledger: Ledger | None = self.ledger
            if ledger is None and self.recent_fingerprint == self.held_fingerprint:
                ledger = self.recent
            if ledger is None or ledger.size != summary.count:
                summary.settle(False)
                return
            schedule = copy.copy(summary.schedule) if summary.is_order_free() else None
            summary.clear()
            rank: Index
            for rank in range(ledger.size):
                slot: Index = ledger.slot(rank)
                summary.learn(
                    ledger.entries[slot, 1], ledger.entries[slot, 2], ledger.entries[slot, 3]
                )
            if schedule is not None:
                summary.schedule = schedule
            summary.settle(False)

    @cython.cfunc
    def revert(self, summary: Summary, x: float, w: float) -> None:
        """Take a reading out, as river's `Rolling` does.

        Subtraction alone never recovers from a spike, so from the first revert on the newest
        readings are noted. When their fingerprint shows them to be exactly those held, a stale
        summary can learn them again.
        """
        if self.half_life:
            raise ValueError("revert has no meaning under a half_life: the reading has faded")
        if x != x or w == 0.0:
            return
        ledger: Ledger | None = self.ledger
        if ledger is not None:
            self.revert_in_window(summary, ledger, x, w)
        else:
            summary.allow_removal()
            summary.unlearn(x, w, 1.0)
            self.held_fingerprint -= _fingerprint(x, w)
            if self.recent is None:
                self.recent = Ledger(0)
            self.recent.most = 2 * summary.count + 1024
            self.trim_recent(summary, self.recent, summary.count)
            self.follow_mismatch(summary.count, self.recent.size)
        self.settle(summary)

    @cython.cfunc
    def follow_mismatch(self, held: Index, noted: Index) -> None:
        """A batch leaves no fingerprint. A whole turn of reverts in order stands in for it."""
        mismatch: Bits = self.held_fingerprint - self.recent_fingerprint
        if mismatch != self.mismatch or noted != held:
            self.mismatch, self.unproven = mismatch, held + 1
        self.unproven -= 1
        if self.unproven == 0 and noted == held:
            self.held_fingerprint = self.recent_fingerprint

    @cython.cfunc
    def revert_in_window(self, summary: Summary, ledger: Ledger, x: float, w: float) -> None:
        """A reading that is not found has left the window already."""
        rank: Index
        for rank in range(ledger.size):
            slot: Index = ledger.slot(rank)
            if ledger.entries[slot, 2] == w and summary.matches(ledger.entries[slot, 1], x):
                while rank:
                    ledger.swap(rank)
                    rank -= 1
                self.evict(summary, ledger)
                return
        if not (self.most or self.span):
            raise ValueError("cannot revert a reading that was not learned")

    @cython.cfunc
    def note_recent(self, summary: Summary, recent: Ledger, x: float, w: float) -> float:
        if recent.size >= recent.most:
            # Reverts have stopped.
            self.trim_recent(summary, recent, 0)
            self.recent = None
            return x
        handle: float = summary.keep(x)
        recent.push(x, handle, w, 1.0)
        self.recent_fingerprint += _fingerprint(x, w)
        return handle

    @cython.cfunc
    def trim_recent(self, summary: Summary, recent: Ledger, size: Index) -> None:
        while recent.size > size:
            slot: Index = recent.pop()
            self.recent_fingerprint -= _fingerprint(
                recent.entries[slot, 0], recent.entries[slot, 2]
            )
            summary.release(recent.entries[slot, 1])

    @cython.cfunc
    def set_back(self, present: float) -> None:
        """Restate every stamp on a clock that now shows this time."""
        if self.decays_by_time:
            self.start, self.halvings = present, -log2(self.gain)
        if self.ledger is not None:
            stamps = np.asarray(self.ledger.entries)[:, 0]
            stamps[:] = (stamps - self.latest) + present
            self.ledger.earliest_late = (self.ledger.earliest_late - self.latest) + present
        self.latest = present

    @cython.cfunc
    def merge(self, summary: Summary, other: Memory, theirs: Summary) -> None:
        """Take in another stream: by time where there are times, and else as coming after."""
        self.n_missing += other.n_missing
        self.held_fingerprint += other.held_fingerprint
        self.advance(summary, other.latest)
        if self.half_life and not self.decays_by_time:
            self.tick(summary, other.ticks)
        factor: float = self.gain / other.gain
        if self.decays_by_time and theirs.count:
            factor *= exp2((other.latest - self.latest) / self.half_life)
        if theirs.newest * factor < max(FADED * summary.newest, 1e-75):
            return
        # Held here, since a clock that is followed back in another thread replaces them.
        ledger: Ledger | None = self.ledger
        their_ledger: Ledger | None = other.ledger
        if ledger is None or their_ledger is None:
            summary.merge(theirs, factor)
        else:
            entries = their_ledger.ordered()
            entries[:, 3] *= factor
            if self.span:
                entries = entries[
                    self.latest - entries[:, 0] < self.span - stamp_slack(self.latest, self.span)
                ]
            handles = []
            for _, x, w, g in entries.tolist():
                handles.append(summary.keep(summary.stage(theirs.unstage(x))))
                summary.learn(handles[len(handles) - 1], w, g)
            entries[:, 1] = handles
            entries = np.concatenate([ledger.ordered(), entries])
            ledger.assign(entries, len(entries))
            if self.timed and not self.most:
                ledger.sort_by_time()
            self.expire(summary, ledger, 0)
            ledger.assign(ledger.ordered(), ledger.size)
            summary.hurry()
        self.settle(summary)
