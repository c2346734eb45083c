"""Checked reading of exported state, which may come from a file that anyone wrote."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import cython
import numpy as np

# The keys of exported state are the saved format. They never follow a renaming in the code.
State = dict[str, Any]


def require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} cannot be right")


@cython.ccall
def export_fields(owner: Any, fields: dict[str, str]) -> State:
    """`fields` maps each key of the state to the attribute that holds it."""
    return {key: getattr(owner, name) for key, name in fields.items()}


def restore_fields(owner: Any, fields: Mapping[str, str], state: State) -> None:
    for key, name in fields.items():
        setattr(owner, name, state[key])


def restore_amounts(owner: Any, fields: Mapping[str, str], state: State) -> None:
    """The same, for counts, weights and lengths."""
    for key in fields:
        require(0 <= state[key] < math.inf, f"{key}={state[key]!r:.40}")
    restore_fields(owner, fields, state)


def floats(value: Any, *shape: int | None) -> Any:
    """A copy that we own, in this shape; None stands for any length."""
    array = np.array(value, np.float64, order="C")
    fits = [wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)]
    require(all(fits), f"an array of shape {array.shape}")
    return array
