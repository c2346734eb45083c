"""Labels, categories and keys as people type them."""

import numpy as np
import pytest
from click.testing import CliRunner

import streamkde as sk
from streamkde.cli import main


def log(path, names, rows=60, units=""):
    lines = [f"{n % 7}.5,{n % 5}.25,{names[n % len(names)]}\n" for n in range(rows)]
    path.write_text(f"length,weight,kind\n{units}{''.join(lines)}", "utf-8")
    return path


@pytest.mark.parametrize("rows", [60, 30_000])
@pytest.mark.parametrize(
    "other", ["cafe\u0301", " café\xa0", '" café "', "\ufeffcafé\u200b", "café\0"]
)
def test_names_that_look_the_same_are_one(other, rows, tmp_path):
    path = log(tmp_path / "log.csv", ["café", other, "tea"], rows)
    assert sk.fit(path, sk.Gaussian(), label="kind").classes == ["café", "tea"]
    models = sk.fit(path, sk.Gaussian(), by="kind", columns="length")
    assert {key: one.n_samples for key, one in models.items()} == {
        "café": 2 * rows / 3,
        "tea": rows / 3,
    }


@pytest.mark.parametrize("other", ["Green Tea", "green  tea", "green tea."])
@pytest.mark.parametrize("role", ["label", "by"])
def test_lookalikes_are_kept_apart_and_named_even_across_files(other, role, tmp_path):
    log(tmp_path / "a.csv", ["green tea", "milk"]), log(tmp_path / "b.csv", [other, "milk"])
    with pytest.warns(UserWarning, match=f"'green tea' and '{other}' in --{role} look alike"):
        fitted = sk.fit(tmp_path, sk.Gaussian(), **{role: "kind"})
    assert len(fitted.classes if role == "label" else fitted) == 3


def test_lookalike_categories_are_named(tmp_path):
    with pytest.warns(UserWarning, match="'tea' and 'TEA' in 'kind' look alike"):
        sk.fit(log(tmp_path / "log.csv", ["tea", "TEA"]), label="weight")


@pytest.mark.parametrize("command", [["watch"], ["report", "--json"]])
def test_lookalike_sensors_are_named(command, tmp_path):
    path = log(tmp_path / "log.csv", ["north", "North"])
    result = CliRunner().invoke(main, [*command, str(path), "--by", "kind"])
    assert result.exit_code == 0 and result.output.count("'north' and 'North' in") == 1


@pytest.mark.parametrize("units", ["cm,kg,", "cm,kg,-", "cm,kg,class", "m,g,name", "-,-,", "–,–,–"])
def test_a_row_of_units_is_no_row(units, tmp_path):
    path = log(tmp_path / "log.csv", ["a", "b"], units=units + "\n")
    result = CliRunner().invoke(main, ["fit", str(path), "--label=kind", "-o", f"{tmp_path}/m"])
    assert "rows: 60, missing cells: 0, bad cells: 0, skipped lines: 0" in result.output
    assert sk.load(tmp_path / "m").classes == ["a", "b"]


def test_rows_without_a_label_are_counted(tmp_path):
    with pytest.warns(UserWarning, match="for want of a --label: 20"):
        model = sk.fit(log(tmp_path / "log.csv", ["a", "b", ""]), label="kind")
    assert model.n_samples == 40
    with pytest.raises(ValueError, match="for want of a --label: 60"):
        sk.fit(log(tmp_path / "log.csv", [""]), label="kind")


@pytest.mark.parametrize("rows", [20, 200_000])
def test_a_last_number_that_may_be_cut_off_is_named(rows, tmp_path):
    path, whole = tmp_path / "log.csv", "flow\n" + "21.5\n22.25\n" * (rows // 2)
    path.write_text(whole + "2")
    with pytest.warns(UserWarning, match="'2', was read, but may be cut off"):
        assert sk.fit(path, sk.Gaussian()).n_samples == rows + 1
    for end in ("2\n", "2.5"):
        path.write_text(whole + end)
        assert np.isfinite(sk.fit(path, sk.Gaussian()).mu)
