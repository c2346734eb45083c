"""Every estimator crossed with every method, kernel, kind of forgetting and interface."""

import copy
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from river import naive_bayes, preprocessing
from sklearn import discriminant_analysis, neighbors

import streamkde as sk
from benchmarks.entrants import JOINT, UNIVARIATE, fitted, predicting, stepping, versus
from benchmarks.measure import Contest
from benchmarks.streams import KINDS, blobs, labelled, readings
from benchmarks.survey_arrays import batch_fits, queries_on, single_queries
from benchmarks.survey_steps import forgetting_batches, single_updates
from benchmarks.targets import gaussian_frames, lazy_neighbours

SIZES = [100, 10_000, 1_000_000, 10_000_000]


def whole_models(folder):
    xs, (X, y) = readings("normal", 100_000), blobs(1000, 8)
    models = [fitted(cls(), xs) for cls in UNIVARIATE] + [fitted(sk.Categorical(), xs.round(1))]
    models += [fitted(cls(), X) for cls in JOINT] + [fitted(sk.Independent(sk.KDE()), X)]
    models += [sk.BayesClassifier(), sk.KNNClassifier(), sk.AnomalyDetector(), sk.DriftDetector()]
    for model in models[-4:-2]:
        model.learn_many(pd.DataFrame(X), pd.Series(y))
    models[-2].learn_many(pd.DataFrame(X))
    for model in models:
        name, path = type(model).__name__, Path(folder, type(model).__name__)
        if "Detector" not in name:
            yield Contest(
                f"{name}: merge", lambda m=model: lambda into=copy.deepcopy(m): into.merge(m)
            )
        yield versus(f"{name}: save", lambda m=model, path=path: sk.save(m, path))
        sk.save(model, path)
        yield versus(f"{name}: load", lambda path=path: sk.load(path))


def rows_and_frames():
    X, y = blobs(12_000, 3)
    rows = np.array([dict(enumerate(row)) for row in X[:3000].tolist()])
    for make in [*JOINT, lambda: sk.Independent(sk.KDE())]:
        name = f"{type(make()).__name__}, 3 features"
        yield Contest(f"{name}: update and pdf", stepping(make, "pdf", rows), steps=len(rows))
        yield versus(f"{name}: sample", lambda d=fitted(make(), X): d.sample(500), steps=500)
    for n in (100, 10_000):
        for library in (pd, pl):
            yield from gaussian_frames(n, library)
    yield from gaussian_frames(1_000_000, pl)
    for n in (1000, 100_000):
        X, y = blobs(n + 10_000, 3)
        X, y, queries = X[:n], y[:n], X[n:]
        for name, make, peer_name, peer, tolerance in [
            (
                "KNNClassifier",
                lambda: sk.KNNClassifier(window=None, scale=False),
                "KNeighborsClassifier",
                neighbors.KNeighborsClassifier,
                0.02,
            ),
            (
                "BayesClassifier(MultivariateGaussian())",
                lambda: sk.BayesClassifier(sk.MultivariateGaussian()),
                "QDA",
                discriminant_analysis.QuadraticDiscriminantAnalysis,
                0.01,
            ),
        ]:

            def ours(make=make, X=pd.DataFrame(X), y=pd.Series(y), queries=pd.DataFrame(queries)):
                model = make()
                model.learn_many(X, y)
                return model.predict_proba_many(queries)

            yield versus(
                f"{name}: learn_many of {n:,} rows of 3, predict 10,000",
                ours,
                f"scikit-learn {peer_name}",
                lambda peer=peer, X=X, y=y, q=queries: peer().fit(X, y).predict_proba(q),
                tolerance=tolerance,
            )
    stream = labelled("Phishing")
    for name, make, peer_name, peer in [
        (
            "BayesClassifier(Gaussian())",
            lambda: sk.BayesClassifier(sk.Gaussian()),
            "GaussianNB",
            naive_bayes.GaussianNB,
        ),
        ("KNNClassifier()", sk.KNNClassifier, "KNNClassifier", lazy_neighbours),
    ]:
        yield Contest(
            f"{name} after StandardScaler, Phishing: predict and learn",
            predicting(lambda make=make: preprocessing.StandardScaler() | make(), stream),
            f"river {peer_name}",
            predicting(lambda peer=peer: preprocessing.StandardScaler() | peer(), stream),
            len(stream),
            tolerance=0.05,
        )


def contests():
    for n in SIZES:
        yield from batch_fits("normal", n)
    for kind in KINDS[2:]:
        yield from batch_fits(kind, 1_000_000)
    for n in (100, 1_000_000):
        yield from queries_on(n)
    for group in (single_queries, single_updates, forgetting_batches, rows_and_frames):
        yield from group()
    with tempfile.TemporaryDirectory() as folder:
        yield from whole_models(folder)
