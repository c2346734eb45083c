"""Charts for a page. The drawing stretches to any width, and the labels keep their size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from streamkde._core.base.hints import Floats
from streamkde._display.pages import text

# The drawing's own units.
ACROSS, DOWN = 1200, 500
# In pixels: a letter of a label, and a figure on a phone and where it counts as roomy.
LETTER, NARROW, ROOMY = 7, 290, 660
LONGEST_NAME = 38
Ticks = list[tuple[float, str]]


class Line(NamedTuple):
    x: Floats
    y: Floats
    style: str  # a class of the page's style sheet


def linear_ticks(low: float, high: float, most: int = 5) -> Ticks:
    if not 1e-300 < high - low < math.inf:
        return [(low, f"{low:.6g}")]
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next((k * power for k in (1, 2, 5) if k * power * most >= high - low), 10 * power)
    digits = max(math.floor(math.log10(max(abs(low), abs(high)) / power)) + 1, 6)
    values = (float(k) * step for k in range(math.ceil(low / step), math.floor(high / step) + 1))
    return [(value, f"{value:.{min(digits, 16)}g}") for value in values]


def power_ticks(low: float, high: float) -> Ticks:
    """For an axis of logarithms to base 10."""
    powers = range(math.ceil(low), math.floor(high) + 1, int(high - low) // 6 + 1)
    return [(power, f"{10**power:,}" if 0 <= power <= 6 else f"1e{power}") for power in powers]


class Chart:
    def __init__(self, x: Sequence[float], y: Sequence[float], height: int = 165) -> None:
        """`x` and `y` are the ends of the axes, and `height` is in pixels."""
        self.x, self.y = (
            (low, high) if high > low else (low - (abs(low) or 1) / 2, low + (abs(low) or 1) / 2)
            for low, high in (x, y)
        )
        self._height, self._gutter = height, 0
        self._paths, self._labels = list[str](), list[str]()

    def across(self, x: Any) -> Any:
        return np.rint(np.interp(x, self.x, (0, ACROSS)))

    def down(self, y: Any) -> Any:
        return np.rint(np.interp(y, self.y, (DOWN, 0)))

    def axes(self, x_ticks: Ticks, y_ticks: Ticks, x_name: str, least_gutter: int = 16) -> None:
        self._gutter = max([least_gutter, *(LETTER * len(name) + 6 for _, name in y_ticks)])
        levels = [self.down(value) for value, _ in y_ticks]
        self.path("grid", "".join(f"M0 {y:g}H{ACROSS}" for y in sorted({*levels, DOWN})))
        for y, (_, name) in zip(levels, y_ticks, strict=True):
            self._label("y", f"top:{y / DOWN:.1%}", name)
        shares = [self.across(value) / ACROSS for value, _ in x_ticks]
        names = [name for _, name in x_ticks]
        roomy = _stride(shares, names, ROOMY - self._gutter)
        shares, names = shares[::roomy], names[::roomy]
        narrow = _stride(shares, names, NARROW - self._gutter)
        for index, (share, name) in enumerate(zip(shares, names, strict=True)):
            style = "x" + " end" * _overhangs(share, name) + " roomy" * (index % narrow > 0)
            self._label(style, f"left:{share:.1%}", name)
        self._label("x name", "", x_name[:LONGEST_NAME] + "…" * (len(x_name) > LONGEST_NAME))

    def path(self, style: str, moves: str, opacity: float | None = None) -> None:
        if moves:
            shade = "" if opacity is None else f' opacity="{opacity:.2f}"'
            self._paths.append(f'<path class="{style}"{shade} d="{moves}"/>')

    def line(self, line: Line) -> None:
        """It breaks where `y` is NaN."""
        points = np.column_stack([self.across(line.x), self.down(line.y)])
        pieces = np.split(points, np.flatnonzero(np.isnan(points[:, 1])))
        known = (piece[~np.isnan(piece[:, 1])] for piece in pieces)
        self.path(f"line {line.style}", "".join(map(_moves, filter(len, known))))

    def area(self, x: Floats, lows: Floats, highs: Floats, style: str) -> None:
        if len(x):
            around = self.across(np.r_[x, x[::-1]]), self.down(np.r_[highs, lows[::-1]])
            self.path(f"area {style}", _moves(np.column_stack(around)) + "z")

    def html(self, description: str) -> str:
        size = f"height:{self._height}px;margin-left:{self._gutter}px"
        return (
            f'<div class="chart" style="{size}" role="img" aria-label="{text(description)}">'
            f'<svg viewBox="0 0 {ACROSS} {DOWN}" preserveAspectRatio="none">'
            f"{''.join(self._paths)}</svg>{''.join(self._labels)}</div>"
        )

    def _label(self, style: str, place: str, name: str) -> None:
        self._labels.append(f'<span class="{style}" style="{place}">{text(name)}</span>')


def _overhangs(share: float, name: str) -> bool:
    return bool((1 - share) * NARROW + 12 < LETTER * len(name) / 2)


def _stride(shares: list[float], names: list[str], pixels: int) -> int:
    """Labels this many apart keep clear of each other."""
    boxes = []
    for share, name in zip(shares, names, strict=True):
        width = LETTER * len(name)
        left = share * (pixels - 12) - width * (0.85 if _overhangs(share, name) else 0.5)
        boxes.append((left, left + width + LETTER))
    strides = range(1, len(boxes) + 2)
    return next(k for k in strides if all(a[1] <= b[0] for a, b in pairwise(boxes[::k])))


def _moves(points: Floats) -> str:
    """Steps from point to point, which are shorter to write than places."""
    steps = np.diff(points, axis=0).astype(int)
    written = " ".join(map(str, steps[steps.any(axis=1)].ravel().tolist())).replace(" -", "-")
    return f"M{points[0, 0]:g} {points[0, 1]:g}l{written or '0 0'}"
