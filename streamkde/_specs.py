"""Estimators from text, as on the command line or in a scenario file, and back."""

from __future__ import annotations

import ast
from typing import Any

import streamkde
from streamkde._core.learners.description import defaults_of, is_a

ALIASES = {"knn": "KNNDensity", "ball": "EpsilonBall", "bayes": "BayesClassifier"}


def _class_named(name: str) -> Any:
    classes = {known.lower(): known for known in streamkde.__all__ if known[0].isupper()}
    classes = {short: known for short, known in classes.items() if not known.endswith("Error")}
    key = name.lower().replace("-", "").replace("_", "")
    if key not in classes | ALIASES:
        raise ValueError(f"unknown estimator {name!r}: choose from {', '.join(classes.values())}")
    return getattr(streamkde, (classes | ALIASES)[key])


def _evaluate(node: ast.expr) -> Any:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        settings = {str(keyword.arg): _evaluate(keyword.value) for keyword in node.keywords}
        return _class_named(node.func.id)(*map(_evaluate, node.args), **settings)
    if isinstance(node, ast.List):
        return [_evaluate(item) for item in node.elts]
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {_evaluate(key): _evaluate(value) for key, value in pairs if key is not None}
    # A shell eats the quotes in kernel='laplace'.
    return node.id if isinstance(node, ast.Name) else ast.literal_eval(node)


def count_or_span(text: Any) -> Any:
    """A window or half-life as typed: "288" is a count and "24h" a span."""
    for kind in (int, float) if isinstance(text, str) else ():
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def with_forgetting(model: Any, window: Any = None, half_life: Any = None) -> Any:
    """A fresh copy of a density or model with whichever of these are given."""
    given = {"window": count_or_span(window), "half_life": count_or_span(half_life)}
    given = {name: value for name, value in given.items() if value is not None}
    settings = {name: getattr(model, name) for name in defaults_of(model.__class__)}
    if not is_a(model, "density") and settings.get("density") is not None:
        given = {"density": with_forgetting(model.density, **given)}
    return type(model)(**settings | given)


def build_estimator(text: str, window: Any = None, half_life: Any = None) -> Any:
    """An estimator from a name such as "kde", or a call such as "KDE(bandwidth=0.5)".

    The text is parsed, never run. Every fault in it raises `ValueError`.

    Examples
    --------
    >>> build_estimator("BayesClassifier(KNNDensity(k=15))", window="500").density.window
    500
    """
    try:
        if "(" in text:
            model = _evaluate(ast.parse(text.strip(), mode="eval").body)
        else:
            model = _class_named(text.strip())()
        if not is_a(model):
            raise TypeError("it must be a name, or a call such as KDE(bandwidth=0.5)")
        return with_forgetting(model, window, half_life)
    except (AttributeError, MemoryError, RecursionError, SyntaxError, TypeError) as error:
        raise ValueError(f"cannot make the estimator {text!r:.200}: {error}") from error
