import datetime as dt
import json
import os
import re
import signal
import stat
import subprocess
import sys
import time
import tracemalloc
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import streamkde as sk
from streamkde._core.learners.description import is_a
from streamkde._saving import file as storage
from streamkde._saving import values
from tests.catalogue import CLASSES, JOINT, UNIVARIATE, answers, every_model, learn, name_of


def test_the_catalogue_has_every_public_class():
    public = {cls for cls in CLASSES if not issubclass(cls, Exception)}
    assert {type(model) for model in every_model()} == public


@pytest.mark.parametrize("blank", every_model(), ids=name_of)
@pytest.mark.parametrize("when", [0, 5, 400])
def test_saving_mid_stream_changes_no_later_answer(blank, when, tmp_path):
    original = learn(blank.clone(), 0, when)
    sk.save(original, tmp_path / "model")
    loaded = sk.load(tmp_path / "model")
    assert repr(loaded) == repr(original)
    for start, stop in ((when, when + 1), (when + 1, 600)):
        expected = answers(learn(original, start, stop))
        assert answers(learn(loaded, start, stop)) == pytest.approx(expected, rel=1e-12)


def test_a_fleet_that_is_stored_by_columns_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(values, "FEWEST_IN_COLUMNS", 2)
    monkeypatch.setattr(values, "MOST_IN_COLUMNS", 50)
    fleet = {
        f"{number} {stop}": learn(blank.clone(), 0, stop)
        for number, blank in enumerate(every_model())
        for stop in (0, 3, 40, 41)
    }
    assert b'"records"' in saved_bytes(fleet, tmp_path)
    loaded = sk.load(tmp_path / "model")
    assert list(loaded) == list(fleet)
    monkeypatch.undo()
    for key, model in fleet.items():
        assert written(loaded[key]) == written(model), key


def written(value):
    encoder = values.Encoder()
    return json.dumps(encoder.encode(value)), b"".join(map(bytes, encoder.blobs))


def test_any_values_in_columns_come_back_as_they_were(tmp_path):
    cells = [1, 2**70, True, None, "a", 0.5, -0.0, np.nan, np.inf, (1, 2.0), [], [[1.5], "x"], {}]
    cells += [
        {1: 2},
        {True: 2},
        {"a": 1},
        {"a": 1.0},
        {np.str_("a"): 1},
        np.float32(2),
        np.array(3),
    ]
    cells += [np.zeros((0, 3)), np.eye(2)[::-1].T, np.arange(3), np.array(["ab"]), np.ones(2, bool)]
    rng = np.random.default_rng(0)
    for _ in range(60):
        some = rng.choice(len(cells), rng.integers(1, 5))
        rows = [{"x": cells[i], "y": [cells[i]] * (i % 3)} for i in rng.choice(some, 70)]
        sk.save(rows, tmp_path / "model")
        assert repr(sk.load(tmp_path / "model")) == repr(rows)


def test_draws_go_on_where_they_stopped(tmp_path):
    kde = learn(sk.KDE(), 0, 50)
    kde.sample()
    sk.save(kde, tmp_path / "model")
    assert sk.load(tmp_path / "model").sample() == kde.sample()


def test_labels_and_names_keep_their_types(tmp_path):
    labels = [1872, "1872", 2.5, True, ("a", 1), b"x", np.int8(3), Decimal("0.1"), dt.date.min]
    labels += [np.str_("text"), dt.datetime(2024, 1, 1, tzinfo=dt.UTC), frozenset([4]), 10**30]
    model = sk.BayesClassifier(sk.Gaussian(window=dt.timedelta(days=1)))
    for label in labels:
        model.learn_one({label: 1.0}, label, t=0)
    sk.save({7: [model]}, tmp_path / "model")
    loaded = sk.load(tmp_path / "model")[7][0]
    assert [(y, type(y)) for y in loaded.classes] == [(y, type(y)) for y in model.classes]
    assert [(x, type(x)) for x in loaded.feature_names] == [(x, type(x)) for x in labels]


