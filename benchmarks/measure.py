"""Timing ours beside a peer, in turns, with the answers checked."""

import gc
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from benchmarks.checks import EXACT, agree

# Sets up untimed, and returns the work to time. The work returns its answer.
Entrant = Callable[[], Callable[[], Any]]

FEWEST_TURNS, MOST_TURNS = 3, 200
# An entrant that has been timed for so long takes no more turns.
ENOUGH_SECONDS = 0.6


class Floor(NamedTuple):
    """Work that any implementation with our guarantees must do, for the same steps as ours."""

    name: str
    entrant: Entrant


@dataclass
class Contest:
    name: str
    ours: Entrant
    peer_name: str = ""
    peer: Entrant | None = None
    steps: int = 1
    peer_steps: int | None = None  # a slow peer does fewer
    target: float = 2.0
    # The largest difference between the answers, as a share of the peer's largest.
    tolerance: float = EXACT
    # In place of that comparison: given our answer and the peer's, it raises if either is wrong.
    check: Callable[[Any, Any], None] | None = None
    floor: Floor | None = None

    def judge(self, ours: Any, theirs: Any) -> None:
        if self.check is not None:
            self.check(ours, theirs)
        elif self.peer is not None:
            agree(ours, theirs, self.tolerance)


class Row:
    """A contest that is set up only if it is run, by `build(name, ...)`."""

    def __init__(self, name: str, build: Callable[..., Contest], *arguments: Any, **settings: Any):
        self.name, self.contest = name, partial(build, name, *arguments, **settings)


@dataclass
class Result:
    """Times are in seconds a step."""

    name: str
    ours: float | None = None
    peer_name: str = ""
    peer: float | None = None
    target: float | None = None
    floor_name: str = ""
    floor: float | None = None
    failure: str = ""

    @property
    def ratio(self) -> float:
        return self.peer / self.ours if self.peer else float("inf")


def race(entrants: Sequence[Entrant], seconds: float = 0.15) -> tuple[list[float], list[Any]]:
    """Each one's best time and last answer. Collections stay on, as they are for users."""
    times, answers = [[] for _ in entrants], [None] * len(entrants)
    deadline = time.perf_counter() + seconds
    for turn in range(MOST_TURNS):
        if turn >= FEWEST_TURNS and time.perf_counter() > deadline:
            break
        for i, entrant in enumerate(entrants):
            if sum(times[i]) < ENOUGH_SECONDS:
                work, answers[i] = entrant(), None
                gc.collect(0)
                start = time.perf_counter()
                answers[i] = work()
                times[i].append(time.perf_counter() - start)
    return list(map(min, times)), answers


def quickest(*forms: Entrant) -> Entrant:
    """Which form of a peer is best depends on the processor and the data."""
    times = race(forms, 0.01)[0]
    return forms[times.index(min(times))]


def run(contest: Contest) -> Result:
    if contest.peer is None:
        (ours,), (answer,) = race([contest.ours], 0.05)
        contest.judge(answer, None)
        return Result(contest.name, ours / contest.steps)
    (ours, peer), answers = race([contest.ours, contest.peer])
    contest.judge(*answers)
    ours, peer = ours / contest.steps, peer / (contest.peer_steps or contest.steps)
    result = Result(contest.name, ours, contest.peer_name, peer, contest.target)
    if result.ratio < 1 and contest.floor:
        result.floor_name = contest.floor.name
        result.floor = race([contest.floor.entrant], 0.03)[0][0] / contest.steps
    return result


def attempt(row: Row) -> Result:
    try:
        return run(row.contest())
    except Exception as error:
        return Result(row.name, failure=" ".join(f"{type(error).__name__}: {error}".split())[:200])


def figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, size = next(
        u for u in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)] if seconds >= u[1]
    )
    return f"{figure(seconds / (size or 1e-9))} {unit}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def print_results(results: Iterable[Result]) -> None:
    def cells(result: Result) -> list[str]:
        ours = f"**failed**: {result.failure}" if result.failure else duration(result.ours)
        line = [result.name, ours, result.peer_name, duration(result.peer)]
        if result.peer is not None:
            shown = figure(result.ratio)
            line += [
                shown if result.ratio >= result.target else f"**{shown}**",
                figure(result.target),
            ]
        if result.floor is not None:
            line += [f"{result.floor_name}: {duration(result.floor)}"]
            line += [figure(result.ours / result.floor)]
        return line + [""] * (len(header) - len(line))

    results = list(results)
    header = ["operation", "ours", "peer", "peer's", "ratio", "target"]
    if any(result.floor for result in results):
        header += ["floor", "ours / floor"]
    print_table(header, map(cells, results))
