"""Text, truth values and sparse counts, in both classifiers that keep rows."""

import collections
import copy
import enum

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from river import compose, feature_extraction, naive_bayes, preprocessing
from river import neighbors as river_neighbours
from scipy import sparse
from sklearn import neighbors

import streamkde as sk
from streamkde.cli import main
from streamkde.replay import Check, replay
from tests.catalogue import name_of, pickled, taught
from tests.models.test_classifiers import blob_rows, blobs, progressive

both = pytest.mark.parametrize("blank", [sk.BayesClassifier(), sk.KNNClassifier()], ids=name_of)
COATS = ["tabby", "black", "gold", "grey"]


def pets(n, seed=0):
    """A cat is tabby or black, unless it is chipped: then it is gold or grey."""
    rng = np.random.default_rng(seed)
    rows = [
        {"kg": rng.normal(9, 2), "coat": COATS[rng.integers(4)], "chip": bool(rng.integers(2))}
        for _ in range(n)
    ]
    return [(x, "cat" if (x["coat"] in COATS[:2]) != x["chip"] else "dog") for x in rows]


def texts(n, words=600, length=12, seed=0):
    rng = np.random.default_rng(seed)
    odds = np.exp(np.random.default_rng(9).normal(size=(2, words))) / np.arange(5, words + 5)
    odds /= odds.sum(axis=1, keepdims=True)
    labels = rng.integers(2, size=n).tolist()
    return [(" ".join(f"w{i}" for i in rng.choice(words, length, p=odds[y])), y) for y in labels]


def bags(n, **settings):
    return [(dict(collections.Counter(text.split())), y) for text, y in texts(n, **settings)]


def unruly(n, seed):
    """Features that come and go, and that change between counts and measurements."""
    rng = np.random.default_rng(seed)
    rows = []
    for i, ((x, y), (bag, _)) in enumerate(zip(pets(n, seed), bags(n, seed=seed), strict=True)):
        x = {name: value for name, value in x.items() if rng.random() < 0.9}
        x |= dict(list(bag.items())[:3]) | {"id": f"p{i}"}
        if rng.random() < 0.3:
            x["visits"] = int(rng.integers(i < n // 2 or i > n // 2 + 9, 4))
        rows.append((x, y if rng.random() < 0.97 else "fox"))
    return rows


def posteriors(model, rows):
    return np.array([list(model.predict_proba_one(x).values()) for x, _ in rows])


@both
def test_words_and_truth_values_need_no_encoder(blank):
    model = taught(blank.clone(), pets(300))
    assert progressive(model, pets(100, seed=1))[0] > 0.97
    assert sum(model.predict_proba_one({"coat": "never seen"}).values()) == pytest.approx(1)
    assert set(model.quantile(0.5)) == set(model.current_scales) == {"kg", "chip"}


@both
@pytest.mark.parametrize(
    "framed",
    [
        pd.DataFrame,
        pl.DataFrame,
        lambda rows: pd.DataFrame(rows).astype({"coat": "category", "chip": "boolean"}),
        lambda rows: pl.DataFrame(rows, schema_overrides={"coat": pl.Categorical}),
    ],
)
def test_frames_of_text_equal_rows(blank, framed):
    rows = [(x | {"coat": None} if i % 9 == 4 else x, y) for i, (x, y) in enumerate(pets(120))]
    frame, model = framed([x for x, _ in rows]), blank.clone()
    model.learn_many(frame, [y for _, y in rows])
    expected = posteriors(taught(blank.clone(), rows), rows)
    assert model.predict_proba_many(frame).to_numpy() == pytest.approx(expected)


@both
@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"kg": "21.5"}, "'kg' must be a number, not '21.5'"),
        ({"kg": "heavy"}, "'kg' must be a number, not 'heavy'"),
        ({"age": "21.5"}, "'age' must be a number, not the text '21.5'"),
        ({"age": " 1,5"}, "'age' must be a number, not the text"),
        ({"coat": 2.5}, "'coat' has been text"),
        ({"coat": ["gold"]}, "'coat' must be a number"),
    ],
)
def test_a_value_of_the_wrong_sort_is_refused_and_changes_nothing(blank, wrong, message):
    rows = pets(40)
    model = taught(blank.clone(), rows)
    before = posteriors(model, rows)
    with pytest.raises(ValueError, match=message):
        model.learn_one(rows[0][0] | wrong, "cat")
    with pytest.raises(ValueError, match=message):
        model.learn_many([rows[1][0], rows[0][0] | wrong], ["dog", "cat"])
    assert model.n_samples == 40 and (posteriors(model, rows) == before).all()