def test_what_cannot_be_saved_leaves_the_old_file(tmp_path):
    sk.save(sk.Gaussian(), path := tmp_path / "model")
    path.chmod(0o600)
    model = sk.KNNClassifier()
    model.learn_one({"a": 1}, object())
    with pytest.raises(TypeError, match="cannot save a object"):
        sk.save(model, path)
    assert isinstance(sk.load(path), sk.Gaussian)
    sk.save(sk.KDE(), path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and os.listdir(tmp_path) == ["model"]


SAVER = """
import sys, numpy as np, streamkde as sk
ecdf = sk.ECDF()
ecdf.update_many(np.arange(200_000))
while True:
    sk.save(ecdf, sys.argv[1])
    print(flush=True)
"""


def test_killing_a_save_leaves_a_whole_file(tmp_path):
    for delay in (0.001, 0.004, 0.009):
        command = [sys.executable, "-c", SAVER, tmp_path / "model"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as saver:
            saver.stdout.readline()
            time.sleep(delay)
            saver.send_signal(signal.SIGKILL)
        assert sk.load(tmp_path / "model").n_samples == 200_000


def test_damaged_files_each_give_a_clear_error_in_small_memory(tmp_path):
    sk.save(learn(sk.BayesClassifier(), 0, 50), path := tmp_path / "model")
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    tracemalloc.start()
    for trial in range(3000):
        place = int(rng.integers(storage.HEADER.size if trial % 2 else len(whole)))
        changed = bytes([whole[place] ^ int(rng.integers(1, 256))])
        kinds = [whole[:place], whole[:place] + changed + whole[place + 1 :], whole + changed]
        path.write_bytes(kinds[trial % 3])
        with pytest.raises(sk.ModelFileError, match=r"cut off|damaged|not a streamkde model"):
            sk.load(path)
    assert tracemalloc.get_traced_memory()[1] < 5e6
    tracemalloc.stop()


def test_a_newer_file_says_so(tmp_path):
    sk.save(sk.Gaussian(), path := tmp_path / "model")
    path.write_bytes(path.read_bytes()[:8] + b"\x63" + path.read_bytes()[9:])
    with pytest.raises(sk.ModelFileError, match=r"version 99.*newer"):
        sk.load(path)


def saved_bytes(model, folder):
    sk.save(model, folder / "model")
    return (folder / "model").read_bytes()


def saved_tree(model, folder):
    data = saved_bytes(model, folder)[storage.HEADER.size :]
    return json.JSONDecoder().raw_decode(data.decode("latin-1"))[0]["model"]["fields"]


@pytest.mark.parametrize("blank", every_model(), ids=name_of)
@pytest.mark.parametrize("stop", [1, 12, 300, 5200])
def test_queries_and_loading_change_no_byte(blank, stop, tmp_path):
    quiet, asked = learn(blank.clone(), 0, stop), blank.clone()
    for start in range(0, stop, stride := stop // 7 + 1):
        answers(learn(asked, start, min(start + stride, stop)))
    expected = saved_bytes(quiet, tmp_path)
    assert saved_bytes(sk.load(tmp_path / "model"), tmp_path) == expected
    assert saved_bytes(asked, tmp_path) == expected


FORGETFUL = [
    *((cls(window=w), 50) for cls in [*UNIVARIATE, *JOINT, sk.Categorical] for w in (50, "50s")),
    *((cls(window=50), 50) for cls in (sk.BayesClassifier, sk.KNNClassifier, sk.AnomalyDetector)),
    (sk.BayesClassifier(sk.KDE(window=50)), 50),
    (sk.KDE(window=6000), 6000),
    (sk.Histogram(window=6000), 6000),
    (sk.Independent(sk.KDE(window=6000)), 6000),
]


@pytest.mark.parametrize(("blank", "window"), FORGETFUL, ids=name_of)
def test_a_file_holds_no_forgotten_reading(blank, window, tmp_path):
    model, xs = blank.clone(), np.random.default_rng(0).normal(50, 1, 2 * window + 37)
    for t, x in enumerate(xs.tolist()):
        if is_a(model, "density"):
            model.update({"a": x} if is_a(model, takes="row") else x, t=t)
        else:
            model.learn_one({"a": x}, *[t % 2] * is_a(model, "classifier"), t=t)
    data = saved_bytes(model, tmp_path)
    words = [np.frombuffer(data, "<u8", (len(data) - i) // 8, i) for i in range(8)]
    text = np.array(re.findall(rb"\d\d\.\d{9,}", data), float)
    found = np.isin(xs.view("<u8"), np.concatenate([*words, text.view("<u8")]))
    assert found[-window:].all() and not found[:-window].any()


def test_a_file_names_no_private_class_and_no_default_setting(tmp_path):
    tree = saved_tree(learn(sk.KDE(bandwidth=0.5), 0, 50), tmp_path)
    assert (tree["kind"], tree["settings"]) == ("KDE", {"fields": {"bandwidth": 0.5}})
    documented = (Path(__file__).parents[1] / "docs/saved-format.md").read_text()

    def keys(tree):
        if isinstance(tree, dict):
            for key, value in tree.get("fields", {}).items():
                yield from [key, *keys(value)]
        for item in tree if isinstance(tree, list) else ():
            yield from keys(item)

    for model in every_model():
        state = saved_tree(learn(model, 0, 500), tmp_path)["state"]
        assert [key for key in keys(state) if f"`{key}`" not in documented] == []


def test_a_new_keyword_changes_no_file(tmp_path, monkeypatch):
    expected = saved_bytes(learn(sk.Gaussian(window=9), 0, 50), tmp_path)
    released = sk.Gaussian

    class Gaussian(released):
        _traits = released._traits

        def __init__(self, *, window=None, half_life=None, seed=None, colour="red"):
            super().__init__(window=window, half_life=half_life, seed=seed)
            self.colour = colour

    monkeypatch.setattr(sk, "Gaussian", Gaussian)
    loaded = sk.load(tmp_path / "model")
    assert (loaded.colour, loaded.n_samples) == ("red", 9)
    assert saved_bytes(loaded, tmp_path) == expected
