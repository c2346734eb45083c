"""What users saved with a release opens, whole, and carries on."""

import functools
import json
import shutil
from pathlib import Path

import pytest

import streamkde as sk
from streamkde._saving.file import VERSION
from tests.catalogue import answers, learn
from tests.saved.streams import LATER, ask, fleet_log, teach
from tests.watch.running import events_of, invoke

VERSIONS = sorted(Path(__file__).parent.glob("version-*"))
each_version = pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)


def recorded(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


@functools.cache
def long_models(folder):
    return sk.load(folder / "long.skde")


def check(model, record, moment, current):
    found, expected = ask(model, record["options"].get("shape", "normal")), record[moment]
    for value, wanted in zip(found["learned"], expected["learned"], strict=True):
        assert value == (pytest.approx(wanted, rel=1e-9) if type(wanted) is float else wanted)
    if record["explicit"] or current:
        assert found["answers"] == pytest.approx(expected["answers"], rel=1e-9, abs=1e-12)
    else:
        # Today's rule chooses anew, from the same readings. A detector's past scores stay.
        count = record["count"] + LATER * (moment == "later")
        twin = teach(model.clone(), 0, count, **record["options"])
        today = ask(twin, record["options"].get("shape", "normal"))["answers"]
        slack = 0.3 if isinstance(model, sk.AnomalyDetector) else 0.01
        assert found["answers"] == pytest.approx(today, rel=0.1, abs=slack)


def check_longer_memory(model, record):
    """Version 1's default classifier kept 1,000 rows. It has them all, and goes on to keep more."""
    count, held = record["count"], record["saved"]["learned"][0]
    assert ask(model, "normal")["learned"] == record["saved"]["learned"]
    for stop in (count, count + LATER):
        found = ask(teach(model, count, stop, **record["options"]), "normal")
        twin = teach(model.clone(), count - int(held), stop, **record["options"])
        assert model.n_samples == twin.n_samples == held + stop - count
        assert found["answers"] == pytest.approx(ask(twin, "normal")["answers"], abs=0.1)


def check_blanks_filled_anew(model, record):
    """Version 1 filled a blank from an arbitrary row. The same rows now give today's answers."""
    count = record["count"]
    for stop, moment in ((count, "saved"), (count + LATER, "later")):
        found = ask(teach(model, count, stop, **record["options"]))
        twin = teach(model.clone(), 0, stop, **record["options"])
        assert found["learned"] == pytest.approx(record[moment]["learned"], rel=1e-9)
        assert found["answers"] == pytest.approx(ask(twin)["answers"], rel=1e-9)


@pytest.mark.parametrize(
    ("folder", "place", "record"),
    [
        pytest.param(folder, place, record, id=f"{folder.name} {place} {record['call']}")
        for folder in VERSIONS
        for place, record in enumerate(recorded(folder, "long"))
    ],
)
def test_models_of_long_streams_open_and_carry_on(folder, place, record):
    model, count = long_models(folder)[place], record["count"]
    if record["call"] == "BayesClassifier()" and folder == VERSIONS[0]:
        check_longer_memory(model, record)
        return
    if record["call"] == "MultivariateKDE(bandwidth=0.7)" and folder == VERSIONS[0]:
        check_blanks_filled_anew(model, record)
        return
    check(model, record, "saved", folder.name == f"version-{VERSION}")
    check(teach(model, count, count + LATER, **record["options"]), record, "later", False)


def test_the_current_version_has_a_fixture():
    assert VERSIONS[-1].name == f"version-{VERSION}"


def test_models_of_a_few_readings_open_and_carry_on():
    models = sk.load(VERSIONS[0] / "short.skde")
    for model, expected in zip(models, recorded(VERSIONS[0], "short"), strict=True):
        settings = model._get_params()
        automatic = "auto" in repr(settings) or "KDE" in repr(settings.get("density"))
        assert answers(model)[0] == pytest.approx(expected[0])
        slack = {"rel": 0.25, "abs": 0.01} if automatic else {"rel": 1e-6}
        if isinstance(model, sk.BayesClassifier) and model.density is None:
            # Other experts now answer from the same rows.
            slack = {"abs": 0.1}
        assert answers(model) == pytest.approx(expected, **slack)
        assert all(answer == answer for answer in answers(learn(model, 60, 500)))


@each_version
def test_a_keyed_fit_opens(folder):
    fitted = sk.load(folder / "fit.skde")
    for pump, columns in recorded(folder, "commands")["fit"].items():
        for name, (count, median) in columns.items():
            assert fitted[pump][name].n_samples == count
            assert fitted[pump][name].quantile(0.5) == pytest.approx(median, rel=1e-3)


@each_version
@pytest.mark.parametrize("name", ["csv", "jsonl", "model"])
def test_a_checkpoint_of_a_file_resumes_where_it_was(folder, name, tmp_path):
    form = "jsonl" if name == "jsonl" else "csv"
    (log := tmp_path / f"fleet.{form}").write_text(fleet_log(800, form))
    checkpoint = shutil.copy(folder / f"watch-{name}.skde", tmp_path)
    more = {"jsonl": ["--window", 200], "model": ["--model", folder / "fit.skde"]}.get(name, [])
    result = invoke(log, "--by", "pump", "--checkpoint", checkpoint, *more)
    assert "resumed with readings: 2,100, sensors: 3" in result.stderr
    assert [sensor["readings"] for sensor in sk.load(checkpoint)["sensors"].values()] == [800] * 3
    # The alarm that was open when the checkpoint was written ends, and no other starts.
    (found,), (expected,) = events_of(result.stdout), recorded(folder, "commands")[name]
    assert [found[field] for field in ("event", "sensor", "started")] == [
        expected[field] for field in ("event", "sensor", "started")
    ]
