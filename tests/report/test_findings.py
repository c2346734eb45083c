"""What `streamkde report` finds, against what was put into the logs."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from streamkde.report import spool
from streamkde.report.gaps import find_gaps
from streamkde.report.period import Coverage
from streamkde.report.stuck import Repeats
from streamkde.report.thinning import Thinning
from tests.report.reporting import findings, fleet, frame, iso, noise, only_series, run, written

DAY = 288  # rows


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.csv"


@pytest.fixture(scope="module")
def pumps(tmp_path_factory):
    return fleet(tmp_path_factory.mktemp("fleet") / "pumps.csv")


def alarms_of_both(*arguments):
    watched = map(json.loads, run(*arguments, command="watch").stdout.splitlines())
    theirs = [event for event in watched if event["event"].startswith("alarm")]
    ours = [
        event | {"sensor": alarm["sensor"]}
        for alarm in findings(*arguments)["alarms"]
        for event in alarm["events"]
    ]
    fields = ("sensor", "reading", "event", "time", "column", "severity", "explanation")
    return [
        sorted([event.get(name) for name in fields] for event in side) for side in (ours, theirs)
    ]


def test_the_alarms_are_those_of_watch(pumps):
    ours, theirs = alarms_of_both(pumps, "--by", "device", "--timezone", "Asia/Kolkata")
    assert ours == theirs
    assert ["pump-2", 2001, "alarm_start"] in [event[:3] for event in ours]


@pytest.mark.parametrize(
    "name", ["nab_machine_temperature_system_failure.csv", "skab_valve1_0.csv", "AirQualityUCI.csv"]
)
def test_the_alarms_of_public_logs_are_those_of_watch(shared_data, name):
    ours, theirs = alarms_of_both(shared_data / name, "--missing", -200)
    assert ours == theirs != []


def test_a_baseline_and_rules_work_as_for_watch(tmp_path):
    def pair(level, seed):
        return [frame(device=key, x=noise(900, level, seed=seed), y=1.0) for key in "ab"]

    healthy, log = (
        written(tmp_path / "h.csv", *pair(50, 1)),
        written(tmp_path / "l.csv", *pair(70, 2)),
    )
    rules = tmp_path / "rules.toml"
    rules.write_text(
        '[[rule]]\nsensor = "b"\nignore = true\n[[rule]]\ncolumn = "y"\nignore = true\n'
    )
    arguments = log, "--by", "device", "--baseline", healthy, "--rules", rules
    ours, theirs = alarms_of_both(*arguments)
    assert ours == theirs
    found = findings(*arguments)
    assert [(a["sensor"], a["events"][0]["reading"], a["outcome"]) for a in found["alarms"]] == [
        ("a", 1, "open")
    ]
    assert found["attention"][0]["concerns"][0]["ongoing"]
    assert found["left_out"] == {"ignored by the rules": ["b"]}
    assert list(found["sensors"][0]["columns"]) == ["x"]


def test_a_fleet_is_ranked_with_its_faults_first(pumps):
    found = findings(pumps, "--by", "device")
    assert {sensor["sensor"] for sensor in found["sensors"][:3]} == {"pump-1", "pump-2", "pump-3"}
    groups = {group["name"]: group for group in found["siblings"]}
    assert groups["temp"]["odd"] == [{"sensor": "pump-1", "column": "temp"}]
    assert groups["temp"]["members"][0]["distance"] == pytest.approx(8, abs=0.15)
    # One spike makes no odd one out.
    assert groups["flow"]["odd"] == []
    stopped = {
        s["sensor"]: [gap["end"] for gap in s["gaps"]] for s in found["sensors"] if s["gaps"]
    }
    assert stopped == {"pump-3": [None]}


def test_healthy_noise_and_first_days_need_no_attention(log):
    rng, rows = np.random.default_rng(0), np.arange(6 * DAY)
    on = 50.0 * (rows % DAY // 96 == 1)
    parts = [
        frame(device=f"p{i}", flow=rng.normal(on), shake=rng.lognormal(0, 0.3, len(rows)))
        for i in range(20)
    ]
    parts[0].loc[1400, "shake"] = 20
    parts[1].loc[300, "flow"] = 400  # while the day is still being learned
    parts[2] = parts[2].drop(range(900, 1100))
    parts[3] = parts[3].drop(range(900, 910))
    found = findings(written(log, *parts), "--by", "device")
    assert {series["sensor"] for series in found["attention"]} == {"p0", "p1", "p2"}
    minor = [alarm for alarm in found["alarms"] if alarm["minor"]]
    assert (
        len({alarm["sensor"] for alarm in minor}) == 20 and len(minor) == len(found["alarms"]) - 2
    )
    headline = f"3 of 20 sensors need attention, with 2 alarms ({len(minor)} minor alarms aside)"
    assert run(log, "--by", "device").output.startswith(headline)


@pytest.mark.parametrize(("rule", "minor"), [("", True), ("max = 55", False)])
def test_a_broken_limit_is_never_minor(log, rule, minor):
    x = noise(2000).clip(47, 53)
    x[1500] = 55.5
    log.with_name("rules.toml").write_text(f"[[rule]]\nsensitivity = 1\n{rule}")
    rows = frame(x=x, y=noise(2000, seed=1).clip(47, 53))
    found = findings(written(log, rows), "--rules", log.with_name("rules.toml"))
    assert [alarm["minor"] for alarm in found["alarms"]] == [minor]
    assert bool(found["attention"]) != minor


def test_findings_do_not_depend_on_how_the_rows_are_cut(tmp_path, monkeypatch):
    x = noise(3000) + 3 * np.sin(np.arange(3000) * 2 * np.pi / DAY)
    x[990:1100], x[1950:2050] = 50.0, np.nan
    rows = frame(x=x, y=noise(3000, seed=1)).drop(range(1480, 1520))
    whole = findings(written(tmp_path / "whole.csv", rows))
    (folder := tmp_path / "parts").mkdir()
    for i in range(6):
        # Their names run against their times.
        written(folder / f"{9 - i}.csv", rows.loc[500 * i : 500 * i + 499])
    monkeypatch.setattr(spool, "CELLS_AT_ONCE", 1)
    parts = findings(folder)
    assert parts["alarms"] == whole["alarms"]
    (a,), (b,) = parts["sensors"], whole["sensors"]
    assert a["gaps"] == b["gaps"] != []
    for name in ("stuck", "gaps", "readings", "min", "max"):
        assert a["columns"]["x"][name] == b["columns"]["x"][name] != []
    assert a["columns"]["x"]["quantiles"] == pytest.approx(b["columns"]["x"]["quantiles"], abs=0.02)


def test_a_log_that_starts_with_its_newest_row_gives_the_same_findings(tmp_path):
    x = noise(2000) + 30 * (np.arange(2000) > 1200)
    rows = frame(x=x, kwh=noise(2000, 5, 0.5).cumsum()).drop(range(500, 600))
    forward = findings(written(tmp_path / "forward.csv", rows))
    backward = findings(written(tmp_path / "backward.csv", rows[::-1]))
    assert forward["alarms"] and "from the end" in backward["read"]["remarks"][-1]
    assert (backward["alarms"], backward["sensors"]) == (forward["alarms"], forward["sensors"])


def test_quantiles_and_peaks(log):
    x = noise(6000, np.tile([20, 80, 80], 2000), 2)
    series = only_series(findings(written(log, frame(x=x))))
    assert (series["min"], series["max"], series["readings"]) == (x.min(), x.max(), 6000)
    assert series["peaks"] == pytest.approx([20, 80], abs=0.6)
    levels = list(map(float, series["quantiles"]))
    assert list(series["quantiles"].values()) == pytest.approx(np.quantile(x, levels), abs=0.3)


@pytest.mark.parametrize(("step", "count"), [("5min", 10 * DAY), ("10s", 50_000)])
def test_the_daily_profile_follows_the_local_clock(log, step, count):
    rows = frame(step, x=noise(count))
    rows["x"] += 10 * rows["time"].dt.hour.between(8, 15)
    medians = only_series(findings(written(log, rows), "--timezone", "America/Denver"))["daily"]
    medians = np.array(medians["medians"])
    assert medians[9:16] == pytest.approx(60, abs=0.6)
    assert medians[[*range(8), *range(17, 24)]] == pytest.approx(50, abs=0.6)


@pytest.mark.parametrize("seed", range(3))
def test_noise_wander_and_trend_have_no_daily_profile(log, seed):
    x = noise(6 * DAY, 0, seed=seed)
    rows = frame(noise=x, wander=x.cumsum(), trend=x + np.arange(len(x)) / 10, flat=4.0)
    columns = findings(written(log, rows))["sensors"][0]["columns"]
    assert [name for name, series in columns.items() if series["daily"]] == []


def test_the_latest_week_against_the_earlier_ones(log):
    week = np.arange(35 * DAY) // (7 * DAY)
    steady = noise(len(week))
    moved = noise(len(week), seed=1) + 1.5 * (week == 4)
    restless = noise(len(week), seed=2) + np.array([0, 4, -4, 2, -2])[week]
    found = findings(written(log, frame(steady=steady, moved=moved, restless=restless)))
    latest = {name: series["latest"] for name, series in found["sensors"][0]["columns"].items()}
    assert [name for name in latest if latest[name]["changed"]] == ["moved"]
    truth = stats.ks_2samp(moved[week < 4], moved[week == 4]).statistic
    assert latest["moved"]["distance"] == pytest.approx(truth, abs=0.03)
    assert latest["moved"]["median"] == pytest.approx(51.5, abs=0.1)


def test_gaps_stuck_stretches_and_bad_cells(log):
    rows = frame(x=noise(4000), y=noise(4000, seed=1).astype(object))
    rows.loc[1000:1099, "x"], rows.loc[2000:2049, "y"], rows.loc[3000, "y"] = 50.5, None, "ERR"
    # The second gap is shorter than the first, so a monitor would pass it over.
    found = findings(written(log, rows.drop([*range(500, 600), *range(700, 720)])))
    (sensor,), at = found["sensors"], [iso(stamp) for stamp in rows["time"]]
    assert sensor["gaps"] == [
        {"start": at[499], "end": at[600]},
        {"start": at[699], "end": at[720]},
    ]
    x, y = sensor["columns"]["x"], sensor["columns"]["y"]
    assert x["stuck"] == [{"start": at[1000], "end": at[1099], "readings": 100, "value": 50.5}]
    assert (x["gaps"], y["stuck"]) == ([], [])
    assert y["gaps"] == [{"start": at[1999], "end": at[2050]}]
    assert (found["missing"], found["bad"], y["blanks"]) == ({"y": 50}, {"y": 1}, 51)


def test_lamps_switches_and_coarse_sensors_are_not_stuck(log):
    phase = np.sin(np.arange(10 * DAY) * 2 * np.pi / DAY)
    lamp = np.where(phase > 0, noise(len(phase), 400), 0)
    rows = frame(lamp=lamp, switch=(phase > 0.5) * 1, coarse=np.round(20 + 2 * phase), flat=3.0)
    columns = findings(written(log, rows))["sensors"][0]["columns"]
    assert [name for name, series in columns.items() if series["stuck"]] == []


def test_a_counter_is_described_by_its_steps(log):
    series = only_series(findings(written(log, frame(kwh=noise(3000, 5, 0.5).cumsum()))))
    assert series["counter"]
    assert series["quantiles"]["0.5"] == pytest.approx(5, abs=0.05)


def test_numbered_columns_are_siblings_unless_they_are_unalike(log):
    columns = {f"t{i}": noise(500, 20, 1 + 3 * (i == 2), i) for i in range(4)}
    columns |= {f"ch{i}": noise(500, level, 1, i) for i, level in enumerate([0, 90, 200, 5000])}
    groups = findings(written(log, frame(**columns)))["siblings"]
    odd = {group["name"]: [one["column"] for one in group["odd"]] for group in groups}
    assert odd == {"t#": ["t2"], "ch#": []}


def test_since_and_until_choose_the_rows_and_keep_what_was_learned(log):
    x = noise(10 * DAY)
    x[[4 * DAY, 7 * DAY + 2, 9 * DAY]] = 90, 120, 200
    written(log, frame(x=x))
    found = findings(
        log, "--since", "2024-03-11", "--until", "2024-03-12", "--timezone", "Asia/Tokyo"
    )
    assert found["sensors"][0]["rows"] == DAY
    assert only_series(found)["max"] == 120
    assert [alarm["events"][0]["reading"] for alarm in found["alarms"]] == [7 * DAY + 3]
    assert findings(log, "--since", "1d")["sensors"][0]["rows"] == DAY + 1


def test_a_stray_stamp_does_not_stretch_the_report(log):
    rows = frame(x=noise(2000))
    rows.loc[700, "time"], rows.loc[900, "time"] = pd.Timestamp("1970"), pd.Timestamp("2099")
    (sensor,) = findings(written(log, rows))["sensors"]
    assert (sensor["first"], sensor["last"]) == tuple(map(iso, rows["time"].iloc[[0, -1]]))
    assert (sensor["stray_stamps"], sensor["gaps"], sensor["rows"]) == (2, [], 2000)


def test_files_of_the_same_time_are_sensors_of_their_own(tmp_path):
    for seed, name in enumerate(["east", "north", "west"]):
        written(tmp_path / f"{name}.csv", frame(x=noise(400, 50 + 9 * (seed == 2), seed=seed)))
    found = findings(tmp_path)
    assert found["siblings"][0]["odd"] == [{"sensor": "west.csv", "column": "x"}]
    assert "each is taken as a sensor" in found["read"]["remarks"][0]


def test_a_log_without_times_goes_by_rows():
    x = noise(1500)
    x[1200] = 99
    found = findings("-", input="flow\n" + "\n".join(map(str, x)))
    assert 1201 in [alarm["start"] for alarm in found["alarms"]]
    assert (found["sensors"][0]["first"], found["sensors"][0]["last"]) == (1, 1500)


def test_one_file_without_times_among_others_is_named(tmp_path):
    written(tmp_path / "log.csv", frame(x=noise(50)))
    (tmp_path / "sites.csv").write_text("site,height\n1,20\n2,30\n")
    done = run(tmp_path)
    assert done.exit_code == 2
    assert "sites.csv: found no column of dates" in done.output


def cut(values, cuts):
    places, values = np.arange(float(len(values))), np.array(values, float)
    pieces = zip(np.split(places, sorted(cuts)), np.split(values, sorted(cuts)), strict=True)
    return [piece for piece in pieces if len(piece[0])]


CUTS = st.lists(st.integers(0, 400), max_size=5)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e9, 1e9), min_size=2, max_size=400), CUTS)
def test_thinning_covers_every_reading(values, cuts):
    thinning = Thinning(0.0, len(values) - 1.0, 20)
    for piece in cut(values, cuts):
        thinning.take(*piece)
    places, lows, highs = thinning.envelope()
    for place, value in enumerate(values):
        near = abs(places - place) <= len(values) / 19 / 2
        assert (near & (lows <= value) & (value <= highs)).any()
    assert {*lows, *highs} <= set(values)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 300), st.integers(2, 90), CUTS)
def test_a_stuck_stretch_is_found_across_any_cuts(start, length, cuts):
    values = [*range(1, start + 1), *[0.5] * length, *range(start + 1, 301)]
    repeats = Repeats()
    for piece in cut(values, cuts):
        repeats.take(*piece)
    longest = max(len(list(same)) for _, same in itertools.groupby(values))
    assert repeats.stuck(0.5) == [(start, start + length - 1, longest, 0.5)] * (length >= 20)


@pytest.mark.parametrize("order", ["newest first", "one stamp ahead"])
def test_gaps_do_not_depend_on_the_order_of_the_rows(order):
    places = np.r_[0:1000, 1100:3000].astype(float)
    places = places[::-1] if order == "newest first" else np.insert(places, 50, 2500.5)
    found = find_gaps(lambda: np.array_split(places, 7), Coverage(0, 2999, len(places), 0), 3050)
    assert found == [(999, 1100), (2999, None)]


def test_an_alarm_is_told_by_its_gravest_page_and_its_worst_reading(log):
    flow = noise(2000, 100)
    flow[1500:1503] = 90, 30, 24
    said = run(written(log, frame(flow=flow)), "--output", log.with_suffix(".html")).stdout
    assert "flow is 30, usually" in said and "at its worst it read 24" in said
