"""What an operator expects, each over several seeds and units."""

import numpy as np
import pytest
from river import datasets
from scipy.signal import lfilter

import streamkde as sk

DAY = 86_400
MONDAY = 1_704_067_200


class Plant:
    """A source of noise, and the units and pace in which its sensors report."""

    def __init__(self, seed, scale, shift, step):
        self.rng, self.scale, self.shift, self.step = (
            np.random.default_rng(seed),
            scale,
            shift,
            step,
        )

    def noise(self, n):
        return self.rng.normal(size=n)

    def wandering(self, shocks):
        return lfilter([1], [1, -0.95], shocks)

    def units(self, x):
        return np.asarray(x, float) * self.scale + self.shift

    def events(self, x, step=None, monitor=None):
        columns = x if isinstance(x, dict) else {"value": x}
        columns = {name: self.units(values) for name, values in columns.items()}
        monitor = monitor or sk.Monitor()
        rows = monitor.n_seen + np.arange(len(next(iter(columns.values()))))
        found = monitor.update_many(columns, MONDAY + (step or self.step) * rows)
        for page in pages(found):
            for fault in page["faults"].values():
                usual = fault["usual"]
                assert usual is None or not usual[0] <= fault["value"] <= usual[1]
        return found


@pytest.fixture(
    params=[(0, 1, 0, 60), (1, 1e-6, 0, 1), (2, 1000, -5e4, 10), (3, -1, 1e6, 300), (4, 1, 0, 60)],
    ids=str,
)
def plant(request):
    return Plant(*request.param)


def of(events, *kinds):
    return [event for event in events if event["event"] in kinds]


def pages(events, after=0, until=np.inf):
    return [e for e in of(events, "alarm_start", "alarm_worse") if after < e["reading"] <= until]


def noises(events, after=0):
    return [e for e in of(events, "alarm_start", "alarm_worse", "drift") if e["reading"] > after]


