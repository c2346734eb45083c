"""The loops that are timed."""

import numpy as np

import streamkde as sk
from benchmarks.measure import Contest

UNIVARIATE = [sk.Gaussian, sk.Histogram, sk.EpsilonBall, sk.KNNDensity, sk.ECDF, sk.KDE]
JOINT = [
    sk.MultivariateGaussian,
    sk.MultivariateKDE,
    sk.MultivariateEpsilonBall,
    sk.MultivariateKNNDensity,
]
LAST = 50


def fitted(estimator, xs):
    estimator.update_many(xs)
    return estimator


def at_once(work):
    """An entrant with nothing to set up."""
    return lambda: work


def versus(name, ours, peer_name="", peer=None, **settings):
    return Contest(name, at_once(ours), peer_name, peer and at_once(peer), **settings)


class Later:
    """An answer that is worked out after the clock has stopped, and what it comes from."""

    def __init__(self, compute, source=None):
        self.compute, self.source = compute, source

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.compute(), dtype)


def stepping(make, query, xs, times=None):
    """One update and one query for each reading. The answer is that of the last queries, again."""
    xs = xs.tolist() if isinstance(xs, np.ndarray) else xs

    def set_up():
        estimator = make()
        update, ask = estimator.update, getattr(estimator, query) if query else estimator
        answer = Later(lambda: [ask(x) for x in xs[-LAST:]], estimator)

        def work():
            for x in xs:
                update(x)
                ask(x)
            return answer

        def timed_work():
            for x, t in zip(xs, times, strict=True):
                update(x, t=t)
                ask(x)
            return answer

        return work if times is None else timed_work

    return set_up


def predicting(make, rows):
    """Predict, then learn. The answer is the last posteriors, and its source is all of them."""
    labels = sorted({y for _, y in rows})

    def set_up():
        model, posteriors = make(), []

        def work():
            for x, y in rows:
                posteriors.append(model.predict_proba_one(x))
                model.learn_one(x, y)
            return Later(lambda: [[p[y] for y in labels] for p in posteriors[-LAST:]], posteriors)

        return work

    return set_up
