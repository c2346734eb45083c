"""Density estimation, Bayes classifiers and alarms on streams, one reading at a time."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamkde._core.learners.distance import distance as distance
    from streamkde._display.plotting import plot as plot
    from streamkde._saving.file import ModelFileError as ModelFileError
    from streamkde._saving.file import load as load
    from streamkde._saving.file import save as save
    from streamkde.densities.categorical import Categorical as Categorical
    from streamkde.densities.ecdf import ECDF as ECDF
    from streamkde.densities.epsilon_ball import EpsilonBall as EpsilonBall
    from streamkde.densities.gaussian import Gaussian as Gaussian
    from streamkde.densities.histogram import Histogram as Histogram
    from streamkde.densities.independent import Independent as Independent
    from streamkde.densities.kde import KDE as KDE
    from streamkde.densities.knn import KNNDensity as KNNDensity
    from streamkde.densities.multivariate_epsilon_ball import (
        MultivariateEpsilonBall as MultivariateEpsilonBall,
    )
    from streamkde.densities.multivariate_gaussian import (
        MultivariateGaussian as MultivariateGaussian,
    )
    from streamkde.densities.multivariate_kde import MultivariateKDE as MultivariateKDE
    from streamkde.densities.multivariate_knn import (
        MultivariateKNNDensity as MultivariateKNNDensity,
    )
    from streamkde.densities.seasonal import Seasonal as Seasonal
    from streamkde.fitting import fit as fit
    from streamkde.models.anomaly.detector import AnomalyDetector as AnomalyDetector
    from streamkde.models.bayes.classifier import BayesClassifier as BayesClassifier
    from streamkde.models.drift.detector import DriftDetector as DriftDetector
    from streamkde.models.knn import KNNClassifier as KNNClassifier
    from streamkde.models.monitor.monitor import Monitor as Monitor

# Imported on first use: river and SciPy take half a second, which `--help` should not wait for.
_MODULES = {
    "AnomalyDetector": "models.anomaly.detector",
    "BayesClassifier": "models.bayes.classifier",
    "Categorical": "densities.categorical",
    "DriftDetector": "models.drift.detector",
    "ECDF": "densities.ecdf",
    "EpsilonBall": "densities.epsilon_ball",
    "Gaussian": "densities.gaussian",
    "Histogram": "densities.histogram",
    "Independent": "densities.independent",
    "KDE": "densities.kde",
    "KNNClassifier": "models.knn",
    "KNNDensity": "densities.knn",
    "MultivariateEpsilonBall": "densities.multivariate_epsilon_ball",
    "MultivariateGaussian": "densities.multivariate_gaussian",
    "MultivariateKDE": "densities.multivariate_kde",
    "MultivariateKNNDensity": "densities.multivariate_knn",
    "Monitor": "models.monitor.monitor",
    "ModelFileError": "_saving.file",
    "Seasonal": "densities.seasonal",
    "distance": "_core.learners.distance",
    "fit": "fitting",
    "load": "_saving.file",
    "plot": "_display.plotting",
    "save": "_saving.file",
}
__all__ = sorted(_MODULES)


def _import_on_first_use(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'streamkde' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"streamkde.{_MODULES[name]}"), name)
    return value


if not TYPE_CHECKING:
    # A type checker would take it to mean that every name exists.
    __getattr__ = _import_on_first_use


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
