"""A density as a notebook shows it: its `repr`, and a small drawing that needs no Matplotlib.

Styles are attributes, since a notebook may strip a style sheet or apply it to the whole page.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamkde._core.learners.description import is_a
from streamkde._display.charts import LETTER, linear_ticks
from streamkde._display.curves import (
    constant_of,
    curve,
    density_of,
    extent,
    has_readings,
    is_joint,
    is_steps,
    marginals,
    point_masses,
)
from streamkde._display.pages import text

# In pixels. The drawing lies between TOP and BASE, under its title and over its axis.
WIDTH, HEIGHT, MARGIN, TOP, BASE = 340, 140, 24, 30, 118
INK = "#3b82d9"  # legible on light and dark themes
MOST_PANELS, MOST_BARS, MOST_MASSES = 6, 10, 3


def as_html(model: Any) -> str:
    """What `_repr_html_` gives."""
    panels = "".join(_panels(density_of(model))) if has_readings(model) else ""
    call = f'<pre style="white-space:pre-wrap">{text(repr(model))}</pre>'
    # These classes keep MathJax from reading $...$ in a name as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{call}{panels}</div>'


def _panels(density: Any) -> Iterator[str]:
    if is_a(density, takes="category"):
        yield _bars(density.probabilities)
    elif is_joint(density):
        features, means, variances = marginals(density), density.mean, density.var
        for name in list(features)[:MOST_PANELS]:
            if variances.get(name) == 0:
                yield _constant(means[name], f"{name}: ")
            else:
                yield _curve(features[name], str(name))
        if len(features) > MOST_PANELS:
            yield f"<div>and {len(features) - MOST_PANELS:,} more features</div>"
    elif (constant := constant_of(density)) is not None:
        yield _constant(constant)
    else:
        yield _curve(density, "cdf" if is_steps(density) else "density")


def _constant(value: float, prefix: str = "") -> str:
    return f"<div>{text(prefix)}always {value:.15g}</div>"


def _curve(density: Any, title: str) -> str:
    low, high = extent(density)
    x, y = curve(density, low, high)
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]

    def across(values: Any) -> Any:
        return np.interp(values, (low, high), (MARGIN, WIDTH - MARGIN)).round(1)

    # A point mass has no density. Stems and curve are as tall as their shares of the probability.
    masses = point_masses(density)
    rest = max(1.0 - sum(masses.values()), 0.0)
    per_share = (BASE - TOP) / max([rest, *masses.values()])
    down = BASE - (y / (y.max(initial=0.0) or 1.0) * rest * per_share).round(1)
    points = " ".join(dict.fromkeys(f"{a:g},{b:g}" for a, b in zip(across(x), down, strict=True)))
    parts = [
        _label(MARGIN, 12, _clipped(title, 40), "start"),
        f'<polygon points="{MARGIN},{BASE} {points} {WIDTH - MARGIN},{BASE}" fill="{INK}" '
        'opacity=".2"/>',
        f'<polyline points="{points}" fill="none" stroke="{INK}" stroke-width="1.5"/>',
        _stroke(f"M{MARGIN} {BASE}H{WIDTH - MARGIN}"),
    ]
    ticks = linear_ticks(low, high)
    longest = LETTER * max(len(name) for _, name in ticks)
    for value, name in ticks[:: 1 + longest * len(ticks) // (WIDTH - 2 * MARGIN)]:
        parts += [_stroke(f"M{across(value):g} {BASE}v4"), _label(across(value), BASE + 16, name)]
    in_view = [value for value in masses if low <= value <= high]
    for rank, value in enumerate(sorted(in_view, key=masses.__getitem__, reverse=True)):
        top = BASE - masses[value] * per_share
        parts.append(f'<path d="M{across(value):g} {BASE}V{top:.1f}" stroke="currentColor"/>')
        if rank < MOST_MASSES:
            parts.append(_label(across(value), top - 3, f"{masses[value]:.0%}"))
    return _svg(parts, HEIGHT, title)


def _bars(shares: dict[Any, float]) -> str:
    shown = sorted(shares, key=shares.__getitem__, reverse=True)[:MOST_BARS]
    left, longest, pitch, parts = 120, WIDTH - 170, 18, []
    for rank, value in enumerate(shown):
        y, length = pitch * rank + 14, shares[value] / shares[shown[0]] * longest
        parts += [
            _label(left - 6, y, _clipped(str(value), left // LETTER - 1), "end"),
            f'<rect x="{left}" y="{y - 11}" width="{length:.1f}" height="14" fill="{INK}"/>',
            _label(left + length + 6, y, f"{shares[value]:.1%}", "start"),
        ]
    if rest := len(shares) - len(shown):
        parts.append(_label(left, pitch * len(shown) + 14, f"and {rest:,} more", "start"))
    return _svg(parts, pitch * (len(shown) + bool(rest)) + 4, "probabilities")


def _clipped(name: str, most: int) -> str:
    return name if len(name) <= most else name[: most - 1] + "…"


def _label(x: float, y: float, name: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{text(name)}</text>'


def _stroke(moves: str) -> str:
    return f'<path d="{moves}" stroke="currentColor" opacity=".5"/>'


def _svg(parts: list[str], height: int, title: str) -> str:
    return (
        f'<svg width="{WIDTH}" height="{height}" overflow="visible" fill="currentColor" '
        f'font-family="sans-serif" font-size="11" role="img" aria-label="{text(title)}">'
        f"{''.join(parts)}</svg>"
    )
