"""`fit`: logs in, models out."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, Unpack

from streamkde.feeds import Account, LogOptions, Shard, Tally, read_log
from streamkde.feeds.files.log import Frame
from streamkde.feeds.files.shards import PathName, Spread, is_archive, plan_shards
from streamkde.feeds.parsing.options import Request
from streamkde.fitting.ahead import ReadAhead
from streamkde.fitting.cluster import connect, fit_on_cluster, learn_shard, spread_over
from streamkde.fitting.part import Part
from streamkde.fitting.recipe import Recipe

MAX_WORKERS = 256
_MOST_SHARDS_A_FILE = 32


class Fitted(NamedTuple):
    """What `fit_logs` made, the columns it read, the tally of their rows, and how it read."""

    model: Any
    columns: list[str]
    tally: Tally
    account: Account


def fit(
    logs: PathName | Iterable[PathName] | Frame,
    estimator: Any = None,
    *,
    window: Any = None,
    half_life: Any = None,
    workers: int | None = None,
    scheduler: Any = None,
    **options: Unpack[LogOptions],
) -> Any:
    """Fit a model to files, folders of them, "-" for stdin, or a data frame, in flat memory.

    One column gives the bare estimator, and several a dict by column. A density of rows, or a
    classifier, is one model of all the columns. `by` gives a dict of these by key. Cells and
    lines that cannot be read are left out, with a warning that names the first few. Files that
    were passed over, and what looks like a fill value or several sensors, are warned of too.

    Parameters
    ----------
    estimator
        A density or classifier whose settings are copied, or its name, as for `--estimator`. The
        default is `KDE()`, or with `label`, `BayesClassifier()`.
    window, half_life
        In place of the estimator's own.
    workers
        Fit the files or Parquet row groups on a local Dask cluster of so many processes.
    scheduler
        Or on a running cluster: its address, or a `distributed.Client`.
    options
        Those of `streamkde.feeds.read_log`: `columns`, `time`, `label`, `by`, `missing` and so on.

    Examples
    --------
    >>> from pathlib import Path
    >>> import streamkde as sk
    >>> _ = Path("flow.csv").write_text("pump,flow\\na,1\\na,3\\nb,10\\n")
    >>> models = sk.fit("flow.csv", sk.Gaussian(), by="pump")
    >>> {pump: model.mu for pump, model in models.items()}
    {'a': 2.0, 'b': 10.0}
    """
    model, _, tally, account = fit_logs(
        logs, estimator, window, half_life, workers, scheduler, options
    )
    if tally.bad or tally.skipped or tally.notes or account.remarks or account.files_left_out:
        warnings.warn(f"{tally}\n{account}", stacklevel=2)
    return dict(model) if options.get("by") else model


def fit_logs(
    logs: PathName | Iterable[PathName] | Frame,
    estimator: Any,
    window: Any,
    half_life: Any,
    workers: int | None,
    scheduler: Any,
    options: LogOptions,
) -> Fitted:
    """`fit`, with the tally returned instead of warned of, and `by` giving `ModelsByKey`."""
    is_frame = hasattr(logs, "columns")
    paths: list[Any] = (
        [logs]
        if is_frame or not isinstance(logs, Iterable) or isinstance(logs, str)
        else list(logs)
    )
    if not paths:
        raise ValueError("there is no log to fit")
    if workers is not None and scheduler is not None:
        raise ValueError("give --workers for a local cluster or --scheduler for a running one")
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise ValueError(f"--workers must be from 1 to {MAX_WORKERS}, not {workers}")
    make_recipe = partial(Recipe.of, estimator, options.get("label") is not None, window, half_life)
    alone = workers is None and scheduler is None
    part = None
    if is_frame and not alone:
        raise ValueError("a frame is fitted in this process: give no workers or scheduler")
    if is_frame or (alone and len(paths) == 1 and not os.path.isdir(paths[0])):
        part = _fit_stream(paths[0], make_recipe, options)
    if part is None:
        part = Part(make_recipe())
        request = Request.of(part.recipe.reading(options))
        if alone:
            shards = _shards_in_order(paths, request, part.recipe, map, 1)
            _settle_zone(part, shards, map)
            _fit_here(shards, part)
        else:
            with connect(workers, scheduler) as client:
                spread = partial(spread_over, client)
                shards = _shards_in_order(paths, request, part.recipe, spread, _MOST_SHARDS_A_FILE)
                _settle_zone(part, shards, spread)
                part = fit_on_cluster(client, shards, part)
        _add_notes(part, shards, alone)
    part.remark_on_names()
    models = part.result()
    model = models if options.get("by") else models[None]
    return Fitted(model, list(part.columns), part.tally, part.account)


def _fit_stream(path: Any, make_recipe: Callable[[], Recipe], options: LogOptions) -> Part | None:
    """The models of one log, or None if it turns out to need the handling of shards."""
    is_file = not hasattr(path, "columns") and path != "-" and os.path.isfile(path)
    if is_file and is_archive(path):
        return None
    # What is read for a classifier depends on which it is.
    if not is_file or options.get("label") is not None:
        part = Part(make_recipe())
        log = read_log(path, **part.recipe.reading(options))
        part.learn(log, log.batches(), is_all=True)
        return part
    # Making the recipe imports river, which takes as long as reading millions of rows.
    with closing(ReadAhead(read_log(path, **options))) as batches:
        part = Part(make_recipe())
        if part.recipe.timed:
            return None
        part.learn(batches.log, batches, is_all=True)
    return part


def _shards_in_order(
    paths: list[PathName], request: Request, recipe: Recipe, spread: Spread, most_a_file: int
) -> list[Shard]:
    shards = plan_shards(paths, request, spread, most_a_file)
    # A file's first shard is the last to be put here.
    heads = {shard.name: shard for shard in reversed(shards)}
    if not (recipe.ordered and request.timed and len(heads) > 1):
        return shards
    starts = dict(zip(heads, spread(_first_time, list(heads.values())), strict=True))
    return sorted(shards, key=lambda shard: starts[shard.name])


def _first_time(shard: Shard) -> float:
    batch = next(shard.read().batches(), None)
    return math.inf if batch is None or batch.times is None else float(batch.times[0])


def _settle_zone(part: Part, shards: list[Shard], spread: Spread) -> None:
    """Once for all the shards, or their models could not be merged."""
    if part.recipe.needs_zone:
        (zone,) = spread(_first_zone, shards[:1])
        part.settle_zone(zone)


def _first_zone(shard: Shard) -> str | None:
    log = shard.read()
    next(log.batches(), None)
    return log.account.zone


def _fit_here(shards: list[Shard], part: Part) -> None:
    for shard in shards:
        if part.recipe.timed and not part.recipe.ordered and part.models:
            # Fed after a newer file, an older one would pass for a clock that was reset.
            part.merge(learn_shard(shard, Part(part.recipe)))
        else:
            with closing(ReadAhead(shard.read())) as batches:
                part.learn(batches.log, batches)


def _add_notes(part: Part, shards: list[Shard], alone: bool) -> None:
    first, last = shards[0], shards[-1]
    if part.recipe.ordered and first.name != last.name and not first.request.timed:
        part.tally.notes.append(
            f"this model depends on the order of the files, and {last.name} came last; "
            "--time puts them in order of their stamps"
        )
    if not alone and not part.recipe.mergeable:
        part.tally.notes.append(
            "the default classifier tunes itself row by row, so the shards took turns; "
            "with a density as --estimator they are fitted side by side"
        )
