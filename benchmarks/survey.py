"""Every estimator crossed with every method, kernel, kind of forgetting and interface."""

import copy
import functools
from itertools import chain

import pandas as pd
import polars as pl
from river import naive_bayes, preprocessing

import streamkde as sk
from benchmarks import arrays, checks, classifiers
from benchmarks.entrants import JOINT, UNIVARIATE, fitted, versus
from benchmarks.measure import Contest, Row
from benchmarks.streams import blobs, labelled, readings, scratch
from benchmarks.survey_arrays import fits, queries, shapes
from benchmarks.survey_outputs import outputs
from benchmarks.survey_rows import several_variables
from benchmarks.survey_steps import single_updates
from benchmarks.survey_watch import monitoring

CLASSIFIERS = [sk.BayesClassifier, sk.KNNClassifier]
DETECTORS = [sk.AnomalyDetector, sk.DriftDetector, sk.Monitor]


@functools.cache
def trained(cls):
    """A model, and a first question for it, which does any work that it has put off."""
    xs, (X, y) = readings("normal", 100_000), blobs(1000, 8)
    row = dict(enumerate(X[0].tolist()))
    if cls is sk.Categorical:
        return fitted(cls(), xs.round(1)), lambda model: model.pdf(0.5)
    if cls in UNIVARIATE:
        return fitted(cls(), xs), lambda model: model.cdf(0.5)
    if cls in (*JOINT, sk.Independent):
        return fitted(cls() if cls in JOINT else cls(sk.KDE()), X), lambda model: model.pdf(row)
    model = cls()
    if cls in CLASSIFIERS:
        model.learn_many(pd.DataFrame(X), pd.Series(y))
        return model, lambda model: model.predict_proba_one(row)[y[0]]
    if cls is sk.DriftDetector:
        for x in xs[:1000].tolist():
            model.update(x)
        return model, lambda model: not model.drift_detected
    model.learn_many(pd.DataFrame(X))
    return model, lambda model: model.score_one(row | {0: 9.0})


def merging(name, cls):
    model, ask = trained(cls)

    def set_up():
        into = copy.deepcopy(model)
        return lambda: (into.merge(model), ask(into), into)[2]

    def check(merged, _):
        if cls not in CLASSIFIERS:  # their windows are full already
            checks.agree(merged.n_samples, 2 * model.n_samples)

    return Contest(name, set_up, check=check)


def storing(name, cls, loads):
    (model, ask), path = trained(cls), scratch() / cls.__name__
    sk.save(model, path)

    def load():
        return ask(sk.load(path))

    def check(answer, _):
        checks.agree(answer if loads else load(), ask(model))

    return versus(name, load if loads else lambda: sk.save(model, path), check=check)


def whole_models():
    for cls in [*UNIVARIATE, sk.Categorical, *JOINT, sk.Independent, *CLASSIFIERS, *DETECTORS]:
        if cls not in DETECTORS:
            yield Row(f"{cls.__name__}: merge", merging, cls)
        yield Row(f"{cls.__name__}: save", storing, cls, loads=False)
        yield Row(f"{cls.__name__}: load", storing, cls, loads=True)


def after_a_scaler(name, make, peer_name, peer):
    def scaled(make):
        return lambda: preprocessing.StandardScaler() | make()

    return classifiers.progressive(
        name, labelled("Phishing"), scaled(make), peer_name, scaled(peer)
    )


def models():
    yield from classifiers.gaussian_frames(1_000_000, pl)
    for n in (1000, 100_000):
        yield from classifiers.joint_frames(n, 10_000)
    for label, *entrants in [
        (
            "BayesClassifier(Gaussian())",
            classifiers.gaussian_bayes,
            "GaussianNB",
            naive_bayes.GaussianNB,
        ),
        ("KNNClassifier()", sk.KNNClassifier, "KNNClassifier", classifiers.lazy_neighbours),
    ]:
        name = f"{label} after StandardScaler, Phishing: predict and learn"
        yield Row(name, after_a_scaler, *entrants)


def contests():
    """A row that `arrays` has too keeps its target from there."""
    groups = [arrays.contests, fits, queries, shapes, single_updates, several_variables, models]
    rows = {}
    for row in chain.from_iterable(
        group() for group in [*groups, whole_models, monitoring, outputs]
    ):
        rows.setdefault(row.name, row)
    return rows.values()
