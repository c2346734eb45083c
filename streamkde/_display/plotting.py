"""Pictures of densities and classifiers, with Matplotlib."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from streamkde._core.base.hints import Range
from streamkde._core.base.inputs import checked_range
from streamkde._core.learners.description import is_a
from streamkde._display.curves import (
    curve,
    density_of,
    extent,
    has_readings,
    is_classifier,
    is_joint,
    is_steps,
    leaves,
    marginals,
    title,
)
from streamkde._display.terminal import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

GRID = 150
MOST_IN_LEGEND = 20
MOST_PANELS = 24
# The share of the probability on the grid that each contour encloses.
ENCLOSED = (0.99, 0.95, 0.8, 0.5, 0.2)


def plot(models: Any, ax: Axes | None = None, *, over: Any = None, **style: Any) -> Axes:
    """Draw a model, or a list or dict of them, and return the axes.

    A density of one number is a curve, an `ECDF` its cdf and a `Categorical` bars. A density of
    rows is contours over two features, enclosing 20, 50, 80, 95 and 99% of what is in view, or a
    curve over one. A classifier, or a pipeline that ends in one, is decision regions over two
    features, or each class's probability over one. A dict's keys make the legend.

    Parameters
    ----------
    ax
        The axes to draw on. By default, pyplot's current ones.
    over
        For a density of one number, `(low, high)`. For a model of rows, one or two features: a
        list of names, or a dict of `(low, high)` by name. The others are left out of the query.
        A pipeline without ranges takes those of what is on the axes already.
    style
        For Matplotlib, such as `color`, `linestyle` or `label`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import streamkde as sk
    >>> models = {"KDE": sk.KDE(), "Gaussian": sk.Gaussian()}
    >>> for model in models.values():
    ...     model.update_many([1.0, 1.2, 1.3, 4.0, 4.1, 4.4])
    >>> figure = Figure()
    >>> ax = sk.plot(models, figure.add_subplot())
    >>> [line.get_label() for line in ax.lines]
    ['KDE', 'Gaussian']
    >>> figure.savefig("densities.png")
    """
    if ax is None:
        ax = _matplotlib("pyplot").gca()
    if isinstance(models, list | tuple):
        named = [(type(model).__name__, model) for _, model in leaves(models)]
    else:
        named = [(title(path), model) for path, model in leaves(models)]
    named = [(name, density_of(model)) for name, model in named]
    for _, model in named:
        if not is_a(model, "density") and not is_classifier(model):
            raise TypeError(f"cannot plot a {type(model).__name__}: give a density or a classifier")
    named = [(name, model) for name, model in named if has_readings(model) or not is_a(model)]
    if not named:
        raise ValueError("there is nothing to plot: no reading is remembered")
    ranges = _ranges([model for _, model in named], over, ax)
    for name, model in named:
        own = {"label": _literal(name)} | style if name else style
        if is_classifier(model):
            _draw_classifier(model, ax, ranges, style)
        elif is_a(model, takes="category"):
            _draw_bars(model, ax, own)
        elif len(ranges) == 2:
            _draw_contours(model, ax, ranges, own)
        else:
            ((feature, ends),) = ranges.items()
            _draw_curve(marginals(model)[feature] if is_joint(model) else model, ax, ends, own)
    for feature, set_label in zip(ranges, (ax.set_xlabel, ax.set_ylabel), strict=False):
        if feature is not None:
            set_label(_literal(feature))
    if 0 < len(ax.get_legend_handles_labels()[0]) <= MOST_IN_LEGEND:
        ax.legend()
    return ax


def new_figure(models: Any) -> Figure:
    """A panel for each model, since the columns of a log seldom share their units."""
    panels = []
    for path, model in leaves(models):
        density = density_of(model)
        if has_readings(density):
            features = list(marginals(density)) if is_joint(density) else []
            views = [[feature] for feature in features] if len(features) > 2 else [None]
            panels += [(path, density, over) for over in views]
    if not 0 < len(panels) <= MOST_PANELS:
        raise ValueError(
            f"a picture holds 1 to {MOST_PANELS} panels, and there are {len(panels):,}"
            + ": pick models with --column or --key, or features with sk.plot" * bool(panels)
        )
    across = min(len(panels), 3)
    down = -(-len(panels) // across)
    figure: Figure = _matplotlib("figure").Figure((4.5 * across, 3 * down), layout="constrained")
    for place, (path, density, over) in enumerate(panels, 1):
        ax = plot(density, figure.add_subplot(down, across, place), over=over)
        ax.set_title(_literal(title(path)))
    return figure


def _matplotlib(module: str) -> Any:
    try:
        return importlib.import_module(f"matplotlib.{module}")
    except ModuleNotFoundError as error:
        message = 'pictures need Matplotlib: in the checkout, run pip install ".[plot]"'
        raise ImportError(message) from error


def _literal(name: Any) -> str:
    """Matplotlib reads $...$ as mathematics, and hides a label that starts with _."""
    text = printable(name).replace("$", r"\$")
    return " " + text if text.startswith("_") else text


def _covering(densities: list[Any]) -> Range:
    lows, highs = zip(*map(extent, densities), strict=True)
    return min(lows), max(highs)


def _ranges(models: list[Any], over: Any, ax: Axes) -> dict[Any, Range]:
    """The range of each feature to draw, or under None that of a bare number."""
    bare = [model for model in models if not is_joint(model) and not is_classifier(model)]
    if bare:
        numeric = [model for model in bare if not is_a(model, takes="category")]
        if len(bare) < len(models) or 0 < len(numeric) < len(bare):
            raise TypeError("models of numbers, of categories and of rows need axes of their own")
        return (
            {None: checked_range(over) if over is not None else _covering(numeric)}
            if numeric
            else {}
        )
    known = [marginals(model) for model in models if is_joint(model)]
    if over is None:
        over = list(known[0]) if known else []
    features = [over] if isinstance(over, str) else list(over)
    if len(features) not in (1, 2):
        raise ValueError(f"over= must name one or two features, not {features}")
    for names in known:
        if unknown := [feature for feature in features if feature not in names]:
            raise ValueError(f"no numeric feature {unknown[0]!r}; there are {list(names)}")
    if isinstance(over, Mapping):
        return {feature: checked_range(ends) for feature, ends in over.items()}
    if known:
        return {feature: _covering([names[feature] for names in known]) for feature in features}
    if not ax.has_data():
        raise ValueError(
            "give over={feature: (low, high), ...}, or draw the rows on the axes first"
        )
    return dict(zip(features, (ax.get_xlim(), ax.get_ylim()), strict=False))


def _draw_curve(density: Any, ax: Axes, ends: Range, style: dict[str, Any]) -> None:
    ax.plot(*curve(density, *ends), **style)[0].sticky_edges.y.append(0)
    if not ax.get_ylabel():
        ax.set_ylabel("probability" if is_steps(density) else "density")


def _draw_bars(model: Any, ax: Axes, style: dict[str, Any]) -> None:
    shares = model.probabilities
    bars: dict[str, Any] = {"alpha": 0.6} | style
    ax.bar(list(map(_literal, shares)), list(shares.values()), **bars)
    ax.set_ylabel("probability")


def _mesh(ranges: dict[Any, Range]) -> dict[Any, Any]:
    lines = np.meshgrid(*(np.linspace(*ends, GRID) for ends in ranges.values()))
    return dict(zip(ranges, lines, strict=True))


def _draw_contours(density: Any, ax: Axes, ranges: dict[Any, Range], style: dict[str, Any]) -> None:
    xs, ys, height = density.grid(ranges, GRID)
    descending = np.sort(height[np.isfinite(height)])[::-1]
    enclosed = np.cumsum(descending)
    levels = np.unique(descending[np.searchsorted(enclosed, enclosed[-1] * np.array(ENCLOSED))])
    # An empty line takes the next colour, and stands for the contours in the legend.
    (line,) = ax.plot([], [], **style)
    ax.contour(
        xs,
        ys,
        height.T,
        levels=levels,
        colors=[line.get_color()],
        linestyles=[line.get_linestyle()],
        linewidths=np.linspace(0.4, 1.0, len(levels)) * line.get_linewidth(),
        alpha=line.get_alpha(),
    )


def _draw_classifier(model: Any, ax: Axes, ranges: dict[Any, Range], style: dict[str, Any]) -> None:
    mesh = _mesh(ranges)
    rows = zip(*(places.ravel().tolist() for places in mesh.values()), strict=True)
    answers = [model.predict_proba_one(dict(zip(mesh, row, strict=True))) for row in rows]
    if not answers[0]:
        raise ValueError("there is nothing to plot: the classifier has learned no class")
    posteriors = np.array([[answer[label] for answer in answers] for label in answers[0]])
    for rank, label in enumerate(answers[0]):
        own: dict[str, Any] = {"color": f"C{rank}", "label": _literal(label)} | style
        if len(mesh) == 1:
            ax.plot(*mesh.values(), posteriors[rank], **own)
            ax.set_ylabel("probability")
            continue
        rivals = np.delete(posteriors, rank, axis=0).max(axis=0, initial=0.0)
        lead = (posteriors[rank] - rivals).reshape(GRID, GRID)
        own = {"alpha": 0.25, "linewidth": 0} | own
        (patch,) = ax.fill([], [], **own)
        ax.contourf(*mesh.values(), lead, levels=[0, 2], colors=[patch.get_facecolor()], zorder=0)
