"""Stream readings through estimators, and check them against batch estimates on the way."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Unpack

import numpy as np

from streamkde._core.base.inputs import NotANumberError
from streamkde._core.learners.description import is_a, spec
from streamkde._specs import build_estimator, with_forgetting
from streamkde.feeds import LogOptions
from streamkde.replay.compare.classifiers import ClassifierComparison, TunedComparison
from streamkde.replay.compare.comparison import ONE_BY_ONE, Comparison
from streamkde.replay.compare.one_variable import ColumnComparison, SharedColumn
from streamkde.replay.compare.rows import RowComparison
from streamkde.replay.compare.seasonal import SeasonalComparison
from streamkde.replay.compare.subject import Subject, described, standard_for
from streamkde.replay.findings import COUNTS, MEASURES, Checkpoint, Findings, Run
from streamkde.replay.report import page, summary
from streamkde.replay.streams import Stream, open_stream

DENSITIES = ["Gaussian", "Histogram", "EpsilonBall", "KNNDensity", "ECDF", "KDE"]
CLASSIFIERS = [
    "BayesClassifier",
    "KNNClassifier",
    "BayesClassifier(Gaussian())",
    "BayesClassifier(KDE())",
    "BayesClassifier(MultivariateGaussian())",
]
ROW_DENSITIES = [
    "MultivariateGaussian",
    "MultivariateKDE",
    "MultivariateEpsilonBall",
    "MultivariateKNNDensity",
]
# The stream pauses this often, to report progress and to picture the density over time.
FEWEST_SNAPSHOTS, MOST_SNAPSHOTS, ROWS_A_SNAPSHOT = 12, 72, 50
# One number as a tolerance is the limit on these distances, and loosens those that follow them.
MAIN_DISTANCES = ["sup", "l1", "mass", "cdf", "radius", "posterior"]
FOLLOWING_DISTANCES = ["log_pdf", "tails", "modes", "sample", "summary", "forms"]
FOLLOWING_DISTANCES += ["moments", "hdr", "distance", "slices"]

Tolerance = float | Mapping[str, float] | None
Progress = Callable[[float], None]


@dataclass(frozen=True)
class Check:
    """An estimator to replay, with more to say about it.

    Parameters
    ----------
    estimator
        An empty estimator or classifier, or its name as on the command line.
    like
        The estimator whose batch answer it should give, if its own settings do not tell.
    tolerance
        A number for the distances between densities or posteriors, or a dict by distance.
    name
        How the reports call it.

    Examples
    --------
    >>> import streamkde as sk
    >>> from streamkde.replay import replay
    >>> one_too_long = Check(sk.Gaussian(window=11), like=sk.Gaussian(window=10))
    >>> replay(range(100), one_too_long).converged
    False
    """

    estimator: Any
    like: Any = None
    tolerance: Tolerance = None
    name: str | None = None


class Result(Findings):
    """The runs of a replay. Printing it gives the terminal's report.

    Examples
    --------
    >>> from streamkde.replay import replay
    >>> result = replay([1.0, 2.0, None, 6.0], "gaussian")
    >>> result.converged, result.columns["x"]["mean"], result.runs[0].checkpoints[-1].remembered
    (True, 3.0, 3.0)
    """

    def as_html(self) -> str:
        """The page that `streamkde replay --report` writes."""
        return page.as_html(self)

    def __str__(self) -> str:
        return summary.as_text(self)


def _built(estimator: Any, window: Any, half_life: Any) -> Any:
    if isinstance(estimator, str):
        return build_estimator(estimator, window, half_life)
    if Subject(estimator).count("n_samples"):
        raise ValueError(f"{spec(estimator)} has readings already: replay needs an empty one")
    if window is None and half_life is None:
        return estimator
    return with_forgetting(estimator, window, half_life)


def _tolerances(tolerance: Tolerance) -> dict[str, float]:
    if tolerance is None:
        return {}
    if not isinstance(tolerance, Mapping):
        tolerance = dict.fromkeys(MAIN_DISTANCES, tolerance)
    for name, most in tolerance.items():
        if name not in MEASURES:
            raise ValueError(f"no distance is called {name!r}: choose from {', '.join(MEASURES)}")
        if not isinstance(most, int | float) or not most >= 0:
            raise ValueError(f"a tolerance must be a number, 0 or more, not {most!r}")
    return dict(tolerance)


def resolve(estimators: Any, labelled: bool, window: Any, half_life: Any) -> list[Check]:
    """The checks that `replay`'s arguments stand for, with their estimators built."""
    if estimators is None:
        estimators = CLASSIFIERS + ROW_DENSITIES if labelled else DENSITIES
    elif not isinstance(estimators, list | tuple):
        estimators = [estimators]
    if not estimators:
        raise ValueError("there are no estimators to replay")
    checks = []
    for given in estimators:
        check = given if isinstance(given, Check) else Check(given)
        model = _built(check.estimator, window, half_life)
        like = standard_for(model if check.like is None else _built(check.like, window, half_life))
        # The forgetting that all share is no part of a name.
        name = check.name or spec(_built(check.estimator, None, None))
        _tolerances(check.tolerance)
        checks.append(Check(model, like, check.tolerance, name))
    return checks


def reading_options(options: Any, estimators: Any, window: Any, half_life: Any) -> Any:
    """With the times and the categories, if the estimators have a use for them."""
    checks = resolve(estimators, options.get("label") is not None, window, half_life)
    abouts = [described(check.like) for check in checks]
    needed = {
        "time": any(about.forgetting.timed or about.role == "seasonal" for about in abouts),
        "categories": options.get("label") is not None
        and any(about.categories for about in abouts),
    }
    return options | {name: True for name in needed if needed[name] and not options.get(name)}


