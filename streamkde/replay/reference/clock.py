"""Every way in which the stamps of a stream may be explained, where its clock may be wrong.

This is what the estimators promise, and not how they decide. A run of late readings that keeps
time is followed once it has lasted; readings that go back to a timeline that was left restore
it. Until the stamps settle either, both explanations stand.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from streamkde.replay.streams import Floats

LATE_HALF_LIVES = 8
FADED_HALF_LIVES = 50
# So many readings in a row leave no doubt.
A_FEW = 8
# A step under a span may be taken for a leap if it is so many usual steps, and this share of one.
PACES, LEAST_LEAP = 3, 0.1
MOST_STORIES = 32
# An excursion of so many rows must be taken back, however long it has lasted.
SHORT_EXCURSION = 32


def stamp_slack(latest: Floats | float, span: float) -> Floats:
    """Stamps a span apart stay so, although their fractions of a second were rounded."""
    return np.minimum(3.4e-16 * np.abs(latest), 1e-3 * span)


class Excursion(NamedTuple):
    """Rows that left a timeline which then went on, and so are dropped."""

    row: int
    stop: int


class Reset(NamedTuple):
    """From `row` on the clock reads `seconds` more, and about one `step` has passed."""

    row: int
    seconds: float
    step: float


Edits = tuple[Excursion | Reset, ...]


class Departure(NamedTuple):
    """A timeline as it stood when it was left at `row`, by a leap or a reset."""

    row: int
    latest: float
    edits: Edits
    by: float
    discredited: bool = False  # it was itself an excursion


@dataclass
class Story:
    """One explanation of the stamps so far."""

    latest: float = -math.inf
    edits: Edits = ()
    left: tuple[Departure, ...] = ()
    # The run of readings that may end this timeline: its first row, length and latest stamp.
    first: int = 0
    length: int = 0
    front: float = 0.0
    step: float = 0.0  # the mean of its first few
    # The timeline that it goes back to, if any, and whether it must.
    goal: Departure | None = None
    onward: bool = False  # the goal lies ahead
    binding: bool = False
    declined: tuple[Departure, ...] = ()  # not gone back to, until the stamps jump again
    overdue: int = 0  # readings since it could first have been followed

    def start_run(self, row: int, t: float) -> None:
        self.first, self.length, self.front, self.overdue = row, 1, t, 0

    @property
    def may_follow(self) -> bool:
        """One late reading proves nothing, but one that leaps back to the present may."""
        return self.length > (0 if self.goal and self.onward else 1)


class StampStories:
    """The stories of a stream's stamps, under a span or a half-life of time."""

    def __init__(self, times: Floats, span: float, half_life: float) -> None:
        self.times, self.span, self.half_life = times, span, half_life
        self.reach = span or LATE_HALF_LIVES * half_life
        steps = np.nan_to_num(np.diff(times, prepend=times[0]))
        self.in_order = bool((steps >= 0).all() and not np.isnan(times).any())
        # The median of the steps before each row.
        self.pace = steps
        if not self.in_order:
            self.pace = np.roll(ndimage.median_filter(np.abs(steps), 9, origin=4), 1)
        self.steps_back = steps < -self.reach / SHORT_EXCURSION
        self._restart()

    def _restart(self) -> None:
        self.rows, self.stories, self.overflowed = 0, [Story()], False

    def explanations(self, rows: int) -> list[Edits]:
        """Of the first so many rows. Unless `overflowed` is then set, there are no others."""
        if self.in_order:
            return [()]
        if rows < self.rows:
            self._restart()
        for row in range(self.rows, rows):
            if forks := [fork for story in self.stories for fork in self._step(story, row)]:
                self._add(forks)
        self.rows = rows
        undecided = (story for story in self.stories if story.may_follow)
        stories = [
            *self.stories,
            *(one for each in undecided for one in self._followed(each, rows)),
        ]
        return list(dict.fromkeys(story.edits for story in stories))

    def _step(self, story: Story, row: int) -> list[Story]:
        """Move a story on by one row, and return any others that part from it here."""
        t, pace = self.times.item(row), self.pace.item(row)
        leap = min(max(PACES * pace, LEAST_LEAP * self.reach), self.reach)
        if story.declined and abs(t - self.times[row - 1]) > leap:
            story.declined = ()
        ahead = t - story.latest
        late = ahead < 0 and -ahead >= self.reach - float(stamp_slack(story.latest, self.reach))
        forks, goal = [], self._goal(story, t, late) if story.left else None
        if goal or late or (story.length and t == t):
            forks = self._run(story, row, t, goal, late)
            ahead = t - story.latest
        if leap < ahead < math.inf:
            # Leaps under a span may be many, and must not crowd out the others.
            great = [each for each in story.left if abs(each.by) > self.reach]
            kept = sorted({*great[-A_FEW:], *story.left[-4:]}, key=lambda each: each.row)
            story.left = (*kept, Departure(row, story.latest, story.edits, ahead))
        if ahead > 0:
            story.latest = t
        return forks

    def _goal(self, story: Story, t: float, late: bool) -> Departure | None:
        """The timeline that this stamp continues, if that is one that was left."""
        if story.length and story.goal and abs(t - story.front) <= self.reach:
            if not story.onward:
                return story.goal if t < story.latest else None
            if story.front - t <= LEAST_LEAP * self.reach:
                return story.goal
        found = []
        for left in story.left:
            if left in story.declined or not t > left.latest - self.reach:
                continue
            nearer = abs(t - left.latest) < abs(t - story.latest)
            if left.latest > story.latest:
                # A leap that lands far past it is a leap, and no return.
                least = max(LEAST_LEAP * self.reach, 2 * (t - left.latest))
                fits = nearer and t - story.latest > least
            else:
                fits = t < story.latest and (nearer or (late and t < left.latest + abs(left.by)))
            found += [left] * fits
        return min(found, key=lambda left: abs(t - left.latest), default=None)

    def _run(
        self, story: Story, row: int, t: float, goal: Departure | None, late: bool
    ) -> list[Story]:
        forks, first = [], float(self.times[story.first])
        goes_on = story.length and goal == story.goal and (goal or late)
        if goes_on and (goal or t > story.front - self.reach):
            story.length, story.front = story.length + 1, max(story.front, t)
            if story.length <= A_FEW:
                story.step = min(max(t - first, 0.0) / (story.length - 1), self.reach)
            if t < first:
                # A run that steps back may have begun again.
                forks.append(replace(story))
                story.start_run(row, t)
                return forks
        else:
            if story.may_follow and (story.goal or story.overdue or story.length >= A_FEW):
                # The run is over, and may have been long enough.
                forks += self._followed(story, row + 1)
            story.length, story.goal = 0, goal
            if goal or late:
                story.start_run(row, t)
                story.onward = t > story.latest
                story.binding = goal is not None and self._is_binding(story, goal, row, t)
            return forks
        if goal:
            story.overdue = story.length
        elif story.overdue or story.front - first + 2 * story.step >= self._trial():
            story.overdue = story.overdue + 1 if story.front - first >= self._trial() else 1
        if story.overdue >= A_FEW and self._may_be_chance(story):
            # It may be followed now, or only once it is long.
            forks += self._followed(story, row + 1) if story.overdue == A_FEW else []
        elif story.overdue >= A_FEW:
            followed, *others = self._followed(story, row + 1)
            forks += others
            if goal and not story.binding:
                forks.append(followed)
                story.declined, story.length = (*story.declined, goal), 0
                if late:
                    # If it is no return, it is a run of late readings like any other.
                    story.length, story.goal, story.overdue = A_FEW, None, 0
            else:
                vars(story).update(vars(followed))
        return forks

    def _may_be_chance(self, story: Story) -> bool:
        """Among stamps that often step back, as in a shuffled table, a short run proves nothing."""
        lately = self.steps_back[max(story.first - 3 * SHORT_EXCURSION, 0) : story.first + 1][::-1]
        often = np.cumsum(lately) > 1 + np.arange(len(lately)) / A_FEW
        return story.length < SHORT_EXCURSION and bool(often.any())

    def _trial(self) -> float:
        return self.span or self.half_life

    def _is_binding(self, story: Story, goal: Departure, row: int, t: float) -> bool:
        """Whether the stamp is plainly off this timeline, and plainly on the one just left."""
        last = [each for each in story.left if abs(each.by) > self.reach]
        last = [each for each in last if not each.discredited][-1:]
        jump = abs(t - story.latest)
        off, on = jump > self.reach, abs(t - goal.latest) < min(self.reach, jump / A_FEW)
        # A clock that has run ahead for a span has outlived what it hid. A backlog has not.
        lasted = story.latest - self.times[goal.row]
        recent = row - goal.row <= SHORT_EXCURSION - A_FEW or lasted < self.reach / 2 or goal.by < 0
        # One reading makes no timeline.
        began = max((each.row for each in story.left if each.row < goal.row), default=0)
        return bool(off and on and recent and last == [goal] and goal.row > began + 1)

    def _followed(self, story: Story, stop: int) -> list[Story]:
        """The stories up to `stop` in which its run, with any faults inside it, is believed."""
        stories = [self._believed(story, goal) for goal in [story.goal, *self._rivals(story)]]
        for row in range(story.first + 1, stop):
            stories += [fork for each in stories for fork in self._step(each, row)]
            self.overflowed |= len(stories) > MOST_STORIES
            del stories[MOST_STORIES:]
        return stories

    def _rivals(self, story: Story) -> list[Departure]:
        """Timelines to which the run may lead as well as to its goal."""
        if (goal := story.goal) is None:
            return []
        # One reading makes no timeline, so the way back may lead past it.
        rivals = [each for each in story.left if each.row == goal.row - 1]
        if goal.discredited:
            # An excursion may lie near the present by chance.
            t = self.times[story.first]
            since = (each for each in story.left if each.row > goal.row)
            rivals += [each for each in since if each.latest - self.reach < t < story.latest][-1:]
        return rivals

    def _believed(self, story: Story, goal: Departure | None) -> Story:
        """As it stands after the first reading of its run."""
        t = self.times.item(story.first)
        if goal:
            edits = (*goal.edits, Excursion(goal.row, story.first))
            left = tuple(each for each in story.left if each.row < goal.row)
            by = goal.latest - story.latest
            excursion = Departure(story.first, story.latest, story.edits, by, discredited=True)
            left += (excursion,)
            if t - goal.latest > LEAST_LEAP * self.reach:
                # Without the excursion, the time that it took is a leap.
                left += (Departure(story.first, goal.latest, edits, t - goal.latest),)
            return Story(max(goal.latest, t), edits, left)
        by = t - story.latest
        departure = Departure(story.first, story.latest, story.edits, min(by, -2 * self.reach))
        edits = (*story.edits, Reset(story.first, by, story.step))
        return Story(t, edits, (*story.left, departure))

    def _add(self, forks: list[Story]) -> None:
        """Stories that differ only in what has long been forgotten are one."""
        memory = self.span or 2 * FADED_HALF_LIVES * self.half_life
        distinct: dict[object, Story] = {}
        crowded = len(self.stories) + len(forks) > MOST_STORIES
        for story in [*self.stories, *forks]:
            ends = (edit.stop if isinstance(edit, Excursion) else edit.row for edit in story.edits)
            felt = tuple(
                edit[:2]
                for edit, end in zip(story.edits, ends, strict=True)
                if not crowded or abs(story.latest - self.times[end]) < 2 * memory
            )
            distinct.setdefault((story.latest, felt, story.length and story.first), story)
        self.overflowed |= len(distinct) > MOST_STORIES
        self.stories = list(distinct.values())[:MOST_STORIES]

    def stamps(self, rows: int, edits: Edits, pauses: Mapping[int, float], late: float) -> Floats:
        """The first so many stamps on the present clock; NaN where dropped or `late` behind.

        `pauses` gives the time that passed at a reset, by its row, where that is not one step.
        """
        stamps = self.times[:rows].copy()
        for edit in edits:
            if isinstance(edit, Excursion):
                stamps[edit.row : edit.stop] = np.nan
            else:
                stamps[: edit.row] += edit.seconds - pauses.get(edit.row, edit.step)
        latest = np.fmax.accumulate(stamps)
        stamps[stamps <= latest - late + stamp_slack(latest, late)] = np.nan
        return stamps

    def lateness(self) -> list[float]:
        """How far behind a reading may have to be to be dropped, though it would weigh a little."""
        faded = [] if self.span or self.in_order else [FADED_HALF_LIVES * self.half_life]
        return [*faded, self.reach]
