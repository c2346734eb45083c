"""Contests of classifiers: on frames beside scikit-learn, and row by row beside river."""

import numpy as np
import pandas as pd
from river import naive_bayes, neighbors
from scipy import spatial, stats
from sklearn.datasets import load_breast_cancer
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import streamkde as sk
from benchmarks import checks, floors
from benchmarks.entrants import LAST, Later, predicting, versus
from benchmarks.measure import Contest, Row
from benchmarks.streams import as_dicts, blobs


def gaussian_bayes():
    return sk.BayesClassifier(sk.Gaussian())


def lazy_neighbours():
    return neighbors.KNNClassifier(engine=neighbors.LazySearch(window_size=1000))


def _by_class(frame):
    return np.column_stack([frame[column] for column in sorted(frame.columns)])


def _unbiased(peer):
    """scikit-learn divides by n, and ours by n - 1."""
    peer.var_ = peer.var_ * (peer.class_count_ / (peer.class_count_ - 1))[:, None]
    return peer


def gaussian_frame(name, n, library, method):
    """The peer is given arrays, which suit it best."""
    X, y = blobs(n, 8)
    frame, labels = library.DataFrame({f"x{j}": X[:, j] for j in range(8)}), library.Series(y)
    first = {f"x{j}": X[0, j] for j in range(8)}

    def learn():
        model = gaussian_bayes()
        model.learn_many(frame, labels)
        model.predict_proba_one(first)  # so that nothing is left for the first query to do
        return model

    def fit():
        return GaussianNB(var_smoothing=0).fit(X, y)

    if method == "learn_many":
        return versus(
            name,
            learn,
            "scikit-learn GaussianNB",
            fit,
            check=lambda ours, theirs: checks.agree(
                _by_class(ours.predict_proba_many(frame[:99])),
                _unbiased(theirs).predict_proba(X[:99]),
            ),
            floor=floors.unpacking(frame, labels),
        )
    model, peer, answer = learn(), _unbiased(fit()), np.zeros((n, 3))
    return versus(
        name,
        lambda: Later(lambda found=model.predict_proba_many(frame): _by_class(found)),
        "scikit-learn GaussianNB",
        lambda: peer.predict_proba(X),
        floor=floors.unpacking(frame, answer=lambda: library.DataFrame(answer)),
    )


def gaussian_frames(n, library):
    name = f"BayesClassifier(Gaussian()), {library.__name__}, {n:,} rows of 8"
    for method in ("learn_many", "predict_proba_many"):
        yield Row(f"{name}: {method}", gaussian_frame, n, library, method)


def learn_and_predict(name, n, asked, by_neighbours):
    X, y = blobs(n + asked, 3)
    X, y, queries = X[:n], y[:n], X[n:]
    frames = pd.DataFrame(X), pd.Series(y), pd.DataFrame(queries)
    peer = KNeighborsClassifier if by_neighbours else QuadraticDiscriminantAnalysis

    def ours():
        if by_neighbours:
            model = sk.KNNClassifier(window=None, scale=False)
        else:
            model = sk.BayesClassifier(sk.MultivariateGaussian())
        model.learn_many(*frames[:2])
        return model.predict_proba_many(frames[2])

    def check(ours, theirs):
        if by_neighbours:
            # Ours spreads a tenth of a vote over the classes.
            checks.agree(_by_class(ours), (5 * theirs + 0.1 / 3) / 5.1)
        else:
            parts = [X[y == label] for label in range(3)]
            laws = [stats.multivariate_normal(part.mean(axis=0), np.cov(part.T)) for part in parts]
            joint = np.column_stack([law.pdf(queries) for law in laws]) * np.bincount(y)
            checks.agree(_by_class(ours), joint / joint.sum(axis=1, keepdims=True), 1e-6)
            # Dividing a class's covariance by one row fewer moves the log odds by 3 / n of them.
            checks.agree(_by_class(ours), theirs, 5 / n)

    def by_tree():
        return spatial.cKDTree(X, balanced_tree=False, compact_nodes=False).query(queries, 5)

    answer = np.zeros((asked, 3))
    floor = floors.unpacking(*frames, answer=lambda: pd.DataFrame(answer))
    return versus(
        name,
        ours,
        f"scikit-learn {'KNeighborsClassifier' if by_neighbours else 'QDA'}",
        lambda: peer().fit(X, y).predict_proba(queries),
        check=check,
        floor=floors.floor("the neighbours, by SciPy's tree", by_tree) if by_neighbours else floor,
    )


def joint_frames(n, asked):
    for label in ("KNNClassifier", "BayesClassifier(MultivariateGaussian())"):
        name = f"{label}: learn_many of {n:,} rows of 3, predict {asked:,}"
        yield Row(name, learn_and_predict, n, asked, label == "KNNClassifier")


def accuracy(posteriors, rows):
    return np.mean(
        [max(p, key=p.get) == y for p, (_, y) in zip(posteriors, rows, strict=True) if p]
    )


def progressive(name, rows, make, peer_name, peer, stated=None, target=2):
    """Ours must reach the accuracy that is `stated` for it, and otherwise the peer's."""

    def check(ours, theirs):
        least = stated or accuracy(theirs.source, rows)
        checks.is_as_accurate(accuracy(ours.source, rows), least, len(rows))
        checks.agree(np.asarray(ours).sum(axis=1), np.ones(LAST))

    ours, theirs = predicting(make, rows), predicting(peer, rows)
    return Contest(name, ours, f"river {peer_name}", theirs, len(rows), target=target, check=check)


def on_breast_cancer(name, target):
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    rows = list(zip(X.to_dict("records"), y.tolist(), strict=True))
    peer = "GaussianNB", naive_bayes.GaussianNB
    return progressive(name, rows, gaussian_bayes, *peer, target=target)


def wide_gaussian_bayes(name, features, classes, target, n=3000):
    X, y = blobs(n, features, classes)
    # Close classes, or every posterior would be 0 or 1 and check nothing.
    rows = list(zip(as_dicts(X - 0.8 * y[:, None]), y.tolist(), strict=True))
    return Contest(
        name,
        predicting(gaussian_bayes, rows),
        "river GaussianNB",
        predicting(naive_bayes.GaussianNB, rows),
        n,
        target=target,
        # Its variances are over n and ours over n - 1, which moves a log odds of a few by a
        # share of classes / n.
        tolerance=2 * classes / n,
    )
