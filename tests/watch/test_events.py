import io
import json

import numpy as np
import pytest
from rich.console import Console

import streamkde as sk
from streamkde.feeds import Record
from streamkde.watch.events import as_lines
from streamkde.watch.fleet import Fleet
from streamkde.watch.starts import Starts
from streamkde.watch.view import LiveView
from tests.watch.running import normal


def new_fleet(rate=0.01, **settings):
    return Fleet(Starts({"false_alarm_rate": rate} | settings), 100, None)


def run(values, kind, rate=0.01, **settings):
    records = [Record({"x": float(x)}, float(t)) for t, x in enumerate(values)]
    return [
        event for event in new_fleet(rate, **settings).take(records, 0.0) if event["event"] == kind
    ]


SIGNALS = {
    "normal": (lambda rng, n: rng.normal(size=n), 1),
    "two humps": (lambda rng, n: rng.normal(rng.choice([20, 80], n)), 1),
    "coarse": (lambda rng, n: rng.normal(0.5, 0.35, n).round(), 2),
    # A flicker is a spike when the window holds no other: the first, and 0.7 more on average.
    "flickering": (lambda rng, n: 21.3 + 0.1 * (rng.random(n) < 0.005), 4),
    "heavy tails": (lambda rng, n: rng.standard_t(3, n), 10),
}


@pytest.mark.parametrize("name", SIGNALS)
def test_an_ordinary_signal_rarely_starts_an_episode(name):
    draw, allowed = SIGNALS[name]
    assert len(run(draw(np.random.default_rng(1), 20_000), "alarm_start")) <= allowed


@pytest.mark.parametrize("rate", [0.01, 1e-4])
@pytest.mark.parametrize("scale", [1.0, 1e-9])
def test_each_lone_spike_is_an_episode_even_after_a_wilder_one(rate, scale):
    values = np.array(normal(2000))
    values[[999, 1199, 1399]] = 65535, 9, 9
    starts = run(values * scale, "alarm_start", rate)
    assert [(e["reading"], e["cause"]) for e in starts] == [
        (n, "spike") for n in (1000, 1200, 1400)
    ]
    usual = np.quantile(values[:999] * scale, [0.01, 0.99])
    assert starts[0]["faults"]["x"]["usual"] == pytest.approx(usual, rel=0.05, abs=0)


def test_a_lasting_shift_is_one_episode_and_one_drift():
    values = normal(2000, 10) + normal(2000, 50, seed=1)
    (start,), (end,) = run(values, "alarm_start"), run(values, "alarm_end")
    assert start["reading"] == 2001 < end["reading"] < 2300
    assert end["started"] == start["time"] == "1970-01-01T00:33:20.000Z"
    assert [(e["kind"], e["column"]) for e in run(values, "drift")] == [("level", "x")]


def test_mild_outliers_start_an_episode_only_together():
    values = normal(1500)
    values[1099] = 4.2
    values[1299:1304:2] = -4.0, -4.3, -4.6
    starts = run(values, "alarm_start", density=sk.KDE(window=1000))
    assert [(e["reading"], e["cause"], e["view"]) for e in starts] == [
        (1304, "repeated", "density")
    ]


def fleet_records():
    """Sensor b is away from second 300 to 600, and the clock of c is an hour ahead."""
    return [
        Record({"x": 99.0 if t == 800 else x}, t + (3600.0 if key == "c" else 0.0), key=key)
        for t, x in enumerate(normal(900))
        for key in "abc"
        if key != "b" or not 300 <= t < 600
    ]


def test_silence_is_seen_in_the_stamps_of_the_others():
    silent, resumed, *rest = new_fleet().take(fleet_records(), 0.0)
    assert (silent["event"], silent["sensor"], silent["seconds"] < 30) == ("silent", "b", True)
    assert (resumed["event"], resumed["sensor"], resumed["seconds"]) == ("resumed", "b", 301)
    assert {event["event"] for event in rest} == {"alarm_start", "alarm_end"}


def test_events_do_not_depend_on_how_the_feed_is_cut():
    records, fleet = fleet_records(), new_fleet()
    singly = [event for record in records for event in fleet.take([record], 0.0)]
    assert singly == new_fleet().take(records, 0.0)


def test_a_sensor_that_reports_in_bursts_is_soon_not_silent_between_them():
    stamps = [60.0 * minute + 0.01 * i for minute in range(30) for i in range(50)]
    events = new_fleet().take([Record({"x": 1.0}, t) for t in stamps], 0.0)
    assert all(event["time"] < "1970-01-01T00:03" for event in events)


def test_a_refused_reading_is_malformed_and_teaches_nothing():
    fleet = new_fleet()
    fleet.take([Record({"x": x}) for x in (1.0, 1.7e308, 2.0)], 0.0)
    (report,) = fleet.report_malformed()
    assert (report["count"], fleet.sensors[None].n_seen) == (1, 2)


def test_a_stamp_beyond_the_calendar_still_gives_json():
    records = [Record({"x": x}, 1e290) for x in [*normal(500), 1e6]]
    assert json.dumps(new_fleet().take(records, 0.0)[-1]["time"]) == "1e+290"


def test_the_live_view_draws_densities_and_shows_names_as_text():
    fleet, screen = new_fleet(), io.StringIO()
    name = "[/bold]\x1b[2J"
    records = [Record({"x": x}, key=key) for key in (name, "a") for x in normal(500)]
    events = fleet.take([*records, Record({"x": 50.0}, key=name)], 0.0)
    view = LiveView(None, fleet, Console(file=screen, width=100, height=30))
    view.refresh()
    view.write(events)
    view.close()
    alarm, _, first, second, *_ = screen.getvalue().splitlines()
    assert "[/bold]\\x1b[2J  x is 50, usually" in alarm
    assert first.split()[:2] == ["[/bold]\\x1b[2J", "ALARM"]
    assert second.split()[:2] == ["a", "ok"] and "█" in second


def test_text_like_the_start_of_an_event_splits_no_line():
    names = ['}, {"event": ', "a\nb\u2028", ", {"]
    events = [{"event": "drift", "sensor": name, "faults": {"event": {name: 1}}} for name in names]
    assert as_lines(events) == "".join(json.dumps(event) + "\n" for event in events)
    assert as_lines([]) == ""
