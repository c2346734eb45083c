"""Bayes' rule over any density."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from river import base

from streamkde._core.base.hints import Features
from streamkde._core.base.inputs import number
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.classifier import Classifier
from streamkde._core.learners.description import Traits
from streamkde.densities.independent import Density, default_window, parts_of
from streamkde.models.bayes.tuned import MEMORIES, TunedDensities


def _checked_priors(priors: Any) -> Any:
    if priors is None or (isinstance(priors, str) and priors == "uniform"):
        return priors
    if not isinstance(priors, Mapping):
        raise ValueError(f'priors must be None, "uniform" or a dict by class, not {priors!r}')
    checked = {label: number(prior, f"the prior of {label!r}") for label, prior in priors.items()}
    if not all(0 <= prior < float("inf") for prior in checked.values()) or not any(
        checked.values()
    ):
        raise ValueError(f"priors must be 0 or more, and not all 0: {priors!r}")
    return checked


class BayesClassifier(Classifier, base.Classifier):  # type: ignore[misc]
    """A classifier by Bayes' rule: each class's prior, times its density at the row.

    Parameters
    ----------
    density
        The density to copy for each class; one of a single variable is taken for each feature
        apart, as in naive Bayes. Its forgetting applies to the whole stream, priors included.
        The default needs no scaler or encoder. It takes numbers, text and sparse counts, and
        tunes its memory, its bandwidth and each feature's weight by their past log loss.
    priors
        None for the classes' shares, "uniform" for maximum likelihood, or a dict by class.
    window
        For the default density: the number of rows or the span to remember. "auto" tries
        memories from 16 to 4,096 rows.
    half_life
        For the default density: halve a row's weight after so many more, or after a span. The
        window is then 1,000 rows, unless one is given.

    Examples
    --------
    >>> import streamkde as sk
    >>> model = sk.BayesClassifier(sk.Gaussian())
    >>> for kg, animal in [(3.5, "cat"), (4.5, "cat"), (12, "dog"), (30, "dog")]:
    ...     model.learn_one({"kg": kg}, animal)
    >>> model.predict_one({"kg": 5})
    'cat'
    >>> print(model.debug_one({"kg": 5}))
    class   prior  log evidence  posterior
    cat    0.5000       -1.5724     0.9359
    dog    0.5000       -4.2529     0.0641
    """

    _traits = Traits("classifier", "row", categories=True)

    def __init__(
        self,
        density: Density | None = None,
        priors: Mapping[Any, float] | str | None = None,
        *,
        window: Window = "auto",
        half_life: HalfLife = None,
    ) -> None:
        self._priors = _checked_priors(priors)
        if density is None:
            tunes_memory = isinstance(window, str) and window == "auto" and half_life is None
            self._rows = TunedDensities(tunes_memory)
            self._remember(max(MEMORIES) if tunes_memory else default_window(window), half_life)
        else:
            self._rows, forgetting = parts_of(density, window, half_life)
            self._remember(**forgetting)
        self._reset_caches()
        self.density = density
        self.priors = priors
        self.window = window
        self.half_life = half_life

    def _particulars(self) -> dict[str, Any]:
        # The default density scores each row against those before it, in whichever stream.
        tuned = self.density is None
        return super()._particulars() | {"mergeable": not tuned, "categories": tuned}

    @property
    def current_memory(self) -> int | None:
        """For the default density: how many rows back the best of its kernel estimates looks."""
        return self._rows.memory_in_use() if isinstance(self._rows, TunedDensities) else None

    @property
    def feature_weights(self) -> dict[Any, float]:
        """For the default density: each feature's weight in the distance, with a mean of 1.

        Sparse counts, such as of words, share one weight, under the name None.
        """
        return self._rows.weights_in_use() if isinstance(self._rows, TunedDensities) else {}

    def debug_one(self, x: Features) -> str:
        """A table of each class's prior, log evidence and posterior at the row `x`.

        For the default density, the memory and the feature weights in use follow.
        """
        table = super().debug_one(x)
        if self.density is not None:
            return table
        weights = sorted(self.feature_weights.items(), key=lambda item: -item[1])
        rows = [("sparse counts" if name is None else str(name), f"{w:.3f}") for name, w in weights]
        width = max(len(name) for name, _ in [("feature", ""), *rows])
        lines = [f"{name:<{width}}  {w:>6}" for name, w in [("feature", "weight"), *rows]]
        return "\n".join([table, "", f"memory: {self.current_memory:,} rows", *lines])
