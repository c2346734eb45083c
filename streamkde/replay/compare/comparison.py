"""What all comparisons share: a stream in, and checkpoints out."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

import numpy as np

from streamkde.replay.compare.subject import Subject
from streamkde.replay.findings import Checkpoint, Curves
from streamkde.replay.reference.one_variable import EXACT
from streamkde.replay.reference.remembering import Held, PossibleTimeline, Timelines
from streamkde.replay.streams import Floats, Stream

# Past these rows the library's own estimators are fed in batches, which must give the same.
ONE_BY_ONE = 20_000
# An estimator clears its sums once the newest of them has faded by about this much.
FAINTEST = 1e-50
# The pause at a reset of the clock, "just before", is at most so many of its steps.
LONGEST_PAUSE = 3


class NotComparable(Exception):
    """The batch answer is not defined here, for the reason given."""


class Comparison:
    """Feeds an estimator, and compares it with the batch answer for the settings of `like`."""

    curves: Curves | None = None
    history: tuple[list[int], Floats, Floats] | None = None
    needs_times = False  # even where it forgets by count, or not at all
    allow: Callable[[Checkpoint], None]  # sets the tolerances that were asked for
    timeline: PossibleTimeline  # the explanation of the stamps that is being tried

    def __init__(self, model: Any, like: Any, stream: Stream, timelines: Timelines) -> None:
        self.model, self.like, self.stream, self.timelines = model, like, stream, timelines
        self.subject, self.forgetting = Subject(model), timelines.forgetting
        self.stretches = 0
        self.pauses: dict[int, float] = {}

    def feed(self, rows: slice) -> None:
        raise NotImplementedError

    def snapshot(self, seen: int) -> None:
        """Add the estimate as it stands to `history`, if it can be drawn."""

    def compare(self, point: Checkpoint, held: Held) -> None:
        raise NotImplementedError

    def compare_empty(self, point: Checkpoint) -> None:
        """Check what answers are defined while nothing should be remembered."""

    def extras(self, rows: slice) -> dict[str, Floats]:
        """The keywords `w` and `t`, where they have a use."""
        given = {
            "w": self.stream.weights,
            "t": self.stream.times if self.forgetting.timed or self.needs_times else None,
        }
        return {name: array[rows] for name, array in given.items() if array is not None}

    def each_extra(self, rows: slice) -> Iterator[dict[str, float]]:
        extras = {name: array.tolist() for name, array in self.extras(rows).items()}
        if not extras:
            return repeat({}, rows.stop - rows.start)
        return (dict(zip(extras, row, strict=True)) for row in zip(*extras.values(), strict=True))

    def update(self, rows: slice, batch: Any, singly: Callable[[], list[Any]]) -> None:
        self.stretches += 1
        in_bulk = rows.stop > ONE_BY_ONE or self.stretches % 4 == 0
        if in_bulk and self.subject.is_stock("update"):
            self.model.update_many(batch, **self.extras(rows))
        else:
            for x, extras in zip(singly(), self.each_extra(rows), strict=True):
                self.model.update(x, **extras)

    def draws_at(self, point: Checkpoint) -> int:
        """Draws are costly, and so most are kept for the end, unless that has failed already."""
        self.allow(point)
        return 20_000 if point.rows == len(self.stream) and not point.exceeded else 400

    def checkpoint(self, seen: int, allow: Callable[[Checkpoint], None]) -> Checkpoint:
        """Against the explanation of the stamps that fits best. `allow` sets the tolerances."""
        self.allow = allow
        timelines = [self.paced(timeline, seen) for timeline in self.timelines.after(seen)]
        points: list[Checkpoint] = []
        for timeline in sorted(timelines, key=lambda each: abs(self.excess(each, seen))):
            self.timeline = timeline
            point = Checkpoint(seen, self.timeline.held(seen).total)
            if self.subject.count("n_samples") is not None:
                point.measure("count", abs(self.excess(self.timeline, seen)), EXACT)
            allow(point)
            if points and point.exceeded:
                break
            self.examine(point)
            allow(point)
            if not point.exceeded:
                self.pauses |= self.timeline.pauses
                return point
            points.append(point)
        if self.timelines.overflowed:
            point = Checkpoint(seen, points[0].remembered)
            point.leave_out("everything, as the stamps can be explained in too many ways")
            return point
        return min(points, key=lambda point: len(point.exceeded))

    def examine(self, point: Checkpoint) -> None:
        held = self.timeline.held(point.rows)
        self.subject.discord = 0.0
        try:
            if not len(held):
                self.compare_empty(point)
            elif held.newest < FAINTEST:
                raise NotComparable("everything but the count, as every reading had faded away")
            else:
                self.compare(point, held)
                point.measure("forms", self.subject.discord, EXACT)
        except NotComparable as reason:
            point.leave_out(str(reason))
            point.abandoned = True

    def excess(self, timeline: PossibleTimeline, seen: int) -> float:
        """How much more weight the estimator has than it should, as a share."""
        weight, total = self.subject.count("n_samples"), timeline.held(seen).total
        return 0.0 if weight is None else float(weight - total) / max(total, FAINTEST)

    def paced(self, timeline: PossibleTimeline, seen: int) -> PossibleTimeline:
        """With the pause at each reset that explains the count, if one within bounds does.

        No stamp tells how long a reset took. Once found, a pause holds for later checkpoints.
        """
        steps = {row: step for row, step in timeline.resets.items() if row not in self.pauses}
        if timeline.resets.keys() & self.pauses.keys():
            timeline = timeline.with_pauses(self.pauses)
        if not timeline.resets or abs(self.excess(timeline, seen)) <= EXACT:
            return timeline
        steps = steps or dict([max(timeline.resets.items())])
        low, high = 0.0, float(LONGEST_PAUSE)
        for _ in range(48):
            middle = (low + high) / 2
            tried = timeline.with_pauses({row: middle * step for row, step in steps.items()})
            if abs(excess := self.excess(tried, seen)) < 1e-13:
                break
            low, high = (low, middle) if excess > 0 else (middle, high)
        return tried if np.abs(excess) <= EXACT else timeline
