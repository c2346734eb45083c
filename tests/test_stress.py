"""Whatever the arguments, the loaded state or the threads: an exception at worst, never a crash."""

import contextlib
import copy
import itertools
import json
import math
import pickle
import random
import signal
import sys
import threading
import warnings

import numpy as np
import pandas as pd
import pytest

import streamkde as sk
from streamkde._core.learners.description import description_of, is_a
from streamkde._saving.values import Decoder, Encoder
from tests.catalogue import answers, every_model, learn, name_of

each_model = pytest.mark.parametrize("blank", every_model(), ids=name_of)
NUMBERS = [0.0, -0.0, 1.0, -1.0, 5e-324, 1e-300, -1e300, 1e307, -1e307, 1e15, 2.0**53, math.nan]
ODDITIES = [None, "x", [], {}, [[1]], (1, 2), 10**400, -3, object(), np.zeros((2, 0)), {"a": []}]


@pytest.fixture(autouse=True)
def _quiet():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def exercise(model, start):
    steps = [
        lambda: answers(model),
        lambda: learn(model, start, start + 40),
        lambda: model.update_many(np.linspace(-2, 2, 3000), t=start),
        lambda: model.update_many({"a": np.arange(200.0), "b": np.ones(200)}, t=start),
        lambda: model.predict_proba_many(pd.DataFrame({"a": np.arange(50.0), "b": 1})),
        lambda: model.cdf(np.linspace(-2, 2, 50)),
        lambda: model.sample(3),
        lambda: model.predict_one({"a": 0.5, "coat": "x", "w1": 2}),
        lambda: model.mode,
        lambda: model.merge(model),
        lambda: model.revert(0.5),
        lambda: answers(model),
    ]
    for step in steps:
        with contextlib.suppress(Exception):
            step()


@each_model
def test_hostile_numbers_give_sound_answers(blank, thoroughness):
    rng = random.Random(0)
    for _ in range(15 * thoroughness):
        model, pool = blank.clone(), rng.sample(NUMBERS, 3)
        for t in range(rng.choice([1, 3, 20, 70])):
            x, w = (
                rng.choice(pool) * rng.choice([1, 1, rng.random()]),
                rng.choice([1, 1, 1e-9, 1e9]),
            )
            row = {"a": x, "b": rng.choice(pool)}
            if isinstance(model, sk.DriftDetector):
                for _ in range(8):
                    model.update(x)
            elif isinstance(model, sk.Monitor):
                json.dumps([model.update(row, t) for _ in range(4)], allow_nan=False)
            elif hasattr(model, "learn_one"):
                model.learn_one(row, *[t % 2] * hasattr(model, "predict_one"), w=w, t=t)
            elif not getattr(model, "bounds", None) or x > -9:
                model.update(row if is_a(model, takes="row") else x, w=w, t=t)
        if getattr(model, "n_samples", 0) and (
            not is_a(model, takes="row") or "a" in model.quantile(0.5)
        ):
            assert not np.isnan(answers(model)).any(), pool


@each_model
def test_any_arguments(blank, thoroughness):
    rng, model = random.Random(0), learn(blank.clone(), 0, 50)
    methods = [name for name in dir(model) if name[0] != "_" and name not in ("mutate", "clone")]
    methods = [name for name in methods if callable(getattr(type(model), name, None))]
    raised = 0
    for _ in range(400 * thoroughness):
        values = [rng.choice(rng.choice([NUMBERS, ODDITIES])) for _ in range(rng.randrange(4))]
        values = [rng.choice([x, x, [x, 1], {"a": x}]) for x in values]
        try:
            getattr(model, rng.choice(methods))(*values)
        except (TypeError, ValueError, NotImplementedError, OverflowError):
            raised += 1
    assert raised and model.clone()
    exercise(type(model).__new__(type(model)), 0)


