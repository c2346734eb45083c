import copy
import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, datasets

import streamkde as sk
from benchmarks import alarms
from tests.catalogue import as_rows


def troubled(seed, n=3000):
    """Related columns and a counter, with spikes, a shift, blanks, a late column and bad stamps."""
    rng = np.random.default_rng(seed)
    a = rng.normal(size=n) + 30 * (np.arange(n) > 2000) + 40 * (rng.random(n) < 0.002)
    table = np.c_[a, a + 0.1 * rng.normal(size=n), np.cumsum(rng.random(n)), rng.poisson(2, n)]
    table[rng.random(table.shape) < 0.01] = table[:700, 3] = table[900:1000, 1] = np.nan
    return table, 300.0 * np.arange(n) + 9000 * (np.arange(n) > 1200) - 20_000 * (
        np.arange(n) > 1500
    )


def one_by_one(monitor, table, times):
    return [e for row, t in zip(as_rows(table), times, strict=True) for e in monitor.update(row, t)]


@pytest.mark.parametrize("seed", range(4))
def test_events_do_not_depend_on_batches_queries_or_saving(seed, tmp_path):
    table, times = troubled(seed)
    expected = one_by_one(sk.Monitor(), table, times)
    assert {"alarm_start", "alarm_end", "silent", "resumed", "clock", "drift"} <= {
        e["event"] for e in expected
    }
    json.dumps(expected, allow_nan=False)
    columns = dict(zip("abcd", table.T, strict=True))
    for frame in (columns, pd.DataFrame(columns), pl.DataFrame(columns), as_rows(table)):
        assert sk.Monitor().update_many(frame, times) == expected
    monitor, found = sk.Monitor(), []
    for start in range(0, len(table), 37):
        monitor.score_one({"a": 99.0, "c": 0.0, "new": 1.0}, 1e9)
        sk.save(monitor, tmp_path / "monitor")
        monitor = sk.load(tmp_path / "monitor")
        monitor.score_many(pd.DataFrame(columns)[:5])
        found += one_by_one(monitor, table[start : start + 37], times[start : start + 37])
    assert found == expected


@pytest.mark.parametrize("scale", [2.0**-200, -4.0, 2.0**200])
def test_units_change_no_event(scale):
    table, times = troubled(0)

    def outline(table):
        events = sk.Monitor().update_many(table, times)
        return [(e["event"], e["time"], e.get("column")) for e in events]

    assert outline(table * scale) == outline(table)


def test_a_score_above_one_is_a_flag():
    monitor = sk.Monitor()
    monitor.learn_many(np.random.default_rng(0).normal(size=1000))
    xs = np.linspace(-9, 9, 37)
    scores = monitor.score_many(xs)
    assert scores.tolist() == [monitor.score_one(x) for x in xs] and 0 < (scores > 1).sum() < 30
    assert [bool(copy.deepcopy(monitor).update(x)) for x in xs] == (scores > 1).tolist()


def test_rivers_checks(monkeypatch):
    # The checks would download CreditCard.
    monkeypatch.setattr(datasets, "CreditCard", datasets.Shuttle)
    checks.check_estimator(sk.Monitor())


def test_young_monitors_are_quiet():
    readings = np.random.default_rng(0).normal(size=(200, 600))
    assert sum(bool(sk.Monitor().update_many(x)) for x in readings) <= 10


def test_a_refused_reading_changes_nothing():
    monitor = sk.Monitor()
    monitor.update({"a": 1.0})
    with pytest.raises(TypeError, match="column 'b' must be a number"):
        monitor.update({"c": 2.0, "a": 5.0, "b": "21.5"})
    assert (monitor.n_seen, monitor.columns, monitor.status()["a"]["value"]) == (1, ["a"], 1.0)


def test_silence_without_a_feed():
    monitor = sk.Monitor(silence="10min")
    monitor.update(1.0, t=0)
    assert monitor.advance(500) == []
    assert [e["event"] for e in monitor.advance(700) + monitor.advance(800)] == ["silent"]
    assert monitor.update(1.0, t=900) == [
        {"event": "resumed", "time": "1970-01-01T00:15:00.000Z", "seconds": 900}
    ]


def test_the_day_follows_the_local_clock_through_summer_time():
    stamps = pd.date_range("2024-03-15", "2024-04-05", freq="5min", tz="Europe/Berlin")
    x = 50.0 * ((stamps.hour >= 8) & (stamps.hour < 16)) + np.random.default_rng(0).normal(
        size=len(stamps)
    )
    epoch = (stamps - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy()

    def late_pages(monitor, t):
        return [e for e in monitor.update_many(x, t) if e["reading"] > 2000]

    assert (
        late_pages(sk.Monitor(), stamps)
        == late_pages(sk.Monitor(timezone="Europe/Berlin"), epoch)
        == []
    )
    assert late_pages(sk.Monitor(), epoch)


@pytest.mark.parametrize(
    ("rule", "fault", "pages"),
    [
        ({}, 12, 1),
        ({"ignore": True}, 12, 0),
        ({"min_change": 20}, 12, 0),
        ({"min_change": 20}, 30, 1),
        ({"direction": "up"}, -12, 0),
        ({"direction": "up"}, 12, 1),
        ({"direction": "down"}, -12, 1),
        ({"sensitivity": 0.1}, 12, 0),
        ({"max": 3.9}, 4, 1),
        ({}, 4, 0),
    ],
)
@pytest.mark.parametrize("length", [1, 40])
def test_rules(rule, fault, pages, length):
    x = np.random.default_rng(0).normal(size=1500).clip(-3, 3)
    x[1000 : 1000 + (1 if abs(fault) < 5 or "sensitivity" in rule else length)] = fault
    events = sk.Monitor(rules={"te*": rule}).update_many({"Temp": x})
    assert [e["reading"] for e in events if e["event"] == "alarm_start"] == [1001] * pages


def test_a_limit_holds_from_the_first_reading_and_is_never_accepted():
    (page,) = sk.Monitor(rules={"*": {"max": 90}}).update_many(np.full(2000, 95.0))
    assert (page["reading"], page["explanation"]) == (1, "value is 95, above its limit of 90")


def test_a_sensor_takes_under_30_kb(tmp_path):
    readings, times = np.random.default_rng(0).normal(size=20_000), 60.0 * np.arange(20_000)
    sk.Monitor().learn_many(readings[:100], times[:100])  # for the imports and caches
    tracemalloc.start()
    (monitor := sk.Monitor()).learn_many(readings, times)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    sk.save(monitor, tmp_path / "monitor")
    assert 15_000 < held < 30_000 and (tmp_path / "monitor").stat().st_size < 30_000


def test_nabs_arithmetic():
    assert alarms.nab_points([10], [(10, 19)]) == (pytest.approx(1), 1, 0)
    assert alarms.nab_points([3, 900], [(10, 19)]) == (pytest.approx(-1.22), 0, 2)


def test_the_public_benchmarks(shared_data):
    assert alarms.nab(shared_data, alarms.in_process)["all"][0] >= 78
    f1, false_alarms = alarms.skab(shared_data, alarms.in_process)
    assert f1 >= 0.82 and false_alarms <= 0.15


def test_a_monitor_of_one_column_does_not_wait_for_scipy_stats():
    code = "import sys, streamkde as s; s.Monitor().update(1); print('scipy.stats' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