def checkpoint_rows(rows: int, checkpoints: int | Iterable[int]) -> list[int]:
    """Most are spaced by a ratio, to show convergence, and a third evenly, to show drift."""
    if not isinstance(checkpoints, int):
        return sorted({*(int(row) for row in checkpoints if 0 < row < rows), rows})
    if not 1 <= checkpoints <= 1000:
        raise ValueError(f"checkpoints must be from 1 to 1,000, not {checkpoints}")
    even = -(-checkpoints // 3)
    early = np.geomspace(min(10, rows), max(rows / even, 1), checkpoints - even, endpoint=False)
    return checkpoint_rows(rows, [*early.round(), *np.linspace(0, rows, even + 1).round()])


def _groups(checks: list[Check], stream: Stream) -> Iterator[list[tuple[Any, Check, Comparison]]]:
    """What is replayed side by side: each model of rows, and then the densities of each column."""
    for check in (check for check in checks if is_a(check.like, takes="row")):
        about, comparison = described(check.like), RowComparison
        if about.role == "classifier":
            tunes_itself = about.kind == "BayesClassifier" and about.settings["density"] is None
            comparison = TunedComparison if tunes_itself else ClassifierComparison
        yield [(None, check, comparison(copy.deepcopy(check.estimator), check.like, stream))]
    for name in stream.columns:
        column = cache(partial(SharedColumn, name, stream))
        yield [
            (name, c, kind(copy.deepcopy(c.estimator), c.like, stream, column(rule)))
            for c in checks
            if not is_a(c.like, takes="row")
            for rule in [described(c.like).forgetting]
            for kind in [SeasonalComparison if is_a(c.like, "seasonal") else ColumnComparison]
        ]


def _allow(tolerances: list[Tolerance], point: Checkpoint) -> None:
    for tolerance in tolerances:
        given = _tolerances(tolerance)
        if isinstance(tolerance, int | float):
            given |= {n: max(point.tolerances.get(n, 0), tolerance) for n in FOLLOWING_DISTANCES}
        point.tolerances |= {name: most for name, most in given.items() if name in point.distances}


def replay(
    source: Any = None,
    estimators: Any = None,
    *,
    window: Any = None,
    half_life: Any = None,
    checkpoints: int | Iterable[int] = 12,
    tolerance: Tolerance = None,
    progress: Progress | None = None,
    **options: Unpack[LogOptions],
) -> Result:
    """Stream readings through estimators, and compare them with batch estimates at checkpoints.

    Parameters
    ----------
    source
        A log's path, an open `Log`, a `Stream`, or whatever `Stream.of` takes. By default,
        river's WaterFlow log.
    estimators
        One or a list of: empty estimators or classifiers, which are copied; their names, as on
        the command line; or `Check`s. By default the six densities of a number, or for a stream
        with labels the classifiers and the densities of rows.
    window, half_life
        Forgetting to give every estimator.
    checkpoints
        How many, or the numbers of rows after which to compare. The last row is always one.
    tolerance
        In place of the estimators' own: see `Check`.
    progress
        Called with the share of the work that is done.
    options
        For a path: those of `streamkde.feeds.read_log`.

    Examples
    --------
    >>> import numpy as np
    >>> result = replay(np.random.default_rng(0).normal(size=2000), ["kde", "ecdf"], window=500)
    >>> result.converged, [run.estimator for run in result.runs]
    (True, ['KDE()', 'ECDF()'])
    """
    _tolerances(tolerance)
    stream = open_stream(source, **reading_options(options, estimators, window, half_life))
    checks = resolve(estimators, stream.labels is not None, window, half_life)
    takers = [check for check in checks if described(check.like).categories]
    if estimators is None and takers and not stream.columns:
        checks = takers
    if stream.categories and not (takers if stream.columns else takers == checks):
        raise NotANumberError(
            f"column {next(iter(stream.categories))!r} must hold numbers, not text"
        )
    marks = checkpoint_rows(len(stream), checkpoints)
    snapshots = min(max(len(stream) // ROWS_A_SNAPSHOT, FEWEST_SNAPSHOTS), MOST_SNAPSHOTS)
    pauses = checkpoint_rows(len(stream), np.linspace(0, len(stream), snapshots + 1).round())
    stops = checkpoint_rows(len(stream), [*marks, *pauses, ONE_BY_ONE])
    work = len(stream) * sum(
        1 if is_a(check.like, takes="row") else len(stream.columns) for check in checks
    )
    runs: list[Run] = []
    done = 0
    for group in _groups(checks, stream):
        started = [
            Run(str(check.name), column, each.model, role=described(check.like).role)
            for column, check, each in group
        ]
        for start, stop in zip([0, *stops], stops, strict=False):
            for run, (_, check, comparison) in zip(started, group, strict=True):
                # Empty bins and far tails make logs of 0; a NaN that matters fails its check.
                with np.errstate(all="ignore"):
                    comparison.feed(slice(start, stop))
                    if stop in pauses:
                        comparison.snapshot(stop)
                    if stop in marks:
                        allow = partial(_allow, [tolerance, check.tolerance])
                        run.checkpoints.append(comparison.checkpoint(stop, allow))
                run.curves, run.history = comparison.curves, comparison.history
                done += stop - start
                if progress:
                    progress(done / work)
        for run, (_, _, comparison) in zip(started, group, strict=True):
            run.had_readings = bool(comparison.timelines.present.any())
            run.counts = {name: comparison.subject.count(name) or 0 for name in COUNTS}
        runs += started
    given = {"window": window, "half-life": half_life}
    return Result(stream, runs, "".join(f", {k} {v}" for k, v in given.items() if v is not None))
