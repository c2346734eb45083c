"""Shards as Dask tasks. No task changes its inputs, so any can run again when a worker dies."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

from streamkde.feeds import Shard
from streamkde.fitting.part import Part

FAN_IN = 8
CONNECT_SECONDS = 10


def learn_shard(shard: Shard, before: Part) -> Part:
    part = copy.deepcopy(before)
    log = shard.read()
    part.learn(log, log.batches())
    return part


def merge_parts(parts: list[Part]) -> Part:
    total = copy.deepcopy(parts[0])
    for part in parts[1:]:
        total.merge(part)
    return total


def _distributed() -> Any:
    try:
        import distributed
    except ImportError as error:
        raise ValueError(
            '--workers and --scheduler need Dask: in the checkout, run pip install ".[dask]"'
        ) from error
    return distributed


@contextmanager
def connect(workers: int | None, scheduler: Any) -> Iterator[Any]:
    """A client of a new local cluster, of the scheduler at an address, or the one given."""
    distributed = _distributed()
    with ExitStack() as resources:
        if workers is not None:
            # Dask's own default serves its web pages on every interface.
            cluster = distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                # A task's error reaches the caller; the worker need not print it too.
                silence_logs=logging.CRITICAL,
            )
            scheduler = resources.enter_context(cluster)
        if not isinstance(scheduler, distributed.Client):
            client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
            scheduler = resources.enter_context(client)
        try:
            yield scheduler
        except (CancelledError, distributed.KilledWorker) as error:
            raise OSError(f"the cluster could not finish: {error}") from error


def spread_over(client: Any, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    """`map`, on the workers."""
    return list(client.gather(client.map(function, items, pure=False)))


def fit_on_cluster(client: Any, shards: list[Shard], empty: Part) -> Part:
    if empty.recipe.mergeable:
        parts = client.map(learn_shard, shards, before=empty, pure=False)
        while len(parts) > 1:
            # Only neighbours merge, which keeps the order that a count needs.
            groups = [parts[start : start + FAN_IN] for start in range(0, len(parts), FAN_IN)]
            parts = [client.submit(merge_parts, group, pure=False) for group in groups]
    else:
        parts = [empty]
        for shard in shards:
            parts = [client.submit(learn_shard, shard, parts[0], pure=False)]
    total: Part = parts[0].result()
    return total
