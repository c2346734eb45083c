import io
import json
import subprocess
import sys
import threading

import numpy as np
import pytest
from click.testing import CliRunner

import streamkde as sk
from streamkde.cli import main
from streamkde.fitting import ahead, lessons, part


def run(*arguments, **keywords):
    return CliRunner().invoke(main, ["fit", *map(str, arguments)], **keywords)


def test_one_column_gives_the_bare_estimator(whole, table):
    kde = sk.fit(whole, "KDE(bandwidth=0.3)", columns="flow")
    x = np.linspace(-3, 12, 50)
    z = (x[:, None] - table.flow.to_numpy()) / 0.3
    direct = np.exp(-z * z / 2).mean(axis=1) / (0.3 * np.sqrt(2 * np.pi))
    assert kde.pdf(x) == pytest.approx(direct, abs=2e-4)


def test_keys_hold_what_would_be_written_without_them(whole, table):
    models = sk.fit(whole, sk.Gaussian(), by="device")
    means = table.groupby("device")[["flow", "heat"]].mean().to_dict("index")
    assert models.keys() == means.keys()
    for key, columns in models.items():
        assert {name: model.mu for name, model in columns.items()} == pytest.approx(means[key])


def test_a_density_of_rows_is_one_model(whole, table):
    model = sk.fit(whole, "multivariate-gaussian")
    assert model.covariance["flow"]["heat"] == pytest.approx(table.flow.cov(table.heat))


@pytest.mark.parametrize("estimator", [None, sk.Gaussian(), sk.KNNClassifier()])
def test_a_label_gives_the_classifier_of_the_rows(folder, table, estimator):
    model = sk.fit(folder, estimator, label="state", time="time")
    expected = (
        estimator if isinstance(estimator, sk.KNNClassifier) else sk.BayesClassifier(estimator)
    )
    expected = expected.clone()
    text = ["device"] * (getattr(expected, "density", None) is None)
    expected.learn_many(table[[*text, "flow", "heat"]], table.state)
    row = {"flow": 6.5, "heat": 60.0, "device": "a"}
    assert model.predict_proba_one(row) == pytest.approx(expected.predict_proba_one(row))


def test_the_estimator_given_is_left_alone(whole):
    given = sk.Gaussian()
    given.update(1e6)
    assert sk.fit(whole, given, columns="heat").n_samples == 4000
    assert given.n_samples == 1


@pytest.mark.parametrize("source", ["whole", "folder"])
@pytest.mark.parametrize(
    "settings",
    [
        {"estimator": "gaussian", "window": "10h"},
        {"estimator": "Gaussian(window='10h')"},
        {"estimator": "gaussian", "window": 600, "time": True},
    ],
)
def test_a_window_ends_at_the_latest_stamp(request, source, table, settings):
    model = sk.fit(request.getfixturevalue(source), columns="flow", **settings)
    assert (model.n_samples, model.n_clock_jumps) == (600, 0)
    assert model.mu == pytest.approx(table.flow[-600:].mean())


def test_a_span_inside_a_model_finds_the_times(whole):
    assert sk.fit(whole, "Independent(KDE(window='1h'))").n_samples == 60
    assert sk.fit(whole, "BayesClassifier(KDE(window='1h'))", label="state").n_samples == 60


def test_a_count_without_times_says_which_file_came_last(folder, table):
    with pytest.warns(UserWarning, match=r"9\.csv came last; --time"):
        model = sk.fit(folder, "gaussian", columns="flow", window=100)
    assert model.mu == pytest.approx(table.flow[3500:3600].mean())


def test_files_that_overlap_are_refused_only_where_order_matters(table, tmp_path):
    for device, rows in table.groupby("device"):
        rows.to_csv(tmp_path / f"{device}.csv", index=False)
    settings = {"columns": "flow", "time": True}
    with pytest.raises(ValueError, match="overlap in time"):
        sk.fit(tmp_path, window=100, **settings)
    assert sk.fit(tmp_path, window=100, by="device", **settings)["b"].n_samples == 100
    model = sk.fit(tmp_path, "gaussian", window="1h", **settings)
    assert model.mu == pytest.approx(table.flow[-60:].mean())


def test_every_key_has_every_column(tmp_path):
    (tmp_path / "1.csv").write_text("id,x\na,1\n,5\n")
    (tmp_path / "2.csv").write_text("id,X,y\nb,2,3\n")
    models = sk.fit(tmp_path, "gaussian", by="id")
    counts = {key: {c: m.n_samples for c, m in by.items()} for key, by in models.items()}
    assert counts == {"a": {"x": 1, "y": 0}, None: {"x": 1, "y": 0}, "b": {"x": 1, "y": 1}}


