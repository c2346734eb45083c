"""Every public estimator, found by its base class, so that a new one gets the common tests."""

import pickle

import numpy as np

import streamkde as sk
from streamkde.densities.multivariate import Multivariate
from streamkde.densities.univariate import Univariate

CLASSES = [getattr(sk, name) for name in sk.__all__ if name[0].isupper()]
UNIVARIATE = [cls for cls in CLASSES if issubclass(cls, Univariate)]
DENSITIES = [cls for cls in UNIVARIATE if cls is not sk.ECDF]
JOINT = [cls for cls in CLASSES if issubclass(cls, Multivariate) and cls is not sk.Independent]
KERNELS = [
    "gaussian",
    "laplace",
    "rectangular",
    "triangular",
    "epanechnikov",
    "biweight",
    "triweight",
    "cosine",
]

FORGETTING = [
    {},
    {"window": 40},
    {"window": "60s"},
    {"half_life": 25},
    {"half_life": "30s"},
    {"window": 40, "half_life": "30s"},
]


def classifiers(**forgetting):
    return [
        sk.BayesClassifier(**forgetting),
        sk.KNNClassifier(**forgetting),
        *(sk.BayesClassifier(cls(**forgetting)) for cls in DENSITIES + JOINT),
    ]


def name_of(value):
    """A short test id."""
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, dict):
        return ",".join(f"{key}={item}" for key, item in value.items()) or "plain"
    if hasattr(value, "clone"):
        inner = getattr(value, "density", None)
        return type(value).__name__ + ("" if inner is None else f"({type(inner).__name__})")
    return None


def fed(estimator, readings, **more):
    for x in readings:
        estimator.update(x, **more)
    return estimator


def taught(model, rows):
    for x, y in rows:
        model.learn_one(x, y)
    return model


def as_rows(array, names="abcdefghij"):
    return [dict(zip(names, row, strict=False)) for row in np.asarray(array).tolist()]


def pickled(model):
    return pickle.loads(pickle.dumps(model))