@both
def test_a_number_among_several_words_is_a_word(blank):
    model = blank.clone()
    model.learn_many({"doors": ["3", "few", "many"] * 5}, ["van", "coupe", "bus"] * 5)
    assert model.predict_one({"doors": "3"}) == "van"
    with pytest.raises(ValueError, match=r"not the text '21\.5'"):
        taught(blank.clone(), [({"flow": "n/a"}, 0), ({"flow": "21.5"}, 1)])


@pytest.mark.parametrize("encoder", [feature_extraction.BagOfWords, feature_extraction.TFIDF])
@pytest.mark.parametrize("words", [30, 3000])
def test_a_bag_of_words_keeps_up_with_multinomial_naive_bayes(encoder, words):
    rows = texts(500, words)
    best = progressive(encoder() | naive_bayes.MultinomialNB(), rows)[0]
    assert progressive(encoder() | sk.BayesClassifier(), rows)[0] > best - 0.02
    assert progressive(encoder() | sk.KNNClassifier(), rows)[0] > best - 0.12


@both
def test_a_vocabulary_past_the_limit_on_columns(blank):
    rows = [
        ({f"w{i}-{j}": 1 for j in range(40)} | {f"topic {i % 2}": 3}, i % 2) for i in range(400)
    ]
    model = taught(blank.clone(), rows)
    assert len(model.sparse_features) == len(model.feature_names) == 16_002
    assert [model.predict_one({f"topic {y}": 1, "new": 2}) for y in (0, 1)] == [0, 1]


def test_words_are_known_after_their_rows_have_left():
    model = sk.BayesClassifier()
    early = [({"refund" if i % 2 else "agenda": 1, "the": 1 + i % 3}, i % 2) for i in range(100)]
    taught(model, early + bags(4200, words=40, length=3))
    assert "refund" not in model.feature_names
    refund, agenda = (model.predict_proba_one({word: 1})[1] for word in ("refund", "agenda"))
    assert refund > agenda


@both
def test_absence_alone_can_tell(blank):
    flags = np.random.default_rng(0).random(200) < 0.3
    model = taught(blank.clone(), [({"promo": 1} if flag else {}, flag) for flag in flags.tolist()])
    assert model.predict_proba_one({})[False] > 0.9 < model.predict_proba_one({"promo": 1})[True]


@pytest.mark.parametrize("scale", [False, True])
def test_neighbours_of_dropped_zeros_are_those_of_words(scale):
    rows = [(x | {"chip": str(x["chip"])}, y) for x, y in pets(150)]
    sparse = [
        ({f"{k}={v}": 1 for k, v in x.items() if k != "kg"} | {"kg": x["kg"]}, y) for x, y in rows
    ]
    models = [taught(sk.KNNClassifier(scale=scale), each[:100]) for each in (rows, sparse)]
    assert posteriors(models[0], rows) == pytest.approx(posteriors(models[1], sparse))


def test_neighbours_of_counts_are_scikit_learns_with_zeros():
    rng = np.random.default_rng(0)
    X = rng.poisson(0.4, (300, 20)) * np.ones(20)
    X[:, 0], y = rng.normal(size=300), rng.integers(3, size=300)
    rows = [({j: v for j, v in enumerate(x) if v}, label) for x, label in zip(X, y, strict=True)]
    ours = taught(sk.KNNClassifier(scale=False), rows[:250])
    expected = neighbors.KNeighborsClassifier().fit(X[:250], y[:250]).predict_proba(X[250:])
    assert posteriors(ours, rows[250:]) == pytest.approx((5 * expected + 0.1 / 3) / 5.1)


