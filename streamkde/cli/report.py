"""`streamkde report`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamkde.cli.options import READING, check_output, make_starts, reader_options, shared

if TYPE_CHECKING:
    from streamkde.report.findings import Report
    from streamkde.report.run import OnProgress

MOST_LINES_PRINTED = 10


@click.command(short_help="Write one page on what happened to the sensors in some logs.")
@click.argument("logs", nargs=-1, required=True, metavar="LOG...")
@click.option("-o", "--output", metavar="FILE", help="The HTML page to write.")
@shared(*READING, "by", "baseline", "rules")
@click.option(
    "--since", metavar="TIME|SPAN", help="Report from this time, or on the log's last 7d, say."
)
@click.option("--until", metavar="TIME|SPAN", help="Report up to, and without, this time.")
@shared("json")
def report(
    logs: tuple[str, ...],
    output: str | None,
    baseline: str | None,
    rules: str | None,
    since: str | None,
    until: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Find the alarms, gaps, changes and odd ones out among the sensors in some logs.

    Each LOG is a file, a folder, or - for stdin. The alarms are those that `watch` would raise.
    """
    from streamkde._display.pages import DOCTYPE
    from streamkde.report.export import as_dict
    from streamkde.report.page import ReportPage
    from streamkde.report.period import read_bound
    from streamkde.report.run import make_report

    if output is not None:
        check_output(output, logs, DOCTYPE.encode(), "page")
    bounds = read_bound(since, "--since"), read_bound(until, "--until")
    options: Any = reader_options(reading, needs_time=True)
    starts = make_starts({}, reading, rules, baseline)
    options["spellings"] = starts.spellings
    with _progress_bar() as progress:
        found = make_report(logs, options, starts, *bounds, progress)
    if output is not None:
        Path(output).write_text(ReportPage(found).html(), "utf-8")
    if as_json:
        click.echo(json.dumps(as_dict(found), allow_nan=False))
    else:
        click.echo(_summary(found, output))


@contextmanager
def _progress_bar() -> Iterator[OnProgress]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TaskID

    errors = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        tasks: dict[str, TaskID] = {}

        def advance(stage: str, rows: int, total: int | None) -> None:
            if stage not in tasks:
                for task in bar.tasks:
                    bar.update(task.id, total=task.completed)
                tasks[stage] = bar.add_task(stage, total=total)
            bar.advance(tasks[stage], rows)

        yield advance


def _summary(found: Report, output: str | None) -> str:
    from streamkde._display.terminal import printable
    from streamkde.report.wording import headline, ranking

    lines = [headline(found)]
    lines += [f"  {one.name}: {one.reasons[0]}" for one in ranking(found)[:MOST_LINES_PRINTED]]
    lines += ["", *str(found.intake.tally).split("\n"), *found.intake.account.lines()]
    lines.append(f"saved {output}" if output else "for the whole report, give --output report.html")
    return "\n".join(map(printable, lines))