def unruly_rows(rng):
    """Features of every sort that come and go, runs of one class, and a clock that slips."""
    sorts = [
        lambda y: rng.gauss(y, 1),
        lambda y: rng.random() < 0.3 + 0.1 * y,
        lambda y: rng.choice(["a", "b", "", None, f"k{y}"]),
        lambda y: f"id{rng.random()}",
        lambda y: rng.choice([1, 2, 3, None] + [0] * (rng.random() < 0.05)),
        lambda y: rng.choice([math.nan, math.inf, -2, rng.random()]),
        lambda y: rng.choice(NUMBERS),
        lambda y: 1,
    ]
    classes, words = rng.choice([1, 2, 3, 12]), rng.choice([0, 0, 5, 500])
    weights, stay = rng.choice([[1], [1, 0, 2, 0.5], [1e-50], [1e50]]), rng.choice([0, 0.9, 0.99])
    y, t = 0, 1e9
    while True:
        shown = {j: rng.choice([1, 1, 0.9, 0.3]) for j in rng.sample(range(16), rng.randrange(7))}
        for _ in range(rng.choice([5, 40, 200])):
            y = y if rng.random() < stay else rng.randrange(classes)
            x = {f"f{j}": sorts[j // 2](y) for j, share in shown.items() if rng.random() < share}
            x |= {f"w{rng.randrange(words)}": rng.choice([1, 1, 2]) for _ in range(words and 3)}
            if rng.random() < 0.02:
                x[f"f{rng.randrange(16)}"] = rng.choice(["word", 2.5, "3", True])
            t += rng.choice([1] * 200 + [0, 500, -500, 1e6])
            stamp = t if rng.random() < 0.99 else rng.choice([0, 4e9])
            yield x, (y if rng.random() < 0.98 else None), rng.choice(weights), stamp


def accepts(method, *arguments):
    """Only a value of the wrong sort for its feature may be refused."""
    try:
        method(*arguments)
    except ValueError as error:
        assert "feature" in str(error)
        return False
    return True


@pytest.mark.parametrize("kind", [sk.BayesClassifier, sk.KNNClassifier])
def test_a_classifier_depends_only_on_the_rows_that_it_took(kind, thoroughness, tmp_path):
    """One is offered every row. Its twin gets those taken, between queries, saves and merges."""
    windows = [{"window": window} for window in (1, 7, 60, "50s", None)]
    memories = [{}, {}, {"half_life": 3}, {"half_life": "10s"}, *windows]
    for seed in range(18 * thoroughness):
        rng, blank = random.Random(seed), kind(**memories[seed % len(memories)])
        plain, busy, source = blank.clone(), blank.clone(), unruly_rows(rng)
        for step in rng.choices(["save", "pickle", "batch", "ask", "merge"], k=10):
            offered = itertools.islice(source, rng.choice([1, 5, 30]))
            rows = [row for row in offered if accepts(plain.learn_one, *row)]
            if step == "save":
                sk.save(busy, tmp_path / "model.skde")
                busy = sk.load(tmp_path / "model.skde")
            elif step == "pickle":
                busy = pickle.loads(pickle.dumps(busy))
            columns = map(list, zip(*rows, strict=True))
            if not (step == "batch" and rows and accepts(busy.learn_many, *columns)):
                for row in rows:
                    if step == "ask":
                        accepts(busy.debug_one, row[0])
                    busy.learn_one(*row)
            if step == "merge":
                other = blank.clone()
                for row in itertools.islice(unruly_rows(rng), 20):
                    accepts(other.learn_one, *row)
                if accepts(busy.merge, other):
                    plain.merge(other)
            for x, *_ in rows[-1:]:
                if accepts(busy.predict_one, x):
                    found = busy.predict_proba_one(x)
                    expected = copy.deepcopy(plain).predict_proba_one(x)
                    assert found == pytest.approx(expected, abs=1e-4), seed
                    assert not found or sum(found.values()) == pytest.approx(1), seed


@contextlib.contextmanager
def interrupted_after(cpu_seconds):
    def interrupt(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def leaves(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from leaves(value)


@each_model
def test_any_loaded_state(blank, thoroughness):
    """The checksum stops damage by accident. This is what a file made on purpose could hold."""
    encoder, rng, opened = Encoder(), random.Random(0), 0
    learned = learn(blank.clone(), 0, 300)
    for i in range(40 if description_of(learned).categories else 0):
        x = {"a": i / 9, "coat": "xyz"[i % 3], f"w{i % 7}": 1 + i // 30, "b": None}
        learned.learn_one(x, learned.classes[i % 2], t=300)
    text = json.dumps(encoder.encode(learned))
    for _ in range(25 * thoroughness):
        tree, data = json.loads(text), np.frombuffer(b"".join(encoder.blobs), np.uint8).copy()
        places = list(leaves(tree))
        fields = [(part, key) for part, key in places if isinstance(part, dict)]
        part, key = rng.choice(rng.choice([places, fields, fields]))
        other_part, other_key = rng.choice(fields)
        choices = [0, 1, -1, -7, 3, 5000, 2**40, 1e300, None, copy.deepcopy(other_part[other_key])]
        part[key] = rng.choice(choices)
        if len(data) and rng.random() < 0.3:
            data[rng.choices(range(len(data)), k=50)] = rng.choice([0, 127, 255])
        try:
            model = Decoder(data.tobytes()).decode(tree)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            continue
        opened += 1
        try:
            with interrupted_after(10.0):
                exercise(model, 300)
        except KeyboardInterrupt:
            pytest.fail(f"it hangs with {key}={part[key]!r:.80}")
    assert opened


def in_threads(work, arguments):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    threads = [threading.Thread(target=work, args=(argument,)) for argument in arguments]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    sys.setswitchinterval(interval)


@each_model
def test_threads_that_share_a_model(blank, thoroughness):
    """With no lock they may raise or lose readings. Under one, they lose nothing."""
    for _ in range(thoroughness):
        model = blank.clone()
        in_threads(lambda start, model=model: exercise(model, start), range(0, 240, 40))
    shared, lock, turns = blank.clone(), threading.Lock(), iter(range(0, 600, 5))

    def take_turns(_):
        for _ in range(20):
            with lock:
                start = next(turns)
                answers(learn(shared, start, start + 5))

    in_threads(take_turns, range(6))
    assert answers(shared) == pytest.approx(answers(learn(blank.clone(), 0, 600)))


def test_threads_with_models_of_their_own_do_not_disturb_one_another():
    def work(model):
        for start in range(0, 600, 20):
            answers(learn(model, start, start + 20))

    in_threads(work, models := every_model())
    for model, alone in zip(models, every_model(), strict=True):
        assert answers(model) == pytest.approx(answers(learn(alone, 0, 600)))


def long_calls():
    xs = np.random.default_rng(0).normal(size=3_000_000)
    frame = pd.DataFrame(xs.reshape(-1, 3))
    exact, joint = sk.KDE(exact=True), sk.MultivariateKDE(window=None, bandwidth=3.0)
    exact.update_many(xs[:20_000])
    joint.update_many(frame[:50_000])
    yield lambda: sk.KNNDensity(half_life=1000).update_many(xs)
    yield lambda: exact.pdf(xs)
    yield lambda: joint.pdf(frame)
    yield lambda: sk.BayesClassifier().learn_many(frame, frame[0] > 0)
    yield lambda: sk.AnomalyDetector().learn_many(frame)


def test_ctrl_c_interrupts_long_calls():
    for call in long_calls():
        with pytest.raises(KeyboardInterrupt) as caught, interrupted_after(0.1):
            call()
        # Had the signal waited for the call to end, it would have been raised outside it.
        assert any("streamkde" in entry.name for entry in caught.traceback)