@both
def test_rivers_encoders_by_the_batch(blank):
    rows = [(x | {"chip": str(x["chip"])}, y) for x, y in pets(200)]
    frame = pd.DataFrame([x for x, _ in rows])[["coat", "chip"]]
    model = preprocessing.OneHotEncoder(drop_zeros=True) | blank.clone()
    model.learn_many(frame, pd.Series([y for _, y in rows]))
    assert list(model.predict_many(frame)) == [y for _, y in rows]
    assert all(model.predict_one({"coat": x["coat"], "chip": x["chip"]}) == y for x, y in rows)


@both
@pytest.mark.parametrize("sensor", [float, lambda v: round(v + 20), lambda v: 0.5 + v / 20])
def test_a_skipped_reading_is_left_out(blank, sensor):
    """The sensor is down mostly for one class, which a row that lacks it must not be given."""
    rng = np.random.default_rng(0)
    rows = [
        (x | ({"b": sensor(rng.normal())} if rng.random() < (0.2 if y == "x" else 0.9) else {}), y)
        for x, y in blob_rows(600, d=1, apart=0, classes="xy")
    ]
    model = taught(blank.clone(), rows)
    assert model.sparse_features == []
    assert posteriors(model, blob_rows(200, d=1, apart=0))[:, 0].mean() == pytest.approx(
        0.5, abs=0.1
    )


