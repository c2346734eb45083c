"""`streamkde replay`."""

from __future__ import annotations

import json
from typing import Any

import click

from streamkde.cli.options import READING, reader_options, shared


@click.command(short_help="Check the estimators against batch estimates on a log.")
@click.argument("log", required=False)
@shared(*READING, "label", "window", "half-life", "json")
@click.option(
    "--estimator",
    "estimators",
    multiple=True,
    metavar="SPEC",
    help='Such as kde or "KNNDensity(k=15)"; repeat for more. Default: one of each kind.',
)
def replay(
    log: str | None,
    estimators: tuple[str, ...],
    window: str | None,
    half_life: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Stream LOG through the estimators, and compare them with batch estimates on the way.

    LOG is a file, or - for stdin; by default it is the water flow log that comes with river.
    The exit status is 1 if any estimate passed its tolerance.
    """
    from rich.console import Console
    from rich.progress import Progress

    from streamkde.replay import harness, summary

    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Replaying", total=1)
        result = harness.replay(
            log,
            list(estimators) or None,
            window=window,
            half_life=half_life,
            progress=lambda done: bar.update(task, completed=done),
            **reader_options(reading, needs_time=False),
        )
    if as_json:
        click.echo(json.dumps(result.as_dict(), allow_nan=False))
    else:
        summary.show(result, Console(highlight=False))
    raise SystemExit(0 if result.converged else 1)
