import datetime as dt
import json
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import streamkde as sk
from streamkde.cli import main
from tests.catalogue import FORGETTING, name_of

DAY = 86_400


def wave(t, seed=0):
    return 10 * np.sin(2 * np.pi * t / DAY) + np.random.default_rng(seed).normal(size=len(t))


def fitted(t, xs=None, *settings, **more):
    model = sk.Seasonal(*settings, **more)
    model.update_many(wave(t) if xs is None else xs, t=t)
    return model


@pytest.mark.parametrize("step", [60, 3600])
def test_it_follows_the_cycle_smoothly_and_across_midnight(step):
    model, times = fitted(np.arange(0, 60 * DAY, step)), np.arange(-3600, DAY, 120)
    means = np.array([model.at(t).mean for t in times.tolist()])
    assert means == pytest.approx(10 * np.sin(2 * np.pi * times / DAY), abs=0.5)
    assert np.abs(np.diff(means)).max() < 0.3
    assert model.at("06:00").var == model.at(dt.time(6)).var == pytest.approx(1, rel=0.3)


def test_a_few_days_borrow_readings_from_the_times_around():
    model = fitted(np.arange(0, 4 * DAY, 900))
    assert [model.at(t).n_samples for t in ("06:00", "17:53")] == pytest.approx([30, 30], abs=0.1)


def test_a_week_tells_the_weekend_apart():
    t = np.arange(0, 70 * DAY, 600)
    model = fitted(t, 50.0 * (pd.to_datetime(t, unit="s").day_of_week < 5), sk.Gaussian(), "1w")
    assert (model.at("Sat 12:00").mu, model.at("monday 12:00").mu) == (0, 50)
    with pytest.raises(ValueError, match="name one"):
        model.at("12:00")


@pytest.mark.parametrize("form", ["series", "datetimes", "numbers"])
def test_it_keeps_local_time_across_a_change_of_clocks(form):
    stamps = pd.Series(pd.date_range("2024-03-01", "2024-05-01", freq="5min", tz="Europe/Berlin"))
    xs = 1.0 * (stamps.dt.hour == 8)
    model = sk.Seasonal(sk.Gaussian(), timezone="Europe/Berlin" if form == "numbers" else None)
    if form == "datetimes":
        for x, t in zip(xs, stamps.dt.to_pydatetime(), strict=True):
            model.update(x, t=t)
    else:
        model.update_many(xs, t=stamps if form == "series" else stamps.map(pd.Timestamp.timestamp))
    summer = dt.datetime(2024, 7, 1, 8, 30, tzinfo=ZoneInfo("Europe/Berlin"))
    assert [model.at(t).mu for t in ("07:30", summer, "09:30")] == [0, 1, 0]


@pytest.mark.parametrize("forgetting", FORGETTING, ids=name_of)
def test_forgetting_and_merging_apply_to_the_whole_stream(forgetting):
    t = np.arange(0, 1000.0)
    whole, plain = (
        fitted(t, wave(t), sk.Gaussian(), "100s", **forgetting),
        sk.Gaussian(**forgetting),
    )
    plain.update_many(wave(t), t=t)
    assert (whole.n_samples, whole.overall.mu) == pytest.approx((plain.n_samples, plain.mu))
    merged = fitted(t[:990], wave(t)[:990], sk.Gaussian(), "100s", **forgetting)
    merged.merge(fitted(t[990:], wave(t)[990:], sk.Gaussian(), "100s", **forgetting))
    assert merged.at(90.0).mu == pytest.approx(whole.at(90.0).mu)


def test_memory_is_bounded():
    sizes = [fitted(np.arange(n) * 61.0)._raw_memory_usage for n in (100_000, 600_000)]
    assert sizes[1] < min(1.5 * sizes[0], 4e6)


def test_a_reading_needs_its_time():
    model = sk.Seasonal()
    with pytest.raises(ValueError, match="time"):
        model.update(1.0)
    assert model.n_samples == model.at("03:00").n_samples == 0


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_fit_and_show_reach_it(tmp_path):
    t, log, path = 1_700_006_400 + np.arange(0, 20 * DAY, 300), tmp_path / "log.csv", tmp_path / "m"
    pd.DataFrame({"time": t, "v": wave(t)}).to_csv(log, index=False)
    assert run("fit", log, "--estimator", "seasonal", "-o", path).exit_code == 0
    (shown,) = json.loads(run("show", path, "--at", "06:00", "--above", 11, "--json").stdout)[
        "models"
    ]
    assert (shown["mean"], shown["above"]["probability"]) == pytest.approx((10, 0.16), abs=0.25)
    assert "Seasonal()" in run("show", path).stdout


def test_fit_and_show_speak_plainly_of_constants_zeros_and_circles(tmp_path):
    rng, log, path = np.random.default_rng(0), tmp_path / "log.csv", tmp_path / "m"
    rain = np.where(np.arange(4000) % 5 < 3, 0, rng.gamma(2, 2, 4000))
    pd.DataFrame({"k": 4, "rain": rain, "wind": rng.normal(0, 10, 4000) % 360}).to_csv(
        log, index=False
    )
    for text in (run("fit", log, "-o", path).stdout, run("show", path).stdout):
        assert "always 4\n" in text and "60% exactly 0" in text and "peaks" in text
    line = run("fit", log, "--column", "wind", "--estimator", "KDE(period=360)", "-o", path).stdout
    assert " through 0 to 2" in line and "98% from 33" in line
    assert "--at needs" in run("show", path, "--at", "03:00").stderr