@both
def test_a_rating_with_blank_cells_is_a_measurement(blank, tmp_path):
    """It is blank mostly for one class, which a row that lacks it must not be given."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    stars = np.where(rng.random(600) < 0.1 + 0.7 * y, np.nan, rng.integers(1, 6, 600))
    frame = pd.DataFrame({"a": rng.normal(size=600), "stars": stars})
    model = blank.clone()
    model.learn_many(frame, y)
    assert model.sparse_features == []
    unrated = model.predict_proba_many(frame.assign(stars=np.nan))
    assert unrated[1].mean() == pytest.approx(0.5, abs=0.1)
    sk.save(model, tmp_path / "model.skde")
    assert taught(sk.load(tmp_path / "model.skde"), [({"a": 0}, 0)] * 200).sparse_features == []


@both
@pytest.mark.parametrize("levels", [2, 5, 10])
def test_a_small_whole_sensor_that_rows_omit_is_a_measurement(blank, levels):
    """It is down mostly for one class, which a row that lacks it must not be given."""
    rng = np.random.default_rng(0)
    rows = [
        (x | ({"gear": 1 + i % levels} if rng.random() < (0.3 if y == "x" else 0.7) else {}), y)
        for i, (x, y) in enumerate(rng.permutation(blob_rows(1000, d=1, apart=0, classes="xy")))
    ]
    model = taught(blank.clone(), rows)
    assert model.sparse_features == [] and model.quantile(1)["gear"] == levels
    lacking = posteriors(model, blob_rows(200, d=1, apart=0))
    assert lacking[:, 0].mean() == pytest.approx(0.5, abs=0.1)


@both
@pytest.mark.parametrize("means", [(0.9, 0.9), (0.1, 1.5), (0.02, 5)])
def test_a_count_stays_one_however_its_classes_differ(blank, means):
    counts = np.random.default_rng(0).poisson(np.resize(means, 1000)).tolist()
    model = taught(blank.clone(), [({"n": n} if n else {}, i % 2) for i, n in enumerate(counts)])
    assert model.sparse_features == (["n"] if counts.count(0) >= 400 else [])


@both
@pytest.mark.parametrize("scaler", [preprocessing.StandardScaler, preprocessing.MinMaxScaler])
def test_a_scaled_one_hot_code_tells_by_its_presence(blank, scaler, tmp_path):
    rows = [({"coat": x["coat"], "chip": str(x["chip"])}, y) for x, y in pets(300)]
    model = taught(preprocessing.OneHotEncoder(drop_zeros=True) | scaler() | blank.clone(), rows)
    assert progressive(model, rows[:100])[0] > 0.97
    sk.save(model[-1], tmp_path / "model.skde")
    merged = blank.clone()
    merged.merge(loaded := sk.load(tmp_path / "model.skde"))
    for each in (loaded, merged):
        assert each.predict_one({"coat_tabby": 0.0, "chip_False": 0.0}) == "cat"
        assert each.predict_one({"coat_gold": 0.0, "chip_False": 0.0}) == "dog"


@both
def test_zeros_are_readings_again_once_another_value_comes(blank):
    model = taught(blank.clone(), [({"rain": 0.0} if i % 2 else {}, i % 3) for i in range(40)])
    assert model.sparse_features == ["rain"]
    model.learn_one({"rain": 2.0}, 0)
    assert model.sparse_features == [] and model.quantile(0.9) == {"rain": 0.0}


@both
def test_zeros_among_blank_cells_are_readings(blank):
    model = blank.clone()
    model.learn_many({"a": np.arange(40.0), "rain": [np.nan] * 30 + [0.0] * 10}, np.arange(40) % 2)
    assert model.sparse_features == []


@both
def test_words_stay_counts_beside_a_number_and_when_hashed(blank):
    rng, rows = np.random.default_rng(0), texts(500, 200)
    beside = feature_extraction.TFIDF(on="text") + compose.Select("share") | blank.clone()
    taught(beside, [({"text": text, "share": rng.random()}, y) for text, y in rows])
    assert "share" in beside[-1].current_scales and len(beside[-1].current_scales) < 10
    hashed = preprocessing.FeatureHasher(seed=0) | blank.clone()
    rows = [({"shop": f"s{2 * rng.integers(20) + y}"}, y) for _, y in rows]
    assert progressive(taught(hashed, rows[:400]), rows[400:])[0] > 0.95


@both
@pytest.mark.parametrize(
    "column",
    [
        lambda y: pd.DataFrame({"x": pd.Categorical(y.astype(str))}),
        lambda y: pl.DataFrame({"x": y.astype(str)}, {"x": pl.Categorical}),
        lambda y: pd.DataFrame({"x": pd.cut(y, 3)}),
        lambda y: [{"x": member} for member in np.array(list(enum.Enum("Size", "S M L")))[y]],
        lambda y: sparse.csr_array(np.eye(3)[y]),
    ],
)
def test_other_ways_to_give_a_category(blank, column):
    y, model = np.arange(60) % 3, blank.clone()
    model.learn_many(table := column(y), y)
    assert list(model.predict_many(table)) == list(y) and not model.current_scales
    assert np.array(model.predict_proba_many(table)).argmax(axis=1).tolist() == list(y)


def test_a_sparse_column_of_readings_keeps_its_zeros():
    model = sk.KNNClassifier()
    model.learn_many(pd.DataFrame({"x": pd.arrays.SparseArray([0, np.nan, 2] * 9)}), [0, 1, 2] * 9)
    assert model.quantile(0) == {"x": 0}


@both
def test_a_count_that_is_ever_zero_is_a_measurement(blank):
    model = taught(
        blank.clone(), [({"a": 1.0}, 0)] * 3 + [({"a": 2.0, "n": 1}, 1), ({"a": 3, "n": 3}, 1)]
    )
    assert model.sparse_features == ["n"]
    model.learn_one({"n": 0}, 0)
    assert model.sparse_features == [] and model.quantile(1)["n"] == 3


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("forgetting", [{}, {"window": 40}, {"half_life": "30s"}], ids=str)
@pytest.mark.parametrize("kind", [sk.BayesClassifier, sk.KNNClassifier])
def test_queries_batches_and_saves_change_no_answer(kind, forgetting, seed, tmp_path):
    rows, times = unruly(260, seed), 1e9 + np.arange(260.0)
    times[200] = 4e9
    plain, busy = kind(**forgetting), kind(**forgetting)
    for (x, y), t in zip(rows, times, strict=True):
        plain.learn_one(x, y, t=t)
    for start in range(0, 260, 20):
        part = slice(start, start + 20)
        posteriors(busy, rows[part])
        busy.learn_many(*zip(*rows[part], strict=True), t=times[part])
        sk.save(busy, tmp_path / "model.skde")
        busy = [sk.load(tmp_path / "model.skde"), pickled(busy), copy.deepcopy(busy)][start % 3]
    assert posteriors(busy, rows) == pytest.approx(posteriors(plain, rows), abs=1e-6)


def test_merging_text_and_counts():
    rows = unruly(60, 0)
    merged = taught(sk.KNNClassifier(scale=False), rows[:25])
    merged.merge(taught(merged.clone(), rows[25:]))
    whole = taught(merged.clone(), rows)
    assert posteriors(merged, rows) == pytest.approx(posteriors(whole, rows))
    for rows_of_other in ([({"coat": 1.5}, "elk")], [({"a": 2.5}, "elk"), ({"coat": 1}, "elk")]):
        with pytest.raises(ValueError, match="'coat' is text in only one"):
            merged.merge(taught(merged.clone(), rows_of_other))
    assert (merged.classes, merged.n_samples) == (whole.classes, 60)


@pytest.mark.parametrize("k", [1, 5, 100])
@pytest.mark.parametrize("half_life", [None, 200])
def test_a_large_batch_of_queries_finds_the_same_neighbours(k, half_life):
    """It is answered through a tree. Rounded readings make ties."""
    (X, y), weights = blobs(1300), np.random.default_rng(0).choice([0.5, 1, 3], 1300)
    model = sk.KNNClassifier(k, half_life=half_life)
    for part in (slice(1200), slice(1200, None)):
        model.learn_many(X[part].round(1), y[part], weights[part])
        singly = posteriors(pickled(model), [(dict(enumerate(x)), 0) for x in X[:500].round(1)])
        assert model.predict_proba_many(X[:500].round(1)) == pytest.approx(singly)


@pytest.mark.parametrize("k", [1, 7])
def test_weighted_votes_as_river_and_scikit_learn_give_them(k):
    (X, y), rows = blobs(200), blob_rows(200)
    ours = taught(sk.KNNClassifier(k, scale=False, weighted=True), rows)
    engine = river_neighbours.LazySearch(window_size=200)
    theirs = taught(river_neighbours.KNNClassifier(k, engine, weighted=True), rows)
    queries = np.vstack([blobs(30, seed=1)[0], X[:3]])
    shares = neighbors.KNeighborsClassifier(k, weights="distance").fit(X, y).predict_proba(queries)
    assert ours.predict_proba_many(queries) == pytest.approx((k * shares + 0.1 / 3) / (k + 0.1))
    for query in map(dict, map(enumerate, queries)):
        assert ours.predict_one(query) == theirs.predict_one(query)


def test_replay_covers_text_counts_and_weighted_votes():
    models = ["BayesClassifier", "KNNClassifier", "KNNClassifier(scale=False, weighted=True)"]
    rows = [(x | bag, y) for (x, y), (bag, _) in zip(pets(150), bags(150, words=40), strict=True)]
    rows = [(x | {"coat": None} if i % 4 == 1 else x, y) for i, (x, y) in enumerate(rows)]
    result = replay(rows, models, checkpoints=4)
    assert result.converged and all("coat" in run.model.feature_names for run in result.runs)
    unweighted = Check(sk.KNNClassifier(), like=sk.KNNClassifier(weighted=True))
    assert not replay(rows, unweighted, checkpoints=2).converged


@pytest.mark.parametrize("columns", [["kg", "coat", "chip"], ["coat"]])
def test_text_through_the_command_line(columns, tmp_path):
    rows = [(x, y if len(columns) > 1 else x["coat"][0]) for x, y in pets(200)]
    frame = pd.DataFrame([x | {"animal": y} for x, y in rows])[[*columns, "animal"]]
    frame.to_csv(log := tmp_path / "pets.csv", index=False)
    saved = tmp_path / "pets.skde"
    for command in (["fit", "--output", str(saved)], ["replay"]):
        result = CliRunner().invoke(main, [*command, str(log), "--label", "animal"])
        assert result.exit_code == 0, result.output
    assert all(sk.load(saved).predict_one(x) == y for x, y in rows)


@pytest.mark.parametrize("kind", [sk.BayesClassifier, sk.KNNClassifier])
@pytest.mark.parametrize("values", [("on", 2.5), (2.5, "on")])
def test_a_clock_that_returns_to_when_a_feature_was_of_another_sort(kind, values):
    model = kind(window="1h")
    for t in range(50):
        model.learn_one({"a": t % 7, "b": values[0]}, t % 2, t=t)
    model.learn_one({"a": 0}, 0, t=1e9)
    for t in range(50, 100):
        model.learn_one({"a": t % 7} | ({} if model.n_clock_jumps else {"b": values[1]}), 1, t=t)
    assert (model.n_clock_jumps, model.n_samples) == (1, 100)
