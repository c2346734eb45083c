"""The default classifier beside the best of river's six on each stream."""

import math
import time

import numpy as np
from river import (
    ensemble,
    feature_extraction,
    forest,
    linear_model,
    naive_bayes,
    neighbors,
    preprocessing,
    tree,
)

import streamkde as sk
from benchmarks import labelled_streams
from benchmarks.measure import figure, print_table


def peers(classes):
    scaler = preprocessing.StandardScaler
    linear = linear_model.LogisticRegression if classes == 2 else linear_model.SoftmaxRegression
    return {
        "ARF": forest.ARFClassifier(seed=0),
        "SRP": ensemble.SRPClassifier(seed=0),
        "AMF": forest.AMFClassifier(seed=0),
        "adaptive tree": tree.HoeffdingAdaptiveTreeClassifier(seed=0),
        "logistic": scaler() | linear(),
        "k-NN": scaler() | neighbors.KNNClassifier(engine=neighbors.LazySearch(window_size=1000)),
    }


def progressive(model, rows):
    """Accuracy, log loss over the rows whose class had been seen, and seconds."""
    posteriors, start = [], time.perf_counter()
    for x, y in rows:
        posteriors.append(model.predict_proba_one(x))
        model.learn_one(x, y)
    seconds = time.perf_counter() - start
    right, losses, seen = [], [], set()
    for posterior, (_, y) in zip(posteriors, rows, strict=True):
        if posterior:
            right.append(max(posterior, key=posterior.get) == y)
        if y in seen:
            losses.append(-math.log(max(posterior.get(y, 0), 1e-15)))
        seen.add(y)
    return np.mean(right), np.mean(losses), seconds


def contest(rows):
    labels = sorted({y for _, y in rows})
    if len(labels) == 2:
        # River's logistic regression needs truth values.
        rows = [(x, y == labels[1]) for x, y in rows]
    theirs = {name: progressive(model, rows) for name, model in peers(len(labels)).items()}
    best = max(theirs, key=lambda name: theirs[name][0])
    accuracy, loss, seconds = progressive(sk.BayesClassifier(), rows)
    windowed = progressive(sk.BayesClassifier(window=1000), rows)[2]
    least_loss, forest_seconds = min(each[1] for each in theirs.values()), theirs["ARF"][2]
    speeds = forest_seconds / seconds, forest_seconds / windowed
    return best, [accuracy, theirs[best][0], loss, least_loss, *speeds]


def cells(name, best, figures):
    ours, theirs, loss, least, *speeds = figures
    scores = f"{ours:.1%}", f"{theirs:.1%} {best}".strip(), f"{loss:.3f}", f"{least:.3f}"
    return name, *scores, *map(figure, speeds)


def stream_rows():
    found = []
    for name, make in labelled_streams.STREAMS.items():
        best, figures = contest(make())
        found.append(figures)
        yield cells(name, best, figures)
    yield cells(f"**mean of {len(found)}**", "", np.mean(found, axis=0))


def text_rows():
    def row(name, rows, peer_name, peer, peer_rows):
        ours, theirs = progressive(sk.BayesClassifier(), rows), progressive(peer, peer_rows)
        return name, "{:.1%}, {:.3f}".format(*ours), peer_name, "{:.1%}, {:.3f}".format(*theirs)

    tables = {"Titanic": labelled_streams.titanic, "German credit": labelled_streams.german}
    for name, make in tables.items() if labelled_streams.DATA else ():
        encoded = labelled_streams.one_hot(make())
        yield row(f"{name}, raw", make(), "itself, one-hot", sk.BayesClassifier(), encoded)
    for n, words, classes in [(3000, 5000, 2), (15_000, 50_000, 2), (4000, 20_000, 8)]:
        count = feature_extraction.BagOfWords().transform_one
        rows = [(count(text), y) for text, y in labelled_streams.documents(n, words, classes)]
        name = f"{n:,} made-up texts, {words:,} words, {classes} classes"
        yield row(name, rows, "MultinomialNB", naive_bayes.MultinomialNB(), rows)


def main():
    header = ["stream", "accuracy", "river's best", "log loss", "river's best"]
    print_table([*header, "times ARF's speed", "with `window=1000`"], stream_rows())
    print_table(["stream", "ours", "peer", "peer's"], text_rows())
