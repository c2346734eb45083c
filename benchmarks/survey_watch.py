"""The survey's rows for the monitor, `watch` and `report`, without a process's start-up."""

import collections
import contextlib
import csv
import io
import json

import numpy as np
import polars as pl
from KDEpy import FFTKDE
from matplotlib.figure import Figure
from pyarrow import csv as arrow_csv
from river import anomaly

import streamkde as sk
from benchmarks import alarms, checks, floors
from benchmarks.entrants import versus
from benchmarks.measure import Row
from benchmarks.reporting import long_log
from benchmarks.streams import readings, scratch
from streamkde.cli import main

# What a Gaussian score must pass to be a flag: about seven sigma.
FLAGGED = 1 - 1e-11


def beside_trees(name, columns, target):
    contest = alarms.contest(columns, target)
    contest.name = name
    return contest


def _flags(xs):
    """river's simplest detector, which has one view and raises no events."""
    scorer, found = anomaly.GaussianScorer(), []
    for i, x in enumerate(xs):
        if scorer.score_one(None, x) > FLAGGED:
            found.append(i)
        scorer.learn_one(None, x)
    return found


def beside_a_scorer(name, at_once, n=20_000):
    xs, times, spike = readings("normal", n).copy(), 60.0 * np.arange(n), n - 100
    xs[spike] = 50
    numbers, stamps = xs.tolist(), times.tolist()

    def one_by_one():
        update, events = sk.Monitor().update, []
        for x, t in zip(numbers, stamps, strict=True):
            events += update(x, t)
        return events

    def check(events, flags):
        starts = [event["reading"] - 1 for event in events if event["event"] == "alarm_start"]
        checks.agree(starts, [spike])
        checks.agree(flags, [spike])

    ours = (lambda: sk.Monitor().update_many(xs, times)) if at_once else one_by_one
    floor = floors.checked_pass(xs) if at_once else floors.calling(numbers)
    peer = "river GaussianScorer", lambda: _flags(numbers)
    return versus(name, ours, *peer, steps=n, target=1, check=check, floor=floor)


def command(*arguments):
    """What the command prints."""
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()),
    ):
        main(list(map(str, arguments)), standalone_mode=False)
    return out.getvalue()


def _parsing(log):
    options = arrow_csv.ReadOptions(use_threads=False)
    return floors.floor("parsing the file, by pyarrow", lambda: arrow_csv.read_csv(log, options))


def watching_a_log(name, sensors, each):
    n, log = sensors * each, scratch() / "fleet.csv"
    values = 50 + 2 * readings("normal", n)
    values[-sensors // 2] = 500
    seconds, numbers = np.divmod(np.arange(n), sensors)
    names = [f"s{number}" for number in numbers]
    frame = pl.DataFrame({"id": names, "ts": 1_700_000_000 + seconds, "value": values.round(3)})
    frame.write_csv(log)

    def bare_loop():
        scorers, found = collections.defaultdict(anomaly.GaussianScorer), []
        with log.open(newline="") as file:
            rows = csv.reader(file)
            next(rows)
            for sensor, _, text in rows:
                scorer, value = scorers[sensor], float(text)
                if scorer.score_one(None, value) > FLAGGED:
                    found.append(sensor)
                scorer.learn_one(None, value)
        return found

    def check(lines, flagged):
        events = map(json.loads, lines.splitlines())
        alarmed = sorted(one["sensor"] for one in events if one["event"] == "alarm_start")
        alone = sorted(
            sensor
            for (sensor,), rows in frame.group_by("id")
            for one in sk.Monitor().update_many(rows["value"].to_numpy(), rows["ts"].to_numpy())
            if one["event"] == "alarm_start"
        )
        checks.holds(alarmed == alone, "the alarms are those of each sensor's own monitor")
        checks.holds(flagged == [names[-sensors // 2]] and flagged[0] in alarmed, "the spike shows")

    return versus(
        name,
        lambda: command("watch", log, "--by", "id"),
        "csv and river GaussianScorer",
        bare_loop,
        steps=n,
        target=1,
        check=check,
        floor=_parsing(log),
    )


def reporting(name, n):
    """No library writes such a page, so the peer is a script that draws its three main charts."""
    (frame, _, finding), log, page = long_log(n), scratch() / "long.csv", scratch() / "page.html"
    frame.write_csv(log, datetime_format="%Y-%m-%d %H:%M:%S")

    def script():
        table = pl.from_arrow(arrow_csv.read_csv(log))
        xs, value = table["value"].to_numpy(), pl.col("value")
        flags, figure = _flags(xs.tolist()), Figure()
        timeline, density, daily = figure.subplots(3)
        slices = xs.reshape(500, -1)
        timeline.fill_between(np.arange(500) * len(xs) / 500, slices.min(1), slices.max(1))
        timeline.plot(flags, xs[flags], "o")
        density.plot(*FFTKDE(bw="silverman").fit(xs).evaluate())
        levels = (value.quantile(level).alias(str(level)) for level in (0.1, 0.5, 0.9))
        hours = table.group_by(pl.col("time").dt.hour()).agg(levels).sort("time")
        daily.plot(hours.drop("time").to_numpy())
        figure.savefig(scratch() / "page.svg")
        return flags

    def check(_, flags):
        text = page.read_text("utf-8")
        checks.holds(finding in text and f": {n:,} rows" in text, "the page has the spike and rows")
        checks.agree(flags, [frame["value"].arg_max()])

    return versus(
        name,
        lambda: command("report", log, "--output", page),
        "polars, river, KDEpy and matplotlib",
        script,
        target=1,
        check=check,
        floor=_parsing(log),
    )


def monitoring():
    for columns, target in ((1, 10), (8, 3)):
        yield Row(f"Monitor, rows of {columns}: update", beside_trees, columns, target)
    yield Row("Monitor, numbers: update", beside_a_scorer, at_once=False)
    yield Row("Monitor, numbers: update_many, each of 20,000", beside_a_scorer, at_once=True)
    yield Row("watch, a CSV of 1,000 sensors: each of 200,000 rows", watching_a_log, 1000, 200)
    yield Row("report, a CSV of 200,000 rows", reporting, 200_000)
