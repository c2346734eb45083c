"""Known truths, distances to them, and scenario files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import streamkde as sk
from streamkde.replay import MARRON_WAND, TRUTHS, distances, run_scenarios, study

SUITE = sorted((Path(__file__).parents[2] / "replay").glob("*.toml"))


def test_the_mixtures_are_the_published_ones(shared_data):
    table = pd.read_csv(shared_data / "marron_wand.csv")
    assert list(MARRON_WAND) == list(table["name"].unique())
    for name, rows in table.groupby("name"):
        ours = MARRON_WAND[name]
        found = np.column_stack([ours.weights, ours.means, ours.sds])
        assert found == pytest.approx(rows[["weight", "mean", "sd"]].to_numpy())


@pytest.mark.parametrize("truth", TRUTHS.values(), ids=TRUTHS)
def test_samples_density_and_cdf_agree(truth):
    x = truth.grid()
    assert np.trapezoid(truth.pdf(x), x) == pytest.approx(1, abs=2e-3)
    assert stats.kstest(truth.sample(5000, seed=0), truth.cdf).pvalue > 1e-3


def test_distances_between_two_normals_have_their_closed_forms():
    shifted = sk.Gaussian()
    shifted.update_many([0, 1, 2])
    assert distances(shifted, "gaussian") == pytest.approx(
        {
            "ise": (1 - np.exp(-1 / 4)) / np.sqrt(np.pi),
            "iae": 4 * stats.norm.cdf(0.5) - 2,
            "hellinger": np.sqrt(1 - np.exp(-1 / 8)),
            "ks": 2 * stats.norm.cdf(0.5) - 1,
        },
        rel=1e-4,
    )


def test_the_ks_distance_of_an_ecdf_is_scipys():
    x, ecdf = TRUTHS["student_t"].sample(500, seed=0), sk.ECDF()
    ecdf.update_many(x)
    assert distances(ecdf, "student_t")["ks"] == pytest.approx(stats.kstest(x, "t", (3,)).statistic)


def test_pointwise_bias_and_mse_are_those_of_theory():
    found = study("KDE(bandwidth=0.5)", "gaussian", sizes=[100, 20_000], repeats=10)
    bias = stats.norm.pdf(found.x, scale=np.hypot(1, 0.5)) - stats.norm.pdf(found.x)
    assert found.bias[-1] == pytest.approx(bias, abs=2e-3)
    assert found.mse[-1] == pytest.approx(bias**2, abs=2e-4)


@pytest.mark.parametrize("path", SUITE, ids=lambda path: path.name)
def test_the_suite_passes(path):
    outcomes = list(run_scenarios(path))
    assert outcomes
    assert [failure for outcome in outcomes for failure in outcome.failures] == []
    assert {line[""] for outcome in outcomes for line in outcome.lines} == {"ok"}


def run_text(tmp_path, text):
    (tmp_path / "mine.toml").write_text(text)
    return list(run_scenarios(tmp_path))


def test_a_log_is_found_beside_its_scenario(tmp_path):
    (tmp_path / "pump.csv").write_text("flow,level\n1,5\n-200,6\n4,8\n")
    [outcome] = run_text(tmp_path, '[[replay]]\nlog = "pump.csv"\ncolumns = "flow"\nmissing = -200')
    assert outcome.passed
    assert "missing cells: 1" in outcome.notes[0]


def test_scenarios_can_fail(tmp_path):
    text = """
    [[study]]
    truth = "bimodal"
    estimators = "Gaussian"
    sizes = [1000, 10000]
    repeats = 2
    slope = { mise = -0.5 }
    [[replay]]
    truth = "claw"
    estimators = "KDE"
    tolerance = 0
    """
    wrong_model, too_strict = run_text(tmp_path, text)
    assert "mise slope" in wrong_model.failures[0]
    assert not too_strict.passed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds"),
        ("[replay]", "holds"),
        ("[[replay]\n", "line 1"),
        ("[[replay]]", "just one of log"),
        ('[[replay]]\ntruth = "claw"\nwindows = 5', "no key 'windows'"),
        ('[[replay]]\ntruth = "paw"', "unknown truth"),
        ('[[replay]]\ndataset = "Elec2"', "unknown dataset"),
        ('[[replay]]\ntruth = "claw"\nrows = 1e12', "rows"),
        ('[[replay]]\ntruth = "claw"\nrows = "many"', "rows"),
        ('[[study]]\ntruth = "claw"\nestimators = "KDE"', "a slope or a final"),
    ],
)
def test_a_bad_scenario_is_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=rf"mine\.toml.*{message}"):
        run_text(tmp_path, text)