def test_bad_cells_are_warned_of(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,1\nERR,1\n3,1\n")
    with pytest.warns(UserWarning, match="line 3: 'ERR'"):
        assert sk.fit(tmp_path / "a.csv", "gaussian", columns="x").mu == 2


def test_limits_hold_over_all_files(folder, monkeypatch):
    monkeypatch.setattr(part, "MAX_MODELS", 3)
    with pytest.raises(ValueError, match="2 keys times 2 columns"):
        sk.fit(folder, by="device")


def test_a_failure_stops_the_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(ahead, "MOST_CELLS_WAITING", 1)
    (tmp_path / "a.csv").write_text("x\n" + "-1.5\n" * 200_000)
    before = set(threading.enumerate())
    with pytest.raises(ValueError, match=r"a\.csv, column 'x'"):
        sk.fit(tmp_path / "a.csv", sk.KDE(bounds=(0, 1)))
    assert set(threading.enumerate()) <= before
    assert sk.fit(tmp_path / "a.csv", "gaussian").n_samples == 200_000


def test_the_command_reads_a_pipe(whole, table, tmp_path):
    command = [sys.executable, "-m", "streamkde", "fit", "-", "-o", tmp_path / "m", "--json"]
    done = subprocess.run(
        [*command, "--window", "1h"], input=whole.read_bytes(), capture_output=True, check=True
    )
    report = json.load(io.BytesIO(done.stdout))
    assert report["rows"] == 4000
    assert [(m["name"], m["n"]) for m in report["models"]] == [(["flow"], 60), (["heat"], 60)]
    assert sk.load(tmp_path / "m")["heat"].n_samples == 60


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--column", "speed"], "'flow', 'heat'"),
        (["--estimator", "magic"], "unknown estimator"),
        (["--estimator", "bayes"], "needs --label"),
        (["--estimator", "AnomalyDetector"], "density or classifier"),
        (["--estimator", "ecdf", "--label", "state"], "no density"),
        (["--window", "soon"], "not a span"),
        (["--workers", "0"], "from 1 to"),
        (["--workers", "2", "--scheduler", "tcp://127.0.0.1:0"], "--workers for a local"),
        (["absent.csv"], "absent.csv"),
    ],
)
def test_bad_usage_is_named(whole, tmp_path, arguments, message):
    result = run(whole, "-o", tmp_path / "m", *arguments)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr


def test_only_a_model_is_ever_replaced(whole, tmp_path):
    log, model = tmp_path / "log.csv", tmp_path / "model"
    log.write_text("x\n1\n2\n")
    (tmp_path / "link").symlink_to(log)
    for source, output in [(log, log), (tmp_path, log), (log, tmp_path / "link"), (whole, log)]:
        assert run(source, "-o", output).exit_code == 2
    assert "cannot save" in run(log, "-o", tmp_path / "absent" / "m").stderr
    assert log.read_text() == "x\n1\n2\n"
    assert [run(source, "-o", model).exit_code for source in (whole, log)] == [0, 0]
    result = run(log, "-o", model, "--column", "x", "--missing", "1", "--missing", "2")
    assert result.exit_code == 2
    assert sk.load(model).n_samples == 2


def test_keys_cannot_steer_the_terminal(tmp_path):
    (tmp_path / "a.csv").write_text("id,x\n\x1b[2Ja,1\nb,2\n")
    result = run(tmp_path / "a.csv", "--by", "id", "-o", tmp_path / "m", color=True)
    assert r"\x1b[2Ja" in result.stdout
    assert "\x1b" not in result.stdout


@pytest.mark.parametrize("gathered", [1 << 22, 3000], ids=["at once", "in several lessons"])
def test_many_keys_each_get_their_own_rows_in_order(tmp_path, monkeypatch, gathered):
    monkeypatch.setattr(lessons, "_MOST_CELLS_GATHERED", gathered)
    values = np.random.default_rng(0).normal(size=(12, 1100, 2)).round(3)
    rows = (f"k{key},{a},{b}\n" for lot in values for key, (a, b) in enumerate(lot))
    (log := tmp_path / "log.csv").write_text("key,a,b\n" + "".join(rows))
    options = ["--by=key", "--estimator=gaussian", "--window=5", f"--output={tmp_path}/m"]
    assert "and 2,180 more" in CliRunner().invoke(main, ["fit", str(log), *options]).stdout
    for models in (sk.load(tmp_path / "m"), sk.fit(log, "gaussian", window=5, by="key")):
        assert type(models) is dict and list(models) == [f"k{key}" for key in range(1100)]
        means = [[own["a"].mean, own["b"].mean] for own in models.values()]
        np.testing.assert_allclose(means, values[-5:].mean(axis=0), atol=1e-12)


@pytest.mark.parametrize("estimator", ["bayes", "KNNClassifier"])
def test_words_and_truth_values_are_features_of_a_classifier(tmp_path, estimator):
    rng = np.random.default_rng(0)
    roads, loads = rng.choice(["wet", "dry", ""], 300), rng.random(300) < 0.5
    late = np.where((roads == "wet") & loads, "yes", "no")
    rows = (f"t{n},{roads[n]},{loads[n]},{late[n]}\n" for n in range(300))
    (log := tmp_path / "trips.csv").write_text("trip,road,loaded,late\n" + "".join(rows))
    result = run(log, "--label=late", "--estimator", estimator, "-o", tmp_path / "m")
    assert "'trip' (identifiers)" in result.stdout
    model = sk.load(tmp_path / "m")
    for road, loaded in [("wet", True), ("wet", False), ("dry", True)]:
        expected = "yes" if road == "wet" and loaded else "no"
        assert model.predict_one({"road": road, "loaded": loaded}) == expected


def test_a_classifier_of_densities_still_reads_only_numbers(whole):
    assert sk.fit(whole, "gaussian", label="state").feature_names == ["flow", "heat"]