def shifts(days, step=300):
    """The hour and the day of each reading."""
    t = np.arange(days * DAY // step) * step
    return t % DAY / 3600, t // DAY


def test_a_wild_reading_is_not_hidden_by_a_mild_alarm(plant):
    x = 80 + plant.noise(2200)
    x[2000:2003], x[2015:2020] = 87, 500
    events = plant.events(x)
    assert [e["event"] for e in pages(events, 2000)] == ["alarm_start", "alarm_worse"]
    assert pages(events, 2015)[0]["faults"]["value"]["value"] == plant.units(500)
    assert of(events, "alarm_end")[-1]["worst"] == plant.units(500)


def test_a_fault_beside_a_stepping_battery_is_named(plant):
    battery, temp = np.full(1200, 100.0), 21 + 0.2 * plant.noise(1200)
    battery[1000:], temp[1010:] = 99, temp[1010:] + 40
    (page,) = pages(plant.events({"battery": battery, "temp": temp}), 1010, 1100)
    assert page["column"] == "temp" and page["explanation"].startswith("temp is ")


def test_a_fill_value_does_not_blind_it(plant):
    x = 80 + plant.noise(3500)
    x[99::100], x[3040:3045] = -9999, 95
    events = plant.events(x)
    assert [e["reading"] for e in pages(events, 3000, 3090)] == [3041]
    assert len(pages(events)) <= 6


@pytest.mark.parametrize("apart", [200, 20_000])
def test_the_same_spike_pages_twice(plant, apart):
    x = 80 + plant.noise(1100 + apart)
    x[[1000, 1000 + apart]] = 120
    assert {1001, 1001 + apart} <= {e["reading"] for e in pages(plant.events(x))}


def test_a_heater_left_on_at_night(plant):
    hour, day = shifts(23)
    stuck = (day == 21) & (hour >= 20) | (day == 22) & (hour < 1)
    x = np.where((hour >= 8) & (hour < 20) | stuck, 80, 20) + plant.noise(len(hour))
    first = stuck.argmax()
    page = pages(plant.events(x, 300), first, first + 12)[0]
    assert "at this time of day" in page["explanation"]


@pytest.mark.parametrize("step", [60, 300])
def test_a_machine_that_does_not_start(plant, step):
    hour, day = shifts(12, step)
    due = (hour >= 8) & (hour < 16)
    x = np.where(due & (day != 10), 50, 0) + plant.noise(len(hour))
    first = (due & (day == 10)).argmax()
    assert pages(plant.events(x, step), first, first + 7200 / step)


def test_columns_that_stop_agreeing(plant):
    a = plant.noise(3000)
    b = 0.99 * a + 0.141 * plant.noise(3000)
    b[2500:] = plant.noise(500).clip(-2, 2)
    events = plant.events({"a": a, "b": b})
    page = pages(events, 2500, 2520)[0]
    assert page["view"] == "relation" and "out of step with" in page["explanation"]
    assert len(pages(events, 0, 2500)) <= 2


@pytest.mark.parametrize("fault", ["noisy", "stuck"])
def test_a_wandering_signal_changes_its_ways(plant, fault):
    x = plant.wandering(plant.noise(3200) * np.where(np.arange(3200) < 3000, 1, 5))
    if fault == "stuck":
        x[3000:] = x[2999]
    assert [e for e in noises(plant.events(x), 3000) if e["reading"] <= 3100]


def test_a_blank_column_is_silent(plant):
    b = plant.noise(700)
    b[400:600] = np.nan
    silent, resumed = of(plant.events({"a": plant.noise(700), "b": b}), "silent", "resumed")
    assert (silent["column"], resumed["column"], resumed["reading"]) == ("b", "b", 601)


def test_a_leak_after_a_week():
    monitor = sk.Monitor()
    assert not monitor.update_many({"leak": np.zeros(10_080, bool)}, 60.0 * np.arange(10_080))
    (page,) = monitor.update({"leak": True}, 604_800)
    assert page["explanation"] == "leak is 1, always 0"


def test_a_lasting_change_is_accepted(plant):
    x = np.where(np.arange(5000) < 2000, 80, 120) + plant.noise(5000)
    x[4000] = 135
    events = plant.events(x)
    assert [e["reading"] for e in pages(events, 2000)] == [2001, 4001]
    ends = [e["outcome"] for e in of(events, "alarm_end") if e["reading"] > 2000]
    assert ends == ["accepted", "recovered"]


@pytest.mark.parametrize("source", ["log", "density"])
def test_a_baseline_holds(plant, source):
    healthy = 80 + plant.noise(2000)
    if source == "log":
        plant.events(healthy, monitor=(monitor := sk.Monitor()))
        monitor.freeze()
    else:
        (kde := sk.KDE()).update_many(plant.units(healthy))
        monitor = sk.Monitor.from_fitted(kde)
    x, before = 80 + plant.noise(4000), monitor.n_seen
    x[500:3500] += 40
    x[2000] = 170
    events = of(plant.events(x, monitor=monitor), "alarm_start", "alarm_worse", "alarm_end")
    start, worse, end = [e for e in events if 500 < e["reading"] - before < 3600]
    assert (start["reading"] - before, worse["reading"] - before) == (501, 2001)
    assert (worse["event"], end["outcome"]) == ("alarm_worse", "recovered")
    assert end["reading"] - before > 3500 and end["worst"] == plant.units(170)


@pytest.mark.parametrize("fault", ["spike", "night"])
def test_a_cycling_baseline_is_not_lax(plant, fault):
    hour, day = shifts(9)
    x = np.where((hour >= 8) & (hour < 20), 80, 20) + plant.noise(len(hour))
    first = ((day == 8) & (hour >= 1)).argmax()
    x[first : first + (1 if fault == "spike" else 60)] = 170 if fault == "spike" else 80
    plant.events(x[day < 7], 300, monitor := sk.Monitor())
    monitor.freeze()
    assert first < pages(plant.events(x[day >= 7], 300, monitor))[0]["reading"] <= first + 12


def test_a_ramp_is_a_drift_early_and_seldom(plant):
    x = plant.noise(17_000) + np.r_[np.zeros(2000), np.linspace(0, 15, 15_000)]
    drifts = [e["reading"] for e in of(plant.events(x), "drift")]
    assert 2000 < drifts[0] < 5000 and len(drifts) <= 5


STEADY = {
    "normal": lambda plant, n: plant.noise(n),
    "wandering": lambda plant, n: plant.wandering(plant.noise(n)),
    "log-normal": lambda plant, n: np.exp(plant.noise(n)),
    "Poisson": lambda plant, n: plant.rng.poisson(3, n),
    "cycle": lambda plant, n: plant.noise(n) + 10 * np.sin(np.arange(n) * 2 * np.pi / 1440),
}


@pytest.mark.parametrize("signal", STEADY)
@pytest.mark.parametrize("seed", [0, 1])
def test_a_million_healthy_readings(signal, seed):
    plant = Plant(seed, 1, 0, 60)
    assert len(noises(plant.events(STEADY[signal](plant, 1_000_000)))) <= 30


@pytest.mark.parametrize("step", [60, 300])
@pytest.mark.parametrize(("days", "workdays", "learning"), [(14, 7, 2), (42, 5, 14)])
def test_a_pump_on_shifts(plant, step, days, workdays, learning):
    hour, day = shifts(days, step)
    x = np.where((hour >= 8) & (hour < 16) & (day % 7 < workdays), 50, 0) + plant.noise(len(hour))
    assert len(noises(plant.events(x, step), learning * DAY / step)) <= 2


def test_counters_are_judged_by_their_rate(plant):
    rows = np.arange(20_000)
    energy = np.cumsum(plant.rng.uniform(1, 3, 20_000))
    columns = {
        "energy": energy,
        "uptime": 60 * (rows % 7000),
        "row": rows,
        "x": plant.noise(20_000),
    }
    assert [e for e in noises(plant.events(columns)) if e["column"] != "x"] == []
    energy[15_000:] += 500
    (page,) = pages(plant.events({"energy": energy}))
    assert page["reading"] == 15_001 and page["explanation"].startswith("the change in energy")


@pytest.mark.parametrize("step", [1, 0.01])
def test_a_battery_that_steps_down(plant, step):
    x = 100 * step - step * np.cumsum(plant.rng.random(30_000) < 0.002)
    assert pages(Plant(0, abs(plant.scale), 0, plant.step).events(x)) == []


@pytest.mark.parametrize("jump", [-3 * 3600, 5 * 3600 + 17, -1e9, 1e9])
def test_a_clock_fault_raises_no_alarm(plant, jump):
    hour, day = shifts(16)
    x = np.where((hour >= 8) & (hour < 20), 80, 20) + plant.noise(len(hour))
    t = MONDAY + 300.0 * np.arange(len(x)) + jump * (day >= 10)
    events = [e for e in sk.Monitor().update_many(x, t) if e.get("reading", 3000) > 2880]
    assert [e["event"] for e in events] == (["clock"] if jump < 0 else ["silent", "resumed"])


def test_a_slow_fall_does_not_hide_a_leap(plant):
    for steps in (7, 20):
        x = np.repeat([*range(60, 60 - steps, -1), 400], 200)
        assert pages(plant.events(x))[-1]["reading"] == 200 * steps + 1


def test_a_fault_that_is_rare_pages_each_time(plant):
    x = 80 + plant.noise(19_000)
    x[np.arange(19_000) % 3000 // 10 == 100] = 500
    assert set(range(1001, 19_000, 3000)) <= {e["reading"] for e in pages(plant.events(x))}


def test_a_slow_rise_on_a_cycle_is_a_drift(plant):
    hour, day = shifts(21)
    rise = 14 * np.clip((day + hour / 24 - 14) / 5, 0, 1)
    x = 4 * np.sin(hour * np.pi / 12) + 0.5 * plant.noise(len(hour)) + rise
    assert of(plant.events(x, 300), "drift")[0]["reading"] > 14 * 288


@pytest.mark.parametrize("step", [900, 1800, 3600])
def test_a_heater_that_is_read_seldom(plant, step):
    hour, day = shifts(23, step)
    stuck = (day == 21) & (hour >= 20) | (day == 22) & (hour < 1)
    x = np.where((hour >= 8) & (hour < 20) | stuck, 80, 20) + plant.noise(len(hour))
    assert pages(plant.events(x, step), stuck.argmax(), stuck.argmax() + 1 + 3600 / step)


def test_a_fitted_constant_holds_an_alarm_open():
    (kde := sk.KDE()).update_many(np.zeros(500))
    (page,) = sk.Monitor.from_fitted(kde).update_many(np.r_[0, np.ones(400)])
    assert page["explanation"] == "value is 1, always 0"


def test_a_column_that_dies_at_fault_has_not_recovered():
    b = np.r_[np.full(100, 80.0), 96, 97, 300, np.full(200, np.nan), np.full(100, 80.0)]
    events = sk.Monitor(rules={"b": {"max": 95}}).update_many({"a": np.ones(len(b)), "b": b})
    assert [e["event"] for e in events] == [
        "alarm_start",
        "alarm_worse",
        "silent",
        "resumed",
        "alarm_end",
    ]
    assert events[-1]["worst"] == 300


@pytest.mark.parametrize(("step", "days", "workdays", "learning"), [(2, 4, 7, 2), (10, 22, 5, 14)])
def test_a_switch_that_is_read_often(step, days, workdays, learning):
    hour, day = shifts(days, step)
    on = (hour >= 8) & (hour < 16) & (day % 7 < workdays)
    assert noises(Plant(0, 1, 0, step).events(on), learning * DAY / step) == []


@pytest.mark.parametrize("shift", [2.5, -3, 4])
def test_a_small_shift_from_a_fitted_density_is_one_alarm(plant, shift):
    (kde := sk.KDE()).update_many(plant.units(80 + plant.noise(2000)))
    x = 80 + plant.noise(4000)
    x[1000:3500] += shift
    events = plant.events(x, monitor=sk.Monitor.from_fitted(kde))
    start, end = [e for e in of(events, "alarm_start", "alarm_end") if 1000 < e["reading"] < 3600]
    assert start["reading"] < 1030 and end["reading"] > 3500 and end["outcome"] == "recovered"


@pytest.mark.parametrize("steps", [5, 40])
@pytest.mark.parametrize(
    ("down_for", "baseline", "outcome"),
    [(1000, False, "accepted"), (1000, True, "recovered"), (3, False, "recovered")],
)
def test_a_battery_that_collapses_has_recovered_only_if_it_returns(
    steps, down_for, baseline, outcome
):
    healthy, monitor = np.repeat(np.arange(100.0, 99 - steps, -1), 50), sk.Monitor()
    assert monitor.update_many(healthy) == []
    if baseline:
        monitor.freeze()
    events = monitor.update_many(np.r_[np.full(down_for, 5), np.full(100, healthy[-1])])
    end = of(events, "alarm_end")[0]
    assert (events[0]["reading"], end["outcome"], end["worst"]) == (len(healthy) + 1, outcome, 5)
    assert (end["reading"] > len(healthy) + down_for) == (outcome == "recovered")


@pytest.mark.parametrize("zero", [0, 1e6])
@pytest.mark.parametrize(("move", "paged"), [(-4, 1), (4, 1), (-1, 0), (1, 0)])
def test_with_a_least_change_the_zero_of_a_constant_does_not_matter(zero, move, paged):
    x = zero + np.repeat([0.0, move], 400)
    events = sk.Monitor(rules={"*": {"min_change": 2}}).update_many(x)
    assert len(pages(events)) == paged
    assert [end["outcome"] for end in of(events, "alarm_end")] == ["accepted"] * paged


@pytest.mark.parametrize("zero", [0, 273.15, -1e3, 1e6])
def test_the_first_rise_of_a_constant_is_one_page_wherever_zero_lies(zero):
    leak, meter = np.repeat([0.0, 1.0], 400), np.repeat(np.arange(40.0), 400)
    for x in (leak, meter):
        assert [page["reading"] for page in pages(sk.Monitor().update_many(zero + x))] == [401]


def test_a_flicker_becomes_a_habit_and_a_stay_is_still_news(plant):
    x = plant.rng.random(20_000) < 0.005
    x[19_000:] = True
    events = Plant(0, abs(plant.scale), plant.shift, plant.step).events(x)
    assert len(pages(events, 0, 19_000)) <= 4 and pages(events, 19_000, 19_020)


@pytest.mark.parametrize("lost", ["rows", "cells"])
def test_the_move_over_an_outage_is_no_jump(plant, lost):
    rows = np.arange(3000)
    x = 4 * np.sin(rows * 2 * np.pi / 288) + 0.1 * plant.noise(3000)
    kept = (rows < 2010) | (rows >= 2026)
    columns = {"x": plant.units(np.where(kept, x, np.nan)), "y": np.ones(3000)}
    chosen = kept if lost == "rows" else slice(None)
    table = {name: column[chosen] for name, column in columns.items()}
    assert pages(sk.Monitor().update_many(table, 300.0 * rows[chosen]), 2000, 2030) == []


def test_a_young_monitor_does_not_grow_strict_while_an_alarm_keeps_it_from_learning():
    x, monitor = np.random.default_rng(0).normal(size=190), sk.Monitor()
    x[50::25] = 50
    monitor.update_many(x[:50])
    before = monitor.score_one(5.0)
    assert [e["event"] for e in monitor.update_many(x[50:])] == ["alarm_start"]
    assert monitor.score_one(5.0) == pytest.approx(before)


@pytest.mark.parametrize("depth", [80, 45])
def test_an_open_alarm_does_not_swallow_a_second_outage(plant, depth):
    x = 100 + plant.noise(1200)
    x[995:] += 12  # which keeps the alarm open
    x[1000:1015], x[1100:1115] = 20, 100 - depth
    found = [(e["event"], e["reading"]) for e in pages(plant.events(x), 995)]
    assert found == [("alarm_start", 996), ("alarm_worse", 1001), ("alarm_worse", 1101)]


def test_a_fault_that_builds_up_pages_as_it_doubles(plant):
    x = 100 + plant.noise(1200)
    x[1000:] += 10 + np.arange(200)
    severities = [e["severity"] for e in pages(plant.events(x), 1000)]
    assert 4 <= len(severities) <= 6 and severities == sorted(severities)


def test_each_dip_of_rivers_water_flow_pages_at_its_depth():
    times, flow = zip(*[(x["Time"], y) for x, y in datasets.WaterFlow()], strict=True)
    events = sk.Monitor().update_many(flow, times)
    for first, last in (94, 110), (212, 223), (872, 886):
        assert min(e["faults"]["value"]["value"] for e in pages(events, first, last)) < 60
