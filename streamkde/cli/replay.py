"""`streamkde replay`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from streamkde.cli.options import READING, reader_options, refuse_overwriting, shared


def _run_suite(path: str, as_json: bool) -> bool:
    from rich.console import Console

    from streamkde.replay import run_scenarios
    from streamkde.replay.report import summary

    context = click.get_current_context()
    for name in context.params.keys() - {"suite", "as_json"}:
        if context.get_parameter_source(name) is not ParameterSource.DEFAULT:
            raise click.UsageError("--suite takes its logs and settings from the scenario files")
    console, outcomes = Console(quiet=as_json), []
    for outcome in run_scenarios(path):
        summary.show_outcome(outcome, console)
        outcomes.append(outcome.as_dict())
    passed = sum(outcome["passed"] for outcome in outcomes)
    converged = passed == len(outcomes)
    verdict = f"{passed} of {len(outcomes)} scenarios passed"
    summary.say(console, verdict, "bold green" if converged else "bold red")
    if as_json:
        click.echo(json.dumps({"converged": converged, "scenarios": outcomes}))
    return bool(converged)


def _replay_with_progress(*arguments: Any, **options: Any) -> Any:
    from rich.console import Console
    from rich.progress import Progress

    from streamkde.replay import harness

    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Replaying", total=1)
        return harness.replay(
            *arguments, progress=lambda done: bar.update(task, completed=done), **options
        )


def _replay_each_key(path: str, options: Any, settings: dict[str, Any], as_json: bool) -> bool:
    from rich.console import Console

    from streamkde._display.plain import plain
    from streamkde.feeds import read_log
    from streamkde.replay import Stream
    from streamkde.replay.findings import summarise
    from streamkde.replay.harness import reading_options
    from streamkde.replay.report import summary

    options = reading_options(options, **settings)
    streams = Stream.read_by_key(log := read_log(path, **options))
    results = {key: _replay_with_progress(stream, **settings) for key, stream in streams.items()}
    converged = all(result.converged for result in results.values())
    if as_json:
        columns = {
            name: summarise(*(stream.columns[name] for stream in streams.values()))
            for name in log.columns
            if all(name in stream.columns for stream in streams.values())
        }
        whole = {
            "converged": converged,
            "rows": sum(map(len, streams.values())),
            "columns": columns,
            "read": log.account.as_dict(),
        }
        by = {key: result.as_dict() for key, result in results.items()}
        click.echo(json.dumps(plain(whole | {"by": by})))
    else:
        for result in results.values():
            summary.show(result, Console())
    return converged


@click.command(short_help="Check the estimators against batch estimates on a log.")
@click.argument("log", required=False)
@shared(*READING, "label", "by", "window", "half-life")
@click.option(
    "--estimator",
    "estimators",
    multiple=True,
    metavar="SPEC",
    help='Such as kde or "KNNDensity(k=15)"; repeat for more. Default: one of each kind.',
)
@click.option(
    "--report",
    "--output",
    "report",
    metavar="FILE",
    type=click.Path(dir_okay=False, writable=True),
    help="Also write the result as one HTML page.",
)
@click.option("--suite", metavar="PATH", help="Run a scenario file, or a folder of them, instead.")
@shared("json")
def replay(
    log: str | None,
    estimators: tuple[str, ...],
    window: str | None,
    half_life: str | None,
    report: str | None,
    suite: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Stream LOG through the estimators, and compare them with batch estimates on the way.

    LOG is a file, or - for stdin; by default it is the water flow log that comes with river.
    The exit status is 1 if any estimate is outside its tolerance, or too little could be compared.
    """
    if suite is not None:
        raise SystemExit(0 if _run_suite(suite, as_json) else 1)
    refuse_overwriting(report, ["/dev/stdin" if log == "-" else log] if log else [])
    if report is not None and not Path(report).parent.is_dir():
        raise ValueError(f"--report {report}: there is no such folder")

    from rich.console import Console

    from streamkde.replay.report import summary

    options = reader_options(reading, needs_time=False)
    settings = {"estimators": list(estimators) or None, "window": window, "half_life": half_life}
    if "by" in options:
        if report is not None or log is None:
            raise click.UsageError("--by needs a LOG, and writes no --report")
        raise SystemExit(0 if _replay_each_key(log, options, settings, as_json) else 1)
    result = _replay_with_progress(log, **settings, **options)
    if report is not None:
        Path(report).write_text(result.as_html(), "utf-8")
    if as_json:
        click.echo(json.dumps(result.as_dict()))
    else:
        summary.show(result, Console())
    raise SystemExit(0 if result.converged else 1)
