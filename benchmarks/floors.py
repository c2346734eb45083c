"""The least that a job can cost: only work that no implementation could leave out.

A bad reading must change nothing and missing ones are counted, so every reading is checked before
any is learned. The quickest check that NumPy has is a dot product, which is finite if they all are.
"""

import bisect
import collections
import math

import numpy as np
from sortedcontainers import SortedList

from benchmarks.measure import Floor, quickest


def floor(name, work):
    return Floor(name, lambda: work)


def checked_pass(xs):
    return floor("one checked pass", lambda: math.isfinite(xs.dot(xs)))


def checked_then(name, xs, work):
    return floor(f"a checked pass and {name}", lambda: (math.isfinite(xs.dot(xs)), work()))


def counting(xs, width):
    """The bins are worked out beforehand, for free."""

    def set_up():
        bins = np.clip((xs - xs[0]) / width + 4096, 0, 8192).astype(np.intp)
        return lambda: (math.isfinite(xs.dot(xs)), np.bincount(bins))

    return Floor("a checked pass and a count in known bins", set_up)


def sorting(xs, *ends):
    return checked_then(
        "the sort, with its searches", xs, lambda: [*map(np.sort(xs).searchsorted, ends)]
    )


def searching(ascending, *ends):
    name = "a search for each end" if ends[1:] else "one search a query"
    return checked_then(name, ends[0], lambda: list(map(ascending.searchsorted, ends)))


def sliding(xs, window):
    """An exact window has to take each reading into its order, and out again."""
    xs = xs.tolist()

    def in_a_list():
        ordered, recent = sorted(xs[:window]), collections.deque(xs[:window])

        def work():
            for x in xs:
                recent.append(x)
                bisect.insort(ordered, x)
                del ordered[bisect.bisect_left(ordered, recent.popleft())]

        return work

    def in_blocks():
        ordered, recent = SortedList(xs[:window]), collections.deque(xs[:window])

        def work():
            for x in xs:
                recent.append(x)
                ordered.add(x)
                ordered.remove(recent.popleft())

        return work

    return Floor("keeping the window in order", lambda: quickest(in_a_list, in_blocks)())


def calling(items):
    """`id` stands for a compiled method that does nothing."""

    def work():
        for item in items:
            id(item)

    return floor("a call that does nothing", work)


def unpacking(*frames, answer=lambda: None):
    def work():
        for values in (frame.to_numpy().ravel("K") for frame in frames):
            math.isfinite(values.dot(values))
        answer()

    return floor("frames to checked arrays, and back", work)
